//! This module describes one task: its state, its details, and the commands to run next.

use super::style::{self, Page, Span, Tone};
use super::{events, hierarchy};
use crate::domain::id::{Commit, TaskId};
use crate::domain::link::Link;
use crate::domain::merge::MergeMode;
use crate::domain::plan::Level;
use crate::domain::task::{Column, Kind, Status, Verdict};
use crate::domain::text::{head_and_tail, headline, pluralize};
use crate::verbs::views::approval::{ApprovalView, WillRun};
use crate::verbs::views::interview::InterviewTurn;
use crate::verbs::views::merge::{MergeState, MergeView};
use crate::verbs::views::notes::NoteView;
use crate::verbs::views::pull::PullView;
use crate::verbs::views::task::{ClaimView, TaskView};

const ANSWER_BYTES: usize = 1200;
const HOLDER_CHARS: usize = 24;
/// The label of the fact that lists what a task will run once it is approved.
pub const WILL_RUN: &str = "will run";
/// The label of the fact that holds an agent's open question.
pub const QUESTION: &str = "question";
pub const PULL_REQUEST: &str = "pull request";

/// Returns the task's state as a short label, such as "queued" or "done, proven".
pub fn state(task: &TaskView) -> Span {
    match (task.status, task.verdict) {
        _ if task.deleted => Tone::Faint.of("deleted"),
        _ if task.archived => Tone::Faint.of(format!("{}, archived", task.status.describe())),
        (Status::Done, _) if task.level == Some(Level::Milestone) => Tone::Good.of("done"),
        (Status::Done, _) if task.stopped_dependency().is_some() => {
            Tone::Caution.of("done, cannot merge")
        }
        (Status::Done, _)
            if let Some(merge) =
                task.merge.as_ref().filter(|it| it.state != MergeState::Merged) =>
        {
            match merge.state {
                MergeState::Merging => Tone::Strong.of("merging"),
                MergeState::Waiting => Tone::Caution.of("merge waits"),
                _ => "merge queued".into(),
            }
        }
        (_, Some(verdict))
            if let Some(pull) = task.pull_request.as_ref().filter(|it| it.is_live()) =>
        {
            let tone = if pull.needs_person { Tone::Caution } else { Tone::Good };
            tone.of(format!("{verdict}, PR {}", pull.state))
        }
        (_, Some(Verdict::Passed))
            if task.merge.is_none() && !task.may_ship_unattended && task.evidence.is_some() =>
        {
            Tone::Caution.of("done, passed, held")
        }
        (_, Some(verdict)) => {
            let tone = if matches!(verdict, Verdict::Unverified | Verdict::Waived) {
                Tone::Caution
            } else {
                Tone::Good
            };
            tone.of(format!("{}, {verdict}", if task.merge.is_some() { "merged" } else { "done" }))
        }
        (Status::Todo | Status::InProgress, _) if task.paused => Tone::Caution.of("paused"),
        (Status::Todo, _) if let Some(interview) = &task.interview => match interview.waits_for {
            InterviewTurn::Planner => "to be planned".into(),
            InterviewTurn::Answers => Tone::Caution.of("has questions"),
            InterviewTurn::Consent => Tone::Caution.of("plan proposed"),
        },
        (Status::Todo, _) if task.level == Some(Level::Milestone) => "open".into(),
        (Status::Todo, _) if task.kind.is_none() && task.level.is_some() => "pending".into(),
        (Status::Todo, _) if task.kind.is_none() && task.is_goal => "planned".into(),
        (Status::Todo, _) if task.is_goal || task.level == Some(Level::Slice) => "active".into(),
        (Status::Todo, _) if task.kind.is_none() => "untriaged".into(),
        (Status::Todo, _) if !task.blocked_by.is_empty() => "blocked".into(),
        (Status::Todo, _) if task.kind == Some(Kind::Hitl) => "queued, hitl".into(),
        (Status::Todo, _) => "queued".into(),
        (Status::InProgress, _) => {
            match task.claim.as_ref().filter(|claim| !claim.is_held_by_engine) {
                Some(claim) => {
                    Tone::Strong.of(format!("held by `{}`", headline(&claim.holder, HOLDER_CHARS)))
                }
                None => Tone::Strong.of("running"),
            }
        }
        (Status::Failed, _) => Tone::Bad.of("failed"),
        (Status::Review, _) if task.question.is_some() => Tone::Caution.of("has a question"),
        (status, _) => Tone::Caution.of(status.to_string().replace('_', " ")),
    }
}

