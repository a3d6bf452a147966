//! This module writes the shell script that starts a command inside a sandbox.
//!
//! Setting the variables in a script keeps them out of process arguments and container
//! descriptions. A wrapper around the script creates a marker file when the command ends, which
//! tells a failed command apart from a failed sandbox.

use std::ffi::OsStr;
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use super::backend::{PathMap, SandboxExec};
use super::environment::{self, Variables};
use super::services;
use super::step::StepFiles;
use crate::domain::error::{Error, IoContext, Result};
use crate::domain::gate_settings::commands::is_variable_name;

/// The environment variable that identifies a step's processes inside the sandbox.
pub const STEP_VARIABLE: &str = "NIGHTSMITH_STEP";

/// Returns the path of the file that the wrapper creates once the command has ended.
pub fn ended_marker(files: &StepFiles) -> PathBuf {
    files.shared().join("ended")
}

/// Returns the wrapper, which runs the script in the folder `shared` and then the shell code
/// `afterwards`.
///
/// The wrapper survives an interrupt, so that an agent has time to report its cost. If it is the
/// first process of a PID namespace, its exit kills all the others.
pub fn wrapper_argv(shared: String, afterwards: &str) -> [String; 4] {
    let script = format!(
        r#"trap : INT TERM; /bin/sh "$0/launch"; code=$?; true > "$0/ended"; {afterwards} exit $code"#
    );
    ["/bin/sh".into(), "-c".into(), script, shared]
}

/// Writes the script, which exports `variables`, deletes itself and runs the job.
pub fn write_script(
    exec: &SandboxExec,
    variables: &Variables,
    path_map: &PathMap,
    has_hosts_tools: bool,
) -> Result<()> {
    let SandboxExec { job, files, mark, .. } = exec;
    let word = |text: &OsStr| quoted(&path_map.to_guest(&text.to_string_lossy()));
    // Claude Code allows yolo mode as root only if `IS_SANDBOX` is set.
    let mut script = format!("export IS_SANDBOX=1 {STEP_VARIABLE}={}\n", quoted(mark)?);
    for (name, value) in variables.iter().filter(|(name, _)| is_variable_name(name)) {
        let guest_path = if name == "PATH" && !has_hosts_tools { r#":"$PATH""# } else { "" };
        _ = writeln!(script, "export {name}={}{guest_path}", word(value)?);
    }
    _ = write!(script, "rm -f \"$0\"\ncd {} || exit 126\nexec", word(job.dir.as_ref())?);
    for arg in services::write_script(job, files, false)? {
        _ = write!(script, " {}", word(arg.as_ref())?);
    }
    for (index, arg) in job.argv.iter().enumerate() {
        let is_shell = index == 0 && *arg == environment::shell();
        script += " ";
        script += &if is_shell { r#""$(command -v bash || echo sh)""#.into() } else { word(arg)? };
    }
    let path = files.shared().join("launch");
    fs::write(&path, script + "\n").cannot("write", &path)
}

/// Quotes `text` as one shell word.
pub fn quoted(text: &str) -> Result<String> {
    shlex::try_quote(text)
        .map(Into::into)
        .map_err(|cause| Error::failed(format!("cannot start a command: {cause}")))
}
