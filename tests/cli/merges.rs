//! These tests check how the merge queue merges done tasks into their target branch.

use std::fs;

use serde_json::json;

use crate::support::{FIX, TEST, World, assert_contains, assert_has, pause, wait_for};

/// A `git log` format that prints the id of the task that a commit merged.
const TRAILER: &str = "%(trailers:key=Nightsmith-Task,valueonly)";
/// A shell command that succeeds only on a commit that the merge queue made.
const IS_MERGE: &str = "git log -1 --format=%B | grep -q Nightsmith-Receipt";

/// Returns the text of a file in the user's checkout.
fn read(world: &World, name: &str) -> String {
    fs::read_to_string(world.repo.join(name)).unwrap()
}

fn await_merge(world: &World, id: &str, state: &str) {
    wait_for(state, || world.show(id)["merge"]["state"] == state);
}

#[test]
fn the_target_moves_to_the_validated_merge_commit_which_names_its_receipt() {
    let world = World::new();
    world.do_task(FIX, &[]).succeeds();
    world.commit(&[("other", "theirs\n")]);
    let receipt = world.json(&["receipt", "t"]);
    let merged = world.json(&["merge", "t"]);

    let tip = world.git(&["rev-parse", "main"]);
    assert_has(
        &merged,
        &json!({ "column": "done", "merge": { "state": "merged", "target": "main", "commit": tip, "found": false } }),
    );
    assert_eq!(world.events("merge_validated")[0]["data"]["commit"], tip);
    let (seq, hash) = (&receipt["log"]["seq"], receipt["log"]["hash"].as_str().unwrap());
    assert_contains(
        &world.git(&["log", "-1"]),
        &format!("Nightsmith-Receipt: proven {seq} {hash}"),
    );
    assert_eq!(world.json(&["receipt", "t"]), receipt);
    assert_eq!(
        (read(&world, "value"), world.git(&["status", "--short"])),
        ("fixed\n".into(), String::new())
    );

    world.run(&["merge", "--branch", "nightsmith/t"]).succeeds().stdout_has("merged into main");
    assert_eq!(world.git(&["rev-parse", "main"]), tip);
}

#[test]
fn status_and_verdict_decide_whether_a_task_may_merge() {
    let world = World::new();
    world.do_task("touch wrong", &["--iterations=1"]).exits(1);
    world.run(&["merge", "t"]).exits(1).stderr_has("only done tasks merge");
    world.submit("unchecked", "touch unchecked", &["--no-validate", "--merge=auto"]);
    world.submit("checked", FIX, &["--merge=auto"]);
    world.run(&["run", "--until-idle"]).succeeds();
    assert_eq!(world.first_parents("main", TRAILER), ["checked"]);

    world.run(&["merge", "unchecked", "--into=nowhere"]).exits(2).stderr_has("has no branch");
    world.run(&["merge", "--all", "--no-wait"]).succeeds();
    world.run(&["merge", "unchecked", "--cancel"]).succeeds();
    world.run(&["run", "--until-idle"]).succeeds().stdout_has("ran no tasks");
    world.git(&["branch", "release"]);
    world.run(&["merge", "--all", "--into=release"]).succeeds();
    assert_eq!(world.first_parents("release", TRAILER), ["unchecked", "checked"]);
    assert!(!world.repo.join("unchecked").exists());
}

