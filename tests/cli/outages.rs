//! These tests check that a task survives failures that are not its own, such as a killed git
//! command, a moved repository or an API outage.

use std::fs;

use serde_json::json;

use crate::support::model::{Model, Turn, bash};
use crate::support::{FIX, TEST, World, assert_contains, assert_has, pause, wait_for};

/// Returns a world in which git stops at `pause("git")` when it filters `slow.txt` in a folder that
/// matches `folder_glob`. `direction` is `clean` or `smudge`.
fn with_slow_filter(direction: &str, folder_glob: &str) -> World {
    let world = World::new();
    world.commit(&[(".gitattributes", "slow.txt filter=slow\n")]);
    world.install_script(
        "filter",
        &format!(
            r#"case "$PWD" in {folder_glob}) echo $PPID > "$HOME/git"; {};; esac; cat"#,
            pause("git")
        ),
    );
    world.git(&["config", &format!("filter.slow.{direction}"), "filter"]);
    world
}

#[test]
fn a_kill_during_the_fast_forward_leaves_the_checkout_consistent() {
    for victims in ["", "merge --ff-only"] {
        let world = with_slow_filter("smudge", "*/my\\ app");
        world.write("mine", "not committed\n");
        world.submit("t", &format!("{FIX}; echo 1 | tee a.txt slow.txt z.txt"), &["--merge=auto"]);
        let engine = world.start(&["run", "--until-idle"]);
        world.await_pause("git");
        if victims.is_empty() {
            world.kill_all("");
        } else {
            crate::support::kill(world.read_home_file("git").trim().parse().unwrap());
        }
        world.resume("git");
        engine.finish();

        world.run(&["run", "--until-idle"]).succeeds();
        assert_eq!(world.show("t")["merge"]["state"], "merged");
        assert_eq!(world.git(&["status", "--short"]), "?? mine");
        assert_eq!(world.sh("find .git -name '*.lock'").stdout, "");
    }
}

