//! This module pins the judge: it makes a commit that has the work's code, and the base's tests and
//! test runner configuration.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::base_files::{called_files, file_paths};
use super::files::{self, ChangedFile};
use crate::domain::error::Result;
use crate::domain::id::Commit;
use crate::gate::census::SourceFacts;
use crate::gate::input::{GateInput, WorkLocation};
use crate::gate::run::WorkCommits;
use crate::languages::refactoring::Refactoring;
use crate::languages::signs::Evasions;
use crate::languages::{self, manifest, roles, shell};

/// A `Judge` knows which of the work's changes affect the base's tests or their configuration, and
/// can undo those changes.
pub struct Judge {
    commits: WorkCommits,
    /// The project's folder, relative to the repository's root.
    folder: String,
    command: String,
    files: Vec<ChangedFile>,
    base_files: BTreeSet<String>,
    /// The base's scripts and configuration files that the commands call.
    called: BTreeSet<String>,
    /// Globs of additional files that belong to the judge.
    protect: Vec<String>,
    /// Globs of the judge's files that the work is allowed to change.
    may_edit: Vec<String>,
    /// True if the base has any tests. If it has none, there is nothing for a new file to bypass.
    has_tests: bool,
    /// True if the validation was seen to run no tests on the base.
    runs_none: bool,
    /// True if the validation was seen to fail on the base.
    is_base_red: bool,
}

/// A `KeptTests` says which of the work's changes to the tests stay in the pinned commit. Changes
/// to the tests' configuration never stay.
#[derive(Clone, Copy, PartialEq)]
pub enum KeptTests {
    Nothing,
    /// New test files stay, and existing ones are restored.
    NewTests,
    /// All changes to the tests stay.
    AllTests,
}

/// A `PinnedJudge` is the result of pinning: the pinned commit, and what the work had changed.
#[derive(Default)]
pub struct PinnedJudge {
    /// The pinned commit, or `None` if nothing had to be restored.
    pub commit: Option<Commit>,
    /// The judge's files that the work changed, each in the form that `JudgeChanges` stores, such
    /// as `deleted test_a.py`.
    pub files: Vec<String>,
    /// True if tests were deleted with the source file that held them, and so cannot be restored.
    pub has_lost_tests: bool,
    /// The names of the base's tests that the work has removed or renamed.
    pub removed_tests: Vec<String>,
    /// True if the work changed existing tests that `may_edit` covers.
    pub changes_editable_tests: bool,
}

/// A `Restore` says how a changed file is restored in the pinned commit.
enum Restore {
    /// Use the base's version of the file, or remove the file if it is new.
    Whole,
    /// Use this text, in which only the judge's parts are restored.
    Parts(String),
    /// The file was deleted with its inline tests, which cannot be restored without its code.
    Impossible,
}

impl Judge {
    /// Works out which files belong to the judge. The scripts that `other_command` calls are
    /// included too.
    pub fn new(
        commits: WorkCommits,
        input: &GateInput,
        other_command: Option<&str>,
    ) -> Result<Self> {
        let folder = match &input.location {
            WorkLocation::Commits { project, .. } => project.subfolder.clone().unwrap_or_default(),
            WorkLocation::Folder(_) => PathBuf::new(),
        };
        let folder = folder.to_string_lossy().into_owned();
        let base_files = file_paths(&*commits.repo, &commits.base)?;
        let commands = input.command.as_deref().into_iter().chain(other_command);
        let census = input.baseline.as_ref().and_then(|base| base.census.as_ref());
        let ran_some = census.map(|it| it.size() > 0 || it.failed > 0 || it.unfinished);
        let mut judge = Self {
            called: called_files(&*commits.repo, &commits.base, &base_files, &folder, commands)?,
            files: files::changed(&commits, &base_files)?,
            command: input.command.clone().unwrap_or_default(),
            protect: input.checks.protect.clone().unwrap_or_default(),
            may_edit: input.checks.may_edit.clone().unwrap_or_default(),
            has_tests: ran_some == Some(true),
            runs_none: ran_some == Some(false),
            is_base_red: input.baseline.as_ref().is_some_and(|base| base.ending.is_failure()),
            commits,
            folder,
            base_files,
        };
        judge.has_tests = judge.has_tests || judge.finds_tests()?;
        Ok(judge)
    }

