//! This module leases each checkout a range of ports and a name, so that parallel tasks do not
//! collide. It also remembers what has been noticed about how a project's tests use ports.
//!
//! A lease is a record beside the checkout, so it ends when the checkout is removed.

use std::collections::HashSet;
use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use strum::Display;
use xxhash_rust::xxh3::xxh3_64;

use super::WorkDir;
use crate::domain::error::{Error, IoContext, Result};
use crate::os::{files, host};
use crate::workspace::{self, Workspace};

/// The folder under `runs/` that holds the notes.
pub const FOLDER: &str = "ports";
/// The number of ports in one lease.
const COUNT: u16 = 10;
/// The ports of checkouts. Systems choose higher ones for outgoing connections.
const LEASED: Range<u16> = 20_000..30_000;
/// The ports of folders that are used in place, and so have nowhere to keep a record.
const UNLEASED: Range<u16> = 30_000..32_000;
const RECORD: &str = "ports";
/// How long a note holds. The project's tests may have changed after that.
const NOTE_LIFETIME: Duration = Duration::from_hours(24);

/// A `PortNote` is something that has been noticed about a project's tests.
#[derive(Clone, Copy, Debug, PartialEq, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum PortNote {
    /// The tests bind a fixed port, so their runs must take turns.
    Fixed,
    /// The tests expect the project's default port, so they fail if `PORT` is set.
    NeedsDefault,
}

impl PortNote {
    /// Returns true if this was recently noticed about the project in the folder `root`.
    pub fn holds(self, workspace: &Workspace, root: &Path) -> bool {
        let written = files::modified(&self.path(workspace, root));
        written.is_some_and(|time| time.elapsed().unwrap_or_default() < NOTE_LIFETIME)
    }

    pub fn record(self, workspace: &Workspace, root: &Path) -> Result<()> {
        tracing::info!(note = %self, project = %root.display(), "noticed how the tests use ports");
        let path = self.path(workspace, root);
        workspace::create_dir(&workspace.runs_dir().join(FOLDER))?;
        fs::write(&path, root.as_os_str().as_encoded_bytes()).cannot("write", &path)
    }

    fn path(self, workspace: &Workspace, root: &Path) -> PathBuf {
        workspace.runs_dir().join(FOLDER).join(format!("{:016x}.{self}", hash(root)))
    }
}

/// Returns the variables that tell a command of its work directory's ports and name.
pub(super) fn variables(work_dir: &WorkDir, sets_port: bool) -> Result<Vec<(String, String)>> {
    let port = lease(work_dir)?.to_string();
    // Several machines may share one database server.
    let name = format!("nightsmith_{:012x}", hash(&work_dir.root.join(host::name())) >> 16);
    let variables =
        [("NIGHTSMITH_PORT", &port), ("NIGHTSMITH_NAME", &name), ("COMPOSE_PROJECT_NAME", &name)];
    let variables = variables.into_iter().chain(sets_port.then_some(("PORT", &port)));
    Ok(variables.map(|(name, value)| (name.into(), value.clone())).collect())
}

/// Returns the first port of the checkout's lease, if it has one.
pub fn leased(work_dir: &WorkDir) -> Option<u16> {
    read(&work_dir.record_path(RECORD))
}

/// Returns true if a program on this machine is listening on `port`.
pub fn is_taken(port: u16) -> bool {
    let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    bound.is_err_and(|error| error.kind() == std::io::ErrorKind::AddrInUse)
}

/// Returns the first of the work directory's ports. A checkout keeps its ports until another program
/// takes one.
fn lease(work_dir: &WorkDir) -> Result<u16> {
    let is_free = |first: &u16| !(*first..first + COUNT).any(is_taken);
    let none_free = || Error::temporary("no range of ports is free");
    // A checkout is at `<all worktrees>/<store>/<task>/<repository>`.
    let Some(all) = work_dir.origin.as_ref().and(work_dir.root.ancestors().nth(3)) else {
        return ranges(UNLEASED, &work_dir.root).find(is_free).ok_or_else(none_free);
    };
    if let Some(own) = leased(work_dir).filter(|it| LEASED.contains(it) && is_free(it)) {
        return Ok(own);
    }
    let (record, _lock) = (work_dir.record_path(RECORD), files::lock(all).cannot("lock", all)?);
    let folders = files::entries(all).into_iter().flat_map(|store| files::entries(&store));
    let taken: HashSet<_> =
        folders.filter_map(|dir| read(&dir.join(record.file_name()?))).collect();
    let mut untaken = ranges(LEASED, &work_dir.root).filter(|first| !taken.contains(first));
    let first = untaken.find(is_free).ok_or_else(none_free)?;
    fs::write(&record, first.to_string()).cannot("write", &record).map(|()| first)
}

/// Returns the first port of each range in `ports`. The order depends on `root`, so that users who
/// cannot see each other's leases seldom choose the same range.
fn ranges(ports: Range<u16>, root: &Path) -> impl Iterator<Item = u16> {
    let mut firsts: Vec<_> = ports.step_by(COUNT.into()).collect();
    fastrand::Rng::with_seed(hash(root)).shuffle(&mut firsts);
    firsts.into_iter()
}

fn read(record: &Path) -> Option<u16> {
    fs::read_to_string(record).ok()?.parse().ok()
}

fn hash(path: &Path) -> u64 {
    xxh3_64(path.as_os_str().as_encoded_bytes())
}
