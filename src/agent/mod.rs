//! Calling an agent, and making sense of what it left.

mod account;
mod claude;
mod command;
mod stream;

use std::ffi::OsString;

pub use self::account::account;
use crate::domain::config::Config;
use crate::domain::error::{Attempt, Result};
use crate::domain::event::{AgentFinished, Event};
use crate::domain::limits;
use crate::domain::money::MicroUsd;
use crate::domain::run::{Ending, Outcome, Output, Protocol, Purpose, Settings, StepKind};
use crate::domain::text::ends;
use crate::git;
use crate::os::files::Tail;
use crate::sandbox::step::{self, Files, Leash, Plan, Standing};
use crate::sandbox::{Job, Sandbox, Site, environment};
use crate::workspace::holder::Holder;
use crate::workspace::recorder::Recorder;

pub struct Call<'a> {
    pub role: Purpose,
    pub iteration: u32,
    pub prompt: &'a str,
    /// How many of the task's messages the prompt holds. Claude Code is told later ones as they come.
    pub messages: usize,
    pub site: &'a Site,
    /// The agent, its permissions and its timers.
    pub settings: &'a Settings,
    pub model: &'a str,
    pub disallowed_tools: Option<&'a str>,
    /// The conversation to go on with.
    pub resume: Option<&'a str>,
    /// A JSON Schema that the answer must meet.
    pub answer_schema: Option<&'a str>,
    pub spend_cap: Option<MicroUsd>,
}

/// What came of a call.
#[derive(Debug)]
struct Report {
    outcome: Outcome,
    answer: String,
    conversation: Option<String>,
    turns: Option<u32>,
    denied_tools: Vec<String>,
    cost: Option<MicroUsd>,
    is_estimate: bool,
}

/// Why the agent cannot be used at all, and what to do about it.
pub fn unavailable(settings: &Settings) -> Option<String> {
    (settings.protocol() == Protocol::Claude).then(|| claude::unavailable(settings)).flatten()
}

/// Every agent call goes through here, and so every cost is recorded. Returns its outcome and its answer.
pub fn call(
    holder: &mut Holder,
    sandbox: &dyn Sandbox,
    config: &Config,
    call: &Call,
) -> Result<(Outcome, String)> {
    let Call { iteration, prompt, site, settings, .. } = *call;
    let (mut id, protocol) = (holder.new_step()?, settings.protocol());
    let (model, text) = (call.model.into(), prompt.into());
    let (kind, announcement) = if call.role == Purpose::Review {
        // Another step may be starting at this moment, under the same number.
        id.push('r');
        (StepKind::Reviewer, Event::ReviewerStarted { iteration, protocol, model, prompt: text })
    } else {
        (StepKind::Agent, Event::IterationStarted { iteration, protocol, model, prompt: text })
    };
    let files = Files::of(&holder.workspace, &id);
    let mut variables = variables(holder, call, &files);
    variables.extend(environment::select(account::variables(protocol, config)));
    let argv = if let Some(command) = holder.optional_text(settings.agent_command.as_ref())? {
        vec!["sh".into(), "-c".into(), command.into()]
    } else {
        variables.extend(claude::variables());
        claude::argv(call, &holder.text(&settings.allowed_tools)?)
    };
    let plan = Plan {
        id: &id,
        kind,
        stdin: prompt,
        opening: (protocol == Protocol::Claude).then(|| claude::message(prompt)),
        announcement: Some(announcement),
        limit_ms: settings.timers.agent_ms,
        silence_ms: settings.timers.silence_ms,
        linger_ms: settings.timers.linger_ms,
    };
    let (mut live, mut told) = (Live::new(protocol, files), call.messages);
    let mut attend = |holder: &mut Holder, leash: &mut Leash| {
        let standing = live.standing();
        match standing {
            Standing::Answered => leash.say(""),
            // What cannot be passed on now is in the next prompt.
            Standing::Working if protocol == Protocol::Claude && kind == StepKind::Agent => {
                let _ = steer(holder, leash, &mut told);
            }
            _ => {}
        }
        standing
    };
    let job = Job { site, dir: &site.folder, argv, variables };
    let output = step::run(holder, sandbox, &job, plan, &mut attend)?;
    finish(holder, protocol, (&id, kind), iteration, output)
}

fn steer(holder: &mut Holder, leash: &mut Leash, told: &mut usize) -> Result<()> {
    for message in holder.task()?.work.messages.iter().skip(*told) {
        leash.say(&claude::message(&format!("The user says: {}", holder.text(message)?)));
        *told += 1;
        holder.record([Event::AgentSteered { message: message.clone() }])?;
    }
    Ok(())
}

