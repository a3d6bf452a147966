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
    /// The main one, then the recent one, each with the position that it covers.
    layers: Vec<(Rc<Tree>, Position)>,
}

impl Snapshot {
    /// Leaves out whatever does not match this program and this log.
    pub fn open(folder: &Folder, log: &FileLog) -> Self {
        let mut snapshot = Self::default();
        for name in [FILE, RECENT_FILE] {
            let opened = folder.open(name).ok().flatten().and_then(Tree::open::<Label>);
            let Some((tree, label)) = opened else { break };
            if label.projections != projections::VERSION
                || label.after != snapshot.position()
                || log.passes_through(&label.through) != Ok(true)
            {
                break;
            }
            snapshot.layers.push((Rc::new(tree), label.through));
        }
        snapshot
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
        let main = self.layers.first().map(|(_, position)| position);
        let main = main.filter(|main| {
            through.seq - main.seq <= limits::RECENT_EVENTS
                && state.changed_rows() <= limits::RECENT_ROWS
        });
        let label = Label {
            projections: projections::VERSION.into(),
            after: main.cloned().unwrap_or_default(),
            through: through.clone(),
        };
        folder.publish(if main.is_some() { RECENT_FILE } else { FILE }, |file| {
            btree::write(file, state.flatten(usize::from(main.is_some())), label)?;
            if state.is_sound() { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
        })?;
        if main.is_some() { Ok(()) } else { folder.remove(RECENT_FILE) }
    }
}
