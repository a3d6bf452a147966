//! This module implements the store's only write path. A writer takes the lock, reads any new
//! lines, decides which events to emit, appends and syncs them, and then answers its caller.

use std::mem;

use super::append_retry::{AppendRetry, RetryReason};
use super::file_log::LogTail;
use super::line::{self, Position};
use super::{Sentinel, Store, blobs, sentinels};
use crate::domain::error::{Error, ErrorKind, OrLog, Result};
use crate::domain::event::{Event, Record};
use crate::domain::id::random_word;
use crate::domain::limits;
use crate::domain::text::{Blob, Text};
use crate::rules::decision::{Decision, DecisionContext};
use crate::rules::{consequences, leases};

/// The approximate size of a blob reference in a line. Moving shorter text to a blob gains nothing.
const BLOB_NAME_BYTES: usize = 96;

/// A `Committed` is the result of a transaction that has been appended.
pub struct Committed<T> {
    /// The value that the transaction's `decide` function returned.
    pub answer: T,
    /// The locked sentinel of each claim that the transaction made.
    pub sentinels: Vec<Sentinel>,
}

/// An `EncodedTransaction` is a transaction that is ready to be appended.
struct EncodedTransaction {
    records: Vec<Record>,
    lines: String,
    start: Position,
    end: Position,
}

impl EncodedTransaction {
    fn large_blobs(&self) -> Vec<Blob> {
        line::blobs(self.lines.as_bytes())
            .into_iter()
            .filter(|blob| blob.bytes > limits::SMALL_BLOB_BYTES)
            .collect()
    }
}

impl Store {
    /// Appends the events that `decide` emits, either all or none. `decide` may be called more than
    /// once. `context` is called under the lock, so that the events' times follow the order of the
    /// lines.
    pub fn transact<T>(
        &mut self,
        context: &dyn Fn() -> DecisionContext,
        decide: impl Fn(&mut Decision) -> Result<T>,
    ) -> Result<Committed<T>> {
        let mut retry = AppendRetry::begin(self.mirror.as_ref())?;
        loop {
            // Read as much as possible before taking the lock, so that other writers wait less.
            self.catch_up_to(self.file.acknowledged())?;
            match (self.try_once(&retry, context, &decide)?, &self.mirror) {
                (Ok(committed), _) => {
                    self.update_snapshot();
                    return Ok(committed);
                }
                (Err(reason), Some(mirror)) => retry.prepare_retry(mirror, reason)?,
                (Err(_), None) => {}
            }
        }
    }

    /// Makes one attempt at a transaction. The inner error says why it must be attempted again.
    fn try_once<T>(
        &mut self,
        retry: &AppendRetry,
        context: &dyn Fn() -> DecisionContext,
        decide: &impl Fn(&mut Decision) -> Result<T>,
    ) -> Result<Result<Committed<T>, RetryReason>> {
        let _lock = self.file.lock(&context().caller.actor)?;
        let context = &DecisionContext { machine: self.machine().cloned(), ..context() };
        let (answer, records) = loop {
            self.make_writable(context)?;
            let mut decision = Decision::new(self.state.clone(), context);
            leases::expire_overdue(&mut decision);
            let answer = decide(&mut decision)
                .and_then(|answer| consequences::apply(&mut decision).map(|()| answer));
            if self.state.is_intact() {
                break (answer, decision.into_records());
            }
            self.discard_snapshot();
        };
        if !retry.is_current && (answer.is_err() || records.is_empty()) {
            return Ok(Err(RetryReason::MaybeStale));
        }
        let answer = answer?;
        let transaction = self.prepare(records)?;
        let large = if retry.has_sent_blobs { Vec::new() } else { transaction.large_blobs() };
        if !large.is_empty() {
            return Ok(Err(RetryReason::LargeBlobs(large)));
        }
        let sentinels = self.commit(transaction)?;
        Ok(sentinels.map(|sentinels| Committed { answer, sentinels }).ok_or(RetryReason::Conflict))
    }

    /// Reads any new lines, and prepares the log for an append: writes the first line of a new log,
    /// and removes an incomplete transaction that an earlier writer left. The lock must be held.
    pub(super) fn make_writable(&mut self, context: &DecisionContext) -> Result<()> {
        let rest = self.catch_up()?.unless_damaged()?;
        let end = self.position.clone().unwrap_or_default();
        // After a crash or an outside edit, the lines that the snapshot covers are checked too.
        if !self.file.is_unchanged_since_head()? && end.seq > 0 {
            let checked = self.file.read_after(&mut Position::default(), &mut drop)?;
            checked.unless_damaged().inspect_err(|_| self.discard_snapshot())?;
            self.file.set_head(&end)?;
        }
        if let Some(seq) = self.state.totals.unknown_seq {
            return Err(from_later_version(seq));
        }
        let mut events = Vec::new();
        if end.seq == 0 {
            events.push(Event::StoreCreated { store: new_store_id(context) });
        }
        if let (LogTail::Torn, Some(_)) = (&rest, &self.mirror) {
            self.file.truncate_after(&end)?;
        } else if let LogTail::Torn = rest {
            let torn = [self.file.bytes_after(&end)?];
            blobs::put(&self.folder, &torn)?;
            self.file.truncate_after(&end)?;
            events
                .push(Event::TailCut { offset: end.offset, saved: blobs::reference_to(&torn[0]) });
        }
        if events.is_empty() {
            return Ok(());
        }
        let mut decision = Decision::new(self.state.clone(), context);
        for event in events {
            decision.emit_keyed(None, None, event);
        }
        self.prepare(decision.into_records())
            .and_then(|transaction| self.commit(transaction))
            .map(drop)
    }

