//! This module implements `done`, which submits a task's work to the gate.

use std::rc::Rc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::release;
use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::task::{Status, Verdict};
use crate::domain::text::Text;
use crate::engine::claim::session::ClaimSession;
use crate::engine::manual::{submission, submitted_tip};
use crate::projections::task::Task;
use crate::rules::leases::{self, ClaimProof};
use crate::rules::{claims, takeover, verdicts};
use crate::verbs::control::open;
use crate::verbs::flags::common::{self, ClaimArgs};
use crate::verbs::outputs::FinishedTask;
use crate::verbs::{Context, Verb};
use crate::workspace::locate;
use crate::workspace::renewal::Renewal;

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct Done {
    #[command(flatten)]
    #[serde(flatten)]
    held: ClaimArgs,
    /// Skip the gate for this reason, with the verdict `waived`; only a person may
    #[arg(long, value_name = "REASON")]
    waive: Option<String>,
}

impl Verb for Done {
    const ACCESS: Access = Access::Write;

    type Output = FinishedTask;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let (name, proof) = (self.held.which.name()?, self.held.proof(context)?);
        let task = match common::waiver(context, self.waive.as_deref())? {
            Some(reason) => waive(context, name, &proof, &reason)?,
            None if matches!(proof, ClaimProof::Name(_))
                && let Some(task) = with_work_by_hand(context, name)? =>
            {
                take_and_finish(context, &task)?
            }
            None => finish(context, name, &proof)?,
        };
        if let Some(tree) = task.work.worktrees.iter().find(|tree| tree.kept.is_none()) {
            let path = tree.path.display();
            context.note(format!(
                "you are in {path}; `nightsmith workers --cleanup` removes it later"
            ));
        }
        Ok(FinishedTask(context.view(&task)?))
    }
}

/// Ends a claimed task as done. If the task has checks, its work must pass the gate first.
pub fn finish(context: &mut Context, name: &str, proof: &ClaimProof) -> Result<Rc<Task>> {
    context.refuse_agent_landing(name, "finish")?;
    let task = context.transact(|decision| leases::finish_if_ungated(decision, name, proof))?;
    let Some(token) = task.token() else { return Ok(task) };
    let _renewal = Renewal::start(&context.workspace, &context.caller, &task.id, token);
    let mut session = ClaimSession::new(context.claim_writer(&task, token));
    submission::submit(&mut session, &locate::current_dir()?, context.notices)?;
    context.workspace.task(&task.id)
}

/// Returns the task `name` if nobody holds it, and the caller is a person who may have worked on it.
fn with_work_by_hand(context: &mut Context, name: &str) -> Result<Option<Rc<Task>>> {
    let task = context.workspace.find(name)?;
    let is_candidate = takeover::is_free_for_done(&task)
        && context.require_person("finish a task without a claim").is_ok()
        && (task.spec.base.is_none() && task.status != Status::Done
            || submitted_tip::has_work_to_check(&task)?);
    Ok(is_candidate.then_some(task))
}

/// Puts the work of a task that nobody holds through the gate. If it does not pass, the task is left
/// to wait for the person.
fn take_and_finish(context: &mut Context, before: &Task) -> Result<Rc<Task>> {
    let task = open::take(context, before)?;
    let (name, proof) = (task.id.as_str(), ClaimProof::Token(task.token().unwrap_or_default()));
    finish(context, name, &proof).or_else(|error| {
        let reason = |task: &Task| {
            let objection = before.note.clone().filter(|_| task.work.commit == before.work.commit);
            objection.unwrap_or("the work that was submitted by hand did not pass".into())
        };
        release::end_claim(context, name, &proof, |task| match &before.failure {
            _ if task.earlier_ending.is_some()
                || before.status == Status::Todo
                || before.is_asking() =>
            {
                Event::TaskReleased { unavailable: None, waits: None }
            }
            Some(failure) => Event::TaskFailed(failure.clone()),
            None => Event::ReviewRequested { reason: reason(task) },
        })?;
        Err(error.hint(format!("`nightsmith open {name}` puts you on its branch")))
    })
}

/// Ends a task as done with the verdict `waived`, without running the gate.
fn waive(context: &mut Context, name: &str, proof: &ClaimProof, reason: &Text) -> Result<Rc<Task>> {
    let task = context.workspace.find(name)?;
    if task.claim.is_none() && matches!(proof, ClaimProof::Name(_)) {
        context.charge_dead_reviewer(&task)?;
        return context.transact(|decision| verdicts::waive(decision, name, reason));
    }
    release::end_claim(context, name, proof, |task| {
        claims::resolved_event(task, Verdict::Waived, Some(reason.clone()))
    })
}
