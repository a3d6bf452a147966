//! The verbs as the board and the page call them: each by itself, and with its reply's own type.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::board::BoardView;
use super::costs::Dashboard;
use super::dag::GraphView;
use super::projects::ProjectView;
use super::receipt::Receipt;
use super::remote::{self, Answer};
use super::reply::{Diff, IterationOutput, Overview, Reply, Story};
use super::report::Morning;
use super::table;
use super::view::TaskView;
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

impl Viewer {
    pub fn call(&self, verb: &str, request: Value) -> Result<Answer> {
        remote::call(&self.dir, self.caller.clone(), Vec::new(), table::named(verb), request)
    }

    fn read<T>(&self, verb: &str, request: Value, take: fn(Reply) -> Option<T>) -> Result<T> {
        let reply = self.call(verb, request)?.reply;
        take(reply).ok_or_else(|| Error::failed(format!("`{verb}` answered with something else")))
    }

    pub fn board(&self, request: Value) -> Result<BoardView> {
        self.read("board", request, |it| if let Reply::Board(it) = it { Some(it) } else { None })
    }

    pub fn status(&self) -> Result<Overview> {
        self.read(
            "status",
            json!({}),
            |it| if let Reply::Status(it) = it { Some(it) } else { None },
        )
    }

    pub fn report(&self, request: Value) -> Result<Morning> {
        self.read(
            "report",
            request,
            |it| if let Reply::Morning(it) = it { Some(*it) } else { None },
        )
    }

    pub fn costs(&self, request: Value) -> Result<Dashboard> {
        self.read("costs", request, |it| if let Reply::Costs(it) = it { Some(*it) } else { None })
    }

    pub fn projects(&self) -> Result<Vec<ProjectView>> {
        self.read(
            "projects",
            json!({}),
            |it| if let Reply::Projects(it) = it { Some(it) } else { None },
        )
    }

    pub fn graphs(&self) -> Result<Vec<GraphView>> {
        self.read("dag", json!({}), |it| if let Reply::Graphs(it) = it { Some(it) } else { None })
    }

    pub fn graph(&self, id: &str) -> Result<GraphView> {
        self.read("dag", json!({ "status": id }), |it| {
            if let Reply::Graph(it) = it { Some(it) } else { None }
        })
    }

    pub fn show(&self, id: &str) -> Result<TaskView> {
        self.read("show", json!({ "id": id }), |it| {
            if let Reply::Shown(it) = it { Some(*it) } else { None }
        })
    }

    pub fn replay(&self, id: &str) -> Result<Story> {
        self.read("replay", json!({ "id": id }), |it| {
            if let Reply::Story(it) = it { Some(it) } else { None }
        })
    }

    pub fn diff(&self, id: &str) -> Result<Diff> {
        self.read("diff", json!({ "id": id }), |it| {
            if let Reply::Diff(it) = it { Some(it) } else { None }
        })
    }

    pub fn receipt(&self, id: &str) -> Result<Receipt> {
        self.read("receipt", json!({ "id": id }), |it| {
            if let Reply::Receipt(it) = it { Some(*it) } else { None }
        })
    }

    pub fn output(&self, id: &str, iteration: Option<u32>) -> Result<IterationOutput> {
        let request = json!({ "id": id, "iteration": iteration });
        self.read("output", request, |it| if let Reply::Output(it) = it { Some(it) } else { None })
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
