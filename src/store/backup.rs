//! Copying a store that others are writing to.

use std::path::Path;

use super::inventory::Naming;
use super::line::{self, Line};
use super::{Audit, Folder, Store, blobs};
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::limits;

impl Store {
    /// Brings the store in `dir` up to this one, and verifies it. Cut short, it is still a sound, older copy.
    pub fn back_up(&self, holder: &str, dir: &Path) -> Result<Audit> {
        self.refresh()?;
        let folder = Folder { disk: self.folder.disk.clone(), dir: dir.into(), server: None };
        let mut copy = Self::in_folder(folder);
        let lock = copy.file.lock(holder)?;
        let (mut copied, mut until) = (copy.file.sound_end()?, self.file.end()?.seq);
        if !self.file.passes_through(&copied)? {
            let message = format!("{} holds another log than this one's", dir.display());
            return Err(Error::refused(message).hint("name a new folder"));
        }
        loop {
            let (mut page, mut end) = (Vec::new(), copied.clone());
            let last = copied.seq + limits::PAGE_LINES;
            self.file
                .read_between(&mut end, last, &mut |line| page.push(line))?
                .unless_damaged()?;
            // An empty append creates the log: blobs without one would read as a store that has lost it.
            copy.file.append(&copied, b"", &copied)?;
            if !self.copy_blobs(&page, &copy.folder)? {
                // The copy must reach the line that dropped it.
                until = self.file.end()?.seq;
            }
            let lines: Vec<_> = page.iter().flat_map(|line| [line.bytes(), b"\n"]).collect();
            copy.file.append(&copied, &lines.concat(), &end)?;
            copied = end;
            if copied.seq >= until || page.is_empty() {
                break;
            }
        }
        drop(lock);
        copy.verify().map_err(|error| match error.kind {
            ErrorKind::Damaged => error.hint("this backup has been damaged: name a new folder"),
            _ => error,
        })
    }

    /// False where one has been dropped.
    fn copy_blobs(&self, lines: &[Line], to: &Folder) -> Result<bool> {
        let mut has_all = true;
        for line in lines {
            for blob in line::blobs(line.bytes()) {
                match (Naming { blob, seq: line.seq }).content(&self.folder)? {
                    Some(content) => blobs::put(to, &[content])?,
                    None => has_all = false,
                }
            }
        }
        Ok(has_all)
    }
}
