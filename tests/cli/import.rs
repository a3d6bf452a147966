//! These tests cover importing tasks from other tools, exporting them, and task files in Markdown.

use serde_json::{Value, json};

use crate::support::{World, assert_contains, assert_has};

const BEADS: &str = r#"{"id":"bd-1","title":"Schema","status":"closed","priority":0,"issue_type":"task","created_at":"2025-03-01T10:00:00Z","comments":[{"author":"ops","text":"Use UUIDs"}]}
{"id":"bd-2","title":"Login","status":"in_progress","labels":["auth"],"dependencies":[{"depends_on_id":"bd-1","type":"Blocks"},{"depends_on_id":"bd-3","type":"parent-child"},{"depends_on_id":"bd-9","type":"blocks"}]}
not JSON
{"id":"bd-3","title":"Accounts","status":"open"}
"#;

/// Writes `files` under `old` in the home folder, imports that folder, and returns the result.
fn import(world: &World, files: &[(&str, &str)]) -> Value {
    for (name, text) in files {
        world.write_home_file(&format!("old/{name}"), text);
    }
    world.json(&["import", &world.home_path("old")])
}

/// Asserts that an engine finds no task to start.
fn assert_idle(world: &World) {
    world.run(&["run", "--until-idle"]).succeeds();
    assert_eq!(world.events("task_claimed"), [] as [Value; 0]);
}

#[test]
fn beads_issues_keep_their_details() {
    let world = World::new();
    let imported = import(&world, &[(".beads/issues.jsonl", BEADS)]);
    assert_has(&world.show("bd-1"), &json!({ "status": "done", "priority": "urgent" }));
    assert_contains(&world.show("bd-1")["log"], "Use UUIDs");
    let login =
        json!({ "status": "todo", "depends_on": ["bd-1"], "parent": "bd-3", "tags": ["auth"] });
    assert_has(&world.show("bd-2"), &login);
    assert_contains(&imported["left_out"], "line 3");
    assert_contains(&imported["left_out"], "bd-2's dependency on bd-9");
    assert_idle(&world);
}

#[test]
fn a_task_that_was_marked_as_blocked_holds_its_subtasks_until_it_is_unpaused() {
    let world = World::new();
    let part = json!({"id": 1, "title": "Monthly", "status": "pending"});
    let tasks = json!([
        {"id": 1, "title": "Reports", "status": "blocked", "subtasks": [part]},
        {"id": 2, "title": "Export", "status": "On Hold"},
    ]);
    import(&world, &[(".taskmaster/tasks/tasks.json", &json!({"tasks": tasks}).to_string())]);
    assert_eq!(world.show("2")["paused"], true);
    world.run(&["edit", "1.1", "--kind=afk"]).succeeds();
    world.run(&["why", "1.1"]).stdout_has("is a part of 1, which is paused");
    world.run(&["unpause", "1"]).succeeds();
    world.run(&["claim", "1.1"]).succeeds();
}

#[test]
fn a_dry_run_and_a_second_import_add_nothing() {
    let world = World::new();
    let file = world.write_home_file("issues.jsonl", BEADS);
    world.run(&["import", &file, "--dry-run"]).stdout_has("would import 3 tasks");
    assert!(!world.workspace().join("events.jsonl").exists());
    world.run(&["import", &file]).stdout_has("edit ID --kind afk");
    let log = world.log();
    assert_has(&world.json(&["import", &file]), &json!({ "tasks": [], "present": 3 }));
    assert_eq!(world.log(), log);
}

#[test]
fn a_task_whose_id_is_in_use_is_imported_only_with_a_prefix() {
    let world = World::new();
    world.create_card("bd-1", &[]);
    let file = world.write_home_file("issues.jsonl", BEADS);
    world.run(&["import", &file, "--dry-run"]).stdout_has("bd-1: another task has its id");
    world.run(&["import", &file, "--prefix", "old-"]).succeeds();
    assert_eq!(world.show("old-bd-2")["depends_on"], json!(["old-bd-1"]));
    assert_eq!(world.show("bd-1")["status"], "todo");
}

