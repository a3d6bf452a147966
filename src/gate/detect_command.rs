//! This module detects a project's commands, from its folder or from one of its commits.

use std::cell::OnceCell;
use std::fs;
use std::path::{Path, PathBuf};

use crate::domain::error::{Error, Result};
use crate::domain::id::Commit;
use crate::domain::task::Project;
use crate::git::{Repo, tree};
use crate::languages::{self, ProjectFiles};
use crate::os::files;
use crate::workspace::locate;

/// Returns the likeliest test command of the project in `folder`.
pub fn test_command(folder: &Path) -> Option<String> {
    languages::test_commands(&OnDisk(folder)).into_iter().next()
}

/// Returns the linters, type checkers and formatters that the project in `folder` runs.
pub fn checks(folder: &Path) -> Vec<String> {
    languages::ci_checks::propose(&OnDisk(folder))
}

/// Returns the version files of the languages in which the project in `folder` has no tests.
pub fn version_files_of_other_languages(folder: &Path) -> Vec<&'static str> {
    languages::version_files_of_other_languages(&OnDisk(folder))
}

/// Returns the program that runs the package scripts of the project in `folder`.
pub fn package_manager(folder: &Path) -> &'static str {
    languages::javascript::package_manager(&OnDisk(folder))
}

/// Returns the test command of each language in the project, as of `commit`.
pub fn test_commands_at(project: &Project, commit: &Commit) -> Result<Vec<String>> {
    let repo = Repo::at(&project.root)?;
    let (files, folder) =
        (tree::files(&repo, commit)?, project.subfolder.clone().unwrap_or_default());
    let project = InCommit { repo, commit, files, folder, read_error: OnceCell::new() };
    let commands = languages::test_commands(&project);
    project.read_error.into_inner().map_or(Ok(commands), Err)
}

struct OnDisk<'a>(&'a Path);

impl ProjectFiles for OnDisk<'_> {
    fn list(&self, folder: &str) -> Vec<String> {
        names(&files::entries(&self.0.join(folder)))
    }

    fn read(&self, path: &str) -> String {
        encoding_rs::UTF_8.decode(&fs::read(self.0.join(path)).unwrap_or_default()).0.into()
    }

    fn has(&self, path: &str) -> bool {
        self.0.join(path).exists()
    }

    fn has_at_or_above(&self, name: &str) -> bool {
        let root = locate::checkout_root(self.0).unwrap_or(self.0);
        self.0
            .ancestors()
            .take_while(|dir| dir.starts_with(root))
            .any(|dir| dir.join(name).exists())
    }
}

struct InCommit<'a> {
    repo: Repo,
    commit: &'a Commit,
    /// Every path in the commit, relative to the repository's root.
    files: Vec<PathBuf>,
    /// The project's folder, relative to the repository's root.
    folder: PathBuf,
    /// The first error in reading a file. A command that was detected without that file is not used.
    read_error: OnceCell<Error>,
}

impl InCommit<'_> {
    fn path(&self, inner: &str) -> PathBuf {
        self.folder.iter().chain(Path::new(inner).iter().filter(|part| *part != ".")).collect()
    }
}

impl ProjectFiles for InCommit<'_> {
    fn list(&self, folder: &str) -> Vec<String> {
        let folder = self.path(folder);
        names(self.files.iter().filter(|file| file.parent() == Some(&folder)))
    }

    fn read(&self, path: &str) -> String {
        let name = self.has(path).then(|| format!("{}:{}", self.commit, self.path(path).display()));
        let texts = tree::read_texts(&self.repo, name.as_slice());
        texts.map_err(|error| self.read_error.get_or_init(|| error)).unwrap_or_default().concat()
    }

    fn has(&self, path: &str) -> bool {
        self.files.contains(&self.path(path))
    }

    fn has_at_or_above(&self, name: &str) -> bool {
        self.folder.ancestors().any(|dir| self.files.contains(&dir.join(name)))
    }
}

fn names<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<String> {
    paths.into_iter().filter_map(|path| Some(path.file_name()?.to_str()?.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_test_command_is_detected_from_the_files() {
        let jest = ("package.json", r#"{"scripts": {"test": "jest"}}"#);
        let none = ("package.json", r#"{"scripts": {"test": "echo Error: no test specified"}}"#);
        let cases: [(&[(&str, &str)], _); _] = [
            (&[jest], Some("npm test")),
            (&[jest, ("pnpm-lock.yaml", "")], Some("pnpm test")),
            (&[none], None),
            (&[none, ("Cargo.toml", "")], Some("cargo test")),
            (
                &[("pyproject.toml", "[tool.pytest]"), ("uv.lock", "")],
                Some("uv run python -m pytest"),
            ),
            (&[("tests/test_a.py", "def test_a(): pass")], Some("python3 -m pytest")),
            (
                &[("tests/test_a.py", "import unittest")],
                Some("python3 -m unittest discover -s tests"),
            ),
            (&[("tests.py", "def test_a(): pass")], Some("python3 -m pytest tests.py")),
            (&[("Makefile", "all:\ntest: all\n")], Some("make test")),
            (&[("Makefile", "all:\n"), ("main.py", "")], None),
        ];
        for (files, expected) in cases {
            let folder = tempfile::tempdir().unwrap();
            fs::create_dir(folder.path().join("tests")).unwrap();
            for (name, text) in files {
                fs::write(folder.path().join(name), text).unwrap();
            }
            assert_eq!(test_command(folder.path()).as_deref(), expected, "{files:?}");
        }
    }
}
