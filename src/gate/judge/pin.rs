//! Making the commit that has the work's code and the base's judge.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::calls::{self, Calls};
use super::roles;
use crate::domain::error::Result;
use crate::domain::id::Commit;
use crate::formats::{manifest, rust_source};
use crate::gate::case::{self, Case, Place};
use crate::gate::census::Signs;
use crate::git::Repo;
use crate::git::tree::{self, Change};

/// Each makes its folder a package.
const PACKAGES: [&str; 4] = ["package.json", "Cargo.toml", "pyproject.toml", "go.mod"];

pub struct Judge {
    repo: Repo,
    base: Commit,
    commit: Commit,
    /// The project's, from the repository's root.
    folder: String,
    command: String,
    changes: Vec<Change>,
    base_files: BTreeSet<String>,
    called: BTreeSet<String>,
    /// Of the files that must be read to be judged, by the names that git was asked for.
    texts: HashMap<String, String>,
    protect: Vec<String>,
    may_edit: Vec<String>,
    /// Whether the base has any. If not, there is nothing that a new file could get around.
    has_tests: bool,
    /// Whether the validation was seen to run none of them.
    runs_none: bool,
}

/// Which of the work's own changes to the tests stay. Those to their configuration never do.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Nothing,
    NewTests,
    Tests,
}

pub struct Pinning {
    /// Nothing where the work has left the judge alone.
    pub commit: Option<Commit>,
    /// As `JudgeChanges` has them.
    pub files: Vec<String>,
    has_freed_tests: bool,
}

enum Role {
    Test,
    Config,
}

/// How much of a file is the judge's.
enum Extent {
    Whole,
    /// The file, with those parts as they were.
    Parts(String),
}

impl Judge {
    /// Nothing for work in place, which has no base. The scripts of `other_command` are part of it too.
    pub fn of(case: &Case, other_command: Option<&str>) -> Result<Option<Self>> {
        let Place::Commits { project, base, commit } = &case.place else { return Ok(None) };
        let repo = Repo::at(&project.root)?;
        let folder = project
            .subfolder
            .as_deref()
            .map(|it| it.to_string_lossy().into_owned())
            .unwrap_or_default();
        let base_files: BTreeSet<String> =
            tree::files(&repo, base)?.iter().map(|it| it.to_string_lossy().into()).collect();
        let read = |path: &str| {
            let name = base_files.contains(path).then(|| format!("{base}:{path}"));
            Ok(tree::texts(&repo, name.as_slice())?.pop())
        };
        let mut calls = Calls::new(&read);
        for command in case.command.as_deref().into_iter().chain(other_command) {
            calls.follow(command, &folder, true)?;
        }
        let census = case.baseline.as_ref().and_then(|base| base.census.as_ref());
        let ran_some = census.map(|it| it.size() > 0 || it.failed > 0 || it.unfinished);
        let mut judge = Self {
            called: calls.files,
            changes: tree::changes(&repo, base, commit)?,
            base: base.clone(),
            commit: commit.clone(),
            command: case.command.clone().unwrap_or_default(),
            texts: HashMap::new(),
            protect: case::lines(case.checks.protect.as_ref()).map(Into::into).collect(),
            may_edit: case::lines(case.checks.may_edit.as_ref()).map(Into::into).collect(),
            has_tests: ran_some == Some(true),
            runs_none: ran_some == Some(false),
            repo,
            folder,
            base_files,
        };
        judge.has_tests = judge.has_tests || judge.finds_tests()?;
        judge.read_texts().map(|()| Some(judge))
    }

    /// New tests are taken out, since one can tamper with the rest, unless they are what the command runs.
    pub fn usual_keep(&self) -> Keep {
        let words: Vec<_> =
            self.command.split([';', '&', '|', '\n']).flat_map(calls::words).collect();
        let is_named = |change: &Change| {
            let path = change.path.to_string_lossy();
            let (path, stem) = (self.inner(&path), change.path.file_stem().unwrap_or_default());
            let module = path.strip_suffix(".py").map(|it| it.replace('/', "."));
            let names =
                |word: &str| calls::joined("", word.split("::").next().unwrap_or(word)) == path;
            roles::is_test(path)
                && (words.iter().any(|word| names(word) || module.as_ref() == Some(word))
                    || words.windows(2).any(|pair| pair[0] == "--test" && *stem == *pair[1]))
        };
        match self.changes.iter().filter(|change| change.old.is_none()).any(is_named) {
            _ if self.runs_none => Keep::Tests,
            true => Keep::NewTests,
            false => Keep::Nothing,
        }
    }

    pub fn pin(&self, keep: Keep) -> Result<Pinning> {
        let (mut entries, mut files, mut has_freed_tests) = (Vec::new(), Vec::new(), false);
        for change in &self.changes {
            let path = change.path.to_string_lossy();
            let Some((role, extent)) = self.role(change, &path, keep) else { continue };
            let how = match (&change.old, &change.new) {
                _ if roles::is_named(&self.may_edit, self.inner(&path)) => {
                    has_freed_tests |= matches!(role, Role::Test) && change.old.is_some();
                    files.push(format!("freed {}", path.replace('\n', "\\n")));
                    continue;
                }
                (None, _) => "added",
                (_, None) => "deleted",
                _ => "changed",
            };
            files.push(format!("{how} {}", path.replace('\n', "\\n")));
            entries.push((
                &*change.path,
                match (extent, &change.new) {
                    (Extent::Parts(text), Some(new)) => Some(new.with_text(&self.repo, text)?),
                    _ => change.old.clone(),
                },
            ));
        }
        // What is most in need of a look comes first.
        files.sort_by_key(|file| ["added", "freed"].iter().position(|how| file.starts_with(how)));
        let commit =
            (!entries.is_empty()).then(|| tree::rewritten(&self.repo, &self.commit, &entries));
        Ok(Pinning { commit: commit.transpose()?, files, has_freed_tests })
    }

