//! This module defines `State`, which is everything that follows from the log, and its basic
//! queries.

use std::iter;
use std::path::Path;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::board::ColumnGroup;
use super::conversation::Conversation;
use super::finished::FinishedTaskRow;
use super::graph::Graph;
use super::keys;
use super::ledger::{Charge, ChargeTotals, Tally};
use super::memory::MemoryEntry;
use super::schedule::ScheduleState;
use super::search::Stems;
use super::tables::{EncodedRow, Key, Layer, Tables};
use super::task::Task;
use crate::domain::budget::BudgetWarning;
use crate::domain::error::{Error, Result};
use crate::domain::event::{AgentPause, DropCause};
use crate::domain::id::TaskId;
use crate::domain::limits::LONGEST_PAUSE_MS;
use crate::domain::run::Protocol;
use crate::domain::task::{Kind, Priority, Status};
use crate::domain::time::{HOUR_MS, Time};
use crate::domain::usage::WindowUsage;

/// A `Row` is a value in any of the tables.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Row {
    Task(Rc<Task>),
    /// An index entry that points to a task.
    Id(TaskId),
    KeyedRequest(Box<KeyedRequest>),
    Totals(Box<Totals>),
    Conversation(Box<Conversation>),
    Charge(Box<Charge>),
    FinishedTask(Box<FinishedTaskRow>),
    Memory(Box<MemoryEntry>),
    Stems(Box<Stems>),
    ScheduleState(Box<ScheduleState>),
    Graph(Box<Graph>),
    ColumnGroup(ColumnGroup),
    /// The `seq` of the event that dropped a blob, and the cause.
    Dropped(u64, DropCause),
    /// The `seq` of an event.
    Event(u64),
    /// A row with no value, in a table that is a set of keys.
    Present,
}

/// A `KeyedRequest` records what a request with an idempotency key did.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeyedRequest {
    /// The `seq` of the request's first event.
    pub seq: u64,
    pub tasks: Vec<TaskId>,
}

/// `Totals` holds the counts and other values that concern the whole workspace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    /// The store's id. Empty until the first write.
    pub store: String,
    pub charged: ChargeTotals,
    /// The `time` of the latest charge.
    pub(super) last_charge: Time,
    /// The `time` of the latest charge that is sorted over an hour later than its `clock_time`,
    /// which happens after the clock is put back.
    pub(super) last_misfiled: Time,
    /// The agents whose latest call under a subscription's login turned out to be billed.
    pub billed_logins: Vec<Protocol>,
    /// The longest pause of each agent.
    pub(super) limits: Vec<AgentPause>,
    /// The latest report about each window of each agent's subscription.
    pub usage: Vec<UsageReport>,
    /// The time at which a runner was last asked to stop and queue its task again.
    pub last_stop: Time,
    /// The `seq` of the latest event that found a receipt not to hold.
    pub(super) last_refutation: u64,
    /// The latest budget warning for each period.
    pub warnings: Vec<BudgetWarning>,
    pub(super) tasks_by_status: [u64; 7],
    /// The highest number in an id such as `T042`.
    pub(super) highest_number: u64,
    /// The first line that this version cannot read, and after which it may not append.
    pub unknown_seq: Option<u64>,
}

/// A `UsageReport` is what an agent said at one time about one window of its subscription.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UsageReport {
    pub agent: String,
    pub time: Time,
    pub usage: WindowUsage,
}

impl Totals {
    /// Returns the next sequential task id.
    pub fn next_id(&self) -> TaskId {
        TaskId::numbered(self.highest_number.saturating_add(1))
    }

    /// Returns the pauses that are in force at `now`. Ignores a pause that ends too far ahead,
    /// because the clock must have been put back since it was set.
    pub fn limits(&self, now: Time) -> impl Iterator<Item = &AgentPause> {
        let latest = now.after(LONGEST_PAUSE_MS + HOUR_MS);
        self.limits.iter().filter(move |limit| now < limit.until && limit.until <= latest)
    }

    /// Moves a task from the count of `before` to the count of `now`. `before` is `None` for a new
    /// task.
    pub(super) fn update_status_counts(&mut self, before: Option<Status>, now: Status) {
        self.tasks_by_status[now as usize] += 1;
        if let Some(count) = before.map(|status| &mut self.tasks_by_status[status as usize]) {
            *count = count.saturating_sub(1);
        }
    }

