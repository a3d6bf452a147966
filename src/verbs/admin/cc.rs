//! This module implements `cc-install` and `cc-uninstall`, which add Nightsmith's MCP server and
//! Stop hook to Claude Code's settings, and remove them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{Display, EnumString, VariantNames};

use crate::agent;
use crate::domain::error::{Error, IoContext, Result};
use crate::domain::input::Word;
use crate::domain::tool_set::ToolSet;
use crate::formats::claude_config::{ClaudeJsonFile, SERVER_NAME};
use crate::formats::document;
use crate::os::disk::if_present;
use crate::os::{files, host};
use crate::verbs::outputs::VerbOutput;
use crate::verbs::{Context, Verb};
use crate::workspace::locate::{self, GitFolders};

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Install {
    /// user: for all your projects; project: in this repository's .mcp.json [default: user]
    #[arg(long)]
    scope: Option<Word<InstallScope>>,
    /// The MCP tools to offer: core, tasksmith, tasks, read-only or all [default: core]
    #[arg(long, value_name = "SET")]
    tools: Option<Word<ToolSet>>,
    /// Also add the Stop hook, which keeps Claude Code from stopping early
    #[arg(long)]
    guard: bool,
}

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Uninstall {
    /// The settings to change: user or project [default: user]
    #[arg(long)]
    scope: Option<Word<InstallScope>>,
    /// Remove only the Stop hook
    #[arg(long)]
    guard: bool,
}

#[derive(Clone, Copy, Default, PartialEq, JsonSchema, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum InstallScope {
    #[default]
    User,
    Project,
}

/// A `ClaudeConfig` holds Claude Code's two config files for one scope. Both are read before either
/// is written, so that an error in one leaves both unchanged.
struct ClaudeConfig {
    scope: InstallScope,
    folder: PathBuf,
    servers: ConfigFile,
    settings: ConfigFile,
}

/// A `ConfigFile` is a JSON file that is being edited in memory.
struct ConfigFile {
    path: PathBuf,
    document: ClaudeJsonFile,
    original: String,
}

impl Verb for Install {
    type Output = Registration;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let claude = ClaudeConfig::open(self.scope)?;
        // A project's files are shared with other people, so they hold no path to this program.
        let program = match claude.scope {
            InstallScope::Project => SERVER_NAME.into(),
            InstallScope::User => {
                env::current_exe().cannot("find", "this program".as_ref())?.display().to_string()
            }
        };
        let dir = &context.workspace.dir;
        let needs_dir_flag =
            locate::workspace(None)? != *dir || host::variable("NIGHTSMITH_DIR").is_some();
        let dir = if needs_dir_flag {
            vec!["--dir".into(), dir.display().to_string()]
        } else {
            Vec::new()
        };
        let tools = self.tools.iter().flat_map(|word| ["--tools".into(), word.0.to_string()]);
        let args: Vec<_> = ["mcp".into()].into_iter().chain(dir.clone()).chain(tools).collect();
        if self.guard {
            let words = [&*program, "guard"].into_iter().chain(dir.iter().map(String::as_str));
            let command =
                shlex::try_join(words).map_err(|cause| Error::invalid(cause.to_string()))?;
            claude.settings.edit(|it| it.add_guard(&command))?;
        }
        // `--guard` without `--tools` keeps the tool set that is already installed.
        let keeps_tools = self.guard && self.tools.is_none();
        let is_current = |old: Value| {
            let old_args: Vec<_> = old["args"].as_array().into_iter().flatten().collect();
            let compared = old_args.into_iter().take_while(|arg| !keeps_tools || *arg != "--tools");
            old["command"] == program && compared.eq(&args)
        };
        if !claude.servers.document.server().is_some_and(is_current) {
            claude.servers.edit(|it| it.set_server(&program, &args))?;
        }
        claude.save(true)
    }
}

impl Verb for Uninstall {
    type Output = Registration;

    fn run(self, _: &mut Context) -> Result<Self::Output> {
        let claude = ClaudeConfig::open(self.scope)?;
        claude.settings.document.remove_guard();
        if !self.guard {
            claude.servers.document.remove_server();
        }
        claude.save(false)
    }
}

