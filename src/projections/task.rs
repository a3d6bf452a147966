//! A task as it now stands.

use serde::{Deserialize, Serialize};

use super::work::Work;
use crate::domain::event::{Dispatcher, Event, Record};
use crate::domain::id::TaskId;
use crate::domain::money::Spend;
use crate::domain::run::AfterStop;
use crate::domain::task::{Column, Failure, Spec, Status, Verdict};
use crate::domain::text::Text;
use crate::domain::time::Time;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    /// That of its first event, and so its age.
    pub seq: u64,
    pub created: Time,
    pub updated: Time,
    pub spec: Spec,
    pub status: Status,
    pub verdict: Option<Verdict>,
    pub failure: Option<Failure>,
    /// Why it is in review, was canceled, or went back to the queue.
    pub note: Option<Text>,
    pub claim: Option<Claim>,
    /// Present from a request to stop until a runner has carried it out.
    pub stop: Option<AfterStop>,
    pub depends_on: Vec<TaskId>,
    /// Those of `depends_on` that are not done.
    pub blocked_by: Vec<TaskId>,
    pub dependents: Vec<TaskId>,
    pub spend: Spend,
    /// The agent calls that `spend` counts.
    pub charged_steps: Vec<String>,
    pub work: Work,
    /// The `seq` of each of its events.
    pub history: Vec<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub holder: String,
    pub token: u64,
    pub since: Time,
    pub expires_at: Option<Time>,
    pub dispatcher: Option<Dispatcher>,
}

impl Task {
    pub(super) fn new(id: TaskId, record: &Record, spec: Spec) -> Self {
        Self {
            id,
            seq: record.seq,
            created: record.time,
            updated: record.time,
            spec,
            status: Status::Todo,
            verdict: None,
            failure: None,
            note: None,
            claim: None,
            stop: None,
            depends_on: Vec::new(),
            blocked_by: Vec::new(),
            dependents: Vec::new(),
            spend: Spend::default(),
            charged_steps: Vec::new(),
            work: Work::default(),
            history: vec![record.seq],
        }
    }

    pub fn token(&self) -> Option<u64> {
        self.claim.as_ref().map(|claim| claim.token)
    }

    pub fn is_queued(&self) -> bool {
        self.status == Status::Todo && self.spec.kind.is_some() && self.blocked_by.is_empty()
    }

    /// Whether nothing more happens to it until a person acts.
    pub fn has_ended(&self) -> bool {
        matches!(self.status, Status::Review | Status::Done | Status::Failed | Status::Canceled)
    }

    pub fn column(&self) -> Column {
        match self.status {
            Status::Canceled => Column::Removed,
            _ if self.has_ended() && self.work.kept().next().is_some() => Column::CleanupBlocked,
            Status::Done if self.work.has_changes() => Column::ReadyToMerge,
            Status::Done => Column::Done,
            Status::Failed | Status::Review => Column::NeedsChanges,
            Status::InProgress => Column::InProgress,
            Status::Todo | Status::AwaitingApproval => Column::Triage,
        }
    }

    pub(super) fn apply(&mut self, record: &Record) {
        self.updated = record.time;
        self.history.push(record.seq);
        self.work.apply(&record.event, self.token());
        match &record.event {
            Event::EdgeAdded { from, .. } => self.depends_on.push(from.clone()),
            Event::TaskClaimed { holder, expires_at, dispatcher } => {
                (self.status, self.note) = (Status::InProgress, None);
                self.claim = Some(Claim {
                    holder: holder.clone(),
                    token: record.seq,
                    since: record.time,
                    expires_at: *expires_at,
                    dispatcher: dispatcher.clone(),
                });
            }
            Event::ClaimExpired { .. } => {
                (self.status, self.claim) = (Status::Todo, None);
                // A stop for later has been had; a cancel still waits for a runner to save the work.
                self.stop.take_if(|then| *then == AfterStop::Queue);
            }
            Event::StopRequested { then } => self.stop = Some(*then),
            Event::TaskReleased { unavailable } => self.settle(Status::Todo, unavailable.clone()),
            Event::ReviewRequested { reason } => self.settle(Status::Review, Some(reason.clone())),
            Event::TaskCanceled { reason } => self.settle(Status::Canceled, reason.clone()),
            Event::TaskResolved { verdict, .. } => {
                self.settle(Status::Done, None);
                self.verdict = Some(*verdict);
            }
            Event::TaskFailed(failure) => {
                self.settle(Status::Failed, None);
                self.failure = Some(failure.clone());
            }
            Event::TaskRetried { model, max_iterations, .. } => {
                self.settle(Status::Todo, None);
                let options = &mut self.spec.options;
                options.model = model.clone().or(options.model.take());
                options.max_iterations = max_iterations.or(options.max_iterations);
            }
            Event::CostRecorded { step, micro_usd, estimated } => {
                self.spend.add(*micro_usd, *estimated);
                self.charged_steps.push(step.clone());
            }
            _ => {}
        }
    }

    fn settle(&mut self, status: Status, note: Option<Text>) {
        (self.status, self.note) = (status, note);
        (self.claim, self.stop, self.verdict, self.failure) = (None, None, None, None);
    }
}
