//! This module handles the engine's claims: claiming a task, recording events as its holder, and
//! ending the claim. The `leases` module handles manual claims.

use super::admission::{Admission, Claimant};
use super::agents::Agent;
use super::decision::Decision;
use super::lifecycle;
use super::obstacle::Obstacle;
use super::policy::Policy;
use super::{autopilot, budgets, placement, plans};
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::event::{Cost, DispatcherId, Event};
use crate::domain::id::TaskId;
use crate::domain::limits;
use crate::domain::money::MicroUsd;
use crate::domain::run::{AfterStop, StepKind};
use crate::domain::task::Status;
use crate::domain::task::{Failure, FailureClass, Verdict};
use crate::domain::text::Text;
use crate::projections::task::Task;
use crate::projections::work::Conclusion;

/// Claims a task for a runner. The claim lasts as long as the runner lives. In a fleet it is a
/// lease, which the runner must renew.
pub fn claim(
    decision: &mut Decision,
    id: &TaskId,
    dispatcher: &DispatcherId,
    policy: &Policy,
) -> Result<()> {
    Admission::new(&decision.state, Claimant::Engine(policy, decision.context.now))
        .admit(&*decision.task(id)?)
        .map_err(|obstacle| Error::refused(format!("{id} cannot start: it {obstacle}")))?;
    emit_claim(decision, id, dispatcher, policy)
}

/// Asks the runner of an attempt to stop. An attempt that has none is claimed first, whatever would keep
/// it from starting, so that the work of its dead runner is saved.
pub fn claim_to_stop(
    decision: &mut Decision,
    id: &TaskId,
    dispatcher: &DispatcherId,
    policy: &Policy,
) -> Result<()> {
    let task = decision.task(id)?;
    if task.status == Status::Todo && task.work.needs_recovery() {
        emit_claim(decision, id, dispatcher, policy)?;
    }
    lifecycle::stop(decision, id, AfterStop::Queue)
}

fn emit_claim(
    decision: &mut Decision,
    id: &TaskId,
    dispatcher: &DispatcherId,
    policy: &Policy,
) -> Result<()> {
    let holder = decision.context.caller.actor.clone();
    let (dispatcher, machine) = (Some(dispatcher.clone()), take_over(decision, id)?);
    let expires_at =
        machine.as_ref().map(|_| decision.context.now.after(placement::lease_ms(&policy.config)));
    decision.emit(id, Event::TaskClaimed { holder, expires_at, dispatcher, machine });
    Ok(())
}

/// Prepares a task to be claimed on this machine, and returns the machine's name in a fleet. Work
/// that exists only on another machine is recorded as stranded there.
pub(super) fn take_over(decision: &mut Decision, id: &TaskId) -> Result<Option<String>> {
    let (task, own) = (decision.task(id)?, decision.context.machine.clone());
    let other = task.work.machine().filter(|other| own.as_ref().is_some_and(|own| own != *other));
    let Some(other) = other.filter(|_| task.work.is_bound_to_machine()) else { return Ok(own) };
    for step in task
        .work
        .steps
        .iter()
        .filter(|it| it.kind.is_agent() && !task.charged_steps.contains(&it.id))
    {
        // The assumed cost gets a step id of its own, so that the true cost is still accepted if
        // the other machine comes back.
        let reviewer = task.work.next_reviewer().filter(|_| step.kind == StepKind::Reviewer);
        let is_covered = reviewer.map_or(task.work.uses_subscription(), |settings| {
            task.work.has_subscription_for(&settings.protocol())
        });
        let cost = Cost {
            step: format!("{}-stranded", step.id),
            assumed_micro_usd: task.reservation(&step.id).map(|reserved| reserved.all),
            subscription: is_covered.then_some(true),
            ..Cost::default()
        };
        decision.emit(id, Event::CostRecorded(cost));
    }
    decision.emit(id, Event::WorkStranded { machine: other.clone() });
    Ok(own)
}

/// Records a `WorkSalvaged` event, unless the task no longer has stranded work on this machine.
pub fn record_recovery(decision: &mut Decision, id: &TaskId, event: &Event) -> Result<()> {
    if decision.task(id)?.work.stranded_on(decision.context.machine.as_ref()).is_some() {
        decision.emit(id, event.clone());
    }
    Ok(())
}

