//! This module runs the tests on mutants of the changed functions, within a time limit.

use std::collections::BTreeSet;

use super::OwnRun;
use super::old_code::{NeedingTests, changed_tests, is_named_after};
use super::selection::{self, Selection};
use crate::domain::census::{Census, LOAD_FAILURE_SUFFIX};
use crate::domain::checks::ValidationKind;
use crate::domain::error::Result;
use crate::domain::id::Commit;
use crate::domain::limits;
use crate::domain::proof::Proof;
use crate::domain::time::MINUTE_MS;
use crate::gate::checks::judge::files::ChangedFile;
use crate::gate::checks::judge::pin::Judge;
use crate::gate::run::{CommandResult, CommandRun, GateRun};
use crate::git::generated;
use crate::git::tree::TreeEntry;
use crate::languages::hollow::{self, Hollowness};
use crate::languages::mutants::ChangedFunction;
use crate::languages::mutants::{self, Break, BreakKind};
use crate::languages::selection::WantedTests;
use crate::languages::syntax::SourceChange;
use crate::languages::syntax::Syntax;

/// The most tests that are recorded as checking one function.
const NAMED_TESTS: usize = 5;
/// The time that is counted for each run besides the command's own, for preparing the checkout.
const OVERHEAD_MS: u64 = 500;

/// An `Outcome` is what the tests did with one mutant.
enum Outcome {
    /// These tests failed. The list is empty if the test runner does not name failures.
    Noticed(Vec<String>),
    Missed,
    /// The mutant did not compile, or its run did not finish.
    NoAnswer,
    OutOfTime,
}

/// A `FunctionState` is what the mutants of one function have shown so far.
#[derive(Clone, Copy, Default)]
struct FunctionState {
    is_checked: bool,
    has_missed_early_return: bool,
    has_missed_line: bool,
    is_out_of_time: bool,
}

impl FunctionState {
    /// Returns true if a further break could still change what is known.
    fn needs(self, kind: BreakKind, needing: &NeedingTests, is_proven: bool) -> bool {
        match kind {
            _ if self.is_checked && (needing.is_empty() || is_proven) => false,
            BreakKind::EarlyReturn => true,
            // If no test needs the change, none will notice that it is undone.
            BreakKind::OldBehaviour => !needing.is_empty(),
            // A test that misses an early return can notice a smaller break only as a crash.
            BreakKind::Line => !self.has_missed_early_return,
        }
    }

    /// A missed line counts only if the breaks after it had their turn.
    fn is_unchecked(self) -> bool {
        self.has_missed_early_return || self.has_missed_line && !self.is_out_of_time
    }
}

