//! This module defines a task as it was submitted, and the enums that classify tasks.

use super::attempts::AttemptAgent;
use super::time::Time;
use crate::domain::gate_settings::GateSettings;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::breaker::{Breaker, BreakerRule};
use super::card::{Due, Estimate};
use super::id::{Commit, TaskId};
use super::merge::MergeMode;
use super::money::MicroUsd;
use super::plan::Level;
use super::sandbox::SandboxOptions;
use super::skill;
use super::text::Text;

/// A `Kind` says who may pick a task. A task with no kind is untriaged, and is not picked.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    /// Any agent may pick the task.
    Afk,
    /// The task needs a person, so the engine never picks it.
    Hitl,
}

/// A `Priority` orders the queue. Tasks are picked in the order of these values.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    VariantNames,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Priority {
    Urgent,
    High,
    Medium,
    #[default]
    Normal,
    Low,
}

/// A `Status` is the stage that a task has reached.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    VariantNames,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Todo,
    AwaitingApproval,
    InProgress,
    /// The task waits for a person to review it.
    Review,
    Done,
    Failed,
    Canceled,
}

impl Status {
    /// Returns the status as words that can follow "is", such as "in review".
    pub fn describe(self) -> String {
        if self == Self::Review { "in review".into() } else { self.to_string().replace('_', " ") }
    }
}

/// A `Verdict` says how well a done task was checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    /// The code changed, and validation failed on the base and passes on this commit.
    Proven,
    /// The commit passes the gate, but the conditions for `proven` are not met.
    Passed,
    /// The task has no validation.
    Unverified,
    /// A person overrode the gate.
    Waived,
}

/// A `Column` is a task's place on the board.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    strum::VariantArray,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Column {
    Triage,
    InProgress,
    NeedsChanges,
    ReadyToMerge,
    Done,
    CleanupBlocked,
    Removed,
    Archived,
}

/// A `Source` is the interface through which a task or a memory was submitted.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    Cli,
    #[strum(to_string = "inbox", serialize = "file_drop")]
    Inbox,
    Schedule,
    Mcp,
    RestApi,
    DiscordBot,
    GithubWebhook,
    SlackEvents,
    WatchedFolder,
    Web,
}

impl Source {
    /// Returns whether text from this source may have been written by someone other than the user.
    pub fn is_external(self) -> bool {
        !matches!(self, Self::Cli | Self::Inbox | Self::Schedule)
    }

    /// Returns the source to record for something that this source adds to a task from `parent`.
    /// The result is external if either of the two is.
    pub fn least_trusted(self, parent: Self) -> Self {
        if self.is_external() && !parent.is_external() { self } else { parent }
    }
}

/// A `Mode` says how much the agent may do without asking.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    /// The agent may use the allowed tools.
    #[default]
    Supervised,
    /// The agent may use the allowed tools, and edit any file in the worktree.
    Autonomous,
    /// The agent may do anything.
    Yolo,
}

/// A `FailureClass` is the kind of reason for which an iteration or a task failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FailureClass {
    /// The work could not be tried, because git or set-up failed or a command is missing.
    Infra,
    /// The code does not compile, or cannot be loaded.
    Build,
    /// The validation failed.
    Test,
    Timeout,
    /// The agent itself failed.
    Agent,
    /// The work passed only with its own changes to the tests.
    Judge,
    Holdout,
    /// The reviewer found faults.
    Review,
    /// A person rejected the task.
    Rejected,
    /// The work conflicts with the work that it must be merged with, or fails together with it.
    Merge,
    /// The commit adds a secret or a huge file.
    Private,
    /// The commit lacks a source file that git ignores.
    Ignored,
    /// The code seems to be fitted to the tests.
    Fitted,
    /// No test checks some of the changed functions.
    Untested,
}

impl FailureClass {
    /// Returns true if the agent gets one chance to fix such a fault before it goes to a person.
    pub fn has_one_retry(self) -> bool {
        match self {
            Self::Judge | Self::Private | Self::Ignored | Self::Fitted | Self::Untested => true,
            Self::Infra
            | Self::Build
            | Self::Test
            | Self::Timeout
            | Self::Agent
            | Self::Holdout
            | Self::Review
            | Self::Rejected
            | Self::Merge => false,
        }
    }
}

/// A `Failure` says why an iteration or a task failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub class: FailureClass,
    pub reason: Text,
    /// The circuit breaker's rule, if the circuit breaker stopped the task.
    pub rule: Option<BreakerRule>,
}

impl Failure {
    pub fn new(class: FailureClass, reason: impl Into<Text>) -> Self {
        Self { class, reason: reason.into(), rule: None }
    }
}

