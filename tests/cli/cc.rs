//! `cc-install` and `cc-uninstall`.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::model::Model;
use crate::support::{World, assert_has};

const THEIRS: &str = "{\n\t\"cost\": 0.1234567890123456789,\n\t\"mcpServers\": {\n\t\t\"other\": {\"command\": \"cut \\ud83d\"}\n\t}\n}\n";
const SETTINGS: &str = "{\n  \"hooks\": {\n    \"Stop\": [\n      {\"hooks\": [{\"command\": \"say done\"}]}\n    ]\n  }\n}\n";

fn read(world: &World, name: &str) -> Value {
    serde_json::from_str(&world.noted(name).replace("\\ud83d", "")).unwrap()
}

#[test]
fn without_claude_it_edits_only_its_own_entries_and_twice_is_once() {
    let world = World::new();
    symlink(world.file("dotfiles/claude.json", THEIRS), world.home.join(".claude.json")).unwrap();
    world.file(".claude/settings.json", SETTINGS);
    let install = || {
        world.json(&["cc-install", "--tools=read-only", "--guard"])["changed"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!([install(), install()], [2, 0]);
    assert_has(
        &read(&world, "dotfiles/claude.json")["mcpServers"]["nightsmith"],
        &json!({"args": ["mcp", "--tools", "read_only"]}),
    );
    assert_eq!(read(&world, ".claude/settings.json")["hooks"]["Stop"].as_array().unwrap().len(), 2);
    world.run(&["cc-install", "--guard"]).prints("installed already");
    world.run(&["cc-install"]).succeeds();
    assert_eq!(read(&world, ".claude.json")["mcpServers"]["nightsmith"]["args"], json!(["mcp"]));

    world.run(&["cc-uninstall"]).prints("uninstalled");
    world.run(&["cc-uninstall"]).succeeds().prints("not installed");
    assert_eq!(
        [world.noted(".claude.json"), world.noted(".claude/settings.json")],
        [THEIRS, SETTINGS]
    );
}

#[test]
fn a_projects_files_name_no_path_and_a_broken_one_is_left_alone() {
    let world = World::new();
    world.run(&["cc-uninstall", "--scope=project"]).succeeds();
    assert_eq!(world.git(&["status", "--short"]), "");
    world.write(".claude/settings.json", "{\"hooks\": ");
    world
        .run(&["cc-install", "--scope=project", "--guard"])
        .exits(2)
        .says("settings.json: it is not JSON");
    assert!(!world.repo.join(".mcp.json").exists());

    fs::remove_dir_all(world.repo.join(".claude")).unwrap();
    world.run(&["cc-install", "--scope=project", "--guard"]).succeeds();
    assert_eq!(
        read(&world, "../my app/.mcp.json")["mcpServers"]["nightsmith"]["command"],
        "nightsmith"
    );
    assert_eq!(
        read(&world, "../my app/.claude/settings.json")["hooks"]["Stop"][0]["hooks"][0]["command"],
        "nightsmith guard"
    );
}

#[test]
fn an_entry_that_claude_will_not_replace_is_put_back() {
    let world = World::new();
    world.run(&["cc-install"]).succeeds();
    world.install("claude", r#"case "$*" in *--tools*) exit 1;; esac; echo "$2" >> "$HOME/calls""#);
    world.run(&["cc-install", "--tools=all"]).exits(1).says("add-json");
    assert_eq!(world.noted("calls"), "remove\nadd-json\n");
}

#[test]
#[ignore = "needs Claude Code"]
fn with_claude_it_goes_through_its_commands() {
    let mut world = World::new();
    Model::serve(&mut world, Vec::new());
    for (scope, file) in
        [("--scope=user", ".claude.json"), ("--scope=project", "../my app/.mcp.json")]
    {
        world.run(&["cc-install", scope]).prints("changed");
        world.run(&["cc-install", scope]).prints("installed already");
        world.run(&["cc-install", scope, "--tools=all"]).prints("changed");
        assert_eq!(
            read(&world, file)["mcpServers"]["nightsmith"]["args"],
            json!(["mcp", "--tools", "all"])
        );
        world.sh("claude mcp get nightsmith").succeeds();
        world.run(&["cc-uninstall", scope]).prints("uninstalled");
        world.sh("claude mcp get nightsmith").exits(1);
    }
}
