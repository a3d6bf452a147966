//! This module finds the conflicts that merges would meet, without changing any branch.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::domain::error::{Error, Result};
use crate::domain::id::Commit;
use crate::engine::branch::base_commit;
use crate::git::merge::{MergeSide, TreeMerge};
use crate::git::{Repo, tree};
use crate::projections::task::Task;

/// A `Forecast` is the result of merging one task's work into its target, on no branch.
pub struct Forecast {
    repo: Repo,
    work: MergeSide,
    /// The commit that the target would have, with conflict markers if there are conflicts.
    merged: Commit,
    changed: BTreeSet<PathBuf>,
    /// The files in which the work conflicts with the target.
    pub conflicts: Vec<String>,
}

impl Forecast {
    /// Merges the work of `task` into `target`, after the work of the tasks in `built_on`.
    pub fn of(task: &Task, target: &str, built_on: &[&Task]) -> Result<Self> {
        let repo = Repo::of(task.project()?)?;
        let missing = || Error::failed(format!("there is no branch {target}"));
        let tip = repo.target_tip(target)?.ok_or_else(missing)?;
        let merge = |onto: &Commit, task: &Task| {
            let work = base_commit::own_work(&repo, onto, task)?;
            let tree = TreeMerge::of(&repo, onto, &work)?;
            let parents = [onto.clone(), work.commit.clone()];
            let parents = &parents[..if work.fork.is_some() { 1 } else { 2 }];
            Ok::<_, Error>((tree.commit(&repo, parents, "Try a merge")?, work, tree.conflicts))
        };
        let onto =
            built_on.iter().try_fold(tip, |onto, other| merge(&onto, other).map(|it| it.0))?;
        let (merged, work, conflicts) = merge(&onto, task)?;
        let changed = tree::changes(&repo, &onto, &merged)?.into_iter().map(|it| it.path).collect();
        Ok(Self { repo, work, merged, changed, conflicts })
    }

    /// Returns the files in which `other` would conflict if this work were merged first.
    pub fn conflicts_with(&self, other: &Self) -> Result<Vec<String>> {
        let shared = |file: &String| self.changed.contains(&PathBuf::from(file));
        if self.changed.is_disjoint(&other.changed) {
            return Ok(Vec::new());
        }
        let conflicts = TreeMerge::of(&self.repo, &self.merged, &other.work)?.conflicts;
        Ok(conflicts.into_iter().filter(shared).collect())
    }
}
