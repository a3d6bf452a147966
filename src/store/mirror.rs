//! This machine's copy of a fleet's log. It takes only lines that the server has, so it is always a prefix of that.
//!
//! Everything else reads the copy as it would any log, and hears of new lines by watching its files.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{mem, thread};

use super::file_log::{FileLog, Lock};
use super::line::{self, Position};
use super::postgres::{Database, Page, Server};
use super::{Folder, LOG_FILE, blobs, membership};
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::limits;
use crate::domain::text::Blob;
use crate::os::disk::{Open, RealDisk};

/// How old the copy may be for a reader that stays.
const FRESH: Duration = Duration::from_secs(1);
/// How long after a failure readers go without asking.
const SPARE: Duration = Duration::from_secs(5);
/// While lines keep coming, how long it lets them gather.
const GATHER: Duration = Duration::from_millis(100);
const RESEND: Duration = Duration::from_millis(250);
/// A connection that has died without a word brings no notification either.
const RELISTEN: Duration = Duration::from_secs(5);

/// The workspaces that a thread of this process keeps up to date.
static SUBSCRIBED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub struct Mirror {
    pub server: Server,
    /// A runner's: it never waits to read, since it has an agent to stop in time, and never gives up a write that may have been made.
    pub is_runners: bool,
    folder: Folder,
    file: FileLog,
    fetched: Cell<Option<Instant>>,
    machine: OnceCell<String>,
}

impl Mirror {
    pub(super) fn new(folder: Folder, server: Server) -> Self {
        let folder = Folder { server: Some(server.clone()), ..folder };
        let file = FileLog::new(folder.clone());
        Self {
            server,
            is_runners: false,
            folder,
            file,
            fetched: Cell::default(),
            machine: OnceCell::new(),
        }
    }

    /// Nothing until it has first reached the server.
    pub(super) fn machine(&self) -> Option<&String> {
        self.machine.get().or_else(|| {
            membership::machine(&self.folder.dir).map(|name| self.machine.get_or_init(|| name))
        })
    }

    pub(super) fn is_fresh(&self) -> bool {
        self.fetched.get().is_some_and(|then| then.elapsed() < FRESH)
            && self.server.failure(SPARE).is_none()
    }

    /// For a reader, who makes do with the copy where the server is away.
    pub(super) fn refresh(&self) -> Result<()> {
        if self.is_fresh()
            || self.is_runners
            || self.server.failure(SPARE).is_some_and(|it| it.kind != ErrorKind::Damaged)
        {
            return Ok(());
        }
        self.fetch(None)
            .or_else(|error| if error.kind == ErrorKind::Damaged { Err(error) } else { Ok(()) })
    }

    /// Copies all that the server has. `lock` is the log's, if the caller holds it.
    pub(super) fn fetch(&self, lock: Option<&Lock>) -> Result<()> {
        let mut most = limits::FIRST_PAGE_LINES;
        loop {
            let start = self.file.end()?;
            let mut page =
                self.server.read_after(start.seq, mem::replace(&mut most, limits::PAGE_LINES))?;
            self.refuse_divergence(&start, &page)?;
            if self
                .fetched
                .replace(Some(Instant::now()))
                .is_none_or(|then| then.elapsed() > FRESH / 2)
            {
                membership::renew(&self.folder.dir)?;
            }
            let mut end = start.through(&page.lines).map_err(damaged)?;
            while line::has_more(&page.lines) {
                let rest = self.server.read_after(end.seq, limits::PAGE_LINES)?.lines;
                let rest =
                    rest.split_inclusive(|byte| *byte == b'\n').scan(true, |goes_on, line| {
                        mem::replace(goes_on, line::has_more(line)).then_some(line)
                    });
                let rest = rest.collect::<Vec<_>>().concat();
                if rest.is_empty() {
                    return Err(damaged(end.seq + 1));
                }
                end = end.through(&rest).map_err(damaged)?;
                page.lines.extend(rest);
            }
            if end.seq > self.file.acknowledged() {
                self.copy(&page.lines, &end, lock)?;
            }
            if end.seq >= page.last_seq {
                return Ok(());
            }
        }
    }

