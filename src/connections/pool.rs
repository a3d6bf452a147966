//! This module keeps a follower running for each connection in the config, as the config changes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::pulls::{Duty, PullThread};
use crate::domain::error::{ErrorKind, Result};
use crate::domain::time::Time;
use crate::engine::follow::registry::{self, RegisteredFollower};
use crate::engine::follow::thread::FollowerThread;
use crate::engine::follow::{cursor, failure};
use crate::formats::connections::ConnectionEntry;
use crate::workspace::{self, Workspace};

/// How often the config is checked for changes.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// A `Listen` function starts the listener for an entry. Its last argument is the listener key.
pub type Listen = fn(&Workspace, &ConnectionEntry, String);

/// A `FollowerPool` is a handle to the thread that starts and stops the connections' followers.
pub struct FollowerPool {
    finish: Sender<()>,
    thread: JoinHandle<()>,
}

/// A `ConfigWatch` is the state of the pool's thread.
struct ConfigWatch {
    workspace: Workspace,
    /// The function that starts listeners, which only an engine has. Only an engine's config errors
    /// are recorded for `status`, because another process may merely lack a variable.
    listen: Option<Listen>,
    /// The keys of the listeners that have been started.
    listener_keys: BTreeSet<String>,
    started: Time,
    warn: fn(String),
    /// The connections by name. A connection with an invalid config has no follower, but keeps its
    /// position in the log.
    running: BTreeMap<String, (ConnectionEntry, Option<FollowerThread>)>,
    /// The end of the log at the previous poll. A connection added since then starts from there.
    head: Option<u64>,
    /// The connections that were registered but absent from the config at the previous poll.
    missing: Vec<String>,
    /// The subject and start time of each problem that has been warned about.
    warned: BTreeSet<(String, Option<Time>)>,
}

impl FollowerPool {
    /// Starts the pool. Every event logged after this returns will be delivered, by this process or
    /// by another.
    pub fn start(dir: PathBuf, listen: Option<Listen>, warn: fn(String)) -> Self {
        let ((finish, finishing), (ready, started)) = (mpsc::channel(), mpsc::channel::<()>());
        let thread = thread::spawn(move || {
            let missing = cursor::connection_names(&dir);
            let workspace = Workspace::open(dir);
            let mut watch = ConfigWatch {
                workspace,
                listen,
                listener_keys: BTreeSet::new(),
                started: workspace::now(),
                warn,
                running: BTreeMap::new(),
                head: None,
                missing,
                warned: BTreeSet::new(),
            };
            watch.poll();
            let duty = if listen.is_some() { Duty::Poll } else { Duty::Publish };
            let pulls = PullThread::start(watch.workspace.dir.clone(), duty);
            drop(ready);
            while finishing.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                watch.poll();
                watch.report_failures();
            }
            // A plugin may ask for a pull request as it finishes.
            watch.finish();
            pulls.finish();
        });
        _ = started.recv();
        Self { finish, thread }
    }

    /// Asks each connection to deliver what it can and then stop. Does not wait for that.
    pub fn finish(&self) {
        _ = self.finish.send(());
    }

    pub fn has_finished(&self) -> bool {
        self.thread.is_finished()
    }
}

impl ConfigWatch {
    fn poll(&mut self) {
        // The dispatcher already reports errors in the config and in the store.
        if let Err(error) = self.update()
            && error.kind == ErrorKind::Failed
        {
            self.warn_once(error.to_string(), None, error.to_string());
        }
    }

    fn update(&mut self) -> Result<()> {
        let head = self.workspace.store.read(|state| Ok(state.seq))?;
        let (entries, dir) = (super::entries(&self.workspace)?, self.workspace.dir.clone());
        self.running.retain(|_, (entry, _)| entries.contains(entry));
        let is_running = |entry: &&ConnectionEntry| {
            self.running.get(&entry.name).is_some_and(|(_, thread)| thread.is_some())
        };
        let new: Vec<_> = entries
            .iter()
            .filter(|entry| !is_running(entry))
            .map(|entry| (entry, super::follower(&self.workspace, entry)))
            .collect();
        if !new.is_empty() {
            let is_invalid =
                |entry| new.iter().any(|(other, follower)| *other == entry && follower.is_err());
            let members: Vec<_> = entries
                .iter()
                .map(|it| RegisteredFollower {
                    name: &it.name,
                    fingerprint: (!is_invalid(it)).then(|| it.fingerprint()),
                })
                .collect();
            registry::register(&self.workspace, &members, self.head.unwrap_or(head))?;
        }
        for (entry, follower) in new {
            if self.listen.is_some() {
                failure::record_setup_failure(&dir, &entry.name, follower.as_ref().err());
            } else if let Err(error) = &follower {
                self.warn_once(error.to_string(), None, format!("{} is off: {error}", entry.name));
            }
            let thread =
                follower.ok().map(|follower| FollowerThread::start(dir.clone(), vec![follower]));
            if let Some((listen, listener_key)) = self.listen.zip(super::listener_key(entry))
                && self.listener_keys.insert(listener_key.clone())
            {
                listen(&self.workspace, entry, listener_key);
            }
            self.running.insert(entry.name.clone(), (entry.clone(), thread));
        }
        self.head = Some(head);
        self.unregister_missing(&entries);
        if self.listen.is_some() && self.running.values().any(|(_, thread)| thread.is_none()) {
            self.report_failures();
        }
        Ok(())
    }

    /// Unregisters the connections that have been absent from the config for two polls in a row. A
    /// single poll may have read the config while it was half saved.
    fn unregister_missing(&mut self, entries: &[ConnectionEntry]) {
        let mut missing = cursor::connection_names(&self.workspace.dir);
        missing.retain(|name| entries.iter().all(|entry| entry.name != *name));
        for name in missing.iter().filter(|name| self.missing.contains(name)) {
            registry::unregister(&self.workspace, name);
        }
        self.missing = missing;
    }

    fn report_failures(&mut self) {
        for status in failure::connection_statuses(&self.workspace.dir) {
            let should_warn = self.listen.is_some()
                || status.retry_at.is_some()
                || status.since >= Some(self.started);
            let Some(error) = status.error.filter(|_| should_warn) else { continue };
            let retry_note = if status.retry_at.is_some() {
                " (it is tried again, by this or the next engine)"
            } else {
                ""
            };
            self.warn_once(
                status.name.clone(),
                status.since,
                format!("{}: {error}{retry_note}", status.name),
            );
        }
    }

    fn warn_once(&mut self, subject: String, since: Option<Time>, warning: String) {
        if self.warned.insert((subject, since)) {
            (self.warn)(warning);
        }
    }

    fn finish(mut self) {
        let all = || self.running.values().filter_map(|(_, thread)| thread.as_ref());
        all().for_each(FollowerThread::finish);
        all().for_each(|thread| _ = thread.ends_within(Duration::MAX));
        self.report_failures();
    }
}
