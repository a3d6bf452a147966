//! This module resolves a run's settings. The task's own options come first, then the engine's
//! flags, then the config, and then the built-in defaults.

use super::agents::{self, Agent};
use super::{breaker, sandboxes};
use crate::agent;
use crate::domain::config::{Config, ProjectConfig};
use crate::domain::error::Result;
use crate::domain::input::{List, Minutes, Seconds};
use crate::domain::run::{Protocol, ReviewerAgent, Settings, Timers};
use crate::domain::skill;
use crate::domain::task::{Mode, Options, Project, Spec};
use crate::domain::text::Text;
use crate::domain::time::MINUTE_MS;
use crate::projections::task::Task;

const DEFAULT_TOOLS: &str = "Write,Read,Edit,Bash,Task";
const AUTO: &str = "auto";
/// With `model: auto`, a prompt that is longer than this skips the weakest model.
const LONG_PROMPT_CHARS: usize = 5000;
const DEFAULT_ITERATIONS: u32 = 5;
const DEFAULT_COOLDOWN_MS: u64 = 5000;

/// Returns the settings for a run of the task `spec`, under an engine that has the mode
/// `engine_mode`.
pub fn resolve(spec: &Spec, engine_mode: Option<Mode>, config: &Config) -> Result<Settings> {
    let mut settings = of_options(&spec.options, spec.project.as_ref(), engine_mode, config)?;
    let is_long = spec.prompt.inline().is_none_or(|it| it.chars().nth(LONG_PROMPT_CHARS).is_some());
    let tiers = agent::capabilities(&settings.protocol()).model_tiers;
    if is_long && tiers.first() == Some(&&*settings.model) {
        settings.model = model_after(&settings, 1).into();
    }
    settings.sandbox = sandboxes::of_spec(spec, settings.mode, config);
    Ok(settings)
}

/// Returns the settings for validating a task outside a run of the engine's: for a manual claim or
/// for a merge.
pub fn of_task(task: &Task, config: &Config) -> Result<Settings> {
    let settings = resolve(&task.spec, None, config)?;
    Ok(Settings { sandbox: sandboxes::of_task(task, settings.mode, config), ..settings })
}

/// Returns the settings for a set of options. The result has no sandbox, because choosing one
/// requires a whole task.
pub fn of_options(
    options: &Options,
    project: Option<&Project>,
    engine_mode: Option<Mode>,
    config: &Config,
) -> Result<Settings> {
    let settings = without_reviewer(options, project, engine_mode, config)?;
    let Some(choice) = settings.checks.as_ref().and_then(|it| it.reviewer.clone()) else {
        return Ok(settings);
    };
    let agent = choice.agent.map(|name| Agent::named(&name.0, config)).transpose()?;
    let mut options = agent.map_or(options.clone(), |it| agents::options_for(&it, options, config));
    options.model = choice.model.map(|name| name.0).or(options.model);
    let Settings { agent, agent_command, command_protocol, model, timers, .. } =
        without_reviewer(&options, project, engine_mode, config)?;
    let reviewer = ReviewerAgent {
        agent,
        agent_command,
        command_protocol,
        model,
        silence_ms: timers.silence_ms,
    };
    Ok(Settings { reviewer: Some(Box::new(reviewer)), ..settings })
}