/// Records the end and the cost of the call `step`, whoever started it.
pub fn finish(
    holder: &mut Holder,
    protocol: Protocol,
    (step, kind): (&str, StepKind),
    iteration: u32,
    mut output: Output,
) -> Result<(Outcome, String)> {
    let files = Files::of(&holder.workspace, step);
    holder.mask_output(&mut output);
    let mut report = match protocol {
        Protocol::Command => command::report(&files, &output),
        Protocol::Claude => {
            let (stream, transcript) =
                stream::read(&files.stdout()).cannot("read", &files.stdout())?;
            output.stdout = transcript.into();
            claude::report(stream, &output)
        }
    };
    holder.secrets.mask(&mut report.answer);
    let Report { outcome, answer, conversation, turns, denied_tools, cost, is_estimate } = report;
    let said = ends(&answer, limits::ANSWER_BYTES);
    let answer = said.as_str().into();
    let finished =
        AgentFinished { iteration, outcome, answer, conversation, turns, denied_tools, output };
    let event =
        if kind == StepKind::Reviewer { Event::ReviewerFinished } else { Event::AgentFinished };
    holder.record([
        event(Box::new(finished)),
        Event::CostRecorded { step: step.into(), micro_usd: cost, estimated: is_estimate },
    ])?;
    files.remove();
    Ok((outcome, said))
}

fn variables(holder: &Holder, call: &Call, files: &Files) -> Vec<(String, OsString)> {
    let variables: [(_, OsString); _] = [
        ("NIGHTSMITH_TASK", holder.id.as_str().into()),
        ("NIGHTSMITH_ITERATION", call.iteration.to_string().into()),
        ("NIGHTSMITH_MODEL", call.model.into()),
        ("NIGHTSMITH_ROLE", call.role.to_string().into()),
        ("NIGHTSMITH_PROMPT_FILE", files.stdin().into()),
        ("NIGHTSMITH_REPORT", command::report_file(files).into()),
        // Its own commits become part of the branch.
        ("GIT_CONFIG_COUNT", "1".into()),
        ("GIT_CONFIG_KEY_0", git::DURABLE.0.into()),
        ("GIT_CONFIG_VALUE_0", git::DURABLE.1.into()),
    ];
    variables.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

/// The outcome of a call that was ended from outside.
fn cut_short(ending: Ending) -> Option<Outcome> {
    match ending {
        Ending::Stopped => Some(Outcome::Interrupted),
        Ending::TimedOut | Ending::Silent => Some(Outcome::TimedOut),
        Ending::Exited(_) | Ending::Signaled(_) => None,
    }
}

/// How the agent ended, with its last words on standard error.
fn last_words(output: &Output) -> String {
    let said = ends(output.stderr.inline().unwrap_or_default().trim(), limits::REASON_BYTES);
    let colon = if said.is_empty() { "" } else { ": " };
    format!("it {}{colon}{said}", output.ending)
}

/// An agent's stored output, as lines for a person.
pub fn describe(protocol: Protocol, stdout: &str) -> Vec<String> {
    let mut reader = Reader::new(protocol);
    stdout.lines().flat_map(|line| reader.line(line)).collect()
}

struct Reader(Option<stream::Stream>);

impl Reader {
    fn new(protocol: Protocol) -> Self {
        Self((protocol == Protocol::Claude).then(stream::Stream::default))
    }

    fn line(&mut self, line: &str) -> Vec<String> {
        match &mut self.0 {
            Some(stream) => stream.take(line),
            None => vec![line.trim_end().into()],
        }
    }
}

/// Follows the output of a step that is still running.
pub struct Live {
    files: Files,
    tail: Option<Tail>,
    reader: Reader,
}

impl Live {
    pub fn new(protocol: Protocol, files: Files) -> Self {
        Self { files, tail: None, reader: Reader::new(protocol) }
    }

    /// What it has done since the last look, as lines for a person.
    pub fn news(&mut self) -> Vec<String> {
        if self.tail.is_none() {
            self.tail = Tail::open(&self.files.stdout(), limits::OUTPUT_LINE_BYTES).ok();
        }
        let lines = std::iter::from_fn(|| self.tail.as_mut()?.line().ok()?);
        // Bounded, so that an agent that floods its output cannot hold up the timers.
        let lines: Vec<_> = lines.take(limits::LINES_PER_LOOK).collect();
        lines.iter().flat_map(|line| self.reader.line(line)).collect()
    }

    /// What it has cost so far, where that can be told.
    pub fn cost(&self) -> Option<MicroUsd> {
        self.reader.0.as_ref().map(|stream| stream.cost().0)
    }

    fn standing(&mut self) -> Standing {
        if self.reader.0.is_some() {
            self.news();
        }
        self.reader.0.as_ref().map_or(Standing::Working, claude::standing)
    }
}
