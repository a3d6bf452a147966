//! This module asserts what the readers of the log and the snapshot must guarantee for any input.

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;

use super::btree::{self, BTree};
use super::line::{self, EventLine, Position};
use super::recoverable::RecoverableLog;
use super::repair::RepairReport;
use super::repaired_log;
use crate::domain::caller::Caller;
use crate::domain::task::Source;
use crate::domain::time::Time;
use crate::projections::tables::{Key, Layer};
use crate::rules::decision::DecisionContext;

/// Checks that any events can be applied in any order, and that repairing any bytes gives a valid
/// log. Calls `on_line` with each line that can be decoded.
pub fn log(bytes: &[u8], on_line: &mut dyn FnMut(&EventLine)) {
    // A fuzzer cannot guess a hash, so the lines that decode are also joined into a valid chain.
    let (mut chained, mut end) = (Vec::new(), Position::default());
    for text in bytes.split(|byte| *byte == b'\n') {
        let Some(mut record) =
            EventLine::decode(text).inspect(|it| on_line(it)).and_then(|it| it.record)
        else {
            continue;
        };
        let spaced = EventLine::decode(&[b" ", text].concat()).and_then(|line| line.record);
        assert!(spaced.is_none_or(|general| general == record), "the two readers differ");
        record.seq = end.seq + 1;
        let Ok(body) = line::body(&record, false) else { continue };
        end = end.after(body.as_bytes());
        chained.extend([body, line::ending(&end.hash)].concat().bytes());
    }
    assert_eq!(repaired(&chained).lost, []);
    repaired(bytes);
}

fn repaired(log: &[u8]) -> RepairReport {
    const LONGEST: u64 = 1000;
    let (recoverable, mut repair) = (RecoverableLog::of(log, 0), RepairReport::default());
    let caller = Caller::local("fuzz", Source::Cli);
    let context = DecisionContext { caller, now: Time(0), seed: 0, machine: None };
    if recoverable.end < LONGEST
        && let Ok((lines, end)) =
            repaired_log::build(&recoverable, "s".into(), "old", &context, &mut repair)
    {
        let mut position = Position::default();
        for text in lines.trim_ascii_end().split(|byte| *byte == b'\n') {
            position.advance(text, EventLine::decode(text)).expect("a sound line");
        }
        assert!(position == end && end.seq > recoverable.end);
    }
    repair
}

/// Checks that a B-tree returns the rows that were written to it. After damage, it must either
/// still do so or report that it is damaged.
pub fn snapshot(bytes: &[u8]) {
    const STRETCH: usize = 97;
    let Some((&[high, low, cut], rest)) = bytes.split_first_chunk() else { return };
    let mut parts = rest.split(|byte| *byte == 0);
    let damage = parts.next().unwrap_or_default();
    let rows: BTreeMap<Key, Vec<u8>> =
        parts.map(|key| (Key::from_slice(key), key.repeat(STRETCH / key.len().max(1)))).collect();
    let file = tempfile::tempfile().expect("a scratch file");
    btree::write(&file, rows.clone().into_iter(), ()).expect("room for it");
    let len = file.metadata().map_or(0, |meta| meta.len());
    let place = (len * u64::from(u16::from_be_bytes([high, low]))) >> 16;
    let is_cut = cut == u8::MAX;
    let damaged = if is_cut { file.set_len(place) } else { file.write_all_at(damage, place) };
    damaged.expect("room for it");
    let is_whole = damage.is_empty() && !is_cut;
    let Some((tree, ())) = BTree::open(Box::new(file)) else { return assert!(!is_whole) };
    let is_right = rows.iter().all(|(key, row)| tree.get(key).as_ref() == Some(row))
        && tree.rows_from(damage).eq(rows.into_iter().filter(|(key, _)| **key >= *damage));
    assert!(is_right || !is_whole && !tree.is_sound());
}
