//! This module turns the way in which Claude Code ended into the outcome of the call.

use serde_json::Value;

use super::stream::ClaudeParser;
use super::{INSTALL_HINT, credentials};
use crate::agent::report::{CallReport, describe_exit, outcome_if_stopped};
use crate::agent::{rate_limit, text};
use crate::domain::run::{CallOutcome, ExitReason, Output, StepProgress};

pub(super) const BAD_KEY: &str = "authentication_failed";

/// The errors that only a person can fix, each with its remedy.
pub(super) const ACCOUNT_ERRORS: [(&str, &str); 6] = [
    (BAD_KEY, "log in with `claude /login`, or set ANTHROPIC_API_KEY to a valid key"),
    ("billing_error", "add credit to the account"),
    (
        "oauth_org_not_allowed",
        "log in to an organization that allows Claude Code, with `claude /login`",
    ),
    ("account_on_hold", "see why the account is on hold, at claude.ai or in the Console"),
    ("verification_required", "verify the account, at claude.ai or in the Console"),
    ("cloud_credential_error", "renew the credentials of your cloud account"),
];

/// The errors that go away by themselves. A lost network is also reported as `server_error`.
const OUTAGES: [&str; 2] = ["server_error", "overloaded"];

/// The number of retries after which a call with a bad key is abandoned. Claude Code would retry
/// for three minutes. One retry is allowed because it may renew a login.
const BAD_KEY_RETRIES: u64 = 2;

pub fn progress(stream: &ClaudeParser) -> StepProgress {
    match &stream.result {
        Some(_) => StepProgress::Answered,
        None if has_bad_key(stream) => StepProgress::Hopeless,
        None => StepProgress::Working,
    }
}

fn has_bad_key(stream: &ClaudeParser) -> bool {
    stream.api_error.as_deref() == Some(BAD_KEY) && stream.retries >= BAD_KEY_RETRIES
}

/// Returns true if the call's latest error is that the API failed or could not be reached.
fn is_api_down(stream: &ClaudeParser) -> bool {
    let status = stream.result.as_ref().and_then(|result| result["api_error_status"].as_u64());
    let error = stream.api_error.as_deref().unwrap_or_default();
    OUTAGES.contains(&error)
        || status >= Some(500)
        || error == "unknown" && stream.retries > 0 && status.is_none()
        || error == "unknown"
            && stream.result.as_ref().is_some_and(|it| rate_limit::is_outage(&result_text(it)))
}

/// Builds the report of a call from its parsed output and its exit.
pub fn report(stream: ClaudeParser, output: &Output<String>) -> CallReport {
    let (cost, is_estimate) = stream.cost_so_far();
    let is_aborted = |result: &Value| text(&result["terminal_reason"]).starts_with("aborted");
    let is_conversation_gone = stream.result.as_ref().is_some_and(is_unknown_conversation);
    let (outcome, answer) = match (&stream.result, outcome_if_stopped(output.ending)) {
        _ if has_bad_key(&stream) => account_error("the API rejects its credentials", BAD_KEY),
        _ if is_conversation_gone => {
            (CallOutcome::Interrupted, "the conversation to resume is gone".into())
        }
        (Some(result), _) if !is_aborted(result) => classify_result(result, &stream),
        (None, _) if stream.is_over_usage_limit => {
            (CallOutcome::Limited, "its usage limit is reached".into())
        }
        (_, Some(CallOutcome::TimedOut)) if is_api_down(&stream) => {
            (CallOutcome::Limited, "its API did not answer".into())
        }
        (_, Some(outcome)) => (outcome, describe_exit(output)),
        // Claude Code exited before it started a conversation, because of an unknown flag or a
        // broken installation.
        (None, None)
            if stream.conversation.is_none() && matches!(output.ending, ExitReason::Exited(_)) =>
        {
            (
                CallOutcome::Unavailable,
                format!("Claude Code cannot start: {}; {INSTALL_HINT}", describe_exit(output)),
            )
        }
        (Some(_), None) => (CallOutcome::Failed, "it was interrupted".into()),
        (None, None) => {
            (CallOutcome::Failed, format!("it gave no result: {}", describe_exit(output)))
        }
    };
    CallReport {
        is_outage: is_api_down(&stream)
            && !stream.is_over_usage_limit
            && !rate_limit::is_limit(&answer),
        is_billed: stream.shows_billing(),
        conversation: stream.conversation.filter(|_| !is_conversation_gone),
        usage: stream.usage,
        turns: stream.turns,
        denied_tools: stream.denied_tools.into_iter().collect(),
        cost: Some(cost),
        is_estimate,
        reset: stream.reset,
        ..CallReport::new(outcome, answer)
    }
}

fn is_unknown_conversation(result: &Value) -> bool {
    result_text(result).starts_with("No conversation found") && result["is_error"] == true
}

/// Returns the text of a result event, or its errors if it has no text.
fn result_text(result: &Value) -> String {
    let errors = || {
        result["errors"].as_array().into_iter().flatten().map(text).collect::<Vec<_>>().join("; ")
    };
    result["result"].as_str().map_or_else(errors, Into::into)
}

/// Returns the outcome and the answer for a result event. API failures also have the subtype
/// `success`, so only `is_error` distinguishes them.
fn classify_result(result: &Value, stream: &ClaudeParser) -> (CallOutcome, String) {
    let message = result_text(result);
    if result["is_error"] == false {
        return match &result["structured_output"] {
            Value::Null if result["num_turns"] == 0 => {
                (CallOutcome::Failed, format!("no model was asked: {message}"))
            }
            Value::Null => (CallOutcome::Completed, message),
            structured => (CallOutcome::Completed, structured.to_string()),
        };
    }
    let error = stream.api_error.as_deref().unwrap_or_default();
    let is_first_turn = result["num_turns"].as_u64() <= Some(1);
    match (error, text(&result["terminal_reason"])) {
        _ if ACCOUNT_ERRORS.iter().any(|it| it.0 == error) && !rate_limit::is_limit(&message) => {
            account_error(&message, error)
        }
        (_, "budget_exhausted") => (CallOutcome::Capped, message),
        ("rate_limit", _) => (CallOutcome::Limited, message),
        _ if stream.is_over_usage_limit || rate_limit::is_limit(&message) => {
            (CallOutcome::Limited, message)
        }
        _ if is_api_down(stream) => (CallOutcome::Limited, message),
        _ if result["api_error_status"] == 404 => (CallOutcome::Rejected, message),
        (_, "prompt_too_long") if is_first_turn => (CallOutcome::Rejected, message),
        _ => (CallOutcome::Failed, message),
    }
}

fn account_error(message: &str, error: &str) -> (CallOutcome, String) {
    let remedy = match ACCOUNT_ERRORS.iter().find(|(known, _)| *known == error) {
        // This error occurs in versions where `--print` defaults to `--bare`, which reads no login.
        _ if message.starts_with("Not logged in") && credentials::has_login() => {
            "run `claude /login` again; if `claude -p hello` then fails too, this version ignores \
             logins in print mode, so install an older one or pass ANTHROPIC_API_KEY by engine.passEnv"
        }
        known => known.map_or("", |(_, remedy)| remedy),
    };
    (CallOutcome::Unavailable, format!("Claude Code cannot work: {message}; {remedy}"))
}
