//! This module defines `SandboxRunner`, the real implementation of `CommandRunner`.

use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};
use std::{mem, thread};

use super::checkout::{Checkout, Pool};
use super::commits::Commits;
use super::failed_run::FailedRun;
use super::input::{GateInput, WorkLocation};
use super::lock::Isolation;
use super::port_retry::Conditions;
use super::run::{CommandResult, CommandRun, CommandRunner, GateRun};
use super::run_events::{self, RunOrigin};
use super::{census, lock, reuse};
use crate::domain::checks::ValidationKind;
use crate::domain::error::{Error, OrLog, Result};
use crate::domain::event::Event;
use crate::domain::id::Commit;
use crate::domain::limits;
use crate::domain::run::{ExitReason, Output, StepKind, WORKTREE_PLACEHOLDER};
use crate::git::Repo;
use crate::os::host;
use crate::sandbox::ports::PortNote;
use crate::sandbox::script::{self, Script};
use crate::sandbox::seed::Seed;
use crate::sandbox::setup::{self, SetupFailure};
use crate::sandbox::{DirtyFiles, Sandbox, WorkDir, build_cache};
use crate::workspace::recorder::Recorder;

const FAILED_BESIDE_OTHERS: &str =
    "it failed beside the gate's other runs, and is repeated after them";

/// A `SandboxRunner` runs the gate's commands in a sandbox, on clean checkouts that no agent has
/// touched.
pub struct SandboxRunner<'a> {
    pub recorder: &'a mut dyn Recorder,
    pub sandbox: &'a Sandbox,
    /// The folder in which checkouts are kept.
    pub worktrees: &'a Path,
    pub input: &'a GateInput,
    /// The recorders for the threads that make runs beside this runner's own.
    pub thread_recorders: Vec<ThreadRecorder>,
    /// The checkouts that have been emptied for `GateInput::empties_checkouts`.
    emptied: Vec<PathBuf>,
    /// True once a run has done better without `PORT`. Later runs must be comparable with it.
    omits_port: bool,
}

/// A `ThreadRecorder` creates a recorder on the thread that will use it.
pub type ThreadRecorder = Box<dyn FnOnce() -> Box<dyn Recorder> + Send>;

impl<'a> SandboxRunner<'a> {
    pub fn new(
        recorder: &'a mut dyn Recorder,
        sandbox: &'a Sandbox,
        worktrees: &'a Path,
        input: &'a GateInput,
    ) -> Self {
        let (thread_recorders, emptied) = (Vec::new(), Vec::new());
        Self { recorder, sandbox, worktrees, input, thread_recorders, emptied, omits_port: false }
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
        let setup = self.setup_command()?;
        build_cache::prune(&work_dir, commit, setup.as_deref())?;
        let copy: &[_] = if pool == Pool::Gate { &self.input.settings.copy } else { &[] };
        self.sandbox.prepare(&work_dir, commit, None, copy)?;
        if let Some(seed) = self.seed(setup.as_deref()).filter(|_| pool == Pool::Gate) {
            seed.copy_into(&work_dir, commit).or_log("copy the saved dependencies");
        }
        Ok((work_dir, Some(checkout)))
    }

