//! This module describes the events of a run: its steps, its iterations and its worktree.

use super::quote;
use crate::agent;
use crate::domain::checks::{Validation, ValidationKind};
use crate::domain::event::{AgentFinished, Event, RunStarted};
use crate::domain::money::Spend;
use crate::domain::run::{CallOutcome, Output, Purpose, Ruling, StepKind};
use crate::domain::time::format_duration;
use crate::render::style::Tone;

pub(super) fn describe(event: &Event) -> Option<(Tone, String)> {
    use Tone::{Bad, Caution, Faint, Good, Plain, Strong};
    Some(match event {
        Event::BaseRecorded { commit } => (Plain, format!("the task's base is {}", commit.short())),
        Event::WorkSubmitted { iteration, commit: None, .. } => {
            (Strong, format!("iteration {iteration}, in place"))
        }
        Event::WorkSubmitted { iteration, commit: Some(commit), diff, .. } => (
            Strong,
            format!(
                "iteration {iteration}: the claim's holder submitted {} ({diff})",
                commit.short()
            ),
        ),
        Event::AgentSteered { message } => (Plain, format!("told the agent: {}", quote(message))),
        Event::RunStarted(run) if run.purpose == Purpose::Gate => {
            (Plain, "submitted to the gate's checks".into())
        }
        Event::RunStarted(run) => (Plain, run_started(run)),
        Event::StepStarted(step) => (Faint, step_started(step.kind).into()),
        Event::StepAbandoned { reason, .. } => {
            let reason = reason.as_deref().unwrap_or("it was interrupted");
            (Caution, format!("the step has no result, since {reason}"))
        }
        Event::SetupFinished { command, output, .. } => {
            command_result(&format!("`{}`", quote(command)), output)
        }
        Event::IterationStarted { iteration, protocol, .. }
            if !agent::capabilities(protocol).takes_model_and_mode =>
        {
            (Strong, format!("iteration {iteration}"))
        }
        Event::IterationStarted { iteration, model, .. } => {
            (Strong, format!("iteration {iteration}, with {model}"))
        }
        Event::AgentFinished(agent) => agent_finished(agent),
        Event::CostRecorded(cost) => {
            let mut spend = Spend::default();
            spend.add(cost.micro_usd, cost.is_inexact());
            (Plain, format!("cost {spend}"))
        }
        Event::WorkCommitted { diff, .. } if diff.files == 0 => {
            (Plain, "no file differs from the base".into())
        }
        Event::WorkCommitted { commit, diff, .. } => {
            (Plain, format!("committed {} (since the base: {diff})", commit.short()))
        }
        Event::ValidationFinished(validation) => validation_result(validation),
        Event::JudgeChanged(changes) => (
            Plain,
            format!(
                "the work changes the judge (the tests or how they are run): {}",
                super::quote_list(&changes.files)
            ),
        ),
        Event::ProofRecorded(proof) => match &proof.unchecked {
            Some(names) => (Caution, format!("no test checks {}", super::quote_list(names))),
            None => (Plain, "recorded what the tests show about the work".into()),
        },
        Event::ReviewerStarted { .. } => (Faint, "a second agent is reviewing the work…".into()),
        Event::ReviewerFinished(reviewer) => {
            (Plain, format!("the reviewer finished{}", duration_suffix(&reviewer.output)))
        }
        Event::IterationFinished { ruling, .. } => match ruling {
            Ruling::Pass { verdict } => (Good, format!("passed the gate: {verdict}")),
            Ruling::Retry { reason, .. } | Ruling::NeedsPerson { reason } => (Bad, quote(reason)),
            Ruling::Void => (Plain, "this iteration does not count".into()),
        },
        _ => return describe_worktree_event(event),
    })
}

fn describe_worktree_event(event: &Event) -> Option<(Tone, String)> {
    use Tone::{Caution, Faint, Plain};
    Some(match event {
        Event::WorktreeAssigned { path, branch } => {
            (Plain, format!("checked out {branch} in the worktree {}", path.display()))
        }
        Event::WorktreeRemoved { path, kept } => match kept.as_ref().and_then(|kept| kept.notice())
        {
            Some(notice) => (Caution, format!("removed the worktree {}. {notice}", path.display())),
            None => (Plain, format!("removed the worktree {}", path.display())),
        },
        Event::CommitFlagged { commit, .. } => (
            Caution,
            format!(
                "commit {} adds a secret or a huge file, so it needs approval to be merged or pushed",
                commit.short()
            ),
        ),
        Event::WorktreeKept { path, reason } => {
            (Caution, format!("kept the worktree {}: {}", path.display(), quote(reason)))
        }
        Event::WorkStranded { machine } => (
            Caution,
            format!(
                "continuing from the last commit, since the worktree on {machine} is out of reach"
            ),
        ),
        Event::WorkSalvaged { machine, commit: Some(commit) } => (
            Plain,
            format!(
                "{machine} is back, and saved its unfinished work as commit {}",
                commit.short()
            ),
        ),
        Event::WorkSalvaged { machine, commit: None } => {
            (Faint, format!("{machine} is back, and had no unfinished work to save"))
        }
        _ => return None,
    })
}

