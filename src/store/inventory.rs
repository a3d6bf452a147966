//! Which blobs the log names, and freeing those that are only old transcripts.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::line::{self, Line};
use super::{Folder, Store, blobs};
use crate::domain::error::{Error, Result};
use crate::domain::event::{DropCause, Event};
use crate::domain::id::TaskId;
use crate::domain::text::Blob;

/// The blobs that the lines so far have named, and have not dropped since.
#[derive(Default)]
pub(super) struct Inventory(BTreeMap<String, Naming>);

/// The last line that names a blob.
pub(super) struct Naming {
    pub blob: Blob,
    pub seq: u64,
}

impl Inventory {
    pub fn take(&mut self, line: &Line) {
        if let Some(Event::BlobsDropped { hashes, .. }) = line.record.as_ref().map(|it| &it.event) {
            for hash in hashes {
                self.0.remove(hash);
            }
        }
        for blob in line::blobs(line.bytes()) {
            self.0.insert(blob.hash.clone(), Naming { blob, seq: line.seq });
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Those that cannot be read whole, less any that have been dropped meanwhile.
    pub fn faults(&self, folder: &Folder) -> impl Iterator<Item = (&Naming, Error)> {
        self.0.values().filter_map(|naming| Some((naming, naming.content(folder).err()?)))
    }
}

impl Naming {
    /// Nothing where a later line has dropped it.
    pub fn content(&self, folder: &Folder) -> Result<Option<Vec<u8>>> {
        blobs::get(folder, &self.blob).map(Some).or_else(|error| {
            let is_dropped = blobs::dropped(folder, &self.blob).is_some_and(|it| it.0 > self.seq);
            if is_dropped { Ok(None) } else { Err(error) }
        })
    }
}

/// The blobs that nothing needs, as of the line `seq`.
#[derive(Default)]
pub struct Spare {
    pub seq: u64,
    /// Largest first, so that a full disk has room again soonest.
    pub transcripts: Vec<Blob>,
    /// The hashes of those that were freed before, and whose files are still here.
    pub remnants: Vec<String>,
}

impl Store {
    /// A blob is named after its content, so the same one may also be a prompt, or a recent task's transcript.
    pub fn spare_blobs(&self, old: &HashSet<TaskId>) -> Result<Spare> {
        let (mut transcripts, mut needed) = (BTreeMap::new(), HashSet::new());
        let (mut freed, mut seq) = (BTreeSet::new(), 0);
        self.lines_after(0, &mut |mut line| {
            seq = line.seq;
            let mut named = line::blobs(line.bytes());
            for blob in &named {
                freed.remove(&blob.hash);
            }
            match line.record.take().map(|record| (record.task, record.event)) {
                Some((_, Event::BlobsDropped { hashes, cause })) => {
                    for hash in hashes {
                        transcripts.remove(&hash);
                        // One that was lost may have been put back by hand.
                        freed.extend((cause == DropCause::Freed).then_some(hash));
                    }
                }
                Some((Some(task), mut event)) if !named.is_empty() && old.contains(&task) => {
                    let printed = event.take_transcripts().into_iter();
                    transcripts.extend(printed.map(|blob| (blob.hash.clone(), blob)));
                    named = event.into_blobs();
                }
                _ => {}
            }
            needed.extend(named.into_iter().map(|blob| blob.hash));
        })?;
        let mut transcripts: Vec<_> =
            transcripts.into_values().filter(|blob| !needed.contains(&blob.hash)).collect();
        transcripts.sort_by_key(|blob| !blob.bytes);
        let mut remnants = self.folder.list(blobs::FOLDER)?;
        remnants.retain(|name| freed.contains(name));
        Ok(Spare { seq, transcripts, remnants })
    }

    /// Removes blobs that the log has dropped, unless a line after `seq` names them again.
    pub fn remove_blobs(&self, holder: &str, mut hashes: Vec<String>, seq: u64) -> Result<()> {
        let (mut position, _) = self.file.last_where(|label| label.seq <= seq)?;
        let mut keep_named = |line: Line| {
            for blob in line::blobs(line.bytes()) {
                hashes.retain(|hash| *hash != blob.hash);
            }
        };
        self.file.read_after(&mut position, &mut keep_named)?;
        let lock = self.file.lock(holder)?;
        self.mirror.iter().try_for_each(|mirror| mirror.fetch(Some(&lock)))?;
        self.file.read_after(&mut position, &mut keep_named)?.unless_damaged()?;
        for hash in &hashes {
            self.folder.remove(&format!("{}/{hash}", blobs::FOLDER))?;
        }
        drop(lock);
        self.server().map_or(Ok(()), |server| server.remove_blobs(&hashes))
    }
}
