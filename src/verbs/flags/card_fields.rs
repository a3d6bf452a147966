//! This module defines the flags with which `create`, `edit` and `duplicate` set a card's fields.

use std::io::{self, IsTerminal};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::common;
use crate::domain::card::{ClearableField, Due, Edit, Estimate};
use crate::domain::config::Config;
use crate::domain::error::{Error, IoContext, Result};
use crate::domain::gate_settings::GateOptions;
use crate::domain::input::{Clearable, Dollars, Word};
use crate::domain::limits;
use crate::domain::list_items::{self, ListItem};
use crate::domain::merge::MergeMode;
use crate::domain::task::{Base, EdgeKind, Kind, Options, Priority};
use crate::domain::text::{checked_text, headline};
use crate::engine::intake::project::{self, ResolvedProject};
use crate::engine::notice::Notice;
use crate::formats::document;
use crate::os::{files, process};
use crate::rules::edits::ListEdits;
use crate::verbs::Context;
use crate::workspace::locate;

/// How long to wait for piped input, since a caller may leave a pipe open and never write to it.
const STDIN_TIMEOUT: Duration = Duration::from_secs(3);

// `CardFields` holds the flags that set a card's fields.
#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CardFields {
    /// A one-line title
    #[arg(long, allow_hyphen_values = true)]
    pub title: Option<String>,
    /// The work to be done (- for standard input)
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub description: Option<String>,
    /// afk: any agent may take it; hitl: it needs a person; none: untriaged
    #[arg(long)]
    kind: Option<Clearable<Word<Kind>>>,
    /// The priority: urgent, high, medium, normal or low
    #[arg(long)]
    priority: Option<Word<Priority>>,
    /// A tag; may be repeated
    #[arg(long)]
    tag: Vec<String>,
    /// The due date, such as 2027-01-15
    #[arg(long, value_name = "DATE")]
    due: Option<Clearable<Due>>,
    /// The estimate: points, a time such as 2h, or a size from XS to XL
    #[arg(long, value_name = "SIZE")]
    estimate: Option<Clearable<Estimate>>,
    /// A task that must be done first
    #[arg(long, value_name = "ID")]
    depends_on: Vec<String>,
    /// The parent task
    #[arg(long, value_name = "ID")]
    parent: Option<String>,
    /// A related task
    #[arg(long, value_name = "ID")]
    related: Vec<String>,
    /// Files that the task may change; tasks with overlapping globs are never claimed at once
    #[arg(long, value_name = "GLOB")]
    touches: Vec<String>,
    /// The command that must pass before the task is done
    #[arg(long, value_name = "COMMAND")]
    pub validate: Option<String>,
    /// The budget for all the task's agent calls; 0 means no limit
    #[arg(long, value_name = "USD", alias = "max-cost-usd")]
    max_cost: Option<Dollars>,
    /// How the work lands once it is done: auto merges it, pr opens a pull request, and manual waits
    #[arg(long, value_name = "WHEN")]
    pub merge: Option<Word<MergeMode>>,
    /// A project's name, or a path
    #[arg(long)]
    pub project: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    checks: GateOptions,
}

impl CardFields {
    /// Reads the description from standard input if it is `-`. With `implied`, piped input is also
    /// read if no description was given.
    pub fn read_description(&mut self, context: &Context, implied: bool) -> Result<()> {
        let is_asked = self.description.as_deref() == Some("-");
        let is_piped = implied && self.description.is_none() && !io::stdin().is_terminal();
        if !context.owns_stdin || !is_asked && !is_piped {
            return Ok(());
        }
        if !is_asked && !process::stdin_is_ready(STDIN_TIMEOUT) {
            let warning = "nothing came on standard input, so there is no description; `--description -` waits for one";
            (context.notices)(Notice::Warning(warning.into()));
            return Ok(());
        }
        let bytes =
            files::read_stdin(limits::FILE_BYTES).cannot("read", "standard input".as_ref())?;
        let text = document::decode(&bytes).map_err(|error| error.about("standard input"))?;
        self.description = Some(text.replace("\r\n", "\n").trim_end().into());
        Ok(())
    }

