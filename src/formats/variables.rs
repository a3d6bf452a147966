//! `${NAME}` in the config.

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser};

use crate::domain::error::{Error, Result};

pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The shell fills these in as it runs them, so that a value is never read as code, or logged.
const COMMANDS: [&str; 6] =
    ["command", "agent_command", "validate", "validation_command", "setup", "holdout"];
/// These go to the log and to an agent as they are written, and may well be about code.
const PROSE: [&str; 3] = ["prompt", "title", "description"];
/// Sections that most commands never read, and that may hold secrets.
pub const UNREAD: [&str; 7] =
    ["system", "models", "communication", "plugins", "fileSharing", "warm", "cold"];

/// The names in `text`, as they stand between `${` and `}`.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    let is_name = |name: &&str| {
        !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
    };
    text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0)).filter(is_name)
}

/// `text` with the variables that are set filled in, and those with a default: `${NAME:-default}`.
pub fn filled(text: &str, lookup: Lookup) -> String {
    let value = |name: &str| match name.split_once(":-") {
        Some((name, default)) => lookup(name).or(Some(default.into())),
        None => lookup(name),
    };
    let mut parts = text.split("${");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |done, part| {
        match part.split_once('}').and_then(|(name, rest)| Some((value(name)?, rest))) {
            Some((value, rest)) => done + &value + rest,
            None => done + "${" + part,
        }
    })
}

/// Fills them into a file's values before it is read, so that any type can take one and errors keep their lines.
/// With `drops_unset`, a value that lacks a variable is as good as left out.
pub fn fill_document(text: String, lookup: Lookup, drops_unset: bool) -> String {
    if !text.contains("${") {
        return text;
    }
    let (mut done, mut copied, mut key) = (String::new(), 0, String::new());
    for (event, span) in Parser::new_from_str(&text).map_while(Result::ok) {
        let Event::Scalar { value, .. } = event else { continue };
        let is_dropped = drops_unset && names(&value).any(|name| lookup(name).is_none());
        let new = Value::from((!is_dropped).then(|| filled(&value, lookup)));
        let place = span.byte_range().filter(|place| !text[place.clone()].contains('\n'));
        if let Some(place) = place.filter(|_| new != *value && !is_verbatim(&key)) {
            done.extend([&text[copied..place.start], &new.to_string()]);
            copied = place.end;
        }
        key = value.into();
    }
    done + &text[copied..]
}

fn is_verbatim(key: &str) -> bool {
    COMMANDS.contains(&key) || PROSE.contains(&key)
}

/// Fails for the first variable that is not set, in a part of the merged config that is in use.
pub fn refuse_unset(config: &Value, lookup: Lookup) -> Result<()> {
    let is_used = |key: &str| !is_verbatim(key) && !UNREAD.contains(&key);
    match config {
        Value::String(text) => {
            names(text).find(|name| lookup(name).is_none()).map_or(Ok(()), |name| {
                Err(Error::invalid(format!("the variable {name} is not set"))
                    .hint("set it, or disable what uses it"))
            })
        }
        Value::Array(items) => items.iter().try_for_each(|item| refuse_unset(item, lookup)),
        Value::Object(fields) if config["enabled"] != false => (fields
            .iter()
            .filter(|(key, _)| is_used(key)))
        .try_for_each(|(key, value)| refuse_unset(value, lookup).map_err(|error| error.about(key))),
        _ => Ok(()),
    }
}

/// The variables that the config's commands name.
pub fn in_commands(config: &Value) -> Vec<String> {
    match config {
        Value::Array(items) => items.iter().flat_map(in_commands).collect(),
        Value::Object(fields) => (fields.iter())
            .flat_map(|(key, value)| {
                match value.as_str().filter(|_| COMMANDS.contains(&key.as_str())) {
                    Some(command) => names(command).map(Into::into).collect(),
                    None => in_commands(value),
                }
            })
            .collect(),
        _ => Vec::new(),
    }
}
