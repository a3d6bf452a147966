use schemars::JsonSchema;
use serde::Deserialize;

use super::reply::{Named, Reply};
use super::{Context, Shape, Verb, shape};
use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::workspace::Point;

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NextId {
    /// As it was at this event or time
    #[arg(long, value_name = "SEQ|TIME")]
    at: Option<Point>,
}

impl Verb for NextId {
    const ACCESS: Access = Access::Read;
    const REPLY: Shape = shape::<Named>;

    fn run(self, context: &mut Context) -> Result<Reply> {
        context.workspace.rewind(self.at)?;
        context.workspace.read(|state| Ok(Reply::NextId(Named { id: state.totals.next_id() })))
    }
}
