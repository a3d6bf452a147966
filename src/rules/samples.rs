//! This module provides sample tasks and events for tests.

use jiff::tz::TimeZone;

use super::decision::DecisionContext;
use super::edits::ListEdits;
use super::lifecycle::NewTask;
use super::policy::Policy;
use super::settings;
use crate::domain::caller::Caller;
use crate::domain::checks::{Validation, ValidationKind};
use crate::domain::config::Config;
use crate::domain::event::{AgentFinished, Cost, DispatcherId, Event, RunStarted};
use crate::domain::id::{Commit, TaskId};
use crate::domain::list_items;
use crate::domain::money::MicroUsd;
use crate::domain::run::{
    CallOutcome, DiffSize, ExitReason, Output, ProcessId, Protocol, Purpose, Ruling, Settings,
    Step, StepKind,
};
use crate::domain::task::{Base, EdgeKind, FailureClass, Kind, Options, Project, Source, Spec};
use crate::domain::time::Time;
use crate::formats::config_file;

pub fn context() -> DecisionContext {
    DecisionContext {
        caller: Caller::local("ci-1", Source::Cli),
        now: Time(1_798_164_847_120),
        seed: 7,
        machine: None,
    }
}

pub fn id(id: &str) -> TaskId {
    id.parse().unwrap()
}

pub fn dispatcher() -> DispatcherId {
    DispatcherId { host: "build-1".into(), pid: 4100 }
}

pub fn commit() -> Commit {
    Commit("c0".repeat(20))
}

pub fn spec() -> Spec {
    Spec {
        kind: Some(Kind::Afk),
        project: Some(Project {
            name: "api".into(),
            root: "/code/api".into(),
            subfolder: None,
            git: true,
            ..Project::default()
        }),
        base: Some(Base { branch: Some("main".into()), commit: None, dirty: None }),
        options: Options {
            validate: Some("make test".into()),
            max_iterations: Some(2),
            ..Options::default()
        },
        ..Spec::new("Fix the race".into(), "Fix the race in the token refresh".into(), Source::Cli)
    }
}

pub fn new_task(name: &str) -> NewTask {
    NewTask { id: Some(id(name)), spec: spec(), lists: ListEdits::default(), approval: None }
}

pub fn policy(config: &str) -> Policy {
    let layers = config_file::parse("c.yaml".as_ref(), config.as_bytes(), &|_| None).unwrap();
    Policy::new(config_file::merge(&layers, &|_| None).unwrap(), TimeZone::UTC)
}

pub fn output(exit_code: i32) -> Output {
    Output {
        ending: ExitReason::Exited(exit_code),
        duration_ms: Some(1200),
        stdout: "out".into(),
        stderr: "err".into(),
    }
}

pub fn settings() -> Settings {
    settings::resolve(&spec(), None, &Config::default()).unwrap()
}

pub fn run_started() -> Event {
    run_started_on(&spec())
}

pub fn run_started_on(spec: &Spec) -> Event {
    Event::RunStarted(Box::new(RunStarted {
        purpose: Purpose::Build,
        base: Some(commit()),
        folder: None,
        account: Some("your Claude login".into()),
        subscription: false,
        settings: settings::resolve(spec, None, &Config::default()).unwrap(),
    }))
}

pub fn step(kind: StepKind) -> Step {
    Step {
        id: "3-1".into(),
        kind,
        process: ProcessId { boot: "b007".into(), pid: 4200, started: "981".into() },
        guest: None,
    }
}

pub fn validated(iteration: u32, exit_code: i32) -> Event {
    Event::ValidationFinished(Box::new(Validation {
        step: None,
        iteration,
        kind: ValidationKind::Plain,
        commit: Some(commit()),
        command: "make test".into(),
        output: output(exit_code),
        census: None,
        fingerprint: None,
        reused: None,
    }))
}

pub fn iteration_started() -> Event {
    Event::IterationStarted {
        messages: None,
        iteration: 1,
        protocol: Protocol("claude".into()),
        model: "sonnet".into(),
        prompt: "Fix it".into(),
        parts: None,
    }
}

pub fn agent_finished(outcome: CallOutcome) -> Event {
    Event::AgentFinished(Box::new(AgentFinished {
        step: None,
        iteration: 1,
        outcome,
        answer: "Done.".into(),
        gist: None,
        report: None,
        conversation: Some("52ab48da".into()),
        conversation_micro_usd: None,
        turns: Some(3),
        denied_tools: vec!["WebFetch".into()],
        output: output(0),
    }))
}

pub fn cost(step: &str) -> Event {
    Event::CostRecorded(Cost {
        step: step.into(),
        micro_usd: Some(MicroUsd(250_000)),
        ..Cost::default()
    })
}

pub fn committed() -> Event {
    let diff = DiffSize { files: 1, insertions: 2, deletions: 3 };
    Event::WorkCommitted { iteration: 1, commit: commit(), diff, left_out: None, ignored: None }
}

pub fn ruled(ruling: Ruling) -> Event {
    Event::IterationFinished { iteration: 1, ruling, symptoms: None }
}

pub fn red() -> Ruling {
    Ruling::Retry { class: FailureClass::Test, reason: "red".into(), feedback: "1 failed".into() }
}

pub fn retried(fresh: bool) -> Event {
    Event::TaskRetried {
        message: Some("Try a lock".into()),
        fresh,
        model: None,
        max_iterations: None,
    }
}

pub fn edges(kind: EdgeKind, names: &str) -> ListEdits {
    ListEdits { edges: vec![(kind, list_items::tasks(&[names.into()]))], ..ListEdits::default() }
}

pub fn touching(globs: &str) -> ListEdits {
    ListEdits { touches: list_items::globs(&[globs.into()]).unwrap(), ..ListEdits::default() }
}
