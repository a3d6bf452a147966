//! This module starts a project's services for one step, and makes sure that they are stopped.
//!
//! The step's command runs under the script `services.sh`. The services' processes therefore belong
//! to the step: they run in its sandbox, and they end with it. If the script is interrupted before
//! it has run the `stop` commands, whoever cleans up after the step runs them from a record.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::launch::quoted;
use super::step::StepFiles;
use super::{Job, environment};
use crate::domain::error::{IoContext, OrLog, Result};
use crate::domain::gate_settings::commands::{Service, Services};
use crate::os::{child, files};

/// How long a service may take to become ready, or to stop after a crash.
const TIMEOUT: Duration = Duration::from_mins(2);

/// A `StopRecord` holds what is needed to stop the services of one step on the host.
#[derive(Serialize, Deserialize)]
pub(super) struct StopRecord {
    /// The value that identifies the step's processes. See `step::mark`.
    pub mark: String,
    pub dir: PathBuf,
    /// The names of the user's variables that the step got. Their values may be secret.
    pub passed: Vec<String>,
    /// The variables that hold the checkout's ports and its name.
    pub lease: Vec<(String, String)>,
    pub services: Services,
}

/// Writes the script under which `job` must run, and returns the arguments that go before the job's
/// own. There are none if the job has no services.
pub(super) fn write_script(job: &Job, files: &StepFiles, is_on_host: bool) -> Result<Vec<PathBuf>> {
    if job.services.0.is_empty() {
        return Ok(Vec::new());
    }
    let flag = |is_set| if is_set { "1" } else { "" };
    // An agent can work without its services, and may be able to repair them.
    let variables = format!(
        "is_optional={} is_committed={} is_on_host={} ready_seconds={}\n",
        flag(job.is_agent),
        flag(job.is_agent && job.work_dir.origin.is_some()),
        flag(is_on_host),
        TIMEOUT.as_secs()
    );
    let data =
        "export NIGHTSMITH_SERVICE_DIR=\"${0%/*}/data\"; mkdir \"$NIGHTSMITH_SERVICE_DIR\"\n";
    let script = variables + data + &definitions(job.services)? + include_str!("services.sh");
    let path = files.shared().join("services");
    fs::write(&path, script).cannot("write", &path)?;
    Ok(vec!["/bin/sh".into(), path])
}

/// Returns the service that failed in a step that has ended, if there is one.
pub(super) fn failed<'a>(services: &'a Services, files: &StepFiles) -> Option<&'a Service> {
    let marker = files::open_regular(&files.shared().join("failed")).ok()?;
    let number = std::io::read_to_string(marker).ok()?.trim().parse().ok()?;
    services.0.get_index(number).map(|(_, service)| service)
}

/// Returns shell code that exports the services' variables, and defines `start_all` and `stop_all`.
fn definitions(services: &Services) -> Result<String> {
    let mut lines = vec!["shell=$(command -v bash || echo sh)".to_owned()];
    for (name, value) in services.0.values().flat_map(|service| &service.env) {
        lines.push(format!("export {name}=\"{}\"", value.0.replace('"', "\\\"")));
    }
    lines.push("start_all() {".into());
    for (number, (name, Service { start, ready, .. })) in services.0.iter().enumerate() {
        let [name, start, ready] = [name, start, ready.as_deref().unwrap_or_default()].map(quoted);
        lines.push(format!("start {number} {} {} {} || return", name?, start?, ready?));
    }
    lines.push("}\nstop_all() { :".into());
    for stop in services.0.values().rev().filter_map(|service| service.stop.as_deref()) {
        lines.push(format!("\"$shell\" -c {}", quoted(stop)?));
    }
    Ok(lines.join("\n") + "\n}\n")
}

impl StopRecord {
    fn path(files: &StepFiles) -> PathBuf {
        files.dir.join("services.json")
    }

    pub fn save(&self, files: &StepFiles) -> Result<()> {
        let (path, json) = (Self::path(files), serde_json::to_vec(self).map_err(Into::into));
        json.and_then(|json| files::replace(&path, &json)).cannot("write", &path)
    }

    /// Runs the `stop` commands of a step whose processes have ended, unless the step has run them.
    /// Does nothing unless the step's mark starts with `mark`.
    pub fn stop_if_left(files: &StepFiles, mark: &str) {
        let path = Self::path(files);
        let record = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let Some(record) = record.filter(|it: &Self| it.mark.starts_with(mark)) else { return };
        if !files.shared().join("stopped").exists() {
            record.stop(files).or_log("stop a step's services");
        }
        files::discard(&path);
    }

    fn stop(self, files: &StepFiles) -> Result<()> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &(definitions(&self.services)? + "stop_all")]);
        command.env_clear().envs(environment::allowed(&self.passed)).envs(self.lease);
        command.env("NIGHTSMITH_SERVICE_DIR", files.shared().join("data"));
        // If the checkout has been deleted, a command that needs none of its files still works.
        command.current_dir(if self.dir.is_dir() { &self.dir } else { Path::new("/") });
        child::run(command, Vec::new(), TIMEOUT, &mut |_| false)
            .map(drop)
            .cannot("run in", &self.dir)
    }
}
