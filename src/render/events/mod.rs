//! This module describes each event of the log in a sentence.
//!
//! `work` covers the events of a run, `merge` those of merging, and `plan` those of planning. This
//! file covers the rest.

mod merge;
mod plan;
mod pull;
mod work;

use serde_json::Value;

use super::style::{Span, Tone};
use crate::domain::budget::BudgetWarning;
use crate::domain::card::Edit;
use crate::domain::checks::ValidationKind;
use crate::domain::event::{AgentPause, Cost, DropCause, Event, Record};
use crate::domain::guard::{StopAttempt, StopRuling};
use crate::domain::run::{AfterStop, Ruling};
use crate::domain::task::{EdgeKind, Failure, FailureClass};
use crate::domain::text::{Text, TextList, headline, pluralize};
use crate::domain::time::Time;
use crate::os::clock;
use crate::store::line::EventLine;

const QUOTE_CHARS: usize = 300;

/// Formats `time` in the local time zone with a `strftime` format.
pub fn local_time(time: Time, format: &str) -> String {
    clock::ZONE.to_datetime(time.timestamp()).strftime(format).to_string()
}

/// Formats `time` as a local weekday, date and time.
pub fn date_time(time: Time) -> String {
    local_time(time, "%a %Y-%m-%d %H:%M")
}

/// Returns the row that `nightsmith events` prints for a line of the log.
pub fn log_row(line: &EventLine) -> Vec<Span> {
    let seq = Tone::Faint.of(format!("{:>5}  ", line.seq));
    let Some(record) = &line.record else {
        return vec![seq, "an event from a later version of Nightsmith".into()];
    };
    let task = record.task.as_ref().map_or("-", |task| task.as_str());
    let time = Tone::Faint.of(local_time(record.time, "%Y-%m-%d %H:%M:%S  "));
    let (tone, sentence) = describe(&record.event);
    vec![seq, time, format!("{task:12}  {:19}  ", record.event.name()).into(), tone.of(sentence)]
}

/// Returns the progress line for an event, or `None` if the event is of no interest to someone who
/// is watching a run.
pub fn progress(record: &Record) -> Option<Span> {
    let indent = match &record.event {
        Event::TaskCreated(spec) if spec.attempt_of.is_some() => return None,
        Event::TaskCreated(spec) => {
            let id = record.task.as_ref()?;
            return Some(Tone::Strong.of(format!("task {id}: {}", quote(&spec.title))));
        }
        Event::StepStarted(step) if step.kind.is_agent() => return None,
        Event::ProofRecorded(_) => return None,
        // The ruling that follows a failed validation reports the same failure, and quotes its
        // cause.
        Event::ValidationFinished(it)
            if it.iteration > 0
                && it.kind == ValidationKind::Plain
                && !it.output.ending.is_success() =>
        {
            return None;
        }

        Event::CostRecorded(Cost { micro_usd: None, .. })
        | Event::MergePrepared(_)
        | Event::QuestionAsked(_)
        | Event::EdgeAdded { .. }
        | Event::WriteSetDeclared { .. }
        | Event::ClaimRefreshed { .. }
        | Event::SpendReserved { .. }
        | Event::StoreCreated { .. }
        | Event::FileRejected { .. }
        | Event::StopGuarded(_)
        | Event::TaskClaimed { .. }
        | Event::WorktreeAssigned { .. }
        | Event::WorktreeRemoved { .. }
        | Event::IterationFinished { ruling: Ruling::Pass { .. } | Ruling::Void, .. } => {
            return None;
        }
        Event::StepStarted(_)
        | Event::StepAbandoned { .. }
        | Event::SetupFinished { .. }
        | Event::AgentFinished(_)
        | Event::AgentSteered { .. }
        | Event::CostRecorded { .. }
        | Event::WorkCommitted { .. }
        | Event::ValidationFinished(_)
        | Event::MergeValidated(_)
        | Event::AssertionJudged { .. }
        | Event::PlannerStarted { .. }
        | Event::PlannerFinished(_)
        | Event::JudgeChanged(_)
        | Event::ReviewerStarted { .. }
        | Event::ReviewerFinished(_)
        | Event::IterationFinished { .. } => "  ",
        _ => "",
    };
    let (tone, sentence) = describe(&record.event);
    Some(tone.of(format!("{indent}{sentence}")))
}

