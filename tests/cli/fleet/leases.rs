//! These tests check what happens to a task when its runner loses contact with the fleet.

use serde_json::json;

use super::{Fleet, Machine, assert_identical};
use crate::support::postgres::NetworkState;
use crate::support::{FIX, assert_has, pause, wait_for};

const SHORT_LEASE: &str = "store: {leaseSeconds: 6}";

/// Starts the task `t` on `a`, and returns the engine once the agent has paused in its second
/// iteration. On any other machine, that iteration finishes the task without pausing.
fn start_stuck_task(a: &Machine) -> crate::support::Running {
    a.write_home_file("slow", "");
    let agent = format!(
        r#"[ -e first ] || {{ touch first; exit; }}; [ -e ~/slow ] || {{ {FIX}; exit; }}
        touch unsaved; echo '{{"cost_usd": 0.25}}' > "$NIGHTSMITH_REPORT"; {}; {FIX}"#,
        pause("agent")
    );
    a.submit_to_app("t", &agent, &[]);
    let engine = a.start(&["run"]);
    a.await_pause("agent");
    engine
}

fn has_agent(machine: &Machine) -> bool {
    machine.processes().iter().any(|(_, command)| command.contains("at-agent"))
}

/// Asserts that `b` finished the task, and that `a` saved its uncommitted work after it came back.
fn assert_nothing_is_lost(fleet: &Fleet, a: &Machine, b: &Machine) {
    wait_for("the salvage", || !a.events("work_salvaged").is_empty());
    assert_has(&b.show("t"), &json!({ "verdict": "proven", "iterations": 2, "cost_usd": 0.25 }));
    assert_eq!(fleet.files("nightsmith/t"), ["first", "value"]);
    let recovered = &a.events("work_salvaged")[0]["data"]["commit"];
    assert_eq!(fleet.files(recovered.as_str().unwrap()), ["first", "unsaved", "value"]);
    assert_eq!(a.events("task_resolved").len(), 1);
    assert_eq!(a.sh("find ~/nightsmith-worktrees -name unsaved").stdout, "");
    assert_identical(&[a, b]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn another_machine_takes_over_from_a_disconnected_runner() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.machine(SHORT_LEASE), fleet.machine(SHORT_LEASE));
    let _engine = start_stuck_task(&a);
    wait_for("a renewal", || !a.events("claim_refreshed").is_empty());
    a.proxy.set(NetworkState::Cut);
    wait_for("the agent to stop", || !has_agent(&a));
    b.drain(&[]);
    assert_eq!(b.show("t")["verdict"], "proven");
    a.proxy.set(NetworkState::Clear);
    assert_nothing_is_lost(&fleet, &a, &b);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_machine_that_wakes_after_its_lease_expired_overwrites_nothing() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.machine(SHORT_LEASE), fleet.machine(SHORT_LEASE));
    let _engine = start_stuck_task(&a);
    let pids: Vec<_> = a.processes().iter().map(|(pid, _)| pid.to_string()).collect();
    a.sh(&format!("kill -STOP {}", pids.join(" ")));
    b.drain(&[]);
    let tip = fleet.git(&["rev-parse", "nightsmith/t"]);
    a.resume("agent");
    a.sh(&format!("kill -CONT {}", pids.join(" ")));
    assert_nothing_is_lost(&fleet, &a, &b);
    assert_eq!(fleet.git(&["rev-parse", "nightsmith/t"]), tip);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_crashed_machine_saves_its_unfinished_work_on_restart() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.machine(SHORT_LEASE), fleet.machine(SHORT_LEASE));
    start_stuck_task(&a).kill();
    a.kill_all("");
    b.drain(&[]);
    a.drain(&[]);
    assert_nothing_is_lost(&fleet, &a, &b);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_task_resumes_after_an_outage_longer_than_its_lease() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.machine("store: {leaseSeconds: 10}"), fleet.machine(""));
    let _engines = [start_stuck_task(&a), b.start(&["run"])];
    wait_for("both engines", || b.json(&["workers"])["engines"][1].is_object());
    fleet.postgres.stop();
    wait_for("the agent to stop", || !has_agent(&a));
    a.resume("agent");
    fleet.postgres.start();
    b.await_status("t", "done");
    assert_eq!(fleet.files("nightsmith/t"), ["first", "unsaved", "value"]);
    assert_eq!(b.events("work_stranded").len(), 0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_cancel_reaches_an_agent_on_another_machine() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.machine(""), fleet.machine(""));
    let _engine = start_stuck_task(&a);
    assert_has(
        &b.json(&["workers"])["runners"][0],
        &json!({ "alive": true, "machine": a.events("task_claimed")[0]["data"]["machine"] }),
    );
    assert_has(&b.json(&["cancel", "t"]), &json!({ "status": "canceled", "cost_usd": 0.25 }));
    assert_eq!(fleet.files("nightsmith/t"), ["first", "unsaved", "value"]);
}

#[test]
#[ignore = "needs PostgreSQL and libfaketime"]
fn a_machine_whose_clock_is_a_day_ahead_ends_no_lease_early() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.machine(""), fleet.machine(""));
    a.create_card("t", &[]);
    a.run(&["claim", "t"]).succeeds();
    let ahead =
        |command: &str| b.sh(&format!("FAKETIME_DONT_FAKE_MONOTONIC=1 faketime -f +1d {command}"));
    assert_ne!(ahead("date +%F").succeeds().stdout, b.sh("date +%F").stdout);
    ahead("nightsmith claim t").exits(1).stderr_has("already claimed");
    ahead("nightsmith comment t Early").succeeds();
    let written: jiff::Timestamp =
        b.events("note_added")[0]["ts"].as_str().unwrap().parse().unwrap();
    assert!(written <= jiff::Timestamp::now());
}
