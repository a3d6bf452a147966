//! These tests cover the verbs that manage cards, including the spellings that the tools noetic and
//! mentat use for them.

use std::fs;
use std::process::Stdio;

use serde_json::json;

use crate::support::{FIX, Running, TEST, World, assert_contains, assert_has, pause};

#[test]
fn create_and_edit_set_only_the_given_fields() {
    let world = World::new();
    world.create_card("epic", &[]);
    world.create_card("first", &[]);
    let flags = "--id next --priority high --tag Auth,ui --due 2027-01-15 --estimate 2h --depends-on first \
                 --parent epic --related first --touches src/{a,b}.rs,docs/ --validate make --json";
    let created = world.sh(&format!(
        "printf 'Line one\\r\\nLine two\\r\\n' | nightsmith create 'Add: a login form' {flags}"
    ));
    assert_has(
        &created.succeeds().json(),
        &json!({"id": "T001", "title": "Add: a login form", "slug": "add-a-login-form",
            "prompt": "Line one\nLine two", "kind": null, "column": "triage", "priority": "high",
            "tags": ["auth", "ui"], "due": "2027-01-15", "estimate": "2h", "blocked_by": ["first"],
            "parent": "epic", "related": ["first"], "touches": ["src/{a,b}.rs", "docs/**"],
            "validate": "make", "project": "my app"}),
    );
    assert_eq!(world.show("epic")["children"], json!(["T001"]));
    world.run(&["next-id"]).stdout_has("T002\n");

    let edit = "edit T001 --title Renamed --kind HITL --tag +api --tag=-ui --due= --depends-on= --parent=first";
    assert_has(
        &world.json(&edit.split(' ').collect::<Vec<_>>()),
        &json!({"title": "Renamed", "slug": "add-a-login-form", "kind": "hitl", "tags": ["auth", "api"],
            "due": null, "estimate": "2h", "depends_on": [], "parent": "first", "priority": "high"}),
    );
    assert_eq!(world.show("epic")["children"], json!([]));
    world.run(&["edit", "first", "--parent=T001"]).exits(1).stderr_has("first -> T001 -> first");
}

#[test]
fn long_lists_and_texts_are_kept_whole() {
    let world = World::new();
    let globs: Vec<_> = (0..400).map(|number| format!("src/\"module-{number}\"/**")).collect();
    let text = "word ".repeat(5000);
    world.create_card("t", &["--touches", &globs.join(","), "--description", &text]);
    world.run(&["comment", "t", &text]).succeeds();
    assert_has(&world.show("t"), &json!({"touches": globs, "prompt": text}));
    assert_eq!(world.json(&["logs", "t"])[0]["message"], text);
    assert!(world.log().lines().all(|line| line.len() < 3072));
}

#[test]
fn create_does_not_wait_for_a_pipe_that_stays_silent() {
    let world = World::new();
    let mut create = world.nightsmith(&["create", "Title"]);
    Running::start(create.stdin(Stdio::piped()), &world.home)
        .finish()
        .succeeds()
        .stderr_has("no description");
}

#[test]
fn each_list_filter_selects_the_matching_tasks() {
    let world = World::new();
    world.create_card("plain", &["--description", &format!("{} Needle", "hay ".repeat(2000))]);
    world.create_card("urgent", &["--priority=urgent", "--tag=auth", "--tag=ui"]);
    world.create_card("blocked", &["--depends-on=plain", "--tag=auth"]);
    world.run(&["create", "x", "--id=untriaged"]).succeeds();
    for (id, verbs) in [
        ("held", &["claim"][..]),
        ("done", &["claim", "done"]),
        ("dropped", &["claim", "wontfix"]),
        ("shelved", &["archive"]),
        ("gone", &["delete"]),
    ] {
        world.create_card(id, &[]);
        for verb in verbs {
            world.run(&[verb, id, "--as=agent-a"]).succeeds();
        }
    }
    for (flags, expected) in [
        ("--any-project", "plain urgent blocked untriaged held done"),
        ("--all", "plain urgent blocked untriaged held done dropped shelved gone"),
        ("--ready", "urgent plain"),
        ("--ready --limit=1", "urgent"),
        ("--limit=2", "plain urgent"),
        ("--status=pending", "plain urgent blocked untriaged"),
        ("--status=in-progress", "held"),
        ("--status=Completed", "done"),
        ("--status=wontfix", "dropped"),
        ("--status=blocked", "blocked"),
        ("--column=removed", "dropped gone"),
        ("--column=archived", "shelved"),
        ("--tag=auth", "urgent blocked"),
        ("--tag=AUTH --tag=ui", "urgent"),
        ("--kind=none", "untriaged"),
        ("--text=needle --limit=1", "plain"),
        ("--project=other", ""),
    ] {
        assert_eq!(
            world.listed_ids(&flags.split(' ').collect::<Vec<_>>()).join(" "),
            expected,
            "{flags}"
        );
    }
    let tsv = world.run(&["list", "--tsv"]).stdout;
    assert_contains(
        &tsv,
        "untriaged\ttodo\t\t\nheld\tin-progress\tAFK\tagent-a\ndone\tdone\tAFK\t\n",
    );
}

