//! One client's calls, and the claims that are renewed for as long as it stays.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Map, Value};

use super::catalog::Tool;
use super::results;
use crate::domain::caller::Caller;
use crate::domain::error::Result;
use crate::domain::id::TaskId;
use crate::verbs::remote;
use crate::verbs::reply::Reply;
use crate::workspace::Workspace;
use crate::workspace::renewal::Renewal;

/// How long a claim outlasts its client.
const TTL_SECONDS: u32 = 300;
/// The most tasks in one result, whatever was asked for.
const PAGE: u64 = 200;

pub struct Client {
    pub dir: PathBuf,
    claims: Mutex<Vec<(TaskId, u64, Renewal)>>,
}

impl Client {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, claims: Mutex::default() }
    }

    /// `stays` is false where each request stands alone, so that nothing can tell whether its client lives.
    pub fn call(
        &self,
        caller: &Caller,
        stays: bool,
        tool: &Tool,
        arguments: Map<String, Value>,
    ) -> Result<Value> {
        let mut request = tool.request(arguments)?;
        let limit = &request["limit"];
        let page =
            limit.as_u64().or_else(|| limit.as_str()?.parse().ok()).map(|limit| limit.min(PAGE));
        match (tool.verb, page) {
            ("list", Some(page @ 1..)) => request["limit"] = (page + 1).into(),
            ("claim", _) if request["id"].is_null() => {
                (request["next"], request["kind"]) = (true.into(), "afk".into());
            }
            _ => {}
        }
        if stays && tool.verb == "claim" && request["ttl"].is_null() {
            request["ttl"] = TTL_SECONDS.into();
        }
        let own_claims = self.claims().iter().map(|(id, token, _)| (id.clone(), *token)).collect();
        let mut answer =
            remote::call(&self.dir, caller.clone(), own_claims, tool.entry(), &request)?;
        if let ("claim", Reply::Shown(task)) = (tool.verb, &answer.reply)
            && let Some(claim) = &task.claim
        {
            if stays {
                let renewal = Renewal::start(
                    &Workspace::open(self.dir.clone()),
                    caller,
                    &task.id,
                    claim.token,
                );
                // Before any earlier claim on the same task.
                self.claims().insert(0, (task.id.clone(), claim.token, renewal));
            } else {
                answer.notes.push(
                    "without a session the claim is not renewed; pass its `token` with each call"
                        .into(),
                );
            }
        }
        Ok(results::of(answer, page.and_then(|page| page.try_into().ok()).unwrap_or(usize::MAX)))
    }

    fn claims(&self) -> MutexGuard<'_, Vec<(TaskId, u64, Renewal)>> {
        let mut claims = self.claims.lock().unwrap_or_else(PoisonError::into_inner);
        claims.retain(|(.., renewal)| !renewal.has_ended());
        claims
    }
}
