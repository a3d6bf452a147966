use schemars::JsonSchema;
use serde::Deserialize;

use super::reply::Reply;
use super::view::TaskView;
use super::{Context, Verb};
use crate::domain::caller::Access;
use crate::domain::error::Result;

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Show {
    /// A task's id, or the start of it
    id: String,
}

impl Verb for Show {
    const ACCESS: Access = Access::Read;

    fn run(self, context: &mut Context) -> Result<Reply> {
        Ok(Reply::Shown(Box::new(TaskView::of(&mut context.workspace, &self.id)?)))
    }
}
