//! This module tracks each task's place in the merge queue.

use std::iter;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::keys;
use super::state::State;
use super::task::Task;
use crate::domain::event::{Event, Record};
use crate::domain::id::Commit;
use crate::domain::merge::{MergeCandidate, MergeMode, MergeResult};
use crate::domain::task::Status;
use crate::domain::text::Text;

/// A `Merge` is a pending request to merge a task's work into its target.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Merge {
    pub target: String,
    /// The `seq` of the first request, which gives the task its place in the queue.
    pub seq: u64,
    /// The commit to which the target was about to be moved. The move may have happened.
    pub candidate: Option<MergeCandidate>,
    pub deferral: Option<Deferral>,
    /// The number of times that an error has deferred the merge.
    pub errors: u32,
    /// The task's number of iterations when it first went back to its agent for repair.
    pub iterations_before_repair: Option<u32>,
    /// True if a repair is not to land before a person has read it.
    pub review_repairs: bool,
    /// The task's commit when it first went back to its agent for repair.
    pub commit_before_repair: Option<Commit>,
}

impl Merge {
    pub fn has_repair_to_review(&self) -> bool {
        self.review_repairs && self.iterations_before_repair.is_some()
    }
}

/// A `Deferral` says why a merge was postponed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deferral {
    pub reason: Text,
    /// A fingerprint of what blocks the merge. `None` after an error.
    pub situation: Option<String>,
}

impl Task {
    /// Returns whether the task is done, with changes that its target is not known to contain.
    pub fn is_unmerged(&self) -> bool {
        self.status == Status::Done
            && self.work.has_changes()
            && !self.work.merged
            && !self.is_attempt()
    }

    /// Returns the branch into which the task is to be merged, or was merged.
    pub fn target(&self) -> Option<&str> {
        let named = self
            .merge
            .as_ref()
            .map(|it| &it.target)
            .or(self.merge_result.as_ref().map(|it| &it.target));
        let named = named.or(self.live_pull().map(|it| &it.target));
        named.or(self.spec.base.as_ref()?.branch.as_ref()).map(String::as_str)
    }

    /// Returns how the task is set to land, by its own options or by those of its latest run.
    pub fn merge_mode(&self) -> Option<MergeMode> {
        self.spec.options.merge.or(self.work.run.as_ref().and_then(|(_, run)| run.settings.merge))
    }

    /// Returns a hash of the task's repository and target.
    pub fn target_hash(&self) -> Option<u64> {
        Some(xxh3_64_with_seed(self.target()?.as_bytes(), keys::repo_hash(self.spec.root()?)))
    }

    /// Returns the task's entry in the merge queue, unless the task has gone back for repair.
    pub fn queued_merge(&self) -> Option<&Merge> {
        self.merge.as_deref().filter(|_| self.is_unmerged())
    }

    /// Returns the snapshot of the user's uncommitted changes, if the task started from one.
    pub fn uncommitted_snapshot(&self) -> Option<&Commit> {
        self.spec.base.as_ref().filter(|base| base.dirty == Some(true))?.commit.as_ref()
    }

    /// Returns whether the task is claimed for its merge.
    pub fn is_merging(&self) -> bool {
        self.status == Status::Done && self.claim.is_some()
    }

    /// Returns the number of iterations spent on repairing the merge, or `None` if it needed no
    /// repair.
    pub fn repair_iterations(&self) -> Option<u32> {
        Some(self.work.iterations.saturating_sub(self.merge.as_ref()?.iterations_before_repair?))
    }

