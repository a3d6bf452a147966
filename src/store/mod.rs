//! The store keeps the log, its blobs, its snapshot and the lock file of each claim.
//! `docs/storage.md` describes the files and explains what happens after each kind of crash.
//!
//! This file defines [`Store`] and its read operations. The other files divide the job like this:
//!
//! - `line` is the format of one line, and `file_log` is the log file, which `scan` reads in order
//!   and `bisect` searches. `head` records how much of the log has been acknowledged.
//! - `write` appends transactions. `blobs` stores long text, `inventory` tracks which blobs are in
//!   use, and `sentinels` manages the claims' lock files.
//! - `snapshot` caches the state in the file format of `btree` and `block`. `past` computes the
//!   state at an earlier line.
//! - `audit` verifies a store and `backup` copies it. `repair` fixes a damaged log, using
//!   `recoverable` and `repaired_log`.
//! - `fleet` joins and leaves a fleet, and `membership` records that on disk. `postgres` talks to
//!   the fleet's server, `mirror` copies its log, and `append_retry` handles competing writers.

mod append_retry;
mod audit;
mod backup;
mod bisect;
mod blobs;
mod block;
mod btree;
mod file_log;
mod fleet;
#[cfg(feature = "unstable")]
pub mod fuzz;
mod head;
mod inventory;
pub mod line;
pub mod membership;
mod mirror;
mod past;
pub mod postgres;
mod recoverable;
mod repair;
mod repaired_log;
mod scan;
mod sentinels;
mod snapshot;
#[cfg(test)]
mod tests;
mod write;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;
use std::{io, mem};

pub use self::audit::Audit;
pub use self::blobs::reference_to as blob_name;
use self::file_log::{FileLog, LogTail};
use self::line::{EventLine, Hash, Position};
use self::mirror::Mirror;
use self::postgres::FleetServer;
pub use self::repair::RepairReport;
pub use self::sentinels::Sentinel;
use self::snapshot::Snapshot;
pub use self::write::Committed;
use crate::domain::error::{Error, IoContext, OrLog, Result};
use crate::domain::limits;
use crate::domain::load::Load;
use crate::domain::text::{Blob, Text};
use crate::domain::time::Time;
use crate::os::disk::{Disk, DiskFile, Open, if_present};
use crate::projections::state::State;

/// The number of times that a read starts again because the snapshot is damaged.
const SNAPSHOT_TRIES: usize = 3;

pub const LOG_FILE: &str = "events.jsonl";
/// The hint for an error about a damaged log or blob.
const DAMAGE_HINT: &str =
    "restore it from a backup, or run `nightsmith repair`, which keeps what it can";

/// Returns true if a change to `file` means that there may be new events.
///
/// Readers watch `head` and not the log. A reader that was woken by the log would find the new
/// lines not yet acknowledged, and would sync them a second time.
pub fn signals_new_events(file: &Path) -> bool {
    file.ends_with(head::FILE)
}

/// A `StoreDir` is the store's folder on a real or simulated disk.
#[derive(Clone)]
struct StoreDir {
    disk: Rc<dyn Disk>,
    dir: PathBuf,
    /// The fleet's server, from which missing blobs can be downloaded.
    server: Option<FleetServer>,
}

impl StoreDir {
    fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    fn is_mirror(&self) -> bool {
        self.server.is_some()
    }

    /// Runs `attempt` on the file `name`. A failure becomes a store error, "cannot `action` ...".
    fn try_to<T>(
        &self,
        action: &str,
        name: &str,
        attempt: impl FnOnce(&dyn Disk, &Path) -> io::Result<T>,
    ) -> Result<T> {
        let path = self.path(name);
        attempt(&*self.disk, &path).cannot(action, &path).map_err(Error::into_store_error)
    }

    /// Opens the file `name` for reading, or returns `None` if it does not exist.
    fn open(&self, name: &str) -> Result<Option<Box<dyn DiskFile>>> {
        self.try_to("open", name, |disk, path| if_present(disk.open(path, Open::Read)))
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.try_to("remove", name, |disk, path| if_present(disk.remove(path)).map(drop))
    }

    fn list(&self, name: &str) -> Result<Vec<String>> {
        let names = self.try_to("list", name, |disk, path| if_present(disk.list(path)))?;
        Ok(names.unwrap_or_default())
    }

    /// Creates or replaces the file `name` atomically. The caller must hold a lock that keeps other
    /// writers out of the file's folder, because they all use the same temporary name.
    fn publish(
        &self,
        name: &str,
        write: impl FnOnce(&dyn DiskFile) -> io::Result<()>,
    ) -> Result<()> {
        self.try_to("write", name, |disk, path| {
            let temporary = path.with_file_name(".unfinished");
            if_present(disk.remove(&temporary))?;
            let file = disk.open(&temporary, Open::CreateNew)?;
            let written = write(&*file).and_then(|()| file.sync());
            written.and_then(|()| disk.rename(&temporary, path)).inspect_err(|_| {
                disk.remove(&temporary).or_log("remove a temporary file of the store");
            })
        })
    }
}

