//! This module brings a task's work together with what others have pushed, and chooses the commit to
//! push. Nothing is ever forced: each pushed commit descends from the remote branch's tip.

use super::visit::Visit;
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::Commit;
use crate::domain::pull::{Offer, Round};
use crate::domain::text::pluralize;
use crate::engine::branch::{base_commit, commit_messages, screening};
use crate::engine::claim::commits::joined_event;
use crate::git::merge::{MergeSide, TreeMerge};
use crate::git::{commit, signing};
use crate::rules::pulls;

/// A `Combined` is the task's work together with other commits.
struct Combined {
    base: Commit,
    commit: Commit,
    conflicts: Vec<String>,
    /// The tip of the remote branch, if its changes are among the other commits.
    head: Option<Commit>,
    /// A clause that says why the work was combined.
    reason: String,
}

/// Combines the work with a person's commits on its branch, or with its base branch, if it must be.
/// Returns true if the task has been queued again to check the result.
pub fn catch_up(visit: &mut Visit, offer: &Offer) -> Result<bool> {
    let missing =
        || Error::refused(format!("the remote has no branch {}", offer.base)).hint("push it");
    let onto = visit.upstream.tip(&offer.base)?.ok_or_else(missing)?;
    let combined = match with_pushed_commits(visit, offer, &onto)? {
        None => with_base_branch(visit, offer, &onto)?,
        found => found,
    };
    let Some(Combined { base, commit, conflicts, head, reason }) = combined else {
        return Ok(false);
    };
    let (repo, id) = (&visit.upstream.repo, &visit.task.id);
    if conflicts.is_empty() {
        repo.keep_reachable(&offer.commit)?;
        repo.check_not_checked_out(&id.branch(), &[])?;
        refuse_commits_by_hand(visit, &offer.commit, &commit)?;
        repo.set_ref(&format!("refs/heads/{}", id.branch()), &commit)?;
        let diff = repo.diff_size(&base, &commit)?;
        visit.record(vec![Event::PullCommitTaken {
            base,
            commit,
            diff,
            head,
            reason: reason.into(),
        }])?;
        return Ok(true);
    }
    let reason = format!("{reason}, and that conflicts in {}", conflicts.join(", "));
    require_round(visit, &reason)?;
    let feedback = format!(
        "The other commits have been merged into this folder, because {reason}. Make the two sides work together, and undo neither."
    );
    let round = Round {
        reason: reason.into(),
        feedback: feedback.into(),
        head,
        keys: Vec::new(),
        threads: Vec::new(),
        is_for_comments: false,
    };
    let joined = joined_event(repo, base, commit, &conflicts)?;
    visit.record(vec![Event::PullRoundStarted(Box::new(round)), joined]).map(|()| true)
}

/// Fails unless the task's local branch is at the commit `judged`, or has the files of `next`. Commits
/// that a person has made there must be neither left behind, nor pushed before that person is done.
fn refuse_commits_by_hand(visit: &Visit, judged: &Commit, next: &Commit) -> Result<()> {
    let (repo, id) = (&visit.upstream.repo, &visit.task.id);
    let tip = repo.tip(&id.branch())?;
    if tip.is_none_or(|tip| tip == *judged || repo.tree_of(&tip) == repo.tree_of(next)) {
        return Ok(());
    }
    let error = Error::refused(format!("{} has commits that the gate has not seen", id.branch()));
    Err(error.hint(format!("`nightsmith done {id}` checks them")))
}

/// Fails, with a message for a person, unless the agent may be sent back for `reason`.
pub fn require_round(visit: &Visit, reason: &str) -> Result<()> {
    let (task, rounds) = (&visit.task, visit.pull()?.rounds);
    if let Some(judged) = &task.work.commit {
        refuse_commits_by_hand(visit, judged, judged)?;
    }
    if pulls::rounds_left(task, &visit.config) > 0
        && task.spec.kind == Some(crate::domain::task::Kind::Afk)
    {
        return Ok(());
    }
    let error = Error::refused(format!("{reason}, after {} of repair", pluralize(rounds, "round")));
    Err(error.hint(format!(
        "`nightsmith pr {0}` allows more rounds, and `nightsmith open {0}` lets you mend it",
        task.id
    )))
}

