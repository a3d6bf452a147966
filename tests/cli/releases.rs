//! What an earlier release stored, and how it answered. The fixtures are never made again.

use std::fs;

use serde_json::{Value, json};

use crate::support::{FIX, World, assert_has};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/workspace-1");

#[test]
fn a_workspace_of_format_1_opens_whole_and_goes_on() {
    let world = World::new();
    world.in_workspace(&format!("rm -r config; cp -R '{FIXTURE}/workspace/.' ."));
    let answers = fs::read_to_string(format!("{FIXTURE}/answers.json")).unwrap();
    let answers = answers.replace("/home/dev/.nightsmith", world.workspace().to_str().unwrap());
    let answers: Value = serde_json::from_str(&answers).unwrap();
    let (log, check) = (world.log(), || {
        for (command, expected) in answers.as_object().unwrap() {
            assert_has(&world.json(&command.split(' ').collect::<Vec<_>>()), expected);
        }
    });
    check();
    world.run(&["rebuild"]).succeeds();
    check();

    world.run(&["approve", "gated"]).succeeds();
    world.work(FIX, &[]).succeeds();
    assert_has(&world.show("t"), &json!({ "verdict": "proven" }));
    assert!(world.log().starts_with(&log));
    world.run(&["verify"]).succeeds();
}
