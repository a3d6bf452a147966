//! This module parses YAML and JSON, with errors that give the line, the column and the cause.

use std::path::Path;

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::{Event, Parser};
use serde_saphyr::{MessageFormatter, UserMessageFormatter};

use super::json_size;
use crate::domain::error::{Error, Result};
use crate::domain::input::closest_match;
use crate::domain::limits;
use crate::domain::text::headline;

/// The deepest nesting that `serde_json` accepts.
const JSON_DEPTH: usize = 128;
/// The message with which both the JSON and the YAML parser report too deep a nesting.
const TOO_DEEP: &str = "recursion limit exceeded";
const QUOTE_CHARS: usize = 24;

/// Parses each document in a file. The extension of `path` selects the syntax, and errors name
/// `path`.
pub fn parse<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<Vec<T>> {
    parse_edited(path, bytes, |text| text)
}

/// Works like `parse`, but passes the decoded text through `edit` first.
pub fn parse_edited<T: DeserializeOwned>(
    path: &Path,
    bytes: &[u8],
    edit: impl FnOnce(String) -> String,
) -> Result<Vec<T>> {
    let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    let documents =
        decode(bytes).map(edit).and_then(|text| if is_json { json(&text) } else { yaml(&text) });
    documents.map_err(|error| error.about(path.display()))
}

/// Deserializes a value that has already been parsed. An unknown key gets a spelling hint.
pub fn from_value<T: DeserializeOwned>(value: serde_json::Value) -> Result<T> {
    let cause = |cause: String| unknown_field(&cause).unwrap_or_else(|| Error::invalid(cause));
    serde_json::from_value(value).map_err(|error| cause(error.to_string()))
}

/// Fails if `bytes` is over the size limit for a file.
pub fn check_size(bytes: &[u8]) -> Result<()> {
    let large = || Error::invalid(format!("it is over {} MiB", limits::FILE_BYTES >> 20));
    (bytes.len() <= limits::FILE_BYTES).then_some(()).ok_or_else(large)
}

/// Decodes a file as UTF-8, or as UTF-16 if it has that byte order mark, and normalizes its line
/// endings. Fails if the file is too large or is not text.
pub fn decode(bytes: &[u8]) -> Result<String> {
    check_size(bytes)?;
    let (text, _, is_lossy) = encoding_rs::UTF_8.decode(bytes);
    let text = if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text
    };
    let Some(at) = text.find(|c| c == '\0' || is_lossy && c == char::REPLACEMENT_CHARACTER) else {
        return Ok(text.into_owned());
    };
    let before = &text[..at];
    let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
    let error =
        invalid_at(before.matches('\n').count() as u64 + 1, column as u64, "it is not UTF-8");
    Err(error.hint("save the file as UTF-8"))
}

fn json<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    json_size::check(text.as_bytes())?;
    let documents = serde_json::Deserializer::from_str(text).into_iter();
    let documents = documents.take(limits::FILE_TASKS + 1);
    documents
        .collect::<serde_json::Result<_>>()
        .map_err(|error| {
            let (line, column) = (error.line() as u64, error.column() as u64);
            let message = error.to_string();
            let cause = message.trim_end_matches(&format!(" at line {line} column {column}"));
            match unknown_field(cause) {
                Some(error) => at(line, column, error),
                None if cause == TOO_DEEP => invalid_at(line, column, &too_deep(JSON_DEPTH)),
                None if error.is_syntax() => malformed(text, line, column, cause),
                None => invalid_at(line, column, cause),
            }
        })
        .and_then(|all: Vec<T>| {
            let many = || Error::invalid(format!("it has over {} documents", limits::FILE_TASKS));
            (all.len() <= limits::FILE_TASKS).then_some(all).ok_or_else(many)
        })
}

fn yaml<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    // YAML counts keys as nodes, as well as values.
    let max_nodes = 2 * json_size::max_values(text.len());
    check_nodes(text, max_nodes)?;
    let max_bytes = limits::YAML_TEXT_BYTES.max(2 * text.len());
    let budget = serde_saphyr::budget! {
        max_depth: limits::YAML_DEPTH,
        max_documents: limits::FILE_TASKS,
        max_aliases: limits::YAML_ALIASES,
        max_anchors: limits::YAML_ALIASES,
        max_merge_keys: limits::YAML_ALIASES,
        max_nodes: max_nodes,
        max_events: usize::MAX,
        max_total_scalar_bytes: max_bytes,
        // Many aliases of one anchor are legitimate, as when every step of a graph uses it.
        enforce_alias_anchor_ratio: false,
    };
    let options = serde_saphyr::options! {
        with_snippet: false,
        strict_booleans: true,
        budget: budget,
        // The budget above already limits the events that aliases replay.
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: usize::MAX },
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let (line, column) = error.location().map_or((1, 1), |at| (at.line(), at.column()));
        if let Some(breach) = error.budget_breach() {
            return invalid_at(line, column, &describe_breach(breach, max_nodes, max_bytes));
        }
        match &error {
            serde_saphyr::Error::SerdeUnknownField { field, expected, .. } => {
                at(line, column, unknown_key(field, expected.iter().copied()))
            }
            serde_saphyr::Error::ExternalMessage { msg, .. } if msg == TOO_DEEP => {
                invalid_at(line, column, &too_deep(limits::YAML_DEPTH))
            }
            serde_saphyr::Error::Unexpected { expected: "mapping start", .. } => {
                malformed(text, line, column, "expected `key: value` pairs")
            }
            serde_saphyr::Error::ExternalMessage { .. } => {
                malformed(text, line, column, &UserMessageFormatter.format_message(&error))
            }
            _ => invalid_at(line, column, &UserMessageFormatter.format_message(&error)),
        }
    })
}

