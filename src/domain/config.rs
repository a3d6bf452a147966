//! This module defines the config file.
//!
//! Every field is optional, so that several files can be merged. `rules::settings` has the
//! defaults.

use crate::domain::gate_settings::{GateOptions, ProjectGateOptions};
use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::breaker::Breaker;
use super::gate_settings::keys::SplitKeys;
use super::hours::Hours;
use super::input::{
    Amount, Concurrency, Count, Dollars, Iterations, List, Minutes, Name, Percent, Runs, Seconds,
    Streak, Switch, Word,
};
use super::merge::{MergeMode, MergeStyle};
use super::pull::{ForgeConfig, PullConfig};
use super::sandbox::SandboxName;
use super::task::{Mode, Priority};
use super::usage::MaxUsage;

/// A key of TaskSmith's config that is accepted and has no effect.
type Reserved = Option<Value>;

/// The config is the file `config/nightsmith.yaml` in a Nightsmith workspace.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    #[serde(deserialize_with = "or_empty")]
    pub workspace: WorkspaceConfig,
    #[serde(deserialize_with = "or_empty")]
    pub engine: EngineConfig,
    #[serde(deserialize_with = "or_empty")]
    pub task_defaults: TaskDefaults,
    /// Command agents, and settings for the built-in agents, by name.
    #[serde(deserialize_with = "entries")]
    pub agents: BTreeMap<String, AgentConfig>,
    /// Settings for the tasks of one project, by the project's name.
    #[serde(deserialize_with = "entries")]
    pub projects: BTreeMap<String, ProjectConfig>,
    /// Settings for the forges that pull requests are opened on, by the host in a remote's URL.
    #[serde(deserialize_with = "or_empty")]
    pub forges: BTreeMap<String, ForgeConfig>,
    /// The prices of Codex's tokens, by a part of the model's name. The longest match is used, and
    /// `*` matches any model.
    #[serde(deserialize_with = "or_empty")]
    pub prices: BTreeMap<String, Price>,
    #[serde(deserialize_with = "or_empty")]
    pub memory: MemoryConfig,
    #[serde(deserialize_with = "or_empty")]
    pub sandbox: SandboxConfig,
    #[serde(deserialize_with = "or_empty")]
    pub store: StoreConfig,
    pub schedules: Option<Vec<ScheduleConfig>>,
    #[serde(deserialize_with = "or_empty")]
    pub scheduling: SchedulingConfig,
    /// Model settings, of which only `providers.claude_code.config.defaultAllowedTools` is read, as
    /// `engine.allowedTools`.
    pub models: Option<Value>,
    /// The connections, in lists `outbound` and `inbound` of `provider`, `enabled` and `config`.
    pub communication: Option<Value>,
    /// The plugins, as a list of names or of `name`, `enabled` and `config`.
    pub plugins: Option<Value>,
    #[serde(rename = "$schema")]
    schema: Reserved,
    system: Reserved,
    file_sharing: Reserved,
}

impl Config {
    /// Returns the names of the agents under `agents`, and of all fallback agents.
    pub fn agent_names(&self) -> impl Iterator<Item = &str> {
        let fallbacks =
            self.agents.values().map(|agent| &agent.fallback).chain([&self.task_defaults.fallback]);
        self.agents.keys().chain(fallbacks.flatten().map(|name| &name.0)).map(String::as_str)
    }
}

/// The `workspace` section says where projects are.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[expect(clippy::struct_field_names, reason = "the keys are TaskSmith's")]
pub struct WorkspaceConfig {
    /// A folder whose subfolders are projects.
    pub projects_dir: Option<PathBuf>,
    global_config_dir: Reserved,
    templates_dir: Reserved,
}

