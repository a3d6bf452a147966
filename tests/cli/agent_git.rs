//! These tests check that an agent's git commands cannot change the user's repository, and that
//! the repository's own features keep working in a task.

use serde_json::json;

use crate::support::sandboxed::Sandboxed;
use crate::support::{COMMIT, FIX, TEST, World, assert_has, pause};

const IDENTITY: &str = "git config user.name A; git config user.email a@localhost";

/// Returns the user's stash, hooks, config, and refs other than Nightsmith's own.
fn users_git(world: &World) -> String {
    let listing = "git stash list; ls .git/hooks; cat .git/config ~/.gitconfig; \
                   git for-each-ref | grep -v nightsmith/";
    world.sh(listing).succeeds().stdout
}

#[test]
fn neither_an_agent_nor_a_setup_changes_the_users_git() {
    let world = World::new();
    world.write_home_file(".gitconfig", "[alias]\nst = status\n");
    world
        .sh(&format!("{IDENTITY}; git branch old; git tag v1; echo mine > value; git stash"))
        .succeeds();
    let before = users_git(&world);
    let meddle = r#"git stash pop; git stash clear; git branch -D old; git tag -d v1; git tag v2
        git update-ref refs/heads/main HEAD; git branch extra; git remote add other /nowhere
        echo false > "$(git rev-parse --git-path hooks)/post-merge"; git config core.hooksPath "$PWD"
        git config --global user.name Agent; git st"#;
    let done = world
        .do_task(&format!("{meddle} && {FIX}"), &["--param", &format!("setup={meddle}")])
        .succeeds();
    assert_has(&done.json(), &json!({"verdict": "proven"}));
    assert_eq!(users_git(&world), before);
}

#[test]
fn an_agent_that_claims_a_worktree_has_its_own_git_until_it_is_done() {
    let world = World::new();
    world.sh(&format!("{IDENTITY}; touch ~/.gitconfig; echo mine > value; git stash")).succeeds();
    let before = users_git(&world);
    world.create_card("t", &["--validate", TEST]);
    let meddle = "git stash clear; git branch extra; git config --global user.name Agent";
    let agent = format!(
        "{meddle}; touch a.md; {COMMIT}; nightsmith done t; {meddle}; {FIX}; {COMMIT} --amend; nightsmith check --validate '{TEST}' && nightsmith done t"
    );
    world.run(&["claim", "t", "--worktree", "--exec", &agent]).succeeds();
    assert_has(&world.show("t"), &json!({"verdict": "proven", "branch": "nightsmith/t"}));
    assert_eq!(world.read_on_branch("t", "value"), "fixed");
    assert_eq!(users_git(&world), before);
}

#[test]
fn a_submodule_that_the_agent_adds_from_a_relative_remote_is_validated() {
    for ending in [COMMIT, "true"] {
        let world = World::new();
        world.sh("git clone -q --bare . ../lib.git; git remote add origin ../lib.git").succeeds();
        let add =
            r#"git -c protocol.file.allow=always submodule add "$(git remote get-url origin)" lib"#;
        let agent = format!("{add} && {FIX} && {ending}");
        let validation = format!("grep broken lib/value && {TEST}");
        world.do_task(&agent, &["--validate", &validation]).succeeds();
        assert_has(&world.show("t"), &json!({"status": "done", "kept_worktrees": []}));
    }
}

#[test]
#[ignore = "needs git-lfs and bubblewrap"]
fn large_files_work_in_a_sandbox() {
    let world = Sandboxed::new("bubblewrap");
    world.sh("git lfs install --local && git lfs track '*.bin'").succeeds();
    world.commit(&[("old.bin", "old\n")]);
    let validation = format!("grep -x old new.bin && {TEST}");
    let agent = format!("cp old.bin new.bin; echo new >> new.bin; {FIX}; {COMMIT}");
    world.do_task(&agent, &["--merge=auto", "--validate", &validation]).succeeds();
    world.sh("git lfs fsck --pointers && grep -x new new.bin").succeeds();
}

#[test]
fn parallel_agents_have_stashes_of_their_own() {
    let world = World::new();
    world.sh(IDENTITY).succeeds();
    for id in ["a", "b"] {
        let agent = format!("echo {id} > value; git stash; {}; git stash pop", pause(id));
        world.submit(id, &agent, &["--validate=true"]);
    }
    let engine = world.start(&["run", "--until-idle", "--concurrency=2"]);
    world.await_pause("a");
    world.await_pause("b");
    world.resume("a");
    world.resume("b");
    engine.finish().succeeds();
    assert_eq!(["a", "b"].map(|id| world.read_on_branch(id, "value")), ["a", "b"]);
}

