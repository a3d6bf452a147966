//! This module describes the account that pays for an agent's calls, and the files in which the
//! agent keeps its login.
//!
//! An agent prefers an API key to a login. A key that happens to be in the environment would
//! silently move a subscriber's work onto metered billing, so each adapter chooses which
//! credentials to pass on.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::domain::config::Config;
use crate::os::host;

/// An `Account` is what pays for an agent's calls.
pub struct Account {
    /// A description for people, such as "your Claude login".
    pub name: String,
    pub is_subscription: bool,
}

impl Account {
    /// Returns an account that is billed by the token.
    pub fn billed(name: String) -> Self {
        Self { name, is_subscription: false }
    }
}

/// A `Login` lists the files that are copied into a sandbox so that the agent can authenticate.
pub struct Login {
    /// The environment variable that tells the agent which folder holds these files.
    pub variable: &'static str,
    /// The folder, inside that one, in which the agent looks for them. It may be empty.
    pub subfolder: &'static str,
    pub files: Vec<LoginFile>,
}

/// A `LoginFile` is one file of a `Login`.
pub struct LoginFile {
    pub path: PathBuf,
    /// The top-level JSON keys that are copied. If this is empty, the whole file is copied.
    pub keys: &'static [&'static str],
    /// The keys that the agent may renew. Renewing a token invalidates the old one, so the new
    /// values are copied back to the user's file.
    pub renewable: &'static [&'static str],
}

/// Returns the JSON in `file`, or null if the file is absent or cannot be read.
pub fn read_json(file: &Path) -> Value {
    fs::read(file).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
}

/// Returns true if `variable` is set and `engine.passEnv` passes it to agents.
pub fn is_passed(variable: &str, config: &Config) -> bool {
    let passed =
        host::select_variables(config.engine.passed_variables().iter().map(String::as_str));
    passed.iter().any(|(name, _)| name == variable)
}
