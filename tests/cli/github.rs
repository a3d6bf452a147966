//! These tests cover the `github` plugin, using a fake of GitHub's API.

use serde_json::json;

use crate::support::fake::{Fake, Fault, SECRET, reply};
use crate::support::{FIX, TEST, World, assert_contains, assert_has, fake_github, task_args};

/// Creates a world whose plugin uses a fake GitHub, with the further YAML `keys`.
fn connected(keys: &str) -> (World, Fake) {
    let (world, github) = (World::new(), fake_github::serve());
    world.enable_plugin("github", &format!("apiUrl: {}, token: {SECRET}, {keys}", github.url));
    (world, github)
}

/// Adds an `origin` whose URL names the fake's host, but whose pushes go to a local bare
/// repository. Returns the path of that repository.
fn add_remote(world: &World) -> String {
    let (bare, url) = (world.home_path("api.git"), "git@127.0.0.1:acme/api.git");
    world.git(&["init", "--quiet", "--bare", &bare]);
    world.git(&["remote", "add", "origin", url]);
    world.git(&["config", &format!("url.{bare}.insteadOf"), url]);
    world.git(&["push", "--quiet", "origin", "main"]);
    bare
}

#[test]
fn a_task_from_an_issue_closes_it_with_one_comment() {
    let (world, github) = connected("");
    world.run(&["submit", "--from-github-issue=42"]).exits(1).stderr_has("no remote on GitHub");
    add_remote(&world);
    world
        .run(&["submit", "--from-github-issue=7"])
        .exits(1)
        .stderr_has("acme/api#7: 127.0.0.1 answered 404");

    github.fail(Fault::LoseAnswer, 1);
    world
        .run(&[
            "do",
            "--from-github-issue=#42",
            "--id=t",
            "--agent-command",
            FIX,
            "--validate",
            TEST,
        ])
        .succeeds();

    let prompt = "GitHub issue acme/api#42: The value is broken\n\nIt should be `fixed`.";
    assert_has(&world.show("t"), &json!({ "title": "The value is broken", "prompt": prompt }));
    let [comment, close] = &*github.accepted("") else { panic!("{:#?}", github.accepted("")) };
    assert_contains(comment.field("/body"), "```text\nDone, proven: The value is broken");
    assert_eq!((&*close.path, close.field("/state")), ("/repos/acme/api/issues/42", "closed"));
}

#[test]
fn work_that_proves_nothing_closes_no_issue() {
    let (world, github) = connected("repo: acme/api");
    world.do_task(FIX, &["--no-validate", "--param=github_issue=42"]).succeeds();
    let [comment] = &*github.accepted("") else { panic!("{:#?}", github.accepted("")) };
    assert_contains(comment.field("/body"), "Done, unverified");
}

