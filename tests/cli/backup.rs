//! These tests cover `backup`, and restoring a workspace from a backup.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::json;

use crate::support::{FIX, World, assert_has, pause};

#[test]
fn work_resumes_from_a_backup_made_while_agents_ran() {
    let world = World::new();
    world.write_home_file(".nightsmith/directives/SOUL.md", "Be brief.");
    world.do_task(&format!("seq 5000; {FIX}"), &[]).succeeds();
    world.submit("busy", &format!("echo kept > draft; {}; {FIX}", pause("work")), &[]);
    let engine = world.start(&["run", "--until-idle"]);
    world.await_pause("work");

    let (folder, is_over) = (world.home_path("saved"), AtomicBool::new(false));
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
    world.crash(&["__runner", "__supervisor"]);
    world.sh_in_workspace("rm -r ./*; cp -R ../saved/. .");
    assert_eq!(world.show("t"), before);
    world.run(&["directives"]).stdout_has("Be brief.");
    world.resume("work");
    world.run(&["run", "--until-idle"]).succeeds();
    assert_has(&world.show("busy"), &json!({ "verdict": "proven" }));
    assert_eq!(world.read_on_branch("busy", "draft"), "kept");
    world.run(&["verify"]).succeeds();
}

#[test]
fn an_unsafe_backup_is_refused() {
    let (world, other) = (World::new(), World::new());
    let folder = world.home_path("saved");
    world.run(&["backup", &folder]).exits(1).stderr_has("there is no events.jsonl");
    world.create_card("mine", &[]);
    other.create_card("theirs", &[]);
    world.run(&["backup", &folder]).succeeds().stdout_has("2 events");
    other.run(&["backup", &folder]).exits(1).stderr_has("another log");
    world.write_home_file("bin/backup", "rsync -a ~ /mnt");
    let own = [".nightsmith", ".nightsmith/skills/saved", "bin"].map(|name| world.home_path(name));
    for taken in own.iter().chain([&other.home_path(".nightsmith"), &".".into()]) {
        world.run(&["backup", taken]).exits(1).stderr_has("in use for something else");
    }
    world.create_card("more", &[]);
    world.sh_in_workspace("sed -i s/more/less/ events.jsonl");
    world.run(&["backup", &folder]).exits(4).stderr_has("damaged at line 3");
    assert_eq!(world.json(&["verify", "--dir", &folder])["events"], 2);
}

#[test]
fn a_backup_reflects_the_current_state_of_the_users_files() {
    let world = World::new();
    let folder = &world.home_path("saved");
    world.create_card("t", &[]);
    world.write_home_file(".nightsmith/directives/SOUL.md", "Be brief.");
    world.write_home_file("dotfiles/tidy/run.sh", "true");
    let link =
        "mkdir -p skills ../saved; chmod 750 ../dotfiles/tidy/*; ln -s ../../dotfiles/tidy skills";
    world.sh_in_workspace(link).succeeds();
    world.run(&["backup", folder]).succeeds();
    world.sh_in_workspace("rm directives/SOUL.md; rm -r ../dotfiles");
    world.run(&["backup", folder]).succeeds();
    assert!(!world.home.join("saved/directives/SOUL.md").exists());
    let mode = |name| world.home.join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["saved", "saved/skills/tidy/run.sh"].map(mode), [0o700, 0o750]);

    world.sh_in_workspace("rm -r ./*; cp -R ../saved/. .");
    let restored = world.home_path(".nightsmith");
    world
        .run(&["backup", &restored, "--dir", folder])
        .exits(1)
        .stderr_has("in use for something else");
}
