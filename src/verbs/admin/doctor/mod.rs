//! This module implements `doctor`, which checks that the machine and the config can run tasks.
//! `rehearsal` checks one project.

mod rehearsal;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::config::Config;
use crate::domain::error::{Error, IoContext, Result};
use crate::domain::sandbox::SandboxSettings;
use crate::domain::task::{Options, Source, Spec};
use crate::domain::text::{one_line, pluralize};
use crate::domain::{limits, skill};
use crate::engine::cleanup::leftovers::{self, LeftoverKind};
use crate::engine::follow::failure;
use crate::engine::intake::instructions::{self, Instructions};
use crate::engine::intake::project;
use crate::engine::machine::policy;
use crate::formats::schedule::{self, Schedule};
use crate::git::shared;
use crate::os::volume::Volume;
use crate::rules::agents::{self, Agent};
use crate::rules::{sandboxes, settings};
use crate::sandbox::Sandbox;
use crate::verbs::outputs::VerbOutput;
use crate::verbs::{Context, Verb};
use crate::workspace::{self, Workspace, fleet};
use crate::{agent, agent_call};

const OLDEST_GIT: [u32; 2] = [2, 38];

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Doctor {
    /// Instead, set up this project and run its commands in a clean checkout, with no agent
    #[arg(long, value_name = "NAME|PATH", num_args = 0..=1, default_missing_value = "")]
    project: Option<String>,
    /// With --project, the test command to try in place of the project's own
    #[arg(long, value_name = "COMMAND", requires = "project")]
    validate: Option<String>,
}

/// A `CheckStatus` is the outcome of one check by `doctor`.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckStatus {
    Ok,
    /// Something needs attention, but tasks can still run.
    Warning,
    Fault,
}

/// A `DoctorCheck` is one thing that `doctor` checked, with what it found.
#[derive(Serialize, JsonSchema)]
pub struct DoctorCheck {
    pub name: String,
    pub status: CheckStatus,
    pub detail: String,
    /// How to fix the problem. Null if the check passed.
    pub remedy: Option<String>,
}

/// Builds a check from its result. An error gives the check the status `severity`.
fn check(name: &str, severity: CheckStatus, found: Result<String>) -> DoctorCheck {
    let (status, detail, remedy) = match found {
        Ok(detail) => (CheckStatus::Ok, detail, None),
        Err(Error { message, hint, .. }) => {
            (severity, message, hint.or(Some("fix that, and run `nightsmith doctor` again".into())))
        }
    };
    DoctorCheck { name: name.into(), status, detail, remedy }
}

impl Verb for Doctor {
    type Output = Vec<DoctorCheck>;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        if let Some(name) = &self.project {
            let results = rehearsal::run(context, name, self.validate)?.into_iter();
            return Ok(results
                .map(|(name, severity, found)| check(name, severity, found))
                .collect());
        }
        let (dir, config) = (context.workspace.dir.clone(), context.workspace.config());
        let mut checks = vec![
            check(
                "config",
                CheckStatus::Fault,
                config
                    .clone()
                    .and_then(|config| check_config_names(&dir, &config))
                    .and_then(|()| check_directives(&dir)),
            ),
            check("git", CheckStatus::Fault, check_git()),
        ];
        let (is_configured, config) = (config.is_ok(), config.unwrap_or_default());
        checks.extend(
            unknown_approval_skill(&dir, &config)
                .map(|error| check("approval gates", CheckStatus::Warning, Err(error))),
        );
        let default = agents::default_name(&config);
        let installed = agent::installed().map(|it| it.capabilities().name);
        for name in config.agent_names().chain([default]).chain(installed).collect::<BTreeSet<_>>()
        {
            checks.extend(check_agent(
                name,
                if name == default { CheckStatus::Fault } else { CheckStatus::Warning },
                &config,
            ));
        }
        checks.extend(
            sandboxes::configured(&config)
                .iter()
                .map(|it| check_sandbox(it, default, &context.workspace, &config)),
        );
        checks.extend(check_fleet(&context.workspace, &config));
        let worktrees = workspace::worktrees_root(&config)?;
        checks.extend([
            check(
                "disk",
                CheckStatus::Fault,
                check_disk_space(&worktrees, &config).and(check_disk_space(&dir, &config)),
            ),
            check("file system", CheckStatus::Fault, check_local_disk(&dir)),
            check(
                "log",
                CheckStatus::Fault,
                context
                    .workspace
                    .store
                    .verify()
                    .map(|it| format!("{} match their hashes", pluralize(it.events, "event"))),
            ),
        ]);
        checks.extend(
            is_configured
                .then(|| check("worktrees", CheckStatus::Warning, check_leftovers(context))),
        );
        checks.extend(failure::connection_statuses(&dir).into_iter().filter_map(|connection| {
            let error =
                Error::failed(connection.error?).hint("`nightsmith notify --test` tries it");
            Some(check(&connection.name, CheckStatus::Warning, Err(error)))
        }));
        Ok(checks)
    }
}

