//! These tests cover the questions that an agent asks, and the answers that reach it.

use serde_json::json;

use crate::support::fake::Fake;
use crate::support::model::{Model, Turn, bash};
use crate::support::scenarios::{asking_agent, reports};
use crate::support::{FIX, TEST, World, assert_contains, assert_has, pause};

#[test]
fn a_question_waits_with_its_work_and_the_answer_uses_no_iteration() {
    let world = World::new();
    world.submit("t", &asking_agent(), &["--iterations=1"]);
    world.submit("other", FIX, &[]);
    world.run(&["run", "--until-idle"]);
    let question = json!({ "question": "How many tries?", "choices": ["3", "5", "10"] });
    let waiting = json!({ "status": "review", "iterations": 0, "claim": null, "worktree": null, "question": question });
    assert_has(&world.show("t"), &waiting);
    assert_eq!(world.read_on_branch("t", "notes"), "half");
    assert_has(&world.show("other"), &json!({ "verdict": "proven" }));

    let report = world.run(&["report"]).succeeds().stdout;
    assert!(report.find("How many tries?").unwrap() < report.find("Ready to merge").unwrap());
    assert!(world.run(&["board"]).stdout.starts_with("t asks: How many tries?"));
    world.run(&["why", "t"]).stdout_has("How many tries?");
    world.run(&["approve", "t"]).exits(1).stderr_has("nightsmith answer t");

    world.run(&["answer", "t", "3"]).succeeds();
    world.run(&["answer", "t", "5"]).exits(1).stderr_has("no open question");
    world.run(&["run", "--until-idle"]).succeeds();
    assert_has(
        &world.show("t"),
        &json!({ "verdict": "proven", "iterations": 1, "question": null }),
    );
    assert_contains(&world.read_home_file("prompt"), "Choice 3: 10\nThe user's answer: 3\n");
}

#[test]
fn an_agent_cannot_answer_a_question() {
    let mut world = World::new();
    world.do_task(&asking_agent(), &[]).exits(1);
    let hidden = r#"env -i PATH="$PATH" HOME="$HOME" nightsmith answer t 5 2> "$HOME/refusal""#;
    world.submit("sly", &format!("{hidden}; {FIX}"), &[]);
    world.run(&["run", "--until-idle"]);
    assert_contains(&world.read_home_file("refusal"), "only a person may answer");

    world.set_env("CLAUDE_CODE_SESSION_ID", "abc");
    world.run(&["answer", "t", "5"]).stderr_has("only a person may answer");
    assert!(world.events("question_answered").is_empty());
}

#[test]
fn a_message_that_crosses_a_question_reaches_the_agent_first() {
    let world = World::new();
    let asks = reports(&json!({ "outcome": "question", "question": "Which?" }));
    world.submit(
        "t",
        &format!("if grep -q seven; then {FIX}; else {}; {asks}; fi", pause("a")),
        &[],
    );
    let engine = world.start(&["run", "--until-idle"]);
    world.await_pause("a");
    world.run(&["steer", "t", "Use seven."]).succeeds();
    world.resume("a");
    engine.finish().succeeds();
    assert_has(&world.show("t"), &json!({ "verdict": "proven", "questions": [] }));
}

#[test]
fn a_notification_starts_with_the_question() {
    let (world, receiver) = (World::new(), Fake::accept_all());
    world.configure_notifiers(&[("webhook_generic", &format!("url: {}/hook", receiver.url))]);
    world.do_task(&asking_agent(), &[]).exits(1);
    let [sent] = &*receiver.await_accepted("/hook", 1) else { panic!("one message is sent") };
    assert_contains(&sent.text, "Needs your answer");
    assert_contains(&sent.text, r#""question: How many tries?\n"#);
}

const ASKS: &str = r#"{"outcome": "question", "summary": "I began.", "question": "How many tries?", "choices": ["3", "5", "10"]}"#;

/// Has `agent` ask, answers it after a restart of the engine, and checks what the model is then sent.
fn ask_and_answer(world: &World, model: &Model, flags: &[&str]) {
    world
        .run(&[&["submit", "Fix the value", "--id=t", "--validate", TEST], flags].concat())
        .succeeds();
    let engine = world.start(&["run"]);
    world.await_status("t", "review");
    engine.kill();
    world.run(&["answer", "t", "3"]).succeeds();
    world.run(&["run", "--until-idle"]).succeeds();
    assert_has(&world.show("t"), &json!({ "verdict": "proven", "iterations": 1 }));
    assert_contains(&model.requests()[2], "marker-42");
    assert_contains(&model.requests()[2], "The user's answer: 3");
}

pub fn claude_asks_and_is_answered(world: &mut World, flags: &[&str]) {
    let asks = Turn::Use("StructuredOutput", serde_json::from_str(ASKS).unwrap());
    let turns = vec![bash("echo marker-$((6*7))"), asks, bash(FIX), Turn::Say("Fixed.")];
    let model = Model::serve(world, turns);
    ask_and_answer(world, &model, flags);
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_gets_its_answer_in_the_same_conversation() {
    claude_asks_and_is_answered(&mut World::new(), &[]);
}

#[test]
#[ignore = "needs Codex"]
fn codex_gets_its_answer_in_the_same_conversation() {
    let exec = |command| Turn::Use("exec_command", json!({ "cmd": command, "login": false }));
    let mut world = World::new();
    let turns = vec![exec("echo marker-$((6*7))"), Turn::Say(ASKS), exec(FIX), Turn::Say("Fixed.")];
    let model = Model::serve_codex(&mut world, turns);
    ask_and_answer(&world, &model, &["--agent=codex"]);
}
