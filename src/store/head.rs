//! `head`: how far the log is known to have been acknowledged.
//!
//! It is overwritten in place and never synced, so it may be old, torn or missing. It is never
//! ahead of the log: a mirror's, whose lines are not synced, is void once the system has restarted.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Folder;
use super::line::Position;
use crate::domain::error::Result;
use crate::os::disk::Open;
use crate::os::process;

pub const FILE: &str = "head";
const BYTES: usize = 192;

static BOOT: LazyLock<String> = LazyLock::new(process::boot_id);

#[derive(Serialize, Deserialize)]
pub struct Head {
    #[serde(flatten)]
    pub position: Position,
    /// The log file's stamp after that write. Any other means that something else has touched it.
    pub stamp: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    mirror: bool,
    checksum: u64,
}

impl Head {
    pub fn read(folder: &Folder) -> Option<Self> {
        let bytes = folder.open(FILE).ok()??.read(0, BYTES).ok()?;
        let head: Self = serde_json::from_slice(&bytes).ok()?;
        (head.checksum == head.checksum()).then_some(head)
    }

    pub fn write(folder: &Folder, position: &Position, stamp: u64) -> Result<()> {
        let (position, mirror) = (position.clone(), folder.is_mirror());
        let mut head = Self { position, stamp, mirror, checksum: 0 };
        head.checksum = head.checksum();
        folder.try_to("write", FILE, |disk, path| {
            let text = format!("{:1$}\n", serde_json::to_string(&head)?, BYTES - 1);
            disk.open(path, Open::Overwrite)?.write_start(text.as_bytes())
        })
    }

    fn checksum(&self) -> u64 {
        let (Position { seq, offset, hash }, stamp) = (&self.position, self.stamp);
        let boot = if self.mirror { BOOT.as_str() } else { "" };
        xxh3_64(format!("{seq} {offset} {hash} {stamp}{boot}").as_bytes())
    }
}
