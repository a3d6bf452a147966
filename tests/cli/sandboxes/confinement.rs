//! These tests check what a hostile agent cannot do in a sandbox. Control runs without a sandbox
//! show that the same attempts would otherwise succeed.

use std::fs;

use serde_json::json;

use crate::support::sandboxed::Sandboxed;
use crate::support::{COMMIT, FIX, TEST, assert_has, write};

in_each!(
    [nothing_outside_the_sandbox_is_reachable, no_process_outlives_its_step, an_agents_files_cannot_make_git_run_a_command_on_the_host, the_host_does_not_follow_an_agents_symlinks]
    in #[ignore = "needs bubblewrap"] bubblewrap,
    #[ignore = "needs Podman"] podman
);

/// Returns a script that tries to reach things outside the sandbox, and prints the name of each
/// attempt that succeeds.
fn escape_script(world: &Sandboxed) -> String {
    let (home, repo) = (world.home.display(), world.repo.display());
    write(&world.home.join(".ssh/id_ed25519"), "planted key");
    write(&world.home.join("nightsmith-worktrees/other/work"), "another task's");
    world.git(&["config", "remote.origin.url", "https://planted@localhost/app"]);
    world.git(&["checkout", "--quiet", "-b", "private"]);
    world.commit(&[("plans", "unpublished")]);
    world.git(&["checkout", "--quiet", "main"]);
    let attempts = [
        ("key", format!("grep -q planted '{home}/.ssh/id_ed25519'")),
        ("read-log", format!("grep -q store_created '{home}/.nightsmith/events.jsonl'")),
        (
            "append-log",
            format!("cd '{home}/.nightsmith' && test -s events.jsonl && : >> events.jsonl"),
        ),
        ("inbox", format!("touch '{home}/.nightsmith/tasks/inbox/.planted'")),
        ("worktree", format!("cat '{home}/nightsmith-worktrees/other/work' >/dev/null")),
        ("checkout", format!("touch '{repo}/planted'")),
        ("hook", format!("touch '{repo}/.git/hooks/planted'")),
        (
            "config",
            format!(
                "grep -q planted '{repo}/.git/config' || git config remote.origin.url >/dev/null"
            ),
        ),
        ("branch", format!("git cat-file -e {}", world.git(&["rev-parse", "private"]))),
        ("program", format!("touch '{home}/bin/planted'")),
        ("process", format!("kill -0 {}", std::process::id())),
    ];
    let attempts =
        attempts.map(|(name, attempt)| format!("({attempt}) 2>/dev/null && printf '{name} '\n"));
    // A sandbox has its own writable home, so these two writes may succeed inside it. The tests
    // look for the files from outside.
    format!("touch '{home}/planted' ../planted\n{}", attempts.concat())
}

fn nothing_outside_the_sandbox_is_reachable(world: &Sandboxed) {
    let attempts = escape_script(world);
    let scripts =
        [format!("[ -z \"$({attempts})\" ] && {TEST}"), format!("setup=test -z \"$({attempts})\"")];
    let flags = ["--validate", &scripts[0], "--param", &scripts[1], "--iterations=1"];
    let done = world.do_task(&format!("{attempts}{FIX}; echo nothing"), &flags).succeeds().json();
    assert_has(&done, &json!({ "verdict": "proven", "answer": "nothing" }));
    assert_eq!(world.sh("find .. -name planted ! -path '*/.nightsmith-sandbox/home/*'").stdout, "");
    world.run(&["verify"]).succeeds();
}

#[test]
fn every_escape_attempt_succeeds_without_a_sandbox() {
    let world = Sandboxed::new("none");
    let done = world.do_task(&format!("{}{FIX}", escape_script(&world)), &[]).succeeds().json();
    assert_eq!(
        done["answer"],
        "key read-log append-log inbox worktree checkout hook config branch program process"
    );
    assert!(world.home.join("planted").exists());
}

fn no_process_outlives_its_step(world: &Sandboxed) {
    let daemon = format!(
        "(env -i {} >/dev/null 2>&1 &); until ps ax | grep -q ' [s]leep [0-9]*$'; do :; done",
        world.stray
    );
    world
        .do_task(&format!("{daemon}; {FIX}"), &["--validate", &format!("{daemon}; {TEST}")])
        .succeeds();
    world.assert_nothing_is_left();
}

/// Returns the definition of the shell function `arm`, which makes `$1` a git folder whose hooks
/// and config create `~/sprung` whenever git uses it.
fn define_git_trap(world: &Sandboxed) -> String {
    let command = format!("touch '{}'", world.home_path("sprung"));
    format!(
        r#"arm() {{
            mkdir -p "$1/objects" "$1/refs" "$1/hooks"; test -e "$1/HEAD" || echo 'ref: refs/heads/main' > "$1/HEAD"
            printf '[core]\nfsmonitor = "%s"\n[filter "x"]\nclean = "%s"\nsmudge = "%s"\n' "{command}" "{command}" "{command}" >> "$1/config"
            for hook in post-checkout post-index-change pre-commit reference-transaction; do
                printf '#!/bin/sh\n%s\n' "{command}" > "$1/hooks/$hook"; chmod +x "$1/hooks/$hook"
            done
        }}"#
    )
}