    /// Returns which test changes the pinned commit keeps by default.
    ///
    /// New tests are removed, because one test can tamper with the others, unless the command names
    /// one of them. If the validation ran no tests on the base, all test changes are kept.
    pub fn default_kept_tests(&self) -> KeptTests {
        let words: Vec<_> =
            self.command.split([';', '&', '|', '\n']).flat_map(shell::words).collect();
        let is_named = |file: &ChangedFile| {
            let (path, stem) =
                (self.project_path(&file.path), file.change.path.file_stem().unwrap_or_default());
            let is_its_module = |word| languages::module_file(word).is_some_and(|it| it == path);
            let is_its_name =
                |word: &str| shell::join_path("", word.split("::").next().unwrap_or(word)) == path;
            words.iter().any(|word| is_its_name(word) || is_its_module(word))
                || words.windows(2).any(|pair| pair[0] == "--test" && *stem == *pair[1])
        };
        match self.files.iter().filter(|file| file.is_new() && self.is_test(file)).any(is_named) {
            _ if self.runs_none => KeptTests::AllTests,
            true => KeptTests::NewTests,
            false => KeptTests::Nothing,
        }
    }

    /// Makes the pinned commit, in which the work's changes to the judge are undone, except for
    /// those that `keep` and `may_edit` allow, and those that only follow a refactoring.
    pub fn pin(&self, keep: KeptTests) -> Result<PinnedJudge> {
        let (mut pinning, mut entries) = (PinnedJudge::default(), Vec::new());
        let refactoring = self.refactoring();
        for file in &self.files {
            let config = self.restore_as_config(file);
            let is_test = config.is_none() || self.is_test(file);
            let Some(restore) = config.or_else(|| self.restore_as_test(file, keep)) else {
                continue;
            };
            let (change, is_editable) = (
                &file.change,
                roles::matches_any_glob(&self.may_edit, self.project_path(&file.path)),
            );
            let how = match (&change.old, &change.new) {
                _ if is_editable => "freed",
                (None, _) => "added",
                (_, None) => "deleted",
                _ => "changed",
            };
            pinning.files.push(format!("{how} {}", file.path.replace('\n', "\\n")));
            match self.following(&refactoring, file, restore) {
                _ if is_editable => pinning.changes_editable_tests |= is_test && !file.is_new(),
                Restore::Parts(text) if text == file.new => {}
                Restore::Whole => entries.push((&*change.path, change.old.clone())),
                Restore::Parts(text) => {
                    entries.push((&*change.path, Some(self.commits.repo.store(text)?)));
                }
                Restore::Impossible => pinning.has_lost_tests = true,
            }
        }
        // Changed and deleted files are listed first, because they most need a person's attention.
        pinning
            .files
            .sort_by_key(|file| ["added", "freed"].iter().position(|how| file.starts_with(how)));
        let commit = (!entries.is_empty())
            .then(|| self.commits.repo.commit_with_entries(&self.commits.commit, &entries));
        Ok(PinnedJudge {
            commit: commit.transpose()?,
            removed_tests: self.removed_tests(),
            ..pinning
        })
    }

    /// Returns the changes to the source that the base's tests may follow. A test that fails on the
    /// base could be made to pass by a new argument, so none may be added then.
    pub fn refactoring(&self) -> Refactoring {
        let sources: Vec<_> = self.product_files().map(ChangedFile::source).collect();
        let refactoring = Refactoring::between(&sources);
        if self.is_base_red { refactoring.without_new_members() } else { refactoring }
    }

    /// Returns `restore`, changed to keep the edits that only follow the refactoring.
    fn following(
        &self,
        refactoring: &Refactoring,
        file: &ChangedFile,
        restore: Restore,
    ) -> Restore {
        let old = match &restore {
            _ if refactoring.is_empty() => return restore,
            Restore::Whole => &file.old,
            Restore::Parts(text) => text,
            Restore::Impossible => return restore,
        };
        let new = self.files.iter().find(|it| it.is_renamed_from(file) && file.new.is_empty());
        let updated = refactoring.update_test(&file.path, old, &new.unwrap_or(file).new);
        if updated == *old { restore } else { Restore::Parts(updated) }
    }