/// A `Project` says where a task's code is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Project {
    pub name: String,
    /// The repository's main checkout, or the folder itself if there is no repository.
    pub root: PathBuf,
    /// The project's folder inside `root`, unless it is `root` itself.
    pub subfolder: Option<PathBuf>,
    /// True if `root` is a git repository.
    pub git: bool,
    /// True if the project has a remote, so that its name means the same repository on every
    /// machine.
    pub shared: Option<bool>,
    /// In a fleet, the machine on which `root` is a path.
    pub machine: Option<String>,
    /// The git remote, which is set once `root` has been resolved for this machine. It is never
    /// logged.
    #[serde(skip)]
    pub remote: Option<String>,
}

impl Project {
    /// The start of the name of each scratch repository that `demo` makes.
    pub const DEMO_PREFIX: &str = "nightsmith-demo-";

    pub fn is_shared(&self) -> bool {
        self.shared == Some(true)
    }

    /// Returns whether the projects have the same root on one machine, or are the same shared
    /// project.
    pub fn shares_repository(&self, other: &Self) -> bool {
        let is_one_machine =
            self.machine.as_ref().zip(other.machine.as_ref()).is_none_or(|(a, b)| a == b);
        is_one_machine && self.root == other.root
            || self.is_shared() && other.is_shared() && self.name == other.name
    }

    /// Returns the folder that tells this project apart from others with its name. Returns `None`
    /// for a shared project, whose name is unique.
    pub fn identifying_folder(&self) -> Option<PathBuf> {
        (!self.is_shared()).then(|| self.folder())
    }

    /// Returns the project's folder in a checkout of its repository.
    pub fn folder_in(&self, checkout: &Path) -> PathBuf {
        self.subfolder.as_ref().map_or_else(|| checkout.to_owned(), |inner| checkout.join(inner))
    }

    /// Returns the project's folder in the main checkout.
    pub fn folder(&self) -> PathBuf {
        self.folder_in(&self.root)
    }
}

/// A `Base` says where a task's work starts, and into which branch it is to be merged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Base {
    pub branch: Option<String>,
    /// A fixed starting point. If it is absent, work starts from the branch's tip at that time.
    pub commit: Option<Commit>,
    /// True if `commit` is a snapshot of the user's uncommitted changes.
    pub dirty: Option<bool>,
}

/// `Options` holds a task's own settings. At each run, the config fills in the absent ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Options {
    pub template: Option<String>,
    pub validate: Option<Text>,
    pub agent: Option<String>,
    pub agent_command: Option<Text>,
    pub model: Option<String>,
    pub mode: Option<Mode>,
    pub max_iterations: Option<u32>,
    pub cooldown_ms: Option<u64>,
    pub agent_timeout_ms: Option<u64>,
    pub validation_timeout_ms: Option<u64>,
    pub silence_ms: Option<u64>,
    pub baseline: Option<bool>,
    pub setup: Option<Text>,
    pub copy: Option<Vec<String>>,
    /// The tools that the agent may use, separated by commas.
    pub allowed_tools: Option<Text>,
    /// The tools that the agent may not use, separated by commas.
    pub disallowed_tools: Option<Text>,
    pub notify: Option<Vec<String>>,
    /// The params that have no field of their own, as the text of a JSON object.
    pub params: Option<Text>,
    pub checks: Option<Box<GateSettings>>,
    pub breaker: Option<Box<Breaker>>,
    /// The budget for all the task's agent calls together.
    pub max_micro_usd: Option<MicroUsd>,
    /// The agent to use while the task's own agent is rate limited.
    pub fallback: Option<String>,
    pub merge: Option<MergeMode>,
    pub sandbox: Option<Box<SandboxOptions>>,
    /// The labels that an engine must have to pick the task.
    pub needs: Option<Vec<String>>,
    /// Who makes each of the attempts from which the best is chosen.
    pub attempts: Option<Vec<AttemptAgent>>,
    /// The time before which no engine starts the task.
    pub not_before: Option<Time>,
}

impl Options {
    /// Returns the name of the task's skill, or of the default skill if it names none.
    pub fn skill(&self) -> &str {
        self.template.as_deref().unwrap_or(skill::DEFAULT)
    }

