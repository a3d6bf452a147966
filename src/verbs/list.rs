use std::rc::Rc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::reply::Reply;
use super::view::TaskView;
use super::{Context, Verb};
use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::domain::input::{Count, Word};
use crate::domain::task::{Column, Status};
use crate::projections::task::Task;

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct List {
    /// Only those with this status, such as todo, done or failed
    #[arg(long)]
    status: Option<Word<Status>>,
    /// Only those of the project with this name
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Canceled ones too
    #[arg(long)]
    all: bool,
    /// At most this many, oldest first
    #[arg(long, value_name = "N")]
    limit: Option<Count<{ u32::MAX }>>,
}

impl Verb for List {
    const ACCESS: Access = Access::Read;

    fn run(self, context: &mut Context) -> Result<Reply> {
        let limit = self.limit.map_or(usize::MAX, |count| count.0 as usize);
        let is_wanted = |task: &Rc<Task>| {
            let project = task.spec.project.as_ref().map(|project| &project.name);
            (self.all || self.status.is_some() || task.column() != Column::Removed)
                && (self.project.is_none() || project == self.project.as_ref())
        };
        let store = &mut context.workspace.store;
        let mut tasks: Vec<_> = store.read(|state| {
            Ok(match self.status {
                Some(status) => state.with_status(status.0).filter(is_wanted).take(limit).collect(),
                None => state.tasks().filter(is_wanted).collect(),
            })
        })?;
        tasks.sort_by_key(|task| task.seq);
        let views = tasks.iter().take(limit).map(|task| TaskView::brief(store, task));
        views.collect::<Result<_>>().map(Reply::Listed)
    }
}
