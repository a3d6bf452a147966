//! This test runs many tasks on a fleet while engines, runners, a whole machine, the network and
//! the database each fail once.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{fs, thread};

use serde_json::json;

use super::{Fleet, Machine, assert_identical};
use crate::support::postgres::NetworkState;
use crate::support::wait_for;

const TASKS: usize = 96;
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const GRAPHS: usize = 6;
const ENGINE: [&str; 2] = ["run", "--concurrency=2"];
/// A script that hangs on a machine that has the file `hang`, so that the machine holds a claim.
const HANG: &str = r#"if [ -e "$HOME/hang" ]; then touch "$HOME/hanging"; sleep 600; fi"#;

/// Submits `TASKS` tasks, some of them in graphs. Each graph is a diamond whose last step needs the
/// code of the other three, and is merged automatically.
fn submit_all(machine: &Machine) {
    let step = |id: &str, file: &str, more| {
        let mut task = json!({ "id": id, "prompt": "Make it", "agent_command": format!("{HANG}; touch {file}"), "validate": format!("test -e {file}") });
        task.as_object_mut()
            .unwrap()
            .extend::<serde_json::Map<_, _>>(serde_json::from_value(more).unwrap());
        task
    };
    let submit = |file: serde_json::Value| {
        machine
            .run(&[
                "submit",
                "--project=app",
                "-f",
                &machine.write_home_file("tasks.json", &file.to_string()),
            ])
            .succeeds()
    };
    for graph in 0..GRAPHS {
        let [top, left, right, last] =
            ["top", "left", "right", "last"].map(|name| format!("g{graph}-{name}"));
        let steps = [
            step("top", &top, json!({})),
            step("left", &left, json!({ "depends_on": ["top"] })),
            step("right", &right, json!({ "depends_on": ["top"] })),
            step(
                "last",
                &last,
                json!({ "depends_on": ["left", "right"], "agent_command": format!("cat {top} {left} {right} && touch {last}") }),
            ),
        ];
        submit(json!({ "dag_id": format!("g{graph}"), "merge": "auto", "tasks": steps }));
        let singles = (0..TASKS / GRAPHS - steps.len()).map(|number| format!("t{graph}-{number}"));
        submit(singles.map(|id| step(&id, &id, json!({ "baseline": false }))).collect());
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_task_is_done_exactly_once_despite_faults() {
    let fleet = Fleet::new();
    let machines = [(); 3].map(|()| fleet.machine("store: {leaseSeconds: 10}"));
    let [a, b, c] = &machines;
    submit_all(a);
    let mut engines = machines.each_ref().map(|machine| machine.start(&ENGINE));
    let count = |event: &str| a.log().matches(&format!("\"event\":\"{event}\"")).count();
    let await_percent_done = |percent: usize| {
        let done = TASKS * percent / 100;
        wait_for(&format!("{done} tasks"), || {
            // Reading the whole log as often as `wait_for` polls would starve the engines of CPU.
            thread::sleep(POLL_INTERVAL);
            assert!(
                count("task_failed") + count("review_requested") == 0,
                "{:?}",
                [a.events("task_failed"), a.events("review_requested")]
            );
            count("task_resolved") >= done
        });
    };

    await_percent_done(7);
    std::mem::replace(&mut engines[0], a.start(&ENGINE)).kill();
    await_percent_done(17);
    let hang = b.write_home_file("hang", "");
    wait_for("an agent to hang", || b.home.join("hanging").exists());
    // The remote's side of a push would not die with the machine, and leave its branch locked.
    b.kill_where(|command| !command.contains("receive-pack"));
    fs::remove_file(hang).unwrap();
    wait_for("a lease of the killed machine to expire", || {
        thread::sleep(POLL_INTERVAL);
        count("claim_expired") > 0
    });
    engines[1] = b.start(&ENGINE);
    await_percent_done(40);
    c.proxy.set(NetworkState::Cut);
    await_percent_done(55);
    c.proxy.set(NetworkState::Clear);
    await_percent_done(65);
    fleet.postgres.stop();
    engines[0].await_output("cannot be reached");
    fleet.postgres.start();
    await_percent_done(75);
    a.kill_all("__runner");
    await_percent_done(100);
    println!("These merges were deferred: {:?}", a.events("merge_deferred"));
    wait_for("the merges", || {
        thread::sleep(POLL_INTERVAL);
        count("merge_finished") >= 4 * GRAPHS
    });
    for engine in engines {
        engine.press_ctrl_c();
        engine.finish().succeeds();
    }

    assert_identical(&[a, b, c]);
    assert_each_task_landed_once(&fleet, a);
}

/// Asserts that each task was resolved once, that each graph step was merged once, and that the remote has
/// every commit.
fn assert_each_task_landed_once(fleet: &Fleet, a: &Machine) {
    let count = |event: &str| a.events(event).len();
    assert_eq!(count("merge_finished"), 4 * GRAPHS, "{:?}", a.events("merge_undone"));
    let (mut resolutions, mut claimants) = (BTreeMap::new(), BTreeMap::new());
    a.events("task_resolved")
        .iter()
        .for_each(|it| *resolutions.entry(it["task"].to_string()).or_insert(0) += 1);
    a.events("task_claimed")
        .iter()
        .for_each(|it| *claimants.entry(it["data"]["machine"].to_string()).or_insert(0) += 1);
    assert!(resolutions.len() == TASKS && resolutions.values().all(|count| *count == 1));
    assert!(claimants.len() == 3 && count("claim_expired") > 0, "{claimants:?}");
    assert_eq!(fleet.files("main").len(), 4 * GRAPHS + 1);
    let commits: Vec<_> = a
        .events("task_resolved")
        .iter()
        .map(|it| it["data"]["commit"].as_str().unwrap().to_owned())
        .collect();
    fleet.git(
        &[
            &["rev-list", "--objects", "--quiet"][..],
            &commits.iter().map(String::as_str).collect::<Vec<_>>(),
        ]
        .concat(),
    );
}
