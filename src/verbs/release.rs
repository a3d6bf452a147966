use std::rc::Rc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::flags::Held;
use super::reply::Reply;
use super::{Context, Verb};
use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::engine::workshop::Workshop;
use crate::projections::task::Task;
use crate::rules::decision::Decision;
use crate::rules::leases::{self, Proof};
use crate::workspace::renewal::Renewal;

#[derive(clap::Args, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Release {
    #[command(flatten)]
    #[serde(flatten)]
    held: Held,
}

impl Verb for Release {
    const ACCESS: Access = Access::Write;

    fn run(self, context: &mut Context) -> Result<Reply> {
        let proof = self.held.proof(context)?;
        let task = give_back(context, self.held.which.name()?, &proof)?;
        context.changed(&task)
    }
}

pub fn give_back(context: &mut Context, name: &str, proof: &Proof) -> Result<Rc<Task>> {
    end_claim(context, name, proof, |_| Event::TaskReleased { unavailable: None, waits: None })
}

/// Ends the caller's claim with an event, after any work in its worktree is on the task's branch.
pub fn end_claim(
    context: &mut Context,
    name: &str,
    proof: &Proof,
    ending: impl Fn(&Task) -> Event,
) -> Result<Rc<Task>> {
    let (task, token) = context.workspace.read(|state| leases::held(state, name, proof))?;
    context.charge_dead_reviewer(&task)?;
    if task.lent_worktree().is_some() {
        let _renewal = Renewal::start(&context.workspace, &context.caller, &task.id, token);
        Workshop::new(context.holder(&task, token)).clear_worktrees()?;
    }
    context.transact(|decision: &mut Decision| {
        let (task, _) = leases::held(&decision.state, task.id.as_str(), &Proof::Token(token))?;
        decision.emit(&task.id, ending(&task));
        decision.task(&task.id)
    })
}