fn step_started(step: StepKind) -> &'static str {
    match step {
        StepKind::Setup => "setting up…",
        StepKind::Agent => "the agent is working…",
        StepKind::Validation => "validating…",
        StepKind::Holdout => "running the holdout…",
        StepKind::Reviewer => "the reviewer is reading…",
        StepKind::Planner => "the planner is reading…",
    }
}

fn run_started(run: &RunStarted) -> String {
    let settings = &run.settings;
    let agent = if agent::capabilities(&settings.protocol()).takes_model_and_mode {
        format!("{} ({}, {})", settings.agent, settings.model, settings.mode)
    } else {
        format!("the agent `{}`", settings.agent)
    };
    let place = match (&run.base, &run.folder) {
        (Some(base), _) => format!("from {}", base.short()),
        (None, folder) => format!("in place in {}", folder.clone().unwrap_or_default().display()),
    };
    let payer =
        run.account.as_ref().map(|account| format!(", paid by {account}")).unwrap_or_default();
    let note = if run.subscription { "; costs are estimates" } else { "" };
    let doing = match run.purpose {
        Purpose::Plan => "planning",
        Purpose::Repair => "repairing",
        Purpose::Review => "checking",
        _ => "working",
    };
    let sandbox = settings.sandbox.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
    format!("{doing} {place} with {agent}{sandbox}{payer}{note}")
}

fn agent_finished(agent: &AgentFinished) -> (Tone, String) {
    let (tone, how) = match agent.outcome {
        CallOutcome::Completed => (Tone::Plain, "finished"),
        CallOutcome::Failed | CallOutcome::Rejected => (Tone::Bad, "failed"),
        CallOutcome::TimedOut => (Tone::Bad, "ran out of time"),
        CallOutcome::Unavailable => (Tone::Bad, "could not work"),
        CallOutcome::Interrupted => (Tone::Caution, "was stopped"),
        CallOutcome::Limited => (Tone::Caution, "met a rate limit or an outage"),
        CallOutcome::Capped => {
            (Tone::Caution, "spent all of the budget that was reserved for the call")
        }
    };
    let answer = (agent.outcome == CallOutcome::Completed)
        .then(|| quote(&agent.answer))
        .filter(|answer| !answer.is_empty());
    let answer = answer.map(|answer| format!(": {answer}")).unwrap_or_default();
    let denied = match &*agent.denied_tools {
        [] => String::new(),
        tools => format!(" (denied: {})", tools.join(", ")),
    };
    (tone, format!("the agent {how}{}{denied}{answer}", duration_suffix(&agent.output)))
}

/// Describes the result of a validation. A result on old or broken code is not coloured, since a
/// failure is expected there.
fn validation_result(validation: &Validation) -> (Tone, String) {
    let what = match (validation.iteration, validation.kind) {
        (0, ValidationKind::Confirmation) => "a second validation, run alone,".into(),
        (_, kind @ (ValidationKind::Check | ValidationKind::BaseCheck)) => {
            format!("{kind} `{}`", quote(&validation.command))
        }
        (_, kind) => kind.to_string(),
    };
    let (tone, sentence) = result_with_census(&what, validation);
    if validation.iteration == 0 {
        (Tone::Plain, format!("on the base, {sentence}"))
    } else if matches!(
        validation.kind,
        ValidationKind::OldCode | ValidationKind::Mutant | ValidationKind::BaseCheck
    ) {
        (Tone::Faint, sentence)
    } else {
        (tone, sentence)
    }
}

/// Says how the validation called `what` ended, with its census unless it is a holdout.
pub(super) fn result_with_census(what: &str, validation: &Validation) -> (Tone, String) {
    let (tone, sentence) = command_result(what, &validation.output);
    let census = validation.census.as_ref().filter(|_| validation.kind != ValidationKind::Holdout);
    let census = census.map(|census| format!("; {census}")).unwrap_or_default();
    let reuse =
        validation.reused.map(|seq| format!(" (the result of event {seq}, on the same files)"));
    (tone, [sentence, census, reuse.unwrap_or_default()].concat())
}

/// Says whether the command called `what` passed, failed, or ended without a result.
fn command_result(what: &str, output: &Output) -> (Tone, String) {
    if output.ending.is_success() {
        (Tone::Good, format!("{what} passed{}", duration_suffix(output)))
    } else if !output.ending.ran_to_completion() {
        (
            Tone::Caution,
            format!("{what} gave no answer{}: it {}", duration_suffix(output), output.ending),
        )
    } else {
        (Tone::Bad, format!("{what} failed{}: it {}", duration_suffix(output), output.ending))
    }
}

/// Returns " after" and the step's duration, or an empty string if the duration is unknown.
pub(super) fn duration_suffix(output: &Output) -> String {
    output.duration_ms.map(|ms| format!(" after {}", format_duration(ms))).unwrap_or_default()
}
