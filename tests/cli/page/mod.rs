//! These tests check the web page. The `.mjs` files hold the browser's scenarios, which need
//! `NIGHTSMITH_TEST_MODULES` to name the folder with Playwright and axe. If `NIGHTSMITH_TEST_SCREENSHOTS`
//! names a folder, they save screenshots there.

mod buttons;
mod morning;

use std::env;

use serde_json::json;

use crate::gate::{CHEAT, SUITE, with_suite};
use crate::plans::{PLAN, QUESTIONS, with_planner};
use crate::support::http::{Api, JSON};
use crate::support::{COMMIT, FIX, Finished, World, assert_contains, assert_has};

/// Starts `nightsmith web`, and returns the server and the link that it printed.
fn start_web(world: &World) -> (Api, String) {
    let process = world.start(&["web", "--port=0"]);
    process.await_output("#key=");
    let link = process.stdout().trim().to_owned();
    (Api { address: link.split('/').nth(2).unwrap().into(), process, token: None }, link)
}

/// Returns the `Authorization` header for the key in `link`.
fn bearer(link: &str) -> String {
    format!("Authorization: Bearer {}", link.split_once("#key=").unwrap().1)
}

fn task_page(api: &Api, key: &str, id: &str) -> String {
    api.send(&format!("GET /page/tasks/{id}"), &[key], "").ok().as_str().unwrap().into()
}

