//! Checking a store from its first line, and remaking what is derived from it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::line::Position;
use super::log::Rest;
use super::snapshot::Snapshot;
use super::{Store, blobs, sentinels};
use crate::domain::error::{Error, ErrorKind, Result};
use crate::projections::state::State;
use crate::rules::decision::Occasion;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Audit {
    pub events: u64,
    pub blobs: usize,
    /// That of the last line, which vouches for all before it.
    pub hash: String,
    /// The last event that the snapshot covers.
    pub snapshot_seq: u64,
    /// Whether the log ends in an unacknowledged write, which the next writer will cut.
    pub torn_tail: bool,
}

impl Store {
    /// Checks the chain, every blob, and the snapshot against a replay.
    pub fn verify(&mut self) -> Result<Audit> {
        let snapshot = Snapshot::open(&self.folder, &self.file);
        let (mut replayed, mut position) = (State::default(), Position::default());
        let (mut named, mut agrees) = (BTreeMap::new(), true);
        let mut check = |line: super::Line| {
            line.apply(&mut replayed);
            if line.seq == snapshot.seq() {
                let mut stored = snapshot.state();
                agrees = stored.flatten(0).eq(replayed.flatten(0)) && stored.is_sound();
            }
            for blob in line.record.map(|record| record.event.into_blobs()).unwrap_or_default() {
                named.entry(blob.hash.clone()).or_insert((blob, line.seq));
            }
        };
        let mut rest = self.log.read_after(&mut position, &mut check)?;
        if !matches!(rest, Rest::Nothing) {
            let _lock = self.file.lock("verify")?;
            rest = self.log.read_after(&mut position, &mut check)?;
        }
        // Without a snapshot to hide it, every command meets the damage.
        let rest = rest.unless_damaged().inspect_err(|_| self.start_over())?;
        for (blob, seq) in named.values() {
            blobs::get(&self.folder, blob).map_err(|error| error.about(format!("line {seq}")))?;
        }
        if !agrees {
            let message = format!("the snapshot differs from a replay to line {}", snapshot.seq());
            return Err(Error::new(ErrorKind::Damaged, message).hint("run `nightsmith rebuild`"));
        }
        Ok(Audit {
            events: position.seq,
            blobs: named.len(),
            hash: position.hash,
            snapshot_seq: snapshot.seq(),
            torn_tail: matches!(rest, Rest::Torn),
        })
    }

    /// Remakes the snapshot, `head` and the sentinels from the log. Returns the number of events.
    pub fn rebuild(&mut self, occasion: &Occasion) -> Result<u64> {
        // The long part comes before the lock, so that writers are not held up.
        (self.snapshot, self.state) = (Snapshot::default(), State::default());
        self.position = Some(Position::default());
        self.catch_up()?;
        let _lock = self.file.lock(&occasion.caller.actor)?;
        self.make_writable(occasion)?;
        let end = self.position.clone().unwrap_or_default();
        self.snapshot.save(&self.folder, &mut self.state, &end)?;
        self.file.set_head(&end)?;
        sentinels::match_log(&self.folder, &self.state)?;
        Ok(end.seq)
    }
}
