//! This module implements `submit`, which queues tasks from flags, a task file or a GitHub issue.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::caller::Access;
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::gate_settings::GateOptions;
use crate::domain::id::TaskId;
use crate::domain::input::{Name, Switch};
use crate::domain::skill;
use crate::domain::task::{Kind, Status};
use crate::engine::intake::drafts::Intake;
use crate::engine::machine::dispatchers;
use crate::formats::plugin_params::IssueName;
use crate::formats::task_file::{self, Draft};
use crate::rules::lifecycle::{self, NewTask};
use crate::verbs::flags::common;
use crate::verbs::flags::task_settings::TaskSettings;
use crate::verbs::outputs::Tasks;
use crate::verbs::views::task::TaskView;
use crate::verbs::{Context, Verb};

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Submit {
    /// What the agent is to do
    #[arg(value_name = "PROMPT")]
    #[serde(skip)]
    pub words: Option<String>,
    /// The instructions for the agent
    #[arg(short, long, allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// Read tasks from this YAML, JSON or Markdown file (- for standard input); flags override it
    #[arg(short, long)]
    pub file: Option<PathBuf>,
    /// A task or a graph, with the keys of a task file; the other fields override it
    #[arg(skip)]
    pub task: Option<Box<Draft>>,
    /// Take the prompt from this issue: 42, OWNER/REPO#42 or its URL
    #[arg(long, value_name = "ISSUE")]
    #[serde(skip)]
    pub from_github_issue: Option<IssueName>,
    /// A project's name, or a path [default: the current repository]
    #[arg(long)]
    pub project: Option<String>,
    /// The branch or commit to start from [default: the current branch]
    #[arg(long, value_name = "REF")]
    pub base: Option<Name>,
    /// Include the checkout's uncommitted changes
    #[arg(long)]
    pub include_dirty: bool,
    /// The task's id, or the graph's [default: a random one]
    #[arg(long)]
    pub id: Option<TaskId>,
    /// An idempotency key: a repeated request with the same key creates nothing
    #[arg(long)]
    pub key: Option<Name>,
    #[command(flatten)]
    #[serde(flatten)]
    pub settings: TaskSettings,
    #[command(flatten)]
    #[serde(flatten)]
    pub checks: GateOptions,
}

impl Verb for Submit {
    const ACCESS: Access = Access::Submit;

    type Output = Tasks;

    fn run(mut self, context: &mut Context) -> Result<Self::Output> {
        let is_blank = [&self.words, &self.prompt].iter().all(|it| it.is_none())
            && self.file.is_none()
            && self.from_github_issue.is_none()
            && self.settings.template.is_none();
        if is_blank && context.owns_stdin && io::stdin().is_terminal() {
            self.ask_for_missing(context)?;
        }
        let (tasks, key) = (self.tasks(context, &context.workspace.config())?, self.key());
        let ids = context.transact(|it| lifecycle::submit(it, &tasks, key))?;
        submitted_tasks(context, &ids)
    }
}

/// Returns the output for newly submitted tasks. A graph is always an array, even with one step.
pub fn submitted_tasks(context: &mut Context, ids: &[TaskId]) -> Result<Tasks> {
    let tasks = TaskView::all(&mut context.workspace, ids)?;
    note_if_waiting_for_engine(context, &tasks);
    let is_graph = tasks.iter().any(|task| task.graph.is_some());
    Ok(if is_graph { Tasks::Several(tasks) } else { tasks.into() })
}

/// Returns true, and tells the caller, if a request with this idempotency key was already handled.
pub fn note_if_key_used(context: &mut Context, key: Option<&str>) -> Result<bool> {
    let Some(key) = key else { return Ok(false) };
    let is_used = context.workspace.store.read(|state| Ok(state.keyed_request(key).is_some()))?;
    if is_used {
        context.note(format!("the key {key:?} has been used, so nothing new is created"));
    }
    Ok(is_used)
}

/// Tells the caller if one of these tasks waits for an engine and none is running.
pub fn note_if_waiting_for_engine(context: &Context, tasks: &[TaskView]) {
    let is_waiting =
        tasks.iter().any(|task| task.status == Status::Todo && task.kind == Some(Kind::Afk));
    if is_waiting {
        note_if_no_engine(context);
    }
}

