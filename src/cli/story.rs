//! Events as sentences.

use jiff::tz::TimeZone;

use super::style::{Span, Tone};
use crate::domain::event::{AgentFinished, Event, Record, RunStarted};
use crate::domain::money::Spend;
use crate::domain::run::{AfterStop, Outcome, Output, Protocol, Ruling, StepKind};
use crate::domain::text::{Text, headline};
use crate::domain::time::{Time, spoken};
use crate::store::line::Line;

const QUOTE_CHARS: usize = 300;

pub fn local(time: Time, format: &str) -> String {
    TimeZone::system().to_datetime(time.timestamp()).strftime(format).to_string()
}

/// A line of the log, for `events`.
pub fn entry(line: &Line) -> Vec<Span> {
    let seq = Tone::Faint.of(format!("{:>5}  ", line.seq));
    let Some(record) = &line.record else { return vec![seq, "an event of a later version".into()] };
    let task = record.task.as_ref().map_or("-", |task| task.as_str());
    let time = Tone::Faint.of(local(record.time, "%Y-%m-%d %H:%M:%S  "));
    let (tone, sentence) = tell(&record.event);
    vec![seq, time, format!("{task:12}  {:19}  ", record.event.name()).into(), tone.of(sentence)]
}

/// What someone who is watching would want to know of an event, if anything.
pub fn progress(record: &Record) -> Option<Span> {
    let indent = match &record.event {
        Event::TaskCreated(spec) => {
            let id = record.task.as_ref()?;
            return Some(Tone::Strong.of(format!("task {id}: {}", quote(&spec.title))));
        }
        Event::StepStarted(step) if step.kind == StepKind::Agent => return None,
        // The ruling that follows says the same, and quotes the cause.
        Event::ValidationFinished { iteration: 1.., output, .. } if !output.ending.is_success() => {
            return None;
        }
        Event::CostRecorded { micro_usd: None, .. }
        | Event::EdgeAdded { .. }
        | Event::TaskClaimed { .. }
        | Event::WorktreeAssigned { .. }
        | Event::WorktreeRemoved { .. }
        | Event::IterationFinished { ruling: Ruling::Pass { .. } | Ruling::Void, .. } => {
            return None;
        }
        Event::StepStarted(_)
        | Event::StepAbandoned { .. }
        | Event::SetupFinished { .. }
        | Event::AgentFinished(_)
        | Event::CostRecorded { .. }
        | Event::WorkCommitted { .. }
        | Event::ValidationFinished { .. }
        | Event::IterationFinished { .. } => "  ",
        _ => "",
    };
    let (tone, sentence) = tell(&record.event);
    Some(tone.of(format!("{indent}{sentence}")))
}

