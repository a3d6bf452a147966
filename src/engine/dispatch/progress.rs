//! This module reports what the agents of running tasks are doing, for a command that waits for
//! its own tasks. An engine does not use it.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use crate::agent;
use crate::agent_call::LiveOutput;
use crate::domain::config::Price;
use crate::engine::notice::{Notice, Notices};
use crate::projections::task::Task;
use crate::sandbox::step::StepFiles;
use crate::workspace::Workspace;

/// A `ProgressReporter` follows the output of running agent calls and turns it into notices.
#[derive(Default)]
pub struct ProgressReporter {
    /// The output that is being followed, by step ID.
    followed: HashMap<String, LiveOutput>,
    prices: OnceCell<BTreeMap<String, Price>>,
}

impl ProgressReporter {
    /// Sends a notice for each of the latest activities of the agents of `tasks`.
    pub fn report(&mut self, workspace: &Workspace, tasks: &[Rc<Task>], notices: Notices) {
        let mut followed = HashMap::new();
        for task in tasks {
            let (Some(step), Some((_, run))) = (task.work.step(), &task.work.run) else { continue };
            if !step.kind.is_agent() {
                continue;
            }
            let protocol = run.settings.protocol();
            let prices = self.prices.get_or_init(|| workspace.config_or_default().prices);
            let new =
                || LiveOutput::new(&protocol, StepFiles::of(workspace, &step.id), prices.clone());
            let mut live = self.followed.remove(&step.id).unwrap_or_else(new);
            let mut activities: Vec<_> = live.read().iter().map(ToString::to_string).collect();
            // Plain output can be very long, and only its latest lines show what the agent is
            // doing.
            let max_shown = if agent::capabilities(&protocol).prints_events { 10 } else { 3 };
            activities.retain(|doing| !doing.is_empty());
            activities.drain(..activities.len().saturating_sub(max_shown));
            let mut spend = task.spend;
            if let Some(cost) = live.parser.cost() {
                // The call has not ended, so its cost is an estimate.
                spend.add(Some(cost), true);
            }
            for doing in &activities {
                notices(Notice::Activity { task: &task.id, doing, spend });
            }
            followed.insert(step.id.clone(), live);
        }
        self.followed = followed;
    }
}
