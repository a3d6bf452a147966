//! One event into the tables: the task that it is about, its neighbours, the indexes and the totals.

use std::borrow::Cow;
use std::rc::Rc;

use super::keys::{self, Entry};
use super::state::{Request, Row, State};
use super::task::Task;
use crate::domain::event::{Event, Record};
use crate::domain::id::TaskId;
use crate::domain::task::{EdgeKind, Status};
use crate::domain::time::Time;

impl State {
    pub fn apply(&mut self, record: &Record) {
        self.seq = record.seq;
        if let Some(idempotency_key) = &record.key {
            self.remember(idempotency_key, record);
        }
        match (&record.event, &record.task) {
            (Event::StoreCreated { store }, _) => self.totals.store.clone_from(store),
            (Event::TaskCreated(spec), Some(id)) => {
                let task = Task::new(id.clone(), record, (**spec).clone());
                let highest = &mut self.totals.highest_number;
                *highest = id.number().unwrap_or_default().max(*highest);
                self.reindex(&task, Default::default());
                self.tables.put(keys::task(id.as_str()), Row::Task(Rc::new(task)));
            }
            (_, Some(id)) => self.apply_to_task(id, record),
            (_, None) => {}
        }
    }

    /// Passes over a line that this version cannot read.
    pub fn skip(&mut self, seq: u64, optional: bool) {
        self.seq = seq;
        if !optional {
            self.totals.unknown_seq.get_or_insert(seq);
        }
    }

    /// As a writer would find it at `now`, having logged the end of each lease that has run out.
    pub fn lapsed(&self, now: Time) -> Cow<'_, Self> {
        let mut state = Cow::Borrowed(self);
        for task in self.overdue(now) {
            state.to_mut().update(&task.id, Task::expire);
        }
        state
    }

    fn remember(&mut self, idempotency_key: &str, record: &Record) {
        let key = keys::request(idempotency_key);
        if let Some(Row::Request(request)) = self.tables.get_mut(&key) {
            return request.tasks.extend(record.task.clone());
        }
        let tasks = record.task.iter().cloned().collect();
        self.tables.put(key, Row::Request(Request { seq: record.seq, tasks }));
    }

    fn apply_to_task(&mut self, id: &TaskId, record: &Record) {
        match &record.event {
            Event::CostRecorded { micro_usd, estimated, .. } => {
                self.totals.spend.add(*micro_usd, *estimated);
            }
            Event::EdgeAdded { kind, from } => self.set_edge(*kind, from, id, true),
            Event::EdgeRemoved { kind, from } => self.set_edge(*kind, from, id, false),
            _ => {}
        }
        let (mut done, mut dependents) = (false, Vec::new());
        self.update(id, |task| {
            let was_done = task.status == Status::Done;
            task.apply(record);
            done = task.status == Status::Done;
            if done != was_done {
                dependents.clone_from(&task.dependents);
            }
        });
        for dependent in dependents {
            self.update(&dependent, |dependent| set(&mut dependent.blocked_by, id, !done));
        }
    }

    fn set_edge(&mut self, kind: EdgeKind, from: &TaskId, to: &TaskId, exists: bool) {
        let mut is_open = false;
        self.update(from, |from| {
            is_open = from.status != Status::Done;
            let ends = match kind {
                EdgeKind::Blocks => &mut from.dependents,
                EdgeKind::Parent => &mut from.children,
                EdgeKind::Related => &mut from.related,
            };
            set(ends, to, exists);
        });
        self.update(to, |to| match kind {
            EdgeKind::Blocks => {
                set(&mut to.depends_on, from, exists);
                set(&mut to.blocked_by, from, exists && is_open);
            }
            EdgeKind::Parent => to.parent = exists.then(|| from.clone()),
            EdgeKind::Related => set(&mut to.related, from, exists),
        });
    }

    fn update(&mut self, id: &TaskId, change: impl FnOnce(&mut Task)) {
        let key = keys::task(id.as_str());
        let Some(Row::Task(task)) = self.tables.get_mut(&key) else { return };
        let before = Entry::all(task);
        change(Rc::make_mut(task));
        let task = task.clone();
        self.reindex(&task, before);
    }

    fn reindex(&mut self, task: &Task, before: [Option<Entry>; 7]) {
        for (old, new) in before.into_iter().zip(Entry::all(task)).filter(|(old, new)| old != new) {
            if let Some(Entry::Status(status)) = old {
                let count = &mut self.totals.tasks_by_status[status as usize];
                *count = count.saturating_sub(1);
            }
            if let Some(Entry::Status(status)) = new {
                self.totals.tasks_by_status[status as usize] += 1;
            }
            if let Some(old) = old {
                self.tables.remove(old.key(task.seq));
            }
            if let Some(new) = new {
                self.tables.put(new.key(task.seq), Row::Id(task.id.clone()));
            }
        }
    }
}

/// The rules never add an edge twice, so adding needs no search.
fn set(ids: &mut Vec<TaskId>, id: &TaskId, is_member: bool) {
    if is_member {
        ids.push(id.clone());
    } else {
        ids.retain(|other| other != id);
    }
}
