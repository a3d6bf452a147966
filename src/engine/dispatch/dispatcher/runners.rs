//! This module manages a dispatcher's runners: it claims tasks for them, and starts, watches and
//! stops them.

use std::time::Instant;
use std::{fs, thread};

use super::{Dispatcher, Phase, identity};
use crate::domain::error::{Error, ErrorKind, OrLog, Result};
use crate::domain::run::AfterStop;
use crate::engine::machine::{dispatchers, outages, recovery};
use crate::engine::notice::Notice;
use crate::engine::run::spawn;
use crate::os::files;
use crate::projections::work::Conclusion;
use crate::rules::decision::Decision;
use crate::rules::policy::{Outage, OutageCause};
use crate::rules::{claims, lifecycle};
use crate::store::Sentinel;
use crate::workspace::{self, reserve};

impl Dispatcher<'_> {
    /// Claims and starts up to `count` tasks. Returns false if `count` is zero or no task is ready.
    pub(super) fn claim(&mut self, count: usize) -> Result<bool> {
        let (caller, (picker, workspace)) = (self.caller, self.picker());
        if count == 0
            || workspace.read(|state| Ok(picker.first_ready(state, workspace::now()).is_none()))?
        {
            return Ok(false);
        }
        let identity = identity();
        let claim = |decision: &mut Decision| {
            for _ in 0..count {
                let Some(task) = picker.first_ready(&decision.state, decision.context.now) else {
                    break;
                };
                claims::claim(decision, &task.id, &identity, picker.policy)?;
            }
            Ok(())
        };
        let sentinels = workspace.transact(caller, claim)?.sentinels;
        sentinels.into_iter().try_for_each(|sentinel| self.start(&sentinel)).map(|()| true)
    }

    /// Starts a runner for a task that has been claimed.
    pub(super) fn start(&mut self, sentinel: &Sentinel) -> Result<()> {
        let (mode, deadline) = (self.options.mode, self.deadline(sentinel)?);
        let mut runner = match spawn::start(self.workspace, self.caller, sentinel, mode, deadline) {
            Ok(runner) => runner,
            Err(error) => return self.requeue(sentinel, &error),
        };
        self.wake_after(move || runner.wait().or_log("wait for a runner"));
        self.watched.insert(sentinel.token);
        self.own.insert(sentinel.token);
        self.result.ran.insert(sentinel.task.clone());
        Ok(())
    }

    /// Requeues a task whose runner could not be started. It is tried again after a delay.
    fn requeue(&mut self, sentinel: &Sentinel, error: &Error) -> Result<()> {
        let (id, cause) = (&sentinel.task, OutageCause::Other(error.message.clone()));
        let task = self.workspace.task(id)?;
        let outage =
            outages::record(self.workspace, Outage::of_project(task.spec.project.as_ref(), cause));
        let waiting = Conclusion::Waiting(format!("it {}", outage.obstacle()).into());
        self.start_failures.push((Instant::now(), outage));
        self.workspace
            .transact(self.caller, |it| claims::conclude(it, id, sentinel.token, &waiting))
            .map(drop)
    }

    /// Releases the claims of dead runners, watches the live ones, and takes over those whose
    /// dispatcher has died.
    pub(super) fn watch_claims(&mut self) -> Result<()> {
        let claimed = recovery::claimed_tasks(self.workspace)?;
        for task in &claimed {
            let Some(claim) =
                task.claim.as_ref().filter(|_| recovery::is_on_this_machine(self.workspace, task))
            else {
                continue;
            };
            if recovery::is_runner_dead(self.workspace, task)? {
                let stderr_path = spawn::stderr_path(self.workspace, claim.token);
                let stderr = fs::read_to_string(&stderr_path).unwrap_or_default();
                if !stderr.trim().is_empty() {
                    (self.notices)(Notice::Warning(format!(
                        "the runner of {} gave up: {}",
                        task.id,
                        stderr.trim()
                    )));
                }
                recovery::release_dead_claim(self.workspace, self.caller, task)?;
                files::discard(&stderr_path);
                continue;
            }
            let may_take_over = self.concerns(&task.id) && !task.is_attempt() && !self.is_own(task);
            let is_orphan = || {
                claim
                    .dispatcher
                    .as_ref()
                    .is_some_and(|it| !dispatchers::is_alive(self.workspace, it.pid))
            };
            if may_take_over && is_orphan() {
                self.own.insert(claim.token);
                self.result.ran.insert(task.id.clone());
            }
            if self.watched.insert(claim.token) {
                let sentinel = self.workspace.store.sentinel_path(&task.id);
                self.wake_after(move || {
                    files::wait_until_unlocked(&sentinel).or_log("wait for a runner's lock");
                });
            }
        }
        let is_claimed = |token: &u64| claimed.iter().any(|task| task.token() == Some(*token));
        self.watched.retain(is_claimed);
        self.own.retain(is_claimed);
        Ok(())
    }

    /// Runs `wait` on a new thread, and wakes the dispatcher when it returns.
    fn wake_after(&self, wait: impl FnOnce() + Send + 'static) {
        let wake = self.wake.clone();
        // If the thread cannot be started, the next rescan sees the change.
        let spawned = thread::Builder::new().spawn(move || {
            wait();
            _ = wake.try_send(());
        });
        spawned.or_log("start a thread to watch a runner");
    }

    /// Handles Ctrl-C. An engine first stops claiming tasks, then stops its runners, and then exits
    /// without them. A dispatcher that runs only given tasks skips the first stage.
    pub(super) fn interrupt(&mut self) -> Result<()> {
        if self.workspace.store.outage().is_some() {
            return Err(Error::new(
                ErrorKind::Interrupted,
                "the store is unreachable, so the running tasks wait for it in the background",
            ));
        }
        let mut running = self.running()?;
        running.retain(|task| self.is_own(task));
        let ids = running.iter().map(|task| task.id.as_str()).collect::<Vec<_>>().join(", ");
        let note = match self.phase {
            Phase::Claiming if self.options.only.is_none() => {
                self.phase = Phase::Draining;
                format!(
                    "taking no more tasks; still running: {ids}. Ctrl-C again stops them, to resume later"
                )
            }
            Phase::Claiming | Phase::Draining => {
                self.phase = Phase::Stopping;
                let stop = |decision: &mut Decision| {
                    running
                        .iter()
                        .try_for_each(|task| lifecycle::stop(decision, &task.id, AfterStop::Queue))
                };
                let dir = self.workspace.dir.clone();
                reserve::retry_with_space_freed(&dir, || {
                    self.workspace.transact(self.caller, stop)
                })?;
                format!("stopping {ids} and saving the work; `nightsmith run` resumes it")
            }
            Phase::Stopping => {
                let message = format!("left {ids} to stop in the background");
                return Err(Error::new(ErrorKind::Interrupted, message));
            }
        };
        if !running.is_empty() {
            (self.notices)(Notice::Note(note));
        }
        Ok(())
    }
}
