//! This module decides whether an agent may use a tool, from the task's mode and its lists of tools.
//!
//! The lists use Claude Code's names for tools, so that one setting serves every agent.

use std::path::{Component, PathBuf};

use agent_client_protocol_schema::v1::{ToolCallUpdateFields, ToolKind};
use serde::{Deserialize, Serialize};

use crate::agent::LaunchRequest;
use crate::domain::task::Mode;

/// The characters with which one shell command can start another.
const SHELL_OPERATORS: [char; 9] = [';', '&', '|', '\n', '`', '(', ')', '<', '>'];

/// `Permissions` says what an agent may do in one call.
#[derive(Default, Serialize, Deserialize)]
pub struct Permissions {
    /// The folder that the agent works in.
    pub folder: PathBuf,
    pub mode: Mode,
    pub only_reads: bool,
    /// The tools that the agent may use, separated by commas.
    pub allowed: String,
    pub disallowed: String,
}

impl Permissions {
    pub fn of(request: &LaunchRequest) -> Self {
        Self {
            folder: request.folder.into(),
            mode: request.mode,
            only_reads: request.only_reads,
            allowed: request.allowed_tools.into(),
            disallowed: request.disallowed_tools.unwrap_or_default().into(),
        }
    }

    pub fn allow(&self, call: &ToolCallUpdateFields) -> bool {
        let (kind, names) = (call.kind.unwrap_or_default(), tool_names(call));
        let command = command_of(call).unwrap_or_default();
        let parts = || command.split(SHELL_OPERATORS).map(str::trim).filter(|it| !it.is_empty());
        // A pattern that cannot be checked refuses the tool, and never allows it.
        let is_refused = patterns(&self.disallowed, &names).any(|pattern| {
            pattern.is_none_or(|it| command.is_empty() || parts().any(|part| matches(it, part)))
        });
        let is_listed = |part: &str| {
            patterns(&self.allowed, &names).flatten().any(|pattern| matches(pattern, part))
        };
        let is_allowed = patterns(&self.allowed, &names).any(|pattern| pattern.is_none())
            || !command.is_empty() && parts().all(is_listed);
        let mut paths = call.locations.iter().flatten().map(|it| &it.path);
        let has_paths = call.locations.as_ref().is_some_and(|it| !it.is_empty());
        let is_inside = paths.all(|path| {
            self.folder.join(path).starts_with(&self.folder)
                && path.components().all(|it| it != Component::ParentDir)
        });
        match kind {
            _ if is_refused => false,
            ToolKind::Read | ToolKind::Search | ToolKind::Think if is_inside => true,
            _ if self.only_reads => false,
            ToolKind::Edit | ToolKind::Delete | ToolKind::Move
                if self.mode == Mode::Autonomous && has_paths && is_inside =>
            {
                true
            }
            _ => self.mode == Mode::Yolo || is_allowed,
        }
    }
}

/// Returns the names under which a list of tools can mean this call. The first is shown to people.
pub fn tool_names(call: &ToolCallUpdateFields) -> Vec<&str> {
    let of_kind: &[_] = match call.kind.unwrap_or_default() {
        ToolKind::Read => &["Read"],
        ToolKind::Search => &["Grep", "Glob", "Read"],
        ToolKind::Edit | ToolKind::Delete | ToolKind::Move => &["Edit", "Write"],
        ToolKind::Execute => &["Bash"],
        ToolKind::Fetch => &["WebFetch", "WebSearch"],
        ToolKind::Think => &["Task"],
        _ => return call.name.iter().chain(&call.title).map(String::as_str).collect(),
    };
    of_kind.into()
}

/// Returns the shell command of a call that runs one.
pub fn command_of(call: &ToolCallUpdateFields) -> Option<&str> {
    call.raw_input.as_ref()?["command"].as_str()
}

/// Returns an item for each entry of `list` that has one of `names`. The item is the pattern in the
/// entry's brackets, as in `Bash(git diff:*)`, if it has one.
fn patterns<'a>(list: &'a str, names: &[&str]) -> impl Iterator<Item = Option<&'a str>> {
    list.split(',').filter_map(|entry| {
        let split = entry.trim().strip_suffix(')').and_then(|it| it.split_once('('));
        let (name, pattern) = split.map_or((entry.trim(), None), |(name, it)| (name, Some(it)));
        let pattern = pattern.filter(|it| *it != "*");
        names.iter().any(|it| it.eq_ignore_ascii_case(name)).then_some(pattern)
    })
}

fn matches(pattern: &str, command: &str) -> bool {
    match pattern.strip_suffix(":*").or(pattern.strip_suffix(" *")) {
        Some(start) => {
            command.strip_prefix(start).is_some_and(|it| it.is_empty() || it.starts_with(' '))
        }
        None => pattern.strip_suffix('*').map_or(command == pattern, |it| command.starts_with(it)),
    }
}
