//! These tests open workspaces that an earlier release wrote. The fixtures are never made again.

use std::fs;

use serde_json::{Value, json};

use crate::support::{FIX, World, assert_has};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/workspace-1");

#[test]
fn a_workspace_of_format_1_gives_the_same_answers_and_takes_new_work() {
    let world = World::new();
    world.sh_in_workspace(&format!("rm -r config; cp -R '{FIXTURE}/workspace/.' ."));
    let answers = fs::read_to_string(format!("{FIXTURE}/answers.json")).unwrap();
    let answers = answers.replace("/home/dev/.nightsmith", world.workspace().to_str().unwrap());
    // A task's summary is derived from the log, and now says if its work is not merged.
    let unmerged = " Not merged, and only on its own branch.";
    let answers: Value = serde_json::from_str(&answers).unwrap();
    let (log, check) = (world.log(), || {
        for (command, expected) in answers.as_object().unwrap() {
            let answer = world.json(&command.split(' ').collect::<Vec<_>>()).to_string();
            let answer = answer.replace(unmerged, "").replace("Its summary", "What worked");
            assert_has(&answer.parse().unwrap(), expected);
        }
    });
    check();
    world.run(&["rebuild"]).succeeds();
    check();

    world.run(&["approve", "gated"]).succeeds();
    world.do_task(FIX, &[]).succeeds();
    assert_has(&world.show("t"), &json!({ "verdict": "proven" }));
    assert!(world.log().starts_with(&log));
    world.run(&["verify"]).succeeds();
}

/// The archive holds `/home/dev` of the host `builder`, with a repository and a workspace. All its
/// processes were killed while an agent ran, after the agent had written the file `draft`. That agent
/// finishes its task only if it finds the file again.
#[test]
#[ignore = "needs bubblewrap, to put the archive back at its own path"]
fn a_task_that_format_1_stopped_mid_run_goes_on_with_its_unsaved_work() {
    let world = World::new();
    world.sh(&format!("tar -xzf '{FIXTURE}-mid-run.tar.gz' -C ~")).succeeds();
    let on_builder = |args: &str| {
        let program = env!("CARGO_BIN_EXE_nightsmith");
        world.sh(&format!(
            "bwrap --dev-bind / / --tmpfs /home --bind ~/dev /home/dev --ro-bind '{program}' /home/nightsmith \
             --unshare-pid --proc /proc --unshare-uts --hostname builder --setenv HOME /home/dev \
             --chdir /home/dev/api /home/nightsmith {args}"
        ))
    };
    let log = || fs::read_to_string(world.home_path("dev/.nightsmith/events.jsonl")).unwrap();
    let before = log();
    assert_has(&on_builder("show stopped --json").json(), &json!({ "status": "in_progress" }));

    on_builder("run --until-idle").succeeds();
    let task = on_builder("show stopped --json").json();
    assert_has(&task, &json!({ "verdict": "proven", "merge": { "state": "merged" } }));
    assert_eq!(world.sh("cat ~/dev/api/draft ~/dev/api/value").stdout, "half\nfixed\n");
    assert!(log().starts_with(&before));
    on_builder("verify").succeeds();
}
