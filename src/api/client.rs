//! This module calls verbs for the terminal board and the web page. Each call opens the workspace
//! anew and returns the verb's own output type.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::actions::{self, ActionCall};
use super::remote::{self, RemoteOutput};
use crate::domain::caller::{Access, Caller};
use crate::domain::error::{Error, OrLog, Result};
use crate::domain::task::Project;
use crate::engine::manual::submitted_tip;
use crate::os::watch::Watch;
use crate::rules::takeover;
use crate::verbs::Verb;
use crate::verbs::admin::projects::{self, ProjectView};
use crate::verbs::cards::board::{self, BoardView};
use crate::verbs::cards::show;
use crate::verbs::control::diff::{self, DiffView};
use crate::verbs::control::output::{self, IterationOutput};
use crate::verbs::control::status::{self, StatusView};
use crate::verbs::control::why::{self, WhyView};
use crate::verbs::history::costs::{self, CostsView};
use crate::verbs::history::replay::{self, ReplayView};
use crate::verbs::history::report::{self, NightReport};
use crate::verbs::outputs::PlannedTask;
use crate::verbs::plans::dag::{self, DagOutput, GraphView};
use crate::verbs::review::approve;
use crate::verbs::review::receipt::{self, Receipt};
use crate::verbs::views::task::TaskView;
use crate::workspace::Workspace;

/// The longest wait before the log is checked again, since file notifications can be lost.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// A `Client` calls verbs in one workspace on behalf of one caller.
#[derive(Clone)]
pub struct Client {
    /// The workspace's folder.
    pub dir: PathBuf,
    pub caller: Caller,
    /// The folder whose repository a new task is for, if that is not the current one.
    pub folder: Option<PathBuf>,
}

/// A `ProjectChoice` is a project that a new task can be given.
pub struct ProjectChoice {
    pub label: String,
    /// The project's name, or the path of a repository that has none in the config.
    pub value: String,
    /// The folder of such a repository.
    pub folder: Option<PathBuf>,
    /// True if this is the repository of the current folder.
    pub is_here: bool,
}

/// An `ActionResult` is the outcome of an `ActionCall` that succeeded.
pub struct ActionResult {
    /// The last task in the verb's output.
    pub task: Option<TaskView>,
    /// True if the verb's output is the state of a planning interview.
    pub is_interview: bool,
    /// A message that says what was done. It stays true whatever the task does next.
    pub message: String,
}

impl Client {
    fn call<V: Verb>(&self, request: Value) -> Result<V::Output> {
        remote::call::<V>(&self.dir, self.caller.clone(), request)
    }

    /// Calls the action's verb. Refuses a decision if its task has changed since the person saw it.
    pub fn perform(
        &self,
        ActionCall { verb, mut request, done_label, seen, steer }: ActionCall,
    ) -> Result<ActionResult> {
        if let Some((id, seen)) = seen {
            let task = self.show(id.as_str())?;
            if actions::fingerprint(&task) != seen {
                return Err(approve::changed_since_seen(&id));
            }
            // An edit between the check above and the decision could change what a task that awaits
            // approval will run, so the verb checks again.
            if matches!(verb, "approve" | "reject") {
                request["seen"] = json!(task.updated_at);
            }
        }
        let call = |verb, request| {
            remote::call_named_in(
                &self.dir,
                self.caller.clone(),
                self.folder.as_deref(),
                verb,
                request,
            )
        };
        steer.map(|request| call("steer", request)).transpose()?;
        let RemoteOutput { output, notes } = call(verb, request)?;
        let (task, is_interview) = (output.tasks().last().cloned(), output.is::<PlannedTask>());
        let is_interview = is_interview
            && (verb != "answer" || task.as_ref().is_some_and(|it| it.interview.is_some()));
        let done =
            task.as_ref().map_or(done_label.into(), |task| format!("{done_label} {}", task.id));
        Ok(ActionResult {
            task,
            is_interview,
            message: [done].into_iter().chain(notes).collect::<Vec<_>>().join("; "),
        })
    }

    pub fn board(&self, request: Value) -> Result<BoardView> {
        self.call::<board::Board>(request)
    }

