//! This module is the adapter for Codex.
//!
//! This file builds the command line, parses the events and decides what the end of a call means.
//! `meter` tracks the cost, `credentials` chooses the account, and `usage` reads how much of it is used.

mod credentials;
mod meter;
mod usage;

use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

use serde_json::Value;

use self::meter::CostMeter;
use super::report::{CallReport, describe_exit, outcome_if_stopped};
use super::usage::UsageQuery;
use super::{
    Account, Adapter, AgentEvent, Capabilities, LaunchCommand, LaunchRequest, Login, Parser,
    ParserInput, Program, rate_limit, text,
};
use crate::domain::config::Config;
use crate::domain::limits;
use crate::domain::money::MicroUsd;
use crate::domain::run::{CallOutcome, ExitReason, Output, StepProgress};
use crate::domain::task::Mode;
use crate::os::host;

const PROGRAM: &str = "codex";
const INSTALL_HINT: &str = "install it with `npm install -g @openai/codex`";
const VARIABLES: [&str; 2] = ["CODEX_HOME", "CODEX_CA_CERTIFICATE"];
const LOGIN_HINT: &str =
    "log in with `codex login`, or set its key and name that in engine.passEnv";
/// Phrases in the errors that only a person can fix, each with its remedy.
const ACCOUNT_ERRORS: [(&str, &str); 7] = [
    ("status 401", LOGIN_HINT),
    ("environment variable", LOGIN_HINT),
    ("could not be refreshed", "log in again with `codex login`"),
    ("Quota exceeded", "add credit to the account"),
    ("out of credits", "add credit to the workspace"),
    ("spend cap", "have the workspace's owner raise the cap"),
    ("upgrade to Plus", "use a plan that includes Codex, or an API key"),
];
/// Phrases in the errors that go away by themselves.
const OUTAGES: [&str; 9] = [
    "at capacity",
    "high demand",
    "restricted capacity",
    "status 5",
    "status: 5",
    "stream disconnected",
    "request timed out",
    "reading the server response",
    "Connection failed",
];
/// The message that Codex prints when it has no network, after which it retries forever.
const OFFLINE: &str = "waiting for network";
const OFFLINE_TRIES: u32 = 2;

/// `Codex` is the adapter for Codex, which runs as `codex exec --json`.
pub struct Codex;

const CAPABILITIES: Capabilities = Capabilities {
    name: "codex",
    program: Some(Program {
        name: PROGRAM,
        install_hint: INSTALL_HINT,
        login_hint: "run `codex login`, or set CODEX_API_KEY",
        // This is the first version whose session file has the token counts of each response.
        oldest_version: [0, 169],
    }),
    takes_model_and_mode: true,
    takes_answer_schema: true,
    instruction_files: &["AGENTS.md"],
    key_variables: &credentials::KEY_VARIABLES,
    prints_events: true,
    needs_prices: true,
    conversation_variable: Some("CODEX_THREAD_ID"),
    ..Capabilities::PLAIN
};

impl Adapter for Codex {
    fn capabilities(&self) -> &'static Capabilities {
        &CAPABILITIES
    }

    fn launch(&self, request: &LaunchRequest) -> io::Result<LaunchCommand> {
        // A reviewer's or a planner's schema is given in the prompt.
        let schema = request.answer_schema.filter(|_| !request.only_reads);
        let file = request.files.shared.join("schema.json");
        schema.map(|schema| fs::write(&file, with_every_key_required(schema)?)).transpose()?;
        let argv = argv(request, schema.map(|_| &*file));
        Ok(LaunchCommand { argv, variables: host::select_variables(VARIABLES) })
    }

    fn parser(&self, input: ParserInput) -> Box<dyn Parser> {
        let meter = CostMeter::new(input.prices, &input.files);
        Box::new(CodexParser { turn: Turn::default(), meter, model: input.model })
    }

    fn usage_query(&self) -> Option<UsageQuery> {
        Some(usage::query())
    }

    fn interactive_command(&self, conversation: &str) -> Option<Vec<String>> {
        Some([PROGRAM, "resume", "--cd=.", conversation].map(Into::into).into())
    }

    fn credentials(&self, config: &Config) -> Vec<(String, OsString)> {
        credentials::variables(config)
    }

    fn login(&self) -> Option<Login> {
        Some(credentials::login())
    }

    fn account(&self, config: &Config, _: Option<&Path>) -> Option<Account> {
        credentials::account(config)
    }
}

