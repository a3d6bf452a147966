//! This module lets any shell command act as an agent. The command reads the prompt on its standard
//! input, and prints its answer on its standard output.

use std::ffi::OsString;
use std::io;

use serde_json::{Value, json};

use super::report::{CallReport, describe_exit, outcome_if_stopped};
use super::{
    Adapter, AgentEvent, CallFiles, Capabilities, LaunchCommand, LaunchRequest, Parser,
    ParserInput, claude, rate_limit, usage,
};
use crate::domain::config::Config;
use crate::domain::error::OrLog;
use crate::domain::limits;
use crate::domain::money::MicroUsd;
use crate::domain::run::{CallOutcome, Output};
use crate::domain::usage::Window;
use crate::os::files;

/// `CommandAdapter` is the adapter for every agent that the user gives as a shell command.
pub struct CommandAdapter;

/// A command gets its model in `NIGHTSMITH_MODEL`, under the names that Claude Code uses.
const CAPABILITIES: Capabilities = Capabilities {
    name: "command",
    default_model: claude::CAPABILITIES.default_model,
    model_tiers: claude::CAPABILITIES.model_tiers,
    ..Capabilities::PLAIN
};

impl Adapter for CommandAdapter {
    fn capabilities(&self) -> &'static Capabilities {
        &CAPABILITIES
    }

    fn launch(&self, request: &LaunchRequest) -> io::Result<LaunchCommand> {
        let command =
            request.command.ok_or_else(|| io::Error::other("the agent has no command"))?;
        Ok(LaunchCommand {
            argv: ["sh", "-c", command].map(Into::into).into(),
            variables: Vec::new(),
        })
    }

    fn parser(&self, input: ParserInput) -> Box<dyn Parser> {
        Box::new(PlainText(input.files))
    }

    /// Passes the Anthropic API key by Claude Code's rules, because the command may wrap Claude
    /// Code.
    fn credentials(&self, config: &Config) -> Vec<(String, OsString)> {
        claude::credentials::api_key(config)
    }
}

/// `PlainText` is the parser for output that has no structure.
struct PlainText(CallFiles);

impl Parser for PlainText {
    fn parse(&mut self, line: &str) -> Vec<AgentEvent> {
        vec![AgentEvent::Message(line.trim_end().into())]
    }

    fn report(self: Box<Self>, output: &Output<String>) -> CallReport {
        report(&self.0, output)
    }
}

/// Parses a report file. One that is not JSON still stops the task if it tries to, so that
/// unfinished work is never taken for finished.
fn parse_report(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap_or_else(|error| {
        let text = String::from_utf8_lossy(bytes);
        let outcome = ["blocked", "partial", "question"]
            .into_iter()
            .find(|it| text.contains(&format!("\"{it}\"")));
        let summary = format!("Its report is not valid JSON ({error}): {text}");
        outcome.map_or(Value::Null, |outcome| json!({ "outcome": outcome, "summary": summary }))
    })
}

fn report(files: &CallFiles, output: &Output<String>) -> CallReport {
    let file = Some(files.report()).filter(|file| file.is_file() && !file.is_symlink());
    let json = file.and_then(|file| {
        files::read_up_to(&file, limits::ANSWER_BYTES).ok_or_log("read the agent's report")
    });
    let reported = json.map(|json| parse_report(&json)).unwrap_or_default();
    let mut cost = reported["cost_usd"].as_f64().and_then(MicroUsd::from_usd);
    let [stdout, stderr] = output.streams().map(str::trim);
    // Only the last line is checked for a rate limit, because earlier output may quote something
    // that the agent read.
    let error = stderr.lines().next_back().or(Some(stdout).filter(|stdout| !stdout.contains('\n')));
    let (outcome, answer) = match outcome_if_stopped(output.ending) {
        Some(outcome) => (outcome, describe_exit(output)),
        None if reported["rate_limited"] == true => {
            (CallOutcome::Limited, "it reported a rate limit".into())
        }
        None if output.ending.is_success() => (CallOutcome::Completed, stdout.into()),
        None if output.ending.is_not_found() && stdout.is_empty() && reported.is_null() => {
            cost = Some(MicroUsd(0));
            let remedy = "install it, or correct the command";
            (
                CallOutcome::Unavailable,
                format!("the agent's command cannot run: {}; {remedy}", describe_exit(output)),
            )
        }
        None => match error.filter(|it| rate_limit::is_limit(it) || rate_limit::is_outage(it)) {
            Some(error) => (CallOutcome::Limited, error.into()),
            None => (CallOutcome::Failed, describe_exit(output)),
        },
    };
    let window = |window: Window| {
        let it = &reported["usage"][window.to_string()];
        usage::window(window, it["percent"].as_f64(), &it["resets_at"])
    };
    CallReport {
        cost,
        reset: usage::time(&reported["resets_at"]),
        usage: [Window::Session, Window::Week].into_iter().filter_map(window).collect(),
        own_report: Some(reported).filter(|json| !json.is_null()),
        is_outage: rate_limit::is_outage(&answer),
        ..CallReport::new(outcome, answer)
    }
}
