//! This module builds a task's receipt from the log alone.

use schemars::JsonSchema;
use serde::Serialize;

use crate::domain::census::{Census, StoredCensus, TestResult};
use crate::domain::checks::{Review, ReviewFinding, ValidationKind};
use crate::domain::error::Result;
use crate::domain::event::{Event, Record};
use crate::domain::id::{Commit, TaskId};
use crate::domain::money::Spend;
use crate::domain::proof::Proof;
use crate::domain::run::{CallOutcome, DiffSize, ExitReason};
use crate::domain::task::{Status, Verdict};
use crate::projections::task::Task;
use crate::store::Store;
use crate::verbs::views::attempts::AttemptView;
use crate::verbs::views::task::{self, TaskView};

/// A `Receipt` is the evidence for a task's verdict.
#[derive(Serialize, JsonSchema)]
pub struct Receipt {
    pub id: TaskId,
    pub title: String,
    pub status: Status,
    pub verdict: Option<Verdict>,
    /// The reason why the task is not done.
    pub reason: Option<String>,
    pub base: Option<Commit>,
    pub commit: Option<Commit>,
    pub branch: Option<String>,
    pub diff: Option<DiffSize>,
    /// The validation command.
    pub command: Option<String>,
    /// The sandbox in which the commands ran. Null if they ran on the host.
    pub sandbox: Option<String>,
    /// The validation of the base.
    pub before: Option<ValidationView>,
    /// The validation of the commit.
    pub after: Option<ValidationView>,
    pub judge: JudgeView,
    /// What the tests show about the work, in a sentence or two.
    pub evidence: Option<String>,
    /// The tests that need the change, and the changed functions. Null if no tests could be counted.
    pub proof: Option<Proof>,
    /// What the agent decided for itself where the task was silent.
    pub assumptions: Vec<String>,
    /// The results of the commands in the setting `checks`.
    pub checks: Vec<ProjectCheckView>,
    /// The repeated validations that check that the pass was not luck.
    pub confirmations: Vec<ValidationView>,
    /// Whether the holdout passed. Null if none was run.
    pub holdout_passed: Option<bool>,
    pub review: Option<ReviewView>,
    pub waiver: Option<Waiver>,
    /// The attempts from which the work was chosen.
    pub attempts: Vec<AttemptView>,
    pub iterations: u32,
    pub cost_usd: Option<f64>,
    pub cost_is_exact: bool,
    /// The limits of the evidence, which a reader should know before trusting it.
    pub caveats: Vec<String>,
    /// True if the work may be merged, close an issue or be deployed without a person's approval.
    pub may_ship_unattended: bool,
    /// The log line of the task's last result. Its hash covers every line before it.
    pub log: LogPosition,
    /// The result of `--check`. Null without that flag.
    pub check: Option<Recheck>,
    #[serde(skip)]
    pub spend: Spend,
}

/// A `ProjectCheckView` is the result of one of the commands in the setting `checks`.
#[derive(Serialize, JsonSchema)]
pub struct ProjectCheckView {
    pub command: String,
    pub passed: bool,
    /// True if the command failed on the base too, so that only new problems count.
    pub failed_on_base: bool,
}

/// A `ValidationView` is the result of one run of a validation.
#[derive(Serialize, JsonSchema)]
pub struct ValidationView {
    /// The exit code. Null if the command did not exit by itself.
    pub exit_code: Option<i32>,
    pub ending: ExitReason,
    /// The test counts. Null if the output could not be parsed.
    pub tests: Option<StoredCensus>,
}

/// A `JudgeView` shows how the work changed the judge: the base's tests and their configuration.
#[derive(Default, Serialize, JsonSchema)]
pub struct JudgeView {
    pub changes: Vec<JudgeChange>,
    pub patch: String,
    /// The validation of the commit with the base's judge restored.
    pub pinned: Option<ValidationView>,
}

/// A `JudgeChange` is one changed file of the judge.
#[derive(Serialize, JsonSchema)]
pub struct JudgeChange {
    /// The kind of change: `added`, `changed`, `deleted`, or `freed` if `may_edit` allows it.
    pub how: String,
    pub path: String,
}

/// A `ReviewView` is the reviewer's assessment of the work.
#[derive(Serialize, JsonSchema)]
pub struct ReviewView {
    pub passed: bool,
    /// The reviewer's findings. Null if it gave no usable answer.
    pub findings: Option<Vec<ReviewFinding>>,
    /// The cost of all the task's reviews, which is a part of the task's cost. Null if unknown.
    pub cost_usd: Option<f64>,
}

/// A `Waiver` is a person's decision to accept work that the gate did not.
#[derive(Serialize, JsonSchema)]
pub struct Waiver {
    pub by: String,
    pub reason: String,
    /// The gate's objection to the work, if the person approved a task that was in review.
    pub objection: Option<String>,
}

