//! This module implements `merge`, which adds done tasks to the merge queue and waits for the
//! result.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::merge_preview::MergePreview;
use super::submit;
use crate::domain::caller::Access;
use crate::domain::error::{Error, OrLog, Result};
use crate::domain::id::TaskId;
use crate::domain::input::Name;
use crate::engine::branch::{merge_watch, remote_sync};
use crate::engine::notice::Notice;
use crate::git::Repo;
use crate::projections::state::State;
use crate::rules::{merges, trust};
use crate::verbs::flags::common::ProjectFilter;
use crate::verbs::outputs::{Either, Tasks, VerbOutput};
use crate::verbs::views::task::TaskView;
use crate::verbs::{Context, Verb};

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Merge {
    /// The done tasks to merge; unmerged tasks that they build on are merged first
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Merge every task that is ready to merge
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    #[serde(flatten)]
    projects: ProjectFilter,
    /// The branch to merge into [default: the one that the task was submitted from]
    #[arg(long, value_name = "BRANCH")]
    into: Option<Name>,
    /// Only queue the merges, and leave them to the engine
    #[arg(long)]
    no_wait: bool,
    /// If an agent has to repair the work, leave it unmerged until you have read the repair
    #[arg(long)]
    review_repairs: bool,
    /// Only say what would be merged, and what it conflicts with; with no ID, for every ready task
    #[arg(long, conflicts_with = "cancel")]
    dry_run: bool,
    /// Remove the tasks from the merge queue
    #[arg(long)]
    cancel: bool,
    /// The same as ID
    #[arg(long, value_name = "ID", hide_short_help = true)]
    task: Option<String>,
    /// Name the task by its own branch
    #[arg(long, hide_short_help = true)]
    branch: Option<String>,
}

impl Verb for Merge {
    const ACCESS: Access = Access::Write;

    type Output = Either<Either<Tasks, MergedTasks>, MergePreview>;

    fn run(mut self, context: &mut Context) -> Result<Self::Output> {
        context.refuse_external(self.into.is_some(), "choose the branch to merge into")?;
        if !self.dry_run {
            return self.merge(context).map(Either::Left);
        }
        self.all |= self.ids.is_empty() && self.task.is_none() && self.branch.is_none();
        let named = self.selected_tasks(context)?;
        self.refuse_unknown_target(context, &named)?;
        let into = self.into.as_ref().map(|name| &*name.0);
        MergePreview::of(&mut context.workspace, &named, into).map(Either::Right)
    }
}

impl Merge {
    fn merge(&self, context: &mut Context) -> Result<Either<Tasks, MergedTasks>> {
        context.refuse_enclosed("merge a task")?;
        let named = self.selected_tasks(context)?;
        if self.cancel {
            context.transact(|it| {
                named.iter().try_for_each(|id| merges::withdraw(it, &*it.task(id)?))
            })?;
            return Ok(Either::Left(TaskView::all(&mut context.workspace, &named)?.into()));
        }
        self.refuse_unknown_target(context, &named)?;
        let into = self.into.as_ref().map(|name| &*name.0);
        let mut to_merge_again =
            named.iter().map(|id| context.workspace.task(id)).collect::<Result<Vec<_>>>()?;
        to_merge_again.retain(|it| {
            it.merge_result.is_some()
                && (into.is_some() && into != it.target() || !merge_watch::is_still_merged(it))
        });
        let is_untrusted = context.is_external() && context.caller.rights < Access::Person;
        let config = is_untrusted.then(|| context.workspace.config()).transpose()?;
        let (ids, after_seq) = context.transact(|decision| {
            let after_seq = decision.state.seq;
            to_merge_again
                .iter()
                .try_for_each(|task| merges::request_again(decision, &task.id, into))?;
            let ids = merges::request(decision, &named, into, self.review_repairs)?;
            if let Some(config) = &config {
                ids.iter().try_for_each(|id| {
                    trust::refuse_unproven_merge(&*decision.task(id)?, config)
                })?;
            }
            Ok((ids, after_seq))
        })?;
        let views = |context: &mut Context| {
            let views = TaskView::all(&mut context.workspace, &ids)?;
            Ok(if self.all { Tasks::Several(views) } else { views.into() })
        };
        if self.no_wait {
            submit::note_if_no_engine(context);
            return views(context).map(Either::Left);
        }
        context.run_tasks(&ids, after_seq, context.notices)?;
        views(context).map(|tasks| Either::Right(MergedTasks(tasks)))
    }

