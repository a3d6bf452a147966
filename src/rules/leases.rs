//! This module handles manual claims, which belong to people and to agents that the engine does not
//! run. Such a claim is usually a lease, which expires unless it is renewed.

use std::rc::Rc;

use super::admission::{Admission, Claimant};
use super::claims;
use super::decision::{Decision, key_reused};
use super::scope::Scope;
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::domain::task::{Kind, Options, Verdict};
use crate::projections::claim::{Claim, PastClaim};
use crate::projections::state::State;
use crate::projections::task::Task;

/// A `LeaseTerms` describes the manual claim that a caller asks for.
pub struct LeaseTerms<'a> {
    pub holder: &'a str,
    /// The duration of the lease. Without one, the claim lasts until it is released.
    pub ttl_ms: Option<u64>,
    /// The request's idempotency key.
    pub key: Option<&'a str>,
}

/// A `ClaimProof` is how a caller shows that it holds a claim.
pub enum ClaimProof {
    /// The token that was returned when the task was claimed.
    Token(u64),
    /// The holder's name, which is not enough if that name has lost an earlier claim on the task.
    Name(String),
}

/// Expires overdue leases, and fails tasks whose wait for approval has timed out. This runs at the
/// start of every transaction.
pub fn expire_overdue(decision: &mut Decision) {
    // The query is repeated, because a task whose lease expires may then be waiting for an approval
    // that is overdue too.
    loop {
        let Some(task) = decision.state.overdue(decision.context.now).next() else { return };
        let event = match (task.token(), task.pending_approval()) {
            (None, Some(approval)) => Event::TaskFailed(approval.timeout_failure()),
            (token, _) => Event::ClaimExpired { token: token.unwrap_or_default() },
        };
        decision.emit(&task.id, event);
    }
}

/// Claims the task `name`. A repeated request with the same idempotency key returns the same claim.
pub fn claim(decision: &mut Decision, name: &str, terms: &LeaseTerms) -> Result<Rc<Task>> {
    let task = decision.state.find(name)?;
    repeated_request(&decision.state, terms, Some(&task.id)).unwrap_or_else(|| {
        if let Err(obstacle) = Admission::new(&decision.state, Claimant::Other).admit(&task) {
            let error = Error::refused(format!("{} cannot be claimed: it {obstacle}", task.id));
            return Err(Error { hint: obstacle.remedy(&task.id), ..error });
        }
        emit_claim(decision, &task.id, terms)
    })
}

/// Claims the best task in `scope` that is ready, optionally only of one `kind`.
pub fn claim_next(
    decision: &mut Decision,
    scope: &Scope,
    kind: Option<Kind>,
    terms: &LeaseTerms,
) -> Result<Rc<Task>> {
    repeated_request(&decision.state, terms, None).unwrap_or_else(|| {
        let best = scope.ready(&decision.state, kind).next();
        let task = best.ok_or_else(|| nothing_to_pick(&decision.state, scope, kind))?;
        emit_claim(decision, &task.id, terms)
    })
}

fn nothing_to_pick(state: &State, scope: &Scope, kind: Option<Kind>) -> Error {
    let hint = if *scope != Scope::Any && Scope::Any.ready(state, kind).next().is_some() {
        "other projects have some, which --any-project picks from"
    } else {
        "--wait waits for one, and `nightsmith why ID` says what a task waits for"
    };
    Error::new(ErrorKind::NothingToPick, "no task is ready").hint(hint)
}

pub(super) fn emit_claim(
    decision: &mut Decision,
    id: &TaskId,
    terms: &LeaseTerms,
) -> Result<Rc<Task>> {
    let expires_at = terms.ttl_ms.map(|ttl_ms| decision.context.now.after(ttl_ms));
    let machine = claims::take_over(decision, id)?;
    let claimed =
        Event::TaskClaimed { holder: terms.holder.into(), expires_at, dispatcher: None, machine };
    decision.emit_keyed(Some(id), terms.key, claimed);
    decision.task(id)
}

/// Returns the result of an earlier request with the same idempotency key, or `None` if there was
/// no such request. The result is an error unless that request's claim is still active.
fn repeated_request(
    state: &State,
    terms: &LeaseTerms,
    wanted: Option<&TaskId>,
) -> Option<Result<Rc<Task>>> {
    let request = state.keyed_request(terms.key?)?;
    let id = request.tasks.first().filter(|id| wanted.is_none_or(|wanted| wanted == *id));
    let is_same_claim = |claim: &Claim| claim.token == request.seq && claim.holder == terms.holder;
    let task = id
        .and_then(|id| state.task(id))
        .filter(|task| task.claim.as_ref().is_some_and(is_same_claim));
    Some(task.ok_or_else(key_reused))
}

