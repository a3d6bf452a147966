//! This module imports another tool's tasks and memories.
//!
//! No imported task is ready for the engine to start, and importing a task again does not overwrite
//! it.

use std::collections::HashSet;
use std::rc::Rc;

use super::decision::Decision;
use super::edits::ListEdits;
use super::lifecycle::{self, NewTask};
use super::plans::{self, NewPart};
use super::{edges, memory};
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::domain::memory::Memory;
use crate::domain::task::{EdgeKind, Spec, Status};
use crate::domain::text::{Blob, one_line};
use crate::domain::time::Time;
use crate::domain::{limits, list_items};
use crate::formats::import::{LeftOut, ParsedCard};
use crate::projections::task::Task;

/// An `ImportedTask` is a card from another tool, whose id and settings have been validated.
pub struct ImportedTask {
    pub id: TaskId,
    pub spec: Spec,
    pub card: ParsedCard,
    /// The name and content of each attached file.
    pub attachments: Vec<(String, Blob)>,
}

/// An `ImportResult` says what an import added and what it left out.
#[derive(Default)]
pub struct ImportOutcome {
    pub added: Vec<TaskId>,
    /// The number of tasks that an earlier import had already added.
    pub present: usize,
    /// The number of memories that were stored.
    pub memories: usize,
    pub left_out: Vec<LeftOut>,
}

/// Adds the tasks and memories that were read from `tool`. An item that cannot be added is listed
/// in the result, and does not fail the import.
pub fn import(
    decision: &mut Decision,
    tool: &str,
    imports: &[ImportedTask],
    memories: &[Memory],
) -> ImportOutcome {
    let (mut outcome, mut new, mut imported_ids) =
        (ImportOutcome::default(), Vec::new(), HashSet::new());
    let mut present = Vec::new();
    for imported in imports {
        let (id, key) = (&imported.id, key(tool, imported));
        let created = match decision.state.task(id) {
            _ if imported_ids.contains(&id.as_str().to_lowercase()) => {
                let which = if imported.card.is_archived {
                    "it is archived, and another task"
                } else {
                    "an earlier task in this import"
                };
                Err(Error::refused(format!("{which} has the same id")))
            }
            Some(_) if decision.state.keyed_request(&key).is_some() => Ok(false),
            Some(_) => Err(Error::refused("another task has its id")
                .hint("--prefix gives all the imported tasks new ids")),
            None => create(decision, imported, &imported_ids).map(|()| true),
        };
        match created {
            Ok(true) => {
                emit_details(decision, tool, &key, imported);
                new.push(imported);
            }
            Ok(false) => present.push(imported),
            Err(ref error) => outcome.left_out.push(LeftOut::new(id, error)),
        }
        imported_ids.extend(created.ok().map(|_| id.as_str().to_lowercase()));
    }
    outcome.added = new.iter().map(|it| it.id.clone()).collect();
    outcome.present = present.len();
    let added: HashSet<_> = new.iter().map(|it| it.id.as_str().to_lowercase()).collect();
    let is_added = |id: &str| added.contains(&id.to_lowercase());
    for ImportedTask { id, card, .. } in new.into_iter().chain(present) {
        // A task from an earlier import still needs its edges to the tasks that are new in this
        // one.
        let edges = card.edges.iter().filter(|(_, other)| is_added(id.as_str()) || is_added(other));
        for (kind, other) in
            edges.filter(|(kind, _)| card.level.is_none() || *kind != EdgeKind::Parent)
        {
            if let Err(error) = find(decision, other, &imported_ids)
                .and_then(|other| link(decision, id, *kind, other))
            {
                let relation = match kind {
                    EdgeKind::Blocks => "dependency on",
                    EdgeKind::Parent => "parent",
                    EdgeKind::Related | EdgeKind::FixedBy => "link to",
                };
                outcome.left_out.push(LeftOut::new(format!("{id}'s {relation} {other}"), error));
            }
        }
    }
    // If no dependency explains why the other tool had a task on hold, only a person can release it.
    for ImportedTask { id, .. } in imports.iter().filter(|it| it.card.is_on_hold()) {
        let is_free = |task: Rc<Task>| task.blocked_by.is_empty() && !task.paused;
        if is_added(id.as_str()) && decision.task(id).is_ok_and(is_free) {
            decision.emit(id, Event::TaskPaused {});
        }
    }
    import_memories(decision, memories, &mut outcome);
    outcome
}