#[test]
fn a_fast_forward_that_fails_half_way_leaves_the_checkout_as_it_was() {
    let world = World::new();
    world.commit(&[(".gitattributes", "z.txt filter=broken\n"), ("gone", "here\n")]);
    world.do_task(&format!("{FIX}; rm gone; mkdir new; echo 1 | tee new/a z.txt"), &[]).succeeds();
    world.install_script("filter", r#"case "$PWD" in */my\ app) exit 1;; esac; cat"#);
    for (key, value) in [("smudge", "filter"), ("clean", "cat"), ("required", "true")] {
        world.git(&["config", &format!("filter.broken.{key}"), value]);
    }
    let state = || world.sh("cksum .git/index; ls -A . | tr '\n' ' '; cat value gone").stdout;
    let before = state();
    world.run(&["merge", "t"]).exits(1);
    assert_eq!(state(), before);
}

#[test]
fn a_killed_git_command_does_not_fail_the_task() {
    let world = with_slow_filter("clean", "*");
    world.submit("t", &format!("{FIX}; echo work > slow.txt"), &[]);
    let engine = world.start(&["run", "--until-idle"]);
    world.await_pause("git");
    crate::support::kill(world.read_home_file("git").trim().parse().unwrap());
    world.resume("git");
    engine.finish().succeeds();
    assert_eq!(world.read_on_branch("t", "slow.txt"), "work");
}

#[test]
fn a_lock_that_a_killed_git_command_left_does_not_fail_the_task() {
    let world = World::new();
    fs::rename(world.home.join("bin/git"), world.home.join("real-git")).unwrap();
    world.install_script(
        "git",
        r#"case "$*" in *"symbolic-ref HEAD refs/"*)
            mkdir "$HOME/killed" 2>/dev/null && touch "$GIT_DIR/HEAD.lock" && kill -9 $$;; esac
        exec "$HOME/real-git" "$@""#,
    );
    world.do_task(FIX, &[]).succeeds();
    assert!(world.home.join("killed").exists());
}

#[test]
fn tasks_in_a_moved_repository_wait_until_they_get_its_new_path() {
    let mut world = World::new();
    world.submit("a", &format!("touch half; {}; {FIX}", pause("agent")), &[]);
    world.submit("b", FIX, &[]);
    let engine = world.start(&["run", "--until-idle"]);
    world.await_pause("agent");
    let new = world.repo.with_file_name("moved");
    fs::rename(&world.repo, &new).unwrap();
    world.repo = new;
    world.resume("agent");
    engine.finish().succeeds();
    world.run(&["status"]).succeeds().stdout_has("no longer at");

    for id in ["a", "b"] {
        world.run(&["edit", id, "--project=."]).succeeds();
    }
    world.run(&["run", "--until-idle"]).succeeds();
    assert_eq!(world.files_on_branch("a"), ["half", "value"]);
    assert_eq!(world.show("b")["verdict"], "proven");
}

#[test]
fn a_set_up_without_a_network_delays_only_its_own_task() {
    let world = World::new();
    world.submit(
        "offline",
        FIX,
        &["--param=setup=echo 'Could not resolve host: registry' >&2; false"],
    );
    world.submit("other", FIX, &[]);
    let _engine = world.start(&["run"]);
    world.await_status("other", "done");
    assert_has(&world.show("offline"), &json!({ "iterations": 0, "failure": null }));
    wait_for("its reason", || world.run(&["status"]).stdout.contains("cannot reach a server"));
}

#[test]
#[ignore = "needs faketime"]
fn scheduled_tasks_with_a_budget_still_run_after_the_clock_is_set_back() {
    let world = World::new();
    let spend = r#"echo '{"cost_usd": 5}' > "$NIGHTSMITH_REPORT""#;
    world.install_script(
        "agent",
        &format!(r#"if [ -e "$HOME/spent" ]; then exit; fi; touch "$HOME/spent"; {spend}"#),
    );
    world.configure(
        "agents: {own: {command: agent}}\ntaskDefaults: {agent: own, budget: {dailyUsd: 1}}\n\
         schedules: [{name: tick, cron: '* * * * * *', prompt: x, no_validate: true}]",
    );
    let mut ahead = world.command("faketime");
    ahead
        .args(["-m", "-f", "+30d", "nightsmith", "run"])
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
        .env("NO_FAKE_STAT", "1");
    let _engine = crate::support::Running::start(&mut ahead, &world.home);
    wait_for("a call in the future", || !world.events("task_resolved").is_empty());
    world.kill_all("");

    let _engine = world.start(&["run"]);
    wait_for("two more tasks", || world.events("task_resolved").len() >= 3);
}

#[test]
fn the_fallback_takes_over_when_a_command_agents_api_is_down() {
    let world = World::new();
    world.configure(&format!("agents: {{spare: {{command: '{FIX}'}}}}"));
    let down = "echo 'API Error: 529 overloaded_error' >&2; exit 1";
    let task = world.do_task(down, &["--fallback=spare", "--iterations=1"]).succeeds().json();
    assert_has(&task, &json!({ "verdict": "proven", "iterations": 1 }));
    assert_eq!(world.events("agent_limited")[0]["data"]["outages"], 1);
}

#[test]
#[ignore = "needs Claude Code and Codex"]
fn an_api_outage_does_not_use_up_an_iteration() {
    for (agent, fix) in
        [("claude", bash(FIX)), ("codex", Turn::Use("exec_command", json!({ "cmd": FIX })))]
    {
        let mut world = World::new();
        world.set_env("CLAUDE_CODE_MAX_RETRIES", "0");
        let turns = vec![Turn::Refuse(503, "api_error", "Unavailable"), fix, Turn::Say("Done.")];
        let serve = if agent == "claude" { Model::serve } else { Model::serve_codex };
        serve(&mut world, turns);
        let mode = if agent == "claude" { "--mode=supervised" } else { "--mode=yolo" };
        let ended = world.run(&[
            "do",
            "Fix it",
            "--agent",
            agent,
            mode,
            "--validate",
            TEST,
            "--iterations=1",
        ]);
        assert_contains(&ended.succeeds().stderr, "its API is down");
    }
}

#[test]
fn a_network_error_that_the_agents_commit_causes_in_set_up_is_not_an_outage() {
    let world = World::new();
    world.commit(&[("setup.sh", "true")]);
    let agent = format!("{FIX}; echo 'echo npm error code ENOTFOUND; exit 1' > setup.sh");
    world.do_task(&agent, &["--param=setup=sh setup.sh", "--iterations=2"]).exits(1);
    assert_eq!(world.show("t")["iterations"], 2);
}
