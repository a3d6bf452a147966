//! The verbs as the board and the page call them: each by itself, and with its reply's own type.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::actions::{self, Call};
use super::board::BoardView;
use super::costs::Dashboard;
use super::dag::GraphView;
use super::projects::ProjectView;
use super::receipt::Receipt;
use super::remote::{self, Answer};
use super::reply::{Diff, IterationOutput, Overview, Reply, Story};
use super::report::Morning;
use super::view::TaskView;
use super::{approve, table};
use crate::domain::caller::Caller;
use crate::domain::error::{Error, Result};
use crate::os::watch::Watch;
use crate::workspace::Workspace;

/// Notifications can be lost.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Viewer {
    pub dir: PathBuf,
    pub caller: Caller,
}

/// Calls a verb, and takes its reply out of the variant that it comes in.
macro_rules! read {
    ($viewer:ident, $verb:literal, $request:expr, $variant:ident) => {
        match $viewer.call($verb, $request)?.reply {
            Reply::$variant(it) => Ok(it),
            _ => Err(Error::failed(concat!("`", $verb, "` answered with something else"))),
        }
    };
}

/// What came of a `Call`.
pub struct Outcome {
    pub task: Option<TaskView>,
    pub is_interview: bool,
    /// In a sentence that stays true, whatever the task does next.
    pub news: String,
}

impl Viewer {
    fn call(&self, verb: &str, request: Value) -> Result<Answer> {
        remote::call(&self.dir, self.caller.clone(), Vec::new(), table::named(verb), request)
    }

    pub fn carry_out(&self, Call { verb, mut request, deed, seen }: Call) -> Result<Outcome> {
        if let Some((id, seen)) = seen {
            let task = self.show(id.as_str())?;
            if actions::fingerprint(&task) != seen {
                return Err(approve::unseen(&id));
            }
            // One edit, between this look and the decision, could change what a parked task runs.
            if matches!(verb, "approve" | "reject") {
                request["seen"] = json!(task.updated_at);
            }
        }
        let Answer { reply, notes } = self.call(verb, request)?;
        let (task, is_interview) = match reply {
            Reply::Planned(task) => (Some(*task), true),
            other => (other.tasks().last().cloned(), false),
        };
        let done = task.as_ref().map_or(deed.into(), |task| format!("{deed} {}", task.id));
        Ok(Outcome {
            task,
            is_interview,
            news: [done].into_iter().chain(notes).collect::<Vec<_>>().join("; "),
        })
    }

    pub fn board(&self, request: Value) -> Result<BoardView> {
        read!(self, "board", request, Board)
    }

    pub fn status(&self) -> Result<Overview> {
        read!(self, "status", json!({}), Status)
    }

    pub fn report(&self, request: Value) -> Result<Box<Morning>> {
        read!(self, "report", request, Morning)
    }

    pub fn costs(&self, request: Value) -> Result<Box<Dashboard>> {
        read!(self, "costs", request, Costs)
    }

    pub fn projects(&self) -> Result<Vec<ProjectView>> {
        read!(self, "projects", json!({}), Projects)
    }

    pub fn graphs(&self) -> Result<Vec<GraphView>> {
        read!(self, "dag", json!({}), Graphs)
    }

    pub fn graph(&self, id: &str) -> Result<GraphView> {
        read!(self, "dag", json!({ "status": id }), Graph)
    }

    pub fn show(&self, id: &str) -> Result<TaskView> {
        read!(self, "show", json!({ "id": id }), Shown).map(|task| *task)
    }

    pub fn replay(&self, id: &str) -> Result<Story> {
        read!(self, "replay", json!({ "id": id }), Story)
    }

    pub fn diff(&self, id: &str) -> Result<Diff> {
        read!(self, "diff", json!({ "id": id }), Diff)
    }

    pub fn receipt(&self, id: &str) -> Result<Box<Receipt>> {
        read!(self, "receipt", json!({ "id": id }), Receipt)
    }

    pub fn output(&self, id: &str, iteration: Option<u32>) -> Result<IterationOutput> {
        read!(self, "output", json!({ "id": id, "iteration": iteration }), Output)
    }
}

/// Tells of the log's last line, now and whenever there is a new one, until `tell` says that nobody listens.
pub fn follow_log(dir: PathBuf, mut tell: impl FnMut(u64) -> bool + Send + 'static) {
    thread::spawn(move || {
        let (mut workspace, mut told) = (Workspace::open(dir), None);
        loop {
            let seq = workspace.store.acknowledged();
            if told.replace(seq) != Some(seq) && !tell(seq) {
                return;
            }
            // A folder that is yet to be made cannot be watched.
            if workspace.has_log() {
                workspace.store.wait(seq, LONGEST_WAIT);
            } else {
                thread::sleep(Watch::POLL);
            }
        }
    });
}
