//! These tests check that a task's branch holds everything that the agent changed, and nothing
//! else.

use std::fs;

use serde_json::json;

use crate::support::{FIX, World, assert_contains, assert_has, pause};

const SECRET: &str = "made-up-4815162342";
const KEEP_PROMPT: &str = r#"cp "$NIGHTSMITH_PROMPT_FILE" "$HOME/prompt""#;

/// Returns the joined contents of every file called `name` under the home folder.
fn found_in_home(world: &World, name: &str) -> String {
    world.sh(&format!(r#"find "$HOME" -name {name} -exec cat {{}} +"#)).succeeds().stdout
}

#[test]
fn an_ignored_source_file_is_not_silently_lost() {
    let world = World::new();
    world.commit(&[(".gitignore", "lib/\n")]);
    let agent = format!("{KEEP_PROMPT}; {FIX}; mkdir -p web/lib; echo precious > web/lib/util.js");
    let task = world.do_task(&agent, &[]).succeeds().json();
    assert_contains(&task["caveats"], "web/lib/util.js");
    assert_contains(&world.read_home_file("prompt"), "git add --force");
    world.run(&["gc", "--older-than=0"]).succeeds();
    assert_eq!(found_in_home(&world, "util.js"), "precious\n");
}

#[test]
fn an_ignored_file_that_the_agent_force_adds_is_committed() {
    let world = World::new();
    world.commit(&[(".gitignore", "lib/\n")]);
    let agent = "if [ -e lib/a.sh ]; then git add --force lib/a.sh; else mkdir lib; echo true > lib/a.sh; fi";
    let task =
        world.do_task(agent, &["--validate", "sh lib/a.sh", "--no-baseline"]).succeeds().json();
    assert_has(&task, &json!({ "iterations": 2, "caveats": [] }));
    assert_eq!(world.read_on_branch("t", "lib/a.sh"), "true");
}

#[test]
fn ignored_files_outlive_the_claim_whose_worktree_held_them() {
    let world = World::new();
    world.commit(&[(".gitignore", "notes/\n")]);
    world.create_card("c", &[]);
    let claim = |holder| {
        world.json(&["claim", "c", "--worktree", "--as", holder])["worktree"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    world.sh(&format!("cd {:?}; mkdir notes; echo precious > notes/n.md", claim("ann"))).succeeds();
    world.run(&["release", "c", "--as=ann"]).succeeds();
    assert_eq!(fs::read_to_string(format!("{}/notes/n.md", claim("bob"))).unwrap(), "precious\n");
}

#[test]
fn deleting_a_worktree_during_a_run_deletes_nothing_on_the_branch() {
    for removal in
        [r#"rm -rf "$(cat "$HOME/where")"; git worktree prune"#, r#"rm -rf "$(cat "$HOME/where")""#]
    {
        let world = World::new();
        world.commit(&[("src/a", "a")]);
        let agent = format!(
            r#"here=$PWD; pwd > "$HOME/where"; {}; mkdir -p "$here"; echo fixed > "$here/value""#,
            pause("agent")
        );
        world.submit("t", &agent, &["--merge=auto"]);
        let engine = world.start(&["run", "--until-idle"]);
        world.await_pause("agent");
        world.sh(removal).succeeds();
        world.resume("agent");
        engine.finish().succeeds();
        assert_eq!(world.git(&["ls-tree", "-r", "--name-only", "main"]), "src/a\nvalue");
    }
}

#[test]
fn files_that_the_agent_did_not_delete_stay_on_the_branch() {
    for agent in ["git sparse-checkout set docs", "rm -rf .git src; git init --quiet"] {
        let world = World::new();
        world.commit(&[("src/a", "a"), ("docs/b", "b")]);
        world.do_task(&format!("{agent}; {FIX}"), &[]).succeeds();
        assert_eq!(world.git(&["diff", "--name-only", "main", "nightsmith/t"]), "value", "{agent}");
    }
}

#[test]
fn a_commit_of_an_emptied_worktree_waits_for_a_person() {
    let world = World::new();
    world.commit(&["a", "b", "c", "d", "e"].map(|name| (name, name)));
    let task = world.do_task(&format!("rm ./*; {FIX}"), &["--merge=auto"]).exits(1).json();
    assert_eq!(task["status"], "review");
}

#[test]
fn ignored_build_output_costs_no_extra_iteration() {
    let world = World::new();
    world.commit(&[(".gitignore", "build/\nnode_modules/\n"), ("src/a.ts", "a")]);
    let setup = "--param=setup=mkdir -p node_modules/dep; echo 1 > node_modules/dep/index.js";
    let agent = format!("{FIX}; mkdir -p build; cp src/a.ts build/a.js");
    assert_eq!(world.do_task(&agent, &[setup]).succeeds().json()["iterations"], 1);
}

#[test]
fn set_up_changes_stay_out_of_history_even_if_the_agent_commits_them() {
    let world = World::new();
    world.commit(&[("settings", "")]);
    let agent = format!("{FIX}; git add --all; git commit --quiet --message=Fix");
    world.do_task(&agent, &["--param=setup=echo local-only > settings"]).succeeds();
    assert!(!world.git(&["log", "--patch", "nightsmith/t"]).contains("local-only"));
}

#[test]
fn a_token_in_a_tasks_title_is_in_no_commit_message() {
    let (world, token) = (World::new(), format!("ghp_{}", "aB3".repeat(12)));
    let title = format!("{} {token}", "Stop using the token ".repeat(3));
    world
        .run(&["do", &title, "--merge=auto", "--validate=true", "--agent-command", FIX])
        .succeeds();
    assert!(!world.git(&["log", "--branches"]).contains("ghp_"));
}

#[test]
fn a_secret_in_a_submodule_waits_for_a_person() {
    let world = World::new();
    world.git(&["clone", "--quiet", ".", "../inner"]);
    world.git(&["submodule", "--quiet", "add", "../inner"]);
    world.git(&["commit", "--quiet", "--message=Add a submodule"]);
    let agent = format!("{FIX}; echo ghp_{} > inner/added", "aB3".repeat(12));
    world.do_task(&agent, &["--iterations=1"]).exits(1);
    world.run(&["show", "t"]).stdout_has("inner/added holds a GitHub token");
}

#[test]
fn include_dirty_leaves_out_files_that_git_is_told_to_skip() {
    let world = World::new();
    world.commit(&[("a/settings", "usual\n"), ("a/edited", "old\n"), ("b/outside", "kept\n")]);
    world.git(&["sparse-checkout", "set", "a"]);
    world.git(&["update-index", "--assume-unchanged", "a/settings"]);
    world.write("a/settings", "private\n");
    world.write("a/edited", "new\n");
    world.do_task(FIX, &["--include-dirty"]).succeeds();
    assert_eq!(
        ["a/settings", "a/edited", "b/outside"].map(|it| world.read_on_branch("t", it)),
        ["usual", "new", "kept"]
    );
}

#[test]
fn set_up_changes_and_line_ending_conversions_are_not_committed() {
    let world = World::new();
    world.commit(&[("lock", "old\n"), ("windows.txt", "a\r\nb\r\n")]);
    world.write(".gitattributes", "*.txt text\n");
    world.git(&["add", ".gitattributes"]);
    world.git(&["commit", "--quiet", "--message=Normalise"]);
    let setup = "--param=setup=touch made taken; echo new > lock";
    world.do_task(&format!("{FIX}; echo mine > taken; touch windows.txt"), &[setup]).succeeds();
    assert_eq!(world.git(&["diff", "--name-only", "main", "nightsmith/t"]), "taken\nvalue");
}

/// Creates a world with `SECRET` in an ignored `.env` file, which is copied into each worktree.
fn with_secret() -> World {
    let world = World::new();
    world.commit(&[(".gitignore", ".env\n")]);
    world.write(".env", &format!("SHOP_KEY={SECRET}\n"));
    world.configure("projects: {my app: {copy: .env}}");
    world
}

#[test]
fn a_secret_or_huge_file_that_the_agent_keeps_waits_for_a_person() {
    let token = format!("echo ghp_{} > added", "aB3".repeat(12));
    for (fault, words) in [
        ("cp .env added", "a secret of yours"),
        (&token, "a GitHub token"),
        ("head -c 53000000 /dev/zero > added", "50 MiB"),
    ] {
        let world = with_secret();
        let task = world
            .do_task(&format!("{KEEP_PROMPT}; {FIX}; {fault}"), &["--merge=auto"])
            .exits(1)
            .json();
        assert_has(&task, &json!({ "status": "review", "iterations": 2 }));
        assert_contains(&world.read_home_file("prompt"), words);
        assert!(!world.log().contains(SECRET) && !world.repo.join("added").exists());

        world.run(&["approve", "t"]).succeeds();
        world.run(&["merge", "t"]).succeeds();
        assert!(world.repo.join("added").exists());
    }
}

#[test]
fn a_secret_that_the_agent_removes_is_not_in_the_history() {
    let world = with_secret();
    world.do_task(&format!("{FIX}; rm added || cp .env added"), &["--merge=auto"]).succeeds();
    assert_eq!(world.show("t")["merge"]["state"], "merged");
    assert!(!world.git(&["log", "--patch", "--branches"]).contains(SECRET));
}

#[test]
fn a_secret_already_in_the_base_does_not_block_the_task() {
    let world = with_secret();
    world.commit(&[("example", SECRET)]);
    world.do_task(&format!("{FIX}; cp .env added"), &["--iterations=1"]).succeeds();
}

#[test]
fn a_secret_that_becomes_known_before_the_merge_waits_for_a_person() {
    let mut world = World::new();
    world.do_task(&format!("{FIX}; echo {SECRET} > added"), &[]).succeeds();
    world.set_env("SHOP_KEY", SECRET);
    world.run(&["merge", "t"]).exits(1);
    assert_eq!(world.show("t")["status"], "review");
    world.run(&["approve", "t"]).succeeds();
    world.run(&["merge", "t"]).succeeds();
}
