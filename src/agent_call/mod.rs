//! This module runs an agent. Every call for a task goes through `call`, so every cost is first
//! reserved and then recorded.
//!
//! This file starts and monitors a call. `live` reads its output, and `finish` records its result.
//! `unlogged` makes a call that belongs to no task, and `usage` asks how much of a subscription is used.

mod finish;
mod live;
pub mod unlogged;
mod usage;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

pub use self::finish::{StartedCall, finish};
pub use self::live::{LiveOutput, events, output_so_far};
use crate::agent::{self, Adapter, LaunchRequest};
use crate::domain::config::Config;
use crate::domain::error::{Error, ErrorKind, IoContext, OrLog, Result};
use crate::domain::event::Event;
use crate::domain::gate_settings::commands::Services;
use crate::domain::money::MicroUsd;
use crate::domain::run::{CallOutcome, Purpose, Settings, StepKind, StepProgress};
use crate::domain::sandbox::SandboxSettings;
use crate::domain::skill::Skill;
use crate::os::clock::ZONE;
use crate::rules::agents::Agent;
use crate::rules::policy::Policy;
use crate::rules::settings::logged_model;
use crate::rules::{budgets, claims};
use crate::sandbox::step::{self, StepFiles, StepHandle, StepResult, StepSpec};
use crate::sandbox::{Job, Sandbox, WorkDir};
use crate::workspace::Workspace;
use crate::workspace::claim_writer::ClaimWriter;
use crate::workspace::recorder::Recorder;

/// An `AgentCall` describes one call of an agent that is about to be made.
pub struct AgentCall<'a> {
    /// The id of the call's step.
    pub step: &'a str,
    pub role: Purpose,
    pub iteration: u32,
    pub prompt: &'a str,
    /// The parts of the prompt as JSON, for the log.
    pub parts: Option<String>,
    /// The path and the content of each file that the prompt refers to. All are in the step's folder.
    pub files: &'a [(PathBuf, Vec<u8>)],
    /// The skills that the agent may load when it needs them.
    pub skills: &'a BTreeMap<String, Skill>,
    /// The number of the task's messages that the prompt contains. Later ones are sent as they
    /// arrive, if the agent can receive messages while it works.
    pub messages: usize,
    pub work_dir: &'a WorkDir,
    /// The agent, its permissions and its timers.
    pub settings: &'a Settings,
    pub model: &'a str,
    pub disallowed_tools: Option<&'a str>,
    /// The id of the conversation to resume.
    pub resume: Option<&'a str>,
    /// A JSON Schema that the answer must meet.
    pub answer_schema: Option<&'a str>,
}

/// Fails, with a hint, if the agent or the reviewer that `settings` names cannot be used at all.
pub fn check_usable(settings: &Settings) -> Result<()> {
    check_agent(settings).and_then(|()| check_agent(&settings.for_reviewer()))
}

fn check_agent(settings: &Settings) -> Result<()> {
    let adapter = agent::adapter(&settings.protocol());
    match &settings.sandbox {
        _ if settings.agent_command.is_some() => Ok(()),
        Some(sandbox) if !sandbox.name.has_host_tools() => Ok(()),
        Some(_) => agent::find_program(adapter).map(drop),
        None => {
            agent::find_program(adapter).and_then(|_| adapter.check_mode_on_host(settings.mode))
        }
    }
}