/// Records the events of the claim `token`, and returns true if that claim is still active. From a
/// claim that has ended, only costs, rate limits and usage are accepted.
pub fn record(decision: &mut Decision, id: &TaskId, token: u64, events: &[Event]) -> Result<bool> {
    let task = decision.task(id)?;
    let is_active = task.token() == Some(token);
    for event in events {
        let accepted = match event {
            Event::CostRecorded(cost) => !task.charged_steps.contains(&cost.step),
            Event::AgentLimited(_) | Event::UsageReported { .. } => true,
            _ => is_active,
        };
        if accepted {
            decision.emit(id, event.clone());
        }
    }
    Ok(is_active)
}

/// Reserves a budget for the agent call `step`, and returns the call's cap. If the agent is paused
/// or a budget is used up, returns a `Deferred` error that says what the task must wait for.
pub fn begin_call(
    decision: &mut Decision,
    id: &TaskId,
    step: &str,
    agent: &Agent,
    policy: &Policy,
) -> Result<Option<MicroUsd>> {
    let task = decision.task(id)?;
    let cap = match agent.hold(&decision.state, &policy.config, decision.context.now) {
        Some(hold) => Err(Obstacle::limited(hold, &policy.zone)),
        None => budgets::reserve(decision, &task, step, &agent.protocol, policy),
    };
    cap.map_err(|obstacle| Error {
        hint: obstacle.remedy(id),
        ..Error::new(ErrorKind::Deferred, format!("it {obstacle}"))
    })
}

/// Ends a run and its claim. Returns false if the claim had already ended.
pub fn conclude(
    decision: &mut Decision,
    id: &TaskId,
    token: u64,
    conclusion: &Conclusion,
) -> Result<bool> {
    let task = decision.task(id)?;
    let event = match conclusion.clone() {
        // A failed merge is deferred, and does not change the task's verdict.
        Conclusion::Failed(Failure { reason, .. }) if task.is_merging() => {
            Event::MergeDeferred { reason, situation: None }
        }
        // The message came after the runner had last looked. The task's next run passes it on.
        Conclusion::Done(_) | Conclusion::Review(_)
            if task.work.has_unheard_message() && task.stop != Some(AfterStop::Cancel) =>
        {
            Event::TaskReleased { unavailable: None, waits: None }
        }
        Conclusion::Done(verdict) => {
            resolved_event(&task, verdict, plans::waiver(&decision.state, &task))
        }
        _ if task.stop == Some(AfterStop::Cancel) => {
            Event::TaskCanceled { reason: None, cause: None }
        }
        Conclusion::Faulted(_) if task.token() != Some(token) => return Ok(false),
        Conclusion::Faulted(failure) => {
            return autopilot::add_fix_or_request_review(decision, &task, &failure).map(|()| true);
        }
        Conclusion::Review(reason) => Event::ReviewRequested { reason },
        Conclusion::Asked(question) => {
            let review = Event::ReviewRequested { reason: "the agent has a question".into() };
            return record(decision, id, token, &[Event::QuestionAsked(question), review]);
        }
        Conclusion::Failed(failure) => Event::TaskFailed(failure),
        Conclusion::Unavailable(reason) => {
            Event::TaskReleased { unavailable: Some(reason), waits: None }
        }
        Conclusion::Waiting(reason) => {
            Event::TaskReleased { unavailable: None, waits: Some(reason) }
        }
        Conclusion::Stopped => Event::TaskReleased { unavailable: None, waits: None },
    };
    record(decision, id, token, &[event])
}

/// Returns the event that marks a task done. If there is a waiver, given here or earlier, the
/// verdict is `Waived` regardless of `verdict`.
pub fn resolved_event(task: &Task, verdict: Verdict, waiver: Option<Text>) -> Event {
    let waiver = waiver.or(task.waiver.clone());
    let verdict = if waiver.is_some() { Verdict::Waived } else { verdict };
    Event::TaskResolved { verdict, commit: task.work.commit.clone(), waiver }
}

/// Ends the claim of a runner that has died, if the claim is still active. Fails the task if too
/// many of its runners have died in a row.
pub fn expire(decision: &mut Decision, id: &TaskId, token: u64) -> Result<()> {
    if decision.task(id)?.token() != Some(token) {
        return Ok(());
    }
    decision.emit(id, Event::ClaimExpired { token });
    let deaths = decision.task(id)?.work.runner_deaths;
    if deaths >= limits::RUNNER_DEATHS {
        let reason = format!("its runner died {deaths} times in a row");
        decision.emit(id, Event::TaskFailed(Failure::new(FailureClass::Infra, reason)));
    }
    Ok(())
}
