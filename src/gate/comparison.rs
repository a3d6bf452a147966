//! This module runs each attempt's new tests on the code of the other attempts.

use std::collections::BTreeSet;

use super::checks::judge::files::ChangedFile;
use super::checks::judge::pin::Judge;
use super::checks::proof::old_code::{is_named_after, possibly_unloaded};
use super::run::{CommandResult, CommandRun, GateRun, WorkCommits};
use crate::domain::census::{Census, LOAD_FAILURE_SUFFIX};
use crate::domain::checks::ValidationKind;
use crate::domain::error::Result;
use crate::domain::id::Commit;
use crate::domain::run::ExitReason;
use crate::formats::failure;
use crate::languages::{self, chains, refactoring, syntax};

/// The errors with which Python and JavaScript report a name that is not defined.
const MISSING_NAME: [&str; 5] =
    ["NameError", "AttributeError", "ImportError", "ReferenceError", "TypeError"];

const MISSING_MODULE: [&str; 2] = ["No module named", "Cannot find module"];
const UNKNOWN_PARAMETER: &str = "unexpected keyword argument";

/// A `Score` says how one attempt's code fares against the new tests of the others.
#[derive(Clone, Default)]
pub struct Score {
    /// The number of other attempts whose tests could be run on the code.
    pub faced: usize,
    /// The number of those attempts whose tests all passed.
    pub survived: usize,
    pub failed_tests: BTreeSet<String>,
}

/// Returns the score of each of `commits`, which have all passed the gate on the same base.
pub fn cross_run(gate: &mut GateRun, commits: &[Commit]) -> Result<Vec<Score>> {
    let mut scores = vec![Score::default(); commits.len()];
    let (Some(WorkCommits { repo, base, .. }), Some(command)) =
        (gate.commits(), gate.input.command.as_deref().map(chains::without_linters))
    else {
        return Ok(scores);
    };
    let (command, input) = (languages::without_fail_fast(&command), gate.input.clone());
    let judge = |commit: &Commit| {
        let commits =
            WorkCommits { repo: repo.clone(), base: base.clone(), commit: commit.clone() };
        Judge::new(commits, &input, None)
    };
    let attempts = commits.iter().map(judge).collect::<Result<Vec<_>>>()?;
    for (index, (code, score)) in attempts.iter().zip(&mut scores).enumerate() {
        for (_, tests) in attempts.iter().enumerate().filter(|(other, _)| *other != index) {
            if let Some(failed) = failures(gate, &command, tests, code)? {
                score.faced += 1;
                score.survived += usize::from(failed.is_empty());
                score.failed_tests.extend(failed);
            }
        }
    }
    Ok(scores)
}

/// Returns the new tests of the attempt `tests` that fail twice on the attempt `code`. Returns `None`
/// if it has no new tests, or if they could not be loaded or compiled.
fn failures(
    gate: &mut GateRun,
    command: &str,
    tests: &Judge,
    code: &Judge,
) -> Result<Option<BTreeSet<String>>> {
    let Some(commit) = combine(tests, code)? else { return Ok(None) };
    let run = CommandRun::new(ValidationKind::Comparison, 1, Some(&commit), command);
    let first = gate.known_or_run(run, 0)?;
    let base = gate.input.baseline.clone().and_then(|base| base.census);
    let counted = |result: &CommandResult| counted_failures(result, base.as_ref(), tests, code);
    let failed = match counted(&first) {
        Some(failed) if !failed.is_empty() => failed,
        none_failed => return Ok(none_failed),
    };
    let again = gate.known_or_run(CommandRun { is_exclusive: true, ..run }, 1)?;
    Ok(counted(&again).map(|again| &failed & &again))
}

fn counted_failures(
    result: &CommandResult,
    base: Option<&Census>,
    tests: &Judge,
    code: &Judge,
) -> Option<BTreeSet<String>> {
    if result.is_green() {
        return Some(BTreeSet::new());
    }
    // Both the code and the tests have finished in time before, so the code hangs on these tests.
    if !result.is_setup_failure && result.output.ending == ExitReason::TimedOut {
        return Some(["the validation, which ran out of time".into()].into());
    }
    if result.is_setup_failure || !result.output.ending.is_failure() {
        return None;
    }
    let output = result.output.streams().join("\n");
    let (defined, unusable) =
        (possibly_unloaded(tests), tests_that_need_own_names(tests, code, &output));
    let Some(census) = &result.census else {
        // With an unknown test runner, only the command's own failure can be seen.
        let has_run = unusable.is_empty() && failure::classify(&result.output).is_none();
        return has_run.then(|| ["the validation".into()].into());
    };
    let is_among = |name: &str, all: &[String]| all.iter().any(|it| is_named_after(name, it));
    let is_new = |name: &&str| {
        let failed_before = base.is_some_and(|base| base.failures().any(|it| it == *name));
        // If no test names can be read, the attempt's new cases are in data files.
        is_among(name, &defined) || !failed_before && defined.is_empty()
    };
    let failed = census.failures().filter(|name| !name.ends_with(LOAD_FAILURE_SUFFIX));
    let (excused, failed): (Vec<_>, Vec<_>) =
        failed.filter(is_new).partition(|name| is_among(name, &unusable));
    let has_run_all = census.is_complete() && census.size() > 0 && excused.is_empty();
    (has_run_all || !failed.is_empty()).then(|| failed.into_iter().map(Into::into).collect())
}

