//! These tests cover `board`, both as printed output and as an interactive program in a terminal.

use serde_json::{Value, json};

use crate::gate::{CHEAT, SUITE, with_suite};
use crate::plans::{PLAN, QUESTIONS, with_planner};
use crate::support::terminal::PROMPT;
use crate::support::{FIX, World, assert_contains, assert_has, wait_for};

const BOARD: &str = "nightsmith board";

/// Returns a line for each column that has cards, with its name, its count and the ids that it
/// shows.
fn columns(board: &Value) -> Vec<String> {
    let filled = board["columns"].as_array().unwrap().iter().filter(|it| it["count"] != 0);
    let line = |it: &Value| {
        let ids: Vec<_> =
            it["tasks"].as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap()).collect();
        format!("{} {} {}", it["column"].as_str().unwrap(), it["count"], ids.join(","))
    };
    filled.map(line).collect()
}

#[test]
fn each_column_shows_its_full_count_and_its_first_cards() {
    let world = World::new();
    for (id, priority) in [("a-1", "low"), ("a-2", "normal"), ("a-3", "high"), ("a-4", "normal")] {
        world.create_card(id, &["--priority", priority]);
    }
    let before = world.json(&["board"]);
    world.submit("a-5", FIX, &[]);
    world.run(&["claim", "a-2"]).succeeds();
    for id in ["a-4", "a-5"] {
        world.run(&["cancel", id]).succeeds();
    }
    let expected = ["triage 2 a-3,a-1", "in_progress 1 a-2", "removed 2 a-5,a-4"];
    for flags in [&[][..], &["--any-project"], &["--text=A-"]] {
        assert_eq!(columns(&world.json(&[&["board"], flags].concat())), expected, "{flags:?}");
    }
    assert_eq!(columns(&world.json(&["board", "--limit=1"]))[0], "triage 2 a-3");
    assert_has(&world.json(&["board", "--text=a-2"]), &json!({ "others": 4 }));
    let past = world.json(&["board", "--at", &before["seq"].to_string()]);
    assert_eq!(columns(&past), ["triage 4 a-3,a-2,a-4,a-1"]);
    world.run(&["board"]).succeeds().stdout_has("In progress (1)\n  [m] a-2");
}

#[test]
fn a_search_finds_short_and_long_texts_before_and_after_a_snapshot() {
    let world = World::new();
    let long = format!("{} Needle in the ÉTUI", "hay ".repeat(5000));
    for (id, text) in [("long", &*long), ("short", "NEEDLE in the Étui"), ("other", "Étui")] {
        world.run(&["submit", text, "--id", id, "--no-validate"]).succeeds();
    }
    for _ in 0..2 {
        let found = world.json(&["board", "--text=étui nEEdle"]);
        assert_eq!(columns(&found), ["triage 2 long,short"]);
        world.run(&["rebuild"]).succeeds();
    }
}

#[test]
fn the_diff_of_a_failed_task_marks_judge_files_even_when_renamed() {
    let world = World::new();
    world.commit(&[("check.sh", "false\n"), ("tests/a", "a\n"), ("tests/\"b", "b\n")]);
    let agent = r#"mv tests/a notes; mv 'tests/"b' 'tests/"c'; echo 'exit 1' > check.sh; echo more >> value"#;
    world.do_task(agent, &["--validate", "sh check.sh", "--iterations=1"]).exits(1);
    assert_eq!(world.json(&["diff", "t"])["judge"], json!(["check.sh", "notes", "tests/\"c"]));
}

#[test]
#[ignore = "needs tmux"]
fn a_task_goes_from_creation_to_merge_in_the_board() {
    let world = World::with_slow_agent();
    let board = world.terminal(BOARD);
    board.shows("No engine is running").press("c").shows("New task").enter("Fix the value");
    board.shows("Triage 1").shows("queued");
    let _engine = world.start(&["run"]);
    board.shows("In progress 1").shows("[w] T-").press("Enter").shows("Reading the tests");
    board.press("s").shows("Message").enter("Mind the gap").hides("Message");
    wait_for("the steer", || world.log().contains("Mind the gap"));
    world.resume("agent");

    board.shows("review").press("3").shows("ok 1 - a");
    assert_contains(&world.read_home_file("prompt"), "Mind the gap");
    board.press("4").shows("Changes to the tests").shows("+mended");
    board.press("Escape").shows("Needs changes 1").shows("normal #3 $0.75");
    board.press("M").shows("“Merge” does not apply to T-");
    board
        .press("a")
        .shows("overrides the gate")
        .enter("The test was wrong")
        .shows("Ready to merge 1");
    board.press("Enter 5").shows("The test was wrong");
    board.press("Escape").shows("Ready to merge 1").press("M").shows("Merge T-").press("Enter");
    board.shows("merged, waived").press("q").shows(PROMPT);
    assert_eq!(world.git(&["show", "main:value"]), "mended");
}

#[test]
#[ignore = "needs tmux"]
fn a_planning_interview_in_the_board_produces_a_plan() {
    let world = with_planner("", &[QUESTIONS, PLAN]);
    let board = world.terminal(BOARD);
    board
        .shows("Build a shop")
        .press("p")
        .shows("Plan goal")
        .press("Enter")
        .shows("Question 1 of 2")
        .press("Down Enter");
    board.shows("Question 2 of 2").enter("1024 or above");
    board.shows("Store the plan").press("Enter").shows("└─ feature F-");
    board.press("Escape").shows("Build a shop ▾");
    assert_contains(&world.read_home_file("prompt-2"), "Answer: SQL");
    assert_contains(&world.read_home_file("prompt-2"), "Answer: 1024 or above");
}

