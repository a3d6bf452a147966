//! This module defines the trait that every verb's output implements, and the outputs that several
//! verbs share.
//!
//! An output's JSON is a public contract: fields may be added, but never changed or removed.

use std::slice;

use schemars::JsonSchema;
use serde::Serialize;

use super::views::task::TaskView;
use crate::domain::error::Error;
use crate::domain::task::Status;

/// A `VerbOutput` is a verb's result, with what the command line, the servers and the board need to
/// know about it.
pub trait VerbOutput: Send + 'static {
    /// Returns false if the verb ran but the command must still exit with 1, as after a failed
    /// task.
    fn is_success(&self) -> bool {
        true
    }

    /// Returns the error that a remote caller gets in place of this output, since it sees no exit
    /// code.
    fn remote_error(&self) -> Option<Error> {
        None
    }

    /// Returns the tasks that the output shows.
    fn tasks(&self) -> &[TaskView] {
        &[]
    }

    /// Returns the tasks whose approval requests should reveal their holdouts to a caller who may
    /// approve.
    fn tasks_mut(&mut self) -> &mut [TaskView] {
        &mut []
    }

    /// Returns the key that an MCP result puts this output under, if the output is a JSON array.
    fn list_key(&self) -> &'static str {
        "tasks"
    }
}

/// `NoOutput` is the output of a verb that printed its results as they came, or that has none.
#[derive(Serialize, JsonSchema)]
pub struct NoOutput;

impl VerbOutput for NoOutput {}

/// A `ShownTask` is one task that is shown in full.
#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
pub struct ShownTask(pub TaskView);

impl VerbOutput for ShownTask {
    fn tasks(&self) -> &[TaskView] {
        slice::from_ref(&self.0)
    }

    fn tasks_mut(&mut self) -> &mut [TaskView] {
        slice::from_mut(&mut self.0)
    }
}

/// A `ChangedTask` is one task that a verb created or changed.
#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
pub struct ChangedTask(pub TaskView);

impl VerbOutput for ChangedTask {
    fn tasks(&self) -> &[TaskView] {
        slice::from_ref(&self.0)
    }

    fn tasks_mut(&mut self) -> &mut [TaskView] {
        slice::from_mut(&mut self.0)
    }
}

/// A `FinishedTask` is one task that a verb tried to end as done.
#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
pub struct FinishedTask(pub TaskView);

impl VerbOutput for FinishedTask {
    fn is_success(&self) -> bool {
        self.0.status == Status::Done
    }

    fn tasks(&self) -> &[TaskView] {
        slice::from_ref(&self.0)
    }
}

/// A `PlannedTask` is one task whose plan a verb stored or worked on.
#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
pub struct PlannedTask(pub TaskView);

impl VerbOutput for PlannedTask {
    fn is_success(&self) -> bool {
        self.0.status != Status::Failed
    }

    fn tasks(&self) -> &[TaskView] {
        slice::from_ref(&self.0)
    }
}

/// A `TaskCard` is one task that is shown with its results and the commands to run next.
#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
pub struct TaskCard(pub TaskView);

impl VerbOutput for TaskCard {}

/// `WorkedTasks` holds the tasks that a verb ran until they ended or had to wait.
#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
pub struct WorkedTasks(pub Tasks);

impl VerbOutput for WorkedTasks {
    fn is_success(&self) -> bool {
        self.0.tasks().iter().all(|task| task.status == Status::Done)
    }

    fn tasks_mut(&mut self) -> &mut [TaskView] {
        self.0.tasks_mut()
    }
}

/// `Tasks` holds the tasks that a verb created or changed. In JSON, one task is an object and
/// several are an array.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Tasks {
    One(Box<TaskView>),
    Several(Vec<TaskView>),
}

impl VerbOutput for Tasks {
    fn tasks(&self) -> &[TaskView] {
        match self {
            Self::One(task) => slice::from_ref(task),
            Self::Several(tasks) => tasks,
        }
    }

    fn tasks_mut(&mut self) -> &mut [TaskView] {
        match self {
            Self::One(task) => slice::from_mut(task),
            Self::Several(tasks) => tasks,
        }
    }
}

impl From<Vec<TaskView>> for Tasks {
    fn from(tasks: Vec<TaskView>) -> Self {
        <[_; 1]>::try_from(tasks).map_or_else(Self::Several, |[task]| Self::One(Box::new(task)))
    }
}

/// An `Either` is the output of a verb whose flags choose between two kinds of result.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Either<A, B> {
    Left(A),
    Right(B),
}

impl<A: VerbOutput, B: VerbOutput> Either<A, B> {
    fn inner(&self) -> &dyn VerbOutput {
        match self {
            Self::Left(output) => output,
            Self::Right(output) => output,
        }
    }
}

impl<A: VerbOutput, B: VerbOutput> VerbOutput for Either<A, B> {
    fn is_success(&self) -> bool {
        self.inner().is_success()
    }

    fn remote_error(&self) -> Option<Error> {
        self.inner().remote_error()
    }

    fn tasks(&self) -> &[TaskView] {
        self.inner().tasks()
    }

    fn tasks_mut(&mut self) -> &mut [TaskView] {
        match self {
            Self::Left(output) => output.tasks_mut(),
            Self::Right(output) => output.tasks_mut(),
        }
    }

    fn list_key(&self) -> &'static str {
        self.inner().list_key()
    }
}
