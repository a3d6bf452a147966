//! This module gives the holder of a claim its access to the log.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use super::Workspace;
use super::recorder::Recorder;
use super::renewal::Renewal;
use super::secrets::Secrets;
use crate::domain::caller::Caller;
use crate::domain::error::OrLog;
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::domain::run::AfterStop;
use crate::domain::text::Text;
use crate::domain::time::Time;
use crate::projections::task::Task;
use crate::projections::work::Conclusion;
use crate::rules::claims;
use crate::rules::decision::Decision;

/// The wait before a runner retries a write during an outage of the store.
const RETRY: Duration = Duration::from_millis(500);

/// A `ClaimWriter` writes to the log for the holder of one claim. It masks secrets in what it
/// writes, and its writes fail with a `Fenced` error once the claim has ended.
pub struct ClaimWriter {
    pub workspace: Workspace,
    pub id: TaskId,
    pub token: u64,
    pub secrets: Secrets,
    /// The time at which the work must stop, and the task goes back to the queue.
    pub deadline: Option<Time>,
    caller: Caller,
    /// True for a runner. Nobody waits for a runner, so it waits out an outage of the store however
    /// long that takes.
    is_runner: bool,
    /// The number of the latest step, shared with the writers of steps that run concurrently.
    last_step: Arc<AtomicUsize>,
}

impl ClaimWriter {
    pub fn new(workspace: Workspace, caller: Caller, id: TaskId, token: u64) -> Self {
        Self {
            workspace,
            id,
            token,
            secrets: Secrets::default(),
            deadline: None,
            caller,
            is_runner: false,
            last_step: Arc::default(),
        }
    }

    /// Returns the current state of the task. Fails if the claim has ended.
    pub fn task(&mut self) -> Result<Rc<Task>> {
        let task = self.workspace.task(&self.id)?;
        if task.token() == Some(self.token) { Ok(task) } else { Err(self.fenced()) }
    }

    /// Returns a function that creates a second writer for the same claim on another thread.
    pub fn clone_for_thread(&self) -> impl FnOnce() -> Self + Send + use<> {
        let (dir, secrets) = (self.workspace.dir.clone(), self.secrets.clone());
        let (caller, id, token) = (self.caller.clone(), self.id.clone(), self.token);
        let (is_runner, last_step, deadline) =
            (self.is_runner, self.last_step.clone(), self.deadline);
        move || {
            Self {
                secrets,
                deadline,
                last_step,
                ..Self::new(Workspace::open(dir), caller, id, token)
            }
            .for_runner(is_runner)
        }
    }

    /// Sets whether this writer belongs to a runner, and so waits out outages of the store.
    pub fn for_runner(mut self, is_runner: bool) -> Self {
        self.workspace.store.set_for_runner(is_runner);
        Self { is_runner, ..self }
    }

    /// Logs `event`, or drops it during an outage of the store. This is for writes that are made
    /// while an agent is being watched, which must not block.
    pub fn record_or_skip(&mut self, event: Event) -> Result<()> {
        if self.workspace.store.outage().is_some() {
            return Ok(());
        }
        let is_runner = std::mem::take(&mut self.is_runner);
        self.workspace.store.set_for_runner(false);
        let recorded = self.record([event]);
        self.is_runner = is_runner;
        self.workspace.store.set_for_runner(is_runner);
        recorded.or_else(|error| if error.kind.is_outage() { Ok(()) } else { Err(error) })
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// Starts renewing the claim's lease in the background.
    pub fn renewal(&self) -> Renewal {
        Renewal::start(&self.workspace, &self.caller, &self.id, self.token)
    }

    pub fn text(&self, text: &Text) -> Result<String> {
        self.workspace.store.text(text)
    }

    pub fn optional_text(&self, text: Option<&Text>) -> Result<Option<String>> {
        text.map(|text| self.text(text)).transpose()
    }

    /// Logs `events` for the task in one transaction.
    pub fn record(&mut self, events: impl IntoIterator<Item = Event>) -> Result<()> {
        self.record_and(events.into_iter().collect(), |_| Ok(()))
    }

    /// Logs `events`, and runs `more` in the same transaction even if the claim has ended.
    pub fn record_and(
        &mut self,
        mut events: Vec<Event>,
        more: impl Fn(&mut Decision) -> Result<()>,
    ) -> Result<()> {
        // A run's settings are not masked: the user wrote them, and their commands are run as the
        // log has them.
        let produced = events.iter_mut().filter(|event| !matches!(event, Event::RunStarted(_)));
        self.secrets.mask_all(produced.flat_map(Event::texts_mut));
        let (id, token) = (self.id.clone(), self.token);
        self.write(|decision| {
            let is_active = claims::record(decision, &id, token, &events)?;
            more(decision).map(|()| is_active.then_some(()))
        })
    }

    /// Runs `decide` in a transaction, but only if the claim has not ended.
    pub fn decide<T>(&mut self, decide: impl Fn(&mut Decision, &TaskId) -> Result<T>) -> Result<T> {
        let (id, token) = (self.id.clone(), self.token);
        self.write(|it| (it.task(&id)?.token() == Some(token)).then(|| decide(it, &id)).transpose())
    }

    /// Ends the run and the claim.
    pub fn conclude(&mut self, mut conclusion: Conclusion) -> Result<()> {
        if let Conclusion::Failed(failure) = &mut conclusion {
            self.secrets.mask_all([&mut failure.reason]);
        }
        let token = self.token;
        self.decide(|decision, id| claims::conclude(decision, id, token, &conclusion)).map(drop)
    }

    /// Runs a transaction, and retries while the store is busy. A runner also retries during an
    /// outage, so that its result is not lost.
    fn write<T>(&mut self, decide: impl Fn(&mut Decision) -> Result<Option<T>>) -> Result<T> {
        loop {
            match self.workspace.transact(&self.caller, &decide) {
                Err(error) if error.kind == ErrorKind::Busy => {}
                Err(error) if error.kind.is_outage() && self.is_runner => {
                    thread::sleep(RETRY);
                }
                written => return written?.answer.ok_or_else(|| self.fenced()),
            }
        }
    }

    fn fenced(&self) -> Error {
        Error::new(ErrorKind::Fenced, format!("the claim {} on {} has ended", self.token, self.id))
    }
}

impl Recorder for ClaimWriter {
    fn workspace(&mut self) -> &mut Workspace {
        &mut self.workspace
    }

    fn secrets(&mut self) -> &mut Secrets {
        &mut self.secrets
    }

    fn label(&self) -> String {
        self.token.to_string()
    }

    /// The numbers start from the length of the task's history, which grows with each step, so a
    /// later process never repeats one.
    fn new_step(&mut self) -> Result<String> {
        let events = self.task()?.history.len();
        self.last_step.fetch_max(events - 1, Ordering::Relaxed);
        Ok(format!("{}-{}", self.token, self.last_step.fetch_add(1, Ordering::Relaxed) + 1))
    }

    fn log(&mut self, events: Vec<Event>) -> Result<()> {
        self.record(events)
    }

    /// A store that cannot be read at the moment is no reason to stop work that costs money.
    fn must_stop(&mut self) -> bool {
        let is_late = self.deadline.is_some_and(|deadline| deadline <= super::now());
        if is_late && self.task().is_ok_and(|task| task.stop.is_none()) {
            self.record_or_skip(Event::StopRequested { then: AfterStop::Queue })
                .or_log("stop at the end of the hours");
        }
        self.task().map_or_else(
            |error| error.kind == ErrorKind::Fenced,
            |task| task.stop.is_some() || task.is_lease_expiring(super::now()),
        )
    }
}
