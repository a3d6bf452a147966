//! This module implements `plan`, which gives a goal a plan from a file or from an interview with
//! the planner agent.

use std::path::PathBuf;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::caller::Access;
use crate::domain::error::{Error, Result};
use crate::domain::event::{Event, Record};
use crate::engine::machine::policy;
use crate::engine::notice::Notice;
use crate::formats::plan;
use crate::projections::task::Task;
use crate::rules::admission::{Admission, Claimant};
use crate::rules::interviews;
use crate::rules::questions;
use crate::verbs::flags::common::{self, TaskArg};
use crate::verbs::outputs::PlannedTask;
use crate::verbs::views::interview::{InterviewTurn, InterviewView, read_proposal};
use crate::verbs::{Context, Verb, views};

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Plan {
    #[command(flatten)]
    #[serde(flatten)]
    which: TaskArg,
    /// Let the planner answer its own questions, and store its plan without asking
    #[arg(short, long)]
    yes: bool,
    /// Store the plan in this YAML or JSON file (- for standard input)
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// Store this plan, which has the keys of a plan file
    #[arg(skip)]
    hierarchy: Option<plan::PlanFile>,
    /// Store the proposed plan
    #[arg(long)]
    accept: bool,
    /// Send the proposed plan back to the planner with this remark
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    revise: Option<String>,
    /// End the interview without storing a plan
    #[arg(long)]
    discard: bool,
    /// Return at once, and let the engine call the planner
    #[arg(long)]
    no_wait: bool,
}

impl Verb for Plan {
    const ACCESS: Access = Access::Write;

    type Output = PlannedTask;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let actions = [
            self.file.is_some(),
            self.hierarchy.is_some(),
            self.accept,
            self.discard,
            self.yes || self.revise.is_some(),
        ];
        if actions.into_iter().filter(|it| *it).count() > 1 {
            return Err(Error::invalid(
                "--file, --accept and --discard exclude each other, and also --yes and --revise",
            ));
        }
        let task = context.workspace.find(self.which.name()?)?;
        let awaits_consent = task.interview.as_ref().is_some_and(|it| it.awaits_consent);
        context.require_may_reword(task.id.as_str())?;
        if let Some(plan) = self.supplied_plan(context)? {
            context.require_allowed_commands(
                task.id.as_str(),
                plan.features().filter_map(|it| it.validate.as_ref()),
            )?;
            context.change(self.which.name()?, |decision, task| {
                interviews::store_plan(decision, task, &plan)
            })?;
            if task.planning.is_goal {
                context.note(
                    "the new milestones come after the goal's existing ones; `cancel` drops one",
                );
            }
        } else if self.discard {
            self.discard(context)?;
        } else if self.accept || self.yes && awaits_consent && self.revise.is_none() {
            self.accept(context, &task)?;
        } else {
            self.request(context, self.revise.as_deref())?;
            while self.take_turn(context)? {}
        }
        let task = context.workspace.task(&task.id)?;
        Ok(PlannedTask(views::plan::view(&mut context.workspace, &task)?))
    }
}

impl Plan {
    /// Returns the plan that the caller supplied in a file or in the request, if any.
    fn supplied_plan(&self, context: &Context) -> Result<Option<plan::PlanFile>> {
        self.hierarchy.iter().try_for_each(plan::PlanFile::check).map_err(Error::invalid)?;
        let read = |file: &PathBuf| plan::parse(file, &common::read_file(context, file)?);
        Ok(self.file.as_ref().map(read).transpose()?.or(self.hierarchy.clone()))
    }

    /// Asks for a planner call, with an optional remark on the last proposal.
    fn request(&self, context: &mut Context, remark: Option<&str>) -> Result<Rc<Task>> {
        let remark =
            remark.map(|remark| common::required_text("the remark", remark)).transpose()?;
        context.change(self.which.name()?, |decision, task| {
            interviews::request(decision, task, self.yes, remark.as_ref())
        })
    }

    fn discard(&self, context: &mut Context) -> Result<Rc<Task>> {
        context.change(self.which.name()?, interviews::discard)
    }

