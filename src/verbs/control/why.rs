//! This module implements `why`, which explains in one sentence why a task is not progressing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::domain::id::TaskId;
use crate::domain::limits;
use crate::domain::task::{Kind, Status};
use crate::domain::text::one_line;
use crate::engine::machine::policy;
use crate::projections::state::State;
use crate::projections::task::Task;
use crate::rules::admission::{Admission, Claimant};
use crate::rules::obstacle::Obstacle;
use crate::rules::plan_blocker;
use crate::store::Store;
use crate::verbs::flags::common::TaskArg;
use crate::verbs::outputs::VerbOutput;
use crate::verbs::views::task::TaskView;
use crate::verbs::{Context, Verb};
use crate::workspace::LogPoint;

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Why {
    #[command(flatten)]
    #[serde(flatten)]
    which: TaskArg,
    /// Show the state at this event or time
    #[arg(long, value_name = "SEQ|TIME")]
    at: Option<LogPoint>,
}

impl Verb for Why {
    const ACCESS: Access = Access::Read;

    type Output = WhyView;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let workspace = &mut context.workspace;
        workspace.rewind(self.at)?;
        let (policy, halt) = policy::for_reporting(workspace);
        let (engine, halt) =
            (Claimant::Engine(&policy, workspace.now()), halt.filter(|_| self.at.is_none()));
        let task = workspace.find(self.which.name()?)?;
        if task.is_unmerged()
            && let Some(other) = TaskView::with_parts(workspace, &task)?.stopped_dependency()
        {
            let obstacle = Obstacle::Dependencies(vec![(other.id.clone(), other.status)]);
            let (id, remedy) = (task.id.clone(), obstacle.remedy(&task.id).unwrap_or_default());
            let reason = format!("{id} is done, but its merge {obstacle}; {remedy}.");
            return Ok(WhyView { id, ready: false, reason, waits_for: obstacle.tasks() });
        }
        if let Some(reason) = explain_done(&workspace.store, &task)? {
            return Ok(WhyView {
                id: task.id.clone(),
                ready: false,
                reason,
                waits_for: Vec::new(),
            });
        }
        let cause = cause_of_status(&workspace.store, &task)?;
        workspace.read(|state| {
            Ok(explain_plan(state, engine, &task).unwrap_or_else(|| {
                explain_task(state, engine, halt.as_deref(), cause.as_deref(), &task)
            }))
        })
    }
}

/// Returns the reason why a task failed, is in review or went back to the queue, as a clause on one
/// line.
fn cause_of_status(store: &Store, task: &Task) -> Result<Option<String>> {
    let reason = match task.status {
        Status::Failed => task.failure.as_ref().map(|failure| &failure.reason),
        Status::Review if let Some((_, open)) = task.open_questions().pop() => Some(&open.question),
        Status::Review | Status::Todo => task.note.as_ref(),
        _ => None,
    };
    let Some(reason) = reason else { return Ok(None) };
    let line = one_line(&store.text(reason)?, limits::GIST_CHARS);
    Ok(Some(line.trim_end_matches('.').to_owned()).filter(|line| !line.is_empty()))
}

/// Returns the explanation for a done task that waits for a person, or `None` for any other task.
fn explain_done(store: &Store, task: &Task) -> Result<Option<String>> {
    let (id, deferral) = (&task.id, task.queued_merge().and_then(|merge| merge.deferral.as_ref()));
    let kept = task.work.kept().find_map(|tree| Some((tree.path.display(), tree.kept.as_ref()?)));
    Ok(match (deferral, kept) {
        _ if task.archived || task.deleted || task.status != Status::Done => None,
        (Some(deferral), _) => {
            Some(format!("{id} waits to be merged: {}.", store.text(&deferral.reason)?))
        }
        _ if let Some(pull) = task.live_pull() => Some(match (&pull.wait, pull.publication()) {
            (Some(wait), _) => {
                format!("The pull request of {id} waits: {}.", store.text(&wait.reason)?)
            }
            (None, Some(it)) => format!("{id} waits for its pull request to be merged: {}", it.url),
            (None, None) => format!("{id} waits for an engine to open its pull request."),
        }),
        _ if task.merge.is_some() => None,
        _ if task.is_unmerged() && task.work.has_unread_repair => Some(format!(
            "{id} was repaired for its merge, and waits for you to read the repair; \
             `nightsmith diff {id} --since-comment` shows it."
        )),
        _ if task.is_unmerged() => {
            Some(format!("{id} is done, and waits for `nightsmith merge {id}`."))
        }
        (None, Some((path, reason))) => {
            Some(format!("{id} is done, and {path} is kept: {}.", store.text(reason)?))
        }
        (None, None) => None,
    })
}

