//! This module implements `pr`, which makes a pull request the way that a task's work lands.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::caller::Access;
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::projections::state::State;
use crate::rules::pulls;
use crate::verbs::flags::common::TaskArg;
use crate::verbs::outputs::VerbOutput;
use crate::verbs::views::task::TaskView;
use crate::verbs::{Context, Verb};

/// The longest wait for an event, since file notifications can be lost.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Pr {
    #[command(flatten)]
    #[serde(flatten)]
    which: TaskArg,
    /// Stop following the pull request, which stays open on the forge, with auto-merge off
    #[arg(long)]
    cancel: bool,
}

impl Verb for Pr {
    const ACCESS: Access = Access::Write;

    type Output = ProposedTask;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        context.require_person("open a pull request")?;
        let task = context.workspace.find(self.which.name()?)?;
        let ids = context.transact(|decision| {
            if !self.cancel {
                return pulls::request(decision, &task.id, true);
            }
            let none = || Error::refused(format!("{} has no open pull request", task.id));
            decision.task(&task.id)?.live_pull().ok_or_else(none)?;
            decision.emit(&task.id, Event::MergeWithdrawn {});
            Ok(Vec::new())
        })?;

        // Only the command line pushes by itself. A server leaves that to its own thread.
        if context.owns_stdin {
            wait_until_shown(context, &ids)?;
        }
        let task = context.workspace.task(&task.id)?;
        Ok(ProposedTask(context.view(&task)?))
    }
}

/// Waits until each pull request shows its task's work or cannot. Meanwhile runs the gate for work that
/// had to be moved onto the remote branch.
pub fn wait_until_shown(context: &mut Context, ids: &[TaskId]) -> Result<()> {
    let progress = |state: &State| {
        let tasks = ids.iter().filter_map(|id| state.task(id));
        let tasks: Vec<_> = tasks.filter(|task| task.live_pull().is_some()).collect();
        let is_pending = tasks.iter().any(|task| {
            let Some(pull) = task.live_pull().filter(|pull| pull.wait.is_none()) else {
                return false;
            };
            let shown = pull.publication().map(|it| &it.offer);
            pulls::offer(state, task)
                .map_or(true, |offer| offer.is_some_and(|it| Some(&it) != shown))
        });
        Ok((state.seq, is_pending, tasks.iter().any(|task| !task.has_ended())))
    };
    let mut has_run = false;
    loop {
        match context.workspace.read(progress)? {
            (seq, _, true) if !has_run => {
                context.run_tasks(ids, seq, context.notices)?;
                has_run = context.workspace.read(progress)?.2;
            }
            (seq, true, _) => context.workspace.store.wait(seq, LONGEST_WAIT),
            _ => return Ok(()),
        }
    }
}

/// A `ProposedTask` is a task for which a pull request was asked.
#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
pub struct ProposedTask(pub TaskView);

impl VerbOutput for ProposedTask {
    fn is_success(&self) -> bool {
        self.0.pull_request.as_ref().is_none_or(|it| it.reason.is_none() && it.url.is_some())
    }

    fn tasks(&self) -> &[TaskView] {
        std::slice::from_ref(&self.0)
    }
}
