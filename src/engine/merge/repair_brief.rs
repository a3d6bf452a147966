//! This module tells the agent of a repair which other work its own has met on the target.

use std::rc::Rc;

use crate::domain::error::Result;
use crate::domain::id::Commit;
use crate::domain::limits;
use crate::domain::text::{bullet_list, one_line};
use crate::git::{Repo, tree};
use crate::projections::task::Task;
use crate::workspace::Workspace;

/// The number of the target's latest merged tasks that are looked at.
const TASKS_COMPARED: usize = 50;
/// The most tasks, and the most commits, that are named.
const NAMED: usize = 8;

/// Describes what `onto` has gained since the base of `task`. If the merge has `conflicts`, only the
/// work on those files is described.
pub fn describe_other_work(
    workspace: &mut Workspace,
    repo: &Repo,
    task: &Task,
    onto: &Commit,
    conflicts: &[String],
) -> Result<String> {
    let base = task.base_commit()?;
    let gained = repo.commits_between(base, onto, &["--first-parent"])?;
    let mut others: Vec<Rc<Task>> = workspace
        .read(|state| Ok(state.merged_into_same_target(task).take(TASKS_COMPARED).collect()))?;
    others.retain(|it| it.merge_result.as_ref().is_some_and(|it| gained.contains(&it.commit)));
    others.retain(|other| conflicts.is_empty() || changes_any(repo, other, conflicts));
    let describe = |other: &Rc<Task>| {
        let (title, prompt) =
            (workspace.store.text(&other.spec.title)?, workspace.store.text(&other.spec.prompt)?);
        // An outsider's text must not reach an agent that may have more rights than the outsider.
        let is_told = !other.spec.source.is_external() && prompt.trim() != title;
        let purpose =
            is_told.then(|| format!(". It asked: {}", one_line(&prompt, limits::REASON_BYTES)));
        Ok(format!("The task {}, \"{title}\"{}", other.id, purpose.unwrap_or_default()))
    };
    let tasks = others.iter().take(NAMED).map(describe).collect::<Result<Vec<_>>>()?;
    let commits = repo.subjects(&format!("{base}..{onto}"), NAMED, conflicts)?;
    let lists =
        [("These tasks were merged first", tasks), ("These are the other side's commits", commits)];
    let lists = lists.into_iter().filter(|(_, items)| !items.is_empty());
    Ok(lists
        .map(|(heading, items)| format!("{heading}:\n{}\n\n", bullet_list(items)))
        .collect::<Vec<_>>()
        .concat())
}

fn changes_any(repo: &Repo, task: &Task, files: &[String]) -> bool {
    let commits = task.work.base.as_ref().zip(task.work.commit.as_ref());
    let changes = commits.and_then(|(base, commit)| tree::changes(repo, base, commit).ok());
    changes.iter().flatten().any(|change| files.iter().any(|file| change.path == **file))
}