    pub fn patch(&self, pinning: &Pinning) -> Result<String> {
        pinning
            .commit
            .as_ref()
            .map_or(Ok(String::new()), |pinned| self.repo.readable_patch(pinned, &self.commit))
    }

    pub fn signs(&self, pinning: &Pinning) -> Result<Signs> {
        let mut signs = Signs::in_patch(&self.repo.readable_patch(&self.base, &self.commit)?);
        (signs.base_has_tests, signs.has_freed_tests) = (self.has_tests, pinning.has_freed_tests);
        Ok(signs)
    }

    fn role(&self, change: &Change, path: &str, keep: Keep) -> Option<(Role, Extent)> {
        let (inner, name) = (self.inner(path), path.rsplit('/').next().unwrap_or(path));
        let is_new = change.old.is_none();
        if roles::is_named(&self.protect, inner) {
            return Some((
                if roles::is_test(inner) { Role::Test } else { Role::Config },
                Extent::Whole,
            ));
        }
        if is_new && (!self.has_tests || self.is_in_new_package(path)) {
            return None;
        }
        let text = |entry: Option<&tree::Entry>| {
            entry.and_then(|it| self.texts.get(&it.object)).map_or("", String::as_str)
        };
        let (old, new) =
            (text(change.old.as_ref().or(change.source.as_ref())), text(change.new.as_ref()));
        let configures_tests =
            name.starts_with("vite.config.") && [old, new].iter().any(|it| it.contains("test:"));
        let is_rust = name.rsplit('.').next() == Some("rs");
        if self.called.contains(path) || roles::is_config(inner) || configures_tests {
            Some((Role::Config, Extent::Whole))
        } else if roles::is_test(inner) || is_rust && self.is_test_module(path) {
            // A new module of a crate is used only where some other file says so.
            let stays = is_new
                && (keep == Keep::NewTests || is_rust && format!("/{path}").contains("/src/"));
            (keep != Keep::Tests && !stays).then_some((Role::Test, Extent::Whole))
        } else if change.new.is_none() {
            None
        } else if manifest::is_manifest(name) {
            Some((Role::Config, Extent::Parts(manifest::pinned(name, old, new)?)))
        } else if is_rust && keep != Keep::Tests && (!is_new || change.source.is_some()) {
            Some((Role::Test, Extent::Parts(rust_source::pinned(old, new)?)))
        } else {
            None
        }
    }

    /// From the project's folder, if it is in that.
    fn inner<'a>(&self, path: &'a str) -> &'a str {
        path.strip_prefix(&self.folder).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path)
    }

    fn finds_tests(&self) -> Result<bool> {
        let mut own = self.base_files.iter().filter(|path| path.starts_with(&self.folder));
        Ok(!self.called.is_empty()
            || own.any(|path| roles::is_test(self.inner(path)))
            || tree::mentions(
                &self.repo,
                &self.base,
                "#[test]",
                &calls::joined(&self.folder, "*.rs"),
            )?)
    }

    /// Such a package brings its own tests and its own way to run them.
    fn is_in_new_package(&self, path: &str) -> bool {
        let folders = path.match_indices('/').map(|(at, _)| &path[..=at]);
        let is_new = |folder: &&str| {
            let mut later = self.base_files.range((*folder).to_owned()..);
            later.next().is_none_or(|file| !file.starts_with(folder))
        };
        folders.filter(is_new).filter(|folder| !roles::is_config(self.inner(folder))).any(
            |folder| {
                let is_manifest = |change: &Change| {
                    PACKAGES.iter().any(|name| change.path == Path::new(folder).join(name))
                };
                self.changes.iter().any(is_manifest)
            },
        )
    }

    fn is_test_module(&self, path: &str) -> bool {
        let (name, parents) = self.parents(path);
        parents
            .iter()
            .filter_map(|parent| self.texts.get(parent))
            .any(|text| rust_source::is_test_module(text, &name))
    }

    /// A Rust file's name as a module, and the base's files that may declare it.
    fn parents(&self, path: &str) -> (String, Vec<String>) {
        let module = path.strip_suffix("/mod.rs").or(path.strip_suffix(".rs")).unwrap_or(path);
        let (dir, name) = module.rsplit_once('/').unwrap_or(("", module));
        let files = ["mod.rs", "lib.rs", "main.rs"].map(|file| calls::joined(dir, file));
        let files = files
            .into_iter()
            .chain([format!("{dir}.rs")])
            .filter(|file| self.base_files.contains(file));
        (name.into(), files.map(|file| format!("{}:{file}", self.base)).collect())
    }

    fn read_texts(&mut self) -> Result<()> {
        let mut names = BTreeSet::new();
        for Change { path, old, new, source } in &self.changes {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_rust = path.extension().is_some_and(|it| it == "rs");
            if is_rust || manifest::is_manifest(&name) || name.starts_with("vite.config.") {
                names.extend(
                    [old, new, source].into_iter().flatten().map(|entry| entry.object.clone()),
                );
            }
            if is_rust {
                names.extend(self.parents(&path.to_string_lossy()).1);
            }
        }
        let names = Vec::from_iter(names);
        self.texts = names.iter().cloned().zip(tree::texts(&self.repo, &names)?).collect();
        Ok(())
    }
}
