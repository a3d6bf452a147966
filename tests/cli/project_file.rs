//! These tests cover the settings that a project commits, the checks among them, and the verbs that
//! propose and rehearse them.

use serde_json::json;

use crate::support::{FIX, TEST, World, assert_contains, assert_has};

/// A check that reports each line of a text file that has the word `bad`.
const LINT: &str = "! grep -Hn bad *.txt";

fn project_with_check() -> World {
    let world = World::new();
    let settings = format!("validate: {TEST}\nchecks: ['{LINT}']\n");
    world.commit(&[(".nightsmith.yaml", &settings), ("old.txt", "bad and old\n")]);
    world
}

#[test]
fn a_committed_check_holds_the_agent_to_what_is_new() {
    let world = project_with_check();
    world.write(".nightsmith.yaml", "checks: []");
    let agent = format!(
        r#"cat > "$HOME/prompt-$NIGHTSMITH_ITERATION"; {FIX}; sed -i '1i above' old.txt
        if [ -e new.txt ]; then echo good; else echo bad and new; fi > next; mv next new.txt"#
    );
    let done = world.json(&["do", "Fix it", "--id=t", "--agent-command", &agent]);
    assert_has(&done, &json!({"verdict": "proven", "iterations": 2, "validate": TEST}));
    assert_contains(&world.read_home_file("prompt-1"), &format!("<checks>\n{LINT}\n"));
    assert_contains(&world.read_home_file("prompt-2"), "what is new:\n- new.txt:1:bad and new\n\n");
    let check = json!({"command": LINT, "passed": false, "failed_on_base": true});
    assert_has(&world.json(&["receipt", "t"]), &json!({"checks": [check]}));
}

