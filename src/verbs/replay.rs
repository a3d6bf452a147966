use schemars::JsonSchema;
use serde::Deserialize;

use super::flags::Which;
use super::reply::{Chapter, Reply, Story};
use super::{Context, Shape, Verb, shape};
use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::domain::event::Record;
use crate::workspace::Point;

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Replay {
    #[command(flatten)]
    #[serde(flatten)]
    which: Which,
    /// Only up to this event or time
    #[arg(long, value_name = "SEQ|TIME")]
    at: Option<Point>,
}

impl Verb for Replay {
    const ACCESS: Access = Access::Read;
    const REPLY: Shape = shape::<Story>;

    fn run(self, context: &mut Context) -> Result<Reply> {
        context.workspace.rewind(self.at)?;
        let task = context.workspace.find(self.which.name()?)?;
        let store = &context.workspace.store;
        let mut events = Vec::new();
        for Record { seq, time, actor, mut event, .. } in
            store.lines(&task.history)?.into_iter().filter_map(|line| line.record)
        {
            if context.caller.rights < Access::Person {
                event.hide_holdout();
            }
            store.load(event.texts_mut())?;
            events.push(Chapter { seq, ts: time, actor: actor.into(), event });
        }
        Ok(Reply::Story(Story { task: Box::new(context.view(&task)?), events }))
    }
}
