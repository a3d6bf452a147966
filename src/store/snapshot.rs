//! The projections on disk: `snapshot`, and a small `snapshot.recent` with what changed since.
//!
//! The second spares a large store from being rewritten every few dozen events.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Folder;
use super::btree::{self, Tree};
use super::file_log::{FileLog, Lock};
use super::line::Position;
use crate::domain::error::Result;
use crate::domain::limits;
use crate::os::disk::Open;
use crate::projections::state::State;
use crate::projections::tables::Layer;
use crate::projections::{self};

pub const FILE: &str = "snapshot";
const LOCK_FILE: &str = "snapshot.lock";
const RECENT_FILE: &str = "snapshot.recent";

#[derive(Serialize, Deserialize)]
struct Label {
    projections: String,
    /// The file holds what the lines from `after` to `through` changed.
    after: Position,
    through: Position,
}

#[derive(Default)]
pub struct Snapshot {
    /// Oldest first, each with the position that it covers.
    layers: Vec<(Rc<Tree>, Position)>,
}

impl Snapshot {
    /// Leaves out whatever does not match this program and this log.
    pub fn open(folder: &Folder, log: &FileLog) -> Self {
        let mut snapshot = Self::default();
        let _ = snapshot.add(folder, log, FILE) && snapshot.add(folder, log, RECENT_FILE);
        snapshot
    }

    /// Lays the file `name` on top, if it goes on from here in this log and is this program's.
    pub fn add(&mut self, folder: &Folder, log: &FileLog, name: &str) -> bool {
        let opened = folder.open(name).ok().flatten().and_then(Tree::open::<Label>);
        let fitting = opened.filter(|(_, label)| {
            label.projections == projections::VERSION
                && label.after == self.position()
                && log.passes_through(&label.through) == Ok(true)
        });
        fitting.map(|(tree, label)| self.layers.push((Rc::new(tree), label.through))).is_some()
    }

    /// The right to save one. It is apart from the log's, so that no writer waits for a snapshot.
    pub fn lock(folder: &Folder, wait: Duration) -> Result<Option<Lock>> {
        folder.try_to("lock", LOCK_FILE, |disk, path| {
            let file = disk.open(path, Open::Overwrite)?;
            Ok(file.lock(wait)?.then_some(file))
        })
    }

    pub fn forget_after(&mut self, seq: u64) {
        self.layers.retain(|(_, position)| position.seq <= seq);
    }

    pub fn remove(folder: &Folder) -> Result<()> {
        folder.remove(RECENT_FILE).and_then(|()| folder.remove(FILE))
    }

    pub fn position(&self) -> Position {
        self.layers.last().map(|(_, position)| position.clone()).unwrap_or_default()
    }

    pub fn seq(&self) -> u64 {
        self.layers.last().map_or(0, |(_, position)| position.seq)
    }

    pub fn state(&self) -> State {
        let layers = self.layers.iter().rev().map(|(tree, _)| tree.clone() as Rc<dyn Layer>);
        State::over(layers.collect(), self.seq())
    }

    /// Stores `state`, which lies over this snapshot and has followed the log to `through`.
    pub fn save(&self, folder: &Folder, state: &mut State, through: &Position) -> Result<()> {
        let is_recent = self.layers.first().is_some_and(|(_, main)| {
            through.seq - main.seq <= limits::RECENT_EVENTS
                && state.changed_rows() <= limits::RECENT_ROWS
        });
        if is_recent {
            return self.write(folder, RECENT_FILE, 1, state, through);
        }
        self.write(folder, FILE, 0, state, through).and_then(|()| folder.remove(RECENT_FILE))
    }

    /// The same, as a further layer.
    pub fn save_over(
        &self,
        folder: &Folder,
        name: &str,
        state: &mut State,
        through: &Position,
    ) -> Result<()> {
        self.write(folder, name, self.layers.len(), state, through)
    }

    /// The file is to lie over the oldest `kept` layers.
    fn write(
        &self,
        folder: &Folder,
        name: &str,
        kept: usize,
        state: &mut State,
        through: &Position,
    ) -> Result<()> {
        let label = Label {
            projections: projections::VERSION.into(),
            after: self.layers[..kept].last().map(|(_, end)| end.clone()).unwrap_or_default(),
            through: through.clone(),
        };
        folder.publish(name, |file| {
            btree::write(file, state.flatten(kept), label)?;
            if state.is_sound() { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
        })
    }
}
