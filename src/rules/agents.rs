//! This module chooses the agent for a task, and decides how long an agent is not called after a rate
//! limit or an API outage.

use super::decision::Decision;
use super::usage;
use crate::agent;
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::event::{AgentPause, Event};
use crate::domain::input::closest_match;
use crate::domain::limits::LONGEST_PAUSE_MS;
use crate::domain::run::{Protocol, Settings};
use crate::domain::task::Options;
use crate::domain::text::Text;
use crate::domain::time::{MINUTE_MS, Time};
use crate::domain::usage::Window;
use crate::projections::state::State;

/// The agent name that is used for a command that was given no name.
pub const UNNAMED_COMMAND: &str = "command";
/// The time that is added to the reset time which a provider reports.
const RESET_MARGIN_MS: u64 = MINUTE_MS;
/// The pause after a rate limit whose reset time is unknown.
const UNKNOWN_RESET_PAUSE_MS: u64 = 15 * MINUTE_MS;
const FIRST_OUTAGE_PAUSE_MS: u64 = 5000;
const LONGEST_OUTAGE_PAUSE_MS: u64 = 10 * MINUTE_MS;
/// An outage within this time of the end of the last pause counts as the same outage.
const SAME_OUTAGE_MS: u64 = 30 * MINUTE_MS;

/// An `Agent` identifies the program that works on a task: a built-in agent, or a command.
#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    pub name: String,
    /// The command to run, or `None` for a built-in agent.
    pub command: Option<Text>,
    pub protocol: Protocol,
}

/// A `Hold` is a time in which an agent is not called.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub agent: String,
    pub until: Time,
    pub cause: HoldCause,
}

/// A `HoldCause` says why an agent is not called.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HoldCause {
    RateLimit,
    Outage,
    /// The agent has used `percent` of a window of its subscription, and the config allows no more.
    Usage {
        window: Window,
        percent: f64,
        max_percent: u32,
    },
}

impl Agent {
    /// Returns the agent that a task's options name, or the default agent.
    pub fn of(options: &Options, config: &Config) -> Result<Self> {
        if let Some(command) = &options.agent_command {
            let name = options.agent.clone().unwrap_or(UNNAMED_COMMAND.into());
            return Ok(Self { name, command: Some(command.clone()), protocol: Protocol::COMMAND });
        }
        Self::named(options.agent.as_deref().unwrap_or(default_name(config)), config)
    }

    /// Returns the configured or built-in agent with this name.
    pub fn named(name: &str, config: &Config) -> Result<Self> {
        let own = config.agents.get(name);
        if let Some(command) = own.and_then(|agent| agent.acp.as_deref()) {
            let (command, protocol) = (Some(command.into()), agent::acp_protocol(name));
            return Ok(Self { name: name.into(), command, protocol });
        }
        let command = own.and_then(|agent| agent.command.as_deref()).map(Text::from);
        if command.is_some() || agent::built_in(name).is_some() {
            let protocol = Protocol::of(name, command.as_ref());
            return Ok(Self { name: name.into(), command, protocol });
        }
        let hint = match closest_match(
            name,
            config.agents.keys().map(String::as_str).chain(agent::names()),
        ) {
            Some(known) => format!("did you mean `{known}`?"),
            None => {
                "give its command with --agent-command, or under `agents:` in the config".into()
            }
        };
        Err(Error::invalid(format!("there is no agent {name:?}")).hint(hint))
    }

    /// Returns the agent that a run with these settings uses.
    pub fn in_use(settings: &Settings) -> Self {
        let (name, command) = (settings.agent.clone(), settings.agent_command.clone());
        Self { name, command, protocol: settings.protocol() }
    }

    /// Returns the key under which the agent's pauses are recorded. The key of an unnamed command
    /// includes a hash of the command, so that unrelated commands do not share a pause.
    pub fn key(&self) -> String {
        let hash = match self.command.as_ref().filter(|_| self.name == UNNAMED_COMMAND) {
            None => return self.name.clone(),
            Some(Text::Inline(command)) => blake3::hash(command.as_bytes()).to_string(),
            Some(Text::Blob(blob)) => blob.hash.clone(),
        };
        format!("{UNNAMED_COMMAND}-{hash:.8}")
    }

    /// Returns the longest of the holds that keep the agent from being called now.
    pub fn hold(&self, state: &State, config: &Config, now: Time) -> Option<Hold> {
        let pause = state.totals.limits(now).find(|limit| limit.agent == self.key());
        let pause = pause.map(|AgentPause { agent, until, outages, .. }| Hold {
            agent: agent.clone(),
            until: *until,
            cause: if outages.is_some() { HoldCause::Outage } else { HoldCause::RateLimit },
        });
        pause.into_iter().chain(usage::hold(state, self, config, now)).max_by_key(|it| it.until)
    }
}

