//! This module limits what an external request may ask for. A request is accepted, held for
//! approval or refused, but never rewritten.

use crate::domain::gate_settings::GateSettings;
use serde::Deserialize;

use super::approvals::{self, ApprovalRequest};
use super::lifecycle::NewTask;
use super::{budgets, sandboxes, settings};
use crate::domain::config::{Config, ProjectConfig};
use crate::domain::error::{Error, Result};
use crate::domain::gate_settings::{ExternalPolicy, SettingDeclaration};
use crate::domain::input::Switch;
use crate::domain::merge::MergeMode;
use crate::domain::skill;
use crate::domain::task::{Mode, Options, Project, Spec};
use crate::domain::text::Text;
use crate::formats::connections::ConnectionEntry;
use crate::formats::params::Params;
use crate::formats::plugin_params::{IssueName, PluginParams};
use crate::formats::task_file::Draft;
use crate::languages::allowed_commands;
use crate::projections::task::Task;

/// The prefixes of the params by which a TaskSmith task chooses or declines a sandbox.
const SANDBOX_PARAMS: [&str; 4] = ["sandbox", "docker", "proxmox", "allowunsandboxed"];

/// Returns the error for an external request that tries to do `action`.
pub fn refusal(action: &str) -> Error {
    Error::invalid(format!("a request from outside cannot {action}"))
        .hint("a person can, on the command line")
}

/// Refuses a draft from an external caller that sets anything which only a person may set.
pub fn refuse_privileges(draft: &Draft, config: &Config) -> Result<()> {
    // No `..` here, so that whoever adds a param must decide whether an external caller may set it.
    let Params {
        permission_mode,
        allowed_tools,
        sandbox,
        copy,
        worktree,
        // `required_approval` checks these, for drafts and cards alike.
        gate: _,
        others,
        // `required_approval` makes a task with these wait for a person where that is needed.
        validation_command: _,
        setup: _,
        max_cost_usd: _,
        // Task intake restricts this to the configured projects.
        working_dir: _,
        // These params give the task no additional rights.
        disallowed_tools: _,
        cooldown_seconds: _,
        timeout_minutes: _,
        validation_timeout_minutes: _,
        silence_minutes: _,
        max_iterations: _,
        baseline: _,
        circuit_breaker: _,
    } = &draft.params;
    let is_sandbox =
        |key: &String| SANDBOX_PARAMS.iter().any(|it| key.trim().to_lowercase().starts_with(it));
    let issue = others.get("github_issue").and_then(|it| IssueName::deserialize(it).ok());
    let privileges = [
        (raises_mode(permission_mode.map(|word| word.0), config), "raise the permission mode"),
        (allowed_tools.is_some(), "choose the allowed tools"),
        (draft.agent_command.is_some(), "name an agent command"),
        (draft.attempts.is_some(), "ask for several attempts"),
        (sandbox.is_some() || others.keys().any(is_sandbox), "name a sandbox"),
        (copy.is_some(), "name files to copy"),
        (issue.is_some_and(|it| it.repo.is_some()), "name an issue of another repository"),
        (*worktree == Some(Switch(false)) && has_worktrees(config), "work in your checkout"),
        (draft.include_dirty == Some(Switch(true)), "take your uncommitted changes"),
    ];
    privileges
        .iter()
        .find(|(is_asked, _)| *is_asked)
        .map_or(Ok(()), |(_, action)| Err(refusal(action)))
}

/// Returns the tasks, or an error unless each belongs to one of the `projects` of the connection
/// that they came through.
pub fn restrict_to_projects(entry: &ConnectionEntry, tasks: Vec<NewTask>) -> Result<Vec<NewTask>> {
    let is_covered = |task: &NewTask| {
        entry.covers_project(task.spec.project.as_ref().map(|project| &*project.name))
    };
    let refusal = || Error::invalid(format!("{} takes tasks only for its `projects`", entry.name));
    if tasks.iter().all(is_covered) { Ok(tasks) } else { Err(refusal()) }
}

/// Returns true if a task has rights that an external caller could not have given it. Text from an
/// external caller must not reach such a task's agent.
pub fn is_privileged(spec: &Spec, config: &Config) -> bool {
    let Options { mode, allowed_tools, copy, merge, .. } = &spec.options;
    let sees_checkout = match &spec.base {
        Some(base) => base.dirty == Some(true),
        None => spec.project.as_ref().is_some_and(|it| it.git) && has_worktrees(config),
    };
    raises_mode(*mode, config)
        || allowed_tools.is_some()
        || copy.is_some()
        || *merge == Some(MergeMode::Auto)
        || publishes(&spec.options)
        || sees_checkout
        || sandboxes::is_looser_than_external(spec, config)
}

