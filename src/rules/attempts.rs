//! This module starts a task's attempts, shares its budget among them, and makes the chosen one's work
//! the task's own.

use std::rc::Rc;

use super::admission::Admission;
use super::decision::Decision;
use super::obstacle::Obstacle;
use super::{budgets, lifecycle};
use crate::domain::attempts::AttemptAgent;
use crate::domain::card::{Edit, NoteKind};
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::event::{Event, Record};
use crate::domain::id::TaskId;
use crate::domain::money::MicroUsd;
use crate::domain::run::AfterStop;
use crate::domain::task::{Base, Kind, Options, Spec, Status};
use crate::domain::text::Text;
use crate::domain::time::{HOUR_MS, Time};
use crate::projections::state::State;
use crate::projections::task::Task;

/// How long finished work waits for an attempt that a limit or a budget holds up. Those may last for days.
const LONGEST_WAIT_MS: u64 = HOUR_MS;

/// A `Progress` says what must happen next to a task's pending attempts.
pub enum Progress {
    /// These attempts can be claimed.
    Start(Vec<TaskId>),
    /// Some attempts are running, and no other can start.
    Running,
    /// No attempt can go on until this obstacle is gone.
    Blocked(Obstacle),
    /// No attempt has ended, and none can go on, because its agent cannot be used for this reason.
    Unavailable(Text),
    /// An attempt has ended, and these others would wait for a person or for too long, each for its reason.
    Abandon(Vec<(TaskId, Text)>),
    Ended,
}

/// Creates the attempts of a task whose base is known. `attachments` are the events that attached its
/// files.
pub fn start(decision: &mut Decision, id: &TaskId, attachments: &[Event]) -> Result<()> {
    let task = decision.task(id)?;
    let first = task.attempts.as_ref().map_or(0, |it| it.all.len()) + 1;
    let mut attempts = Vec::new();
    for (number, agent) in (first..).zip(task.spec.options.attempts.iter().flatten()) {
        let named = format!("{id}-attempt-{number}").parse().ok();
        let named = named.filter(|it| decision.state.task(it).is_none());
        let attempt = named.unwrap_or_else(|| decision.new_id("attempt"));
        decision.emit(&attempt, Event::TaskCreated(Box::new(spec_of(&task, agent)?)));
        let messages = task.work.messages.iter().cloned();
        let messages = messages.map(|message| Event::NoteAdded { kind: NoteKind::Steer, message });
        for event in messages.chain(attachments.iter().cloned()) {
            decision.emit(&attempt, event);
        }
        attempts.push(attempt);
    }
    decision.emit(id, Event::AttemptsStarted { attempts });
    Ok(())
}

fn spec_of(task: &Task, agent: &AttemptAgent) -> Result<Spec> {
    let options = Options {
        attempts: None,
        needs: None,
        not_before: None,
        // An attempt has no budget of its own, but a share of the task's.
        max_micro_usd: Some(MicroUsd(0)),
        ..agent.over(task.spec.options.clone())
    };
    let base = Base {
        commit: Some(task.base_commit()?.clone()),
        ..task.spec.base.clone().unwrap_or_default()
    };
    Ok(Spec {
        attempt_of: Some(task.id.clone()),
        kind: Some(Kind::Afk),
        base: Some(base),
        options,
        slug: None,
        graph: None,
        level: None,
        ..task.spec.clone()
    })
}

