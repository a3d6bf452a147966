//! These tests check which machine takes each task, and how commits move between machines.

use std::fs;

use serde_json::json;

use super::Fleet;
use crate::support::{
    COMMIT, FIX, TEST, assert_contains, assert_has, task_args, wait_for, write_executable,
};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_graph_is_built_and_merged_across_machines() {
    let fleet = Fleet::new();
    let (a, b, c) = (fleet.machine(""), fleet.machine("engine: {labels: GPU}"), fleet.machine(""));
    a.submit_to_app("first", FIX, &["--needs=gpu"]);
    a.submit_to_app(
        "second",
        &format!("{TEST} && touch second"),
        &["--depends-on=first", "--needs=arm", "--validate", "test -e second"],
    );
    a.run(&["run", "--until-idle"])
        .succeeds()
        .stderr_has("first waits for an engine with the label gpu");
    b.drain(&[]);
    c.drain(&["--label=arm"]);
    assert_eq!(fleet.files("nightsmith/second"), ["second", "value"]);
    a.run(&["diff", "second"]).succeeds().stdout_has("second");
    a.run(&["receipt", "first", "--check"]).succeeds();

    fleet.origin.commit(&[("pushed", "")]);
    fleet.origin.git(&["push", "--quiet", "origin", "main"]);
    a.run(&["merge", "second", "--no-wait"]).succeeds();
    b.drain(&[]);
    c.drain(&["--label=arm"]);
    assert_eq!(fleet.files("main"), ["pushed", "second", "value"]);
    assert_eq!(fleet.git(&["show", "main:value"]), "fixed");
    assert_eq!(a.show("second")["column"], "done");

    fleet.origin.git(&["push", "--quiet", "--force", "origin", "main"]);
    a.submit_to_app("third", "touch third", &["--depends-on=second", "--validate", TEST]);
    b.drain(&[]);
    assert_eq!(fleet.files("nightsmith/third"), ["pushed", "second", "third", "value"]);
    assert_eq!(a.show("second")["column"], "ready_to_merge");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_machine_takes_only_tasks_that_it_is_configured_for() {
    let fleet = Fleet::new();
    let (a, b) =
        (fleet.machine(&format!("agents: {{own: {{command: {FIX}}}}}")), fleet.machine(""));
    let unequipped = fleet.machine("");
    unequipped.configure(&format!("store: {{postgres: '{}'}}", unequipped.proxy.url));
    a.run(&["submit", "Fix", "--id=agent", "--project=app", "--agent=own", "--validate", TEST])
        .succeeds();
    a.commit(&[("value", "broken")]);
    a.submit("local", FIX, &[]);

    unequipped.run(&["run", "--until-idle"]).succeeds().stderr_has("projects.app.remote");
    let engine = b.start(&["run", "--label=gpu", "--concurrency=3"]);
    engine.await_output("an engine that has the agent own");
    wait_for("its row", || unequipped.json(&["workers"])["engines"][0].is_object());
    assert_has(
        &unequipped.json(&["workers"])["engines"][0],
        &json!({ "labels": ["gpu"], "projects": ["app"], "slots": 3 }),
    );
    unequipped.run(&["why", "local"]).stdout_has("which has its files");
    assert_eq!(a.events("task_claimed").len(), 0);
    a.drain(&[]);
    assert_eq!(a.events("task_resolved").len(), 2);
    engine.press_ctrl_c();
    engine.finish();
    assert_eq!(unequipped.json(&["workers"])["engines"], json!([]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_person_works_from_a_checkout_of_their_own() {
    let fleet = Fleet::new();
    let (laptop, builder) =
        (fleet.machine("projects: {app: {path: '../my app'}}"), fleet.machine(""));
    let remote = fleet.origin.repo.with_file_name("remote.git");
    laptop.git(&["pull", "--quiet", remote.to_str().unwrap(), "main"]);
    laptop.commit(&[("unpushed", "")]);
    laptop
        .run(&task_args("submit", "pushed", FIX, &[]))
        .succeeds()
        .stderr_has("will not see the commits that you have not pushed");
    laptop.write("draft", "");
    laptop.submit("dirty", FIX, &["--include-dirty"]);
    builder.drain(&[]);
    assert_eq!(fleet.files("nightsmith/pushed"), ["value"]);
    assert_eq!(fleet.files("nightsmith/dirty"), ["draft", "unpushed", "value"]);

    builder
        .run(&[
            "create",
            "By hand",
            "--id=card",
            "--kind=hitl",
            "--project=app",
            "--validate",
            "test -e by-hand",
        ])
        .succeeds();
    assert!(laptop.listed_ids(&[]).contains(&"card".into()));
    let token = laptop.json(&["claim", "card", "--worktree"])["claim"]["token"].to_string();
    builder.run(&["done", "card", "--token", &token]).exits(1).stderr_has("run `done` there");
    laptop.run(&["release", "card", "--token", &token]).succeeds();
    let work = format!("touch by-hand; {COMMIT}; nightsmith done card");
    laptop.run(&["claim", "card", "--worktree", "--exec", &work]).succeeds();
    let head = laptop.git(&["rev-parse", "main"]);
    builder.run(&["merge", "card"]).succeeds();
    laptop.run(&["merge", "pushed"]).succeeds();
    assert_eq!(fleet.files("main"), ["by-hand", "value"]);
    assert_eq!(laptop.git(&["rev-parse", "main"]), head);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_retry_works_on_a_different_machine() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.machine(""), fleet.machine(""));
    a.submit_to_app("t", "touch \"try-$NIGHTSMITH_ITERATION\"", &["--iterations=1"]);
    for (machine, flags, files) in [
        (&a, None, &["try-1"][..]),
        (&b, Some("--json"), &["try-1", "try-2"]),
        (&a, Some("--fresh"), &["try-3"]),
        (&b, Some("--json"), &["try-3", "try-4"]),
    ] {
        flags.inspect(|flag| _ = a.run(&["retry", "t", flag]).succeeds());
        machine.run(&["run", "--until-idle"]).exits(1);
        assert_eq!(fleet.files("nightsmith/t"), [files, &["value"]].concat());
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_goal_is_built_by_two_machines() {
    let fleet = Fleet::new();
    let agent = r#"if [ "$NIGHTSMITH_ROLE" = review ]; then echo '{"findings": []}'; else touch "$(sed -n 's/^MAKE-//p')"; fi"#;
    let machines = [(); 2]
        .map(|()| fleet.machine("agents: {own: {command: agent}}\ntaskDefaults: {agent: own}"));
    for machine in &machines {
        machine.install_script("agent", agent);
    }
    let feature = |name: &str| json!({ "title": name, "description": format!("MAKE-{name}") });
    let slices = json!([{ "title": "First", "features": [feature("one"), feature("two")] }, { "title": "Second", "features": [feature("three")] }]);
    let (a, plan) =
        (&machines[0], json!({ "milestones": [{ "title": "Files", "slices": slices }] }));
    a.run(&[
        "create",
        "Make files",
        "--id=goal",
        "--project=app",
        "--validate",
        "test -e one -a -e two -a -e three",
    ])
    .succeeds();
    a.run(&["plan", "goal", "-f", &a.write_home_file("plan.json", &plan.to_string())]).succeeds();
    let engines = machines.each_ref().map(|machine| machine.start(&["run"]));
    for engine in &engines {
        engine.await_output("engine started");
    }
    a.run(&["autopilot", "goal", "on"]).succeeds();
    a.await_status("goal", "done");
    a.run(&["merge", "goal"]).succeeds();
    assert_eq!(fleet.files("main"), ["one", "three", "two", "value"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn only_an_unreachable_remote_makes_tasks_wait() {
    let fleet = Fleet::new();
    let (a, remote) = (fleet.machine(""), fleet.origin.repo.with_file_name("remote.git"));
    let hook =
        "read old new name; case $name in */main|*/big/*) echo it is not allowed; exit 1; esac";
    write_executable(&remote.join("hooks/pre-receive"), hook);
    a.submit_to_app(
        "t",
        &format!("echo call >> calls; {FIX}; mv '{0}' '{0}.away'", remote.display()),
        &["--merge=auto"],
    );
    a.submit_to_app("big", FIX, &[]);
    let engine = a.start(&["run", "--until-idle"]);
    engine.await_output("the remote of app cannot be reached");
    fs::rename(remote.with_added_extension("away"), remote).unwrap();
    engine.finish();
    assert_eq!(fleet.git(&["show", "nightsmith/t:calls"]), "call");
    assert_contains(&a.show("t")["merge"]["reason"], "it is not allowed");
    assert_contains(&a.show("big")["failure"]["reason"], "it is not allowed");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_merge_whose_push_fails_once_is_retried_although_its_target_has_not_moved() {
    let fleet = Fleet::new();
    let lock = fleet.origin.repo.with_file_name("remote.git").join("refs/heads/main.lock");
    fs::write(&lock, "").unwrap();
    let a = fleet.machine("");
    a.submit_to_app("t", FIX, &["--merge=auto"]);
    let _engine = a.start(&["run"]);
    wait_for("the push to fail", || !a.events("merge_deferred").is_empty());
    fs::remove_file(lock).unwrap();
    wait_for("the merge", || !a.events("merge_finished").is_empty());
    assert_eq!(fleet.git(&["show", "main:value"]), "fixed");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_shared_project_is_recognized_by_its_remote_not_its_name() {
    let fleet = Fleet::new();
    let (a, remote) = (fleet.machine(""), fleet.origin.repo.with_file_name("remote.git"));
    let submit = "nightsmith submit Fix --no-validate --agent-command true --include-dirty --id";
    a.sh(&format!("cd; git init -q private/app; cd private/app; touch secret; {COMMIT}; touch more; {submit} own")).succeeds();
    assert_eq!(fleet.git(&["for-each-ref", "refs/nightsmith"]), "");
    a.sh(&format!("cd; git clone -q '{}' app; cd app; {submit} shared", remote.display()))
        .succeeds();
    fleet.machine("").drain(&[]);
    assert_eq!(["own", "shared"].map(|id| a.show(id)["status"].clone()), ["todo", "done"]);

    // The machine keeps its identity after it leaves the fleet, so it can run its own task.
    a.run(&["store", "pull"]).succeeds();
    a.drain(&[]);
    assert_eq!(a.show("own")["status"], "done");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn store_push_shares_work_done_before_joining_the_fleet() {
    let fleet = Fleet::new();
    let (home, other) = (&fleet.origin, fleet.machine(""));
    home.configure("projects: {app: {path: '../my app', remote: origin}}");
    home.do_task(FIX, &[]).succeeds();
    home.submit(
        "later",
        &format!("{TEST} && touch later"),
        &["--depends-on=t", "--validate", "test -e later"],
    );
    home.run(&["store", "push", &other.proxy.url]).succeeds();
    other.drain(&[]);
    other.run(&["merge", "later"]).succeeds();
    assert_eq!(fleet.files("main"), ["later", "value"]);
}
