//! This module implements `review`, which lists the tasks that wait for a person's decision. On a
//! terminal, `tui::review` then walks through them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::caller::Access;
use crate::domain::error::Result;
use crate::projections::task::Task;
use crate::verbs::flags::common::ProjectFilter;
use crate::verbs::history::report::{self, Selection};
use crate::verbs::outputs::VerbOutput;
use crate::verbs::views::task::TaskView;
use crate::verbs::{Context, Verb};
use crate::workspace::LogPoint;

/// The most tasks of each kind in one review.
const LIMIT: usize = 200;

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[command(
    after_help = "On a terminal this shows one task at a time. With --json, or in a pipe, it prints them all."
)]
pub struct Review {
    #[command(flatten)]
    #[serde(flatten)]
    projects: ProjectFilter,
    /// Include the tasks that failed since this time or event [default: 24h]
    #[arg(long, value_name = "TIME|SEQ")]
    since: Option<LogPoint>,
}

/// A `ReviewQueue` holds the tasks to review: questions and other decisions first, then the work that
/// is ready to merge, and then the failures.
#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
pub struct ReviewQueue(pub Vec<TaskView>);

impl Verb for Review {
    const ACCESS: Access = Access::Read;

    type Output = ReviewQueue;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        // As in `report`, the morning covers every project unless one is named.
        let scope = self
            .projects
            .is_given()
            .then(|| self.projects.scope(&context.workspace, context.caller.source));
        let scope = scope.transpose()?;
        let since = report::start(&context.workspace, self.since)?;
        let selection =
            Selection { since, limit: LIMIT, has_earlier_ready: true, has_earlier_failed: false };
        let sections = report::sections(context, &selection)?.tasks;
        let is_wanted = |task: &Task| {
            scope.as_ref().is_none_or(|scope| scope.contains(task)) && !task.is_rejected_by_person()
        };
        let mut queue = Vec::new();
        for view in [sections.needs_person, sections.ready_to_merge, sections.failed].concat() {
            let task = context.workspace.task(&view.id)?;
            if is_wanted(&task) {
                queue.push(TaskView { prompt: context.view(&task)?.prompt, ..view });
            }
        }
        Ok(ReviewQueue(queue))
    }
}

impl VerbOutput for ReviewQueue {
    fn tasks_mut(&mut self) -> &mut [TaskView] {
        &mut self.0
    }
}
