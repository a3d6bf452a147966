//! This module asks an agent how much of its subscription is used, before a call that has a limit.
//!
//! The last call's own report is not enough, because the user has worked with the same subscription
//! since then.

use std::process::Command;
use std::time::Duration;

use crate::agent::{self, usage::QUERY_ID};
use crate::domain::config::Config;
use crate::domain::error::{OrLog, Result};
use crate::domain::event::Event;
use crate::os::child;
use crate::rules::agents::Agent;
use crate::rules::usage;
use crate::sandbox::environment;
use crate::workspace;
use crate::workspace::claim_writer::ClaimWriter;

const TIMEOUT: Duration = Duration::from_secs(30);
/// An agent exits when its input ends, and otherwise never. So this script keeps the input open, and
/// ends its process group at the line that has `$0`.
const SCRIPT: &str = r#"{ cat; sleep 60; } | "$@" | { grep -m 1 -F "$0"; kill -s KILL 0; }"#;

/// Logs the agent's current usage, if the config limits it and the agent can be asked.
pub fn refresh(writer: &mut ClaimWriter, config: &Config, agent: &Agent) -> Result<()> {
    let (adapter, now) = (agent::adapter(&agent.protocol), workspace::now());
    let is_due =
        writer.workspace.read(|state| Ok(usage::is_query_due(state, agent, config, now)))?;
    let is_subscribed = || adapter.account(config, None).is_some_and(|it| it.is_subscription);
    let Some(query) = adapter.usage_query().filter(|_| is_due && is_subscribed()) else {
        return Ok(());
    };
    let mut command = Command::new("/bin/sh");
    command.args(["-c", SCRIPT, QUERY_ID]).args(query.argv).current_dir(&writer.workspace.dir);
    command.env_clear().envs(environment::allowed(config.engine.passed_variables()));
    command.envs(adapter.credentials(config)).envs(query.variables);
    let input: Vec<_> = query.input.iter().map(|message| message.to_string() + "\n").collect();
    let mut answer = String::new();
    let mut add_piece = |piece: &str| {
        answer += piece;
        false
    };
    child::run(command, input.concat().into(), TIMEOUT, &mut add_piece)
        .map(drop)
        .or_log("ask the agent for its usage");
    let windows = (query.read)(&serde_json::from_str(&answer).unwrap_or_default());
    if windows.is_empty() {
        return Ok(());
    }
    writer.record([Event::UsageReported { agent: agent.key(), windows }])
}
