//! This module implements `open`, which puts a person in a worktree of a task's branch.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::slice;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::error::{Error, Result};
use crate::domain::task::Status;
use crate::engine::branch::worktrees;
use crate::engine::claim::session::ClaimSession;
use crate::engine::manual::{manual_claim, takeover as session};
use crate::engine::notice::Notice;
use crate::engine::run::attempts;
use crate::projections::task::Task;
use crate::rules::leases::ClaimProof;
use crate::rules::takeover;
use crate::verbs::claims::release;
use crate::verbs::flags::common::TaskArg;
use crate::verbs::outputs::{Either, TaskCard, VerbOutput};
use crate::verbs::views::task::TaskView;
use crate::verbs::{Context, Verb};

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Open {
    #[command(flatten)]
    #[serde(flatten)]
    which: TaskArg,
    /// Start a shell, and not the agent's conversation
    #[arg(long, conflicts_with = "path")]
    shell: bool,
    /// Only print the folder
    #[arg(long)]
    path: bool,
}

impl Verb for Open {
    type Output = Either<OpenedTask, TaskCard>;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        context.require_person("open a task")?;
        let before = context.workspace.find(self.which.name()?)?;
        if before.spec.project.is_none() && before.work.run.is_none() {
            let message = format!("{} has no project, so it has no folder to open", before.id);
            let hint = format!("`nightsmith edit {} --project PATH` gives it one", before.id);
            return Err(Error::refused(message).hint(hint));
        }
        worktrees::refuse_branch_in_use(&before)?;
        let task = take(context, &before)?;
        let (task, folder) = prepare(context, &task).or_else(|error| {
            release_if_taken_now(context, &before, &task)?;
            Err(error)
        })?;
        if self.path || !context.owns_stdin {
            return Ok(Either::Left(OpenedTask { path: folder, task: context.view(&task)? }));
        }
        self.interact(context, &task, &folder)?;
        let task = context.workspace.task(&task.id)?;
        let task = if is_only_looked_at(&task)? {
            context.note("nothing was changed, so the task is as it was");
            release::release_claim(context, task.id.as_str(), &proof(&task))?
        } else {
            task
        };
        Ok(Either::Right(TaskCard(context.view(&task)?)))
    }
}

impl Open {
    /// Runs the agent's conversation, or a shell if that is asked for or there is no conversation.
    fn interact(&self, context: &Context, task: &Task, folder: &Path) -> Result<()> {
        let run = |argv: &[String]| session::run(&context.workspace.dir, task, folder, argv);
        let id = &task.id;
        context.note(format!(
            "you have {id} in {}; afterwards, `nightsmith done {id}` checks your work",
            folder.display()
        ));
        match session::conversation_command(task) {
            _ if self.shell => {}
            Ok(argv) if run(&argv).is_ok_and(|it| it.code().is_none_or(|code| code == 0)) => {
                return Ok(());
            }
            Ok(argv) => (context.notices)(Notice::Warning(format!(
                "`{}` failed, so this is a shell",
                argv.join(" ")
            ))),
            Err(reason) => context.note(format!("{reason}, so this is a shell")),
        }
        run(&session::shell_command()).map(drop)
    }
}

/// Stops the task's agent if it is running, claims the task for the caller, and saves what a runner
/// has left.
pub fn take(context: &mut Context, task: &Task) -> Result<Rc<Task>> {
    let asked = context.change(task.id.as_str(), takeover::stop_agent)?;
    if asked.is_held_by_engine() || asked.stop.is_some() {
        context.note(format!("stopping the agent of {}…", task.id));
        let after_seq = asked.history.last().copied().unwrap_or_default();
        context.run_tasks(slice::from_ref(&task.id), after_seq, &|_| {})?;
    }
    let held = context.transact(|decision| takeover::take(decision, &task.id))?;
    if held.token() != asked.token() {
        let token = held.token().unwrap_or_default();
        let mut claim = ClaimSession::new(context.claim_writer(&held, token));
        let has_new_work = attempts::take_best_so_far(&mut claim)?;
        session::settle(&mut claim)?;
        if has_new_work && asked.status == Status::Canceled {
            context.transact(|decision| takeover::take_canceled_again(decision, &task.id))?;
        }
    }
    context.workspace.task(&task.id)
}

/// Returns the task and the folder in which its holder works, after making its worktree if need be.
fn prepare(context: &mut Context, task: &Task) -> Result<(Rc<Task>, PathBuf)> {
    let mut claim = ClaimSession::new(context.claim_writer(task, task.token().unwrap_or_default()));
    if task.spec.base.is_some() && task.manual_claim_worktree().is_none_or(|it| !it.path.exists()) {
        manual_claim::create_worktree(&mut claim, false, context.notices)?;
    }
    let task = claim.writer.task()?;
    let folder = session::folder(&task).ok_or_else(|| task.missing_error("folder"))?;
    Ok((task, folder))
}

fn release_if_taken_now(context: &mut Context, before: &Task, task: &Task) -> Result<()> {
    if before.token() != task.token() {
        release::release_claim(context, task.id.as_str(), &proof(task))?;
    }
    Ok(())
}

/// Returns whether the task had ended when it was opened, and its branch and worktree are unchanged.
fn is_only_looked_at(task: &Task) -> Result<bool> {
    let commit = task.work.commit.as_ref().or(task.work.base.as_ref());
    match (task.earlier_ending.as_ref().and(commit), worktrees::of_manual_claim(task)) {
        (Some(commit), Some(work_dir)) => Ok(!work_dir.differs_from(commit)?),
        _ => Ok(false),
    }
}

/// Saves the work in the worktree of a task that a person has opened, before that claim is ended.
/// Only a person may end it, since the work may be unfinished.
pub fn save(context: &mut Context, task: &Task) -> Result<()> {
    context.require_person("take a task from the person who has opened it")?;
    context.charge_dead_reviewer(task)?;
    ClaimSession::new(context.claim_writer(task, task.token().unwrap_or_default()))
        .save_and_clean_up_worktrees()
}

fn proof(task: &Task) -> ClaimProof {
    ClaimProof::Token(task.token().unwrap_or_default())
}

/// An `OpenedTask` is a task that the caller now holds, with the folder to work in.
#[derive(Serialize, JsonSchema)]
pub struct OpenedTask {
    pub path: PathBuf,
    #[serde(flatten)]
    pub task: TaskView,
}

impl VerbOutput for OpenedTask {}
