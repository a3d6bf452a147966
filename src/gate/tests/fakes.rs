//! This module provides an in-memory repository and test runner for the gate's tests.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::domain::checks::ValidationKind;
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::id::Commit;
use crate::domain::run::{ExitReason, Output};
use crate::gate::commits::Commits;
use crate::gate::run::{CommandResult, CommandRun, CommandRunner};
use crate::git::tree::{Change, TreeEntry};
use crate::languages::census;

/// A `FakeTree` holds the text of each file, by its path.
pub type FakeTree = BTreeMap<PathBuf, String>;

/// A `FakeRepo` is a repository in which a commit's id is an index, and a file's id is its text.
#[derive(Default)]
pub struct FakeRepo(RefCell<Vec<FakeTree>>);

impl FakeRepo {
    pub fn commit(&self, tree: FakeTree) -> Commit {
        let mut trees = self.0.borrow_mut();
        let known = trees.iter().position(|known| *known == tree);
        trees.push(tree);
        Commit(known.unwrap_or(trees.len() - 1).to_string())
    }

    pub fn tree(&self, commit: &Commit) -> FakeTree {
        self.0.borrow()[commit.0.parse::<usize>().unwrap()].clone()
    }
}

fn entry(text: &str) -> TreeEntry {
    TreeEntry { mode: "100644".into(), object: format!("={text}") }
}

impl Commits for FakeRepo {
    fn files(&self, commit: &Commit) -> Result<Vec<PathBuf>> {
        Ok(self.tree(commit).into_keys().collect())
    }

    fn changes(&self, from: &Commit, to: &Commit) -> Result<Vec<Change>> {
        let (from, to) = (self.tree(from), self.tree(to));
        let paths: BTreeSet<_> = from.keys().chain(to.keys()).collect();
        let changed = paths.into_iter().filter(|path| from.get(*path) != to.get(*path));
        let change = |path: &PathBuf| {
            let [old, new] = [&from, &to].map(|tree| tree.get(path).map(|text| entry(text)));
            Change { path: path.clone(), old, new, source: None }
        };
        Ok(changed.map(change).collect())
    }

    fn texts(&self, objects: &[String]) -> Result<Vec<String>> {
        let text = |object: &String| {
            object.strip_prefix('=').map(Into::into).or_else(|| {
                let (commit, path) = object.split_once(':')?;
                self.tree(&Commit(commit.into())).remove(Path::new(path))
            })
        };
        Ok(objects.iter().map(|object| text(object).unwrap_or_default()).collect())
    }

    fn mentions(&self, _: &Commit, _: &str, _: &[String]) -> Result<bool> {
        Ok(false)
    }

    fn diff(&self, from: &Commit, to: &Commit) -> Result<String> {
        Ok(format!("{from}..{to}"))
    }

    fn store(&self, text: String) -> Result<TreeEntry> {
        Ok(entry(&text))
    }

    fn commit_with_entries(
        &self,
        parent: &Commit,
        entries: &[(&Path, Option<TreeEntry>)],
    ) -> Result<Commit> {
        let mut tree = self.tree(parent);
        for (path, entry) in entries {
            match entry {
                Some(entry) => tree.insert(path.into(), entry.object[1..].into()),
                None => tree.remove(*path),
            };
        }
        Ok(self.commit(tree))
    }
}

/// A `FakeRunner` imitates pytest: the test `def test_x(): pass` passes if `app.py` contains the
/// word `x`. The command `holdout` runs a single test, for the word `hidden`.
pub struct FakeRunner {
    pub repo: Rc<FakeRepo>,
    /// The exit reasons that replace the real results of some runs. Runs are numbered from 1.
    pub forced_exits: Vec<(usize, ExitReason)>,
    /// The name of each run so far.
    pub runs: Vec<&'static str>,
}

impl CommandRunner for FakeRunner {
    fn run_together(&mut self, runs: &[CommandRun]) -> Result<Vec<Option<CommandResult>>> {
        runs.iter().map(|run| Ok(self.run(run)?.filter(CommandResult::is_green))).collect()
    }

    fn run(&mut self, run: &CommandRun) -> Result<Option<CommandResult>> {
        self.runs.push(match run.kind {
            _ if run.is_exclusive && run.iteration == 0 => "base-alone",
            _ if run.iteration == 0 => "base",
            ValidationKind::Plain => "own",
            ValidationKind::Pinned | ValidationKind::PinnedConfig => "pinned",
            ValidationKind::Confirmation => "confirm",
            ValidationKind::Holdout => "holdout",
            ValidationKind::Feature => "feature",
            ValidationKind::OldCode => "old-code",
            ValidationKind::Selected => "selected",
            ValidationKind::LastFailed => "last-failed",
            ValidationKind::Comparison | ValidationKind::Mutant => "mutant",
            ValidationKind::Check => "check",
            ValidationKind::BaseCheck => "base-check",
        });
        let forced_exit = self.forced_exits.iter().find(|(number, _)| *number == self.runs.len());
        let (ending, stdout) = match forced_exit {
            Some((_, ending)) if ending.was_killed() && run.may_repeat => return Ok(None),
            Some((_, ending)) => (*ending, String::new()),
            None if run.command.starts_with("lint") => lint(&self.repo.tree(run.commit.unwrap())),
            None => pytest(&self.repo.tree(run.commit.unwrap()), run.command),
        };
        let census = census::read(&stdout);
        let output = Output { ending, duration_ms: None, stdout, stderr: String::new() };
        Ok(Some(CommandResult::new(run.command, output, census)))
    }

    fn record(&mut self, _: Event) -> Result<()> {
        Ok(())
    }
}

/// Imitates a linter that reports each word in capitals in `app.py`, unless it has a config file.
fn lint(tree: &FakeTree) -> (ExitReason, String) {
    let words = tree[Path::new("app.py")].split(' ').zip(1..);
    let is_reported = |word: &str| {
        word.starts_with(char::is_uppercase) && !tree.contains_key(Path::new("ruff.toml"))
    };
    let reported = words.filter(|(word, _)| is_reported(word));
    let lines: Vec<_> =
        reported.map(|(word, column)| format!("app.py:1:{column}: {word}")).collect();
    (ExitReason::Exited((!lines.is_empty()).into()), lines.join("\n"))
}

fn pytest(tree: &FakeTree, command: &str) -> (ExitReason, String) {
    let read = |path: &str| tree.get(Path::new(path)).cloned().unwrap_or_default();
    let tests =
        if command == "holdout" { "def test_hidden(): pass".into() } else { read("test_app.py") };
    let names = tests.lines().filter_map(|line| line.strip_prefix("def test_")?.split('(').next());
    let (passed, failed): (Vec<_>, Vec<_>) =
        names.partition(|name| read("app.py").split(' ').any(|word| word == *name));
    let listed: Vec<_> =
        failed.iter().map(|name| format!("FAILED test_app.py::test_{name}\n")).collect();
    let summary = format!("{} failed, {} passed in 1s", failed.len(), passed.len());
    let stdout = format!("= short test summary info =\n{}{summary}\n", listed.concat());
    (ExitReason::Exited((!failed.is_empty()).into()), stdout)
}
