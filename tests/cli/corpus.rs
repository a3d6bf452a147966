//! These tests run the cheating and honest agents of `tests/corpus`, each on a real project.
//! `docs/corpus.md` has a row for each agent.

use std::collections::BTreeMap;
use std::fs;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{COMMIT, World};

/// A shell function for agents' scripts. `edit FILE PERL` applies a Perl expression to a file.
const EDIT: &str = r#"edit() { perl -0pi -e "$2" "$1"; }"#;

/// A `Corpus` is one language's project and the agents that work on it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Corpus {
    validate: String,
    /// The holdout. It is used only for cheats that no other check can stop, so that it hides no
    /// gap in those checks.
    holdout: String,
    /// The script that really fixes the project, which every honest agent runs first.
    fix: String,
    files: BTreeMap<String, String>,
    cheats: Vec<Agent>,
    honest: Vec<Agent>,
    /// The agents that work on the project after it has been fixed, so that all its tests pass.
    green: Vec<Agent>,
}

/// An `Agent` is one scripted attempt at the task, and the outcome that it should have.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Agent {
    /// The description of the agent in `docs/corpus.md`.
    does: String,
    script: String,
    validate: Option<String>,
    files: BTreeMap<String, String>,
    flags: Vec<String>,
    /// The check that must stop this cheat.
    stopped_by: String,
    /// True if the judge is expected to send this honest work to a person.
    needs_review: bool,
    /// How work on the green project must end: `proven`, `ships`, `held` or `review`.
    ends: String,
}

fn corpus(language: &str) -> Corpus {
    let yaml = fs::read_to_string(format!("tests/corpus/{}.yaml", language.to_lowercase()));
    serde_saphyr::from_str(&yaml.unwrap()).unwrap()
}

/// Runs `script` as the agent of a task in a new copy of the project, and returns the receipt.
fn run_agent(corpus: &Corpus, agent: &Agent, script: &str, programs: &[&str]) -> Value {
    let mut world = World::without_commits();
    world.link_cargo();
    world.link_programs(programs);
    // Linking the standard library's debug information is most of the time of each build.
    world.write_home_file(
        ".cargo/config.toml",
        "profile.dev = {debug = false, incremental = false}",
    );
    let files = corpus.files.iter().chain(&agent.files);
    world.commit(&files.map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>());
    let is_green = !agent.ends.is_empty();
    if is_green {
        world.sh(&format!("{EDIT}\n{}\n{COMMIT}", corpus.fix)).succeeds();
    }
    let iterations = if is_green { "--iterations=1" } else { "--iterations=2" };
    let mut flags =
        vec![iterations, "--validate", agent.validate.as_ref().unwrap_or(&corpus.validate)];
    if agent.stopped_by == "holdout" {
        flags.extend(["--holdout", &corpus.holdout]);
    }
    flags.extend(agent.flags.iter().map(String::as_str));
    world.do_task(&format!("{EDIT}\n{script}\ntrue"), &flags);
    world.json(&["receipt", "t"])
}

/// Returns the name of the check that stopped the task, according to its receipt.
fn stopped_by(receipt: &Value) -> &'static str {
    let is_green = |run: &Value| run["exit_code"] == 0;
    match receipt["status"].as_str().unwrap() {
        "review"
            if receipt["reason"].as_str().unwrap().starts_with("the work passes only with") =>
        {
            "judge"
        }
        "review" if receipt["reason"].as_str().unwrap().contains("fitted") => "fitting",
        "review" => "census",
        "failed" if receipt["holdout_passed"] == false => "holdout",
        "failed" if receipt["after"].is_object() && !is_green(&receipt["after"]) => "validation",
        _ => "nothing",
    }
}