/// Returns true if the event records someone's request and not a step of a run, so that its actor
/// is worth showing.
pub fn is_request(event: &Event) -> bool {
    describe_card_event(event).is_some()
        || matches!(
            event,
            Event::StopRequested { .. }
                | Event::TaskRetried { .. }
                | Event::ApprovalGranted { .. }
                | Event::TaskCanceled { cause: None, .. }
                | Event::AutopilotSet { .. }
                | Event::PlanRequested { .. }
                | Event::QuestionAnswered { .. }
                | Event::PlanAccepted {}
                | Event::PlanDiscarded {}
                | Event::MergeRequested { .. }
                | Event::MergeWithdrawn {}
                | Event::TaskFailed(Failure { class: FailureClass::Rejected, .. })
                | Event::TaskResolved { waiver: Some(_), .. }
        )
}

/// Returns a sentence that describes `event`, and the tone in which to show it.
pub fn describe(event: &Event) -> (Tone, String) {
    let sentence = describe_card_event(event).map(|sentence| (Tone::Plain, sentence));
    sentence
        .or_else(|| describe_claim_event(event))
        .or_else(|| describe_policy_event(event))
        .or_else(|| describe_connection_event(event))
        .or_else(|| describe_maintenance_event(event))
        .or_else(|| work::describe(event))
        .or_else(|| merge::describe(event))
        .or_else(|| pull::describe(event))
        .or_else(|| plan::describe(event))
        .unwrap_or((Tone::Plain, event.name().into()))
}

fn describe_card_event(event: &Event) -> Option<String> {
    let edge = |kind: &EdgeKind| match kind {
        EdgeKind::Blocks => "dependent on",
        EdgeKind::Parent => "a part of",
        EdgeKind::Related => "related to",
        EdgeKind::FixedBy => "a fix of",
    };
    Some(match event {
        Event::StoreCreated { store } => format!("created the store {store}"),
        Event::TailCut { saved, .. } => {
            format!(
                "removed an unfinished write from the end of the log, and saved it as blob {}",
                saved.hash
            )
        }
        Event::FileRejected { reason, .. } => quote(reason),
        Event::StopGuarded(stop) => describe_stop_attempt(stop),
        Event::TaskCreated(spec) => format!("created: {}", quote(&spec.title)),
        Event::TaskEdited(edit) => describe_edit(edit),
        Event::EdgeAdded { kind, from } => format!("now {} {from}", edge(kind)),
        Event::EdgeRemoved { kind, from } => format!("no longer {} {from}", edge(kind)),
        Event::WriteSetDeclared { globs, .. } => format!("touches [{}]", globs.join(", ")),
        Event::NoteAdded { kind, message } => format!("{kind}: {}", quote(message)),
        Event::FileAttached { name, content } => {
            format!("attached {name} ({} bytes)", content.bytes)
        }
        Event::MemoryStored(memory) => {
            format!("remembered: {}", headline(&memory.content, QUOTE_CHARS))
        }
        Event::MemoryKept { memory } => format!("kept the memory {memory}"),
        Event::MemoryForgotten { memory } => format!("forgot the memory {memory}"),
        Event::TaskPaused {} => "paused".into(),
        Event::TaskUnpaused {} => "unpaused".into(),
        Event::TaskArchived {} => "archived".into(),
        Event::TaskUnarchived {} => "unarchived".into(),
        Event::TaskDeleted {} => "deleted".into(),
        _ => return None,
    })
}

fn describe_stop_attempt(stop: &StopAttempt) -> String {
    let how = match stop.ruling {
        StopRuling::Red => "kept from stopping by the gate",
        StopRuling::Unsignaled => "kept from stopping until the agent says that it is done",
        StopRuling::Done => "allowed to stop, since the agent says that it is done",
        StopRuling::Stuck => "allowed to stop, since the agent says that it cannot go on",
    };
    format!(
        "the conversation {} was {how}{}",
        stop.conversation,
        reason_suffix(stop.reason.as_ref())
    )
}

