//! This module defines `GateRun`, which is one pass of the gate over one commit, and the types for
//! the commands that it runs.
//!
//! The result of each command is logged as evidence. A gate that resumes after a crash reads that
//! evidence instead of running the command again.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::rc::Rc;

use super::commits::Commits;
use super::input::{GateInput, WorkLocation};
use crate::domain::census::{Census, TestResult};
use crate::domain::checks::{Validation, ValidationKind};
use crate::domain::error::{OrLog, Result};
use crate::domain::event::Event;
use crate::domain::id::Commit;
use crate::domain::proof::Proof;
use crate::domain::run::{CallOutcome, ExitReason, Output};
use crate::domain::task::Failure;
use crate::languages::shell;
use crate::projections::work::CappedCalls;
use crate::store::Store;
use crate::workspace::secrets;

/// A `CommandRunner` runs the gate's commands, and logs their results.
pub trait CommandRunner {
    /// Runs a command in a clean checkout. Returns `None` if it was killed and `run.may_repeat` is
    /// set.
    fn run(&mut self, run: &CommandRun) -> Result<Option<CommandResult>>;

    /// Makes `runs` at the same time, as far as slots are free, and returns the result of each one
    /// that has passed.
    fn run_together(&mut self, runs: &[CommandRun]) -> Result<Vec<Option<CommandResult>>>;

    /// Logs an event that is not the result of a command.
    fn record(&mut self, event: Event) -> Result<()>;
}

/// A `CommandRun` is a request to run one command on one commit.
#[derive(Clone, Copy)]
pub struct CommandRun<'a> {
    pub kind: ValidationKind,
    /// The iteration that the run is logged under, which is 0 for the base.
    pub iteration: u32,
    /// The commit to check out, or `None` for work in place.
    pub commit: Option<&'a Commit>,
    pub command: &'a str,
    /// True if the checkout must be set up before the command runs.
    pub needs_setup: bool,
    /// True if no other validation of the project may run at the same time.
    pub is_exclusive: bool,
    /// True if the run will be made once more if it is killed.
    pub may_repeat: bool,
    /// True if a failure is to be explained by what a clean checkout lacks.
    pub is_diagnosed: bool,
    /// True if the run is made beside others of the same gate, so that a failure is not its result.
    pub keeps_only_pass: bool,
    /// The time limit, if it is not the task's own limit for a validation.
    pub limit_ms: Option<u64>,
    /// A function that returns the task's failure if a result must fail the task. The failure is
    /// logged in the same transaction as the result.
    pub fails_task: &'a (dyn Fn(&CommandResult) -> Option<Failure> + Sync),
}

impl<'a> CommandRun<'a> {
    /// Creates an ordinary run on `commit`. Work in place needs no set-up, because its folder was
    /// already set up for the agent.
    pub fn new(
        kind: ValidationKind,
        iteration: u32,
        commit: Option<&'a Commit>,
        command: &'a str,
    ) -> Self {
        Self {
            kind,
            iteration,
            commit,
            command,
            needs_setup: commit.is_some(),
            is_exclusive: false,
            may_repeat: true,
            is_diagnosed: false,
            keeps_only_pass: false,
            limit_ms: None,
            fails_task: &|_| None,
        }
    }
}

/// A `CommandResult` is the result of a command, or of the set-up that failed before it.
#[derive(Clone, Debug)]
pub struct CommandResult {
    /// True if set-up or a service failed, in which case the other fields describe that command.
    pub is_setup_failure: bool,
    pub command: String,
    pub output: Output<String>,
    /// The count of tests, or `None` if no test runner was recognised.
    pub census: Option<Census>,
    /// What the user's checkout has and the run lacked, with the config that supplies it.
    pub diagnosis: Option<String>,
}

impl CommandResult {
    pub fn new(command: &str, output: Output<String>, census: Option<Census>) -> Self {
        Self { is_setup_failure: false, command: command.into(), output, census, diagnosis: None }
    }

    /// Creates the result of a run in which the set-up or the service `command` failed.
    pub fn of_setup(command: &str, output: Output<String>) -> Self {
        Self { is_setup_failure: true, ..Self::new(command, output, None) }
    }

    /// Loads the result of a logged validation from the store.
    pub fn load(store: &Store, validation: &Validation) -> Result<Self> {
        let (command, output) = (store.load(&validation.command)?, store.load(&validation.output)?);
        Ok(Self::new(&command, output, store.load(&validation.census)?))
    }

    /// Returns true if the command succeeded.
    pub fn is_green(&self) -> bool {
        self.output.ending.is_success()
    }

    /// Returns how the command ended and its census, without its output.
    pub fn summary(&self) -> TestResult {
        TestResult { ending: self.output.ending, census: self.census.clone() }
    }