/// The `engine` section controls how the engine runs tasks.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct EngineConfig {
    /// The number of tasks that one `run` works on at once.
    pub concurrency: Option<Concurrency>,
    /// This machine's labels, which are matched against the `needs` of tasks.
    pub labels: Option<List>,
    /// The hours of the day in which `run` works, such as `22:00-07:00`. A time zone may follow.
    pub hours: Option<Hours>,
    pub permission_mode: Option<Word<Mode>>,
    /// The tools that Claude may use without asking.
    pub allowed_tools: Option<List>,
    /// The commands that a task from an external caller may use without waiting for approval.
    pub allowed_commands: Option<List>,
    /// Environment variables that agents, set-up and validation get beyond the built-in list.
    pub pass_env: Option<List>,
    #[serde(deserialize_with = "or_empty")]
    pub worktree: WorktreeConfig,
    #[serde(deserialize_with = "or_empty")]
    pub approval_gates: ApprovalGates,
    /// The free disk space, in megabytes, below which no task starts.
    pub min_free_disk_mb: Option<Amount>,
    dashboard_interval_minutes: Reserved,
}

/// The `approvalGates` section says which tasks wait for a person's approval.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ApprovalGates {
    pub enabled: Option<Switch>,
    /// How long a task waits for approval before it is rejected. Zero means no limit.
    pub timeout_minutes: Option<Minutes>,
    pub require_approval: Option<Vec<ApprovalRule>>,
}

/// An approval rule selects tasks that need approval. A task needs it if any one field matches.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ApprovalRule {
    pub template: Option<List>,
    pub source: Option<List>,
    pub tags: Option<List>,
    pub params: Option<Map<String, Value>>,
}

/// The `worktree` section says whether tasks run in worktrees, and where those are created.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct WorktreeConfig {
    /// False makes tasks run in place unless they say `worktree: true`.
    pub enabled: Option<Switch>,
    pub dir: Option<PathBuf>,
    /// The most disk space, in MiB, for the gate's checkouts, saved dependencies and spare worktrees.
    pub max_cache_mb: Option<Amount>,
}

/// The `taskDefaults` section has the settings for tasks that do not give their own.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct TaskDefaults {
    pub agent: Option<Name>,
    /// The agent to use while a task's own agent is rate limited.
    pub fallback: Option<Name>,
    pub model: Option<Name>,
    pub priority: Option<Word<Priority>>,
    /// The sandbox in which agents, set-up and validation run.
    pub sandbox: Option<Word<SandboxName>>,
    pub max_iterations: Option<Iterations>,
    /// The pause between iterations.
    pub cooldown_seconds: Option<Seconds>,
    /// The time limit for one agent call.
    pub timeout_minutes: Option<Minutes>,
    /// The time limit for one validation or set-up.
    pub validation_timeout_minutes: Option<Minutes>,
    /// How long an agent may print nothing.
    pub silence_minutes: Option<Minutes>,
    /// How long an agent may keep running after it has given its result.
    pub linger_seconds: Option<Seconds>,
    #[serde(deserialize_with = "or_empty")]
    pub circuit_breaker: BreakerConfig,
    /// The budget of one task.
    #[serde(alias = "max_cost_usd")]
    pub max_cost_usd: Option<Dollars>,
    #[serde(deserialize_with = "or_empty")]
    pub budget: BudgetConfig,
    /// `auto` merges each task as soon as it is done, and `pr` opens a pull request for it.
    pub merge: Option<Word<MergeMode>>,
    #[serde(alias = "merge_style")]
    pub merge_style: Option<Word<MergeStyle>>,
    /// The total number of iterations that the agent gets to fix a merge that conflicts or fails.
    #[serde(alias = "merge_repairs")]
    pub merge_repairs: Option<Runs>,
    pub pull_requests: Option<PullConfig>,
    /// False turns off the notification that a task is done.
    pub notify_on_complete: Option<Switch>,
    /// False turns off the notification that a task has failed.
    pub notify_on_failure: Option<Switch>,
}

/// The `store` section configures the database of a fleet.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct StoreConfig {
    /// The URL of the database that several machines share the log through.
    pub postgres: Option<String>,
    /// How long a runner in a fleet may go without renewing its lease before it loses its task.
    pub lease_seconds: Option<Count<3600, 4>>,
}

/// The `sandbox` section configures sandboxes. Docker and Proxmox are configured under `plugins`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "keys such as `requiredForYolo`; a name goes under `taskDefaults.sandbox`"
)]
pub struct SandboxConfig {
    /// The sandbox for a task in yolo mode that would otherwise have none.
    pub required_for_yolo: Option<Word<SandboxName>>,
    /// The sandbox for a task from an external caller that would otherwise have none.
    pub required_for_external: Option<Word<SandboxName>>,
    #[serde(deserialize_with = "or_empty")]
    pub bubblewrap: BubblewrapConfig,
}

