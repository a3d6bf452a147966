//! Reading the log's lines in order, checking the chain, and passing on whole transactions.

use std::sync::{Arc, mpsc};
use std::{io, iter, thread};

use super::line::{Line, Position};
use crate::os::disk::DiskFile;

const CHUNK_BYTES: u64 = 64 * 1024;
const CHUNKS_AHEAD: usize = 8;

/// Where reading stopped short of the end of the file.
pub struct Fault {
    pub seq: u64,
    pub cause: String,
    /// Whether an unfinished write could look like this.
    pub may_be_torn: bool,
}

/// The lines of one read, each with the place after it, and what stopped them if anything did.
type Parsed = (Vec<(Line, Position)>, Option<Fault>);

/// Reads from `position` to the offset `len`, or to the end of the transaction that holds the line `until`.
pub fn scan(
    file: &dyn DiskFile,
    len: u64,
    position: &mut Position,
    until: u64,
    each: &mut dyn FnMut(Line),
) -> io::Result<Option<Fault>> {
    let (mut offset, mut cursor) = (position.offset, position.clone());
    let is_short = len.saturating_sub(offset) <= CHUNK_BYTES;
    let mut chunks = iter::from_fn(|| {
        let wanted = len.checked_sub(offset).filter(|rest| *rest > 0)?.min(CHUNK_BYTES);
        Some(file.read(offset, wanted.try_into().ok()?).map(|mut bytes| {
            // One without a whole line is passed on as it is, to be found at fault.
            bytes.truncate(
                memchr::memrchr(b'\n', &bytes).map_or(bytes.len(), |newline| newline + 1),
            );
            offset += (bytes.len() as u64).max(1);
            bytes
        }))
    });
    if is_short {
        return deliver(chunks.map(|bytes| Ok(parse(bytes?, &mut cursor))), position, until, each);
    }
    // A second thread parses, a few chunks ahead of this one.
    thread::scope(|scope| {
        let ((to_parser, unparsed), (from_parser, parsed)) = (mpsc::channel(), mpsc::channel());
        scope.spawn(move || {
            unparsed.into_iter().try_for_each(|bytes| from_parser.send(parse(bytes, &mut cursor)))
        });
        let mut ahead = 0;
        let next = move || {
            for bytes in chunks.by_ref().take(CHUNKS_AHEAD - ahead) {
                let _ = to_parser.send(bytes?);
                ahead += 1;
            }
            let Some(fewer) = ahead.checked_sub(1) else { return Ok(None) };
            ahead = fewer;
            parsed.recv().map(Some).map_err(io::Error::other)
        };
        deliver(iter::repeat_with(next).map_while(Result::transpose), position, until, each)
    })
}

fn deliver(
    mut chunks: impl Iterator<Item = io::Result<Parsed>>,
    position: &mut Position,
    until: u64,
    each: &mut dyn FnMut(Line),
) -> io::Result<Option<Fault>> {
    let mut transaction = Vec::<Line>::new();
    while position.seq < until
        && let Some((lines, fault)) = chunks.next().transpose()?
    {
        for (line, end) in lines {
            if line.more {
                transaction.push(line);
            } else if position.seq < until {
                transaction.drain(..).for_each(&mut *each);
                each(line);
                *position = end;
            }
        }
        if fault.is_some() {
            return Ok(fault);
        }
    }
    let cause = "it is missing, and its transaction incomplete";
    Ok(transaction.last().map(|line| Fault {
        seq: line.seq + 1,
        cause: cause.into(),
        may_be_torn: true,
    }))
}

fn parse(bytes: Vec<u8>, cursor: &mut Position) -> Parsed {
    let chunk = Arc::new(bytes);
    let newlines = memchr::memchr_iter(b'\n', &chunk);
    let (mut lines, mut start) = (Vec::with_capacity(newlines.clone().count()), 0);
    let fault =
        |at: &Position, cause, may_be_torn| Some(Fault { seq: at.seq + 1, cause, may_be_torn });
    for newline in newlines {
        match cursor.read_next(&chunk, start..newline) {
            Ok((line, end)) => {
                cursor.clone_from(&end);
                lines.push((line, end));
            }
            // A power cut leaves zeros where a block of the last write should be.
            Err(cause) => return (lines, fault(cursor, cause, chunk[start..newline].contains(&0))),
        }
        start = newline + 1;
    }
    let cut = if lines.is_empty() { fault(cursor, "it is cut short".into(), true) } else { None };
    (lines, cut)
}

/// Whether the bytes could all be from one transaction: none ends before their last line.
pub fn is_one_write(bytes: &[u8]) -> bool {
    let mut lines = bytes.strip_suffix(b"\n").unwrap_or(bytes).split(|byte| *byte == b'\n');
    lines.next_back();
    lines.filter_map(Line::decode).all(|line| line.more)
}
