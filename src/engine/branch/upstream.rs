//! This module reads and writes the git remote on which a task's pull request lives.

use crate::domain::config::Config;
use crate::domain::error::{Error, OrLog, Result};
use crate::domain::id::Commit;
use crate::domain::task::Spec;
use crate::domain::text::pluralize;
use crate::formats::connections;
use crate::git::{Repo, remote};
use crate::rules::pulls;
use crate::services::github::{self, Github};

/// An `Upstream` is a project's repository with the remote that its pull requests go to.
pub struct Upstream {
    pub repo: Repo,
    /// The remote's name, or its URL for a project that a fleet shares.
    pub remote: String,
}

impl Upstream {
    pub fn of(spec: &Spec, config: &Config) -> Result<Self> {
        let project = spec.project.as_ref().ok_or_else(|| Error::refused("it has no project"))?;
        let plugin: Github = connections::plugin(config, github::PLUGIN).keys().unwrap_or_default();
        let named = pulls::settings(spec, config).remote.map(|name| name.0);
        let remote = project.remote.clone().or(named).unwrap_or_else(|| plugin.remote().into());
        Ok(Self { repo: Repo::of(project)?, remote })
    }

    /// Returns the remote's URL as it is configured, and then as git's `insteadOf` rules make it.
    pub fn urls(&self) -> Result<[String; 2]> {
        let configured = self.repo.remote.clone().or(remote::url(&self.repo, &self.remote)?);
        let missing = || {
            let error = Error::invalid(format!("its project has no remote `{}`", self.remote));
            error.hint("add one, or name another in `pullRequests.remote`")
        };
        Ok([configured.ok_or_else(missing)?, remote::rewritten_url(&self.repo, &self.remote)?])
    }

    /// Fetches the branches whose names start with one of `prefixes`.
    pub fn fetch(&self, prefixes: &[&str]) -> Result<()> {
        remote::fetch(&self.repo, &self.remote, prefixes)
    }

    /// Returns the tip of a branch as it was last fetched.
    pub fn tip(&self, branch: &str) -> Result<Option<Commit>> {
        remote::tip(&self.repo, &self.remote, branch)
    }
}

/// Returns the freshly fetched tip of the remote's `branch`, if the task is to land through a pull
/// request. While the remote cannot be reached, that is the tip as it was last fetched.
pub fn start_of(spec: &Spec, branch: &str, config: &Config) -> Result<Option<Commit>> {
    if !pulls::is_wanted(spec, config) {
        return Ok(None);
    }
    let upstream = Upstream::of(spec, config)?;
    upstream.fetch(&[branch]).or_log("fetch the task's base");
    upstream.tip(branch)
}

/// Returns a warning if a task starts from a local branch that is behind its remote-tracking branch.
pub fn staleness(spec: &Spec, config: &Config) -> Option<String> {
    let base = spec.base.as_ref().filter(|base| base.commit.is_none())?;
    let branch = base.branch.as_deref().filter(|_| !pulls::is_wanted(spec, config))?;
    let repo = Repo::at(spec.root()?).ok()?;
    let behind = remote::commits_behind(&repo, branch).filter(|count| *count > 0)?;
    Some(format!(
        "{branch} is {} behind its remote branch, and the task starts from {branch}; pull first, or pass --merge pr",
        pluralize(behind, "commit")
    ))
}
