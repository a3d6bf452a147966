//! This module implements `demo`, which runs a sample task in a scratch repository.

mod samples;

use std::{env, fs};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::error::{IoContext, Result};
use crate::domain::id::random_word;
use crate::domain::input::Name;
use crate::domain::task::Project;
use crate::git::Git;
use crate::os::host;
use crate::verbs::flags::task_settings::TaskSettings;
use crate::verbs::outputs::WorkedTasks;
use crate::verbs::work::do_::Do;
use crate::verbs::work::submit::Submit;
use crate::verbs::{Context, Verb};

#[derive(clap::Args, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Demo {
    /// Use a real agent, such as claude, instead of the scripted stand-in
    #[arg(long, value_name = "NAME")]
    agent: Option<Name>,
}

impl Verb for Demo {
    type Output = WorkedTasks;

    fn run(self, context: &mut Context) -> Result<Self::Output> {
        let word = random_word(&mut fastrand::Rng::new(), 6);
        let dir = env::temp_dir().join(format!("{}{word}", Project::DEMO_PREFIX));
        let python = host::find_program("python3", &env::var_os("PATH").unwrap_or_default());
        let sample = if python.is_some() { samples::PYTHON } else { samples::SHELL };
        let written = fs::create_dir(&dir).and_then(|()| {
            sample.files.iter().try_for_each(|(name, text)| fs::write(dir.join(name), text))
        });
        written.cannot("create", &dir)?;
        let git = || {
            Git::new(&dir).args([
                "-c",
                "user.name=Nightsmith",
                "-c",
                "user.email=nightsmith@localhost",
            ])
        };
        git().args(["init", "--quiet", "--initial-branch=main"]).run()?;
        git().args(["add", "--force", "."]).run()?;
        git()
            .args(["commit", "--quiet", "--no-gpg-sign", "--message=Start the sample project"])
            .run()?;
        context.note(format!("made a scratch repository in {}", dir.display()));
        let is_scripted = self.agent.is_none();
        if is_scripted {
            let fault = sample.first_try;
            context.note(format!(
                "the agent is a scripted stand-in, {fault}; `--agent claude` uses the real one"
            ));
        }
        let task = Submit {
            prompt: Some(sample.prompt.into()),
            project: Some(dir.to_string_lossy().into()),
            settings: TaskSettings {
                validate: Some(sample.validate.into()),
                agent: self.agent.or(Some(Name("stand-in".into()))),
                agent_command: is_scripted.then(|| sample.stand_in.into()),
                param: ["cooldown_seconds=0", "worktree=true", "max_iterations=5"]
                    .map(Into::into)
                    .into(),
                ..TaskSettings::default()
            },
            ..Submit::default()
        };
        Do { task }.run(context)
    }
}
