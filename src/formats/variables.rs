//! This module substitutes environment variables, written `${NAME}`, in the config.

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser};

use crate::domain::error::{Error, Result};

/// A `Lookup` returns the value of an environment variable, if it is set.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The keys whose values are shell commands. The shell expands their variables when it runs them,
/// so that a variable's value is never parsed as code or written to the log.
const COMMAND_KEYS: [&str; 7] =
    ["command", "acp", "agent_command", "validate", "validation_command", "setup", "holdout"];
/// The keys whose values are lists or maps of shell commands.
const COMMAND_GROUP_KEYS: [&str; 2] = ["checks", "services"];
/// The keys whose values are prose. They reach the log and the agent as written, because they may
/// quote code that contains `${...}`.
const PROSE_KEYS: [&str; 3] = ["prompt", "title", "description"];
/// The config sections that most commands never read. They may hold secrets, and an unset variable
/// in one is not an error when the config is loaded.
pub const LAZY_SECTIONS: [&str; 7] =
    ["system", "models", "communication", "plugins", "fileSharing", "warm", "cold"];

/// Returns the name in each `${NAME}` in `text`.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    let is_name = |name: &&str| {
        !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
    };
    text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0)).filter(is_name)
}

/// Returns `text` with its variables substituted. An unset variable stays as written, unless it has
/// a default, as in `${NAME:-default}`.
pub fn substitute(text: &str, lookup: Lookup) -> String {
    let value = |name: &str| match name.split_once(":-") {
        Some((name, default)) => lookup(name).or(Some(default.into())),
        None => lookup(name),
    };
    let mut parts = text.split("${");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |result, part| {
        match part.split_once('}').and_then(|(name, rest)| Some((value(name)?, rest))) {
            Some((value, rest)) => result + &value + rest,
            None => result + "${" + part,
        }
    })
}

/// Substitutes variables in the values of a document before it is parsed, so that a value of any
/// type can use one and errors keep their line numbers.
///
/// If `drops_unset` is true, a value that names an unset variable becomes null.
pub fn substitute_in_document(text: String, lookup: Lookup, drops_unset: bool) -> String {
    if !text.contains("${") {
        return text;
    }
    let (mut result, mut copied, mut key) = (String::new(), 0, String::new());
    // This is how deep the parser is inside a group of commands.
    let mut depth = 0;
    for (event, span) in Parser::new_from_str(&text).map_while(Result::ok) {
        let value = match event {
            Event::Scalar { value, .. } if depth == 0 => value,
            Event::SequenceStart { .. } | Event::MappingStart { .. } => {
                depth += usize::from(depth > 0 || COMMAND_GROUP_KEYS.contains(&&*key));
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } if depth > 0 => {
                (depth, key) = (depth - 1, String::new());
                continue;
            }
            _ => continue,
        };
        let is_dropped = drops_unset && names(&value).any(|name| lookup(name).is_none());
        let new = Value::from((!is_dropped).then(|| substitute(&value, lookup)));
        let range = span.byte_range().filter(|range| !text[range.clone()].contains('\n'));
        if let Some(range) = range.filter(|_| new != *value && !is_verbatim(&key)) {
            result.extend([&text[copied..range.start], &new.to_string()]);
            copied = range.end;
        }
        key = value.into();
    }
    result + &text[copied..]
}

fn is_verbatim(key: &str) -> bool {
    COMMAND_KEYS.contains(&key) || COMMAND_GROUP_KEYS.contains(&key) || PROSE_KEYS.contains(&key)
}

/// Fails if a part of the merged config that is in use names a variable that is not set.
pub fn check_all_set(config: &Value, lookup: Lookup) -> Result<()> {
    let is_used = |key: &str| !is_verbatim(key) && !LAZY_SECTIONS.contains(&key);
    match config {
        Value::String(text) => {
            names(text).find(|name| lookup(name).is_none()).map_or(Ok(()), |name| {
                Err(Error::invalid(format!("the variable {name} is not set"))
                    .hint("set it, or disable what uses it"))
            })
        }
        Value::Array(items) => items.iter().try_for_each(|item| check_all_set(item, lookup)),
        Value::Object(fields) if config["enabled"] != false => {
            (fields.iter().filter(|(key, _)| is_used(key))).try_for_each(|(key, value)| {
                check_all_set(value, lookup).map_err(|error| error.about(key))
            })
        }
        _ => Ok(()),
    }
}

/// Returns the names of the variables that the config's commands use.
pub fn in_commands(config: &Value) -> Vec<String> {
    match config {
        Value::Array(items) => items.iter().flat_map(in_commands).collect(),
        Value::Object(fields) => (fields.iter())
            .flat_map(|(key, value)| {
                match value.as_str().filter(|_| COMMAND_KEYS.contains(&key.as_str())) {
                    Some(command) => names(command).map(Into::into).collect(),
                    None if COMMAND_GROUP_KEYS.contains(&key.as_str()) => {
                        names(&value.to_string()).map(Into::into).collect()
                    }
                    None => in_commands(value),
                }
            })
            .collect(),
        _ => Vec::new(),
    }
}