/// Tells the caller if no engine is running.
pub fn note_if_no_engine(context: &Context) {
    if dispatchers::workers(&context.workspace).is_empty() {
        context.note("no engine is running; start one with `nightsmith run`");
    }
}

impl Submit {
    /// Asks on the terminal for the prompt, the skill, and any missing project or validation.
    fn ask_for_missing(&mut self, context: &Context) -> Result<()> {
        let is_not_empty =
            |it: &str| (!it.is_empty()).then_some(()).ok_or("the task has no prompt".into());
        self.prompt = Some(context.ask("What is the agent to do?", "", is_not_empty)?);
        let template =
            context.ask("With which skill?", skill::DEFAULT, |it| it.parse::<Name>().map(drop))?;
        let optional = |question| {
            context.ask(question, "", |_| Ok(())).map(|it| Some(it).filter(|it| !it.is_empty()))
        };
        if self.project.is_none() {
            self.project = optional("In which project? Enter takes this folder's.")?;
        }
        if self.settings.validate.is_none()
            && !self.settings.no_validate
            && skill::uses_project_validation(&skill::canonical_name(&template))
        {
            self.settings.validate =
                optional("Which command must pass? Enter takes the project's usual one.")?;
        }
        self.settings.template = Some(Name(template));
        Ok(())
    }

    pub fn key(&self) -> Option<&str> {
        self.key.as_ref().map(|key| key.0.as_str())
    }

    /// Builds the tasks that the request describes. Returns none if its idempotency key was already
    /// used, even if the file or the config has become invalid since.
    pub fn tasks(&self, context: &mut Context, config: &Result<Config>) -> Result<Vec<NewTask>> {
        if note_if_key_used(context, self.key())? {
            return Ok(Vec::new());
        }
        let drafts = match (&self.file, &self.task) {
            (Some(_), Some(_)) => {
                return Err(Error::invalid("`file` and `task` exclude each other"));
            }
            (Some(file), None) => task_file::parse(file, &common::read_file(context, file)?)?,
            (None, task) => task_file::expand(vec![task.as_deref().cloned().unwrap_or_default()])?,
        };
        let is_graph = drafts.iter().any(|draft| draft.dag_id.is_some());
        if is_graph && !self.settings.depends_on.is_empty() {
            return Err(Error::invalid("--depends-on would replace the graph's own edges")
                .hint("put `depends_on:` at the top of the file"));
        }
        if drafts.len() > 1 && self.id.is_some() && !is_graph {
            return Err(Error::invalid("--id names one task, and the file holds several"));
        }
        let mut drafts: Vec<_> =
            drafts.into_iter().map(|draft| self.apply_flags(draft)).collect::<Result<_>>()?;
        let config = config.as_ref().map_err(Clone::clone)?;
        let intake = Intake {
            workspace: &context.workspace.dir,
            config,
            source: context.caller.source,
            here: &context.here()?,
            may_work_here: !context.is_external(),
            notices: context.notices,
        };
        if let Some(name) = &self.from_github_issue {
            drafts.iter_mut().try_for_each(|draft| intake.add_issue(draft, name))?;
        }
        let mut tasks = intake.tasks(drafts).map_err(|error| match &self.file {
            Some(file) => error.about(file.display()),
            None => error,
        })?;
        context.restrict_agent_tasks(&mut tasks, config).map(|()| tasks)
    }

    /// Applies the flags to a draft, overriding the values from the task file.
    fn apply_flags(&self, draft: Draft) -> Result<Draft> {
        let mut draft = self.settings.apply(&self.checks, draft)?;
        draft.prompt =
            common::positional_or_flag("the prompt", self.words.clone(), self.prompt.clone())?
                .or(draft.prompt);
        draft.project = self.project.clone().or(draft.project);
        draft.base = self.base.clone().or(draft.base);
        draft.include_dirty = self.include_dirty.then_some(Switch(true)).or(draft.include_dirty);
        let id = if draft.dag_id.is_some() { &mut draft.dag_id } else { &mut draft.id };
        *id = self.id.clone().or(id.take());
        Ok(draft)
    }
}
