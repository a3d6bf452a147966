//! These tests cover what an agent is told of its task's past, and the commits and the summaries with
//! which its work is handed over.

use serde_json::json;

use crate::support::model::{Model, Turn, bash};
use crate::support::scenarios::reports;
use crate::support::{FIX, TEST, World, assert_contains, assert_has};

/// Returns an agent that runs the script of its iteration, and keeps each prompt as `prompt-N`.
fn by_iteration(scripts: &[&str]) -> String {
    let cases: Vec<_> =
        scripts.iter().zip(1..).map(|(script, n): (_, u32)| format!("{n}) {script};;")).collect();
    format!(
        r#"cat > "$HOME/prompt-$NIGHTSMITH_ITERATION"; case $NIGHTSMITH_ITERATION in {} esac"#,
        cases.join(" ")
    )
}

#[test]
fn an_agent_with_no_conversation_is_told_what_it_tried() {
    let world = World::new();
    let agent =
        by_iteration(&["echo a > value; echo I tried a.", "echo b > value; echo I tried b.", FIX]);
    world.do_task(&agent, &[]).succeeds();
    let second = world.read_home_file("prompt-2");
    assert_contains(&second, "Iteration 1: I tried a.\nWhy it did not pass: ");
    assert_contains(&second, "<changed_files>\n- value\n");
    assert_contains(&world.read_home_file("prompt-3"), "Iteration 2: I tried b.");
}

#[test]
#[ignore = "needs Claude Code"]
fn a_conversation_goes_on_until_it_has_failed_twice_in_the_same_way() {
    let mut world = World::new();
    let turns = vec![
        bash("echo marker-$((6*7)); echo a > value"),
        Turn::Say("I tried a."),
        bash("echo b > value"),
        Turn::Say("I tried b."),
        bash(FIX),
        Turn::Say("Fixed."),
    ];
    let model = Model::serve(&mut world, turns);
    world
        .run(&["do", "Fix the value", "--validate", &format!("echo error: wrong; {TEST}")])
        .succeeds();
    let requests = model.requests();
    assert_contains(&requests[2], "marker-42");
    assert!(!requests[4].contains("marker-42"));
    for told in ["this is a fresh start", "Iteration 1: I tried a.", "Iteration 2: I tried b."] {
        assert_contains(&requests[4], told);
    }
}

#[test]
fn a_repair_is_told_of_the_other_task_and_keeps_the_tasks_message() {
    let world = World::new();
    let other = format!("{FIX}; echo theirs > notes");
    let prompt = "Write the notes\n\nReaders need them for the release.";
    world
        .run(&["do", prompt, "--id=notes", "--agent-command", &other, "--validate", TEST])
        .succeeds();
    let says = |subject: &str| reports(&json!({ "commit_message": subject }));
    let first = format!("{FIX}; echo ours > notes; {}", says("Add our notes"));
    let repair = format!("echo both > notes; {}", says("Resolve the conflict"));
    world.do_task(&by_iteration(&[&first, &repair]), &[]).succeeds();

    let preview = world.json(&["merge", "t", "--dry-run"]);
    let conflict = json!({ "id": "t", "conflicts": [], "conflicts_with": [{ "id": "notes", "files": ["notes"] }] });
    assert_has(&preview["merges"][0], &conflict);
    assert!(world.events("merge_requested").is_empty());
    world.run(&["merge", "notes"]).succeeds();
    world.run(&["merge", "--dry-run"]).succeeds().stdout_has("conflicts with main in notes");

    world.run(&["merge", "t"]).succeeds();
    let told = world.read_home_file("prompt-2");
    assert_contains(
        &told,
        "The task notes, \"Write the notes\". It asked: Write the notes Readers need them",
    );
    assert!(!told.contains("did not pass"), "{told}");
    assert_eq!(world.first_parents("main", "%s")[0], "Add our notes");
}

#[test]
fn memory_says_that_work_worked_only_while_it_is_merged() {
    let world = World::new();
    world.do_task(&format!("{FIX}; echo Used a lever."), &[]).succeeds();
    let memory = || world.run(&["memory", "--search", "lever"]).succeeds().stdout;
    assert_contains(&memory(), "Not merged");
    world.run(&["merge", "t"]).succeeds();
    assert_contains(&memory(), "What worked: Used a lever");
    world.git(&["reset", "--hard", "HEAD^"]);
    world.run(&["report"]).succeeds();
    world.run(&["reject", "t"]).succeeds();
    assert!(!memory().contains("What worked"));
    assert_has(&world.show("t"), &json!({ "status": "failed", "branch": "nightsmith/t" }));
}

#[test]
fn each_commit_says_what_it_did_and_a_squash_has_the_tasks_message() {
    let world = World::new();
    world.configure("taskDefaults: {mergeStyle: squash}");
    world.git(&[
        "-c",
        "user.name=A",
        "-c",
        "user.email=a@b",
        "commit",
        "--allow-empty",
        "-m",
        "core: tidy up",
    ]);
    let message = "value: fix it\n\nIt was broken.";
    let step = |script: &str, summary: &str| {
        format!("{script}; {}", reports(&json!({ "summary": summary, "commit_message": message })))
    };
    let steps = [
        step("echo a > value", "Began."),
        step("true", "Looked."),
        step(FIX, "Spelled the word rightly. It passes."),
    ];
    world.do_task(&by_iteration(&steps.each_ref().map(String::as_str)), &[]).succeeds();
    assert_contains(&world.read_home_file("prompt-1"), "<recent_commits>\ncore: tidy up\n");
    assert_eq!(
        world.first_parents("nightsmith/t", "%s")[..3],
        ["Spelled the word rightly", "value: fix it", "core: tidy up"]
    );
    world.run(&["merge", "t"]).succeeds();
    let merged = world.git(&["log", "-1", "--format=%B", "main"]);
    assert!(merged.starts_with(&format!("{message}\n\nNightsmith-Task: t\n")), "{merged}");
}

#[test]
fn a_send_back_shows_what_it_changed_or_that_it_changed_nothing() {
    let world = World::new();
    world.do_task(&by_iteration(&[FIX, "true", "echo more > notes"]), &[]).succeeds();
    world.run(&["diff", "t", "--since-comment"]).stderr_has("no comment");
    let send_back = || {
        world.run(&["retry", "t", "-m", "Add notes"]).succeeds();
        world.run(&["run", "--until-idle"]).succeeds();
        world
            .run(&["report"])
            .succeeds()
            .stdout
            .contains("Nothing has changed since you sent it back")
    };
    assert!(send_back());
    assert!(!send_back());
    assert_eq!(
        world.run(&["diff", "t", "--since-comment", "--stat"]).stdout,
        "notes  +1  -0\n1 file, +1 -0\n"
    );
    world.run(&["diff", "t", "--stat"]).stdout_has("2 files, +2 -1");
}

#[test]
fn the_report_lists_each_task_once_and_none_of_the_demos() {
    let world = World::new();
    world.run(&["demo"]).succeeds();
    world.do_task(&format!("{FIX}; echo I turned the dial."), &[]).succeeds();
    world.run(&["report"]).stdout_has("my app: Fix the value").stdout_has("I turned the dial.");
    world.write("value", "in the way");
    world.run(&["merge", "t"]).exits(1);
    let counts = json!({ "needs_person": 1, "ready_to_merge": 0, "failed": 0, "done": 0 });
    assert_has(&world.json(&["report"])["counts"], &counts);
}
