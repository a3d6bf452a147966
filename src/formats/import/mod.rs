//! Other tools' files, as cards. One that cannot be read is listed, and stops no other.

pub mod backlog;
pub mod beads;
pub mod mentat;
pub mod noetic;
pub mod task_master;
pub mod tasksmith;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::task_file::Draft;
use super::{document, markdown};
use crate::domain::card::NoteKind;
use crate::domain::error::{Error, Result};
use crate::domain::memory::Category;
use crate::domain::plan::Level;
use crate::domain::task::{EdgeKind, Kind, Priority, Status};
use crate::domain::time::Time;

/// A path from the folder that is imported, and what is in it.
pub type File = (PathBuf, Vec<u8>);

/// A task, in its own tool's words where those are not yet checked.
#[derive(Clone, Debug, Default)]
pub struct Card {
    pub id: String,
    pub title: String,
    pub description: String,
    pub acceptance: Option<String>,
    pub validate: Option<String>,
    /// Its tool's word for its state.
    pub was: String,
    /// Absent while it is open.
    pub ending: Option<Status>,
    pub is_archived: bool,
    pub kind: Option<Kind>,
    pub priority: Option<Priority>,
    pub created: Option<Time>,
    pub tags: Vec<String>,
    /// Each leads from another card to this one.
    pub edges: Vec<(EdgeKind, String)>,
    pub notes: Vec<(NoteKind, String)>,
    pub attachments: Vec<PathBuf>,
    /// A name or a path.
    pub project: Option<String>,
    pub level: Option<Level>,
    pub graph: Option<String>,
    /// Present for work that was queued for an agent.
    pub draft: Option<Box<Draft>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct LeftOut {
    pub what: String,
    pub reason: String,
}

#[derive(Debug, Default)]
pub struct Haul {
    pub cards: Vec<Card>,
    pub memories: Vec<(Category, String)>,
    pub left_out: Vec<LeftOut>,
}

impl LeftOut {
    pub fn new(what: impl Display, reason: impl Display) -> Self {
        Self { what: what.to_string(), reason: reason.to_string() }
    }
}

impl Haul {
    pub fn leave(&mut self, what: impl Display, reason: impl Display) {
        self.left_out.push(LeftOut::new(what, reason));
    }

    pub fn or_leave<T>(&mut self, what: impl Display, read: Result<T>) -> Option<T> {
        let start = format!("{what}: ");
        read.map_err(|error| self.leave(what, error.to_string().trim_start_matches(&start))).ok()
    }

    fn document<T: DeserializeOwned>(&mut self, (path, bytes): &File) -> Option<T> {
        let read = document::parse(path, bytes)
            .and_then(|mut all| all.pop().ok_or_else(|| Error::invalid("it is empty")));
        self.or_leave(path.display(), read)
    }

    /// The objects of a file that has one on each line.
    fn lines(&mut self, (path, bytes): &File) -> Vec<Value> {
        let text = self.or_leave(path.display(), document::decode(bytes)).unwrap_or_default();
        let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let read = |(line, number)| {
            let object = serde_json::from_str(line).ok().filter(Value::is_object);
            self.or_leave(
                format!("{}, line {number}", path.display()),
                object.ok_or_else(|| Error::invalid("it is not a JSON object")),
            )
        };
        lines.filter_map(read).collect()
    }

    /// The front matter and the rest. Backlog.md writes `assignee: @name`, which YAML forbids.
    fn markdown<T: DeserializeOwned>(&mut self, (path, bytes): &File) -> Option<(T, String)> {
        let (front, body) = self.or_leave(
            path.display(),
            document::decode(bytes).and_then(|text| markdown::split(&text)),
        )?;
        if front.trim().is_empty() {
            self.leave(path.display(), "it has no front matter");
            return None;
        }
        let quoted = |line: &str| match line.split_once('@') {
            Some((start, rest))
                if start.trim_end().ends_with(':') && !start.contains(['"', '\''])
                    || start.trim() == "-" =>
            {
                format!("{start}{}", Value::from(format!("@{rest}")))
            }
            Some((start, _)) if start.replace(' ', "").ends_with(":[") && !start.contains('"') => {
                line.replace('@', "")
            }
            _ => line.into(),
        };
        let front = front.lines().map(quoted).collect::<Vec<_>>().join("\n");
        self.document(&(path.clone(), front.into())).map(|keys| (keys, body))
    }
}

impl Card {
    fn link(&mut self, kind: EdgeKind, others: impl IntoIterator<Item = String>) {
        self.edges.extend(others.into_iter().filter(|id| !id.is_empty()).map(|id| (kind, id)));
    }

    /// Unless it is empty.
    fn add_section(&mut self, heading: &str, text: &str) {
        if !text.trim().is_empty() {
            self.description =
                format!("{}\n\n## {heading}\n\n{}", self.description, text.trim()).trim().into();
        }
    }

    fn add_note(&mut self, kind: NoteKind, about: &[&str], text: &str) {
        let about: Vec<_> = about.iter().copied().filter(|part| !part.is_empty()).collect();
        let start =
            if about.is_empty() { String::new() } else { format!("{}: ", about.join(", ")) };
        self.notes.extend((!text.trim().is_empty()).then(|| (kind, start + text.trim())));
    }
}

/// That of a string or a number, and else empty.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().into(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}

fn optional(value: &Value) -> Option<String> {
    Some(text(value)).filter(|text| !text.is_empty())
}

/// One value stands for a list of it.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

/// Without an offset, it is taken as UTC.
fn time(text: &str) -> Option<Time> {
    let plain = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    text.parse::<Timestamp>().ok().or_else(plain).map(Time::from)
}

/// Trackers differ less in these words than in anything else.
fn ending(status: &str) -> Option<Status> {
    match &*status.to_lowercase().replace(['-', '_', ' ', '\''], "") {
        "done" | "closed" | "complete" | "completed" | "merged" | "passed" => Some(Status::Done),
        "wontfix" | "wontdo" | "canceled" | "cancelled" | "removed" | "tombstone" => {
            Some(Status::Canceled)
        }
        "failed" | "rejected" => Some(Status::Failed),
        "review" | "inreview" => Some(Status::Review),
        _ => None,
    }
}

fn priority(word: &str) -> Option<Priority> {
    if word.eq_ignore_ascii_case("critical") {
        Some(Priority::Urgent)
    } else {
        word.to_lowercase().parse().ok()
    }
}

fn folder_of(path: &Path) -> &str {
    path.parent().and_then(Path::file_name).and_then(|name| name.to_str()).unwrap_or_default()
}