    pub(super) fn apply_to_merge(&mut self, record: &Record) {
        match (&record.event, &mut self.merge) {
            (Event::MergeRequested { target, review_repairs }, Some(merge))
                if merge.target == *target =>
            {
                merge.deferral = None;
                merge.review_repairs |= *review_repairs == Some(true);
            }
            (Event::MergeRequested { target, review_repairs }, merge) => {
                (self.merge_result, self.work.has_unread_repair) = (None, false);
                let (target, seq) = (target.clone(), record.seq);
                *merge = Some(Box::new(Merge {
                    target,
                    seq,
                    candidate: None,
                    deferral: None,
                    errors: 0,
                    iterations_before_repair: None,
                    commit_before_repair: None,
                    review_repairs: *review_repairs == Some(true),
                }));
            }
            (Event::MergePrepared(candidate), Some(merge)) => {
                merge.candidate = Some(candidate.clone());
            }
            (Event::MergeDeferred { reason, situation }, Some(merge)) => {
                merge.errors += u32::from(situation.is_none());
                merge.deferral =
                    Some(Deferral { reason: reason.clone(), situation: situation.clone() });
            }
            (Event::RepairRequested { .. }, Some(merge)) => {
                merge.candidate = None;
                if merge.iterations_before_repair.is_none() {
                    merge.commit_before_repair.clone_from(&self.work.commit);
                }
                merge.iterations_before_repair.get_or_insert(self.work.iterations);
            }
            (Event::MergeWithdrawn {}, Some(merge)) if merge.has_repair_to_review() => {
                self.work.has_unread_repair = true;
                self.work.commit_at_comment = merge.commit_before_repair.take();
                self.set_merge_result(None);
            }
            (Event::MergeFinished(result), _) => self.set_merge_result(Some(result)),
            (
                Event::MergeWithdrawn {}
                | Event::TaskRetried { .. }
                | Event::TaskFailed(_)
                | Event::TaskCanceled { .. },
                _,
            ) => {
                self.set_merge_result(None);
            }
            (Event::MergeUndone { .. }, _) => self.set_merge_result(None),
            // The repair has left nothing to merge.
            (Event::TaskResolved { .. }, merge) if !self.work.has_changes() || self.work.merged => {
                *merge = None;
            }
            _ => {}
        }
    }

    /// Takes the task out of the merge queue, and sets or clears the result of its merge.
    fn set_merge_result(&mut self, result: Option<&MergeResult>) {
        (self.merge, self.merge_result) = (None, result.cloned().map(Box::new));
    }
}

impl State {
    /// Returns the merge queue in order. Tasks that wait for a repair keep their places in it.
    pub fn merge_queue(&self) -> impl Iterator<Item = Rc<Task>> {
        self.scan(keys::MERGES.into())
    }

    /// Returns one unmerged task for each target that has any.
    pub fn unmerged_targets(&self) -> impl Iterator<Item = Rc<Task>> {
        self.first_of_each_target(keys::UNMERGED)
    }

    /// Returns one merged task for each target that has any.
    pub fn merged_targets(&self) -> impl Iterator<Item = Rc<Task>> {
        self.first_of_each_target(keys::MERGED)
    }

    fn first_of_each_target(&self, table: &'static [u8]) -> impl Iterator<Item = Rc<Task>> {
        let first_from = move |hash: u64| {
            let start = keys::of_target(table, hash);
            self.task_in(self.tables.scan_while(&start, move |key| key.starts_with(table)).next()?)
        };
        iter::successors(first_from(0), move |task| first_from(task.target_hash()?.checked_add(1)?))
    }

    /// Returns the tasks that were merged into the same target as `task`, latest first.
    pub fn merged_into_same_target(&self, task: &Task) -> impl Iterator<Item = Rc<Task>> + use<'_> {
        task.target_hash().into_iter().flat_map(|it| self.scan(keys::of_target(keys::MERGED, it)))
    }

    /// Returns the unmerged tasks that have the same target as `task`, oldest first.
    pub fn unmerged_with_same_target(
        &self,
        task: &Task,
    ) -> impl Iterator<Item = Rc<Task>> + use<'_> {
        task.target_hash()
            .into_iter()
            .flat_map(|hash| self.scan(keys::of_target(keys::UNMERGED, hash)))
    }
}
