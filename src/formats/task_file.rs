//! This module parses task files. A file holds one task, a list of tasks or a graph, and uses the
//! same keys as TaskSmith.

use std::path::Path;
use std::{fmt, mem};

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::params::{self, Params};
use super::{document, graph, markdown};
use crate::domain::attempts::AttemptList;
use crate::domain::error::{Error, Result};
use crate::domain::gate_settings::GateOptions;
use crate::domain::gate_settings::keys::SplitKeys;
use crate::domain::hours::Moment;
use crate::domain::id::TaskId;
use crate::domain::input::{Dollars, Iterations, List, Name, Switch, Word};
use crate::domain::limits;
use crate::domain::merge::MergeMode;
use crate::domain::sandbox::SandboxName;
use crate::domain::task::{Mode, Priority};

/// An `IgnoredValue` is the value of a key that has no effect, such as those that TaskSmith adds to
/// a task's file while it runs. Accepting these keys lets such a file be submitted again.
type IgnoredValue = Option<Value>;

/// A task as it was submitted, before the defaults of the config and of its project are applied.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[schemars(rename = "Draft")]
#[serde(
    default,
    deny_unknown_fields,
    remote = "Self",
    expecting = "a task: keys such as `prompt` and `validate`"
)]
pub struct Draft {
    /// What the agent is to do.
    pub prompt: Option<String>,
    /// The command that must pass. Short for `params.validation_command`.
    #[serde(alias = "validation_command")]
    pub validate: Option<String>,
    /// True to run without the project's usual test command.
    pub no_validate: Option<Switch>,
    pub id: Option<TaskId>,
    /// The task's title. By default, the prompt's first line.
    pub title: Option<String>,
    pub template: Option<Name>,
    /// A project's name, or a path.
    #[serde(alias = "working_dir")]
    pub project: Option<String>,
    /// The branch or commit to start from.
    pub base: Option<Name>,
    /// Whether the checkout's uncommitted changes come along.
    pub include_dirty: Option<Switch>,
    pub agent: Option<Name>,
    pub agent_command: Option<String>,
    /// The agent to use while the task's own agent is at a rate limit.
    pub fallback: Option<Name>,
    pub model: Option<Name>,
    /// The number of attempts to make at once, or a list of their agents and models.
    pub attempts: Option<AttemptList>,
    /// The time before which the task does not start, such as `23:00`.
    pub after: Option<Moment>,
    /// The budget in US dollars for all of the task's agent calls together.
    #[serde(alias = "maxCostUsd")]
    pub max_cost_usd: Option<Dollars>,
    #[serde(alias = "permission_mode")]
    pub mode: Option<Word<Mode>>,
    /// Where the agent, the set-up and the validation run.
    pub sandbox: Option<Word<SandboxName>>,
    pub priority: Option<Word<Priority>>,
    #[serde(alias = "maxIterations", alias = "max_retries")]
    pub max_iterations: Option<Iterations>,
    /// False to work in the project's own folder.
    pub worktree: Option<Switch>,
    /// False to skip running the validation on the base.
    pub baseline: Option<Switch>,
    /// The command that makes a fresh checkout usable. Empty for none.
    pub setup: Option<String>,
    /// Globs of untracked files to copy into each checkout.
    pub copy: Option<List>,
    #[serde(flatten, skip_deserializing)]
    #[schemars(!skip_deserializing)]
    pub gate: GateOptions,
    /// Tasks that must be done first.
    #[serde(alias = "dependsOn")]
    pub depends_on: Option<List>,
    /// Globs of the files that the task may change. Tasks whose globs can overlap never run at
    /// once.
    pub touches: Option<List>,
    /// The labels that an engine must have to take the task.
    pub needs: Option<List>,
    pub tags: Option<List>,
    pub notify: Option<List>,
    #[serde(deserialize_with = "params::checked")]
    pub params: Params,

