//! This module tracks the pull request through which a task's work is to land.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::keys;
use super::state::State;
use super::task::Task;
use crate::domain::event::{Event, Record};
use crate::domain::id::Commit;
use crate::domain::pull::Publication;
use crate::domain::text::Text;
use crate::domain::time::Time;

/// A `Pull` is a task's pull request, from when it is asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pull {
    pub target: String,
    /// True if the task's agent is sent back for what is found on the pull request.
    pub has_rounds: bool,
    /// What the pull request was last brought up to date with, and when.
    pub published: Option<(Publication, Time)>,
    /// The latest commit of the remote branch whose changes the task's work has.
    pub known_head: Option<Commit>,
    /// The commit of the remote branch for which the forge's auto-merge is on.
    pub auto_merge_head: Option<Commit>,
    /// True if a person has stopped the following, and the forge's auto-merge must first be turned off.
    pub is_canceled: bool,
    /// True if the commit status says that the work is turned down, since the task last ended.
    pub is_status_withdrawn: bool,
    /// The number of rounds since a person last asked for the pull request.
    pub rounds: u32,
    /// The task's commit when the latest round began, if only comments caused it.
    commented_commit: Option<Commit>,
    /// The keys of the checks and comments that have been dealt with.
    pub handled: Vec<String>,
    /// The `seq` of the latest round and its threads, until they have had their replies.
    pub unanswered: Option<(u64, Vec<String>)>,
    pub wait: Option<PullWait>,
    /// True once the pull request has been merged or closed.
    pub has_ended: bool,
    pub was_merged: bool,
    /// The summary of the agent's last call, from which the replies are taken.
    pub summary: Option<Text>,
}

/// A `PullWait` says why a pull request cannot be opened or followed at the moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PullWait {
    pub reason: Text,
    pub needs_person: bool,
}

impl Pull {
    pub fn publication(&self) -> Option<&Publication> {
        self.published.as_ref().map(|(publication, _)| publication)
    }

    /// Returns true if the forge still shows the gate's verdict as the commit's status.
    pub fn has_status(&self) -> bool {
        self.published.is_some() && !self.is_status_withdrawn
    }
}

impl Task {
    /// Returns the task's pull request, unless that has been merged or closed.
    pub fn live_pull(&self) -> Option<&Pull> {
        self.pull.as_deref().filter(|pull| !pull.has_ended)
    }

    /// Returns the task's pull request, if that is still meant to show the task's work.
    pub fn wanted_pull(&self) -> Option<&Pull> {
        self.live_pull().filter(|pull| !pull.is_canceled && !self.archived && !self.deleted)
    }

    /// Returns true if the task has a pull request to look after. For an archived or deleted task, that
    /// lasts only until the forge has been told.
    pub(super) fn is_pull_followed(&self) -> bool {
        self.live_pull().is_some_and(|pull| {
            let is_kept = if self.deleted { pull.has_status() } else { !self.archived };
            is_kept || pull.auto_merge_head.is_some()
        })
    }

    /// Returns true if the task's work was merged on a forge. The user's own branch may lack it.
    pub fn was_merged_on_forge(&self) -> bool {
        self.merge_result.is_some() && self.pull.as_ref().is_some_and(|pull| pull.was_merged)
    }

    pub(super) fn apply_to_pull(&mut self, record: &Record) {
        match (&record.event, &mut self.pull) {
            (Event::PullRequested { target, has_rounds }, pull) => {
                let old = *pull.take().unwrap_or_default();
                // The remote branch outlives its pull request.
                let known_head = old.known_head.clone();
                let kept = if old.has_ended { Pull { known_head, ..Pull::default() } } else { old };
                let (target, has_rounds) = (target.clone(), *has_rounds);
                let kept = Pull { rounds: 0, wait: None, is_canceled: false, ..kept };
                *pull = Some(Box::new(Pull { target, has_rounds, ..kept }));
            }
            (Event::PullPublished(publication), Some(pull)) => {
                (pull.known_head, pull.wait) = (Some(publication.head.clone()), None);
                pull.published = Some(((**publication).clone(), record.time));
            }
            (Event::PullCommitTaken { head: Some(head), .. }, Some(pull)) => {
                pull.known_head = Some(head.clone());
            }
            (Event::PullRoundStarted(round), Some(pull)) => {
                (pull.rounds, pull.wait) = (pull.rounds + 1, None);
                pull.handled.extend_from_slice(&round.keys);
                pull.commented_commit = self.work.commit.clone().filter(|_| round.is_for_comments);
                // A round may follow another whose work could not be pushed yet.
                let mut threads = pull.unanswered.take().unwrap_or_default().1;
                threads.extend_from_slice(&round.threads);
                pull.unanswered = (!threads.is_empty()).then_some((record.seq, threads));
                pull.known_head = round.head.clone().or(pull.known_head.take());
            }
            (Event::PullCheckRerun { key, .. }, Some(pull)) => pull.handled.push(key.clone()),
            (Event::PullCommentsSkipped { keys }, Some(pull)) => {
                pull.handled.extend_from_slice(keys);
            }
            (Event::PullAutoMergeSet { head: None }, Some(pull)) if pull.is_canceled => {
                self.pull = None;
            }
            (Event::PullAutoMergeSet { head }, Some(pull)) => {
                pull.auto_merge_head.clone_from(head);
            }
            (Event::PullStatusWithdrawn {}, Some(pull)) => pull.is_status_withdrawn = true,
            (Event::TaskFailed(_) | Event::TaskCanceled { .. }, Some(pull)) => {
                pull.is_status_withdrawn = false;
            }
            (Event::PullAnswered {}, Some(pull)) => {
                // A comment that needed only a reply, such as thanks, uses up no round.
                let is_unchanged = pull.commented_commit.take() == self.work.commit;
                (pull.unanswered, pull.rounds) =
                    (None, pull.rounds.saturating_sub(is_unchanged.into()));
            }
            (Event::PullWaited { reason, needs_person }, Some(pull)) => {
                let needs_person = *needs_person;
                pull.wait = reason.clone().map(|reason| PullWait { reason, needs_person });
            }
            (Event::PullEnded { merged }, Some(pull)) => {
                (pull.has_ended, pull.was_merged, pull.wait) = (true, merged.is_some(), None);
            }
            (Event::AgentFinished(agent), Some(pull)) => pull.summary = Some(agent.answer.clone()),
            (Event::MergeWithdrawn {}, Some(pull))
                if pull.auto_merge_head.is_some() && !pull.has_ended =>
            {
                (pull.is_canceled, pull.wait) = (true, None);
            }
            // The work now lands in another way, or not at all.
            (Event::MergeRequested { .. } | Event::MergeWithdrawn {}, pull) => *pull = None,
            (Event::MergeFinished(_), pull) => _ = pull.take_if(|it| !it.has_ended),
            _ => {}
        }
    }
}

impl State {
    /// Returns the tasks with a pull request that has not ended, oldest first.
    pub fn pulls(&self) -> impl Iterator<Item = Rc<Task>> {
        self.scan(keys::PULLS.into())
    }
}
