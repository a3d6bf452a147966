//! One task, for a person: where it stands, and what to type next.

use super::story;
use super::style::{self, Page, Span, Tone, quoted};
use crate::domain::id::{Commit, TaskId};
use crate::domain::task::{Column, Kind, Status, Verdict};
use crate::domain::text::{counted, ends, headline};
use crate::verbs::notes::NoteView;
use crate::verbs::view::{ApprovalView, ClaimView, TaskView};

const ANSWER_BYTES: usize = 1200;
const HOLDER_CHARS: usize = 24;

pub fn state(task: &TaskView) -> Span {
    match (task.status, task.verdict) {
        _ if task.deleted => Tone::Faint.of("deleted"),
        _ if task.archived => Tone::Faint.of(format!("{}, archived", task.status.spoken())),
        (_, Some(verdict @ (Verdict::Unverified | Verdict::Waived))) => {
            Tone::Caution.of(format!("done, {verdict}"))
        }
        (_, Some(verdict)) => Tone::Good.of(format!("done, {verdict}")),
        (Status::Todo | Status::InProgress, _) if task.paused => Tone::Caution.of("paused"),
        (Status::Todo, _) if task.kind.is_none() => "untriaged".into(),
        (Status::Todo, _) if !task.blocked_by.is_empty() => "blocked".into(),
        (Status::Todo, _) if task.kind == Some(Kind::Hitl) => "queued, hitl".into(),
        (Status::Todo, _) => "queued".into(),
        (Status::InProgress, _) => {
            match task.claim.as_ref().filter(|claim| !claim.is_the_engines) {
                Some(claim) => {
                    Tone::Strong.of(format!("held by {}", headline(&claim.holder, HOLDER_CHARS)))
                }
                None => Tone::Strong.of("running"),
            }
        }
        (Status::Failed, _) => Tone::Bad.of("failed"),
        (status, _) => Tone::Caution.of(status.to_string().replace('_', " ")),
    }
}

pub fn heading(page: &mut Page, task: &TaskView) {
    page.line([
        Tone::Strong.of(task.id.as_str()),
        "  ".into(),
        state(task),
        "  ".into(),
        (&task.title).into(),
    ]);
}

/// What came of it. `in_full` adds what was asked.
pub fn card(page: &mut Page, task: &TaskView, program: &str, in_full: bool) {
    heading(page, task);
    let mut rows = if in_full { request(task) } else { Vec::new() };
    rows.extend(result(task));
    rows.push(("next", Some(next(task, program).join("\n"))));
    let rows = rows.into_iter().filter_map(|(name, value)| {
        Some(vec![Tone::Faint.of(name), value.filter(|value| !value.is_empty())?.into()])
    });
    page.table("  ", rows.collect());
}

type Rows = Vec<(&'static str, Option<String>)>;

fn request(task: &TaskView) -> Rows {
    let project = task.project.as_ref().zip(task.project_path.as_ref());
    let base = task.base.as_ref().map(|base| {
        let parts = [base.branch.as_deref(), base.commit.as_ref().map(Commit::short)];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" at ")
    });
    let attachments =
        task.attachments.iter().flatten().map(|it| format!("{} ({})", it.name, it.path.display()));
    let created = story::local(task.created_at, "%Y-%m-%d %H:%M");
    vec![
        ("prompt", task.prompt.clone().filter(|prompt| prompt.trim() != task.title)),
        ("project", project.map(|(name, path)| format!("{name} ({})", path.display()))),
        ("kind", task.kind.map(|kind| kind.to_string())),
        ("base", base),
        ("validate", task.validate.clone()),
        ("agent", task.agent.clone()),
        ("budget", task.max_cost_usd.filter(|usd| *usd > 0.0).map(style::dollars)),
        (
            "created",
            Some(format!("{created}, through the {}, priority {}", task.source, task.priority)),
        ),
        ("depends on", Some(joined(&task.depends_on))),
        ("part of", task.parent.as_ref().map(TaskId::to_string)),
        ("parts", Some(joined(&task.children))),
        ("related", Some(joined(&task.related))),
        ("touches", Some(task.touches.join(", "))),
        ("tags", Some(task.tags.join(", "))),
        ("due", task.due.clone().map(|due| due.0)),
        ("estimate", task.estimate.clone().map(|estimate| estimate.0)),
        ("attached", Some(attachments.collect::<Vec<_>>().join("\n"))),
        ("log", Some(task.log.iter().flatten().map(note).collect::<Vec<_>>().join("\n"))),
        ("claim", task.claim.as_ref().map(claim)),
        ("worktree", task.worktree.as_ref().map(|path| path.display().to_string())),
    ]
}

pub fn note(note: &NoteView) -> String {
    format!(
        "{}  {} ({}): {}",
        story::local(note.ts, "%Y-%m-%d %H:%M"),
        note.kind,
        note.actor,
        note.message
    )
}

fn claim(claim: &ClaimView) -> String {
    let until =
        claim.expires_at.map(|end| format!(", until {}", story::local(end, "%Y-%m-%d %H:%M:%S")));
    format!("{}, token {}{}", claim.holder, claim.token, until.unwrap_or_default())
}

