//! This module remembers git's latest answers about commits. A commit never changes, and the steps of
//! one task ask the same questions about it many times.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::OsString;
use std::process::Output;

const MAX_ANSWERS: usize = 16;
/// The size of the longest answer that is remembered.
const MAX_ANSWER_BYTES: usize = 256 << 10;

thread_local! {
    /// The arguments and the output of each command, newest first.
    static ANSWERS: RefCell<VecDeque<(Vec<OsString>, Output)>> = RefCell::default();
}

/// Returns what git answered to `args`, if that is still remembered.
pub(super) fn get(args: &[OsString]) -> Option<Output> {
    ANSWERS.with_borrow(|all| all.iter().find(|it| it.0 == args).map(|it| it.1.clone()))
}

/// Remembers what git answered to `args`, unless it reported an error.
pub(super) fn put(args: Vec<OsString>, output: &Output) {
    let has_answered = matches!(output.status.code(), Some(0 | 1)) && output.stderr.is_empty();
    if has_answered && output.stdout.len() <= MAX_ANSWER_BYTES {
        ANSWERS.with_borrow_mut(|all| {
            all.push_front((args, output.clone()));
            all.truncate(MAX_ANSWERS);
        });
    }
}
