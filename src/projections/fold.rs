//! One event into the tables: the task that it is about, the indexes, and the totals.

use std::rc::Rc;

use super::state::{Row, State, key};
use super::task::Task;
use crate::domain::event::{Event, Record};
use crate::domain::id::TaskId;
use crate::domain::task::Status;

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
                self.index(&task);
                self.tables.put(key::task(id.as_str()), Row::Task(Rc::new(task)));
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

    fn remember(&mut self, idempotency_key: &str, record: &Record) {
        let key = key::request(idempotency_key);
        let mut ids = match self.tables.take(&key) {
            Some(Row::Ids(ids)) => ids,
            _ => Vec::new(),
        };
        ids.extend(record.task.clone());
        self.tables.put(key, Row::Ids(ids));
    }

    fn apply_to_task(&mut self, id: &TaskId, record: &Record) {
        let mut blocker = None;
        match &record.event {
            Event::CostRecorded { micro_usd, estimated, .. } => {
                self.totals.spend.add(*micro_usd, *estimated);
            }
            Event::EdgeAdded { from, .. } => self.update(from, |from| {
                from.dependents.push(id.clone());
                blocker = (from.status != Status::Done).then(|| from.id.clone());
            }),
            _ => {}
        }
        let (mut done, mut dependents) = (false, Vec::new());
        self.update(id, |task| {
            let was_done = task.status == Status::Done;
            task.apply(record);
            task.blocked_by.extend(blocker);
            done = task.status == Status::Done;
            if done != was_done {
                dependents.clone_from(&task.dependents);
            }
        });
        for dependent in dependents {
            self.update(&dependent, |dependent| {
                dependent.blocked_by.retain(|blocker| blocker != id);
                dependent.blocked_by.extend((!done).then(|| id.clone()));
            });
        }
    }

    fn update(&mut self, id: &TaskId, change: impl FnOnce(&mut Task)) {
        let key = key::task(id.as_str());
        let Some(Row::Task(mut task)) = self.tables.take(&key) else { return };
        let place = |task: &Task| (task.status, task.is_queued().then(|| key::queued(task)));
        let (status, queued) = place(&task);
        change(Rc::make_mut(&mut task));
        if place(&task) != (status, queued.clone()) {
            let count = &mut self.totals.tasks_by_status[status as usize];
            *count = count.saturating_sub(1);
            self.tables.remove(by_status(status, &task));
            if let Some(key) = queued {
                self.tables.remove(key);
            }
            self.index(&task);
        }
        self.tables.put(key, Row::Task(task));
    }

    fn index(&mut self, task: &Task) {
        self.totals.tasks_by_status[task.status as usize] += 1;
        self.tables.put(by_status(task.status, task), Row::Id(task.id.clone()));
        if task.is_queued() {
            self.tables.put(key::queued(task), Row::Id(task.id.clone()));
        }
    }
}

fn by_status(status: Status, task: &Task) -> String {
    format!("{}{:012x}", key::status(status), task.seq)
}
