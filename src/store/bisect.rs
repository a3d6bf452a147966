//! Finding a line without an index: the file is in the order of the lines' numbers and times.

use std::io;

use serde::Deserialize;

use crate::domain::limits;
use crate::domain::time::Time;
use crate::os::disk::DiskFile;

/// As much of a line as it takes to place it.
#[derive(Deserialize)]
pub struct Label {
    pub seq: u64,
    pub ts: Time,
}

pub struct Found {
    pub label: Label,
    /// Without the newline.
    pub bytes: Vec<u8>,
    /// The offset after that.
    pub end: u64,
}

/// The last line at or after the offset `from` for which `is_early` holds.
pub fn last_where(
    file: &dyn DiskFile,
    from: u64,
    is_early: impl Fn(&Label) -> bool,
) -> io::Result<Option<Found>> {
    // Any better line starts in `low..high`.
    let (mut low, mut high, mut best) = (from, file.stat()?.len, None);
    while low < high {
        let middle = low.midpoint(high);
        match first_line_from(file, middle)?.filter(|found| is_early(&found.label)) {
            Some(found) => (low, best) = (found.end, Some(found)),
            None => high = middle,
        }
    }
    Ok(best)
}

/// The first whole line that starts at or after `offset`.
fn first_line_from(file: &dyn DiskFile, offset: u64) -> io::Result<Option<Found>> {
    let from = offset.saturating_sub(1);
    let bytes = file.read(from, 2 * limits::LINE_BYTES + 1)?;
    let mut newlines = memchr::memchr_iter(b'\n', &bytes);
    let start = if offset == 0 { Some(0) } else { newlines.next().map(|newline| newline + 1) };
    Ok(start.zip(newlines.next()).and_then(|(start, end)| {
        let label = serde_json::from_slice(&bytes[start..end]).ok()?;
        Some(Found { label, bytes: bytes[start..end].to_vec(), end: from + end as u64 + 1 })
    }))
}