#[test]
fn a_task_that_fails_repeatedly_opens_only_one_issue() {
    let (world, github) = connected("owner: acme, repo: api, labels: nightly");
    github.fail(Fault::LoseAnswer, 1);
    world
        .do_task(&format!(r#"[ "$NIGHTSMITH_ITERATION" -lt 3 ] || {FIX}"#), &["--iterations=1"])
        .exits(1);
    for code in [1, 0] {
        world.run(&["retry", "t"]).succeeds();
        world.run(&["run", "--until-idle"]).exits(code);
    }

    let [issue] = &*github.accepted("/issues") else { panic!("{:#?}", github.accepted("")) };
    assert_has(&issue.body, &json!({ "title": "Failed: Fix the value", "labels": ["nightly"] }));
    assert_eq!(
        (github.accepted("/43/comments").len(), github.accepted("/issues/43").len()),
        (2, 1)
    );
    assert_has(
        &world.show("t")["links"][0],
        &json!({ "connection": "github", "role": "failure", "id": "acme/api#43" }),
    );
}

#[test]
fn a_pull_request_has_the_proven_commit_and_its_receipt() {
    let (world, github) = connected("createPullRequests: true");
    let bare = add_remote(&world);
    github.fail(Fault::Answer(reply(502, json!("Bad Gateway"))), 1);
    world.do_task(FIX, &["--param=github_issue=42"]).succeeds();

    assert_eq!(world.show("t")["commit"], world.git(&["-C", &bare, "rev-parse", "nightsmith/t"]));
    let [pull] = &*github.accepted("/pulls") else { panic!("{:#?}", github.requests()) };
    assert_has(
        &pull.body,
        &json!({ "title": "Fix the value", "head": "nightsmith/t", "base": "main" }),
    );
    for part in ["Closes acme/api#42", "### Receipt for `t`", "| verdict | proven"] {
        assert_contains(pull.field("/body"), part);
    }
    assert!(github.accepted("/issues/42").is_empty());

    assert_eq!(world.json(&["plugin", "run", "github", "pr", "t"])["pull_request"], "acme/api#43");
    assert_eq!((github.accepted("/pulls").len(), world.events("link_added").len()), (1, 1));
}

#[test]
fn a_pull_request_publishes_none_of_the_users_own_commits() {
    let (world, github) = connected("createPullRequests: true");
    let bare = add_remote(&world);
    world.commit(&[("diary", "private")]);
    world.do_task(FIX, &[]).succeeds();
    world.run(&["replay", "t"]).stdout_has("1 commit that origin lacks");
    assert_eq!(world.git(&["-C", &bare, "branch", "--list", "nightsmith/*"]), "");

    world.git(&["push", "--quiet", "origin", "main"]);
    world.run(&["plugin", "run", "github", "pr", "t"]).succeeds();
    assert_eq!(github.accepted("/pulls").len(), 1);
}

#[test]
fn the_connection_test_passes_on_a_server_without_rate_limits() {
    let (world, github) = connected("");
    github
        .fail(Fault::Answer(reply(404, json!({ "message": "Rate limiting is not enabled." }))), 1);
    world.run(&["notify", "--test"]).succeeds();
}

#[test]
fn no_code_is_pushed_to_a_remote_of_another_repository() {
    let (world, _github) = connected("repo: acme/api");
    world.git(&["remote", "add", "origin", &world.home_path("elsewhere/other.git")]);
    world.do_task(FIX, &[]).succeeds();
    world
        .run(&["plugin", "run", "github", "pr", "t"])
        .exits(1)
        .stderr_has("has no remote `origin` that points to acme/api");
}

#[test]
fn a_delivery_is_abandoned_only_when_its_error_is_permanent() {
    let (world, github) = connected("repo: acme/api");
    github.go_down(404);
    let worked = world.do_task(FIX, &["--param=github_issue=acme/typo#7"]).succeeds();
    assert!(world.events("delivery_abandoned").is_empty());
    world.assert_no_secret_leak(&worked.stderr);

    github.clear_fault();
    world.run(&task_args("do", "u", FIX, &["--param=github_issue=42"])).succeeds();
    assert_eq!(
        (world.events("delivery_abandoned").len(), github.accepted("/42/comments").len()),
        (1, 1)
    );

    github.fail(
        Fault::Answer(reply(403, json!({ "message": "You have exceeded a secondary rate limit" }))),
        1,
    );
    world
        .run(&task_args("do", "v", FIX, &["--param=github_issue=42"]))
        .succeeds()
        .stderr_has("secondary rate limit");
    assert_eq!(github.requests().last().unwrap().status, 403);
}

#[test]
fn plugin_commands_act_on_an_issue() {
    let (world, github) = connected("repo: acme/api");
    world.run(&["plugin", "run", "github"]).succeeds().stdout_has("acme/api");
    world.run(&["plugin", "run", "github", "comment", "42", "Looking at it"]).succeeds();
    world
        .run(&["plugin", "run", "github", "close", "https://github.example/acme/api/issues/42"])
        .succeeds();
    assert_contains(github.accepted("/comments")[0].field("/body"), "Looking at it");
    assert_eq!(github.accepted("/issues/42").len(), 1);
    world
        .run(&["submit", "x", "--param=github_issue=../1"])
        .exits(2)
        .stderr_has("is not a GitHub issue");
}

#[test]
fn an_external_callers_work_is_not_pushed_automatically() {
    let (world, github) = (World::new(), fake_github::serve());
    add_remote(&world);
    let keys = format!("apiUrl: {}, token: {SECRET}, createPullRequests: true", github.url);
    world.configure_task_source(
        "watched_folder",
        "path: ~/drop",
        &format!("plugins: [{{name: github, config: {{{keys}}}}}]"),
    );
    world.write_home_file("drop/t.yaml", "id: t\nprompt: Fix it\nproject: api");
    world.write_home_file(
        "drop/u.yaml",
        "prompt: Fix it\nproject: api\nparams: {github_issue: acme/other#1}",
    );
    world
        .run(&["run", "--until-idle"])
        .succeeds()
        .stderr_has("cannot name an issue of another repository");
    assert_eq!((&world.show("t")["verdict"], github.requests().len()), (&json!("proven"), 0));

    world.run(&["retry", "t", "--merge=pr"]).succeeds();
    world.run(&["run", "--until-idle"]);
    assert_has(&world.show("t"), &json!({ "pull_request": { "state": "open" } }));
}
