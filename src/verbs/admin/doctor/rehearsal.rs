//! This module implements `doctor --project`, which does all that a task does before it calls an
//! agent, and then runs the project's checks.

use super::CheckStatus;
use crate::domain::caller::Access;
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::task::{Options, Source, Spec};
use crate::engine::branch::project_settings;
use crate::engine::intake::project;
use crate::engine::manual::dry_run;
use crate::gate::checks::{project_checks, validation};
use crate::gate::input::{GateInput, GatePurpose, WorkLocation};
use crate::gate::run::{CommandResult, GateRun};
use crate::gate::{detect_command, feedback};
use crate::rules::settings;
use crate::sandbox::ports::PortNote;
use crate::verbs::Context;
use crate::workspace::locate;

/// An `Outcome` is the name of something that was tried, how bad a failure of it is, and its result.
type Outcome = (&'static str, CheckStatus, Result<String>);

/// Tries the project `name`, or the one in the current folder if `name` is empty.
pub(super) fn run(
    context: &mut Context,
    name: &str,
    validate: Option<String>,
) -> Result<Vec<Outcome>> {
    context.require(Access::Local, "run a project's commands")?;
    let config = context.workspace.config()?;
    let input = gate_input(context, &config, name, validate)?;
    context.note(format!("running `{}` in a clean checkout", input.commands().join("`, `")));
    // Checkouts are stored under the store's id, which a store only gets with its first write.
    context.transact(|_| Ok(()))?;
    let (mut outcomes, _) = dry_run::run(&mut context.workspace, &config, &input, rehearse)?;
    let notes = [
        (PortNote::Fixed, "the tests bind a fixed port, so their runs take turns"),
        (PortNote::NeedsDefault, "the tests fail if PORT is set, so it is left out"),
    ];
    let notes =
        notes.iter().filter(|(note, _)| note.holds(&context.workspace, input.project_root()));
    outcomes.extend(notes.map(|(_, text)| ("ports", CheckStatus::Ok, Ok((*text).into()))));
    Ok(outcomes)
}

fn gate_input(
    context: &Context,
    config: &Config,
    name: &str,
    validate: Option<String>,
) -> Result<GateInput> {
    let here = locate::current_dir()?;
    let found = match name {
        "" => project::configured_containing(&here, config)?,
        _ => project::resolve(name, &here, &context.workspace.dir, config)?,
    };
    let head = found.repo.as_ref().map(|repo| repo.resolve("HEAD")).transpose()?.flatten();
    let no_commit =
        || Error::invalid(format!("{} has no commit to check out", found.folder().display()));
    let (head, project) = (head.ok_or_else(no_commit)?, &found.project);
    let of_file = project_settings::at(&Config::default(), project, &head.0)?;
    let config = project_settings::at(config, project, &head.0)?;
    let [committed, effective] =
        [&of_file, &config].map(|it| settings::project_config(Some(project), it).validate);
    if committed.is_some() && committed != effective {
        context.note("your own config overrides the `validate` that the project has committed");
    }
    let command = validate
        .or(settings::project_config(Some(project), &config).validate)
        .filter(|command| !command.trim().is_empty())
        .or_else(|| detect_command::test_command(&found.folder()))
        .ok_or_else(|| Error::invalid("found no test command").hint("--validate gives one"))?;
    let spec = Spec {
        project: Some(project.clone()),
        options: Options { validate: Some(command.into()), ..Options::default() },
        ..Spec::new("".into(), "".into(), Source::Cli)
    };
    let settings = settings::resolve(&spec, None, &config)?;
    let location =
        WorkLocation::Commits { project: project.clone(), base: head.clone(), commit: head };
    let (store, command) = (&context.workspace.store, spec.options.validate.as_ref());
    GateInput::load(store, GatePurpose::Task, location, command, settings)
}

fn rehearse(gate: &mut GateRun) -> Result<Vec<Outcome>> {
    let (result, failure) = validation::baseline(gate, false)?;
    if let Some(failure) = failure {
        let reason = failure.reason.inline().unwrap_or_default();
        let (cause, remedy) = reason.split_once('\n').unwrap_or((reason, "a task would stop here"));
        return Ok(vec![(
            result.label(),
            CheckStatus::Fault,
            Err(Error::failed(cause).hint(remedy)),
        )]);
    }
    let hint = "a task must make this pass too, unless it has `allow_failing: baseline`";
    let severity = if result.output.ending.ran_to_completion() {
        CheckStatus::Warning
    } else {
        CheckStatus::Fault
    };
    let mut outcomes = vec![("validation", severity, described("validation", &result, hint))];
    for result in project_checks::run_on_base(gate)? {
        let (severity, hint) = if project_checks::has_no_answer(&result) {
            (
                CheckStatus::Fault,
                "every task would wait for you; install the tool, or correct `checks`",
            )
        } else {
            (CheckStatus::Warning, "a task is held only to what it adds to these problems")
        };
        outcomes.push(("check", severity, described("the check", &result, hint)));
    }
    Ok(outcomes)
}

fn described(label: &str, result: &CommandResult, hint: &str) -> Result<String> {
    let CommandResult { command, output, census, .. } = result;
    if result.is_green() {
        let count = census.as_ref().map(|census| format!("; {census}")).unwrap_or_default();
        return Ok(format!("`{command}` passes{count}"));
    }
    let tests = census.as_ref().and_then(|it| feedback::reason_with_tests(command, output, it));
    Err(Error::failed(tests.unwrap_or_else(|| feedback::reason(label, command, output))).hint(hint))
}
