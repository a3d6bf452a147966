//! This module explains why the base fails in a clean checkout, if the cause is something that the
//! user's checkout has and a clean one lacks.
//!
//! A difference counts only if the failed run points to it. Every checkout has ignored files, and a
//! base may also fail because the task is to fix it.
//!
//! `clues` reads the run's output. `files`, `variables`, `tools` and `versions` each look for one kind
//! of difference, and `generators` finds the command that makes an ignored file.

mod clues;
mod files;
mod generators;
#[cfg(test)]
mod tests;
mod tools;
mod variables;
mod versions;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use self::clues::Clues;
use super::run::CommandResult;
use crate::domain::error::Result;
use crate::domain::id::Commit;
use crate::domain::task::Project;
use crate::git::{Repo, tree};
use crate::sandbox::{WorkDir, setup};

/// The most differences that one message describes.
const MAX_CAUSES: usize = 3;

/// A `FailedBase` is a run that failed on the base, with the settings under which it ran.
pub struct FailedBase<'a> {
    pub result: &'a CommandResult,
    /// The clean checkout, as the run left it.
    pub work_dir: &'a WorkDir,
    pub project: &'a Project,
    pub commit: &'a Commit,
    pub validate: &'a str,
    /// The set-up command, unless it is chosen from the lockfile.
    pub setup: Option<String>,
    pub copy: &'a [String],
    /// True if the run used no sandbox.
    pub is_on_host: bool,
    pub pass_env: &'a [String],
    /// The user's variables that the run did not get.
    pub withheld: BTreeMap<String, String>,
}

/// A `Difference` is something that the failed run lacked.
struct Difference {
    /// A clause that names what was lacking.
    cause: String,
    fixes: Vec<Fix>,
}

/// A `Fix` is a change to the config that supplies what a run lacked.
#[derive(PartialEq)]
enum Fix {
    Copy(String),
    PassEnv(String),
    BeforeSetup(String),
    AfterSetup(String),
    Validate(String),
}

/// A `Search` holds what the search for each kind of difference needs.
struct Search<'a> {
    base: &'a FailedBase<'a>,
    clues: Clues,
    repo: Repo,
    /// The untracked files and folders of the user's checkout that the clean one lacks, relative to
    /// the repository's root.
    lacking: Vec<PathBuf>,
}

/// Returns sentences that name what the run lacked, and the lines for `config_file` that supply it.
/// Returns `None` if no difference explains the failure.
pub fn explain(base: &FailedBase, config_file: &Path) -> Result<Option<String>> {
    let repo = Repo::at(&base.project.root)?;
    let mut lacking = repo.untracked_entries()?;
    lacking.retain(|entry| base.work_dir.root.join(entry).symlink_metadata().is_err());
    let search = Search { base, clues: Clues::of(base.result), repo, lacking };
    let mut found = tools::differences(&search);
    found.extend(files::differences(&search)?);
    found.extend(variables::differences(&search)?);
    if found.is_empty() {
        found = versions::differences(&search);
        found.extend(tools::weaker_difference(&search));
    }
    let causes: Vec<_> = found.iter().take(MAX_CAUSES).map(|it| &*it.cause).collect();
    let mut fixes = Vec::new();
    for fix in found.iter().flat_map(|it| &it.fixes) {
        fixes.extend((!fixes.contains(&fix)).then_some(fix));
    }
    let remedy = match config_lines(base, &fixes) {
        lines if lines.is_empty() => lines,
        // A new YAML document may repeat a key that the file already has.
        lines => format!(" Add this to the end of {}:\n---\n{lines}", config_file.display()),
    };
    Ok((!found.is_empty())
        .then(|| format!("The likely cause is that {}.{remedy}", causes.join(", and "))))
}

/// Returns the lines of config that make all the fixes, and that keep the current settings.
fn config_lines(base: &FailedBase, fixes: &[&Fix]) -> String {
    let (mut copy, mut pass_env) = (base.copy.to_vec(), base.pass_env.to_vec());
    let own = base.setup.clone().map(|command| vec![command]);
    let mut setup = own.unwrap_or_else(|| setup::usual_commands(base.work_dir, None));
    setup.retain(|command| !command.trim().is_empty());
    let (mut keys, setup_commands) = (Vec::new(), setup.len());
    for fix in fixes {
        match fix {
            Fix::Copy(glob) => copy.push(glob.clone()),
            Fix::PassEnv(name) => pass_env.push(name.clone()),
            Fix::BeforeSetup(command) => setup.insert(0, command.clone()),
            Fix::AfterSetup(command) => setup.push(command.clone()),
            Fix::Validate(command) => keys.push(format!("validate: {}", Value::from(&**command))),
        }
    }
    if setup.len() > setup_commands {
        keys.push(format!("setup: {}", Value::from(setup.join(" && "))));
    }
    if copy.len() > base.copy.len() {
        keys.push(format!("copy: {}", Value::from(copy)));
    }
    let name = Value::from(&*base.project.name);
    let lines = [
        (!keys.is_empty()).then(|| format!("projects: {{{name}: {{{}}}}}", keys.join(", "))),
        (pass_env.len() > base.pass_env.len())
            .then(|| format!("engine: {{passEnv: {}}}", Value::from(pass_env))),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

impl Search<'_> {
    /// Returns the text of a file in the user's checkout, or an empty string if it has none.
    fn read(&self, file: impl AsRef<Path>) -> String {
        let bytes = fs::read(self.base.project.root.join(file)).unwrap_or_default();
        encoding_rs::UTF_8.decode(&bytes).0.into()
    }

    /// Returns true if the project's code or scripts have a match for the regular expression.
    fn mentions(&self, pattern: &str) -> Result<bool> {
        let others = [":!*.md", ":!*ignore", ":!*.envrc", ":!*.env*", ":!.github"].map(Into::into);
        tree::mentions(&self.repo, self.base.commit, pattern, &others)
    }

    /// Returns the project's folder, relative to the repository's root.
    fn folder(&self) -> PathBuf {
        self.base.project.subfolder.clone().unwrap_or_default()
    }

    /// Returns `path`, which is relative to the repository's root, as the project's settings spell it.
    fn in_settings(&self, path: &Path) -> String {
        setup::relative_path(&self.folder(), path).to_string_lossy().into()
    }

    /// Returns the fix that copies one of the `lacking` entries.
    fn copy(&self, entry: &Path) -> Fix {
        let is_folder = self.base.project.root.join(entry).is_dir();
        Fix::Copy(self.in_settings(entry) + if is_folder { "/**" } else { "" })
    }

    /// Returns the `lacking` entries whose names satisfy `is_wanted`.
    fn lacking_named(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = &PathBuf> {
        self.lacking
            .iter()
            .filter(move |it| it.file_name().and_then(|it| it.to_str()).is_some_and(&is_wanted))
    }
}

fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into()
}
