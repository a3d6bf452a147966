//! This module implements `autopilot` and `activate-slice`, which start the work on a whole plan or
//! on one slice.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::caller::Access;
use crate::domain::card::Edit;
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::input::Switch;
use crate::gate::detect_command;
use crate::projections::task::Task;
use crate::rules::decision::Decision;
use crate::rules::{autopilot, plans};
use crate::verbs::flags::common::{self, TaskArg};
use crate::verbs::outputs::ChangedTask;
use crate::verbs::work::submit;
use crate::verbs::{Context, Verb};

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Autopilot {
    #[command(flatten)]
    #[serde(flatten)]
    which: TaskArg,
    /// on or off, which may also come before the id
    #[arg(value_name = "on|off")]
    #[serde(skip)]
    word: Option<String>,
    /// Whether autopilot is on
    #[arg(long, value_name = "on|off", hide_short_help = true)]
    enabled: Option<Switch>,
    /// Do not use the project's usual test command for a goal that has no validation
    #[arg(long)]
    no_validate: bool,
}

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ActivateSlice {
    #[command(flatten)]
    #[serde(flatten)]
    which: TaskArg,
    /// The slice to activate, if ID names its goal
    #[arg(long, value_name = "ID")]
    slice: Option<String>,
    /// Queue the slice's features too; if false, queue each with `edit --kind` [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    triage: Option<Switch>,
    /// Do not use the project's usual test command for a goal that has no validation
    #[arg(long)]
    no_validate: bool,
}

impl Verb for Autopilot {
    const ACCESS: Access = Access::Write;

    type Output = ChangedTask;

    fn run(mut self, context: &mut Context) -> Result<Self::Output> {
        let is_switch =
            |word: &Option<String>| word.as_ref().is_some_and(|it| it.parse::<Switch>().is_ok());
        if is_switch(&self.which.id) && !is_switch(&self.word) && self.enabled.is_none() {
            std::mem::swap(&mut self.which.id, &mut self.word);
        }
        let word = self.word.map(|word| word.parse()).transpose().map_err(Error::invalid)?;
        let on = common::positional_or_flag("on or off", word, self.enabled)?
            .ok_or_else(|| Error::invalid("say `on` or `off`"))?
            .0;
        let goal = context.workspace.find(self.which.name()?)?;
        if on {
            context.refuse_agent_landing(goal.id.as_str(), "start")?;
        }
        let validation =
            (on && !self.no_validate).then(|| usual_validation(context, &goal)).flatten();
        let goal = context.change(self.which.name()?, |decision, goal| {
            validate_with(decision, goal, validation.as_deref());
            autopilot::set(decision, &*decision.task(&goal.id)?, on)
        })?;
        if on {
            submit::note_if_no_engine(context);
        }
        context.changed(&goal)
    }
}

impl Verb for ActivateSlice {
    const ACCESS: Access = Access::Write;

    type Output = ChangedTask;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let name = self.slice.as_deref().map_or_else(|| self.which.name(), Ok)?;
        context.refuse_agent_landing(name, "start")?;
        let goal = context.workspace.read(|state| Ok(state.goal(&*state.find(name)?)))?;
        let validation = goal
            .as_ref()
            .filter(|_| !self.no_validate)
            .and_then(|goal| usual_validation(context, goal));
        let slice = context.transact(|decision| {
            let slice = self.which.part(decision, self.slice.as_deref())?;
            if let Some(goal) = &goal {
                validate_with(decision, goal, validation.as_deref());
            }
            plans::activate(decision, &slice, self.triage.is_none_or(|it| it.0))?;
            decision.task(&slice.id)
        })?;
        submit::note_if_no_engine(context);
        context.changed(&slice)
    }
}

/// Returns the project's usual test command for a goal that is an untriaged card with no
/// validation. No test command is detected when a card is created. Any other task had that choice
/// when it was submitted.
fn usual_validation(context: &Context, goal: &Task) -> Option<String> {
    if goal.spec.kind.is_some() || goal.spec.level.is_some() || goal.has_ended() {
        return None;
    }
    let Some(project) = &goal.spec.project else {
        context.note(format!(
            "{0} has no project, so it is built in an empty folder; \
             `nightsmith edit {0} --project PATH` gives it one",
            goal.id
        ));
        return None;
    };
    if goal.spec.options.validate.is_some() {
        return None;
    }
    let command = detect_command::test_command(&project.folder());
    context.note(match &command {
        Some(command) => {
            format!("validating with `{command}` (detected; pass --no-validate for no validation)")
        }
        None => format!(
            "found no test command, so the result will be unverified; \
             `nightsmith edit {} --validate` gives one",
            goal.id
        ),
    });
    command
}

/// Records `command`, if there is one, as the goal's validation.
fn validate_with(decision: &mut Decision, goal: &Task, command: Option<&str>) {
    if let Some(command) = command {
        decision.emit(
            &goal.id,
            Event::TaskEdited(Box::new(Edit { validate: Some(command.into()), ..Edit::default() })),
        );
    }
}
