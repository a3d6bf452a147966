//! This module runs the dispatch loop, which claims ready tasks and starts a runner for each.
//!
//! All of a dispatcher's lasting state is in the log, so it can be killed at any time, and several
//! dispatchers can share a workspace. This file has the loop, `runners` manages the runner processes,
//! and `hours` ends the night.

mod hours;
mod runners;

use std::collections::{BTreeSet, HashSet};
use std::process;
use std::rc::Rc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{self, Sender};

use super::picker::{self, Picker};
use super::progress::ProgressReporter;
use super::scheduler::Scheduler;
use crate::domain::caller::Caller;
use crate::domain::error::{Error, ErrorKind, IoContext, OrLog, Result};
use crate::domain::event::{self, Event};
use crate::domain::id::TaskId;
use crate::domain::task::Mode;
use crate::domain::time::Time;
use crate::engine::branch::merge_watch;
use crate::engine::claim::stranded_work;
use crate::engine::follow::views::Views;
use crate::engine::intake::inbox::{self, Inbox, InboxDir};
use crate::engine::machine::dispatchers::DispatcherLock;
use crate::engine::machine::{policy, recovery};
use crate::engine::notice::{Notice, Notices};
use crate::os::host;
use crate::os::watch::Watch;
use crate::projections::state::State;
use crate::projections::task::Task;
use crate::rules::agents::Agent;
use crate::rules::obstacle::Obstacle;
use crate::rules::policy::{Outage, Policy};
use crate::rules::scope::Scope;
use crate::sandbox::step;
use crate::store::{self, Sentinel};
use crate::workspace::{self, Workspace};

/// The longest wait between two passes of the loop, because file notifications can be lost.
const RESCAN: Duration = Duration::from_secs(5);
/// How long new events are batched while every slot is busy, when they only need reporting. The end
/// of a runner still wakes the loop at once.
const BATCH_DELAY: Duration = Duration::from_millis(50);

/// The wait before another try while the store is unreachable or its disk is full.
const RECONNECT: Duration = Duration::from_millis(500);
/// The shortest time between two checks for merges, because checking a target starts a git process.
const MERGE_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// A `DispatchOptions` says which tasks a dispatcher runs, and when it stops.
pub struct DispatchOptions {
    /// The most tasks to run at once.
    pub slots: usize,
    /// The labels that this worker has in addition to those in the config.
    pub labels: Vec<String>,
    pub mode: Option<Mode>,
    /// True to stop once there is nothing left to run.
    pub until_idle: bool,
    /// The time at which the dispatcher stops its runners and exits.
    pub until: Option<Time>,
    /// The only tasks to run, until they have ended. If `None`, the dispatcher runs any task and
    /// also reads the inbox.
    pub only: Option<Vec<TaskId>>,
    /// The `seq` of the last event that is not to be reported.
    pub after_seq: u64,
}

/// A `DispatchResult` says what a dispatcher did before it stopped.
pub struct DispatchResult {
    /// The tasks that the dispatcher started or took over.
    pub ran: BTreeSet<TaskId>,
    /// The reason that an agent could not be used, if tasks stayed in the queue because of it.
    pub unavailable: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The dispatcher claims new tasks.
    Claiming,
    /// After the first Ctrl-C, the dispatcher only waits for its running tasks.
    Draining,
    /// The dispatcher has asked its runners to stop.
    Stopping,
}

struct Dispatcher<'a> {
    workspace: &'a mut Workspace,
    caller: &'a Caller,
    policy: Policy,
    scheduler: Scheduler,
    notices: Notices<'a>,
    options: DispatchOptions,
    phase: Phase,
    wake: Sender<()>,
    /// The tokens of the claims whose end wakes the dispatcher.
    watched: HashSet<u64>,
    /// The claim tokens of the runners that this dispatcher started or took over from a dead one.
    own: HashSet<u64>,
    /// The keys of the agents that cannot be used.
    unusable: Vec<Option<String>>,
    /// True if an unusable agent is more than one task's own command, which is a reason to stop
    /// once idle.
    lacks_shared_agent: bool,
    progress: ProgressReporter,
    /// The latest error that was reported as a warning.
    last_error: Option<Error>,
    /// The obstacle that was last explained to the user.
    explained: Option<Obstacle>,
    /// When the targets were last checked for merges.
    last_merge_check: Option<Instant>,
    /// The thread that recovers stranded work.
    recovery_thread: Option<JoinHandle<()>>,
    /// When and why runners could not be started. These are also kept in memory, because the same
    /// cause may prevent writing the outage file.
    start_failures: Vec<(Instant, Outage)>,
    started: Time,
    result: DispatchResult,
}