#[test]
fn notes_and_attachments_accept_positional_arguments_or_flags() {
    let world = World::new();
    world.create_card("t", &[]);
    fs::write(world.repo.join("shot.png"), [0x89, 0, 0xff]).unwrap();
    for args in [
        &["log", "t", "Tried A"][..],
        &["log", "--task", "t", "Tried B", "--key=once"],
        &["log", "--task", "t", "Tried B", "--key=once"],
        &["comment", "--task", "t", "--message", "-1 to B"],
        &["attach", "t", "shot.png"],
        &["attach", "--task", "t", "--file", "value"],
    ] {
        assert_eq!(world.run(&[&["tasks"], args].concat()).succeeds().json()["id"], "t");
    }
    let entries = world.json(&["logs", "t", "--n", "2"]);
    assert_has(&entries[0], &json!({"kind": "log", "message": "Tried B"}));
    assert_has(&entries[1], &json!({"kind": "comment", "message": "-1 to B"}));
    let shown = world.show("t");
    assert_eq!(shown["log"].as_array().unwrap().len(), 3);
    assert_eq!(
        fs::read(shown["attachments"][0]["path"].as_str().unwrap()).unwrap(),
        [0x89, 0, 0xff]
    );
    assert_eq!(world.json(&["verify"])["blobs"], 2);
}

#[test]
fn move_acts_like_the_verb_that_leads_to_that_column() {
    let world = World::new();
    world.run(&["create", "x", "--id=t", "--validate", TEST]).succeeds();
    let to = |column: &str| world.run(&["tasks", "move", "t", "--column", column]);
    assert_has(&to("in_progress").json(), &json!({"column": "in_progress", "kind": "hitl"}));
    to("done").exits(1).stderr_has("is not done");
    for column in ["needs_changes", "archived", "triage"] {
        assert_eq!(to(column).succeeds().json()["column"], column);
    }
    to("ready_to_merge").exits(1).stderr_has("is not done");
    to("removed").exits(1).stderr_has("--force");
    to("cleanup_blocked").exits(1);
    assert_eq!(world.show("t")["status"], "todo");

    to("in_progress").succeeds();
    world.commit(&[("value", "fixed\n")]);
    assert_has(
        &world.json(&["move", "t", "done"]),
        &json!({"column": "done", "verdict": "proven"}),
    );
}

#[test]
fn a_move_that_the_gate_refuses_does_not_queue_a_task_that_had_ended() {
    let world = World::new();
    world.create_card("t", &["--validate", TEST]);
    for (verb, status) in
        [("move t needs_changes", "review"), ("reject t", "failed"), ("cancel t", "canceled")]
    {
        world.sh(&format!("nightsmith {verb}")).succeeds();
        world.run(&["move", "t", "done"]).exits(1).stderr_has("is not done");
        assert_eq!(world.show("t")["status"], status);
    }
}

#[test]
fn a_paused_task_stays_stopped_until_it_is_unpaused() {
    let world = World::new();
    let agent = format!("if [ -e half ]; then {FIX}; else touch half; {}; fi", pause("agent"));
    world.submit("t", &agent, &[]);
    let engine = world.start(&["run", "--until-idle"]);
    world.await_pause("agent");
    for _ in 0..2 {
        assert_eq!(world.json(&["pause", "t"])["paused"], true);
    }
    engine.finish().succeeds();
    world.run(&["why", "t"]).stdout_has("t is paused");

    world.run(&["unpause", "t"]).succeeds();
    world.run(&["run", "--until-idle"]).succeeds();
    assert_eq!(world.show("t")["verdict"], "proven");
}

