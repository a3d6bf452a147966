use schemars::JsonSchema;
use serde::Deserialize;

use super::flags::Which;
use super::reply::{self, Reply};
use super::{Context, Verb};
use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::domain::task::{Kind, Status};
use crate::engine::policy;
use crate::rules::admission::{Admission, Taker};
use crate::rules::obstacle::Obstacle;
use crate::workspace::Point;

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Why {
    #[command(flatten)]
    #[serde(flatten)]
    which: Which,
    /// As it was at this event or time
    #[arg(long, value_name = "SEQ|TIME")]
    at: Option<Point>,
}

impl Verb for Why {
    const ACCESS: Access = Access::Read;

    fn run(self, context: &mut Context) -> Result<Reply> {
        context.workspace.rewind(self.at)?;
        let (policy, halt) = policy::survey(&context.workspace);
        let halt = halt.filter(|_| self.at.is_none());
        let engine = Taker::Engine(&policy, context.workspace.now());
        let merge = context.workspace.find(self.which.name()?)?.merge.clone();
        let deferral = merge
            .and_then(|it| it.deferral)
            .map(|it| context.workspace.store.text(&it.reason))
            .transpose()?;
        context.workspace.read(|state| {
            let task = state.find(self.which.name()?)?;
            let obstacle = |taker| Admission::new(state, taker).admit(&task).err();
            let (is_the_engines, id) = (
                task.queued_merge().is_some() || task.gathers() || task.interview.is_some(),
                task.id.clone(),
            );
            let for_anyone = obstacle(if is_the_engines { engine } else { Taker::Other });
            let is_claimable = for_anyone.is_none();
            let obstacle = for_anyone.or_else(|| obstacle(engine));
            let ready = is_claimable && !obstacle.as_ref().is_some_and(Obstacle::is_of_means);
            let reason = match &obstacle {
                None if let Some(halt) = &halt => {
                    format!("{id} is ready, and no engine will start it: {halt}.")
                }
                None if task.queued_merge().is_some() => {
                    format!("{id} is in the merge queue, and waits only for an engine.")
                }
                None if is_the_engines => format!("{id} is ready, and waits only for an engine."),
                None => format!("{id} is ready, and waits only for an engine or a claim."),
                Some(_) if ready && task.spec.kind == Some(Kind::Hitl) => {
                    format!("{id} is ready, and waits for a person to claim it.")
                }
                Some(Obstacle::MergeDeferred) => {
                    format!("{id} waits to be merged: {}.", deferral.as_deref().unwrap_or_default())
                }
                Some(Obstacle::Status(Status::Done)) if task.is_unmerged() => {
                    format!("{id} is done, and waits for `nightsmith merge {id}`.")
                }
                Some(obstacle) => {
                    let remedy = obstacle.remedy(&id).map(|remedy| format!("; {remedy}"));
                    format!("{id} {obstacle}{}.", remedy.unwrap_or_default())
                }
            };
            let waits_for = obstacle.as_ref().map(Obstacle::tasks).unwrap_or_default();
            Ok(Reply::Why(reply::Why { id, ready, reason, waits_for }))
        })
    }
}