/// Returns the ID under which this process claims tasks.
pub fn identity() -> event::DispatcherId {
    event::DispatcherId { host: host::name(), pid: process::id() }
}

/// Runs the dispatch loop until `options` say to stop. `claimed` holds the claims that the caller
/// has just made for this dispatcher.
pub fn run(
    workspace: &mut Workspace,
    caller: &Caller,
    notices: Notices,
    _lock: &DispatcherLock,
    options: DispatchOptions,
    claimed: Vec<Sentinel>,
) -> Result<DispatchResult> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.cannot("start the engine in", &workspace.dir)?;
    let mut interrupts = runtime
        .block_on(async { signal(SignalKind::interrupt()) })
        .cannot("catch Ctrl-C in", &workspace.dir)?;
    let ((wake, mut woken), (notify, mut new_events)) = (mpsc::channel(1), mpsc::channel(1));
    let watches = watch(workspace, &notify, options.only.is_none());
    let rescan = if watches.iter().all(Watch::is_active) { RESCAN } else { Watch::POLL };
    let _views = Views::start(workspace);
    workspace.store.subscribe();
    let mut dispatcher = Dispatcher {
        policy: policy::current(workspace, workspace.config_or_default()),
        scheduler: Scheduler::default(),
        workspace,
        caller,
        notices,
        options,
        phase: Phase::Claiming,
        wake,
        watched: HashSet::new(),
        own: HashSet::new(),
        unusable: Vec::new(),
        lacks_shared_agent: false,
        progress: ProgressReporter::default(),
        last_error: None,
        explained: None,
        last_merge_check: None,
        recovery_thread: None,
        start_failures: Vec::new(),
        started: workspace::now(),
        result: DispatchResult { ran: BTreeSet::new(), unavailable: None },
    };
    claimed.into_iter().try_for_each(|sentinel| dispatcher.start(&sentinel))?;
    loop {
        let pause = match dispatcher.tick() {
            Ok(Some(pause)) => pause.min(rescan).min(dispatcher.time_to_next_change()),
            Ok(None) => return Ok(dispatcher.result),
            Err(error) if error.kind == ErrorKind::Busy => dispatcher.warn_once(error),
            Err(error) if error.kind.is_outage() => dispatcher.warn_once(error).max(RECONNECT),
            Err(error) if dispatcher.survives(&error) => {
                dispatcher.warn_once(error).max(MERGE_CHECK_INTERVAL)
            }
            Err(error) => return Err(error),
        };
        let batched_events = async {
            new_events.recv().await;
            if dispatcher.own.len() >= dispatcher.options.slots {
                tokio::time::sleep(BATCH_DELAY).await;
            }
        };
        let is_interrupted = runtime.block_on(async {
            tokio::select! {
                _ = interrupts.recv() => true,
                () = batched_events => false,
                _ = tokio::time::timeout(pause, woken.recv()) => false,
            }
        });
        if is_interrupted {
            dispatcher.interrupt()?;
        }
    }
}

fn watch(workspace: &Workspace, wake: &Sender<()>, with_inbox: bool) -> Vec<Watch> {
    let waker = || {
        let wake = wake.clone();
        move || _ = wake.try_send(())
    };
    let log = Watch::new(&workspace.dir, store::signals_new_events, waker());
    let folders = with_inbox.then(|| {
        workspace::create_dir(&workspace.inbox()).or_log("create the inbox");
        InboxDir::all(workspace, &workspace.config_or_default())
    });
    let folders = folders
        .into_iter()
        .flatten()
        .map(|inbox_dir| Watch::new(&inbox_dir.dir, inbox::is_candidate, waker()));
    [log].into_iter().chain(folders).collect()
}

