//! This module looks outside the code for the cause of a failed run: in the ports of the machine, and
//! in what a clean checkout lacks.

use std::path::PathBuf;

use super::diagnosis::{self, FailedBase};
use super::input::GateInput;
use super::port_retry;
use super::run::{CommandResult, CommandRun};
use crate::domain::error::{Error, OrLog};
use crate::git::{Repo, tree};
use crate::sandbox::{Sandbox, WorkDir, environment, ports};
use crate::workspace::config;

/// A regular expression for the ways in which code reads the variable `PORT`.
const READS_PORT: &str = r#"(env\.|["'${])PORT([^A-Za-z0-9_]|$)"#;

/// A `FailedRun` holds the circumstances of a run, by which a failure of it is examined.
pub struct FailedRun<'a> {
    pub run: &'a CommandRun<'a>,
    pub input: &'a GateInput,
    pub work_dir: &'a WorkDir,
    pub sandbox: &'a Sandbox,
    /// The set-up command, unless it is chosen from the lockfile.
    pub setup: Option<String>,
    /// The workspace's folder.
    pub workspace: PathBuf,
}

impl FailedRun<'_> {
    /// Returns true if the project may have taken its port from `PORT` in the run that gave `result`.
    pub fn reads_port(&self, result: &CommandResult) -> bool {
        let is_printed =
            |port: u16| result.output.streams().iter().any(|text| text.contains(&port.to_string()));
        ports::leased(self.work_dir).is_some_and(is_printed) || self.base_mentions(READS_PORT)
    }

    /// Returns the error that makes the task wait, if another program holds a port that the project's
    /// tests bind. A port that the base does not mention is the agent's own choice.
    pub fn port_holder(&self, result: &CommandResult) -> Option<Error> {
        let may_guess = self.run.iteration == 0 || result.is_setup_failure;
        let mut ports = port_retry::clashing_ports(result, may_guess).into_iter();
        let port = ports.find(|port| {
            let is_mentioned = || self.base_mentions(&format!("(^|[^0-9]){port}([^0-9]|$)"));
            ports::is_taken(*port) && (result.command.contains(&port.to_string()) || is_mentioned())
        })?;
        Some(Error::temporary(format!(
            "another program is using port {port}, which the tests need"
        )))
    }

    /// Returns `result` with its diagnosis, if the run asks for one and a difference explains it.
    pub fn diagnosed(&self, result: CommandResult) -> CommandResult {
        let has_run_tests = result.census.as_ref().is_some_and(|census| census.size() > 0);
        let is_accepted = result.is_green() || has_run_tests && self.input.checks.allows_failing();
        let place = self.work_dir.origin.as_ref().zip(self.run.commit);
        let Some((project, commit)) = place.filter(|_| self.run.is_diagnosed && !is_accepted)
        else {
            return result;
        };
        let base = FailedBase {
            result: &result,
            work_dir: self.work_dir,
            project,
            commit,
            validate: self.run.command,
            setup: self.setup.clone(),
            copy: &self.input.settings.copy,
            is_on_host: self.sandbox.settings().is_none(),
            pass_env: self.sandbox.pass_env(),
            withheld: environment::withheld(self.sandbox.pass_env()),
        };
        let diagnosis = diagnosis::explain(&base, &config::path_in(&self.workspace));
        CommandResult { diagnosis: diagnosis.ok_or_log("diagnose the base").flatten(), ..result }
    }

    fn base_mentions(&self, pattern: &str) -> bool {
        let search = |base| {
            let repo = Repo::at(self.work_dir.project_root())?;
            tree::mentions(&repo, base, pattern, &[":!*.md".into(), ":!*lock*".into()])
        };
        self.input.base().and_then(|base| search(base).ok_or_log("search the base")) == Some(true)
    }
}
