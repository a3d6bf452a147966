//! This module writes the part of a prompt that tells an agent what has been done on its task so far.

use super::tagged;
use crate::domain::run::ConversationStart;
use crate::domain::text::{bullet_list, head_and_tail};

const ITERATIONS_TOLD: usize = 5;
const SUMMARY_BYTES: usize = 2000;

/// A `History` holds what happened before a task's next iteration.
#[derive(Default)]
pub struct History {
    pub iterations: Vec<EarlierIteration>,
    /// The files in which the task's branch differs from its base.
    pub changed_files: Vec<String>,
    /// The files that someone else has changed since the agent's last call.
    pub changed_by_others: Vec<String>,
    /// The subjects of the project's latest commits.
    pub recent_subjects: Vec<String>,
}

/// An `EarlierIteration` is what an agent said about one of its calls, and why that work did not pass.
pub struct EarlierIteration {
    pub number: u32,
    pub summary: String,
    pub failure: Option<String>,
}

impl History {
    /// Returns the paragraphs that say what the agent does not remember or cannot know.
    pub(super) fn paragraphs(&self, start: ConversationStart) -> Vec<String> {
        let mut paragraphs = Vec::new();
        if !start.is_resumed() && !self.iterations.is_empty() {
            paragraphs.push(if start == ConversationStart::Restarted {
                "Two iterations in a row failed in the same way, so this is a fresh start. This is \
                 what was tried. Find out why it did not work, and do not simply try it again."
                    .into()
            } else {
                "This is what was said about each earlier iteration of this task.".into()
            });
            let latest = &self.iterations[self.iterations.len().saturating_sub(ITERATIONS_TOLD)..];
            paragraphs.extend(latest.iter().map(|it| tagged("earlier_iteration", &it.describe())));
        }
        if !start.is_resumed() && !self.changed_files.is_empty() {
            paragraphs.push("The work so far is in place, and has changed these files.".into());
            paragraphs.push(tagged("changed_files", &bullet_list(&self.changed_files)));
        }
        if !self.changed_by_others.is_empty() {
            paragraphs.push(
                "A person has changed these files since the last iteration. Read them again, and \
                 keep those changes unless you are told otherwise."
                    .into(),
            );
            paragraphs.push(tagged("changed_by_hand", &bullet_list(&self.changed_by_others)));
        }
        paragraphs
    }
}

impl EarlierIteration {
    fn describe(&self) -> String {
        let summary = head_and_tail(self.summary.trim(), SUMMARY_BYTES);
        let summary = if summary.is_empty() { "(It gave no summary.)" } else { &summary };
        let failure = self.failure.as_ref().map(|it| format!("\nWhy it did not pass: {it}"));
        format!("Iteration {}: {summary}{}", self.number, failure.unwrap_or_default())
    }
}
