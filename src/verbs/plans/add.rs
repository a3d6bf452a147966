//! This module implements `add-milestone`, `add-slice`, `add-feature` and `add-assertion`, which
//! write a plan by hand, one part at a time.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::caller::Access;
use crate::domain::error::{Error, Result};
use crate::domain::limits;
use crate::domain::plan::Level;
use crate::domain::text::{Text, checked_text, headline};
use crate::rules::plans::{self, NewPart};
use crate::verbs::flags::card_fields;
use crate::verbs::flags::common::{self, TaskArg};
use crate::verbs::outputs::ChangedTask;
use crate::verbs::{Context, Verb};

// `PartArgs` holds the arguments that the four verbs share.
#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default)]
struct PartArgs {
    #[command(flatten)]
    #[serde(flatten)]
    which: TaskArg,
    /// A one-line title
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    /// A longer description
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    description: Option<String>,
}

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct AddMilestone {
    #[command(flatten)]
    #[serde(flatten)]
    common: PartArgs,
    /// How a reviewer can tell that the milestone is reached
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    verification: Option<String>,
}

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct AddSlice {
    #[command(flatten)]
    #[serde(flatten)]
    common: PartArgs,
    /// The milestone to add the slice to
    #[arg(long, value_name = "ID")]
    milestone: Option<String>,
    /// How a reviewer can tell that the slice's features work together
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    verification: Option<String>,
}

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct AddFeature {
    #[command(flatten)]
    #[serde(flatten)]
    common: PartArgs,
    /// The slice to add the feature to
    #[arg(long, value_name = "ID")]
    slice: Option<String>,
    /// The acceptance criteria that a reviewer checks
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    acceptance: Option<String>,
    /// The command that must pass [default: the goal's, which need only show no new failure]
    #[arg(long, value_name = "COMMAND")]
    validate: Option<String>,
}

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct AddAssertion {
    #[command(flatten)]
    #[serde(flatten)]
    common: PartArgs,
    /// The milestone to add the assertion to
    #[arg(long, value_name = "ID")]
    milestone: Option<String>,
    /// What a reviewer must find true [default: the title]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    assertion: Option<String>,
    /// The features to check, comma-separated [default: all of the milestone's]
    #[arg(long, value_name = "ID")]
    features: Vec<String>,
}

impl Verb for AddMilestone {
    const ACCESS: Access = Access::Write;

    type Output = ChangedTask;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let part = self.common.part(Level::Milestone, self.verification.as_deref())?;
        self.common.add(context, None, &part, &[])
    }
}

impl Verb for AddSlice {
    const ACCESS: Access = Access::Write;

    type Output = ChangedTask;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let part = self.common.part(Level::Slice, self.verification.as_deref())?;
        self.common.add(context, self.milestone.as_deref(), &part, &[])
    }
}

impl Verb for AddFeature {
    const ACCESS: Access = Access::Write;

    type Output = ChangedTask;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let command = self.validate.filter(|it| !it.trim().is_empty());
        context.require_allowed_commands(
            self.slice.as_deref().map_or_else(|| self.common.which.name(), Ok)?,
            &command,
        )?;
        let validate = command
            .map(|it| checked_text("the validation", &it, limits::COMMAND_BYTES))
            .transpose()?;
        let part =
            NewPart { validate, ..self.common.part(Level::Feature, self.acceptance.as_deref())? };
        self.common.add(context, self.slice.as_deref(), &part, &[])
    }
}

impl Verb for AddAssertion {
    const ACCESS: Access = Access::Write;

    type Output = ChangedTask;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let PartArgs { which, title, description } = self.common;
        let words = common::positional_or_flag("the assertion", self.assertion, description)?
            .or(title.clone());
        let words = words.ok_or_else(|| {
            Error::invalid("the assertion has no text").hint("give it with --assertion")
        })?;
        common::required_text("the assertion", &words)?;
        let common = PartArgs {
            which,
            title: title.or(Some(headline(&words, limits::TITLE_CHARS))),
            description: Some(words),
        };
        let features: Vec<_> = self
            .features
            .iter()
            .flat_map(|it| it.split(','))
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .collect();
        common.add(
            context,
            self.milestone.as_deref(),
            &common.part(Level::Assertion, None)?,
            &features,
        )
    }
}

impl PartArgs {
    fn part(&self, level: Level, acceptance: Option<&str>) -> Result<NewPart> {
        let untitled =
            || Error::invalid(format!("the {level} has no title")).hint("give one with --title");
        let text = |what, text: Option<&str>| -> Result<Option<Text>> {
            text.filter(|it| !it.trim().is_empty())
                .map(|it| checked_text(what, it, limits::PROMPT_BYTES))
                .transpose()
        };
        Ok(NewPart {
            level,
            title: card_fields::title(self.title.as_deref().ok_or_else(untitled)?)?.into(),
            description: text("the description", self.description.as_deref())?.unwrap_or("".into()),
            acceptance: text("the criteria", acceptance)?,
            validate: None,
        })
    }

    /// Adds `part` under `parent`, or under the task that the id names. An assertion covers
    /// `features`.
    fn add(
        &self,
        context: &mut Context,
        parent: Option<&str>,
        part: &NewPart,
        features: &[&str],
    ) -> Result<ChangedTask> {
        let parent_name = parent.map_or_else(|| self.which.name(), Ok)?;
        context.require_may_reword(parent_name)?;
        let task = context.transact(|decision| {
            let parent = self.which.part(decision, parent)?;
            let id = plans::add(decision, &parent.id, part.clone())?;
            let features = features
                .iter()
                .map(|name| Ok(decision.find(name)?.id.clone()))
                .collect::<Result<Vec<_>>>()?;
            if part.level == Level::Assertion {
                plans::set_covered_features(decision, &id, &features)?;
            }
            decision.task(&id)
        })?;
        context.changed(&task)
    }
}