/// Returns the idempotency key of an imported task. The key distinguishes the same task, imported
/// again, from a task with the same id in another tool or project.
fn key(tool: &str, ImportedTask { id, spec, card, .. }: &ImportedTask) -> String {
    let project = || spec.project.as_ref().map_or(&card.title, |project| &project.name).clone();
    let mark = card.created.map_or_else(project, |time| time.to_string());
    format!("import:{:.32}", blake3::hash(format!("{tool} {id} {mark}").as_bytes()).to_hex())
}

fn create(
    decision: &mut Decision,
    ImportedTask { id, spec, card, .. }: &ImportedTask,
    imported_ids: &HashSet<String>,
) -> Result<()> {
    let Some(level) = card.level else {
        let lists = ListEdits { tags: list_items::tags(spec.tags())?, ..ListEdits::default() };
        let task = NewTask { id: Some(id.clone()), spec: spec.clone(), lists, approval: None };
        return lifecycle::create(decision, &task, None).map(drop);
    };
    let parent =
        card.edges.iter().find(|(kind, _)| *kind == EdgeKind::Parent).map_or("", |(_, id)| id);
    let parent = find(decision, parent, imported_ids)
        .map_err(|error| error.about(format!("its parent {parent}")))?;
    let Spec { title, prompt: description, acceptance, .. } = spec.clone();
    plans::add_as(
        decision,
        &parent,
        NewPart { level, title, description, acceptance, validate: None },
        id,
    )
}

/// Emits a new task's original status, notes and attachments. A triaged task that is still open is
/// paused, so that the engine does not start it.
fn emit_details(
    decision: &mut Decision,
    tool: &str,
    key: &str,
    ImportedTask { id, spec, card, attachments }: &ImportedTask,
) {
    let (status, was) = (
        card.final_status.unwrap_or(Status::Todo),
        one_line(&card.original_status, limits::TAG_BYTES),
    );
    let created =
        card.created.filter(|time| (Time::default()..decision.context.now).contains(time));
    decision.emit_keyed(
        Some(id),
        Some(key),
        Event::TaskImported { tool: tool.into(), was, status, created },
    );
    let notes = card.notes.iter().flat_map(|(kind, text)| {
        note_sized_pieces(text).map(|piece| Event::NoteAdded { kind: *kind, message: piece.into() })
    });
    let files = attachments.iter().map(|(name, content)| Event::FileAttached {
        name: name.clone(),
        content: content.clone(),
    });
    let paused = (status == Status::Todo && spec.kind.is_some()).then_some(Event::TaskPaused {});
    for event in
        notes.chain(files).chain(paused).chain(card.is_archived.then_some(Event::TaskArchived {}))
    {
        decision.emit(id, event);
    }
}

/// Splits a text into pieces that each fit in a note.
fn note_sized_pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let piece;
        (piece, text) = text.split_at(text.floor_char_boundary(limits::PROMPT_BYTES));
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

/// Returns the id of the imported task `name`. A prefix does not match, and neither does a task
/// outside this import that happens to have the id.
fn find(decision: &Decision, name: &str, imported_ids: &HashSet<String>) -> Result<TaskId> {
    let id = name.parse().ok().filter(|_| imported_ids.contains(&name.to_lowercase()));
    id.and_then(|id| decision.state.task(&id))
        .map(|task| task.id.clone())
        .ok_or_else(|| Error::not_found("that task is not among the imported tasks"))
}

fn link(decision: &mut Decision, id: &TaskId, kind: EdgeKind, other: TaskId) -> Result<()> {
    let present = decision.task(id)?.edges(kind).to_vec();
    if kind == EdgeKind::Parent && present.first().is_some_and(|first| *first != other) {
        return Err(Error::refused("a task has one parent"));
    }
    edges::set(decision, id, kind, &[present, vec![other]].concat())
}

/// Stores the memories whose content the workspace does not have yet.
fn import_memories(decision: &mut Decision, memories: &[Memory], outcome: &mut ImportOutcome) {
    let all = (!memories.is_empty()).then(|| decision.state.memories(decision.context.now));
    let mut known: HashSet<_> =
        all.into_iter().flatten().map(|entry| entry.memory.content).collect();
    for memory in
        memories.iter().filter(|it| known.insert(one_line(&it.content, limits::PROMPT_BYTES)))
    {
        match memory::store(decision, memory) {
            Ok(_) => outcome.memories += 1,
            Err(error) => outcome.left_out.push(LeftOut::new(
                format!("the memory {:?}", one_line(&memory.content, limits::TAG_BYTES)),
                error,
            )),
        }
    }
}