/// A `Mutation` runs the tests on one mutant after another, until its time is used up.
struct Mutation<'a, 'g> {
    gate: &'a mut GateRun<'g>,
    own: &'a OwnRun<'a>,
    /// The command that runs the tests that need the change, and few others.
    selected: Option<Selection>,
    left_ms: u64,
    /// The new and changed tests whose failure may mean nothing, by their names in the source.
    hollow: Vec<(&'a str, Hollowness)>,
    /// True once the tests that need the change have missed any break.
    has_missed: bool,
}

/// Breaks the changed functions, and returns the proof that results.
pub(super) fn run(
    gate: &mut GateRun,
    judge: &Judge,
    own: &OwnRun,
    needing: &NeedingTests,
) -> Result<Proof> {
    let (files, unparsed) = source_files(judge);
    let sources: Vec<_> = files.iter().map(|file| file.source()).collect();
    let mut functions = mutants::changed_functions(&sources);
    // New functions go first. An old body often fails to compile, and may use up the time.
    functions
        .sort_by_key(|it| it.breaks.first().is_some_and(|it| it.kind == BreakKind::OldBehaviour));
    let mut mutation = Mutation::new(gate, own, hollow_tests(judge, &sources));
    if !functions.is_empty() {
        mutation.select(needing)?;
    }
    let mut states = vec![FunctionState::default(); functions.len()];
    let (mut noticing, mut checked_by) = (BTreeSet::new(), BTreeSet::new());
    let name =
        |function: &ChangedFunction| format!("{}: {}", files[function.file].path, function.name);
    // Every function gets its first break before any gets its second.
    for round in 0..functions.iter().map(|it| it.breaks.len()).max().unwrap_or_default() {
        for (function, state) in functions.iter().zip(&mut states) {
            let is_needed = |fault: &&Break| state.needs(fault.kind, needing, !noticing.is_empty());
            let Some(fault) = function.breaks.get(round).filter(is_needed) else { continue };
            match mutation.test(judge, files[function.file], fault, state.is_checked)? {
                Outcome::Noticed(tests) => {
                    let named = tests.iter().take(if state.is_checked { 0 } else { NAMED_TESTS });
                    checked_by.extend(named.map(|test| format!("{}: {test}", name(function))));
                    state.is_checked = true;
                    noticing.extend(tests.into_iter().filter(|test| needing.contains(test)));
                }
                Outcome::Missed => {
                    state.has_missed_early_return |= fault.kind == BreakKind::EarlyReturn;
                    state.has_missed_line |= fault.kind == BreakKind::Line;
                }
                Outcome::OutOfTime => state.is_out_of_time = true,
                Outcome::NoAnswer => {}
            }
        }
    }
    let mut proof =
        Proof { unparsed, checked_by: checked_by.into_iter().collect(), ..Proof::default() };
    for (function, state) in functions.iter().zip(states) {
        let list = match (state.is_checked, state.is_unchecked() || function.is_stub) {
            (true, _) => &mut proof.checked,
            (false, true) => &mut proof.unchecked,
            (false, false) => &mut proof.untried,
        };
        list.push(name(function));
    }
    let has_tried_none = !proof.has_tried_any() && !mutation.has_missed;
    if !noticing.is_empty() || has_tried_none {
        proof.tests = needing.with_noticing(&noticing);
    }
    Ok(proof)
}

/// Returns the changed files of product code that can be parsed, and the paths of those that cannot.
fn source_files(judge: &Judge) -> (Vec<&ChangedFile>, Vec<String>) {
    let (parsed, others): (Vec<_>, Vec<_>) =
        judge.product_files().partition(|file| Syntax::of(&file.path).is_some());
    let is_code =
        |file: &&ChangedFile| file.change.new.is_some() && generated::is_source(&file.change.path);
    (parsed, others.into_iter().filter(is_code).map(|file| file.path.clone()).collect())
}

fn hollow_tests<'a>(judge: &'a Judge, product: &[SourceChange]) -> Vec<(&'a str, Hollowness)> {
    let in_file = |file: &'a ChangedFile| {
        let (mut found, changed) =
            (hollow::tests(&file.path, &file.new, product), changed_tests(file));
        found.retain(|(name, _)| changed.contains(name));
        found
    };
    judge.files().iter().flat_map(in_file).collect()
}