/// Returns what must happen next to the task's pending attempts.
pub fn progress(state: &State, admission: &Admission, task: &Task) -> Progress {
    let attempts = task.pending_attempts().iter().filter_map(|id| state.task(id));
    let (ended, open): (Vec<_>, Vec<_>) = attempts.partition(|it| it.has_ended());
    let (mut ready, mut blocked, mut unavailable) = (Vec::new(), Vec::new(), Vec::new());
    for attempt in open.iter().filter(|it| it.claim.is_none()) {
        // An agent that could not be used is tried once under each claim of the task.
        let is_tried = task.token().is_some_and(|it| attempt.history.last() > Some(&it));
        match (
            attempt.note.clone().filter(|_| is_tried && attempt.lacks_agent),
            admission.admit(attempt),
        ) {
            (Some(reason), _) => unavailable.push((attempt.id.clone(), reason)),
            (None, Ok(())) => ready.push(attempt.id.clone()),
            (None, Err(obstacle)) => blocked.push((attempt.id.clone(), obstacle)),
        }
    }
    let results = ended.iter().filter(|it| matches!(it.status, Status::Done | Status::Review));
    let deadline = results.filter_map(|it| it.ended).min().map(|it| it.after(LONGEST_WAIT_MS));
    let has_result = deadline.is_some();
    let is_too_long = |it: &Obstacle| match it {
        Obstacle::Limited { until, .. } | Obstacle::Budget { until: Some(until), .. } => {
            deadline.is_some_and(|deadline| Time::from(until.timestamp()) > deadline)
        }
        _ => false,
    };
    let passing = blocked.iter().find(|(_, it)| it.passes_by_itself() && !is_too_long(it));
    match (passing, blocked.first(), unavailable.first()) {
        _ if !ready.is_empty() => Progress::Start(ready),
        _ if open.iter().any(|it| it.claim.is_some()) => Progress::Running,
        (Some((_, obstacle)), ..) => Progress::Blocked(obstacle.clone()),
        (None, None, None) => Progress::Ended,
        (None, Some((_, obstacle)), _) if !has_result => Progress::Blocked(obstacle.clone()),
        (None, None, Some((_, reason))) if !has_result => Progress::Unavailable(reason.clone()),
        _ => {
            let blocked = blocked.into_iter().map(|(id, it)| (id, format!("it {it}").into()));
            Progress::Abandon(blocked.chain(unavailable).collect())
        }
    }
}

/// Returns the most that an attempt's next call may spend: an equal share of what is left of its task's
/// budget and not reserved. Returns `None` if no such budget limits `attempt`.
pub fn budget_share(
    state: &State,
    attempt: &Task,
    config: &Config,
) -> Result<Option<MicroUsd>, Obstacle> {
    let Some(task) = state.attempted(attempt) else { return Ok(None) };
    let Some(mut left) = budgets::own_remaining(&task, config)? else { return Ok(None) };
    let mut sharing = 1;
    for other in state.attempts(&task).iter().filter(|it| it.id != attempt.id) {
        left = left - other.reserved(Time(0)).all;
        sharing += u64::from(other.claim.is_some() && other.reservations.is_empty());
    }
    let reserved =
        || Obstacle::Awaited("the other attempts, which have reserved the budget".into());
    (left.0 > 0).then(|| Some(MicroUsd(left.0.div_ceil(sharing)))).ok_or_else(reserved)
}

/// Returns the attempts that are running, or whose dead runner has left work to save.
pub fn unsettled(state: &State, task: &Task) -> Vec<Rc<Task>> {
    let is_unsettled =
        |it: &Rc<Task>| it.claim.is_some() || !it.has_ended() && it.work.needs_recovery();
    state.attempts(task).into_iter().filter(is_unsettled).collect()
}

/// Makes the work of `attempt` the task's own, by repeating those of its `records` that describe the
/// work. The task's branch must be at the attempt's commit.
pub fn adopt(decision: &mut Decision, id: &TaskId, attempt: &Task, records: &[Record]) {
    let copies: Vec<_> = records.iter().filter_map(copy_for_task).collect();
    let branch = attempt.work.commit.as_ref().map(|_| id.branch());
    let repeated = copies.len() as u64;
    decision.emit(id, Event::AttemptChosen { attempt: attempt.id.clone(), branch, repeated });
    for event in copies {
        decision.emit(id, event);
    }
    // Any later iteration is made by the agent that knows the work.
    let Options { agent, agent_command, model, .. } = attempt.spec.options.clone();
    let options = Options { agent, agent_command, model, ..Options::default() };
    let own = decision.state.task(id).map(|task| task.spec.options.clone()).unwrap_or_default();
    if options.clone().over(own.clone()) != own {
        let edit = Edit { options: Some(Box::new(options)), ..Edit::default() };
        decision.emit(id, Event::TaskEdited(Box::new(edit)));
    }
}

