//! This module defines `SandboxRunner`, the real implementation of `CommandRunner`.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use super::checkout::{Checkout, Pool};
use super::commits::Commits;
use super::failed_run::FailedRun;
use super::input::{GateInput, GatePurpose, WorkLocation};
use super::lock::Isolation;
use super::port_retry::Conditions;
use super::run::{CommandResult, CommandRun, CommandRunner, GateRun};
use super::{census, lock};
use crate::domain::census::Census;
use crate::domain::checks::{Validation, ValidationKind};
use crate::domain::error::{Error, OrLog, Result};
use crate::domain::event::Event;
use crate::domain::id::Commit;
use crate::domain::limits;
use crate::domain::run::{ExitReason, Output, StepKind, WORKTREE_PLACEHOLDER};
use crate::domain::text::Text;
use crate::git::Repo;
use crate::os::host;
use crate::sandbox::ports::PortNote;
use crate::sandbox::script::{self, Script};
use crate::sandbox::setup::{self, SetupFailure};
use crate::sandbox::{DirtyFiles, Sandbox, WorkDir, build_cache};
use crate::workspace::recorder::Recorder;

/// A `SandboxRunner` runs the gate's commands in a sandbox, on clean checkouts that no agent has
/// touched.
pub struct SandboxRunner<'a> {
    pub recorder: &'a mut dyn Recorder,
    pub sandbox: &'a Sandbox,
    /// The folder in which checkouts are kept.
    pub worktrees: &'a Path,
    pub input: &'a GateInput,
    /// The checkouts that have been emptied for `GateInput::empties_checkouts`.
    emptied: Vec<PathBuf>,
    /// True once a run has done better without `PORT`. Later runs must be comparable with it.
    omits_port: bool,
}

impl<'a> SandboxRunner<'a> {
    pub fn new(
        recorder: &'a mut dyn Recorder,
        sandbox: &'a Sandbox,
        worktrees: &'a Path,
        input: &'a GateInput,
    ) -> Self {
        Self { recorder, sandbox, worktrees, input, emptied: Vec::new(), omits_port: false }
    }

    /// Calls `use_gate` with a `GateRun` for `self.input` that runs its commands through this
    /// runner.
    pub fn with_gate<T>(mut self, use_gate: impl FnOnce(&mut GateRun) -> Result<T>) -> Result<T> {
        let commits: Option<Rc<dyn Commits>> = match &self.input.location {
            WorkLocation::Commits { project, .. } => Some(Rc::new(Repo::at(&project.root)?)),
            WorkLocation::Folder(_) => None,
        };
        use_gate(&mut GateRun::new(self.input.clone(), &mut self, commits))
    }

    /// Checks out `commit`, or the work's own commit if that is `None`. The returned folder is
    /// valid until the returned `Checkout` is dropped. For work in place, this returns the work's
    /// own folder and no checkout.
    pub fn check_out(
        &mut self,
        commit: Option<&Commit>,
        pool: Pool,
    ) -> Result<(WorkDir, Option<Checkout>)> {
        let (project, commit) = match &self.input.location {
            WorkLocation::Folder(folder) => return Ok((WorkDir::in_place(folder.clone()), None)),
            WorkLocation::Commits { project, commit: own, .. } => (project, commit.unwrap_or(own)),
        };
        let checkout =
            Checkout::acquire(self.recorder, self.sandbox, self.worktrees, pool, project)?;
        let work_dir = checkout.work_dir.clone();
        // A checkout that this gate has emptied once holds only what its own runs have built.
        if self.input.empties_checkouts && !self.emptied.contains(&work_dir.root) {
            self.emptied.push(work_dir.root.clone());
            work_dir.clear()?;
        }
        build_cache::prune(&work_dir, commit, self.setup_command()?.as_deref())?;
        let copy: &[_] = if pool == Pool::Gate { &self.input.settings.copy } else { &[] };
        self.sandbox.prepare(&work_dir, commit, None, copy)?;
        Ok((work_dir, Some(checkout)))
    }

    fn setup_command(&mut self) -> Result<Option<String>> {
        self.recorder.workspace().store.load(&self.input.settings.setup)
    }

