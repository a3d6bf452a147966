//! These tests exercise the store on a simulated disk.
//!
//! This file has the shared helpers and the tests of reading and writing. `disk` is the simulated
//! disk, and `commands` makes random requests. `simulator` injects faults and compares the store
//! with `model`. `format` tests the stored format, and `repair` tests repairs.

mod commands;
mod disk;
mod format;
mod model;
mod repair;
mod simulator;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use proptest::prelude::*;

use self::disk::FakeDisk;
use super::line::{self, Position};
use super::{Committed, LOG_FILE, Store};
use crate::domain::error::{ErrorKind, Result};
use crate::domain::limits;
use crate::domain::task::EdgeKind;
use crate::os::disk::Disk;
use crate::projections::state::State;
use crate::projections::tables::EncodedRow;
use crate::rules::decision::Decision;
use crate::rules::lifecycle::NewTask;
use crate::rules::samples::{context, dispatcher, edges, id, new_task, policy};
use crate::rules::{claims, lifecycle, verdicts};

fn path(name: &str) -> PathBuf {
    Path::new("/store").join(name)
}

fn new_disk() -> FakeDisk {
    let disk = FakeDisk::default();
    disk.create_dir(Path::new("/store")).unwrap();
    disk
}

/// Opens the store with nothing cached, as a new process would.
fn open(disk: &FakeDisk) -> Store {
    Store::open(Rc::new(disk.clone()), "/store".into())
}

fn write<T>(disk: &FakeDisk, decide: impl Fn(&mut Decision) -> Result<T>) -> Result<Committed<T>> {
    open(disk).transact(&context, decide)
}

fn submit(disk: &FakeDisk, names: impl IntoIterator<Item: ToString>) -> Result<()> {
    let tasks: Vec<_> = names.into_iter().map(|name| new_task(&name.to_string())).collect();
    write(disk, |decision| lifecycle::submit(decision, &tasks, None)).map(drop)
}

fn rows(store: &mut Store) -> Vec<EncodedRow> {
    store.read(|state| Ok(state.clone().flatten(0).collect())).unwrap()
}

fn replayed(disk: &FakeDisk) -> Vec<EncodedRow> {
    let mut state = State::default();
    open(disk).lines_after(0, &mut super::apply_to(&mut state)).unwrap();
    state.flatten(0).collect()
}

fn task_count(disk: &FakeDisk) -> Result<usize> {
    open(disk).read(|state| Ok(state.tasks().count()))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, failure_persistence: None, ..Default::default() })]

    /// Two long-lived processes and any number of short ones write in turn.
    #[test]
    fn snapshot_plus_tail_is_the_same_as_a_replay(
        requests in prop::collection::vec((0..3_usize, any::<u64>()), 1..400),
        bulk_count in prop::option::weighted(0.25, 1900..2100_u64),
    ) {
        let disk = new_disk();
        let mut stores = [open(&disk), open(&disk), open(&disk)];
        for (number, (writer, seed)) in requests.into_iter().enumerate() {
            stores[0] = open(&disk);
            _ = stores[writer].transact(&context, |it| commands::decide(it, seed));
            if let (100, Some(bulk_count)) = (number, bulk_count) {
                // This adds about enough events for `snapshot.recent` to be merged into `snapshot`.
                submit(&disk, 0..bulk_count).unwrap();
            }
            if seed % 64 == 0 {
                prop_assert!(rows(&mut stores[1]) == replayed(&disk));
            }
        }
        let expected = replayed(&disk);
        prop_assert!(stores.iter_mut().all(|store| rows(store) == expected));
        prop_assert!(open(&disk).verify().is_ok());
    }

    #[test]
    fn an_unacknowledged_write_cut_anywhere_leaves_whole_transactions(
        seeds in prop::collection::vec(any::<u64>(), 0..6),
    ) {
        let before = new_disk();
        for seed in seeds {
            _ = write(&before, |decision| commands::decide(decision, seed));
        }
        submit(&before, ["first"]).unwrap();
        let after = before.copy();
        submit(&after, ["one", "two"]).unwrap();
        let [old, new] = [&before, &after].map(|disk| disk.content(&path(LOG_FILE)));
        let count = task_count(&before).unwrap();

        for end in old.len()..=new.len() {
            let disk = before.copy();
            disk.replace(&path(LOG_FILE), &new[..end]);
            prop_assert_eq!(task_count(&disk), Ok(if end == new.len() { count + 2 } else { count }));
            // A write is slow in a debug build, so each case writes after only some of the cuts.
            if (end + old.len()) % 16 == 0 && old.len() < end && end < new.len() {
                submit(&disk, ["next"]).unwrap();
                prop_assert_eq!(task_count(&disk), Ok(count + 1));
                let saved = format!("blobs/{}", blake3::hash(&new[old.len()..end]));
                prop_assert_eq!(disk.content(&path(&saved)), &new[old.len()..end]);
                prop_assert!(open(&disk).verify().is_ok_and(|audit| !audit.torn_tail));
            }
        }
    }
}

