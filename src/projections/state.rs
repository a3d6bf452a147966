//! Everything that the log implies, and the questions that can be put to it.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::tables::{Encoded, Layer, Tables};
use super::task::Task;
use crate::domain::error::{Error, Result};
use crate::domain::id::TaskId;
use crate::domain::money::Spend;
use crate::domain::task::Status;

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Row {
    Task(Rc<Task>),
    Id(TaskId),
    Ids(Vec<TaskId>),
    Totals(Totals),
}

/// The keys of each table. A key's order is its table's order.
pub(super) mod key {
    use super::{Status, Task};

    pub const TOTALS: &str = "a";
    pub const QUEUE: &str = "q";

    pub fn request(idempotency_key: &str) -> String {
        format!("k{idempotency_key}")
    }

    pub fn queued(task: &Task) -> String {
        format!("{QUEUE}{}{:012x}", task.spec.priority as u8, task.seq)
    }

    pub fn status(status: Status) -> String {
        format!("s{}", status as u8)
    }

    pub fn task(id: &str) -> String {
        let mut key = ["t", id].concat();
        key.make_ascii_lowercase();
        key
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    /// Empty until the first write.
    pub store: String,
    pub spend: Spend,
    pub(super) tasks_by_status: [u64; 7],
    /// The first line that this version does not understand, and may not write after.
    pub unknown_seq: Option<u64>,
}

impl Totals {
    pub fn count(&self, status: Status) -> u64 {
        self.tasks_by_status[status as usize]
    }
}

/// Cheap to clone while few events lie over its layers.
#[derive(Clone)]
pub struct State {
    pub(super) tables: Tables<Row>,
    pub totals: Totals,
    /// That of the last event applied.
    pub seq: u64,
}

impl Default for State {
    fn default() -> Self {
        Self::over(Vec::new(), 0)
    }
}

impl State {
    /// The state at `seq`, as `layers` hold it, newest first.
    pub fn over(layers: Vec<Rc<dyn Layer>>, seq: u64) -> Self {
        let tables = Tables::over(layers);
        let totals = match tables.get(key::TOTALS) {
            Some(Row::Totals(totals)) => totals,
            _ => Totals::default(),
        };
        Self { tables, totals, seq }
    }

    /// False once any answer may have come from a damaged layer.
    pub fn is_sound(&self) -> bool {
        self.tables.is_sound()
    }

    /// What a new layer must hold to stand over the oldest `kept` ones.
    pub fn flatten(&mut self, kept: usize) -> impl Iterator<Item = Encoded> {
        self.tables.put(key::TOTALS.into(), Row::Totals(self.totals.clone()));
        self.tables.flatten(kept)
    }

    pub fn task(&self, id: &TaskId) -> Option<Rc<Task>> {
        self.task_in(self.tables.get(&key::task(id.as_str()))?)
    }

    /// The task that a person means: by its id in any case, or by a unique prefix.
    pub fn find(&self, name: &str) -> Result<Rc<Task>> {
        const SHOWN: usize = 5;
        let matches = self.tables.scan(key::task(name)).filter_map(|row| self.task_in(row));
        let mut matches = matches.take(if name.is_empty() { 0 } else { SHOWN });
        let Some(first) = matches.next() else {
            let missing = Error::refused(format!("there is no task {name:?}"));
            return Err(missing.hint("`nightsmith list --all` shows them all"));
        };
        if first.id.as_str().len() == name.len() {
            return Ok(first);
        }
        let others: Vec<_> = matches.map(|task| task.id.to_string()).collect();
        if others.is_empty() {
            return Ok(first);
        }
        let message = format!("{name:?} could be {}, {}", first.id, others.join(", "));
        Err(Error::refused(message).hint("type more of the id"))
    }

    /// In the order of their ids.
    pub fn tasks(&self) -> impl Iterator<Item = Rc<Task>> {
        self.scan(key::task(""))
    }

    /// Oldest first.
    pub fn with_status(&self, status: Status) -> impl Iterator<Item = Rc<Task>> {
        self.scan(key::status(status))
    }

    /// Triaged tasks that wait for nothing but their turn, in the order of those turns.
    pub fn queue(&self) -> impl Iterator<Item = Rc<Task>> {
        self.scan(key::QUEUE.into())
    }

    /// The tasks that the request with this idempotency key was about, if it was carried out.
    pub fn request(&self, idempotency_key: &str) -> Option<Vec<TaskId>> {
        match self.tables.get(&key::request(idempotency_key))? {
            Row::Ids(ids) => Some(ids),
            _ => None,
        }
    }

    fn scan(&self, prefix: String) -> impl Iterator<Item = Rc<Task>> {
        self.tables.scan(prefix).filter_map(|row| self.task_in(row))
    }

    fn task_in(&self, row: Row) -> Option<Rc<Task>> {
        match row {
            Row::Task(task) => Some(task),
            Row::Id(id) => self.task(&id),
            Row::Ids(_) | Row::Totals(_) => None,
        }
    }
}
