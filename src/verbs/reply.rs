//! What verbs answer. Their JSON is a contract: a field may be added, and never changed or removed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::view::TaskView;
use crate::domain::id::{Commit, TaskId};
use crate::domain::money::Spend;
use crate::domain::run::{DiffSize, Ending, StepKind};
use crate::domain::task::Status;
use crate::domain::time::Time;
use crate::engine::leftovers::Leftover;
use crate::store::Audit;

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Reply {
    Shown(Box<TaskView>),
    Listed(Vec<TaskView>),
    /// Tasks that a verb created or changed.
    Changed(Tasks),
    /// Tasks that a verb worked, to whatever end.
    Worked(Tasks),
    Shift(Shift),
    Status(Overview),
    Workers(Workers),
    Diff(Diff),
    Output(IterationOutput),
    Verified(Audit),
    Rebuilt {
        events: u64,
    },
    /// The answer went out as notices.
    Streamed,
}

impl Reply {
    /// False where the verb did its part, and a task did not end done.
    pub fn is_success(&self) -> bool {
        match self {
            Self::Worked(tasks) => tasks.all().iter().all(|task| task.status == Status::Done),
            Self::Shift(shift) => {
                shift.unavailable.is_none()
                    && (!shift.is_batch
                        || shift.tasks.iter().all(|task| task.status != Status::Failed))
            }
            _ => true,
        }
    }
}

/// One task, or an array for several.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Tasks {
    One(Box<TaskView>),
    Several(Vec<TaskView>),
}

impl Tasks {
    pub fn all(&self) -> &[TaskView] {
        match self {
            Self::One(task) => std::slice::from_ref(task),
            Self::Several(tasks) => tasks,
        }
    }
}

impl From<Vec<TaskView>> for Tasks {
    fn from(tasks: Vec<TaskView>) -> Self {
        <[_; 1]>::try_from(tasks).map_or_else(Self::Several, |[task]| Self::One(Box::new(task)))
    }
}

/// What one `run` did.
#[derive(Serialize, JsonSchema)]
pub struct Shift {
    pub tasks: Vec<TaskView>,
    /// Why it stopped early, where an agent could not be used.
    pub unavailable: Option<String>,
    /// Whether a failed task fails the command.
    #[serde(skip)]
    pub is_batch: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Overview {
    pub workspace: PathBuf,
    /// The PIDs of the engines that are running.
    pub engines: Vec<u32>,
    /// How many tasks have each status.
    pub tasks: BTreeMap<String, u64>,
    pub running: Vec<Runner>,
    /// Task files that wait in the inbox, and that it has rejected.
    pub inbox: usize,
    pub rejected: usize,
    pub events: u64,
    pub cost_usd: Option<f64>,
    #[serde(skip)]
    pub spend: Spend,
}

#[derive(Serialize, JsonSchema)]
pub struct Workers {
    pub runners: Vec<Runner>,
    pub leftovers: Vec<Leftover>,
    /// Whether the leftovers that are not kept have now been removed.
    pub removed: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Runner {
    pub task: TaskId,
    pub holder: String,
    pub alive: bool,
    pub since: Time,
    pub iteration: u32,
    pub step: Option<StepKind>,
    pub worktree: Option<PathBuf>,
}

#[derive(Serialize, JsonSchema)]
pub struct Diff {
    pub id: TaskId,
    pub base: Commit,
    pub commit: Commit,
    #[serde(flatten)]
    pub size: DiffSize,
    pub patch: String,
    /// For `git apply`, where a file is not UTF-8.
    #[serde(skip)]
    pub exact_patch: Vec<u8>,
}

#[derive(Serialize, JsonSchema)]
pub struct IterationOutput {
    pub id: TaskId,
    /// 0 for the base.
    pub iteration: u32,
    pub steps: Vec<StepOutput>,
}

#[derive(Serialize, JsonSchema)]
pub struct StepOutput {
    pub kind: StepKind,
    /// Absent for the agent.
    pub command: Option<String>,
    /// Absent while it runs.
    pub ending: Option<Ending>,
    pub stdout: String,
    pub stderr: String,
    /// Its standard output, for a person.
    #[serde(skip)]
    pub lines: Vec<String>,
}
