//! This module implements `choose`, with which a person takes another of a task's attempts.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::caller::Access;
use crate::domain::error::{OrLog, Result};
use crate::engine::branch::remote_sync;
use crate::engine::run::attempts::move_branch;
use crate::rules::{attempts, claims};
use crate::verbs::outputs::Tasks;
use crate::verbs::{Context, Verb};

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Choose {
    /// The task's id
    id: String,
    /// The attempt's number, as the receipt shows it
    #[arg(value_name = "N")]
    attempt: usize,
}

impl Verb for Choose {
    const ACCESS: Access = Access::Write;

    type Output = Tasks;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        context.require_person("choose an attempt")?;
        let workspace = &mut context.workspace;
        let task = workspace.find(&self.id)?;
        let attempt = workspace.read(|state| attempts::choosable(state, &task, self.attempt))?;
        if task.attempts.as_ref().is_some_and(|it| it.chosen.as_ref() != Some(&attempt.id)) {
            remote_sync::fetch_if_missing(workspace, &workspace.localized(attempt.clone()))?;
            let records = move_branch(workspace, &task, &attempt)?;
            context.transact(|decision| {
                attempts::choosable(&decision.state, &*decision.task(&task.id)?, self.attempt)?;
                attempts::adopt(decision, &task.id, &attempt, &records);
                let verdict = attempt.verdict.ok_or_else(|| attempt.missing_error("verdict"))?;
                let resolved = claims::resolved_event(&*decision.task(&task.id)?, verdict, None);
                Ok(decision.emit(&task.id, resolved))
            })?;
        }
        let task = context.workspace.task(&task.id)?;
        remote_sync::publish(&mut context.workspace, &task).or_log("push the task's branch");
        Ok(vec![context.view(&task)?].into())
    }
}
