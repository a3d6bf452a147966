//! This module is the adapter for Claude Code.
//!
//! This file builds the command line. `stream` parses the output, `outcome` decides what the end of
//! a call means, `credentials` chooses the account, and `usage` reads how much of it is used.

pub(super) mod credentials;
mod outcome;
mod stream;
mod usage;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use serde_json::json;

use self::stream::ClaudeParser;
use super::report::CallReport;
use super::usage::UsageQuery;
use super::{
    Account, Adapter, AgentEvent, Capabilities, LaunchCommand, LaunchRequest, Login, Parser,
    ParserInput, Program,
};
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::money::MicroUsd;
use crate::domain::run::{Output, StepProgress};
use crate::domain::skill::Skill;
use crate::domain::task::Mode;
use crate::domain::time::MINUTE_MS;
use crate::os::{files, host};

const PROGRAM: &str = "claude";
const INSTALL_HINT: &str =
    "install it with `npm install -g @anthropic-ai/claude-code`, or set taskDefaults.agent";
/// The variables that configure Claude Code and are passed on to it. The list has no credentials,
/// and nothing that an enclosing Claude Code session sets.
const VARIABLES: &str = "
    CLAUDE_CONFIG_DIR ANTHROPIC_BASE_URL ANTHROPIC_DEFAULT_* API_TIMEOUT_MS IS_SANDBOX
    CLAUDE_CODE_MAX_RETRIES CLAUDE_CODE_MAX_OUTPUT_TOKENS BASH_DEFAULT_TIMEOUT_MS BASH_MAX_TIMEOUT_MS
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC DISABLE_AUTOUPDATER DISABLE_TELEMETRY DISABLE_ERROR_REPORTING";
const READING_TOOLS: &str = "Read,Grep,Glob";
/// The flags for a read-only call. They make Claude Code ignore the checkout's own settings, hooks
/// and instructions, which are part of the work under review.
const READ_ONLY_FLAGS: [&str; 3] =
    ["--permission-mode=default", "--setting-sources=user", "--strict-mcp-config"];

/// `Claude` is the adapter for Claude Code, which runs in print mode with JSON input and output.
pub struct Claude;

pub(super) const CAPABILITIES: Capabilities = Capabilities {
    name: "claude",
    program: Some(Program {
        name: PROGRAM,
        install_hint: INSTALL_HINT,
        login_hint: "run `claude /login`, or set ANTHROPIC_API_KEY",
        oldest_version: [0, 0],
    }),
    takes_model_and_mode: true,
    takes_answer_schema: true,
    default_model: "sonnet",
    model_tiers: &["haiku", "sonnet", "opus"],
    model_prefix: Some("claude"),
    instruction_files: &["CLAUDE.md", "AGENTS.md"],
    silence_ms: 15 * MINUTE_MS,
    key_variables: &credentials::KEY_VARIABLES,
    prints_events: true,
    speaks_acp: false,
    fragment_marks: &[r#"{"type":"stream_event""#],
    enforces_spend_cap: true,
    needs_prices: false,
    conversation_variable: Some("CLAUDE_CODE_SESSION_ID"),
};

impl Adapter for Claude {
    fn capabilities(&self) -> &'static Capabilities {
        &CAPABILITIES
    }

    fn launch(&self, request: &LaunchRequest) -> io::Result<LaunchCommand> {
        let folder = request.files.shared.join("skills");
        let skills = install_skills(request.skills, &folder, request.is_sandboxed)?;
        Ok(LaunchCommand {
            argv: argv(request).into_iter().chain(skills).collect(),
            variables: variables(),
        })
    }

    fn parser(&self, input: ParserInput) -> Box<dyn Parser> {
        Box::new(ClaudeParser::new(input.prices))
    }

    fn user_message(&self, text: &str) -> Option<String> {
        Some(json!({ "type": "user", "message": { "role": "user", "content": text } }).to_string())
    }

    fn usage_query(&self) -> Option<UsageQuery> {
        Some(usage::query())
    }

    fn interactive_command(&self, conversation: &str) -> Option<Vec<String>> {
        Some(vec![PROGRAM.into(), format!("--resume={conversation}")])
    }

    fn credentials(&self, config: &Config) -> Vec<(String, OsString)> {
        credentials::variables(config)
    }

    fn login(&self) -> Option<Login> {
        Some(credentials::login())
    }

    fn account(&self, config: &Config, project: Option<&Path>) -> Option<Account> {
        credentials::account(config, project)
    }

    fn check_mode_on_host(&self, mode: Mode) -> Result<()> {
        if mode == Mode::Yolo && host::is_root() && host::variable("IS_SANDBOX").is_none() {
            let error = Error::refused("Claude Code refuses yolo mode as root");
            return Err(error.hint("give it a sandbox, or run as another user"));
        }
        Ok(())
    }
}

