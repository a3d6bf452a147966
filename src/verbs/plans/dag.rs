//! This module implements `dag`, which submits, lists and draws graphs of tasks.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::domain::caller::Access;
use crate::domain::error::{Error, Result};
use crate::domain::id::TaskId;
use crate::domain::input::Name;
use crate::domain::task::{Column, Status, Verdict};
use crate::domain::time::Time;
use crate::projections::graph::Graph;
use crate::projections::state::State;
use crate::projections::task::Task;
use crate::rules::{graphs, lifecycle};
use crate::store::Store;
use crate::verbs::outputs::VerbOutput;
use crate::verbs::work::submit::{self, Submit};
use crate::verbs::{Context, Verb};
use crate::workspace::{LogPoint, Workspace};

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Dag {
    /// Submit this file, which has `dag_id` and `tasks` (- for standard input)
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// List the graphs [the default]
    #[arg(long)]
    list: bool,
    /// Show each step of this graph
    #[arg(long, value_name = "ID")]
    status: Option<String>,
    /// Print this graph and its statuses as a Mermaid diagram
    #[arg(long, value_name = "ID")]
    graph: Option<String>,
    /// Show the state at this event or time
    #[arg(long, value_name = "SEQ|TIME")]
    at: Option<LogPoint>,
    /// An idempotency key: a repeated request with the same key creates nothing
    #[arg(long)]
    key: Option<Name>,
}

/// A `GraphView` is a graph of tasks and its progress.
#[derive(Serialize, JsonSchema)]
pub struct GraphView {
    pub id: TaskId,
    pub status: Status,
    /// True if the graph is not running, and each step that is left waits for one that has stopped.
    pub blocked: bool,
    pub created_at: Time,
    /// The number of steps with each status.
    pub counts: BTreeMap<String, u64>,
    /// The steps, each after those that it depends on. Omitted when graphs are listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepView>,
}

/// A `StepView` is one task of a graph.
#[derive(Serialize, JsonSchema)]
pub struct StepView {
    pub id: TaskId,
    pub title: String,
    pub status: Status,
    pub verdict: Option<Verdict>,
    pub column: Column,
    pub depends_on: Vec<TaskId>,
    pub blocked_by: Vec<TaskId>,
    /// The reason why the step failed, was canceled or is in review.
    pub reason: Option<String>,
}

/// A `MermaidView` is a graph as the source of a Mermaid diagram.
#[derive(Serialize, JsonSchema)]
pub struct MermaidView {
    pub id: TaskId,
    pub mermaid: String,
}

impl Verb for Dag {
    const ACCESS: Access = Access::Read;

    type Output = DagOutput;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let asked = [self.file.is_some(), self.list, self.status.is_some(), self.graph.is_some()];
        if asked.into_iter().filter(|it| *it).count() > 1
            || self.file.is_some() && self.at.is_some()
        {
            return Err(Error::invalid(
                "give one of --file, --list, --status and --graph; --at goes with the last three",
            ));
        }
        if self.file.is_some() {
            return submit(
                context,
                &Submit { file: self.file, key: self.key, ..Submit::default() },
            );
        }
        context.workspace.rewind(self.at)?;
        let Some(name) = self.status.as_ref().or(self.graph.as_ref()) else {
            let mut all: Vec<_> = (context.workspace).read(|state| {
                Ok(state.graphs("").map(|it| GraphView::brief(state, &it)).collect())
            })?;
            all.sort_by_key(|graph: &GraphView| graph.created_at);
            return Ok(DagOutput::Graphs(all));
        };
        let (graph, latest) = context.workspace.read(|state| {
            let graph = graphs::find(state, name)?;
            Ok((graph.clone(), graphs::later_runs(state, &graph.id).last()))
        })?;
        if let Some(latest) = latest {
            context.note(format!(
                "this graph's file was submitted again, most recently as {}",
                latest.id
            ));
        }
        let view = GraphView::full(&mut context.workspace, &graph)?;
        Ok(if self.graph.is_some() {
            DagOutput::Mermaid(MermaidView { mermaid: view.mermaid(), id: view.id })
        } else {
            DagOutput::Graph(view)
        })
    }
}

