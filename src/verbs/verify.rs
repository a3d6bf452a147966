use schemars::JsonSchema;
use serde::Deserialize;

use super::reply::Reply;
use super::{Context, Verb};
use crate::domain::error::Result;

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Verify {}

impl Verb for Verify {
    fn run(self, context: &mut Context) -> Result<Reply> {
        let audit = context.workspace.store.verify()?;
        if !context.workspace.has_log() {
            context.note(format!("there is no store in {} yet", context.workspace.dir.display()));
        }
        Ok(Reply::Verified(audit))
    }
}
