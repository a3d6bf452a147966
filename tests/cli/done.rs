//! These tests cover `done`, which puts a holder's own work through the same gate as an agent's.

use serde_json::json;

use crate::support::{COMMIT, FIX, TEST, World, assert_has, pause, wait_for};

fn with_claim(validate: &str, flags: &[&str]) -> World {
    let world = World::new();
    world.create_card("t", &["--validate", validate]);
    world.run(&[&["claim", "t"], flags].concat()).succeeds();
    world
}

#[test]
fn done_accepts_only_committed_work_that_passes() {
    let world = with_claim(&format!(r#"cat value; echo "see $PWD/log" >&2; {TEST}"#), &[]);
    world
        .run(&["done", "t"])
        .exits(1)
        .stderr_has("broken")
        .stderr_has("see log")
        .stderr_has("you still hold it");
    world.git(&["switch", "--quiet", "--create", "feature"]);
    world.write("value", "fixed\n");
    world.run(&["done", "t"]).exits(1).stderr_has("1 uncommitted change (value)");
    assert_eq!(world.show("t")["status"], "in_progress");

    world.commit(&[]);
    let commit = world.git(&["rev-parse", "HEAD"]);
    let expected = json!({"verdict": "proven", "commit": commit, "branch": "feature", "column": "ready_to_merge", "iterations": 2});
    assert_has(&world.json(&["done", "t"]), &expected);
    world.run(&["diff", "t"]).stdout_has("+fixed");
    world.run(&["output", "t", "--iteration=1"]).stdout_has("broken");
}

#[test]
fn done_validates_the_commit_not_the_working_tree() {
    for trick in [
        "git update-index --assume-unchanged value",
        "git rm -q --cached value; echo value > .gitignore",
    ] {
        let world = with_claim(TEST, &[]);
        world.sh(&format!("{trick}; {FIX}; {COMMIT}; {TEST}")).succeeds();
        world.run(&["done", "t"]).exits(1).stderr_has("exited with code");
    }
}

#[test]
fn done_validates_the_holders_worktree_from_any_folder() {
    let world = with_claim(TEST, &["--worktree"]);
    let worktree = world.show("t")["worktree"].clone();
    world.commit(&[("value", "fixed\n")]);
    world.run(&["done", "t"]).exits(1);
    world
        .sh(&format!("cd {worktree}; {FIX}; {COMMIT}; mkdir __pycache__; touch __pycache__/a"))
        .succeeds();
    world.sh("cd; nightsmith done t").succeeds().stdout_has("proven");
    world.sh(&format!("test -e {worktree}")).exits(1);
}

#[test]
fn a_card_created_outside_a_repository_is_validated_where_done_runs() {
    let world = World::new();
    world
        .sh(&format!(
            "cd; nightsmith create x --id=t --kind=afk --validate '{TEST}'; nightsmith claim t"
        ))
        .succeeds();
    world.write("value", "fixed\n");
    world.run(&["done", "t"]).exits(1).stderr_has("uncommitted");
    world.commit(&[]);
    assert_has(&world.json(&["done", "t"]), &json!({"verdict": "passed", "project": "my app"}));
}

#[test]
fn a_slow_validation_keeps_its_exclusive_claim() {
    let world = with_claim(&pause("validation"), &["--ttl=3"]);
    let running = world.start(&["done", "t"]);
    world.await_pause("validation");
    world.run(&["done", "t"]).exits(1).stderr_has("being validated already");
    world
        .run(&["edit", "t", "--validate=true", "--waive=x"])
        .exits(1)
        .stderr_has("cannot change now");
    wait_for("the first lease to be over", || world.events("claim_refreshed").len() >= 4);
    running.kill();

    world.resume("validation");
    assert_eq!(world.json(&["done", "t"])["verdict"], "passed");
}

#[test]
fn only_a_persons_waiver_bypasses_the_gate() {
    let world = World::new();
    world.create_card("t", &["--validate", TEST]);
    let tries = [
        "done t",
        "done t --waive=trust",
        "move t done",
        "move t ready_to_merge --force",
        "edit t --validate=true",
        "edit t --validate=",
        "edit t --validate=true --waive=trust",
        r#"call done '{"id": "t", "waive": "trust"}'"#,
    ];
    let script = tries.map(|args| format!("nightsmith {args} && exit 9; ")).concat() + "true";
    world.run(&["claim", "t", "--exec", &script]).succeeds();
    world.run(&["done", "t"]).exits(1).stderr_has("no active claim");
    assert_eq!(world.events("task_resolved").len(), 0);

    let waived = world.json(&["done", "t", "--waive", "The test is wrong", "--as=lead"]);
    assert_has(
        &waived,
        &json!({"status": "done", "verdict": "waived", "note": "The test is wrong"}),
    );
    assert_has(
        &world.events("task_resolved")[0],
        &json!({"actor": "lead", "data": {"waiver": "The test is wrong"}}),
    );
}

#[test]
fn a_holders_attempts_do_not_use_up_the_engines_iterations() {
    let world = World::new();
    world.submit("t", FIX, &["--iterations=1"]);
    world
        .sh("nightsmith claim t; nightsmith done t; nightsmith done t; nightsmith release t")
        .succeeds();
    world.run(&["run", "--until-idle"]).succeeds();
    assert_has(&world.show("t"), &json!({"verdict": "proven", "branch": "nightsmith/t"}));
}

#[test]
fn done_refuses_a_checkout_that_lacks_the_tasks_branch() {
    for validate in ["--validate=test ! -e bad", "--validate="] {
        let world = World::new();
        world.create_card("t", &[validate]);
        world.run(&["claim", "t", "--worktree", "--exec", "touch bad"]).succeeds();
        world.run(&["claim", "t", "me"]).succeeds();
        world.run(&["done", "t", "--as=me"]).exits(1).stderr_has("lacks the work on nightsmith/t");
    }
}

#[test]
fn an_agent_started_outside_nightsmith_cannot_waive() {
    let world = with_claim(TEST, &[]);
    for variable in ["CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID"] {
        world
            .sh(&format!("{variable}=abc nightsmith done t --waive hard"))
            .exits(1)
            .stderr_has("only a person");
    }
}
