//! These tests cover work that lands through a pull request. One story runs on a real Gitea, and on fakes
//! of GitHub and GitLab.

use serde_json::json;

use crate::support::fake::{Fault, reply};
use crate::support::fake_forge::{Dialect, FakeForge};
use crate::support::forge::{Gitea, TestForge};
use crate::support::scenarios::reports;
use crate::support::{
    COMMIT, FIX, Running, World, assert_contains, assert_has, task_args, wait_for,
};

const PR: &str = "--merge=pr";

/// Returns an agent that fixes the value, and makes each file that its prompt asks for as `want-NAME`.
fn agent() -> String {
    let report = json!({ "outcome": "done", "summary": "Fixed it for @all. Thread 1: Added the file.", "assumptions": ["It is text."], "commit_message": "Mend the value" });
    format!(
        "cat >> ~/prompts; grep -o 'want-[a-z]*' ~/prompts | xargs -r touch; {FIX}; {}",
        reports(&report)
    )
}

fn on_fake(dialect: Dialect) -> (World, FakeForge) {
    let mut world = World::new();
    let forge = FakeForge::start(&mut world, dialect);
    (world, forge)
}

fn poll(world: &World) {
    world.run(&["run", "--until-idle"]);
}

/// Starts an engine and kills it as soon as it has logged something, and then lets others finish.
fn poll_with_crash(world: &World) {
    let (before, engine) = (world.log().len(), world.start(&["run"]));
    wait_for("an event", || world.log().len() > before);
    engine.kill();
    world.kill_all("__runner");
    (0..2).for_each(|_| poll(world));
}

fn remote_tip(world: &World, branch: &str) -> String {
    world.git(&["fetch", "--quiet", "origin"]);
    world.git(&["rev-parse", &format!("origin/{branch}")])
}

/// Pushes a commit to a remote branch from a clone, as a colleague would.
fn push_as_colleague(world: &World, branch: &str, script: &str) {
    let clone = format!(
        "rm -rf ~/clone; git clone -qb {branch} \"$(git config remote.origin.url)\" ~/clone"
    );
    world.sh(&format!("set -e; {clone}; cd ~/clone; {script}; {COMMIT}; git push -q")).succeeds();
}

fn story(world: &World, forge: &dyn TestForge) {
    open_a_stack(world, forge);
    repair_the_parent(world, forge);
    land_the_stack(world, forge);
}

fn open_a_stack(world: &World, forge: &dyn TestForge) {
    push_as_colleague(
        world,
        "main",
        "mkdir .github; printf '## Description\n## Testing\n- [ ] Read' > .github/PULL_REQUEST_TEMPLATE.md",
    );
    world.commit(&[("diary", "private")]);
    world.submit("t", &agent(), &[PR]);
    world.submit("u", "touch child", &[PR, "--depends-on=t", "--validate=test -e child"]);
    poll_with_crash(world);
    let (pull, first) = (forge.pull(world, 1), remote_tip(world, "nightsmith/t"));
    assert_has(&pull, &json!({ "base": "main", "title": "Mend the value", "draft": false }));
    for part in [
        "## Description\n\nFixed it for @\u{2060}all",
        "It is text.",
        "Verdict: proven",
        "<details>",
        "- [ ] Read",
    ] {
        assert_contains(pull["body"].as_str().unwrap(), part);
    }
    assert_eq!(forge.pull(world, 2)["base"], "nightsmith/t");
    assert_eq!(forge.verdicts(world, &first), ["success"]);
    assert!(!world.git(&["ls-tree", &first]).contains("diary"));
}

