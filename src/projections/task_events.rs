//! This module applies a task's events to its `Task` row.

use super::claim::{Approval, Claim, Ending, PastClaim};
use super::interview::Interview;
use super::ledger::{Reservation, Tally};
use super::task::Task;
use super::work::Conclusion;
use crate::domain::event::Cost;
use crate::domain::event::{Event, Record};
use crate::domain::limits;
use crate::domain::run::AfterStop;
use crate::domain::task::{Failure, FailureClass, Status, Verdict};
use crate::domain::text::Text;

impl Task {
    /// Applies one of the task's events. `Fold` applies edges, because they change two tasks.
    pub(super) fn apply(&mut self, record: &Record) {
        self.updated = record.time;
        self.history.push(record.seq);
        let changes_work = matches!(
            record.event,
            Event::RunStarted(_) | Event::WorkCommitted { .. } | Event::WorkJoined { .. }
        );
        if self.earlier_ending.take_if(|_| changes_work).is_some() {
            self.work.retry(None, false);
        }
        self.work.apply(&record.event, self.claim.as_ref());
        if self.interview.is_none() {
            self.questions.apply(&record.event);
        }
        self.apply_to_card(record);
        self.apply_to_merge(record);
        self.apply_to_pull(record);
        self.apply_to_attempts(&record.event);
        self.planning.apply(record, self.work.is_gathered);
        Interview::apply(&mut self.interview, &record.event);
        self.apply_to_status(record);
        self.update_approval_status();
    }

    fn apply_to_status(&mut self, record: &Record) {
        match &record.event {
            Event::TaskClaimed { holder, expires_at, dispatcher, machine } => {
                self.work.move_to(machine.as_ref(), record.seq);
                let question = match &self.work.conclusion {
                    Some(Conclusion::Asked(it)) if self.is_asking() => Some(Box::new(it.clone())),
                    _ => None,
                };
                if self.has_ended() && dispatcher.is_none() {
                    self.set_ending_aside();
                } else if self.status != Status::Done {
                    (self.status, self.note) = (Status::InProgress, None);
                }
                self.held_question = question;
                self.started.get_or_insert(record.time);
                self.claim = Some(Claim {
                    holder: holder.clone(),
                    actor: (record.actor != holder).then(|| record.actor.to_string()),
                    token: record.seq,
                    since: record.time,
                    expires_at: *expires_at,
                    ttl_ms: expires_at.map_or(0, |end| end.since(record.time)),
                    dispatcher: dispatcher.clone(),
                });
            }
            Event::ClaimRefreshed { expires_at } => {
                if let Some(claim) = &mut self.claim {
                    (claim.expires_at, claim.ttl_ms) =
                        (Some(*expires_at), expires_at.since(record.time));
                }
            }
            Event::MergeDeferred { .. } | Event::MergeFinished(_) => self.end_merge(),
            Event::ClaimExpired { .. } | Event::TaskReleased { .. } if self.is_merging() => {
                self.end_merge();
            }
            Event::PullRoundStarted(round) => {
                self.set_status(Status::Todo, Some(round.reason.clone()));
            }
            Event::RepairRequested { reason, .. } | Event::PullCommitTaken { reason, .. } => {
                self.set_status(Status::Todo, Some(reason.clone()));
            }
            Event::PartsGathered { commit, .. } if self.planning.is_goal => {
                self.work.is_branch_removed = false;
                (self.work.branch, self.work.merged) =
                    (commit.as_ref().map(|_| self.id.branch()), false);
            }
            // A slice's features were already merged into its target.
            Event::PartsGathered { .. } => self.work.merged = true,
            Event::ClaimExpired { .. } => self.expire(),
            Event::StopRequested { then } => self.stop = Some(*then),
            _ => self.apply_to_ending(record),
        }
    }