    /// Encodes the records as lines, and stores their long texts durably as blobs.
    fn prepare(&self, mut records: Vec<Record>) -> Result<EncodedTransaction> {
        let start = self.position.clone().unwrap_or_default();
        let (mut end, mut lines, mut contents) = (start.clone(), String::new(), Vec::new());
        let last_seq = start.seq + records.len() as u64;
        for record in &mut records {
            let body = fit_in_line(record, record.seq < last_seq, &mut contents)?;
            end = end.after(body.as_bytes());
            lines.extend([body, line::ending(&end.hash)]);
        }
        blobs::put(&self.folder, &contents).map(|()| EncodedTransaction {
            records,
            lines,
            start,
            end,
        })
    }

    /// Appends a transaction, applies it to the state, and returns the sentinels of its claims.
    /// Returns `None` if the log has grown since the records were decided.
    fn commit(
        &mut self,
        EncodedTransaction { records, lines, start, end }: EncodedTransaction,
    ) -> Result<Option<Vec<Sentinel>>> {
        if records.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let claims =
            records.iter().filter(|record| matches!(record.event, Event::TaskClaimed { .. }));
        let claims = claims.filter_map(|claim| Some((claim.task.as_ref()?, claim.seq)));
        if let Some(mirror) = &self.mirror {
            claims
                .clone()
                .try_for_each(|(task, _)| sentinels::check_unlocked(&self.folder, task))?;
            if !mirror.send(&start, lines.as_bytes())? {
                return Ok(None);
            }
        }
        // Sentinels are created before the append, so that no process on this machine sees a claim
        // that has no sentinel.
        let sentinels = claims
            .map(|(task, token)| sentinels::create(&self.folder, task, token))
            .collect::<Result<_>>()?;
        // If the server has accepted the lines, they are committed and must not be decided again.
        if !self.file.append(&start, lines.as_bytes(), &end)? {
            return Ok(self.mirror.is_some().then_some(sentinels));
        }
        let mut fold = self.state.fold();
        for record in &records {
            fold.apply(record);
        }
        drop(fold);
        self.position = Some(end);
        for record in records.iter().filter(|record| record.event.ends_claim()) {
            let task = record.task.as_ref().and_then(|id| self.state.task(id));
            let Some(task) = task.filter(|task| task.claim.is_none()) else { continue };
            // A runner that has lost its lease may still be stopping its agent.
            let is_in_use = self.mirror.is_some()
                && matches!(record.event, Event::ClaimExpired { .. })
                && self.is_sentinel_locked(&task.id) == Ok(true);
            if !is_in_use {
                // If the sentinel cannot be removed, the next claim replaces it.
                sentinels::remove(&self.folder, &task.id).or_log("remove a claim's lock file");
            }
        }
        Ok(Some(sentinels))
    }
}

/// Returns the error for a line that this version cannot read and so must not write after.
pub(super) fn from_later_version(seq: u64) -> Error {
    let message = format!("line {seq} of the log is from a later version of Nightsmith");
    Error::new(ErrorKind::Unavailable, message).hint("upgrade Nightsmith to write to this log")
}

pub(super) fn new_store_id(context: &DecisionContext) -> String {
    random_word(&mut fastrand::Rng::with_seed(!context.seed), 12)
}

/// Returns the body of the record's line. While the line is too long, moves the record's longest
/// text into `contents`, to be stored as a blob.
fn fit_in_line(record: &mut Record, more: bool, contents: &mut Vec<Vec<u8>>) -> Result<String> {
    let name = record.event.name();
    let length = |text: &Text| text.inline().map_or(0, str::len);
    loop {
        if record.event.texts_mut().iter().all(|text| length(text) < limits::LINE_BYTES) {
            let body = line::body(record, more)
                .map_err(|cause| Error::invalid(format!("cannot record {name}: {cause}")))?;
            if body.len() + line::ENDING_BYTES <= limits::LINE_BYTES {
                return Ok(body);
            }
        }
        let longest = record.event.texts_mut().into_iter().max_by_key(|text| length(text));
        let Some(text) = longest.filter(|text| length(text) > BLOB_NAME_BYTES) else {
            let limit = limits::LINE_BYTES;
            let message = format!("cannot record {name}: its paths and lists exceed {limit} bytes");
            return Err(Error::invalid(message).hint("shorten them"));
        };
        if let Text::Inline(content) = text {
            let content = mem::take(content).into_bytes();
            *text = Text::Blob(blobs::reference_to(&content));
            contents.push(content);
        }
    }
}