struct CodexParser {
    turn: Turn,
    meter: CostMeter,
    /// The model that was asked for.
    model: String,
}

impl Parser for CodexParser {
    fn parse(&mut self, line: &str) -> Vec<AgentEvent> {
        self.turn.parse_line(line).into_iter().collect()
    }

    fn report(self: Box<Self>, output: &Output<String>) -> CallReport {
        report(*self, output)
    }

    fn progress(&self) -> StepProgress {
        match &self.turn {
            turn if turn.has_ended() => StepProgress::Answered,
            turn if turn.is_offline() => StepProgress::Hopeless,
            _ => StepProgress::Working,
        }
    }

    fn cost(&mut self) -> Option<MicroUsd> {
        self.meter.read(self.turn.thread.as_ref()?);
        self.meter.cost()
    }
}

/// Returns `schema` in the only form that the API accepts.
fn with_every_key_required(schema: &str) -> io::Result<String> {
    let mut schema: Value = serde_json::from_str(schema)?;
    let keys = schema["properties"].as_object().into_iter().flat_map(|it| it.keys().cloned());
    schema["required"] = keys.collect();
    Ok(schema.to_string())
}

/// Returns the command line. `schema` is the file with the schema of the answer.
fn argv(call: &LaunchRequest, schema: Option<&Path>) -> Vec<OsString> {
    let permissions = match call.mode {
        _ if call.only_reads => "--sandbox=read-only",
        Mode::Supervised | Mode::Autonomous => "--sandbox=workspace-write",
        Mode::Yolo => "--dangerously-bypass-approvals-and-sandbox",
    };
    let model = (call.model != Capabilities::AGENT_DEFAULT_MODEL)
        .then(|| format!("--model={}", call.model));
    // `resume` comes after the flags, because Codex rejects flags that follow it. The flags are
    // still needed, or Codex would forget its sandbox mode and return to its old folder.
    let resume = call.resume.into_iter().flat_map(|thread| ["resume", thread]);
    let folder = format!("--cd={}", call.folder.display());
    let start = [PROGRAM, "exec", "--json", "--skip-git-repo-check", permissions, &folder];
    // Codex does not read this variable itself, and would send the code to the default server
    // instead of the user's.
    let server = host::variable("OPENAI_BASE_URL")
        .map(|url| format!("--config=openai_base_url={}", Value::from(url)));
    let schema = schema.map(|file| format!("--output-schema={}", file.display()));
    let rest =
        model.into_iter().chain(server).chain(schema).chain(resume.chain(["-"]).map(String::from));
    start.map(OsString::from).into_iter().chain(rest.map(Into::into)).collect()
}

/// A `Turn` accumulates the state of one call from Codex's `--json` output.
#[derive(Debug, Default)]
struct Turn {
    pub thread: Option<String>,
    answer: String,
    /// The token usage, once the turn has completed. It includes the thread's earlier turns.
    usage: Option<Value>,
    /// The error, once the turn has failed. Other error events only announce retries.
    error: Option<String>,
    /// The number of consecutive lines that have reported no network.
    offline_tries: u32,
}

impl Turn {
    /// Parses one line, and returns the event in it, if any.
    pub fn parse_line(&mut self, line: &str) -> Option<AgentEvent> {
        let line: Value = serde_json::from_str(line).ok()?;
        let item = &line["item"];
        let is_offline = text(&line["message"]).contains(OFFLINE);
        self.offline_tries = if is_offline { self.offline_tries + 1 } else { 0 };
        match (text(&line["type"]), text(&item["type"])) {
            ("thread.started", _) => {
                let is_id = |id: &&str| {
                    id.len() <= limits::NAME_BYTES && id.starts_with(char::is_alphanumeric)
                };
                self.thread = line["thread_id"].as_str().filter(is_id).map(Into::into);
            }
            ("turn.completed", _) => self.usage = Some(line["usage"].clone()),
            ("turn.failed", _) => self.error = Some(text(&line["error"]["message"]).into()),
            ("error", _) => return Some(AgentEvent::ApiError(text(&line["message"]).into())),
            ("item.completed", "agent_message") => {
                self.answer = text(&item["text"]).trim().into();
                return Some(AgentEvent::Message(self.answer.clone()));
            }
            ("item.started", "command_execution") => {
                let subject = text(&item["command"]).into();
                return Some(AgentEvent::ToolCall { tool: "run".into(), subject });
            }
            ("item.completed", "file_change") => {
                let paths =
                    item["changes"].as_array()?.iter().map(|it| text(&it["path"]).into()).collect();
                return Some(AgentEvent::FilesChanged {
                    paths,
                    succeeded: item["status"] != "failed",
                });
            }
            _ => {}
        }
        None
    }