    /// `auto` merges the task into its base branch as soon as it is done.
    pub merge: Option<Word<MergeMode>>,
    /// The name of the graph that `tasks` defines.
    #[serde(alias = "dagId")]
    pub dag_id: Option<TaskId>,
    /// The steps of a graph. They inherit every other key except `id`, `title` and `depends_on`.
    #[serde(deserialize_with = "steps")]
    pub tasks: Option<Vec<Self>>,
    iterations: Option<u32>,
    status: IgnoredValue,
    result: IgnoredValue,
    error: IgnoredValue,
    diagnostics: IgnoredValue,
    source_file: IgnoredValue,
    retry_of: IgnoredValue,
    #[serde(alias = "createdAt")]
    created_at: IgnoredValue,
    #[serde(alias = "startedAt")]
    started_at: IgnoredValue,
    #[serde(alias = "completedAt")]
    completed_at: IgnoredValue,
    #[serde(rename = "_checkpoint_cost")]
    checkpoint_cost: IgnoredValue,
    #[serde(rename = "$schema")]
    schema: IgnoredValue,
}

impl<'de> Deserialize<'de> for Draft {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut gate = GateOptions::default();
        // `remote = "Self"` makes the derived code an inherent function, so this call does not
        // recurse.
        #[expect(clippy::disallowed_methods, reason = "`SplitKeys` takes the gate's settings")]
        let rest = Self::deserialize(SplitKeys::new(from, &mut gate))?;
        Ok(Self { gate, ..rest })
    }
}

/// Parses a YAML, JSON or Markdown task file. A graph is expanded into its steps.
pub fn parse(path: &Path, bytes: &[u8]) -> Result<Vec<Draft>> {
    if markdown::has_markdown_extension(path) {
        return expand(vec![markdown::draft(path, bytes)?])
            .map_err(|error| error.about(path.display()));
    }
    let documents = document::parse::<Drafts>(path, bytes)?;
    let all = documents.into_iter().flat_map(|drafts| drafts.0).collect();
    expand(all).map_err(|error| error.about(path.display()))
}

/// Normalizes each draft, and replaces a graph with its steps. Fails if there is no task, or if a
/// graph is not the only draft.
pub fn expand(all: Vec<Draft>) -> Result<Vec<Draft>> {
    check_task_count(&all)?;
    if all.len() > 1 && all.iter().any(|draft| draft.tasks.is_some()) {
        let error = Error::invalid("a graph must be in a file of its own");
        return Err(error.hint("keep one `tasks:`, and nothing beside it"));
    }
    let mut drafts = Vec::new();
    for mut draft in all {
        match draft.tasks.take() {
            Some(steps) => drafts.extend(graph::steps(draft.normalize()?, steps)?),
            // `dag_id` is dropped because TaskSmith writes it into the file of each step that it
            // runs.
            None => drafts.push(Draft { dag_id: None, ..draft }.normalize()?),
        }
    }
    if drafts.is_empty() {
        return Err(Error::invalid("it holds no task").hint("a task needs at least `prompt:`"));
    }
    Ok(drafts)
}

/// Parses a single task that is embedded in something else, such as a schedule or a chat message.
pub fn from_value(keys: Value) -> Result<Draft> {
    let draft = document::from_value::<Draft>(keys)?;
    if draft.tasks.is_some() {
        return Err(Error::invalid(
            "`tasks` makes a graph, but only a single task is allowed here",
        ));
    }
    Draft { dag_id: None, ..draft }.normalize()
}

impl Draft {
    /// Returns this step, with each unset key taken from `graph`. Both must be normalized.
    pub(super) fn over(self, graph: &Self) -> Self {
        let (mut graph, has_agent) =
            (graph.clone(), self.agent.is_some() || self.agent_command.is_some());
        if has_agent {
            (graph.agent, graph.agent_command) = (None, None);
        }
        if self.no_validate.is_some_and(|it| it.0) || self.params.validation_command.is_some() {
            (graph.no_validate, graph.params.validation_command) = (None, None);
        }
        Self {
            no_validate: self.no_validate.or(graph.no_validate),
            template: self.template.or(graph.template),
            project: self.project.or(graph.project),
            base: self.base.or(graph.base),
            include_dirty: self.include_dirty.or(graph.include_dirty),
            agent: self.agent.or(graph.agent),
            agent_command: self.agent_command.or(graph.agent_command),
            fallback: self.fallback.or(graph.fallback),
            model: self.model.or(graph.model),
            attempts: self.attempts.or(graph.attempts),
            after: self.after.or(graph.after),
            priority: self.priority.or(graph.priority),
            touches: self.touches.or(graph.touches),
            tags: self.tags.or(graph.tags),
            needs: self.needs.or(graph.needs),
            notify: self.notify.or(graph.notify),
            merge: self.merge.or(graph.merge),
            params: self.params.over(graph.params),
            ..self
        }
    }

