use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::reply::Reply;
use super::{Context, Verb};
use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::engine::notice::Notice;

/// Notifications can be lost.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Events {
    /// Only those of the task with this id, or the start of it
    id: Option<String>,
    /// Go on printing events as they are written
    #[arg(short, long)]
    follow: bool,
}

impl Verb for Events {
    const ACCESS: Access = Access::Read;

    fn run(self, context: &mut Context) -> Result<Reply> {
        let Context { workspace, notices, .. } = context;
        let task = self.id.map(|id| workspace.find(&id)).transpose()?;
        let mut seq = 0;
        if let Some(task) = &task {
            for line in workspace.store.lines(&task.history)? {
                notices(Notice::Event(&line));
                seq = line.seq;
            }
        }
        while task.is_none() || self.follow {
            workspace.store.lines_after(seq, &mut |line| {
                let about = line.record.as_ref().and_then(|record| record.task.as_ref());
                if task.as_ref().is_none_or(|task| about == Some(&task.id)) {
                    notices(Notice::Event(&line));
                }
                seq = line.seq;
            })?;
            if !self.follow {
                break;
            }
            workspace.store.wait(seq, LONGEST_WAIT);
        }
        Ok(Reply::Streamed)
    }
}
