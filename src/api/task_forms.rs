//! This module turns the forms that create and edit a task into verb calls.

use serde::Deserialize;
use serde_json::json;

use super::actions::{ActionCall, non_blank};
use crate::domain::error::{Error, Result};
use crate::verbs::views::task::TaskView;

/// The choices for who works on a new task, each as a label and the task's `kind`.
pub const ASSIGNEES: [(&str, &str); 3] =
    [("an agent", "afk"), ("a person", "hitl"), ("nobody yet", "none")];

/// A `NewTaskForm` holds what a person entered in the form for a new task.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewTaskForm {
    pub title: String,
    pub description: String,
    pub validate: String,
    pub priority: String,
    pub project: String,
    pub kind: String,
    /// The form's idempotency key, with which sending it twice creates one task.
    pub key: String,
}

impl NewTaskForm {
    /// Builds the verb call that creates the task: `submit` if it is for an agent, and `create`
    /// otherwise.
    pub fn call(&self) -> Result<ActionCall> {
        let title = non_blank(&self.title).ok_or_else(|| Error::invalid("give it a title"))?;
        let description = non_blank(&self.description);
        let mut request = json!({
            "validate": non_blank(&self.validate), "priority": non_blank(&self.priority),
            "project": non_blank(&self.project), "key": non_blank(&self.key),
        });
        if self.kind == ASSIGNEES[0].1 {
            let parts: Vec<_> = [Some(title), description].into_iter().flatten().collect();
            request["prompt"] = parts.join("\n\n").into();
            request["task"] = json!({ "title": title });
            return Ok(ActionCall::new("submit", request, "Created"));
        }
        (request["title"], request["description"]) = (title.into(), description.into());
        (request["kind"], request["detect_validation"]) =
            (non_blank(&self.kind).into(), true.into());
        Ok(ActionCall::new("create", request, "Created"))
    }
}

/// An `EditForm` holds the fields of a task that a person can edit.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EditForm {
    pub title: String,
    pub description: String,
    pub validate: String,
    pub priority: String,
    /// The task's budget in dollars, or nothing if it has none of its own.
    pub budget: String,
}

impl EditForm {
    /// Returns the form with the current values of `task`.
    pub fn of(task: &TaskView) -> Self {
        let budget = task.max_cost_usd.filter(|usd| *usd > 0.0);
        Self {
            title: task.title.clone(),
            description: task.prompt.clone().unwrap_or_default(),
            validate: task.validate.clone().unwrap_or_default(),
            priority: task.priority.to_string(),
            budget: budget.map(|usd| usd.to_string()).unwrap_or_default(),
        }
    }

    /// Builds the verb call that changes the fields in which this form differs from `task`.
    pub fn call(&self, task: &TaskView) -> Result<ActionCall> {
        let (old, mut request) = (Self::of(task), serde_json::Map::new());
        for (name, old, new) in [
            ("title", &*old.title, &*self.title),
            ("description", &old.description, &self.description),
            ("validate", &old.validate, &self.validate),
            ("priority", &old.priority, &self.priority),
            (
                "max_cost",
                non_blank(&old.budget).unwrap_or("0"),
                non_blank(&self.budget).unwrap_or("0"),
            ),
        ] {
            if !old.trim().lines().eq(new.trim().lines()) {
                request.insert(name.into(), new.trim().into());
            }
        }
        if request.is_empty() {
            return Err(Error::invalid("you have changed nothing"));
        }
        request.insert("task".into(), task.id.as_str().into());
        Ok(ActionCall::new("edit", request.into(), "Saved"))
    }
}