pub fn approval(approval: &ApprovalView) -> String {
    let end = approval
        .expires_at
        .map(|end| format!("; unless given by {}, it is rejected", story::moment(end)));
    format!("needed, since {}{}", approval.reason, end.unwrap_or_default())
}

pub fn verdict(verdict: Verdict) -> String {
    let meaning = match verdict {
        Verdict::Proven => "validation failed on the base, and passes on this commit",
        Verdict::Passed => "it passes the gate, without going from red to green",
        Verdict::Unverified => "the task has no validation",
        Verdict::Waived => "a person overrode the gate",
    };
    format!("{verdict}: {meaning}")
}

fn result(task: &TaskView) -> Rows {
    let at =
        task.commit.as_ref().map(|commit| format!(" at {}", commit.short())).unwrap_or_default();
    let kept = task.kept_worktrees.iter().map(|path| path.display().to_string());
    // Where nothing was changed, the answer is all that there is.
    let is_report = task.diff.is_none_or(|diff| diff.files == 0);
    let has_spent = task.iterations > 0 || task.cost_usd != Some(0.0);
    vec![
        ("waits for", Some(joined(&task.blocked_by))),
        ("verdict", task.verdict.map(verdict)),
        ("beware", Some(task.caveats.join("\n"))),
        (
            "failure",
            task.failure.as_ref().map(|failure| format!("{}: {}", failure.class, failure.reason)),
        ),
        (
            "approval",
            task.approval
                .as_ref()
                .filter(|_| task.status == Status::AwaitingApproval)
                .map(approval),
        ),
        ("note", task.note.clone()),
        ("branch", task.branch.as_ref().map(|branch| format!("{branch}{at}"))),
        ("folder", task.folder.as_ref().map(|folder| format!("{} (in place)", folder.display()))),
        ("diff", task.diff.map(|diff| diff.to_string())),
        (
            "cost",
            has_spent
                .then(|| format!("{}, in {}", task.spend, counted(task.iterations, "iteration"))),
        ),
        ("denied", Some(task.denied_tools.join(", "))),
        ("kept", Some(kept.collect::<Vec<_>>().join("\n"))),
        (
            "answer",
            task.answer
                .as_ref()
                .filter(|_| task.verdict.is_some())
                .map(|it| if is_report { it.clone() } else { ends(it, ANSWER_BYTES) }),
        ),
    ]
}

fn next(task: &TaskView, program: &str) -> Vec<String> {
    let verb = |verb: &str| format!("{program} {verb} {}", task.id);
    let has_changes = task.diff.is_some_and(|diff| diff.files > 0);
    match task.status {
        _ if task.deleted => vec![verb("replay")],
        _ if task.archived => vec![verb("unarchive")],
        Status::Todo if task.paused => vec![verb("unpause")],
        Status::Todo if task.kind.is_none() => vec![format!("{} --kind afk", verb("edit"))],
        Status::Todo if !task.blocked_by.is_empty() || task.note.is_some() => vec![verb("why")],
        Status::Todo if task.kind == Some(Kind::Hitl) => vec![verb("claim")],
        Status::Todo => vec![format!("{program} run")],
        Status::AwaitingApproval => vec![verb("approve"), verb("reject")],
        Status::InProgress => match task.claim.as_ref().filter(|claim| !claim.is_the_engines) {
            Some(claim) => vec![format!("{} --token {}", verb("done"), claim.token)],
            None => vec![verb("output --follow")],
        },
        Status::Done
            if task.column == Column::ReadyToMerge
                || has_changes && !task.kept_worktrees.is_empty() =>
        {
            let here = std::env::current_dir().unwrap_or_default();
            let elsewhere = task.root.as_ref().filter(|root| !here.starts_with(root));
            let place = elsewhere.map(|root| format!(" -C {}", quoted(&root.to_string_lossy())));
            let work = task
                .branch
                .as_deref()
                .or(task.commit.as_ref().map(Commit::short))
                .unwrap_or_default();
            vec![
                verb("receipt"),
                verb("diff"),
                format!("git{} merge {}", place.unwrap_or_default(), quoted(work)),
            ]
        }
        Status::Done if has_changes => vec![verb("diff")],
        Status::Done if task.iterations == 0 => Vec::new(),
        Status::Done => vec![verb("output")],
        Status::Failed | Status::Review | Status::Canceled if task.iterations == 0 => {
            vec![verb("retry")]
        }
        Status::Review => vec![
            verb("receipt"),
            verb("approve"),
            verb("reject"),
            format!("{} -m \"what to do differently\"", verb("retry")),
        ],
        Status::Failed | Status::Canceled => {
            vec![verb("output"), format!("{} -m \"what to do differently\"", verb("retry"))]
        }
    }
}

pub fn joined(ids: &[TaskId]) -> String {
    ids.iter().map(TaskId::as_str).collect::<Vec<_>>().join(", ")
}
