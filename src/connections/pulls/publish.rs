//! This module pushes a task's work, and makes its pull request and its commit status show that work.

use super::visit::{Visit, needs_person};
use super::{commits, description};
use crate::domain::event::Event;
use crate::domain::link::{Link, LinkRole};
use crate::domain::pull::{Offer, Publication};
use crate::domain::task::Verdict;
use crate::engine::branch::commit_messages;
use crate::git::remote;
use crate::rules::pulls;
use crate::services::Delivery;
use crate::services::forge::{Check, PullContent, PullRequest, STATUS_NAME};

/// Brings the forge up to date with `offer`. `found` is the pull request that the log knows of.
pub fn run(visit: &mut Visit, offer: Offer, found: Option<PullRequest>) -> Delivery {
    let (branch, head) = (visit.task.id.branch(), commits::head_to_push(visit, &offer)?);
    if visit.upstream.tip(&branch)?.as_ref() != Some(&head) {
        remote::push(&visit.upstream.repo, &visit.upstream.remote, &head, &branch)?;
    }
    let found = found.map_or_else(|| visit.forge.find(&branch), |it| Ok(Some(it)))?;
    let body = description::body(visit, found.as_ref().map(|it| &*it.content.body))?;
    let (mut base, is_draft) = (offer.base.clone(), offer.is_draft);
    let pull = if let Some(pull) = found {
        // A person's choice of base, and of draft or not, stands until the work's own standing changes.
        let last = visit.pull()?.publication().map(|it| it.offer.clone());
        let is_same =
            |same: fn(&Offer, &Offer) -> bool| last.as_ref().is_some_and(|it| same(it, &offer));
        let is_draft =
            if is_same(|a, b| a.is_draft == b.is_draft) { pull.content.is_draft } else { is_draft };
        if is_same(|a, b| a.base == b.base) {
            base.clone_from(&pull.content.base);
        }
        let content = PullContent { base, body, is_draft, ..pull.content.clone() };
        (content != pull.content).then(|| visit.forge.edit(&pull, &content)).transpose()?;
        pull
    } else {
        let title =
            commit_messages::of_task(&visit.workspace.store, &visit.secrets, &visit.task)?.subject;
        let title = description::inert(&title);
        visit.forge.open(&branch, &PullContent { base, title, body, is_draft })?
    };
    let link = Link {
        provider: visit.kind.to_string(),
        connection: visit.kind.to_string(),
        role: LinkRole::PullRequest,
        id: format!("{}#{}", visit.repository, pull.number),
        url: Some(pull.url.clone()),
    };
    let link = (!visit.task.links.contains(&link)).then(|| Event::LinkAdded(Box::new(link)));
    let publication = Publication { number: pull.number, url: pull.url, head, offer };
    let published = Event::PullPublished(Box::new(publication));
    Ok(visit.record(link.into_iter().chain([published]).collect())?)
}

/// Sets the verdict as the status of the pushed commit, unless an earlier visit has.
pub fn set_status(visit: &Visit, Publication { offer, head, .. }: &Publication) -> Delivery {
    let is_turned_down = pulls::is_turned_down(&visit.task);
    let description = match offer.verdict {
        _ if is_turned_down => "withdrawn: a person has rejected, canceled or deleted the task",
        Some(Verdict::Proven) => "proven: tests fail without this change, and pass with it",
        Some(Verdict::Passed) => "passed: the tests pass, but none shows that it needs this change",
        Some(Verdict::Waived) => "waived: a person has accepted the work",
        Some(Verdict::Unverified) => "unverified: no test was run",
        None => "the gate has left the decision to a person",
    };
    let has_passed = !is_turned_down && offer.verdict.is_some_and(|it| it != Verdict::Unverified);
    let is_same = |it: &Check| it.name == STATUS_NAME && it.description == description;
    let set = visit.forge.checks(head).and_then(|checks| {
        let is_set = checks.iter().any(is_same);
        if is_set { Ok(()) } else { visit.forge.set_status(head, has_passed, description) }
    });
    match set {
        // A token that was made for the plugin alone need not be allowed to set a status.
        Err(error) if !visit.pull()?.has_rounds && needs_person(&error) => Ok(()),
        set => set,
    }
}
