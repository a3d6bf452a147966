use schemars::JsonSchema;
use serde::Deserialize;

use super::flags::Which;
use super::reply::Reply;
use super::{Context, Verb};
use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::rules::shelf;

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Delete {
    #[command(flatten)]
    #[serde(flatten)]
    which: Which,
    /// Even if it is claimed, or other tasks wait for it
    #[arg(long)]
    force: bool,
}

impl Verb for Delete {
    const ACCESS: Access = Access::Write;

    fn run(self, context: &mut Context) -> Result<Reply> {
        let task = context.change(&self.which, |it, task| shelf::delete(it, task, self.force))?;
        context.changed(&task)
    }
}