impl<'a, 'g> Mutation<'a, 'g> {
    fn new(gate: &'a mut GateRun<'g>, own: &'a OwnRun, hollow: Vec<(&'a str, Hollowness)>) -> Self {
        let by_default = (2 * own.duration_ms).clamp(MINUTE_MS, limits::MUTATION_MS);
        let minutes = gate.input.checks.mutation_minutes;
        let left_ms = minutes.map_or(by_default, |minutes| u64::from(minutes) * MINUTE_MS);
        Self { gate, own, selected: None, left_ms, hollow, has_missed: false }
    }

    fn select(&mut self, needing: &NeedingTests) -> Result<()> {
        let names = needing.failed.iter().chain(&needing.unloaded).map(String::as_str).collect();
        let wanted = WantedTests { names, files: Vec::new() };
        self.selected = match &needing.selection {
            None if self.left_ms > 0 => selection::of(self.gate, self.own, &wanted)?,
            known => known.clone(),
        };
        Ok(())
    }

    /// Runs the selected tests on one mutant, and all the tests if those miss it and the function is
    /// not yet known to be checked.
    fn test(
        &mut self,
        judge: &Judge,
        file: &ChangedFile,
        fault: &Break,
        is_checked: bool,
    ) -> Result<Outcome> {
        if !self
            .has_time_for(self.selected.as_ref().map_or(self.own.duration_ms, |it| it.duration_ms))
        {
            return Ok(Outcome::OutOfTime);
        }
        let repo = &judge.commits().repo;
        let stored = repo.store(fault.apply(&file.new))?;
        let entry = file.change.new.clone().map(|old| TreeEntry { object: stored.object, ..old });
        let commit =
            repo.commit_with_entries(&judge.commits().commit, &[(&file.change.path, entry)])?;
        if let Some(Selection { command, .. }) = self.selected.clone() {
            let result = self.run(ValidationKind::Mutant, &commit, &command)?;
            let found = self.without_hollow(outcome(&result, self.own.census), fault.kind);
            self.has_missed |= matches!(found, Outcome::Missed);
            if is_checked || !matches!(found, Outcome::Missed) {
                return Ok(found);
            } else if !self.has_time_for(self.own.duration_ms) {
                return Ok(Outcome::OutOfTime);
            }
        }
        let result = self.run(ValidationKind::Mutant, &commit, &self.own.command)?;
        let has_run_all =
            result.census.as_ref().is_some_and(|it| it.size() >= self.own.census.size());
        let found = match outcome(&result, self.own.census) {
            Outcome::Missed if !has_run_all => Outcome::NoAnswer,
            found => self.without_hollow(found, fault.kind),
        };
        self.has_missed |= matches!(found, Outcome::Missed);
        Ok(found)
    }

    /// Discounts the failures of hollow tests. A test that asserts nothing does show that the old
    /// code crashed and the new code does not.
    fn without_hollow(&self, outcome: Outcome, kind: BreakKind) -> Outcome {
        let is_hollow = |name: &String| {
            self.hollow.iter().any(|&(defined, why)| {
                is_named_after(name, defined)
                    && (why, kind) != (Hollowness::AssertsNothing, BreakKind::OldBehaviour)
            })
        };
        match outcome {
            Outcome::Noticed(tests) if !tests.is_empty() => {
                let real: Vec<_> = tests.into_iter().filter(|name| !is_hollow(name)).collect();
                if real.is_empty() { Outcome::Missed } else { Outcome::Noticed(real) }
            }
            other => other,
        }
    }

    /// Returns true if at least half of a run of this length fits in the time that is left.
    fn has_time_for(&self, duration_ms: u64) -> bool {
        self.left_ms > duration_ms / 2
    }

    fn run(
        &mut self,
        kind: ValidationKind,
        commit: &Commit,
        command: &str,
    ) -> Result<CommandResult> {
        // A break can cause an endless loop, which must not use up all the time.
        let limit_ms = Some((2 * self.own.duration_ms).max(limits::MUTANT_MS));
        let run = CommandRun::new(kind, self.gate.input.iteration, Some(commit), command);
        let result =
            self.gate.known_or_run(CommandRun { limit_ms, may_repeat: false, ..run }, 0)?;
        let spent_ms = result.output.duration_ms.unwrap_or_default() + OVERHEAD_MS;
        self.left_ms = self.left_ms.saturating_sub(spent_ms);
        Ok(result)
    }
}

/// Compares a mutant's run with the work's own.
fn outcome(result: &CommandResult, own: &Census) -> Outcome {
    let census = result.census.as_ref().filter(|_| result.output.ending.ran_to_completion());
    let Some(census) = census else { return Outcome::NoAnswer };
    let (_, mut failures) = census.partition_failures(own);
    failures.retain(|name| !name.ends_with(LOAD_FAILURE_SUFFIX));
    if !failures.is_empty() || census.failed.saturating_sub(census.unloaded) > own.failed {
        Outcome::Noticed(failures.into_iter().map(Into::into).collect())
    } else if census.is_complete() && census.size() > 0 {
        Outcome::Missed
    } else {
        Outcome::NoAnswer
    }
}
