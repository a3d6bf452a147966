//! This module builds a valid log from what survives of a damaged one. Every line keeps its `seq`,
//! and each lost line is replaced by a placeholder.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::line::{self, Position};
use super::recoverable::{Piece, RecoverableLog};
use super::repair::{Loss, RepairReport};
use super::write::new_store_id;
use crate::domain::error::{Error, Result};
use crate::domain::event::{Event, Record};
use crate::domain::id::TaskId;
use crate::domain::task::{Source, Spec};
use crate::projections::state::State;
use crate::rules::decision::{Decision, DecisionContext};
use crate::rules::maintenance;

const ACTOR: &str = "repair";

/// A `Chain` is a log that is being built, with its hashes computed again.
#[derive(Default)]
struct Chain {
    bytes: Vec<u8>,
    end: Position,
}

impl Chain {
    fn add_body(&mut self, body: &[u8]) {
        self.end = self.end.after(body);
        self.bytes.extend_from_slice(body);
        self.bytes.extend(line::ending(&self.end.hash).bytes());
    }

    fn add(&mut self, record: &Record, more: bool) -> Result<()> {
        let body = line::body(record, more).map_err(|cause| Error::failed(cause.to_string()))?;
        self.add_body(body.as_bytes());
        Ok(())
    }
}

/// Returns the bytes of the new log and its end, and fills in `repair`.
///
/// `store` is the store's id, or empty if the snapshot does not have it. `original` is the name of
/// the file in which the damaged log is kept.
pub fn build(
    recoverable: &RecoverableLog,
    store: String,
    original: &str,
    context: &DecisionContext,
    repair: &mut RepairReport,
) -> Result<(Vec<u8>, Position)> {
    let mut stand_ins = recreated_tasks(recoverable);
    repair.stand_ins = stand_ins.values().cloned().collect();
    let store = Some(store)
        .filter(|it| !it.is_empty())
        .or_else(|| Some(recoverable.damaged.get(&1)?.field("store")?.into()))
        .unwrap_or_else(|| new_store_id(context));
    let records = || recoverable.kept.values().filter_map(|line| line.record.as_ref());
    let mut time = records().next().map_or(context.now, |record| record.time);
    let (mut chain, mut state) = (Chain::default(), State::default());
    let mut fold = state.fold();
    for seq in 1..=recoverable.end {
        if let Some(line) = recoverable.kept.get(&seq) {
            time = line.record.as_ref().map_or(time, |record| record.time);
            chain.add_body(line::split(line.bytes()).map_or(&[], |(body, _)| body));
            line.apply(&mut fold);
            continue;
        }
        let task = stand_ins.remove(&seq);
        let event = match task {
            Some(_) => Event::TaskCreated(placeholder_spec(recoverable, seq).into()),
            None if seq == 1 => Event::StoreCreated { store: store.clone() },
            None => Event::LineLost {},
        };
        let record = Record { seq, time, task, actor: ACTOR.into(), key: None, event };
        chain.add(&record, false)?;
        fold.apply(&record);
    }
    drop(fold);

    let mut decision = Decision::new(state, context);
    let (lost, unchecked) = (recoverable.lost().count() as u64, recoverable.unchecked.len() as u64);
    decision.emit_keyed(
        None,
        None,
        Event::LogRepaired { original: original.into(), lost, unchecked },
    );
    repair.paused = maintenance::pause_unfinished(&mut decision, &affected_tasks(recoverable));
    let end = decision.state.seq;
    decision.records().iter().try_for_each(|record| chain.add(record, record.seq < end))?;
    (repair.lost, repair.unchecked) = (losses(recoverable), recoverable.unchecked.clone());
    Ok((chain.bytes, chain.end))
}

/// Returns the task that the damaged bytes of line `seq` name, if they name one.
fn task_of_damaged_line(recoverable: &RecoverableLog, seq: u64) -> Option<TaskId> {
    recoverable.damaged.get(&seq)?.field("task")?.parse().ok()
}

/// Finds the tasks whose `task_created` line was lost, and chooses a lost line in which to create
/// each of them again. Without that event, a task's other events would be ignored.
fn recreated_tasks(recoverable: &RecoverableLog) -> BTreeMap<u64, TaskId> {
    let (mut known, mut places) = (HashSet::new(), BTreeMap::new());
    let mut is_first_mention = |task: &TaskId| known.insert(task.as_str().to_lowercase());
    let mut free: BTreeSet<_> = recoverable.lost().filter(|seq| *seq > 1).collect();
    let is_creation = |(_, piece): &(_, &Piece)| piece.field("event") == Some("task_created");
    let damaged_creations: Vec<_> = (recoverable.damaged.range(2..).filter(is_creation))
        .filter_map(|(seq, _)| Some((*seq, task_of_damaged_line(recoverable, *seq)?)))
        .collect();
    for record in recoverable.kept.values().filter_map(|line| line.record.as_ref()) {
        let other =
            if let Event::EdgeAdded { from, .. } = &record.event { Some(from) } else { None };
        for task in record.task.iter().chain(other) {
            if is_first_mention(task) && !matches!(record.event, Event::TaskCreated(_)) {
                let own =
                    damaged_creations.iter().find(|(seq, id)| id == task && *seq < record.seq);
                let earlier = || free.range(..record.seq).rev().copied();
                let is_unnamed =
                    |seq: &u64| !damaged_creations.iter().any(|(named, _)| named == seq);
                let place = (own.map(|(seq, _)| *seq).filter(|seq| free.contains(seq)))
                    .or_else(|| earlier().find(is_unnamed))
                    .or_else(|| earlier().next());
                places.extend(place.and_then(|seq| free.take(&seq)).map(|seq| (seq, task.clone())));
            }
        }
    }
    places.extend(
        damaged_creations
            .into_iter()
            .filter(|(seq, task)| free.contains(seq) && is_first_mention(task)),
    );
    places
}

/// Returns the spec for a task whose first line was lost. Whatever survives of that line may be
/// corrupt, so the task becomes an untriaged card, which no agent picks up.
fn placeholder_spec(recoverable: &RecoverableLog, seq: u64) -> Spec {
    let record =
        recoverable.damaged.get(&seq).and_then(|piece| piece.line.as_ref()?.record.as_ref());
    if let Some(Event::TaskCreated(spec)) = record.map(|record| &record.event) {
        return Spec { kind: None, ..(**spec).clone() };
    }
    Spec::new("(its first line was lost)".into(), "".into(), Source::Cli)
}

/// Returns the tasks that are named by a lost line, or by the line before it in the same
/// transaction.
fn affected_tasks(recoverable: &RecoverableLog) -> BTreeSet<TaskId> {
    let before = |seq: u64| recoverable.kept.get(&(seq - 1)).filter(|line| line.more);
    let of_line = |seq| {
        [task_of_damaged_line(recoverable, seq), before(seq).and_then(|it| it.record.clone()?.task)]
    };
    recoverable.lost().flat_map(of_line).flatten().collect()
}

/// Groups consecutive lost lines that appear to have the same event and task.
fn losses(recoverable: &RecoverableLog) -> Vec<Loss> {
    let mut losses = Vec::<Loss>::new();
    for seq in recoverable.lost() {
        let field = |name| recoverable.damaged.get(&seq)?.field(name).map(String::from);
        let (event, task) = (field("event"), field("task"));
        match losses.last_mut() {
            Some(last) if last.to + 1 == seq && (&last.event, &last.task) == (&event, &task) => {
                last.to = seq;
            }
            _ => losses.push(Loss { from: seq, to: seq, event, task }),
        }
    }
    losses
}