/// Returns the form field `seen` of the task's page. The page sends it back with a decision, to say
/// which state of the task the user saw.
fn seen_field(api: &Api, key: &str, id: &str) -> String {
    task_page(api, key, id)
        .split_once(r#"name="seen" value=""#)
        .unwrap()
        .1
        .split('"')
        .next()
        .unwrap()
        .into()
}

/// Runs one scenario of the `.mjs` file with the name `file` in a browser.
fn browse(world: &World, file: &str, scenario: &str) {
    world.link_programs(&["node", "chromium-headless-shell"]);
    let (_server, link) = start_web(world);
    let mut node = world.command("node");
    node.env(
        "NODE_PATH",
        env::var("NIGHTSMITH_TEST_MODULES").expect("the folder that .ci/run fills"),
    );
    node.envs(env::vars().filter(|(name, _)| name == "NIGHTSMITH_TEST_SCREENSHOTS"));
    let script = &format!("{}/tests/cli/page/{file}.mjs", env!("CARGO_MANIFEST_DIR"));
    print!("{}", Finished::of(node.args([script, scenario, &link])).succeeds().stdout);
}

#[test]
fn everything_but_the_empty_page_requires_the_key_from_the_link() {
    let world = World::new();
    let ((api, link), (_other, other_link)) = (start_web(&world), start_web(&world));
    assert_contains(&api.send("GET /", &[], "").head, "default-src 'none'; script-src 'self'");
    for line in ["GET /page/board", "GET /tasks", "GET /events", "POST /page/new", "POST /mcp"] {
        api.send(line, &[], "").fails(401, "token");
        api.send(line, &[&bearer(&other_link)], "").fails(401, "token");
    }
    let key = bearer(&link);
    api.send("GET /page/board", &[&key], "").ok();
    api.send("GET /page/board", &[&key, "Origin: http://localhost:1"], "")
        .fails(403, "another site");
    api.send("GET /page/board", &[&key, "Host: tasks.example"], "").fails(403, "host");

    let form = json!({ "title": "Fix it", "kind": "afk", "validate": "./own.sh" });
    api.send("POST /page/new", &[&key, JSON], &form.to_string()).ok();
    assert_has(
        &world.json(&["list"])[0],
        &json!({ "source": "web", "status": "awaiting_approval" }),
    );
    assert!(!world.log().contains(key.rsplit(' ').next().unwrap()));
}

#[test]
fn a_token_has_no_more_rights_on_the_page_than_elsewhere() {
    let world = with_suite();
    world.configure_api("authToken: full, tokens: [{name: wall, token: reader, access: read}]", "");
    world.do_task(CHEAT, &["--validate", SUITE]).exits(1);
    let api = world.serve();
    let seen = seen_field(&api, "Authorization: Bearer reader", "t");
    for token in ["reader", "full"] {
        let form = json!({ "action": "approve", "seen": seen }).to_string();
        let answer = api.send(
            "POST /page/tasks/t",
            &[&format!("Authorization: Bearer {token}"), JSON],
            &form,
        );
        assert_eq!(answer.status, 403);
    }
    assert_eq!(world.show("t")["status"], "review");
}

#[test]
fn a_decision_is_refused_if_the_task_changed_after_it_was_shown() {
    let world = with_planner("", &[QUESTIONS, PLAN]);
    world.do_task(&format!("{FIX}; echo $NIGHTSMITH_ITERATION > count"), &[]).succeeds();
    world.run(&["plan", "goal"]).succeeds();
    let (api, link) = start_web(&world);
    let key = bearer(&link);
    for (id, action, change) in [
        ("t", "merge", "nightsmith retry t -m again; nightsmith run --until-idle"),
        ("goal", "answer", "nightsmith answer goal 1"),
    ] {
        let press = |seen: &str| {
            let form = json!({ "action": action, "seen": seen, "words": "2" }).to_string();
            api.send(&format!("POST /page/tasks/{id}"), &[&key, JSON], &form)
        };
        let seen = seen_field(&api, &key, id);
        world.sh(change).succeeds();
        press(&seen).fails(409, "has changed since you looked");
        press(&seen_field(&api, &key, id)).ok();
    }
    assert_eq!(world.git(&["show", "main:count"]), "2");
}

#[test]
fn a_merge_lands_no_work_of_another_task_that_was_not_seen() {
    let world = World::new();
    world.do_task(&format!("{FIX}; echo $NIGHTSMITH_ITERATION > notes"), &[]).succeeds();
    world.submit("child", "touch two", &["--depends-on=t"]);
    world.run(&["run", "--until-idle"]).succeeds();
    let (api, link) = start_web(&world);
    let key = bearer(&link);
    let merge_child = |seen: &str| {
        let form = json!({ "action": "merge", "seen": seen }).to_string();
        api.send("POST /page/tasks/child", &[&key, JSON], &form)
    };
    let seen = seen_field(&api, &key, "child");
    world.sh("nightsmith retry t -m again; nightsmith run --until-idle").succeeds();
    merge_child(&seen).fails(409, "has changed since you looked");

    world.commit(&[("notes", "mine\n")]);
    world.run(&["merge", "child", "--review-repairs"]).exits(1);
    world.run(&["comment", "t", "Later"]).succeeds();
    world.run(&["diff", "t", "--since-comment"]).stdout_has("+3");
    assert_contains(&task_page(&api, &key, "child"), "waits for you to read the repair");
    world.run(&["merge", "child", "--review-repairs"]).stderr_has("whose repair you have not read");
    assert_eq!(world.git(&["show", "main:notes"]), "mine");
}

#[test]
fn a_button_says_what_else_follows_from_it() {
    let world = with_suite();
    world.do_task(CHEAT, &["--validate", SUITE, "--merge=auto"]).exits(1);
    world.submit("hand", FIX, &[]);
    world.run(&["run", "--until-idle"]);
    world.sh(&format!("git switch -q nightsmith/hand; touch mine; {COMMIT}; git switch -q main"));
    let (api, link) = start_web(&world);
    let key = bearer(&link);
    assert_contains(&task_page(&api, &key, "t"), "The work is then merged into main");
    assert!(!task_page(&api, &key, "t").contains("Check the new commits"));
    assert_contains(&task_page(&api, &key, "hand"), "Check the new commits");
    let form = json!({ "action": "raise_budget", "budget": "0" }).to_string();
    api.send("POST /page/tasks/t", &[&key, JSON], &form).fails(400, "a budget of more than");
}

#[test]
fn a_command_that_waits_for_approval_is_quoted_exactly() {
    let world = World::new();
    let (api, link) = start_web(&world);
    let form = json!({ "title": "Fix it", "kind": "afk", "validate": "echo `id` done" });
    api.send("POST /page/new", &[&bearer(&link), JSON], &form.to_string()).ok();
    let page = task_page(&api, &bearer(&link), &world.listed_ids(&[])[0]);
    assert_contains(page.split("id=\"actions\"").next().unwrap(), "echo `id` done");
}

#[test]
#[ignore = "needs curl"]
fn an_agent_cannot_avoid_an_approval_rule_by_serving_the_page_itself() {
    let world = World::new();
    world.link_program("curl");
    world.configure("engine: {approvalGates: {requireApproval: [{source: cli}]}}");
    let agent = format!(
        r#"cd '{}'; nightsmith web --port=0 | {{ read -r link
        curl "${{link%%#*}}page/new" -H "Authorization: Bearer ${{link##*=}}" -H '{JSON}' -d '{{"title": "More", "kind": "afk"}}'
        kill 0; }}"#,
        world.git(&["rev-parse", "--show-toplevel"])
    );
    world.submit("t", &agent, &["--iterations=1"]);
    world.run(&["approve", "t"]).succeeds();
    world.run(&["run", "--until-idle"]);
    assert_has(
        &world.json(&["list"])[1],
        &json!({ "source": "web", "status": "awaiting_approval" }),
    );
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn a_task_goes_from_creation_to_merge_in_the_browser() {
    let world = World::with_slow_agent();
    let _engine = world.start(&["run"]);
    browse(&world, "basics", "story");
    assert_contains(&world.read_home_file("prompt"), "Leave the tests alone");
    assert_eq!(world.git(&["show", "main:value"]), "mended");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn every_view_renders_hostile_text_safely_and_accessibly() {
    let world = World::with_hostile_text();
    world.configure("taskDefaults: {budget: {dailyUsd: 10}}");
    let agent = format!(r#"echo '{{"cost_usd": 4}}' > "$NIGHTSMITH_REPORT"; {FIX}"#);
    world.submit("paid", &agent, &[]);
    world.run(&["pause", "c"]).succeeds();
    world.run(&["run", "--until-idle"]);
    browse(&world, "basics", "views");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn an_interview_is_answered_by_keyboard_alone() {
    let world = with_planner("", &[QUESTIONS, PLAN]);
    world.run(&["plan", "goal"]).succeeds();
    browse(&world, "basics", "keyboard");
    assert_eq!(world.show("goal")["interview"]["questions"][0]["answer"], "SQL");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn a_diff_of_20_000_lines_is_read_to_its_end() {
    browse(&World::with_long_diff(), "basics", "diff");
}
