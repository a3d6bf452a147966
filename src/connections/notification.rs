//! This module turns the events that an absent user should know about into messages.

use std::rc::Rc;

use serde_json::{Value, json};

use crate::domain::error::Result;
use crate::domain::event::{Event, Record};
use crate::domain::limits;
use crate::domain::task::{FailureClass, Verdict};
use crate::domain::text::{head_and_tail, one_line, printable, truncate_bytes};
use crate::formats::connections::{ConnectionEntry, Section};
use crate::projections::state::State;
use crate::projections::task::Task;
use crate::render::{card, events};
use crate::services::{Message, MessageLevel};
use crate::verbs::views::approval::ApprovalView;
use crate::verbs::views::task::TaskView;
use crate::workspace::Workspace;

const TITLE_CHARS: usize = 100;
/// The number of consecutive pauses at which an outage is reported. It is reported only once.
const OUTAGE_REPORT_PAUSES: u32 = 3;
/// The rows of a card that a message includes. The other rows name this machine's folders, or are
/// useful only on this machine.
const CARD_ROWS: [&str; 12] = [
    card::PULL_REQUEST,
    "verdict",
    "evidence",
    "beware",
    "failure",
    "approval",
    card::WILL_RUN,
    "note",
    "branch",
    "merge",
    "diff",
    "cost",
];

/// A `Notification` is the message for one event, with the task that the event is about.
pub struct Notification {
    /// The task as the event's transaction left it, however late the message is sent.
    pub task: Rc<Task>,
    pub message: Message,
}

/// Returns true if `event` is of a kind that can cause a notification.
pub fn is_notable(event: &Event) -> bool {
    headline(event).is_some()
}

/// Returns true if `event` says that the work was tried and failed, as opposed to being rejected.
pub fn is_failure(event: &Event) -> bool {
    matches!(event, Event::TaskFailed(failure) if failure.class != FailureClass::Rejected)
}

/// Returns the message that sums up a night, if that is what `record` does.
pub fn for_night(workspace: &Workspace, record: &Record) -> Result<Option<Message>> {
    let Event::NightEnded { summary, .. } = &record.event else { return Ok(None) };
    Ok(Some(Message {
        id: key(workspace, record)?,
        event: record.event.name(),
        time: record.time,
        level: MessageLevel::Good,
        title: "The night's work is over".into(),
        body: format!("{}\nnext: nightsmith report", workspace.store.text(summary)?),
        task: None,
        details: Value::Null,
    }))
}

fn headline(event: &Event) -> Option<(MessageLevel, String)> {
    let (level, words) = match event {
        Event::TaskResolved { verdict, .. } => {
            let is_validated = matches!(verdict, Verdict::Proven | Verdict::Passed);
            return Some((
                if is_validated { MessageLevel::Good } else { MessageLevel::Caution },
                format!("Done, {verdict}"),
            ));
        }
        Event::TaskFailed(_) => (MessageLevel::Bad, "Failed"),
        Event::TaskCanceled { .. } => (MessageLevel::Caution, "Canceled"),
        Event::ReviewRequested { .. } => (MessageLevel::Caution, "Needs your review"),
        Event::ApprovalRequested { .. } => (MessageLevel::Caution, "Needs your approval"),
        Event::QuestionAsked(_) => (MessageLevel::Caution, "Needs your answer"),
        Event::PlanProposed { .. } => (MessageLevel::Caution, "A plan is proposed"),
        Event::MergeDeferred { .. } => (MessageLevel::Caution, "The merge waits"),
        Event::PullWaited { needs_person: true, .. } => {
            (MessageLevel::Caution, "The pull request needs you")
        }
        Event::TaskReleased { unavailable: Some(_), .. } => {
            (MessageLevel::Bad, "The agent cannot be used")
        }
        Event::AgentLimited(limit) => match limit.outages {
            None => (MessageLevel::Caution, "An agent is at its rate limit"),
            Some(OUTAGE_REPORT_PAUSES) => (MessageLevel::Caution, "An agent's API is down"),
            Some(_) => return None,
        },
        Event::BudgetWarned(warning) if warning.is_used_up() => {
            (MessageLevel::Caution, "A budget is used up")
        }
        Event::BudgetWarned(_) => (MessageLevel::Caution, "A budget is running out"),
        _ => return None,
    };
    Some((level, words.into()))
}

/// Returns a key that is unique to this event across all workspaces. Nobody else can predict the
/// key, so nobody can forge the marker of a post that has not been made.
pub fn key(workspace: &Workspace, record: &Record) -> Result<String> {
    Ok(format!("{}-{:.16}", record.seq, workspace.store.hash_and_time(record.seq)?.0))
}