#[test]
fn damage_anywhere_in_acknowledged_lines_is_reported() {
    let intact = new_disk();
    submit(&intact, ["one"]).and_then(|()| submit(&intact, ["two", "three"])).unwrap();
    let log = intact.content(&path(LOG_FILE));
    for at in 0..log.len() {
        let with = |byte| [&log[..at], &[byte], &log[at + 1..]].concat();
        for damaged in [log[..at].to_vec(), with(log[at] ^ 1), with(0)] {
            let disk = intact.copy();
            disk.replace(&path(LOG_FILE), &damaged);
            assert_eq!(task_count(&disk).unwrap_err().kind, ErrorKind::Damaged, "{at}");
            assert_eq!(submit(&disk, ["next"]).unwrap_err().kind, ErrorKind::Damaged, "{at}");
            assert_eq!(disk.content(&path(LOG_FILE)), damaged);
        }
    }
}

#[test]
fn a_damaged_snapshot_is_never_trusted() {
    let intact = new_disk();
    submit(&intact, 0..100).and_then(|()| submit(&intact, 100..200)).unwrap();
    let expected = replayed(&intact);
    for name in ["snapshot", "snapshot.recent"] {
        let bytes = intact.content(&path(name));
        for at in (0..bytes.len()).step_by(bytes.len() / 20) {
            let disk = intact.copy();
            disk.replace(&path(name), &[&bytes[..at], &[!bytes[at]], &bytes[at + 1..]].concat());
            let audit = open(&disk).verify();
            assert!(audit.map_or(true, |audit| audit.snapshot_seq < 201), "{name} {at}");
            assert!(rows(&mut open(&disk)) == expected, "{name} {at}");
        }
    }
}

#[test]
fn an_event_that_changes_many_rows_updates_the_snapshot() {
    let disk = new_disk();
    let dependent = |number: usize| NewTask {
        lists: edges(EdgeKind::Blocks, "root"),
        ..new_task(&number.to_string())
    };
    let tasks: Vec<_> = [new_task("root")].into_iter().chain((0..1000).map(dependent)).collect();
    write(&disk, |decision| lifecycle::submit(decision, &tasks, None)).unwrap();
    write(&disk, |decision| verdicts::waive(decision, "root", &"fine".into())).unwrap();
    assert_eq!(open(&disk).read(|state| Ok(state.changed_rows())), Ok(0));
}

#[test]
fn a_snapshot_of_another_history_is_discarded() {
    let (ours, theirs) = (new_disk(), new_disk());
    submit(&ours, 100..200).and_then(|()| submit(&theirs, 200..300)).unwrap();
    ours.replace(&path("snapshot"), &theirs.content(&path("snapshot")));
    assert!(rows(&mut open(&ours)) == replayed(&ours));
}

#[test]
fn damaged_layers_never_give_a_wrong_past_state() {
    let (disk, mut history) = (new_disk(), Vec::new());
    for seed in 0..200 {
        _ = write(&disk, |it| commands::decide(it, seed));
        history.push((open(&disk).acknowledged(), replayed(&disk)));
    }
    // This moves the snapshot beyond all the lines in `history`.
    submit(&disk, 1000..4000).unwrap();
    let check_history = |may_notice_damage: bool| {
        for (seq, expected) in history.iter().rev().step_by(5).filter(|(seq, _)| *seq > 0) {
            let mut state = open(&disk).state_at(*seq).unwrap();
            let is_right = state.flatten(0).eq(expected.clone());
            assert!(is_right || may_notice_damage && !state.is_intact(), "{seq}");
        }
    };
    check_history(false);
    let (first, other) = (path("past/0"), new_disk());
    submit(&other, 0..40).and_then(|()| submit(&other, 40..3000)).unwrap();
    open(&other).state_at(41).unwrap();
    let mut damaged = disk.content(&first);
    damaged[100] ^= 1;
    for (bytes, is_damaged) in
        [(Vec::new(), false), (other.content(&first), false), (damaged, true)]
    {
        disk.replace(&first, &bytes);
        check_history(is_damaged);
    }
}

