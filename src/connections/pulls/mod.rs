//! This module opens the pull requests that the log asks for, and follows them until they end.
//!
//! This file decides when each one is looked at. `visit` does that: it uses `commits` to bring the
//! work and the remote branch together, `publish` and `description` to show the work, `feedback` to
//! send failed checks and comments to the agent, and `auto_merge` to let the forge merge. Every step
//! reads its state from the log and from the forge, so a crash at any point needs no recovery, and
//! nothing is posted twice.

mod auto_merge;
mod commits;
mod description;
mod feedback;
mod publish;
mod visit;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use self::visit::Forges;
use crate::domain::error::{IoContext, OrLog, Result};
use crate::domain::id::TaskId;
use crate::domain::pull::Offer;
use crate::engine::machine::{dispatchers, recovery};
use crate::os::files;
use crate::rules::pulls;
use crate::workspace::{self, Workspace};

/// The workspace folder for each pull request's cached responses. It is locked during a pass.
const FOLDER: &str = "pulls";
/// The file whose time says when a webhook last reported news.
const NEWS_FILE: &str = "_news";
/// How often the log is checked for work to push.
const TICK: Duration = Duration::from_millis(200);
/// The shortest and the longest pause between two polls of one pull request. Between them, the pause is
/// a tenth of the time since the task last changed.
const POLL_PAUSES: (Duration, Duration) = (Duration::from_secs(15), Duration::from_mins(5));

/// A `Duty` says how much a `PullThread` does.
#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    /// The thread polls the forges, and does what the log asks for.
    Poll,
    /// The thread does only what the log asks for.
    Publish,
    /// The thread only keeps unwanted work from being merged. Until its last pass, it leaves that to an
    /// engine if one is running.
    Withdraw,
}

/// A `PullThread` is a handle to the thread that looks after the pull requests.
pub struct PullThread {
    must_finish: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

/// A `PullWatch` is the state of that thread.
struct PullWatch {
    workspace: Workspace,
    duty: Duty,
    is_last_pass: bool,
    last_visits: HashMap<TaskId, LastVisit>,
    forges: Forges,
    last_news: Option<SystemTime>,
}

/// A `LastVisit` says what a task was like when its pull request was last looked at.
struct LastVisit {
    seq: Option<u64>,
    offer: Result<Option<Offer>>,
    next_poll: Instant,
}

impl PullThread {
    /// Starts the thread. To poll, it returns only after a first pass, so that an engine which runs
    /// until it is idle finds the rounds that are due.
    pub fn start(dir: PathBuf, duty: Duty) -> Self {
        let (must_finish, (ready, started)) =
            (Arc::<AtomicBool>::default(), std::sync::mpsc::channel::<()>());
        let flag = must_finish.clone();
        let thread = thread::spawn(move || {
            let (last_visits, forges) = (HashMap::new(), Forges::default());
            let mut watch = PullWatch {
                workspace: Workspace::open(dir),
                duty,
                is_last_pass: false,
                last_visits,
                forges,
                last_news: None,
            };
            let mut ready = Some(ready).filter(|_| duty == Duty::Poll);
            loop {
                watch.is_last_pass = flag.load(Ordering::Relaxed);
                watch.pass().or_log("follow the pull requests");
                drop(ready.take());
                if watch.is_last_pass {
                    return;
                }
                thread::park_timeout(TICK);
            }
        });
        _ = started.recv();
        Self { must_finish, thread }
    }

    /// Pushes what is left to push, and then ends the thread.
    pub fn finish(self) {
        self.must_finish.store(true, Ordering::Relaxed);
        self.thread.thread().unpark();
        _ = self.thread.join();
    }
}

/// Makes the engine of the workspace in `dir` poll every pull request now.
pub fn hurry(dir: &Path) {
    let file = dir.join(FOLDER).join(NEWS_FILE);
    if dir.join(FOLDER).exists() {
        fs::write(&file, "").cannot("write", &file).or_log("pass on a webhook");
    }
}

/// Does what the log asks for on every pull request, once.
pub fn publish_now(dir: &Path) {
    PullThread::start(dir.into(), Duty::Publish).finish();
}

impl PullWatch {
    fn pass(&mut self) -> Result<()> {
        if !self.workspace.has_log() {
            return Ok(());
        }
        let folder = self.workspace.dir.join(FOLDER);
        let news = files::modified(&folder.join(NEWS_FILE));
        let has_news = std::mem::replace(&mut self.last_news, news) != news;
        let ids: Vec<_> =
            self.workspace.read(|state| Ok(state.pulls().map(|it| it.id.clone()).collect()))?;
        self.last_visits.retain(|id, _| ids.contains(id));
        self.forges.start_pass();
        for id in ids {
            if self.due_visit(&id, has_news)?.is_none() {
                continue;
            }
            workspace::create_dir(&folder)?;
            let _lock = files::lock(&folder).cannot("lock", &folder)?;
            // The process that held the lock may have done what was due.
            if let Some(is_poll) = self.due_visit(&id, has_news)? {
                let cache = folder.join(id.as_str());
                visit::run(&mut self.workspace, &mut self.forges, &id, &cache, is_poll)?;
                self.note_visit(id, is_poll)?;
            }
        }
        Ok(())
    }

    /// Returns `None` if the task's pull request need not be looked at, and else whether to poll it.
    fn due_visit(&mut self, id: &TaskId, has_news: bool) -> Result<Option<bool>> {
        let (task, last) = (self.workspace.task(id)?, self.last_visits.get(id));
        let offer = self.workspace.read(|state| Ok(pulls::offer(state, &task)))?;
        let is_time = last.is_none_or(|it| it.next_poll <= Instant::now());
        let is_poll = self.duty == Duty::Poll && (has_news || is_time);
        let has_changed =
            last.is_none_or(|it| it.seq != task.history.last().copied() || it.offer != offer);
        let pull = task.live_pull();
        let shown = pull.and_then(|pull| Some(&pull.publication()?.offer));
        let has_work = match &offer {
            Ok(Some(offer)) => {
                shown != Some(offer) || pull.is_some_and(|it| it.unanswered.is_some())
            }
            Ok(None) => pulls::may_merge_unwanted(&task),
            Err(_) => true,
        };
        let is_due = match self.duty {
            Duty::Poll | Duty::Publish => is_poll || has_changed && has_work,
            // A failed visit logs a wait, and is repeated only after a pause.
            Duty::Withdraw => {
                pulls::may_merge_unwanted(&task)
                    && (is_time || has_changed && pull.is_some_and(|it| it.wait.is_none()))
                    && (self.is_last_pass || dispatchers::local_slots(&self.workspace).is_none())
            }
        };
        Ok((is_due && recovery::is_on_this_machine(&self.workspace, &task)).then_some(is_poll))
    }

    fn note_visit(&mut self, id: TaskId, was_poll: bool) -> Result<()> {
        let task = self.workspace.task(&id)?;
        let offer = self.workspace.read(|state| Ok(pulls::offer(state, &task)))?;
        let quiet = Duration::from_millis(workspace::now().since(task.updated));
        let pause =
            if was_poll { (quiet / 10).clamp(POLL_PAUSES.0, POLL_PAUSES.1) } else { POLL_PAUSES.0 };
        let seq = task.history.last().copied();
        self.last_visits.insert(id, LastVisit { seq, offer, next_poll: Instant::now() + pause });
        Ok(())
    }
}