/// Makes a call, and returns its outcome and its answer. The error is `Deferred` if a budget or a
/// rate limit does not allow the call yet.
pub fn call(
    writer: &mut ClaimWriter,
    sandbox: &Sandbox,
    config: &Config,
    call: &AgentCall,
) -> Result<(CallOutcome, String)> {
    let AgentCall { step: id, iteration, prompt, settings, model, .. } = *call;
    let (kind, announcement) = start_event(call);
    sandbox.start(call.work_dir, &mut || writer.must_stop())?;
    let (agent, policy) = (Agent::in_use(settings), Policy::new(config.clone(), ZONE.clone()));
    usage::refresh(writer, config, &agent)?;
    if writer.must_stop() {
        return Err(Error::new(ErrorKind::Interrupted, "the task was stopped"));
    }
    let (spend_cap, needs_subscription) = writer.decide(|decision, task| {
        let current = decision.task(task)?;
        let is_exempt =
            budgets::is_exempt_by_subscription(&decision.state, &current, &agent.protocol, config);
        Ok((claims::begin_call(decision, task, id, &agent, &policy)?, is_exempt))
    })?;
    let files = StepFiles::of(&writer.workspace, id);
    files.create(prompt, &writer.secrets)?;
    for (path, content) in call.files {
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        folder.and_then(|()| fs::write(path, content)).cannot("write", path)?;
    }
    // Only the agent that builds runs the tests.
    let checks = writer.workspace.store.load(&settings.checks)?.filter(|_| kind == StepKind::Agent);
    let services = &checks.and_then(|checks| checks.services).unwrap_or_default();
    let earlier_cost = writer.task()?.work.cost_of_conversation(call.resume);
    let mut job =
        job(&writer.workspace, config, call, &files, services, (spend_cap, earlier_cost))?;
    job.variables.push(("NIGHTSMITH_TASK".into(), writer.id.as_str().into()));
    let spec = StepSpec { start_event: Some(announcement), ..step_spec(call, kind) };
    let mut monitor = Monitor {
        needs_subscription,
        messages_sent: (kind == StepKind::Agent).then_some(call.messages),
        ..Monitor::new(settings, config, files, spend_cap)
    };
    let StepResult { output, sandbox_error, .. } =
        step::run(writer, sandbox, &job, spec, &mut |writer, handle| {
            let progress = monitor.check(handle);
            if matches!(progress, StepProgress::Working) {
                // A message that cannot be sent here is included in the next prompt.
                monitor.send_messages(writer, handle).or_log("steer the agent");
            }
            progress
        })?;
    let missing = output.ending.is_not_found().then(|| agent::describe_exit(&output));
    let started = StartedCall { step: id, kind, iteration, settings, model };
    let (outcome, answer) = finish(writer, config, &started, output)?;
    // An agent that is missing from the host blocks every task. One that is missing from a sandbox
    // is only this task's error, because another task's sandbox may have it.
    let missing = missing.filter(|_| outcome == CallOutcome::Unavailable);
    let missing = sandbox
        .settings()
        .zip(missing)
        .map(|(sandbox, details)| missing_agent_error(sandbox, &details));
    sandbox_error.or(missing).map_or(Ok((outcome, answer)), Err)
}

fn step_spec<'a>(call: &AgentCall<'a>, kind: StepKind) -> StepSpec<'a> {
    let timers = call.settings.timers;
    StepSpec {
        id: call.step,
        kind,
        first_line: agent::adapter(&call.settings.protocol()).first_line(call.prompt),
        start_event: None,
        limit_ms: timers.agent_ms,
        silence_ms: timers.silence_ms,
        linger_ms: timers.linger_ms,
    }
}

fn missing_agent_error(sandbox: &SandboxSettings, details: &str) -> Error {
    let error = Error::failed(format!("the sandbox {sandbox} lacks the agent: {details}"));
    error.hint(if sandbox.name.has_host_tools() {
        "install it, or name its folder under sandbox.bubblewrap.readable"
    } else {
        "install it in the sandbox, as docs/security.md shows"
    })
}

/// A `Monitor` watches a running call, to stop it early or to forward the user's messages.
struct Monitor {
    adapter: &'static dyn Adapter,
    live: LiveOutput,
    /// The cost at which Nightsmith must stop the call, if the agent does not enforce that itself.
    spend_cap: Option<MicroUsd>,
    /// True if the call is exempt from budgets only because a subscription is expected to cover it.
    needs_subscription: bool,
    /// The number of the task's messages that the agent has received, if it can be sent more.
    messages_sent: Option<usize>,
}

impl Monitor {
    fn new(
        settings: &Settings,
        config: &Config,
        files: StepFiles,
        spend_cap: Option<MicroUsd>,
    ) -> Self {
        let adapter = agent::adapter(&settings.protocol());
        Self {
            adapter,
            live: LiveOutput::new(&settings.protocol(), files, config.prices.clone()),
            spend_cap: spend_cap.filter(|_| !adapter.capabilities().enforces_spend_cap),
            needs_subscription: false,
            messages_sent: None,
        }
    }

