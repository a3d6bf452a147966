use schemars::JsonSchema;
use serde::Deserialize;

use super::reply::Reply;
use super::view::TaskView;
use super::{Context, Verb};
use crate::domain::caller::Access;
use crate::domain::error::{Error, Result};
use crate::domain::task::Status;
use crate::engine::dispatcher::{self, Orders};
use crate::engine::presence::Presence;
use crate::rules::decision::Decision;
use crate::rules::lifecycle;

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    /// A task's id, or the start of it
    id: String,
}

impl Verb for Cancel {
    const ACCESS: Access = Access::Write;

    /// Returns when the agent has stopped and its work is saved, with or without an engine.
    fn run(self, context: &mut Context) -> Result<Reply> {
        let Context { workspace, caller, .. } = context;
        let cancel = |decision: &mut Decision| {
            Ok((lifecycle::cancel(decision, &self.id)?, decision.state.seq))
        };
        let (id, after_seq) = workspace.transact(caller, cancel)?.answer;
        if !workspace.task(&id)?.has_ended() {
            let orders = Orders {
                slots: 1,
                mode: None,
                until_idle: true,
                only: Some(vec![id.clone()]),
                after_seq,
            };
            let presence = Presence::announce(workspace, false)?;
            dispatcher::run(workspace, caller, &|_| {}, &presence, orders, Vec::new())?;
        }
        let task = TaskView::of(workspace, id.as_str())?;
        if task.status != Status::Canceled {
            return Err(Error::refused(format!(
                "{id} was {} before it could be canceled",
                task.status
            )));
        }
        Ok(Reply::Changed(vec![task].into()))
    }
}