    /// Returns the word for the command in a message.
    pub fn label(&self) -> &'static str {
        if self.is_setup_failure { "set-up" } else { "validation" }
    }
}

/// An `Evidence` holds what the gate has already found out about a commit, so that no run is
/// repeated.
#[derive(Clone, Default)]
pub struct Evidence {
    /// The kind, the commit and the result of each run, in the order in which they ended.
    runs: Vec<(ValidationKind, Option<Commit>, CommandResult)>,
    /// True if the work's changes to the judge (the base's tests and their configuration) are in
    /// the log.
    pub has_logged_judge: bool,
    /// What the tests show about the work, once that is known.
    pub proof: Option<Proof>,
    /// How each call of the reviewer ended, and its answer.
    pub reviews: Vec<(CallOutcome, String)>,
    /// The reviewer's calls that were stopped at their spending cap.
    pub capped_reviews: CappedCalls,
}

impl Evidence {
    pub fn add(&mut self, kind: ValidationKind, commit: Option<Commit>, result: CommandResult) {
        self.runs.push((kind, commit, result));
    }

    /// Returns the results of every run of this kind.
    pub fn of_kind(&self, kind: ValidationKind) -> impl Iterator<Item = &CommandResult> {
        self.runs.iter().filter(move |run| run.0 == kind).map(|run| &run.2)
    }

    /// Finds a result by its kind, commit, command and repeat. The log holds the command with its
    /// secrets masked.
    fn get(&self, run: &CommandRun, repeat: usize) -> Option<&CommandResult> {
        let mut repeats = self.runs.iter().filter(|(kind, commit, result)| {
            (*kind, commit.as_ref()) == (run.kind, run.commit)
                && secrets::is_masked_form(&result.command, run.command)
        });
        repeats.nth(repeat).map(|(.., result)| result)
    }
}

/// A `GateRun` is one pass of the gate over one commit.
pub struct GateRun<'a> {
    pub input: GateInput,
    runner: &'a mut dyn CommandRunner,
    /// The repository, or `None` for work in place.
    commits: Option<Rc<dyn Commits>>,
    /// False once this pass has tried to validate the base.
    may_try_base: bool,
    /// The texts that have been read from git, by `commit:path`. A makefile is asked for once for each target.
    files: RefCell<HashMap<String, String>>,
}

/// A `WorkCommits` is the work's commit and its base, with the repository that has them.
pub struct WorkCommits {
    pub repo: Rc<dyn Commits>,
    pub base: Commit,
    pub commit: Commit,
}

impl<'a> GateRun<'a> {
    pub fn new(
        input: GateInput,
        runner: &'a mut dyn CommandRunner,
        commits: Option<Rc<dyn Commits>>,
    ) -> Self {
        Self { input, runner, commits, may_try_base: true, files: RefCell::default() }
    }

    /// Returns the commits to compare, or `None` for work in place.
    pub(super) fn commits(&self) -> Option<WorkCommits> {
        let (base, commit) = (self.input.base()?.clone(), self.input.commit()?.clone());
        Some(WorkCommits { repo: self.commits.clone()?, base, commit })
    }

    /// Returns the result of the validation on the work's own commit.
    pub(super) fn validate(&mut self) -> Result<CommandResult> {
        self.validate_on(ValidationKind::Plain, None, 0)
    }

    /// Returns the result of the validation on `commit`, or on the work's own commit if that is
    /// `None`.
    pub(super) fn validate_on(
        &mut self,
        kind: ValidationKind,
        commit: Option<&Commit>,
        repeat: usize,
    ) -> Result<CommandResult> {
        let command = self.input.command.clone().unwrap_or_default();
        self.result(kind, commit, &command, repeat)
    }

    /// Returns the result of `command` on `commit`, or on the work's own commit if that is `None`.
    /// `repeat` numbers the runs of the same command from 0. The command runs only if the evidence
    /// lacks that result.
    pub(super) fn result(
        &mut self,
        kind: ValidationKind,
        commit: Option<&Commit>,
        command: &str,
        repeat: usize,
    ) -> Result<CommandResult> {
        let commit = commit.or(self.input.commit()).cloned();
        let run = CommandRun::new(kind, self.input.iteration, commit.as_ref(), command);
        self.known_or_run(run, repeat)
    }

    /// Returns the result of `run` from the evidence, or else runs it and adds the result.
    pub(super) fn known_or_run(&mut self, run: CommandRun, repeat: usize) -> Result<CommandResult> {
        if let Some(known) = self.input.evidence.get(&run, repeat) {
            return Ok(known.clone());
        }
        let result = self.run(run)?;
        if !result.is_setup_failure {
            self.input.evidence.add(run.kind, run.commit.cloned(), result.clone());
        }
        Ok(result)
    }