#[test]
fn the_engine_runs_only_afk_cards() {
    let world = World::new();
    world.configure(&format!("taskDefaults: {{agent: a}}\nagents: {{a: {{command: 'cat > prompt; {FIX}'}}}}\nprojects: {{my app: {{validate: {TEST}}}}}"));
    for (id, kind) in [("t", "afk"), ("human", "hitl"), ("untriaged", "none")] {
        world
            .run(&["create", "The title", "-d", "The body", "--id", id, "--kind", kind])
            .stderr_has("from the project's settings");
    }
    world.run(&["run", "--until-idle"]).succeeds();
    assert_eq!(world.listed_ids(&["--status=todo"]), ["human", "untriaged"]);
    assert_contains(&world.read_on_branch("t", "prompt"), "The title\n\nThe body");
}

#[test]
fn duplicate_and_delete_keep_dependencies_consistent() {
    let world = World::new();
    world.create_card("first", &[]);
    world.create_card("t", &["--tag=a", "--touches=src", "--depends-on=first", "--validate=make"]);
    world.run(&["comment", "t", "Mine"]).succeeds();
    let copy = world.json(&["duplicate", "t", "--title=Copy", "--tag=+b"]);
    assert_has(
        &copy,
        &json!({"title": "Copy", "tags": ["a", "b"], "touches": ["src"], "depends_on": ["first"], "validate": "make", "log": []}),
    );

    world.run(&["delete", "first"]).exits(1).stderr_has("t is blocked by first");
    assert_has(
        &world.json(&["delete", "first", "--force"]),
        &json!({"column": "removed", "deleted": true}),
    );
    assert_eq!(world.listed_ids(&["--ready"])[0], "t");
    for args in [&["edit", "first", "--kind=afk"][..], &["retry", "first"], &["claim", "first"]] {
        world.run(args).exits(1).stderr_has("is deleted");
    }
    world.run(&["create", "x", "--id=first"]).exits(1).stderr_has("exists already");
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let world = World::new();
    world.create_card("t", &[]);
    let before = world.log();
    for (args, code, cause) in [
        ("create", 2, "no title"),
        ("create a --title b", 2, "given twice"),
        ("create a --id a/b", 2, "not a valid id"),
        ("create a --kind robot", 2, "not one of afk, hitl"),
        ("create a --due 01/02/2027", 2, "not a date"),
        ("create a --touches ../up", 2, "stay inside it"),
        ("create a --depends-on t,nothing", 1, "there is no task \"nothing\""),
        ("create a --project nowhere", 2, "there is no project"),
        ("edit t", 2, "no field to change"),
        ("edit t --tag ok --depends-on t", 1, "cycle"),
        ("claim t agent soon", 2, "not a whole number"),
        ("claim t --ttl 0", 2, "from 1 to"),
        ("claim t --ttl 99999999999999999999", 2, "from 1 to"),
        ("claim t --next", 2, "takes no id"),
        ("claim t --tll 5", 2, "--ttl"),
        ("claim", 2, "no task is named"),
        ("refresh t 1.5", 2, "not a whole number"),
        ("done t --waive=", 2, "reason is empty"),
        ("move t sideways", 2, "not one of triage"),
        ("log t", 2, "the message is empty"),
        ("attach t missing.txt", 2, "cannot read missing.txt"),
        ("list --status asleep", 2, "not one of todo"),
        ("list --at 999", 2, "the log ends at 2"),
        ("show t --at teatime", 2, "neither an event's seq nor a time"),
        ("events --type task_claimd", 2, "did you mean `task_claimed`?"),
    ] {
        world.run(&args.split(' ').collect::<Vec<_>>()).exits(code).stderr_has(cause);
    }
    world.run(&["call", "claim", r#"{"id": "t", "tll": 5}"#]).exits(2).stderr_has("tll");
    assert_eq!(world.log(), before);
    assert_eq!(
        world.run(&["call", "claim", r#"{"id": "t", "ttl": "5"}"#]).json()["status"],
        "in_progress"
    );
}

#[test]
fn the_help_fits_on_one_screen() {
    let world = World::new();
    for flag in ["-h", "--help", "help"] {
        let help = world.run(&[flag]).succeeds().stdout_has("Everyday verbs:\n  demo").stdout;
        assert!(help.lines().count() < 24 && help.lines().all(|line| line.len() <= 80), "{help}");
    }
}

#[test]
fn the_full_help_lists_every_verb_by_purpose() {
    let help =
        World::new().run(&["help", "--all"]).succeeds().stdout_has("Start here:\n  demo").stdout;
    for verb in ["  next-id ", "  move ", "  tasks ", "  plugin ", "--json"] {
        assert!(help.contains(verb), "{verb}");
    }
}
