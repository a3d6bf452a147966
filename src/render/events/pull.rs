//! This module describes the events of a pull request.

use super::quote;
use crate::domain::event::Event;
use crate::domain::text::pluralize;
use crate::render::style::Tone::{self, Caution, Faint, Good, Plain};

pub(super) fn describe(event: &Event) -> Option<(Tone, String)> {
    Some(match event {
        Event::PullRequested { target, .. } => {
            (Plain, format!("to land on {target} through a pull request"))
        }
        Event::PullPublished(it) => {
            let kind = if it.offer.is_draft { "draft" } else { "pull request" };
            (
                Good,
                format!("the {kind} into {} shows {}: {}", it.offer.base, it.head.short(), it.url),
            )
        }
        Event::PullCommitTaken { commit, reason, .. } => {
            (Plain, format!("{}, so the gate checks {}", quote(reason), commit.short()))
        }
        Event::PullCheckRerun { name, .. } => {
            (Plain, format!("the check `{name}` is run once more"))
        }
        Event::PullCommentsSkipped { keys } => {
            (Faint, format!("skipped {} in resolved threads", pluralize(keys.len(), "comment")))
        }
        Event::PullAutoMergeSet { head: None } => {
            (Plain, "turned off the forge's auto-merge".into())
        }
        Event::PullAutoMergeSet { head: Some(head) } => {
            (Plain, format!("turned on the forge's auto-merge for {}", head.short()))
        }
        Event::PullRoundStarted(round) => {
            (Caution, format!("sent back to the agent: {}", quote(&round.reason)))
        }
        Event::PullStatusWithdrawn {} => (Plain, "set the pull request's status to pending".into()),
        Event::PullAnswered {} => (Faint, "replied to the review comments".into()),
        Event::PullWaited { reason: Some(reason), .. } => {
            (Caution, format!("the pull request waits: {}", quote(reason)))
        }
        Event::PullWaited { .. } => (Faint, "the pull request no longer waits".into()),
        Event::PullEnded { merged: Some(_) } => (Good, "the pull request was merged".into()),
        Event::PullEnded { .. } => (Caution, "the pull request was closed".into()),
        _ => return None,
    })
}