/// Refuses a `token` whose claim expired or was canceled, or has been followed by another claim
/// that is still active.
pub fn refuse_stale(state: &State, task: &Task, token: u64) -> Result<()> {
    if task.has_lost(token) || task.claim.is_some() {
        verify_holder(state, task.id.as_str(), &ClaimProof::Token(token))?;
    }
    Ok(())
}

/// Returns the task `name` and its claim's token if `proof` shows that the caller holds the claim.
/// The error's kind is `Fenced` if the caller held an earlier claim on the task.
pub fn verify_holder(state: &State, name: &str, proof: &ClaimProof) -> Result<(Rc<Task>, u64)> {
    let task = state.find(name)?;
    let id = &task.id;
    let earlier = task.past_claims.iter().rfind(|past| match proof {
        ClaimProof::Token(token) => past.token == *token,
        ClaimProof::Name(name) => past.holder == *name,
    });
    let ended = earlier.filter(|past| past.was_manual).map(|past| {
        let how = if past.was_lost { "expired or was canceled" } else { "has ended" };
        format!("your earlier claim on {id} (token {}) {how}; ", past.token)
    });
    let fenced = |cause: String| {
        let kind = if earlier.is_some() { ErrorKind::Fenced } else { ErrorKind::Refused };
        Error::new(kind, ended.clone().unwrap_or_default() + &cause)
    };
    let Some(claim) = &task.claim else {
        let error = fenced(format!(
            "there is no active claim on {id}, which is {}",
            task.status.describe()
        ));
        let hint =
            format!("`nightsmith claim {id}` takes it, and `nightsmith cancel {id}` drops it");
        return Err(if task.has_ended() { error } else { error.hint(hint) });
    };
    let (holder, token) = (&claim.holder, claim.token);
    // A person who opens a task or moves its card was never shown a token. The name is enough in that
    // case, unless a stale holder may share it.
    let may_be_stale =
        |past: &PastClaim| past.was_lost && past.was_manual && past.holder == *holder;
    let is_by_hand = claim.is_by_hand() && !task.past_claims.iter().any(may_be_stale);
    match proof {
        _ if claim.dispatcher.is_some() => Err(fenced(format!("the engine is working on {id}"))
            .hint(format!(
                "`nightsmith open {id}` takes it over, and `nightsmith cancel {id}` stops it"
            ))),
        ClaimProof::Token(own) if *own == token => Ok((task, token)),
        ClaimProof::Name(name) if name == holder && (earlier.is_none() || is_by_hand) => {
            Ok((task, token))
        }
        ClaimProof::Name(name) if name == holder => {
            let message = format!(
                "{id} has been claimed as `{name}` more than once, so the name alone does not show that the current claim is yours"
            );
            Err(Error::refused(message).hint("pass the --token that your claim printed"))
        }
        _ => Err(fenced(format!("{id} is held by `{holder}`"))
            .hint("only the holder can do this; if that is you, pass --token TOKEN or --as NAME")),
    }
}

/// Makes the caller's lease end `ttl_ms` from now.
pub fn refresh(
    decision: &mut Decision,
    name: &str,
    proof: &ClaimProof,
    ttl_ms: u64,
) -> Result<Rc<Task>> {
    let (task, _) = verify_holder(&decision.state, name, proof)?;
    decision
        .emit(&task.id, Event::ClaimRefreshed { expires_at: decision.context.now.after(ttl_ms) });
    decision.task(&task.id)
}

/// Extends the claim `token` by its own duration from now, if the claim is still active.
pub fn renew(decision: &mut Decision, id: &TaskId, token: u64) {
    let claim = decision.state.task(id).and_then(|task| task.claim.clone());
    if let Some(claim) = claim.filter(|claim| claim.token == token) {
        decision.emit(
            id,
            Event::ClaimRefreshed { expires_at: decision.context.now.after(claim.ttl_ms) },
        );
    }
}

/// Marks the caller's task done and unverified if it has no validation, checks or branch for the
/// gate to examine. Otherwise the task stays claimed.
pub fn finish_if_ungated(
    decision: &mut Decision,
    name: &str,
    proof: &ClaimProof,
) -> Result<Rc<Task>> {
    let (task, _) = verify_holder(&decision.state, name, proof)?;
    let Options { validate, checks, .. } = &task.spec.options;
    if validate.is_none() && checks.is_none() && task.work.branch.is_none() {
        decision.emit(&task.id, claims::resolved_event(&task, Verdict::Unverified, None));
    }
    decision.task(&task.id)
}
