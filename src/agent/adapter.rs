//! This module defines the `Adapter` and `Parser` traits, and the types that they take and return.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::account::{Account, Login};
use super::event::AgentEvent;
use super::prices::Prices;
use super::report::CallReport;
use super::usage::UsageQuery;
use crate::domain::config::Config;
use crate::domain::error::Result;
use crate::domain::money::MicroUsd;
use crate::domain::run::{Output, StepProgress};
use crate::domain::skill::Skill;
use crate::domain::task::Mode;
use crate::os::host;

/// An `Adapter` holds everything that differs between one kind of agent and another.
pub trait Adapter: Sync {
    fn capabilities(&self) -> &'static Capabilities;

    /// Returns the command that makes one call. It may write files under `request.files.shared`.
    ///
    /// The command gets the prompt on its standard input, unless `first_line` returns a line. It
    /// must follow the request's `model`, `mode` and `only_reads` as far as the agent can, because
    /// Nightsmith reports them to the user as the settings of the call.
    fn launch(&self, request: &LaunchRequest) -> io::Result<LaunchCommand>;

    /// Returns a parser for the standard output of one call.
    fn parser(&self, input: ParserInput) -> Box<dyn Parser>;

    /// Wraps `text` as one line of input. Returns `None` if the agent cannot receive messages while
    /// it works.
    fn user_message(&self, _text: &str) -> Option<String> {
        None
    }

    /// Returns the first line of input of an agent that goes on reading while it works. `Parser::replies`
    /// gives any later ones.
    fn first_line(&self, prompt: &str) -> Option<String> {
        self.user_message(prompt)
    }

    /// Returns the command that tells how much of the user's subscription is used, if there is one.
    fn usage_query(&self) -> Option<UsageQuery> {
        None
    }

    /// Returns the command with which a person continues `conversation` in a terminal, working in the
    /// current folder. Returns `None` if the agent has no such command.
    fn interactive_command(&self, _conversation: &str) -> Option<Vec<String>> {
        None
    }

    /// Returns the credential variables that the agent gets in addition to `engine.passEnv`.
    fn credentials(&self, _config: &Config) -> Vec<(String, OsString)> {
        host::select_variables(self.capabilities().key_variables.iter().copied())
    }

    /// Returns the files that the agent needs from the user's home when it runs in a sandbox.
    fn login(&self) -> Option<Login> {
        None
    }

    /// Returns the account that pays for a call in the folder `project`, as far as that is known
    /// before the call.
    fn account(&self, _config: &Config, _project: Option<&Path>) -> Option<Account> {
        let mut names = self.capabilities().key_variables.iter();
        let name = names.find(|name| host::variable(name).is_some())?;
        Some(Account::billed(format!("the API key in {name}")))
    }

    /// Fails if the agent would refuse to run in this mode with no sandbox.
    fn check_mode_on_host(&self, _mode: Mode) -> Result<()> {
        Ok(())
    }
}

/// `Capabilities` are the facts about an agent that the rest of Nightsmith acts on.
pub struct Capabilities {
    /// The name that `--agent` takes, which the log records as the call's protocol.
    pub name: &'static str,
    /// The agent's program, or `None` for an agent that the user gives as a shell command.
    pub program: Option<Program>,
    /// The variables that may hold the agent's API key. Their values are masked in new tasks, and by
    /// default they are passed to the agent.
    pub key_variables: &'static [&'static str],
    /// True if Nightsmith sets the agent's model and permission mode.
    pub takes_model_and_mode: bool,
    /// True if the agent can be made to answer in a given JSON schema, as a reviewer must. Any other
    /// agent is asked to write its answer to a file.
    pub takes_answer_schema: bool,
    /// The model of a task that names none.
    pub default_model: &'static str,
    /// The models that `model: auto` chooses from, weakest first. It may be empty.
    pub model_tiers: &'static [&'static str],
    /// The prefix of the full names of the agent's models, if the agent accepts no others.
    pub model_prefix: Option<&'static str>,
    /// The project files that the agent reads by itself, which the prompt therefore leaves out.
    pub instruction_files: &'static [&'static str],
    /// How long the agent may print nothing before it is considered hung. Zero means no limit.
    pub silence_ms: u64,
    /// True if the output is a stream of events, from which the parser can tell the call's
    /// progress.
    pub prints_events: bool,
    /// True if the agent speaks the Agent Client Protocol.
    pub speaks_acp: bool,
    /// Pieces of JSON that occur only in the output lines that stream a message token by token.
    /// Transcripts omit those lines.
    pub fragment_marks: &'static [&'static str],
    /// True if the agent stops by itself at `LaunchRequest::spend_cap`. Otherwise Nightsmith stops
    /// it, which needs `prints_events` and a `Parser::cost` that is known while the call runs.
    pub enforces_spend_cap: bool,
    /// True if a call's cost is known only when the config has `prices`.
    pub needs_prices: bool,
    /// The variable in which the agent gives its conversation's id to the commands that it runs.
    pub conversation_variable: Option<&'static str>,
}

