//! Reading the log's lines in order, checking the chain, and passing on whole transactions.

use std::{io, panic, thread};

use super::line::{Line, Position};
use crate::os::disk::DiskFile;

const CHUNK_BYTES: u64 = 512 * 1024;

/// Where reading stopped short of the end of the file.
pub struct Fault {
    pub seq: u64,
    pub cause: String,
    /// Whether an unfinished write could look like this.
    pub may_be_torn: bool,
}

/// The lines of one read, each with the place after it.
struct Chunk {
    lines: Vec<(Line, Position)>,
    fault: Option<Fault>,
}

/// Reads from `position` to the offset `len`, or to the end of the transaction that holds the line `until`.
pub fn scan(
    file: &dyn DiskFile,
    len: u64,
    position: &mut Position,
    until: u64,
    each: &mut dyn FnMut(Line),
) -> io::Result<Option<Fault>> {
    if position.offset >= len || position.seq >= until {
        return Ok(None);
    }
    let read = |from: &Position| {
        file.read(
            from.offset,
            CHUNK_BYTES.min(len - from.offset).try_into().map_err(io::Error::other)?,
        )
    };
    let (mut chunk, mut transaction) = (parse(&read(position)?, position), Vec::<Line>::new());
    thread::scope(|scope| {
        loop {
            // The next chunk is parsed while this one is passed on.
            let end = chunk.lines.last().map(|(_, end)| end.clone());
            let end = end.filter(|end| end.offset < len && chunk.fault.is_none());
            let next = end
                .map(|end| read(&end).map(|bytes| scope.spawn(move || parse(&bytes, &end))))
                .transpose()?;
            for (line, end) in chunk.lines {
                if line.more {
                    transaction.push(line);
                    continue;
                }
                transaction.drain(..).for_each(&mut *each);
                each(line);
                *position = end;
                if position.seq >= until {
                    return Ok(None);
                }
            }
            let Some(next) = next else {
                let cause = "it is missing, and its transaction incomplete";
                let open = transaction.last().map(|line| Fault {
                    seq: line.seq + 1,
                    cause: cause.into(),
                    may_be_torn: true,
                });
                return Ok(chunk.fault.or(open));
            };
            chunk = next.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
        }
    })
}

fn parse(bytes: &[u8], start: &Position) -> Chunk {
    let newlines = memchr::memchr_iter(b'\n', bytes);
    let (mut lines, mut from) = (Vec::<(_, Position)>::with_capacity(newlines.clone().count()), 0);
    for newline in newlines {
        let (bytes, at) = (&bytes[from..newline], lines.last().map_or(start, |(_, end)| end));
        match at.read_next(bytes) {
            Ok(read) => lines.push(read),
            Err(cause) => {
                // A power cut leaves zeros where a block of the last write should be.
                let fault = Some(Fault { seq: at.seq + 1, cause, may_be_torn: bytes.contains(&0) });
                return Chunk { lines, fault };
            }
        }
        from = newline + 1;
    }
    let cut = || Fault { seq: start.seq + 1, cause: "it is cut short".into(), may_be_torn: true };
    Chunk { fault: lines.is_empty().then(cut), lines }
}

/// Whether the bytes could all be from one transaction: none ends before their last line.
pub fn is_one_write(bytes: &[u8]) -> bool {
    let mut lines = bytes.strip_suffix(b"\n").unwrap_or(bytes).split(|byte| *byte == b'\n');
    lines.next_back();
    lines.filter_map(Line::decode).all(|line| line.more)
}
