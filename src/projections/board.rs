//! This module keeps each column of the board sorted and counted, so that showing the board reads
//! only the visible cards.

use std::path::Path;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::keys;
use super::state::{Row, State, merge_sorted};
use super::tables::Key;
use super::task::Task;
use crate::domain::task::{Column, Project};

/// One byte for the column, followed by the hash of the repository.
type ColumnGroupKey = [u8; 9];

/// A `ColumnGroup` counts the cards of one repository in one column.
#[derive(Clone, Serialize, Deserialize)]
pub struct ColumnGroup {
    name: ColumnGroupKey,
    count: u64,
}

impl Task {
    /// Returns the key that sorts the task in its column. A task with a question comes first, and
    /// other ended tasks are sorted latest first. Among the rest, those that need a person come first,
    /// and then the order is by priority and age.
    pub fn board_rank(&self) -> (u64, u64) {
        let urgency = u64::from(!self.needs_person()) << 8 | self.spec.priority as u64;
        let recency = |end: u64| (1_u64 << 48).saturating_sub(end + 1);
        let ended = self.ended.filter(|_| !self.is_asking());
        (ended.map_or(urgency, |end| recency(end.0.unsigned_abs())), self.seq)
    }
}

impl State {
    /// Returns the number of tasks in a column, and those tasks in order. `root` limits them to one
    /// repository.
    pub fn column(
        &self,
        root: Option<&Path>,
        column: Column,
    ) -> (u64, impl Iterator<Item = Rc<Task>> + use<'_>) {
        let mut prefix = keys::group(&[column as u8]);
        prefix.extend(root.into_iter().flat_map(|root| keys::repo_hash(root).to_be_bytes()));
        let groups: Vec<_> = self.tables.scan(prefix).filter_map(group_in).collect();
        let cards = groups.iter().map(|group| self.scan(keys::cards(&group.name))).collect();
        (groups.iter().map(|group| group.count).sum(), merge_sorted(cards, Task::board_rank))
    }

    /// Returns the project of one card in each repository that has any, sorted by folder.
    pub fn projects_with_cards(&self) -> Vec<Project> {
        let groups = self.tables.scan(keys::group(&[])).filter_map(group_in);
        let cards = groups.filter_map(|group| self.scan(keys::cards(&group.name)).next());
        let mut projects: Vec<_> =
            cards.filter(|it| !it.is_demo()).filter_map(|it| it.spec.project.clone()).collect();
        projects.sort_by(|a, b| a.root.cmp(&b.root));
        projects.dedup_by(|a, b| a.root == b.root);
        projects
    }

    /// Updates the counts of the columns after a task's card key has changed from `before` to
    /// `now`.
    pub(super) fn update_column_counts(&mut self, before: Option<&Key>, now: Option<&Key>) {
        let [before, now] =
            [before, now].map(|key| key?[keys::CARDS.len()..].first_chunk().copied());
        for (name, change) in [(before, -1), (now, 1)] {
            let Some(name) = name.filter(|_| before != now) else { continue };
            let key = keys::group(&name);
            let count = self.tables.get(&key).and_then(group_in).map_or(0, |group| group.count);
            match count.saturating_add_signed(change) {
                0 => self.tables.remove(key),
                count => self.tables.put(key, Row::ColumnGroup(ColumnGroup { name, count })),
            }
        }
    }
}

fn group_in(row: Row) -> Option<ColumnGroup> {
    if let Row::ColumnGroup(group) = row { Some(group) } else { None }
}
