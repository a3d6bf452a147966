//! This module defines a task's current claim, its past claims, and the approval that it waits for.

use serde::{Deserialize, Serialize};

use crate::domain::event::DispatcherId;
use crate::domain::id::TaskId;
use crate::domain::task::{Failure, FailureClass, Status, Verdict};
use crate::domain::text::Text;
use crate::domain::time::{Time, format_duration};

/// A `Claim` is the exclusive right to work on a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub holder: String,
    /// The actor that made the claim, if that differs from `holder`.
    pub actor: Option<String>,
    /// The fencing token, which is the `seq` of the event that made the claim.
    pub token: u64,
    pub since: Time,
    pub expires_at: Option<Time>,
    /// The length of the lease when it was last granted or renewed. Zero if the claim is not a
    /// lease.
    pub ttl_ms: u64,
    /// The engine that holds the claim. `None` for a manual claim.
    pub dispatcher: Option<DispatcherId>,
}

impl Claim {
    /// Returns whether a person has taken the task, with `open` or by moving its card. Only such a
    /// claim has neither a runner nor a lease.
    pub fn is_by_hand(&self) -> bool {
        self.dispatcher.is_none() && self.expires_at.is_none()
    }
}

/// An `Ending` is how a task had ended when a person opened it. The task returns to that state if the
/// person changes nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub status: Status,
    pub time: Option<Time>,
    pub verdict: Option<Verdict>,
    pub failure: Option<Failure>,
    pub note: Option<Text>,
    pub canceled_by: Option<TaskId>,
}

/// A `PastClaim` is a claim that has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PastClaim {
    pub holder: String,
    pub token: u64,
    /// True if the claim expired or was stopped on request, and was not ended by its holder.
    pub was_lost: bool,
    /// True if the holder was not the engine.
    pub was_manual: bool,
}

/// An `Approval` is a request for a person to allow a task to start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    pub reason: Text,
    pub asked: Time,
    pub expires_at: Option<Time>,
    pub is_granted: bool,
}

impl Approval {
    /// Returns the total time that a person has to answer, if there is a limit.
    pub fn timeout_ms(&self) -> Option<u64> {
        self.expires_at.map(|end| end.since(self.asked))
    }

    /// Returns the task's failure for when nobody answers in time.
    pub fn timeout_failure(&self) -> Failure {
        let wait = format_duration(self.timeout_ms().unwrap_or_default());
        Failure::new(FailureClass::Rejected, format!("its approval timed out after {wait}"))
    }
}