#[test]
fn finding_one_task_reads_about_as_much_of_a_large_store_as_of_a_small_one() {
    let [small, large] = [100, 10_000].map(|count| {
        let disk = new_disk();
        submit(&disk, 0..count).unwrap();
        let before = disk.bytes_read();
        open(&disk).read(|state| state.find("77")).unwrap();
        disk.bytes_read() - before
    });
    assert!(large < 3 * small, "{small} and {large} bytes");
}

#[test]
fn an_unknown_event_stops_writes_unless_it_is_optional() {
    for (fields, may_write) in [
        (r#""v":1,"event":"moon_rose""#, false),
        (r#""v":1,"event":"moon_rose","optional":true"#, true),
        (r#""v":2,"event":"store_created","optional":true"#, false),
        (r#""v":1,"event":"task_canceled","task":"one","new_field":[]"#, true),
    ] {
        let disk = new_disk();
        submit(&disk, ["one"]).unwrap();
        let hash = open(&disk).verify().unwrap().hash.parse().unwrap();
        let body = format!(
            r#"{{{fields},"seq":3,"ts":"2027-01-01T00:00:00Z","actor":"a","data":{{"store":"x"}}"#
        );
        let end = Position { hash, ..Position::default() }.after(body.as_bytes());
        let line = body + &line::ending(&end.hash);
        disk.replace(&path(LOG_FILE), &[disk.content(&path(LOG_FILE)), line.into()].concat());

        assert_eq!(task_count(&disk), Ok(1));
        let refusal = submit(&disk, ["two"]).err().map(|error| error.message);
        let expected = "line 3 of the log is from a later version of Nightsmith";
        assert_eq!(refusal.as_deref(), (!may_write).then_some(expected), "{fields}");
    }
}

#[test]
fn text_of_any_length_round_trips_within_the_line_limit() {
    let disk = new_disk();
    for length in (0..1600).step_by(50).chain([100_000]) {
        let mut task = new_task(&length.to_string());
        task.spec.prompt = "\"\u{1}é".repeat(length).into();
        task.spec.options.validate = Some("v".repeat(length).into());
        write(&disk, |it| lifecycle::submit(it, &[task.clone()], None)).unwrap();
        let mut store = open(&disk);
        let stored = store.read(|state| state.find(&length.to_string())).unwrap();
        assert_eq!(store.text(&stored.spec.prompt).ok().as_deref(), task.spec.prompt.inline());
    }
    let log = disk.content(&path(LOG_FILE));
    assert!(
        log.split_inclusive(|byte| *byte == b'\n').all(|line| line.len() <= limits::LINE_BYTES)
    );
}

#[test]
fn a_sentinel_is_replaced_only_when_nobody_holds_it() {
    let disk = new_disk();
    submit(&disk, ["t"]).unwrap();
    let claim = || write(&disk, |it| claims::claim(it, &id("t"), &dispatcher(), &policy("")));
    let first = claim().unwrap().sentinels.remove(0);
    assert_eq!((first.token, open(&disk).is_sentinel_locked(&id("t"))), (3, Ok(true)));

    let take_over = || {
        write(&disk, |decision| {
            claims::expire(decision, &id("t"), 3)?;
            claims::claim(decision, &id("t"), &dispatcher(), &policy(""))
        })
    };
    assert!(take_over().is_err_and(|error| error.message.contains("a live process still holds")));
    drop(first);
    assert_eq!(open(&disk).is_sentinel_locked(&id("t")), Ok(false));
    assert_eq!(take_over().unwrap().sentinels[0].token, 5);
}

#[test]
fn a_lock_timeout_names_the_holder() {
    let disk = new_disk();
    submit(&disk, ["one"]).unwrap();
    let _lock = open(&disk).file.lock("stalled").unwrap();
    let error = submit(&disk, ["two"]).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Busy);
    assert!(error.message.starts_with(&format!("process {} (stalled)", std::process::id())));
    assert_eq!(task_count(&disk), Ok(1), "readers need no lock");
}