    /// Moves into `params` each setting that may also be written at the top level. Fails if the two
    /// places disagree.
    pub(super) fn normalize(mut self) -> Result<Self> {
        // In a file that TaskSmith has run, `iterations` counts the iterations so far. In any other
        // file it is a limit, like `--iterations`.
        let limit = self.iterations.take().filter(|count| *count > 0 && self.status.is_none());
        let limit =
            limit.map(|count| count.to_string().parse().map_err(Error::invalid)).transpose()?;
        let params = &mut self.params;
        let validate = self.validate.take().filter(|command| !command.trim().is_empty());
        params.validation_command.take_if(|command| command.trim().is_empty());
        move_to_param("validate", validate, &mut params.validation_command)?;
        move_to_param("mode", self.mode.take(), &mut params.permission_mode)?;
        move_to_param(
            "max_iterations",
            self.max_iterations.take().or(limit),
            &mut params.max_iterations,
        )?;
        move_to_param("max_cost_usd", self.max_cost_usd.take(), &mut params.max_cost_usd)?;
        move_to_param("worktree", self.worktree.take(), &mut params.worktree)?;
        move_to_param("baseline", self.baseline.take(), &mut params.baseline)?;
        move_to_param("setup", self.setup.take(), &mut params.setup)?;
        move_to_param("copy", self.copy.take(), &mut params.copy)?;
        if let Some(key) = self.gate.conflict_with(&params.gate) {
            return Err(given_twice(key));
        }
        params.gate = mem::take(&mut self.gate).with_defaults(mem::take(&mut params.gate));
        move_to_param("sandbox", self.sandbox.take(), &mut params.sandbox)?;
        Ok(self)
    }
}

fn move_to_param<T: PartialEq>(
    key: &str,
    top_level: Option<T>,
    param: &mut Option<T>,
) -> Result<()> {
    if top_level.is_some() && param.is_some() && top_level != *param {
        return Err(given_twice(key));
    }
    *param = top_level.or(param.take());
    Ok(())
}

fn given_twice(key: &str) -> Error {
    Error::invalid(format!("`{key}` is given twice, the second time under `params`"))
        .hint("keep one")
}

/// `Drafts` deserializes from either one task or a list of tasks.
struct Drafts(Vec<Draft>);

impl<'de> Deserialize<'de> for Drafts {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(DraftsVisitor).map(Self)
    }
}

struct DraftsVisitor;

impl<'de> de::Visitor<'de> for DraftsVisitor {
    type Value = Vec<Draft>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a task, with keys such as `prompt`, or a list of tasks")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Vec<Draft>, A::Error> {
        Ok(vec![Deserialize::deserialize(MapAccessDeserializer::new(map))?])
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Vec<Draft>, A::Error> {
        // The limit is checked after each task, because an empty task takes two bytes in a file but
        // a kilobyte in memory.
        let mut drafts = Vec::new();
        while let Some(draft) = list.next_element()? {
            drafts.push(draft);
            check_task_count(&drafts).map_err(de::Error::custom)?;
        }
        Ok(drafts)
    }
}

fn check_task_count(drafts: &[Draft]) -> Result<()> {
    let many = || Error::invalid(format!("it has over {} tasks", limits::FILE_TASKS));
    (drafts.len() <= limits::FILE_TASKS).then_some(()).ok_or_else(many)
}