/// The `bubblewrap` section says what commands in a bubblewrap sandbox can reach.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BubblewrapConfig {
    /// Folders that commands may write to, in addition to their worktree.
    pub caches: Option<List>,
    /// Files and folders that commands may read, in addition to the system and its toolchains.
    pub readable: Option<List>,
    /// False gives commands no network access.
    pub network: Option<Switch>,
}

/// The `budget` section limits the spend of all tasks together. An amount of zero means no limit.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct BudgetConfig {
    pub daily_usd: Option<Dollars>,
    pub weekly_usd: Option<Dollars>,
    pub monthly_usd: Option<Dollars>,
    pub warn_at_percent: Option<Percent>,
    /// False only warns. True enforces the daily, weekly and monthly budgets even under a
    /// subscription.
    pub enforce: Option<Switch>,
    /// The amount that is reserved for one agent call.
    pub reserve_usd: Option<Dollars>,
}

/// The circuit breaker fails a task after this many iterations in a row with one kind of failure.
/// Zero turns a rule off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "keys such as `enabled`"
)]
pub struct BreakerConfig {
    enabled: Option<Switch>,
    /// The limit on iterations with the same failure of the tools or the environment.
    #[serde(alias = "max_consecutive_infra")]
    max_consecutive_infra: Option<Streak>,
    /// The limit on iterations in which the agent claims success and the validation fails.
    #[serde(alias = "max_consecutive_contradictions")]
    max_consecutive_contradictions: Option<Streak>,
    #[serde(alias = "max_consecutive_identical_failures")]
    max_consecutive_identical_failures: Option<Streak>,
    #[serde(alias = "max_consecutive_timeouts")]
    max_consecutive_timeouts: Option<Streak>,
    /// The limit on iterations that change no file.
    #[serde(alias = "max_consecutive_unchanged")]
    max_consecutive_unchanged: Option<Streak>,
    /// The cost at which a task that has not passed fails.
    #[serde(alias = "cost_ceiling_usd")]
    cost_ceiling_usd: Option<Dollars>,
}

impl From<BreakerConfig> for Breaker {
    fn from(config: BreakerConfig) -> Self {
        let count = |streak: Option<Streak>| streak.map(|streak| streak.0);
        Self {
            enabled: config.enabled.map(|switch| switch.0),
            infra: count(config.max_consecutive_infra),
            contradictions: count(config.max_consecutive_contradictions),
            identical: count(config.max_consecutive_identical_failures),
            timeouts: count(config.max_consecutive_timeouts),
            unchanged: count(config.max_consecutive_unchanged),
            ceiling_micro_usd: config.cost_ceiling_usd.map(Dollars::to_micro_usd),
        }
    }
}

/// An entry under `agents` defines a command agent, or has settings for a built-in agent.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AgentConfig {
    /// The agent's command, which runs under `sh -c` in the worktree with the prompt on standard
    /// input.
    pub command: Option<String>,
    /// The command of an agent that speaks the Agent Client Protocol. It runs under `sh -c`.
    pub acp: Option<String>,
    /// The shares of the agent's subscription past which no call starts.
    #[serde(alias = "max_usage_percent")]
    pub max_usage_percent: Option<MaxUsage>,
    /// The model for tasks that name none.
    pub model: Option<Name>,
    /// The agent to use while this agent is rate limited.
    pub fallback: Option<Name>,
}

/// A price is the cost of a model, in dollars per million tokens.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Price {
    pub input: Dollars,
    /// The price of cached input tokens. The default is `input`.
    #[serde(alias = "cached_input", alias = "cached")]
    pub cached_input: Option<Dollars>,
    pub output: Dollars,
}

/// The `memory` section has TaskSmith's three tiers of memory, of which only `hot` is used.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MemoryConfig {
    #[serde(deserialize_with = "or_empty")]
    pub hot: HotTier,
    warm: Reserved,
    cold: Reserved,
}