#[test]
fn an_agent_reads_the_history_and_its_commits_reach_the_branch() {
    let world = World::new();
    world.git(&["tag", "v1"]);
    world.commit(&[("second", "")]);
    let agent =
        format!("git describe --tags > seen; git diff --stat v1 main >> seen; {FIX}; {COMMIT}");
    world.do_task(&agent, &[]).succeeds();
    let seen = world.read_on_branch("t", "seen");
    assert!(seen.starts_with("v1-1-") && seen.contains("second"), "{seen}");
    assert!(world.first_parents("nightsmith/t", "%s").contains(&"mine".into()));
    world.git(&["fsck", "--strict"]);
}

#[test]
fn a_file_that_setup_made_is_committed_only_by_force() {
    let world = World::new();
    let agent = format!("{FIX}; git add --force wanted; {COMMIT}");
    world.do_task(&agent, &["--param", "setup=touch made wanted"]).succeeds();
    assert_eq!(world.files_on_branch("t"), ["value", "wanted"]);
}

#[test]
#[ignore = "needs git-lfs"]
fn an_agents_large_files_outlast_its_worktree_and_it_cannot_prune_the_users() {
    let world = World::new();
    world.sh("git lfs install --local && git lfs track '*.bin'").succeeds();
    world.commit(&[("old.bin", "old\n")]);
    world.sh(&format!("{IDENTITY}; echo stashed > old.bin; git stash")).succeeds();
    let agent = format!(
        "rm old.bin; git checkout old.bin; cat old.bin > new.bin; echo new >> new.bin; {FIX}; {COMMIT}; git lfs prune"
    );
    world.do_task(&agent, &["--merge=auto"]).succeeds();
    assert_eq!(world.sh("git stash pop -q; cat new.bin old.bin").stdout, "old\nnew\nstashed\n");
    assert!(world.git(&["show", "main:new.bin"]).starts_with("version https://git-lfs"));
}

#[test]
#[ignore = "needs git-crypt"]
fn encrypted_files_are_readable_in_a_task_and_stay_encrypted() {
    let world = World::new();
    world.sh("git-crypt init").succeeds();
    world.commit(&[(".gitattributes", "*.key filter=git-crypt\n"), ("a.key", "plain\n")]);
    let validation = format!("grep plain a.key b.key && {TEST}");
    world
        .do_task(&format!("cp a.key b.key; {FIX}; {COMMIT}"), &["--validate", &validation])
        .succeeds();
    world.sh("git cat-file blob nightsmith/t:b.key | grep -aq GITCRYPT").succeeds();
}

#[test]
#[ignore = "needs ssh-keygen"]
fn a_merge_is_signed_or_waits_for_the_key() {
    let world = World::new();
    let sign = r"ssh-keygen -qt ed25519 -N '' -f ~/away; git config gpg.format ssh
        git config commit.gpgsign true; git config user.signingkey ~/key";
    world.sh(&format!("{IDENTITY}; {sign}")).succeeds();
    let base = world.git(&["rev-parse", "main"]);
    world.do_task(&format!("{FIX}; {COMMIT}"), &["--merge=auto"]);
    world.run(&["show", "t"]).stdout_has("signing needs you");
    assert_eq!(world.git(&["rev-parse", "main"]), base);

    world.sh("mv ~/away ~/key && nightsmith merge t").succeeds();
    assert_eq!(world.git(&["rev-list", "--count", &format!("{base}..main")]), "1");
    assert!(world.git(&["cat-file", "commit", "main"]).contains("\ngpgsig "));
}

#[test]
fn the_worktrees_of_a_bare_repository_are_one_project() {
    let mut world = World::new();
    let layout = "git clone -q --bare . ../shop/.bare; cd ../shop; echo 'gitdir: ./.bare' > .git
        git worktree add -q main main; git worktree add -q -b topic topic";
    world.sh(layout).succeeds();
    let shop = world.repo.with_file_name("shop");
    world.repo = shop.join("main");
    world.create_card("card", &[]);
    world.repo = shop.join("topic");
    assert_eq!(world.listed_ids(&[]), ["card"]);
    assert_has(
        &world.do_task(FIX, &["--merge=auto"]).succeeds().json(),
        &json!({"project": "shop"}),
    );
    world.sh(TEST).succeeds();
}

#[test]
fn a_command_keeps_its_own_git_after_it_has_ended_its_claim() {
    for verb in ["done", "release"] {
        let world = World::new();
        world.git(&["branch", "keep"]);
        world.create_card("c", &[]);
        let script =
            format!("nightsmith {verb} c; git branch -D keep; git config core.hooksPath x");
        world.run(&["claim", "c", "--worktree", "--exec", &script]);
        world.sh("git rev-parse keep && ! git config core.hooksPath").succeeds();
    }
}