    /// Stores the proposal in `seen`, which is the task as the caller was shown it.
    fn accept(&self, context: &mut Context, seen: &Task) -> Result<Rc<Task>> {
        let none = || Error::refused(format!("no plan has been proposed for {}", seen.id));
        let proposal = interviews::of(seen)?.proposal.as_ref().ok_or_else(none)?;
        let plan = read_proposal(&context.workspace.store, proposal)?;
        context.change(self.which.name()?, |decision, task| {
            interviews::accept(decision, task, proposal, &plan)
        })
    }

    /// Runs the interview's next turn. Returns false if the interview is over, or if this command
    /// cannot continue it.
    fn take_turn(&self, context: &mut Context) -> Result<bool> {
        let task = context.workspace.find(self.which.name()?)?;
        let Some(interview) = task.interview.as_deref().filter(|_| !task.has_ended()) else {
            return Ok(false);
        };
        let view = InterviewView::of(&context.workspace.store, interview)?;
        match view.waits_for {
            InterviewTurn::Planner if self.no_wait || context.is_external() => Ok(false),
            InterviewTurn::Planner => call_planner(context, &task).map(|()| true),
            _ if !context.owns_stdin => Ok(false),
            InterviewTurn::Answers => self.ask_question(context, &view),
            InterviewTurn::Consent => self.ask_consent(context, &task, &view),
        }
    }

    fn ask_question(&self, context: &mut Context, view: &InterviewView) -> Result<bool> {
        let Some(open) = view.open_question() else {
            return Ok(false);
        };
        let question = format!("\n{open}\nA number, or your own answer:");
        let Some(line) = context.read_answer(&question, "1")? else { return Ok(false) };
        let words = open.choices.first().filter(|_| line.is_empty()).unwrap_or(&line);
        match context.change(self.which.name()?, |decision, task| {
            questions::answer(decision, task, Some(open.number), words, None)
        }) {
            Err(error) if error.kind.is_store_error() => return Err(error),
            Err(error) => (context.notices)(Notice::Warning(error.to_string())),
            Ok(_) => {}
        }
        Ok(true)
    }

    fn ask_consent(
        &self,
        context: &mut Context,
        task: &Task,
        view: &InterviewView,
    ) -> Result<bool> {
        let outline = view.proposal.as_ref().map(plan::PlanFile::outline).unwrap_or_default();
        let question = format!("\n{outline}\n\nStore this plan? yes, no, or what to change:");
        let Some(line) = context.read_answer(&question, "")? else { return Ok(false) };
        match line.to_lowercase().trim_end_matches(['.', '!']) {
            "" => return Ok(true),
            "y" | "yes" | "ok" => self.accept(context, task),
            "n" | "no" => self.discard(context),
            _ => self.request(context, Some(&line)),
        }
        .map(|_| true)
    }
}

/// Runs the planner until it needs a person. Returns an error with the cause if it could not
/// finish.
fn call_planner(context: &mut Context, task: &Task) -> Result<()> {
    let (notices, after_seq) = (context.notices, task.history.last().copied().unwrap_or_default());
    // The planner releases the task at the end of its turn. That event is not printed, since the
    // user is about to see the planner's question.
    let filtered = |notice: Notice| match notice {
        Notice::Progress(Record {
            event: Event::TaskReleased { unavailable: None, waits: None },
            ..
        }) => {}
        other => notices(other),
    };
    let result = context.run_tasks(std::slice::from_ref(&task.id), after_seq, &filtered)?;
    let (task, (policy, halt)) =
        (context.workspace.task(&task.id)?, policy::for_reporting(&context.workspace));
    if task.has_ended() || task.interview.as_ref().is_none_or(|it| it.awaits_person()) {
        return Ok(());
    }
    let engine = Claimant::Engine(&policy, context.workspace.now());
    let obstacle =
        context.workspace.read(|state| Ok(Admission::new(state, engine).admit(&task).err()))?;
    let cause = result
        .unavailable
        .or(obstacle.map(|it| format!("it {it}")))
        .or(halt)
        .unwrap_or("it was stopped".into());
    Err(Error::refused(format!("{} has no plan yet: {cause}", task.id))
        .hint(format!("`nightsmith plan {}` goes on from here", task.id)))
}
