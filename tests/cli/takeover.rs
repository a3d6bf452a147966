//! These tests cover a person who takes a task over with `open`, or commits on its branch.

use std::path::PathBuf;

use serde_json::json;

use crate::support::model::{Model, Turn, bash};
use crate::support::terminal::PROMPT;
use crate::support::{COMMIT, FIX, TEST, World, assert_contains, assert_has, pause, write};

const WRONG: &str = "echo nearly > value";

fn with_failed_task() -> World {
    let world = World::new();
    world.do_task(WRONG, &["--iterations=1"]).exits(1);
    world
}

fn open(world: &World) -> PathBuf {
    world.run(&["open", "t", "--path"]).succeeds().stdout.trim_end().into()
}

#[test]
#[ignore = "needs tmux"]
fn a_failed_task_is_opened_mended_and_merged_in_three_commands() {
    let world = with_failed_task();
    let terminal = world.terminal("nightsmith open t");
    terminal.shows("so this is a shell").enter("echo was-$(cat value); echo fixed > value; exit");
    terminal.shows("was-nearly").shows("next").enter("clear; nightsmith done t");
    terminal.shows("done, proven").enter("nightsmith merge t").shows("merged into main at");
    assert_eq!(world.git(&["show", "main:value"]), "fixed");
    assert!(!world.git(&["worktree", "list"]).contains("/t."));
}

#[test]
#[ignore = "needs tmux and Claude Code"]
fn open_continues_the_agents_own_conversation() {
    let mut world = World::new();
    let model =
        Model::serve(&mut world, vec![bash("echo marker-$((6*7)) > value"), Turn::Say("Tried.")]);
    world.run(&["do", "Fix it", "--id=t", "--iterations=1", "--validate", TEST]).exits(1);
    let trusted = json!({ open(&world).to_str().unwrap(): { "hasTrustDialogAccepted": true }, world.repo.to_str().unwrap(): { "hasTrustDialogAccepted": true } });
    let settings = json!({ "hasCompletedOnboarding": true, "customApiKeyResponses": { "approved": ["dummy-key"] }, "projects": trusted });
    world.write_home_file(".claude.json", &settings.to_string());
    let terminal = world.terminal("nightsmith open t");
    terminal.shows("❯").write("what went wrong").shows("what went wrong").press("Enter");
    let is_continued = |it: &String| it.contains("what went wrong") && it.contains("marker-");
    crate::support::wait_for("the request", || model.requests().iter().any(is_continued));
}

#[test]
fn a_task_that_is_only_looked_at_stays_as_it_was() {
    let world = World::new();
    world.do_task(FIX, &[]).succeeds();
    world.sh("echo 'cat value' | nightsmith open t --shell").succeeds().stdout_has("fixed");
    assert_has(&world.show("t"), &json!({ "status": "done", "verdict": "proven", "claim": null }));
    world.run(&["merge", "t"]).succeeds();
    world.run(&["open", "t"]).exits(1).stderr_has("is merged");
}

#[test]
fn changed_work_never_returns_to_its_old_verdict() {
    let world = World::new();
    world.do_task(FIX, &[]).succeeds();
    write(&open(&world).join("value"), "broken\n");
    assert_eq!(world.json(&["report"])["needs_person"][0]["id"], "t");
    world.run(&["merge", "t"]).exits(1);
    world.run(&["done", "t"]).exits(1).stderr_has("you still hold it");
    world.run(&["release", "t"]).succeeds();
    assert_has(&world.show("t"), &json!({ "status": "todo", "verdict": null }));
    assert_eq!(world.read_on_branch("t", "value"), "broken");
}

#[test]
fn open_stops_a_running_agent_and_retry_hands_the_work_back() {
    let world = World::new();
    let agent = format!(
        r#"cat > "$HOME/prompt"; if [ -e mine ]; then {FIX}; else {WRONG}; {}; fi"#,
        pause("a")
    );
    world.submit("t", &agent, &[]);
    let _engine = world.start(&["run"]);
    world.await_pause("a");
    let folder = open(&world);
    assert_eq!(std::fs::read_to_string(folder.join("value")).unwrap(), "nearly\n");
    assert_has(&world.show("t"), &json!({ "status": "in_progress", "paused": false }));
    assert_eq!(open(&world), folder);

    write(&folder.join("mine"), "by hand");
    world.run(&["retry", "t"]).succeeds();
    world.await_status("t", "done");
    assert_eq!(world.read_on_branch("t", "mine"), "by hand");
    assert_contains(&world.read_home_file("prompt"), "<changed_by_hand>\n- mine\n");
}

#[test]
fn open_saves_the_work_of_a_dead_runner() {
    let world = World::new();
    world.submit("t", &format!("{FIX}; {}", pause("a")), &[]);
    let engine = world.start(&["run"]);
    world.await_pause("a");
    engine.kill();
    world.kill_all("nightsmith");
    open(&world);
    assert_has(&world.json(&["done", "t"]), &json!({ "verdict": "proven" }));
}

#[test]
fn commits_made_on_the_branch_by_hand_go_through_the_gate() {
    let world = with_failed_task();
    world.run(&["done", "t"]).exits(1).stderr_has("nightsmith open t");
    assert_has(&world.show("t"), &json!({ "status": "failed", "claim": null }));

    let by_hand = |change: &str| {
        world
            .sh(&format!("git switch -q nightsmith/t; {change}; {COMMIT}; git switch -q main"))
            .succeeds();
    };
    by_hand(FIX);
    world.write("unrelated", "not committed");
    assert_has(
        &world.json(&["done", "t"]),
        &json!({ "verdict": "proven", "branch": "nightsmith/t" }),
    );

    by_hand(WRONG);
    world.run(&["merge", "t"]).exits(1).stdout_has("nightsmith done t");
    world.run(&["done", "t"]).exits(1);
    assert_has(&world.show("t"), &json!({ "status": "review", "verdict": null, "merge": null }));
}

