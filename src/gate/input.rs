//! This module defines `GateInput`, which is everything that the gate is told about the work, with
//! all text loaded from blobs.

use std::path::{Path, PathBuf};

use super::checks::{self, Check};
use super::run::{CommandResult, Evidence};
use crate::domain::agent_report::WorkOutcome;
use crate::domain::census::TestResult;
use crate::domain::error::{Error, Result};
use crate::domain::gate_settings::LoadedGateSettings;
use crate::domain::id::Commit;
use crate::domain::plan::Level;
use crate::domain::run::{Purpose, Settings};
use crate::domain::task::{FailureClass, Project, Source};
use crate::domain::text::Text;
use crate::projections::task::Task;
use crate::projections::work::Work;
use crate::store::Store;

/// A `GateInput` holds the work to check, the settings to check it by, and what is already known
/// about it.
#[derive(Clone)]
pub struct GateInput {
    pub purpose: GatePurpose,
    pub iteration: u32,
    pub location: WorkLocation,
    /// The validation command.
    pub command: Option<String>,
    pub settings: Settings,
    pub checks: LoadedGateSettings,
    /// True if the work differs from its base.
    pub has_changes: bool,
    /// The nested repositories that the commit lacks.
    pub left_out: Vec<String>,
    /// The merge that the work was given to resolve, and the files that conflict in it.
    pub conflicts: Option<(Commit, Vec<String>)>,
    /// The validations of a plan's merged features, which must go on passing.
    pub feature_commands: Vec<String>,
    /// The files that look hand-written, but that the commit lacks because git ignores them.
    pub ignored: Vec<String>,
    /// A description of the secrets and the huge files that the commit adds.
    pub flagged: Option<String>,
    /// The classes of fault that the agent gets only one chance to fix, and has already been told
    /// of.
    pub warnings: Vec<FailureClass>,
    /// True if no iteration can follow this one.
    pub is_last: bool,
    /// True if the agent may be sent round again only to add tests.
    pub may_ask_for_tests: bool,
    /// True if the work may change nothing, unless its settings say otherwise.
    pub is_empty_usual: bool,
    /// The task's prompt, and what people have said about it since.
    pub task_text: String,
    /// How far the agent says that it got.
    pub outcome: WorkOutcome,
    /// The agent's final message.
    pub answer: String,
    /// The reason that the agent's report gives for changing existing tests.
    pub reason_for_changed_tests: Option<String>,
    /// True if checkouts are emptied first, so that they have no build output from earlier runs.
    pub empties_checkouts: bool,
    /// True if the result of an earlier task's run may stand for the same run.
    pub reuses_results: bool,
    /// The number of runs that may be made beside the gate's own.
    pub free_slots: usize,
    /// The result of the previous iteration's validation, if that was run whole and failed.
    pub last_failure: Option<TestResult>,
    /// What the agent was told about the previous iteration.
    pub last_feedback: String,
    /// The result of the validation on the base.
    pub baseline: Option<TestResult>,
    /// The result of the second validation on the base, which is run if the first one failed.
    pub baseline_again: Option<TestResult>,
    pub evidence: Evidence,
}

/// A `GatePurpose` is the reason why work is put through the gate. It decides which checks run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GatePurpose {
    /// A task's own work is checked, to give the task its verdict.
    Task,
    /// The merged features of a plan's slice are checked together.
    Slice,
    /// A task's work, merged with its target, is checked before the target moves.
    Merge,
    /// A merge is checked by one command alone: the project's, or that of a task whose gate was
    /// waived.
    ValidationOnly,
    /// An interactive agent wants to stop.
    Guard,
}

impl GatePurpose {
    /// Returns true if the work must also pass with the base's tests and their configuration.
    pub fn pins_judge(self) -> bool {
        checks::for_purpose(self).contains(&Check::Judge)
    }
}

/// A `WorkLocation` says where the work to check is.
#[derive(Clone)]
pub enum WorkLocation {
    /// A commit in a project's repository, and the base that it started from.
    Commits { project: Project, base: Commit, commit: Commit },
    /// The folder of a task that runs in place, which has no base to go back to.
    Folder(PathBuf),
}

impl GateInput {
    /// Creates the input for work about which nothing is known yet.
    pub fn new(
        purpose: GatePurpose,
        location: WorkLocation,
        command: Option<String>,
        settings: Settings,
        checks: LoadedGateSettings,
    ) -> Self {
        Self {
            purpose,
            iteration: 1,
            has_changes: matches!(&location, WorkLocation::Commits { base, commit, .. } if base != commit),
            location,
            command,
            settings,
            checks,
            left_out: Vec::new(),
            conflicts: None,
            feature_commands: Vec::new(),
            ignored: Vec::new(),
            flagged: None,
            warnings: Vec::new(),
            is_last: false,
            may_ask_for_tests: false,
            is_empty_usual: true,
            task_text: String::new(),
            outcome: WorkOutcome::Done,
            answer: String::new(),
            reason_for_changed_tests: None,
            empties_checkouts: false,
            reuses_results: false,
            free_slots: 0,
            last_failure: None,
            last_feedback: String::new(),
            baseline: None,
            baseline_again: None,
            evidence: Evidence::default(),
        }
    }

    /// Does what `new` does, for a command and settings that may have text in blobs.
    pub fn load(
        store: &Store,
        purpose: GatePurpose,
        location: WorkLocation,
        command: Option<&Text>,
        settings: Settings,
    ) -> Result<Self> {
        let checks = store.load(&settings.checks)?.unwrap_or_default();
        let command = command.map(|command| store.load(command)).transpose()?;
        Ok(Self::new(purpose, location, command, settings, checks))
    }

