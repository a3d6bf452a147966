//! This module repairs a store. It rewrites a damaged log from the lines that survive, and records
//! which blobs are lost.

use std::collections::{BTreeSet, HashSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::file_log::LogTail;
use super::inventory::Inventory;
use super::line::{EventLine, Position};
use super::recoverable::RecoverableLog;
use super::snapshot::Snapshot;
use super::{LOG_FILE, Store, blobs, head, repaired_log};
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::event::DropCause;
use crate::domain::id::TaskId;
use crate::domain::text::Blob;
use crate::rules::decision::DecisionContext;
use crate::rules::maintenance;

/// A repair report says what a repair found and what it changed.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct RepairReport {
    /// What was wrong with the log. Null if it was intact.
    pub damage: Option<String>,
    /// The name of the file in which the damaged log is kept.
    pub original: Option<String>,
    /// The lines that could not be recovered.
    pub lost: Vec<Loss>,
    /// The lines that were kept but could not be verified, because the previous line's hash was
    /// lost.
    pub unchecked: Vec<u64>,
    /// The tasks whose first line was lost. Each has become an untriaged card.
    pub stand_ins: Vec<TaskId>,
    /// The open tasks that were paused because they are known to have lost a line or a blob.
    pub paused: Vec<TaskId>,
    /// The blobs that are missing or damaged.
    pub lost_blobs: Vec<Blob>,
}

/// A loss is a range of consecutive lost lines. `event` and `task` are read from the damaged bytes,
/// and may be wrong.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Loss {
    pub from: u64,
    pub to: u64,
    pub event: Option<String>,
    pub task: Option<String>,
}

impl Store {
    /// Repairs the log and the blobs. No other process may be using the store. If `is_dry_run` is
    /// set, only reports what a repair would do.
    pub fn repair(
        &mut self,
        context: &dyn Fn() -> DecisionContext,
        is_dry_run: bool,
    ) -> Result<RepairReport> {
        let lock = self.file.lock(&context().caller.actor)?;
        let (mut intact_end, mut repair) = (Position::default(), RepairReport::default());
        if let LogTail::Damaged(error) = self.file.read_after(&mut intact_end, &mut drop)? {
            self.folder.open(LOG_FILE)?.ok_or_else(|| error.clone())?;
            repair = self.repair_log(&context(), &intact_end, is_dry_run)?;
            repair.damage = Some(error.message);
        }
        drop(lock);
        if !is_dry_run || repair.damage.is_none() {
            self.repair_blobs(context, &mut repair, is_dry_run)?;
        }
        Ok(repair)
    }

    /// Replaces a damaged log, which is intact up to `intact_end`, and keeps a copy of the
    /// original.
    fn repair_log(
        &mut self,
        context: &DecisionContext,
        intact_end: &Position,
        is_dry_run: bool,
    ) -> Result<RepairReport> {
        let log = self.file.bytes_after(&Position::default())?;
        let original = format!("{LOG_FILE}.damaged-{}", &blobs::reference_to(&log).hash[..12]);
        let keep_original = || {
            self.folder.publish(&original, |file| file.append(&log))?;
            self.folder.try_to("sync", "", |disk, dir| disk.sync_dir(dir))
        };
        let mut repair = RepairReport::default();
        if let Some(mirror) = &self.mirror {
            // The server has the whole log, so the local copy is only truncated. This call checks
            // that the server can be reached.
            mirror.server.read_after(0, 0)?;
            if !is_dry_run {
                keep_original()?;
                self.folder
                    .remove(head::FILE)
                    .and_then(|()| self.file.truncate_after(intact_end))?;
            }
        } else {
            let recoverable = RecoverableLog::of(&log, self.file.acknowledged());
            check_readable(&recoverable)?;
            let store = Snapshot::open(&self.folder, &self.file).state().totals.store;
            let (lines, end) =
                repaired_log::build(&recoverable, store, &original, context, &mut repair)?;
            if !is_dry_run {
                keep_original()?;
                self.folder.publish(LOG_FILE, |file| file.append(&lines))?;
                self.folder.try_to("sync", "", |disk, dir| disk.sync_dir(dir))?;
                self.file.set_head(&end)?;
            }
        }
        if !is_dry_run {
            self.discard_snapshot();
        }
        Ok(RepairReport { original: Some(original), ..repair })
    }

    /// Renames damaged blob files, records the lost blobs in the log, and pauses the affected
    /// tasks.
    fn repair_blobs(
        &mut self,
        context: &dyn Fn() -> DecisionContext,
        repair: &mut RepairReport,
        is_dry_run: bool,
    ) -> Result<()> {
        let mut inventory = Inventory::default();
        self.lines_after(0, &mut |line| inventory.add_line(&line))?;
        for (reference, error) in inventory.unreadable(&self.folder) {
            if error.kind != ErrorKind::Damaged {
                return Err(error);
            }
            let name = blobs::file_name(&reference.blob);
            if !is_dry_run && self.folder.open(&name)?.is_some() {
                self.folder.try_to("move", &name, |disk, path| {
                    disk.rename(path, &path.with_extension("damaged"))
                })?;
            }
            // A mirror downloads the blob again here, in which case it is not lost.
            repair
                .lost_blobs
                .extend(reference.content(&self.folder).err().map(|_| reference.blob.clone()));
        }
        if is_dry_run || repair.lost_blobs.is_empty() {
            return Ok(());
        }
        let lost: HashSet<_> = repair.lost_blobs.iter().map(|blob| blob.hash.clone()).collect();
        let mut tasks = BTreeSet::new();
        self.lines_after(0, &mut |line: EventLine| {
            let Some(record) = line.record else { return };
            let has_lost = record.event.into_blobs().iter().any(|blob| lost.contains(&blob.hash));
            tasks.extend(record.task.filter(|_| has_lost));
        })?;
        let paused = self.transact(context, |decision| {
            maintenance::drop_blobs(decision, &repair.lost_blobs, DropCause::Lost);
            Ok(maintenance::pause_unfinished(decision, &tasks))
        })?;
        repair.paused.extend(paused.answer);
        Ok(())
    }
}

/// Fails if no line survives, or if a required line was written by a later version.
fn check_readable(recoverable: &RecoverableLog) -> Result<()> {
    if recoverable.kept.is_empty() {
        let error = Error::new(ErrorKind::Damaged, "no line of the log can be read");
        return Err(error.hint("restore it from a backup"));
    }
    let Some(line) = recoverable.kept.values().find(|it| it.record.is_none() && !it.optional)
    else {
        return Ok(());
    };
    Err(super::write::from_later_version(line.seq))
}