fn copy_for_task(record: &Record) -> Option<Event> {
    let mut event = record.event.clone();
    match &mut event {
        // A repeated result must not make the original look more recent than it is.
        Event::ValidationFinished(validation) => validation.fingerprint = None,
        Event::RunStarted(_)
        | Event::IterationStarted { .. }
        | Event::AgentSteered { .. }
        | Event::AgentFinished(_)
        | Event::WorkCommitted { .. }
        | Event::CommitFlagged { .. }
        | Event::JudgeChanged(_)
        | Event::ProofRecorded(_)
        | Event::ReviewerStarted { .. }
        | Event::ReviewerFinished(_)
        | Event::IterationFinished { .. } => {}
        _ => return None,
    }
    Some(event)
}

/// Returns the attempt with this number, if a person may make its work the task's.
pub fn choosable(state: &State, task: &Task, number: usize) -> Result<Rc<Task>> {
    let id = &task.id;
    let refused = |message: String| Err(Error::refused(message));
    let Some(attempts) = task.attempts.as_ref().filter(|it| !it.results.is_empty()) else {
        return refused(format!("{id} has no attempts that have been compared"));
    };
    let wanted = attempts.current().iter().find(|it| attempts.number(it) == number);
    let Some(attempt) = wanted.and_then(|id| state.task(id)) else {
        let error = Error::not_found(format!("{id} has no attempt {number}"));
        return Err(error.hint(format!("`nightsmith receipt {id}` lists its attempts")));
    };
    let chosen = attempts.chosen.as_ref().and_then(|id| state.task(id));
    if attempt.status != Status::Done {
        refused(format!("attempt {number} of {id} did not pass the gate"))
    } else if !task.has_ended() || task.claim.is_some() || task.merge.is_some() {
        refused(format!("{id} is being worked on or merged"))
    } else if task.work.merged || task.pull.is_some() {
        refused(format!("the work of {id} is merged or has a pull request already"))
    } else if chosen.is_none_or(|it| it.work.commit != task.work.commit) {
        refused(format!("{id} has had more work since its attempts, which would be lost"))
    } else if attempt.work.heard_messages < task.work.messages.len() {
        refused(format!("attempt {number} ended before your last message to {id}"))
    } else if let Some(next) =
        task.dependents.iter().find(|it| state.task(it).is_some_and(|it| it.work.base.is_some()))
    {
        refused(format!("{next} is built on the current work of {id}"))
    } else {
        Ok(attempt)
    }
}

/// Passes on to a task's attempts what a record about the task means for them.
pub fn pass_on(decision: &mut Decision, task: &Task, record: &Event) -> Result<()> {
    for attempt in decision.state.attempts(task).iter().filter(|it| !it.has_ended()) {
        let is_pending = task.pending_attempts().contains(&attempt.id);
        match record {
            Event::NoteAdded { kind: NoteKind::Steer, .. } if is_pending => {
                decision.emit(&attempt.id, record.clone());
            }
            Event::TaskRetried { message: Some(message), .. } if is_pending => {
                let message = message.clone();
                decision.emit(&attempt.id, Event::NoteAdded { kind: NoteKind::Steer, message });
            }
            _ if task.stop.is_some() || task.has_ended() || !is_pending => {
                lifecycle::stop(decision, &attempt.id, AfterStop::Queue)?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Refuses an event that would treat an attempt as a task in its own right.
pub fn check_event(task: &Task, event: &Event) -> Result<()> {
    let is_request = matches!(
        event,
        Event::MergeRequested { .. }
            | Event::PullRequested { .. }
            | Event::TaskRetried { .. }
            | Event::TaskEdited(_)
            | Event::TaskPaused {}
            | Event::TaskArchived {}
            | Event::TaskDeleted {}
            | Event::EdgeAdded { .. }
            | Event::QuestionAnswered { .. }
            | Event::PlanRequested { .. }
            | Event::TaskClaimed { dispatcher: None, .. }
            | Event::TaskResolved { waiver: Some(_), .. }
    );
    if is_request { check_is_own_task(task) } else { Ok(()) }
}

/// Fails if `task` is an attempt at another task.
pub fn check_is_own_task(task: &Task) -> Result<()> {
    let Some(own) = &task.spec.attempt_of else { return Ok(()) };
    let error = Error::refused(format!("{} is only an attempt at {own}", task.id));
    Err(error.hint(format!("name {own}; `nightsmith choose {own} N` takes an attempt's work")))
}