    /// Sets up a folder that holds `commit`, and returns the failure if that fails.
    fn set_up(
        &mut self,
        work_dir: &WorkDir,
        commit: Option<&Commit>,
    ) -> Result<Option<SetupFailure>> {
        let failure = setup::ensure(
            self.recorder,
            self.sandbox,
            work_dir,
            &self.input.settings,
            &self.input.commands(),
            true,
        )?;
        if let (None, Some(commit)) = (&failure, commit) {
            build_cache::record_installed(work_dir, commit, self.setup_command()?.as_deref())?;
        }
        Ok(failure)
    }

    /// Returns true if set-up succeeds on the base. This distinguishes a network outage from a
    /// commit that names a server which does not exist.
    fn can_set_up_base(&mut self) -> Result<bool> {
        let Some(base) = self.input.base() else { return Ok(false) };
        let (work_dir, _checkout) = self.check_out(Some(base), Pool::Gate)?;
        Ok(self.set_up(&work_dir, Some(base))?.is_none())
    }
}

/// An `Attempt` is how one attempt at a run has ended.
enum Attempt {
    Finished(CommandResult),
    /// The result may be due to the run's ports, so the run is repeated under other conditions.
    Repeat(Conditions),
    /// The result says nothing about the code, and the task must wait.
    Wait(Error),
}

impl SandboxRunner<'_> {
    /// Returns the conditions of the first attempt at `run`.
    fn first_conditions(&mut self, run: &CommandRun) -> Conditions {
        let (root, workspace) = (self.input.project_root(), self.recorder.workspace());
        let is_exclusive = run.is_exclusive || PortNote::Fixed.holds(workspace, root);
        let isolation = if is_exclusive { Isolation::Exclusive } else { Isolation::Shared };
        // An agent that has started this process cannot be waited for.
        let is_under_agent = host::variable("NIGHTSMITH_ROLE").is_some();
        let most = if is_under_agent { Isolation::Exclusive } else { Isolation::WithoutAgents };
        // Once the base has run, it is known whether the project's tests can bear `PORT`.
        let doubts_port = run.kind == ValidationKind::Plain
            && (run.iteration == 0 || self.input.baseline.is_none())
            && run.commit.is_some()
            && !PortNote::NeedsDefault.holds(workspace, root);
        let conditions = Conditions::new(isolation, most, doubts_port);
        if self.omits_port { conditions.without_port() } else { conditions }
    }

    /// Makes one attempt at `run`. Returns `None` if it was killed and `run.may_repeat` is set.
    fn attempt(&mut self, run: &CommandRun, conditions: Conditions) -> Result<Option<Attempt>> {
        let CommandRun { kind, iteration, commit, command, .. } = *run;
        let (work_dir, checkout) = self.check_out(commit, Pool::Gate)?;
        let failure = if run.needs_setup { self.set_up(&work_dir, commit)? } else { None };
        let failed_run = FailedRun {
            run,
            input: self.input,
            work_dir: &work_dir,
            pass_env: self.sandbox.pass_env(),
            setup: self.setup_command()?,
            workspace: self.recorder.workspace().dir.clone(),
        };
        if let Some(failure) = failure {
            let outage = failure.outage();
            let output = failure.output.map(|text| hide_checkout_path(text, &work_dir));
            let result = failed_run.diagnosed(CommandResult::of_setup(&failure.command, output));
            drop(checkout);
            return Ok(Some(match outage {
                Some(outage) if iteration == 0 || !self.can_set_up_base()? => Attempt::Wait(outage),
                _ => Attempt::Finished(result),
            }));
        }
        let is_holdout = kind == ValidationKind::Holdout;
        let script = Script {
            kind: if is_holdout { StepKind::Holdout } else { StepKind::Validation },
            command,
            work_dir: &work_dir,
            dir: &work_dir.folder,
            limit_ms: run.limit_ms.unwrap_or(self.input.settings.timers.validation_ms),
            services: &self.input.checks.services.clone().unwrap_or_default(),
            omits_port: conditions.omits_port(),
        };
        let patience = limits::WAIT_FOR_AGENTS.min(Duration::from_millis(script.limit_ms));
        let root = work_dir.project_root();
        let _locks = lock::for_validation(self.recorder, root, conditions.isolation, patience)?;
        let is_check = matches!(kind, ValidationKind::Check | ValidationKind::BaseCheck);
        let before =
            (is_check && commit.is_some()).then(|| DirtyFiles::of(&work_dir)).transpose()?;
        let started = SystemTime::now();
        let junit = self.input.checks.junit.as_deref().unwrap_or_default();
        script::run(self.recorder, self.sandbox, &script, run.may_repeat, |finished| {
            let mut output = finished.output.map(|text| hide_checkout_path(text, &work_dir));
            if let Some(before) = &before {
                fail_if_rewritten(&mut output, &work_dir, before);
            }
            let full_output = finished.full_output.map(|text| hide_checkout_path(text, &work_dir));
            let result = if let Some(start) = finished.failed_service {
                CommandResult::of_setup(start, output)
            } else {
                let census =
                    census::count_tests(&output, full_output, &work_dir.folder, junit, started);
                CommandResult::new(command, output, census)
            };
            let repeat = conditions.next(&result, || failed_run.reads_port(&result));
            let repeat = repeat.map(|next| (next.reason(conditions).into(), Attempt::Repeat(next)));
            let wait =
                || failed_run.port_holder(&result).map(|it| (it.to_string(), Attempt::Wait(it)));
            let step = finished.step.to_owned();
            if let Some((reason, unfinished)) = repeat.or_else(wait) {
                return (unfinished, vec![Event::StepAbandoned { step, reason: Some(reason) }]);
            }
            let result = failed_run.diagnosed(result);
            let events = events(run, step, &result, self.input.purpose);
            (Attempt::Finished(result), events)
        })
    }
}