    /// Returns the project's saved dependencies, unless every checkout must start empty.
    fn seed<'s>(&self, setup: Option<&'s str>) -> Option<Seed<'s>> {
        let WorkLocation::Commits { project, .. } = &self.input.location else { return None };
        Seed::of(self.worktrees, project, self.sandbox, setup)
            .filter(|_| !self.input.empties_checkouts)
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
    Finished(Box<CommandResult>),
    /// The result may be due to the run's ports, so the run is repeated under other conditions.
    Repeat(Conditions),
    /// The run failed beside others of the same gate, so it has no result.
    Doubtful,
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
    fn attempt(
        &mut self,
        run: &CommandRun,
        conditions: Conditions,
        fingerprint: Option<&str>,
    ) -> Result<Option<Attempt>> {
        let CommandRun { iteration, commit, .. } = *run;
        let (work_dir, checkout) = self.check_out(commit, Pool::Gate)?;
        let failure = if run.needs_setup { self.set_up(&work_dir, commit)? } else { None };
        let failed_run = FailedRun {
            run,
            input: self.input,
            work_dir: &work_dir,
            sandbox: self.sandbox,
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
                _ => Attempt::Finished(result.into()),
            }));
        }
        let attempt = self.run_script(&failed_run, conditions, fingerprint)?;
        if let (Some(Attempt::Finished(result)), Some(base), 0) = (&attempt, commit, iteration)
            && result.output.ending.ran_to_completion()
            && let Some(seed) = self.seed(failed_run.setup.as_deref())
        {
            seed.save(&work_dir, base).or_log("save the dependencies");
        }
        Ok(attempt)
    }

    /// Does what `attempt` does, once the checkout has been set up.
    fn run_script(
        &mut self,
        failed_run: &FailedRun,
        conditions: Conditions,
        fingerprint: Option<&str>,
    ) -> Result<Option<Attempt>> {
        let FailedRun { run, work_dir, .. } = *failed_run;
        let CommandRun { kind, commit, command, .. } = *run;
        let is_holdout = kind == ValidationKind::Holdout;
        let script = Script {
            kind: if is_holdout { StepKind::Holdout } else { StepKind::Validation },
            command,
            work_dir,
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
            (is_check && commit.is_some()).then(|| DirtyFiles::of(work_dir)).transpose()?;
        let started = SystemTime::now();
        let junit = self.input.checks.junit.as_deref().unwrap_or_default();
        script::run(self.recorder, self.sandbox, &script, run.may_repeat, |finished| {
            let mut output = finished.output.map(|text| hide_checkout_path(text, work_dir));
            if let Some(before) = &before {
                fail_if_rewritten(&mut output, work_dir, before);
            }
            let full_output = finished.full_output.map(|text| hide_checkout_path(text, work_dir));
            let result = if let Some(start) = finished.failed_service {
                CommandResult::of_setup(start, output)
            } else {
                let census = census::count_tests(
                    command,
                    &output,
                    full_output,
                    &work_dir.folder,
                    junit,
                    started,
                );
                CommandResult::new(command, output, census)
            };
            let repeat = conditions.next(&result, || failed_run.reads_port(&result));
            let repeat = repeat.map(|next| (next.reason(conditions).into(), Attempt::Repeat(next)));
            let wait =
                || failed_run.port_holder(&result).map(|it| (it.to_string(), Attempt::Wait(it)));
            let is_doubtful = run.keeps_only_pass && !result.is_green();
            let doubt = is_doubtful.then(|| (FAILED_BESIDE_OTHERS.into(), Attempt::Doubtful));
            let step = finished.step.to_owned();
            if let Some((reason, unfinished)) = doubt.or(repeat).or_else(wait) {
                return (unfinished, vec![Event::StepAbandoned { step, reason: Some(reason) }]);
            }
            let result = failed_run.diagnosed(result);
            let fingerprint = fingerprint.map(Into::into);
            let origin = RunOrigin { step: Some(step), fingerprint, reused: None };
            let events = run_events::of(run, origin, &result, self.input.purpose);
            (Attempt::Finished(result.into()), events)
        })
    }

    /// Logs and returns the result of an earlier run with this fingerprint, if that can stand for `run`.
    fn reuse(&mut self, run: &CommandRun, fingerprint: &str) -> Result<Option<CommandResult>> {
        let limit_ms = self.input.settings.timers.validation_ms;
        let found = reuse::find(self.recorder.workspace(), fingerprint, run, limit_ms)?;
        let Some((seq, earlier, result)) = found else { return Ok(None) };
        let origin = RunOrigin { step: earlier.step, fingerprint: None, reused: Some(seq) };
        self.recorder.log(run_events::of(run, origin, &result, self.input.purpose))?;
        Ok(Some(result))
    }

    /// Makes the runs that `next` hands out, and returns the number and the result of each that passed.
    fn run_each(
        &mut self,
        runs: &[CommandRun],
        next: &AtomicUsize,
    ) -> Result<Vec<(usize, CommandResult)>> {
        let mut passed = Vec::new();
        while let number = next.fetch_add(1, Ordering::Relaxed)
            && let Some(run) = runs.get(number)
        {
            passed.extend(self.run(run)?.filter(CommandResult::is_green).map(|it| (number, it)));
        }
        Ok(passed)
    }
}

impl CommandRunner for SandboxRunner<'_> {
    fn run_together(&mut self, runs: &[CommandRun]) -> Result<Vec<Option<CommandResult>>> {
        let (sandbox, worktrees, input) = (self.sandbox, self.worktrees, self.input);
        let (next, omits_port) = (&AtomicUsize::new(0), self.omits_port);
        let recorders = mem::take(&mut self.thread_recorders).into_iter().take(runs.len() - 1);
        let lists = thread::scope(|scope| {
            let spawn = |new_recorder: ThreadRecorder| {
                scope.spawn(move || {
                    let mut recorder = new_recorder();
                    let runner = SandboxRunner::new(&mut *recorder, sandbox, worktrees, input);
                    SandboxRunner { omits_port, ..runner }.run_each(runs, next)
                })
            };
            let threads: Vec<_> = recorders.map(spawn).collect();
            let own = self.run_each(runs, next);
            let others =
                threads.into_iter().map(|it| it.join().unwrap_or_else(|it| resume_unwind(it)));
            others.chain([own]).collect::<Vec<_>>()
        });
        let mut results = vec![None; runs.len()];
        for (number, result) in lists.into_iter().collect::<Result<Vec<_>>>()?.concat() {
            results[number] = Some(result);
        }
        Ok(results)
    }

    fn run(&mut self, run: &CommandRun) -> Result<Option<CommandResult>> {
        let setup = self.setup_command()?;
        let fingerprint = reuse::fingerprint(run, self.input, self.sandbox, setup.as_deref())?;
        let is_shared = self.input.reuses_results && reuse::is_allowed(run, self.input.purpose);
        let shared = fingerprint.as_deref().filter(|_| is_shared);
        let _lock = shared.map(|it| lock::for_shared_run(self.recorder, it)).transpose()?;
        if let Some(result) = shared.map(|it| self.reuse(run, it)).transpose()?.flatten() {
            return Ok(Some(result));
        }
        let mut conditions = self.first_conditions(run);
        loop {
            match self.attempt(run, conditions, fingerprint.as_deref())? {
                None | Some(Attempt::Doubtful) => return Ok(None),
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
                    return Ok(Some(*result));
                }
            }
        }
    }

    fn record(&mut self, event: Event) -> Result<()> {
        self.recorder.log(vec![event])
    }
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
