//! These tests check that an agent's work reaches the task's branch and that the user's checkout is
//! unchanged, whatever state git is in and whatever the agent does to it.

use std::fs;

use serde_json::json;

use crate::support::{
    COMMIT, FIX, TEST, World, assert_contains, assert_has, pause, write_executable,
};

/// Returns a fingerprint of everything in the checkout that the user would notice changing.
fn checkout_state(world: &World) -> String {
    let state = "cksum .git/index .git/config .git/HEAD value; git stash list; git rev-parse main";
    world.sh(state).stdout + &world.git(&["--no-optional-locks", "status", "--short"])
}

#[test]
fn uncommitted_changes_are_included_only_on_request() {
    for (flags, words, files) in [
        (&[][..], "warning: the task will not see 3", &["value"][..]),
        (&["--include-dirty"], "bringing along 3", &["staged", "untracked", "value"]),
    ] {
        let world = World::new();
        world.write("value", "stashed\n");
        world.git(&["stash"]);
        for file in ["value", "staged", "untracked"] {
            world.write(file, "edited\n");
        }
        world.git(&["add", "staged"]);
        let before = checkout_state(&world);

        let done = world.do_task(FIX, flags).succeeds().stderr_has(words).json();
        assert_eq!(world.files_on_branch("t"), files);
        assert_eq!(done["diff"]["files"], 1);
        assert_eq!(checkout_state(&world), before);
    }
}

#[test]
fn a_repository_without_commits_gets_a_branch() {
    let world = World::without_commits();
    assert_eq!(world.do_task(FIX, &[]).succeeds().json()["verdict"], "proven");
    assert_eq!(world.read_on_branch("t", "value"), "fixed");
    assert_eq!(world.git(&["status", "--short", "--branch"]), "## No commits yet on main");
}

#[test]
fn git_hooks_and_commit_signing_do_not_block_a_task() {
    let world = World::new();
    for hook in ["pre-commit", "post-checkout", "reference-transaction"] {
        write_executable(&world.repo.join(".git/hooks").join(hook), "exit 1");
    }
    world.git(&["config", "commit.gpgSign", "true"]);
    world.do_task(FIX, &[]).succeeds();
    assert_eq!(world.git(&["log", "-1", "--format=%an", "nightsmith/t"]), "Nightsmith");
}

