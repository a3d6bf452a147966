//! This module calls the planner during a goal's interview, and records its answer.

use std::collections::BTreeMap;

use crate::agent_call::{self, AgentCall};
use crate::domain::error::Result;
use crate::domain::limits;
use crate::domain::run::{CallOutcome, Purpose};
use crate::domain::task::{Failure, FailureClass};
use crate::domain::text::{Text, one_line};
use crate::engine::claim::session::ClaimSession;
use crate::formats::plan::PlannerAnswer;
use crate::gate::checkout::{Checkout, Pool};
use crate::projections::task::Task;
use crate::projections::work::Conclusion;
use crate::prompt::plan::{self, PlanPromptInput};
use crate::prompt::{self};
use crate::rules::interviews;
use crate::sandbox::WorkDir;
use crate::workspace::claim_writer::ClaimWriter;
use crate::workspace::recorder::Recorder;

/// Calls the planner once. It reads the code in a reviewer's checkout, so anything that it writes
/// there is thrown away.
pub fn call(session: &mut ClaimSession, task: &Task) -> Result<()> {
    let (run, schema) = (task.run()?, PlannerAnswer::schema());
    let capped = &interviews::of(task)?.capped;
    if capped.calls >= limits::CAPPED_CALLS {
        let reason = format!("the planner gave no answer: {}", capped.reason());
        return session
            .writer
            .conclude(Conclusion::Failed(Failure::new(FailureClass::Agent, reason)));
    }
    let resume = capped.conversation.as_deref();
    let prompt =
        prompt::with_resume_note(&prompt(&session.writer, task, &schema)?, resume.is_some());
    let (mut checkout, sandbox) = (None, session.sandbox(&run.settings)?);
    if let Some(base) = &run.base {
        let worktrees = session.worktrees_dir()?;
        let taken = Checkout::acquire(
            &mut session.writer,
            &sandbox,
            &worktrees,
            Pool::Reviewer,
            task.project()?,
        )?;
        sandbox.prepare(&checkout.insert(taken).work_dir, base, None, &[])?;
    }
    let in_place = WorkDir::in_place(run.folder.clone().unwrap_or_default());
    let call = AgentCall {
        step: &session.writer.new_step()?,
        role: Purpose::Plan,
        iteration: task.work.iteration(),
        prompt: &prompt,
        parts: None,
        files: &[],
        skills: &BTreeMap::new(),
        messages: 0,
        work_dir: checkout.as_ref().map_or(&in_place, |it| &it.work_dir),
        settings: &run.settings,
        model: &run.settings.model,
        disallowed_tools: None,
        resume,
        answer_schema: Some(&schema),
    };
    agent_call::call(&mut session.writer, &sandbox, &session.config.clone()?, &call).map(drop)
}

fn prompt(writer: &ClaimWriter, task: &Task, answer_schema: &str) -> Result<String> {
    let (interview, store) = (interviews::of(task)?, &writer.workspace.store);
    let questions = interview.questions.numbered().map(|(_, asked, answer)| {
        Ok((store.load(&asked.question)?, store.load(&answer.cloned())?))
    });
    Ok(plan::compile(&PlanPromptInput {
        title: &store.load(&task.spec.title)?,
        goal: &store.load(&task.spec.prompt)?,
        validate: store.load(&task.spec.options.validate)?.as_deref(),
        messages: &store.load(&task.work.messages)?,
        interview,
        questions: &questions.collect::<Result<Vec<_>>>()?,
        last_plan: store.load(&interview.proposal)?.as_deref(),
        remarks: &store.load(&interview.remarks)?,
        refused: store.load(&interview.refused)?.last(),
        answer_schema,
    }))
}

/// Parses the planner's answer and logs what follows from it.
pub fn record_answer(writer: &mut ClaimWriter, outcome: CallOutcome, answer: &Text) -> Result<()> {
    let text = writer.text(answer)?;
    let reply = match outcome {
        CallOutcome::Unavailable => {
            return writer.conclude(Conclusion::Unavailable(answer.clone()));
        }
        CallOutcome::Completed => PlannerAnswer::read(&text),
        _ => Err(format!("the planner failed: {}", one_line(&text, limits::REASON_BYTES))),
    };
    writer.decide(|decision, id| interviews::record_reply(decision, id, &reply))
}
