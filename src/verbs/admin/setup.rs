//! This module implements `setup` and `init`, which create a workspace's first config and
//! directives. Neither overwrites an existing file.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agent;
use crate::domain::config::Config;
use crate::domain::error::{IoContext, Result};
use crate::domain::input::{Concurrency, Dollars, Percent, Word};
use crate::domain::task::Mode;
use crate::engine::branch::project_settings;
use crate::engine::intake::project;
use crate::formats::project_file;
use crate::gate::detect_command;
use crate::rules::agents::Agent;
use crate::verbs::outputs::VerbOutput;
use crate::verbs::{Context, Verb};
use crate::workspace::{self, Workspace, config, locate};

/// The name and the purpose of each directive file that a new workspace gets.
const DIRECTIVES: [(&str, &str); 5] = [
    ("SOUL.md", "How agents should go about their work: what to value, and when to stop."),
    ("USER.md", "Who you are, what you build with, and what you like."),
    ("CONVENTIONS.md", "The rules that code must follow."),
    ("GLOSSARY.md", "Your own terms, and what they mean."),
    ("MEMORY.md", "Facts that every task should know."),
];

const PROJECT_FILE_HEADING: &str = "# Nightsmith reads these settings from the commit that a task starts from.\n\
    # The other keys include setup, copy and services.\n";

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Setup {
    /// Accept every default without asking
    #[arg(short, long)]
    yes: bool,
}

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Init {}

/// A `SetupResult` lists the files that `setup` or `init` wrote, and those that it left alone.
#[derive(Serialize, JsonSchema)]
pub struct SetupResult {
    pub workspace: PathBuf,
    pub written: Vec<PathBuf>,
    /// The files that already existed and were not changed.
    pub kept: Vec<PathBuf>,
}

impl Verb for Setup {
    type Output = SetupResult;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let is_asking = !self.yes && config::file_in(&context.workspace.dir).is_none();
        let ask = |question: &str, default: &str, check: fn(&str) -> Result<(), String>| {
            if is_asking { context.ask(question, default, check) } else { Ok(default.into()) }
        };
        let mut installed: Vec<_> = agent::installed().map(|it| it.capabilities().name).collect();
        if installed.is_empty() {
            installed.extend(agent::names());
        }
        let is_built_in = |name: &str| {
            Agent::named(name, &Config::default()).map(drop).map_err(|error| error.message)
        };
        let agent =
            ask(&format!("Which agent, {}?", installed.join(" or ")), installed[0], is_built_in)?;
        let mut shares = String::new();
        let account = agent::built_in(&agent).and_then(|it| it.account(&Config::default(), None));
        if account.is_some_and(|it| it.is_subscription) {
            let share = |window| {
                let question =
                    format!("What percentage of your subscription's {window} may tasks use?");
                ask(&question, "100", check_parses::<Percent>)
            };
            let (session, week) = (share("five-hour session")?, share("week")?);
            let unless_unlimited = if session == "100" && week == "100" { "# " } else { "" };
            shares = format!(
                "\nagents:\n  {agent}:\n    {unless_unlimited}maxUsagePercent: {{ session: {session}, week: {week} }}\n"
            );
        }
        let mode = ask(
            "What may it do: supervised, autonomous or yolo?",
            "supervised",
            check_parses::<Word<Mode>>,
        )?;
        let slots = ask("How many tasks at once?", "1", check_parses::<Concurrency>)?;
        let daily =
            ask("How many dollars a day at most? 0 is no limit.", "0", check_parses::<Dollars>)?;
        let projects = ask("Which folder holds your projects, if one does?", "", |_| Ok(()))?;
        let projects = if projects.is_empty() {
            "# projectsDir: ~/code".into()
        } else {
            format!("projectsDir: {}", Value::from(projects))
        };
        let yaml = format!(
            "# `nightsmith info` lists every setting.\nworkspace:\n  {projects}\n\n\
             engine:\n  concurrency: {slots}\n  permissionMode: {mode}\n\n\
             taskDefaults:\n  agent: {agent}\n  budget:\n    dailyUsd: {daily}\n{shares}"
        );
        create_default_files(&context.workspace, &yaml)
    }
}

fn check_parses<T: FromStr<Err = String>>(text: &str) -> Result<(), String> {
    text.parse::<T>().map(drop)
}

impl Verb for Init {
    type Output = SetupResult;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let project = project::containing(&locate::current_dir()?, &Config::default())?.project;
        let workspace = Workspace::open(project.root.join(locate::FOLDER));
        let (file, has_file) =
            (project.root.join(project_file::NAME), project_settings::is_in(&project.root));
        // The user's config must not override the validation that the team has committed.
        let validate = detect_command::test_command(&project.root)
            .filter(|_| !has_file)
            .map_or("# validate: make test".into(), |it| format!("validate: {}", Value::from(it)));
        let yaml = format!(
            "# These settings override those in ~/.nightsmith. `nightsmith info` lists every setting.\n\
             projects:\n  {}:\n    path: .\n    {validate}\n",
            Value::from(project.name)
        );
        if context.workspace.dir != workspace.dir && context.workspace.has_log() {
            context.note(format!(
                "this project now has a queue of its own; earlier tasks stay in {}",
                context.workspace.dir.display()
            ));
        }
        let mut result = create_default_files(&workspace, &yaml)?;
        let checks = detect_command::checks(&project.root);
        let lines: Vec<_> =
            checks.iter().map(|it| format!("  - {}\n", Value::from(&**it))).collect();
        let text = format!("{PROJECT_FILE_HEADING}checks:\n{}", lines.concat());
        if !checks.is_empty() && !has_file && write_new(&file, &text)? {
            let (name, checks) = (project_file::NAME, checks.join("`, `"));
            context.note(format!(
                "{name} proposes the checks `{checks}`; they apply once you commit it"
            ));
            result.written.push(file);
        } else if !has_file {
            context.note("found no linter or type checker to propose; docs/projects.md says how to add `checks`");
        }
        Ok(result)
    }
}

/// Creates the workspace's folders, the config file with the text `yaml`, and the directive files.
fn create_default_files(workspace: &Workspace, yaml: &str) -> Result<SetupResult> {
    let dir = &workspace.dir;
    workspace.create()?;
    ["config", "directives", "skills"]
        .iter()
        .try_for_each(|name| workspace::create_dir(&dir.join(name)))?;
    let config = (config::path_in(dir), yaml.into());
    let directives = DIRECTIVES.map(|(name, purpose)| {
        (
            dir.join("directives").join(name),
            format!("<!-- {purpose} What you write below this line goes into every prompt. -->\n"),
        )
    });
    let mut result = SetupResult { workspace: dir.clone(), written: Vec::new(), kept: Vec::new() };
    for (path, text) in [config].into_iter().chain(directives) {
        let list = if write_new(&path, &text)? { &mut result.written } else { &mut result.kept };
        list.push(path);
    }
    Ok(result)
}

/// Writes a new file. Returns false, and writes nothing, if the file exists.
fn write_new(path: &Path, text: &str) -> Result<bool> {
    match File::create_new(path) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(false),
        file => file
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .map(|()| true)
            .cannot("write", path),
    }
}

impl VerbOutput for SetupResult {}