    /// Applies the events that end a task or queue it again.
    fn apply_to_ending(&mut self, record: &Record) {
        match &record.event {
            Event::TaskReleased { .. } if let Some(ending) = self.earlier_ending.take() => {
                self.return_to(*ending);
            }
            Event::TaskReleased { .. } if let Some(asked) = self.held_question.take() => {
                self.set_status(Status::Review, Some(asked.question.clone()));
                self.work.conclusion = Some(Conclusion::Asked(*asked));
            }
            Event::QuestionAnswered { .. } if self.held_question.is_some() => {
                (self.held_question, self.earlier_ending) = (None, None);
                (self.work.conclusion, self.work.report) = (None, None);
            }
            Event::QuestionAnswered { .. } if self.is_asking() => {
                (self.work.conclusion, self.work.report) = (None, None);
                self.set_status(Status::Todo, None);
            }
            Event::TaskReleased { unavailable, waits } => {
                self.set_status(Status::Todo, unavailable.clone().or(waits.clone()));
                self.lacks_agent = unavailable.is_some();
            }
            Event::ReviewRequested { reason } => {
                self.set_status(Status::Review, Some(reason.clone()));
            }
            Event::TaskCanceled { reason, cause } => {
                self.set_status(Status::Canceled, reason.clone());
                self.canceled_by.clone_from(cause);
            }
            Event::TaskResolved { verdict, waiver, .. } => {
                self.set_status(Status::Done, waiver.clone());
                self.verdict = Some(*verdict);
            }
            Event::TaskFailed(failure) => {
                self.set_status(Status::Failed, None);
                self.failure = Some(failure.clone());
            }
            Event::TaskRetried { model, max_iterations, .. } => {
                self.set_status(Status::Todo, None);
                let options = &mut self.spec.options;
                options.model = model.clone().or(options.model.take());
                options.max_iterations = max_iterations.or(options.max_iterations);
            }
            _ => self.apply_to_approval(record),
        }
    }

    fn apply_to_approval(&mut self, record: &Record) {
        match &record.event {
            Event::ApprovalRequested { reason, expires_at } => {
                let (reason, asked, expires_at) = (reason.clone(), record.time, *expires_at);
                self.approval =
                    Some(Box::new(Approval { reason, asked, expires_at, is_granted: false }));
            }
            Event::ApprovalGranted { .. } => {
                self.approval.iter_mut().for_each(|approval| approval.is_granted = true);
            }
            event => self.apply_to_spend(event),
        }
    }

    /// Puts an ended task in progress for the person who opens it.
    fn set_ending_aside(&mut self) {
        let ending = Ending {
            status: self.status,
            time: self.ended,
            verdict: self.verdict,
            failure: self.failure.clone(),
            note: self.note.clone(),
            canceled_by: self.canceled_by.clone(),
        };
        self.set_status(Status::InProgress, None);
        self.earlier_ending = Some(Box::new(ending));
    }

    fn return_to(&mut self, Ending { status, time, verdict, failure, note, canceled_by }: Ending) {
        self.set_status(status, note);
        (self.ended, self.verdict, self.failure) = (time, verdict, failure);
        self.canceled_by = canceled_by;
    }

    fn end_merge(&mut self) {
        self.end_claim(false);
        self.stop = None;
    }

    /// Sets the status of a waiting task according to its approval. A stop request, and the
    /// recovery of a dead runner's work, are handled before the task waits for approval.
    fn update_approval_status(&mut self) {
        if self.approval.is_some() && matches!(self.status, Status::Todo | Status::AwaitingApproval)
        {
            let waits = self.pending_approval().is_some()
                && self.stop.is_none()
                && !self.work.needs_recovery();
            self.status = if waits { Status::AwaitingApproval } else { Status::Todo };
        }
    }

    fn apply_to_spend(&mut self, event: &Event) {
        match event {
            Event::SpendReserved { step, micro_usd, billed } => {
                let amount =
                    Tally::reserved(*micro_usd, self.work.uses_subscription() && billed.is_none());
                self.drop_unused_reservations();
                self.reservations.push(Reservation {
                    step: step.clone(),
                    time: self.updated,
                    amount,
                });
            }
            Event::CostRecorded(cost) => {
                self.add_cost(cost);
                self.reservations.retain(|it| it.step != cost.step);
                self.charged_steps.push(cost.step.clone());
            }
            Event::WorkStranded { .. } => self.drop_unused_reservations(),
            Event::BudgetWarned(warning) if warning.period.is_none() => {
                self.warning = Some(Box::new(*warning));
            }
            _ => {}
        }
    }