impl Parser for ClaudeParser {
    fn parse(&mut self, line: &str) -> Vec<AgentEvent> {
        self.parse_line(line)
    }

    fn report(self: Box<Self>, output: &Output<String>) -> CallReport {
        outcome::report(*self, output)
    }

    fn progress(&self) -> StepProgress {
        outcome::progress(self)
    }

    fn cost(&mut self) -> Option<MicroUsd> {
        Some(self.cost_so_far().0)
    }

    fn is_billed(&self) -> bool {
        self.shows_billing()
    }
}

fn variables() -> Vec<(String, OsString)> {
    let mut variables = host::select_variables(VARIABLES.split_ascii_whitespace());
    // A background command would keep the process alive for ten minutes after its answer.
    variables.push(("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS".into(), "1".into()));
    variables
}

/// Returns the command line. Each value is joined to its flag with `=`, so that it cannot be
/// mistaken for a flag or consumed by another one.
fn argv(call: &LaunchRequest) -> Vec<OsString> {
    let always = [
        PROGRAM,
        "--print",
        "--input-format=stream-json",
        "--output-format=stream-json",
        "--verbose",
        "--include-partial-messages",
    ];
    let only_tools = call.only_reads.then_some(READING_TOOLS);
    let permissions: &[_] = match call.mode {
        _ if only_tools.is_some() => &READ_ONLY_FLAGS,
        Mode::Supervised => &["--permission-mode=default"],
        Mode::Autonomous => &["--permission-mode=acceptEdits"],
        Mode::Yolo => &["--dangerously-skip-permissions"],
    };
    let spend_cap = call.spend_cap.map(|cap| cap.usd().to_string());
    let valued = [
        ("model", Some(call.model)),
        ("tools", only_tools),
        // Claude Code needs no permission to read inside its working folder.
        ("allowedTools", Some(call.allowed_tools).filter(|_| only_tools.is_none())),
        ("disallowedTools", call.disallowed_tools),
        ("resume", call.resume),
        ("json-schema", call.answer_schema),
        ("max-budget-usd", spend_cap.as_deref()),
    ];
    let valued = valued.into_iter().filter_map(|(flag, value)| {
        value.filter(|value| !value.is_empty()).map(|value| format!("--{flag}={value}").into())
    });
    always.iter().chain(permissions).map(Into::into).chain(valued).collect()
}

/// Puts `skills` under `dir`, and returns the flag that makes Claude Code find them. Claude Code
/// may write to any folder that this flag names, so the skills get a folder of their own.
fn install_skills(
    skills: &BTreeMap<String, Skill>,
    dir: &Path,
    is_sandboxed: bool,
) -> io::Result<Option<OsString>> {
    let folder = dir.join(".claude/skills");
    fs::create_dir_all(&folder)?;
    for (destination, skill) in skills.iter().map(|(name, skill)| (folder.join(name), skill)) {
        match skill {
            Skill::Bundled(text) => fs::create_dir(&destination)
                .and_then(|()| fs::write(destination.join("SKILL.md"), text)),
            // A symbolic link would point outside the sandbox.
            Skill::File(file) if is_sandboxed => {
                files::copy_files(file.parent().unwrap_or(file), &destination)
            }
            Skill::File(file) => symlink(file.parent().unwrap_or(file), destination),
        }?;
    }
    Ok((!skills.is_empty()).then(|| ["--add-dir=".as_ref(), dir.as_os_str()].into_iter().collect()))
}

#[cfg(test)]
mod tests;
