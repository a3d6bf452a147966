//! `head`: how far the log is known to have been acknowledged.
//!
//! It is overwritten in place and never synced, so it may be old, torn or missing. It is never
//! ahead of the durable log.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Folder;
use super::line::Position;
use crate::domain::error::Result;
use crate::os::disk::Open;

pub const FILE: &str = "head";
const BYTES: usize = 192;

#[derive(Serialize, Deserialize)]
pub struct Head {
    #[serde(flatten)]
    pub position: Position,
    /// The log file's stamp after that write. Any other means that something else has touched it.
    pub stamp: u64,
    checksum: u64,
}

impl Head {
    pub fn read(folder: &Folder) -> Option<Self> {
        let bytes = folder.open(FILE).ok()??.read(0, BYTES).ok()?;
        let head: Self = serde_json::from_slice(&bytes).ok()?;
        (head.checksum == checksum(&head.position, head.stamp)).then_some(head)
    }

    pub fn write(folder: &Folder, position: &Position, stamp: u64) -> Result<()> {
        let head = Self { position: position.clone(), stamp, checksum: checksum(position, stamp) };
        folder.try_to("write", FILE, |disk, path| {
            let text = format!("{:1$}\n", serde_json::to_string(&head)?, BYTES - 1);
            disk.open(path, Open::Overwrite)?.write_start(text.as_bytes())
        })
    }
}

fn checksum(Position { seq, offset, hash }: &Position, stamp: u64) -> u64 {
    xxh3_64(format!("{seq} {offset} {hash} {stamp}").as_bytes())
}
