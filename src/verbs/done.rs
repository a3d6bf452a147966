use std::rc::Rc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::flags::{self, Held};
use super::reply::Reply;
use super::{Context, Verb, release};
use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::domain::task::Verdict;
use crate::domain::text::Text;
use crate::engine::submission;
use crate::engine::workshop::Workshop;
use crate::projections::task::Task;
use crate::rules::leases::{self, Proof};
use crate::rules::{claims, verdicts};
use crate::workspace::locate;
use crate::workspace::renewal::Renewal;

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct Done {
    #[command(flatten)]
    #[serde(flatten)]
    held: Held,
    /// Skip the gate, for this reason. For a person only; the verdict is `waived`
    #[arg(long, value_name = "REASON")]
    waive: Option<String>,
}

impl Verb for Done {
    const ACCESS: Access = Access::Write;

    fn run(self, context: &mut Context) -> Result<Reply> {
        let (name, proof) = (self.held.which.name()?, self.held.proof(context)?);
        let task = match flags::waiver(context, self.waive.as_deref())? {
            Some(reason) => waive(context, name, &proof, &reason)?,
            None => finish(context, name, &proof)?,
        };
        if let Some(tree) = task.work.worktrees.iter().find(|tree| tree.kept.is_none()) {
            let path = tree.path.display();
            context.note(format!(
                "you are in {path}; `nightsmith workers --cleanup` removes it later"
            ));
        }
        Ok(Reply::Finished(Box::new(context.view(&task)?)))
    }
}

pub fn finish(context: &mut Context, name: &str, proof: &Proof) -> Result<Rc<Task>> {
    let task = context.transact(|decision| leases::finish_if_ungated(decision, name, proof))?;
    let Some(token) = task.token() else { return Ok(task) };
    let _renewal = Renewal::start(&context.workspace, &context.caller, &task.id, token);
    let mut shop = Workshop::new(context.holder(&task, token));
    submission::submit(&mut shop, &locate::current_dir()?, context.notices)?;
    context.workspace.task(&task.id)
}

fn waive(context: &mut Context, name: &str, proof: &Proof, reason: &Text) -> Result<Rc<Task>> {
    let task = context.workspace.find(name)?;
    if task.claim.is_none() && matches!(proof, Proof::Name(_)) {
        context.charge_dead_reviewer(&task)?;
        return context.transact(|decision| verdicts::waive(decision, name, reason));
    }
    release::end_claim(context, name, proof, |task| {
        claims::resolved(task, Verdict::Waived, Some(reason.clone()))
    })
}