impl CommandRunner for SandboxRunner<'_> {
    fn run(&mut self, run: &CommandRun) -> Result<Option<CommandResult>> {
        let mut conditions = self.first_conditions(run);
        loop {
            match self.attempt(run, conditions)? {
                None => return Ok(None),
                Some(Attempt::Wait(error)) => return Err(error),
                Some(Attempt::Repeat(next)) => conditions = next,
                Some(Attempt::Finished(result)) => {
                    for note in conditions.notes(&result) {
                        self.omits_port |= note == PortNote::NeedsDefault;
                        // What one task's work needs says nothing about the project's other tasks.
                        if note == PortNote::Fixed || run.iteration == 0 {
                            note.record(self.recorder.workspace(), self.input.project_root())?;
                        }
                    }
                    return Ok(Some(result));
                }
            }
        }
    }

    fn record(&mut self, event: Event) -> Result<()> {
        self.recorder.log(vec![event])
    }
}

/// Returns the events that log the result of `run`, which the step `step` has made.
fn events(
    run: &CommandRun,
    step: String,
    result: &CommandResult,
    purpose: GatePurpose,
) -> Vec<Event> {
    let (step, command, output) = (Some(step), Text::from(&result.command), result.output.stored());
    if result.is_setup_failure {
        return vec![Event::SetupFinished { step, command, output: Box::new(output) }];
    }
    let (commit, census) = (run.commit.cloned(), result.census.as_ref().map(Census::stored));
    let CommandRun { iteration, kind, .. } = *run;
    let validation =
        Box::new(Validation { step, iteration, kind, commit, command, output, census });
    // A merge's validation has its own event, because it is not evidence about the task's own commit.
    let finished = match purpose {
        GatePurpose::Merge | GatePurpose::ValidationOnly => Event::MergeValidated(validation),
        GatePurpose::Task | GatePurpose::Slice | GatePurpose::Guard => {
            Event::ValidationFinished(validation)
        }
    };
    [finished].into_iter().chain((run.fails_task)(result).map(Event::TaskFailed)).collect()
}

/// Makes a check fail if it has rewritten a tracked file. A tool that is run with `--fix` succeeds,
/// though the commit still has what it fixed.
fn fail_if_rewritten(output: &mut Output<String>, work_dir: &WorkDir, before: &DirtyFiles) {
    let now = DirtyFiles::of(work_dir).ok_or_log("list the files that a check changed");
    for file in now.iter().flat_map(|now| now.rewritten_since(before)) {
        output.stderr.extend(["\nerror: the check had to rewrite ", &file.to_string_lossy()]);
        if output.ending.is_success() {
            output.ending = ExitReason::Exited(1);
        }
    }
}

/// Replaces the checkout's path in `text` with a placeholder. An agent that was shown the path
/// would edit the files in the checkout instead of those in its own worktree.
fn hide_checkout_path(text: String, work_dir: &WorkDir) -> String {
    let root = work_dir.root.to_string_lossy();
    // Node prints a module's path as a URL.
    let forms = work_dir.origin.iter().flat_map(|_| [root.replace(' ', "%20"), root.to_string()]);
    forms.fold(text, |text, form| text.replace(&form, WORKTREE_PLACEHOLDER))
}
