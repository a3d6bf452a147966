//! This module applies events to the tables. It updates the events' tasks, the tasks that are
//! linked to those, the indexes and the totals.

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;

use super::finished::FinishedTaskRow;
use super::keys::{self, IndexKeys};
use super::ledger::Charge;
use super::memory;
use super::schedule::ScheduleState;
use super::state::UsageReport;
use super::state::{KeyedRequest, Row, State};
use super::task::Task;
use crate::domain::event::{Cost, Event, Record};
use crate::domain::guard::StopAttempt;
use crate::domain::id::TaskId;
use crate::domain::plan::Level;
use crate::domain::run::AfterStop;
use crate::domain::task::{EdgeKind, Status};
use crate::domain::time::{HOUR_MS, Time};

/// A `Fold` applies a batch of events to a `State`.
///
/// Changed tasks are written back to the tables when the `Fold` is dropped, so each task is looked
/// up and indexed once, however many events it has.
pub struct Fold<'a> {
    pub(super) state: &'a mut State,
    changed: HashMap<TaskId, ChangedTask>,
}

/// A `ChangedTask` is a task that the batch has changed, and that is not written back yet.
struct ChangedTask {
    task: Rc<Task>,
    /// The task's status and index keys before the batch. `None` for a new task.
    before: Option<Box<(Status, IndexKeys)>>,
}

impl State {
    /// Starts a batch of events.
    pub fn fold(&mut self) -> Fold<'_> {
        Fold { state: self, changed: HashMap::new() }
    }

    /// Returns the state as a writer would see it at `now`, after logging the leases and approvals
    /// that have expired.
    pub fn with_deadlines_applied(&self, now: Time) -> Cow<'_, Self> {
        let mut state = Cow::Borrowed(self);
        for task in self.overdue(now) {
            state.to_mut().fold().update(&task.id, Task::apply_deadline);
        }
        state
    }
}

