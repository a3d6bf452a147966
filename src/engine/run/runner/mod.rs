//! This module is the main loop of a runner: it asks the rules for the next step, does that step,
//! and logs the result. The longer steps are in `start`, `iteration` and `ruling`.

mod iteration;
mod ruling;
mod start;

use std::thread;

use super::{attempts, planner};
use crate::domain::error::{Error, ErrorKind, OrLog, Result};
use crate::domain::run::Ruling;
use crate::domain::task::{Failure, FailureClass, Mode};
use crate::engine::branch::{remote_sync, worktrees};
use crate::engine::claim::session::ClaimSession;
use crate::engine::claim::{gate_inputs, stranded_work};
use crate::engine::machine::outages;
use crate::engine::merge::attempt;
use crate::formats::failure;
use crate::gate::checks::validation;
use crate::gate::input::GateInput;
use crate::os::awake::SleepInhibitor;
use crate::os::volume;
use crate::projections::task::Task;
use crate::projections::work::Conclusion;
use crate::rules::next::{Next, next};
use crate::rules::policy::{Outage, OutageCause};
use crate::sandbox::{WorkDir, step};
use crate::workspace;
use crate::workspace::claim_writer::ClaimWriter;
use crate::workspace::recorder::Recorder;

struct Runner {
    session: ClaimSession,
    engine_mode: Option<Mode>,
    /// The agent's work directory under this claim, once it has been prepared.
    work_dir: Option<WorkDir>,
    /// True once this machine has been brought up to date for the task.
    is_synced: bool,
}

/// Works on the task until the claim has ended. After an error the claim is still held, and a
/// dispatcher later releases it.
pub fn run(writer: ClaimWriter, engine_mode: Option<Mode>) -> Result<()> {
    let _awake = SleepInhibitor::hold();
    let _renewal = writer.workspace.store.server().map(|_| writer.renewal());
    let mut runner = Runner {
        session: ClaimSession::new(writer.for_runner(true)),
        engine_mode,
        work_dir: None,
        is_synced: false,
    };
    loop {
        let Err(error) = runner.advance() else { continue };
        // A run that ends as it should also finds that its claim has ended.
        if error.kind != ErrorKind::Fenced {
            tracing::warn!(kind = ?error.kind, "the step failed: {error}");
        }
        let ended = match error.kind {
            ErrorKind::Interrupted | ErrorKind::Busy => continue,
            ErrorKind::Unreachable => {
                thread::sleep(step::POLL_INTERVAL);
                continue;
            }
            ErrorKind::Fenced => return Ok(()),
            ErrorKind::Deferred => runner.conclude(Conclusion::Waiting(error.message.into())),
            ErrorKind::Failed | ErrorKind::DiskFull | ErrorKind::Temporary
                if runner.must_wait_for_disk_space() =>
            {
                continue;
            }
            kind if kind.is_store_error() && kind != ErrorKind::DiskFull => return Err(error),
            _ => runner.wait_or_fail(&error),
        };
        return ended
            .or_else(|error| if error.kind == ErrorKind::Fenced { Ok(()) } else { Err(error) });
    }
}

impl Runner {
    /// Returns true if a disk is full and the run has not been asked to stop. A failure on a full
    /// disk says nothing about the task.
    fn must_wait_for_disk_space(&mut self) -> bool {
        let worktrees =
            self.session.config.as_ref().ok().and_then(|it| workspace::worktrees_root(it).ok());
        let is_full = volume::is_full(&self.session.writer.workspace.dir)
            || worktrees.is_some_and(|it| volume::is_full(&it));
        is_full && !self.session.writer.must_stop()
    }

