//! This module describes a task for the person who must decide on it, and previews merges.

use super::style::{Page, Tone};
use super::{card, report};
use crate::domain::task::Status;
use crate::domain::text::head_and_tail;
use crate::verbs::views::task::TaskView;
use crate::verbs::work::merge_preview::MergePreview;

const PROMPT_BYTES: usize = 2000;
/// The rows of a card that say how far the work can be trusted, or why it stopped.
const EVIDENCE_ROWS: [&str; 12] = [
    "verdict",
    "evidence",
    "untested",
    "beware",
    "failure",
    "approval",
    card::WILL_RUN,
    "note",
    "merge",
    "kept worktrees",
    "diff",
    "cost",
];

/// Writes the task's question if it has one, what was asked, the agent's summary and the evidence.
pub fn task(page: &mut Page, task: &TaskView, program: &str) {
    let mut section = |heading: &str, tone: Tone, text: String| {
        if !text.trim().is_empty() {
            page.line([Tone::Strong.of(heading)]);
            text.trim().lines().for_each(|line| page.hanging("  ".into(), tone.of(line)));
        }
    };
    section("Question", Tone::Caution, task.question.iter().map(ToString::to_string).collect());
    if task.status == Status::Todo && task.question.is_none() {
        section("Waiting", Tone::Caution, report::detail(task, program));
    }
    let asked = task.project.as_ref().map_or("Asked".into(), |name| format!("Asked, in {name}"));
    let prompt = task.prompt.as_deref().filter(|it| !it.trim().is_empty()).unwrap_or(&task.title);
    section(&asked, Tone::Plain, head_and_tail(prompt, PROMPT_BYTES));
    section("The agent's summary", Tone::Plain, task.answer.clone().unwrap_or_default());
    section("The agent's assumptions", Tone::Plain, task.assumptions.join("\n"));
    let mut facts = card::facts(task, false);
    facts.retain(|(name, _)| EVIDENCE_ROWS.contains(name));
    if !facts.is_empty() {
        page.line([Tone::Strong.of("Evidence")]);
        card::table(page, "  ", facts);
    }
}

/// Writes the output of `merge --dry-run`.
pub fn merge_preview(page: &mut Page, preview: &MergePreview) {
    if preview.merges.is_empty() {
        return page.plain("no task is ready to merge");
    }
    for merge in &preview.merges {
        let effect = format!("  would merge into {} ({})  ", merge.target, merge.diff);
        page.line([Tone::Strong.of(merge.id.as_str()), effect.into(), (&merge.title).into()]);
        let others = merge.conflicts_with.iter().map(|it| (it.id.as_str(), &it.files));
        for (other, files) in [(&*merge.target, &merge.conflicts)].into_iter().chain(others) {
            if !files.is_empty() {
                let conflict = format!("  conflicts with {other} in {}", files.join(", "));
                page.line([Tone::Caution.of(conflict)]);
            }
        }
    }
    page.line([Tone::Faint.of("Nothing was merged, and no validation was run.")]);
}