/// Returns the explanation for an open task whose plan is blocked, or `None` for any other task.
fn explain_plan(state: &State, engine: Claimant, task: &Task) -> Option<WhyView> {
    let is_open =
        task.status == Status::Todo && task.interview.is_none() && !task.paused && !task.archived;
    let blocker =
        is_open.then(|| plan_blocker::of(state, &Admission::new(state, engine), task))??;
    Some(WhyView {
        id: task.id.clone(),
        ready: false,
        reason: format!("{} {blocker}.", task.id),
        waits_for: blocker.part.into_iter().collect(),
    })
}

/// Explains what keeps a task from starting. `halt` is the reason why no task at all can start, and
/// `cause` is the reason for this task's status.
fn explain_task(
    state: &State,
    engine: Claimant,
    halt: Option<&str>,
    cause: Option<&str>,
    task: &Task,
) -> WhyView {
    let (id, obstacle) =
        (task.id.clone(), |claimant| Admission::new(state, claimant).admit(task).err());
    let is_engine_only =
        task.queued_merge().is_some() || task.is_built_from_parts() || task.interview.is_some();
    let for_anyone = match task.canceled_by {
        Some(_) if !task.blocked_by.is_empty() => Some(Obstacle::dependencies(state, task)),
        _ => obstacle(if is_engine_only { engine } else { Claimant::Other }),
    };
    let is_claimable = for_anyone.is_none();
    let obstacle = for_anyone.or_else(|| obstacle(engine));
    let ready = is_claimable && !obstacle.as_ref().is_some_and(Obstacle::is_about_resources);
    let reason = match &obstacle {
        None if let Some(halt) = halt => {
            format!("{id} is ready, and no engine will start it: {halt}.")
        }
        None if task.queued_merge().is_some() => {
            format!("{id} is in the merge queue, and waits only for an engine.")
        }
        None if is_engine_only => format!("{id} is ready, and waits only for an engine."),
        None if let Some(cause) = cause => {
            format!("{id} is ready, but its last run went back to the queue: {cause}.")
        }
        None => format!("{id} is ready, and waits only for an engine or a claim."),
        Some(_) if ready && task.spec.kind == Some(Kind::Hitl) => {
            format!("{id} is ready, and waits for a person to claim it.")
        }
        Some(obstacle) => {
            let remedy = obstacle.remedy(&id).map(|remedy| format!("; {remedy}"));
            let cause =
                cause.filter(|_| matches!(obstacle, Obstacle::Status(_) | Obstacle::Question));
            let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
            format!("{id} {obstacle}{cause}{}.", remedy.unwrap_or_default())
        }
    };
    WhyView {
        id,
        ready,
        reason,
        waits_for: obstacle.as_ref().map(Obstacle::tasks).unwrap_or_default(),
    }
}

/// A `WhyView` explains what a task is waiting for.
#[derive(Serialize, JsonSchema)]
pub struct WhyView {
    pub id: TaskId,
    /// True if the task can be claimed now.
    pub ready: bool,
    /// The explanation, as one sentence.
    pub reason: String,
    /// The other tasks that this task is waiting for.
    pub waits_for: Vec<TaskId>,
}

impl VerbOutput for WhyView {}
