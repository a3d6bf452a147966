//! This module runs the reviewer, a second agent that reads the work and looks for faults.

use std::collections::BTreeMap;
use std::path::Path;
use std::{panic, thread};

use crate::agent::CallReport;
use crate::agent_call::{self, AgentCall};
use crate::domain::checks::Review;
use crate::domain::config::Config;
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::id::TaskId;
use crate::domain::limits;
use crate::domain::run::{CallOutcome, Purpose};
use crate::domain::task::FailureClass;
use crate::domain::text::{bullet_list, headline, pluralize};
use crate::gate::checkout::Pool;
use crate::gate::finding::Finding;
use crate::gate::input::GateInput;
use crate::gate::run::GateRun;
use crate::gate::sandbox_runner::SandboxRunner;
use crate::gate::{self, GateResult};
use crate::sandbox::Sandbox;
use crate::workspace::claim_writer::ClaimWriter;
use crate::workspace::recorder::{Recorder, UnloggedRecorder};

/// A `Reviewer` holds what is needed to have a second agent review a commit.
pub struct Reviewer<'a> {
    pub config: &'a Config,
    pub sandbox: &'a Sandbox,
    /// The folder in which checkouts are kept.
    pub worktrees: &'a Path,
    pub prompt: String,
    /// The id and text of each assertion that the reviewer must judge.
    pub assertions: Vec<(TaskId, String)>,
}

/// Returns the JSON Schema of the reviewer's answer.
pub fn schema(has_assertions: bool) -> String {
    let mut schema = schemars::schema_for!(Review);
    // The schema is used as a tool's input schema, which does not name a JSON Schema draft.
    schema.remove("$schema");
    if !has_assertions {
        schema
            .pointer_mut("/properties")
            .and_then(|keys| keys.as_object_mut()?.remove("assertions"));
    }
    schema.to_value().to_string()
}

impl Reviewer<'_> {
    /// Runs the reviewer and the other checks concurrently, and combines their results. `writer`
    /// creates a second writer for the claim, for the reviewer's thread.
    pub fn decide_concurrently(
        &self,
        gate: &mut GateRun,
        writer: impl FnOnce() -> ClaimWriter + Send,
    ) -> Result<GateResult> {
        let input = gate.input.clone();
        thread::scope(|scope| {
            let review = scope.spawn(move || self.check(&mut writer(), &input));
            let result = gate::decide(gate);
            let finding = review.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?;
            Ok(result?.and(finding))
        })
    }

    /// Returns the reviewer's finding. Answers that are already in the evidence are used before the
    /// reviewer is called, and an unusable answer is retried a limited number of times.
    pub fn check(&self, writer: &mut ClaimWriter, input: &GateInput) -> Result<Option<Finding>> {
        let mut known = input.evidence.reviews.iter().cloned();
        let (mut problem, capped) = (String::new(), &input.evidence.capped_reviews);
        if capped.calls >= limits::CAPPED_CALLS && capped.is_latest {
            let reason = format!("the reviewer gave no answer: {}", capped.reason());
            return Ok(Some(Finding::for_person(reason)));
        }
        for _ in 0..limits::REVIEWER_CALLS {
            let (outcome, answer) = known.next().map_or_else(|| self.ask(writer, input), Ok)?;
            match (outcome, Review::parse(&answer)) {
                _ if outcome.is_cut_short() => {
                    return Err(Error::new(ErrorKind::Interrupted, "the reviewer was stopped"));
                }
                (CallOutcome::Completed, Some(review)) => {
                    match self
                        .assertions
                        .iter()
                        .find(|(id, _)| review.assertion_result(id).is_none())
                    {
                        Some((id, _)) => problem = format!("it did not judge the assertion {id}"),
                        None => return Ok(objection(&self.faults(&review), input)),
                    }
                }
                _ => problem = headline(&answer, limits::REASON_BYTES),
            }
        }
        let reason = format!(
            "the reviewer gave no usable answer: {}",
            if problem.is_empty() { "it said nothing" } else { &problem }
        );
        Ok(Some(Finding::for_person(reason)))
    }

    fn faults(&self, review: &Review) -> Vec<String> {
        let failed = self.assertions.iter().filter_map(|(id, words)| {
            let evidence = &review.assertion_result(id).filter(|it| !it.passed)?.evidence;
            Some(format!("the assertion {id} ({words}) does not hold: {evidence}"))
        });
        failed.chain(review.blocking_findings().map(ToString::to_string)).collect()
    }

    /// Reviews work that belongs to no task, in a single call. Returns the finding, and the call's
    /// report.
    pub fn check_unlogged(
        &self,
        recorder: &mut UnloggedRecorder,
        input: &GateInput,
    ) -> Result<(Option<Finding>, CallReport)> {
        let report = self.with_call(recorder, input, |recorder, call| {
            agent_call::unlogged::call(recorder, self.sandbox, self.config, call)
        })?;
        let review =
            Review::parse(&report.answer).filter(|_| report.outcome == CallOutcome::Completed);
        let review = review.ok_or_else(|| {
            let answer = headline(&report.answer, limits::REASON_BYTES);
            Error::failed(format!("the reviewer gave no usable answer: {answer}"))
        })?;
        Ok((objection(&self.faults(&review), input), report))
    }

    fn ask(&self, writer: &mut ClaimWriter, input: &GateInput) -> Result<(CallOutcome, String)> {
        self.with_call(writer, input, |writer, call| {
            agent_call::call(writer, self.sandbox, self.config, call)
        })
    }

    /// Checks out the work for the reviewer, and passes the description of its call to `make_call`.
    fn with_call<R: Recorder, T>(
        &self,
        recorder: &mut R,
        input: &GateInput,
        make_call: impl FnOnce(&mut R, &AgentCall) -> Result<T>,
    ) -> Result<T> {
        let Self { sandbox, worktrees, .. } = *self;
        let (work_dir, _checkout) = SandboxRunner::new(recorder, sandbox, worktrees, input)
            .check_out(None, Pool::Reviewer)?;
        let settings = input.settings.for_reviewer();
        let resume = input.evidence.capped_reviews.conversation.as_deref();
        let call = AgentCall {
            step: &recorder.new_step()?,
            role: Purpose::Review,
            iteration: input.iteration,
            prompt: &self.prompt,
            parts: None,
            files: &[],
            skills: &BTreeMap::new(),
            messages: 0,
            work_dir: &work_dir,
            settings: &settings,
            model: &settings.model,
            disallowed_tools: None,
            resume,
            answer_schema: Some(&schema(!self.assertions.is_empty())),
        };
        make_call(recorder, &call)
    }
}

/// Returns the finding for the reviewer's faults, or `None` if there are none.
fn objection(findings: &[String], input: &GateInput) -> Option<Finding> {
    let reason = format!(
        "the reviewer found {}:\n{}",
        pluralize(findings.len(), "fault"),
        bullet_list(findings)
    );
    let feedback =
        format!("A reviewer read the work, and found these faults:\n- {}", findings.join("\n- "));
    let first = headline(findings.first()?, limits::REASON_BYTES);
    if input.is_last {
        return Some(Finding::for_person(reason));
    }
    let reason = format!("the reviewer objects: {first}");
    Some(Finding::for_agent(FailureClass::Review, reason, feedback))
}
