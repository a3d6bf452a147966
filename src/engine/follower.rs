//! Feeding the log to whatever follows it: at least once, in order, from a recorded position.
//!
//! Followers run on a thread of their own, so that none can delay or fail a task, and all trying
//! again is done here.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use super::views;
use crate::domain::error::{Attempt, Result};
use crate::domain::event::Record;
use crate::os::files;
use crate::os::watch::Watch;
use crate::store;
use crate::workspace::{self, Workspace};

pub struct Follower {
    pub name: &'static str,
    /// Takes whole transactions. After a failure or a crash it is given them again.
    pub follow: fn(&mut Workspace, &[Record]) -> Result<()>,
    /// Removes all that it has made, for it to follow the log from the start.
    pub forget: fn(&Workspace) -> Result<()>,
}

const ALL: [Follower; 4] = [views::TASK_FILES, views::GRAPH_FILES, views::TASK_LOGS, views::MEMORY];
const BATCH_EVENTS: u64 = 16_384;
/// Lets a burst of events become one batch, and leaves the processor to the work that made them.
const GATHER: Duration = Duration::from_millis(50);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// How long an exit waits for them. What is left over goes to the next engine.
const LAST_CALL: Duration = Duration::from_secs(5);

/// Keeps every follower up to date, until it is dropped.
pub struct Following {
    wake: Sender<Wake>,
    finished: Receiver<()>,
}

#[derive(PartialEq)]
enum Wake {
    News,
    Finish,
}

impl Following {
    pub fn start(workspace: &Workspace) -> Self {
        let ((wake, woken), (running, finished)) = (mpsc::channel(), mpsc::channel());
        let (dir, news) = (workspace.dir.clone(), wake.clone());
        thread::spawn(move || {
            let watch = Watch::new(&dir, store::is_news, move || drop(news.send(Wake::News)));
            let idle = if watch.is_active() { LONGEST_PAUSE } else { Watch::POLL };
            keep_up(&mut Workspace::open(dir), &woken, idle);
            running.send(())
        });
        Self { wake, finished }
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        let _ = self.wake.send(Wake::Finish);
        let _ = self.finished.recv_timeout(LAST_CALL);
    }
}

fn keep_up(workspace: &mut Workspace, woken: &Receiver<Wake>, idle: Duration) {
    let (mut retry, mut is_last) = (FIRST_RETRY, false);
    loop {
        let failures = ALL.iter().filter(|follower| follower.catch_up(workspace).is_err()).count();
        if is_last {
            return;
        }
        let pause = if failures > 0 { retry } else { idle };
        retry = if failures > 0 { LONGEST_PAUSE.min(retry * 2) } else { FIRST_RETRY };
        is_last = match woken.recv_timeout(pause) {
            Ok(Wake::Finish) | Err(RecvTimeoutError::Disconnected) => true,
            _ => {
                thread::sleep(GATHER);
                woken.try_iter().any(|wake| wake == Wake::Finish)
            }
        };
    }
}

/// Has every follower make anew what it derives from the log.
pub fn rebuild(workspace: &mut Workspace) -> Result<()> {
    ALL.iter().try_for_each(|follower| {
        let bookmark = Bookmark::take(workspace, follower)?;
        follower.follow_from(workspace, &bookmark, 0)
    })
}

impl Follower {
    fn catch_up(&self, workspace: &mut Workspace) -> Result<()> {
        let bookmark = Bookmark::take(workspace, self)?;
        let seq = bookmark.seq(workspace)?;
        self.follow_from(workspace, &bookmark, seq)
    }

    fn follow_from(
        &self,
        workspace: &mut Workspace,
        bookmark: &Bookmark,
        mut seq: u64,
    ) -> Result<()> {
        if seq == 0 {
            bookmark.set(workspace, 0)?;
            (self.forget)(workspace)?;
        }
        loop {
            let (start, mut records) = (seq, Vec::new());
            workspace.store.lines_between(start, start + BATCH_EVENTS, &mut |line| {
                seq = line.seq;
                records.extend(line.record);
            })?;
            if seq == start {
                return Ok(());
            }
            (self.follow)(workspace, &records)?;
            bookmark.set(workspace, seq)?;
        }
    }
}

/// `followers/<name>`: the last line that a follower has taken. Its lock keeps two engines apart.
struct Bookmark {
    path: PathBuf,
    file: File,
    _lock: File,
}

impl Bookmark {
    fn take(workspace: &Workspace, follower: &Follower) -> Result<Self> {
        let dir = workspace.dir.join("followers");
        workspace::create_dir(&dir)?;
        let path = dir.join(follower.name);
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)
            .cannot("open", &path)?;
        Ok(Self { _lock: files::lock(&path).cannot("lock", &path)?, file, path })
    }

    /// Zero where it names no line of this log.
    fn seq(&self, workspace: &Workspace) -> Result<u64> {
        let text = fs::read_to_string(&self.path).unwrap_or_default();
        let seq = text.split(' ').next().and_then(|seq| seq.parse().ok()).unwrap_or_default();
        Ok(if text == Self::text(workspace, seq)? { seq } else { 0 })
    }

    fn set(&self, workspace: &Workspace, seq: u64) -> Result<()> {
        self.file
            .write_all_at(Self::text(workspace, seq)?.as_bytes(), 0)
            .cannot("write", &self.path)
    }

    /// Always of one length, so that it can be overwritten in place.
    fn text(workspace: &Workspace, seq: u64) -> Result<String> {
        Ok(format!("{seq:<20} {:32}\n", workspace.store.stamp_of(seq)?.0))
    }
}