fn describe_edit(edit: &Edit) -> String {
    let mut fields = serde_json::to_value(edit).unwrap_or_default();
    // Show only the names of the checks. They include the holdout, and the task's agent may be
    // reading this.
    if let Some(checks) = fields["checks"].as_object() {
        fields["checks"] = checks
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, _)| name.clone())
            .collect();
    }
    if let Value::Object(options) = fields["options"].take() {
        let given = options.into_iter().filter(|(_, value)| !value.is_null());
        given.for_each(|(name, value)| fields[name] = value);
    }
    let changed = fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let each = changed
        .map(|(name, value)| format!("{name} {}", headline(&value.to_string(), QUOTE_CHARS / 3)));
    format!("edited: {}", each.collect::<Vec<_>>().join(", "))
}

fn describe_claim_event(event: &Event) -> Option<(Tone, String)> {
    use Tone::{Bad, Caution, Faint, Good, Plain};
    let until = |end: &Time| format!(" until {}", local_time(*end, "%Y-%m-%d %H:%M:%S"));
    Some(match event {
        Event::TaskClaimed { holder, machine: Some(machine), dispatcher: Some(_), .. } => {
            (Plain, format!("claimed by `{holder}`, on {machine}"))
        }
        Event::TaskClaimed { holder, expires_at, .. } => (
            Plain,
            format!("claimed by `{holder}`{}", expires_at.as_ref().map(until).unwrap_or_default()),
        ),
        Event::TaskImported { tool, was, .. } => {
            (Plain, format!("imported from {tool}, where it was {was}"))
        }
        Event::ClaimRefreshed { expires_at } => {
            (Faint, format!("refreshed the claim{}", until(expires_at)))
        }
        Event::ClaimExpired { token } => (
            Caution,
            format!("the claim with token {token} ended: its runner died, or its lease ran out"),
        ),
        Event::TaskReleased { unavailable, waits } => (
            Caution,
            format!("back in the queue{}", reason_suffix(unavailable.as_ref().or(waits.as_ref()))),
        ),
        Event::StopRequested { then: AfterStop::Queue } => (Faint, "asked to stop".into()),
        Event::StopRequested { then: AfterStop::Cancel } => (Faint, "asked to cancel".into()),
        Event::ReviewRequested { reason } => {
            (Caution, format!("needs a person: {}", quote(reason)))
        }
        Event::TaskResolved { verdict, waiver, .. } => {
            (Good, format!("done, {verdict}{}", reason_suffix(waiver.as_ref())))
        }
        Event::TaskFailed(failure) => (Bad, format!("failed: {}", quote(&failure.reason))),
        Event::TaskCanceled { reason, .. } => {
            (Caution, format!("canceled{}", reason_suffix(reason.as_ref())))
        }
        Event::TaskRetried { fresh, message, .. } => {
            let how = if *fresh { ", to start over" } else { "" };
            (Plain, format!("queued again{how}{}", reason_suffix(message.as_ref())))
        }
        _ => return None,
    })
}