impl Fold<'_> {
    pub fn apply(&mut self, record: &Record) {
        self.state.seq = record.seq;
        if let Some(idempotency_key) = &record.key {
            self.record_request(idempotency_key, record);
        }
        self.apply_to_workspace(record);
        let totals = &mut self.state.totals;
        match (&record.event, &record.task) {
            (Event::TaskCreated(spec), Some(id)) => {
                totals.highest_number = id.number().unwrap_or_default().max(totals.highest_number);
                let task = Rc::new(Task::new(id.clone(), record, (**spec).clone()));
                self.changed.insert(id.clone(), ChangedTask { task, before: None });
            }
            (_, Some(id)) => self.apply_to_task(id, record),
            (_, None) => {}
        }
    }

    fn apply_to_workspace(&mut self, record: &Record) {
        let totals = &mut self.state.totals;
        match &record.event {
            Event::StoreCreated { store } => totals.store.clone_from(store),
            Event::StopGuarded(stop) => self.apply_stop_attempt(stop),
            Event::ValidationFinished(run) | Event::MergeValidated(run) => {
                if let Some(fingerprint) = &run.fingerprint {
                    self.state.tables.put(keys::validation(fingerprint), Row::Event(record.seq));
                }
            }
            Event::ReceiptRefuted {} => totals.last_refutation = record.seq,
            Event::BlobsDropped { hashes, cause } => {
                for hash in hashes {
                    self.state.tables.put(keys::dropped(hash), Row::Dropped(record.seq, *cause));
                }
            }
            Event::AgentLimited(limit)
                if !totals.limits(limit.until).any(|it| it.agent == limit.agent) =>
            {
                totals.limits.retain(|old| {
                    old.agent != limit.agent && old.until > record.time.before(HOUR_MS)
                });
                totals.limits.push(limit.clone());
            }
            Event::UsageReported { agent, windows } => {
                for usage in windows.iter().copied() {
                    totals
                        .usage
                        .retain(|old| old.agent != *agent || old.usage.window != usage.window);
                    totals.usage.push(UsageReport {
                        agent: agent.clone(),
                        time: record.time,
                        usage,
                    });
                }
            }
            Event::StopRequested { then: AfterStop::Queue } => totals.last_stop = record.time,
            Event::AgentUnpaused { agent } => totals.limits.retain(|limit| limit.agent != *agent),
            Event::BudgetWarned(warning) if warning.period.is_some() => {
                totals.warnings.retain(|old| old.period != warning.period);
                totals.warnings.push(*warning);
            }
            Event::ScheduleSet { schedule, .. }
            | Event::ScheduleFired { schedule, .. }
            | Event::ScheduleSkipped { schedule, .. } => {
                let mut schedule_state = ScheduleState {
                    name: schedule.clone(),
                    ..self.state.schedule_state(schedule).unwrap_or_default()
                };
                schedule_state.apply(record);
                self.state.tables.put(
                    keys::schedule_state(schedule),
                    Row::ScheduleState(Box::new(schedule_state)),
                );
            }
            _ => self.apply_to_memory(record),
        }
    }

    /// Adds the cost of an agent call to the totals and to the table of charges.
    fn charge(&mut self, id: &TaskId, cost: &Cost, record: &Record) {
        let (mut project, mut protocol, mut attempted) = (None, None, None);
        self.update(id, |task| {
            attempted.clone_from(&task.spec.attempt_of);
            protocol = task.work.protocol();
            project = task.spec.project.as_ref().map(|project| project.name.as_str().into());
        });
        if let Some(id) = &attempted {
            self.update(id, |task| task.add_cost(cost));
        }
        let totals = &mut self.state.totals;
        let charge = Charge {
            time: totals.last_charge.max(record.time),
            clock_time: record.time,
            task: attempted.unwrap_or_else(|| id.clone()),
            project,
            model: cost.model.as_deref().map(Into::into),
            cost: cost.micro_usd,
            estimated: cost.estimated,
            subscription: cost.is_covered_by_subscription(),
            before: totals.charged,
        };
        if let Some((is_covered, protocol)) = cost.subscription.zip(protocol) {
            // A call that spent nothing does not prove that the subscription pays again.
            let has_spent = cost.micro_usd.is_some_and(|amount| amount.0 > 0);
            if !is_covered || has_spent {
                totals.billed_logins.retain(|billed| *billed != protocol);
            }
            totals.billed_logins.extend((!is_covered).then_some(protocol));
        }
        if charge.time > record.time.after(HOUR_MS) {
            totals.last_misfiled = charge.time;
        }
        totals.last_charge = charge.time;
        totals.charged.add(cost);
        self.state.tables.put(
            keys::timed(keys::CHARGES, charge.time, record.seq),
            Row::Charge(Box::new(charge)),
        );
    }

    /// Skips a line that this version cannot read. Unless the line is `optional`, this version may
    /// not append to the log.
    pub fn skip(&mut self, seq: u64, optional: bool) {
        self.state.seq = seq;
        if !optional {
            self.state.totals.unknown_seq.get_or_insert(seq);
        }
    }

    /// Records that the request with this idempotency key wrote `record`.
    fn record_request(&mut self, idempotency_key: &str, record: &Record) {
        let (key, tables) = (keys::request(idempotency_key), &mut self.state.tables);
        let mut request = match tables.take(&key) {
            Some(Row::KeyedRequest(request)) => request,
            _ => Box::new(KeyedRequest { seq: record.seq, tasks: Vec::new() }),
        };
        request.tasks.extend(record.task.clone());
        tables.put(key, Row::KeyedRequest(request));
    }

    fn apply_stop_attempt(&mut self, stop: &StopAttempt) {
        let mut conversation = Box::new(self.state.conversation(&stop.conversation));
        conversation.apply(stop);
        let tables = &mut self.state.tables;
        tables.put(keys::conversation(&stop.conversation), Row::Conversation(conversation));
        for fingerprint in stop.inspection.iter().flat_map(|inspection| &inspection.cleared) {
            tables.put(keys::cleared(fingerprint), Row::Present);
        }
    }

    fn apply_to_task(&mut self, id: &TaskId, record: &Record) {
        match &record.event {
            Event::CostRecorded(cost) => self.charge(id, cost, record),
            Event::EdgeAdded { kind, from } => self.set_edge(*kind, from, id, true),
            Event::EdgeRemoved { kind, from } => self.set_edge(*kind, from, id, false),
            _ => {}
        }
        let (mut done, mut dependents, mut summary) = (false, Vec::new(), None);
        self.update(id, |task| {
            let was_done = task.status == Status::Done;
            task.apply(record);
            done = task.status == Status::Done;
            let has_just_ended =
                record.event.ends_task() && !(was_done && done) && !task.is_attempt();
            if has_just_ended {
                task.summary = Some(record.seq);
            }
            if has_just_ended
                || matches!(record.event, Event::MergeFinished(_) | Event::MergeUndone { .. })
            {
                summary = task.summary.zip(memory::task_summary(task));
            }
            if done != was_done {
                dependents.clone_from(&task.dependents);
            }
        });
        match summary {
            Some((id, summary)) if id == record.seq => self.store_memory(record, summary),
            Some((id, summary)) => self.correct_memory(id, summary),
            None => {}
        }
        for dependent in dependents {
            self.update(&dependent, |dependent| {
                set_membership(&mut dependent.blocked_by, id, !done);
            });
        }
    }

    /// Adds or removes an edge, in the tasks at both of its ends.
    fn set_edge(&mut self, kind: EdgeKind, from: &TaskId, to: &TaskId, exists: bool) {
        let (mut is_open, mut is_milestone) = (false, false);
        self.update(from, |from| {
            is_open = from.status != Status::Done;
            let ends = match kind {
                EdgeKind::Blocks => &mut from.dependents,
                EdgeKind::Parent => &mut from.children,
                EdgeKind::Related => &mut from.related,
                EdgeKind::FixedBy => return,
            };
            set_membership(ends, to, exists);
        });
        self.update(to, |to| match kind {
            EdgeKind::Blocks => {
                set_membership(&mut to.depends_on, from, exists);
                if is_open {
                    set_membership(&mut to.blocked_by, from, exists);
                }
            }
            EdgeKind::Parent => {
                to.parent = exists.then(|| from.clone());
                is_milestone = to.has_level(Level::Milestone);
            }
            EdgeKind::Related => set_membership(&mut to.related, from, exists),
            EdgeKind::FixedBy => set_membership(&mut to.fixes, from, exists),
        });
        if is_milestone {
            self.update(from, |goal| goal.planning.is_goal = true);
        }
    }

    /// Applies `change` to the task with this id, if it exists.
    fn update(&mut self, id: &TaskId, change: impl FnOnce(&mut Task)) {
        if let Some(changed) = self.changed.get_mut(id) {
            change(Rc::make_mut(&mut changed.task));
        } else if let Some(Row::Task(mut task)) = self.state.tables.take(&keys::task(id.as_str())) {
            let before = Some(Box::new((task.status, keys::index_keys(&task))));
            change(Rc::make_mut(&mut task));
            self.changed.insert(id.clone(), ChangedTask { task, before });
        }
    }
}