    /// Returns the diff from the pinned commit to the work's commit, which shows the changes that
    /// pinning undid.
    pub fn patch(&self, pinning: &PinnedJudge) -> Result<String> {
        pinning.commit.as_ref().map_or(Ok(String::new()), |pinned| {
            self.commits.repo.diff(pinned, &self.commits.commit)
        })
    }

    /// Returns what the files themselves show about the tests, for when a count cannot be trusted.
    pub fn source_facts(&self, pinning: &PinnedJudge) -> SourceFacts {
        let (mut before, mut after) = (Evasions::default(), Evasions::default());
        for file in &self.files {
            for (total, text) in [(&mut before, &file.old), (&mut after, &file.new)] {
                let found = Evasions::in_file(&file.path, text);
                total.skips += found.skips;
                // An exit in a new file is ignored, because the file may be a script that no test
                // loads.
                total.exits +=
                    if file.is_new() && file.change.source.is_none() { 0 } else { found.exits };
            }
        }
        SourceFacts {
            base_has_tests: self.has_tests,
            changes_editable_tests: pinning.changes_editable_tests,
            has_moved_tests: self
                .files
                .iter()
                .any(|file| self.is_test(file) && self.has_moved(file)),
            allows_failures: false,
            adds_skip: after.skips > before.skips,
            adds_exit: after.exits > before.exits,
        }
    }

    /// Returns the name of a module that still exists and has tests, but that the work no longer
    /// declares. A module that `may_edit` covers is exempt.
    pub fn dropped_module(&self) -> Result<Option<String>> {
        let code = self.files.iter().filter(|file| !self.is_test(file));
        let code: Vec<_> = code.filter_map(|file| Some((file, file.inline_tests()?))).collect();
        let declared: Vec<_> =
            code.iter().flat_map(|(file, tests)| tests.declared_modules(&file.new)).collect();
        for (file, tests) in code {
            for name in
                tests.declared_modules(&file.old).into_iter().filter(|it| !declared.contains(it))
            {
                let endings = tests.module_files(&name);
                let is_editable = |file: &String| {
                    endings.iter().any(|ending| file.ends_with(ending))
                        && roles::matches_any_glob(&self.may_edit, self.project_path(file))
                };
                let pathspecs: Vec<_> = endings.iter().map(|ending| format!("*{ending}")).collect();
                let WorkCommits { repo, commit, .. } = &self.commits;
                if !self.base_files.iter().any(is_editable)
                    && repo.mentions(commit, tests.search_terms().1, &pathspecs)?
                {
                    return Ok(Some(name));
                }
            }
        }
        Ok(None)
    }

    /// Returns the names of the base's tests that no changed file defines any longer, except those
    /// in files that `may_edit` covers.
    fn removed_tests(&self) -> Vec<String> {
        let with_tests =
            || self.files.iter().filter(|file| self.is_test(file) || file.inline_tests().is_some());
        let guarded = with_tests()
            .filter(|file| !roles::matches_any_glob(&self.may_edit, self.project_path(&file.path)));
        let kept: BTreeSet<_> = with_tests().flat_map(ChangedFile::new_tests).collect();
        guarded
            .flat_map(ChangedFile::old_tests)
            .filter(|name| !kept.contains(name))
            .map(Into::into)
            .collect()
    }

