//! These tests check the hours in which an engine works, and its share of a subscription.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::support::fake::{Fake, reply};
use crate::support::model::{Model, Turn, bash};
use crate::support::scenarios::reports;
use crate::support::{FIX, TEST, World, assert_contains, assert_has, pause, wait_for};

fn in_hours(hours: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_hours(hours)
}

/// Returns a config with hours that start and end this many hours from now.
fn with_hours(start: i64, end: i64) -> String {
    let [start, end] = [start, end].map(|hours| in_hours(hours).strftime("%R").to_string());
    format!("engine:\n  hours: {start}-{end} UTC")
}

#[test]
#[ignore = "needs faketime"]
fn the_end_of_the_hours_stops_an_agent_which_resumes_in_the_next_ones() {
    let (world, hook) = (World::new(), Fake::serve(|_| reply(200, json!({}))));
    let notifier = format!(
        "communication: {{outbound: [{{provider: webhook_generic, config: {{url: '{}'}}}}]}}",
        hook.url
    );
    let configure =
        |start, end| world.configure(&format!("{}\n{notifier}", with_hours(start, end)));
    configure(1, 2);
    world.submit("t", &format!("touch half; {}; {FIX}", pause("work")), &[]);
    world.run(&["run", "--until-idle"]).succeeds().stderr_has("waits for the engine's hours");
    assert_eq!(world.events("task_claimed").len(), 0);

    configure(-1, 1);
    let engine = world.start(&["run"]);
    world.await_pause("work");
    // The clock cannot be moved, so the hours are: they now end with this minute.
    let end = Timestamp::now() + SignedDuration::from_mins(1);
    let start = in_hours(-1).strftime("%R").to_string();
    engine.kill();
    world.configure(&format!("engine:\n  hours: {start}-{} UTC\n{notifier}", end.strftime("%R")));
    let mut later = world.command("faketime");
    later.args(["-f", "+2m", env!("CARGO_BIN_EXE_nightsmith"), "run", "--until-idle"]);
    for _ in 0..2 {
        crate::support::Finished::of(later.env("DONT_FAKE_MONOTONIC", "1")).succeeds();
    }
    assert_has(&world.show("t"), &json!({ "status": "todo", "iterations": 0 }));
    assert_eq!(world.files_on_branch("t"), ["half", "value"]);
    assert_eq!(hook.requests().len(), 1);
    assert_contains(&hook.requests()[0].text, "1 still to do");

    configure(-1, 1);
    world.resume("work");
    world.run(&["run", "--until-idle"]).succeeds();
    assert_has(&world.show("t"), &json!({ "verdict": "proven", "iterations": 1 }));
}

#[test]
fn a_runner_stops_at_until_even_if_its_engine_is_gone() {
    for is_killed in [false, true] {
        let world = World::new();
        world.submit("t", &pause("work"), &[]);
        world.submit("later", FIX, &["--after", &in_hours(1).to_string(), "--priority=urgent"]);
        let until = (Timestamp::now() + SignedDuration::from_secs(4)).to_string();
        let engine = world.start(&["run", "--until", &until]);
        if is_killed {
            wait_for("a run or the end", || {
                !world.events("run_started").is_empty() || !world.events("night_ended").is_empty()
            });
            engine.kill();
        } else {
            engine.finish().succeeds().stderr_has("the night is over");
        }
        wait_for("the runner's end", || world.processes().is_empty());
        assert_has(&world.show("t"), &json!({ "status": "todo", "iterations": 0 }));
        world.run(&["why", "later"]).stdout_has("starts after");
    }
}

#[test]
fn no_call_starts_past_the_share_of_a_window_until_it_resets() {
    let world = World::new();
    let uses = |percent, reset: Timestamp| {
        let week = json!({ "percent": percent, "resets_at": reset.to_string() });
        world.install_script(
            "own",
            &format!("{}; {FIX}", reports(&json!({ "usage": { "week": week } }))),
        );
    };
    let configure = |max| {
        world.configure(&format!(
            "agents: {{own: {{command: own, maxUsagePercent: {{week: {max}}}}}}}"
        ));
    };
    let submit =
        |id| world.run(&["submit", "Fix", id, "--agent=own", "--validate", TEST]).succeeds();
    configure(70);
    world.run(&["status"]).stdout_has("own has not said how much of this week is used");
    uses(71, in_hours(30));
    drop([submit("--id=a"), submit("--id=b")]);
    world.run(&["run", "--until-idle"]).succeeds().stderr_has("has used 71% of its week");
    assert_eq!(world.show("b")["status"], "todo");
    world.run(&["report"]).stdout_has("own: 71% of its week").stdout_has("b waits until");

    // The next report is about a window that has ended since.
    configure(80);
    uses(99, in_hours(-1));
    submit("--id=c");
    world.run(&["run", "--until-idle"]).succeeds();
    assert_eq!(world.show("c")["status"], "done");
}

#[test]
fn a_subscriber_is_asked_for_the_usage_before_the_first_call() {
    let world = World::new();
    world.write_home_file(".claude/.credentials.json", r#"{"claudeAiOauth": {}}"#);
    let week = json!({ "utilization": 75, "resets_at": in_hours(30).to_string() });
    let usage = json!({ "request_id": "nightsmith-usage", "response": { "rate_limits": { "seven_day": week } } });
    let answer = json!({ "type": "control_response", "response": usage });
    world.install_script(
        "claude",
        &format!("head -n 1 | grep -q get_usage && echo '{answer}'; cat"),
    );
    std::fs::remove_dir_all(world.workspace().join("config")).unwrap();
    world.sh("printf '\n90\n70\n\n\n\n\n' | nightsmith setup").succeeds();
    world.run(&["submit", "Fix", "--id=t", "--validate", TEST]).succeeds();
    world.run(&["run", "--until-idle"]).succeeds().stderr_has("may use 70%");
    assert_eq!(world.events("iteration_started").len(), 0);
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_code_reports_both_windows_of_a_subscription() {
    let mut world = World::new();
    let login = json!({ "accessToken": "dummy", "refreshToken": "dummy", "expiresAt": 4_102_444_800_000_u64, "scopes": ["user:inference"] });
    world.write_home_file(
        ".claude/.credentials.json",
        &json!({ "claudeAiOauth": login }).to_string(),
    );
    Model::serve(&mut world, vec![bash(FIX), Turn::Say("Done.")]);
    world.set_env("ANTHROPIC_API_KEY", "");
    world.set_env("HTTPS_PROXY", "http://127.0.0.1:1");
    world.set_env("NO_PROXY", "127.0.0.1");
    world.configure("agents: {claude: {maxUsagePercent: {session: 90}}}");
    world.run(&["do", "Fix", "--review=false", "--validate", TEST]).succeeds();
    let expected =
        json!([{ "window": "session", "percent": 12.0 }, { "window": "week", "percent": 34.0 }]);
    assert_has(&world.json(&["status"])["usage"], &expected);
}