/// Checks that the projects folder exists, and so do the projects, agents and skills that schedules
/// name. Otherwise a mistake would show only when the schedule fires.
fn check_config_names(workspace: &Path, config: &Config) -> Result<()> {
    let has_skill = |project, name: &str| {
        instructions::skill_context(
            &Instructions::new(workspace, project).skills(),
            &skill::canonical_name(name),
        )
        .map(drop)
    };
    if let Some(dir) = &config.workspace.projects_dir {
        dir.read_dir().cannot("open workspace.projectsDir,", dir)?;
    }
    let here = workspace.parent().unwrap_or(workspace);
    let schedules = schedule::enabled(config)?;
    let projects: Vec<_> = (schedules.iter())
        .map(|it| {
            it.draft
                .project
                .as_ref()
                .map(|name| project::resolve(name, here, workspace, config))
                .transpose()
        })
        .collect();
    for (Schedule { name, draft, .. }, found) in schedules.iter().zip(&projects) {
        let check = || {
            let project =
                found.as_ref().map_err(Clone::clone)?.as_ref().map(|found| &found.project);
            let agent = draft.agent.as_ref().filter(|_| draft.agent_command.is_none());
            agent.iter().try_for_each(|name| Agent::named(&name.0, config).map(drop))?;
            draft.template.iter().try_for_each(|name| has_skill(project, &name.0))
        };
        check().map_err(|error| error.about(format!("the schedule {name:?}")))?;
    }
    Ok(())
}

/// Returns an error for the first approval rule that names an unknown skill, since a misspelt rule
/// matches no task. This is only a warning, because the skill may belong to one project.
fn unknown_approval_skill(workspace: &Path, config: &Config) -> Option<Error> {
    let rules = config.engine.approval_gates.require_approval.iter().flatten();
    let skills = Instructions::new(workspace, None).skills();
    let mut names = rules.filter_map(|rule| rule.template.as_ref()).flat_map(|names| &names.0);
    names.find_map(|name| instructions::skill_context(&skills, &skill::canonical_name(name)).err())
}

fn check_directives(workspace: &Path) -> Result<String> {
    let count = Instructions::new(workspace, None).directive_files()?.len();
    Ok(format!("valid, with {}", pluralize(count, "directive")))
}

/// Returns what `program --version` prints, as one line.
fn program_version(program: &Path) -> Result<String> {
    let cannot = |cause: String| {
        Error::failed(format!(
            "{} cannot run: {}",
            program.display(),
            one_line(&cause, limits::ACTIVITY_CHARS)
        ))
    };
    let output = Command::new(program)
        .arg("--version")
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| cannot(cause.to_string()))?;
    let [version, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    output
        .status
        .success()
        .then(|| one_line(&version, limits::ACTIVITY_CHARS))
        .ok_or_else(|| cannot(stderr))
}

fn check_git() -> Result<String> {
    let [major, minor] = OLDEST_GIT;
    let version =
        program_version(Path::new("git")).and_then(|version| require_version(version, OLDEST_GIT));
    version.map_err(|error| error.hint(format!("install git {major}.{minor} or later")))
}

/// Returns `version`, or an error if the numbers in it are lower than `oldest`.
fn require_version(version: String, oldest: [u32; 2]) -> Result<String> {
    let numbers = version
        .split(|c: char| !c.is_ascii_digit())
        .filter_map(|number| number.parse::<u32>().ok());
    if oldest == [0, 0] || numbers.ge(oldest) {
        Ok(version)
    } else {
        Err(Error::failed(format!("{version} is too old")))
    }
}

