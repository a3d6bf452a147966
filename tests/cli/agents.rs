//! These tests check the environment and flags that an agent receives, and how its processes end.

use serde_json::json;

use crate::support::{FIX, TEST, World, assert_contains, assert_has, pause, write};

const SAVE_ENVIRONMENT: &str = r#"env > "$HOME/env""#;
const RESULT: &str = r#"{"type":"result","is_error":false,"result":"ok","total_cost_usd":0.5}"#;
const WITH_CLAUDE: [&str; 7] =
    ["do", "Fix it", "--id=t", "--json", "--review=false", "--validate", TEST];

/// Installs a fake `claude` that saves its environment and arguments, fixes the value, prints a
/// result and then runs the shell command `last`.
fn install_claude(world: &World, last: &str) {
    let notes = format!(r#"{SAVE_ENVIRONMENT}; echo "$@" > "$HOME/args""#);
    world.install_script("claude", &format!("{notes}; {FIX}; echo '{RESULT}'; {last}"));
}

#[test]
fn a_command_agent_gets_only_the_allowed_environment_variables() {
    let mut world = World::new();
    world.configure(&format!(
        "engine: {{passEnv: [WANTED]}}\ntaskDefaults: {{agent: mine}}\n\
         agents:\n  mine:\n    command: {SAVE_ENVIRONMENT}; cmp - \"$NIGHTSMITH_PROMPT_FILE\" && {FIX}"
    ));
    world.set_env("WANTED", "yes");
    world.set_env("MISE_NODE_VERSION", "22");
    world.set_env("MISE_GITHUB_TOKEN", "a-token-of-the-user");
    world.set_env("DATABASE_URL", "postgres://production");
    world.run(&[&WITH_CLAUDE[..], &["--model=opus"]].concat()).succeeds();

    let environment = world.read_home_file("env");
    for variable in ["TASK=t", "ITERATION=1", "MODEL=opus", "ROLE=build", "REPORT=/"] {
        assert_contains(&environment, &format!("NIGHTSMITH_{variable}"));
    }
    assert_contains(&environment, "WANTED=yes");
    assert_contains(&environment, "MISE_NODE_VERSION=22");
    assert!(!environment.contains("DATABASE_URL") && !environment.contains("MISE_GITHUB_TOKEN"));
}

#[test]
fn an_api_key_is_used_only_without_a_login_or_when_configured() {
    for (has_login, config, passes) in [
        (false, "", true),
        (true, "", false),
        (true, "engine: {passEnv: [ANTHROPIC_API_KEY]}", true),
    ] {
        let mut world = World::new();
        world.configure(config);
        world.set_env("ANTHROPIC_API_KEY", "dummy-key");
        if has_login {
            write(&world.home.join(".claude/.credentials.json"), r#"{"claudeAiOauth": {}}"#);
        }
        install_claude(&world, "");
        let payer = if passes { "paid by the API key" } else { "paid by your Claude login" };
        world.run(&WITH_CLAUDE).succeeds().stderr_has(payer);
        assert_eq!(world.read_home_file("env").contains("dummy-key"), passes);
    }
}

#[test]
fn the_permission_mode_comes_from_the_most_specific_setting() {
    for (own, flag, expected) in [
        (&[][..], &[][..], "=acceptEdits"),
        (&[], &["--mode=supervised"], "=default"),
        (&["--param=permission_mode=yolo"], &["--mode=supervised"], "--dangerously-skip"),
    ] {
        let mut world = World::new();
        world.set_env("IS_SANDBOX", "1");
        world.configure("engine: {permissionMode: autonomous}");
        install_claude(&world, "");
        let submitted = world.run(&[&["submit"], &WITH_CLAUDE[1..], own].concat()).succeeds();
        assert_eq!(submitted.stderr.contains("warning: yolo"), !own.is_empty());
        world.run(&[&["run", "--until-idle"], flag].concat()).succeeds();
        assert_contains(&world.read_home_file("args"), expected);
        assert_contains(&world.read_home_file("args"), "--allowedTools=Write,Read,Edit,Bash,Task");
    }
}

#[test]
fn an_agent_that_hangs_after_its_result_still_succeeds() {
    let world = World::new();
    world.configure("taskDefaults: {lingerSeconds: 0.2}");
    install_claude(&world, "sleep 600");
    let done = world.run(&WITH_CLAUDE).succeeds().json();
    assert_has(&done, &json!({"verdict": "proven", "answer": "ok", "cost_usd": 0.5}));
}

#[test]
fn a_missing_agent_program_stops_the_engine_without_failing_tasks() {
    let mut world = World::new();
    world.set_env("PATH", &world.home_path("bin"));
    for id in ["--id=a", "--id=b"] {
        world.run(&["submit", "Fix it", id, "--validate", TEST]).succeeds();
    }
    world.run(&["run"]).exits(1).stderr_has("npm install -g @anthropic-ai/claude-code");
    assert_eq!(world.json(&["status"])["tasks"]["todo"], 2);
    assert_eq!(world.events("task_failed").len(), 0);
}

#[test]
fn a_mistyped_agent_command_blocks_only_its_own_task() {
    let world = World::new();
    world.submit("mistyped", "no-such-agent", &[]);
    let engine = world.start(&["run"]);
    engine.await_output("install it, or correct the command");
    world.submit("t", FIX, &[]);
    world.await_status("t", "done");
    assert_has(&world.show("mistyped"), &json!({"status": "todo", "iterations": 0}));
}

#[test]
fn a_steering_message_reaches_a_command_agent_at_its_next_iteration() {
    let world = World::new();
    world.submit("t", &format!("{}; grep -q 'Use tabs' && {FIX}", pause("agent")), &[]);
    let engine = world.start(&["run", "--until-idle"]);
    world.await_pause("agent");
    world.run(&["steer", "t", "Use tabs"]).succeeds();
    world.resume("agent");
    engine.finish().succeeds();
    assert_eq!(world.show("t")["iterations"], 2);
}

#[test]
#[cfg(target_os = "linux")]
fn no_process_outlives_its_step() {
    let world = World::new();
    // The last `sleep` cannot be traced to the step by its parent, process group, session or
    // environment.
    let escape = r#"nohup sleep 601 >/dev/null 2>&1 &
        setsid sh -c 'trap "" INT TERM; touch "$HOME/escaped"; exec sleep 602' &
        (setsid env -i HOME="$HOME" sleep 603 &)
        until [ -e "$HOME/escaped" ]; do sleep 0.02; done; rm "$HOME/escaped""#;
    let mut bystander = world.command("sleep").arg("601").spawn().unwrap();
    let validate = format!("{escape}; {TEST}");
    world.do_task(&format!("{escape}; {FIX}"), &["--validate", &validate]).succeeds();

    let mut left = world.processes();
    left.retain(|(_, command)| command.contains("sleep"));
    assert_eq!(left, [(bystander.id().cast_signed(), "sleep 601 ".into())]);
    bystander.kill().and_then(|()| bystander.wait()).unwrap();
}

#[test]
fn a_secret_is_masked_before_it_is_stored() {
    let mut world = World::new();
    world.configure("engine: {passEnv: [DEPLOY_TOKEN]}");
    world.set_env("DEPLOY_TOKEN", "token-of-the-host");
    world.write(".env", "DB_PASSWORD='password-of-the-app'\n");
    let leak = "seq 2000; cat .env; echo $DEPLOY_TOKEN >&2";
    let flags = ["--param=copy=.env", "--iterations=2", "--validate", &format!("{leak}; false")];
    world.do_task(leak, &flags).exits(1);

    world.run(&["output", "t"]).stdout_has("DB_PASSWORD='[masked]'");
    let search = r#"cd "$HOME/.nightsmith"; grep -r -e -of-the- events.jsonl blobs runs"#;
    world.sh(search).exits(1);
}

#[test]
fn a_steering_message_that_comes_too_late_gets_one_more_iteration() {
    for first_try in [FIX, "true"] {
        let world = World::new();
        let agent = format!(
            "if grep -q 'Add a note'; then {FIX}; touch note; else {}; {first_try}; fi",
            pause("work")
        );
        world.submit("t", &agent, &["--iterations=1"]);
        let engine = world.start(&["run", "--until-idle"]);
        world.await_pause("work");
        world.run(&["steer", "t", "Add a note"]).succeeds();
        world.resume("work");
        engine.finish().succeeds();
        assert_has(&world.show("t"), &json!({"verdict": "proven", "iterations": 2}));
        assert_eq!(world.files_on_branch("t"), ["note", "value"]);
    }
}

#[test]
fn the_agent_can_read_the_tasks_attachments() {
    let world = World::new();
    world.submit("t", r#"cp "$(grep '/the spec.txt$')" value"#, &[]);
    for text in ["outdated\n", "fixed\n"] {
        world.run(&["attach", "t", &world.write_home_file("the spec.txt", text)]).succeeds();
    }
    world.run(&["run", "--until-idle"]).succeeds();
    assert_eq!(world.files_on_branch("t"), ["value"]);
}
