//! This module implements `run`, which starts the engine.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::error::Error;
use crate::domain::error::Result;
use crate::domain::fleet::Worker;
use crate::domain::hours::Moment;
use crate::domain::input::{Concurrency, Word};
use crate::domain::list_items;
use crate::domain::task::Mode;
use crate::domain::task::Status;
use crate::domain::text::pluralize;
use crate::engine::dispatch::dispatcher::{self, DispatchOptions};
use crate::engine::intake::drafts::YOLO_WARNING;
use crate::engine::machine::dispatchers::DispatcherLock;
use crate::engine::notice::Notice;
use crate::os::clock;
use crate::rules::{sandboxes, settings};
use crate::verbs::outputs::VerbOutput;
use crate::verbs::views::task::TaskView;
use crate::verbs::{Context, Verb};

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Run {
    /// Run this many tasks at once [default: 1]
    #[arg(long, value_name = "N")]
    concurrency: Option<Concurrency>,
    /// supervised, autonomous or yolo, for tasks that name no mode [default: supervised]
    #[arg(long)]
    mode: Option<Word<Mode>>,
    /// Give this engine a label, such as gpu, for tasks that name it in --needs
    #[arg(long)]
    label: Vec<String>,
    /// Exit when no task is running or can start; exit 1 if a task failed
    #[arg(long)]
    until_idle: bool,
    /// Stop the running agents and exit at this time, such as 07:00; their tasks resume in the next run
    #[arg(long, value_name = "TIME")]
    until: Option<Moment>,
}

impl Verb for Run {
    type Output = RunSummary;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let config = context.workspace.config()?;
        let slots =
            self.concurrency.or(config.engine.concurrency).map_or(1, |count| count.0 as usize);
        let mode = self.mode.map(|word| word.0);
        // An empty transaction finds out at start-up whether the store can be written.
        let after_seq = context.transact(|it| Ok(it.state.seq))?;
        let labels = list_items::labels(&self.label);
        let lock_file = DispatcherLock::acquire(
            &context.workspace,
            Some(Worker { slots, labels: labels.clone(), mode, ..Worker::default() }),
        )?;
        let shown_mode = mode.unwrap_or(settings::configured_mode(&config));
        let (at_once, inbox) = (pluralize(slots, "task"), context.workspace.inbox());
        let until = self.until.map(|it| it.resolve(context.workspace.now(), &clock::ZONE));
        if until.is_some_and(|time| time < context.workspace.now()) {
            return Err(Error::invalid("the time of --until has passed"));
        }
        let end = until
            .map(|time| format!(", until {}", time.in_zone(&clock::ZONE).strftime("%a %F %R")));
        context.note(format!(
            "engine started: {at_once} at a time, {shown_mode}{}; inbox {}",
            end.unwrap_or_default(),
            inbox.display()
        ));
        let Context { workspace, caller, notices, .. } = context;
        if shown_mode == Mode::Yolo && !sandboxes::has_default_for_yolo(&config) {
            notices(Notice::Warning(YOLO_WARNING.into()));
        }
        let options = DispatchOptions {
            slots,
            labels,
            mode,
            until_idle: self.until_idle,
            until,
            only: None,
            after_seq,
        };
        let result = dispatcher::run(workspace, caller, *notices, &lock_file, options, Vec::new())?;
        let tasks = TaskView::all(workspace, &Vec::from_iter(result.ran))?;
        Ok(RunSummary { tasks, unavailable: result.unavailable, is_batch: self.until_idle })
    }
}

/// A `RunSummary` says what one `run` command did.
#[derive(Serialize, JsonSchema)]
pub struct RunSummary {
    pub tasks: Vec<TaskView>,
    /// The reason why the engine stopped early, if an agent could not be used.
    pub unavailable: Option<String>,
    /// True if a failed task makes the command fail, as with `--until-idle`.
    #[serde(skip)]
    pub is_batch: bool,
}

impl VerbOutput for RunSummary {
    fn is_success(&self) -> bool {
        let has_failed = self.tasks.iter().any(|task| task.status == Status::Failed);
        self.unavailable.is_none() && !(self.is_batch && has_failed)
    }
}
