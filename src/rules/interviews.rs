//! This module runs the interview that produces a goal's plan. The planner, which is an agent, asks
//! questions and proposes a plan. A person answers the questions and accepts the plan.

use super::decision::Decision;
use super::obstacle::Obstacle;
use super::{autopilot, lifecycle, plans};
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::domain::limits;
use crate::domain::plan::{Level, Question};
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

/// Records the answer to question `number`, or to the first open question if no number is given.
/// `words` is the number of a choice, or a free-form answer.
pub fn answer(
    decision: &mut Decision,
    task: &Task,
    number: Option<u32>,
    words: &str,
) -> Result<()> {
    let open = of(task)?.open_questions().find(|(it, _)| number.is_none_or(|number| number == *it));
    let which = number.map(|number| format!(" {number}")).unwrap_or_default();
    let (number, question) =
        open.ok_or_else(|| Error::refused(format!("{} has no open question{which}", task.id)))?;
    let answer = resolve_answer(question, words).map_err(Error::invalid)?;
    decision.emit(&task.id, Event::QuestionAnswered { number, answer });
    Ok(())
}

/// Returns the choice that `words` selects if it is a number, and otherwise `words` itself. A choice
/// that is itself a number is selected by that number, and never by its position.
pub fn resolve_answer(question: &Question, words: &str) -> Result<Text, String> {
    let words = words.trim();
    let Ok(number) = words.parse::<usize>() else { return Ok(words.into()) };
    let texts = || question.choices.iter().map(|it| it.inline().unwrap_or_default().trim());
    if texts().any(|text| text == words) {
        return Ok(words.into());
    }
    let numbered = number.checked_sub(1).and_then(|index| question.choices.get(index));
    let numbered = numbered.ok_or_else(|| {
        format!("the choices are 1 to {}; for another answer, use words", question.choices.len())
    })?;
    let meant = numbered.inline().unwrap_or_default().trim();
    let starts_with_it =
        |text: &&str| text.split(|c: char| !c.is_ascii_digit()).next() == Some(words);
    match texts().find(starts_with_it).filter(|text| *text != meant) {
        Some(other) => {
            Err(format!("{words} could mean {other:?} or {meant:?}; answer in those words"))
        }
        None => Ok(numbered.clone()),
    }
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
    for (asked, number) in reply.questions.iter().zip(1..) {
        let choices: Vec<_> = asked.choices.iter().map(Text::from).collect();
        let own = choices.first().cloned().filter(|_| interview.is_unattended);
        decision.emit(
            id,
            Event::QuestionAsked(Question { question: (&asked.question).into(), choices }),
        );
        let number = u32::try_from(interview.questions.len() + number).unwrap_or(u32::MAX);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_never_selects_a_choice_that_it_may_not_mean() {
        for (choices, words, expected) in [
            (["3", "5", "10"], "3", Some("3")),
            (["3", "5", "10"], "10", Some("10")),
            (["3", "5", "10"], "2", Some("5")),
            (["3 tries", "5 tries", "10 tries"], "3", None),
            (["1 try", "5 tries", "10 tries"], "1", Some("1 try")),
            (["red", "green", "blue"], " 3 ", Some("blue")),
            (["red", "green", "blue"], "4", None),
            (["red", "green", "blue"], "pink", Some("pink")),
        ] {
            let question =
                Question { question: "Which?".into(), choices: choices.map(Into::into).into() };
            assert_eq!(resolve_answer(&question, words).ok(), expected.map(Into::into), "{words}");
        }
    }
}