impl Dispatcher<'_> {
    /// Runs one pass of the loop. Returns how long to wait before the next pass, or `None` if the
    /// dispatcher is finished.
    fn tick(&mut self) -> Result<Option<Duration>> {
        let is_engine = self.options.only.is_none();
        // After an outage, the local copy of the log may be far behind the server.
        self.workspace.store.outage().map_or(Ok(()), |_| self.workspace.store.fetch())?;
        if self.last_error.take_if(|error| error.kind == ErrorKind::Unreachable).is_some() {
            (self.notices)(Notice::Note("the store can be reached again".into()));
        }
        if self.is_past_until() && self.phase == Phase::Claiming {
            self.phase = Phase::Draining;
        }
        let may_claim = self.read_config() && self.phase == Phase::Claiming;
        let is_file_due = is_engine && may_claim && self.scan_inbox()?;
        let next_schedule = if is_engine && may_claim {
            self.scheduler.run_due(
                self.workspace,
                &self.caller.actor,
                &self.policy,
                self.notices,
            )?
        } else {
            None
        };
        self.watch_claims()?;
        if is_engine && may_claim {
            self.check_for_merges()?;
        }
        let running = self.running()?;
        self.report()?;
        let own = running.iter().filter(|task| self.is_own(task)).count();
        self.end_night(&running)?;
        if self.phase != Phase::Claiming && own == 0 {
            return Ok(None);
        }
        let free = if may_claim { self.options.slots.saturating_sub(own) } else { 0 };
        if self.claim(free)? {
            return Ok(Some(Duration::ZERO));
        }
        let is_paused = free > 0 && self.explain_wait()?;
        if self.is_recovering() {
            return Ok(Some(step::POLL_INTERVAL));
        }
        let is_idle = running.is_empty() && !is_file_due && !is_paused && !self.awaits_others()?;
        if is_idle && (self.options.until_idle || self.lacks_shared_agent) {
            return self.last_error.take().filter(|_| !may_claim).map_or(Ok(None), Err);
        }
        if !is_engine && !is_paused {
            self.progress.report(self.workspace, &running, self.notices);
            return Ok(Some(step::POLL_INTERVAL));
        }
        let until_schedule =
            next_schedule.map(|due| Duration::from_millis(due.since(workspace::now())));
        Ok(Some(if is_file_due { inbox::DEBOUNCE / 4 } else { until_schedule.unwrap_or(RESCAN) }))
    }

    /// Reloads the config, since a budget or a schedule may have changed. Returns false if the
    /// config is invalid, in which case no task can start.
    fn read_config(&mut self) -> bool {
        match self.workspace.config() {
            Ok(config) => {
                let was_low = self.policy.low_disk.is_some();
                let hours = config.engine.hours.clone().filter(|_| self.options.only.is_none());
                self.policy = Policy { hours, ..policy::current(self.workspace, config) };
                self.start_failures.retain(|(since, _)| since.elapsed() < RESCAN);
                self.policy.outages.extend(self.start_failures.iter().map(|(_, it)| it.clone()));
                if let Some(low) = self.policy.low_disk.clone()
                    && !was_low
                    && !self.own.is_empty()
                {
                    (self.notices)(Notice::Warning(low));
                }
            }
            Err(error) => {
                self.warn_once(error);
                return false;
            }
        }
        self.policy
            .workers
            .iter_mut()
            .for_each(|own| own.labels.extend_from_slice(&self.options.labels));
        true
    }

    fn picker(&mut self) -> (Picker<'_>, &mut Workspace) {
        let (only, reported_seq) = (self.options.only.as_deref(), self.options.after_seq);
        (
            Picker { only, policy: &self.policy, unusable: &self.unusable, reported_seq },
            self.workspace,
        )
    }

    /// Reports why a free slot stays idle. Returns true if a task only waits for something that
    /// will pass, such as a rate limit, so that the dispatcher should keep running.
    fn explain_wait(&mut self) -> Result<bool> {
        let (now, (picker, workspace)) = (workspace::now(), self.picker());
        let (first, is_paused) = workspace
            .read(|state| Ok((picker.first_waiting(state, now), picker.is_paused(state, now))))?;
        if let Some((id, obstacle)) = first.filter(|(_, it)| self.explained.as_ref() != Some(it)) {
            let remedy =
                obstacle.remedy(&id).map(|remedy| format!("; {remedy}")).unwrap_or_default();
            (self.notices)(Notice::Note(format!("{id} {obstacle}{remedy}")));
            self.explained = Some(obstacle);
        }
        Ok(is_paused)
    }

    /// Submits the complete files in every inbox folder. Returns true if another will be ready
    /// soon.
    fn scan_inbox(&mut self) -> Result<bool> {
        let mut is_file_due = false;
        for inbox_dir in &InboxDir::all(self.workspace, &self.policy.config) {
            let (actor, notices) = (&self.caller.actor, self.notices);
            match (Inbox { source_dir: inbox_dir, workspace: self.workspace, actor, notices })
                .scan()
            {
                Err(error) if !error.kind.is_store_error() => _ = self.warn_once(error),
                scanned => is_file_due |= scanned?,
            }
        }
        Ok(is_file_due)
    }

    /// Returns true if the dispatcher continues after `error`. Only an engine that runs
    /// indefinitely waits out an error that is not known to be temporary.
    fn survives(&self, error: &Error) -> bool {
        let runs_for_ever = self.options.only.is_none() && !self.options.until_idle;
        error.kind == ErrorKind::Temporary || runs_for_ever && error.kind == ErrorKind::Failed
    }

    /// Reports `error` unless it repeats the last one, and returns how long to wait before
    /// retrying.
    fn warn_once(&mut self, error: Error) -> Duration {
        if self.last_error.as_ref() != Some(&error) {
            (self.notices)(Notice::Warning(error.to_string()));
        }
        self.last_error = Some(error);
        step::POLL_INTERVAL
    }

    /// Returns true if the dispatcher runs the task with this id, or the one that it is an attempt at.
    fn concerns(&mut self, id: &TaskId) -> bool {
        let Some(only) = &self.options.only else { return true };
        let mut attempted = || self.workspace.task(id).ok()?.spec.attempt_of.clone();
        only.contains(id) || attempted().is_some_and(|id| only.contains(&id))
    }

    fn is_own(&self, task: &Task) -> bool {
        task.token().is_some_and(|token| self.own.contains(&token))
    }

    fn running(&mut self) -> Result<Vec<Rc<Task>>> {
        let mut tasks = recovery::claimed_tasks(self.workspace)?;
        tasks.retain(|task| self.concerns(&task.id));
        Ok(tasks)
    }

    fn awaits_others(&mut self) -> Result<bool> {
        let (has_agent, (picker, workspace)) = (self.result.unavailable.is_none(), self.picker());
        Ok(has_agent && workspace.read(|state| Ok(picker.awaits_others(state)))?)
    }

    fn is_recovering(&self) -> bool {
        self.recovery_thread.as_ref().is_some_and(|thread| !thread.is_finished())
    }

    fn check_for_merges(&mut self) -> Result<()> {
        if self.last_merge_check.is_none_or(|then| then.elapsed() >= MERGE_CHECK_INTERVAL) {
            merge_watch::detect_merges(self.workspace, self.caller, &Scope::Any)?;
            merge_watch::resume_merges(self.workspace, self.caller)?;
            if !self.is_recovering() {
                self.recovery_thread = stranded_work::spawn_recovery(self.workspace, self.caller)?;
            }
            self.last_merge_check = Some(Instant::now());
        }
        Ok(())
    }

    /// Reports the new events, and learns from them which agents cannot be used.
    fn report(&mut self) -> Result<()> {
        let mut lines = Vec::new();
        self.workspace.store.lines_after(self.options.after_seq, &mut |line| lines.push(line))?;
        self.options.after_seq = lines.last().map_or(self.options.after_seq, |line| line.seq);
        let mut records = lines.into_iter().filter_map(|line| line.record);
        while let Some(record) = records.next() {
            if let Event::AttemptChosen { repeated, .. } = record.event {
                (0..repeated).for_each(|_| drop(records.next()));
            }
            if record.task.as_ref().map_or(self.options.only.is_none(), |id| self.concerns(id)) {
                (self.notices)(Notice::Progress(&record));
            }
            if let Event::TaskReleased { unavailable: Some(reason), .. } = &record.event
                && let Some(id) = record.task.as_ref().filter(|id| self.result.ran.contains(id))
            {
                let task = self.workspace.task(id)?;
                let key =
                    |state: &State| Ok(picker::agent_key(state, &task, &self.policy, record.time));
                let key = self.workspace.read(key)?;
                self.unusable.push(key.clone());
                // If only the fallback is unusable, the task waits for its own agent.
                if key
                    != Agent::of(&task.spec.options, &self.policy.config).ok().map(|own| own.key())
                {
                    continue;
                }
                self.lacks_shared_agent |= task.spec.options.agent_command.is_none();
                self.result.unavailable = Some(self.workspace.store.text(reason)?);
            }
        }
        Ok(())
    }
}