#[test]
fn an_agent_can_neither_open_nor_finish_a_task_that_it_does_not_hold() {
    let mut world = with_failed_task();
    world.set_env("CLAUDE_CODE_SESSION_ID", "abc");
    world.run(&["open", "t", "--path"]).stderr_has("only a person");
    world.run(&["done", "t"]).stderr_has("no active claim");
    assert_has(&world.show("t"), &json!({ "status": "failed" }));
}

#[test]
fn retry_takes_the_settings_of_submit() {
    let world = with_failed_task();
    world.run(&["retry", "t", "--agent=nobody"]).stderr_has("there is no agent");
    world.run(&["retry", "t", "--validate=true"]).stderr_has("--waive");
    assert_has(&world.show("t"), &json!({ "status": "failed" }));

    let flags = [
        "--agent-command",
        FIX,
        "--may-edit=tests/*",
        "--priority=high",
        "--tag=again",
        "--merge=auto",
    ];
    world.run(&[&["retry", "t"], &flags[..]].concat()).succeeds();
    world.run(&["run", "--until-idle"]).succeeds();
    let expected = json!({ "verdict": "proven", "priority": "high", "tags": ["again"], "merge": { "state": "merged" } });
    assert_has(&world.show("t"), &expected);
    assert_eq!(world.events("run_started")[1]["data"]["settings"]["checks"]["may_edit"], "tests/*");
}

#[test]
#[ignore = "needs tmux"]
fn a_morning_of_six_tasks_is_reviewed() {
    let world = World::new();
    let adds = |name: &str| format!("{FIX}; echo line-of-{name} > {name}; echo I added {name}.");
    world.submit("asks", &crate::support::scenarios::asking_agent(), &[]);
    for id in ["skipped", "discarded", "commented", "merged"] {
        world.submit(id, &adds(id), &[]);
    }
    world.submit("failed", WRONG, &["--iterations=1"]);
    world.run(&["run", "--until-idle", "--concurrency=1"]);
    let terminal = world.terminal("nightsmith review");
    terminal
        .shows("review 1 of 6")
        .shows("How many tries?")
        .press("a")
        .shows("Or your own")
        .press("Down Enter");
    terminal
        .shows("review 2 of 6")
        .shows("I added merged.")
        .shows("proven")
        .press("G")
        .shows("+line-of-merged");
    terminal.press("m").shows("Merge merged").press("Enter");
    terminal.shows("I added commented.").press("c").shows("Send back").enter("Name it better");
    terminal.shows("I added discarded.").press("d").shows("Reject discarded").press("Enter");
    terminal.shows("I added skipped.").press("s");
    terminal
        .shows("review 6 of 6")
        .shows("failure")
        .press("o")
        .shows("so this is a shell")
        .enter("echo fixed | tee value > mine; exit");
    terminal.shows("f finish").press("f").shows("Finish failed").press("Enter");
    terminal.shows("m merge").press("s").shows("Skipped skipped").shows(PROMPT);

    assert_eq!(world.show("asks")["questions"][0]["answer"], "5");
    assert_eq!(world.git(&["show", "main:merged"]), "line-of-merged");
    let states =
        ["commented", "discarded", "skipped", "failed"].map(|id| world.show(id)["status"].take());
    assert_eq!(states, ["todo", "failed", "done", "done"]);
}

#[test]
fn work_by_hand_is_not_published_under_the_failed_agents_message() {
    let world = World::new();
    let report = json!({ "outcome": "done", "summary": "Tried.", "commit_message": "Use rot13" });
    let agent = format!("{WRONG}; {}", crate::support::scenarios::reports(&report));
    world.do_task(&agent, &["--iterations=1"]).exits(1);
    write(&open(&world).join("value"), "fixed\n");
    world.run(&["done", "t"]).succeeds();
    world.run(&["merge", "t"]).succeeds();
    assert!(!world.first_parents("main", "%s")[0].contains("rot13"));
}

#[test]
fn a_question_outlasts_a_look_at_the_work() {
    let world = World::new();
    world.do_task(&crate::support::scenarios::asking_agent(), &[]).exits(1);
    write(&open(&world).join("note"), "mine\n");
    assert!(world.show("t")["question"].is_object());
    world.run(&["release", "t"]).succeeds();
    assert_eq!(world.show("t")["status"], "review");
    world.run(&["answer", "t", "3"]).succeeds();
}

#[test]
fn a_task_that_is_opened_again_after_a_cancel_needs_no_token() {
    let world = with_failed_task();
    open(&world);
    world.run(&["cancel", "t"]).succeeds();
    write(&open(&world).join("value"), "fixed\n");
    world.run(&["done", "t"]).succeeds();
}

#[test]
fn work_in_place_is_checked_in_place_against_its_first_run() {
    let world = World::new();
    let validate = format!("--validate=echo \"$(cat count) passed in 1s\"; {TEST}");
    world.commit(&[("count", "8")]);
    world.do_task(WRONG, &["--param=worktree=false", "--iterations=1", &validate]).exits(1);
    world.sh(&format!("{FIX}; echo 7 > count; {COMMIT}")).succeeds();
    world.run(&["done", "t"]).exits(1).stderr_has("fewer tests");
}