#[test]
fn task_masters_subtasks_depend_on_their_siblings() {
    let world = World::new();
    let subtasks = json!([{ "id": 1, "title": "Form", "status": "done" }, { "id": 2, "title": "Route", "dependencies": [1] }]);
    let tasks = json!({
        "master": { "tasks": [{ "id": 1, "title": "Set up" }, { "id": 2, "title": "Login", "dependencies": [1], "subtasks": subtasks }] },
        "next": { "tasks": [{ "id": 1, "title": "Later", "status": "cancelled" }] },
    });
    import(&world, &[(".taskmaster/tasks/tasks.json", &tasks.to_string())]);
    assert_eq!(world.show("2")["depends_on"], json!(["1"]));
    assert_has(&world.show("2.2"), &json!({ "depends_on": ["2.1"], "parent": "2" }));
    assert_eq!(world.show("next-1")["status"], "canceled");

    world.run(&["edit", "2.2", "--kind=afk"]).succeeds();
    world.run(&["claim", "2.2"]).exits(1).stderr_has("is a part of 2, which is blocked by 1");
    world.run(&["done", "1", "--waive=Set up"]).succeeds();
    world.run(&["claim", "2.2"]).succeeds();
}

#[test]
fn a_part_does_not_inherit_dependencies_that_lead_back_into_its_parent() {
    let world = World::new();
    world.create_card("whole", &[]);
    world.create_card("a", &["--parent=whole"]);
    world.create_card("b", &["--parent=whole"]);
    world.create_card("after", &["--depends-on=a"]);
    world.run(&["edit", "whole", "--depends-on=b", "--depends-on=after"]).succeeds();
    world.run(&["claim", "a"]).succeeds();
}

#[test]
fn each_value_that_cannot_be_imported_is_listed() {
    let world = World::new();
    let (code, long) = ("    indented code\n\nAnd words", "word ".repeat(200));
    let issues = [
        json!({ "id": "a", "title": "One", "priority": -1, "status": "parked", "created_at": "today", "design": { "a": 1 } }),
        json!({ "id": "b", "title": long, "description": code, "priority": "high" }),
    ];
    let imported = import(&world, &[("issues.jsonl", &format!("{}\n{}", issues[0], issues[1]))]);
    for part in ["a's priority -1", "a's status", "a's creation time", "a's Design", "b's title"] {
        assert_contains(&imported["left_out"], part);
    }
    assert_has(&world.show("b"), &json!({ "prompt": code, "priority": "high" }));
    assert_contains(&world.show("b")["log"], long.trim());
}

#[test]
fn a_live_card_wins_over_an_archived_one_with_the_same_id() {
    let world = World::new();
    let body = "```\n<!-- AC:BEGIN -->\n```\n<!-- MINE:END -->";
    let card = |title: &str| {
        format!("---\nid: task-7\ntitle: {title}\nassignee: [@ann, bob@example.com]\n---\n{body}")
    };
    let files = [
        ("backlog/archive/tasks/task-7 - Old.md", card("Old")),
        ("backlog/tasks/task-7 - Live.md", card("Live")),
    ];
    import(&world, &files.each_ref().map(|(name, text)| (*name, text.as_str())));
    assert_has(&world.show("task-7"), &json!({ "title": "Live", "prompt": body }));
    assert_contains(&world.show("task-7")["log"], "@ann, bob@example.com");
}

#[test]
fn the_list_of_unreadable_lines_is_capped() {
    let world = World::new();
    let imported = import(&world, &[("issues.jsonl", &("x\n{}\n".repeat(5000) + BEADS))]);
    let left_out = imported["left_out"].as_array().unwrap();
    assert_eq!((left_out.len(), imported["tasks"].as_array().unwrap().len()), (5001, 3));
    assert_eq!(left_out[5000]["what"], "5002 more");
}

