//! This module implements `create`, which adds a card to the board.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::caller::Access;
use crate::domain::card::{self, Edit};
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::id::TaskId;
use crate::domain::input::Name;
use crate::domain::limits;
use crate::domain::task::{Options, Spec};
use crate::domain::text::headline;
use crate::engine::branch::project_settings;
use crate::engine::intake::project;
use crate::gate::detect_command;
use crate::rules::lifecycle::{self, NewTask};
use crate::rules::{settings, trust};
use crate::verbs::flags::card_fields::{self, CardFields};
use crate::verbs::flags::common;
use crate::verbs::outputs::ChangedTask;
use crate::verbs::work::submit;
use crate::verbs::{Context, Verb};

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct Create {
    /// A one-line title; piped standard input becomes the description
    #[arg(value_name = "TITLE")]
    #[serde(skip)]
    words: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    fields: CardFields,
    /// If no validation is given or configured, use the project's usual test command
    #[arg(long)]
    detect_validation: bool,
    /// The task's id; `next` takes the next of T001, T002, … [default: a random one]
    #[arg(long)]
    id: Option<TaskId>,
    /// An idempotency key: a repeated request with the same key creates nothing
    #[arg(long)]
    key: Option<Name>,
}

impl Verb for Create {
    const ACCESS: Access = Access::Submit;

    type Output = ChangedTask;

    fn run(mut self, context: &mut Context) -> Result<Self::Output> {
        self.fields.title =
            common::positional_or_flag("the title", self.words.take(), self.fields.title.take())?;
        let lists = self.fields.lists()?;
        self.fields.read_description(context, true)?;
        let edit = self.fields.edit(context)?;
        let config = context.workspace.config()?;
        let mut spec = self.default_spec(context, &edit, &config)?;
        edit.apply(&mut spec);
        spec.slug = spec.title.inline().and_then(card::slug);

        create(
            context,
            NewTask { id: self.id, spec, lists, approval: None },
            &config,
            self.key.as_ref(),
        )
    }
}

/// Records a new card, with a request for approval if the rules call for one.
pub fn create(
    context: &mut Context,
    task: NewTask,
    config: &Config,
    key: Option<&Name>,
) -> Result<ChangedTask> {
    // An untriaged card needs approval too, since `move` can send it to the gate, which runs its
    // commands.
    let Spec { options, project, base, .. } = &task.spec;
    let untrusted = || {
        let config = project_settings::at_base(config, project.as_ref(), base.as_ref())?;
        trust::required_approval(options, None, project.as_ref(), &config)
    };
    let untrusted = context.is_external().then(untrusted).transpose()?.flatten();
    let task = NewTask { approval: untrusted.or(task.approval), ..task };
    let mut tasks = [task.with_approval_rules(config)?];
    context.restrict_agent_tasks(&mut tasks, config)?;
    submit::note_if_key_used(context, key.map(|key| &*key.0))?;
    let task = context.transact(|decision| {
        let ids = lifecycle::submit(decision, &tasks, key.map(|key| &*key.0))?;
        decision.task(ids.first().ok_or_else(|| Error::refused("this key has been used"))?)
    })?;
    context.changed(&task)
}

impl Create {
    /// Returns the spec that a new card has before the flags are applied to it.
    fn default_spec(&self, context: &Context, edit: &Edit, config: &Config) -> Result<Spec> {
        let title = headline(
            self.fields.description.as_deref().unwrap_or_default(),
            limits::DERIVED_TITLE_CHARS,
        );
        if title.is_empty() && edit.title.is_none() {
            return Err(
                Error::invalid("the task has no title").hint("say in a line what is to be done")
            );
        }
        let here = edit.project.is_none().then(|| project::implicit(&context.here()?, config));
        let here = here.transpose()?.flatten();
        let base =
            here.as_ref().map(|found| card_fields::base(found, config)).transpose()?.flatten();
        let project = here.map(|found| found.project).or(edit.project.clone());
        let with_file = project.as_ref().filter(|it| project_settings::is_in(&it.folder()));
        let config = &project_settings::at_base(config, with_file, base.as_ref())?;
        let validate = settings::project_config(project.as_ref(), config).validate;
        let origin = if validate.is_some() { "from the project's settings" } else { "detected" };
        let detected = || {
            let project = project.as_ref().filter(|_| self.detect_validation)?;
            detect_command::test_command(&project.folder())
        };
        let validate = (validate.or_else(detected))
            .filter(|command| self.fields.validate.is_none() && !command.trim().is_empty());
        if let Some(command) = &validate {
            context.note(format!(
                "validating with `{command}` ({origin}; pass --validate '' for no validation)"
            ));
        }
        Ok(Spec {
            priority: config.task_defaults.priority.map(|word| word.0).unwrap_or_default(),
            project,
            base,
            options: Options { validate: validate.map(Into::into), ..Options::default() },
            ..Spec::new(title.into(), "".into(), context.caller.source)
        })
    }
}
