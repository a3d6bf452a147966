//! This module converts the settings in a draft to a task's options.

use crate::domain::error::{Error, Result};
use crate::domain::input::{Dollars, List, Minutes, Seconds};
use crate::domain::task::Base;
use crate::domain::task::Options;
use crate::domain::text::checked_text;
use crate::domain::{limits, list_items, skill};
use crate::formats::sandbox_keys;
use crate::formats::task_file::Draft;
use crate::os::clock;
use crate::workspace;

/// Returns the draft's options, except for the validation.
pub fn from_draft(draft: &Draft) -> Result<Options> {
    let params = &draft.params;
    let command = |what, text: Option<&String>| {
        text.map(|text| checked_text(what, text, limits::COMMAND_BYTES)).transpose()
    };
    let tools = |what, tools: &Option<List>| {
        command(what, tools.as_ref().map(|tools| tools.0.join(",")).as_ref())
    };
    if draft.agent_command.as_ref().is_some_and(|command| command.trim().is_empty()) {
        return Err(Error::invalid("the agent's command is empty"));
    }
    let only_attempt =
        draft.attempts.as_ref().and_then(|it| it.0.first().filter(|_| it.0.len() == 1));
    let others = (!params.others.is_empty())
        .then(|| serde_json::Value::from(params.others.clone()).to_string());
    // The default agent may not be installed, and is not needed if every attempt names its own.
    let first_attempts_agent = || {
        let attempts = &draft.attempts.as_ref().filter(|_| draft.agent_command.is_none())?.0;
        attempts.iter().all(|it| it.agent.is_some()).then(|| attempts.first()?.agent.clone())?
    };
    Ok(Options {
        template: draft.template.as_ref().map(|name| skill::canonical_name(&name.0)),
        validate: None,
        agent: draft.agent.clone().map(|name| name.0).or_else(first_attempts_agent),
        attempts: draft.attempts.clone().map(|list| list.0),
        not_before: draft.after.as_ref().map(|it| it.resolve(workspace::now(), &clock::ZONE)),
        agent_command: command("the agent's command", draft.agent_command.as_ref())?,
        model: only_attempt
            .and_then(|it| it.model.clone())
            .or(draft.model.clone().map(|name| name.0)),
        mode: params.permission_mode.map(|word| word.0),
        max_iterations: params.max_iterations.map(|count| count.0),
        cooldown_ms: params.cooldown_seconds.map(Seconds::millis),
        agent_timeout_ms: params.timeout_minutes.map(Minutes::millis),
        validation_timeout_ms: params.validation_timeout_minutes.map(Minutes::millis),
        silence_ms: params.silence_minutes.map(Minutes::millis),
        baseline: params.baseline.map(|switch| switch.0),
        setup: command("the set-up", params.setup.as_ref())?,
        copy: params.copy.clone().map(|globs| globs.0),
        allowed_tools: tools("allowed_tools", &params.allowed_tools)?,
        disallowed_tools: tools("disallowed_tools", &params.disallowed_tools)?,
        checks: params.gate.to_checks()?.boxed(),
        breaker: params.circuit_breaker.map(|config| Box::new(config.into())),
        max_micro_usd: params.max_cost_usd.map(Dollars::to_micro_usd),
        fallback: draft.fallback.clone().map(|name| name.0),
        merge: draft.merge.map(|word| word.0),
        sandbox: sandbox_keys::task_options(params)?,
        needs: draft
            .needs
            .as_ref()
            .map(|list| list_items::labels(&list.0))
            .filter(|labels| !labels.is_empty()),
        notify: draft.notify.clone().map(|targets| targets.0),
        params: others
            .map(|json| checked_text("params", &json, limits::PROMPT_BYTES))
            .transpose()?,
    })
}

/// Fails if the task has several attempts, but no base from which each could have a branch.
pub fn check_attempts(options: &Options, base: Option<&Base>) -> Result<()> {
    if base.is_some() || options.attempts.as_ref().is_none_or(|agents| agents.len() == 1) {
        return Ok(());
    }
    let error = Error::invalid("each attempt needs a branch, and this task would run in place");
    Err(error.hint("run it in a git repository, or leave out `attempts`"))
}
