//! This module computes the state as it was at an earlier line of the log.
//!
//! The first query about a line before the snapshot replays the log, and saves a layer in `past/`
//! for each segment of it. Later queries stack those layers, and replay only part of one segment.

use super::snapshot::Snapshot;
use super::{Store, apply_to};
use crate::domain::error::{OrLog, Result};
use crate::domain::limits;
use crate::projections::state::State;

const FOLDER: &str = "past";
/// A segment is at least `1 / GROWTH` of the log before it. With segments of a fixed size, a long
/// log would need too many open files.
const GROWTH: u64 = 64;

impl Store {
    /// Returns the state just after the transaction that contains line `seq`.
    pub fn state_at(&mut self, seq: u64) -> Result<State> {
        self.refresh()?;
        let mut snapshot = Snapshot::open(&self.folder, &self.file);
        snapshot.drop_layers_after(seq);
        if snapshot.seq() == 0 {
            snapshot = self.past_layers(seq);
        }
        loop {
            let mut state = snapshot.state();
            self.lines_between(snapshot.seq(), seq, &mut apply_to(&mut state))?;
            if state.is_intact() {
                return Ok(state);
            }
            self.remove_past_layers().or_log("remove the damaged layers of past states");
            snapshot = Snapshot::default();
        }
    }

    /// Deletes the saved layers.
    pub(super) fn remove_past_layers(&self) -> Result<()> {
        let names = self.folder.list(FOLDER)?;
        names.iter().try_for_each(|name| self.folder.remove(&format!("{FOLDER}/{name}")))
    }

    /// Returns the layers up to line `seq`, saving any that are missing. Layers only save time, so
    /// this stops at the first one that can be neither opened nor saved.
    fn past_layers(&self, seq: u64) -> Snapshot {
        let mut past = Snapshot::default();
        loop {
            let (name, start) = (format!("{FOLDER}/{}", past.seq()), past.seq());
            let end = start + limits::HISTORY_LAYER_EVENTS.max(start / GROWTH);
            let add = |past: &mut Snapshot| past.add(&self.folder, &self.file, &name);
            let save = |past: &Snapshot| {
                self.save_segment(past, &name, end).ok_or_log("save a past state").is_some()
            };
            if end > seq || !(add(&mut past) || save(&past) && add(&mut past)) {
                past.drop_layers_after(seq);
                return past;
            }
        }
    }

    /// Saves the layer from the end of `past` to line `end`. Does nothing if the log is shorter.
    fn save_segment(&self, past: &Snapshot, name: &str, end: u64) -> Result<()> {
        let (mut state, mut position) = (past.state(), past.position());
        self.file.read_between(&mut position, end, &mut apply_to(&mut state))?;
        if position.seq >= end
            && let Some(_lock) = Snapshot::lock(&self.folder, limits::LOCK_TIMEOUT)?
        {
            self.folder.try_to("create", FOLDER, |disk, path| disk.create_dir(path))?;
            past.save_as_new_layer(&self.folder, name, &mut state, &position)?;
        }
        Ok(())
    }
}