    pub fn is_offline(&self) -> bool {
        self.offline_tries >= OFFLINE_TRIES
    }

    pub fn has_ended(&self) -> bool {
        self.usage.is_some() || self.error.is_some()
    }
}

fn report(
    CodexParser { turn, mut meter, model }: CodexParser,
    output: &Output<String>,
) -> CallReport {
    let is_conversation_gone =
        turn.thread.is_none() && describe_exit(output).contains("no rollout found");
    let (outcome, answer) = match (&turn.error, outcome_if_stopped(output.ending)) {
        _ if turn.usage.is_some() => (CallOutcome::Completed, turn.answer.clone()),
        (Some(error), _) => classify_error(error),
        _ if turn.is_offline() => (CallOutcome::Limited, "it cannot reach its API".into()),
        (None, Some(outcome)) => (outcome, describe_exit(output)),
        _ if is_conversation_gone => {
            (CallOutcome::Interrupted, "the conversation to resume is gone".into())
        }
        _ if turn.thread.is_none() && matches!(output.ending, ExitReason::Exited(_)) => (
            CallOutcome::Unavailable,
            format!("Codex cannot start: {}; {INSTALL_HINT}", describe_exit(output)),
        ),
        _ => (CallOutcome::Failed, format!("it gave no result: {}", describe_exit(output))),
    };
    turn.thread.iter().for_each(|thread| meter.read(thread));
    turn.usage.iter().for_each(|usage| meter.add_if_no_records(&model, usage));
    // Without a session file, the cost is known only if the turn ended or never started.
    let is_known = meter.has_session_file() || turn.has_ended() || turn.thread.is_none();
    CallReport {
        is_outage: !rate_limit::is_limit(&answer),
        conversation: turn.thread,
        cost: meter.cost().filter(|_| is_known),
        is_estimate: true,
        model: meter.model,
        usage: meter.usage,
        ..CallReport::new(outcome, answer)
    }
}

fn classify_error(error: &str) -> (CallOutcome, String) {
    let is_limit = rate_limit::is_limit(error) && !error.contains("spend cap");
    match ACCOUNT_ERRORS.iter().find(|(words, _)| error.contains(words)) {
        _ if is_limit => (CallOutcome::Limited, error.into()),
        Some((_, remedy)) => {
            (CallOutcome::Unavailable, format!("Codex cannot work: {error}; {remedy}"))
        }
        None if OUTAGES.iter().any(|words| error.contains(words)) => {
            (CallOutcome::Limited, error.into())
        }
        None if error.contains("status 404") => (CallOutcome::Rejected, error.into()),
        None => (CallOutcome::Failed, error.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::CallOutcome::{Failed, Limited, Rejected, Unavailable};

    #[test]
    fn each_error_is_classified_by_its_message() {
        for (error, outcome) in [
            (
                "Your access token could not be refreshed. Please log out and sign in again.",
                Unavailable,
            ),
            ("Your workspace is out of credits.", Unavailable),
            ("You hit your spend cap, a limit that your workspace's owner has set.", Unavailable),
            ("You’ve hit your usage limit. Try again at 12:38 PM.", Limited),
            ("Selected model is at capacity. Please try a different model.", Limited),
            ("unexpected status 503 Service Unavailable", Limited),
            ("stream disconnected before completion: error sending request", Limited),
            ("unexpected status 404 Not Found: no such model", Rejected),
            ("Codex ran out of room in the model's context window.", Failed),
        ] {
            assert_eq!(super::classify_error(error).0, outcome, "{error}");
        }
    }
}
