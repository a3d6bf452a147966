//! These tests check that no work is lost when processes are killed with SIGKILL, at chosen moments
//! and at random ones.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{FIX, TEST, World, assert_contains, assert_has, kill, pause, wait_for};

/// Returns an agent that does half its work, reports a cost, starts a background process and then
/// pauses. When it runs again and finds that work, it finishes the task.
fn interrupted_agent() -> String {
    format!(
        r#"if [ -e half ]; then {FIX}; exit; fi
        touch half; echo '{{"cost_usd": 0.25}}' > "$NIGHTSMITH_REPORT"
        setsid sleep 600 & {}"#,
        pause("agent")
    )
}

#[test]
fn a_task_finishes_after_its_engine_is_killed() {
    let world = World::new();
    world.submit("t", &format!("{}; {FIX}", pause("agent")), &[]);
    let engine = world.start(&["run"]);
    world.await_pause("agent");
    engine.kill();
    world.resume("agent");
    world.await_status("t", "done");
    assert_eq!(world.events("task_claimed").len(), 1);
}

#[test]
fn the_next_engine_recovers_a_task_whose_runner_was_killed() {
    for victims in [&["__runner"][..], &["__runner", "__supervisor"], &[""]] {
        let world = World::new();
        world.submit("t", &interrupted_agent(), &["--iterations=1"]);
        let engine = world.start(&["run"]);
        world.await_pause("agent");
        engine.kill();
        world.crash(victims);

        world.run(&["run", "--until-idle"]).succeeds();
        assert_has(&world.show("t"), &json!({"verdict": "proven", "cost_usd": 0.25}));
        assert_eq!(world.files_on_branch("t"), ["half", "value"]);
        wait_for("every process to end", || world.processes().is_empty());
    }
}

#[test]
fn a_task_whose_runner_died_resumes_after_its_last_finished_step() {
    let world = World::new();
    let validate = format!("{TEST} && {{ {}; }}", pause("validation"));
    world.submit("t", &format!("echo call >> calls; {FIX}"), &["--validate", &validate]);
    let engine = world.start(&["run", "--until-idle"]);
    world.await_pause("validation");
    let runner = world.processes().into_iter().find(|(_, command)| command.contains("__runner"));
    kill(runner.unwrap().0);
    wait_for("the next runner", || world.events("step_abandoned").len() == 1);
    world.resume("validation");

    engine.finish().succeeds().stderr_has("its runner died");
    assert_eq!(world.read_on_branch("t", "calls"), "call");
    // The validation ran twice on the failing base, and once on the commit.
    assert_eq!(world.events("validation_finished").len(), 3);
}

#[test]
fn cancel_and_cleanup_work_on_a_dead_runner() {
    for verb in [&["cancel", "t"][..], &["workers", "--cleanup"]] {
        let world = World::new();
        world.submit("t", &interrupted_agent(), &[]);
        let engine = world.start(&["run"]);
        world.await_pause("agent");
        engine.kill();
        world.kill_all("__runner");
        wait_for("its death", || world.json(&["workers"])["runners"][0]["alive"] == false);

        world.run(verb).succeeds();
        wait_for("every process to end", || world.processes().is_empty());
        assert_has(&world.json(&["cancel", "t"]), &json!({"cost_usd": 0.25}));
        assert_eq!(world.files_on_branch("t"), ["half", "value"]);
    }
}

#[test]
fn another_half_created_worktree_does_not_block_a_commit() {
    let world = World::new();
    let half_make = r#"cd "$HOME/../my app"; own=.git/worktrees/other; mkdir "$own"
        echo initializing > "$own/locked"; echo "$HOME/other/.git" > "$own/gitdir"; : > "$own/commondir""#;
    world
        .do_task(
            &format!("{half_make}; git worktree list || {{ cd -; {FIX}; }}"),
            &["--iterations=1"],
        )
        .succeeds();
}

/// An agent that writes a new file in each call, and only then records its name in a list outside
/// the worktree. The task passes once there are three files.
const CHAOS_AGENT: &str = r#"
    name="file-$NIGHTSMITH_ITERATION-$$"
    echo work > "$name" && echo "$NIGHTSMITH_TASK $name" >> "$HOME/written"
    setsid sleep 600 &
    echo '{"cost_usd": 0.01}' > "$NIGHTSMITH_REPORT""#;

/// Returns true if some task's runners have died many times in a row. Nightsmith deliberately fails
/// such a task, so the test must stop killing runners before that happens.
fn is_near_giving_up(world: &World) -> bool {
    let mut deaths = BTreeMap::new();
    for line in world.log().lines().flat_map(serde_json::from_str::<Value>) {
        let count = deaths.entry(line["task"].to_string()).or_insert(0);
        match line["event"].as_str() {
            Some("claim_expired") => *count += 1,
            Some("validation_finished" | "task_resolved") => *count = 0,
            _ => {}
        }
    }
    deaths.values().any(|count| *count >= 12)
}

/// Returns a random number generator, and prints its seed. Setting `NIGHTSMITH_TEST_SEED` repeats
/// the choices of a run, though not its timing.
fn seeded_rng() -> fastrand::Rng {
    let seed =
        std::env::var("NIGHTSMITH_TEST_SEED").map_or(fastrand::u64(..), |it| it.parse().unwrap());
    println!("seed {seed}");
    fastrand::Rng::with_seed(seed)
}