    /// Returns the input for a task's latest commit, or for its folder if it runs in place.
    pub fn of_task(store: &Store, task: &Task) -> Result<Self> {
        let (work, no_work) =
            (&task.work, || Error::failed(format!("{} has no work to validate", task.id)));
        let (_, run) = work.run.as_ref().ok_or_else(no_work)?;
        let location = match (&run.folder, task.spec.project.clone().zip(run.base.clone())) {
            (Some(folder), _) => WorkLocation::Folder(folder.clone()),
            (None, Some((project, base))) => WorkLocation::Commits {
                project,
                commit: work.commit.clone().unwrap_or(base.clone()),
                base,
            },
            (None, None) => return Err(no_work()),
        };
        let purpose =
            if task.has_level(Level::Slice) { GatePurpose::Slice } else { GatePurpose::Task };
        let is_built_by_agent = run.purpose == Purpose::Build && !task.is_built_from_parts();
        let report = work.report.as_deref();
        let answers = task.questions.numbered().filter_map(|(.., answer)| answer);
        let said = [&task.spec.title, &task.spec.prompt].into_iter().chain(&task.spec.acceptance);
        let said = said.chain(&work.messages).chain(answers);
        let left_out = work.worktrees.last().and_then(|worktree| worktree.left_out.clone());
        let conflicts = work
            .conflicts
            .as_ref()
            .map(|(merge, files)| Ok::<_, Error>((merge.clone(), store.load(files)?)));
        let command = task.spec.options.validate.as_ref();
        Ok(Self {
            iteration: work.iteration(),
            has_changes: work.has_changes(),
            left_out: store.load(&left_out)?.unwrap_or_default(),
            ignored: store.load(&work.ignored)?.unwrap_or_default(),
            flagged: work.flag.as_ref().map(|flag| store.load(&flag.reason)).transpose()?,
            warnings: work.warnings.clone(),
            conflicts: conflicts.transpose()?,
            is_last: matches!(run.purpose, Purpose::Build | Purpose::Repair)
                && work.last_iteration() <= Some(work.iteration()),
            last_failure: store.load(&work.last_failure)?.filter(|_| is_built_by_agent),
            last_feedback: store.load(&work.feedback)?.unwrap_or_default(),
            baseline: store.load(&work.baseline)?,
            baseline_again: store.load(&work.baseline_again)?,
            may_ask_for_tests: is_built_by_agent && report.is_none_or(|it| it.untested.is_none()),
            is_empty_usual: !is_built_by_agent
                || task.spec.source == Source::Schedule
                || task.spec.level.is_some(),
            task_text: said.map(|text| store.text(text)).collect::<Result<Vec<_>>>()?.join("\n"),
            outcome: report.map_or(WorkOutcome::Done, |report| report.outcome),
            answer: store.load(&work.answer)?.filter(|_| !work.is_manual_run()).unwrap_or_default(),
            reason_for_changed_tests: store
                .load(&report.and_then(|it| it.changed_tests.clone()))?,
            evidence: load_evidence(store, work)?,
            ..Self::load(store, purpose, location, command, run.settings.clone())?
        })
    }

    /// Returns the work's own commit, or `None` for work in place.
    pub fn commit(&self) -> Option<&Commit> {
        match &self.location {
            WorkLocation::Commits { commit, .. } => Some(commit),
            WorkLocation::Folder(_) => None,
        }
    }

    /// Returns the commit that the work started from, or `None` for work in place.
    pub fn base(&self) -> Option<&Commit> {
        match &self.location {
            WorkLocation::Commits { base, .. } => Some(base),
            WorkLocation::Folder(_) => None,
        }
    }

    /// Returns the folder that stands for the project, as `WorkDir::project_root` does.
    pub fn project_root(&self) -> &Path {
        match &self.location {
            WorkLocation::Commits { project, .. } => &project.root,
            WorkLocation::Folder(folder) => folder,
        }
    }

    /// Returns the commands that a checkout must be set up for.
    pub fn commands(&self) -> Vec<String> {
        self.command.iter().chain(self.checks.checks.iter().flatten()).cloned().collect()
    }

    pub fn needs_reviewer(&self) -> bool {
        self.checks.review == Some(true)
            && checks::for_purpose(self.purpose).contains(&Check::Review)
    }

    /// Returns true if a fault of this class must go to a person, because the agent has had its one
    /// chance to fix it or has no iteration left. See `FailureClass::has_one_retry`.
    pub fn must_go_to_person(&self, class: FailureClass) -> bool {
        self.warnings.contains(&class) || self.is_last
    }
}

/// Loads what earlier passes of the gate have logged about the work's latest commit.
fn load_evidence(store: &Store, work: &Work) -> Result<Evidence> {
    let mut evidence = Evidence::default();
    evidence.proof = store.load(&work.proof)?;
    let Some(stored) = work.current.as_ref().map(|current| &current.evidence) else {
        return Ok(evidence);
    };
    for validation in &stored.validations {
        let result = CommandResult::load(store, validation)?;
        evidence.add(validation.kind, validation.commit.clone(), result);
    }
    let reviews =
        stored.reviews.iter().map(|(outcome, answer)| Ok((*outcome, store.load(answer)?)));
    evidence.reviews = reviews.collect::<Result<_>>()?;
    evidence.capped_reviews = stored.capped_reviews.clone();
    evidence.has_logged_judge = stored.judge.is_some();
    Ok(evidence)
}
