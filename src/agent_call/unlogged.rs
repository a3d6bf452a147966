//! This module makes an agent call that belongs to no task. Nothing is logged, so the caller must
//! show the cost to the user.

use super::finish::{StartedCall, report};
use super::{AgentCall, Monitor, job, step_spec};
use crate::agent::CallReport;
use crate::domain::config::Config;
use crate::domain::error::Result;
use crate::domain::gate_settings::commands::Services;
use crate::domain::money::MicroUsd;
use crate::domain::run::StepKind;
use crate::rules::budgets;
use crate::sandbox::Sandbox;
use crate::sandbox::step::{self, StepFiles, StepResult};
use crate::workspace::recorder::{Recorder, UnloggedRecorder};

/// Calls a reviewer, which may spend as much as a task may by default.
pub fn call(
    recorder: &mut UnloggedRecorder,
    sandbox: &Sandbox,
    config: &Config,
    call: &AgentCall,
) -> Result<CallReport> {
    let AgentCall { step: id, iteration, prompt, settings, model, .. } = *call;
    let (kind, spend_cap) = (StepKind::Reviewer, budgets::default_limit(config));
    let (files, services) = (StepFiles::of(recorder.workspace(), id), &Services::default());
    files.create(prompt, recorder.secrets())?;
    let job = job(recorder.workspace(), config, call, &files, services, (spend_cap, MicroUsd(0)))?;
    let mut monitor =
        Monitor::new(settings, config, StepFiles::of(recorder.workspace(), id), spend_cap);
    let spec = step_spec(call, kind);
    let StepResult { mut output, .. } =
        step::run(recorder, sandbox, &job, spec, &mut |_, handle| monitor.check(handle))?;
    let started = StartedCall { step: id, kind, iteration, settings, model };
    let mut report = report(&started, config, &files, &mut output)?;
    recorder.secrets().mask(&mut report.answer);
    files.remove();
    Ok(report)
}
