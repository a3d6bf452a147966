//! This module runs the interview that produces a goal's plan. The planner, which is an agent, asks
//! questions and proposes a plan. A person answers the questions and accepts the plan.

use super::decision::Decision;
use super::obstacle::Obstacle;
use super::{autopilot, lifecycle, plans};
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::domain::limits;
use crate::domain::plan::Level;
use crate::domain::question::Question;
use crate::domain::run::AfterStop;
use crate::domain::task::{Failure, FailureClass, Status};
use crate::domain::text::Text;
use crate::formats::plan::{PlanFile, PlannerAnswer};
use crate::projections::interview::Interview;
use crate::projections::task::Task;

/// Starts an interview for a task, or resumes the one that it has. If `unattended` is true, the
/// planner answers its own questions and its plan is accepted automatically.
pub fn request(
    decision: &mut Decision,
    task: &Task,
    unattended: bool,
    remark: Option<&Text>,
) -> Result<()> {
    let refused = |cause: &str| Error::refused(format!("{} {cause}", task.id));
    match &task.interview {
        Some(_) if task.status == Status::Failed => lifecycle::reopen(decision, &task.id)?,
        _ if task.has_ended() => {
            return Err(refused(&format!("is {}", task.status.describe()))
                .hint(format!("`nightsmith retry {}` reopens it", task.id)));
        }
        None if task.spec.level.is_some() => return Err(refused("is itself a part of a plan")),
        None if !decision.state.live_parts(task, Level::Milestone).is_empty() => {
            return Err(refused("has a plan").hint(
                "`nightsmith add-milestone`, `add-slice` and `add-feature` add to it, and `cancel` drops a part",
            ));
        }
        None if task.claim.is_some()
            || task.work.needs_recovery()
            || task.work.current.is_some() =>
        {
            return Err(refused("is already being worked on without a plan")
                .hint("wait for that work to end, or cancel and retry it"));
        }
        _ => {}
    }
    let is_unchanged = task
        .interview
        .as_ref()
        .is_some_and(|it| it.is_unattended == unattended && !it.is_suspended);
    if remark.is_some() || !is_unchanged {
        decision.emit(&task.id, Event::PlanRequested { unattended, remark: remark.cloned() });
    }
    Ok(())
}

/// Returns the task's interview, or an error if none is under way.
pub fn of(task: &Task) -> Result<&Interview> {
    let none = || Error::refused(format!("{} has no interview under way", task.id));
    task.interview
        .as_deref()
        .ok_or_else(|| none().hint(format!("`nightsmith plan {}` begins one", task.id)))
}

/// Accepts a proposed plan, unless the proposal has changed since the person saw it. `proposal` is
/// the text that the person saw, and `plan` is that text parsed.
pub fn accept(
    decision: &mut Decision,
    task: &Task,
    proposal: &Text,
    plan: &PlanFile,
) -> Result<()> {
    let interview = of(task)?;
    if !interview.awaits_consent || interview.proposal.as_ref() != Some(proposal) {
        return Err(Error::refused(format!(
            "that plan is no longer the one proposed for {}",
            task.id
        )));
    }
    store_plan(decision, task, plan)
}

/// Stores a plan, and ends the task's interview if it has one.
pub fn store_plan(decision: &mut Decision, task: &Task, plan: &PlanFile) -> Result<()> {
    if task.interview.is_some() && task.status == Status::Failed {
        lifecycle::reopen(decision, &task.id)?;
    }
    plans::store(decision, &task.id, plan)?;
    if task.interview.is_some() {
        decision.emit(&task.id, Event::PlanAccepted {});
    }
    Ok(())
}

/// Abandons the task's interview. This also turns autopilot off, because there is no plan for it to
/// follow.
pub fn discard(decision: &mut Decision, task: &Task) -> Result<()> {
    of(task)?;
    if task.claim.is_none() && task.work.needs_recovery() {
        return Err(Error::refused(format!("{} {}", task.id, Obstacle::NeedsRecovery))
            .hint(format!("`nightsmith plan {}` saves that work", task.id)));
    }
    autopilot::set(decision, task, false)?;
    lifecycle::stop(decision, &task.id, AfterStop::Queue)?;
    decision.emit(&task.id, Event::PlanDiscarded {});
    Ok(())
}

/// Records the questions or the plan in the planner's reply. If `reply` is an error, it says why
/// the planner's answer was unusable.
pub fn record_reply(
    decision: &mut Decision,
    id: &TaskId,
    reply: &Result<PlannerAnswer, String>,
) -> Result<()> {
    let task = decision.task(id)?;
    let Some(interview) = task.interview.as_deref().filter(|it| it.reply.is_some()) else {
        return Ok(());
    };
    let reply = match reply {
        Ok(reply) if reply.plan.is_none() && interview.rounds >= limits::QUESTION_ROUNDS => {
            return reject_reply(
                decision,
                &task,
                "it has more questions, and no more may be asked",
            );
        }
        Ok(reply) => reply,
        Err(cause) => return reject_reply(decision, &task, cause),
    };
    for (asked, number) in reply.questions.iter().zip(interview.questions.next_number()..) {
        let choices: Vec<_> = asked.choices.iter().map(Text::from).collect();
        let own = choices.first().cloned().filter(|_| interview.is_unattended);
        decision.emit(
            id,
            Event::QuestionAsked(Question { question: (&asked.question).into(), choices }),
        );
        if let Some(answer) = own {
            decision.emit(id, Event::QuestionAnswered { number, answer });
        }
    }
    // A plan that comes with questions for a person is ignored, because it cannot reflect the
    // answers.
    let Some(plan) =
        reply.plan.as_ref().filter(|_| interview.is_unattended || reply.questions.is_empty())
    else {
        return Ok(());
    };
    decision.emit(id, Event::PlanProposed { plan: plan.to_json().into() });
    if interview.is_unattended { store_plan(decision, &task, plan) } else { Ok(()) }
}

/// Records that the planner's answer was unusable, and fails the task after too many such answers.
fn reject_reply(decision: &mut Decision, task: &Task, cause: &str) -> Result<()> {
    decision.emit(&task.id, Event::PlanRefused { reason: cause.into() });
    let refusals = of(task)?.refused.len() + 1;
    if refusals > limits::PLAN_CORRECTIONS as usize {
        let reason = format!("the planner gave no usable plan in {refusals} tries: {cause}");
        decision.emit(&task.id, Event::TaskFailed(Failure::new(FailureClass::Agent, reason)));
    }
    Ok(())
}
