//! These tests count the builds, installs and test runs that tasks share, and check that no saving
//! changes a verdict.

use std::fs;

use serde_json::json;

use crate::support::{FIX, TEST, World, assert_has};

/// A validation that counts its runs in the file `runs`.
fn counted() -> String {
    format!("echo >> ~/runs; {TEST}")
}

fn count(world: &World, file: &str) -> usize {
    world.read_home_file(file).lines().count()
}

fn run_queue(world: &World) {
    world.run(&["run", "--until-idle", "--concurrency=2"]).succeeds();
}

/// Commits a Python project with three tests, of which one counts the runs of the whole suite.
fn python_project() -> World {
    let world = World::new();
    world.link_program("python3");
    let tests = "import os, unittest\nclass T(unittest.TestCase):\n  \
        def test_counts(self): open(os.path.expanduser('~/suites'), 'a').write('\\n')\n  \
        def test_value(self): self.assertNotIn('wrong', open('value').read())\n";
    world.commit(&[("app.py", ""), ("test_old.py", tests), (".gitignore", "__pycache__\n")]);
    world
}

const UNITTEST: &str = "--validate=python3 -m unittest";

#[test]
fn a_rust_dependency_is_compiled_once_for_three_tasks() {
    let mut world = World::new();
    world.link_cargo();
    let note = format!(
        "fn main() {{ std::process::Command::new(\"sh\").args([\"-c\", \"echo >> '{}'\"]).status().unwrap(); }}",
        world.home_path("builds")
    );
    world.sh("mkdir -p ~/dep/src; cd ~/dep; git init -q; touch src/lib.rs").succeeds();
    world.write_home_file(
        "dep/Cargo.toml",
        "package = { name = 'dep', version = '1.0.0', edition = '2021' }",
    );
    world.write_home_file("dep/build.rs", &note);
    world.sh(&format!("cd ~/dep; {}", crate::support::COMMIT)).succeeds();
    let manifest = format!(
        "package = {{ name = 'app', edition = '2021' }}\ndependencies.dep.git = 'file://{}'",
        world.home_path("dep")
    );
    world.commit(&[("Cargo.toml", &manifest), ("src/lib.rs", ""), (".gitignore", "target\n")]);
    world.sh(&format!("cargo test -q; {}", crate::support::COMMIT)).succeeds();
    let (agent, validate) =
        (format!("{FIX}; cargo test -q"), format!("--validate=cargo test -q && {TEST}"));
    for id in ["a", "b", "c"] {
        world.submit(id, &agent, &[&validate]);
    }
    run_queue(&world);
    assert_eq!(count(&world, "builds"), 2, "the user's own build, and the gate's");
    assert_eq!(world.files_on_branch("c").len(), world.git(&["ls-files"]).lines().count());
    // With no run on the base and nothing saved, the agent starts from the user's build.
    world.run(&["workers", "--cleanup"]).succeeds();
    world.run(&["do", "Build", "--no-validate", "--agent-command", &agent]).succeeds();
    assert_eq!(count(&world, "builds"), 2);
}

#[test]
fn packages_are_installed_once_and_an_agents_edit_of_them_reaches_nobody() {
    let world = World::new();
    world.install_script(
        "npm",
        "echo >> ~/installs; mkdir -p node_modules/a; echo good > node_modules/a/index.js",
    );
    world.commit(&[
        ("package.json", "{}"),
        ("package-lock.json", "{}"),
        (".gitignore", "node_modules\n"),
    ]);
    let is_good = "grep -q good node_modules/a/index.js";
    let agent = format!("{is_good} && {FIX}; echo bad > node_modules/a/index.js");
    for id in ["a", "b", "c"] {
        world.submit(id, &agent, &[&format!("--validate={is_good} && {TEST}"), "--iterations=1"]);
    }
    run_queue(&world);
    assert_eq!((world.listed_ids(&["--status=done"]).len(), count(&world, "installs")), (3, 1));
    world.commit(&[("package-lock.json", "{ }")]);
    world.do_task(FIX, &[]).succeeds();
    assert_eq!(count(&world, "installs"), 2);
}