/// Returns one line with the task's id, state and title.
pub fn summary(task: &TaskView) -> Vec<Span> {
    vec![
        Tone::Strong.of(task.id.as_str()),
        "  ".into(),
        state(task),
        "  ".into(),
        (&task.title).into(),
    ]
}

/// Writes the task's summary, results and next commands, and its plan if it has one. `in_full` adds
/// the details of the request, such as the prompt.
pub fn card(page: &mut Page, task: &TaskView, program: &str, in_full: bool) {
    page.line(summary(task));
    let mut rows = facts(task, in_full);
    rows.extend(
        Some(next_commands(task, program))
            .filter(|it| !it.is_empty())
            .map(|it| ("next", it.join("\n"))),
    );
    table(page, "  ", rows);
    task.interview.iter().for_each(|interview| hierarchy::interview(page, interview));
    if let Some(parts) = &task.hierarchy {
        page.plain("");
        hierarchy::tree(page, parts, "  ");
    }
}

/// Returns the label and value of each fact about the task that is not empty. `in_full` adds the
/// details of the request.
pub fn facts(task: &TaskView, in_full: bool) -> Vec<(&'static str, String)> {
    // An interview shows its questions itself.
    let question = task.question.as_ref().filter(|_| task.interview.is_none());
    let rows = [(QUESTION, question.map(ToString::to_string))]
        .into_iter()
        .chain(if in_full { request_facts(task) } else { Vec::new() })
        .chain(result_facts(task));
    rows.filter_map(|(name, value)| Some((name, value.filter(|value| !value.is_empty())?)))
        .collect()
}

/// Writes labelled values as a table with two columns.
pub fn table(page: &mut Page, indent: &str, facts: Vec<(&str, String)>) {
    page.table(
        indent,
        facts.into_iter().map(|(name, value)| vec![Tone::Faint.of(name), value.into()]).collect(),
    );
}

/// Writes the result of `merge` for a task: one line if it was merged or had nothing to merge, and
/// its whole card otherwise.
pub fn merged(page: &mut Page, task: &TaskView, program: &str) {
    let outcome = match &task.merge {
        Some(it) if it.state == MergeState::Merged => merge(it),
        None if task.is_merged() => "nothing to merge".into(),
        _ => return card(page, task, program, false),
    };
    page.line([
        Tone::Strong.of(task.id.as_str()),
        "  ".into(),
        Tone::Good.of(outcome),
        "  ".into(),
        (&task.title).into(),
    ]);
}

/// Describes the state of a task's pull request, with its address.
pub fn pull_request(pull: &PullView) -> String {
    let url = pull.url.as_ref().map(|url| format!(", {url}")).unwrap_or_default();
    let reason = pull.reason.as_ref().map(|it| format!("; it waits: {it}")).unwrap_or_default();
    format!("{}{url}{reason}", pull.state)
}

/// Describes the state of a task's merge.
pub fn merge(merge: &MergeView) -> String {
    let (target, at) = (&merge.target, merge.commit.as_ref().map_or("", Commit::short));
    let reason = merge.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    match merge.state {
        MergeState::Merged if merge.found => format!("already on {target} at {at}"),
        MergeState::Merged => format!("merged into {target} at {at}"),
        MergeState::Merging => format!("merging into {target}{reason}"),
        MergeState::Repairing => format!("repairing the work to merge it into {target}{reason}"),
        MergeState::Queued => format!("queued to be merged into {target}{reason}"),
        MergeState::Waiting => format!("waiting to be merged into {target}{reason}"),
    }
}