fn too_deep(depth: usize) -> String {
    format!("it is nested over {depth} deep")
}

fn describe_breach(breach: &BudgetBreach, max_nodes: usize, max_bytes: usize) -> String {
    match breach {
        BudgetBreach::Depth { .. } => too_deep(limits::YAML_DEPTH),
        BudgetBreach::Documents { .. } => format!("it has over {} documents", limits::FILE_TASKS),
        BudgetBreach::Aliases { .. }
        | BudgetBreach::Anchors { .. }
        | BudgetBreach::MergeKeys { .. } => {
            format!("it has over {} aliases or anchors", limits::YAML_ALIASES)
        }
        _ => format!(
            "with its aliases written out, it has over {max_nodes} keys and values, or {} MiB of text",
            max_bytes >> 20
        ),
    }
}

/// Rejects YAML that has a custom tag, or whose nodes would take the memory of more than `max_nodes`
/// scalars. YAML reads the `!` in `! grep TODO` as a tag, and dropping it would invert the command's
/// result.
fn check_nodes(text: &str, max_nodes: usize) -> Result<()> {
    // An alias costs as much as its anchor's node, so the size of each anchored node is noted.
    let (mut nodes, mut open, mut sizes) = (0, Vec::new(), HashMap::new());
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) {
            let cause = "YAML would drop the `!` that this value starts with";
            return Err(invalid_at(span.start.line() as u64, span.start.col() as u64 + 1, cause)
                .hint("put the value in quotes"));
        }
        match event {
            Event::MappingStart { anchor_id, .. } | Event::SequenceStart { anchor_id, .. } => {
                open.push((anchor_id, nodes));
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                sizes.extend(open.pop().map(|(anchor, before)| (anchor, nodes - before)));
            }
            _ => {}
        }
        nodes += match event {
            Event::Alias { anchor_id, .. } => sizes.get(&anchor_id).copied().unwrap_or(1),
            Event::MappingStart { .. } => 2 * json_size::VALUES_PER_OBJECT,
            Event::SequenceStart { .. } => json_size::VALUES_PER_OBJECT,
            Event::Scalar { .. } => 1,
            _ => 0,
        };
        if nodes > max_nodes {
            return Err(json_size::too_many_values(max_nodes / 2));
        }
    }
    Ok(())
}

/// Returns a syntax error that quotes the line. The parser's message seldom names the real cause,
/// such as a comment in JSON or a no-break space.
fn malformed(text: &str, line: u64, column: u64, cause: &str) -> Error {
    let lines = text.lines().zip(1..).filter(|(_, number)| *number == line);
    let quoted = lines.map(|(text, _)| format!(", in {:?}", headline(text, QUOTE_CHARS)));
    invalid_at(line, column, &format!("{cause}{}", quoted.collect::<String>()))
}

/// Converts serde's "unknown field" message to an error with a hint. Returns `None` for any other
/// message.
fn unknown_field(cause: &str) -> Option<Error> {
    let (key, known) = cause.strip_prefix("unknown field `")?.split_once("`, ")?;
    Some(unknown_key(key, known.split('`').skip(1).step_by(2)))
}

fn unknown_key<'a>(key: &str, known: impl Iterator<Item = &'a str>) -> Error {
    const MAX_LISTED_KEYS: usize = 8;
    let error = Error::invalid(format!("unknown key `{key}`"));
    let known: Vec<_> = known.collect();
    let only = known.first().copied().filter(|_| known.len() == 1);
    match only.or_else(|| closest_match(key, known.clone())) {
        Some(meant) => error.hint(format!("did you mean `{meant}`?")),
        None if (2..=MAX_LISTED_KEYS).contains(&known.len()) => {
            error.hint(format!("the keys here are `{}`", known.join("`, `")))
        }
        None => error.hint("the manual in docs/ lists the keys"),
    }
}

fn invalid_at(line: u64, column: u64, cause: &str) -> Error {
    at(line, column, Error::invalid(cause))
}

fn at(line: u64, column: u64, error: Error) -> Error {
    error.about(format!("line {line}, column {column}"))
}