fn repair_the_parent(world: &World, forge: &dyn TestForge) {
    forge.fail_check(world, &remote_tip(world, "nightsmith/t"), "lint says want-lint");
    poll_with_crash(world);
    forge.comment(world, 1, "reader", "I insist on a file named miner");
    poll(world);
    forge.comment(world, 1, "writer", "I want-docs");
    poll_with_crash(world);
    let prompts = world.read_home_file("prompts");
    assert!(
        prompts.contains("<ci_log>") && prompts.contains("on value:1, by writer:\nI want-docs"),
        "{prompts}"
    );
    assert!(
        !prompts.split("<follow_up>").skip(1).any(|it| it
            .split("</follow_up>")
            .next()
            .unwrap()
            .contains("miner"))
    );
    assert_eq!(
        forge.thread(world, 1).iter().filter(|it| it.contains("\nAdded the file.")).count(),
        1
    );

    push_as_colleague(world, "nightsmith/t", "touch by-hand");
    let by_hand = remote_tip(world, "nightsmith/t");
    poll_with_crash(world);
    assert_eq!(
        (remote_tip(world, "nightsmith/t"), forge.verdicts(world, &by_hand)),
        (by_hand, vec!["success".into()])
    );
    assert_has(
        &world.show("t")["pull_request"],
        &json!({ "state": "open", "rounds": 2, "reason": null }),
    );
    assert_eq!(world.read_home_file("prompts"), prompts, "a person's commit needs no agent");
}

fn land_the_stack(world: &World, forge: &dyn TestForge) {
    forge.squash(world, 1);
    poll_with_crash(world);
    assert_has(
        &world.show("t"),
        &json!({ "column": "done", "pull_request": { "state": "merged" }, "merge": { "style": "squash" } }),
    );
    assert_eq!(forge.pull(world, 2)["base"], "main");
    remote_tip(world, "main");
    assert_eq!(world.git(&["diff", "--name-only", "origin/main...origin/nightsmith/u"]), "child");
    forge.squash(world, 2);
    poll_with_crash(world);
    let files = world.git(&["ls-tree", "--name-only", &remote_tip(world, "main")]);
    assert_eq!(files, ".github\nby-hand\nchild\nvalue\nwant-docs\nwant-lint");
    assert_eq!((&world.show("u")["column"], forge.pull_count(world)), (&json!("done"), 2));
}

#[test]
#[ignore = "needs Gitea"]
fn a_stack_of_pull_requests_is_seen_through_on_gitea() {
    let mut world = World::new();
    let gitea = Gitea::start(&mut world);
    story(&world, &gitea);
}

#[test]
fn a_stack_of_pull_requests_is_seen_through_on_github() {
    let (world, forge) = on_fake(Dialect::Github);
    story(&world, &forge);
}

#[test]
fn a_stack_of_pull_requests_is_seen_through_on_gitlab() {
    let (world, forge) = on_fake(Dialect::Gitlab);
    story(&world, &forge);
}

#[test]
fn a_commit_that_a_person_has_removed_is_not_pushed_again() {
    let (world, forge) = on_fake(Dialect::Github);
    let opened = world.do_task(&agent(), &[PR]).succeeds().json();
    assert_eq!(opened["pull_request"]["state"], "open");
    push_as_colleague(&world, "nightsmith/t", "touch dump");
    poll(&world);
    world.sh("cd ~/clone; git reset -q --hard HEAD~; git push -qf").succeeds();
    forge.comment(&world, 1, "writer", "I want-docs");
    (0..3).for_each(|_| poll(&world));
    let files =
        world.git(&["log", "--name-only", "--format=", &remote_tip(&world, "nightsmith/t")]);
    assert!(files.contains("want-docs") && !files.contains("dump"), "{files}");

    forge.comment(&world, 1, "writer", "Thanks");
    (0..2).for_each(|_| poll(&world));
    assert_eq!(world.show("t")["pull_request"]["rounds"], 1);
    world.run(&["merge", "t"]).exits(1).stderr_has("pr t --cancel");
}

#[test]
fn a_task_with_two_parents_waits_until_one_branch_has_both() {
    let (world, forge) = on_fake(Dialect::Github);
    for id in ["a", "b"] {
        world.submit(id, &format!("touch {id}"), &[PR, &format!("--validate=test -e {id}")]);
    }
    world.submit("c", "touch c", &[PR, "--depends-on=a,b", "--validate=ls a b c"]);
    poll(&world);
    for (number, opened) in [(1, 2), (2, 3)] {
        forge.squash(&world, number);
        (0..3).for_each(|_| poll(&world));
        assert_eq!(
            (forge.pull_count(&world), &world.show("c")["status"]),
            (opened, &json!("done"))
        );
    }
}

