//! `archive` and `unarchive`.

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
pub struct Archive {
    #[command(flatten)]
    #[serde(flatten)]
    which: Which,
}

impl Verb for Archive {
    const ACCESS: Access = Access::Write;

    fn run(self, context: &mut Context) -> Result<Reply> {
        let task =
            context.change(&self.which, |decision, task| shelf::archive(decision, task, true))?;
        context.changed(&task)
    }
}

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unarchive {
    #[command(flatten)]
    #[serde(flatten)]
    which: Which,
}

impl Verb for Unarchive {
    const ACCESS: Access = Access::Write;

    fn run(self, context: &mut Context) -> Result<Reply> {
        let task =
            context.change(&self.which, |decision, task| shelf::archive(decision, task, false))?;
        context.changed(&task)
    }
}
