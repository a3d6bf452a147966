//! This module records the result and the cost of an agent call. It is also used to recover a call
//! whose runner died.

use std::io;
use std::path::Path;

use serde_json::Value;

use crate::agent::{self, CallReport, Parser, ParserInput, rate_limit};
use crate::domain::agent_report::{AgentReport, WorkOutcome};
use crate::domain::config::Config;
use crate::domain::error::{IoContext, Result};
use crate::domain::event::{AgentFinished, AgentPause, Cost, Event};
use crate::domain::limits;
use crate::domain::run::{CallOutcome, Output, Settings, StepKind};
use crate::domain::text::{head_and_tail, headline, one_line};
use crate::domain::time::Time;
use crate::os::clock::ZONE;
use crate::os::disk::if_present;
use crate::os::files::Tail;
use crate::rules::agents::{self, Agent};
use crate::rules::budgets;
use crate::rules::policy::Policy;
use crate::rules::settings::logged_model;
use crate::sandbox::step::StepFiles;
use crate::workspace;
use crate::workspace::claim_writer::ClaimWriter;
use crate::workspace::recorder::Recorder;

/// A `StartedCall` is an agent call whose start is in the log.
pub struct StartedCall<'a> {
    pub step: &'a str,
    pub kind: StepKind,
    pub iteration: u32,
    pub settings: &'a Settings,
    pub model: &'a str,
}

/// Logs the result and the cost of a call, and removes its files. Returns its outcome and its
/// answer.
pub fn finish(
    writer: &mut ClaimWriter,
    config: &Config,
    call: &StartedCall,
    mut output: Output<String>,
) -> Result<(CallOutcome, String)> {
    let StartedCall { step, kind, iteration, settings, model } = *call;
    let (files, id) = (StepFiles::of(&writer.workspace, step), writer.id.clone());
    writer.mask_output(&mut output);
    let mut report = report(call, config, &files, &mut output)?;
    let own_report = (kind == StepKind::Agent).then(|| take_own_report(&mut report)).flatten();
    writer.secrets.mask(&mut report.answer);
    let task = writer.workspace.task(&id)?;
    let cap = task.reservation(step).map(|reserved| reserved.all);
    let outcome = match report.outcome {
        CallOutcome::Interrupted if cap.is_some() && report.cost >= cap => CallOutcome::Capped,
        // Nightsmith did not set this cap, so another call would only reach it again.
        CallOutcome::Capped if cap.is_none() => CallOutcome::Rejected,
        outcome => outcome,
    };
    let is_limited = outcome == CallOutcome::Limited;
    let pause = is_limited.then(|| pause_event(writer, &report, settings, &files)).transpose()?;
    let answer = head_and_tail(&report.answer, limits::ANSWER_BYTES);
    let is_long = answer.len() > limits::GIST_CHARS;
    let finished = Box::new(AgentFinished {
        step: Some(step.into()),
        iteration,
        outcome,
        answer: answer.as_str().into(),
        gist: is_long.then(|| one_line(&answer, limits::GIST_CHARS).into()),
        report: own_report.map(Box::new),
        conversation: report.conversation,
        conversation_micro_usd: report.conversation_cost,
        turns: report.turns,
        denied_tools: report.denied_tools,
        output: output.map(Into::into),
    });
    let finished = match kind {
        StepKind::Reviewer => Event::ReviewerFinished(finished),
        StepKind::Planner => Event::PlannerFinished(finished),
        _ => Event::AgentFinished(finished),
    };
    let cost = Cost {
        step: step.into(),
        micro_usd: report.cost,
        estimated: report.is_estimate,
        // A call of unknown cost is assumed to have spent its whole cap. A rate-limited call is
        // exempt, because a few refusals would otherwise use up the budget.
        assumed_micro_usd: cap.filter(|_| report.cost.is_none() && !is_limited),
        subscription: task
            .work
            .has_subscription_for(&settings.protocol())
            .then_some(!report.is_billed),
        model: report.model.or(Some(logged_model(settings, model).into())),
    };
    let (agent, windows) = (Agent::in_use(settings).key(), report.usage);
    let usage = (!windows.is_empty()).then_some(Event::UsageReported { agent, windows });
    let events =
        [finished, Event::CostRecorded(cost)].into_iter().chain(usage).chain(pause).collect();
    let policy = Policy::new(config.clone(), ZONE.clone());
    writer.record_and(events, |decision| budgets::warn(decision, &id, &policy))?;
    files.remove();
    Ok((outcome, answer))
}

