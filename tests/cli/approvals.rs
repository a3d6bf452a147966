//! These tests cover approval gates, which hold a task until a person approves it.

use serde_json::json;

use crate::support::{FIX, World, assert_contains, assert_has, pause, wait_for, write};

fn with_approval_rules(rules: &str) -> World {
    let world = World::new();
    world.configure(&format!(
        "engine: {{approvalGates: {{enabled: true, requireApproval: {rules}}}}}"
    ));
    world
}

#[test]
fn an_approval_request_shows_a_person_everything_that_would_run() {
    let world = with_approval_rules("[{params: {timeout_minutes: 600}}]");
    let flags = [
        "--param=timeout_minutes=600",
        "--param=setup=./prepare",
        "--holdout=./hidden",
        "--mode=yolo",
        "--merge=auto",
    ];
    world.submit("gated", "./my-agent", &flags);
    let shown = world.run(&["show", "gated"]).stdout;
    for part in [
        "agent command: ./my-agent",
        "set-up: ./prepare",
        "holdout: ./hidden",
        "yolo mode",
        "merge: auto",
    ] {
        assert_contains(&shown, part);
    }
    world.do_task(r#"nightsmith show gated --json > "$HOME/seen""#, &["--no-validate"]).succeeds();
    assert!(
        world.read_home_file("seen").contains("./prepare")
            && !world.read_home_file("seen").contains("./hidden")
    );
}

#[test]
fn a_rule_that_no_task_can_match_is_an_error() {
    let world = with_approval_rules("[{params: {permissionMode: yolo}}]");
    world.run(&["submit", "Anything"]).exits(2).stderr_has("did you mean `permission_mode`");
}

#[test]
fn a_task_that_matches_any_field_of_a_rule_waits_for_approval() {
    let world = with_approval_rules(
        "[{template: [bug_hunt]}, {params: {deploy: true, permission_mode: yolo}}, {source: file_drop}]",
    );
    world.submit("template", FIX, &["-t=bug-hunt"]);
    world.submit("param", FIX, &["--param=deploy=Yes"]);
    world.submit("mode", FIX, &["--mode=yolo"]);
    world.submit("free", FIX, &["--param=deploy=false"]);
    write(
        &world.workspace().join("tasks/inbox/a.yaml"),
        "id: dropped\nprompt: Go\nagent_command: 'true'",
    );
    world.run(&["run", "--until-idle"]).succeeds();
    let mut waiting = world.listed_ids(&["--status=awaiting_approval", "--any-project"]);
    waiting.sort();
    assert_eq!(waiting, ["dropped", "mode", "param", "template"]);
    assert_eq!(world.show("free")["status"], "done");
    world.run(&["claim", "param"]).exits(1).stderr_has("awaiting approval");
    assert_eq!(world.json(&["duplicate", "param"])["status"], "awaiting_approval");

    world.run(&["approve", "template"]).succeeds();
    let rejected = world.json(&["reject", "param", "--reason", "Not tonight"]);
    assert_has(
        &rejected,
        &json!({ "status": "failed", "failure": { "class": "rejected", "reason": "Not tonight" } }),
    );
    world.run(&["run", "--until-idle"]).succeeds();
    assert_eq!(world.show("template")["verdict"], "proven");
    assert_eq!(world.json(&["retry", "param"])["status"], "awaiting_approval");
}

#[test]
fn an_edited_task_needs_approval_again() {
    let world = with_approval_rules("[{source: cli}]");
    world.submit("t", &format!("{}; {FIX}", pause("work")), &[]);
    world.run(&["approve", "t"]).succeeds();
    assert_eq!(world.json(&["edit", "t", "-d", "Something else"])["status"], "awaiting_approval");
    world.run(&["approve", "t"]).succeeds();
    let engine = world.start(&["run", "--until-idle"]);
    world.await_pause("work");
    world.run(&["edit", "t", "-d", "A third thing"]).succeeds();
    engine.finish().succeeds();
    assert_has(&world.show("t"), &json!({ "status": "awaiting_approval", "iterations": 0 }));

    world.run(&["create", "A card", "--id=card"]).succeeds();
    assert_eq!(world.json(&["edit", "card", "--kind=afk"])["status"], "awaiting_approval");
}

#[test]
fn an_unanswered_approval_request_is_rejected_at_its_timeout() {
    let world = World::new();
    world.submit("t", FIX, &[]);
    world.configure(
        "engine: {approvalGates: {timeoutMinutes: 0.01, requireApproval: [{source: cli}]}}",
    );
    let engine = world.start(&["run"]);
    wait_for("the timeout", || !world.events("task_failed").is_empty());
    engine.kill();
    assert_has(&world.show("t"), &json!({ "iterations": 0, "failure": { "class": "rejected" } }));

    world.submit("unwatched", FIX, &[]);
    world.await_status("unwatched", "failed");
    world.run(&["approve", "unwatched"]).exits(1);
    assert_has(&world.json(&["review"]), &json!([{ "id": "unwatched" }, { "id": "t" }]));
}

#[test]
fn an_agent_cannot_approve_even_with_its_environment_cleared() {
    let world = with_approval_rules("[{template: research}]");
    world.submit("gated", FIX, &["-t=research"]);
    let tries = [
        "approve gated",
        "done gated --waive=fine",
        "edit t --max-cost=99",
        "edit t --merge=auto",
        "steer gated Go",
    ]
    .map(|verb| {
        format!(r#"env -i HOME="$HOME" PATH="$PATH" perl -MPOSIX -e 'setsid; exec @ARGV' nightsmith {verb} 2>> "$HOME/said""#)
    });
    world.do_task(&format!("{}; {FIX}", tries.join("; ")), &[]).succeeds();
    assert_eq!(
        world.read_home_file("said").matches("only a person may").count(),
        5,
        "{}",
        world.read_home_file("said")
    );
    assert_contains(
        &world.run(&["show", "gated"]).stdout,
        "needed, since its template is research",
    );
}

#[test]
fn rules_match_the_settings_that_a_task_would_really_run_with() {
    let world = with_approval_rules("[{params: {model: opus, permission_mode: yolo}}]");
    world.submit("disguised", FIX, &["--model=opus", "--param=model=haiku"]);
    world.submit("plain", FIX, &[]);
    world.run(&["run", "--until-idle", "--mode=yolo"]).succeeds();
    assert_eq!(world.listed_ids(&["--status=awaiting_approval"]).len(), 2);
}

#[test]
fn a_rule_on_a_tag_holds_a_task_from_the_start() {
    for rules in ["[{tags: Deploy}]", "[{params: {tags: deploy}}]"] {
        let world = with_approval_rules(rules);
        world.submit("task", FIX, &["--tag=web,deploy"]);
        world.create_card("card", &["--tag=deploy"]);
        world.submit("other", FIX, &["--tag=web"]);
        assert_eq!(world.listed_ids(&["--status=awaiting_approval"]).len(), 2, "{rules}");
        assert_eq!(world.show("other")["status"], "todo");
    }
}

#[test]
fn an_agent_cannot_reword_its_task_or_take_over_one_that_lands_by_itself() {
    let world = World::new();
    world.run(&["create", "Mine", "--id=auto", "--merge=auto"]).succeeds().stdout_has("Mine");
    world.run(&["show", "auto"]).stdout_has("by itself, if the work passes a validation");
    world.run(&["create", "Other", "--id=plain", "--validate=false"]).succeeds();
    let refused = [
        "edit t --title Easier",
        "edit t -d Easier",
        "steer t Easier",
        "edit plain --validate true",
        "edit auto --kind afk",
        "steer auto More",
        "add-milestone auto --title More",
        "add-milestone t --title Easier",
        "autopilot auto on",
        "done auto",
    ];
    let allowed = ["edit plain -d Details", "edit t --tag slow", "comment t Hello"];
    let tries = refused.iter().chain(&allowed).map(|verb| {
        format!(r"nightsmith {verb} 2>&1 </dev/null | grep -q 'only a person may' && echo {verb} >> ~/said")
    });
    world.do_task(&format!("{}; {FIX}", tries.collect::<Vec<_>>().join("; ")), &[]).succeeds();
    assert_eq!(world.read_home_file("said").lines().collect::<Vec<_>>(), refused);
    assert_has(&world.show("plain"), &json!({ "prompt": "Details" }));
}

#[test]
fn a_task_that_an_agent_submits_inherits_its_restrictions() {
    let world = World::new();
    world.configure("engine: {approvalGates: {requireApproval: [{source: inbox}]}}\ntaskDefaults: {maxCostUsd: 1}");
    let verbs = [
        "submit Go --id=child",
        "submit Go --max-cost=0",
        "duplicate child --max-cost=9",
        "edit child -d Worse",
    ];
    world.install_script(
        "busy",
        &verbs.map(|verb| format!(r#"nightsmith {verb} 2>> "$HOME/said"; true"#)).join("\n"),
    );
    write(
        &world.workspace().join("tasks/inbox/a.yaml"),
        "{id: t, prompt: Go, agent_command: busy}",
    );
    world.run(&["run", "--until-idle"]).succeeds();
    world.run(&["approve", "t"]).succeeds();
    world.run(&["run", "--until-idle"]).succeeds();
    assert_has(&world.show("child"), &json!({ "source": "inbox", "status": "awaiting_approval" }));
    assert_eq!(
        world.read_home_file("said").matches("only a person may").count(),
        3,
        "{}",
        world.read_home_file("said")
    );
}

#[test]
fn an_approval_request_includes_the_engines_own_settings() {
    let world = World::new();
    world.configure(
        "engine: {approvalGates: {requireApproval: [{source: cli}]}}\n\
         agents: {spare: {command: echo spare}}\ntaskDefaults: {fallback: spare}",
    );
    let engine = world.start(&["run", "--mode=autonomous"]);
    engine.await_output("engine started");
    world.submit("t", FIX, &[]);
    let expected = json!({ "mode": "autonomous", "fallback": "spare (echo spare)" });
    assert_has(&world.show("t")["approval"]["will_run"], &expected);
}