fn without_reviewer(
    options: &Options,
    project: Option<&Project>,
    engine_mode: Option<Mode>,
    config: &Config,
) -> Result<Settings> {
    let (project, defaults) = (project_config(project, config), &config.task_defaults);
    // A project's checks apply only to tasks that have a validation, and not to research or
    // reports.
    let usual = options.validate.as_ref().map(|_| project.gate.to_checks()).transpose()?;
    let checks =
        options.checks.clone().unwrap_or_default().with_defaults(usual.unwrap_or_default()).boxed();
    let agent = Agent::of(options, config)?;
    let mut model = model(&agent, options, config);
    let is_auto = model.take_if(|model| model.eq_ignore_ascii_case(AUTO)).is_some();
    let capabilities = agent::capabilities(&agent.protocol);
    let routed =
        capabilities.model_tiers.get(skill::model_tier(options.skill())).filter(|_| is_auto);
    let breaker = options.breaker.as_deref().copied().unwrap_or_default();
    let minutes = |own: Option<u64>, default: Option<Minutes>| own.or(default.map(Minutes::millis));
    Ok(Settings {
        command_protocol: Some(agent.protocol)
            .filter(|it| *it != Protocol::COMMAND && agent.command.is_some()),
        agent: agent.name,
        agent_command: agent.command,
        model: model
            .unwrap_or_else(|| routed.copied().unwrap_or(capabilities.default_model).into()),
        escalates: routed.is_some(),
        mode: options.mode.or(engine_mode).unwrap_or(configured_mode(config)),
        allowed_tools: options.allowed_tools.clone().unwrap_or(allowed_tools(config).into()),
        max_iterations: (options.max_iterations.or(defaults.max_iterations.map(|count| count.0)))
            .unwrap_or(DEFAULT_ITERATIONS),
        cooldown_ms: (options.cooldown_ms.or(defaults.cooldown_seconds.map(Seconds::millis)))
            .unwrap_or(DEFAULT_COOLDOWN_MS),
        timers: Timers {
            agent_ms: minutes(options.agent_timeout_ms, defaults.timeout_minutes)
                .unwrap_or(30 * MINUTE_MS),
            validation_ms: minutes(
                options.validation_timeout_ms,
                defaults.validation_timeout_minutes,
            )
            .unwrap_or(30 * MINUTE_MS),
            silence_ms: minutes(options.silence_ms, defaults.silence_minutes)
                .unwrap_or(capabilities.silence_ms),
            linger_ms: defaults.linger_seconds.map_or(MINUTE_MS, Seconds::millis),
        },
        baseline: options.validate.is_some() && options.baseline.unwrap_or(true),
        setup: options.setup.clone().or(project.setup.map(Text::from)),
        copy: options.copy.clone().or(project.copy.map(|globs| globs.0)).unwrap_or_default(),
        checks,
        merge: options.merge.or(project.merge.or(defaults.merge).map(|word| word.0)),
        breaker: breaker
            .with_defaults(defaults.circuit_breaker.into())
            .with_defaults(breaker::DEFAULTS),
        sandbox: None,
        reviewer: None,
    })
}

/// Returns the permission mode that the config sets, or the default mode.
pub fn configured_mode(config: &Config) -> Mode {
    config.engine.permission_mode.map(|word| word.0).unwrap_or_default()
}

/// Returns the config's entry for a project, or an empty entry if there is none.
pub fn project_config(project: Option<&Project>, config: &Config) -> ProjectConfig {
    project.and_then(|project| config.projects.get(&project.name)).cloned().unwrap_or_default()
}

fn allowed_tools(config: &Config) -> String {
    let tasksmith = config.models.as_ref().and_then(|models| {
        let tools = models.pointer("/providers/claude_code/config/defaultAllowedTools")?;
        serde_json::from_value::<List>(tools.clone()).ok()
    });
    let tools = config.engine.allowed_tools.clone().or(tasksmith);
    tools.map_or(DEFAULT_TOOLS.into(), |tools| tools.0.join(","))
}

/// Returns the model for a run's next iteration, after `failures` iterations that did not pass.
pub fn model_after(settings: &Settings, failures: usize) -> &str {
    let tiers = agent::capabilities(&settings.protocol()).model_tiers;
    let first = tiers.iter().position(|model| settings.escalates && *model == settings.model);
    first.map_or(&settings.model, |first| tiers[(first + failures).min(tiers.len() - 1)])
}

/// Returns the name under which a call with `model` is logged. A command that was given no model may
/// use any, so its calls go by the agent's own name.
pub fn logged_model<'a>(settings: &'a Settings, model: &'a str) -> &'a str {
    let default = agent::capabilities(&settings.protocol()).default_model;
    let is_own_choice =
        settings.agent_command.is_some() || agent::capabilities(&settings.protocol()).speaks_acp;
    let is_unknown = is_own_choice && !settings.escalates && model == default;
    if is_unknown { &settings.agent } else { model }
}

/// Returns the model that the task or the config names for `agent`, if either does.
fn model(agent: &Agent, options: &Options, config: &Config) -> Option<String> {
    let of_agent = config.agents.get(&agent.name).and_then(|agent| agent.model.as_ref());
    let default = config.task_defaults.model.as_ref().filter(|name| suits(&name.0, agent, config));
    options.model.clone().or(of_agent.or(default).map(|name| name.0.clone()))
}

/// Returns true if the default model for all tasks, which the user chose with one agent in mind,
/// also suits `agent`.
fn suits(model: &str, agent: &Agent, config: &Config) -> bool {
    let own = agent::capabilities(&agent.protocol);
    let is_others = agent::BUILT_IN.iter().any(|other| other.capabilities().owns_model(model));
    let default = agents::default_name(config);
    let is_for_other = default != own.name && agent::built_in(default).is_some();
    // An ACP agent refuses a model that it does not offer.
    if own.speaks_acp {
        return default == agent.name;
    }
    agent.command.is_some()
        || own.owns_model(model)
        || !is_others && (own.model_prefix.is_none() || !is_for_other)
}