type Facts = Vec<(&'static str, Option<String>)>;

fn request_facts(task: &TaskView) -> Facts {
    let project = task.project.as_ref().zip(task.project_path.as_ref());
    let base = task.base.as_ref().map(|base| {
        let parts = [base.branch.as_deref(), base.commit.as_ref().map(Commit::short)];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" at ")
    });
    let attachments =
        task.attachments.iter().flatten().map(|it| format!("{} ({})", it.name, it.path.display()));
    let created = events::local_time(task.created_at, "%Y-%m-%d %H:%M");
    vec![
        ("prompt", task.prompt.clone().filter(|prompt| prompt.trim() != task.title)),
        ("project", project.map(|(name, path)| format!("{name} ({})", path.display()))),
        ("kind", task.kind.map(|kind| describe_kind(kind).into())),
        ("base", base),
        ("validate", task.validate.clone()),
        ("acceptance", task.acceptance.clone()),
        ("autopilot", task.autopilot.then(|| "on".into())),
        ("graph", task.graph.as_ref().map(TaskId::to_string)),
        ("fixes", Some(join_ids(&task.fixes))),
        ("agent", task.agent.clone()),
        ("budget", task.max_cost_usd.filter(|usd| *usd > 0.0).map(style::dollars)),
        ("created", Some(format!("{created}, via {}, priority {}", task.source, task.priority))),
        ("depends on", Some(join_ids(&task.depends_on))),
        ("part of", task.parent.as_ref().map(TaskId::to_string)),
        ("parts", Some(join_ids(&task.children)).filter(|_| task.hierarchy.is_none())),
        ("related", Some(join_ids(&task.related))),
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

fn describe_kind(kind: Kind) -> &'static str {
    match kind {
        Kind::Afk => "afk (an agent may do it unattended)",
        Kind::Hitl => "hitl (it needs a person)",
    }
}

pub fn note(note: &NoteView) -> String {
    format!(
        "{}  {} ({}): {}",
        events::local_time(note.ts, "%Y-%m-%d %H:%M"),
        note.kind,
        note.actor,
        note.message
    )
}

pub fn link(link: &Link) -> String {
    format!("{} {}: {}", link.provider, link.role.to_string().replace('_', " "), link.address())
}

fn claim(claim: &ClaimView) -> String {
    let until = claim
        .expires_at
        .map(|end| format!(", until {}", events::local_time(end, "%Y-%m-%d %H:%M:%S")));
    format!("held by `{}`, token {}{}", claim.holder, claim.token, until.unwrap_or_default())
}

/// Says why a task needs approval, and when the request expires.
pub fn describe_approval(approval: &ApprovalView) -> String {
    let end = approval.expires_at.map(|end| {
        format!("; the task is rejected unless it is approved by {}", events::date_time(end))
    });
    format!("needed, since {}{}", approval.reason, end.unwrap_or_default())
}

/// Returns a line for each thing that will run, or will be done automatically, once the task is
/// approved.
pub fn will_run(task: &TaskView) -> Vec<String> {
    let Some(it) = task.approval.as_ref().and_then(|it| it.will_run.clone()) else {
        return Vec::new();
    };
    let WillRun {
        agent, agent_command, mode, allowed_tools, sandbox, setup, copy, validate, ..
    } = it;
    let place = sandbox.map_or("with no sandbox".into(), |name| format!("in the sandbox {name}"));
    let rows = [
        ("agent", Some(format!("{agent}, in {mode} mode, {place}"))),
        (
            "mode",
            it.mode_is_engines.then(|| "the task names none, so `run --mode` can change it".into()),
        ),
        ("agent command", agent_command),
        ("fallback", it.fallback),
        ("reviewer", it.reviewer),
        ("tools", allowed_tools),
        ("set-up", setup),
        ("copies", Some(copy.join(", "))),
        ("validation", validate),
        ("checks", Some(it.checks.join("\n"))),
        ("services", it.services),
        ("holdout", it.holdout),
        ("params", it.params),
        ("merge", it.merge.filter(|mode| *mode != MergeMode::Manual).map(|mode| mode.to_string())),
    ];
    // The later lines of a value are indented, so that none can be mistaken for another setting.
    let line = |(name, value): (&str, Option<String>)| {
        Some(format!("{name}: {}", value.filter(|it| !it.is_empty())?.replace('\n', "\n  ")))
    };
    rows.into_iter().filter_map(line).collect()
}

/// Returns the verdict followed by its meaning.
pub fn verdict(verdict: Verdict) -> String {
    let meaning = match verdict {
        Verdict::Proven => "tests fail without this change, and pass with it",
        Verdict::Passed => "the work passes the gate, but the tests do not prove it",
        Verdict::Unverified => "no validation shows that the work is correct",
        Verdict::Waived => "a person overrode the gate",
    };
    format!("{verdict}: {meaning}")
}

/// Says how the work of a task that has not ended is to land, unless it is to wait for a person.
fn planned_merge(task: &TaskView) -> Option<String> {
    let is_open = matches!(task.status, Status::Todo | Status::InProgress);
    match task.merge_mode.filter(|_| is_open && task.pull_request.is_none())? {
        MergeMode::Auto => Some("by itself, if the work passes a validation".into()),
        MergeMode::Pr => Some("through a pull request".into()),
        MergeMode::Manual => None,
    }
}

fn result_facts(task: &TaskView) -> Facts {
    let at =
        task.commit.as_ref().map(|commit| format!(" at {}", commit.short())).unwrap_or_default();
    let kept = task.kept_worktrees.iter().map(|path| path.display().to_string());
    // If the task changed no file, the agent's answer is its only result, so it is shown in full.
    let is_report = task.diff.is_none_or(|diff| diff.files == 0);
    let has_spent = task.iterations > 0 || task.cost_usd != Some(0.0);
    vec![
        ("waits for", Some(join_ids(&task.blocked_by))),
        ("attempt at", task.attempt_of.as_ref().map(TaskId::to_string)),
        ("attempts", Some(super::attempts::lines(&task.attempts))),
        (
            "starts after",
            task.not_before.filter(|_| task.status == Status::Todo).map(events::date_time),
        ),
        ("verdict", task.verdict.map(verdict)),
        ("evidence", task.evidence.clone()),
        ("untested", task.untested.clone()),
        ("assumed", Some(task.assumptions.join("\n"))),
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
                .map(describe_approval),
        ),
        (WILL_RUN, Some(will_run(task).join("\n"))),
        ("note", task.note.clone().filter(|_| task.question.is_none())),
        ("branch", task.branch.as_ref().map(|branch| format!("{branch}{at}"))),
        ("merge", task.merge.as_ref().map(merge).or_else(|| planned_merge(task))),
        (PULL_REQUEST, task.pull_request.as_ref().map(pull_request)),
        ("folder", task.folder.as_ref().map(|folder| format!("{} (in place)", folder.display()))),
        ("diff", task.diff.map(|diff| diff.to_string())),
        (
            "cost",
            has_spent
                .then(|| format!("{}, in {}", task.spend, pluralize(task.iterations, "iteration"))),
        ),
        (
            "cost with parts",
            task.spend_with_parts.filter(|it| it.usd() != Some(0.0)).map(|it| it.to_string()),
        ),
        ("links", Some(task.links.iter().map(link).collect::<Vec<_>>().join("\n"))),
        ("denied tools", Some(task.denied_tools.join(", "))),
        ("kept worktrees", Some(kept.collect::<Vec<_>>().join("\n"))),
        (
            "answer",
            task.answer
                .as_ref()
                .filter(|_| task.verdict.is_some() || task.question.is_some())
                .map(|it| if is_report { it.clone() } else { head_and_tail(it, ANSWER_BYTES) }),
        ),
    ]
}