    /// Returns these options, with the absent ones taken from `old`. A new agent does not inherit the
    /// old one's command or model.
    pub fn over(self, mut old: Self) -> Self {
        if self.agent.is_some() || self.agent_command.is_some() {
            old.model.take_if(|_| old.agent != self.agent);
            (old.agent, old.agent_command) = (None, None);
        }
        Self {
            template: self.template.or(old.template),
            validate: self.validate.or(old.validate),
            agent: self.agent.or(old.agent),
            agent_command: self.agent_command.or(old.agent_command),
            model: self.model.or(old.model),
            mode: self.mode.or(old.mode),
            max_iterations: self.max_iterations.or(old.max_iterations),
            cooldown_ms: self.cooldown_ms.or(old.cooldown_ms),
            agent_timeout_ms: self.agent_timeout_ms.or(old.agent_timeout_ms),
            validation_timeout_ms: self.validation_timeout_ms.or(old.validation_timeout_ms),
            silence_ms: self.silence_ms.or(old.silence_ms),
            baseline: self.baseline.or(old.baseline),
            setup: self.setup.or(old.setup),
            copy: self.copy.or(old.copy),
            allowed_tools: self.allowed_tools.or(old.allowed_tools),
            disallowed_tools: self.disallowed_tools.or(old.disallowed_tools),
            notify: self.notify.or(old.notify),
            params: self.params.or(old.params),
            checks: self.checks.or(old.checks),
            breaker: self.breaker.or(old.breaker),
            max_micro_usd: self.max_micro_usd.or(old.max_micro_usd),
            fallback: self.fallback.or(old.fallback),
            merge: self.merge.or(old.merge),
            sandbox: self.sandbox.or(old.sandbox),
            needs: self.needs.or(old.needs),
            attempts: self.attempts.or(old.attempts),
            not_before: self.not_before.or(old.not_before),
        }
    }

    /// Returns the texts that may be moved to blobs.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut Text> {
        let optional = [
            &mut self.validate,
            &mut self.agent_command,
            &mut self.setup,
            &mut self.allowed_tools,
            &mut self.disallowed_tools,
            &mut self.params,
        ];
        optional.into_iter().flatten().chain(self.checks.iter_mut().flat_map(|it| it.texts_mut()))
    }
}

/// A `Spec` is the definition of a task: what to do, where, and with which settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spec {
    pub title: Text,
    pub prompt: Text,
    pub kind: Option<Kind>,
    pub priority: Priority,
    pub source: Source,
    /// The task's project. A task without a project runs in an empty folder of its own.
    pub project: Option<Project>,
    /// The task's base. A task without a base runs in place, with no worktree and no branch.
    pub base: Option<Base>,
    pub options: Options,
    /// The slug of the task's original title.
    pub slug: Option<String>,
    pub tags: Option<Vec<String>>,
    pub due: Option<Due>,
    pub estimate: Option<Estimate>,
    /// The graph of which the task is a step.
    pub graph: Option<TaskId>,
    /// The task's level, if it is a part of a plan.
    pub level: Option<Level>,
    /// The criteria against which a reviewer checks the work.
    pub acceptance: Option<Text>,
    /// The task at which this is one of several attempts.
    pub attempt_of: Option<TaskId>,
}

impl Spec {
    /// Returns an untriaged card with no project, graph or plan.
    pub fn new(title: Text, prompt: Text, source: Source) -> Self {
        Self {
            title,
            prompt,
            kind: None,
            priority: Priority::default(),
            source,
            project: None,
            base: None,
            options: Options::default(),
            slug: None,
            tags: None,
            due: None,
            estimate: None,
            graph: None,
            level: None,
            acceptance: None,
            attempt_of: None,
        }
    }

    /// Returns whether the task is a milestone or an assertion. Those only give a plan its
    /// structure, and so are left out of lists and counts.
    pub fn is_outline(&self) -> bool {
        matches!(self.level, Some(Level::Milestone | Level::Assertion))
    }

    /// Returns whether the title or the prompt is too long for the log's line.
    pub fn has_text_in_blob(&self) -> bool {
        self.title.inline().is_none() || self.prompt.inline().is_none()
    }

    /// Returns whether lists, counts and the board have the task.
    pub fn is_listed(&self) -> bool {
        !self.is_outline() && self.attempt_of.is_none()
    }

    /// Returns the project's folder if the task runs in place.
    pub fn in_place_folder(&self) -> Option<PathBuf> {
        self.project.as_ref().filter(|_| self.base.is_none()).map(Project::folder)
    }

    pub fn tags(&self) -> &[String] {
        self.tags.as_deref().unwrap_or_default()
    }

    /// Returns the repository or folder to which the task belongs.
    pub fn root(&self) -> Option<&Path> {
        self.project.as_ref().map(|project| &*project.root)
    }

    /// Returns whether the tasks are in the same repository, or both have no project.
    pub fn shares_repository(&self, other: &Self) -> bool {
        match (&self.project, &other.project) {
            (Some(own), Some(theirs)) => own.shares_repository(theirs),
            (own, theirs) => own == theirs,
        }
    }

    /// Returns the texts that may be moved to blobs.
    pub fn texts_mut(&mut self) -> Vec<&mut Text> {
        let own = [&mut self.title, &mut self.prompt].into_iter().chain(&mut self.acceptance);
        own.chain(self.options.texts_mut()).collect()
    }
}

/// An `EdgeKind` says how the source of an edge relates to its destination. Both are tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EdgeKind {
    /// The source must be done before the destination starts.
    Blocks,
    /// The destination is a part of the source. A task has at most one parent.
    Parent,
    /// The tasks are related in both directions, and neither blocks the other.
    Related,
    /// The destination fixes a fault that was found in the source.
    FixedBy,
}