/// Returns the notification for `record`, or `None` if the event is not worth reporting or its
/// project is not one of the connection's.
pub fn for_record(
    workspace: &mut Workspace,
    record: &Record,
    entry: &ConnectionEntry,
) -> Result<Option<Notification>> {
    let Some(((level, headline), id)) = headline(&record.event).zip(record.task.as_ref()) else {
        return Ok(None);
    };
    let now = workspace.task(id)?;
    let lines = workspace.store.lines(&now.history)?.into_iter().filter_map(|line| line.record);
    let history: Vec<_> =
        lines.take_while(|it| it.seq <= record.seq || it.time == record.time).collect();
    let mut state = State::default();
    for record in &history {
        state.fold().apply(record);
    }
    let then = Rc::unwrap_or_clone(state.find(id.as_str())?);
    let task = workspace.localized(Rc::new(Task {
        children: now.children.clone(),
        // The costs of attempts are not among the task's own events.
        spend: if now.attempts.is_some() { now.spend } else { then.spend },
        ..then
    }));
    let project = task.spec.project.as_ref().map(|project| &*project.name);
    if !is_worth_reporting(record, &history, &task)
        || !(record.event.is_workspace_wide() || entry.covers_project(project))
    {
        return Ok(None);
    }
    let (mut view, mut event) = (TaskView::with_parts(workspace, &task)?, record.event.clone());
    // Only the user sees a notifier's messages, whereas others can read a reply in a chat or on an
    // issue.
    if entry.section == Section::Outbound {
        view.approval.iter_mut().for_each(ApprovalView::show_holdout);
    }
    workspace.store.inline_blobs(event.texts_mut())?;
    let (title, body) = match event {
        _ if event.is_workspace_wide() => {
            (headline, format!("{}\nnext: nightsmith status", events::describe(&event).1))
        }
        Event::BudgetWarned(_) => (
            format_title(&headline, &view),
            format!("{}\n{}", events::describe(&event).1, body(&view)),
        ),
        _ => (format_title(&headline, &view), body(&view)),
    };
    let message = Message {
        id: key(workspace, record)?,
        event: record.event.name(),
        time: record.time,
        level,
        title,
        body: printable(&body),
        task: Some(id.clone()),
        details: if event.is_workspace_wide() { Value::Null } else { json!(view) },
    };
    Ok(Some(Notification { task, message }))
}

fn is_worth_reporting(record: &Record, history: &[Record], task: &Task) -> bool {
    let mut same_kind =
        history.iter().filter(|it| it.event.name() == record.event.name()).map(|it| it.seq);
    match record.event {
        // The parts of a plan are not reported, since their goal is.
        Event::TaskResolved { .. } | Event::TaskCanceled { .. } => task.spec.level.is_none(),
        Event::QuestionAsked(_) | Event::PlanProposed { .. } => {
            task.needs_person() && same_kind.next_back() == Some(record.seq)
        }
        // The question is reported in its place.
        Event::ReviewRequested { .. } => !task.is_asking(),
        // Only the first is reported: a merge is deferred again at each change to the checkout that
        // blocks it.
        Event::MergeDeferred { .. } => same_kind.next() == Some(record.seq),
        Event::ApprovalRequested { .. } => task.pending_approval().is_some(),
        _ => true,
    }
}

/// Returns `headline` followed by the task's title, on one line.
pub fn format_title(headline: &str, task: &TaskView) -> String {
    format!("{headline}: {}", one_line(&task.title, TITLE_CHARS))
}

/// Returns a message's body. The agent's answer comes last, so that a service's length limit cuts
/// it first.
fn body(task: &TaskView) -> String {
    let name = task
        .project
        .as_ref()
        .map_or(task.id.to_string(), |project| format!("{} in {project}", task.id));
    let facts = card::facts(task, false).into_iter().filter(|(name, _)| CARD_ROWS.contains(name));
    let is_report = task.verdict.is_some() && task.diff.is_none_or(|diff| diff.files == 0);
    let answer = task.answer.as_ref().filter(|answer| is_report && !answer.trim().is_empty());
    let answer = answer
        .map(|answer| format!("\n\n{}", truncate_bytes(answer.trim(), 2 * limits::FACT_BYTES)));
    let question = task.question.as_ref().map(|it| (card::QUESTION, it.to_string()));
    format_rows(question.into_iter().chain([("task", name)]).chain(facts).chain(next_rows(task)))
        + &answer.unwrap_or_default()
}

/// Returns a `next` row for each command that the user could run next on the task.
pub fn next_rows(task: &TaskView) -> impl Iterator<Item = (&'static str, String)> {
    card::next_commands(task, "nightsmith").into_iter().map(|command| ("next", command))
}

/// Formats each row as `name: value`. A value's later lines are indented, so that none can pass for
/// a row of its own.
pub fn format_rows<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let row = |(name, value): (&str, String)| {
        let is_long = [card::WILL_RUN, card::QUESTION].contains(&name);
        let bytes = if is_long { 4 * limits::FACT_BYTES } else { limits::FACT_BYTES };
        format!("{name}: {}", head_and_tail(&printable(&value), bytes).replace('\n', "\n  "))
    };
    rows.into_iter().map(row).collect::<Vec<_>>().join("\n")
}
