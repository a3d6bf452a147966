//! This module provides the text that all forms of the board share: the names of the columns, the
//! labels on a card, and the reasons why no task starts.

use super::style::{Page, Tone};
use super::{card, events};
use crate::domain::task::{Column, Kind};
use crate::domain::text::one_line;
use crate::verbs::cards::board::BoardView;
use crate::verbs::control::status::StatusView;
use crate::verbs::views::task::TaskView;

const TITLE_CHARS: usize = 60;
const QUESTION_CHARS: usize = 300;

pub fn column_name(column: Column) -> &'static str {
    match column {
        Column::Triage => "Triage",
        Column::InProgress => "In progress",
        Column::NeedsChanges => "Needs changes",
        Column::ReadyToMerge => "Ready to merge",
        Column::Done => "Done",
        Column::CleanupBlocked => "Cleanup blocked",
        Column::Removed => "Removed",
        Column::Archived => "Archived",
    }
}

/// Returns noetic's badge for a task: `[w]` if it has a worktree or an agent is to work on it, and `[m]`
/// for manual work.
pub fn badge(task: &TaskView) -> &'static str {
    let has_worktree = task.branch.is_some() || task.worktree.is_some();
    let is_held_by_hand = task.claim.as_ref().is_some_and(|claim| !claim.is_held_by_engine);
    if has_worktree || task.kind == Some(Kind::Afk) && !is_held_by_hand { "[w]" } else { "[m]" }
}

/// Returns the marker that follows the title of a task that has parts, or an empty string.
pub fn plan_marker(task: &TaskView) -> &'static str {
    if task.is_goal || task.level.is_some() && !task.children.is_empty() { " ▾" } else { "" }
}

/// Returns the task's priority, followed by its iteration number and its cost once it has them.
pub fn stats(task: &TaskView) -> Vec<String> {
    let iteration = (task.iterations > 0).then(|| format!("#{}", task.iterations));
    let cost = task.spend.usd().filter(|_| task.spend.calls > 0).map(|_| task.spend.to_string());
    [Some(task.priority.to_string()), iteration, cost].into_iter().flatten().collect()
}

/// Returns the holder of the task's claim, if the claim is an engine's. `card::state` names any
/// other holder.
pub fn engine_holder(task: &TaskView) -> Option<&str> {
    task.claim.as_ref().filter(|claim| claim.is_held_by_engine).map(|claim| &*claim.holder)
}

/// Returns a sentence for each thing that keeps queued tasks from starting.
pub fn blockers(status: &StatusView) -> Vec<String> {
    let engine = (status.engines.is_empty() && status.other_engines == 0)
        .then(|| "No engine is running; `nightsmith run` starts one".into());
    let halted = status.halted.as_ref().map(|cause| format!("No task can start: {cause}"));
    let spent = status.budgets.iter().filter(|it| it.holds && it.spent_usd >= it.limit_usd);
    let spent = spent.map(|it| format!("Budget: {}", super::status::budget(it)));
    [halted, engine]
        .into_iter()
        .flatten()
        .chain(spent)
        .chain(status.limits.iter().map(events::agent_pause))
        .collect()
}

/// Returns each task on the board that waits for an answer, with its question on one line.
pub fn questions(board: &BoardView) -> impl Iterator<Item = (&TaskView, String)> {
    let tasks = board.columns.iter().flat_map(|column| &column.tasks).filter(|it| !it.archived);
    tasks.filter_map(|task| {
        Some((task, one_line(&task.question.as_ref()?.question, QUESTION_CHARS)))
    })
}

/// Writes the board as plain text: the open questions, and then one column after another.
pub fn text(page: &mut Page, board: &BoardView) {
    for (task, question) in questions(board) {
        page.line([Tone::Caution.of(format!("{} asks: {question}", task.id))]);
    }
    for column in &board.columns {
        page.line([Tone::Strong.of(format!("{} ({})", column_name(column.column), column.count))]);
        let row = |task: &TaskView| {
            let title = one_line(&task.title, TITLE_CHARS) + plan_marker(task);
            vec![
                format!("{} {}", badge(task), task.id).into(),
                card::state(task),
                Tone::Faint.of(stats(task).join(" ")),
                title.into(),
            ]
        };
        page.table("  ", column.tasks.iter().map(row).collect());
        let more = column.count.saturating_sub(column.tasks.len() as u64);
        if more > 0 {
            page.line([Tone::Faint.of(format!("  and {more} more; raise --limit to see them"))]);
        }
    }
}
