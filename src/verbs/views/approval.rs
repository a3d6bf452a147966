//! This module defines the view of a request for approval, with everything that would then run.

use schemars::JsonSchema;
use serde::Serialize;

use crate::domain::error::{OrLog, Result};
use crate::domain::gate_settings::LoadedGateSettings;
use crate::domain::merge::MergeMode;
use crate::domain::run::Settings;
use crate::domain::task::Mode;
use crate::domain::text::Text;
use crate::domain::time::Time;
use crate::engine::branch::project_settings;
use crate::engine::machine::dispatchers;
use crate::projections::task::Task;
use crate::rules::agents::{self, Agent};
use crate::rules::settings;
use crate::store::Store;
use crate::workspace::{Workspace, config};

/// The text that replaces a holdout, since the caller may be the agent that must not see it.
const HIDDEN: &str = "(a command that `nightsmith show` prints only for whoever may approve)";

/// An `ApprovalView` is a task's request for approval.
#[derive(Clone, Serialize, JsonSchema)]
pub struct ApprovalView {
    pub reason: String,
    pub granted: bool,
    /// The time at which the task is rejected if it is still waiting.
    pub expires_at: Option<Time>,
    /// What will run if the task is approved. Present only while it waits.
    pub will_run: Option<WillRun>,
}

/// A `WillRun` holds a task's effective settings: its own, with those of the current config.
#[derive(Clone, Serialize, JsonSchema)]
pub struct WillRun {
    pub agent: String,
    pub agent_command: Option<String>,
    /// The agent that takes over at a rate limit, with its command.
    pub fallback: Option<String>,
    /// The agent that the settings name as the reviewer, with its command.
    pub reviewer: Option<String>,
    /// The permission mode. If the task sets none, this is the most permissive among running
    /// engines.
    pub mode: Mode,
    /// True if the task sets no mode, so that `run --mode` decides it.
    pub mode_is_engines: bool,
    pub allowed_tools: Option<String>,
    pub sandbox: Option<String>,
    /// The set-up command. Null if it is chosen from the project's lockfile.
    pub setup: Option<String>,
    /// Globs of the untracked files that the agent gets a copy of.
    pub copy: Vec<String>,
    pub validate: Option<String>,
    /// The further commands that check the work.
    pub checks: Vec<String>,
    /// What is started for the agent and the tests, as a JSON object.
    pub services: Option<String>,
    pub holdout: Option<String>,
    pub merge: Option<MergeMode>,
    /// The params that plugins read, as a JSON object.
    pub params: Option<String>,
    #[serde(skip)]
    real_holdout: Option<String>,
}

impl ApprovalView {
    /// Returns the task's request for approval, or `None` if it has none.
    pub fn of(store: &Store, task: &Task) -> Result<Option<Self>> {
        let Some(approval) = task.approval.as_deref() else { return Ok(None) };
        let is_waiting = !approval.is_granted && !task.has_ended();
        Ok(Some(Self {
            reason: store.text(&approval.reason)?,
            granted: approval.is_granted,
            expires_at: approval.expires_at.filter(|_| !approval.is_granted),
            will_run: is_waiting.then(|| WillRun::of(store, task)).transpose()?.flatten(),
        }))
    }

    /// Reveals the holdout. Call this only for a caller who may approve, and so is not an agent.
    pub fn show_holdout(&mut self) {
        self.will_run.iter_mut().for_each(|it| it.holdout.clone_from(&it.real_holdout));
    }
}

impl WillRun {
    /// Returns `None` if the config is invalid or lacks the task's agent, since nothing would run.
    fn of(store: &Store, task: &Task) -> Result<Option<Self>> {
        let config = config::load(store.dir()).and_then(|it| project_settings::of_task(&it, task));
        let Some(config) = config.ok_or_log("load the config") else {
            return Ok(None);
        };
        let engines = dispatchers::workers(&Workspace::open(store.dir().into()));
        let modes = engines.iter().map(|it| it.mode.unwrap_or(settings::configured_mode(&config)));
        let Ok(settings) = settings::resolve(&task.spec, modes.max(), &config) else {
            return Ok(None);
        };
        let describe = |Agent { name, command, .. }| match command {
            Some(command) => store.text(&command).map(|command| format!("{name} ({command})")),
            None => Ok(name),
        };
        let fallback = agents::fallback(&task.spec.options, &settings.agent, &config).map(describe);
        let reviewer = settings.reviewer.is_some().then(|| Agent::in_use(&settings.for_reviewer()));
        let Settings { agent, agent_command, mode, setup, copy, checks, merge, sandbox, .. } =
            settings;
        let text = |text: Option<&Text>| text.map(|text| store.text(text)).transpose();
        let LoadedGateSettings { holdout, checks, services, .. } =
            store.load(&checks)?.unwrap_or_default();
        let (options, real_holdout) = (&task.spec.options, holdout.filter(|it| !it.is_empty()));
        Ok(Some(Self {
            agent,
            agent_command: text(agent_command.as_ref())?,
            fallback: fallback.transpose()?,
            reviewer: reviewer.map(describe).transpose()?,
            mode,
            mode_is_engines: options.mode.is_none(),
            allowed_tools: text(options.allowed_tools.as_ref())?,
            sandbox: sandbox.map(|sandbox| sandbox.to_string()),
            setup: text(setup.as_ref())?,
            copy,
            validate: text(options.validate.as_ref())?,
            checks: checks.unwrap_or_default(),
            services: services.and_then(|services| serde_json::to_string(&services).ok()),
            holdout: real_holdout.as_ref().map(|_| HIDDEN.into()),
            merge,
            params: text(options.params.as_ref())?,
            real_holdout,
        }))
    }
}
