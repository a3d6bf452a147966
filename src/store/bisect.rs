//! Finding a line without an index: the file is in the order of the lines' numbers and times.

use std::io;

use serde::Deserialize;

use crate::domain::limits;
use crate::domain::time::Time;
use crate::os::disk::DiskFile;

/// After these, a log of very uneven lines is bisected.
const GUESSES: u32 = 8;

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

/// The line `seq`. Lines are much of a size, so each that is seen says about where it must be.
/// `near` is the number of an earlier one, and the offset after that.
pub fn numbered(
    file: &dyn DiskFile,
    seq: u64,
    mut near: Option<(u64, u64)>,
) -> io::Result<Option<Found>> {
    let (mut low, mut high) = (near.map_or(0, |(_, end)| end), file.stat()?.len);
    let mut guesses = 0..GUESSES;
    while low < high {
        let guess = |(seen, end): (u64, u64)| {
            (end + end / seen.max(1) * seq).saturating_sub(end / seen.max(1) * (seen + 1))
        };
        let guess = guesses.next().and(near).map(guess);
        let middle = guess.map_or(low.midpoint(high), |guess| guess.clamp(low, high - 1));
        let found = first_line_from(file, middle)?;
        near = found.as_ref().map(|found| (found.label.seq, found.end));
        match found {
            Some(found) if found.label.seq == seq => return Ok(Some(found)),
            Some(found) if found.label.seq < seq => low = found.end,
            _ => high = middle,
        }
    }
    Ok(None)
}

/// The last line for which `is_early` holds.
pub fn last_where(
    file: &dyn DiskFile,
    is_early: impl Fn(&Label) -> bool,
) -> io::Result<Option<Found>> {
    // Any better line starts in `low..high`.
    let (mut low, mut high, mut best) = (0, file.stat()?.len, None);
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
