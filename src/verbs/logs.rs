use schemars::JsonSchema;
use serde::Deserialize;

use super::flags::Which;
use super::reply::Reply;
use super::{Context, Shape, Verb, notes, shape};
use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::domain::input::Limit;
use crate::workspace::Point;

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Logs {
    #[command(flatten)]
    #[serde(flatten)]
    which: Which,
    /// The last this many [default: 50]
    #[arg(short, long)]
    n: Option<Limit>,
    /// As they were at this event or time
    #[arg(long, value_name = "SEQ|TIME")]
    at: Option<Point>,
}

impl Verb for Logs {
    const ACCESS: Access = Access::Read;
    const REPLY: Shape = shape::<Vec<notes::NoteView>>;

    fn run(self, context: &mut Context) -> Result<Reply> {
        context.workspace.rewind(self.at)?;
        let task = context.workspace.find(self.which.name()?)?;
        notes::latest(&context.workspace.store, &task, self.n.map_or(50, |count| count.0))
            .map(Reply::Notes)
    }
}