    /// Returns the tasks that the arguments select, after recording any that were merged by hand.
    fn selected_tasks(&self, context: &mut Context) -> Result<Vec<TaskId>> {
        let of_branch = self
            .branch
            .as_deref()
            .map(|branch| branch.strip_prefix("nightsmith/").unwrap_or(branch));
        let mut names: Vec<_> = self.ids.iter().chain(&self.task).map(String::as_str).collect();
        names.extend(of_branch.filter(|_| names.is_empty()));
        if self.all != names.is_empty() {
            return Err(Error::invalid("name the tasks to merge, or else pass --all"));
        }
        let Context { workspace, caller, .. } = context;
        if self.all {
            let scope = self.projects.scope(workspace, caller.source)?;
            merge_watch::detect_merges(workspace, caller, &scope)?;
            let ready = |state: &State| {
                let mut tasks: Vec<_> = state
                    .unmerged_targets()
                    .flat_map(|first| state.unmerged_with_same_target(&first))
                    .collect();
                // The engine merges the parts of a plan by itself, so `--all` leaves them out.
                tasks.retain(|it| scope.contains(it) && it.spec.level.is_none());
                tasks.retain(|it| it.live_pull().is_none_or(|pull| !pull.has_rounds));
                tasks.retain(|it| !self.cancel || it.merge.is_some() && it.claim.is_none());
                tasks.sort_by_key(|it| it.seq);
                Ok(if self.cancel {
                    (tasks.iter().map(|it| it.id.clone()).collect(), Vec::new())
                } else {
                    merges::mergeable(state, &tasks, self.into.as_ref().map(|name| &*name.0))
                })
            };
            let (ids, left_out) = workspace.read(ready)?;
            for reason in left_out {
                (context.notices)(Notice::Warning(reason));
            }
            return Ok(ids);
        }
        let mut ids = Vec::new();
        for name in names {
            let task = workspace.find(name)?;
            if let Some(other) =
                self.branch.as_ref().filter(|it| task.work.branch.as_ref() != Some(it))
            {
                return Err(Error::invalid(format!("{other} is not the branch of {}", task.id))
                    .hint("--into names the target"));
            }
            if !self.cancel {
                remote_sync::fetch(workspace, &task)?;
            }
            merge_watch::detect_merge(workspace, caller, &task)?;
            ids.extend((!ids.contains(&task.id)).then(|| task.id.clone()));
        }
        Ok(ids)
    }

    fn refuse_unknown_target(&self, context: &mut Context, ids: &[TaskId]) -> Result<()> {
        let Some(Name(branch)) = &self.into else { return Ok(()) };
        for id in ids {
            let task = context.workspace.task(id)?;
            let Some(repo) = task
                .spec
                .project
                .as_ref()
                .and_then(|project| Repo::of(project).ok_or_log("open the repository"))
            else {
                continue;
            };
            if branch.contains(['~', '^', ':'])
                || branch.contains("@{")
                || repo.target_tip(branch)?.is_none()
            {
                return Err(Error::invalid(format!(
                    "{} has no branch {branch:?}",
                    repo.root.display()
                )));
            }
            if task.work.branch.as_ref() == Some(branch) {
                return Err(Error::invalid(format!("{branch} is the branch of {id} itself")));
            }
        }
        Ok(())
    }
}

/// `MergedTasks` holds the tasks that `merge` tried to merge, in their state afterwards.
#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
pub struct MergedTasks(pub Tasks);

impl VerbOutput for MergedTasks {
    fn is_success(&self) -> bool {
        self.tasks().iter().all(TaskView::is_merged)
    }

    fn remote_error(&self) -> Option<Error> {
        let task = self.tasks().iter().find(|task| !task.is_merged())?;
        let failure = task.failure.as_ref().map(|failure| &failure.reason);
        let deferral = task.merge.as_ref().and_then(|merge| merge.reason.as_ref());
        let deferral =
            deferral.map(|it| format!("{it}. It stays queued, and lands once that is resolved"));
        let caveat = || task.caveats.first().filter(|_| task.has_unread_repair).cloned();
        let reason = failure.cloned().or(deferral).or_else(caveat).or(task.note.clone());
        let reason = reason.unwrap_or_else(|| format!("it is {}", task.status.describe()));
        Some(Error::refused(format!("{} was not merged: {reason}", task.id)))
    }

    fn tasks(&self) -> &[TaskView] {
        self.0.tasks()
    }
}
