//! This module defines the view of a task's pull request.

use schemars::JsonSchema;
use serde::Serialize;

use crate::domain::error::Result;
use crate::domain::task::Status;
use crate::projections::task::Task;
use crate::rules::pulls;
use crate::store::Store;
use crate::workspace::Workspace;

/// A `PullView` is the state of a task's pull request.
#[derive(Clone, Serialize, JsonSchema)]
pub struct PullView {
    pub state: PullStage,
    /// Null until the pull request has been opened, as is `url`.
    pub number: Option<u64>,
    pub url: Option<String>,
    /// The branch that the pull request is to be merged into.
    pub base: String,
    /// The number of times that the agent has been sent back.
    pub rounds: u32,
    /// Why the pull request cannot be opened or followed at the moment.
    pub reason: Option<String>,
    /// True if that reason lasts until a person acts.
    pub needs_person: bool,
}

/// A `PullStage` is the stage that a pull request has reached.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PullStage {
    Requested,
    Draft,
    Open,
    /// The agent or the gate is working on the next commit.
    Repairing,
    Merged,
    Closed,
}

/// Returns a sentence for each pull request that could not be told that its work must not be merged.
pub fn withdrawal_warnings(workspace: &mut Workspace) -> Result<Vec<String>> {
    let tasks: Vec<_> = workspace
        .read(|state| Ok(state.pulls().filter(|it| pulls::may_merge_unwanted(it)).collect()))?;
    let mut warnings = Vec::new();
    for task in tasks {
        if let Some(wait) = task.live_pull().and_then(|pull| pull.wait.as_ref()) {
            let (id, reason) = (&task.id, workspace.store.text(&wait.reason)?);
            warnings.push(format!(
                "the forge may still merge the pull request of {id}, which could not be updated: {reason}"
            ));
        }
    }
    Ok(warnings)
}

impl PullView {
    /// Returns `None` if no pull request was asked for, or if that was canceled and nothing has gone wrong.
    pub fn of(store: &Store, task: &Task) -> Result<Option<Self>> {
        let pull =
            task.pull.as_ref().filter(|it| !it.is_canceled || it.wait.is_some() || it.has_ended);
        let Some(pull) = pull else { return Ok(None) };
        let publication = pull.publication();
        let state = match publication {
            _ if pull.has_ended && pull.was_merged => PullStage::Merged,
            _ if pull.has_ended => PullStage::Closed,
            None => PullStage::Requested,
            _ if matches!(task.status, Status::Todo | Status::InProgress) => PullStage::Repairing,
            Some(it) if it.offer.is_draft => PullStage::Draft,
            Some(_) => PullStage::Open,
        };
        Ok(Some(Self {
            state,
            number: publication.map(|it| it.number),
            url: publication.map(|it| it.url.clone()),
            base: publication.map_or(&pull.target, |it| &it.offer.base).clone(),
            rounds: pull.rounds,
            reason: pull.wait.as_ref().map(|it| store.text(&it.reason)).transpose()?,
            needs_person: pull.wait.as_ref().is_some_and(|it| it.needs_person),
        }))
    }

    pub fn is_live(&self) -> bool {
        !matches!(self.state, PullStage::Merged | PullStage::Closed)
    }
}