    pub fn tasks(&self) -> u64 {
        self.tasks_by_status.iter().sum()
    }

    pub fn count(&self, status: Status) -> u64 {
        self.tasks_by_status[status as usize]
    }
}

/// A `State` is the result of applying the log's events up to `seq`.
///
/// Cloning it is cheap as long as few events have been applied on top of its stored layers.
#[derive(Clone)]
pub struct State {
    pub(super) tables: Tables<Row>,
    pub totals: Totals,
    /// The `seq` of the last event that was applied.
    pub seq: u64,
}

impl Default for State {
    fn default() -> Self {
        Self::from_layers(Vec::new(), 0)
    }
}

impl State {
    /// Returns the state at `seq` that is stored in `layers`, which are ordered newest first.
    pub fn from_layers(layers: Vec<Rc<dyn Layer>>, seq: u64) -> Self {
        let tables = Tables::from_layers(layers);
        let totals = match tables.get(keys::TOTALS) {
            Some(Row::Totals(totals)) => *totals,
            _ => Totals::default(),
        };
        Self { tables, totals, seq }
    }

    /// Returns false once any query may have read from a damaged layer.
    pub fn is_intact(&self) -> bool {
        self.tables.is_intact()
    }

    /// Returns the number of rows that have changed since the stored layers were written.
    pub fn changed_rows(&self) -> usize {
        self.tables.changed_rows()
    }

    /// Returns the rows of a new layer that replaces all but the oldest `kept` layers.
    pub fn flatten(&mut self, kept: usize) -> impl Iterator<Item = EncodedRow> {
        self.tables.put(keys::TOTALS.into(), Row::Totals(Box::new(self.totals.clone())));
        self.tables.flatten(kept)
    }

    pub fn task(&self, id: &TaskId) -> Option<Rc<Task>> {
        self.task_by_id(id.as_str())
    }

    fn task_by_id(&self, id: &str) -> Option<Rc<Task>> {
        self.task_in(self.tables.get(&keys::task(id))?)
    }

    /// Finds a task by the path of its file, such as `tasks/T001-login-form.md`, as mentat does.
    fn task_by_file_name(&self, path: &str) -> Option<Rc<Task>> {
        let name = path.rsplit('/').next()?;
        let name = name.strip_suffix(".md").unwrap_or(name);
        name.match_indices('-').find_map(|(at, _)| {
            self.task_by_id(&name[..at])
                .filter(|task| task.spec.slug.as_deref() == Some(&name[at + 1..]))
        })
    }

    /// Finds the task that a user means by `name`: its id in any case, a unique prefix of its id,
    /// or the name of its file.
    pub fn find(&self, name: &str) -> Result<Rc<Task>> {
        const SHOWN: usize = 5;
        if let Some(task) = self.task_by_id(name) {
            return Ok(task);
        }
        if let Some(graph) = self.graph(name).filter(|it| it.steps() > 1) {
            let hint = format!("`nightsmith dag --status {}` lists its steps", graph.id);
            return Err(Error::refused(format!("{} is a graph, not a task", graph.id)).hint(hint));
        }
        let matches = self.tables.scan(keys::task(name)).filter_map(|row| self.task_in(row));
        let matches = matches.filter(|task| !task.is_attempt());
        let mut matches = matches.take(if name.is_empty() { 0 } else { SHOWN });
        let Some(first) = matches.next() else {
            let missing = Error::not_found(format!("there is no task {name:?}"));
            let missing = missing.hint("`nightsmith list --all --any-project` shows them all");
            return self.task_by_file_name(name).ok_or(missing);
        };
        let others: Vec<_> = matches.map(|task| task.id.to_string()).collect();
        if others.is_empty() {
            return Ok(first);
        }
        let message = format!("{name:?} could be {}, {}", first.id, others.join(", "));
        Err(Error::refused(message).hint("type more of the id"))
    }

    /// Returns all tasks, in the order of their ids.
    pub fn tasks(&self) -> impl Iterator<Item = Rc<Task>> {
        self.scan(keys::task(""))
    }