    /// Returns the changes that the flags make to the fields that hold a single value.
    pub fn edit(&self, context: &Context) -> Result<Edit> {
        let validate = self.validate.as_ref().map(|it| Some(it).filter(|it| !it.trim().is_empty()));
        let cleared = [
            (ClearableField::Kind, matches!(self.kind, Some(Clearable(None)))),
            (ClearableField::Due, matches!(self.due, Some(Clearable(None)))),
            (ClearableField::Estimate, matches!(self.estimate, Some(Clearable(None)))),
            (ClearableField::Validate, validate == Some(None)),
        ];
        let cleared: Vec<_> =
            cleared.into_iter().filter_map(|(field, is)| is.then_some(field)).collect();
        let options = self.merge.map(|mode| Options { merge: Some(mode.0), ..Options::default() });
        let mut edit = Edit {
            title: self.title.as_deref().map(title).transpose()?.map(Into::into),
            prompt: self
                .description
                .as_ref()
                .map(|it| checked_text("the description", it, limits::PROMPT_BYTES))
                .transpose()?,
            kind: self.kind.clone().and_then(|kind| kind.0).map(|word| word.0),
            priority: self.priority.map(|word| word.0),
            due: self.due.clone().and_then(|due| due.0),
            estimate: self.estimate.clone().and_then(|estimate| estimate.0),
            validate: validate
                .flatten()
                .map(|it| checked_text("the validation", it, limits::COMMAND_BYTES))
                .transpose()?,
            checks: self.checks.clone().without_empty_lists().to_checks()?.boxed(),
            max_micro_usd: self.max_cost.map(Dollars::to_micro_usd),
            options: options.map(Box::new),
            cleared: (!cleared.is_empty()).then_some(cleared),
            ..Edit::default()
        };
        if let Some(name) = &self.project {
            let (workspace, config) = (&context.workspace.dir, context.workspace.config()?);
            let found = project::resolve_for_source(
                context.caller.source,
                name,
                &locate::current_dir()?,
                workspace,
                &config,
            )?;
            (edit.base, edit.project) = (base(&found, &config)?, Some(found.project));
        }
        Ok(edit)
    }

    /// Returns the changes that the flags make to the tags, the globs and the links to other tasks.
    pub fn lists(&self) -> Result<ListEdits> {
        let parent = self
            .parent
            .iter()
            .map(|name| ListItem::Only(Some(name.clone()).filter(|it| !it.is_empty())));
        let edges = vec![
            (EdgeKind::Blocks, list_items::tasks(&self.depends_on)),
            (EdgeKind::Parent, parent.collect()),
            (EdgeKind::Related, list_items::tasks(&self.related)),
        ];
        Ok(ListEdits {
            tags: list_items::tags(&self.tag)?,
            touches: list_items::globs(&self.touches)?,
            edges,
        })
    }
}

/// Returns the base for a new card in this project, or `None` if the card would run in place.
pub fn base(found: &ResolvedProject, config: &Config) -> Result<Option<Base>> {
    let repo = found.repo.as_ref().filter(|_| config.engine.worktree.enabled.is_none_or(|it| it.0));
    repo.map(|repo| project::resolve_base(repo, None)).transpose()
}

/// Returns the trimmed title, or an error if it is empty, too long or more than one line.
pub fn title(text: &str) -> Result<String> {
    common::required_text("the title", text)?;
    let title = headline(text, limits::TITLE_CHARS);
    let invalid = || {
        Error::invalid(format!("a title is one line of at most {} characters", limits::TITLE_CHARS))
    };
    (title == text.trim())
        .then_some(title)
        .ok_or_else(|| invalid().hint("put the rest in --description"))
}