/// Returns the agent's own account of a completed call, and makes its summary the call's answer.
fn take_own_report(report: &mut CallReport) -> Option<AgentReport> {
    let in_answer = || {
        let unfenced = report.answer.trim().trim_start_matches("```json").trim_matches('`');
        let json: Value = serde_json::from_str(unfenced).ok()?;
        let has_words = json["summary"].is_string() || json["question"].is_string();
        (json["outcome"].is_string() && has_words).then_some(json)
    };
    let json = report.own_report.take().or_else(in_answer)?;
    let (own, summary) = AgentReport::read(&json)?;
    // A command that reports an obstacle may well exit with a failure too.
    if report.outcome == CallOutcome::Failed && own.outcome != WorkOutcome::Done {
        report.outcome = CallOutcome::Completed;
    } else if report.outcome != CallOutcome::Completed {
        return None;
    }
    if let Some(summary) = summary {
        report.answer = summary.into();
    }
    Some(own)
}

/// Parses everything that the call printed, and removes token-by-token events from `output`.
pub(super) fn report(
    call: &StartedCall,
    config: &Config,
    files: &StepFiles,
    output: &mut Output<String>,
) -> Result<CallReport> {
    let adapter = agent::adapter(&call.settings.protocol());
    let (prices, model) = (config.prices.clone(), call.model.into());
    let mut parser = adapter.parser(ParserInput { prices, model, files: files.for_adapter() });
    let (capabilities, stdout) = (adapter.capabilities(), files.stdout());
    if capabilities.fragment_marks.is_empty() {
        output.stdout.lines().for_each(|line| _ = parser.parse(line));
    } else {
        // The file is read again because `output` has only the two ends of a long stream, which
        // would be mostly fragments.
        output.stdout = parse_file(&mut *parser, &stdout).cannot("read", &stdout)?;
    }
    Ok(parser.report(output))
}

/// Passes each line of the file `stdout` to `parser`. Returns the lines that are not fragments,
/// shortened to the output limit.
fn parse_file(parser: &mut dyn Parser, stdout: &Path) -> io::Result<String> {
    let mut transcript = String::new();
    let Some(mut tail) = if_present(Tail::open(stdout, limits::OUTPUT_LINE_BYTES))? else {
        return Ok(transcript);
    };
    while let Some(line) = tail.line()?.or_else(|| tail.rest()) {
        parser.parse(&line);
        transcript.extend(parser.whole_message().map(|message| message + "\n"));
        if !agent::is_fragment(&line) {
            transcript.push_str(&line);
        }
        if transcript.len() > 2 * limits::OUTPUT_BYTES {
            transcript = head_and_tail(&transcript, limits::OUTPUT_BYTES);
        }
    }
    Ok(head_and_tail(&transcript, limits::OUTPUT_BYTES))
}

/// Returns the event that pauses an agent after a rate limit or an outage.
fn pause_event(
    writer: &mut ClaimWriter,
    report: &CallReport,
    settings: &Settings,
    files: &StepFiles,
) -> Result<Event> {
    // A message such as "resets 2pm" is relative to the end of the call, which may be long ago
    // after a crash.
    let ended_at = files.ended_at().unwrap_or_else(workspace::now);
    let agent = Agent::in_use(settings).key();
    let (until, outages) = if report.is_outage {
        let outages =
            writer.workspace.read(|state| Ok(agents::outages_in_a_row(state, &agent, ended_at)))?;
        (agents::outage_end(ended_at, outages), Some(outages))
    } else {
        let from_message =
            || rate_limit::reset(&report.answer, &ended_at.in_zone(&ZONE)).map(Time::from);
        (agents::pause_end(ended_at, report.reset.or_else(from_message)), None)
    };
    let reason = headline(&report.answer, limits::ACTIVITY_CHARS).into();
    Ok(Event::AgentLimited(AgentPause { agent, until, reason, outages }))
}