/// Returns the work with the commits that someone else has pushed to its branch, if there are any.
fn with_pushed_commits(visit: &Visit, offer: &Offer, onto: &Commit) -> Result<Option<Combined>> {
    let (repo, pull, task) = (&visit.upstream.repo, visit.pull()?, &visit.task);
    let tip =
        visit.upstream.tip(&task.id.branch())?.filter(|tip| pull.known_head.as_ref() != Some(tip));
    let Some(tip) = tip else { return Ok(None) };
    let known_head = pull.known_head.as_ref();
    let is_rewritten =
        known_head.map(|it| repo.descends_from(&tip, it)).transpose()? == Some(false);
    // A crash may have come between a push and its event.
    let is_own_commit = repo.descends_from(&offer.commit, &tip)?;
    let is_own_signed_copy = repo.tree_of(&tip)? == repo.tree_of(&offer.commit)?
        && pull.publication().is_none_or(|it| it.offer != *offer);
    if is_own_commit && !is_rewritten || is_own_signed_copy {
        return Ok(None);
    }
    let is_built_on = repo.descends_from(&tip, &offer.commit)?;
    let is_pushed =
        is_built_on || pull.publication().is_some_and(|it| it.offer.commit == offer.commit);
    let known = match known_head.or(is_built_on.then_some(&offer.commit)) {
        _ if is_pushed && !pull.has_rounds => return Ok(None),
        Some(known) if pull.has_rounds => known,
        _ => {
            let error = Error::refused(format!(
                "the remote's {} has commits of someone else's",
                task.id.branch()
            ));
            return Err(
                error.hint("merge them into the task's branch, or delete the remote branch")
            );
        }
    };
    let (commit, conflicts) = if is_pushed {
        (tip.clone(), Vec::new())
    } else {
        let merged = TreeMerge::of(
            repo,
            &offer.commit,
            &MergeSide { commit: tip.clone(), fork: Some(known.clone()) },
        )?;
        let message = format!("Merge the pull request's commits\n\nNightsmith-Task: {}\n", task.id);
        // The work descends from any commit that the person has removed, which must not be pushed again.
        let own = (!is_rewritten).then(|| offer.commit.clone());
        let parents: Vec<_> = own.into_iter().chain([tip.clone()]).collect();
        (merged.commit(repo, &parents, &message)?, merged.conflicts)
    };
    // The person may have merged the base branch, whose changes are not the task's.
    let base = repo.merge_base(onto, &commit)?.map_or_else(|| task.base_commit().cloned(), Ok)?;
    let reason = "someone has pushed to its pull request".into();
    Ok(Some(Combined { base, commit, conflicts, head: Some(tip), reason }))
}

