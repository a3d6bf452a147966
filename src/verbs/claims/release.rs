//! This module implements `release`, which ends a claim and returns its task to the queue.

use std::rc::Rc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::engine::branch::worktrees;
use crate::engine::claim::session::ClaimSession;
use crate::projections::task::Task;
use crate::rules::decision::Decision;
use crate::rules::leases::{self, ClaimProof};
use crate::verbs::flags::common::ClaimArgs;
use crate::verbs::outputs::ChangedTask;
use crate::verbs::{Context, Verb};
use crate::workspace::renewal::Renewal;

#[derive(clap::Args, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Release {
    #[command(flatten)]
    #[serde(flatten)]
    held: ClaimArgs,
}

impl Verb for Release {
    const ACCESS: Access = Access::Write;

    type Output = ChangedTask;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let proof = self.held.proof(context)?;
        let task = release_claim(context, self.held.which.name()?, &proof)?;
        context.changed(&task)
    }
}

/// Ends the caller's claim and returns the task to the queue.
pub fn release_claim(context: &mut Context, name: &str, proof: &ClaimProof) -> Result<Rc<Task>> {
    end_claim(context, name, proof, |_| Event::TaskReleased { unavailable: None, waits: None })
}

/// Saves any work in the claim's worktree to the task's branch, and then ends the claim with the
/// event that `ending` returns.
pub fn end_claim(
    context: &mut Context,
    name: &str,
    proof: &ClaimProof,
    ending: impl Fn(&Task) -> Event,
) -> Result<Rc<Task>> {
    let (task, token) =
        context.workspace.read(|state| leases::verify_holder(state, name, proof))?;
    context.charge_dead_reviewer(&task)?;
    if let Some(work_dir) = worktrees::of_manual_claim(&task) {
        let was_private = work_dir.uses_private_repo();
        let _renewal = Renewal::start(&context.workspace, &context.caller, &task.id, token);
        ClaimSession::new(context.claim_writer(&task, token)).save_and_clean_up_worktrees()?;
        // The holder's command may go on, and must not find itself in the user's repository.
        if was_private && work_dir.root.exists() {
            work_dir.use_private_repo()?;
        }
    }
    context.transact(|decision: &mut Decision| {
        let (task, _) =
            leases::verify_holder(&decision.state, task.id.as_str(), &ClaimProof::Token(token))?;
        decision.emit(&task.id, ending(&task));
        decision.task(&task.id)
    })
}