/// Runs the engine until `is_over` returns true, killing processes at random moments. Returns the
/// number of processes killed.
fn kill_at_random(world: &World, rng: &mut fastrand::Rng, is_over: impl Fn() -> bool) -> usize {
    const KINDS: [&str; 9] = [
        "nightsmith run",
        "__runner",
        "__supervisor",
        "/exe __",
        "nightsmith",
        "",
        "git ",
        "git ",
        "--ff-only",
    ];
    let run = ["run", "--until-idle", "--concurrency=3"];
    let (mut engine, mut kills) = (world.start(&run), 0);
    while !is_over() {
        // The next kill waits for the log to grow, not for a fixed time, so that a slow machine
        // makes the same progress between kills.
        let log = world.workspace().join("events.jsonl");
        let target = log.metadata().unwrap().len() + rng.u64(1..6000);
        wait_for("progress", || log.metadata().unwrap().len() >= target || engine.has_exited());
        thread::sleep(Duration::from_micros(rng.u64(..30_000)));
        let kind = match KINDS[rng.usize(..KINDS.len())] {
            // Chance alone could spare every runner, and then no claim would need recovery.
            _ if !world.log().contains("claim_expired") => "__runner",
            _ if is_near_giving_up(world) => "nightsmith run",
            random => random,
        };
        // A git process lives for only a few milliseconds, so the search is repeated.
        let attempts = if kind == "--ff-only" { 200 } else { 20 };
        let victims = (0..attempts).map(|_| world.processes()).find_map(|mut all| {
            all.retain(|(_, command)| command.contains(kind));
            Some(all).filter(|all| !all.is_empty())
        });
        for (pid, _) in victims.unwrap_or_default() {
            kill(pid);
            kills += 1;
        }
        if engine.has_exited() {
            engine = world.start(&run);
        }
    }
    engine.finish();
    world.run(&run).succeeds();
    kills
}

/// Set `NIGHTSMITH_TEST_KILLS` for a long run, which repeats the test in new repositories until it
/// has killed that many processes.
#[test]
fn every_task_merges_exactly_once_despite_random_kills() {
    let wanted = std::env::var("NIGHTSMITH_TEST_KILLS").map_or(1, |it| it.parse().unwrap());
    let (mut rng, mut kills, mut merges) = (seeded_rng(), 0, 0);
    while kills < wanted {
        let (world, ids) = (World::new(), ["a", "b", "c", "d", "e", "f", "g", "h"]);
        for (number, id) in ids.into_iter().enumerate() {
            let earlier = &ids[number.saturating_sub(3)..number.saturating_sub(2)];
            let dependency: Vec<_> =
                earlier.iter().map(|id| format!("--depends-on={id}")).collect();
            let validate = format!("ls {id}/3 {}", earlier.join(""));
            let mut flags = vec![
                "--validate",
                &validate,
                "--merge=auto",
                "--iterations=100",
                "--param=circuit_breaker.enabled=false",
            ];
            flags.extend(dependency.iter().map(String::as_str));
            world.submit(
                id,
                &format!("mkdir -p {id}; echo work | tee {id}/1 {id}/2 {id}/3"),
                &flags,
            );
        }
        let ended = || {
            ["merge_finished", "task_failed", "review_requested"].map(|it| world.events(it).len())
        };
        kills += kill_at_random(&world, &mut rng, || !matches!(ended(), [0..8, 0, 0]));

        assert_eq!(ended(), [ids.len(), 0, 0], "{}", world.run(&["report"]).stdout);
        let mut on_main = world.first_parents("main", "%(trailers:key=Nightsmith-Task,valueonly)");
        on_main.sort();
        assert_eq!(on_main, ids);
        assert!(world.events("repair_requested").is_empty(), "{}", world.log());
        assert_eq!(world.git(&["status", "--short"]), "");
        assert_eq!(world.sh("ls .git/*.lock .git/refs/heads/*.lock").stdout, "");
        world.git(&["fsck", "--no-dangling"]);
        merges += ids.len();
        println!("{kills} kills, {merges} merges");
    }
}

/// Set `NIGHTSMITH_TEST_SEED` to the printed seed to repeat a run's random choices.
#[test]
fn every_task_finishes_with_all_its_work_despite_random_kills() {
    let world = World::new();
    let ids: Vec<_> = (0..12).map(|number| format!("t{number}")).collect();
    for id in &ids {
        let flags = ["--validate", "test $(ls | grep -c file-) -ge 3", "--iterations=100"];
        world.submit(id, CHAOS_AGENT, &flags);
    }

    let ended = || world.events("task_resolved").len() + world.events("task_failed").len();
    let kills = kill_at_random(&world, &mut seeded_rng(), || ended() >= ids.len());
    println!("{kills} kills, {} dead claims released", world.events("claim_expired").len());

    let written = world.read_home_file("written");
    for id in &ids {
        assert_has(&world.show(id), &json!({"verdict": "proven", "kept_worktrees": []}));
        let files = world.files_on_branch(id).join("\n");
        let own = written.lines().filter_map(|line| line.strip_prefix(&format!("{id} ")));
        own.for_each(|name| assert_contains(&files, name));
    }
    assert!(!world.events("claim_expired").is_empty(), "the kills missed");
    assert_eq!(world.events("task_resolved").len(), ids.len());
    assert_eq!(world.events("cost_recorded").len(), world.events("iteration_started").len());
    wait_for("every process to end", || world.processes().is_empty());
    world.run(&["verify"]).succeeds();
    world.git(&["fsck", "--no-dangling"]);
}
