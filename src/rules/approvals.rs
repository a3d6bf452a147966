//! This module decides which tasks must wait for a person's approval before they run.
//!
//! An approval covers the task as it was when it was approved, so an edit asks for approval again.

use std::time::Duration;

use serde_json::{Value, json};

use super::decision::Decision;
use super::{lifecycle, settings};
use crate::domain::config::{ApprovalRule, Config};
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::domain::input::{List, Minutes, Switch, Word};
use crate::domain::money::MicroUsd;
use crate::domain::run::{AfterStop, Timers};
use crate::domain::sandbox::SandboxName;
use crate::domain::skill;
use crate::domain::task::{Mode, Source, Spec};
use crate::domain::text::Text;
use crate::domain::time::{HOUR_MS, MINUTE_MS, Time};
use crate::projections::task::Task;

/// The default time that a task waits for approval before it fails.
pub const DEFAULT_TIMEOUT_MS: u64 = HOUR_MS;

/// An `ApprovalRequest` says why a task needs approval, and how long the task waits for it.
#[derive(Clone, Debug, PartialEq)]
pub struct ApprovalRequest {
    pub reason: Text,
    /// The time to wait, or `None` to wait indefinitely.
    pub timeout_ms: Option<u64>,
}

/// Returns the approval that the config's rules require for a task, if any.
pub fn needed(spec: &Spec, config: &Config) -> Option<ApprovalRequest> {
    needed_in_mode(None, spec, config)
}

/// Returns the approval that a task requires under an engine that has the mode `engine_mode`.
///
/// Text that is stored in a blob matches no rule, so a runner checks again after it has loaded the
/// blobs.
pub fn needed_in_mode(
    engine_mode: Option<Mode>,
    spec: &Spec,
    config: &Config,
) -> Option<ApprovalRequest> {
    if let Some((own, engine_mode)) = spec.options.mode.zip(engine_mode)
        && own > engine_mode
        && spec.source.is_external()
    {
        return Some(request(
            format!("it asks for the mode {own}, and the engine's is {engine_mode}"),
            config,
        ));
    }
    let gates = &config.engine.approval_gates;
    let rules = gates.require_approval.as_ref().filter(|_| gates.enabled.is_none_or(|it| it.0))?;
    let params = param_layers(spec, engine_mode, config);
    let reason = spec.kind.and(rules.iter().find_map(|rule| match_reason(rule, spec, &params)))?;
    Some(request(reason, config))
}

/// Returns a request with this reason and the configured timeout.
pub fn request(reason: String, config: &Config) -> ApprovalRequest {
    let timeout_ms =
        config.engine.approval_gates.timeout_minutes.map_or(DEFAULT_TIMEOUT_MS, Minutes::millis);
    ApprovalRequest { reason: reason.into(), timeout_ms: Some(timeout_ms).filter(|ms| *ms > 0) }
}

/// Returns the reason why `rule` matches the task, or `None` if it does not match.
fn match_reason(rule: &ApprovalRule, spec: &Spec, params: &[Value]) -> Option<String> {
    let has = |list: &Option<List>, fits: &dyn Fn(&str) -> bool| {
        list.iter().flat_map(|it| &it.0).any(|it| fits(it))
    };
    if has(&rule.template, &|name| skill::canonical_name(name) == spec.options.skill()) {
        return Some(format!("its template is {}", spec.options.skill()));
    }
    if has(&rule.source, &|name| name.parse() == Ok(Word::<Source>(spec.source))) {
        return Some(format!("its source is {}", spec.source));
    }
    let is_listed = |tag: &&String| has(&rule.tags, &|name| name.to_lowercase() == **tag);
    if let Some(tag) = spec.tags().iter().find(is_listed) {
        return Some(format!("it has the tag {tag}"));
    }
    rule.params.iter().flatten().find_map(|(key, wanted)| {
        let value =
            params.iter().map(|layer| &layer[key]).find(|value| matches_any(value, wanted))?;
        Some(format!("its {key} is {}", canonical(value)))
    })
}

/// Returns the JSON objects that a rule's `params` are matched against, for the task and for each of its
/// attempts.
fn param_layers(spec: &Spec, engine_mode: Option<Mode>, config: &Config) -> Vec<Value> {
    let attempts = spec.options.attempts.iter().flatten();
    let attempts =
        attempts.map(|it| Spec { options: it.over(spec.options.clone()), ..spec.clone() });
    let all = [spec.clone()].into_iter().chain(attempts);
    all.flat_map(|spec| own_layers(&spec, engine_mode, config)).collect()
}