/// Checks that an agent is installed and has a login, and has prices if it needs them.
fn check_agent(name: &str, severity: CheckStatus, config: &Config) -> Vec<DoctorCheck> {
    let options = Options { agent: Some(name.into()), ..Options::default() };
    let spec = Spec { options, ..Spec::new("".into(), "".into(), Source::Cli) };
    let failed = |error| vec![check(&format!("agent {name}"), severity, Err(error))];
    let settings = settings::resolve(&spec, None, config);
    let adapter = match settings.and_then(|it| agent_call::check_usable(&it).map(|()| it)) {
        Ok(settings) if settings.agent_command.is_some() => {
            let detail = "a shell command, which doctor does not run";
            return vec![check(&format!("agent {name}"), severity, Ok(detail.into()))];
        }
        Ok(settings) => agent::adapter(&settings.protocol()),
        Err(error) => return failed(error),
    };
    let passed = |detail: &str| vec![check(&format!("agent {name}"), severity, Ok(detail.into()))];
    let (Some(program), Ok(Some(path))) =
        (adapter.capabilities().program, agent::find_program(adapter))
    else {
        return passed("not on the PATH, so it can run only in its sandbox");
    };
    let mut checks = match program_version(&path)
        .and_then(|version| require_version(version, program.oldest_version))
    {
        Ok(version) => passed(&version),
        Err(error) => return failed(error.hint("install it again")),
    };
    // The agent may have credentials that only it knows how to find, so this is only a warning.
    let account = adapter.account(config, None).map(|account| format!("paid by {}", account.name));
    let no_login = || Error::failed("no login or key was found").hint(program.login_hint);
    checks.push(check(
        &format!("login {name}"),
        CheckStatus::Warning,
        account.ok_or_else(no_login),
    ));
    if adapter.capabilities().needs_prices && config.prices.is_empty() {
        let error =
            Error::failed(format!("the costs of {name} will be unknown, and no cap can stop it"))
                .hint("give its models under `prices:` in the config");
        checks.push(check("prices", CheckStatus::Warning, Err(error)));
    }
    checks
}

fn check_sandbox(
    settings: &SandboxSettings,
    agent: &str,
    workspace: &Workspace,
    config: &Config,
) -> DoctorCheck {
    let is_built_in = Agent::named(agent, config).is_ok_and(|it| it.command.is_none());
    let found = Sandbox::new(workspace, config, Some(settings), "")
        .and_then(|it| it.probe(is_built_in.then_some(agent)));
    check(&format!("sandbox {}", settings.name), CheckStatus::Fault, found)
}

/// Checks that the fleet's database and the projects' remotes can be reached, if there are any.
fn check_fleet(workspace: &Workspace, config: &Config) -> Vec<DoctorCheck> {
    let store = &workspace.store;
    let database = store.server().map(|_| {
        store
            .fetch()
            .map(|()| format!("this machine is {}", store.machine().map_or("new", String::as_str)))
    });
    let remotes = config.projects.iter().filter_map(|(name, project)| {
        let found = shared::probe(
            project.remote.as_ref()?,
            &fleet::project_folder(&workspace.dir, name, config),
        );
        Some(check(
            &format!("remote of {name}"),
            CheckStatus::Fault,
            found.map(|()| "reachable".into()),
        ))
    });
    database
        .map(|found| check("database", CheckStatus::Fault, found))
        .into_iter()
        .chain(remotes)
        .collect()
}

fn check_disk_space(folder: &Path, config: &Config) -> Result<String> {
    match policy::low_disk(folder, config) {
        Some(low) => Err(Error::failed(format!("{low}, so no task starts"))
            .hint("free some disk space, for example with `nightsmith workers --cleanup`")),
        None => Ok(Volume::of(folder)
            .map_or("its free space is unknown".into(), |it| format!("{} MB free", it.free_mb))),
    }
}

fn check_local_disk(workspace: &Path) -> Result<String> {
    Volume::of(workspace).and_then(|volume| volume.remote).map_or(Ok("local".into()), |kind| {
        let error = Error::failed(format!(
            "{} is on {kind}, where locks and appends cannot be trusted",
            workspace.display()
        ));
        Err(error.hint("move the workspace to a local disk, and set NIGHTSMITH_DIR"))
    })
}

/// Checks for worktrees, claims and virtual machines that were left behind.
fn check_leftovers(context: &mut Context) -> Result<String> {
    let mut found = leftovers::sweep(&mut context.workspace, &context.caller, false)?;
    found.retain(|it| {
        matches!(it.kind, LeftoverKind::Worktree | LeftoverKind::Claim | LeftoverKind::Machine)
    });
    let Some(first) = found.first() else { return Ok("no stale worktrees".into()) };
    let noun = match first.kind {
        kind if found.iter().any(|it| it.kind != kind) => "item",
        LeftoverKind::Machine => "virtual machine",
        LeftoverKind::Claim => "claim",
        _ => "worktree",
    };
    let error = Error::failed(format!(
        "{} left over, such as {}",
        pluralize(found.len(), noun),
        first.path.display()
    ));
    Err(error.hint(
        "`nightsmith workers --cleanup` removes those whose work is safe, and names the others",
    ))
}

impl VerbOutput for Vec<DoctorCheck> {
    fn is_success(&self) -> bool {
        self.iter().all(|check| check.status != CheckStatus::Fault)
    }
}
