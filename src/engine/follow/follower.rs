//! This module delivers the log to a follower: at least once, in order, and from a recorded
//! position.
//!
//! Followers run on their own threads, so that none can delay or fail a task. All retrying is done
//! here.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::cursor::{self, Cursor};
use super::failure::{self, DeliveryFailure, FailureKind};
use super::lease::DeliveryLease;
use crate::domain::caller::Caller;
use crate::domain::error::{Error, OrLog, Result};
use crate::domain::event::{Event, Record};
use crate::domain::limits;
use crate::domain::task::Source;
use crate::domain::time::millis;
use crate::rules::placement;
use crate::services::{Delivery, DeliveryError};
use crate::store::line::EventLine;
use crate::workspace::{self, Workspace};

const BATCH_EVENTS: u64 = 16_384;
const FIRST_RETRY: Duration = Duration::from_secs(1);
pub const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// The wait before another try while another process holds the follower's cursor.
const LOCK_POLL: Duration = Duration::from_millis(100);

/// The wait before another try while another machine holds the follower's lease.
const LEASE_POLL: Duration = Duration::from_millis(500);

/// A `Follow` function processes one batch of lines for a follower.
pub type Follow = Box<dyn Fn(&mut Workspace, &mut Batch) -> Delivery + Send>;

/// A `Follower` is a file view or a connection that processes the log as it grows.
pub struct Follower {
    pub name: String,
    pub origin: FollowerKind,
    /// The name that the fleet knows the follower by, if only one of the machines that have it
    /// should deliver each line.
    pub fleet_name: Option<String>,
    /// The function that processes lines. After a failure or a crash, it receives again the lines
    /// that it had not marked as delivered.
    pub follow: Follow,
}

/// A `FollowerKind` says where in the log a new follower starts.
#[derive(Clone, Copy)]
pub enum FollowerKind {
    /// A view of the whole log. The function removes all the view's files, so that it can start
    /// over.
    View(fn(&Workspace) -> Result<()>),
    /// A connection, which receives only the events after its registration.
    Connection,
}

/// A `Batch` is a run of lines of the log that ends at the end of a transaction.
pub struct Batch<'a> {
    pub lines: Vec<EventLine>,
    /// The follower's cursor, or `None` when a line is being resent.
    cursor: Option<&'a Cursor>,
}

/// A `RetryDelay` says how long to wait before a follower is tried again.
#[derive(Clone, Copy)]
pub struct RetryDelay {
    pub length: Duration,
    /// True if the delay has a known cause: a service asked for it, or another process is
    /// delivering. False if it is only a backoff after a failure.
    pub is_known: bool,
}

impl Batch<'_> {
    /// Removes the lines from the batch, and returns their records.
    pub fn take_records(&mut self) -> Vec<Record> {
        self.lines.drain(..).filter_map(|line| line.record).collect()
    }

    /// Moves the cursor, so that no line up to `seq` is delivered again.
    pub fn mark_delivered(&self, workspace: &Workspace, seq: u64) -> Result<()> {
        self.cursor.map_or(Ok(()), |cursor| cursor.set(workspace, seq))
    }

    /// Calls `deliver` for each event that `matters`, and moves the cursor right after each call.
    /// This suits a follower that should not send anything twice. An attempt's events are left out, unless
    /// they concern the whole workspace, because its task speaks for it.
    pub fn deliver_each(
        &mut self,
        workspace: &mut Workspace,
        matters: fn(&Event) -> bool,
        deliver: impl Fn(&mut Workspace, &Record) -> Delivery,
    ) -> Delivery {
        for record in self.take_records().iter().filter(|record| matters(&record.event)) {
            let task = record.task.as_ref().filter(|_| !record.event.is_workspace_wide());
            if task.map(|id| workspace.task(id)).transpose()?.is_some_and(|it| it.is_attempt()) {
                continue;
            }
            self.mark_delivered(workspace, record.seq - 1)?;
            deliver(workspace, record)?;
            self.mark_delivered(workspace, record.seq)?;
        }
        Ok(())
    }
}

/// Returns the caller that the log names when the connection `name` writes to it.
pub fn caller(name: &str) -> Caller {
    Caller::local(name, Source::Cli)
}

