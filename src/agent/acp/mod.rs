//! This module is the adapter for agents that speak version 1 of the Agent Client Protocol (ACP).
//!
//! This file builds the command line. `known` lists the agents that are known by name, `session`
//! holds the conversation with one of them, `permissions` answers its requests to use a tool, and
//! `outcome` decides what the end of a call means.
//!
//! The session does no input or output itself. It is given the agent's lines and returns its own, so
//! the same code follows a live call and recovers one from its files after a crash.

pub(super) mod known;
mod outcome;
mod permissions;
mod rpc;
mod session;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use serde::{Deserialize, Serialize};

use self::permissions::Permissions;
use self::session::Session;
use super::account::{is_passed, read_json};
use super::{
    Account, Adapter, CallFiles, Capabilities, LaunchCommand, LaunchRequest, Login, LoginFile,
    Parser, ParserInput,
};
use crate::domain::config::Config;
use crate::domain::money::MicroUsd;
use crate::os::host;

const ANSWER_REQUEST: &str =
    "End with a message that holds only one JSON object, which must meet this JSON Schema:";

/// An `AcpAgent` describes one program that speaks the protocol.
pub struct AcpAgent {
    capabilities: Capabilities,
    /// The arguments that make the program speak the protocol, and ask before it acts.
    args: &'static [&'static str],
    /// True if the model is named with `--model`, and not through the protocol.
    has_model_flag: bool,
    /// The flag with which a person resumes a conversation in a terminal.
    resume_flag: Option<&'static str>,
    /// The user's variables that configure the program. The list has no credentials.
    passed_variables: &'static [&'static str],
    /// Returns the variables that Nightsmith sets for a call.
    own_variables: fn(&LaunchRequest) -> Vec<(String, OsString)>,
    home: Option<Home>,
    /// True if the program sends its own notices and errors as if they were the model's words.
    speaks_notices: bool,
    /// The script that moves the session `$0` to the current folder. An agent needs one if it would
    /// otherwise go on in the session's first folder, since each run has a new worktree.
    move_session: Option<&'static str>,
}

/// The exit code of a command whose session could not be moved.
const SESSION_NOT_MOVED: i32 = 86;

/// A `Home` is the folder in which an agent keeps its login and its conversations.
struct Home {
    /// The variable that moves the folder.
    variable: &'static str,
    /// The variable's default, relative to the user's home.
    default: &'static str,
    /// The agent's folder inside the one that the variable names. It may be empty.
    subfolder: &'static str,
    /// The file that exists once the user has logged in.
    login: &'static str,
    /// The keys of `login` that the agent may renew.
    renewable: &'static [&'static str],
    settings: &'static [&'static str],
}

impl Home {
    fn file(&self, name: &str) -> PathBuf {
        let default = || env::home_dir().unwrap_or_default().join(self.default);
        let folder = host::variable(self.variable).map_or_else(default, Into::into);
        folder.join(self.subfolder).join(name)
    }
}

/// A `Call` is what a session must know about its call. It is kept where the agent cannot change it.
#[derive(Default, Serialize, Deserialize)]
struct Call {
    prompt: String,
    /// The model to ask for through the protocol.
    model: Option<String>,
    resume: Option<String>,
    /// What the conversation that is resumed has cost so far.
    earlier_cost: MicroUsd,
    permissions: Permissions,
}

fn call_file(files: &CallFiles) -> PathBuf {
    files.private.join("acp.json")
}

impl AcpAgent {
    /// Returns a command that runs `argv`, after it has moved any `session` to the current folder.
    fn resuming(&self, session: Option<&str>, argv: Vec<String>) -> Vec<String> {
        let Some((script, session)) = self.move_session.zip(session) else { return argv };
        let script =
            format!(r#"({script}) < /dev/null >&2 || exit {SESSION_NOT_MOVED}; exec "$@""#);
        ["sh".into(), "-c".into(), script, session.into()].into_iter().chain(argv).collect()
    }

    fn has_login(&self) -> bool {
        self.home.as_ref().is_some_and(|home| home.file(home.login).is_file())
    }
}

impl Adapter for &'static AcpAgent {
    fn capabilities(&self) -> &'static Capabilities {
        &self.capabilities
    }

    fn launch(&self, request: &LaunchRequest) -> io::Result<LaunchCommand> {
        let mut model = Some(request.model).filter(|it| *it != Capabilities::AGENT_DEFAULT_MODEL);
        let argv: Vec<String> = match (request.command, self.capabilities.program) {
            (Some(command), _) => vec!["sh".into(), "-c".into(), command.into()],
            (None, Some(program)) => {
                let flag = model.take_if(|_| self.has_model_flag).map(|it| format!("--model={it}"));
                [program.name].iter().chain(self.args).map(|it| (*it).into()).chain(flag).collect()
            }
            (None, None) => return Err(io::Error::other("the agent has no command")),
        };
        let mut prompt = fs::read_to_string(&request.files.prompt)?;
        // The prompt of a reviewer or a planner has its schema already.
        if let Some(schema) = request.answer_schema.filter(|_| !request.only_reads) {
            prompt = format!("{prompt}\n\n{ANSWER_REQUEST}\n{schema}");
        }
        let call = Call {
            prompt,
            model: model.map(Into::into),
            resume: request.resume.map(Into::into),
            earlier_cost: request.earlier_cost,
            permissions: Permissions::of(request),
        };
        fs::write(call_file(request.files), serde_json::to_vec(&call)?)?;
        let mut variables = host::select_variables(self.passed_variables.iter().copied());
        variables.extend((self.own_variables)(request));
        let argv = self.resuming(request.resume, argv);
        Ok(LaunchCommand { argv: argv.into_iter().map(Into::into).collect(), variables })
    }

    fn parser(&self, input: ParserInput) -> Box<dyn Parser> {
        let has_files = input.files.private.is_dir();
        let call = has_files.then(|| Call::deserialize(read_json(&call_file(&input.files))).ok());
        Box::new(Session::new(self, call.flatten()))
    }

    fn first_line(&self, _prompt: &str) -> Option<String> {
        Some(session::initialize())
    }

    fn interactive_command(&self, conversation: &str) -> Option<Vec<String>> {
        let (program, flag) = self.capabilities.program.zip(self.resume_flag)?;
        let argv = vec![program.name.into(), format!("{flag}={conversation}")];
        Some(self.resuming(Some(conversation), argv))
    }

    /// Passes no key to an agent that has a login, since the key would move its work onto another bill.
    fn credentials(&self, _: &Config) -> Vec<(String, OsString)> {
        let names = if self.has_login() { &[] } else { self.capabilities.key_variables };
        host::select_variables(names.iter().copied())
    }

    fn login(&self) -> Option<Login> {
        let home = self.home.as_ref()?;
        let file = |name, renewable| LoginFile { path: home.file(name), keys: &[], renewable };
        let settings = home.settings.iter().map(|name| file(name, &[]));
        let files = settings.chain([file(home.login, home.renewable)]).collect();
        Some(Login { variable: home.variable, subfolder: home.subfolder, files })
    }

    /// The protocol does not say whether a login is a subscription, so every call counts as billed.
    fn account(&self, config: &Config, _: Option<&Path>) -> Option<Account> {
        let is_given = |name: &&&str| {
            host::variable(name).is_some() && (!self.has_login() || is_passed(name, config))
        };
        let key = self.capabilities.key_variables.iter().find(is_given);
        let login = || self.has_login().then(|| format!("your {} login", self.capabilities.name));
        key.map(|name| format!("the API key in {name}")).or_else(login).map(Account::billed)
    }
}
