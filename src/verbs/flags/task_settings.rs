//! This module defines the flags with which `submit` and `retry` say how a task is to be run.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::attempts::AttemptList;
use crate::domain::error::Result;
use crate::domain::gate_settings::GateOptions;
use crate::domain::hours::Moment;
use crate::domain::input::{Dollars, Iterations, List, Name, Switch, Word};
use crate::domain::merge::MergeMode;
use crate::domain::sandbox::SandboxName;
use crate::domain::task::{Mode, Priority};
use crate::formats::params::Params;
use crate::formats::task_file::Draft;

// `TaskSettings` holds the settings that can still change once a task has a branch.
#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TaskSettings {
    /// The command that must pass [default: the project's usual test command]
    #[arg(long, value_name = "COMMAND")]
    pub validate: Option<String>,
    /// Run no validation; the result is unverified
    #[arg(long)]
    pub no_validate: bool,
    /// Do not validate the base first
    #[arg(long)]
    pub no_baseline: bool,
    /// A built-in agent, such as claude, codex or opencode, or one from the config [default: claude]
    #[arg(long, value_name = "NAME")]
    pub agent: Option<Name>,
    /// Use this command as the agent; it gets the prompt on standard input
    #[arg(long, value_name = "COMMAND")]
    pub agent_command: Option<String>,
    /// The agent to use while the task's own agent is rate-limited
    #[arg(long, value_name = "NAME")]
    pub fallback: Option<Name>,
    /// Make N attempts at once and keep the best, or one for each of a list such as claude:opus,codex
    #[arg(long, value_name = "N|AGENTS")]
    pub attempts: Option<AttemptList>,
    /// Do not start before this time, such as 23:00
    #[arg(long, value_name = "TIME")]
    pub after: Option<Moment>,
    /// The budget for all the task's agent calls
    #[arg(long, value_name = "USD", alias = "max-cost-usd")]
    pub max_cost: Option<Dollars>,
    /// A model, or auto to start cheaply and escalate [default: sonnet]
    #[arg(long)]
    pub model: Option<Name>,
    /// The permission mode: supervised, autonomous or yolo [default: the engine's]
    #[arg(long)]
    pub mode: Option<Word<Mode>>,
    /// bubblewrap, docker, podman, proxmox or none [default: the project's]
    #[arg(long, value_name = "NAME")]
    pub sandbox: Option<Word<SandboxName>>,
    /// Try at most this many iterations [default: 5]
    #[arg(long, value_name = "N")]
    pub iterations: Option<Iterations>,
    /// urgent, high, medium, normal or low [default: normal]
    #[arg(long)]
    pub priority: Option<Word<Priority>>,
    /// The skill, such as bug-hunt or research [default: ralph-loop]
    #[arg(short, long)]
    pub template: Option<Name>,
    /// Set one of the task's params, such as worktree=false or copy=.env
    #[arg(long, value_name = "KEY=VALUE")]
    pub param: Vec<String>,
    /// auto merges the task into its base branch when it is done, and pr opens a pull request [default: manual]
    #[arg(long, value_name = "WHEN")]
    pub merge: Option<Word<MergeMode>>,
    /// A task that must be done first
    #[arg(long, value_name = "ID")]
    pub depends_on: Vec<String>,
    /// Files that the task may change; tasks with overlapping globs never run at once
    #[arg(long, value_name = "GLOB")]
    pub touches: Vec<String>,
    /// A label that an engine must have to run the task, such as gpu
    #[arg(long, value_name = "LABEL")]
    pub needs: Vec<String>,
    /// A tag; may be repeated
    #[arg(long)]
    pub tag: Vec<String>,
}

impl TaskSettings {
    /// Applies these flags and the gate's `checks` to a draft, overriding its own values.
    pub fn apply(&self, checks: &GateOptions, mut draft: Draft) -> Result<Draft> {
        let flags = Params {
            validation_command: self.validate.clone(),
            permission_mode: self.mode,
            sandbox: self.sandbox,
            max_iterations: self.iterations,
            max_cost_usd: self.max_cost,
            baseline: self.no_baseline.then_some(Switch(false)),
            gate: checks.clone().without_empty_lists(),
            ..Params::default()
        };
        let flags = flags.over(Params::from_flags(&self.param)?);
        if self.no_validate {
            (draft.no_validate, draft.params.validation_command) = (Some(Switch(true)), None);
        } else if flags.validation_command.is_some() {
            draft.no_validate = None;
        }
        if self.agent.is_some() || self.agent_command.is_some() {
            (draft.agent, draft.agent_command) = (self.agent.clone(), self.agent_command.clone());
        }
        draft.params = flags.over(draft.params);
        draft.fallback = self.fallback.clone().or(draft.fallback);
        draft.model = self.model.clone().or(draft.model);
        draft.attempts = self.attempts.clone().or(draft.attempts);
        draft.after = self.after.clone().or(draft.after);
        draft.priority = self.priority.or(draft.priority);
        draft.template = self.template.clone().or(draft.template);
        draft.merge = self.merge.or(draft.merge);
        let list = |items: &Vec<String>| (!items.is_empty()).then(|| List(items.clone()));
        draft.depends_on = list(&self.depends_on).or(draft.depends_on);
        draft.touches = list(&self.touches).or(draft.touches);
        draft.tags = list(&self.tag).or(draft.tags);
        draft.needs = list(&self.needs).or(draft.needs);
        Ok(draft)
    }
}
