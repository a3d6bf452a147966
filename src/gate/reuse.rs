//! This module finds the result of an earlier run that would be the same as a run about to be made.
//!
//! Each run is logged with a fingerprint of all that decides its result. The latest run with a
//! fingerprint stands for it, so a confirming run that disagrees replaces an earlier result.

use std::env;
use std::path::PathBuf;

use super::input::{GateInput, GatePurpose, WorkLocation};
use super::run::{CommandResult, CommandRun};
use crate::domain::checks::{Validation, ValidationKind};
use crate::domain::error::{OrLog, Result};
use crate::domain::event::Event;
use crate::domain::time::DAY_MS;
use crate::git::Repo;
use crate::os::{files, host};
use crate::sandbox::{Sandbox, environment, venv};
use crate::workspace::{self, Workspace};

/// The variables that differ between a user's terminals, and say nothing about the tools.
const SESSION_VARIABLES: [&str; 2] = ["TERM", "XDG_SESSION_"];

/// Returns the fingerprint of `run`. Work in place has none, and neither has a run with a time limit
/// of its own, such as a mutant's.
pub fn fingerprint(
    run: &CommandRun,
    input: &GateInput,
    sandbox: &Sandbox,
    setup: Option<&str>,
) -> Result<Option<String>> {
    let (WorkLocation::Commits { project, .. }, Some(commit), None) =
        (&input.location, run.commit, run.limit_ms)
    else {
        return Ok(None);
    };
    // A check also fails if it rewrites a file, and a holdout's output must stay hidden.
    let judged_as = match run.kind {
        ValidationKind::Check | ValidationKind::BaseCheck => "check",
        ValidationKind::Holdout => "holdout",
        _ => "validation",
    };
    let (services, junit) = (&input.checks.services, &input.checks.junit);
    let commands = format!("{} {setup:?} {services:?}", run.command);
    let mut variables = environment::allowed(&sandbox.passed_to(&commands));
    variables.retain(|(name, _)| !SESSION_VARIABLES.iter().any(|it| name.starts_with(it)));
    variables.sort();
    let copied = Repo::untracked(&project.folder(), &input.settings.copy)?;
    let copied = copied.iter().map(|file| project.root.join(file));
    let Some(tools) = tool_paths(&commands) else { return Ok(None) };
    let outside = copied.chain(tools).chain(venv::package_folders_of(project));
    let versions: Vec<_> = outside.map(|path| (files::modified(&path), path)).collect();
    let tree = Repo::at(&project.root)?.tree_of(commit)?;
    let place = (host::name(), project.folder(), sandbox.settings(), run.needs_setup);
    let facts = (tree, judged_as, commands, junit, variables, versions, place);
    Ok(Some(blake3::hash(format!("{facts:?}").as_bytes()).to_hex()[..32].into()))
}

/// Returns the folders of programs, and the files outside the checkout that `commands` name but do not
/// redirect to. Their modification times change when a tool is installed or replaced. Returns `None`
/// if `commands` name a folder or a glob there, since any file in it may change unseen.
fn tool_paths(commands: &str) -> Option<Vec<PathBuf>> {
    let home = env::home_dir().unwrap_or_default();
    let commands = commands.replace(['\'', '"', '\\'], "").replace("> ", ">").replace('>', " >");
    let path = |word: &str| {
        let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|it| word.strip_prefix(it));
        in_home.map(|inner| home.join(inner)).or(word.starts_with('/').then(|| word.into()))
    };
    let words = commands.split(|c: char| c.is_whitespace() || "=;&|()<".contains(c));
    let (files, others): (Vec<_>, Vec<_>) = words.filter_map(path).partition(|it| it.is_file());
    let is_open_ended = |it: &PathBuf| it.is_dir() || it.to_string_lossy().contains(['*', '?']);
    let programs = env::var_os("PATH").unwrap_or_default();
    (!others.iter().any(is_open_ended)).then(|| env::split_paths(&programs).chain(files).collect())
}

/// Returns true if an earlier result may stand for `run`. A task's own work is always run, and so is
/// a run whose purpose is to repeat another. So is the holdout, whose tests are not in the tree.
pub fn is_allowed(run: &CommandRun, purpose: GatePurpose) -> bool {
    let is_merge = matches!(purpose, GatePurpose::Merge | GatePurpose::ValidationOnly);
    !matches!(run.kind, ValidationKind::Confirmation | ValidationKind::Holdout)
        && (is_on_base(run) || is_merge)
}

fn is_on_base(run: &CommandRun) -> bool {
    run.iteration == 0 || run.kind == ValidationKind::BaseCheck
}

/// Returns the `seq` and the record of the latest run with this fingerprint, with its result, if that
/// is from the last day and can stand for `run`.
pub fn find(
    workspace: &mut Workspace,
    fingerprint: &str,
    run: &CommandRun,
    limit_ms: u64,
) -> Result<Option<(u64, Validation, CommandResult)>> {
    let seq = workspace.read(|state| Ok(state.validation_with(fingerprint)))?;
    let lines = workspace.store.lines(seq.as_slice())?;
    let earliest = workspace::now().before(DAY_MS);
    let record = lines.into_iter().find_map(|line| line.record).filter(|it| it.time > earliest);
    let Some((seq, Event::ValidationFinished(earlier) | Event::MergeValidated(earlier))) =
        record.map(|it| (it.seq, it.event))
    else {
        return Ok(None);
    };
    let is_in_time = limit_ms == 0 || earlier.output.duration_ms.is_some_and(|it| it <= limit_ms);
    // The output may have been removed by `gc`.
    let result = CommandResult::load(&workspace.store, &earlier).ok_or_log("load an earlier run");
    let result = result.filter(|result| is_in_time && can_stand_for(result, run));
    Ok(result.map(|result| (seq, *earlier, result)))
}

/// Returns true if `result` is a pass, or is a base's failure in which all tests ran. Any other failure
/// may have a cause outside the commit, which the user may since have mended.
fn can_stand_for(result: &CommandResult, run: &CommandRun) -> bool {
    let has_named_failures = result.output.ending.is_failure()
        && result.census.as_ref().is_some_and(|it| it.is_complete() && it.failures.is_some());
    result.is_green() || run.iteration == 0 && has_named_failures
}
