//! This module defines the `Context` that every verb runs in, and the helpers that verbs share.

use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::SystemTime;

use super::outputs::ChangedTask;
use super::views::task::TaskView;
use crate::domain::caller::{Access, Caller};
use crate::domain::error::{Error, IoContext, OrLog, Result};
use crate::domain::id::TaskId;
use crate::domain::time::{Time, format_duration};
use crate::engine::claim::session::ClaimSession;
use crate::engine::dispatch::dispatcher::{self, DispatchOptions, DispatchResult};
use crate::engine::machine::dispatchers::DispatcherLock;
use crate::engine::manual::submission;
use crate::engine::notice::{Notice, Notices};
use crate::projections::task::Task;
use crate::rules::decision::Decision;
use crate::rules::leases;
use crate::store::membership;
use crate::workspace::Workspace;
use crate::workspace::claim_writer::ClaimWriter;
use crate::workspace::locate;

/// A `Context` holds the workspace that a verb acts on, its caller, and where its notices go.
pub struct Context<'a> {
    pub workspace: Workspace,
    pub caller: Caller,
    pub notices: Notices<'a>,
    /// The task and the token of each claim that the calling interface knows to be the caller's.
    pub own_claims: Vec<(TaskId, u64)>,
    /// True if standard input belongs to the caller, so that the verb may read text from it.
    pub owns_stdin: bool,
    /// The folder that the caller works in, if that is not this process's own.
    pub folder: Option<PathBuf>,
}

impl Context<'_> {
    /// Returns the folder whose repository is the default project of a new task.
    pub fn here(&self) -> Result<PathBuf> {
        self.folder.clone().map_or_else(locate::current_dir, Ok)
    }

    /// Shows the caller an informational message.
    pub fn note(&self, note: impl Into<String>) {
        (self.notices)(Notice::Note(note.into()));
    }

    /// Warns that the answer may be out of date, if the fleet's database cannot be reached.
    pub fn warn_if_offline(&self) {
        let Some(outage) = self.workspace.store.outage() else { return };
        let age = membership::last_reached(&self.workspace.dir)
            .map(|time| format_duration(Time::from(SystemTime::now()).since(time)));
        let age =
            age.map_or("which has never been filled".into(), |age| format!("as of {age} ago"));
        (self.notices)(Notice::Warning(format!(
            "this is from this machine's copy of the log, {age}: {outage}"
        )));
    }

    /// Asks a question on the terminal until `check` accepts the answer. Returns `default` if the
    /// answer is empty, or if standard input is not the caller's.
    pub fn ask(
        &self,
        question: &str,
        default: &str,
        check: fn(&str) -> Result<(), String>,
    ) -> Result<String> {
        if !self.owns_stdin {
            return Ok(default.into());
        }
        loop {
            let line = self.read_answer(question, default)?;
            let answer = line.as_deref().filter(|it| !it.is_empty()).unwrap_or(default);
            match check(answer) {
                Ok(()) => return Ok(answer.into()),
                Err(cause) if line.is_none() => return Err(Error::invalid(cause)),
                Err(cause) => (self.notices)(Notice::Warning(cause)),
            }
        }
    }

    /// Asks a question and reads one line. Returns `None` at the end of the input.
    pub fn read_answer(&self, question: &str, default: &str) -> Result<Option<String>> {
        (self.notices)(Notice::Question { question, default });
        let line =
            io::stdin().lines().next().transpose().cannot("read", "standard input".as_ref())?;
        Ok(line.map(|line| line.trim().into()))
    }

    /// Runs these tasks, whether or not an engine is running, until none of them can go further.
    pub fn run_tasks(
        &mut self,
        ids: &[TaskId],
        after_seq: u64,
        notices: Notices,
    ) -> Result<DispatchResult> {
        let options = DispatchOptions {
            slots: 1,
            labels: Vec::new(),
            mode: None,
            until_idle: true,
            until: None,
            only: Some(ids.into()),
            after_seq,
        };
        let lock_file = DispatcherLock::acquire(&self.workspace, None)?;
        dispatcher::run(&mut self.workspace, &self.caller, notices, &lock_file, options, Vec::new())
    }

    /// Runs `check` to record merges that were made directly in git. It is skipped if the caller
    /// may not write, the view is of the past, or the database is unreachable. A failure is only
    /// logged, so that the verb still answers.
    pub fn check_for_merges(&mut self, check: impl FnOnce(&mut Workspace, &Caller) -> Result<()>) {
        if self.caller.rights >= Access::Write
            && !self.workspace.is_rewound()
            && self.workspace.store.outage().is_none()
        {
            check(&mut self.workspace, &self.caller).or_log("check for merges");
        }
    }

    /// Runs `decide` in a transaction as the caller, and appends the events that it emits.
    pub fn transact<T>(&mut self, decide: impl Fn(&mut Decision) -> Result<T>) -> Result<T> {
        Ok(self.workspace.transact(&self.caller, decide)?.answer)
    }

    /// Finds the task `name` and runs `decide` on it in one transaction. Returns the task as that
    /// transaction left it, even if another process has changed it since.
    pub fn change<T>(
        &mut self,
        name: &str,
        decide: impl Fn(&mut Decision, &Task) -> Result<T>,
    ) -> Result<Rc<Task>> {
        let own_claims = self.own_claims.clone();
        self.transact(|decision| {
            let task = decision.find(name)?;
            if let Some((_, token)) = own_claims.iter().find(|(id, _)| *id == task.id) {
                leases::refuse_stale(&decision.state, &task, *token)?;
            }
            decide(decision, &task)?;
            decision.task(&task.id)
        })
    }

    /// Returns the full view of a task.
    pub fn view(&self, task: &Task) -> Result<TaskView> {
        TaskView::full(&self.workspace.store, task)
    }

    /// Returns the output of a verb that created or changed `task`.
    pub fn changed(&self, task: &Task) -> Result<ChangedTask> {
        self.view(task).map(ChangedTask)
    }

    /// Records the cost of a reviewer that a killed `done` command left behind. Call this before
    /// ending a task in any way other than through the gate.
    pub fn charge_dead_reviewer(&self, task: &Task) -> Result<()> {
        match &task.work.run {
            Some((token, _)) if task.work.is_manual_run() && !task.work.steps.is_empty() => {
                submission::record_dead_reviewer_cost(
                    &mut ClaimSession::new(self.claim_writer(task, *token)),
                    task,
                )
            }
            _ => Ok(()),
        }
    }

    /// Returns a writer that records events under the claim `token` on `task`.
    pub fn claim_writer(&self, task: &Task, token: u64) -> ClaimWriter {
        ClaimWriter::new(
            Workspace::open(self.workspace.dir.clone()),
            self.caller.clone(),
            task.id.clone(),
            token,
        )
    }
}
