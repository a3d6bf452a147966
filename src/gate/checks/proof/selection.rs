//! This module narrows the validation to a few tests, so that the proof need not run the whole suite.

use super::OwnRun;
use crate::domain::checks::ValidationKind;
use crate::domain::error::Result;
use crate::gate::checks::judge::files::ChangedFile;
use crate::gate::checks::judge::pin::Judge;
use crate::gate::run::GateRun;
use crate::languages::selection::{self, WantedTests};

/// A `Selection` is a command that runs a part of the validation's tests, and passes on the work.
#[derive(Clone)]
pub(super) struct Selection {
    pub command: String,
    pub duration_ms: u64,
}

/// Returns the selection of all tests in the files whose tests the work changed. There is none if the
/// work changed a helper or a fixture, which any test may use.
pub(super) fn of_changed_files(
    gate: &mut GateRun,
    judge: &Judge,
    own: &OwnRun,
) -> Result<Option<Selection>> {
    let has_new_inline_tests = |file: &ChangedFile| {
        file.inline_tests().and_then(|it| it.restore(&file.old, &file.new)).is_some()
    };
    let files = judge.files().iter().filter(|file| file.change.new.is_some());
    let files: Vec<_> = files.filter(|it| judge.is_test(it) || has_new_inline_tests(it)).collect();
    if files.iter().any(|file| file.new_tests().is_empty() && file.name() != "__init__.py") {
        return Ok(None);
    }
    let wanted = WantedTests {
        names: files.iter().flat_map(|file| file.new_tests()).collect(),
        files: files.iter().map(|file| judge.project_path(&file.path)).collect(),
    };
    of(gate, own, &wanted)
}

/// Returns the selection of the `wanted` tests. It is tried on the work first, since a test may depend
/// on the ones before it, and a filter may match nothing.
pub(super) fn of(
    gate: &mut GateRun,
    own: &OwnRun,
    wanted: &WantedTests,
) -> Result<Option<Selection>> {
    let is_smaller = wanted.names.len() < own.census.size() as usize;
    let command = selection::command(&own.command, wanted, &|name| gate.project_file(name));
    let Some(command) = command.filter(|_| is_smaller) else { return Ok(None) };
    let result = gate.result(ValidationKind::Selected, None, &command, 0)?;
    let passes = result.census.as_ref().is_some_and(|census| {
        let has_no_new_failure = census.failed == 0 || census.has_only_failures_of(own.census);
        census.is_complete() && census.size() > 0 && has_no_new_failure
    });
    let duration_ms = result.output.duration_ms.unwrap_or_default();
    let is_usable = passes && result.output.ending.ran_to_completion();
    Ok(is_usable.then_some(Selection { command, duration_ms }))
}