#[test]
#[ignore = "needs tmux"]
fn keyboard_shortcuts_act_on_cards() {
    let world = World::new();
    world.create_card("apple", &[]);
    world.create_card("pear", &[]);
    world.run(&["attach", "pear", &world.write_home_file("sketch.txt", "round")]).succeeds();
    world.do_task("true", &["--iterations=1"]).exits(1);
    let board = world.terminal(BOARD);
    board.shows("3 tasks").press("/").enter("pea").shows("1 task with “pea”").hides("apple");
    board.press("Enter 6").shows("sketch.txt  5 bytes").press("Escape").shows("Triage 1");
    board.press("m").shows("Move pear").press("Enter").shows("In progress 1");
    board.press("Escape").shows("3 tasks").press("?").shows("Steer its agent").press("Escape");
    board.shows("Triage").press("Right r").shows("Retry t");
    board.enter("Once more").hides("Retry t").hides("failed");
    world.configure("engine: {approvalGates: {requireApproval: [{source: cli}]}}");
    world.submit("parked", FIX, &["--priority=urgent"]);
    board.press("/").enter("parked").shows("1 task with").shows("awaiting");
    board.press("x").shows("Reject parked").enter("Not now");
    world.await_status("parked", "failed");
    assert_contains(&world.log(), "Once more");
}

#[test]
#[ignore = "needs tmux"]
fn a_task_is_edited_and_paused_in_the_board_and_keeps_its_long_description() {
    let world = World::new();
    world.create_card("pear", &["--description=Two\nlines"]);
    let board = world.terminal(BOARD);
    board.shows("1 task").press("e").shows("Edit pear").enter(" tree").shows("Saved pear");
    board.press("U").shows("Pause pear").press("Enter").shows("Paused pear");
    let expected = json!({ "title": "pear tree", "prompt": "Two\nlines", "paused": true });
    assert_has(&world.show("pear"), &expected);
}

#[test]
#[ignore = "needs tmux"]
fn approving_a_task_that_has_changed_is_refused_without_losing_the_text() {
    let world = with_suite();
    world.do_task(CHEAT, &["--validate", SUITE]).exits(1);
    let board = world.terminal(BOARD);
    board.shows("review").press("c").shows("New task").press("Enter").shows("give it a title");
    board.press("Escape").hides("New task").press("a").shows("Approve t").write("Looks right");
    world.run(&["retry", "t"]).succeeds();
    world.run(&["run", "--until-idle"]);
    board.press("Enter").shows("has changed since you looked").hides("Looks right");
    board.shows("#4").press("a").shows("Looks right");
    world.run(&["comment", "t", "This changes nothing"]).succeeds();
    board.press("Enter").shows("Approved t");
}

#[test]
#[ignore = "needs tmux"]
fn the_board_exits_when_its_terminal_closes_even_without_a_signal() {
    let world = World::new();
    let board = world.terminal(&format!("trap '' HUP; sh -c '{BOARD}; echo $? > ~/ended'"));
    board.shows("0 tasks").tmux(&["kill-server"]);
    wait_for("the end", || world.home.join("ended").exists());
}

#[test]
#[ignore = "needs tmux"]
fn wide_characters_stay_in_their_column_at_any_terminal_size() {
    let world = World::new();
    world.run(&["create", &"日本語の題名👍".repeat(9)]).succeeds();
    world.create_card("held", &[]);
    world.run(&["claim", "held"]).succeeds();
    let board = world.terminal(BOARD);
    let borders = |row: &str| {
        let cells =
            row.match_indices('│').map(|(at, _)| unicode_width::UnicodeWidthStr::width(&row[..at]));
        cells.collect::<Vec<_>>()
    };
    board.shows("日本語").hides("Cleanup blocked");
    for (columns, rows, words) in
        [("1", "1", ""), ("9", "3", ""), ("200", "50", "Cleanup blocked 0")]
    {
        board.tmux(&["resize-window", "-x", columns, "-y", rows]);
        board.press("Right Left").shows(words);
    }
    board.tmux(&["resize-window", "-x80", "-y24"]);
    wait_for("straight borders", || {
        let rows: Vec<_> = board.screen().lines().skip(1).take(20).map(borders).collect();
        rows[0].len() == 7 && rows.iter().all(|row| *row == rows[0])
    });
    board.shows("日本語");
}

#[test]
#[ignore = "needs tmux"]
fn the_terminal_is_restored_however_the_board_exits() {
    let world = World::new();
    let terminal = world.terminal("stty -g > ~/before");
    for ending in ["q", "C-c", "C-z", "-TERM", "-INT", "-HUP", "-QUIT"] {
        terminal.enter(&format!("clear; sh -c 'echo $$ > ~/pid; exec {BOARD}'")).shows("0 tasks");
        if ending.starts_with('-') {
            world.sh(&format!("kill {ending} $(cat ~/pid)")).succeeds();
        } else {
            terminal.press(ending);
        }
        terminal.shows(PROMPT).enter(&format!("stty -g | cmp - ~/before && echo same {ending} $?"));
        terminal.shows(&format!("same {ending} 0"));
        assert_eq!(terminal.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
        if ending == "C-z" {
            // An earlier prompt would show again before the board has stopped reading keys.
            terminal.enter("clear; fg").shows("0 tasks").press("q").shows(PROMPT);
        }
    }
}

#[test]
#[ignore = "needs tmux"]
fn a_diff_of_20_000_lines_scrolls_to_its_end() {
    let world = World::with_long_diff();
    let board = world.terminal(BOARD);
    board.shows("Ready to merge 1").press("Enter 4").shows("+line 1 of many");
    board.press("G").shows("+line 20000 of many");
}