    fn advance(&mut self) -> Result<()> {
        while self.must_wait_for_disk_space() {
            thread::sleep(step::POLL_INTERVAL);
        }
        let task = &*self.session.writer.task()?;
        if task.is_lease_expiring(workspace::now()) {
            return Err(Error::new(ErrorKind::Unreachable, "its lease cannot be renewed"));
        }
        let next = next(task, self.session.writer.token);
        tracing::info!(claim = self.session.writer.token, "next: {}", <&str>::from(&next));
        let needs_project = !matches!(next, Next::Recover(_) | Next::Void | Next::Conclude(_));
        if needs_project && task.spec.project.as_ref().and_then(outages::probe).is_some() {
            return Err(Error::temporary("its project could not be used for a moment"));
        }
        if !self.is_synced && needs_project {
            stranded_work::sync(&mut self.session, task)?;
            self.is_synced = true;
        }
        match next {
            Next::Recover(step) => self.session.recover(task, &step),
            Next::Commit => self.session.commit(task),
            Next::Void => self.finish_iteration(task, Ruling::Void),
            Next::Begin => self.begin(task),
            Next::Baseline => self.baseline(task),
            Next::Gate(outcome) => self.gate(task, outcome),
            Next::Iterate { cooldown_ms } => self.iterate(task, cooldown_ms),
            Next::Attempts if attempts::can_start(&mut self.session.writer.workspace, task)? => {
                let conclusion = attempts::advance(&mut self.session, task, self.engine_mode)?;
                conclusion.map_or(Ok(()), |conclusion| self.conclude(conclusion))
            }
            Next::Attempts => self.iterate(task, 0),
            Next::Merge => attempt::advance(&mut self.session, task),
            Next::Plan => self.plan(task),
            Next::Digest(outcome, answer) => {
                planner::record_answer(&mut self.session.writer, outcome, &answer)
            }
            Next::Gather => gate_inputs::start_iteration(&mut self.session.writer, task),
            Next::Conclude(conclusion) => self.conclude(conclusion),
        }
    }

    fn plan(&mut self, task: &Task) -> Result<()> {
        if self.hand_over_if_needed(task)? {
            Ok(())
        } else {
            planner::call(&mut self.session, task)
        }
    }

    fn baseline(&mut self, task: &Task) -> Result<()> {
        let is_new = is_new_project(task)?;
        let input = GateInput::of_task(&self.session.writer.workspace.store, task)?;
        let (result, failure) =
            self.session.with_gate(&input, |gate| validation::baseline(gate, is_new))?;
        let failure = failure.filter(|_| result.is_setup_failure);
        failure.map_or(Ok(()), |failure| self.conclude(Conclusion::Failed(failure)))
    }

    /// Requeues the task to wait if the error's cause is outside the task, and fails it otherwise.
    fn wait_or_fail(&mut self, error: &Error) -> Result<()> {
        let task = self.session.writer.task()?;
        let (writer, project) = (&mut self.session.writer, task.spec.project.as_ref());
        let is_sandboxed =
            task.work.run.as_ref().is_some_and(|(_, run)| run.settings.sandbox.is_some());
        let words = writer.secrets.masked(&error.message);
        let own = match error.kind {
            ErrorKind::Temporary | ErrorKind::DiskFull => Some(OutageCause::Other(words)),
            _ => (is_sandboxed && failure::is_server_unreachable(&words))
                .then_some(OutageCause::Sandbox(words)),
        };
        let own =
            own.map(|it| Outage { task: Some(task.id.clone()), ..Outage::of_project(project, it) });
        let of_project = project.and_then(outages::probe).map(|it| Outage::of_project(project, it));
        let Some(outage) = of_project.or(own) else {
            let failure = Failure::new(FailureClass::Infra, error.to_string());
            return self.conclude(Conclusion::Failed(failure));
        };
        let obstacle = outages::record(&writer.workspace, outage).obstacle();
        self.conclude(Conclusion::Waiting(format!("it {obstacle}").into()))
    }

    fn conclude(&mut self, conclusion: Conclusion) -> Result<()> {
        self.session.close_sandbox();
        attempts::settle(&mut self.session.writer, self.engine_mode)?;
        let task = self.session.writer.task()?;
        // Without the repository, there is no way to tell which of a worktree's files are saved.
        if task.spec.project.as_ref().and_then(outages::probe) != Some(OutageCause::Missing) {
            self.session.clean_up_worktrees()?;
        }
        if task.spec.base.is_some() {
            self.session.trim_caches().or_log("free the oldest caches");
        }
        if self.is_synced {
            // If this fails, the work is still at the claim's own ref.
            remote_sync::publish(&mut self.session.writer.workspace, &task)
                .or_log("push the task's branch");
        }
        self.session.writer.conclude(conclusion)
    }
}

fn is_new_project(task: &Task) -> Result<bool> {
    let run = task.run()?;
    worktrees::is_new_project(task, run.base.as_ref(), run.folder.as_deref())
}