/// Returns the tests that use a name which only their own attempt defines. In a language without a
/// compiler such a test loads and then fails, though it says nothing about the other code.
fn tests_that_need_own_names(tests: &Judge, code: &Judge, output: &str) -> Vec<String> {
    let names = |judge: &Judge, text: fn(&ChangedFile) -> &str| -> BTreeSet<String> {
        let files = judge.product_files();
        files.flat_map(|file| refactoring::defined_names(&file.path, text(file))).collect()
    };
    let own = &names(tests, |file| &file.new) - &names(tests, |file| &file.old);
    let mut missing = &own - &names(code, |file| &file.new);
    // A test may use such a name for a variable of its own, so a run that shows its errors must name it.
    if output.contains("AssertionError") || output.contains("\nE  ") {
        let errors = output.lines().filter(|line| MISSING_NAME.iter().any(|it| line.contains(it)));
        let reported: BTreeSet<_> = errors.flat_map(syntax::words).collect();
        missing.retain(|name| reported.contains(&**name));
    }
    let all = tests.files().iter().flat_map(|file| syntax::tests(&file.path, &file.new));
    let needing = all.filter(|(_, body)| {
        syntax::words(body).any(|word| missing.contains(word))
            || imports_own_module(tests, body, output)
            || passes_own_parameter(tests, body, output)
    });
    needing.map(|(name, _)| name.into()).collect()
}

/// Returns true if a test's `body` imports a module that its attempt has added, and that `output` reports
/// as missing.
fn imports_own_module(attempt: &Judge, body: &str, output: &str) -> bool {
    let added = || attempt.product_files().filter(|file| file.change.old.is_none());
    let imports = || body.lines().filter(|it| it.contains("import") || it.contains("require("));
    MISSING_MODULE.iter().flat_map(|phrase| quoted_after(phrase, output)).any(|name| {
        added().any(|file| has_word(&file.path, name)) && imports().any(|it| has_word(it, name))
    })
}

/// Returns true if a test's `body` passes a parameter that its attempt has added, and that `output` reports
/// as unknown.
fn passes_own_parameter(attempt: &Judge, body: &str, output: &str) -> bool {
    quoted_after(UNKNOWN_PARAMETER, output).any(|name| {
        let declarations = |code: &str| {
            let items =
                code.split(['(', ',', '\n']).filter_map(|it| it.split(['=', ':', ')']).next());
            items.filter(|item| item.trim() == name).count()
        };
        let mut arguments = body.split(['(', ',']).skip(1).map(str::trim_start);
        attempt.product_files().any(|file| declarations(&file.new) > declarations(&file.old))
            && arguments
                .any(|it| it.strip_prefix(name).is_some_and(|it| it.trim_start().starts_with('=')))
    })
}

fn has_word(text: &str, word: &str) -> bool {
    syntax::words(text).any(|it| it == word)
}

/// Returns the last word of the quoted name that follows each `phrase` in `output`.
fn quoted_after<'a>(phrase: &'a str, output: &'a str) -> impl Iterator<Item = &'a str> {
    output.split(phrase).skip(1).filter_map(|rest| {
        let (quoted, _) = rest.strip_prefix(" '")?.split_once('\'')?;
        syntax::words(quoted.trim_end_matches(".js")).last()
    })
}

/// Makes a commit with the code of one attempt and the tests of another. Returns `None` if that other
/// has changed no test.
fn combine(tests: &Judge, code: &Judge) -> Result<Option<Commit>> {
    let WorkCommits { repo, commit, .. } = code.commits();
    let own_tests = code.files().iter().filter(|file| code.is_test(file));
    let is_replaced = |own: &&ChangedFile| tests.files().iter().any(|file| file.path == own.path);
    let mut entries: Vec<_> = (own_tests.filter(|file| !is_replaced(file)))
        .map(|file| (&*file.change.path, file.change.old.clone()))
        .collect();
    let mut has_tests = false;
    for file in tests.files() {
        if tests.is_test(file) {
            has_tests |= file.change.new.is_some();
            entries.push((&*file.change.path, file.change.new.clone()));
        } else if let Some(inline) = file.inline_tests()
            && inline.restore(&file.new, &file.old).is_some()
        {
            let theirs = repo.texts(&[format!("{commit}:{}", file.path)])?.concat();
            if let Some(text) = inline.restore(&file.new, &theirs).filter(|_| !theirs.is_empty()) {
                has_tests = true;
                entries.push((&*file.change.path, Some(repo.store(text)?)));
            }
        }
    }
    has_tests.then(|| repo.commit_with_entries(commit, &entries)).transpose()
}
