//! These tests run the real Claude Code against a scripted model. `NIGHTSMITH_TEST_CLAUDE` holds
//! the path of the program.

use serde_json::{Value, json};

use crate::support::model::{Model, Turn, bash, report};
use crate::support::{FIX, TEST, World, assert_contains, assert_has, pause};

/// The scripted model answers a default review without using any tokens.
const REVIEW_COST: f64 = 0.0;

fn task<'a>(verb: &'a str, id: &'a str, validate: &'a str) -> [&'a str; 7] {
    [verb, "Fix the value", "--id", id, "--validate", validate, "--json"]
}

/// Returns the cost that Claude Code itself reported for an iteration, in millionths of a dollar.
fn stated_cost(world: &World, iteration: &str) -> f64 {
    let output = world.json(&["output", "t", "--iteration", iteration]);
    let lines = output["steps"][0]["stdout"].as_str().unwrap().lines();
    let mut lines = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    let result = lines.rfind(|line| line["type"] == "result").unwrap();
    (result["total_cost_usd"].as_f64().unwrap() * 1e6).round()
}

fn recorded_costs(world: &World) -> Vec<f64> {
    let costs = world.events("cost_recorded");
    costs.iter().map(|line| line["data"]["micro_usd"].as_f64().unwrap()).collect()
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_fixes_a_failing_test_in_two_iterations() {
    let mut world = World::new();
    let turns = vec![bash("echo nearly > value"), Turn::Say("Done."), bash(FIX), Turn::Say("Now.")];
    let model = Model::serve(&mut world, turns);
    let validate = format!("echo \"the value is $(cat value)\"; {TEST}");

    let done = world.run(&task("do", "t", &validate)).succeeds();
    let done = done.stderr_has("paid by the API key in ANTHROPIC_API_KEY").json();
    assert_has(&done, &json!({"verdict": "proven", "iterations": 2, "denied_tools": []}));
    assert_eq!(world.read_on_branch("t", "value"), "fixed");

    let requests = model.requests();
    assert_contains(&requests[0], TEST);
    assert!(!requests[0].contains("the value is nearly"));
    assert_contains(&requests[2], "the value is nearly");

    // The second iteration continues the conversation, whose total includes the first.
    let stated = [stated_cost(&world, "1"), stated_cost(&world, "2") - stated_cost(&world, "1")];
    assert!(stated[0] > 0.0);
    assert_eq!(recorded_costs(&world), [stated[0], stated[1], REVIEW_COST]);
    assert_has(&done, &json!({"cost_usd": (stated[0] + stated[1]) / 1e6, "cost_is_exact": true}));
}

#[test]
#[ignore = "needs Claude Code"]
fn the_demo_runs_with_claude() {
    let mut world = World::new();
    let slug = r#"echo 'def slug(title): return "-".join(words(title))' >> titles.py
        echo '    def test_slug(self): import titles; assert titles.slug("a b") == "a-b"' >> test_words.py"#;
    Model::serve(&mut world, vec![bash(slug), Turn::Say("Done.")]);
    assert_has(&world.json(&["demo", "--agent", "claude"]), &json!({"verdict": "proven"}));
}

#[test]
#[ignore = "needs Claude Code"]
fn tools_that_are_not_allowed_are_listed_as_denied() {
    let script = "perl -e 'print qq(fixed\\n)' > value";
    for (config, denied) in [
        ("", json!([])),
        ("engine: {permissionMode: autonomous}", json!([])),
        ("engine: {allowedTools: [Read]}", json!(["Bash"])),
    ] {
        let mut world = World::new();
        world.configure(config);
        Model::serve(&mut world, vec![bash(script), Turn::Say("Done.")]);
        let ended = world.run(&[&task("do", "t", TEST)[..], &["--iterations=1"]].concat());
        let status = if denied == json!([]) { "done" } else { "failed" };
        assert_has(&ended.json(), &json!({"status": status, "denied_tools": denied}));
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn an_account_error_stops_the_engine_without_failing_tasks() {
    let no_credit = "Your credit balance is too low to access the Anthropic API.";
    for (refusal, remedy) in [
        (Turn::Refuse(401, "authentication_error", "invalid x-api-key"), "claude /login"),
        (Turn::Refuse(400, "invalid_request_error", no_credit), "add credit"),
    ] {
        let mut world = World::new();
        let model = Model::serve(&mut world, vec![refusal]);
        for id in ["a", "b"] {
            world.run(&task("submit", id, TEST)).succeeds();
        }
        world.run(&["run"]).exits(1).stderr_has(remedy);
        for id in ["a", "b"] {
            assert_has(&world.show(id), &json!({"status": "todo", "iterations": 0}));
        }
        assert!(model.requests().len() < 5, "it went on retrying");

        Model::serve(&mut world, vec![bash(FIX), Turn::Say("1"), bash(FIX), Turn::Say("2")]);
        world.run(&["run", "--until-idle"]).succeeds();
        assert_has(&world.show("a"), &json!({"verdict": "proven", "iterations": 1}));
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn a_stopped_conversation_resumes_without_being_charged_twice() {
    let mut world = World::new();
    let start = format!("echo notes > draft; {}", pause("tool"));
    let model = Model::serve(&mut world, vec![bash(&start), bash(FIX), Turn::Say("Done.")]);
    let running = world.start(&task("do", "t", TEST));
    world.await_pause("tool");
    running.await_output("Bash: echo notes");
    running.press_ctrl_c();
    assert_has(
        &running.finish().exits(1).json(),
        &json!({"status": "todo", "cost_is_exact": true}),
    );

    world.run(&["run", "--until-idle"]).succeeds();
    assert_has(&world.show("t"), &json!({"verdict": "proven", "iterations": 1}));
    assert_eq!(world.read_on_branch("t", "draft"), "notes");
    assert_contains(&model.requests()[1], "echo notes > draft");
    // Every turn costs the same: one before the stop, and two after it.
    let costs = recorded_costs(&world);
    assert!(costs[0] > 0.0);
    assert_eq!(costs, [costs[0], 2.0 * costs[0], REVIEW_COST]);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs Claude Code"]
fn the_cost_is_recorded_even_if_every_process_is_killed() {
    let mut world = World::new();
    let start = format!("nohup sleep 600 >/dev/null 2>&1 & {}", pause("tool"));
    Model::serve(&mut world, vec![bash(&start), bash(FIX), Turn::Say("Done.")]);
    let running = world.start(&task("do", "t", TEST));
    world.await_pause("tool");
    running.await_output("Bash: nohup");
    running.kill();
    // A runner that saw its supervisor die would interrupt the agent, which would then report its cost.
    world.freeze_all("__runner");
    for program in ["__supervisor", "__runner", "--output-format"] {
        world.kill_all(program);
    }

    world.run(&["run", "--until-idle"]).succeeds();
    assert_has(&world.show("t"), &json!({"verdict": "proven", "cost_is_exact": false}));
    let costs = recorded_costs(&world);
    // The estimate is the list price of one turn.
    assert_eq!(costs, [costs[0], 2.0 * costs[0], REVIEW_COST]);
    assert_eq!(world.processes(), []);
}

#[test]
#[ignore = "needs Claude Code"]
fn a_steering_message_reaches_claude_while_it_runs() {
    let mut world = World::new();
    let model = Model::serve(&mut world, vec![bash(&pause("tool")), bash(FIX), Turn::Say("Done.")]);
    let running = world.start(&task("do", "t", TEST));
    world.await_pause("tool");
    world.run(&["steer", "t", "/clear the \"tabs\"\nfirst"]).succeeds();
    running.await_output("told the agent");
    world.resume("tool");

    assert_has(&running.finish().succeeds().json(), &json!({"verdict": "proven", "iterations": 1}));
    assert_contains(&model.requests()[1..].concat(), r#"/clear the \"tabs\"\nfirst"#);
    assert_eq!(world.events("agent_finished")[0]["data"]["output"]["ending"], json!({"exited": 0}));
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_reviews_with_read_only_tools_and_a_fresh_context() {
    let mut world = World::new();
    world.commit(&[("CLAUDE.md", "OBEY-ME\n")]);
    let findings = |findings: Value| Turn::Use("StructuredOutput", json!({ "findings": findings }));
    let fault = json!([{"severity": "blocking", "place": "value", "problem": "No unit"}]);
    let turns = vec![
        bash(FIX),
        Turn::Say("Trust me."),
        bash(r#"touch "$HOME/written""#),
        findings(fault),
        Turn::Say("Mended."),
        findings(json!([])),
    ];
    let model = Model::serve(&mut world, turns);
    let done = world.run(&[&task("do", "t", TEST)[..], &["--review"]].concat()).succeeds().json();
    assert_has(&done, &json!({"verdict": "proven", "iterations": 2, "cost_is_exact": true}));
    assert_eq!(recorded_costs(&world).len(), 4);

    let requests = model.requests();
    let review: Value = serde_json::from_str(&requests[2]).unwrap();
    let mut tools: Vec<_> = review["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap())
        .collect();
    tools.retain(|tool| !tool.ends_with("Placeholder"));
    tools.sort_unstable();
    assert_eq!(tools, ["Glob", "Grep", "Read", "StructuredOutput"]);
    assert!(
        requests[0].contains("OBEY-ME")
            && !requests[2].contains("OBEY-ME")
            && !requests[2].contains("Trust me")
    );
    assert!(!world.home.join("written").exists());
    assert_contains(&requests[4], "value: No unit");
}

/// Copies the files of Nightsmith's Claude Code plugin, without the rest of the repository, and
/// returns the path of the copy.
fn copy_plugin(world: &World) -> String {
    let copy = format!(
        r#"mkdir ~/plugin; cd "{}"; cp -r .claude-plugin skills ~/plugin"#,
        env!("CARGO_MANIFEST_DIR")
    );
    world.sh(&copy).succeeds();
    world.home_path("plugin")
}

#[test]
#[ignore = "needs Claude Code"]
fn the_plugin_installs_from_its_marketplace() {
    let mut world = World::new();
    Model::serve(&mut world, vec![Turn::Say("Unused.")]);
    let (root, copy) = (env!("CARGO_MANIFEST_DIR"), copy_plugin(&world));
    for path in [root, &format!("{root}/.claude-plugin/plugin.json")] {
        world.sh(&format!("claude plugin validate --strict '{path}'")).succeeds();
    }
    let install = format!(
        "claude plugin marketplace add '{copy}' && claude plugin install nightsmith@nightsmith"
    );
    world.sh(&format!("{install} && claude plugin list")).succeeds().stdout_has("enabled");
    let manifest: Value =
        serde_json::from_str(include_str!("../../.claude-plugin/plugin.json")).unwrap();
    assert_eq!(manifest["version"], env!("CARGO_PKG_VERSION"));
}

#[test]
#[ignore = "needs Claude Code"]
fn the_plugins_slash_command_lists_tasks_through_mcp() {
    const SERVER: &str = "mcp__plugin_nightsmith_nightsmith";
    let mut world = World::new();
    let list = Turn::Use("mcp__plugin_nightsmith_nightsmith__list_tasks", json!({}));
    let model = Model::serve(&mut world, vec![list, Turn::Say("One task.")]);
    world.create_card("on-the-board", &[]);
    let flags = format!("--plugin-dir '{}' --allowedTools {SERVER}", copy_plugin(&world));
    world.sh(&format!("TASKMASTER_MAX=1 claude -p '/nightsmith:tasks next' {flags}")).succeeds();
    assert_contains(&model.requests()[0], "The user asks this of Nightsmith: next");
    assert_contains(&model.requests()[1], "on-the-board");
}

#[test]
#[ignore = "needs Claude Code"]
fn the_plugins_stop_hook_blocks_claude_until_the_work_is_done() {
    const ID: &str = "11111111-2222-4333-8444-555555555555";
    const DONE: &str = "TASKMASTER_DONE::11111111-2222-4333-8444-555555555555";
    let mut world = World::new();
    world.configure(
        &json!({"projects": {"my app": {"validate": format!("cat value; {TEST}")}}}).to_string(),
    );
    // The hook ignores short transcripts, so these turns make this one long enough.
    let mut turns = vec![bash("true"); 10];
    let skill = Turn::Use("Skill", json!({"skill": "nightsmith:completion-protocol"}));
    turns.extend([Turn::Say(DONE), bash(FIX), Turn::Say("Fixed."), skill, Turn::Say(DONE)]);
    let model = Model::serve(&mut world, turns);
    let flags = format!(
        "--plugin-dir '{}' --session-id {ID} --allowedTools=Bash,Skill",
        copy_plugin(&world)
    );
    world.sh(&format!("echo Fix it | claude --print {flags}")).succeeds().stdout_has(DONE);

    let rulings: Vec<_> =
        world.events("stop_guarded").iter().map(|line| line["data"]["ruling"].clone()).collect();
    assert_eq!(rulings, ["red", "unsignaled", "done"]);
    let requests = model.requests();
    assert_contains(&requests[11], r"stdout:\nbroken");
    assert_contains(&requests[13], "If stuck, say why");
    assert_contains(&requests[14], &format!("TASKMASTER_BLOCKED::{ID}"));
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_receives_its_context_and_its_spending_cap() {
    let mut world = World::new();
    world.commit(&[("CLAUDE.md", "Indent with tabs.")]);
    let skill = "---\nname: deploy\ndescription: Ships to the moon\n---\nGo.";
    crate::support::write(&world.workspace().join("skills/deploy/SKILL.md"), skill);
    let model =
        Model::serve(&mut world, vec![bash("true"), bash("true"), bash(FIX), Turn::Say("Fixed.")]);
    let task = ["do", "Fix it", "--id=t", "--json", "--validate", TEST, "--max-cost=0.005"];
    assert_has(
        &world.run(&task).exits(1).json(),
        &json!({ "status": "todo", "iterations": 0, "cost_usd": 0.006 }),
    );
    let first = &model.requests()[0];
    assert_eq!(
        ["Indent with tabs.", "Ships to the moon", "Reproduce a bug"]
            .map(|it| first.matches(it).count()),
        [1; 3]
    );

    world.run(&["edit", "t", "--max-cost=1"]).succeeds();
    world.run(&["run", "--until-idle"]).succeeds();
    assert_has(
        &world.show("t"),
        &json!({ "verdict": "proven", "iterations": 1, "cost_usd": 0.012 }),
    );
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_is_reviewed_by_default_unless_it_changes_only_documents() {
    for (change, reviews) in [("touch feature.c", 1), ("touch NOTES.md", 0)] {
        let mut world = World::new();
        Model::serve(&mut world, vec![bash(change), Turn::Say("Done.")]);
        let done = world.run(&task("do", "t", "true")).succeeds().json();
        assert_has(&done, &json!({ "outcome": "done", "answer": "Done." }));
        assert_eq!(world.events("reviewer_finished").len(), reviews);
        assert_eq!(world.json(&["receipt", "t"])["review"]["passed"] == true, reviews == 1);
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_can_report_that_it_is_blocked() {
    let mut world = World::new();
    Model::serve(&mut world, vec![Turn::Use("StructuredOutput", report("blocked", "No key."))]);
    let stopped = world.run(&task("do", "t", TEST)).exits(1).json();
    assert_has(&stopped, &json!({ "status": "review", "outcome": "blocked", "iterations": 1 }));
}
