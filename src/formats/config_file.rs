//! This module parses config files and merges them into one `Config`.

use std::path::Path;

use serde_json::Value;

use super::variables::{self, Lookup};
use super::{approval_rule, connections, document, sandbox_keys, schedule};
use crate::agent;
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};

/// Parses a config file into one layer for each of its documents, filling in `${NAME}` variables.
pub fn parse(path: &Path, bytes: &[u8], lookup: Lookup) -> Result<Vec<Config>> {
    // When an agent runs Nightsmith, the user's variables are not set, so values that need them are
    // dropped. The engine has the variables, and still enforces those settings.
    let is_agent = lookup("NIGHTSMITH_ROLE").is_some();
    document::parse_edited(path, bytes, |text| {
        variables::substitute_in_document(text, lookup, is_agent)
    })
}

/// Merges `layers` and validates the result. Later layers win: maps are merged, and lists are
/// replaced.
pub fn merge(layers: &[Config], lookup: Lookup) -> Result<Config> {
    let mut merged = to_json(&Config::default());
    for layer in layers {
        overlay(&mut merged, to_json(layer));
    }
    variables::check_all_set(&merged, lookup)?;
    let config = document::from_value(merged)?;
    check(&config).map(|()| config)
}

/// Returns everything that looks like a `key: value` pair in `text`. This finds the secrets in a
/// config file that cannot be parsed, so that they can still be masked.
pub fn scan_key_values(text: &str) -> Vec<(String, String)> {
    let is_edge = |c: char| c.is_whitespace() || "\"'-{}[]".contains(c);
    let text = text.replace("${", "$");
    let pairs = text.split(['\n', ',', '{']).filter_map(|part| part.split_once(':'));
    let word =
        |value: &str| value.split(" #").next().unwrap_or_default().trim_matches(is_edge).into();
    pairs.map(|(key, value)| (key.trim_matches(is_edge).into(), word(value))).collect()
}

/// Converts `config` to JSON. Returns null if that fails, which only a path that is not UTF-8 can
/// cause.
pub fn to_json(config: &Config) -> Value {
    serde_json::to_value(config).unwrap_or_default()
}

/// Checks the rules that the type of a single key cannot express.
fn check(config: &Config) -> Result<()> {
    let agents: Vec<_> = config.agents.keys().map(String::as_str).chain(agent::names()).collect();
    for rule in config.engine.approval_gates.require_approval.iter().flatten() {
        approval_rule::check(rule, &agents).map_err(|error| error.about("requireApproval"))?;
    }
    let is_known = |name: &str| {
        agent::built_in(name).is_some()
            || config.agents.get(name).is_some_and(|it| it.command.is_some() || it.acp.is_some())
    };
    if let Some((name, _)) =
        config.agents.iter().find(|(_, it)| it.command.is_some() && it.acp.is_some())
    {
        let error = Error::invalid(format!("the agent {name:?} has both `command` and `acp`"));
        return Err(error.hint("keep `acp` if the program speaks the Agent Client Protocol"));
    }
    if let Some(name) = config.agent_names().find(|name| !is_known(name)) {
        let error = Error::invalid(format!("the agent {name:?} has no command"));
        return Err(
            error.hint(format!("give it under `agents.{name}.command` or `agents.{name}.acp`"))
        );
    }
    if sandbox_keys::is_listed(config, "podman") {
        return Err(Error::invalid("there is no plugin podman")
            .hint("the plugin `docker` holds Podman's keys too"));
    }
    connections::check(config)?;
    schedule::enabled(config).map(drop)
}

/// Applies `upper` to `lower`. Maps are merged, null changes nothing, and any other value replaces.
pub(super) fn overlay(lower: &mut Value, upper: Value) {
    match (lower, upper) {
        (_, Value::Null) => {}
        (Value::Object(lower), Value::Object(upper)) => {
            for (key, value) in upper {
                overlay(lower.entry(key).or_insert(Value::Null), value);
            }
        }
        (lower, upper) => *lower = upper,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(texts: &[&str]) -> Result<Config> {
        let layers =
            texts.iter().map(|text| parse(Path::new("c.yaml"), text.as_bytes(), &|_| None));
        merge(&layers.collect::<Result<Vec<_>>>()?.concat(), &|_| None)
    }

    #[test]
    fn maps_merge_and_lists_replace() {
        let config = load(&[
            "engine: {concurrency: 3, passEnv: [A, B]}\nprojects: {api: {validate: make}}",
            "engine: {passEnv: C}\nprojects: {api: {setup: ./setup}}",
        ])
        .unwrap();
        assert_eq!(config.engine.concurrency.unwrap().0, 3);
        assert_eq!(config.engine.pass_env.unwrap().0, ["C"]);
        let api = &config.projects["api"];
        assert_eq!(
            (api.validate.as_deref(), api.setup.as_deref()),
            (Some("make"), Some("./setup"))
        );
    }

    #[test]
    fn an_empty_file_section_or_value_overrides_nothing() {
        for empty in
            ["", "# nothing yet\n", "engine:\n", "engine:\n  concurrency:\n", "projects:\n  api:\n"]
        {
            let config = load(&["engine: {concurrency: 3}", empty]).unwrap();
            assert_eq!(config.engine.concurrency.unwrap().0, 3, "{empty:?}");
        }
    }

    #[test]
    fn the_error_quotes_a_section_that_is_not_a_map() {
        assert_eq!(
            load(&["engine:\n  concurrency:\u{a0}2"]).unwrap_err().to_string(),
            r#"c.yaml: line 2, column 3: expected `key: value` pairs, in "concurrency:\u{a0}2""#
        );
    }

    #[test]
    fn a_misspelt_key_is_named() {
        assert_eq!(
            load(&["taskDefaults:\n  max_iterations: 2"]).unwrap_err().to_string(),
            "c.yaml: line 2, column 3: unknown key `max_iterations`; did you mean `maxIterations`?"
        );
    }
}
