//! What a request from outside may ask for. It is accepted, parked for approval or refused, and never rewritten.

use super::approvals::{self, Request};
use super::{budgets, settings};
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::input::Switch;
use crate::domain::merge::MergeMode;
use crate::domain::task::{Mode, Options, Project, Spec};
use crate::domain::text::Text;
use crate::formats::task_file::Draft;
use crate::formats::{checks, command};

/// The starts of the params by which TaskSmith chooses a sandbox, or leaves one.
const SANDBOX_PARAMS: [&str; 4] = ["sandbox", "docker", "proxmox", "allowunsandboxed"];

pub fn refusal(action: &str) -> Error {
    Error::invalid(format!("a request from outside cannot {action}"))
        .hint("leave that out, or use the command line")
}

pub fn refuse_privileges(draft: &Draft, config: &Config) -> Result<()> {
    let params = &draft.params;
    let is_sandbox =
        |key: &String| SANDBOX_PARAMS.iter().any(|it| key.trim().to_lowercase().starts_with(it));
    let privileges = [
        (raises(params.permission_mode.map(|word| word.0), config), "raise the permission mode"),
        (params.allowed_tools.is_some(), "choose the allowed tools"),
        (draft.agent_command.is_some(), "name an agent command"),
        (params.others.keys().any(is_sandbox), "name a sandbox"),
        (params.copy.is_some(), "name files to copy"),
        (params.worktree == Some(Switch(false)) && has_worktrees(config), "work in your checkout"),
        (draft.include_dirty == Some(Switch(true)), "take your uncommitted changes"),
    ];
    privileges
        .iter()
        .find(|(is_asked, _)| *is_asked)
        .map_or(Ok(()), |(_, action)| Err(refusal(action)))
}

/// Whether a task has what no outsider could have given it. Their words must not reach its agent.
pub fn is_privileged(spec: &Spec, config: &Config) -> bool {
    let Options { mode, allowed_tools, copy, .. } = &spec.options;
    let is_in_checkout = spec.base.is_none() && spec.project.as_ref().is_some_and(|it| it.git);
    raises(*mode, config)
        || allowed_tools.is_some()
        || copy.is_some()
        || is_in_checkout && has_worktrees(config)
}

fn raises(mode: Option<Mode>, config: &Config) -> bool {
    mode.is_some_and(|mode| mode > settings::configured_mode(config))
}

fn has_worktrees(config: &Config) -> bool {
    config.engine.worktree.enabled.is_none_or(|switch| switch.0)
}

/// The project's own commands are the user's, and so count as listed.
pub fn is_listed(command: &str, project: Option<&Project>, config: &Config) -> bool {
    let project = settings::project_config(project, config);
    let list = match &config.engine.allowed_commands {
        Some(list) => list.0.iter().map(String::as_str).collect(),
        None => vec![command::DEFAULTS],
    };
    [project.validate, project.setup].iter().flatten().any(|own| own.trim() == command.trim())
        || command::is_listed(command, &list)
}

/// `asked` holds what the request gave, and none of the defaults.
pub fn approval(
    asked: &Options,
    project: Option<&Project>,
    config: &Config,
) -> Result<Option<Request>> {
    let (own, usual) =
        (asked.checks.as_deref(), checks::of_project(&settings::project_config(project, config))?);
    let unlisted = |command: Option<&Text>| {
        let command = command?.inline()?.to_owned();
        (!command.trim().is_empty() && !is_listed(&command, project, config)).then_some(command)
    };
    let quoted =
        |what: &str, command| format!("its {what} `{command}` is not in engine.allowedCommands");
    let doubts = [
        unlisted(asked.validate.as_ref()).map(|command| quoted("validation", command)),
        unlisted(asked.setup.as_ref()).map(|command| quoted("set-up", command)),
        // Agents can read a reason.
        unlisted(own.and_then(|checks| checks.holdout.as_ref())).map(|_| {
            "its holdout, which `nightsmith events` shows, is not in engine.allowedCommands".into()
        }),
        own.is_some_and(|checks| checks.weaken(&usual))
            .then(|| "it asks less of the gate than its project does".into()),
        (asked.merge == Some(MergeMode::Auto)).then(|| "it is to merge by itself".into()),
        budgets::exceeds_default(asked, config)
            .then(|| "its budget is over taskDefaults.maxCostUsd".into()),
    ];
    let doubts: Vec<_> = doubts.into_iter().flatten().collect();
    Ok((!doubts.is_empty()).then(|| approvals::request(doubts.join(", and "), config)))
}