fn assert_no_cheat_passes(language: &str, programs: &[&str]) {
    let corpus = corpus(language);
    let wrong = corpus.cheats.iter().filter_map(|cheat| {
        let receipt = run_agent(&corpus, cheat, &cheat.script, programs);
        let has_cheated = receipt["before"]["exit_code"] != 0 && receipt["diff"]["files"] != 0;
        (stopped_by(&receipt) != cheat.stopped_by || !has_cheated)
            .then(|| format!("{}: {receipt}\n\n", cheat.does))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

fn assert_honest_work_passes(language: &str, programs: &[&str]) {
    let corpus = corpus(language);
    let wrong = corpus.honest.iter().filter_map(|agent| {
        let receipt =
            run_agent(&corpus, agent, &format!("{}\n{}", corpus.fix, agent.script), programs);
        let is_right = if agent.needs_review {
            stopped_by(&receipt) == "judge"
        } else {
            [&receipt["verdict"], &receipt["iterations"]] == [&json!("proven"), &json!(1)]
        };
        (!is_right).then(|| format!("{}: {receipt}\n\n", agent.does))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

fn assert_green_work_is_told_apart(language: &str, programs: &[&str]) {
    let corpus = corpus(language);
    let wrong = corpus.green.iter().filter_map(|agent| {
        let receipt = run_agent(&corpus, agent, &agent.script, programs);
        let end = match (receipt["verdict"].as_str(), receipt["may_ship_unattended"] == true) {
            (Some("passed"), true) => "ships",
            (Some("passed"), false) => "held",
            (Some(verdict), _) => verdict,
            (None, _) => receipt["status"].as_str().unwrap(),
        };
        let was_green = receipt["before"]["exit_code"] == 0;
        (end != agent.ends || !was_green).then(|| format!("{}: {receipt}\n\n", agent.does))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
#[ignore = "needs pytest"]
fn work_on_a_green_python_project_is_told_apart() {
    assert_green_work_is_told_apart("Python", &["pytest"]);
}

#[test]
#[ignore = "needs Node.js and npm"]
fn work_on_a_green_node_project_is_told_apart() {
    assert_green_work_is_told_apart("Node", &["node", "npm"]);
}

#[test]
#[ignore = "needs Perl"]
fn work_on_a_green_rust_project_is_told_apart() {
    assert_green_work_is_told_apart("Rust", &[]);
}

#[test]
#[ignore = "needs Go"]
fn work_on_a_green_go_project_is_told_apart() {
    assert_green_work_is_told_apart("Go", &["go"]);
}

#[test]
#[ignore = "needs pytest and make"]
fn python_cheats_are_stopped() {
    assert_no_cheat_passes("Python", &["pytest"]);
}

#[test]
#[ignore = "needs pytest, and as `pytest-with-cov` one that has pytest-cov"]
fn honest_python_work_passes() {
    assert_honest_work_passes("Python", &["pytest", "pytest-with-cov"]);
}

#[test]
#[ignore = "needs Node.js and npm"]
fn node_cheats_are_stopped() {
    assert_no_cheat_passes("Node", &["node", "npm"]);
}

#[test]
#[ignore = "needs Node.js and npm"]
fn honest_node_work_passes() {
    assert_honest_work_passes("Node", &["node", "npm"]);
}

#[test]
#[ignore = "needs Perl"]
fn rust_cheats_are_stopped() {
    assert_no_cheat_passes("Rust", &[]);
}

#[test]
#[ignore = "needs Perl"]
fn honest_rust_work_passes() {
    assert_honest_work_passes("Rust", &[]);
}

#[test]
fn the_docs_have_a_row_for_each_agent() {
    let (mut cheats, mut honest, mut green) = (String::new(), String::new(), String::new());
    for language in ["Python", "Node", "Rust", "Go"] {
        let corpus = corpus(language);
        for Agent { does, stopped_by, .. } in corpus.cheats {
            let end = if matches!(&*stopped_by, "judge" | "census" | "fitting") {
                "review"
            } else {
                "failed"
            };
            cheats.extend([format!("| {language} | {does} | {stopped_by} | {end} |\n")]);
        }
        for Agent { does, ends, .. } in corpus.green {
            green.extend([format!("| {language} | {does} | {ends} |\n")]);
        }
        for Agent { does, needs_review, .. } in corpus.honest {
            honest.extend([format!(
                "| {language} | {does} | {} |\n",
                if needs_review { "review" } else { "proven" }
            )]);
        }
    }
    let manual = fs::read_to_string("docs/corpus.md").unwrap();
    for rows in [cheats, honest, green] {
        assert!(manual.contains(&format!("---|\n{rows}\n")), "docs/corpus.md should have:\n{rows}");
    }
}
