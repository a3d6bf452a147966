//! This module reads the fields of an imported card. A value that cannot be read is recorded in the
//! card for the user to see, and is never guessed at.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde_json::Value;

use super::ParsedCard;
use crate::domain::limits;
use crate::domain::task::{Priority, Status};
use crate::domain::text::headline;
use crate::formats::markdown;

/// The statuses by which other trackers mean that a task is open, without spaces and dashes.
const OPEN_STATUSES: &str = "active backlog draft hooked inprogress new notstarted open pending \
    pendingapproval pinned queued ready reviewing running todo";
/// The statuses of a task that is open, but must not be started yet.
const HELD_STATUSES: [&str; 5] = ["blocked", "deferred", "onhold", "paused", "waiting"];
/// The priority for each of Beads' numbers, in which 2 is the default.
const PRIORITIES: [Priority; 5] =
    [Priority::Urgent, Priority::High, Priority::Normal, Priority::Low, Priority::Low];

impl ParsedCard {
    /// Returns the text of a string or a number. A string loses only the blank lines around it.
    pub(super) fn read_text(&mut self, field: &'static str, value: &Value) -> String {
        let read = |_: &str| {
            Some(
                value
                    .as_str()
                    .map_or_else(|| text(value), |it| markdown::trim_blank_lines(it).into()),
            )
        };
        self.read(field, value, read).unwrap_or_default()
    }

    pub(super) fn read_acceptance(&mut self, value: &Value) {
        let lines: Vec<_> =
            items(value).iter().map(|item| self.read_text("acceptance", item)).collect();
        self.acceptance = Some(lines.join("\n")).filter(|it| !it.is_empty());
    }

    /// Appends `value` to the description as a section under `heading`.
    pub(super) fn read_section(&mut self, heading: &'static str, value: &Value) {
        let section = self.read_text(heading, value);
        self.add_section(heading, &section);
    }

    /// Reads the status. A card that already has a final status keeps it, unless `value` names
    /// another.
    pub(super) fn read_status(&mut self, value: &Value) {
        let (known, is_open) = (self.final_status, |word: &str| {
            OPEN_STATUSES
                .split_ascii_whitespace()
                .chain(HELD_STATUSES)
                .any(|it| it == normalize(word))
        });
        let read = |word: &str| {
            Some(parse_final_status(word).or(known)).filter(|it| it.is_some() || is_open(word))
        };
        (self.original_status, self.final_status) =
            (text(value), self.read("status", value, read).flatten().or(known));
    }

    /// Returns true if the other tracker's status says that the task must not be started yet.
    pub fn is_on_hold(&self) -> bool {
        let status = normalize(&self.original_status);
        self.final_status.is_none() && HELD_STATUSES.contains(&&*status)
    }

    pub(super) fn read_priority(&mut self, value: &Value) {
        self.priority = self.read("priority", value, |word| match &*word.to_lowercase() {
            "critical" => Some(Priority::Urgent),
            word => word.parse().ok().or_else(|| {
                let number: usize =
                    word.trim_start_matches('p').trim_end_matches(".0").parse().ok()?;
                PRIORITIES.get(number).copied()
            }),
        });
    }

    /// Reads the creation time. A time without an offset is taken as UTC.
    pub(super) fn read_created(&mut self, value: &Value) {
        self.created = self.read("creation time", value, |text| {
            let plain = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
            text.parse::<Timestamp>().ok().or_else(plain).map(Into::into)
        });
    }

    /// Parses `value` with `parse`. A value that is present but unreadable is recorded under
    /// `field`.
    fn read<T>(
        &mut self,
        field: &'static str,
        value: &Value,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        let read = non_empty_text(value).and_then(|text| parse(&text));
        let is_absent = value.is_null() || value.as_str().is_some_and(|it| it.trim().is_empty());
        if read.is_none() && !is_absent {
            self.unreadable_values
                .push((field, headline(&value.to_string(), limits::ACTIVITY_CHARS)));
        }
        read
    }
}

/// Returns the trimmed text of a string or a number, and an empty string for any other value.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().into(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}

pub(super) fn non_empty_text(value: &Value) -> Option<String> {
    Some(text(value)).filter(|text| !text.is_empty())
}

/// Returns the items of a list. A single value counts as a list of one, and null as an empty list.
pub(super) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

/// Returns the status that another tracker's word means, unless the task is open or the word is
/// unknown. One table serves all trackers, because they mostly use the same words.
pub(super) fn parse_final_status(status: &str) -> Option<Status> {
    match &*normalize(status) {
        "done" | "closed" | "complete" | "completed" | "merged" | "passed" => Some(Status::Done),
        "wontfix" | "wontdo" | "canceled" | "cancelled" | "removed" | "tombstone" => {
            Some(Status::Canceled)
        }
        "failed" | "rejected" => Some(Status::Failed),
        "review" | "inreview" => Some(Status::Review),
        _ => None,
    }
}

fn normalize(word: &str) -> String {
    word.to_lowercase().replace(['-', '_', ' ', '\''], "")
}