/// A `LogPosition` identifies one line of the log by its number and its hash.
#[derive(Serialize, JsonSchema)]
pub struct LogPosition {
    pub seq: u64,
    pub hash: String,
}

/// A `Recheck` is the result of running the gate again.
#[derive(Serialize, JsonSchema)]
pub struct Recheck {
    /// True if the task's recorded verdict still holds.
    pub holds: bool,
    pub verdict: Option<Verdict>,
    pub reason: Option<String>,
    pub before: Option<ValidationView>,
    pub after: Option<ValidationView>,
}

impl From<TestResult> for ValidationView {
    fn from(TestResult { ending, census }: TestResult) -> Self {
        Self {
            exit_code: ending.code(),
            ending,
            tests: census.map(|it| Census { passes: None, files: None, ..it }.stored()),
        }
    }
}

impl Receipt {
    /// Builds the receipt for a task from its events.
    pub fn of(store: &Store, task: &Task) -> Result<Self> {
        let view = TaskView::brief(store, task)?;
        let mut records: Vec<_> =
            store.lines(&task.history)?.into_iter().filter_map(|line| line.record).collect();
        // Events after the task's last result, such as a merge, are not part of the evidence.
        let last = records.iter().rposition(|record| record.event.ends_task() && task.has_ended());
        records.truncate(last.map_or(records.len(), |last| last + 1));
        let seq = records.last().map_or(task.seq, |record| record.seq);
        let baseline = store.load(&task.work.baseline)?;
        let mut receipt = Self {
            id: view.id,
            title: view.title,
            status: view.status,
            verdict: view.verdict,
            reason: view
                .failure
                .map(|it| it.reason)
                .or(view.note)
                .filter(|_| task.verdict.is_none()),
            base: task.work.base.clone(),
            commit: view.commit,
            branch: view.branch,
            diff: view.diff,
            command: view.validate,
            sandbox: task
                .work
                .run
                .as_ref()
                .and_then(|(_, run)| run.settings.sandbox.as_ref())
                .map(ToString::to_string),
            before: baseline.map(Into::into),
            after: None,
            judge: JudgeView::default(),
            evidence: view.evidence,
            proof: store.load(&task.work.proof)?,
            assumptions: view.assumptions,
            checks: Vec::new(),
            confirmations: Vec::new(),
            holdout_passed: None,
            review: None,
            waiver: waiver(store, task, &records)?,
            attempts: view.attempts,
            iterations: view.iterations,
            cost_usd: view.cost_usd,
            cost_is_exact: view.cost_is_exact,
            caveats: task::caveats(task),
            may_ship_unattended: task.may_ship_unattended(),
            log: LogPosition { seq, hash: store.hash_and_time(seq)?.0.to_string() },
            check: None,
            spend: view.spend,
        };
        let review_cost = review_cost(&records);
        let start = records.iter().rposition(|record| outdates_evidence(&record.event));
        for record in records.split_off(start.unwrap_or_default()) {
            receipt.apply(store, record.event)?;
        }
        receipt.review.iter_mut().for_each(|review| review.cost_usd = review_cost.usd());
        receipt.caveats.extend(receipt.blind_spots());
        Ok(receipt)
    }

    /// Adds the evidence in one event to the receipt.
    fn apply(&mut self, store: &Store, event: Event) -> Result<()> {
        match event {
            Event::ValidationFinished(validation) if validation.iteration > 0 => {
                let result = store.load(&validation.result())?;
                match validation.kind {
                    ValidationKind::Plain | ValidationKind::LastFailed => {
                        self.after = Some(result.into());
                    }
                    ValidationKind::Pinned | ValidationKind::PinnedConfig => {
                        self.judge.pinned = Some(result.into());
                    }
                    ValidationKind::Feature
                    | ValidationKind::OldCode
                    | ValidationKind::Selected
                    | ValidationKind::Comparison
                    | ValidationKind::Mutant => {}
                    ValidationKind::Check | ValidationKind::BaseCheck => {
                        let command = store.load(&validation.command)?;
                        self.add_check(validation.kind, command, result.ending.is_success());
                    }
                    ValidationKind::Confirmation => self.confirmations.push(result.into()),
                    ValidationKind::Holdout => {
                        self.holdout_passed = Some(result.is_clean_pass());
                    }
                }
            }
            Event::JudgeChanged(changes) => {
                let change = |line: &str| {
                    line.split_once(' ')
                        .map(|(how, path)| JudgeChange { how: how.into(), path: path.into() })
                };
                self.judge.changes =
                    store.load(&changes.files)?.iter().filter_map(|item| change(item)).collect();
                self.judge.patch = store.text(&changes.patch)?;
            }
            Event::ReviewerFinished(reviewer) => {
                let review = Review::parse(&store.text(&reviewer.answer)?)
                    .filter(|_| reviewer.outcome == CallOutcome::Completed);
                let passed = review.as_ref().is_some_and(|review| {
                    review.blocking_findings().next().is_none()
                        && review.assertions.iter().all(|it| it.passed)
                });
                self.review = Some(ReviewView {
                    passed,
                    findings: review.map(|review| review.findings),
                    cost_usd: None,
                });
            }
            _ => {}
        }
        Ok(())
    }