impl Follower {
    /// Calls `forget`, and then delivers the whole log again.
    pub fn rebuild(
        &self,
        workspace: &mut Workspace,
        forget: impl FnOnce(&mut Workspace) -> Result<()>,
    ) -> Result<()> {
        let cursor = Cursor::lock(self.path(&workspace.dir))?;
        cursor.set(workspace, 0)?;
        forget(workspace)?;
        Ok(self.follow_from(workspace, &cursor, 0)?)
    }

    /// Gives up on the line that the follower is stuck on, and returns its `seq`.
    pub fn skip(&self, workspace: &mut Workspace, caller: &Caller) -> Result<u64> {
        let path = self.path(&workspace.dir);
        let mut cursor = Cursor::lock(path.clone())?;
        if !self.acquire_lease(workspace, &mut cursor)? {
            return Err(Error::refused(format!("another machine is delivering for {}", self.name)));
        }
        let next = cursor.seq(workspace)?.map(|seq| seq + 1);
        let failure = DeliveryFailure::read(&path, FailureKind::Delivery)
            .filter(|failure| Some(failure.line) == next);
        let failure = failure
            .ok_or_else(|| Error::refused(format!("{} is not stuck on any line", self.name)))?;
        let line = failure.line;
        self.abandon(workspace, caller, &cursor, failure).map(|()| line)
    }

    /// Delivers one line again, without retrying.
    pub fn resend(&self, workspace: &mut Workspace, seq: u64) -> Result<()> {
        if seq == 0 || seq > workspace.store.read(|state| Ok(state.seq))? {
            return Err(Error::not_found(format!("there is no line {seq}")));
        }
        let (path, lines) = (self.path(&workspace.dir), workspace.store.lines(&[seq])?);
        let _lock = Cursor::lock(path.clone())?;
        (self.follow)(workspace, &mut Batch { lines, cursor: None })?;
        if DeliveryFailure::read(&path, FailureKind::Refusal)
            .is_some_and(|failure| failure.line == seq)
        {
            failure::clear(&path, FailureKind::Refusal);
        }
        Ok(())
    }

    fn path(&self, workspace: &Path) -> PathBuf {
        match self.origin {
            FollowerKind::View(_) => workspace.join("followers").join(&self.name),
            FollowerKind::Connection => cursor::path_of(workspace, &self.name),
        }
    }

    /// Tries to bring the follower up to date. Returns `None` on success, and otherwise how long to
    /// wait. If `is_eager` is set, an earlier delay is ignored unless a service asked for it.
    pub fn attempt(&self, workspace: &mut Workspace, is_eager: bool) -> Result<Option<RetryDelay>> {
        let path = self.path(&workspace.dir);
        let Some(mut cursor) = Cursor::try_lock(path.clone())? else {
            return Ok(Some(RetryDelay { length: LOCK_POLL, is_known: true }));
        };
        let earlier = DeliveryFailure::read(&path, FailureKind::Delivery);
        let pause = earlier.as_ref().map(DeliveryFailure::pause).filter(|it| !it.length.is_zero());
        if pause.is_some_and(|pause| pause.is_known || !is_eager) {
            return Ok(pause);
        }
        let has_lease =
            self.acquire_lease(workspace, &mut cursor).ok_or_log("take the delivery lease");
        if has_lease != Some(true) {
            return Ok(Some(RetryDelay {
                length: LEASE_POLL,
                is_known: workspace.store.outage().is_none(),
            }));
        }
        let Err(error) = self.catch_up(workspace, &cursor) else {
            earlier.inspect(|_| failure::clear(&path, FailureKind::Delivery));
            return Ok(None);
        };
        let line = cursor.seq(workspace)?.unwrap_or_default() + 1;
        let failure = DeliveryFailure::after(earlier.filter(|it| it.line == line), line, &error);
        if failure.refusals >= limits::REFUSALS {
            self.abandon(workspace, &caller(&self.name), &cursor, failure)?;
            return Ok(Some(RetryDelay { length: Duration::ZERO, is_known: true }));
        }
        failure.write(&path, FailureKind::Delivery).map(|()| Some(failure.pause()))
    }