    pub fn status(&self) -> Result<StatusView> {
        self.call::<status::Status>(json!({}))
    }

    pub fn report(&self, request: Value) -> Result<NightReport> {
        self.call::<report::Report>(request)
    }

    pub fn costs(&self, request: Value) -> Result<CostsView> {
        self.call::<costs::Costs>(request)
    }

    /// Returns the project of one task in each repository that has any.
    pub fn projects_with_tasks(&self) -> Result<Vec<Project>> {
        Workspace::open(self.dir.clone()).read(|state| Ok(state.projects_with_cards()))
    }

    /// Returns the named projects. A person may also choose any other repository that has tasks.
    pub fn project_choices(&self) -> Result<Vec<ProjectChoice>> {
        let named = self.call::<projects::Projects>(json!({}))?;
        let mut others = self.projects_with_tasks()?;
        others.retain(|it| {
            it.git && it.root.is_dir() && !named.iter().any(|own| own.path == it.root)
        });
        others.retain(|_| self.caller.rights >= Access::Person);
        let others = others.into_iter().map(|Project { name, root, .. }| ProjectChoice {
            label: format!("{name} ({})", root.display()),
            value: root.display().to_string(),
            folder: Some(root),
            is_here: false,
        });
        let named = named.into_iter().map(|ProjectView { name, is_here, .. }| ProjectChoice {
            label: name.clone(),
            value: name,
            folder: None,
            is_here,
        });
        Ok(named.chain(others).collect())
    }

    pub fn why(&self, id: &str) -> Result<WhyView> {
        self.call::<why::Why>(json!({ "id": id }))
    }

    pub fn graphs(&self) -> Result<Vec<GraphView>> {
        match self.call::<dag::Dag>(json!({}))? {
            DagOutput::Graphs(all) => Ok(all),
            _ => Err(Error::failed("`dag` did not list the graphs")),
        }
    }

    pub fn graph(&self, id: &str) -> Result<GraphView> {
        match self.call::<dag::Dag>(json!({ "status": id }))? {
            DagOutput::Graph(graph) => Ok(graph),
            _ => Err(Error::failed("`dag --status` did not show a graph")),
        }
    }

    pub fn show(&self, id: &str) -> Result<TaskView> {
        let mut view = self.call::<show::Show>(json!({ "id": id }))?.0;
        if view.branch.is_some() && view.claim.is_none() {
            let task = Workspace::open(self.dir.clone()).task(&view.id)?;
            view.has_work_by_hand = takeover::is_free_for_done(&task)
                && submitted_tip::has_commits_by_hand(&task).ok_or_log("read the branch")
                    == Some(true);
        }
        Ok(view)
    }

    pub fn replay(&self, id: &str) -> Result<ReplayView> {
        self.call::<replay::Replay>(json!({ "id": id }))
    }

    pub fn diff(&self, request: Value) -> Result<DiffView> {
        self.call::<diff::Diff>(request)
    }

    pub fn receipt(&self, id: &str) -> Result<Receipt> {
        self.call::<receipt::ReceiptArgs>(json!({ "id": id })).map(|output| output.receipt)
    }

    /// Returns what the steps of an iteration printed. The default is the latest iteration.
    pub fn output(&self, id: &str, iteration: Option<u32>) -> Result<IterationOutput> {
        self.call::<output::Output>(json!({ "id": id, "iteration": iteration }))?
            .ok_or_else(|| Error::failed("`output` returned no iteration"))
    }
}

/// Starts a thread that calls `on_change` with the `seq` of the log's last line, at once and then
/// whenever the log grows. The thread ends when `on_change` returns false.
pub fn follow_log(dir: PathBuf, mut on_change: impl FnMut(u64) -> bool + Send + 'static) {
    thread::spawn(move || {
        let (mut workspace, mut last_seq) = (Workspace::open(dir), None);
        loop {
            let seq = workspace.store.acknowledged();
            if last_seq.replace(seq) != Some(seq) && !on_change(seq) {
                return;
            }
            // A folder that does not exist yet cannot be watched, so poll until there is a log.
            if workspace.has_log() {
                workspace.store.wait(seq, LONGEST_WAIT);
            } else {
                thread::sleep(Watch::POLL);
            }
        }
    });
}