/// Refuses an external request to merge a task that went without its project's validation.
pub fn refuse_unproven_merge(task: &Task, config: &Config) -> Result<()> {
    let error =
        || refusal(&format!("merge {}, which has not passed its project's validation", task.id));
    if skips_validation(&task.spec.options, task.spec.project.as_ref(), config) {
        Err(error())
    } else {
        Ok(())
    }
}

/// Returns true if a task has no validation although its project has a validation or a holdout.
fn skips_validation(options: &Options, project: Option<&Project>, config: &Config) -> bool {
    let ProjectConfig { validate, gate, .. } = settings::project_config(project, config);
    let holdout = gate.holdout.map(|command| command.0);
    options.validate.is_none()
        && [validate, holdout].iter().flatten().any(|it| !it.trim().is_empty())
}

/// Returns true if the task's params ask for a deployment or a pull request. Params that are stored
/// in a blob cannot be read here, so they are assumed to ask for one.
fn publishes(options: &Options) -> bool {
    let asks = |json| PluginParams::parse(Some(json)).is_ok_and(|params| params.publishes());
    options.merge == Some(MergeMode::Pr)
        || options.params.as_ref().is_some_and(|params| params.inline().is_none_or(asks))
}

fn raises_mode(mode: Option<Mode>, config: &Config) -> bool {
    mode.is_some_and(|mode| mode > settings::configured_mode(config))
}

fn has_worktrees(config: &Config) -> bool {
    config.engine.worktree.enabled.is_none_or(|switch| switch.0)
}

/// Returns true if `engine.allowedCommands` allows the command. The project's own validation and
/// set-up are always allowed, because the user configured them.
pub fn is_allowed_command(command: &str, project: Option<&Project>, config: &Config) -> bool {
    let project = settings::project_config(project, config);
    let list = match &config.engine.allowed_commands {
        Some(list) => list.0.iter().map(String::as_str).collect(),
        None => vec![allowed_commands::DEFAULTS],
    };
    [project.validate, project.setup].iter().flatten().any(|own| own.trim() == command.trim())
        || allowed_commands::is_listed(command, &list)
}

/// Returns the approval that a new external task needs, if any. `detected` is a validation that was
/// detected from the project's own files, which needs no approval.
pub fn required_approval(
    asked: &Options,
    detected: Option<&Text>,
    project: Option<&Project>,
    config: &Config,
) -> Result<Option<ApprovalRequest>> {
    let (own, usual) =
        (asked.checks.as_deref(), settings::project_config(project, config).gate.to_checks()?);
    let mut given = own.into_iter().flat_map(GateSettings::given);
    if let Some(setting) = given.find(|setting| setting.external == ExternalPolicy::Never) {
        return Err(refusal(&format!("set {}", setting.key)));
    }
    let unlisted = |command: Option<&Text>| {
        // A command that is long enough to be in a blob cannot be compared with the list.
        let command = command?.inline().unwrap_or("(too long to show)").to_owned();
        (!command.trim().is_empty() && !is_allowed_command(&command, project, config))
            .then_some(command)
    };
    let is_unlisted = |(setting, command): &(&SettingDeclaration, &Text)| {
        setting.external == ExternalPolicy::ListedCommandsOnly && unlisted(Some(command)).is_some()
    };
    let quoted =
        |what: &str, command| format!("its {what} `{command}` is not in engine.allowedCommands");
    let is_unchecked =
        skill::uses_project_validation(asked.skill()) && skips_validation(asked, project, config);
    let reasons = [
        asked
            .agent_command
            .is_some()
            .then(|| "it is a copy of a task with an agent command".into()),
        unlisted(asked.validate.as_ref().filter(|it| Some(*it) != detected))
            .map(|command| quoted("validation", command)),
        unlisted(asked.setup.as_ref()).map(|command| quoted("set-up", command)),
        // Agents can read the reason, so it must not quote a command that is hidden from them.
        own.iter().flat_map(|checks| checks.texts()).find(is_unlisted).map(|(setting, _)| {
            format!(
                "its {}, which `nightsmith events` shows, is not in engine.allowedCommands",
                setting.key
            )
        }),
        (is_unchecked || own.is_some_and(|checks| checks.weakens(&usual)))
            .then(|| "it asks for weaker checks than its project has".into()),
        publishes(asked).then(|| "it is to be deployed, or pushed for a pull request".into()),
        (asked.merge == Some(MergeMode::Auto)).then(|| "it is to merge by itself".into()),
        budgets::exceeds_default(asked, config)
            .then(|| "its budget is over taskDefaults.maxCostUsd".into()),
    ];
    let reasons: Vec<_> = reasons.into_iter().flatten().collect();
    Ok((!reasons.is_empty()).then(|| approvals::request(reasons.join(", and "), config)))
}