fn submit(context: &mut Context, request: &Submit) -> Result<DagOutput> {
    let no_graph = || {
        Error::invalid("the file has no `tasks`, and so is no graph")
            .hint("`nightsmith submit -f` takes other task files")
    };
    let tasks = request.tasks(context, &context.workspace.config())?;
    if tasks.iter().any(|task| task.spec.graph.is_none()) {
        return Err(no_graph());
    }
    let graph = context.transact(|decision| {
        let ids = lifecycle::submit(decision, &tasks, request.key())?;
        let graph = ids.first().and_then(|id| {
            decision.state.graph(decision.state.task(id)?.spec.graph.as_ref()?.as_str())
        });
        graph.ok_or_else(no_graph)
    })?;
    submit::note_if_no_engine(context);
    GraphView::full(&mut context.workspace, &graph).map(DagOutput::Graph)
}

impl GraphView {
    fn brief(state: &State, graph: &Graph) -> Self {
        let has_stopped = graph.count(Status::Failed) + graph.count(Status::Canceled) > 0;
        let can_start = |step: &Rc<Task>| step.status == Status::Todo && step.blocked_by.is_empty();
        let counts = Status::VARIANTS
            .iter()
            .map(|status| (status.to_string(), graph.count(*status)))
            .collect();
        Self {
            id: graph.id.clone(),
            status: graph.status(),
            blocked: has_stopped
                && graph.status() == Status::Todo
                && !state.steps(&graph.id).iter().any(can_start),
            created_at: graph.created,
            counts,
            steps: Vec::new(),
        }
    }

    fn full(workspace: &mut Workspace, graph: &Graph) -> Result<Self> {
        let (steps, brief) =
            workspace.read(|state| Ok((state.steps(&graph.id), Self::brief(state, graph))))?;
        let steps =
            steps.iter().map(|step| StepView::of(&workspace.store, step)).collect::<Result<_>>()?;
        Ok(Self { steps, ..brief })
    }

    /// Returns a step's id without the graph's id as its prefix.
    pub fn name<'a>(&self, id: &'a TaskId) -> &'a str {
        id.as_str()
            .strip_prefix(self.id.as_str())
            .and_then(|rest| rest.strip_prefix('.'))
            .unwrap_or(id.as_str())
    }

    /// Returns the graph as a Mermaid flowchart. Nodes are numbered, because a step may be named
    /// `end`, which is a Mermaid keyword. Labels use ids and not titles, which could contain
    /// markup.
    fn mermaid(&self) -> String {
        const COLOURS: [(Status, &str); 6] = [
            (Status::InProgress, "fill:#dbeafe,stroke:#2563eb"),
            (Status::Done, "fill:#dcfce7,stroke:#16a34a"),
            (Status::Failed, "fill:#fee2e2,stroke:#dc2626"),
            (Status::Review, "fill:#fef9c3,stroke:#ca8a04"),
            (Status::AwaitingApproval, "fill:#fef9c3,stroke:#ca8a04"),
            (Status::Canceled, "fill:#f3f4f6,stroke:#9ca3af"),
        ];
        let numbers: BTreeMap<_, _> =
            self.steps.iter().map(|step| &step.id).zip(1_usize..).collect();
        let mut lines = vec!["flowchart LR".to_owned()];
        for (step, number) in self.steps.iter().zip(1..) {
            let (name, status) = (self.name(&step.id).replace('_', "#95;"), step.status);
            lines.push(format!("  s{number}[\"{name}: {}\"]:::{status}", status.describe()));
            lines.extend(
                step.depends_on
                    .iter()
                    .filter_map(|id| Some(format!("  s{} --> s{number}", numbers.get(id)?))),
            );
        }
        let used = COLOURS
            .iter()
            .filter(|(status, _)| self.steps.iter().any(|step| step.status == *status));
        lines.extend(
            used.map(|(status, colours)| format!("  classDef {status} {colours},color:#111")),
        );
        lines.join("\n")
    }
}

impl StepView {
    fn of(store: &Store, task: &Task) -> Result<Self> {
        let reason = task.failure.as_ref().map(|failure| &failure.reason).or(task.note.as_ref());
        Ok(Self {
            id: task.id.clone(),
            title: store.text(&task.spec.title)?,
            status: task.status,
            verdict: task.verdict,
            column: task.column(),
            depends_on: task.depends_on.clone(),
            blocked_by: task.blocked_by.clone(),
            reason: reason.map(|reason| store.text(reason)).transpose()?,
        })
    }
}

/// A `DagOutput` is the output of `dag`, whose shape depends on the flags.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum DagOutput {
    Graph(GraphView),
    Graphs(Vec<GraphView>),
    Mermaid(MermaidView),
}

impl VerbOutput for DagOutput {
    fn list_key(&self) -> &'static str {
        "dags"
    }
}
