//! This module turns the way in which a session ended into the outcome of the call.

use agent_client_protocol_schema::v1::{Error, ErrorCode, StopReason};
use serde_json::Value;

use super::session::{End, Session};
use crate::agent::report::{CallReport, describe_exit, outcome_if_stopped};
use crate::agent::{Parser, Program};
use crate::domain::money::MicroUsd;
use crate::domain::run::{CallOutcome, ExitReason, Output};

// The protocol has no codes for a provider's errors, so they are told apart by their words.
const ACCOUNT_ERRORS: &str =
    "401|403|api key|api-key|unauthorized|authentication|credit balance|insufficient|billing";
const LIMITS: &str = "429|rate limit|rate limits|rate limited|too many requests|quota|usage limit";
const OUTAGES: &str = "500|502|503|504|529|overloaded|unavailable|econnrefused|enotfound|\
    fetch failed|connection error|cannot connect|unable to connect|could not connect|timed out";

pub fn report(mut session: Session, output: &Output<String>) -> CallReport {
    session.end_message();
    if !session.is_initialized && output.ending == ExitReason::Exited(super::SESSION_NOT_MOVED) {
        session.end = Some(End::ConversationGone);
    }
    let (capabilities, cost) = (&session.agent.capabilities, session.cost());
    let hint = |of: fn(Program) -> &'static str| {
        capabilities.program.map(|it| format!("; {}", of(it))).unwrap_or_default()
    };
    let (mut own_report, mut is_outage) = (None, false);
    let is_gone = matches!(session.end, Some(End::ConversationGone));
    let (outcome, answer) = match (session.end, outcome_if_stopped(output.ending)) {
        (Some(End::Question(report)), _) => {
            own_report = Some(report);
            (CallOutcome::Completed, session.answer)
        }
        // Some agents answer a cancellation as if their turn had ended by itself.
        (Some(End::Turn(_)), Some(outcome)) if session.was_working => {
            (outcome, describe_exit(output))
        }
        (Some(End::Turn(StopReason::EndTurn)), _) => {
            own_report = session.report;
            (CallOutcome::Completed, session.answer)
        }
        (Some(End::ConversationGone), _) => {
            (CallOutcome::Interrupted, "the conversation to resume is gone".into())
        }
        (Some(End::Incompatible(cause)), _) if session.prompts == 0 => {
            (CallOutcome::Unavailable, format!("the agent cannot be used: {cause}"))
        }
        (Some(End::Incompatible(cause)), _) => (CallOutcome::Failed, cause),
        (Some(End::UnknownModel(cause)), _) => {
            (CallOutcome::Rejected, format!("the agent cannot use the task's model: {cause}"))
        }
        (Some(End::Turn(StopReason::Refusal)), _) => {
            (CallOutcome::Rejected, format!("the model refused the task: {}", session.answer))
        }
        (Some(End::Turn(StopReason::MaxTokens | StopReason::MaxTurnRequests)), _) => {
            (CallOutcome::Failed, "it reached its own limit on tokens or requests".into())
        }
        (_, Some(outcome)) if outcome == CallOutcome::Interrupted => {
            (outcome, describe_exit(output))
        }
        (Some(End::Error(error)), _) => {
            let (outcome, words) = classify(&error, session.prompts > 0);
            is_outage = !has_any(&words, LIMITS);
            let is_account = outcome == CallOutcome::Unavailable;
            let remedy = if is_account { hint(|it| it.login_hint) } else { String::new() };
            (outcome, words + &remedy)
        }
        (_, Some(outcome)) => (outcome, describe_exit(output)),
        (None, None)
            if !session.is_initialized && matches!(output.ending, ExitReason::Exited(_)) =>
        {
            let (exit, remedy) = (describe_exit(output), hint(|it| it.install_hint));
            (CallOutcome::Unavailable, format!("the agent cannot start: {exit}{remedy}"))
        }
        (_, None) => (CallOutcome::Failed, format!("it gave no result: {}", describe_exit(output))),
    };
    CallReport {
        own_report,
        is_outage,
        conversation: session.id.filter(|_| session.can_resume && !is_gone),
        conversation_cost: session.total_cost,
        denied_tools: session.denied_tools.into_iter().collect(),
        cost: if session.prompts == 0 { Some(MicroUsd(0)) } else { cost },
        model: session.model,
        ..CallReport::new(outcome, answer)
    }
}

/// Returns the outcome for an error, and the error's words. An error before the prompt is not the
/// task's fault.
pub(super) fn classify(error: &Error, is_after_prompt: bool) -> (CallOutcome, String) {
    let details = error.data.as_ref().map(|data| format!(" ({data})")).unwrap_or_default();
    let words = error.message.split_whitespace().collect::<Vec<_>>().join(" ") + &details;
    let outcome = match error.code {
        ErrorCode::AuthRequired => CallOutcome::Unavailable,
        _ if has_any(&words, LIMITS) && !has_any(&words, "insufficient") => CallOutcome::Limited,
        _ if has_any(&words, ACCOUNT_ERRORS) => CallOutcome::Unavailable,
        _ if has_any(&words, OUTAGES) => CallOutcome::Limited,
        _ if is_after_prompt => CallOutcome::Failed,
        _ => CallOutcome::Unavailable,
    };
    (outcome, words)
}

/// Returns true if the error is not about an account, a limit or an outage.
pub(super) fn is_unexplained(error: &Error) -> bool {
    classify(error, true).0 == CallOutcome::Failed
}

/// Returns true if `text` has one of `phrases`, which are separated by `|`. A phrase must consist of
/// whole words, so that a part of a path is none, and a number must be given as a status.
fn has_any(text: &str, phrases: &str) -> bool {
    let text = text.to_lowercase();
    let words = text.split(|c: char| c.is_whitespace() || "\"'`{}[]():=_;".contains(c));
    let words =
        words.map(|word| word.trim_end_matches(['.', ',', '!'])).filter(|it| !it.is_empty());
    let text = format!("^ {} ", words.collect::<Vec<_>>().join(" "));
    phrases.split('|').any(|phrase| {
        let is_number = phrase.starts_with(|c: char| c.is_ascii_digit());
        let before: &[_] =
            if is_number { &["^", "http", "status", "code", "error"] } else { &[""] };
        before.iter().any(|word| text.contains(&format!("{word} {phrase} ")))
    })
}

/// Returns the report at the end of a message. Nothing holds a model to the schema, so words may
/// come before the JSON, and a code fence may be around it.
pub(super) fn trailing_report(message: &str) -> Option<Value> {
    const TRIED_STARTS: usize = 200;
    let is_report = |json: &Value| json["outcome"].is_string();
    message.rmatch_indices('{').take(TRIED_STARTS).find_map(|(start, _)| {
        let mut values = serde_json::Deserializer::from_str(&message[start..]).into_iter();
        values.next()?.ok().filter(is_report)
    })
}
