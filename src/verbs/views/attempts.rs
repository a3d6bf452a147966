//! This module defines the view of a task's attempts.

use schemars::JsonSchema;
use serde::Serialize;

use crate::domain::attempts::AttemptResult;
use crate::domain::error::Result;
use crate::domain::id::TaskId;
use crate::domain::run::DiffSize;
use crate::domain::task::{Status, Verdict};
use crate::projections::task::Task;
use crate::store::Store;

/// An `AttemptView` is one attempt at a task. `show`, `diff`, `output` and `receipt` take its id.
#[derive(Clone, Serialize, JsonSchema)]
pub struct AttemptView {
    pub number: usize,
    pub id: TaskId,
    /// True if this attempt's work is the task's.
    pub chosen: bool,
    /// Null until the attempts have been compared.
    pub result: Option<AttemptResultView>,
}

/// An `AttemptResultView` says how an attempt ended, and how it fared against the others.
#[derive(Clone, Serialize, JsonSchema)]
pub struct AttemptResultView {
    pub agent: String,
    pub model: Option<String>,
    pub status: Status,
    pub verdict: Option<Verdict>,
    /// The number of other attempts whose new tests could be run on this attempt's code.
    pub faced: usize,
    /// The number of those attempts whose new tests all passed.
    pub survived: usize,
    /// The other attempts' tests that fail on this attempt's code.
    pub failed_tests: Vec<String>,
    /// The number of changed functions that no test checks.
    pub unchecked: usize,
    /// The number of the reviewer's findings.
    pub findings: usize,
    pub diff: DiffSize,
    pub cost_usd: Option<f64>,
    /// The question with which the attempt's agent stopped.
    pub question: Option<String>,
}

impl AttemptView {
    /// Returns the task's attempts that count, in the order of their numbers.
    pub fn all(store: &Store, task: &Task) -> Result<Vec<Self>> {
        let Some(attempts) = &task.attempts else { return Ok(Vec::new()) };
        let view = |id: &TaskId| {
            let result = attempts.results.iter().find(|result| result.attempt == *id);
            Ok(Self {
                number: attempts.number(id),
                id: id.clone(),
                chosen: attempts.chosen.as_ref() == Some(id),
                result: result.map(|it| AttemptResultView::of(store, it.clone())).transpose()?,
            })
        };
        attempts.current().iter().map(view).collect()
    }
}

impl AttemptResultView {
    fn of(store: &Store, result: AttemptResult) -> Result<Self> {
        Ok(Self {
            failed_tests: store.load(&result.failed_tests)?.unwrap_or_default(),
            question: store.load(&result.question)?,
            agent: result.agent,
            model: result.model,
            status: result.status,
            verdict: result.verdict,
            faced: result.faced,
            survived: result.survived,
            unchecked: result.unchecked,
            findings: result.findings,
            diff: result.diff,
            cost_usd: result.cost_usd,
        })
    }
}