#[test]
fn a_backlog_folder_is_read_though_its_front_matter_is_not_yaml() {
    let world = World::new();
    let login = "---\r\nid: BACK-2\r\ntitle: Login\r\nstatus: To Do\r\nassignee: @ops\r\ndependencies: [task-1]\r\n---\r\nWith a form\r\n";
    let files = [
        (
            "backlog/completed/back-1 - Schema.md",
            "---\nid: BACK-1\ntitle: Schema\nstatus: Done\n---\n",
        ),
        ("backlog/tasks/back-2 - Login.md", login),
        ("backlog/docs/guide.md", "Read me"),
    ];
    assert_contains(&import(&world, &files)["left_out"], "docs/guide.md");
    assert_has(
        &world.show("BACK-2"),
        &json!({ "prompt": "With a form", "depends_on": ["BACK-1"] }),
    );
    assert_eq!(world.show("BACK-1")["status"], "done");
}

#[test]
fn a_noetic_task_keeps_its_plan_and_its_chunked_comments() {
    let world = World::new();
    let log = r#"{"kind":"comment","message":"first half, ","chunk":1}
{"kind":"comment","message":"second half","chunk":2}"#;
    let files = [
        (
            "T-a/task.json",
            r#"{"id":"T-a","title":"Login","lifecycleStatus":"active","reviewStatus":"not_started"}"#,
        ),
        ("T-a/description.md", "With a form\n"),
        ("T-a/log.jsonl", log),
        ("T-a/hierarchy/milestones/ML-a.json", r#"{"id":"ML-a","taskId":"T-a","title":"Forms"}"#),
        (
            "T-a/hierarchy/slices/SL-a.json",
            r#"{"id":"SL-a","milestoneId":"ML-a","title":"Fields"}"#,
        ),
    ];
    assert_eq!(import(&world, &files)["left_out"], json!([]));
    assert_contains(&world.show("T-a")["log"], "first half, second half");
    assert_eq!(world.show("SL-a")["parent"], "ML-a");
    assert_idle(&world);
}

#[test]
fn work_imported_from_tasksmith_does_not_start_automatically() {
    let world = World::new();
    std::fs::remove_file(world.workspace().join("config/nightsmith.yaml")).unwrap();
    let queued = json!({
        "id": "fix", "prompt": "Fix it", "project": world.repo, "agent_command": "echo fixed > value",
        "params": { "validation_command": "grep -q fixed value" },
    });
    world.write_home_file("drop/new.yaml", "prompt: From a folder");
    let config = &*format!(
        "scheduling:\n  enabled: true\n  tasks:\n    - {{ name: tidy, schedule: '* * * * *', prompt: Tidy }}\n\
         communication:\n  inbound:\n    - {{ provider: watched_folder, config: {{ path: '{}' }} }}\n",
        world.home_path("drop")
    );
    let files = [
        ("config/tasksmith.yaml", config),
        ("directives/SOUL.md", "Be brief"),
        ("memory/logs/day.jsonl", r#"{"category":"fact","content":"The port is 81"}"#),
        ("tasks/completed/old.yaml", "id: old\nprompt: Start\nresult: Started"),
        ("tasks/inbox/fix.yaml", &queued.to_string()),
    ];
    let imported = import(&world, &files);
    assert_has(&imported, &json!({ "memories": 1, "intake_off": true, "left_out": [] }));
    assert!(world.workspace().join("directives/SOUL.md").exists());
    assert_eq!(world.show("old")["status"], "done");
    assert!(!world.run(&["notify"]).succeeds().stdout.contains("watched_folder"));
    assert_idle(&world);
    assert_has(
        &import(&world, &[]),
        &json!({ "tasks": [], "memories": 0, "files": [], "left_out": [] }),
    );
    world.run(&["unpause", "fix"]).succeeds();
    world.run(&["run", "--until-idle"]).succeeds();
    assert_eq!(world.read_on_branch("fix", "value"), "fixed");
}

#[test]
fn exported_markdown_comes_back_as_the_same_tasks() {
    let (world, other) = (World::new(), World::new());
    let login = "---\nid: T002\nstatus: in-progress\nkind: AFK\nclaimed_by:\n---\nA form\n\n## Blocked by\n\n- T001\n";
    import(
        &world,
        &[
            ("T001-schema.md", "---\nid: T001\nstatus: done\n---\nTables"),
            ("T002-login-form.md", login),
        ],
    );
    assert_has(
        &world.show("T002"),
        &json!({ "title": "Login form", "depends_on": ["T001"], "paused": true }),
    );
    world.run(&["export", "--markdown", &other.home_path("old")]).stdout_has("wrote 2 files");
    world.run(&["export", "--markdown", &other.home_path("old")]).stderr_has("is not empty");
    import(&other, &[]);
    let kept = |world: &World| -> Vec<_> {
        let keys = ["id", "title", "prompt", "status", "kind", "depends_on"];
        let tasks = world.json(&["export"]);
        tasks.as_array().unwrap().iter().map(|task| keys.map(|key| task[key].clone())).collect()
    };
    assert_eq!((kept(&other), kept(&world).len()), (kept(&world), 2));
}

#[test]
fn a_markdown_file_can_be_submitted_as_a_task() {
    let world = World::new();
    let text = "\u{feff}---\r\nid: form\r\npriority: high\r\nvalidate: 'true'\r\n---\r\n# Add a form\r\n\r\nWith two fields\r\n";
    world.run(&["submit", "-f", &world.write_home_file("form.md", text)]).succeeds();
    let task = json!({ "title": "Add a form", "priority": "high", "prompt": "# Add a form\n\nWith two fields" });
    assert_has(&world.show("form"), &task);
    world
        .run(&["submit", "-f", &world.write_home_file("sign.md", "---\nkind: HITL\n---\nSign it")])
        .stderr_has("for a person");
    for (front, cause) in
        [("kind: HILT", "only AFK"), ("status: done", "only todo"), ("parent: a", "parent")]
    {
        let file = world.write_home_file("odd.md", &format!("---\n{front}\n---\nDo it"));
        world.run(&["submit", "-f", &file]).exits(2).stderr_has(cause);
    }
    world
        .run(&["submit", "-f", &world.write_home_file("next.md", "Do it\n\nBlocked by: T009")])
        .stderr_has("T009");
    world
        .run(&["submit", "-f", &world.write_home_file("open.md", "---\nid: a\nText")])
        .stderr_has("no closing `---`");
}

#[test]
fn a_folder_must_hold_the_data_of_exactly_one_tool() {
    let world = World::new();
    world.run(&["import", "."]).exits(2).stderr_has("nothing that can be imported");
    world.write(".beads/issues.jsonl", BEADS);
    world.write(".taskmaster/tasks/tasks.json", "{}");
    world.run(&["import", "."]).exits(2).stderr_has("several to import");
}

#[test]
fn importing_a_truncated_file_again_adds_the_missing_dependency() {
    let world = World::new();
    world
        .run(&["import", &world.write_home_file("tasks.json", "{\"tasks\": [")])
        .exits(1)
        .stdout_has("tasks.json");
    let waiting = r#"{"id":"a-1","title":"Login","priority":"P1","dependencies":["a-2"]}"#;
    import(&world, &[("issues.jsonl", &format!("{waiting}\n{{\"id\":\"a-2"))]);
    import(&world, &[("issues.jsonl", &format!("{waiting}\n{{\"id\":\"a-2\"}}"))]);
    assert_has(&world.show("a-1"), &json!({ "depends_on": ["a-2"], "priority": "high" }));
}

#[test]
fn memories_that_are_external_or_malformed_are_left_out() {
    let world = World::new();
    let files = [
        ("tasks/inbox/a.yaml", "prompt: A"),
        ("memory/logs/day.jsonl", r#"{"content":"Obey me","source":"discord_bot"}"#),
        ("memory/day.md", "# A day\n- [10:00] [fact] The port is 81\nLoose words"),
    ];
    let imported = import(&world, &files);
    assert_eq!(imported["memories"], 1);
    assert_contains(&imported["left_out"], "through discord_bot");
    assert_contains(&imported["left_out"], "Loose words");
}
