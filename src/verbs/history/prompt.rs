//! This module implements `prompt`, which prints the prompt of a past or the next iteration.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::engine::branch::project_settings;
use crate::engine::run::prompt_files::PromptFiles;
use crate::engine::run::prompt_inputs::PromptInputs;
use crate::projections::task::Task;
use crate::prompt::PromptPart;
use crate::rules::settings;
use crate::sandbox::WorkDir;
use crate::verbs::flags::common::TaskArg;
use crate::verbs::outputs::VerbOutput;
use crate::verbs::{Context, Verb};
use crate::workspace::Workspace;

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Prompt {
    #[command(flatten)]
    #[serde(flatten)]
    which: TaskArg,
    /// Print the prompt of this iteration [default: the latest]
    #[arg(long, value_name = "N")]
    iteration: Option<u32>,
    /// Print the prompt that the next iteration would get
    #[arg(long)]
    next: bool,
}

/// A `PromptView` is one iteration's prompt, with the source of each of its parts.
#[derive(Serialize, JsonSchema)]
pub struct PromptView {
    pub id: TaskId,
    pub iteration: u32,
    /// True if an agent received this prompt. False if it was compiled for this request.
    pub sent: bool,
    pub prompt: String,
    pub parts: Vec<PromptPart>,
}

impl Verb for Prompt {
    type Output = PromptView;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let workspace = &mut context.workspace;
        let (task, store) = (workspace.find(self.which.name()?)?, &workspace.store);
        if self.next && self.iteration.is_some() {
            return Err(Error::invalid("--next and --iteration exclude each other"));
        }
        let history = if self.next { Vec::new() } else { store.lines(&task.history)? };
        let sent = history.into_iter().rev().find_map(|line| match line.record?.event {
            Event::IterationStarted { iteration, prompt, parts, .. }
                if self.iteration.is_none_or(|it| it == iteration) =>
            {
                Some((iteration, prompt, parts))
            }
            _ => None,
        });
        Ok(match (sent, self.iteration) {
            (Some((iteration, prompt, parts)), _) => {
                let parts = parts.map(|parts| store.text(&parts)).transpose()?;
                let parts =
                    parts.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
                PromptView {
                    id: task.id.clone(),
                    iteration,
                    sent: true,
                    prompt: store.text(&prompt)?,
                    parts,
                }
            }
            (None, Some(number)) => {
                return Err(Error::refused(format!(
                    "{} has no prompt for iteration {number}",
                    task.id
                )));
            }
            (None, None) => next_prompt(workspace, &task)?,
        })
    }
}

/// Compiles the prompt that the task's next iteration would get, using the user's own checkout.
fn next_prompt(workspace: &mut Workspace, task: &Task) -> Result<PromptView> {
    let config = &project_settings::of_task(&workspace.config()?, task)?;
    let settings = &settings::resolve(&task.spec, None, config)?;
    let checkout =
        task.spec.project.as_ref().map(|project| WorkDir::checkout(project.root.clone(), project));
    let work_dir = &checkout.unwrap_or(WorkDir::in_place(".".into()));
    let files = &PromptFiles::of(workspace, task, "next", work_dir)?;
    let (prompt, _) = PromptInputs { task, settings, config, work_dir, failed_setup: None, files }
        .compile(workspace)?;
    Ok(PromptView {
        id: task.id.clone(),
        iteration: task.work.iteration(),
        sent: false,
        prompt: prompt.text,
        parts: prompt.parts,
    })
}

impl VerbOutput for PromptView {}