/// A `Store` is one process's handle on the log and the state that is derived from it. Opening a
/// store touches no file, and the first write creates the log.
pub struct Store {
    folder: StoreDir,
    file: FileLog,
    /// The link to a fleet, in which the server orders the lines and the local file is only a copy.
    mirror: Option<Mirror>,
    snapshot: Snapshot,
    state: State,
    /// The state that the last snapshot update replaced. It is kept because freeing a large state
    /// is slow, and a command is usually about to exit anyway.
    replaced: Option<State>,
    /// The position in the log that `state` reflects, or `None` if the state must be loaded.
    position: Option<Position>,
}

impl Store {
    pub fn dir(&self) -> &Path {
        &self.folder.dir
    }

    pub fn open(disk: Rc<dyn Disk>, dir: PathBuf) -> Self {
        Self::in_folder(StoreDir { disk, dir, server: None })
    }

    fn in_folder(folder: StoreDir) -> Self {
        let file = FileLog::new(folder.clone());
        let (snapshot, state) = (Snapshot::default(), State::default());
        Self { folder, mirror: None, file, snapshot, state, replaced: None, position: None }
    }

    /// Runs `query` on the latest state. Runs it again if the snapshot turns out to be damaged.
    pub fn read<T>(&mut self, query: impl Fn(&State) -> Result<T>) -> Result<T> {
        for _ in 0..SNAPSHOT_TRIES {
            self.prepare_to_read()?;
            let answer = query(&self.state);
            if self.state.is_intact() {
                return answer;
            }
            self.discard_snapshot();
        }
        Err(Error::failed("the snapshot cannot be read, even after it was rebuilt")
            .into_store_error())
    }

    fn prepare_to_read(&mut self) -> Result<()> {
        self.refresh()?;
        if let LogTail::Damaged(_) = self.catch_up()? {
            // A writer may have been truncating an incomplete transaction, so check again under the
            // lock.
            let _lock = self.file.lock("a reader")?;
            self.position = None;
            self.catch_up()?.unless_damaged()?;
        }
        if self.state.seq - self.snapshot.seq() > 2 * limits::TAIL_EVENTS {
            self.update_snapshot();
        }
        Ok(())
    }

    /// Calls `each` with every line after `seq`, in whole transactions. Fails at the first damage.
    pub fn lines_after(&self, seq: u64, each: &mut dyn FnMut(EventLine)) -> Result<()> {
        self.lines_between(seq, u64::MAX, each)
    }

    /// Like [`Self::lines_after`], but stops at the end of the transaction that contains line
    /// `until`.
    pub fn lines_between(
        &self,
        seq: u64,
        until: u64,
        each: &mut dyn FnMut(EventLine),
    ) -> Result<()> {
        self.refresh()?;
        let (mut position, _) = self.file.last_where(|key| key.seq <= seq)?;
        // If line `seq` is not found, reading starts at an earlier line.
        let each = &mut |line: EventLine| {
            if line.seq > seq {
                each(line);
            }
        };
        if let LogTail::Damaged(_) = self.file.read_between(&mut position, until, each)? {
            let _lock = self.file.lock("a reader")?;
            self.file.read_between(&mut position, until, each)?.unless_damaged()?;
        }
        Ok(())
    }

    /// Returns the lines with the numbers `seqs`, which must be in ascending order.
    pub fn lines(&self, seqs: &[u64]) -> Result<Vec<EventLine>> {
        if seqs.is_empty() { Ok(Vec::new()) } else { self.file.lines(seqs) }
    }

    /// Returns the number of the last line that had been written by `time`.
    pub fn seq_at(&self, time: Time) -> Result<u64> {
        self.refresh()?;
        self.file.last_where(|key| key.ts <= time).map(|(position, _)| position.seq)
    }

    /// Returns the hash and the time of line `seq`, or of the last line if the log is shorter.
    pub fn hash_and_time(&self, seq: u64) -> Result<(Hash, Time)> {
        self.file.last_where(|key| key.seq <= seq).map(|(position, time)| (position.hash, time))
    }

    /// Stores `content` durably as a blob, so that an event can refer to it. `holder` names the
    /// caller to anyone who waits for the lock.
    pub fn put_blob(&self, holder: &str, content: Vec<u8>) -> Result<Blob> {
        let (blob, _lock) = (blobs::reference_to(&content), self.file.lock(holder)?);
        blobs::put(&self.folder, &[content]).map(|()| blob)
    }

