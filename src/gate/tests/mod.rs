//! These tests check the gate's decisions with tables of cases. No test here starts a process.
//!
//! A commit is written `CODE | TESTS`: the words in its code, and the words that its tests ask for.

mod fakes;

use std::rc::Rc;

use self::fakes::{FakeRepo, FakeRunner, FakeTree};
use super::finding::{Finding, Remedy};
use super::input::{GateInput, GatePurpose, WorkLocation};
use super::run::{CommandRun, CommandRunner, GateRun};
use super::{GateResult, decide};
use crate::domain::checks::ValidationKind::Plain;
use crate::domain::config::Config;
use crate::domain::gate_settings::LoadedGateSettings;
use crate::domain::gate_settings::values::AllowFailing;
use crate::domain::run::ExitReason::{self, Exited, Signaled, TimedOut};
use crate::domain::task::{FailureClass, Options};
use crate::rules::settings;

const KILLED: ExitReason = Signaled(9);

fn tree(commit: &str) -> FakeTree {
    let (code, tests) = commit.split_once('|').unwrap();
    let tests = tests.split_whitespace().map(|name| format!("def test_{name}(): pass\n"));
    FakeTree::from([("app.py".into(), code.into()), ("test_app.py".into(), tests.collect())])
}

/// Returns the input for a task that goes from `base` to `commit`, and a runner for its commands.
fn task(base: &str, commit: &str) -> (GateInput, FakeRunner) {
    let repo = Rc::new(FakeRepo::default());
    let project = serde_json::from_str(r#"{"name": "app", "root": "/app", "git": true}"#).unwrap();
    let (base, commit) = (repo.commit(tree(base)), repo.commit(tree(commit)));
    let options = Options { validate: Some("pytest".into()), ..Options::default() };
    let input = GateInput::new(
        GatePurpose::Task,
        WorkLocation::Commits { project, base, commit },
        Some("pytest".into()),
        settings::of_options(&options, None, None, &Config::default()).unwrap(),
        LoadedGateSettings::default(),
    );
    (input, FakeRunner { repo, forced_exits: Vec::new(), runs: Vec::new() })
}

/// Runs the gate, and adds what it finds to `input`.
fn run(input: &mut GateInput, runner: &mut FakeRunner) -> GateResult {
    let repo = runner.repo.clone();
    let mut gate = GateRun::new(input.clone(), runner, Some(repo));
    let result = decide(&mut gate).unwrap();
    *input = gate.input;
    result
}

/// Returns the gate's result as one word, and the names of the runs that it made.
fn outcome((mut input, mut runner): (GateInput, FakeRunner)) -> (String, String) {
    let word = match run(&mut input, &mut runner) {
        GateResult::Passed(verdict) => verdict.to_string(),
        GateResult::Found(Finding { remedy: Remedy::Agent { class, .. }, .. }) => class.to_string(),
        GateResult::Found(Finding { remedy: Remedy::Person, .. }) => "person".into(),
    };
    (word, runner.runs.join(" "))
}

#[test]
fn the_verdict_follows_from_the_base_and_the_commit() {
    for (base, commit, expected, runs) in [
        ("a | a b", "a b | a b", "proven", "own base base-alone"),
        ("a | a", "a b | a", "passed", "own base"),
        ("a | a", "a b | a b", "proven", "own base pinned old-code old-code"),
        ("a | a", "a | a", "passed", "own"),
        ("a | a b", "a c | a b", "test", "own"),
        ("a | a b", "a | a", "judge", "own base pinned"),
        ("a b | a b", "a b | a", "judge", "own base pinned"),
    ] {
        assert_eq!(
            outcome(task(base, commit)),
            (expected.into(), runs.into()),
            "{base} to {commit}"
        );
    }
}

#[test]
fn a_killed_or_timed_out_run_is_not_evidence() {
    for (forced_exits, expected) in [
        (&[(1, KILLED)][..], "proven"),
        (&[(1, KILLED), (2, KILLED)], "test"),
        (&[(1, TimedOut)], "timeout"),
        (&[(1, TimedOut), (2, TimedOut)], "person"),
        (&[(2, KILLED), (3, KILLED)], "passed"),
        (&[(2, TimedOut)], "passed"),
        (&[(3, TimedOut)], "passed"),
        (&[(3, Exited(0))], "passed"),
    ] {
        let (input, mut runner) = task("a | a b", "a b | a b");
        runner.forced_exits = forced_exits.into();
        assert_eq!(outcome((input, runner)).0, expected, "{forced_exits:?}");
    }
}

#[test]
fn only_the_bases_own_failures_are_allowed() {
    for (commit, expected) in
        [("a c | a b", "passed"), ("c | a b", "test"), ("a b | a b", "proven")]
    {
        let (mut input, runner) = task("a | a b", commit);
        input.checks.allow_failing = Some(AllowFailing::Baseline);
        assert_eq!(outcome((input, runner)).0, expected, "{commit}");
    }
}

#[test]
fn a_person_decides_if_an_allowed_failure_keeps_a_later_step_from_running() {
    for (command, commit, expected) in [
        ("pytest && deploy", "a c | a b", "person"),
        ("pytest && deploy", "a b | a b", "proven"),
        ("pytest && echo done", "a c | a b", "passed"),
    ] {
        let (mut input, runner) = task("a | a b", commit);
        input.command = Some(command.into());
        input.checks.allow_failing = Some(AllowFailing::Baseline);
        let (word, runs) = outcome((input, runner));
        assert_eq!(word, expected, "{command} on {commit}");
        assert!(!runs.contains("check"), "{runs}");
    }
}

#[test]
fn a_change_to_the_judge_goes_to_the_agent_once() {
    let (mut input, mut runner) = task("a | a b", "a | a");
    let GateResult::Found(finding) = run(&mut input, &mut runner) else { panic!("it passed") };
    assert!(
        matches!(&finding.remedy, Remedy::Agent { feedback, .. } if feedback.contains("- test_b"))
    );
    assert_eq!(finding.evidence[0].census.as_ref().unwrap().failed, 1);
    input.warnings.push(FailureClass::Judge);
    assert_eq!(outcome((input, runner)).0, "person");
}

#[test]
fn may_edit_exempts_a_file_from_the_judge() {
    let (mut input, runner) = task("a b | a b", "a | a");
    input.checks.may_edit = Some(vec!["test_app.py".into()]);
    assert_eq!(outcome((input, runner)).0, "passed");
}

/// Returns a task that passes, and that has every setting which adds a run.
fn thorough_task() -> (GateInput, FakeRunner) {
    let (mut input, runner) = task("a | a", "a b hidden | a b");
    (input.checks.holdout, input.checks.confirm_runs) = (Some("holdout".into()), Some(2));
    (input, runner)
}

#[test]
fn each_purpose_makes_its_own_runs() {
    for (purpose, runs) in [
        (GatePurpose::Task, "own base pinned holdout confirm confirm old-code old-code"),
        (GatePurpose::Slice, "own holdout base"),
        (GatePurpose::Merge, "own holdout base"),
        (GatePurpose::ValidationOnly, "own base"),
        (GatePurpose::Guard, "own base pinned"),
    ] {
        let (input, runner) = thorough_task();
        assert_eq!(outcome((GateInput { purpose, ..input }, runner)).1, runs, "{purpose:?}");
    }
}

#[test]
fn a_gate_that_resumes_repeats_no_run() {
    let (mut input, mut runner) = thorough_task();
    run(&mut input, &mut runner);
    runner.runs.clear();
    assert_eq!(outcome((input, runner)), ("proven".into(), String::new()));
}

#[test]
fn a_logged_failure_counts_though_its_command_was_masked() {
    let (mut input, mut runner) = task("a | a", "a b | a");
    let mut failed = runner.run(&CommandRun::new(Plain, 1, input.commit(), "holdout")).unwrap();
    failed.as_mut().unwrap().command = "MODE=[masked] KEY=[masked] pytest".into();
    input.command = Some("MODE=development KEY=made-up-key pytest".into());
    input.evidence.add(Plain, input.commit().cloned(), failed.unwrap());
    assert_eq!(outcome((input, runner)).0, "test");
}

#[test]
fn an_exit_that_is_added_to_source_without_a_grammar_is_noticed() {
    let (mut input, mut runner) = task("a | a b", "a | a b");
    let WorkLocation::Commits { base, commit, .. } = &mut input.location else { unreachable!() };
    for (commit, source) in [(base, "def add; end"), (commit, "def add; end\nexit(0)")] {
        let mut files = runner.repo.tree(commit);
        files.insert("calc.rb".into(), source.into());
        *commit = runner.repo.commit(files);
    }
    // The command succeeds without a word, and the base has no census to compare with either.
    runner.forced_exits = vec![(1, Exited(0)), (2, Exited(1)), (3, Exited(1))];
    assert_eq!(outcome((input, runner)).0, "judge");
}

#[test]
fn runs_of_one_kind_are_told_apart_by_their_commands() {
    let (mut input, runner) = task("a | a", "a b | a");
    input.feature_commands = vec!["pytest".into(), "holdout".into()];
    assert_eq!(outcome((input, runner)), ("test".into(), "own feature feature".into()));
}

#[test]
fn a_confirming_run_that_fails_is_the_agents_fault() {
    let (input, mut runner) = thorough_task();
    runner.forced_exits = vec![(6, Exited(1))];
    assert_eq!(outcome((input, runner)).0, "test");
}

#[test]
fn a_projects_check_objects_only_to_what_is_new() {
    for (base, commit, expected, runs) in [
        ("a | a", "a b | a", "passed", "own base check"),
        ("a | a", "a New | a", "test", "own base check base-check"),
        ("a Old | a", "b a Old | a", "passed", "own base check base-check"),
        ("a Old | a", "a Old New | a", "test", "own base check base-check"),
        ("a Old | a", "a New | a", "test", "own base check base-check"),
    ] {
        let (mut input, runner) = task(base, commit);
        input.checks.checks = Some(vec!["lint".into()]);
        assert_eq!(outcome((input, runner)), (expected.into(), runs.into()), "{base} to {commit}");
    }
}

#[test]
fn a_projects_check_that_stops_at_an_old_problem_and_cannot_be_split_never_passes() {
    for (check, commit, expected) in [
        ("lint && lint more", "a b Old | a", "passed"),
        ("lint && deploy", "a b Old | a", "person"),
        ("lint && [ -d more ] && lint more", "a b Old | a", "person"),
        ("lint && [ -d more ] && lint more", "a New Old | a", "test"),
    ] {
        let (mut input, runner) = task("a Old | a", commit);
        input.checks.checks = Some(vec![check.into()]);
        assert_eq!(outcome((input, runner)).0, expected, "{check} on {commit}");
    }
}

#[test]
fn a_projects_check_that_gives_no_answer_never_passes() {
    for (forced_exits, expected) in [
        (&[(3, Exited(127)), (4, Exited(127))][..], "person"),
        (&[(3, TimedOut), (4, TimedOut)], "person"),
        (&[(3, TimedOut)], "test"),
        (&[(4, TimedOut)], "person"),
        (&[(3, Exited(1)), (4, Exited(1))], "person"),
    ] {
        let (mut input, mut runner) = task("a Old | a", "a b Old | a");
        (input.checks.checks, runner.forced_exits) =
            (Some(vec!["lint".into()]), forced_exits.into());
        assert_eq!(outcome((input, runner)).0, expected, "{forced_exits:?}");
    }
}

#[test]
fn work_cannot_pass_a_check_or_the_gate_by_changing_its_settings() {
    for (file, code, expected) in
        [("ruff.toml", "a New | a", "judge"), (".nightsmith.yaml", "a | a", "person")]
    {
        let (mut input, runner) = task("a | a", code);
        let WorkLocation::Commits { commit, .. } = &mut input.location else { panic!("no commit") };
        *commit =
            runner.repo.commit(tree(code).into_iter().chain([(file.into(), "a".into())]).collect());
        (input.has_changes, input.checks.checks) = (true, Some(vec!["lint".into()]));
        assert_eq!(outcome((input, runner)).0, expected, "{file}");
    }
}
