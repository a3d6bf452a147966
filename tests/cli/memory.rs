//! These tests check how memory entries are stored, searched and added to prompts.

use std::fs;

use serde_json::{Value, json};

use crate::support::{FIX, World, assert_contains, assert_has, write};

/// Stores a memory entry and returns its id.
fn store(world: &World, text: &str, flags: &[&str]) -> String {
    world.json(&[&["memory", "--store", text], flags].concat())["id"].to_string()
}

/// Returns the content of each entry that a search for `words` finds.
fn search(world: &World, words: &str) -> Vec<Value> {
    world
        .json(&["memory", "--search", words])
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["content"].clone())
        .collect()
}

/// Submits a task described by `words` and returns the prompt that its agent would get.
fn prompt_for(world: &World, words: &str) -> String {
    let id = world.json(&["submit", words])["id"].clone();
    world.json(&["prompt", id.as_str().unwrap()])["prompt"].as_str().unwrap().into()
}

#[test]
fn a_finished_task_leaves_a_summary_for_later_prompts() {
    let world = World::new();
    let agent =
        format!("if [ $NIGHTSMITH_ITERATION = 2 ]; then {FIX}; echo A mutex did it.; seq 2000; fi");
    world.do_task(&agent, &[]).succeeds();
    let entry = &world.json(&["memory", "--search=mutexes"])[0];
    assert_has(entry, &json!({ "task": "t", "category": "task", "project": "my app" }));
    assert_contains(
        &entry["content"],
        "done, proven, after 2 iterations. Did not pass: validation `grep",
    );
    let prompt = prompt_for(&world, "Something else");
    assert_contains(&prompt, "Its summary: A mutex did it.");
    assert_contains(&prompt, "Not merged, and only on its own branch.");
}

#[test]
fn a_prompt_gets_only_relevant_entries_up_to_a_size_limit() {
    let world = World::new();
    world.configure("memory: {hot: {config: {loadDays: 0}}}");
    store(&world, "Migrations need the --force flag", &[]);
    store(&world, "Migrations run nightly", &["--any-project"]);
    store(&world, "Migrations are in Python", &["--project=other"]);
    let logo = store(&world, "The logo is blue", &["--category=fact"]);
    let in_prompt = |words| {
        ["--force", "nightly", "Python", "blue"]
            .map(|mark| prompt_for(&world, words).contains(mark))
    };
    assert_eq!(in_prompt("Add a migration"), [true, true, false, false]);
    world.run(&["memory", "--keep", &logo]).succeeds();
    assert_eq!(in_prompt("Rename it"), [false, false, false, true]);
    world.run(&["memory", "--forget", &logo]).succeeds();
    assert!(search(&world, "logo").is_empty());
    world.run(&["memory", "--keep", &logo]).exits(1).stderr_has("there is no memory");

    world.configure("");
    write(
        &world.workspace().join("directives/MEMORY.md"),
        &"A long line of the user's own.\n".repeat(900),
    );
    let hot = world.json(&["memory", "--hot"])["text"].as_str().unwrap().to_owned();
    assert!((7000..=8000).contains(&hot.len()) && hot.contains("--force"), "{}", hot.len());
    world.run(&["memory", "--store", &"x".repeat(2001)]).exits(2).stderr_has("at most 2000 bytes");
}

#[test]
fn a_heartbeat_agent_can_tidy_memory_but_cannot_change_what_is_kept() {
    let mut world = World::new();
    world.set_env("NIGHTSMITH_DIR", &world.home_path("elsewhere"));
    world.set_env("DEPLOY_TOKEN", "hunter2hunter2");
    let [old, kept] =
        ["Use npm with hunter2hunter2", "Use tabs"].map(|text| store(&world, text, &[]));
    assert_eq!(search(&world, "npm"), ["Use npm with [masked]"]);
    world.run(&["memory", "--keep", &kept]).succeeds();
    let agent = format!(
        "nightsmith memory --store 'Use pnpm' && nightsmith memory --forget {old} && ! nightsmith memory --forget {kept} && ! nightsmith memory --keep {kept}"
    );
    world.run(&["do", "-t=heartbeat", "--agent-command", &format!("({agent}) >&2")]).succeeds();
    assert_eq!([search(&world, "pnpm"), search(&world, "tabs")], [["Use pnpm"], ["Use tabs"]]);
    assert!(search(&world, "npm").is_empty());
}

#[test]
fn rebuild_recreates_the_memory_files_without_removing_tasksmiths() {
    let world = World::new();
    let wrong = store(&world, "Soon forgotten", &[]);
    store(&world, "Use tabs", &["--category=preference"]);
    world.do_task("echo Gave up", &[]).exits(1);
    world.run(&["memory", "--forget", &wrong]).succeeds();
    world.run(&["retry", "t"]).succeeds();
    world.run(&["run", "--until-idle"]).exits(1);
    let files = || {
        world.sh("cd ~/.nightsmith/memory && find . -type f | sort | xargs cksum").succeeds().stdout
    };
    let before = files();
    let days = world.sh("cd ~/.nightsmith/memory && cat *.md logs/*").succeeds().stdout;
    assert!(days.contains("] [preference] Use tabs") && !days.contains("forgotten"), "{days}");
    assert_eq!(
        world
            .sh("gzip -dc ~/.nightsmith/memory/sessions/*_t.json.gz")
            .stdout
            .matches(r#""steps""#)
            .count(),
        2
    );

    fs::remove_dir_all(world.workspace().join("memory")).unwrap();
    world.sh("TZ=Asia/Tokyo nightsmith rebuild").succeeds();
    assert_eq!(files(), before);
    write(&world.workspace().join("memory/2026-01-02.md"), "- [10:00] [fact] Theirs");
    world.run(&["rebuild"]).succeeds();
    assert_contains(&files(), "2026-01-02.md");
}

#[test]
fn an_agents_entry_is_stored_masked_even_without_the_configs_variables() {
    let mut world = World::new();
    world.set_env("SLOTS", "2");
    world.configure("engine:\n  concurrency: ${SLOTS}");
    world.write(".env", "API_KEY=hunter2hunter2\n");
    world
        .do_task(
            &format!(
                r#"nightsmith memory --hot && nightsmith memory --store "$(cat .env)" && {FIX}"#
            ),
            &["--param=copy=.env"],
        )
        .succeeds();
    assert_eq!(search(&world, "masked")[0], "API_KEY=[masked]");
}