impl ClaudeConfig {
    fn open(scope: Option<Word<InstallScope>>) -> Result<Self> {
        let (scope, here) = (scope.map(|word| word.0).unwrap_or_default(), locate::current_dir()?);
        let folder = GitFolders::around(&here).map_or(here, |it| it.root);
        let (servers, settings) =
            match (scope, host::variable("CLAUDE_CONFIG_DIR").map(PathBuf::from)) {
                (InstallScope::Project, _) => (folder.join(".mcp.json"), folder.join(".claude")),
                (InstallScope::User, Some(dir)) => (dir.join(".claude.json"), dir),
                (InstallScope::User, None) => {
                    (locate::home()?.join(".claude.json"), locate::home()?.join(".claude"))
                }
            };
        Ok(Self {
            scope,
            folder,
            servers: ConfigFile::open(servers)?,
            settings: ConfigFile::open(settings.join("settings.json"))?,
        })
    }

    /// Writes the files that have changed.
    fn save(&self, installed: bool) -> Result<Registration> {
        if self.servers.has_changed() {
            match agent::find_program(&agent::claude::Claude) {
                // Claude Code locks this file against its other running instances, so the change
                // goes through it where possible.
                Ok(Some(program)) => self.save_with_cli(&program)?,
                _ => self.servers.save()?,
            }
        }
        if self.settings.has_changed() {
            self.settings.save()?;
        }
        let changed = [&self.servers, &self.settings].into_iter().filter(|file| file.has_changed());
        Ok(Registration { installed, changed: changed.map(|file| file.path.clone()).collect() })
    }

    /// Changes the server entry with `claude mcp`. Restores the old entry if adding the new one
    /// fails.
    fn save_with_cli(&self, program: &Path) -> Result<()> {
        let run = |args: &[&str]| {
            let mut command = Command::new(program);
            command.arg("mcp").args(args).arg(format!("--scope={}", self.scope));
            let output = command
                .current_dir(&self.folder)
                .stdin(Stdio::null())
                .output()
                .cannot("run", program)?;
            let stderr = String::from_utf8_lossy(&output.stderr);
            let failure =
                || Error::failed(format!("`claude mcp {}` failed: {}", args[0], stderr.trim()));
            output.status.success().then_some(()).ok_or_else(failure)
        };
        let add = |server: Option<Value>| {
            server.map_or(Ok(()), |it| run(&["add-json", SERVER_NAME, &it.to_string()]))
        };
        let old = ClaudeJsonFile::parse(&self.servers.original)?.server();
        if old.is_some() {
            run(&["remove", SERVER_NAME])?;
        }
        add(self.servers.document.server()).or_else(|error| add(old).and(Err(error)))
    }
}

impl ConfigFile {
    fn open(path: PathBuf) -> Result<Self> {
        let bytes = if_present(fs::read(&path)).cannot("read", &path)?.unwrap_or_default();
        let document = document::decode(&bytes).and_then(|text| ClaudeJsonFile::parse(&text));
        let document = document.map_err(|error| error.about(path.display()))?;
        Ok(Self { path, original: document.text(), document })
    }

    /// Applies `change` to the document, which is edited in place through shared references.
    fn edit(&self, change: impl FnOnce(&ClaudeJsonFile) -> Result<()>) -> Result<()> {
        change(&self.document).map_err(|error| error.about(self.path.display()))
    }

    fn has_changed(&self) -> bool {
        self.document.text() != self.original
    }

    fn save(&self) -> Result<()> {
        files::replace(&self.path, self.document.text().as_bytes()).cannot("write", &self.path)
    }
}

/// A `Registration` says what `cc-install` or `cc-uninstall` did.
#[derive(Serialize, JsonSchema)]
pub struct Registration {
    pub installed: bool,
    /// The files that were changed. Empty if no change was needed.
    pub changed: Vec<PathBuf>,
}

impl VerbOutput for Registration {}