impl Capabilities {
    /// The capabilities of a program that only reads a prompt and prints an answer.
    pub const PLAIN: Self = Self {
        name: "",
        program: None,
        key_variables: &[],
        takes_model_and_mode: false,
        takes_answer_schema: false,
        default_model: Self::AGENT_DEFAULT_MODEL,
        model_tiers: &[],
        model_prefix: None,
        instruction_files: &[],
        silence_ms: 0,
        prints_events: false,
        speaks_acp: false,
        fragment_marks: &[],
        enforces_spend_cap: false,
        needs_prices: false,
        conversation_variable: None,
    };

    /// The model name that leaves the choice of model to the agent.
    pub const AGENT_DEFAULT_MODEL: &'static str = "default";

    /// Returns true if `model` is known to be one of this agent's models.
    pub fn owns_model(&self, model: &str) -> bool {
        self.model_tiers.contains(&model)
            || self.model_prefix.is_some_and(|it| model.starts_with(it))
    }
}

/// A `Program` describes the executable of a built-in agent.
#[derive(Clone, Copy)]
pub struct Program {
    /// The file name to look for on the `PATH`.
    pub name: &'static str,
    pub install_hint: &'static str,
    pub login_hint: &'static str,
    /// The oldest major and minor version that `doctor` accepts in the output of `--version`.
    /// `[0, 0]` accepts any.
    pub oldest_version: [u32; 2],
}

/// `CallFiles` are the paths that an adapter may use for one call.
#[derive(Default)]
pub struct CallFiles {
    /// The file that holds the prompt.
    pub prompt: PathBuf,
    /// A folder that the agent can read and write, in a sandbox too.
    pub shared: PathBuf,
    /// A folder that the agent does not use, and cannot reach from a sandbox.
    pub private: PathBuf,
    /// In a sandbox, a link to the agent's own copy of its `Login` folder.
    pub sandbox_home: PathBuf,
}

impl CallFiles {
    /// Returns the file that `NIGHTSMITH_REPORT` names, in which a command may report its cost.
    pub fn report(&self) -> PathBuf {
        self.shared.join("report.json")
    }
}

/// A `LaunchRequest` says what one call of an agent must do.
pub struct LaunchRequest<'a> {
    /// The shell command of an agent that is not built in.
    pub command: Option<&'a str>,
    /// The folder that the agent works in.
    pub folder: &'a Path,
    pub model: &'a str,
    pub mode: Mode,
    /// True for a reviewer or a planner, which must change nothing.
    pub only_reads: bool,
    pub is_sandboxed: bool,
    /// The tools that the agent may use, separated by commas.
    pub allowed_tools: &'a str,
    pub disallowed_tools: Option<&'a str>,
    /// The skills that the agent may load when it needs them, by name.
    pub skills: &'a BTreeMap<String, Skill>,
    /// The id of the conversation to resume.
    pub resume: Option<&'a str>,
    /// What that conversation has cost so far, for an agent that reports only a running total.
    pub earlier_cost: MicroUsd,
    /// A JSON Schema that the answer must meet. A reviewer's or a planner's prompt also contains it.
    pub answer_schema: Option<&'a str>,
    pub spend_cap: Option<MicroUsd>,
    pub files: &'a CallFiles,
}

/// A `LaunchCommand` is the command that makes one call.
pub struct LaunchCommand {
    pub argv: Vec<OsString>,
    /// The variables that the command gets in addition to the usual ones and its credentials.
    pub variables: Vec<(String, OsString)>,
}

/// A `ParserInput` is what a parser may need besides the output itself.
#[derive(Default)]
pub struct ParserInput {
    pub prices: Prices,
    /// The model that was asked for.
    pub model: String,
    pub files: CallFiles,
}

/// A `Parser` reads the standard output of one call, line by line.
pub trait Parser {
    /// Parses one line, and returns the events in it.
    fn parse(&mut self, line: &str) -> Vec<AgentEvent>;

    /// Returns the result of the call. Call this after the agent has exited and every line is
    /// parsed.
    ///
    /// The outcome decides what happens next. If the output holds a final answer, go by that, since
    /// an agent may be stopped after it has answered. Otherwise ask `outcome_if_stopped` first.
    /// Report `Unavailable` for a missing or refused key, and `Limited` for a rate limit or an
    /// outage (see `rate_limit`): both make the task wait, while `Failed` uses up an iteration.
    fn report(self: Box<Self>, output: &Output<String>) -> CallReport;

    /// Returns the state of the call, judging by the lines so far.
    fn progress(&self) -> StepProgress {
        StepProgress::Working
    }

    /// Returns the cost of the call so far, if that can be known while it runs.
    fn cost(&mut self) -> Option<MicroUsd> {
        None
    }

    /// Takes the lines that must be sent to the agent in answer to its output so far.
    fn replies(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// Returns the line that asks the agent to stop at this point, if it takes such a request.
    fn cancel_line(&self) -> Option<String> {
        None
    }

    /// Takes a line for the transcript that holds the message whose fragments the last line ended. Only
    /// an agent that never repeats its fragments as a whole needs this.
    fn whole_message(&mut self) -> Option<String> {
        None
    }

    /// Returns true if the output shows that the call is billed by the token, whatever login the
    /// user has.
    fn is_billed(&self) -> bool {
        false
    }
}
