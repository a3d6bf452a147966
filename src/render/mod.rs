//! This module turns the output of verbs into text for people. The command line, the terminal
//! board, the web page and the connections share it.
//!
//! `style` defines the styled text that the other files produce. `outputs` implements `Render` for
//! each verb's output, and hands the longer ones to the file for their subject, such as `card` for
//! one task or `receipt` for a receipt. `events` describes each event in a sentence.

pub mod attempts;
pub mod board;
pub mod card;
mod context;
pub mod diff;
pub mod events;
pub mod graph;
pub mod hierarchy;
mod import;
mod list;
mod maintenance;
pub mod output;
mod outputs;
pub mod receipt;
pub mod replay;
pub mod report;
pub mod review;
mod setup;
pub mod status;
pub mod style;

use serde_json::Value;

use self::style::{Page, Span, Tone};

const TITLE_CHARS: usize = 60;

/// Writes `rows` as a table under `headings`.
pub fn table(page: &mut Page, headings: &[&str], rows: impl Iterator<Item = Vec<Span>>) {
    let headings = headings.iter().map(|heading| Tone::Faint.of(heading)).collect();
    page.table("", [headings].into_iter().chain(rows).collect());
}

/// Writes a JSON object as a table of names and values, or an array of objects as a table with one
/// row for each object.
pub fn facts(page: &mut Page, facts: &Value) {
    let cell = |value: &Value| match value {
        Value::Null => "-".into(),
        value => value.as_str().map_or_else(|| value.to_string(), Into::into),
    };
    let rows: Vec<_> =
        facts.as_array().into_iter().flatten().filter_map(Value::as_object).collect();
    match (facts.as_object(), rows.first()) {
        (Some(fields), _) => card::table(
            page,
            "",
            fields.iter().map(|(name, value)| (&**name, cell(value))).collect(),
        ),
        (_, Some(first)) => {
            let headings: Vec<_> = first.keys().map(|name| name.to_uppercase()).collect();
            let rows = rows.iter().map(|row| {
                first
                    .keys()
                    .map(|name| cell(row.get(name).unwrap_or(&Value::Null)).into())
                    .collect()
            });
            table(page, &headings.iter().map(String::as_str).collect::<Vec<_>>(), rows);
        }
        _ => page.plain("none"),
    }
}

/// `Render` defines how a verb's output is shown to a person.
pub trait Render {
    /// Writes the output to `page`. Suggested commands start with `program`.
    fn render(&self, page: &mut Page, program: &str);

    /// Returns the form in which the command line prints the output.
    fn format(&self) -> Format<'_> {
        Format::TextOrJson
    }

    /// Returns an error message that the command line prints on standard error after the output.
    fn error(&self) -> Option<String> {
        None
    }
}

/// A `Format` says what the command line prints for an output.
pub enum Format<'a> {
    /// Text, or JSON under `--json`.
    TextOrJson,
    /// Text, even under `--json`.
    Text,
    /// JSON, even without `--json`.
    Json,
    /// The same as `TextOrJson`, but a pipe gets these bytes in place of the text.
    Patch(&'a [u8]),
    Nothing,
}
