//! This module replies in the thread that a task came from: first with what was accepted, and later
//! with the result.

use serde_json::json;

use super::notification::{self, Notification};
use crate::domain::error::Result;
use crate::domain::event::{Event, Record};
use crate::domain::id::TaskId;
use crate::domain::link::{Link, LinkRole};
use crate::domain::task::{Options, Status};
use crate::domain::text::{bullet_list, pluralize, printable};
use crate::engine::follow::follower::Batch;
use crate::formats::connections::ConnectionEntry;
use crate::render::card;
use crate::services::Delivery;
use crate::verbs::views::task::TaskView;
use crate::workspace::Workspace;

/// A `ThreadReply` is one reply that is ready to post.
pub struct ThreadReply<'a> {
    /// The event that the reply reports.
    pub record: &'a Record,
    /// The link to the message or the issue to reply to.
    pub origin: Link,
    /// A key that is the same for every attempt to post this reply.
    pub key: String,
    pub text: String,
}

/// Calls `post` with the reply to each event in `batch` that concerns a request to this connection.
pub fn follow(
    workspace: &mut Workspace,
    batch: &mut Batch,
    entry: &ConnectionEntry,
    post: impl Fn(&ThreadReply) -> Delivery,
) -> Delivery {
    let needs_reply = |event: &Event| match event {
        Event::MessageAccepted { .. }
        | Event::MessageRejected { .. }
        | Event::QuestionAnswered { .. } => true,
        // The first reply already says that the task needs approval.
        Event::ApprovalRequested { .. } => false,
        _ => notification::is_notable(event) && !event.is_workspace_wide(),
    };
    batch.deliver_each(workspace, needs_reply, |workspace, record| {
        match reply(workspace, record, entry)? {
            Some((origin, text)) => post(&ThreadReply {
                record,
                origin,
                key: notification::key(workspace, record)?,
                text: printable(&text),
            }),
            None => Ok(()),
        }
    })
}

fn reply(
    workspace: &mut Workspace,
    record: &Record,
    entry: &ConnectionEntry,
) -> Result<Option<(Link, String)>> {
    // If a link names an entry that has been renamed, the first entry of its provider replies.
    let same_provider = entry.section.enabled(&workspace.config()?, &entry.provider);
    let is_ours = |link: &Link| {
        let owner =
            same_provider.iter().find(|it| it.name == link.connection).or(same_provider.first());
        link.role == LinkRole::Origin
            && link.provider == entry.provider
            && owner.is_none_or(|it| it.name == entry.name)
    };
    Ok(match &record.event {
        Event::MessageRejected { origin, reason, .. } if is_ours(origin) => Some((
            *origin.clone(),
            format!(
                "No task was made\n{}",
                notification::format_rows([("reason", workspace.store.text(reason)?)])
            ),
        )),
        Event::MessageAccepted { origin } if is_ours(origin) => {
            let request = workspace
                .read(|state| Ok(record.key.as_ref().and_then(|key| state.keyed_request(key))))?;
            Some((
                *origin.clone(),
                describe_accepted(workspace, &request.map(|it| it.tasks).unwrap_or_default())?,
            ))
        }
        Event::QuestionAnswered { answer, .. } if let Some(id) = &record.task => {
            let task = workspace.task(id)?;
            let rows = [("task", id.to_string()), ("answer", workspace.store.text(answer)?)];
            let origin = task.links.iter().find(|link| is_ours(link) && task.interview.is_none());
            origin.map(|it| {
                (it.clone(), format!("Queued again\n{}", notification::format_rows(rows)))
            })
        }
        _ => notification::for_record(workspace, record, entry)?.and_then(
            |Notification { task, message }| {
                let origin = task.links.iter().find(|link| is_ours(link))?.clone();
                let how =
                    format!("\nTo answer here, reply to this, or write: answer {} TEXT", task.id);
                Some((origin, message.text() + if task.is_asking() { &how } else { "" }))
            },
        ),
    })
}

/// Returns the first reply, which describes the tasks that were made from a request.
fn describe_accepted(workspace: &mut Workspace, ids: &[TaskId]) -> Result<String> {
    let [id] = ids else {
        let each = TaskView::all(workspace, ids)?;
        let each = each
            .iter()
            .map(|task| format!("{}, {}: {}", task.id, card::state(task).text(), task.title));
        return Ok(format!("Accepted {}\n{}", pluralize(ids.len(), "task"), bullet_list(each)));
    };
    let task = workspace.task(id)?;
    let (view, options) = (TaskView::brief(&workspace.store, &task)?, &task.spec.options);
    let approval = view.approval.as_ref().filter(|_| view.status == Status::AwaitingApproval);
    let rows = [
        ("task", Some(id.to_string())),
        (
            "project",
            Some(view.project.clone().unwrap_or("none, so it works in an empty folder".into())),
        ),
        ("skill", Some(options.skill().into())),
        ("priority", Some(view.priority.to_string())),
        ("model", options.model.clone()),
        (
            "validation",
            Some(view.validate.clone().unwrap_or("none, so the result will be unverified".into())),
        ),
        ("params", options.params.as_ref().map(|params| workspace.store.text(params)).transpose()?),
        ("settings", other_settings(options)),
        ("approval", approval.map(card::describe_approval)),
        (card::WILL_RUN, approval.map(|_| card::will_run(&view).join("\n"))),
    ];
    let rows = rows.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let headline = if approval.is_some() { "Waiting for approval" } else { "Queued" };
    let next = notification::next_rows(&view).filter(|_| approval.is_some());
    Ok(format!(
        "{}\n{}",
        notification::format_title(headline, &view),
        notification::format_rows(rows.chain(next))
    ))
}

/// Formats the options that have no row of their own. The checks are left out, because they include
/// the holdout.
fn other_settings(options: &Options) -> Option<String> {
    let rest = Options {
        template: None,
        model: None,
        validate: None,
        params: None,
        checks: None,
        ..options.clone()
    };
    let fields = json!(rest);
    let set = fields.as_object()?.iter().filter(|(_, value)| !value.is_null());
    set.map(|(name, value)| format!("{name} {value}")).reduce(|all, next| format!("{all}, {next}"))
}
