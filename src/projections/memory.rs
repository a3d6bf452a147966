//! This module tracks memories, which are the notes that people stored and the summaries of ended
//! tasks.

use serde::{Deserialize, Serialize};

use super::fold::Fold;
use super::keys;
use super::search::{self, Stems};
use super::state::{Row, State};
use super::task::Task;
use crate::domain::event::{Event, Record};
use crate::domain::id::TaskId;
use crate::domain::limits;
use crate::domain::memory::{Category, Memory};
use crate::domain::plan::Level;
use crate::domain::task::{Project, Status};
use crate::domain::text::{Text, one_line, pluralize};
use crate::domain::time::Time;

const TITLE_CHARS: usize = 120;
const REASON_CHARS: usize = 200;
/// The number of failed iterations that a task's summary quotes.
const QUOTED_FAILURES: usize = 3;

/// A `MemoryEntry` is a stored memory with its id, its time and the task that it came from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MemoryEntry {
    pub id: u64,
    pub time: Time,
    pub memory: Memory,
    pub task: Option<TaskId>,
    /// True if a person marked the memory as trusted, so that it stays in prompts however old it
    /// gets.
    pub is_kept: bool,
}

impl MemoryEntry {
    /// Returns whether the memory may be put in a prompt.
    pub fn is_trusted(&self) -> bool {
        self.is_kept || !self.memory.source.is_external()
    }

    /// Returns whether the memory applies to the tasks of `project`. A memory with no project
    /// applies to all tasks, unless it is the summary of a task.
    pub fn applies_to(&self, project: Option<&str>) -> bool {
        let Memory { project: own, category, .. } = &self.memory;
        own.as_deref() == project || own.is_none() && *category != Category::Task
    }
}

impl State {
    pub fn memory(&self, id: u64) -> Option<MemoryEntry> {
        let Row::Stems(stems) = self.tables.get(&keys::stems(id))? else { return None };
        entry(self.tables.get(&keys::memory(stems.time, id))?)
    }

    /// Returns the memories from `latest` and earlier, newest first.
    pub fn memories(&self, latest: Time) -> impl Iterator<Item = MemoryEntry> {
        let rows = self
            .tables
            .scan_while(&keys::memory(latest, u64::MAX), |key| key.starts_with(keys::MEMORIES));
        rows.filter_map(entry)
    }

    /// Returns the memories that a person has kept, newest first.
    pub fn kept_memories(&self) -> impl Iterator<Item = MemoryEntry> {
        self.tables.scan(keys::KEPT_MEMORIES.into()).filter_map(entry)
    }

    /// Returns the memories that contain any word of `query`, best first, each with its score.
    pub fn search(&self, query: &str) -> impl Iterator<Item = (MemoryEntry, f64)> + use<'_> {
        let all = self.tables.scan(keys::STEMS.into());
        let ranked = search::rank(
            query,
            all.filter_map(|row| if let Row::Stems(stems) = row { Some(stems) } else { None }),
        );
        ranked.into_iter().filter_map(|(id, score)| Some((self.memory(id)?, score)))
    }
}

fn entry(row: Row) -> Option<MemoryEntry> {
    if let Row::Memory(entry) = row { Some(*entry) } else { None }
}