/// Returns the work on top of `onto`, if it conflicts with that, or was built on commits that `onto`
/// lacks. Those may be the user's unpushed ones, or a parent's before it was squashed.
fn with_base_branch(visit: &Visit, offer: &Offer, onto: &Commit) -> Result<Option<Combined>> {
    let (repo, task, branch) = (&visit.upstream.repo, &visit.task, &offer.base);
    let own = base_commit::own_work(repo, onto, task)?;
    let (pull, merged) = (visit.pull()?, TreeMerge::of(repo, onto, &own)?);
    if !pull.has_rounds {
        let unpushed = repo.commits_between(onto, task.base_commit()?, &["--no-merges"])?;
        if unpushed.is_empty()
            || pull.publication().is_some_and(|it| it.offer.commit == offer.commit)
        {
            return Ok(None);
        }
        let (count, remote) = (pluralize(unpushed.len(), "commit"), &visit.upstream.remote);
        let error = Error::refused(format!(
            "it is built on {count} that {remote} lacks, and a push would publish that too"
        ));
        return Err(
            error.hint(format!("push {branch} yourself, or run `nightsmith pr {}`", task.id))
        );
    }
    let message = commit_messages::of_task(&visit.workspace.store, &visit.secrets, task)?;
    let (parents, message, reason) = match own.fork {
        Some(_) => (vec![onto.clone()], message.to_string(), format!("it was moved onto {branch}")),
        // A conflict is repaired only once there is a pull request to show it on.
        None if merged.conflicts.is_empty() || pull.published.is_none() => return Ok(None),
        None => (
            vec![own.commit, onto.clone()],
            format!("Merge {branch}\n\n"),
            format!("{branch} has moved on"),
        ),
    };
    if merged.adds_nothing_to(repo, onto)? {
        return Err(Error::refused(format!("the remote's {branch} has its changes already")));
    }
    let commit =
        merged.commit(repo, &parents, &format!("{message}Nightsmith-Task: {}\n", task.id))?;
    Ok(Some(Combined {
        base: onto.clone(),
        commit,
        conflicts: merged.conflicts,
        head: None,
        reason,
    }))
}

/// Returns the commit to push for `offer`. That is the work's own if it may be, and otherwise one with
/// the same files that descends from the remote branch, and is signed if the user's git signs.
pub fn head_to_push(visit: &Visit, offer: &Offer) -> Result<Commit> {
    let (repo, task, work) = (&visit.upstream.repo, &visit.task, &offer.commit);
    let (tip, base, tree) =
        (visit.upstream.tip(&task.id.branch())?, task.base_commit()?, repo.tree_of(work)?);
    let has_base = tip.as_ref().map(|tip| repo.descends_from(tip, base)).transpose()? == Some(true);
    if let Some(tip) =
        tip.as_ref().filter(|tip| has_base && repo.tree_of(tip).as_ref() == Ok(&tree))
    {
        return Ok(tip.clone());
    }
    let findings = screening::screen(repo, base, work, &visit.secrets)?;
    let is_approved = task.work.flag.is_some() && !task.work.has_unapproved_flag();
    if let Some(reason) = findings.reason().filter(|_| !is_approved) {
        return Err(Error::refused(reason));
    }
    // An agent may have merged the user's own branch, whose commits are not the task's to publish.
    let local = repo
        .tip(&visit.pull()?.target)?
        .map(|it| repo.merge_base(&it, work))
        .transpose()?
        .flatten();
    let onto = visit.upstream.tip(&offer.base)?;
    if let Some((local, onto)) = local.zip(onto)
        && repo.adds_commits(&local, &onto)?
    {
        let error =
            Error::refused(format!("it has commits of your {} that the remote lacks", offer.base));
        return Err(error.hint("push them yourself"));
    }
    let must_sign = signing::is_required(repo)?;
    let is_fit = !findings.has_earlier
        && tip.as_ref().map_or(Ok(true), |tip| repo.descends_from(work, tip))?
        && (!must_sign || signing::are_signed(repo, tip.as_ref().unwrap_or(base), work)?);
    if is_fit {
        return Ok(work.clone());
    }
    let parents: Vec<_> = tip.into_iter().chain((!has_base).then(|| base.clone())).collect();
    let message = match parents.len() {
        1 => commit_messages::of_task(&visit.workspace.store, &visit.secrets, task)?.to_string(),
        _ => format!("Merge {}\n\n", offer.base),
    } + &format!("Nightsmith-Task: {}\n", task.id);
    if !must_sign {
        return commit::commit_tree(repo, &tree, &parents, &message);
    }
    signing::commit_tree(repo, &tree, &parents, &message).map_err(|error| {
        let hint = format!("unlock your key, and run `nightsmith pr {}`", task.id);
        error.about("your git signs its commits, and signing needs you").hint(hint)
    })
}
