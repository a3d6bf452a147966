//! Codex: its command line, its events, and what each way of ending means.

use std::ffi::OsString;

use serde_json::Value;

use super::meter::Meter;
use super::stream::text;
use super::{Call, Report, cut_short, last_words};
use crate::domain::limits;
use crate::domain::run::{AGENTS_OWN, CODEX, Ending, Outcome, Output};
use crate::domain::task::Mode;
use crate::domain::text::headline;
use crate::formats::rate_limit;
use crate::sandbox::environment;

pub const INSTALL: &str = "install it with `npm install -g @openai/codex`";
const VARIABLES: [&str; 3] = ["CODEX_HOME", "CODEX_CA_CERTIFICATE", "OPENAI_BASE_URL"];

pub fn variables() -> Vec<(String, OsString)> {
    environment::select(VARIABLES)
}

/// A schema is left to the prompt: the API takes only those in which every field is required.
pub fn argv(call: &Call) -> Vec<OsString> {
    let permissions = match call.settings.mode {
        _ if call.role.only_reads() => "--sandbox=read-only",
        Mode::Supervised | Mode::Autonomous => "--sandbox=workspace-write",
        Mode::Yolo => "--dangerously-bypass-approvals-and-sandbox",
    };
    let model = (call.model != AGENTS_OWN).then(|| format!("--model={}", call.model));
    // Flags after `resume` are refused. Without them it would forget its sandbox, and go back to its old folder.
    let resume = call.resume.into_iter().flat_map(|thread| ["resume", thread]);
    let folder = format!("--cd={}", call.site.folder.display());
    let start = [CODEX, "exec", "--json", "--skip-git-repo-check", permissions, &folder];
    let rest = model.as_deref().into_iter().chain(resume).chain(["-"]);
    start.map(OsString::from).into_iter().chain(rest.map(Into::into)).collect()
}

/// Its `--json` output, folded line by line.
#[derive(Debug, Default)]
pub struct Turn {
    pub thread: Option<String>,
    answer: String,
    /// Present once it has completed. It includes the thread's earlier turns.
    usage: Option<Value>,
    /// Present once it has failed. Other errors are mere retries.
    error: Option<String>,
}

impl Turn {
    /// Takes in one line, and returns what a person would want to see of it.
    pub fn take(&mut self, line: &str) -> Option<String> {
        let line: Value = serde_json::from_str(line).ok()?;
        let item = &line["item"];
        match (text(&line["type"]), text(&item["type"])) {
            ("thread.started", _) => {
                let is_id = |id: &&str| {
                    id.len() <= limits::NAME_BYTES && id.starts_with(char::is_alphanumeric)
                };
                self.thread = line["thread_id"].as_str().filter(is_id).map(Into::into);
            }
            ("turn.completed", _) => self.usage = Some(line["usage"].clone()),
            ("turn.failed", _) => self.error = Some(text(&line["error"]["message"]).into()),
            ("error", _) => return Some(headline(text(&line["message"]), limits::ACTIVITY_CHARS)),
            ("item.completed", "agent_message") => {
                self.answer = text(&item["text"]).trim().into();
                return Some(self.answer.clone());
            }
            ("item.started", "command_execution") => {
                return Some(format!(
                    "run: {}",
                    headline(text(&item["command"]), limits::ACTIVITY_CHARS)
                ));
            }
            ("item.completed", "file_change") => {
                let paths: Vec<_> =
                    item["changes"].as_array()?.iter().map(|it| text(&it["path"])).collect();
                let verb = if item["status"] == "failed" { "could not change" } else { "changed" };
                return Some(format!(
                    "{verb}: {}",
                    headline(&paths.join(", "), limits::ACTIVITY_CHARS)
                ));
            }
            _ => {}
        }
        None
    }

    pub fn has_ended(&self) -> bool {
        self.usage.is_some() || self.error.is_some()
    }
}

pub fn report(output: &Output, mut meter: Meter, model: &str) -> Report {
    let mut turn = Turn::default();
    output.stdout.inline().unwrap_or_default().lines().for_each(|line| drop(turn.take(line)));
    let is_lost = turn.thread.is_none() && last_words(output).contains("no rollout found");
    let (outcome, answer) = match (&turn.error, cut_short(output.ending)) {
        _ if turn.usage.is_some() => (Outcome::Completed, turn.answer.clone()),
        (Some(error), _) => outcome_of(error),
        (None, Some(outcome)) => (outcome, last_words(output)),
        _ if is_lost => (Outcome::Interrupted, "the conversation to resume is gone".into()),
        _ if turn.thread.is_none() && matches!(output.ending, Ending::Exited(_)) => {
            (Outcome::Unavailable, format!("Codex cannot start: {}; {INSTALL}", last_words(output)))
        }
        _ => (Outcome::Failed, format!("it gave no result: {}", last_words(output))),
    };
    turn.thread.iter().for_each(|thread| meter.read(thread));
    turn.usage.iter().for_each(|usage| meter.unless_read(model, usage));
    // With no record to read, only a turn that was refused is known to have cost nothing.
    let is_known = meter.has_record() || turn.has_ended() || turn.thread.is_none();
    Report {
        conversation: turn.thread,
        cost: meter.cost().filter(|_| is_known),
        is_estimate: true,
        model: meter.model,
        ..Report::new(outcome, answer)
    }
}

fn outcome_of(error: &str) -> (Outcome, String) {
    let unusable = |remedy| (Outcome::Unavailable, format!("Codex cannot work: {error}; {remedy}"));
    match error {
        _ if rate_limit::is_limit(error) => (Outcome::Limited, error.into()),
        _ if error.contains("status 401") || error.contains("environment variable") => {
            unusable("log in with `codex login`, or set its key and name that in engine.passEnv")
        }
        _ if error.starts_with("Quota exceeded") => unusable("add credit to the account"),
        _ if error.contains("status 404") => (Outcome::Rejected, error.into()),
        _ => (Outcome::Failed, error.into()),
    }
}
