//! This module implements `output`, which prints the output of the steps of one iteration.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agent_call::{self, LiveOutput};
use crate::domain::caller::Access;
use crate::domain::checks::ValidationKind;
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::id::TaskId;
use crate::domain::run::{self, ExitReason, Protocol, StepKind};
use crate::engine::notice::Notice;
use crate::projections::task::Task;
use crate::sandbox::step::{self, StepFiles};
use crate::verbs::flags::common::TaskArg;
use crate::verbs::outputs::VerbOutput;
use crate::verbs::{Context, Verb};
use crate::workspace::LogPoint;

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Output {
    #[command(flatten)]
    #[serde(flatten)]
    which: TaskArg,
    /// Show the state at this event or time
    #[arg(long, value_name = "SEQ|TIME")]
    at: Option<LogPoint>,
    /// The iteration to print; 0 is the validation of the base [default: the latest]
    #[arg(long, value_name = "N")]
    iteration: Option<u32>,
    /// Keep printing until the task or the chosen iteration ends
    #[arg(short, long)]
    #[serde(default)]
    follow: bool,
}

impl Verb for Output {
    const ACCESS: Access = Access::Read;

    type Output = Option<IterationOutput>;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        context.workspace.rewind(self.at)?;
        let task = context.workspace.find(self.which.name()?)?;
        let (mut steps, latest) = finished_steps(context, &task, 0)?;
        let iteration = self.iteration.unwrap_or(latest);
        context.refuse_external(self.follow, "follow")?;
        if self.follow && self.at.is_some() {
            return Err(Error::invalid("--follow and --at exclude each other"));
        }
        if self.follow {
            return self.follow(context, iteration).map(|()| None);
        }
        steps.retain(|(number, _)| *number == iteration);
        let mut steps: Vec<_> = steps.into_iter().map(|(_, step)| step).collect();
        if let Some(running) = task
            .work
            .step()
            .filter(|step| iteration == latest && self.at.is_none() && may_see(context, step.kind))
        {
            let (protocol, files) =
                (protocol(&task, running.kind), StepFiles::of(&context.workspace, &running.id));
            let step =
                step_output(running.kind, &protocol, None, agent_call::output_so_far(&files)?);
            steps.push(StepOutput { ending: None, ..step });
        }
        if steps.is_empty() {
            let what =
                self.iteration.map_or("yet".into(), |number| format!("for iteration {number}"));
            return Err(Error::refused(format!("{} has no output {what}", task.id)));
        }
        Ok(Some(IterationOutput { id: task.id.clone(), iteration, steps }))
    }
}

impl Output {
    /// Prints output as it is written, from iteration `first` on.
    fn follow(&self, context: &mut Context, first: u32) -> Result<()> {
        let notices = context.notices;
        let is_wanted = |number| self.iteration.map_or(number >= first, |wanted| number == wanted);
        // `live` holds the running step's id, its output, and the number of lines printed so far.
        let (mut seen, mut live): (_, Option<(String, LiveOutput, usize)>) = (0, None);
        loop {
            let task = context.workspace.find(self.which.name()?)?;
            let (steps, latest) = finished_steps(context, &task, seen)?;
            // A run on the base has the number 0, but may be seen live during any iteration.
            let is_new_base_run = |number| number == 0 && seen > 0 && is_wanted(latest);
            for (_, step) in steps.iter().filter(|(it, _)| is_wanted(*it) || is_new_base_run(*it)) {
                let printed = live.take().map_or(0, |(.., printed)| printed);
                let rest = step.lines.iter().skip(printed).map(String::as_str);
                rest.chain(step.stderr.lines()).for_each(|line| notices(Notice::Output(line)));
            }
            seen = task.history.last().copied().unwrap_or_default();
            if task.has_ended() || self.iteration.is_some_and(|wanted| latest > wanted) {
                return Ok(());
            }
            if let Some(running) =
                task.work.step().filter(|step| is_wanted(latest) && may_see(context, step.kind))
            {
                live.take_if(|(step, ..)| *step != running.id);
                let (_, live, printed) = live.get_or_insert_with(|| {
                    let files = StepFiles::of(&context.workspace, &running.id);
                    (
                        running.id.clone(),
                        LiveOutput::new(&protocol(&task, running.kind), files, BTreeMap::new()),
                        0,
                    )
                });
                for event in live.read() {
                    notices(Notice::Output(&event.to_string()));
                    *printed += 1;
                }
            }
            std::thread::sleep(step::POLL_INTERVAL);
        }
    }
}

/// Returns true if the caller may see a step's output. Only a person may see a holdout's.
fn may_see(context: &Context, kind: StepKind) -> bool {
    kind != StepKind::Holdout || context.caller.rights == Access::Person
}

