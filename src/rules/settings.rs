//! A run's settings: the task's own, then the engine's flags, then the config, then the defaults.

use super::breaker;
use crate::domain::config::{Config, ProjectConfig};
use crate::domain::error::{Error, Result};
use crate::domain::input::{List, Minutes, Seconds, nearest};
use crate::domain::run::{MODELS, Settings, Timers};
use crate::domain::skill;
use crate::domain::task::{Mode, Options, Project, Spec};
use crate::domain::text::Text;
use crate::formats::checks;

const CLAUDE: &str = "claude";
const MODEL: &str = "sonnet";
const TOOLS: &str = "Write,Read,Edit,Bash,Task";
const AUTO: &str = "auto";
/// Under `model: auto`, a longer prompt is not left to the weakest model.
const LONG_PROMPT_CHARS: usize = 5000;
const ITERATIONS: u32 = 5;
const SECOND_MS: u64 = 1000;
const MINUTE_MS: u64 = 60 * SECOND_MS;

pub fn resolve(spec: &Spec, engine_mode: Option<Mode>, config: &Config) -> Result<Settings> {
    let mut settings = of_options(&spec.options, spec.project.as_ref(), engine_mode, config)?;
    let is_long = spec.prompt.inline().is_none_or(|it| it.chars().nth(LONG_PROMPT_CHARS).is_some());
    if settings.escalates && is_long && settings.model == MODELS[0] {
        settings.model = MODELS[1].into();
    }
    Ok(settings)
}

pub fn of_options(
    options: &Options,
    project: Option<&Project>,
    engine_mode: Option<Mode>,
    config: &Config,
) -> Result<Settings> {
    let (project, defaults) = (project_config(project, config), &config.task_defaults);
    // A project's checks go with a validation, and not with its research or its reports.
    let usual = options.validate.as_ref().map(|_| checks::of_project(&project)).transpose()?;
    let checks = options.checks.clone().unwrap_or_default().over(usual.unwrap_or_default()).boxed();
    let (agent, agent_command) = agent(options, config)?;
    let model = options.model.clone().or(defaults.model.clone().map(|name| name.0));
    let escalates = model.as_ref().is_some_and(|model| model.eq_ignore_ascii_case(AUTO));
    let routed = if escalates { MODELS[skill::tier(options.skill())] } else { MODEL };
    let breaker = options.breaker.as_deref().copied().unwrap_or_default();
    let minutes = |own: Option<u64>, default: Option<Minutes>| own.or(default.map(Minutes::millis));
    // A command agent may rightly print nothing until it has its answer.
    let silence_ms = if agent_command.is_some() { 0 } else { 15 * MINUTE_MS };
    Ok(Settings {
        agent,
        agent_command,
        model: model.filter(|_| !escalates).unwrap_or(routed.into()),
        escalates,
        mode: options.mode.or(engine_mode).unwrap_or(configured_mode(config)),
        allowed_tools: options.allowed_tools.clone().unwrap_or(allowed_tools(config).into()),
        max_iterations: (options.max_iterations.or(defaults.max_iterations.map(|count| count.0)))
            .unwrap_or(ITERATIONS),
        cooldown_ms: (options.cooldown_ms.or(defaults.cooldown_seconds.map(Seconds::millis)))
            .unwrap_or(5 * SECOND_MS),
        timers: Timers {
            agent_ms: minutes(options.agent_timeout_ms, defaults.timeout_minutes)
                .unwrap_or(30 * MINUTE_MS),
            validation_ms: minutes(
                options.validation_timeout_ms,
                defaults.validation_timeout_minutes,
            )
            .unwrap_or(30 * MINUTE_MS),
            silence_ms: minutes(options.silence_ms, defaults.silence_minutes).unwrap_or(silence_ms),
            linger_ms: defaults.linger_seconds.map_or(MINUTE_MS, Seconds::millis),
        },
        baseline: options.validate.is_some() && options.baseline.unwrap_or(true),
        setup: options.setup.clone().or(project.setup.map(Text::from)),
        copy: options.copy.clone().or(project.copy.map(|globs| globs.0)).unwrap_or_default(),
        checks,
        breaker: breaker.over(defaults.circuit_breaker.into()).over(breaker::DEFAULTS),
    })
}

pub fn configured_mode(config: &Config) -> Mode {
    config.engine.permission_mode.map(|word| word.0).unwrap_or_default()
}

pub fn project_config(project: Option<&Project>, config: &Config) -> ProjectConfig {
    project.and_then(|project| config.projects.get(&project.name)).cloned().unwrap_or_default()
}

/// The agent's name, and its command unless it is built in.
pub fn agent(options: &Options, config: &Config) -> Result<(String, Option<Text>)> {
    if let Some(command) = &options.agent_command {
        return Ok((options.agent.clone().unwrap_or("command".into()), Some(command.clone())));
    }
    let default = config.task_defaults.agent.as_ref().map_or(CLAUDE, |name| &name.0);
    let name = options.agent.as_deref().unwrap_or(default);
    if let Some(agent) = config.agents.get(name) {
        return Ok((name.into(), Some(agent.command.as_str().into())));
    }
    if name == CLAUDE {
        return Ok((name.into(), None));
    }
    let hint = match nearest(name, config.agents.keys().map(String::as_str).chain([CLAUDE])) {
        Some(known) => format!("did you mean `{known}`?"),
        None => "give its command with --agent-command, or under `agents:` in the config".into(),
    };
    Err(Error::invalid(format!("there is no agent {name:?}")).hint(hint))
}

fn allowed_tools(config: &Config) -> String {
    let tasksmith = config.models.as_ref().and_then(|models| {
        let tools = models.pointer("/providers/claude_code/config/defaultAllowedTools")?;
        serde_json::from_value::<List>(tools.clone()).ok()
    });
    let tools = config.engine.allowed_tools.clone().or(tasksmith);
    tools.map_or(TOOLS.into(), |tools| tools.0.join(","))
}