    /// Takes the fleet's lease on the follower, and moves the cursor to the fleet's position.
    /// Returns false if another machine holds the lease.
    fn acquire_lease(&self, workspace: &mut Workspace, cursor: &mut Cursor) -> Result<bool> {
        let Some((server, name)) = workspace.store.server().cloned().zip(self.fleet_name.as_ref())
        else {
            return Ok(true);
        };
        let (own, head) = (cursor.seq(workspace)?, workspace.store.read(|state| Ok(state.seq))?);
        let config = workspace.config().ok_or_log("read the config").unwrap_or_default();
        let lease_ms = placement::lease_ms(&config);
        let Some((lease, seq)) = DeliveryLease::acquire(
            &server,
            name,
            workspace.store.machine().map_or("", String::as_str),
            own.unwrap_or(head),
            lease_ms,
        )?
        else {
            return Ok(false);
        };
        if seq > head {
            workspace.store.fetch()?;
        }
        cursor.set(workspace, seq)?;
        cursor.lease = Some(lease);
        Ok(true)
    }

    fn catch_up(&self, workspace: &mut Workspace, cursor: &Cursor) -> Delivery {
        let seq = match (cursor.seq(workspace)?, self.origin) {
            (None | Some(0), FollowerKind::View(forget)) => {
                cursor.set(workspace, 0).and_then(|()| forget(workspace)).map(|()| 0)?
            }
            (Some(seq), _) => seq,
            (None, FollowerKind::Connection) => {
                let head = workspace.store.read(|state| Ok(state.seq))?;
                cursor.set(workspace, head).map(|()| head)?
            }
        };
        self.follow_from(workspace, cursor, seq)
    }

    fn follow_from(&self, workspace: &mut Workspace, cursor: &Cursor, mut seq: u64) -> Delivery {
        loop {
            let mut lines = Vec::new();
            workspace.store.lines_between(seq, seq + BATCH_EVENTS, &mut |line| lines.push(line))?;
            let Some(last) = lines.last() else { return Ok(()) };
            seq = last.seq;
            (self.follow)(workspace, &mut Batch { lines, cursor: Some(cursor) })?;
            cursor.set(workspace, seq)?;
        }
    }

    /// Logs that the failed line will not be delivered, and moves the cursor past it.
    fn abandon(
        &self,
        workspace: &mut Workspace,
        caller: &Caller,
        cursor: &Cursor,
        failure: DeliveryFailure,
    ) -> Result<()> {
        let (path, event_seq) = (self.path(&workspace.dir), failure.line);
        let task = workspace.store.lines(&[event_seq])?.pop().and_then(|line| line.record?.task);
        let event = Event::DeliveryAbandoned {
            connection: self.name.clone(),
            event_seq,
            reason: failure.error.as_str().into(),
        };
        workspace.transact(caller, |it| Ok(it.emit_keyed(task.as_ref(), None, event.clone())))?;
        cursor.set(workspace, event_seq)?;
        failure::clear(&path, FailureKind::Delivery);
        DeliveryFailure { since: workspace::now(), ..failure }.write(&path, FailureKind::Refusal)
    }
}

impl DeliveryFailure {
    /// Returns the failure to record after `error`. `earlier` is the previous failure on the same
    /// line.
    fn after(earlier: Option<Self>, line: u64, error: &DeliveryError) -> Self {
        let mut failure = Self::new(&error.error);
        if let Some(earlier) = earlier {
            (failure.since, failure.attempts, failure.refusals) =
                (earlier.since, earlier.attempts + 1, earlier.refusals);
        }
        failure.refusals = if error.is_refusal() { failure.refusals + 1 } else { 0 };
        let failures = if error.is_refusal() { failure.refusals } else { failure.attempts };
        // Wait at least `FIRST_RETRY`, even if the service keeps asking for an immediate retry.
        let pause =
            error.retry_after.map_or_else(|| backoff(failures), |asked| asked.max(FIRST_RETRY));
        Self {
            line,
            is_asked: error.retry_after.is_some(),
            retry_at: Some(workspace::now().after(millis(pause))),
            ..failure
        }
    }

    fn pause(&self) -> RetryDelay {
        let left =
            Duration::from_millis(self.retry_at.map_or(0, |time| time.since(workspace::now())));
        // A backoff that is longer than the maximum means that the clock was set back.
        let is_stale = !self.is_asked && left > LONGEST_PAUSE;
        RetryDelay { length: if is_stale { Duration::ZERO } else { left }, is_known: self.is_asked }
    }
}

/// Returns the delay after this many failures in a row.
pub fn backoff(failures: u32) -> Duration {
    FIRST_RETRY.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST_PAUSE)
}