/// Returns the steps that finished after `after_seq`, each with its iteration number, and the
/// number of the latest iteration.
fn finished_steps(
    context: &Context,
    task: &Task,
    after_seq: u64,
) -> Result<(Vec<(u32, StepOutput)>, u32)> {
    let store = &context.workspace.store;
    let latest = task.work.iterations + u32::from(task.work.current.is_some());
    if task.history.last() <= Some(&after_seq) {
        return Ok((Vec::new(), latest));
    }
    let (mut steps, mut number, mut protocol) = (Vec::new(), 0, Protocol::COMMAND);
    for record in store.lines(&task.history)?.into_iter().filter_map(|line| line.record) {
        let (kind, command, output) = match &record.event {
            Event::IterationStarted { iteration, protocol: used, .. }
            | Event::ReviewerStarted { iteration, protocol: used, .. } => {
                (number, protocol) = (*iteration, used.clone());
                continue;
            }
            Event::PlannerStarted { protocol: used, .. } => {
                protocol = used.clone();
                continue;
            }
            Event::AttemptChosen { .. } => {
                (steps, number) = (Vec::new(), 0);
                continue;
            }
            Event::WorkSubmitted { iteration, .. } | Event::PartsGathered { iteration, .. } => {
                number = *iteration;
                continue;
            }
            Event::AgentFinished(agent) => (StepKind::Agent, None, &agent.output),
            Event::SetupFinished { command, output, .. } => {
                (StepKind::Setup, Some(command), &**output)
            }
            Event::ReviewerFinished(reviewer) => (StepKind::Reviewer, None, &reviewer.output),
            Event::PlannerFinished(planner) => (StepKind::Planner, None, &planner.output),
            Event::ValidationFinished(it) | Event::MergeValidated(it) => {
                let is_holdout = it.kind == ValidationKind::Holdout;
                (
                    if is_holdout { StepKind::Holdout } else { StepKind::Validation },
                    Some(&it.command),
                    &it.output,
                )
            }
            _ => continue,
        };
        if record.seq > after_seq && may_see(context, kind) {
            let protocol = if kind.is_agent() { &protocol } else { &Protocol::COMMAND };
            let mut step = step_output(
                kind,
                protocol,
                command.map(|it| store.load(it)).transpose()?,
                store.load(output)?,
            );
            // Under a manual claim, the base is validated in the middle of an iteration. The
            // validation's own number therefore overrides the current one.
            let mut iteration = number;
            if let Event::ValidationFinished(validation) = &record.event {
                (iteration, step.validation) = (validation.iteration, Some(validation.kind));
            }
            steps.push((iteration, step));
        }
    }
    Ok((steps, latest.max(number)))
}

/// Returns the format of a running step's output.
fn protocol(task: &Task, kind: StepKind) -> Protocol {
    let run = task.work.run.as_ref().filter(|_| kind.is_agent());
    run.map_or(Protocol::COMMAND, |(_, run)| run.settings.protocol())
}

fn step_output(
    kind: StepKind,
    protocol: &Protocol,
    command: Option<String>,
    output: run::Output<String>,
) -> StepOutput {
    let run::Output { ending, stdout, stderr, .. } = output;
    let lines = agent_call::events(protocol, &stdout).iter().map(ToString::to_string).collect();
    StepOutput { kind, validation: None, command, ending: Some(ending), stdout, stderr, lines }
}

/// An `IterationOutput` holds the output of every step of one iteration.
#[derive(Serialize, JsonSchema)]
pub struct IterationOutput {
    pub id: TaskId,
    /// The iteration's number. The validation of the base is iteration 0.
    pub iteration: u32,
    pub steps: Vec<StepOutput>,
}

/// A `StepOutput` holds the output of one step, such as an agent call or a validation.
#[derive(Serialize, JsonSchema)]
pub struct StepOutput {
    pub kind: StepKind,
    /// The kind of validation, if the step is a validation that has ended.
    pub validation: Option<ValidationKind>,
    /// The command that ran. Null for an agent call, and while the step is running.
    pub command: Option<String>,
    /// How the step ended. Null while it is running.
    pub ending: Option<ExitReason>,
    pub stdout: String,
    pub stderr: String,
    /// The standard output, formatted for a person to read.
    #[serde(skip)]
    pub lines: Vec<String>,
}

impl StepOutput {
    /// Returns the formatted standard output and then the standard error, line by line.
    pub fn display_lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().map(String::as_str).chain(self.stderr.lines())
    }
}

impl VerbOutput for Option<IterationOutput> {}
