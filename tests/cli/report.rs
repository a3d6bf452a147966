//! These tests check the summaries that `report`, `costs`, `metrics` and `insights` print.

use serde_json::{Value, json};

use crate::support::{FIX, World, assert_contains, assert_has};

/// Returns an agent command that reports a cost of `usd` and then runs `agent`.
fn with_cost(usd: &str, agent: &str) -> String {
    format!(r#"echo '{{"cost_usd": {usd}}}' > "$NIGHTSMITH_REPORT"; {agent}"#)
}

/// Returns the array of each item's `field`.
fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|it| it[field].clone()).collect()
}

/// Returns a world after an engine run in which some tasks finished, some failed and some were left
/// waiting for a person.
fn with_mixed_outcomes() -> World {
    let world = World::new();
    world.configure("engine: {approvalGates: {requireApproval: [{template: doc-gen}]}}\ntaskDefaults: {budget: {monthlyUsd: 100}}");
    world.submit("good", &with_cost("2", FIX), &["--model=opus"]);
    for id in ["bad-1", "bad-2"] {
        world.submit(id, &with_cost("0.25", "true"), &["--validate", "echo FAILED login; exit 1"]);
    }
    world.submit("words", "echo The answer is 42.", &["-t=research", "--no-validate"]);
    world.submit("gated", FIX, &["-t=doc-gen"]);
    world.submit("short", &with_cost("0.5", "true"), &["--max-cost=0.5"]);
    world.run(&["run", "--until-idle"]).exits(1);
    world
}

#[test]
fn the_report_summarizes_tasks_by_outcome() {
    let world = with_mixed_outcomes();
    let report = world.json(&["report"]);
    let ids = ["ready_to_merge", "needs_person", "failed", "done"]
        .map(|section| column(&report[section], "id"));
    assert_eq!(json!(ids), json!([["good"], ["short", "gated"], ["bad-2", "bad-1"], ["words"]]));
    assert_has(&report, &json!({ "cost_usd": 3.5, "calls": 7, "unknown_calls": 1 }));
    let page = world.run(&["report", "--limit=1"]).succeeds().stdout;
    for words in [
        "nightsmith/good (1 file",
        "FAILED login",
        "and 1 more",
        "The answer is 42.",
        "--max-cost",
        "$3.50+",
    ] {
        assert_contains(&page, words);
    }

    world.run(&["archive", "bad-1"]).succeeds();
    world.run(&["retry", "bad-2"]).succeeds();
    assert_eq!(world.json(&["report"])["counts"]["failed"], 0);
    let later = world.json(&["report", "--since=2999-01-01"]);
    assert_has(
        &later,
        &json!({ "counts": { "ready_to_merge": 0, "needs_person": 2 }, "ready_earlier": 1, "calls": 0 }),
    );
}

#[test]
fn costs_and_metrics_add_up_in_every_grouping() {
    let world = with_mixed_outcomes();
    let costs = world.json(&["costs", "--days=7", "--period=month"]);
    let shares =
        |group: &str| json!([column(&costs[group], "name"), column(&costs[group], "cost_usd")]);
    assert_eq!(shares("by_model"), json!([["opus", "command"], [2.0, 1.5]]));
    assert_eq!(shares("by_project"), json!([["my app"], [3.5]]));
    assert_eq!(
        shares("by_task"),
        json!([["good", "bad-1", "bad-2", "short", "words"], [2.0, 0.5, 0.5, 0.5, 0.0]])
    );
    world.run(&["costs"]).stdout_has(&format!("opus     $2.00   {}\n", "█".repeat(30)));

    let expected = json!({
        "tasks": 4, "done": 2, "proven": 1, "failed": 2, "success_rate": 0.5, "mean_iterations": 1.5,
        "by_failure_class": { "test": 2 }, "by_model": { "command": { "tasks": 3, "cost_per_done_usd": 1.0 } },
    });
    assert_has(&world.json(&["metrics"]), &expected);
    let insights = world.json(&["insights"]);
    assert_eq!(column(&insights["recurring_failures"], "tasks"), json!([["bad-2", "bad-1"]]));
    assert_has(&insights, &json!({ "models": [], "flaky_validations": [] }));
}

#[test]
fn insights_point_out_an_overpriced_model_and_a_flaky_validation() {
    let world = World::new();
    for (number, (model, usd)) in
        [("opus", "1"), ("haiku", "0.1")].iter().cycle().take(10).enumerate()
    {
        world.submit(
            &format!("t{number}"),
            &with_cost(usd, "true"),
            &["--no-validate", "--model", model],
        );
    }
    let third_time = r#"echo >> "$HOME/runs"; [ $(wc -l < "$HOME/runs") -ge 3 ]"#;
    world.submit("lucky", "echo same > value", &["--validate", third_time]);
    world.run(&["run", "--until-idle"]).succeeds();
    let insights = world.json(&["insights"]);
    assert_eq!(column(&insights["models"], "advice"), json!(["use haiku, or `model: auto`"]));
    assert_eq!(column(&insights["flaky_validations"], "tasks"), json!([["lucky"]]));
}

#[test]
fn summary_verbs_work_without_creating_a_missing_workspace() {
    let world = World::new();
    for verb in ["report", "costs", "metrics", "insights", "memory", "schedule", "info"] {
        assert!(!world.run(&[verb, "--dir=none"]).succeeds().stdout.is_empty());
        world.json(&[verb, "--dir=none"]);
    }
    assert!(!world.repo.join("none").exists());
}

#[test]
fn the_report_names_a_task_that_waits_for_a_budget() {
    let world = World::new();
    world.configure("taskDefaults: {budget: {monthlyUsd: 1}}");
    world.do_task(&with_cost("1", FIX), &[]).succeeds();
    world.submit("late", FIX, &[]);
    world.run(&["report"]).stdout_has("late waits until").stdout_has("budget of $1.00 is spent");
}

#[test]
fn work_that_is_built_on_discarded_work_is_not_ready_to_merge() {
    let world = World::new();
    world.submit("t", FIX, &[]);
    world.submit("u", "touch u", &["--depends-on=t", "--validate=test -e u"]);
    world.submit("v", "touch v", &["--depends-on=u", "--validate=test -e v"]);
    world.run(&["run", "--until-idle"]).succeeds();
    world.run(&["reject", "t"]).succeeds();
    assert_has(
        &world.json(&["report"])["counts"],
        &json!({ "needs_person": 2, "ready_to_merge": 0 }),
    );
    world.run(&["report"]).stdout_has("since it is built on t, which is failed");
    world.run(&["board"]).stdout_has("done, cannot merge");
    world.run(&["show", "v"]).stdout_has("since it is built on t, which is failed");
    world.run(&["why", "v"]).stdout_has("its merge is blocked by t (failed); `nightsmith retry t`");
}

#[test]
fn the_report_shows_problems_that_block_work() {
    let world = World::new();
    world.submit("first", FIX, &[]);
    world.submit("second", FIX, &["--depends-on=first"]);
    world.run(&["cancel", "first"]).succeeds();
    world.configure("engin: 1");
    world
        .run(&["report"])
        .succeeds()
        .stdout_has("it waits for first")
        .stdout_has("unknown key `engin`");
    world.run(&["status"]).succeeds().stdout_has("unknown key `engin`");
}
