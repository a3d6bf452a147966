//! This module implements `do`, which submits a task and runs it in the foreground.

use schemars::JsonSchema;
use serde::Deserialize;

use super::submit::Submit;
use crate::domain::error::Result;
use crate::domain::task::Mode;
use crate::engine::dispatch::dispatcher::{self, DispatchOptions};
use crate::engine::intake::drafts::YOLO_WARNING;
use crate::engine::machine::dispatchers::DispatcherLock;
use crate::engine::machine::policy;
use crate::engine::notice::Notice;
use crate::rules::admission::{Admission, Claimant};
use crate::rules::decision::Decision;
use crate::rules::{claims, lifecycle, sandboxes, settings};
use crate::verbs::outputs::WorkedTasks;
use crate::verbs::views::task::TaskView;
use crate::verbs::{Context, Verb};

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Do {
    #[command(flatten)]
    pub task: Submit,
}

impl Verb for Do {
    type Output = WorkedTasks;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let tasks = self.task.tasks(context, &context.workspace.config())?;
        let Context { workspace, caller, notices, .. } = context;
        let policy = policy::current(workspace, workspace.config()?);
        if settings::configured_mode(&policy.config) == Mode::Yolo
            && tasks.iter().any(|task| {
                task.spec.options.mode.is_none()
                    && sandboxes::of_spec(&task.spec, Mode::Yolo, &policy.config).is_none()
            })
        {
            notices(Notice::Warning(YOLO_WARNING.into()));
        }
        let (lock_file, identity) =
            (DispatcherLock::acquire(workspace, None)?, dispatcher::identity());
        // Both happen in one transaction, so that a running engine cannot claim the task first.
        let submit_and_claim = |decision: &mut Decision| {
            let after_seq = decision.state.seq;
            let ids = lifecycle::submit(decision, &tasks, self.task.key())?;
            if let Some(first) = ids.first()
                && Admission::new(&decision.state, Claimant::Engine(&policy, decision.context.now))
                    .admit(&*decision.task(first)?)
                    .is_ok()
            {
                claims::claim(decision, first, &identity, &policy)?;
            }
            Ok((ids, after_seq))
        };
        let committed = workspace.transact(caller, submit_and_claim)?;
        let (ids, after_seq) = committed.answer;
        if let ([id], []) = (&*ids, &*committed.sentinels) {
            let (task, claimant) =
                (workspace.task(id)?, Claimant::Engine(&policy, workspace.now()));
            let obstacle =
                workspace.read(|state| Ok(Admission::new(state, claimant).admit(&task).err()))?;
            // The dispatcher reports the obstacles that are about resources, such as budgets.
            if let Some(obstacle) =
                obstacle.filter(|it| !task.has_ended() && !it.is_about_resources())
            {
                notices(Notice::Note(format!("{id} cannot start yet: it {obstacle}")));
            }
        }
        let options = DispatchOptions {
            slots: 1,
            labels: Vec::new(),
            mode: None,
            until_idle: true,
            until: None,
            only: Some(ids.clone()),
            after_seq,
        };
        dispatcher::run(workspace, caller, *notices, &lock_file, options, committed.sentinels)?;
        if context.owns_stdin {
            super::pr::wait_until_shown(context, &ids)?;
        }
        Ok(WorkedTasks(TaskView::all(&mut context.workspace, &ids)?.into()))
    }
}