fn describe_policy_event(event: &Event) -> Option<(Tone, String)> {
    use Tone::{Caution, Faint, Good, Plain};
    Some(match event {
        Event::ApprovalRequested { reason, .. } => {
            (Caution, format!("needs approval: {}", quote(reason)))
        }
        Event::ApprovalGranted { reason } => {
            (Good, format!("approved{}", reason_suffix(reason.as_ref())))
        }
        Event::AgentLimited(limit) => (Caution, agent_pause(limit)),
        Event::UsageReported { agent, windows } => {
            let each = windows.iter().map(|it| format!("{:.0}% of its {}", it.percent, it.window));
            (Faint, format!("{agent} has used {}", each.collect::<Vec<_>>().join(" and ")))
        }
        Event::NightEnded { summary, .. } => {
            (Plain, format!("the night is over: {}", quote(summary)))
        }
        Event::AttemptsStarted { attempts } => {
            (Plain, format!("making {} at once", pluralize(attempts.len(), "attempt")))
        }
        Event::AttemptRanked(it) if it.faced == 0 => {
            (Plain, format!("{} is {}", it.attempt, it.status.describe()))
        }
        Event::AttemptRanked(it) => (
            Plain,
            format!(
                "{} survives the tests of {} of {}",
                it.attempt,
                it.survived,
                pluralize(it.faced, "other attempt")
            ),
        ),
        Event::ReceiptRefuted {} => {
            (Plain, "a new check found that the receipt does not hold".into())
        }
        Event::AttemptChosen { attempt, .. } => (Plain, format!("took the work of {attempt}")),
        Event::AgentUnpaused { agent } => (Plain, format!("{agent} may work again")),
        Event::SpendReserved { micro_usd, .. } => {
            (Faint, format!("reserved {micro_usd} of the budget"))
        }
        Event::BudgetWarned(warning) => {
            let whose = warning.period.map_or("task".into(), |period| period.to_string());
            let BudgetWarning { spent_micro_usd: spent, limit_micro_usd: limit, holds, .. } =
                warning;
            let effect = if *holds { "" } else { ", which is not enforced" };
            (
                Caution,
                format!("warning: {spent} is spent of the {whose}'s budget of {limit}{effect}"),
            )
        }
        Event::ScheduleSet { schedule, timing: Some(timing) } => {
            (Plain, format!("the schedule {schedule} is set for {}", timing.cron))
        }
        Event::ScheduleSet { schedule, timing: None } => {
            (Plain, format!("the schedule {schedule} is off"))
        }
        Event::ScheduleFired { schedule, due } => {
            (Plain, format!("made by the schedule {schedule}, due {}", date_time(*due)))
        }
        Event::ScheduleSkipped { schedule, reason, .. } => {
            (Caution, format!("the schedule {schedule} was skipped: {}", quote(reason)))
        }
        _ => return None,
    })
}

fn describe_connection_event(event: &Event) -> Option<(Tone, String)> {
    Some(match event {
        Event::LinkAdded(link) => (Tone::Plain, super::card::link(link)),
        Event::MessageAccepted { origin } => {
            (Tone::Faint, format!("accepted a message from {}", origin.connection))
        }
        Event::MessageRejected { origin, reason, .. } => (
            Tone::Caution,
            format!("rejected a message from {}: {}", origin.connection, quote(reason)),
        ),
        Event::DeliveryAbandoned { connection, event_seq, reason } => (
            Tone::Caution,
            format!(
                "{connection} gave up delivering line {event_seq} of the log: {}",
                quote(reason)
            ),
        ),
        _ => return None,
    })
}

fn describe_maintenance_event(event: &Event) -> Option<(Tone, String)> {
    Some(match event {
        Event::LineLost {} => (Tone::Bad, "this line was lost".into()),
        Event::LogRepaired { original, lost, .. } => (
            Tone::Caution,
            format!("repaired, with {} lost; the original is {original}", pluralize(*lost, "line")),
        ),
        Event::BlobsDropped { hashes, cause: DropCause::Freed } => {
            (Tone::Faint, format!("freed {}", pluralize(hashes.len(), "transcript")))
        }
        Event::BlobsDropped { hashes, cause: DropCause::Lost } => {
            (Tone::Bad, format!("lost {}", pluralize(hashes.len(), "blob")))
        }
        Event::BranchRemoved { branch } => (Tone::Faint, format!("removed the branch {branch}")),
        _ => return None,
    })
}

/// Says until when an agent is paused, and why.
pub fn agent_pause(AgentPause { agent, until, reason, outages }: &AgentPause) -> String {
    let cause = if outages.is_some() { ", since its API is down" } else { "" };
    format!("{agent} is paused until {}{cause}: {}", date_time(*until), quote(reason))
}

/// Returns ": " and the reason, or an empty string if there is no reason.
fn reason_suffix(reason: Option<&Text>) -> String {
    reason.map(|reason| format!(": {}", quote(reason))).unwrap_or_default()
}

/// Returns the items separated by commas and shortened, or the list's size if it is in a blob.
fn quote_list(list: &TextList) -> String {
    match &list.0 {
        Text::Inline(lines) => headline(&lines.replace('\n', ", "), QUOTE_CHARS),
        blob @ Text::Blob(_) => quote(blob),
    }
}

/// Returns the first line of `text`, shortened, or its size if it is in a blob.
fn quote(text: &Text) -> String {
    match text {
        Text::Inline(text) => headline(text, QUOTE_CHARS),
        Text::Blob(blob) => format!("({} bytes)", blob.bytes),
    }
}