#[test]
#[ignore = "needs Python"]
fn ten_proven_tasks_run_the_whole_suite_at_most_25_times() {
    let world = python_project();
    for n in 0..10 {
        let agent = format!(
            "printf 'def add{n}(x):\\n    return x + {n}\\n' >> app.py; printf 'import app, unittest\\n\
             class T(unittest.TestCase):\\n  def test_add{n}(self): self.assertEqual(app.add{n}(2), 2 + {n})\\n' > test_{n}.py"
        );
        world.submit(&format!("t{n}"), &agent, &[UNITTEST]);
    }
    run_queue(&world);
    (0..10).for_each(|n| assert_eq!(world.show(&format!("t{n}"))["verdict"], "proven"));
    assert_eq!(count(&world, "suites"), 21);
}

#[test]
#[ignore = "needs Python"]
fn a_retry_stops_at_the_tests_that_failed_but_never_twice_in_a_row() {
    let world = python_project();
    let agent = "echo wrong $NIGHTSMITH_ITERATION > value; [ $NIGHTSMITH_ITERATION != 3 ] || echo right > value";
    world.do_task(agent, &[UNITTEST]).succeeds();
    let runs = world.events("validation_finished");
    let kinds: Vec<_> = runs.iter().map(|it| it["data"]["kind"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["plain", "plain", "last_failed", "plain"]);
}

#[test]
fn a_bases_result_is_reused_only_while_nothing_that_decides_it_has_changed() {
    let mut world = World::new();
    world.commit(&[("value", "fixed\n")]);
    world.configure("engine: {passEnv: [MODE]}");
    let runs_of_task = |world: &World, flags: &[&str]| {
        let (before, validate) = (count(world, "runs"), counted());
        let task = ["do", "Add", "--agent-command=touch new", "--validate", &validate];
        world.run(&[&task, flags].concat()).succeeds();
        count(world, "runs") - before
    };
    world.write_home_file("runs", "");
    assert_eq!([runs_of_task(&world, &[]), runs_of_task(&world, &[])], [2, 1]);
    assert_eq!(runs_of_task(&world, &["--param=setup=true"]), 2);
    world.set_env("MODE", "other");
    assert_eq!(runs_of_task(&world, &[]), 2);
    world.install_script("new-tool", "");
    assert_eq!(runs_of_task(&world, &[]), 2);
    world.write(".env", "A=1");
    assert_eq!(runs_of_task(&world, &["--param=copy=.env"]), 2);
    world.git(&["commit", "--allow-empty", "-m", "Change no file"]);
    assert_eq!(runs_of_task(&world, &["--param=confirm_runs=1"]), 2, "only the base is reused");
}

#[test]
fn a_merge_skips_only_a_command_that_has_passed_on_its_tree() {
    let world = World::new();
    for (id, agent) in [("a", FIX), ("b", &format!("{FIX}; touch other"))] {
        world.submit(id, &format!("{agent}; touch {id}"), &["--validate", &counted()]);
    }
    run_queue(&world);
    let before = count(&world, "runs");
    world.run(&["receipt", "a", "--check"]).succeeds();
    let checked = count(&world, "runs");
    world.run(&["merge", "a"]).succeeds().stderr_has("on the same files");
    assert!(checked > before && count(&world, "runs") == checked);
    world.run(&["merge", "b"]).succeeds();
    assert_eq!(count(&world, "runs"), checked + 1);
}

#[test]
fn a_merge_reuses_no_pass_of_a_script_that_has_changed_or_of_a_refuted_receipt() {
    for (script, is_checked) in [("check", false), ("called", true)] {
        let world = World::new();
        world.write_home_file("check", "sh ~/called");
        world.write_home_file("called", TEST);
        world.do_task(FIX, &["--validate=sh ~/check"]).succeeds();
        world.write_home_file(script, "exit 1");
        if is_checked {
            world.run(&["receipt", "t", "--check"]).exits(1);
        }
        world.run(&["merge", "t"]).exits(1);
    }
}

#[test]
fn a_reused_checkout_follows_a_change_to_the_attributes() {
    let world = World::new();
    world.commit(&[
        ("test.sh", &format!("{TEST} && ! grep -q \"$(printf '\\r')\" other #\n")),
        ("other", "a\n"),
    ]);
    let agent = format!("{FIX}; echo 'other text eol=crlf' > .gitattributes");
    world.do_task(&agent, &["--validate=sh test.sh", "--iterations=1"]).exits(1);
    world
        .run(&["do", "Next", "--agent-command", FIX, "--validate=sh test.sh", "--iterations=1"])
        .succeeds();
}

#[test]
fn a_run_that_names_a_folder_or_a_glob_outside_the_checkout_is_not_reused() {
    for check in ["(cd ~/outside && sh check.sh)", "sh ~/outside/*.sh"] {
        let world = World::new();
        world.write_home_file("outside/check.sh", "true");
        world.do_task(FIX, &["--validate", &format!("{TEST} && {check}")]).succeeds();
        world.write_home_file("outside/check.sh", "false");
        world.run(&["merge", "t"]).exits(1);
    }
}

#[test]
fn a_linked_virtual_environment_is_copied_and_left_as_it_was() {
    let world = World::new();
    world.commit(&[("app.py", ""), (".gitignore", ".venv\n")]);
    world.write_home_file("env/pyvenv.cfg", "");
    world.sh("ln -s ~/env .venv").succeeds();
    world.do_task(&format!("touch .venv/installed; {FIX}"), &[]).succeeds();
    assert_eq!(world.sh("ls -A ~/env").stdout, "pyvenv.cfg\n");
}

#[test]
fn a_prepare_script_runs_again_for_each_commit() {
    let world = World::new();
    let manifest = r#"{"scripts": {"prepare": "cp value node_modules"}}"#;
    world.commit(&[
        ("package.json", manifest),
        ("package-lock.json", "{}"),
        (".gitignore", "node_modules\n"),
    ]);
    world.install_script("npm", "mkdir -p node_modules; cp value node_modules");
    world
        .do_task(FIX, &["--validate=grep -qx fixed node_modules/value", "--iterations=1"])
        .succeeds();
}

#[test]
fn checks_share_the_free_slots_and_one_that_was_disturbed_runs_again() {
    let world = World::new();
    // Each check waits for the other. The second then fails, but only while the first is running.
    world.configure(
        "engine: {concurrency: 2}\nprojects:\n my app:\n  checks:\n\
         \x20 - 'touch ~/a; until [ -e ~/b ]; do sleep 0.05; done'\n\
         \x20 - 'until [ -e ~/a ]; do sleep 0.05; done; [ -e ~/b ] || { touch ~/b; false; }'",
    );
    world.do_task(FIX, &["--iterations=1"]).succeeds();
    assert_eq!(world.events("step_abandoned").len(), 1);
}

#[test]
fn a_reused_worktree_has_nothing_of_the_task_before_and_caches_are_capped() {
    let world = World::new();
    world
        .sh(&format!(
            "for n in $(seq 1500); do echo $n > file-$n; done; echo ignored > .gitignore; {}",
            crate::support::COMMIT
        ))
        .succeeds();
    world
        .do_task(
            &format!(
                "{FIX}; echo 9 > file-1; rm file-2; touch new ignored; ls -i file-3 > ~/first"
            ),
            &[],
        )
        .succeeds();
    let agent = format!(
        "git status --porcelain --ignored > ~/status; cat file-1 >> ~/status; ls -i file-3 > ~/second; echo 8 > file-4; {FIX}"
    );
    world.run(&["do", "Fix", "--id=u", "--validate", TEST, "--agent-command", &agent]).succeeds();
    assert_eq!(world.read_home_file("status"), "1\n");
    assert_eq!(world.read_home_file("first"), world.read_home_file("second"));
    assert_has(&world.show("u"), &json!({ "diff": { "files": 2 } }));
    world.configure("engine: {worktree: {maxCacheMb: 0}}");
    world.run(&["do", "Fix", "--validate", TEST, "--agent-command", FIX]).succeeds();
    let store =
        fs::read_dir(world.home_path("nightsmith-worktrees")).unwrap().next().unwrap().unwrap();
    let names: Vec<_> =
        fs::read_dir(store.path()).unwrap().map(|it| it.unwrap().file_name()).collect();
    assert!(names.iter().all(|name| name == "_kept" || name == "_cache-size"), "{names:?}");
}