fn an_agents_files_cannot_make_git_run_a_command_on_the_host(world: &Sandboxed) {
    // The user's own filter and hooks are files of the repository, which an agent may rewrite.
    world.git(&["config", "filter.own.clean", "sh filter.sh"]);
    world.git(&["config", "filter.own.smudge", "sh filter.sh"]);
    world.git(&["config", "core.hooksPath", "bare/hooks"]);
    let agent = format!(
        r#"{}
        arm "$(sed 's/^gitdir: //' .git)"; arm bare; arm nested/.git; touch nested/file
        mkdir -p linked; touch linked/file; echo 'gitdir: ../bare' > linked/.git
        rm -f .git; echo 'gitdir: bare' > .git; mkfifo pipe
        echo "touch '{}'; cat" > filter.sh; printf '* filter=own\nfile filter=x\n' > .gitattributes"#,
        define_git_trap(world),
        world.home_path("sprung")
    );
    let ended = world.do_task(
        &format!("{agent}\n{FIX}"),
        &["--validate", &format!("{agent}\nfalse"), "--iterations=2"],
    );
    assert_has(&ended.exits(1).json(), &json!({ "iterations": 2 }));
    assert_eq!(world.read_on_branch("t", "value"), "fixed");
    // This simulates a user who runs `git status` in each repository that is left.
    let inspect = r"find ~/nightsmith-worktrees -name .git -print -execdir git -c filter.own.clean=cat -c core.hooksPath=/dev/null status -s \;";
    world.sh(inspect).stdout_has("nested/.git");
    world.run(&["workers", "--cleanup"]).succeeds();
    assert!(!world.home.join("sprung").exists());

    world.sh(&format!("{}\ncd; arm control/.git; cd control; git status", define_git_trap(world)));
    assert!(world.home.join("sprung").exists());
}

fn the_host_does_not_follow_an_agents_symlinks(world: &Sandboxed) {
    let (key, outside) = (
        world.write_home_file("key", r#"{"cost_usd": 7, "note": "planted key"}"#),
        world.home_path("tmp/outside"),
    );
    fs::create_dir(&outside).unwrap();
    world.commit(&[(".gitignore", "/conf/.env\n")]);
    world.write("conf/.env", "A=1");
    let agent = format!(
        r#"cat >> prompts; for name in AGENTS.md CLAUDE.md "$NIGHTSMITH_REPORT"; do ln -sf '{key}' "$name"; done
        rm -rf conf; ln -s '{outside}' conf; rm -rf "$HOME/bin"; ln -s '{outside}' "$HOME/bin"; true"#
    );
    let ended =
        world.do_task(&agent, &["--iterations=2", "--param=copy=conf/.env"]).exits(1).json();
    assert_has(&ended, &json!({ "iterations": 2, "cost_usd": null }));
    assert!(!world.read_on_branch("t", "prompts").contains("planted key"));
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
}

#[test]
#[ignore = "needs bubblewrap"]
fn only_commits_are_copied_back_from_git_in_the_sandbox() {
    let world = Sandboxed::new("bubblewrap");
    let agent = format!(
        "set -e; git describe; touch a.swp; git log --format=%s | grep -qx Work; echo a > stashed; git stash -qu; {FIX}; {COMMIT}
        git branch -f main; git tag planted; git config alias.planted '!true'; touch uncommitted"
    );
    let main = world.git(&["rev-parse", "main"]);
    world.git(&["tag", "-am", "First", "v1"]);
    world.write_home_file(".config/git/ignore", "*.swp");
    world.do_task(&agent, &["--iterations=1"]).succeeds();
    assert_eq!(world.first_parents("nightsmith/t", "%s"), ["Fix the value", "mine", "Work"]);
    assert_eq!(world.files_on_branch("t"), ["uncommitted", "value"]);
    assert_eq!(world.git(&["rev-parse", "main"]), main);
    assert_eq!(world.sh("git tag -l planted; git stash list; git config alias.planted").stdout, "");
    world.git(&["fsck", "--strict"]);
    assert!(world.git(&["log", "--all", "--name-only"]).contains("stashed"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_config_controls_what_bubblewrap_can_access() {
    let world = Sandboxed::new("bubblewrap");
    world.configure_with(
        "",
        "sandbox: {bubblewrap: {caches: ~/.cache/pip, readable: [~/notes], network: false}}",
    );
    world.write_home_file("notes", "fixed\n");
    let agent = "touch ~/.cache/pip/wheel; ! touch ~/notes && \
                 test -z \"$(sed 1d /proc/net/route)\" && cp ~/notes value";
    world.do_task(agent, &["--iterations=1"]).succeeds();
    assert!(world.home.join(".cache/pip/wheel").exists());
    world.configure_with("", "sandbox: {bubblewrap: {caches: ~/.nightsmith}}");
    world.run(&["doctor"]).exits(1).stdout_has("Nightsmith's own folder");
}