#[test]
fn a_merge_after_a_failed_round_ends_the_task() {
    let (world, forge) = on_fake(Dialect::Github);
    let agent = format!("if grep -q Reviewers; then echo broken > value; else {FIX}; fi");
    world.do_task(&agent, &[PR, "--iterations=1"]).succeeds();
    forge.comment(&world, 1, "writer", "Break it");
    (0..2).for_each(|_| poll(&world));
    assert_eq!(world.show("t")["status"], "failed");
    forge.squash(&world, 1);
    poll(&world);
    assert_has(&world.show("t"), &json!({ "column": "done", "verdict": "waived" }));
    assert_eq!(world.read_on_branch("t", "value"), "broken");
}

#[test]
#[ignore = "needs Gitea"]
fn a_task_that_was_merged_into_its_parent_lands_with_it() {
    let mut world = World::new();
    let gitea = Gitea::start(&mut world);
    open_a_stack(&world, &gitea);
    gitea.squash(&world, 2);
    (0..2).for_each(|_| poll(&world));
    assert_eq!(world.show("u")["column"], "ready_to_merge");
    gitea.squash(&world, 1);
    (0..2).for_each(|_| poll(&world));
    assert_has(&world.show("u"), &json!({ "column": "done", "merge": { "target": "main" } }));
}

#[test]
#[ignore = "needs Gitea and Git LFS"]
fn large_files_are_pushed_and_a_closed_pull_request_cancels_its_task() {
    let mut world = World::new();
    let gitea = Gitea::start(&mut world);
    world.sh("git lfs install").succeeds();
    world.do_task(&format!("{FIX}; git lfs track '*.bin'; echo large > a.bin"), &[PR]).succeeds();
    push_as_colleague(&world, "nightsmith/t", "grep -q large a.bin; touch other");
    gitea.close(&world, 1);
    poll(&world);
    assert_has(
        &world.show("t"),
        &json!({ "status": "canceled", "pull_request": { "state": "closed" } }),
    );
}

#[test]
fn lost_answers_a_rate_limit_and_an_expired_token_post_nothing_twice() {
    for dialect in [Dialect::Github, Dialect::Gitlab] {
        let (world, forge) = on_fake(dialect);
        forge.fake.fail(Fault::LoseAnswer, 3);
        world.do_task(&agent(), &[PR]).succeeds();
        (0..2).for_each(|_| poll(&world));
        forge.comment(&world, 1, "writer", "I want-docs");
        (0..2).for_each(|_| poll(&world));
        let verdicts = forge.verdicts(&world, &remote_tip(&world, "nightsmith/t"));
        assert_eq!(
            (forge.pull_count(&world), verdicts.len(), forge.thread(&world, 1).len()),
            (1, 1, 2)
        );

        let kind = if dialect == Dialect::Github { "github" } else { "gitlab" };
        world.configure(&format!("forges: {{127.0.0.1: {{kind: {kind}}}}}"));
        forge.fake.fail(Fault::Answer(reply(429, json!({})).with_header("retry-after: 600")), 1);
        poll(&world);
        assert_has(&world.show("t")["pull_request"], &json!({ "needs_person": false }));
        world.configure(&format!(
            "forges: {{127.0.0.1: {{kind: {kind}, token: expired-long-ago}}}}"
        ));
        poll(&world);
        world.run(&["report"]).stdout_has("Needs you").stdout_has("401");
        world.configure("");
        poll(&world);
        assert_has(&world.show("t")["pull_request"], &json!({ "state": "open", "reason": null }));
        world.assert_no_secret_leak("");
    }
}