    /// `lines` end at `end`. Another process may have copied some of them meanwhile.
    fn copy(&self, lines: &[u8], end: &Position, lock: Option<&Lock>) -> Result<()> {
        // Blobs with no log beside them would read as a store that has lost it.
        if !self.folder.path(LOG_FILE).exists() && end.offset == lines.len() as u64 {
            self.folder
                .try_to("create", LOG_FILE, |disk, path| disk.open(path, Open::Append).map(drop))?;
        }
        let mut small = line::blobs(lines);
        small.retain(|blob| blob.bytes <= limits::SMALL_BLOB_BYTES);
        blobs::download(&self.folder, &small)?;
        let _lock = lock.is_none().then(|| self.file.lock("the mirror")).transpose()?;
        let start = self.file.sound_end()?;
        let wanted = usize::try_from(end.offset.saturating_sub(start.offset)).unwrap_or(usize::MAX);
        if let Some(skipped) = lines.len().checked_sub(wanted).filter(|_| wanted > 0) {
            self.file.append(&start, &lines[skipped..], end)?;
        }
        Ok(())
    }

    fn refuse_divergence(&self, own: &Position, page: &Page) -> Result<()> {
        if own.seq <= page.last_seq && page.met == *own.hash {
            return Ok(());
        }
        let log = self.folder.path(LOG_FILE);
        let error = if self.file.hash_of(page.last_seq.min(own.seq))?.as_str() == page.met {
            let (own, theirs) = (own.seq, page.last_seq);
            Error::new(
                ErrorKind::Unreachable,
                format!(
                    "{} has {own} lines, of which the database has only {theirs}",
                    log.display()
                ),
            )
            .hint("if it is the right database, `nightsmith store push` sends the rest")
        } else {
            diverged(&log)
        };
        self.server.note_failure(&error);
        Err(error)
    }

    /// Adds whole transactions to the server's log, if that ends at `expected`. Their blobs go first.
    pub(super) fn send(&self, expected: &Position, lines: &[u8]) -> Result<bool> {
        self.upload(&line::blobs(lines))?;
        let (deadline, mut sent) = (Instant::now() + limits::LOCK_WAIT, 0);
        loop {
            match self.server.append(expected, lines, &mut sent) {
                Err(error) if sent > 0 && !self.is_runners && Instant::now() > deadline => {
                    return Err(error.about("outcome unknown").hint("with --key a repeat is safe"));
                }
                Err(_) if sent > 0 => thread::sleep(RESEND),
                answer => return answer,
            }
        }
    }

    pub(super) fn upload(&self, named: &[Blob]) -> Result<()> {
        let hashes: Vec<_> = named.iter().map(|blob| &*blob.hash).collect();
        let lacking = if named.is_empty() { Vec::new() } else { self.server.lacks(&hashes)? };
        // A mirror that restores a server may never have had a large one.
        let at_hand = |blob: &&Blob| {
            lacking.contains(&blob.hash) && self.folder.path(&blobs::file_name(blob)).exists()
        };
        named.iter().filter(at_hand).try_for_each(|blob| {
            self.server.put_blob(&blob.hash, &blobs::read(&self.folder, blob)?)
        })
    }

    /// From now until the process ends, each append reaches the copy unasked.
    pub(super) fn subscribe(&self) {
        let (dir, server) = (self.folder.dir.clone(), self.server.clone());
        if !SUBSCRIBED.lock().is_ok_and(|mut all| all.insert(dir.clone())) {
            return;
        }
        thread::spawn(move || {
            let mirror = Self::new(Folder { disk: Rc::new(RealDisk), dir, server: None }, server);
            loop {
                let _ = mirror.server.connect().and_then(|listener| mirror.follow(&listener));
                // A reader of this process goes by what this finds.
                let _ = mirror.fetch(None);
                thread::sleep(RESEND * 2);
            }
        });
    }

    /// While the log is busy it looks now and then, since telling every machine of every line would cost more than the appends.
    fn follow(&self, listener: &Database) -> Result<()> {
        let has_news = || {
            let before = self.file.acknowledged();
            thread::sleep(GATHER);
            self.fetch(None).map(|()| self.file.acknowledged() > before)
        };
        loop {
            listener.run("LISTEN nightsmith")?;
            self.fetch(None)?;
            if listener.await_notification(RELISTEN) {
                listener.run("UNLISTEN nightsmith")?;
                self.fetch(None)?;
                while has_news()? {}
            }
        }
    }
}

pub(super) fn diverged(log: &Path) -> Error {
    Error::new(ErrorKind::Damaged, format!("{} has diverged from the database's log, and neither is changed", log.display()))
        .hint("give this workspace a database of its own, or join that one from a new workspace, with --dir")
}

fn damaged(seq: u64) -> Error {
    Error::new(ErrorKind::Damaged, format!("the database's log is damaged at line {seq}"))
        .hint("delete its lines from there on, and run `nightsmith store push` on a machine that has them")
}
