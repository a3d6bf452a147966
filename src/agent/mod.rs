//! This module defines the agents that Nightsmith can call, each behind the `Adapter` trait.
//!
//! An adapter says how to start its agent and how to read the agent's output. It starts no process
//! itself: `agent_call` does that. Code outside this module reads the adapter's `Capabilities`
//! instead of testing for a particular agent.
//!
//! `adapter`, `account`, `event`, `report` and `usage` define the types that all adapters share. `prices`
//! estimates costs, and `rate_limit` interprets errors. Each other module is one adapter.
//!
//! An agent that speaks the Agent Client Protocol needs only an entry in `acp::known` and in `BUILT_IN`.
//! To add any other, implement `Adapter` and `Parser` in a new file, and list the adapter in
//! `BUILT_IN`. Its `Capabilities` need at least a `name`, a `program` and `key_variables`. `codex`
//! is the example to follow for an agent that prints JSON lines. `launch` must pass the request's
//! `answer_schema` on, since the prompt leaves the report's form to it. A test requires `docs/agents.md` to
//! describe each agent.

mod account;
mod acp;
mod adapter;
pub mod claude;
mod codex;
mod command;
mod event;
pub mod prices;
pub mod rate_limit;
mod report;
pub mod usage;

use std::env;
use std::path::PathBuf;

pub use self::account::{Account, Login, LoginFile};
pub use self::adapter::{
    Adapter, CallFiles, Capabilities, LaunchCommand, LaunchRequest, Parser, ParserInput, Program,
};
pub use self::event::AgentEvent;
pub use self::report::{CallReport, describe_exit};
use crate::domain::error::{Error, Result};
use crate::domain::run::Protocol;
use crate::os::host;

/// The agents that `--agent` knows by name.
pub const BUILT_IN: &[&dyn Adapter] = &[
    &claude::Claude,
    &codex::Codex,
    &&acp::known::OPENCODE,
    &&acp::known::GEMINI,
    &&acp::known::COPILOT,
    &&acp::known::QWEN,
];

/// The agent of a task that names none, unless the config names another.
pub const DEFAULT: &dyn Adapter = BUILT_IN[0];

/// Returns the built-in agent with this name.
pub fn built_in(name: &str) -> Option<&'static dyn Adapter> {
    BUILT_IN.iter().copied().find(|adapter| adapter.capabilities().name == name)
}

/// Returns the built-in agents whose programs are on the `PATH`.
pub fn installed() -> impl Iterator<Item = &'static dyn Adapter> {
    BUILT_IN.iter().copied().filter(|adapter| find_program(*adapter).is_ok())
}

/// Returns the names of the built-in agents.
pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    BUILT_IN.iter().map(|adapter| adapter.capabilities().name)
}

/// Returns the adapter for a protocol. An unknown protocol gets the shell command adapter, which
/// reads output as plain text.
pub fn adapter(protocol: &Protocol) -> &'static dyn Adapter {
    let is_acp = protocol.0 == Protocol::ACP_NAME;
    built_in(&protocol.0).unwrap_or(if is_acp {
        &&acp::known::OTHER
    } else {
        &command::CommandAdapter
    })
}

/// Returns what the agent that is called through `protocol` can do.
pub fn capabilities(protocol: &Protocol) -> &'static Capabilities {
    adapter(protocol).capabilities()
}

/// Returns the protocol of a command that speaks the Agent Client Protocol. A command that has the name
/// of a known agent is taken to start that agent.
pub fn acp_protocol(name: &str) -> Protocol {
    let is_known = built_in(name).is_some_and(|it| it.capabilities().speaks_acp);
    Protocol(if is_known { name } else { Protocol::ACP_NAME }.into())
}

/// Finds an agent's program on the `PATH`. Returns `None` for an agent that is a shell command.
pub fn find_program(adapter: &dyn Adapter) -> Result<Option<PathBuf>> {
    let Some(Program { name, install_hint, .. }) = adapter.capabilities().program else {
        return Ok(None);
    };
    let found = host::find_program(name, &env::var_os("PATH").unwrap_or_default());
    let missing = || Error::refused(format!("`{name}` is not on the PATH")).hint(install_hint);
    found.map(Some).ok_or_else(missing)
}

/// Returns the string in a JSON value, or an empty string for any other kind of value.
fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns true if a line of output is a token-by-token event, which a whole message later repeats.
/// An agent command may wrap any built-in agent, so the events of all of them count.
pub fn is_fragment(line: &str) -> bool {
    let mut marks = BUILT_IN.iter().flat_map(|agent| agent.capabilities().fragment_marks);
    line.starts_with('{') && marks.any(|mark| line.contains(mark))
}
