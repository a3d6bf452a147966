//! Backups, and going on from one.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::json;

use crate::support::{FIX, World, assert_has, pause};

#[test]
fn a_backup_made_while_agents_run_is_restored_and_their_work_goes_on() {
    let world = World::new();
    world.file(".nightsmith/directives/SOUL.md", "Be brief.");
    world.work(&format!("seq 5000; {FIX}"), &[]).succeeds();
    world.submit("busy", &format!("echo kept > draft; {}; {FIX}", pause("work")), &[]);
    let engine = world.start(&["run", "--until-idle"]);
    world.await_pause("work");

    let (folder, is_over) = (world.in_home("saved"), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            for number in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                world.run(&["comment", "t", &format!("Note {number}. ").repeat(500)]).succeeds();
            }
        });
        let codes = [(); 5].map(|()| world.run(&["backup", &folder]).code);
        is_over.store(true, Ordering::Relaxed);
        assert_eq!(codes, [0; 5]);
    });
    let saved = fs::read_to_string(world.home.join("saved/events.jsonl")).unwrap();
    assert!(world.log().starts_with(&saved));
    let (copied, before) = (world.json(&["backup", &folder]), world.show("t"));
    assert_eq!(copied["hash"], world.json(&["verify"])["hash"]);

    engine.kill();
    world.crash(&["__runner", "__warden"]);
    world.in_workspace("mv worktrees ..; rm -r ./*; cp -R ../saved/. .; mv ../worktrees .");
    assert_eq!(world.show("t"), before);
    world.run(&["directives"]).prints("Be brief.");
    world.resume("work");
    world.run(&["run", "--until-idle"]).succeeds();
    assert_has(&world.show("busy"), &json!({ "verdict": "proven" }));
    assert_eq!(world.on_branch("busy", "draft"), "kept");
    world.run(&["verify"]).succeeds();
}

#[test]
fn nothing_else_is_written_over_and_no_damage_is_copied() {
    let (world, other) = (World::new(), World::new());
    let folder = world.in_home("saved");
    world.run(&["backup", &folder]).exits(1).says("there is no events.jsonl");
    world.card("mine", &[]);
    other.card("theirs", &[]);
    world.run(&["backup", &folder]).succeeds().prints("2 events");
    other.run(&["backup", &folder]).exits(1).says("another log");
    for taken in [".", &world.in_home(".nightsmith"), &other.in_home(".nightsmith")] {
        world.run(&["backup", taken]).exits(1).says("in use for something else");
    }
    world.card("more", &[]);
    world.in_workspace("sed -i s/more/less/ events.jsonl");
    world.run(&["backup", &folder]).exits(4).says("damaged at line 3");
    assert_eq!(world.json(&["verify", "--dir", &folder])["events"], 2);
}