    /// Returns a blob's content.
    pub fn blob(&self, blob: &Blob) -> Result<Vec<u8>> {
        blobs::get(&self.folder, blob)
    }

    /// Returns the path of a blob's file. In a fleet, downloads the blob first if it is missing.
    pub fn blob_path(&self, blob: &Blob) -> PathBuf {
        // If the download fails, the caller gets an error when it opens the file.
        blobs::download(&self.folder, std::slice::from_ref(blob)).or_log("download a blob");
        self.folder.path(&blobs::file_name(blob))
    }

    /// Downloads any missing blobs of these lines, for a program that reads blob files directly.
    pub fn download_blobs(&self, lines: &[EventLine]) -> Result<()> {
        lines.iter().try_for_each(|line| blobs::download(&self.folder, &line::blobs(line.bytes())))
    }

    /// Returns the number of the last line that a writer has acknowledged to its caller.
    pub fn acknowledged(&self) -> u64 {
        self.file.acknowledged()
    }

    /// Blocks until there may be lines after `seq`, or until `timeout` has passed.
    pub fn wait(&mut self, seq: u64, timeout: Duration) {
        self.subscribe();
        self.file.wait(seq, timeout);
    }

    /// Returns the content of `text`, reading it from its blob if it has one.
    pub fn text(&self, text: &Text) -> Result<String> {
        blobs::text(&self.folder, text)
    }

    /// Returns a function that works like [`Self::text`] without borrowing the store, for use
    /// inside a query that is passed to [`Self::read`].
    pub fn text_reader(&self) -> impl Fn(&Text) -> Result<String> + use<> {
        let folder = self.folder.clone();
        move |text| blobs::text(&folder, text)
    }

    /// Returns `stored` with all its text in memory.
    pub fn load<T: Load>(&self, stored: &T) -> Result<T::Loaded> {
        stored.load(&|text| self.text(text))
    }

    /// Replaces each blob reference with the blob's content. This is for a value that will be
    /// printed as JSON or written to the log again.
    pub fn inline_blobs<'a>(&self, texts: impl IntoIterator<Item = &'a mut Text>) -> Result<()> {
        for text in texts.into_iter().filter(|text| text.blob().is_some()) {
            *text = self.text(text)?.into();
        }
        Ok(())
    }

    fn catch_up(&mut self) -> Result<LogTail> {
        self.catch_up_to(u64::MAX)
    }

    /// Applies new lines to the state, up to the transaction that contains line `until`. Starts
    /// from the snapshot if the state is not loaded or does not match the log.
    fn catch_up_to(&mut self, until: u64) -> Result<LogTail> {
        let mut position = match self.position.take() {
            Some(position) if self.file.contains_position(&position)? => position,
            _ => {
                self.snapshot = Snapshot::open(&self.folder, &self.file);
                self.state = self.snapshot.state();
                self.snapshot.position()
            }
        };
        let rest = self.file.read_between(&mut position, until, &mut apply_to(&mut self.state))?;
        self.position = Some(position);
        Ok(rest)
    }

    /// Deletes the snapshot and resets the state, so that the next read replays the whole log.
    fn discard_snapshot(&mut self) {
        Snapshot::remove(&self.folder).or_log("remove the snapshot");
        (self.snapshot, self.state) = (Snapshot::default(), State::default());
        self.position = Some(Position::default());
    }

    /// Updates the snapshot if enough has changed since it was written. The snapshot only saves
    /// time, so a failure is not returned.
    fn update_snapshot(&mut self) {
        let Some(position) = self.position.clone() else { return };
        if position.seq - self.snapshot.seq() <= limits::TAIL_EVENTS
            && self.state.changed_rows() <= limits::TAIL_ROWS
        {
            return;
        }
        let lock = Snapshot::lock(&self.folder, Duration::ZERO).ok_or_log("lock the snapshot");
        let Some(_lock) = lock.flatten() else { return };
        let mut newest = Snapshot::open(&self.folder, &self.file);
        if newest.position() == self.snapshot.position() {
            self.snapshot
                .save(&self.folder, &mut self.state, &position)
                .or_log("save the snapshot");
            newest = Snapshot::open(&self.folder, &self.file);
        }
        let (mut state, mut position) = (newest.state(), newest.position());
        let followed = self.file.read_after(&mut position, &mut apply_to(&mut state));
        if followed.ok_or_log("read the log after the snapshot").is_some()
            && state.seq >= self.state.seq
        {
            self.replaced = Some(mem::replace(&mut self.state, state));
            (self.snapshot, self.position) = (newest, Some(position));
        }
    }
}

/// Returns a function that applies each line to `state`. The state is complete only after that
/// function has been dropped.
fn apply_to(state: &mut State) -> impl FnMut(EventLine) {
    let mut fold = state.fold();
    move |line| line.apply(&mut fold)
}
