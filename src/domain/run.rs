//! This module defines the parts of a run: its settings, its steps, and the ways in which they end.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::breaker::Breaker;
use super::error::Result;
use super::gate_settings::GateSettings;
use super::load::{Load, ReadText};
use super::merge::MergeMode;
use super::sandbox::SandboxSettings;
use super::task::{FailureClass, Mode, Verdict};
use super::text::{Text, pluralize};
use compact_str::CompactString;

/// The placeholder for a checkout's root in stored feedback, which may be read in another worktree.
pub const WORKTREE_PLACEHOLDER: &str = "<worktree>";

/// A `Purpose` says what a run is for. The agent is given it as its role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    Build,
    /// The gate checks a commit from a manual claim, and no agent is called.
    Gate,
    /// A second agent looks for faults in the work, and changes nothing.
    Review,
    /// An agent breaks a goal into parts, and changes nothing.
    Plan,
    /// An agent fixes finished work so that it merges and passes on the current target.
    Repair,
}

impl Purpose {
    pub fn is_read_only(self) -> bool {
        matches!(self, Self::Review | Self::Plan)
    }
}

/// A `Protocol` names the adapter through which an agent is called. It is the name of a built-in
/// agent, `acp` or `command`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Protocol(#[schemars(with = "String")] pub CompactString);

impl Protocol {
    /// The protocol of every agent that is given as a shell command.
    pub const COMMAND: Self = Self(CompactString::const_new("command"));

    /// The name of the protocol of every other agent that speaks the Agent Client Protocol.
    pub const ACP_NAME: &'static str = "acp";

    /// Returns `COMMAND` if the agent has a command, and otherwise the built-in protocol `name`.
    pub fn of(name: &str, command: Option<&Text>) -> Self {
        command.map_or_else(|| Self(name.into()), |_| Self::COMMAND)
    }
}

/// `Settings` holds the settings that one run used. The task's own settings override the engine's
/// flags, which override the config.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    pub agent: String,
    /// The agent's shell command. Absent for a built-in agent.
    pub agent_command: Option<Text>,
    /// The protocol that the agent's command speaks. Absent if it only reads a prompt.
    pub command_protocol: Option<Protocol>,
    /// The model of the first iteration.
    pub model: String,
    /// True if each failed iteration is followed by one with a stronger model.
    #[serde(default)]
    pub escalates: bool,
    pub mode: Mode,
    /// The tools that the agent may use, separated by commas.
    pub allowed_tools: Text,
    pub max_iterations: u32,
    pub cooldown_ms: u64,
    pub timers: Timers,
    /// True if the base is validated before the first iteration.
    pub baseline: bool,
    /// The set-up command. Absent if it is chosen from the lockfile, and empty for no set-up.
    pub setup: Option<Text>,
    pub copy: Vec<String>,
    pub checks: Option<Box<GateSettings>>,
    #[serde(default)]
    pub breaker: Breaker,
    pub merge: Option<MergeMode>,
    /// The sandbox. Absent if commands ran on the host.
    pub sandbox: Option<Box<SandboxSettings>>,
    /// The agent that reviews the work. Absent unless the setting `reviewer` names one.
    pub reviewer: Option<Box<ReviewerAgent>>,
}

/// A `ReviewerAgent` holds the settings in which a reviewer's calls differ from the others of its
/// run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReviewerAgent {
    pub agent: String,
    /// The agent's shell command. Absent for a built-in agent.
    pub agent_command: Option<Text>,
    /// The protocol that the agent's command speaks. Absent if it only reads a prompt.
    pub command_protocol: Option<Protocol>,
    pub model: String,
    pub silence_ms: u64,
}

impl Settings {
    /// Returns the texts that may be moved to blobs.
    pub fn texts_mut(&mut self) -> Vec<&mut Text> {
        let checks = self.checks.iter_mut().flat_map(|checks| checks.texts_mut());
        let of_reviewer = self.reviewer.iter_mut().flat_map(|it| &mut it.agent_command);
        let commands = self.agent_command.iter_mut().chain(&mut self.setup).chain(of_reviewer);
        commands.chain([&mut self.allowed_tools]).chain(checks).collect()
    }

    pub fn protocol(&self) -> Protocol {
        let usual = || Protocol::of(&self.agent, self.agent_command.as_ref());
        self.command_protocol.clone().unwrap_or_else(usual)
    }