/// Deserializes the steps of a graph. A single step counts as a list of one.
fn steps<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<Draft>>, D::Error> {
    Ok(Option::<Drafts>::deserialize(from)?.map(|drafts| drafts.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, text: &str) -> Result<Vec<Draft>, String> {
        parse(Path::new(name), text.as_bytes()).map_err(|error| error.to_string())
    }

    #[test]
    fn every_spelling_gives_the_same_task() {
        let clean =
            "prompt: fix\nvalidate: make\npriority: high\nmax_iterations: 5\ncopy: [.env]\n";
        let expected = read("t.yaml", clean).unwrap();
        let json = r#"{"prompt":"fix","params":{"validation_command":"make","copy":".env"},
            "priority":"High","maxIterations":"5"}"#;
        for (name, text) in [
            ("t.YML", format!("\u{feff}{}", clean.replace('\n', "\r\n"))),
            ("t.yaml", format!("---\n{clean}model:\nparams:\n")),
            ("t.yaml", clean.replace("max_iterations", "iterations").replace("[.env]", ".env")),
            ("t.yaml", format!("- {}", clean.trim_end().replace('\n', "\n  "))),
            ("t.yaml", clean.replace('\n', "\r")),
            ("t.JSON", json.into()),
            ("t.json", format!("\u{feff}[{json}]")),
        ] {
            assert_eq!(read(name, &text).as_ref(), Ok(&expected), "{text}");
        }
        let utf16 = format!("\u{feff}{clean}");
        let utf16: Vec<_> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(parse(Path::new("t.yaml"), &utf16).unwrap(), expected);
    }

    #[test]
    fn markdown_keeps_its_front_matter_whatever_ends_its_lines() {
        let clean = "---\nvalidate: make\n---\nFix\nit\n";
        for end in ["\r\n", "\r"] {
            assert_eq!(read("t.md", &clean.replace('\n', end)), read("t.md", clean));
        }
    }

    #[test]
    fn text_stays_as_it_was_typed() {
        let drafts =
            read("t.yaml", "prompt: no\nparams: {validate: true}\n---\nprompt: 1.10").unwrap();
        assert_eq!(drafts[0].prompt.as_deref(), Some("no"));
        assert_eq!(drafts[0].params.validation_command.as_deref(), Some("true"));
        assert_eq!(drafts[1].prompt.as_deref(), Some("1.10"));
    }

    #[test]
    fn an_error_gives_its_line_and_cause() {
        for (name, text, place, cause) in [
            ("t.yaml", "prompt: x\nvalidat: make", "line 2, column 1", "did you mean `validate`?"),
            ("t.json", "{\"prompt\": \"x\",\n\"promt\": 1}", "line 2, ", "did you mean `prompt`?"),
            (
                "t.yaml",
                "prompt: x\nparams:\n  a: 1\n  validation_comand: m",
                "line 4, ",
                "mean `validation_command`",
            ),
            (
                "t.json",
                "{\"params\":\n{\"validationCommand\": 1}}",
                "line 2, ",
                "mean `validation_command`",
            ),
            ("t.yaml", "prompt: x\nparams:\n  test_command: m", "line 3, ", "validation_command"),
            ("t.yaml", "prompt: x\nparams:\n  hold_out: m", "line 3, ", "mean `holdout`"),
            ("t.yaml", "prompt: x\npriority: soon", "line 2, ", "not one of urgent, high"),
            ("t.yaml", "prompt: x\nmax_iterations: 0", "line 2, ", "from 1 to 1000"),
            ("t.yaml", "prompt: x\nid: a/b", "line 2, ", "not a valid id"),
            ("t.yaml", "prompt: x\nprompt: y", "line 2, ", "duplicate"),
            ("t.yaml", "prompt: \"x\n", "line ", "quot"),
            ("t.yaml", "prompt: x\nvalidate: a\nparams: {validate: b}", "", "given twice"),
            ("t.yaml", "prompt: x\nvalidate: ! grep TODO a", "line 2, ", "put the value in quotes"),
            ("t.yaml", "prompt: x\nvalidate: !grep TODO a", "line 2, ", "put the value in quotes"),
            ("t.yaml", "id: a\nprompt:\u{a0}x\nmodel: b", "line ", "prompt:\\u{a0}x"),
            ("t.json", "// mine\n{}", "line 1, ", "in \"// mine\""),
            ("t.yaml", "# nothing\n", "", "holds no task"),
            ("t.yaml", "just words", "line 1, ", "expected a task"),
        ] {
            let error = read(name, text).unwrap_err();
            assert!(error.starts_with(&format!("{name}: {place}")), "{error}");
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn other_params_are_free_form() {
        let text = "prompt: x\nparams: {github_issue: 42, validator: strict, validation_set: a}";
        assert_eq!(read("t.yaml", text).unwrap()[0].params.others.len(), 3);
    }
}
