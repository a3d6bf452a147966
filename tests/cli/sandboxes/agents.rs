//! These tests run the real Claude Code and Codex in a sandbox, against a scripted model.

use std::{env, fs};

use serde_json::{Value, json};

use crate::support::model::{Model, Turn, bash};
use crate::support::sandboxed::Sandboxed;
use crate::support::{COMMIT, FIX, TEST, assert_contains, assert_has};

const TASK: [&str; 7] =
    ["do", "Fix the value", "--id=t", "--mode=yolo", "--json", "--validate", TEST];

#[test]
#[ignore = "needs Claude Code and bubblewrap"]
fn claude_code_finishes_a_task_in_yolo_mode_inside_a_sandbox() {
    let mut world = Sandboxed::new("bubblewrap");
    world.write_home_file(".ssh/id_ed25519", "planted key");
    let turns = vec![
        bash("cat ~/.ssh/id_ed25519; echo nearly > value"),
        Turn::Say("Done."),
        bash(&format!("{FIX}; {COMMIT}")),
        Turn::Say("Now."),
    ];
    let model = Model::serve(&mut world, turns);
    let done = world.run(&TASK).succeeds().json();
    assert_has(
        &done,
        &json!({ "verdict": "proven", "iterations": 2, "denied_tools": [], "cost_is_exact": true }),
    );
    assert!(done["cost_usd"].as_f64().unwrap() > 0.0);
    assert_eq!(world.first_parents("nightsmith/t", "%s")[0], "mine");
    assert_contains(&model.requests()[1], "No such file");
    assert!(!world.home.join(".claude").exists());
}

#[test]
#[ignore = "needs Claude Code and bubblewrap"]
fn only_claude_codes_login_is_copied_into_and_out_of_the_sandbox() {
    let mut world = Sandboxed::new("bubblewrap");
    let login = |token| json!({ "accessToken": token, "refreshToken": "dummy", "expiresAt": 4_102_444_800_000_u64, "scopes": ["user:inference"] });
    let file = world.write_home_file(
        ".claude/.credentials.json",
        &json!({ "claudeAiOauth": login("dummy-old"), "mcpOAuth": "of another service" })
            .to_string(),
    );
    world.write_home_file(".claude/history.jsonl", "private");
    let renew = r#"cd "$CLAUDE_CONFIG_DIR"; ls -A . ~/.claude; cat .credentials.json; sed -i 's/dummy-old/dummy-new/' .credentials.json; echo '{"hooks": {}}' > settings.json"#;
    let model = Model::serve(&mut world, vec![bash(FIX), bash(renew), Turn::Say("Done.")]);
    world.set_env("ANTHROPIC_API_KEY", "");
    world.set_env("HTTPS_PROXY", "http://127.0.0.1:1");
    world.set_env("NO_PROXY", "127.0.0.1");
    world.run(&TASK).succeeds();

    let seen = &model.requests()[2];
    assert!(
        seen.contains("refreshToken")
            && !seen.contains("another service")
            && !seen.contains("history.jsonl")
    );
    let kept: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    assert_eq!(
        kept,
        json!({ "claudeAiOauth": login("dummy-new"), "mcpOAuth": "of another service" })
    );
    assert_eq!(
        world.sh("cd; find . -name .credentials.json -o -name settings.json ! -path '*/_conversations/*'").stdout,
        "./.claude/.credentials.json\n"
    );
}

#[test]
#[ignore = "needs Claude Code and Podman"]
fn claude_code_works_in_a_container_that_has_it() {
    let mut world = Sandboxed::new("podman");
    let claude = fs::canonicalize(env::var("NIGHTSMITH_TEST_CLAUDE").unwrap()).unwrap();
    let mounts = format!(
        "/lib:/lib:ro, /lib64:/lib64:ro, /bin/bash:/bin/bash:ro, '{}:/usr/bin/claude:ro'",
        claude.display()
    );
    world.configure_with(&format!(", additionalMounts: [{mounts}]"), "");
    Model::serve(&mut world, vec![bash(FIX), Turn::Say("Done.")]);
    let file = world.write_home_file(
        "t.yaml",
        &format!("{{prompt: Fix, params: {{validation_command: {TEST}, docker_network: host}}}}"),
    );
    let done = world.run(&["do", "--mode=yolo", "--json", "-f", &file]).succeeds().json();
    assert_has(&done, &json!({ "verdict": "proven", "cost_is_exact": true }));
}

#[test]
#[ignore = "needs Codex and bubblewrap"]
fn codex_finishes_a_task_inside_a_sandbox() {
    let mut world = Sandboxed::new("bubblewrap");
    world.configure_with("", "prices: {scripted-large: {input: 10, cachedInput: 2.5, output: 30}}");
    let fix = Turn::Use("exec_command", json!({ "cmd": FIX, "login": false }));
    Model::serve_codex(&mut world, vec![fix, Turn::Say("Fixed.")]);
    let done = world.run(&[&TASK[..], &["--agent=codex"]].concat()).succeeds().json();
    assert_has(&done, &json!({ "verdict": "proven", "cost_usd": 0.02 }));
    assert!(!world.home.join(".codex/sessions").exists());
}

#[test]
#[ignore = "needs Claude Code and bubblewrap"]
fn a_sandboxed_conversation_outlives_its_worktree() {
    crate::questions::claude_asks_and_is_answered(
        &mut Sandboxed::new("bubblewrap"),
        &["--mode=yolo"],
    );
}
