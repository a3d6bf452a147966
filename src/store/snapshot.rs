//! This module saves and loads the snapshot, which caches the state on disk.
//!
//! The file `snapshot` has the whole state at some line, and the small file `snapshot.recent` has
//! the changes since then. The second file saves a large store from rewriting the first every few
//! dozen events.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::StoreDir;
use super::btree::{self, BTree};
use super::file_log::{FileLog, Lock};
use super::line::Position;
use crate::domain::error::{OrLog, Result};
use crate::domain::limits;
use crate::os::disk::Open;
use crate::projections::state::State;
use crate::projections::tables::Layer;
use crate::projections::{self};

pub const FILE: &str = "snapshot";
const LOCK_FILE: &str = "snapshot.lock";
const RECENT_FILE: &str = "snapshot.recent";

/// A `SnapshotLabel` says which program and which part of the log a snapshot file was made from.
#[derive(Serialize, Deserialize)]
struct SnapshotLabel {
    /// The version of the projections that made the file.
    projections: String,
    /// The start of the lines whose changes the file contains. `through` is their end.
    after: Position,
    through: Position,
}

/// A `Snapshot` is a stack of B-tree files, each with the changes since the one below it.
#[derive(Default)]
pub struct Snapshot {
    /// The layers, oldest first, each with the position up to which it covers the log.
    layers: Vec<(Rc<BTree>, Position)>,
}

impl Snapshot {
    /// Opens the snapshot. Ignores any file that does not match this program and this log.
    pub fn open(folder: &StoreDir, log: &FileLog) -> Self {
        let mut snapshot = Self::default();
        if snapshot.add(folder, log, FILE) {
            snapshot.add(folder, log, RECENT_FILE);
        }
        snapshot
    }

    /// Adds the file `name` as the top layer, and returns true, if it continues from this
    /// snapshot's position, matches the log, and was made by this version of the projections.
    pub fn add(&mut self, folder: &StoreDir, log: &FileLog, name: &str) -> bool {
        let file = folder.open(name).ok_or_log("open the snapshot").flatten();
        let opened = file.and_then(BTree::open::<SnapshotLabel>);
        let fitting = opened.filter(|(_, label)| {
            label.projections == projections::VERSION
                && label.after == self.position()
                && log.contains_position(&label.through) == Ok(true)
        });
        fitting.map(|(tree, label)| self.layers.push((Rc::new(tree), label.through))).is_some()
    }

    /// Takes the lock for saving a snapshot, or returns `None` if it is not free within `wait`.
    /// This lock is separate from the log's, so that no writer waits for a snapshot to be saved.
    pub fn lock(folder: &StoreDir, wait: Duration) -> Result<Option<Lock>> {
        folder.try_to("lock", LOCK_FILE, |disk, path| {
            let file = disk.open(path, Open::Overwrite)?;
            Ok(file.lock(wait)?.then_some(file))
        })
    }

    /// Drops the layers that cover any line after `seq`. Their files stay.
    pub fn drop_layers_after(&mut self, seq: u64) {
        self.layers.retain(|(_, position)| position.seq <= seq);
    }

    pub fn remove(folder: &StoreDir) -> Result<()> {
        folder.remove(RECENT_FILE).and_then(|()| folder.remove(FILE))
    }

    /// Returns the position up to which the snapshot covers the log.
    pub fn position(&self) -> Position {
        self.layers.last().map(|(_, position)| position.clone()).unwrap_or_default()
    }

    pub fn seq(&self) -> u64 {
        self.layers.last().map_or(0, |(_, position)| position.seq)
    }

    /// Returns the state at the snapshot's position.
    pub fn state(&self) -> State {
        let layers = self.layers.iter().rev().map(|(tree, _)| tree.clone() as Rc<dyn Layer>);
        State::from_layers(layers.collect(), self.seq())
    }

    /// Saves `state`, which must be based on this snapshot and reflect the log up to `through`.
    /// Rewrites only `snapshot.recent` if little has changed since `snapshot` was written.
    pub fn save(&self, folder: &StoreDir, state: &mut State, through: &Position) -> Result<()> {
        let fits_in_recent_file = self.layers.first().is_some_and(|(_, main)| {
            through.seq - main.seq <= limits::RECENT_EVENTS
                && state.changed_rows() <= limits::RECENT_ROWS
        });
        if fits_in_recent_file {
            return self.write(folder, RECENT_FILE, 1, state, through);
        }
        self.write(folder, FILE, 0, state, through).and_then(|()| folder.remove(RECENT_FILE))
    }

    /// Like [`Self::save`], but writes the file `name` as an additional layer on top of all the
    /// others.
    pub fn save_as_new_layer(
        &self,
        folder: &StoreDir,
        name: &str,
        state: &mut State,
        through: &Position,
    ) -> Result<()> {
        self.write(folder, name, self.layers.len(), state, through)
    }

    /// Writes a file with everything in `state` that is not in the oldest `kept` layers.
    fn write(
        &self,
        folder: &StoreDir,
        name: &str,
        kept: usize,
        state: &mut State,
        through: &Position,
    ) -> Result<()> {
        let label = SnapshotLabel {
            projections: projections::VERSION.into(),
            after: self.layers[..kept].last().map(|(_, end)| end.clone()).unwrap_or_default(),
            through: through.clone(),
        };
        folder.publish(name, |file| {
            btree::write(file, state.flatten(kept), label)?;
            // Rows that were read from a damaged layer must not reach the new file.
            if state.is_intact() { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
        })
    }
}
