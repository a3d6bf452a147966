use schemars::JsonSchema;
use serde::Deserialize;
use strum::VariantArray;

use super::reply::{Overview, Reply};
use super::{Context, Verb, view};
use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::domain::task;
use crate::engine::{inbox, presence};

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {}

impl Verb for Status {
    const ACCESS: Access = Access::Read;

    fn run(self, context: &mut Context) -> Result<Reply> {
        let workspace = &mut context.workspace;
        let (totals, events) =
            workspace.store.read(|state| Ok((state.totals.clone(), state.seq)))?;
        let counts =
            task::Status::VARIANTS.iter().map(|status| (status.to_string(), totals.count(*status)));
        let (inbox, rejected) = inbox::counts(workspace);
        Ok(Reply::Status(Overview {
            workspace: workspace.dir.clone(),
            engines: presence::engines(workspace),
            tasks: counts.collect(),
            running: view::runners(workspace)?,
            inbox,
            rejected,
            events,
            cost_usd: totals.spend.usd(),
            spend: totals.spend,
        }))
    }
}