    fn check(&mut self, handle: &mut StepHandle) -> StepProgress {
        if self.adapter.capabilities().prints_events {
            self.live.read();
        }
        let parser = &mut self.live.parser;
        parser.replies().iter().for_each(|line| handle.send_line(line));
        handle.cancel_line = parser.cancel_line();
        let progress = parser.progress();
        match progress {
            // An empty line closes the agent's input, so that the agent exits.
            StepProgress::Answered => handle.send_line(""),
            // The call turned out to be billed, so it is stopped and made again under the budgets.
            StepProgress::Working if self.needs_subscription && parser.is_billed() => {
                return StepProgress::Hopeless;
            }
            StepProgress::Working
                if self.spend_cap.is_some() && parser.cost() >= self.spend_cap =>
            {
                return StepProgress::Hopeless;
            }
            StepProgress::Working | StepProgress::Hopeless => {}
        }
        progress
    }

    fn send_messages(&mut self, writer: &mut ClaimWriter, handle: &mut StepHandle) -> Result<()> {
        let takes_messages = self.adapter.user_message("").is_some();
        let Some(sent) = self.messages_sent.as_mut().filter(|_| takes_messages) else {
            return Ok(());
        };
        for message in writer.task()?.work.messages.iter().skip(*sent) {
            let line =
                self.adapter.user_message(&format!("The user says: {}", writer.text(message)?));
            if let Some(line) = &line {
                handle.send_line(line);
            }
            *sent += 1;
            writer.record_or_skip(Event::AgentSteered { message: message.clone() })?;
        }
        Ok(())
    }
}

fn job<'a>(
    workspace: &Workspace,
    config: &Config,
    call: &AgentCall<'a>,
    files: &StepFiles,
    services: &'a Services,
    (spend_cap, earlier_cost): (Option<MicroUsd>, MicroUsd),
) -> Result<Job<'a>> {
    let (settings, work_dir, store) = (call.settings, call.work_dir, &workspace.store);
    let adapter = agent::adapter(&settings.protocol());
    let launch = adapter.launch(&LaunchRequest {
        command: store.load(&settings.agent_command)?.as_deref(),
        folder: &work_dir.folder,
        model: call.model,
        mode: settings.mode,
        only_reads: call.role.is_read_only(),
        is_sandboxed: settings.sandbox.is_some(),
        allowed_tools: &store.load(&settings.allowed_tools)?,
        disallowed_tools: call.disallowed_tools,
        skills: call.skills,
        resume: call.resume,
        earlier_cost,
        answer_schema: call.answer_schema,
        spend_cap,
        files: &files.for_adapter(),
    });
    let launch = launch.cannot("prepare the agent's call in", &files.dir)?;
    let cap = spend_cap.map(|cap| ("NIGHTSMITH_MAX_COST_USD".into(), cap.usd().to_string().into()));
    let mut variables = variables(workspace, call, files);
    variables.extend(cap.into_iter().chain(adapter.credentials(config)).chain(launch.variables));
    let (argv, login) = (launch.argv, adapter.login());
    Ok(Job {
        work_dir,
        dir: &work_dir.folder,
        argv,
        variables,
        services,
        omits_port: false,
        is_agent: true,
        login,
    })
}

/// Returns the kind of the call's step, and the event that logs its start.
fn start_event(call: &AgentCall) -> (StepKind, Event) {
    let (iteration, protocol) = (call.iteration, call.settings.protocol());
    let (model, prompt, parts) = (
        logged_model(call.settings, call.model).into(),
        call.prompt.into(),
        call.parts.clone().map(Into::into),
    );
    match call.role {
        Purpose::Review => {
            (StepKind::Reviewer, Event::ReviewerStarted { iteration, protocol, model, prompt })
        }
        Purpose::Plan => (StepKind::Planner, Event::PlannerStarted { protocol, model, prompt }),
        _ => {
            let messages = Some(call.messages).filter(|count| *count > 0);
            (
                StepKind::Agent,
                Event::IterationStarted { iteration, protocol, model, prompt, parts, messages },
            )
        }
    }
}

fn variables(
    workspace: &Workspace,
    call: &AgentCall,
    files: &StepFiles,
) -> Vec<(String, OsString)> {
    let variables: [(_, OsString); _] = [
        ("NIGHTSMITH_DIR", workspace.dir.clone().into()),
        ("NIGHTSMITH_ITERATION", call.iteration.to_string().into()),
        ("NIGHTSMITH_MODEL", call.model.into()),
        ("NIGHTSMITH_ROLE", call.role.to_string().into()),
        ("NIGHTSMITH_PROMPT_FILE", files.stdin().into()),
        ("NIGHTSMITH_REPORT", files.for_adapter().report().into()),
    ];
    variables.into_iter().map(|(name, value)| (name.into(), value)).collect()
}
