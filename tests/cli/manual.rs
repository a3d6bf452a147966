//! These tests check that the examples in the README and the manual work, and that their links
//! resolve.

use std::fs;
use std::path::PathBuf;

use crate::support::{COMMIT, FIX, Running, TEST, World};

/// An example that contains one of these needs a service or a sandbox, so the tests of that service
/// or sandbox run it. This file only checks its flags.
const TESTED_ELSEWHERE: [&str; 6] = [
    "nightsmith plugin run ",
    "--sandbox",
    " answer ID",
    " open ID",
    " done ID",
    "--agent codex --may-edit",
];
/// The environment variables that the example configs refer to.
const VARIABLES: [&str; 7] = [
    "NTFY_TOPIC",
    "SLACK_SIGNING_SECRET",
    "SLACK_BOT_TOKEN",
    "NIGHTSMITH_API_TOKEN",
    "CI_TOKEN",
    "WALL_TOKEN",
    "GEMINI_API_KEY",
];
const PLAN: &str =
    r#"{"milestones":[{"title":"M","slices":[{"title":"S","features":[{"title":"F"}]}]}]}"#;

/// Returns the path and text of the README and of each page of the manual.
fn pages() -> Vec<(PathBuf, String)> {
    let inside = |dir| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let all = inside("docs").chain(inside("docs/from")).chain(["README.md".into()]);
    let pages = all.filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn code_blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// Returns a world with everything that the examples refer to: a project `api`, its tools, a done
/// task `ID`, and TaskSmith's folder.
fn example_world() -> World {
    let world = World::new();
    world.commit(&[("package.json", r#"{"scripts": {"test": "jest"}}"#)]);
    for tool in ["npm", "pytest", "python", "cargo"] {
        world.install_script(tool, &format!(r#"[ "$1" = install ] || [ "$1" = ci ] || {TEST}"#));
    }
    let plan = format!(r#"{{"plan": {PLAN}}}"#);
    let agent = format!(
        r#"case $NIGHTSMITH_ROLE in plan) echo '{plan}';; review) echo '{{"findings": []}}';; *) {FIX}; touch "$NIGHTSMITH_TASK";; esac"#
    );
    world.install_script("aider", &agent);
    world.configure(&format!(
        "taskDefaults: {{agent: mine}}\nagents: {{mine: {{command: aider}}}}\nprojects: {{api: {{path: '{}'}}}}",
        world.repo.display()
    ));
    world.run(&["do", "Fix the value", "--id=ID"]).succeeds();
    world.write("graph.yaml", &fs::read_to_string("docs/examples/graph.yaml").unwrap());
    world.write_home_file(".tasksmith/tasks/inbox/old.yaml", "prompt: An old task");
    world
}

/// Runs one line of an example, adapting commands that would never exit or that need finished work.
fn run_example(world: &World, line: &str) {
    let command = line.split("  #").next().unwrap().trim();
    if TESTED_ELSEWHERE.iter().any(|part| command.contains(part)) {
        world.sh(&format!("{command} --help")).succeeds();
        return;
    }
    match command.split(' ').nth(1) {
        Some("run") => drop(world.sh(&format!("{command} --until-idle")).succeeds()),
        Some("serve" | "web") => {
            let mut server = world.command("sh");
            server.args(["-c", &format!("exec {command} --port 0")]);
            Running::start(&mut server, &world.home).await_output("127.0.0.1");
        }
        Some("done") => {
            let worktree = &world.events("worktree_assigned").pop().unwrap()["data"]["path"];
            world.sh(&format!("(cd {worktree}; {FIX}; {COMMIT}); {command}")).succeeds();
        }
        _ => drop(world.sh(command).succeeds()),
    }
}

#[test]
fn the_example_commands_of_each_page_work_in_order() {
    for (path, page) in pages() {
        let lines = code_blocks(&page, "sh").into_iter().flat_map(str::lines);
        let lines: Vec<_> = lines.filter(|line| line.starts_with("nightsmith ")).collect();
        let Some(world) = (!lines.is_empty()).then(example_world) else { continue };
        for line in lines {
            println!("{}: {line}", path.display());
            run_example(&world, line);
        }
    }
}

#[test]
fn every_example_config_and_task_file_is_accepted() {
    let mut world = World::new();
    for name in VARIABLES {
        world.set_env(name, &format!("a-long-enough-value-of-{name}"));
    }
    for (path, page) in pages() {
        println!("{}", path.display());
        // One example names a database host, to which every command would connect. A socket path
        // that does not exist takes its place.
        for config in
            code_blocks(&page, "yaml").iter().map(|it| it.replace("db.example.com", "%2Fnowhere"))
        {
            if config.starts_with("# .nightsmith.yaml") {
                world.commit(&[(".nightsmith.yaml", &config)]);
                world.run(&["submit", "A task"]).succeeds();
                continue;
            }
            world.configure(&config);
            world.run(&["projects"]).succeeds();
        }
        world.configure("");
        for task in code_blocks(&page, "markdown") {
            world.run(&["submit", "-f", &world.write_home_file("task.md", task)]).succeeds();
        }
    }
}

#[test]
fn every_relative_link_resolves() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for (path, page) in pages() {
        let links = page.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let text = fs::read_to_string(&target).unwrap_or_default();
            let has_heading = text.lines().any(|it| it.starts_with('#') && anchor(it) == heading);
            assert!(
                target.exists() && (heading.is_empty() || has_heading),
                "{}: {link}",
                path.display()
            );
        }
    }
}
