//! Compiling what an agent is told.

pub mod review;

use std::path::Path;

use crate::domain::run::WORKTREE;
use crate::domain::text::listed;

/// The templates that a task may name, and whether each is one that changes code.
pub const TEMPLATES: [(&str, bool); 7] = [
    ("ralph-loop", true),
    ("bug-hunt", true),
    ("code-review", false),
    ("research", false),
    (NEW_PROJECT, false),
    ("doc-gen", false),
    ("heartbeat", false),
];
pub const NEW_PROJECT: &str = "project-init";

const PINNED: &str = "You may add tests. Your work must also pass the tests and their configuration as they were \
                      before it, with none removed or skipped.";

pub struct Brief<'a> {
    pub title: &'a str,
    pub task: &'a str,
    pub template: Option<&'a str>,
    /// What people said when they retried or steered the task.
    pub messages: &'a [String],
    pub validate: Option<&'a str>,
    /// The tests that fail on the base, and whether they may go on failing.
    pub failing_before: (&'a [&'a str], bool),
    /// Globs of the tests that it is meant to change, one a line.
    pub may_edit: Option<&'a str>,
    pub root: &'a Path,
    pub has_branch: bool,
    pub iteration: u32,
    pub last_iteration: u32,
    /// Why the previous iteration did not pass.
    pub feedback: Option<&'a str>,
    pub failed_setup: Option<&'a str>,
    pub was_interrupted: bool,
}

/// The task's own words never come first: Claude Code would run a leading `/word` as a command.
pub fn compile(brief: &Brief) -> String {
    let located = |text: &str| text.replace(WORKTREE, &brief.root.to_string_lossy());
    let mut parts = vec![situation(brief), task(brief.title, brief.task)];
    parts.extend(brief.template.map(|template| format!("The kind of task is: {template}.")));
    parts.extend(brief.messages.iter().map(|message| tagged("follow_up", message)));
    if let Some(command) = brief.validate {
        let place = if brief.has_branch { " in a clean checkout of your work" } else { "" };
        parts.push(format!(
            "When you stop, this command is run{place}, and the task is done only if it succeeds. \
             Run it yourself first. Make it pass by doing the task, never by weakening a test."
        ));
        parts.push(tagged("validation_command", command));
        parts.extend(brief.has_branch.then(|| PINNED.into()));
        let freed = brief.may_edit.filter(|globs| !globs.is_empty());
        parts.extend(freed.map(|globs| {
            format!("These are yours to change as the task needs:\n{}", listed(globs.lines()))
        }));
    }
    if let (failing @ [_, ..], may_fail) = brief.failing_before {
        let fate = if may_fail {
            "They may go on failing, unless the task is about them"
        } else {
            "They must pass too"
        };
        parts.push(format!("These tests were failing before any work on the task. {fate}."));
        parts.push(tagged("failing_before", &located(&listed(failing))));
    }
    parts.extend(brief.failed_setup.map(|failure| tagged("setup_error", &located(failure))));
    if let Some(feedback) = brief.feedback {
        parts.push("The previous iteration did not pass. Its changes are still in place.".into());
        parts.push(tagged("previous_error", &located(feedback)));
    }
    parts.join("\n\n") + "\n"
}

/// A card's title is not part of its description.
fn task(title: &str, words: &str) -> String {
    let has_title = words.contains(title.trim_end_matches('…'));
    tagged("task", &if has_title { words.into() } else { format!("{title}\n\n{words}") })
}

fn situation(brief: &Brief) -> String {
    let mut sentences = vec![format!(
        "You are working unattended, on iteration {} of at most {}. Nobody can answer a question, \
         so decide for yourself and finish the task.",
        brief.iteration, brief.last_iteration
    )];
    if brief.has_branch {
        sentences.push(
            "The current folder is in a git worktree of your own: change nothing outside it. Your \
             changes are committed for you, except files that git ignores. Other branches, the \
             stash and the git config are the user's: leave them alone."
                .into(),
        );
    }
    if brief.was_interrupted {
        let root = brief.root.display();
        sentences
            .push(format!("You were interrupted. Your work so far is in {root}: go on there."));
    }
    sentences.join(" ")
}

fn tagged(tag: &str, text: &str) -> String {
    format!("<{tag}>\n{}\n</{tag}>", text.trim_end())
}