#[test]
fn a_flaky_check_is_run_again_and_rounds_have_a_limit() {
    for dialect in [Dialect::Github, Dialect::Gitlab] {
        let (world, forge) = on_fake(dialect);
        world.configure("taskDefaults: {merge: pr, pullRequests: {rounds: 1, autoMerge: true}}");
        world.do_task(&agent(), &[]).succeeds();
        assert_eq!(forge.pull(&world, 1)["auto_merge"], true);
        for (log, rounds) in [("read: connection reset", 0), ("want-a", 1), ("want-b", 1)] {
            forge.fail_check(&world, &remote_tip(&world, "nightsmith/t"), log);
            poll(&world);
            assert_eq!(world.show("t")["pull_request"]["rounds"], rounds, "{log}");
        }
        world.run(&["why", "t"]).stdout_has("after 1 round");
        assert!(forge.pull(&world, 1)["auto_merge"].is_null());
        world.run(&["pr", "t"]).succeeds();
        poll(&world);
        assert!(world.files_on_branch("t").contains(&"want-b".into()));
    }
}

#[test]
fn a_resolved_thread_starts_no_round() {
    for dialect in [Dialect::Github, Dialect::Gitlab] {
        let (world, forge) = on_fake(dialect);
        world.do_task(&agent(), &[PR]).succeeds();
        // The resolved thread comes after more than a page of others.
        for (user, body) in [("reader", "Nice"), ("reader", "Nice"), ("writer", "want-old")] {
            forge.comment(&world, 1, user, body);
        }
        forge.records.lock().unwrap().comments.last_mut().unwrap()["resolved"] = json!(true);
        poll(&world);
        assert_eq!(world.show("t")["iterations"], 1);
        forge.comment(&world, 1, "writer", "want-new");
        poll(&world);
        assert_eq!(world.files_on_branch("t"), ["value", "want-new"]);
    }
}

#[test]
fn auto_merge_is_asked_for_until_the_forge_accepts_and_then_no_more() {
    let (world, forge) = on_fake(Dialect::Github);
    world.configure("taskDefaults: {merge: pr, pullRequests: {autoMerge: true}}");
    forge.records.lock().unwrap().refuses_mutations = true;
    world.do_task(&agent(), &[]);
    poll(&world);
    world.run(&["why", "t"]).stdout_has("Auto merge is not allowed");
    forge.records.lock().unwrap().refuses_mutations = false;
    poll(&world);
    assert_eq!(forge.records.lock().unwrap().pulls[0]["auto_merge"].take(), true);
    poll(&world);
    assert!(forge.pull(&world, 1)["auto_merge"].is_null(), "a person has turned it off");
}

#[test]
fn work_that_is_sent_back_or_rejected_is_not_merged_by_the_forge() {
    for dialect in [Dialect::Github, Dialect::Gitlab] {
        let (world, forge) = on_fake(dialect);
        world.configure("taskDefaults: {merge: pr, pullRequests: {autoMerge: true}}");
        world.do_task(&agent(), &[]).succeeds();
        let merges_by_itself = || forge.pull(&world, 1)["auto_merge"] == true;
        world.run(&["retry", "t", "-m", "want-more"]).succeeds();
        assert!(!merges_by_itself());
        poll(&world);
        assert!(merges_by_itself());
        forge.fake.fail(Fault::Answer(reply(503, json!({}))), 1);
        world.run(&["reject", "t"]).succeeds().stderr_has("the forge may still merge");
        world.run(&["report"]).stdout_has("Needs you").stdout_has("the forge may still merge");
        poll(&world);
        assert!(!merges_by_itself());
        let verdicts = forge.verdicts(&world, &remote_tip(&world, "nightsmith/t"));
        assert_eq!(verdicts, ["success", "pending"]);
    }
}

