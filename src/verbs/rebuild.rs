use schemars::JsonSchema;
use serde::Deserialize;

use super::reply::Reply;
use super::{Context, Verb};
use crate::domain::error::Result;

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rebuild {}

impl Verb for Rebuild {
    fn run(self, context: &mut Context) -> Result<Reply> {
        Ok(Reply::Rebuilt { events: context.workspace.rebuild(&context.caller)? })
    }
}