    pub(super) fn add_cost(&mut self, cost: &Cost) {
        self.spend.add(cost.micro_usd, cost.is_inexact());
        self.charged = self.charged + Tally::of(cost).all;
    }

    /// Removes the reservations that belong to no running step, such as for calls that never
    /// started.
    fn drop_unused_reservations(&mut self) {
        self.reservations.retain(|it| self.work.steps.iter().any(|step| step.id == it.step));
    }

    fn apply_to_card(&mut self, record: &Record) {
        match &record.event {
            Event::TaskEdited(edit) => {
                self.waiver = edit.waiver.clone().or(self.waiver.take());
                edit.clone().apply(&mut self.spec);
            }
            Event::WriteSetDeclared { globs, continues } => {
                self.touches.retain(|_| *continues);
                self.touches.extend_from_slice(globs);
            }
            Event::NoteAdded { .. } => self.notes.push(record.seq),
            Event::FileAttached { .. } => self.attachments.push(record.seq),
            Event::LinkAdded(link) => self.links.push((**link).clone()),
            Event::TaskImported { tool, was, status, created } => {
                (self.status, self.created) = (*status, created.unwrap_or(self.created));
                let reason = format!("it was {was} in {tool}");
                match status {
                    Status::Done => self.verdict = Some(Verdict::Unverified),
                    Status::Failed => {
                        self.failure = Some(Failure::new(FailureClass::Agent, reason));
                    }
                    Status::Review | Status::Canceled => self.note = Some(reason.into()),
                    _ => {}
                }
            }
            Event::TaskPaused {} => self.paused = true,
            Event::TaskUnpaused {} => self.paused = false,
            Event::TaskArchived {} => self.archived = true,
            Event::TaskUnarchived {} => self.archived = false,
            Event::TaskDeleted {} => self.deleted = true,
            _ => {}
        }
    }

    /// Changes the task as the event for its expired deadline would.
    pub(super) fn apply_deadline(&mut self) {
        if let Some(failure) =
            self.pending_approval().filter(|_| self.claim.is_none()).map(Approval::timeout_failure)
        {
            self.set_status(Status::Failed, None);
            self.failure = Some(failure);
        } else if self.is_merging() {
            self.end_merge();
        } else {
            self.expire();
            self.update_approval_status();
        }
    }

    fn expire(&mut self) {
        self.end_claim(true);
        if let Some(ending) = self.earlier_ending.take() {
            return self.return_to(*ending);
        }
        self.status = Status::Todo;
        // The expiry fulfils a request to requeue. A request to cancel still waits for a runner to
        // save the work.
        self.stop.take_if(|then| *then == AfterStop::Queue);
    }

    /// Ends any claim and sets the status, clearing what belonged to the previous status.
    fn set_status(&mut self, status: Status, note: Option<Text>) {
        self.end_claim(self.stop.is_some());
        (self.status, self.note, self.earlier_ending) = (status, note, None);
        (self.stop, self.verdict, self.failure, self.canceled_by) = (None, None, None, None);
        (self.ended, self.held_question) = (self.has_ended().then_some(self.updated), None);
    }

    fn end_claim(&mut self, was_lost: bool) {
        if let (Some(claim), Some(machine_state)) = (&self.claim, &mut self.work.machine_state) {
            let end = claim.expires_at.filter(|_| was_lost).unwrap_or_default().max(self.updated);
            machine_state.awaited_until = end.after(claim.ttl_ms.max(if was_lost {
                0
            } else {
                2 * limits::REMOTE_BACKOFF_MS
            }));
        }
        let ended = self.claim.take().map(|claim| PastClaim {
            was_manual: claim.dispatcher.is_none(),
            // A person's own claim has no token that a stale holder could still be using.
            was_lost: was_lost && !claim.is_by_hand(),
            holder: claim.holder,
            token: claim.token,
        });
        self.past_claims.extend(ended);
        self.drop_unused_reservations();
    }
}