    /// Returns every task that has `words` in its id, slug, title or prompt, among others that do not.
    pub fn search_candidates<'a>(&'a self, words: &'a str) -> impl Iterator<Item = Rc<Task>> {
        let rows = self.tables.scan_mentioning(keys::task(""), words);
        let inline =
            rows.filter_map(|row| self.task_in(row)).filter(|it| !it.spec.has_text_in_blob());
        inline.chain(self.scan(keys::WITH_BLOBS.into()))
    }

    /// Returns the tasks with this status, oldest first.
    pub fn with_status(&self, status: Status) -> impl Iterator<Item = Rc<Task>> + use<'_> {
        self.scan(keys::status(status))
    }

    /// Returns the tasks with any of these statuses, oldest first.
    pub fn with_statuses(&self, statuses: &[Status]) -> impl Iterator<Item = Rc<Task>> + use<'_> {
        merge_sorted(statuses.iter().map(|status| self.with_status(*status)).collect(), |task| {
            task.seq
        })
    }

    /// Returns the queued tasks by priority and then by age. `root` limits them to one repository,
    /// and `kind` to one kind.
    pub fn queue(
        &self,
        root: Option<&Path>,
        kind: Option<Kind>,
    ) -> impl Iterator<Item = Rc<Task>> + use<'_> {
        let kinds =
            [Kind::Afk, Kind::Hitl].into_iter().filter(|it| kind.is_none_or(|kind| kind == *it));
        let queues = kinds.map(|kind| self.scan(keys::queue(root.map(keys::repo_hash), kind)));
        merge_sorted(queues.collect(), |task| (task.spec.priority, task.seq))
    }

    /// Returns the queued tasks of this priority that have a write set.
    pub fn queued_writers(&self, priority: Priority) -> impl Iterator<Item = Rc<Task>> {
        self.scan(keys::queued_writers(priority))
    }

    /// Returns the claimed tasks that have a write set.
    pub fn claimed_writers(&self) -> impl Iterator<Item = Rc<Task>> {
        self.scan(keys::CLAIMED_WRITERS.into())
    }

    /// Returns the tasks that an engine has claimed.
    pub fn running(&self) -> impl Iterator<Item = Rc<Task>> {
        self.scan(keys::RUNNING.into())
    }

    /// Returns the tasks whose lease, or wait for approval, has expired by `now`.
    pub fn overdue(&self, now: Time) -> impl Iterator<Item = Rc<Task>> {
        let end = keys::deadline(now.after(1));
        let due = self.tables.scan_while(keys::DEADLINES, move |key| *key < *end);
        due.filter_map(|row| self.task_in(row))
    }

    /// Returns the charges from `since` on, oldest first.
    pub fn charges(&self, since: Time) -> impl Iterator<Item = Box<Charge>> {
        let rows = self.rows_since(keys::CHARGES, since);
        rows.filter_map(|row| if let Row::Charge(charge) = row { Some(charge) } else { None })
    }

    /// Returns the tasks that ended from `since` on and have not been retried, oldest first.
    pub fn finished_tasks(&self, since: Time) -> impl Iterator<Item = Box<FinishedTaskRow>> {
        let rows = self.rows_since(keys::FINISHED_TASKS, since);
        rows.filter_map(
            |row| {
                if let Row::FinishedTask(finished) = row { Some(finished) } else { None }
            },
        )
    }

    /// Returns the tasks for which `Task::may_need_person` is true, oldest first.
    pub fn may_need_person(&self) -> impl Iterator<Item = Rc<Task>> {
        self.scan(keys::MAY_NEED_PERSON.into())
    }

    /// Returns the totals of the charges from `since` on.
    pub fn charged(&self, since: Time) -> ChargeTotals {
        self.charges(since)
            .next()
            .map_or_else(ChargeTotals::default, |first| self.totals.charged.since(first.before))
    }

    /// Returns the amount charged in the current period, which runs from `start` to `end`.
    pub fn charged_in(&self, start: Time, end: Time) -> Tally {
        if self.totals.last_charge < end && self.totals.last_misfiled < start {
            return self.charged(start).tally;
        }
        // The clock has been put back, so charges of other periods are sorted among this period's.
        let (mut sum, mut charges) = (Tally::default(), self.charges(start).peekable());
        while let Some(charge) = charges.next() {
            let after = charges.peek().map_or(self.totals.charged, |next| next.before);
            if (start..end).contains(&charge.clock_time) {
                sum = sum + after.since(charge.before).tally;
            }
        }
        sum
    }

    /// Returns the amount reserved for agent calls that have no cost yet. See `Task::reserved`.
    pub fn reserved(&self, since: Time) -> Tally {
        let tasks = self.scan(keys::RESERVING.into());
        tasks.fold(Tally::default(), |sum, task| sum + task.reserved(since))
    }

    pub fn schedule_state(&self, name: &str) -> Option<ScheduleState> {
        self.schedule_states_from(name).next().filter(|schedule_state| schedule_state.name == name)
    }

    pub fn schedule_states(&self) -> impl Iterator<Item = ScheduleState> {
        self.schedule_states_from("")
    }

    fn schedule_states_from(&self, prefix: &str) -> impl Iterator<Item = ScheduleState> + use<'_> {
        let rows = self.tables.scan(keys::schedule_state(prefix));
        rows.filter_map(|row| {
            if let Row::ScheduleState(schedule_state) = row { Some(*schedule_state) } else { None }
        })
    }

    /// Returns the rows from `time` on, of a table that is sorted by time.
    fn rows_since(&self, table: &'static [u8], time: Time) -> impl Iterator<Item = Row> {
        self.tables.scan_while(&keys::timed(table, time, 0), move |key| key.starts_with(table))
    }

    /// Returns what an earlier request with this idempotency key did.
    pub fn keyed_request(&self, idempotency_key: &str) -> Option<KeyedRequest> {
        match self.tables.get(&keys::request(idempotency_key))? {
            Row::KeyedRequest(request) => Some(*request),
            _ => None,
        }
    }

    /// Returns the guard's state for a conversation, which is empty for a new one.
    pub fn conversation(&self, id: &str) -> Conversation {
        match self.tables.get(&keys::conversation(id)) {
            Some(Row::Conversation(conversation)) => *conversation,
            _ => Conversation::default(),
        }
    }

    /// Returns the `seq` of the last event that dropped the blob with this hash, and the cause.
    pub fn dropped_blob(&self, hash: &str) -> Option<(u64, DropCause)> {
        match self.tables.get(&keys::dropped(hash))? {
            Row::Dropped(seq, cause) => Some((seq, cause)),
            _ => None,
        }
    }

    /// Returns the `seq` of the latest validation with this fingerprint, unless a receipt has been refuted since.
    pub fn validation_with(&self, fingerprint: &str) -> Option<u64> {
        let Row::Event(seq) = self.tables.get(&keys::validation(fingerprint))? else { return None };
        (seq > self.totals.last_refutation).then_some(seq)
    }

    /// Returns whether the guard need not check the working tree with this fingerprint again.
    pub fn is_cleared(&self, fingerprint: &str) -> bool {
        self.tables.get(&keys::cleared(fingerprint)).is_some()
    }

    /// Returns the tasks whose keys, in any table or index, start with `prefix`.
    pub(super) fn scan(&self, prefix: Key) -> impl Iterator<Item = Rc<Task>> {
        self.tables.scan(prefix).filter_map(|row| self.task_in(row))
    }

    /// Returns the task that `row` holds or points to.
    pub(super) fn task_in(&self, row: Row) -> Option<Rc<Task>> {
        match row {
            Row::Task(task) => Some(task),
            Row::Id(id) => self.task(&id),
            _ => None,
        }
    }
}

/// Merges iterators that are each sorted by `order` into one sorted iterator.
pub(super) fn merge_sorted<K: Ord>(
    runs: Vec<impl Iterator<Item = Rc<Task>>>,
    order: fn(&Task) -> K,
) -> impl Iterator<Item = Rc<Task>> {
    let mut runs: Vec<_> = runs.into_iter().map(Iterator::peekable).collect();
    iter::from_fn(move || {
        let heads = runs.iter_mut().filter_map(|run| Some((order(run.peek()?), run)));
        heads.min_by(|a, b| a.0.cmp(&b.0))?.1.next()
    })
}
