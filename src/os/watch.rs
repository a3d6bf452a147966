//! Hints that a folder has changed. They can be lost, so whoever waits for one also polls.

use std::path::Path;
use std::time::Duration;

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

/// Watches until dropped.
pub struct Watch {
    watcher: Option<RecommendedWatcher>,
}

impl Watch {
    /// How often to look where a watch is not active.
    pub const POLL: Duration = Duration::from_millis(200);

    /// Calls `wake`, on another thread, when an entry of `dir` for which `matters` holds changes.
    pub fn new(dir: &Path, matters: fn(&Path) -> bool, wake: impl Fn() + Send + 'static) -> Self {
        let handler = move |event: notify::Result<Event>| {
            if event.map_or(true, |event| {
                event.need_rescan() || event.paths.iter().any(|path| matters(path))
            }) {
                wake();
            }
        };
        // Unless it is told otherwise, the kernel reports every reader's opening of a file too.
        let kinds =
            Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let watcher = RecommendedWatcher::new(handler, kinds).and_then(|mut watcher| {
            watcher.watch(dir, RecursiveMode::NonRecursive).map(|()| watcher)
        });
        Self { watcher: watcher.ok() }
    }

    /// False where the system has run out of watches, and polling is all there is.
    pub fn is_active(&self) -> bool {
        self.watcher.is_some()
    }
}