#[test]
fn only_one_of_two_tasks_that_fail_together_is_merged() {
    let world = World::new();
    let at_most_one = ["--validate", "test $(ls *.slot | wc -l) = 1"];
    for id in ["a", "b"] {
        world.submit(
            id,
            &format!(r#"touch {id}.slot; cp "$NIGHTSMITH_PROMPT_FILE" "$HOME/prompt""#),
            &at_most_one,
        );
    }
    world.run(&["run", "--until-idle"]).succeeds();
    let own = world.git(&["rev-parse", "nightsmith/b"]);
    world.run(&["merge", "--all"]).exits(1);

    assert_eq!(world.first_parents("main", TRAILER), ["a"]);
    assert_has(&world.show("b"), &json!({ "column": "needs_changes", "iterations": 3 }));
    assert_contains(&world.read_home_file("prompt"), "<previous_error>");
    world.git(&["merge-base", "--is-ancestor", &own, "nightsmith/b"]);
}

#[test]
fn a_merge_that_breaks_the_projects_validation_is_refused() {
    let world = World::new();
    world.do_task(&format!("{FIX}; touch stray"), &[]).succeeds();
    world.configure(
        &format!(
            "projects: {{app: {{path: {:?}, validate: test ! -e stray, mergeRepairs: 0}}}}",
            world.repo
        )
        .replace("app:", "'my app':"),
    );
    world.run(&["merge", "t"]).exits(1);
    assert_has(
        &world.show("t"),
        &json!({ "column": "needs_changes", "failure": { "class": "merge" }, "iterations": 1 }),
    );
    assert_eq!(read(&world, "value"), "broken\n");
}

#[test]
fn conflicts_go_back_to_the_agent_one_at_a_time() {
    let world = World::new();
    world.commit(&[("list", "")]);
    let agent = r#"if grep -q '^<<<' list; then sed -i '/^[<=>]/d' list; else echo "$NIGHTSMITH_TASK" >> list; fi"#;
    let ids = ["a", "b", "c", "d", "e"];
    for id in ids {
        world.submit(id, agent, &["--validate", &format!("grep -qx {id} list")]);
    }
    world.run(&["run", "--until-idle", "--concurrency=4"]).succeeds();
    world.run(&["merge", "--all", "--no-wait"]).succeeds();
    world.run(&["run", "--until-idle", "--concurrency=4"]).succeeds();

    let mut lines: Vec<_> = read(&world, "list").lines().map(String::from).collect();
    lines.sort();
    assert_eq!(lines, ids);
    assert_eq!(world.events("repair_requested").len(), 4);
}

#[test]
fn twenty_tasks_merge_into_a_dirty_checkout_as_passing_commits() {
    let world = World::new();
    world.commit(&[("check", "! grep -rq bad parts"), ("parts/0", "good"), ("staged", "old")]);
    let start = world.git(&["rev-parse", "main"]);
    world.write("value", "mine");
    world.write("staged", "new");
    world.git(&["add", "staged"]);
    world.write("notes", "untracked");
    let status = world.git(&["status", "--short"]);
    // The first commit on each branch fails the validation.
    let agent = r#"[ "$NIGHTSMITH_ITERATION" = 1 ] && word=bad || word=good; echo $word > "parts/$NIGHTSMITH_TASK""#;
    let steps: Vec<_> =
        (1..=20).map(|n| json!({ "id": n.to_string(), "prompt": "Add a part" })).collect();
    let graph = json!({ "dag_id": "g", "merge": "auto", "validate": "sh check", "agent_command": agent, "tasks": steps });
    world.run(&["dag", "-f", &world.write_home_file("g.json", &graph.to_string())]).succeeds();
    world.run(&["run", "--until-idle", "--concurrency=4"]).succeeds();

    let commits = world.first_parents(&format!("{start}..main"), "%H");
    assert_eq!((commits.len(), world.listed_ids(&["--column=done"]).len()), (20, 20));
    for commit in commits {
        world
            .sh(&format!(
                r#"dir=$(mktemp -d); git archive {commit} | tar -xC "$dir"; cd "$dir" && sh check"#
            ))
            .succeeds();
    }
    assert_eq!(fs::read_dir(world.repo.join("parts")).unwrap().count(), 21);
    assert_eq!(
        [world.git(&["status", "--short"]), read(&world, "value"), world.git(&["stash", "list"])],
        [&*status, "mine", ""]
    );
}

#[test]
fn a_merge_waits_until_conflicting_local_edits_are_gone() {
    let world = World::new();
    world.do_task(FIX, &[]).succeeds();
    world.git(&["config", "merge.autoStash", "true"]);
    world.write("value", "mine\n");
    world.run(&["merge", "t"]).exits(1).stdout_has("are in the way: value");
    assert_has(
        &world.show("t"),
        &json!({ "column": "ready_to_merge", "verdict": "proven", "merge": { "state": "waiting" } }),
    );
    assert_eq!(read(&world, "value"), "mine\n");
    world.run(&["why", "t"]).stdout_has("are in the way: value");
    assert_eq!(world.json(&["report"])["needs_person"][0]["id"], "t");

    let _engine = world.start(&["run"]);
    world.git(&["checkout", "value"]);
    await_merge(&world, "t", "merged");
    assert_eq!(
        (read(&world, "value"), world.events("merge_validated").len()),
        ("fixed\n".into(), 1)
    );
}

#[test]
fn a_target_that_is_being_rebased_or_is_locked_is_left_alone() {
    let world = World::new();
    world.do_task(FIX, &[]).succeeds();
    world.commit(&[("other", "")]);
    world.sh("git -c user.name=T -c user.email=t@localhost rebase --exec false HEAD~").exits(1);
    world.run(&["merge", "t"]).exits(1).stdout_has("main is being rebased");
    world.git(&["rebase", "--abort"]);
    world.write(".git/index.lock", "");
    world.run(&["merge", "t"]).exits(1).stdout_has("index.lock");
    fs::remove_file(world.repo.join(".git/index.lock")).unwrap();
    world.run(&["run", "--until-idle"]).succeeds();
    assert_eq!(read(&world, "value"), "fixed\n");
}

#[test]
fn a_target_that_moves_during_the_validation_is_merged_and_validated_again() {
    for is_checked_out in [true, false] {
        let world = World::new();
        world
            .do_task(
                FIX,
                &["--validate", &format!("if {IS_MERGE}; then {}; fi; {TEST}", pause("merge"))],
            )
            .succeeds();
        world.commit(&[("earlier", "theirs")]);
        let merging = world.start(&["merge", "t"]);
        world.await_pause("merge");
        world.commit(&[("other", "theirs")]);
        if !is_checked_out {
            world.git(&["switch", "--quiet", "--detach"]);
        }
        world.resume("merge");
        merging.finish().succeeds();
        assert_eq!(world.git(&["show", "main:other", "main:value"]), "theirsfixed");
        let validated = world.events("merge_validated");
        assert_eq!(
            (validated.len(), &validated[1]["data"]["commit"]),
            (2, &json!(world.git(&["rev-parse", "main"])))
        );
    }
}

#[test]
fn a_crash_before_or_after_the_target_moves_merges_exactly_once() {
    for (style, before, after) in [
        ("merge", "{}; exit 1", ""),
        ("merge", "", "{}"),
        ("squash", "", "{}"),
        ("squash", "{}", ""),
    ] {
        let world = World::new();
        world.configure(&format!("taskDefaults: {{mergeStyle: {style}}}"));
        world.do_task(FIX, &[]).succeeds();
        // The first git command that moves the branch kills the runner that started it.
        let (wrapper, real) = (world.home.join("bin/git"), world.home.join("real-git"));
        fs::create_dir(&real).and_then(|()| fs::rename(&wrapper, real.join("git"))).unwrap();
        let [before, after] = [before, after].map(|it| it.replace("{}", "kill -9 $PPID"));
        let git = r#""$HOME/real-git/git" "$@""#;
        world.install_script("git", &format!("case \"$*\" in *--ff-only*) if mkdir \"$HOME/once\"; then\n{before}\n{git}\n{after}\nexit; fi;; esac; exec {git}"));

        assert_has(
            &world.json(&["merge", "t"]),
            &json!({ "merge": { "state": "merged", "style": style, "found": false } }),
        );
        assert_eq!(
            (world.events("claim_expired").len(), world.events("merge_finished").len()),
            (1, 1)
        );
        assert_eq!(
            (world.first_parents("main", TRAILER), read(&world, "value")),
            (vec!["t".into()], "fixed\n".into())
        );
    }
}

#[test]
fn dependent_tasks_that_change_the_same_line_squash_without_conflict() {
    let world = World::new();
    world.configure("taskDefaults: {mergeStyle: squash}");
    world.submit("a", "echo a > value", &["--no-validate"]);
    world.submit("b", "echo b > value", &["--no-validate", "--depends-on=a"]);
    world.run(&["run", "--until-idle"]).succeeds();
    world.run(&["merge", "a"]).succeeds();
    world.submit(
        "c",
        r#"cp value "$HOME/seen"; echo c > value"#,
        &["--no-validate", "--depends-on=b"],
    );
    world.run(&["run", "--until-idle"]).succeeds();
    world.run(&["merge", "c"]).succeeds();

    assert_eq!([world.read_home_file("seen"), read(&world, "value")], ["b\n", "c\n"]);
    assert_eq!(world.git(&["rev-list", "--count", "main"]), "4");
    assert!(world.events("work_joined").is_empty());
}

#[test]
fn a_manual_merge_is_detected() {
    let world = World::new();
    for id in ["merged", "squashed", "left", "shown"] {
        world.submit(id, &format!("echo {id} > {id}"), &["--no-validate"]);
    }
    world.run(&["run", "--until-idle"]).succeeds();
    world.git(&["merge", "--quiet", "--no-edit", "nightsmith/merged"]);
    world.git(&["merge", "--quiet", "--squash", "nightsmith/squashed"]);
    assert_eq!(world.listed_ids(&["--column=ready_to_merge"]), ["squashed", "left", "shown"]);
    world.commit(&[]);
    assert_eq!(world.listed_ids(&["--column=ready_to_merge"]), ["left", "shown"]);
    world.git(&["cherry-pick", "nightsmith/shown"]);
    assert_has(&world.show("shown"), &json!({ "column": "done", "merge": { "found": true } }));
}

#[test]
fn a_task_merges_into_a_repository_without_commits() {
    let world = World::without_commits();
    world.do_task(FIX, &["--merge=auto"]).succeeds();
    assert_eq!(
        (read(&world, "value"), world.git(&["status", "--short"])),
        ("fixed\n".into(), String::new())
    );
}

#[test]
fn a_nested_repository_blocks_the_cleanup_but_not_the_merge() {
    let world = World::new();
    world.do_task(&format!("{FIX}; git init -q nested; touch nested/file"), &[]).succeeds();
    assert_has(
        &world.json(&["merge", "t"]),
        &json!({ "column": "cleanup_blocked", "merge": { "state": "merged" } }),
    );
}

#[test]
fn a_retry_of_a_merged_task_merges_its_new_changes() {
    for style in ["merge", "squash"] {
        let world = World::new();
        world.configure(&format!("taskDefaults: {{mergeStyle: {style}}}"));
        world
            .do_task("if [ -e debug ]; then rm debug; else touch debug; fi", &["--no-validate"])
            .succeeds();
        world.run(&["merge", "t"]).succeeds();
        world.run(&["retry", "t"]).succeeds();
        world.run(&["run", "--until-idle"]).succeeds();
        assert_eq!(world.show("t")["column"], "ready_to_merge");
        world.run(&["merge", "t"]).succeeds();
        assert!(!world.repo.join("debug").exists());
    }
}

#[test]
fn a_merge_leaves_out_the_changes_that_the_task_started_from() {
    let world = World::new();
    world.git(&["branch", "release"]);
    world.commit(&[("unreleased", "")]);
    world.write("draft", "mine");
    world.do_task(FIX, &["--include-dirty"]).succeeds();
    world.run(&["merge", "t", "--into=release"]).succeeds();
    assert_eq!(world.git(&["ls-tree", "--name-only", "release"]), "value");
    assert_eq!(world.git(&["rev-list", "--count", "release"]), "2");

    world.submit("needs", "touch needs", &["--include-dirty", "--validate", "test -e draft"]);
    world.submit("after", "touch after", &["--no-validate", "--depends-on=t"]);
    world.run(&["run", "--until-idle"]).succeeds();
    world
        .run(&["merge", "needs", "after"])
        .exits(1)
        .stdout_has("built on uncommitted changes")
        .stdout_has("built on t, whose work main lacks");
    world.commit(&[]);
    world.run(&["merge", "t", "needs", "after", "--into=main"]).succeeds();
    assert_eq!(world.first_parents("main", TRAILER).len(), 3);
}

#[test]
fn a_conflict_that_has_no_markers_is_not_resolved_by_doing_nothing() {
    let world = World::new();
    world.do_task("echo changed > value", &["--no-validate"]).succeeds();
    world.git(&["rm", "--quiet", "value"]);
    world.commit(&[]);
    world.run(&["merge", "t"]).exits(1).stdout_has("one side's change to each is left out");
    assert_eq!(world.show("t")["status"], "review");
    assert!(!world.repo.join("value").exists());
}

#[test]
fn a_merge_that_was_undone_is_made_again_on_request() {
    let world = World::new();
    world.do_task(FIX, &["--merge=auto"]).succeeds();
    world.git(&["reset", "--quiet", "--hard", "HEAD~"]);
    world.run(&["merge", "t"]).succeeds();
    assert_eq!(read(&world, "value"), "fixed\n");
}

#[test]
fn a_manual_squash_of_a_task_covers_its_dependency_unless_it_reverts_it() {
    for (last, unmerged) in [("b", 0), ("broken", 2)] {
        let world = World::new();
        world.submit("a", "echo a > value", &["--no-validate"]);
        world.submit("b", &format!("echo {last} > value"), &["--no-validate", "--depends-on=a"]);
        world.run(&["run", "--until-idle"]).succeeds();
        world.git(&["merge", "--quiet", "--squash", "nightsmith/b"]);
        world.commit(&[("other", "")]);
        assert_eq!(world.listed_ids(&["--column=ready_to_merge"]).len(), unmerged);
    }
}

#[test]
fn a_merge_waits_for_unchecked_commits_and_conflicting_ignored_files() {
    let world = World::new();
    world.do_task("echo theirs > local", &["--no-validate"]).succeeds();
    world.git(&["switch", "--quiet", "nightsmith/t"]);
    world.commit(&[("by-hand", "")]);
    world.git(&["switch", "--quiet", "main"]);
    world.run(&["merge", "t"]).exits(1).stdout_has("has commits that the gate has not seen");

    world.write(".git/info/exclude", "local");
    world.write("local", "mine");
    world.run(&["retry", "t"]).succeeds();
    world.run(&["run", "--until-idle"]).succeeds();
    world.run(&["merge", "t"]).exits(1).stdout_has("are in the way: local");
    fs::remove_file(world.repo.join("local")).unwrap();
    world.run(&["run", "--until-idle"]).succeeds();
    assert!(world.repo.join("by-hand").exists());
}

#[test]
fn a_task_that_cannot_merge_blocks_only_its_dependents() {
    let world = World::new();
    for (id, needs) in [("a", ""), ("b", "a"), ("c", "b"), ("free", "")] {
        world.submit(id, &format!("touch {id}"), &["--no-validate", "--depends-on", needs]);
    }
    world.run(&["run", "--until-idle"]).succeeds();
    world.run(&["delete", "a"]).exits(1).stderr_has("--force");
    world.run(&["retry", "a", "--fresh"]).succeeds();
    world.run(&["merge", "--all"]).succeeds().stderr_has("c is left out");
    assert_eq!(world.first_parents("main", TRAILER), ["free"]);
}

#[test]
fn a_merge_repair_includes_no_commits_from_another_branch() {
    let world = World::new();
    world.git(&["switch", "--quiet", "--create", "dev"]);
    world.commit(&[("unreleased", "")]);
    world.do_task(FIX, &[]).succeeds();
    world.git(&["switch", "--quiet", "main"]);
    world.commit(&[("value", "other\n")]);
    world.run(&["merge", "t", "--into=main"]).succeeds();
    assert_eq!(
        (read(&world, "value"), world.repo.join("unreleased").exists()),
        ("fixed\n".into(), false)
    );
    world.sh("git merge-base --is-ancestor dev main").exits(1);
}

#[test]
fn a_task_is_not_merged_without_the_work_that_it_is_built_on() {
    let world = World::new();
    world.git(&["branch", "release"]);
    world.submit("a", r#"touch "a$NIGHTSMITH_ITERATION""#, &["--no-validate"]);
    world.submit("b", "touch b", &["--no-validate", "--depends-on=a"]);
    world.run(&["run", "--until-idle"]).succeeds();
    world.run(&["merge", "a"]).succeeds();
    world.git(&["reset", "--quiet", "--hard", "HEAD~"]);
    world.run(&["merge", "b"]).exits(1).stdout_has("built on a, whose work main lacks");
    world.run(&["merge", "a"]).succeeds();
    world.run(&["retry", "a"]).succeeds();
    world.run(&["run", "--until-idle"]).succeeds();
    world
        .run(&["merge", "a", "--into=release"])
        .exits(1)
        .stdout_has("it follows up on work that was merged");
    world.run(&["merge", "a", "b", "--into=main"]).succeeds();
    assert_eq!(world.git(&["ls-tree", "--name-only", "main"]), "a1\na2\nb\nvalue");
}

#[test]
fn conflict_markers_are_found_in_a_renamed_file() {
    let world = World::new();
    world
        .do_task(
            "if grep -q '<<<' value; then mv value moved; else echo mine > value; fi",
            &["--no-validate"],
        )
        .succeeds();
    world.commit(&[("value", "theirs\n")]);
    world.run(&["merge", "t"]).exits(1).stderr_has("conflict markers remain in moved");
}
