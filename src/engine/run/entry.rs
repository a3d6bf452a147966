//! This module is the entry point of a runner process.

use std::ffi::OsString;
use std::path::Path;

use super::{runner, spawn};
use crate::domain::caller::Caller;
use crate::domain::error::{Error, IoContext, Result};
use crate::domain::id::TaskId;
use crate::domain::task::Source;
use crate::domain::time::Time;
use crate::os::{files, process};
use crate::workspace::claim_writer::ClaimWriter;
use crate::workspace::{Workspace, diagnostics};

/// Runs this process as a runner, with the arguments that `spawn::start` passed.
pub fn main(args: &[OsString]) -> Result<()> {
    process::detach();
    let _sentinel = process::take_stdin().cannot("take over", Path::new("the claim's sentinel"))?;
    let misused = || Error::invalid(format!("{} is for the engine's own use", spawn::VERB));
    let word = |index: usize| args.get(index).and_then(|arg| arg.to_str());
    let (dir, actor) = args.first().zip(word(1)).ok_or_else(misused)?;
    let id: TaskId = word(2).and_then(|id| id.parse().ok()).ok_or_else(misused)?;
    let token = word(3).and_then(|token| token.parse().ok()).ok_or_else(misused)?;
    let workspace = Workspace::open(dir.into());
    diagnostics::to_runner_file(&workspace.dir, &id);
    let stderr_path = spawn::stderr_path(&workspace, token);
    let mut writer = ClaimWriter::new(workspace, Caller::local(actor, Source::Cli), id, token);
    writer.deadline = word(4).and_then(|time| time.parse().ok()).map(Time);
    runner::run(writer, word(5).and_then(|mode| mode.parse().ok()))?;
    files::discard(&stderr_path);
    Ok(())
}
