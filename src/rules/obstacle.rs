//! This module defines `Obstacle`, with the message and the suggested remedy for each kind.

use std::fmt;
use std::path::PathBuf;

use jiff::ZonedDateTime;
use jiff::tz::TimeZone;

use super::agents::{Hold, HoldCause};
use crate::domain::budget::Period;
use crate::domain::id::TaskId;
use crate::domain::money::MicroUsd;
use crate::domain::task::Status;
use crate::domain::time::Time;
use crate::projections::state::State;
use crate::projections::task::Task;

/// The format of a date and time in a message, such as `Mon 2027-03-15 09:30`.
const TIME_FORMAT: &str = "%a %F %R";

/// An `Obstacle` is a reason why a task cannot be claimed or merged now.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    Deleted,
    /// The task is already claimed.
    Held {
        holder: String,
        until: Option<Time>,
    },
    /// The task has a status in which it cannot start.
    Status(Status),
    /// The task's agent has asked a question.
    Question,
    Archived,
    Paused,
    /// The task has no kind yet.
    Untriaged,
    /// The task's kind is `hitl`, so the engine does not take it.
    NeedsPerson,
    /// A runner must first save the work that an earlier runner left.
    NeedsRecovery,
    /// These dependencies, each with its status, are not done.
    Dependencies(Vec<(TaskId, Status)>),
    /// Another task works in place in the same folder, or in one above or below it.
    FolderInUse(TaskId),
    /// Another claimed task may change the same files.
    WriteSet(WriteSetConflict),
    /// A more urgent task is waiting for the same files, and would otherwise never get them.
    WriteSetReserved(WriteSetConflict),
    /// The task's agent may not be called for now, and neither may any fallback.
    Limited {
        agent: String,
        cause: HoldCause,
        until: ZonedDateTime,
    },
    /// The task is not to start before this time.
    NotBefore(ZonedDateTime),
    /// The engine's hours begin at this time.
    Hours(ZonedDateTime),
    /// The budget of a period has nothing left.
    Budget {
        period: Period,
        limit: MicroUsd,
        /// The end of the period if the budget is spent, or `None` if other calls have reserved the
        /// rest of it.
        until: Option<ZonedDateTime>,
    },
    /// The task has used up its own budget.
    OwnBudget {
        limit: MicroUsd,
        /// True if the amount charged includes assumed costs, for calls whose cost is unknown.
        is_assumed: bool,
    },
    /// A disk is nearly full, as the text describes.
    LowDisk(String),
    /// The task's project is no longer in this folder.
    MissingProject(PathBuf),
    /// The server of the task's sandbox is unavailable, as the text describes.
    Sandbox(String),
    /// The task needs a different engine, which the text describes.
    OtherEngine(String),
    /// The task waits for a temporary condition, which the text describes.
    Awaited(String),
    /// The task's plan is still being made.
    Interview,
    /// The task is a milestone or an assertion, which no one works on directly.
    Outline,
    /// The task is a part of a plan, and has not been activated.
    Inactive,
    /// The task is a slice or a goal, which only the engine may claim.
    EngineOnly,
    /// These parts of the task are not finished. An empty list means that the task has no parts.
    Parts(Vec<TaskId>),
    /// This ancestor of the task has the inner obstacle.
    Ancestor(TaskId, Box<Self>),
    /// The task is built on this other task, which is not merged.
    MergeOrder(TaskId),
    /// This other task is being merged into the same branch.
    OtherMerge(TaskId),
    /// The task's merge was tried, and has been put off.
    MergeDeferred,
    /// The task is done, but is not in the merge queue.
    Unmerged,
}

/// A `WriteSetConflict` is a pair of overlapping globs in the write sets of two tasks.
#[derive(Clone, Debug, PartialEq)]
pub struct WriteSetConflict {
    /// The other task.
    pub task: TaskId,
    /// The other task's glob.
    pub theirs: String,
    /// The glob of the task that must wait.
    pub ours: String,
}

impl Obstacle {
    /// Returns the obstacle for a hold on an agent, with its end in the time zone `zone`.
    pub fn limited(Hold { agent, until, cause }: Hold, zone: &TimeZone) -> Self {
        Self::Limited { agent, cause, until: until.in_zone(zone) }
    }

    /// Returns true if the obstacle is about a resource that comes back without a person's help.
    pub fn passes_by_itself(&self) -> bool {
        matches!(
            self,
            Self::Limited { .. }
                | Self::NotBefore(_)
                | Self::Hours(_)
                | Self::Budget { .. }
                | Self::LowDisk(_)
                | Self::Awaited(_)
        )
    }

