//! This module rejects an approval rule that no task can ever match. Such a rule would look like a
//! safeguard but hold back nothing.

use std::collections::BinaryHeap;

use serde_json::{Value, json};

use super::params;
use crate::domain::config::ApprovalRule;
use crate::domain::error::{Error, Result};
use crate::domain::gate_settings::{GateOptions, SETTINGS};
use crate::domain::input::{Switch, Word, closest_match};
use crate::domain::merge::MergeMode;
use crate::domain::sandbox::SandboxName;
use crate::domain::task::{Mode, Priority, Source};

/// The task settings that a rule's `params` can name, in addition to the gate's settings. Any other
/// key names a param that the user defines.
const SETTING_KEYS: &str = "agent agent_command allowed_tools base baseline cooldown_seconds copy \
    disallowed_tools docker docker_image fallback include_dirty iterations max_cost max_cost_usd \
    max_iterations max_retries merge mode model needs no_validate notify permission_mode priority \
    project proxmox sandbox setup silence_minutes tags template timeout_minutes validate \
    validation_command validation_timeout_minutes worktree";
/// The task keys that never become params, and that a rule therefore cannot compare.
const INCOMPARABLE_KEYS: &str = "circuit_breaker depends_on id prompt source title working_dir";

/// Fails if `rule` is empty, or has a source, key or value that no task can have. `agents` are the
/// names of the built-in and the configured agents.
pub fn check(rule: &ApprovalRule, agents: &[&str]) -> Result<()> {
    let mut sources = rule.source.iter().flat_map(|sources| &sources.0);
    sources.try_for_each(|name| name.parse::<Word<Source>>().map(drop)).map_err(Error::invalid)?;
    let mut params = rule.params.iter().flatten();
    let names = [&rule.template, &rule.source, &rule.tags].into_iter().flatten();
    if names.flat_map(|names| &names.0).count() + params.clone().count() == 0 {
        let hint = "give it `template`, `source`, `tags` or `params`";
        return Err(Error::invalid("a rule is empty").hint(hint));
    }
    params.try_for_each(|(key, wanted)| {
        let unmatchable = |cause| Error::invalid(format!("no task can match `{key}`: {cause}"));
        check_key(key).and_then(|()| check_value(key, wanted, agents)).map_err(unmatchable)
    })
}

fn check_key(key: &str) -> Result<(), String> {
    let mut settings =
        SETTING_KEYS.split_ascii_whitespace().chain(SETTINGS.iter().map(|setting| setting.key));
    if settings.clone().any(|known| known == key) {
        return Ok(());
    }
    let sorted = |word: &str| BinaryHeap::from(word.as_bytes().to_vec()).into_sorted_vec();
    let is_similar = |known: &&str| {
        params::resembles(key, known)
            || sorted(key) == sorted(known)
            || key.trim_end_matches('s') == known.trim_end_matches('s')
    };
    if let Some(meant) = settings.find(is_similar) {
        return Err(format!("did you mean `{meant}`?"));
    }
    if INCOMPARABLE_KEYS.split(' ').any(|known| params::resembles(key, known)) {
        return Err(
            "a rule cannot compare that; it can compare a task's `template`, `source` and settings"
                .into(),
        );
    }
    params::checked(json!({ key: true }))
        .map(drop)
        .map_err(|_| "a task cannot have a param of that name".into())
}

fn check_value(key: &str, wanted: &Value, agents: &[&str]) -> Result<(), String> {
    let text = match wanted {
        Value::Null => return Err("it has no value".into()),
        Value::Array(choices) if choices.is_empty() => return Err("its list is empty".into()),
        Value::Array(choices) => {
            return choices.iter().try_for_each(|it| check_value(key, it, agents));
        }
        other => {
            other.as_str().map_or_else(|| other.to_string(), |text| text.trim().to_lowercase())
        }
    };
    match key {
        "mode" | "permission_mode" => check_spelling::<Mode>(&text),
        "agent" | "fallback" => check_agent(&text, agents),
        "merge" => check_spelling::<MergeMode>(&text),
        "priority" => check_spelling::<Priority>(&text),
        "sandbox" => check_spelling::<SandboxName>(&text),
        "baseline" | "docker" | "proxmox" | "worktree" => text.parse::<Switch>().map(drop),
        _ => GateOptions::default().set_from_flag(key, &[text]),
    }
}

/// Fails if `name` looks like a misspelling of one of `agents`. Any other name is accepted, since a
/// task may give a name to its own command.
fn check_agent(name: &str, agents: &[&str]) -> Result<(), String> {
    let is_known = agents.iter().any(|known| known.eq_ignore_ascii_case(name));
    let meant = closest_match(name, agents.iter().copied()).filter(|_| !is_known);
    meant
        .map_or(Ok(()), |meant| Err(format!("there is no agent {name:?}; did you mean `{meant}`?")))
}

/// Checks that `text` is the canonical spelling of a `T`. Rules do not match aliases.
fn check_spelling<T: serde::de::DeserializeOwned>(text: &str) -> Result<(), String> {
    serde_json::from_value::<T>(text.into()).map(drop).map_err(|cause| cause.to_string())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_rule_that_no_task_can_match_is_refused() {
        for (rule, fault) in [
            (r#"{"params": {"permission_mode": ["yolo", "Autonomous"], "deploy": true}}"#, ""),
            (r#"{"params": {"timeout_minutes": 600}}"#, ""),
            (r#"{"params": {"permissionMode": "yolo"}}"#, "did you mean `permission_mode`?"),
            (r#"{"params": {"agent-command": "x"}}"#, "did you mean `agent_command`?"),
            (r#"{"tags": "deploy"}"#, ""),
            (r#"{"params": {"tag": "deploy"}}"#, "did you mean `tags`?"),
            (r#"{"params": {"mdoe": "yolo"}}"#, "did you mean `mode`?"),
            (r#"{"params": {"test_command": "x"}}"#, "cannot have a param"),
            (r#"{"params": {"working_dir": "/"}}"#, "cannot compare"),
            (r#"{"params": {"mode": "yollo"}}"#, "unknown variant"),
            (r#"{"params": {"agent": ["Codex", "aider"]}}"#, ""),
            (r#"{"params": {"agent": "codx"}}"#, "did you mean `codex`?"),
            (r#"{"params": {"deploy": null}}"#, "no value"),
            (r#"{"source": "carrier pigeon"}"#, "pigeon"),
            (r#"{"params": {}}"#, "empty"),
        ] {
            let error = super::check(&serde_json::from_str(rule).unwrap(), &["codex"])
                .err()
                .map(|it| it.to_string());
            assert_eq!(error.is_some(), !fault.is_empty(), "{rule}: {error:?}");
            assert!(error.clone().unwrap_or_default().contains(fault), "{rule}: {error:?}");
        }
    }
}