/// Returns the layers of one spec: both what the task asks for
/// and the settings that it would get. All of them are searched, so that a value in one cannot hide
/// a value in another.
fn own_layers(spec: &Spec, engine_mode: Option<Mode>, config: &Config) -> Vec<Value> {
    let (options, settings) = (&spec.options, settings::resolve(spec, engine_mode, config).ok());
    let others =
        options.params.as_ref().and_then(Text::inline).and_then(|it| serde_json::from_str(it).ok());
    let sandbox = settings
        .as_ref()
        .and_then(|it| it.sandbox.as_ref())
        .map_or(SandboxName::None, |it| it.name);
    let in_units = |ms: u64, unit_ms| {
        Duration::from_millis(ms).div_duration_f64(Duration::from_millis(unit_ms))
    };
    let minutes = |pick: fn(&Timers) -> u64| {
        settings.as_ref().map(|it| in_units(pick(&it.timers), MINUTE_MS))
    };
    let aliases = json!({
        "sandbox": sandbox,
        "docker": sandbox.plugin() == SandboxName::Docker,
        "docker_image": options.sandbox.as_ref().map(|it| &it.guest.image),
        "proxmox": sandbox == SandboxName::Proxmox,
        "permission_mode": settings.as_ref().map(|settings| settings.mode),
        "validation_command": options.validate,
        "worktree": spec.base.is_some(),
        "max_cost_usd": options.max_micro_usd.map(MicroUsd::usd),
        "max_retries": settings.as_ref().map(|settings| settings.max_iterations),
        "cooldown_seconds": settings.as_ref().map(|it| in_units(it.cooldown_ms, 1000)),
        "timeout_minutes": minutes(|timers| timers.agent_ms),
        "validation_timeout_minutes": minutes(|timers| timers.validation_ms),
        "silence_minutes": minutes(|timers| timers.silence_ms),
        "iterations": settings.as_ref().map(|settings| settings.max_iterations),
        "max_cost": options.max_micro_usd.map(MicroUsd::usd),
        "no_validate": options.validate.is_none(),
        "base": spec.base.as_ref().map(|base| &base.branch),
        "include_dirty": spec.base.as_ref().is_some_and(|base| base.dirty == Some(true)),
        "tags": spec.tags(),
        "priority": spec.priority,
        "project": spec.project.as_ref().map(|project| &project.name),
        "template": options.skill(),
    });
    vec![
        json!(options),
        json!(settings),
        json!(options.checks),
        json!(settings.as_ref().map(|settings| &settings.checks)),
        others.unwrap_or_default(),
        aliases,
    ]
}

/// Returns true if `value`, or one of its items, equals `wanted` or one of its items.
fn matches_any(value: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Array(choices) if choices.iter().any(|choice| matches_any(value, choice)) => true,
        _ if value
            .as_array()
            .is_some_and(|items| items.iter().any(|it| matches_any(it, wanted))) =>
        {
            true
        }
        _ => !value.is_null() && canonical(value) == canonical(wanted),
    }
}

/// Returns a value in a canonical form, so that `"Yes"` equals `true` and `"5"` equals `5.0`.
fn canonical(value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_lowercase());
    let switch = text.parse().map(|switch: Switch| switch.0.to_string()).ok();
    switch.or_else(|| text.parse().map(|number: f64| number.to_string()).ok()).unwrap_or(text)
}

/// Returns the `ApprovalRequested` event for a request that is made at `now`.
pub fn request_event(request: &ApprovalRequest, now: Time) -> Event {
    let expires_at = request.timeout_ms.map(|timeout_ms| now.after(timeout_ms));
    Event::ApprovalRequested { reason: request.reason.clone(), expires_at }
}

/// Makes a task wait for approval. If a runner is working on the task, it is asked to stop, and the
/// task continues once it is approved.
pub fn ask(decision: &mut Decision, id: &TaskId, request: &ApprovalRequest) -> Result<()> {
    decision.emit(id, request_event(request, decision.context.now));
    if decision.task(id)?.is_held_by_engine() {
        lifecycle::stop(decision, id, AfterStop::Queue)?;
    }
    Ok(())
}

/// Returns the task's most recent request for approval.
pub fn last_request(task: &Task) -> Option<ApprovalRequest> {
    task.approval
        .as_ref()
        .map(|it| ApprovalRequest { reason: it.reason.clone(), timeout_ms: it.timeout_ms() })
}

/// Asks for approval after an edit, if the task has ever needed it or needs it with the edit. A
/// task that has ended is skipped, because it asks when it is retried.
pub fn ask_after_edit(decision: &mut Decision, id: &TaskId, config: &Config) -> Result<()> {
    let task = decision.task(id)?;
    let request =
        last_request(&task).or_else(|| needed(&task.spec, config)).filter(|_| !task.has_ended());
    request.map_or(Ok(()), |request| ask(decision, id, &request))
}