/// Returns the commands that the user is most likely to want next for this task.
pub fn next_commands(task: &TaskView, program: &str) -> Vec<String> {
    let verb = |verb: &str| format!("{program} {verb} {}", task.id);
    let has_changes = task.diff.is_some_and(|diff| diff.files > 0);
    match task.status {
        _ if task.deleted => vec![verb("replay")],
        _ if task.archived => vec![verb("unarchive")],
        Status::Todo if task.paused => vec![verb("unpause")],
        Status::Todo if let Some(interview) = &task.interview => match interview.waits_for {
            InterviewTurn::Planner => vec![verb("plan")],
            InterviewTurn::Answers => vec![verb("plan"), format!("{} CHOICE", verb("answer"))],
            InterviewTurn::Consent => ["--accept", "--revise \"what to change\"", "--discard"]
                .map(|flag| format!("{} {flag}", verb("plan")))
                .into(),
        },
        Status::Todo if task.is_goal && task.kind.is_none() => vec![verb("autopilot on")],
        Status::Todo if task.level == Some(Level::Slice) && task.kind.is_none() => {
            vec![verb("activate-slice")]
        }
        Status::Todo if task.is_goal || task.level.is_some() => vec![verb("why")],
        Status::Todo if task.kind.is_none() => vec![format!("{} --kind afk", verb("edit"))],
        Status::Todo if !task.blocked_by.is_empty() || task.note.is_some() => vec![verb("why")],
        Status::Todo if task.kind == Some(Kind::Hitl) => vec![verb("claim")],
        Status::Todo => vec![format!("{program} run"), verb("why")],
        Status::AwaitingApproval => vec![verb("approve"), verb("reject")],
        Status::InProgress if task.is_opened => {
            vec![verb("done"), format!("{} -m \"what to do next\"", verb("retry")), verb("open")]
        }
        Status::Review if task.question.is_some() => {
            vec![format!("{} \"your answer\"", verb("answer")), verb("open")]
        }
        Status::InProgress => match task.claim.as_ref().filter(|claim| !claim.is_held_by_engine) {
            Some(claim) => vec![format!("{} --token {}", verb("done"), claim.token)],
            None => vec![verb("output --follow")],
        },
        Status::Done if task.stopped_dependency().is_some() => vec![verb("why"), verb("diff")],
        Status::Done if task.pull_request.as_ref().is_some_and(PullView::is_live) => {
            vec![verb("diff")]
        }
        Status::Done
            if task.column == Column::ReadyToMerge
                || has_changes && !task.kept_worktrees.is_empty() =>
        {
            vec![verb("receipt"), verb("diff"), verb("merge")]
        }
        Status::Done if has_changes => vec![verb("diff")],
        Status::Done if task.iterations == 0 => Vec::new(),
        Status::Done => vec![verb("output")],
        Status::Failed if task.interview.is_some() => {
            vec![verb("plan"), format!("{} -f plan.yaml", verb("plan"))]
        }
        Status::Failed | Status::Review | Status::Canceled if task.iterations == 0 => {
            vec![verb("retry")]
        }
        Status::Review => vec![
            verb("receipt"),
            verb("approve"),
            verb("reject"),
            format!("{} -m \"what to do differently\"", verb("retry")),
            verb("open"),
        ],
        Status::Failed | Status::Canceled => {
            let retry = format!("{} -m \"what to do differently\"", verb("retry"));
            vec![verb("output"), retry, verb("open")]
        }
    }
}

/// Returns the ids, separated by commas.
pub fn join_ids(ids: &[TaskId]) -> String {
    ids.iter().map(TaskId::as_str).collect::<Vec<_>>().join(", ")
}