    /// Returns the settings for the reviewer's calls.
    pub fn for_reviewer(&self) -> Self {
        let Some(reviewer) = self.reviewer.clone() else { return self.clone() };
        let ReviewerAgent { agent, agent_command, command_protocol, model, silence_ms } = *reviewer;
        let timers = Timers { silence_ms, ..self.timers };
        Self { agent, agent_command, command_protocol, model, timers, ..self.clone() }
    }
}

/// `Timers` holds a run's time limits. Zero turns a limit off. Time that the machine spends asleep
/// does not count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[expect(clippy::struct_field_names, reason = "the log names its units")]
pub struct Timers {
    pub agent_ms: u64,
    /// The time limit for one validation or set-up.
    pub validation_ms: u64,
    pub silence_ms: u64,
    /// How long an agent may keep running after it has given its result.
    pub linger_ms: u64,
}

/// A `StepKind` says what a step runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepKind {
    Setup,
    Agent,
    Validation,
    Holdout,
    Reviewer,
    Planner,
}

impl StepKind {
    /// Returns whether the step calls an agent, and so costs money.
    pub fn is_agent(self) -> bool {
        matches!(self, Self::Agent | Self::Reviewer | Self::Planner)
    }
}

/// A `ProcessId` identifies a process, and tells it apart from a later one with the same PID.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ProcessId {
    pub boot: String,
    pub pid: u32,
    /// The process's start time, in the operating system's own format.
    pub started: String,
}

/// A `Step` is one command of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// The step's id, which is unique in the store. While the step runs, its output is in
    /// `runs/<step>/`.
    #[serde(rename = "step")]
    pub id: String,
    pub kind: StepKind,
    /// The process under which the command and all its descendants run.
    pub process: ProcessId,
    /// The container or virtual machine in which the command runs.
    pub guest: Option<String>,
}

/// An `ExitReason` says how a step's command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExitReason {
    Exited(i32),
    Signaled(i32),
    TimedOut,
    /// The command printed nothing for too long.
    Silent,
    /// The command was told to stop, or its runner died.
    Stopped,
}

impl ExitReason {
    pub fn is_success(self) -> bool {
        self == Self::Exited(0)
    }

    /// Returns whether the command ended by itself. A command that was killed or timed out has
    /// neither passed nor failed.
    pub fn ran_to_completion(self) -> bool {
        // 124 is the exit code of `timeout`. Signal 25, `SIGXFSZ`, ends a command that prints too
        // much.
        let is_cut_off = matches!(
            self,
            Self::TimedOut | Self::Silent | Self::Stopped | Self::Exited(124) | Self::Signaled(25)
        );
        !is_cut_off && !self.was_killed()
    }

    /// Returns whether the command ended by itself and failed.
    pub fn is_failure(self) -> bool {
        self.ran_to_completion() && !self.is_success()
    }

    /// Returns whether the command was killed from outside, by `SIGHUP`, `SIGINT`, `SIGKILL` or
    /// `SIGTERM`. A shell reports such a signal as 128 plus its number. A crash such as `SIGSEGV`
    /// does not count, because the code under test causes it.
    pub fn was_killed(self) -> bool {
        matches!(self, Self::Signaled(1 | 2 | 9 | 15) | Self::Exited(129 | 130 | 137 | 143))
    }

    pub fn code(self) -> Option<i32> {
        if let Self::Exited(code) = self { Some(code) } else { None }
    }

    /// Returns whether the exit code is the shell's code for a missing or non-executable command.
    pub fn is_not_found(self) -> bool {
        matches!(self, Self::Exited(126 | 127))
    }
}

impl fmt::Display for ExitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exited with code {code}"),
            Self::Signaled(signal) => write!(f, "was killed by signal {signal}"),
            Self::TimedOut => f.write_str("ran out of time"),
            Self::Silent => f.write_str("was silent for too long"),
            Self::Stopped => f.write_str("was stopped"),
        }
    }
}

/// An `Output` is how a step ended and what it printed. `T` is `Text` in the log, and `String` in
/// memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Output<T = Text> {
    pub ending: ExitReason,
    /// How long the step ran. Absent if the runner died before it could measure that.
    pub duration_ms: Option<u64>,
    pub stdout: T,
    pub stderr: T,
}