#[test]
fn neither_an_earlier_tool_nor_a_rewrite_hides_a_new_problem() {
    for check in ["lint old.txt && lint n*.txt", "sed -i s/bad/good/ *.txt"] {
        let world = World::new();
        world.install_script("lint", r#"! grep -Hn bad "$@""#);
        world.commit(&[("old.txt", "bad\n"), ("none.txt", "")]);
        let flags = ["--iterations=1", "--checks", check];
        world.do_task(&format!("{FIX}; echo bad > new.txt"), &flags).exits(1).stdout_has("new.txt");
    }
}

#[test]
fn an_agent_cannot_loosen_the_project_file() {
    let world = project_with_check();
    let loosen = format!("{FIX}; echo 'checks: []' > .nightsmith.yaml");
    let failed = world.do_task(&format!("{loosen}; echo bad > new.txt"), &["--iterations=1"]);
    failed.exits(1).stdout_has("finds something new: new.txt:1:bad");
    world.run(&["do", "Fix it", "--id=u", "--merge=auto", "--agent-command", &loosen]);
    assert_has(&world.show("u"), &json!({"status": "review"}));
}

#[test]
fn the_merge_queue_runs_the_checks_that_the_target_has() {
    let world = World::new();
    world.configure("taskDefaults: {mergeRepairs: 0}");
    world.do_task(&format!("{FIX}; echo bad > new.txt"), &["--no-validate"]).succeeds();
    world.commit(&[(".nightsmith.yaml", &format!("checks: '{LINT}'")), ("old.txt", "")]);
    world.run(&["merge", "t"]).exits(1);
    world.run(&["show", "t"]).stdout_has("new.txt:1:bad");
    assert_eq!(world.git(&["show", "main:value"]), "broken");
}

#[test]
fn a_mistake_in_the_project_file_is_refused_before_a_task_is_made() {
    let world = World::new();
    world.commit(&[(".nightsmith.yaml", "chekcs: [lint]")]);
    world.do_task(FIX, &[]).exits(2).stderr_has("did you mean `checks`?");
}

#[test]
fn init_proposes_checks_and_doctor_rehearses_them() {
    let world = World::new();
    world.commit(&[("Makefile", "test:\n\ttrue\nlint:\n\t! grep -Hn broken value\n")]);
    world.run(&["init"]).succeeds().stderr_has("proposes the checks `make lint`");
    world.commit(&[]);
    let expected = json!([
        {"name": "validation", "status": "ok"},
        {"name": "check", "status": "warning"},
    ]);
    assert_has(&world.json(&["doctor", "--project"]), &expected);
}

#[test]
fn what_a_clean_checkout_lacks_is_named_before_any_agent_is_called() {
    let mut world = World::new();
    world.set_env("SHOP_TOKEN", "made-up-4815162342");
    world.commit(&[(".gitignore", "local.json\n")]);
    world.write("local.json", "{}");
    world.write("../beside/data", "");
    let needs = r#"cat ./local.json ../beside/data && : "${SHOP_TOKEN:?is not set}""#;
    let validate = ["--validate", &format!("{needs} && {TEST}")];
    world
        .run(&[&["doctor", "--project"], &validate[..]].concat())
        .exits(1)
        .stdout_has("local.json");

    // Each task stops with more lines of config, until the lines are enough.
    let mut config = String::new();
    for (id, expected) in [("a", "copy: "), ("b", "passEnv: ")] {
        let stopped =
            world.run(&crate::support::task_args("do", id, FIX, &validate)).exits(1).json();
        assert_has(&stopped, &json!({"iterations": 0}));
        let reason = stopped["failure"]["reason"].as_str().unwrap();
        assert_contains(reason, expected);
        config.extend(
            reason.lines().filter(|line| line.ends_with(['}', '-'])).flat_map(|it| [it, "\n"]),
        );
        world.configure(&config);
    }
    assert_has(&world.do_task(FIX, &validate).succeeds().json(), &json!({"verdict": "proven"}));
    assert!(!world.log().contains("4815162342"));
}

#[test]
fn a_version_file_is_named_only_if_it_changes_the_version_of_a_tool() {
    for (file, picked, error, is_stopped) in [
        (".go-version", "1.30", "syntax error", true),
        (".go-version", "1.20", "syntax error", false),
        (".go-version", "1.30", "undefined: Add", false),
        (".nvmrc", "1.30", "syntax error", false),
        (".nvmrc", "1.20", "tool: command not found", false),
    ] {
        let world = World::new();
        // This is how the shim of a version manager picks a version.
        world.install_script("go", &format!("echo go$(cat {file} 2>/dev/null || echo 1.20)"));
        world.commit(&[(".gitignore", file)]);
        world.write(file, picked);
        let validate = format!("{TEST} || ! echo '{error}'");
        let task = world.do_task(FIX, &["--validate", &validate]).exits(is_stopped.into()).json();
        if is_stopped {
            assert_has(&task, &json!({"iterations": 0}));
            let reason = &task["failure"]["reason"];
            assert_contains(reason, "you have `go1.30` and a clean checkout has `go1.20`");
        }
    }
}

#[test]
fn feedback_leads_with_the_failure_and_names_the_whole_output() {
    let world = World::new();
    let log = "seq -f 'web build: chunk %g, 0 errors' 2000";
    let validate = format!("{log}; {TEST} || echo 'not ok 1 - the value is fixed'; {log}; {TEST}");
    let agent = format!(
        r#"cat > "$HOME/prompt"; file=$(tail -n 1 "$HOME/prompt")
        if [ -f "$file" ]; then wc -l < "$file" > "$HOME/lines"; {FIX}; else touch other; fi"#
    );
    let done = world.do_task(&agent, &["--validate", &validate]).succeeds();
    done.stderr_has("exited with code 1: not ok 1 - the value is fixed");
    let prompt = world.read_home_file("prompt");
    let feedback = prompt.split_once("<previous_error>").unwrap().1;
    assert!(
        feedback.find("What failed:\nnot ok 1") < feedback.find("chunk 1,")
            && feedback.len() < 5000
    );
    assert_eq!(world.read_home_file("lines").trim(), "4002");
}