/// The `memory.hot` section configures the memories that go into prompts.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HotTier {
    #[serde(deserialize_with = "or_empty")]
    pub config: HotConfig,
    provider: Reserved,
    enabled: Reserved,
}

/// The `memory.hot.config` section says which memories go into prompts, and how many.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct HotConfig {
    /// The file to use instead of `directives/MEMORY.md`.
    pub memory_file: Option<PathBuf>,
    /// The number of tokens that memories may take in a prompt. Zero leaves memories out.
    pub max_hot_tokens: Option<Amount>,
    /// The number of days for which a memory counts as recent.
    pub load_days: Option<Amount>,
    daily_log_dir: Reserved,
}

/// The `scheduling` section has the settings that all schedules share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SchedulingConfig {
    /// A list of schedules, in the same form as `schedules`.
    pub tasks: Option<Vec<ScheduleConfig>>,
    /// The time zone of schedules that name none. The default is the machine's time zone.
    #[serde(alias = "timeZone", alias = "tz")]
    pub timezone: Option<Name>,
    pub enabled: Option<Switch>,
    provider: Reserved,
}

/// A schedule creates a task at the times that its cron expression gives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScheduleConfig {
    pub name: Name,
    #[serde(alias = "schedule")]
    pub cron: Name,
    /// The time zone of `cron`, such as `Europe/Madrid`.
    #[serde(alias = "timeZone", alias = "tz")]
    pub timezone: Option<Name>,
    pub enabled: Option<Switch>,
    description: Reserved,
    /// The task to create, with the keys of a task file.
    #[serde(flatten)]
    pub task: Map<String, Value>,
}

/// An entry under `projects` has the settings for one project's tasks.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", remote = "Self")]
#[schemars(rename = "ProjectConfig")]
pub struct ProjectConfig {
    /// The project's folder, if it is not under `projects/` or `workspace.projectsDir`.
    pub path: Option<PathBuf>,
    /// The git remote that the project is cloned from, and through which a fleet shares commits.
    pub remote: Option<String>,
    /// The validation of coding tasks that name none.
    pub validate: Option<String>,
    /// The command that makes a fresh checkout usable. Empty for none.
    pub setup: Option<String>,
    /// The sandbox in which the project's agents, set-up and validation run.
    pub sandbox: Option<Word<SandboxName>>,
    /// Globs of untracked files to copy into each checkout.
    pub copy: Option<List>,
    #[serde(flatten, skip_deserializing)]
    #[schemars(!skip_deserializing)]
    pub gate: ProjectGateOptions,
    /// `auto` merges each task as soon as it is done, and `pr` opens a pull request for it.
    pub merge: Option<Word<MergeMode>>,
    #[serde(alias = "merge_style")]
    pub merge_style: Option<Word<MergeStyle>>,
    /// The total number of iterations that the agent gets to fix a merge that conflicts or fails.
    #[serde(alias = "merge_repairs")]
    pub merge_repairs: Option<Runs>,
    pub pull_requests: Option<PullConfig>,
}

impl<'de> Deserialize<'de> for ProjectConfig {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut gate = GateOptions::default();
        // `remote = "Self"` has made the derived code an inherent function, which this calls.
        #[expect(clippy::disallowed_methods, reason = "`SplitKeys` takes the gate's settings")]
        let rest = Self::deserialize(SplitKeys::new(from, &mut gate))?;
        Ok(Self { gate: gate.into(), ..rest })
    }
}

impl Serialize for ProjectConfig {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, to)
    }
}

/// Deserializes null as the default value. In YAML, a section whose keys are all commented out is
/// null.
fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// Deserializes a map in which an entry may be empty.
fn entries<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<BTreeMap<String, T>, D::Error> {
    let entries: BTreeMap<String, Option<T>> = or_empty(from)?;
    Ok(entries.into_iter().map(|(name, entry)| (name, entry.unwrap_or_default())).collect())
}

impl EngineConfig {
    /// Returns the names of the environment variables that the config passes to every command.
    pub fn passed_variables(&self) -> &[String] {
        self.pass_env.as_ref().map_or(&[], |names| &names.0)
    }
}