fn tell(event: &Event) -> (Tone, String) {
    use Tone::{Bad, Caution, Faint, Good, Plain, Strong};
    match event {
        Event::StoreCreated { store } => (Plain, format!("created the store {store}")),
        Event::TailCut { saved, .. } => {
            (Caution, format!("cut an unfinished write; blob {} has it", saved.hash))
        }
        Event::FileRejected { reason, .. } => (Caution, quote(reason)),
        Event::TaskCreated(spec) => (Plain, quote(&spec.title)),
        Event::EdgeAdded { from, .. } => (Plain, format!("depends on {from}")),
        Event::TaskClaimed { holder, .. } => (Plain, format!("claimed by {holder}")),
        Event::ClaimExpired { .. } => {
            (Caution, "its runner died; the work resumes after the last finished step".into())
        }
        Event::TaskReleased { unavailable: Some(why) } => {
            (Caution, format!("back in the queue: {}", quote(why)))
        }
        Event::TaskReleased { unavailable: None } => {
            (Caution, "stopped, and back in the queue".into())
        }
        Event::StopRequested { then: AfterStop::Queue } => (Faint, "asked to stop".into()),
        Event::StopRequested { then: AfterStop::Cancel } => (Faint, "asked to cancel".into()),
        Event::ReviewRequested { reason } => {
            (Caution, format!("needs a person: {}", quote(reason)))
        }
        Event::TaskResolved { verdict, .. } => (Good, format!("done: {verdict}")),
        Event::TaskFailed(failure) => (Bad, format!("failed: {}", quote(&failure.reason))),
        Event::TaskCanceled { .. } => (Caution, "canceled".into()),
        Event::TaskRetried { fresh: true, .. } => (Plain, "queued again, to start over".into()),
        Event::TaskRetried { .. } => (Plain, "queued again".into()),
        Event::RunStarted(run) => (Plain, run_started(run)),
        Event::WorktreeAssigned { path, branch } => {
            (Plain, format!("{branch} in {}", path.display()))
        }
        Event::WorktreeRemoved { path } => (Plain, format!("removed {}", path.display())),
        Event::WorktreeKept { path, reason } => {
            (Caution, format!("kept {}: {}", path.display(), quote(reason)))
        }
        Event::StepStarted(step) => (
            Faint,
            match step.kind {
                StepKind::Setup => "setting up…".into(),
                StepKind::Agent => "the agent is working…".into(),
                StepKind::Validation => "validating…".into(),
            },
        ),
        Event::StepAbandoned { .. } => (Caution, "that step was cut short".into()),
        Event::SetupFinished { command, output } => {
            script(&format!("`{}`", quote(command)), output)
        }
        Event::IterationStarted { iteration, .. } => (Strong, format!("iteration {iteration}")),
        Event::AgentFinished(agent) => agent_finished(agent),
        Event::CostRecorded { micro_usd, estimated, .. } => {
            let mut spend = Spend::default();
            spend.add(*micro_usd, *estimated);
            (Plain, format!("cost {spend}"))
        }
        Event::WorkCommitted { commit, diff, .. } => {
            (Plain, format!("committed {} ({diff})", commit.short()))
        }
        Event::ValidationFinished { iteration: 0, output, .. } => {
            (Plain, script("on the base, validation", output).1)
        }
        Event::ValidationFinished { output, .. } => script("validation", output),
        Event::IterationFinished { ruling, .. } => match ruling {
            Ruling::Pass { verdict } => (Good, format!("passed the gate: {verdict}")),
            Ruling::Retry { reason, .. } | Ruling::NeedsPerson { reason } => (Bad, quote(reason)),
            Ruling::Void => (Plain, "does not count".into()),
        },
    }
}

fn run_started(run: &RunStarted) -> String {
    let settings = &run.settings;
    let agent = match settings.protocol() {
        Protocol::Claude => format!("{} ({}, {})", settings.agent, settings.model, settings.mode),
        Protocol::Command => format!("the agent `{}`", settings.agent),
    };
    let place = match (&run.base, &run.folder) {
        (Some(base), _) => format!("from {}", base.short()),
        (None, folder) => format!("in place in {}", folder.clone().unwrap_or_default().display()),
    };
    let payer =
        run.account.as_ref().map(|account| format!(", paid by {account}")).unwrap_or_default();
    format!("working {place} with {agent}{payer}")
}

fn agent_finished(agent: &AgentFinished) -> (Tone, String) {
    let (tone, how) = match agent.outcome {
        Outcome::Completed => (Tone::Plain, "finished"),
        Outcome::Failed | Outcome::Rejected => (Tone::Bad, "failed"),
        Outcome::TimedOut => (Tone::Bad, "ran out of time"),
        Outcome::Unavailable => (Tone::Bad, "could not work"),
        Outcome::Interrupted => (Tone::Caution, "was stopped"),
    };
    let said = (agent.outcome == Outcome::Completed)
        .then(|| quote(&agent.answer))
        .filter(|said| !said.is_empty());
    let said = said.map(|said| format!(": {said}")).unwrap_or_default();
    let denied = match &*agent.denied_tools {
        [] => String::new(),
        tools => format!(" (denied: {})", tools.join(", ")),
    };
    (tone, format!("the agent {how}{}{denied}{said}", after(&agent.output)))
}

fn script(what: &str, output: &Output) -> (Tone, String) {
    if output.ending.is_success() {
        (Tone::Good, format!("{what} passed{}", after(output)))
    } else {
        (Tone::Bad, format!("{what} failed{}: it {}", after(output), output.ending))
    }
}

fn after(output: &Output) -> String {
    output.duration_ms.map(|ms| format!(" after {}", spoken(ms))).unwrap_or_default()
}

fn quote(text: &Text) -> String {
    match text {
        Text::Inline(text) => headline(text, QUOTE_CHARS),
        Text::Blob(blob) => format!("({} bytes)", blob.bytes),
    }
}