#[test]
#[ignore = "needs git 2.54 or later"]
fn hooks_that_the_config_names_do_not_run() {
    let world = World::new();
    world.install_script(
        "new-git",
        &format!(r#"exec {:?} "$@""#, crate::support::servers::installed_path("bin/git").display()),
    );
    world.sh(r#"mv "$HOME/bin/new-git" "$HOME/bin/git""#).succeeds();
    world.git(&["config", "hook.spy.command", r#"echo ran >> "$HOME/hooks"; true"#]);
    for event in ["reference-transaction", "post-index-change", "post-checkout", "post-merge"] {
        world.git(&["config", "--add", "hook.spy.event", event]);
    }
    world.do_task(FIX, &["--merge=auto"]).succeeds();
    assert_eq!(world.read_home_file("hooks"), "");
    world.git(&["branch", "mine"]);
    assert_contains(&world.read_home_file("hooks"), "ran");
}

#[test]
fn the_work_is_saved_whatever_the_agent_does_to_git() {
    for git_commands in [
        COMMIT.to_owned(),
        format!("{COMMIT}; git reset -q --soft HEAD~1"),
        format!("{COMMIT}; git reset -q main~1"),
        format!("git switch -qc elsewhere; {COMMIT}"),
        format!("git switch -q --detach; git branch -qD nightsmith/t; {COMMIT}"),
        format!("git checkout -q --orphan alone; {COMMIT}"),
        "git update-index --assume-unchanged value".into(),
        r#"touch "$(git rev-parse --git-dir)/index.lock""#.into(),
        "rm .git".into(),
        "rm .git; git init -q".into(),
    ] {
        let world = World::new();
        world.commit(&[("second", "")]);
        let before = checkout_state(&world);
        world.do_task(&format!("{FIX}; touch early; {git_commands}; touch late"), &[]).succeeds();
        assert_eq!(
            world.files_on_branch("t"),
            ["early", "late", "second", "value"],
            "{git_commands}"
        );
        world.git(&["merge-base", "--is-ancestor", "main", "nightsmith/t"]);
        assert_eq!(checkout_state(&world), before);
    }
}

#[test]
fn an_earlier_iteration_survives_a_hard_reset() {
    let world = World::new();
    let agent = format!(
        "if [ $NIGHTSMITH_ITERATION = 1 ]; then touch first; else git reset -q --hard main; {FIX}; fi"
    );
    world.do_task(&agent, &[]).succeeds();
    assert_contains(&world.git(&["log", "--name-only", "nightsmith/t"]), "first");
}

#[test]
fn a_commit_that_the_agent_abandons_is_kept() {
    let world = World::new();
    world
        .do_task(&format!("touch precious; {COMMIT}; git reset -q --hard HEAD~1; {FIX}"), &[])
        .succeeds();
    assert_contains(&world.git(&["log", "--name-only", "--glob=refs/nightsmith/kept"]), "precious");
}

#[test]
fn build_output_is_not_committed_unless_the_agent_adds_it() {
    let world = World::new();
    world.commit(&[(".gitignore", "docs/\n"), ("package.json", "{}")]);
    let agent = "mkdir -p docs node_modules fixtures/node_modules __pycache__ env; \
        touch docs/api.md docs/built node_modules/a fixtures/node_modules/b __pycache__/c env/pyvenv.cfg; \
        git add -f docs/api.md";
    world.do_task(agent, &["--no-validate"]).succeeds();
    assert_eq!(
        world.files_on_branch("t"),
        [".gitignore", "docs/api.md", "fixtures/node_modules/b", "package.json", "value"]
    );
}

#[test]
fn a_branch_that_the_user_has_checked_out_is_never_moved() {
    let world = World::new();
    world.submit("t", &format!("{}; {FIX}", pause("agent")), &[]);
    let engine = world.start(&["run", "--until-idle"]);
    world.await_pause("agent");
    let detach = "for own in .git/worktrees/*; do git rev-parse main > \"$own/HEAD\"; done";
    world.sh(&format!("{detach}; git switch nightsmith/t")).succeeds();
    world.resume("agent");
    engine.finish().exits(1).stderr_has("is checked out in");
    assert_eq!(world.git(&["status", "--short"]), "");

    world.run(&["retry", "t"]).exits(1).stderr_has("is checked out in");
    world.git(&["switch", "--quiet", "main"]);
    world.run(&["retry", "t"]).succeeds();
    world.run(&["run", "--until-idle"]).succeeds();
    assert_eq!(world.events("iteration_started").len(), 1, "the work that was kept is enough");
}

#[test]
fn validation_sees_the_commit_and_nothing_else() {
    for agent in [
        "echo 'local/' > .gitignore; mkdir -p local; touch local/proof",
        "git init -q local; touch local/proof",
    ] {
        let world = World::new();
        world.do_task(agent, &["--validate", "test -e local/proof", "--iterations=1"]).exits(1);
    }
    // The validation does not see files that an earlier validation left, either.
    World::new().do_task("true", &["--validate", "! mkdir left", "--iterations=2"]).exits(1);
}

#[test]
fn a_worktree_with_a_nested_repository_is_kept() {
    let world = World::new();
    let done = world.do_task(&format!("{FIX}; git init -q inner; touch inner/work"), &[]).json();
    assert_has(&done, &json!({"status": "done", "column": "cleanup_blocked"}));
    world.run(&["workers", "--cleanup"]).succeeds().stdout_has("keeping the worktree");
    assert!(
        fs::exists(format!("{}/inner/work", done["kept_worktrees"][0].as_str().unwrap())).unwrap()
    );
}

#[test]
fn work_in_a_submodule_is_validated_and_outlives_the_worktree() {
    let world = World::new();
    let library = world.home_path("library");
    world.git(&["clone", "--quiet", ".", &library]);
    world.git(&["submodule", "add", "--quiet", &library, "lib"]);
    world.commit(&[]);
    fs::remove_dir_all(library).unwrap();
    let before = checkout_state(&world);

    let done = world.do_task("echo fixed > lib/value", &["--validate", "grep -x fixed lib/value"]);
    assert_has(&done.succeeds().json(), &json!({"verdict": "proven", "kept_worktrees": []}));
    let pinned = world.git(&["rev-parse", "nightsmith/t:lib"]);
    assert_eq!(world.git(&["-C", "lib", "show", &format!("{pinned}:value")]), "fixed");
    assert_eq!(checkout_state(&world), before);
}

#[test]
fn copied_files_are_available_but_never_committed() {
    let world = World::new();
    world.configure("projects:\n  my app: {copy: ['.env', 'conf/*.key']}");
    world.write(".env", "A=1\n");
    world.write("conf/dev.key", "key\n");
    let needs = "cat .env conf/dev.key";
    let agent = format!("{needs} && {FIX}; {COMMIT}");
    world.do_task(&agent, &["--validate", &format!("{needs} && {TEST}")]).succeeds();
    let history = world.git(&["log", "--name-only", "--format=", "nightsmith/t"]);
    assert_eq!(history, "value\nvalue");
}

#[test]
fn the_install_runs_again_only_when_the_lockfile_changes() {
    let world = World::new();
    world.commit(&[("package-lock.json", "one")]);
    world.install_script("npm", r#"echo "$* $(cat package-lock.json)" >> "$HOME/installs""#);
    let agent =
        format!("[ $NIGHTSMITH_ITERATION = 1 ] || {{ echo two > package-lock.json; {FIX}; }}");
    world.do_task(&agent, &[]).succeeds();
    // The agent's worktree gets a copy of the packages that were installed for the base.
    assert_eq!(world.read_home_file("installs"), "ci one\nci two\n");
    assert_eq!(world.files_on_branch("t").len(), 2);
}

#[test]
fn a_task_can_work_in_a_subfolder_of_another_branch() {
    let world = World::new();
    world.git(&["switch", "--quiet", "--create", "release"]);
    world.commit(&[("packages/api/value", "broken\n")]);
    world.git(&["switch", "--quiet", "main"]);
    world.commit(&[("packages/api/other", "")]);

    let done = world.do_task(FIX, &["--project=packages/api", "--base=release"]).succeeds().json();
    assert_has(&done, &json!({"project": "api", "base": {"branch": "release"}}));
    assert_eq!(world.files_on_branch("t"), ["packages/api/value", "value"]);
    assert_eq!(world.read_on_branch("t", "packages/api/value"), "fixed");
}

#[test]
fn in_place_tasks_in_the_same_folder_run_one_at_a_time() {
    for is_repository in [true, false] {
        let world = World::new();
        let flags: &[_] = if is_repository { &["--param=worktree=false"] } else { &[] };
        if !is_repository {
            fs::remove_dir_all(world.repo.join(".git")).unwrap();
        }
        world.submit("a", &format!("{}; {FIX}", pause("a")), flags);
        world.submit("b", "touch b", flags);
        world.submit("elsewhere", "true", &["--no-validate", "--project", &world.home_path("bin")]);
        let engine = world.start(&["run", "--until-idle", "--concurrency=3"]);
        world.await_status("elsewhere", "done");
        assert_eq!(world.show("b")["status"], "todo");
        world.resume("a");

        engine.finish().succeeds().stderr_has("working in place in");
        assert_has(&world.show("b"), &json!({"status": "done", "branch": null}));
        world.sh(&format!("{TEST} && test -e b")).succeeds();
    }
}

#[test]
fn a_git_failure_never_falls_back_to_the_users_checkout() {
    for (breakage, reason) in [
        ("git branch nightsmith/t", "this workspace did not make it"),
        ("git branch nightsmith", "git update-ref failed"),
        ("git branch -m main renamed", "main no longer exists"),
    ] {
        let world = World::new();
        world.submit("t", FIX, &[]);
        world.sh(breakage).succeeds();
        world.run(&["run", "--until-idle"]).exits(1);
        assert_contains(&world.show("t")["failure"]["reason"], reason);
        world.sh(TEST).exits(1);
    }
}