/// Fails if the options name an agent, a fallback or a reviewer that does not exist.
pub fn check_names(options: &Options, config: &Config) -> Result<()> {
    Agent::of(options, config)?;
    let reviewer = options.checks.as_ref().and_then(|it| it.reviewer.as_ref()?.agent.as_ref());
    let of_attempts = options.attempts.iter().flatten().filter_map(|it| it.agent.as_ref());
    let mut others = options.fallback.iter().chain(reviewer.map(|name| &name.0)).chain(of_attempts);
    others.try_for_each(|name| Agent::named(name, config).map(drop))
}

/// Returns the name of the agent for tasks that name none.
pub fn default_name(config: &Config) -> &str {
    config.task_defaults.agent.as_ref().map_or(agent::DEFAULT.capabilities().name, |name| &name.0)
}

/// Returns the task's own agent or, while that is held, its fallback. If neither is available,
/// the error is the hold that ends first.
pub fn available_agent(
    state: &State,
    options: &Options,
    own: Agent,
    config: &Config,
    now: Time,
) -> Result<Agent, Hold> {
    let Some(hold) = own.hold(state, config, now) else { return Ok(own) };
    match fallback(options, &own.name, config).map(|it| (it.hold(state, config, now), it)) {
        Some((None, fallback)) => Ok(fallback),
        Some((Some(other), _)) if other.until < hold.until => Err(other),
        _ => Err(hold),
    }
}

/// Returns the agent that takes over while the agent named `own` is paused.
pub fn fallback(options: &Options, own: &str, config: &Config) -> Option<Agent> {
    let of_agent = config.agents.get(own).and_then(|agent| agent.fallback.as_ref());
    let configured = of_agent.or(config.task_defaults.fallback.as_ref()).map(|name| &name.0);
    options.fallback.as_ref().or(configured).and_then(|name| Agent::named(name, config).ok())
}

/// Returns the task's options, adjusted for `agent`. The task's model is dropped for a fallback
/// agent, because it was chosen for the task's own agent.
pub fn options_for(agent: &Agent, options: &Options, config: &Config) -> Options {
    if Agent::of(options, config).is_ok_and(|own| own.key() == agent.key()) {
        return options.clone();
    }
    Options { agent: Some(agent.name.clone()), agent_command: None, model: None, ..options.clone() }
}

/// Returns the end of the pause for a rate limit that was hit at `hit_at`. `reset` is the reset
/// time that the provider reported.
pub fn pause_end(hit_at: Time, reset: Option<Time>) -> Time {
    let end = reset.map_or(hit_at.after(UNKNOWN_RESET_PAUSE_MS), |reset| {
        reset.max(hit_at).after(RESET_MARGIN_MS)
    });
    end.min(hit_at.after(LONGEST_PAUSE_MS))
}

/// Returns how many consecutive pauses an outage has caused, including the pause for the failure at
/// `hit_at`.
pub fn outages_in_a_row(state: &State, agent: &str, hit_at: Time) -> u32 {
    let last =
        state.totals.limits(hit_at.before(SAME_OUTAGE_MS)).find(|limit| limit.agent == agent);
    // A failure during the last pause comes from a concurrent call, and is not counted again.
    last.and_then(|last| Some(last.outages? + u32::from(last.until <= hit_at))).unwrap_or(1)
}

/// Returns the time at which an API that is down is tried again. Each pause is twice as long as the
/// one before, up to a maximum.
pub fn outage_end(hit_at: Time, outages: u32) -> Time {
    let pause_ms =
        FIRST_OUTAGE_PAUSE_MS.saturating_mul(2_u64.saturating_pow(outages.saturating_sub(1)));
    hit_at.after(pause_ms.min(LONGEST_OUTAGE_PAUSE_MS))
}

/// Ends an agent's pause early, at a person's request.
pub fn unpause(decision: &mut Decision, agent: &str) -> Result<()> {
    let now = decision.context.now;
    if !decision.state.totals.limits(now).any(|limit| limit.agent == agent) {
        let error = Error::refused(format!("the agent {agent:?} is not paused"));
        return Err(error.hint("`nightsmith status` shows the agents that are paused"));
    }
    decision.emit_keyed(None, None, Event::AgentUnpaused { agent: agent.into() });
    Ok(())
}
