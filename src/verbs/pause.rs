//! `pause` and `unpause`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::flags::Which;
use super::reply::Reply;
use super::{Context, Verb};
use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::rules::shelf;

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pause {
    #[command(flatten)]
    #[serde(flatten)]
    which: Which,
}

impl Verb for Pause {
    const ACCESS: Access = Access::Write;

    fn run(self, context: &mut Context) -> Result<Reply> {
        let task =
            context.change(&self.which, |decision, task| shelf::pause(decision, task, true))?;
        context.changed(&task)
    }
}

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unpause {
    #[command(flatten)]
    #[serde(flatten)]
    which: Which,
}

impl Verb for Unpause {
    const ACCESS: Access = Access::Write;

    fn run(self, context: &mut Context) -> Result<Reply> {
        let task =
            context.change(&self.which, |decision, task| shelf::pause(decision, task, false))?;
        context.changed(&task)
    }
}