    /// Adds a run of a project's check. Its first run is the one on the work's own commit.
    fn add_check(&mut self, kind: ValidationKind, command: String, passed: bool) {
        match self.checks.iter_mut().find(|check| check.command == command) {
            Some(check) => check.failed_on_base |= kind == ValidationKind::BaseCheck && !passed,
            None => self.checks.push(ProjectCheckView { command, passed, failed_on_base: false }),
        }
    }

    /// Returns a caveat for each thing that the gate could not check.
    fn blind_spots(&self) -> Vec<String> {
        let Some(after) = &self.after else { return Vec::new() };
        let (tests, tests_before) =
            (after.tests.as_ref(), self.before.as_ref().map(|it| it.tests.as_ref()));
        let base_has_answer = self.before.as_ref().is_some_and(|it| it.ending.ran_to_completion());
        let spots = [
            (
                tests.is_none(),
                "The validation's output could not be read, so no tests were counted.",
            ),
            (tests.is_some_and(|it| it.size() == 0), "No tests ran."),
            (
                tests.is_some_and(|it| it.opaque > 0),
                "Some tests were counted only by file or package, so a skip among them would not show.",
            ),
            (
                tests.is_some() && matches!(tests_before, Some(None)) && base_has_answer,
                "The base's output could not be read, so there is no count to compare with.",
            ),
            (self.before.is_none(), "The base was not validated."),
            (
                self.checks.iter().any(|check| !check.passed && check.failed_on_base),
                "A check fails on the base too, so a new problem shows only if the check lists it.",
            ),
            (
                self.base.is_none(),
                "The task ran in place, so changes to its tests could not be seen.",
            ),
            (
                !after.ending.is_success() && matches!(self.verdict, Some(Verdict::Passed)),
                "Tests that failed before the work still fail, which the task allows.",
            ),
        ];
        spots.into_iter().filter(|(applies, _)| *applies).map(|(_, spot)| spot.into()).collect()
    }
}

/// Adds up the cost of each reviewer's call, which the log records right after that call's end.
fn review_cost(records: &[Record]) -> Spend {
    let mut spend = Spend::default();
    for pair in records.windows(2) {
        if let (Event::ReviewerFinished(_), Event::CostRecorded(cost)) =
            (&pair[0].event, &pair[1].event)
        {
            spend.add(cost.micro_usd, cost.is_inexact());
        }
    }
    spend
}

/// Returns true if the checks that ran before this event no longer apply after it.
fn outdates_evidence(event: &Event) -> bool {
    matches!(
        event,
        Event::WorkCommitted { .. }
            | Event::WorkSubmitted { .. }
            | Event::PartsGathered { .. }
            | Event::WorkJoined { .. }
            | Event::AttemptChosen { .. }
            | Event::IterationStarted { .. }
            | Event::TaskRetried { fresh: true, .. }
    ) || matches!(event, Event::TaskEdited(edit) if edit.changes_validation())
}

fn waiver(store: &Store, task: &Task, records: &[Record]) -> Result<Option<Waiver>> {
    let Some(reason) = task.note.as_ref().filter(|_| task.verdict == Some(Verdict::Waived)) else {
        return Ok(None);
    };
    // A waiver that was given with an edit is repeated in the event that ends the task. Its author
    // is the one who made the edit.
    let gave_waiver = |record: &&Record| match &record.event {
        Event::TaskEdited(edit) => edit.waiver.as_ref() == Some(reason),
        Event::TaskResolved { waiver, .. } => {
            waiver.is_some() && task.waiver.as_ref() != Some(reason)
        }
        _ => false,
    };
    let ended_before = records.iter().rev().filter(|record| record.event.ends_claim()).nth(1);
    let objection = match ended_before.map(|record| &record.event) {
        Some(Event::ReviewRequested { reason }) => Some(store.text(reason)?),
        _ => None,
    };
    let by = records
        .iter()
        .rfind(gave_waiver)
        .map(|record| record.actor.to_string())
        .unwrap_or_default();
    Ok(Some(Waiver { by, reason: store.text(reason)?, objection }))
}
