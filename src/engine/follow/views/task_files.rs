//! This module writes `tasks/<state>/<id>.yaml` for each task that has started, in the folder for
//! its state.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use super::{HEADER, publish, remove_ours, status_word};
use crate::domain::error::{Error, IoContext, Result};
use crate::domain::event::{Event, Record};
use crate::domain::task::Status;
use crate::domain::text::Text;
use crate::os::disk::if_present;
use crate::projections::task::Task;
use crate::workspace::{self, Workspace};

const FOLDERS: [&str; 4] = ["active", "completed", "failed", "pending_approval"];

/// Removes all the files of this view.
pub fn forget(workspace: &Workspace) -> Result<()> {
    FOLDERS.iter().map(|folder| workspace.dir.join("tasks").join(folder)).try_for_each(|dir| {
        workspace::create_dir(&dir)?;
        remove_ours(&dir, |start| start.starts_with(HEADER))
    })
}

/// Writes the current state of each task that `records` concern. The result is correct however
/// often or late this runs.
pub fn follow(workspace: &mut Workspace, records: &[Record]) -> Result<()> {
    let last_seq = records.last().map_or(0, |record| record.seq);
    let changes = records.iter().filter(|record| !matches!(record.event, Event::TaskCreated(_)));
    let ids: BTreeSet<_> = changes.filter_map(|record| record.task.as_ref()).collect();
    let tasks: Vec<_> =
        workspace.read(|state| Ok(ids.iter().filter_map(|id| state.task(id)).collect()))?;
    let views = workspace.dir.join("tasks");
    // If a task has changed since this batch, the batch that contains that change writes it.
    for task in tasks.iter().filter(|task| task.history.last() <= Some(&last_seq)) {
        let (name, home) = (format!("{}.yaml", task.id), folder(task));
        if let Some(home) = home {
            let path = views.join(home).join(&name);
            publish(&path, [HEADER, &yaml(workspace, task)?].concat().as_bytes())?;
        }
        for old in FOLDERS.into_iter().filter(|folder| Some(*folder) != home) {
            let path = views.join(old).join(&name);
            if_present(fs::remove_file(&path)).cannot("remove", &path)?;
        }
    }
    Ok(())
}

/// Returns the name of the folder for the task's file, or `None` if the task has no file.
pub fn folder(task: &Task) -> Option<&'static str> {
    match task.status {
        _ if task.deleted || !task.spec.is_listed() => None,
        Status::Todo => None,
        Status::Canceled => Some("failed"),
        status => Some(status_word(status)),
    }
}

fn yaml(workspace: &Workspace, task: &Task) -> Result<String> {
    serde_saphyr::to_string(&fields(workspace, task)?)
        .map_err(|cause| Error::failed(cause.to_string()).about(&task.id))
}

/// Returns the task's fields in TaskSmith's format.
pub fn fields(workspace: &Workspace, task: &Task) -> Result<Value> {
    let (spec, work) = (&task.spec, &task.work);
    let text = |text: Option<&Text>| text.map(|text| workspace.store.text(text)).transpose();
    let settings = work.run.as_ref().map(|(_, run)| &run.settings);
    let params =
        text(spec.options.params.as_ref())?.and_then(|json| serde_json::from_str(&json).ok());
    let mut params: Value = params.unwrap_or_else(|| json!({}));
    if let Some(command) = text(spec.options.validate.as_ref())? {
        params["validation_command"] = command.into();
    }
    let rule = task.failure.as_ref().and_then(|failure| failure.rule);
    let mut view = json!({
        "id": task.id,
        "title": text(Some(&spec.title))?,
        "template": spec.options.skill(),
        "prompt": text(Some(&spec.prompt))?,
        "project": spec.project.as_ref().map(|project| &project.name),
        "params": params,
        "model": work.model.as_ref().or(spec.options.model.as_ref()),
        "priority": spec.priority,
        "max_iterations": settings.map(|settings| settings.max_iterations),
        "dag_id": spec.graph, "depends_on": (!task.depends_on.is_empty()).then_some(&task.depends_on),
        "status": status_word(task.status),
        "result": text(work.answer.as_ref())?,
        "error": text(task.failure.as_ref().map(|failure| &failure.reason))?,
        "iterations": work.iterations,
        "created_at": task.created,
        "started_at": task.started,
        "completed_at": task.ended,
        "diagnostics": {
            "total_cost_usd": task.spend.usd(),
            "iterations_used": work.iterations,
            "failure_class": task.failure.as_ref().map(|it| it.class.to_string().to_uppercase()),
            "contradiction_detected": work.failed_iterations.iter().any(|it| it.symptoms.contradiction),
            "ejected": rule.is_some(),
            "ejection_rule": rule,
            "ejection_iteration": rule.map(|_| work.iterations),
            "verdict": task.verdict,
            "branch": work.existing_branch(),
            "commit": work.commit,
        },
    });
    view.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    Ok(view)
}