#[test]
fn every_verb_that_takes_work_back_stops_the_forge_from_merging_it() {
    let (world, forge) = on_fake(Dialect::Github);
    world.configure("taskDefaults: {merge: pr, pullRequests: {autoMerge: true}}");
    let verbs = ["move ID needs_changes", "archive ID", "delete ID", "pr ID --cancel"];
    for (verb, number) in verbs.into_iter().zip(1..) {
        let id = &format!("t{number}");
        world.run(&task_args("do", id, FIX, &[])).succeeds();
        assert_eq!(forge.pull(&world, number)["auto_merge"], true);
        world.sh(&format!("nightsmith {}", verb.replace("ID", id))).succeeds();
        assert!(forge.pull(&world, number)["auto_merge"].is_null(), "{verb}");
    }
    world.run(&["merge", "t4"]).succeeds();
    let deleted = remote_tip(&world, "nightsmith/t3");
    assert_eq!(forge.verdicts(&world, &deleted).last().unwrap(), "pending");
}

#[test]
fn work_with_an_open_pull_request_is_not_merged_locally() {
    let (world, forge) = on_fake(Dialect::Github);
    let main = world.git(&["rev-parse", "main"]);
    world.do_task(&agent(), &[]).succeeds();
    world.run(&["retry", "t", "--merge=auto"]).succeeds();
    world.run(&["cancel", "t"]).succeeds();
    world.run(&["done", "t", "--waive=Good enough"]).succeeds();
    world.run(&["merge", "t", "--cancel"]).succeeds();
    world.run(&["pr", "t"]).succeeds();
    world.run(&["retry", "t", "--merge=manual"]).exits(1).stderr_has("pr t --cancel");
    world.run(&["retry", "t", "-m", "want-more"]).succeeds();
    poll(&world);
    assert_has(&world.show("t"), &json!({ "merge": null, "pull_request": { "state": "open" } }));
    assert_eq!((world.git(&["rev-parse", "main"]), forge.pull_count(&world)), (main, 1));
}

#[test]
fn work_that_is_finished_by_hand_replaces_what_the_forge_would_have_merged() {
    let (world, forge) = on_fake(Dialect::Github);
    world.configure("taskDefaults: {merge: pr, pullRequests: {autoMerge: true}}");
    world.do_task(&agent(), &[]).succeeds();
    world
        .sh(&format!("git switch -q nightsmith/t; touch more; {COMMIT}; git switch -q main"))
        .succeeds();
    let done = world.json(&["done", "t"]);
    assert_eq!(done["commit"], remote_tip(&world, "nightsmith/t"));
    assert_eq!(forge.pull(&world, 1)["auto_merge"], true);
    let breaks =
        format!("git switch -q nightsmith/t; echo wrong > value; {COMMIT}; git switch -q main");
    world.sh(&breaks).succeeds();
    world.run(&["done", "t"]).exits(1);
    assert!(forge.pull(&world, 1)["auto_merge"].is_null());
}

#[test]
fn a_rejection_reaches_the_forge_although_the_engine_lacks_the_token() {
    let (world, forge) = on_fake(Dialect::Gitlab);
    world.configure("taskDefaults: {merge: pr, pullRequests: {autoMerge: true}}");
    world.do_task(&agent(), &[]).succeeds();
    let mut command = world.nightsmith(&["run"]);
    let _engine =
        Running::start(command.env_remove("GITLAB_TOKEN"), world.home_path("tmp").as_ref());
    wait_for("the engine's error", || world.show("t")["pull_request"]["reason"].is_string());
    world.run(&["reject", "t"]).succeeds();
    assert!(forge.pull(&world, 1)["auto_merge"].is_null());
}

#[test]
fn a_round_does_not_push_what_a_person_has_committed_and_not_finished() {
    let (world, forge) = on_fake(Dialect::Github);
    world.configure("taskDefaults: {pullRequests: {autoMerge: true}}");
    world.do_task(&agent(), &[PR]).succeeds();
    let pushed = remote_tip(&world, "nightsmith/t");
    world
        .sh(&format!("git switch -q nightsmith/t; touch draft; {COMMIT}; git switch -q main"))
        .succeeds();
    forge.comment(&world, 1, "writer", "I want-docs");
    poll(&world);
    world.run(&["why", "t"]).stdout_has("has commits that the gate has not seen");
    assert_eq!(remote_tip(&world, "nightsmith/t"), pushed);
    assert!(forge.pull(&world, 1)["auto_merge"].is_null());
    world.run(&["done", "t"]).succeeds();
    (0..2).for_each(|_| poll(&world));
    assert_eq!(world.files_on_branch("t"), ["draft", "value", "want-docs"]);
}