impl Fold<'_> {
    pub(super) fn apply_to_memory(&mut self, record: &Record) {
        match record.event {
            Event::MemoryStored(ref memory) => self.store_memory(record, (**memory).clone()),
            Event::MemoryKept { memory } => {
                let Some(entry) = self.state.memory(memory) else { return };
                let (key, row) = (
                    keys::memory(entry.time, memory),
                    Row::Memory(Box::new(MemoryEntry { is_kept: true, ..entry })),
                );
                self.state.tables.put(keys::kept_memory(memory), row.clone());
                self.state.tables.put(key, row);
            }
            Event::MemoryForgotten { memory } => {
                let Some(entry) = self.state.memory(memory) else { return };
                for key in [
                    keys::memory(entry.time, memory),
                    keys::stems(memory),
                    keys::kept_memory(memory),
                ] {
                    self.state.tables.remove(key);
                }
            }
            _ => {}
        }
    }

    /// Replaces the content of a memory, unless it has been forgotten.
    pub(super) fn correct_memory(&mut self, id: u64, memory: Memory) {
        let Some(entry) = self.state.memory(id) else { return };
        let stems = Stems::of(id, entry.time, &memory.content);
        let (key, is_kept) = (keys::memory(entry.time, id), entry.is_kept);
        let row = Row::Memory(Box::new(MemoryEntry { memory, ..entry }));
        if is_kept {
            self.state.tables.put(keys::kept_memory(id), row.clone());
        }
        self.state.tables.put(keys::stems(id), Row::Stems(Box::new(stems)));
        self.state.tables.put(key, row);
    }

    pub(super) fn store_memory(&mut self, record: &Record, memory: Memory) {
        let Record { seq: id, time, .. } = *record;
        let stems = Stems::of(id, time, &memory.content);
        let entry = MemoryEntry { id, time, memory, task: record.task.clone(), is_kept: false };
        self.state.tables.put(keys::stems(id), Row::Stems(Box::new(stems)));
        self.state.tables.put(keys::memory(time, id), Row::Memory(Box::new(entry)));
    }
}

/// Summarizes what was tried and what worked in a task that has ended. Returns `None` for a task that
/// was never tried or only waits for an answer, and for any part of a plan but a feature.
pub(super) fn task_summary(task: &Task) -> Option<Memory> {
    let work = &task.work;
    let is_untried = work.iterations == 0 && task.status != Status::Done && work.run.is_none();
    if is_untried || task.is_asking() || task.spec.level.is_some_and(|it| it != Level::Feature) {
        return None;
    }
    let quote = |text: &Text, chars| {
        text.inline().map(|text| one_line(text, chars)).filter(|text| !text.is_empty())
    };
    let verdict = task.verdict.map(|verdict| format!(", {verdict}")).unwrap_or_default();
    let (title, status) =
        (quote(&task.spec.title, TITLE_CHARS).unwrap_or_default(), task.status.describe());
    let mut content = format!(
        "{} \"{title}\": {status}{verdict}, after {}.",
        task.id,
        pluralize(work.iterations, "iteration")
    );
    let mut tried: Vec<_> = work
        .failed_iterations
        .iter()
        .filter_map(|it| quote(&it.failure.reason, REASON_CHARS))
        .collect();
    tried.dedup();
    tried.drain(..tried.len().saturating_sub(QUOTED_FAILURES));
    // The circuit breaker's reason is left out, because it only repeats the last failure.
    let ending = task
        .failure
        .as_ref()
        .filter(|it| it.rule.is_none())
        .map(|failure| &failure.reason)
        .or(task.note.as_ref());
    let parts = [
        ("Did not pass", (!tried.is_empty()).then(|| tried.join("; "))),
        ("Ended", ending.and_then(|it| quote(it, REASON_CHARS)).filter(|it| !tried.contains(it))),
        (
            match task.status {
                Status::Done if task.is_unmerged() => "Its summary",
                Status::Done => "What worked",
                _ => "Last tried",
            },
            work.gist
                .as_ref()
                .or(work.answer.as_ref())
                .and_then(|it| quote(it, limits::GIST_CHARS)),
        ),
    ];
    content.extend(
        parts.into_iter().filter_map(|(label, text)| {
            Some(format!(" {label}: {}.", text?.trim_end_matches('.')))
        }),
    );
    if task.is_unmerged() {
        content.push_str(" Not merged, and only on its own branch.");
    }
    let project = task.spec.project.as_ref().map(|project| project.name.clone());
    let folder = task.spec.project.as_ref().and_then(Project::identifying_folder);
    Some(Memory { content, category: Category::Task, project, folder, source: task.spec.source })
}