impl Output<String> {
    /// Returns standard output and standard error, in that order.
    pub fn streams(&self) -> [&str; 2] {
        [&self.stdout, &self.stderr]
    }

    /// Returns the output with `edit` applied to each stream.
    pub fn map<T>(self, mut edit: impl FnMut(String) -> T) -> Output<T> {
        let Self { ending, duration_ms, stdout, stderr } = self;
        Output { ending, duration_ms, stdout: edit(stdout), stderr: edit(stderr) }
    }

    /// Converts the output to the form that the log stores.
    pub fn stored(&self) -> Output {
        self.clone().map(Text::from)
    }
}

impl Load for Output {
    type Loaded = Output<String>;

    fn load(&self, read: ReadText) -> Result<Output<String>> {
        let Self { ending, duration_ms, .. } = *self;
        Ok(Output { ending, duration_ms, stdout: read(&self.stdout)?, stderr: read(&self.stderr)? })
    }
}

/// A `StepProgress` is the state of a running step, judged from its output so far.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepProgress {
    Working,
    /// The step has given its result, and should exit.
    Answered,
    /// The step cannot succeed, as after a rejected API key, so waiting longer is useless.
    Hopeless,
}

/// A `CallOutcome` says how an agent call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CallOutcome {
    Completed,
    /// The call failed, but another iteration may succeed.
    Failed,
    TimedOut,
    /// The call failed in a way that no later iteration of this task can fix.
    Rejected,
    /// No task can use this agent until a person acts. The iteration does not count.
    Unavailable,
    /// The call was stopped from outside. The iteration does not count.
    Interrupted,
    /// The agent hit a rate limit, or its API was down. The iteration does not count.
    Limited,
    /// The call spent all that was reserved for it. The iteration does not count.
    Capped,
}

impl CallOutcome {
    /// Returns whether the call counts towards the task's limit on iterations.
    pub fn counts_as_iteration(self) -> bool {
        self != Self::Unavailable && !self.is_cut_short()
    }

    /// Returns whether the call was stopped before it finished, and should be made again.
    pub fn is_cut_short(self) -> bool {
        matches!(self, Self::Interrupted | Self::Limited | Self::Capped)
    }
}

/// A `ConversationStart` says what an agent remembers when an iteration starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ConversationStart {
    /// The agent remembers nothing.
    #[default]
    New,
    /// The agent remembers nothing, because its last conversation failed twice in the same way.
    Restarted,
    /// The agent continues a conversation after its last answer.
    Resumed,
    /// The agent continues a conversation that was cut short.
    Interrupted,
}

impl ConversationStart {
    pub fn is_resumed(self) -> bool {
        matches!(self, Self::Resumed | Self::Interrupted)
    }
}

/// A `FeedbackOrigin` says what has sent a task back to its agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum FeedbackOrigin {
    #[default]
    Gate,
    Merge,
    PullRequest,
}

/// A `Ruling` is the decision that ends an iteration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "ruling", rename_all = "snake_case")]
pub enum Ruling {
    Pass {
        verdict: Verdict,
    },
    Retry {
        class: FailureClass,
        reason: Text,
        feedback: Text,
    },
    NeedsPerson {
        reason: Text,
    },
    /// The agent could not do its work, so the iteration does not count and is run again.
    Void,
}

/// A `DiffSize` counts the files and lines that a diff changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DiffSize {
    pub files: u64,
    pub insertions: u64,
    pub deletions: u64,
}

impl fmt::Display for DiffSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.files == 0 {
            return f.write_str("no changes");
        }
        write!(f, "{}, +{} -{}", pluralize(self.files, "file"), self.insertions, self.deletions)
    }
}

/// `KeptFiles` says where the uncommitted files from a task's removed worktrees were moved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KeptFiles {
    pub folder: PathBuf,
    /// The names of the first few files that look hand-written. Absent if all look like build
    /// output.
    pub names: Option<String>,
}

impl KeptFiles {
    /// Returns a message for whoever reviews the task, if any of the files looks hand-written.
    pub fn notice(&self) -> Option<String> {
        let (names, folder) = (self.names.as_ref()?, self.folder.display());
        Some(format!(
            "The branch lacks files that git ignores: {names}. They are kept in {folder}."
        ))
    }
}

/// An `AfterStop` says what happens to a task once its runner has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AfterStop {
    Queue,
    Cancel,
}