impl Drop for Fold<'_> {
    fn drop(&mut self) {
        let mut rows = Vec::new();
        for (id, ChangedTask { task, before }) in self.changed.drain() {
            let (status, index_keys) = before.map(|before| *before).unzip();
            self.state.update_graph_counts(&task, status);
            let (before, now) = (index_keys.unwrap_or_default(), keys::index_keys(&task));
            self.state.update_column_counts(before[0].as_ref(), now[0].as_ref());
            let State { tables, totals, .. } = &mut *self.state;
            if task.spec.is_listed() {
                totals.update_status_counts(status, task.status);
            }
            for (old, new) in before.into_iter().zip(now) {
                let ended = task.ended.filter(|_| {
                    new.as_ref().is_some_and(|key| key.starts_with(keys::FINISHED_TASKS))
                });
                if old == new && ended.is_none() {
                    continue;
                }
                if let Some(key) = old {
                    tables.remove(key);
                }
                let finished =
                    ended.map(|time| Row::FinishedTask(Box::new(FinishedTaskRow::of(&task, time))));
                rows.extend(new.map(|key| (key, finished.unwrap_or_else(|| Row::Id(id.clone())))));
            }
            rows.push((keys::task(id.as_str()), Row::Task(task)));
        }
        self.state.tables.put_all(rows);
    }
}

/// Adds `id` to `ids` or removes it. The rules never add an edge twice, so adding needs no search.
fn set_membership(ids: &mut Vec<TaskId>, id: &TaskId, is_member: bool) {
    if is_member {
        ids.push(id.clone());
    } else if let Some(at) = ids.iter().position(|other| other == id) {
        ids.remove(at);
    }
}