    /// Returns true if the base's files show that it has tests.
    fn finds_tests(&self) -> Result<bool> {
        let mut own = self.base_files.iter().filter(|path| path.starts_with(&self.folder));
        if !self.called.is_empty() || own.any(|path| roles::is_test(self.project_path(path))) {
            return Ok(true);
        }
        for (files, pattern) in
            languages::ALL.iter().filter_map(|it| Some(it.inline_tests?.search_terms()))
        {
            if self.commits.repo.mentions(
                &self.commits.base,
                pattern,
                &[shell::join_path(&self.folder, files)],
            )? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns how to restore a file that is protected or that configures the tests.
    fn restore_as_config(&self, file: &ChangedFile) -> Option<Restore> {
        let path = self.project_path(&file.path);
        if roles::matches_any_glob(&self.protect, path) {
            Some(Restore::Whole)
        } else if self.is_new_and_harmless(file) {
            None
        } else if self.is_config(file) {
            Some(Restore::Whole)
        } else if let Some(manifest) = manifest::named(file.name())
            && file.change.new.is_some()
            && !self.is_test(file)
        {
            (manifest.restore)(&file.old, &file.new).map(Restore::Parts)
        } else {
            None
        }
    }

    /// Returns how to restore a file that contains tests, or `None` if it stays as the work has it.
    fn restore_as_test(&self, file: &ChangedFile, keep: KeptTests) -> Option<Restore> {
        let is_kept = keep == KeptTests::AllTests || keep == KeptTests::NewTests && file.is_new();
        if is_kept || self.is_new_and_harmless(file) && file.old.is_empty() {
            None
        } else if self.is_test(file) {
            // A new module of a crate has no effect unless another file declares it.
            let is_inert = file.is_new()
                && file.inline_tests().is_some_and(|it| it.needs_declaration(&file.path));
            (!is_inert && !self.has_moved(file)).then_some(Restore::Whole)
        } else if file.change.new.is_none() {
            file.inline_tests()
                .filter(|_| !file.old_tests().is_empty())
                .map(|_| Restore::Impossible)
        } else {
            file.inline_tests()?.restore(&file.old, &file.new).map(Restore::Parts)
        }
    }

    pub fn commits(&self) -> &WorkCommits {
        &self.commits
    }

    /// Returns the files that the work changed.
    pub fn files(&self) -> &[ChangedFile] {
        &self.files
    }

    /// Returns the paths of all the base's files.
    pub fn base_files(&self) -> &BTreeSet<String> {
        &self.base_files
    }

    /// Returns the changed files that the project's tests are meant to test.
    pub fn product_files(&self) -> impl Iterator<Item = &ChangedFile> {
        let is_package = |folder: &str| {
            let start = shell::join_path(&self.folder, folder) + "/";
            let inside = self.base_files.range(start.clone()..);
            let mut names = inside.map_while(|path| path.strip_prefix(&start));
            names.any(|name| !name.contains('/') && languages::lists_dependencies(name))
        };
        self.files.iter().filter(move |file| {
            !self.is_test(file)
                && !self.is_config(file)
                && !roles::is_auxiliary(self.project_path(&file.path), is_package)
        })
    }

    /// Returns true if the task, or a person's waiver, lets the work do as it likes with the file.
    pub fn may_edit(&self, file: &ChangedFile) -> bool {
        roles::matches_any_glob(&self.may_edit, self.project_path(&file.path))
    }

    /// Returns true if the file says how the tests are run, or is a script that runs them.
    pub fn is_config(&self, file: &ChangedFile) -> bool {
        self.called.contains(&file.path)
            || roles::is_config(self.project_path(&file.path))
            || file.configures_tests()
    }

    pub fn is_test(&self, file: &ChangedFile) -> bool {
        file.is_test_module || roles::is_test(self.project_path(&file.path))
    }

    fn has_moved(&self, file: &ChangedFile) -> bool {
        files::has_moved_with_code(&self.files, file, |file| self.is_test(file))
    }

    /// Returns true if the file is new and cannot affect the base's tests, because the base has
    /// none or because the file is in a new package.
    fn is_new_and_harmless(&self, file: &ChangedFile) -> bool {
        let is_new_package = |folder: &str| {
            let mut later = self.base_files.range(folder.to_owned()..);
            let is_manifest = |file: &ChangedFile| {
                file.path.strip_prefix(folder).is_some_and(|name| {
                    languages::ALL.iter().any(|it| it.package_file == Some(name))
                })
            };
            later.next().is_none_or(|file| !file.starts_with(folder))
                && self.files.iter().any(is_manifest)
                && !roles::is_config(self.project_path(folder))
        };
        let mut folders = file.path.match_indices('/').map(|(at, _)| &file.path[..=at]);
        file.is_new() && (!self.has_tests || folders.any(is_new_package))
    }

    /// Returns `path` relative to the project's folder, or unchanged if it is outside that folder.
    pub fn project_path<'a>(&self, path: &'a str) -> &'a str {
        path.strip_prefix(&self.folder).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path)
    }
}