    /// Returns the obstacle that lists the task's unfinished dependencies.
    pub fn dependencies(state: &State, task: &Task) -> Self {
        let blockers = task.blocked_by.iter().filter_map(|id| state.task(id));
        Self::Dependencies(blockers.map(|it| (it.id.clone(), it.status)).collect())
    }

    /// Returns the other tasks that the obstacle refers to.
    pub fn tasks(&self) -> Vec<TaskId> {
        match self {
            Self::Dependencies(blockers) => blockers.iter().map(|(id, _)| id.clone()).collect(),
            Self::Parts(parts) => parts.clone(),
            Self::Ancestor(task, _)
            | Self::MergeOrder(task)
            | Self::OtherMerge(task)
            | Self::FolderInUse(task)
            | Self::WriteSet(WriteSetConflict { task, .. })
            | Self::WriteSetReserved(WriteSetConflict { task, .. }) => vec![task.clone()],
            _ => Vec::new(),
        }
    }

    /// Returns true if the obstacle is about the engine's resources, such as agents, budgets and
    /// disks, and not about the state of this task or of other tasks.
    pub fn is_about_resources(&self) -> bool {
        self.passes_by_itself()
            || matches!(
                self,
                Self::OwnBudget { .. }
                    | Self::MissingProject(_)
                    | Self::Sandbox(_)
                    | Self::OtherEngine(_)
            )
    }

    /// Returns a hint on how to clear the obstacle from the task `id`, if a user can do so.
    pub fn remedy(&self, id: &TaskId) -> Option<String> {
        Some(match self {
            Self::Question => format!("`nightsmith answer {id} TEXT` gives it one"),
            Self::Status(Status::Review) => {
                format!("read `nightsmith receipt {id}`, and then approve, reject or retry it")
            }
            Self::Dependencies(blockers) => {
                let has_stopped = |status| matches!(status, Status::Failed | Status::Canceled);
                let (other, _) = blockers.iter().find(|(_, status)| has_stopped(*status))?;
                format!("`nightsmith retry {other}` reopens that")
            }
            Self::Budget { until: Some(_), .. } => {
                let spend = "`nightsmith status` shows what was spent, and what is assumed for calls of unknown cost";
                format!("{spend}; taskDefaults.budget sets the limit")
            }
            Self::Status(Status::Failed) => format!(
                "`nightsmith output {id}` shows the details, and `nightsmith retry {id} -m HINT` reopens it"
            ),
            Self::Status(Status::Done | Status::Canceled) => {
                format!("`nightsmith retry {id}` reopens it")
            }
            Self::Archived => format!("`nightsmith unarchive {id}` brings it back"),
            Self::Paused => format!("`nightsmith unpause {id}` lets it go on"),
            Self::Untriaged => format!("`nightsmith edit {id} --kind afk` (or hitl) triages it"),
            Self::NeedsPerson => format!("`nightsmith claim {id}` takes it"),
            Self::NeedsRecovery => "`nightsmith run` saves that work".into(),
            Self::Status(Status::AwaitingApproval) => {
                format!("a person lets it start, with `nightsmith approve {id}`")
            }
            Self::OwnBudget { .. } => {
                format!("`nightsmith edit {id} --max-cost USD` raises its budget")
            }
            Self::Limited { agent, cause: HoldCause::Usage { .. }, .. } => {
                format!("agents.{agent}.maxUsagePercent sets that share")
            }
            Self::Hours(_) => "engine.hours sets them".into(),
            Self::Limited { agent, .. } => {
                format!("`nightsmith unpause --agent {agent}` tries sooner")
            }
            Self::LowDisk(_) => "free some space, or lower engine.minFreeDiskMb".into(),
            Self::MissingProject(_) => {
                format!("put it back, or run `nightsmith edit {id} --project NEW_PATH`")
            }
            Self::OtherEngine(_) => "`nightsmith workers` shows what each engine has".into(),
            Self::Interview => format!("`nightsmith plan {id}` continues the planning"),
            Self::Inactive => {
                "`nightsmith activate-slice` or `nightsmith autopilot on` starts it".into()
            }
            Self::Parts(parts) if parts.is_empty() => {
                format!("add one, or run `nightsmith cancel {id}`")
            }
            Self::Parts(_) => format!("`nightsmith show {id}` shows its parts"),
            Self::Ancestor(ancestor, obstacle) => obstacle.remedy(ancestor)?,
            Self::MergeOrder(other) => format!("`nightsmith why {other}` says what that waits for"),
            Self::Unmerged => format!("`nightsmith merge {id}` merges it"),
            Self::MergeDeferred => format!("`nightsmith why {id}` says what the merge waits for"),
            _ => return None,
        })
    }
}

