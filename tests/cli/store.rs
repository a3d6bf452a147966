//! These tests check the store as a user sees it: the format of its files, and the errors when they
//! are damaged.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{FIX, World, assert_has};

/// Returns a world whose store has a blob and enough events for a snapshot.
fn busy_world() -> World {
    let world = World::new();
    let tasks = (0..60).map(|number| json!({"id": format!("t{number}"), "prompt": "x"}));
    let long = json!({"id": "long", "prompt": "long ".repeat(2000)});
    world.write("tasks.json", &tasks.chain([long]).collect::<Value>().to_string());
    world.run(&["submit", "-f", "tasks.json"]).succeeds();
    world.run(&["cancel", "t1"]).succeeds();
    world
}

#[test]
fn the_logs_hash_chain_can_be_verified_independently() {
    let world = World::new();
    world.do_task(&format!("seq 5000; {FIX}"), &["--as=ci-1"]).succeeds();
    let log = fs::read_to_string(world.workspace().join("events.jsonl")).unwrap();
    let mut previous = String::new();
    for (text, seq) in log.lines().zip(1..) {
        let body = text.rsplit_once(",\"hash\":").unwrap().0;
        previous = blake3::hash((previous + body).as_bytes()).to_hex()[..32].into();
        let expected = json!({"v": 1, "seq": seq, "actor": "ci-1", "hash": previous});
        assert_has(&serde_json::from_str(text).unwrap(), &expected);
        assert!(text.len() < 3072);
    }
    assert_eq!(world.run(&["events", "--json"]).stdout, log);
    assert_has(&world.json(&["verify"]), &json!({"hash": previous, "blobs": 3}));
}

#[test]
fn the_first_write_creates_a_private_workspace() {
    let mut world = World::new();
    let dir = world.home.join("new/store");
    world.set_env("NIGHTSMITH_DIR", dir.to_str().unwrap());
    for verb in ["list", "status", "events", "verify", "rebuild", "workers"] {
        world.run(&[verb]).succeeds();
    }
    world.run(&["cancel", "t"]).exits(1).stderr_has("there is no task");
    assert!(!dir.exists());
    world.submit("t", FIX, &[]);
    assert_eq!(dir.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn the_log_and_the_blobs_are_all_that_a_backup_needs() {
    let world = busy_world();
    let before = [world.json(&["list", "--all"]), world.show("long")];
    world.sh_in_workspace(
        "mkdir ../saved; mv events.jsonl blobs ../saved; rm -r ./*; mv ../saved/* .",
    );
    assert_eq!([world.json(&["list", "--all"]), world.show("long")], before);
    world.run(&["rebuild"]).succeeds().stdout_has("rebuilt from 63 events");
    assert_has(&world.json(&["verify"]), &json!({"events": 63, "snapshot_seq": 63}));
}

#[test]
fn a_damaged_log_stops_writes_with_an_error_that_says_how_to_recover() {
    for (damage, cause) in [
        ("sed 's/\"t3\"/\"tx\"/' copy > events.jsonl", "at line 5: its hash does not match"),
        ("sed 5d copy > events.jsonl", "at line 5: its seq is 6"),
        ("sed '$d' copy > events.jsonl", "63 lines were acknowledged"),
        ("rm events.jsonl", "events.jsonl is missing"),
    ] {
        let world = busy_world();
        world.sh_in_workspace(&format!("cp events.jsonl copy; {damage}"));
        for args in [&["cancel", "t2"][..], &["verify"], &["rebuild"], &["run", "--until-idle"]] {
            world.run(args).exits(4).stderr_has(cause).stderr_has("restore it from a backup");
        }
        world.sh_in_workspace("cp copy events.jsonl");
        world.run(&["cancel", "t2"]).succeeds();
    }
}

#[test]
fn verify_finds_a_bad_blob() {
    let world = busy_world();
    world.sh_in_workspace("for blob in blobs/*; do echo >> $blob; done");
    world.run(&["verify"]).exits(4).stderr_has("line 62").stderr_has("does not match its hash");
}

#[test]
fn events_follows_one_task() {
    let world = World::new();
    world.submit("other", FIX, &[]);
    world.submit("t", FIX, &[]);
    let following = world.start(&["events", "t", "--follow", "--json"]);
    following.await_output("task_created");
    world.run(&["run", "--until-idle"]).succeeds();
    following.await_output("task_resolved");
    following.press_ctrl_c();
    assert_eq!(following.finish().stdout, world.run(&["events", "t", "--json"]).stdout);
}