#[test]
fn a_conflict_is_repaired_and_work_that_fails_the_gate_is_not_pushed() {
    let (world, forge) = on_fake(Dialect::Github);
    world
        .do_task(
            "if [ -e ~/lazy ]; then echo wrong > value; else echo fixed > value; fi",
            &[PR, "--iterations=1"],
        )
        .succeeds();
    push_as_colleague(&world, "main", "echo other > value; touch theirs");
    poll(&world);
    let repaired = remote_tip(&world, "nightsmith/t");
    assert_eq!(world.git(&["merge-base", "origin/main", &repaired]), remote_tip(&world, "main"));
    world.write_home_file("lazy", "");
    forge.comment(&world, 1, "writer", "Break it");
    poll(&world);
    assert_eq!(
        (&world.show("t")["status"], remote_tip(&world, "nightsmith/t")),
        (&json!("failed"), repaired)
    );
}

#[test]
fn pr_moves_work_off_unpushed_commits_and_opens_unverified_work_as_a_draft() {
    let (world, forge) = on_fake(Dialect::Gitlab);
    world.commit(&[("diary", "private")]);
    world.do_task(FIX, &[]).succeeds();
    world.run(&["pr", "t"]).succeeds().stdout_has("https://forge.example/1");
    assert_eq!(
        world.git(&["ls-tree", "--name-only", &remote_tip(&world, "nightsmith/t")]),
        "value"
    );
    world.run(&task_args("do", "u", "touch new", &[PR, "--no-validate"])).succeeds();
    assert_eq!(forge.pull(&world, 2)["draft"], true);
    assert_eq!(forge.verdicts(&world, &remote_tip(&world, "nightsmith/u")), ["pending"]);
    push_as_colleague(&world, "main", "touch theirs");
    remote_tip(&world, "main");
    world.run(&task_args("submit", "v", FIX, &[])).stderr_has("1 commit behind");
}

#[test]
fn fifty_unchanged_pull_requests_use_none_of_the_rate_limit() {
    let (world, forge) = on_fake(Dialect::Github);
    let task = |number| json!({ "prompt": "Add", "agent_command": format!("touch {number}"), "merge": "pr", "params": { "validation_command": "true" } });
    let file = world.write_home_file(
        "tasks.json",
        &(0..50).map(task).collect::<serde_json::Value>().to_string(),
    );
    world.run(&["submit", "-f", &file]).succeeds();
    world.configure("forges: {127.0.0.1: {kind: github}}");
    world.run(&["run", "--until-idle", "--concurrency=2"]).succeeds();
    let counted = || forge.fake.requests().iter().filter(|it| it.status != 304).count();
    let counts = [(); 3].map(|()| (counted(), poll(&world)).0);
    assert_eq!((forge.pull_count(&world), counted()), (50, counts[1]));
    assert!(counts[1] - counts[0] <= 300, "{counts:?}");
}

/// A fetch for another task deletes the lock files among the refs of the remote's branches, so a ref that
/// is written during that fetch is lost.
#[test]
#[ignore = "needs flock"]
fn the_pushed_commit_is_recorded_while_no_fetch_can_run() {
    let (world, _forge) = on_fake(Dialect::Github);
    world.link_program("flock");
    std::fs::rename(world.home.join("bin/git"), world.home.join("real-git")).unwrap();
    let script = format!(
        r#"case "$*" in *"update-ref refs/nightsmith/remotes/"*)
            flock --nonblock '{}' true; echo $? >> "$HOME/flock";;
        esac; exec "$HOME/real-git" "$@""#,
        world.repo.join(".git").display()
    );
    world.install_script("git", &script);
    world.do_task(FIX, &[PR]).succeeds();
    assert_eq!(world.read_home_file("flock"), "1\n");
}