/// The text is a predicate, which follows the task's id or the word "it".
impl fmt::Display for Obstacle {
    #[expect(clippy::too_many_lines, reason = "one sentence for each")]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deleted => f.write_str("is deleted"),
            Self::Held { holder, until: None } => write!(f, "is already claimed by `{holder}`"),
            Self::Held { holder, until: Some(end) } => {
                write!(f, "is already claimed by `{holder}`, until {end}")
            }
            Self::Status(status) => write!(f, "is {}", status.describe()),
            Self::Question => f.write_str("waits for an answer to its agent's question"),
            Self::Archived => f.write_str("is archived"),
            Self::Paused => f.write_str("is paused"),
            Self::Untriaged => f.write_str("is untriaged"),
            Self::NeedsPerson => f.write_str("needs a person"),
            Self::NeedsRecovery => {
                f.write_str("has work from a dead runner that is yet to be saved")
            }
            Self::Dependencies(blockers) => {
                let each =
                    blockers.iter().map(|(id, status)| format!("{id} ({})", status.describe()));
                write!(f, "is blocked by {}", each.collect::<Vec<_>>().join(", "))
            }
            Self::NotBefore(time) => write!(f, "starts after {}", time.strftime(TIME_FORMAT)),
            Self::Hours(time) => {
                write!(
                    f,
                    "waits for the engine's hours, which begin {}",
                    time.strftime(TIME_FORMAT)
                )
            }
            Self::Limited {
                agent,
                cause: HoldCause::Usage { window, percent, max_percent },
                until,
            } => {
                write!(
                    f,
                    "waits until {}, since {agent} has used {percent:.0}% of its {window} and may use {max_percent}%",
                    until.strftime(TIME_FORMAT)
                )
            }
            Self::Limited { agent, cause: HoldCause::Outage, until } => {
                write!(f, "waits out an outage of {agent}'s API, until {}", until.strftime("%T"))
            }
            Self::Limited { agent, until, .. } => {
                write!(
                    f,
                    "waits for the rate limit of {agent}, until {}",
                    until.strftime(TIME_FORMAT)
                )
            }
            Self::Budget { period, limit, until: Some(end) } => {
                write!(
                    f,
                    "waits until {}, since the {period}'s budget of {limit} is spent",
                    end.strftime(TIME_FORMAT)
                )
            }
            Self::Budget { period, limit, until: None } => {
                write!(
                    f,
                    "waits for other agents, which have the rest of the {period}'s budget of {limit} reserved"
                )
            }
            Self::OwnBudget { limit, is_assumed: false } => {
                write!(f, "has used up its own budget of {limit}")
            }
            Self::OwnBudget { limit, is_assumed: true } => write!(
                f,
                "has used up its own budget of {limit}, counting each call of unknown cost as the full amount that it reserved (budget.reserveUsd)"
            ),
            Self::Interview => f.write_str("has no plan agreed yet"),
            Self::Outline => {
                f.write_str("is a milestone or an assertion, which is not worked on directly")
            }
            Self::Inactive => f.write_str("waits to be activated"),
            Self::EngineOnly => f.write_str("is built by its parts, and checked by the engine"),
            Self::Parts(parts) if parts.is_empty() => f.write_str("has no parts"),
            Self::Parts(parts) => {
                write!(
                    f,
                    "waits for its parts {}",
                    parts.iter().map(TaskId::as_str).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Ancestor(ancestor, obstacle) => {
                write!(f, "is a part of {ancestor}, which {obstacle}")
            }
            Self::MergeOrder(other) => {
                write!(f, "waits for {other}, which it is built on, to be merged")
            }
            Self::OtherMerge(other) => {
                write!(f, "waits for {other}, which is being merged into the same branch")
            }
            Self::Unmerged => f.write_str("is not merged"),
            Self::MergeDeferred => f.write_str("waits to be merged"),
            Self::Sandbox(cause) => write!(f, "waits for its sandbox, since {cause}"),
            Self::LowDisk(disk) => write!(f, "waits for disk space: {disk}"),
            Self::MissingProject(root) => {
                write!(f, "waits for its project, which is no longer at {}", root.display())
            }
            Self::OtherEngine(what) | Self::Awaited(what) => write!(f, "waits for {what}"),
            Self::FolderInUse(other) => {
                write!(f, "waits for {other}, which is working in its folder")
            }
            Self::WriteSet(WriteSetConflict { task, theirs, ours }) => {
                write!(
                    f,
                    "waits for {task}, which is held and whose write set `{theirs}` overlaps its own `{ours}`"
                )
            }
            Self::WriteSetReserved(WriteSetConflict { task, theirs, ours }) => {
                write!(
                    f,
                    "waits behind the more urgent {task}, whose write set `{theirs}` overlaps its own `{ours}`"
                )
            }
        }
    }
}
