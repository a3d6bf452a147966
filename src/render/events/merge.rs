//! This module describes the events of the merge queue, and of merging other work into a task.

use super::{quote, work};
use crate::domain::checks::ValidationKind;
use crate::domain::event::Event;
use crate::domain::merge::MergeResult;
use crate::render::style::Tone::{self, Caution, Faint, Good, Plain};

pub(super) fn describe(event: &Event) -> Option<(Tone, String)> {
    Some(match event {
        Event::WorkJoined { commit, conflicts, .. } => {
            let conflicts = conflicts
                .as_ref()
                .map(|files| format!(", with conflicts in {}", super::quote_list(files)));
            (
                Plain,
                format!(
                    "merged other work into the task's work as commit {}{}",
                    commit.short(),
                    conflicts.unwrap_or_default()
                ),
            )
        }
        Event::MergeRequested { target, .. } => {
            (Plain, format!("queued to be merged into {target}"))
        }
        Event::MergeWithdrawn {} => (Plain, "taken out of the merge queue".into()),
        Event::MergeValidated(validation) => {
            // A merge may run several commands, so each is named. The holdout stays hidden.
            let what = match validation.kind {
                ValidationKind::Holdout => validation.kind.to_string(),
                _ => format!("`{}`", quote(&validation.command)),
            };
            let (tone, sentence) = work::result_with_census(&what, validation);
            if validation.iteration == 0 || validation.kind == ValidationKind::BaseCheck {
                (Plain, format!("for comparison, without the merge, {sentence}"))
            } else {
                (tone, format!("on the merge, {sentence}"))
            }
        }
        Event::MergePrepared(candidate) => (
            Faint,
            format!(
                "merging: about to move the target branch to commit {}",
                candidate.commit.short()
            ),
        ),
        Event::MergeDeferred { reason, .. } => {
            (Caution, format!("the merge waits: {}", quote(reason)))
        }
        Event::RepairRequested { reason, .. } => {
            (Caution, format!("sent back to the agent for repair: {}", quote(reason)))
        }
        Event::MergeUndone { tip } => (
            Caution,
            format!(
                "no longer merged: the target branch, now at {}, does not contain the work",
                tip.short()
            ),
        ),
        Event::MergeFinished(MergeResult { target, commit, skipped: Some(skipped), .. }) => {
            (Caution, format!("merged into {target} at {}. {skipped}", commit.short()))
        }
        Event::MergeFinished(MergeResult { target, commit, found, .. }) => (
            Good,
            format!(
                "{} {target} at {}",
                if *found { "already on" } else { "merged into" },
                commit.short()
            ),
        ),
        _ => return None,
    })
}