    /// Makes those of `runs` that the evidence lacks at the same time, if there are several, and adds
    /// the ones that pass to the evidence.
    pub(super) fn run_together(&mut self, mut runs: Vec<CommandRun>) -> Result<()> {
        runs.retain(|run| self.input.evidence.get(run, 0).is_none());
        if runs.len() > 1 {
            for (run, result) in runs.iter().zip(self.runner.run_together(&runs)?) {
                let evidence = &mut self.input.evidence;
                evidence.runs.extend(result.map(|it| (run.kind, run.commit.cloned(), it)));
            }
        }
        Ok(())
    }

    /// Returns the text of a file in the project's folder of the work's commit. It is empty if there
    /// is no such file, and for work in place.
    pub(super) fn project_file(&self, name: &str) -> String {
        self.commits().map(|commits| self.file_at(&commits.commit, name)).unwrap_or_default()
    }

    /// Does what `project_file` does for the base. For work in place, it reads the folder.
    pub(super) fn base_file(&self, name: &str) -> String {
        match &self.input.location {
            WorkLocation::Commits { base, .. } => self.file_at(base, name),
            WorkLocation::Folder(folder) => {
                fs::read_to_string(folder.join(name)).unwrap_or_default()
            }
        }
    }

    fn file_at(&self, commit: &Commit, name: &str) -> String {
        let (WorkLocation::Commits { project, .. }, Some(repo)) =
            (&self.input.location, &self.commits)
        else {
            return String::new();
        };
        let folder = project.subfolder.clone().unwrap_or_default();
        let path = shell::join_path(&folder.to_string_lossy(), name);
        let read = |object: &String| {
            let texts = repo.texts(std::slice::from_ref(object));
            texts.ok_or_log("read a file of the commit").unwrap_or_default().concat()
        };
        self.files.borrow_mut().entry(format!("{commit}:{path}")).or_insert_with_key(read).clone()
    }

    /// Returns the result of the validation on the base, running it first if it is needed and not
    /// known yet.
    pub(super) fn base(&mut self) -> Result<Option<TestResult>> {
        let GateInput { baseline, settings, has_changes, checks, .. } = &self.input;
        let is_unknown = baseline.as_ref().is_none_or(|known| known.ending.was_killed());
        let is_needed = settings.baseline && (*has_changes || checks.allows_failing());
        if is_unknown && is_needed && std::mem::take(&mut self.may_try_base) {
            let result = self.run_on_base(ValidationKind::Plain)?;
            self.input.baseline = result.or(self.input.baseline.take());
        }
        Ok(self.input.baseline.clone())
    }

    /// Returns the failures that occur on the base twice, the second time with no other validation
    /// of the project running. Only such failures prove a fix, or excuse a failing run.
    pub(super) fn confirmed_base_failures(&mut self) -> Result<Option<TestResult>> {
        let Some(first) = self.base()?.filter(|base| base.ending.is_failure()) else {
            return Ok(None);
        };
        // Work in place has overwritten its base, so the base cannot be validated again.
        if self.input.base().is_none() {
            return Ok(Some(first));
        }
        if self.input.baseline_again.is_none() {
            self.input.baseline_again = self.run_on_base(ValidationKind::Confirmation)?;
        }
        Ok(self.input.baseline_again.as_ref().and_then(|again| first.repeated_failures(again)))
    }

    /// Returns how a run on the base ended, if one was killed or timed out.
    pub fn abnormal_base_exit(&self) -> Option<ExitReason> {
        let runs = self.input.baseline.iter().chain(&self.input.baseline_again);
        runs.map(|run| run.ending).find(|ending| !ending.ran_to_completion())
    }

    /// Runs the validation on the base. There is no result for work in place, or if set-up fails.
    fn run_on_base(&mut self, kind: ValidationKind) -> Result<Option<TestResult>> {
        let Some((base, command)) = self.input.base().cloned().zip(self.input.command.clone())
        else {
            return Ok(None);
        };
        let is_exclusive = kind == ValidationKind::Confirmation;
        let result = self
            .run(CommandRun { is_exclusive, ..CommandRun::new(kind, 0, Some(&base), &command) })?;
        Ok((!result.is_setup_failure).then(|| result.summary()))
    }

    /// Runs a command. If it is killed, it is run once more from a clean checkout.
    pub(super) fn run(&mut self, mut run: CommandRun) -> Result<CommandResult> {
        loop {
            if let Some(result) = self.runner.run(&run)? {
                return Ok(result);
            }
            run.may_repeat = false;
        }
    }

    pub(super) fn record(&mut self, event: Event) -> Result<()> {
        self.runner.record(event)
    }
}
