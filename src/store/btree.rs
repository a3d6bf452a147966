//! An immutable file of sorted rows, of which a lookup reads a few blocks.
//!
//! A block is a postcard list of keys and values, then a checksum. Leaves come first. Each level
//! above holds, for every block below it, that block's last key and its extent. A trailer of fixed
//! size names the root, and carries a label for the file's owner.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::{io, iter, mem};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::os::disk::DiskFile;
use crate::projections::tables::{Encoded, Layer, Rows};

const BLOCK_BYTES: usize = 4096;
const WRITE_BYTES: usize = 1 << 20;
const TRAILER_BYTES: usize = 256;
const CHECKSUM_BYTES: usize = 8;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Extent {
    offset: u64,
    len: usize,
}

#[derive(Serialize, Deserialize)]
struct Trailer<Label> {
    root: Extent,
    /// The number of levels above the leaves.
    height: u8,
    label: Label,
}

pub struct Tree {
    file: Box<dyn DiskFile>,
    root: Extent,
    height: u8,
    /// The blocks above the leaves that have been read, by offset.
    branches: RefCell<HashMap<u64, Rc<Vec<u8>>>>,
    sound: Cell<bool>,
}

impl Tree {
    pub fn open<Label: DeserializeOwned>(file: Box<dyn DiskFile>) -> Option<(Self, Label)> {
        let offset = file.stat().ok()?.len.checked_sub(TRAILER_BYTES as u64)?;
        let trailer = read_checked(&*file, Extent { offset, len: TRAILER_BYTES })?;
        let Trailer { root, height, label } = postcard::from_bytes(&trailer).ok()?;
        let (branches, sound) = (RefCell::default(), Cell::new(true));
        Some((Self { file, root, height, branches, sound }, label))
    }

    /// The leaf that holds the first key at or after `key`.
    fn leaf(&self, key: &str) -> Option<Vec<u8>> {
        let mut extent = self.root;
        for _ in 0..self.height {
            let cached = self.branches.borrow().get(&extent.offset).cloned();
            let branch = cached.or_else(|| self.block(extent).map(Rc::new))?;
            self.branches.borrow_mut().insert(extent.offset, branch.clone());
            let (_, child) = entries(&branch).find(|(last, _)| *last >= key)?;
            extent = postcard::from_bytes(child).ok()?;
        }
        self.block(extent)
    }

    fn block(&self, extent: Extent) -> Option<Vec<u8>> {
        let block = read_checked(&*self.file, extent);
        self.sound.set(self.sound.get() && block.is_some());
        block
    }
}

impl Layer for Tree {
    fn get(&self, key: &str) -> Option<Vec<u8>> {
        entries(&self.leaf(key)?).find(|(found, _)| *found == key).map(|(_, row)| row.to_vec())
    }

    fn rows_from(&self, key: &str) -> Rows<'_> {
        let mut from = key.to_owned();
        let leaves = iter::from_fn(move || {
            let leaf = self.leaf(&from)?;
            let rows = entries(&leaf).filter(|(key, _)| *key >= from.as_str());
            let rows: Vec<_> = rows.map(|(key, row)| (key.to_owned(), row.to_vec())).collect();
            from = format!("{}\0", rows.last()?.0);
            Some(rows)
        });
        Box::new(leaves.flatten())
    }

    fn is_sound(&self) -> bool {
        self.sound.get()
    }
}

fn entries(mut block: &[u8]) -> impl Iterator<Item = (&str, &[u8])> {
    iter::from_fn(move || {
        let entry;
        (entry, block) = postcard::take_from_bytes(block).ok()?;
        Some(entry)
    })
}

fn read_checked(file: &dyn DiskFile, extent: Extent) -> Option<Vec<u8>> {
    let mut bytes = file.read(extent.offset, extent.len).ok()?;
    let checksum = bytes.split_off(bytes.len().checked_sub(CHECKSUM_BYTES)?);
    (checksum == xxh3_64(&bytes).to_le_bytes()).then_some(bytes)
}

/// Writes sorted rows to an empty file.
pub fn write(
    file: &dyn DiskFile,
    rows: impl Iterator<Item = Encoded>,
    label: impl Serialize,
) -> io::Result<()> {
    let mut writer = Writer { file, written: 0, pending: Vec::new() };
    let (mut blocks, mut height) = (writer.level(rows)?, 0);
    while blocks.len() > 1 {
        let children = blocks.into_iter().map(|(last, extent)| (last, encode(extent)));
        (blocks, height) = (writer.level(children)?, height + 1);
    }
    let root = match blocks.pop() {
        Some((_, root)) => root,
        None => writer.block(&[])?,
    };
    let mut trailer = encode(Trailer { root, height, label });
    assert!(trailer.len() <= TRAILER_BYTES - CHECKSUM_BYTES, "a label is a few positions");
    trailer.resize(TRAILER_BYTES - CHECKSUM_BYTES, 0);
    writer.block(&trailer)?;
    file.append(&writer.pending)
}

fn encode(value: impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(&value).expect("it is plain data")
}

struct Writer<'a> {
    file: &'a dyn DiskFile,
    written: u64,
    pending: Vec<u8>,
}

impl Writer<'_> {
    /// Returns each block's last key and extent.
    fn level(&mut self, rows: impl Iterator<Item = Encoded>) -> io::Result<Vec<(String, Extent)>> {
        let (mut blocks, mut block) = (Vec::new(), Vec::new());
        let mut rows = rows.peekable();
        while let Some((key, row)) = rows.next() {
            block.extend(encode((&key, row.len())));
            block.extend(row);
            if block.len() >= BLOCK_BYTES || rows.peek().is_none() {
                blocks.push((key, self.block(&block)?));
                block.clear();
            }
        }
        Ok(blocks)
    }

    fn block(&mut self, bytes: &[u8]) -> io::Result<Extent> {
        let extent = Extent { offset: self.written, len: bytes.len() + CHECKSUM_BYTES };
        self.written += extent.len as u64;
        self.pending.extend(bytes);
        self.pending.extend(xxh3_64(bytes).to_le_bytes());
        if self.pending.len() >= WRITE_BYTES {
            self.file.append(&mem::take(&mut self.pending))?;
        }
        Ok(extent)
    }
}
