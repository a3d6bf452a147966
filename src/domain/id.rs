//! This module defines the identifiers of tasks and commits.

use std::fmt;
use std::str::FromStr;

use compact_str::{CompactString, format_compact};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limits;

/// A `TaskId` identifies a task. It has only ASCII letters, digits, `.`, `_` and `-`, starts with a
/// letter or digit, and is unique ignoring case.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "CompactString")]
#[schemars(with = "String")]
pub struct TaskId(CompactString);

impl TaskId {
    /// The start of the name of every task's branch.
    pub const BRANCH_PREFIX: &str = "nightsmith/";

    /// Returns an id made of `prefix`, a dash and ten random characters.
    pub fn random(prefix: &str, rng: &mut fastrand::Rng) -> Self {
        Self(format_compact!("{prefix}-{}", random_word(rng, 10)))
    }

    /// Returns a sequential id, such as `T001`.
    pub fn numbered(number: u64) -> Self {
        Self(format_compact!("T{number:03}"))
    }

    /// Returns the number of a sequential id such as `T001`, or `None` for any other id.
    pub fn number(&self) -> Option<u64> {
        self.0.strip_prefix(['T', 't'])?.parse().ok()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the name of the task's git branch.
    pub fn branch(&self) -> String {
        format!("{}{self}", Self::BRANCH_PREFIX)
    }
}

/// Returns random lower-case letters and digits, avoiding the letters that are easily misread.
pub fn random_word(rng: &mut fastrand::Rng, length: usize) -> String {
    const ALPHABET: &[u8] = b"0123456789abcdefghjkmnpqrstvwxyz";
    (0..length).map(|_| char::from(ALPHABET[rng.usize(..ALPHABET.len())])).collect()
}

impl TryFrom<CompactString> for TaskId {
    type Error = String;

    fn try_from(id: CompactString) -> Result<Self, String> {
        let fault = if id.len() > limits::ID_CHARS {
            return Err(format!("an id has at most {} characters", limits::ID_CHARS));
        } else if !id.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            "it must start with a letter or a digit"
        } else if !id.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b)) {
            "only ASCII letters, digits, `.`, `_` and `-` are allowed"
        } else if id.contains("..") || matches!(id.rsplit_once('.'), Some((_, "" | "lock"))) {
            "git allows no `..` in a branch name, and no `.` or `.lock` at its end"
        } else {
            return Ok(Self(id));
        };
        Err(format!("{id:?} is not a valid id: {fault}"))
    }
}

impl FromStr for TaskId {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        CompactString::from(id).try_into()
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A `Commit` is the full hash of a git commit.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Commit(pub String);

impl Commit {
    /// Returns the first ten characters of the hash.
    pub fn short(&self) -> &str {
        self.0.get(..10).unwrap_or(&self.0)
    }
}

impl fmt::Display for Commit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_safe_as_a_file_name_and_as_a_branch() {
        for good in ["T-k3f9x2m7qa", "deploy.build", "7", "a_b-", &"x".repeat(100)] {
            assert!(good.parse::<TaskId>().is_ok(), "{good}");
        }
        for bad in ["", "-x", ".x", "a b", "a/b", "a..b", "a.", "a.lock", "é", &"x".repeat(101)] {
            assert!(bad.parse::<TaskId>().is_err(), "{bad}");
        }
    }
}
