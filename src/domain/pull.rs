//! This module defines what the log and the config say about pull requests.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::id::Commit;
use super::input::{Name, Runs, Switch, Word};
use super::task::Verdict;
use super::text::Text;

/// A `ForgeKind` is a kind of server that hosts repositories and their pull requests.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ForgeKind {
    Github,
    Gitlab,
    #[strum(to_string = "gitea", serialize = "forgejo")]
    Gitea,
}

/// An entry under `forges` says how to reach the forge on one host, where that cannot be found out.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ForgeConfig {
    pub kind: Option<Word<ForgeKind>>,
    /// The address of the forge's REST API.
    pub api_url: Option<String>,
    pub token: Option<String>,
}

/// A `pullRequests` section has the settings of work that lands through pull requests.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PullConfig {
    /// The name of the git remote to push to.
    pub remote: Option<Name>,
    /// How many times the agent is sent back for failed checks, comments or conflicts.
    pub rounds: Option<Runs>,
    /// True turns on the forge's own auto-merge for work that needs no person.
    pub auto_merge: Option<Switch>,
}

/// An `Offer` is what a pull request is meant to show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    /// The commit that the gate has judged.
    pub commit: Commit,
    /// The gate's verdict. Absent if the gate has left the decision to a person.
    pub verdict: Option<Verdict>,
    /// The branch that the pull request is to be merged into.
    pub base: String,
    pub is_draft: bool,
}

/// A `Publication` records that a pull request shows an offer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Publication {
    pub number: u64,
    pub url: String,
    /// The commit on the remote branch. It has the same files as the offer's commit.
    pub head: Commit,
    pub offer: Offer,
}

/// A `Round` is one return of a task to its agent, for what was found on its pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Round {
    pub reason: Text,
    pub feedback: Text,
    /// The tip of the remote branch, if the round starts with commits that someone else pushed there.
    pub head: Option<Commit>,
    /// The keys of the checks and comments that the round deals with.
    pub keys: Vec<String>,
    /// The threads that get a reply afterwards, in the order in which the agent is shown them.
    pub threads: Vec<String>,
    /// True if nothing but comments caused the round.
    #[serde(default)]
    pub is_for_comments: bool,
}
