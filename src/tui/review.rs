//! This module walks through the tasks that wait for a person, as one open card after another.

use std::collections::BTreeMap;

use ratatui::crossterm::event::KeyCode;

use super::app::App;
use super::detail::Tab;
use super::forms;
use crate::api::actions::Action;
use crate::domain::id::TaskId;
use crate::render::style::Tone;
use crate::verbs::views::task::TaskView;

/// Each key with its label, and its actions. It takes the first of them that applies to the task.
const KEYS: [(char, &str, &[Action]); 6] = [
    ('a', "answer", &[Action::Answer]),
    ('m', "merge", &[Action::Merge]),
    ('f', "finish", &[Action::Finish]),
    ('a', "approve", &[Action::Approve]),
    ('c', "comment", &[Action::SendBack]),
    ('d', "discard", &[Action::Reject, Action::Archive]),
];

/// A `Walk` is the progress of a review.
pub struct Walk {
    tasks: Vec<TaskId>,
    /// The position of the task that is shown. It is past the end once the last has been left.
    at: usize,
    /// What was last done to each task, or why that failed.
    results: BTreeMap<TaskId, String>,
}

impl Walk {
    pub fn new(tasks: Vec<TaskId>) -> Self {
        Self { tasks, at: 0, results: BTreeMap::new() }
    }

    pub fn current(&self) -> Option<&TaskId> {
        self.tasks.get(self.at)
    }

    pub fn heading(&self) -> String {
        format!("review {} of {}", (self.at + 1).min(self.tasks.len()), self.tasks.len())
    }

    /// Returns a line for each task, which says what became of it.
    pub fn summary(&self) -> Vec<String> {
        let line = |id| self.results.get(id).cloned().unwrap_or_else(|| format!("Skipped {id}"));
        self.tasks.iter().map(line).collect()
    }
}

/// Returns each key that acts on `task`, with its label and its action.
pub fn keys(task: &TaskView) -> impl Iterator<Item = (char, &'static str, Action)> {
    KEYS.into_iter().filter_map(|(key, label, actions)| {
        Some((key, label, *actions.iter().find(|action| action.applies_to(task))?))
    })
}

/// Handles a key of the review. Returns false for one that the open card is to handle.
pub fn handle_key(app: &mut App, code: KeyCode) -> bool {
    let (KeyCode::Char(key), task) = (code, app.task().cloned()) else {
        return code == KeyCode::Esc;
    };
    match (key, task) {
        ('s' | 'n', _) => step(app, 1),
        ('p', _) => step(app, -1),
        ('o', Some(task)) => app.to_open = Some(task.id),
        (_, Some(task)) if KEYS.iter().any(|it| it.0 == key) => {
            match keys(&task).find(|it| it.0 == key) {
                Some((.., action)) => app.open_form(forms::act(action, task.clone())),
                None => {
                    app.status_line =
                        vec![Tone::Caution.of("That key does not apply to this task")];
                }
            }
        }
        _ => return false,
    }
    true
}

/// Records the result of an action on the task `id`, and moves on if nothing more is to be decided.
pub fn record(app: &mut App, id: &TaskId, result: String, is_settled: bool) {
    let Some(walk) = &mut app.walk else { return };
    walk.results.insert(id.clone(), result);
    if is_settled && walk.current() == Some(id) {
        step(app, 1);
    }
}

/// Shows the next or the previous task. After the last one, the review ends.
pub fn step(app: &mut App, by: isize) {
    let Some(walk) = &mut app.walk else { return };
    walk.at = walk.at.saturating_add_signed(by).min(walk.tasks.len());
    match walk.current().cloned() {
        Some(id) => {
            app.quit_requests = 0;
            app.open_card(id, Tab::Review);
        }
        None => app.quit_requests = app.quit_requests.max(1),
    }
}
