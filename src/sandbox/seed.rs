//! This module keeps a copy of a project's installed and built dependencies, from which new worktrees
//! and checkouts start.
//!
//! A seed is saved from a gate checkout that has just validated a base, and holds nothing that was
//! built from the project's own files. It is always copied, never linked, so nothing writes through to
//! it or to the user's files.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::build_cache::{self, Dependencies};
use super::{Sandbox, WorkDir, venv};
use crate::domain::error::{IoContext, Result};
use crate::domain::id::Commit;
use crate::domain::task::Project;
use crate::git::generated::{CACHE_TAG, SETUP_MARKER};
use crate::git::tree;
use crate::os::files;

/// The prefix of a seed's folder name. No task id starts with it.
pub const PREFIX: &str = "_seed-";
/// The record of the build folders in a seed. Its first line is the root that they were made in. It is
/// written last, so a seed without it is incomplete.
const CONTENTS: &str = "contents";
/// How long a seed is kept while its dependencies stay the same. The compiler may change meanwhile.
const LIFETIME: Duration = Duration::from_hours(24);

/// A `Seed` is the saved dependencies of one project in one kind of sandbox.
pub struct Seed<'a> {
    /// The seed's files, laid out as in a checkout.
    copy: WorkDir,
    dir: PathBuf,
    /// The task's own set-up command.
    setup: Option<&'a str>,
}

impl<'a> Seed<'a> {
    /// Returns the seed of `project` in the folder `worktrees`, which need not have been saved yet.
    /// There is none for a sandbox with tools of its own, where the files may have other paths.
    pub fn of(
        worktrees: &Path,
        project: &Project,
        sandbox: &Sandbox,
        setup: Option<&'a str>,
    ) -> Option<Self> {
        let dir = worktrees.join(format!("{PREFIX}{}", sandbox.cache_name(project)));
        let copy = WorkDir::checkout_in(&dir, project);
        sandbox.has_hosts_tools().then_some(Self { copy, dir, setup })
    }

    /// Saves the dependencies in the gate checkout `from`, which holds `base`, unless the seed has
    /// them already or is in use.
    pub fn save(&self, from: &WorkDir, base: &Commit) -> Result<()> {
        let contents = self.copy.record_path(CONTENTS);
        let age = files::modified(&contents).and_then(|time| time.elapsed().ok());
        let changes = build_cache::Changes::since_install(&self.copy, base, self.setup)?;
        if age.is_some_and(|age| age < LIFETIME) && changes.has_same_dependencies() {
            return Ok(());
        }
        let mut found = build_cache::dependencies(from);
        let tracked = tree::files(&from.repo()?, base)?;
        found.retain(|it| !tracked.iter().any(|file| file.starts_with(&it.folder)));
        if found.is_empty() {
            return Ok(());
        }
        fs::create_dir_all(&self.dir).cannot("create", &self.dir)?;
        let Some(_lock) = files::try_lock(&self.dir).cannot("lock", &self.dir)? else {
            return Ok(());
        };
        files::discard(&contents);
        files::remove_tree(&self.copy.root).cannot("empty", &self.dir)?;
        let mut lines = vec![from.root.to_string_lossy().into_owned()];
        for dependencies in &found {
            copy(dependencies, &from.root, &self.copy.root).cannot("write in", &self.dir)?;
            lines.push(dependencies.folder.to_string_lossy().into());
        }
        build_cache::record_installed(&self.copy, base, self.setup)?;
        files::write_durably(&contents, lines.join("\n").as_bytes()).cannot("write", &contents)
    }

    /// Gives `to`, which holds `commit`, the build folders that it lacks and that suit that commit.
    pub fn copy_into(&self, to: &WorkDir, commit: &Commit) -> Result<()> {
        let Ok(lock) = File::open(&self.dir) else { return Ok(()) };
        fs2::FileExt::lock_shared(&lock).cannot("lock", &self.dir)?;
        let contents = fs::read_to_string(self.copy.record_path(CONTENTS)).unwrap_or_default();
        let mut lines = contents.lines().map(Path::new);
        let Some(made_in) = lines.next() else { return Ok(()) };
        let missing: Vec<_> = lines.filter(|folder| is_vacant(to, folder)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        // The time of the seed's folder is when it was last used.
        lock.set_modified(std::time::SystemTime::now()).cannot("write", &self.dir)?;
        let changes = build_cache::Changes::since_install(&self.copy, commit, self.setup)?;
        // A folder of packages is complete only with those nested in its workspaces.
        let lacks_all_packages = contents
            .lines()
            .skip(1)
            .map(Path::new)
            .all(|folder| build_cache::is_cargo_folder(folder) || missing.contains(&folder));
        for folder in missing {
            let is_cargo = build_cache::is_cargo_folder(folder);
            let fits = if is_cargo {
                !changes.has_new_vendored_code()?
            } else {
                lacks_all_packages && changes.has_same_packages()
            };
            if fits {
                let (source, target) = (self.copy.root.join(folder), to.root.join(folder));
                let moves = [(made_in, &*to.root)];
                place(to, &target, |unfinished| venv::copy_tree(&source, unfinished, &moves))?;
            }
        }
        Ok(())
    }
}

/// Gives an agent's worktree the third-party crates that the user's own checkout has built, unless it
/// has some already or Cargo is running there.
pub fn copy_users_crates(to: &WorkDir) -> Result<()> {
    let Some(project) = &to.origin else { return Ok(()) };
    let lockfile = to.folders().map(|dir| dir.join("Cargo.lock")).find(|file| file.is_file());
    let target = lockfile.as_ref().map(|file| file.with_file_name("target"));
    let inner = target.as_deref().and_then(|it| it.strip_prefix(&to.root).ok());
    let Some((inner, lockfile)) = inner.filter(|it| is_vacant(to, it)).zip(lockfile.as_ref())
    else {
        return Ok(());
    };
    let Ok(Some(_lock)) = files::try_lock(&project.root.join(inner).join("debug/.cargo-lock"))
    else {
        return Ok(());
    };
    let source = project.root.join(inner);
    let entries = build_cache::third_party_builds(&source.join("debug"), &to.read(lockfile));
    if entries.is_empty() {
        return Ok(());
    }
    let crates = Dependencies { folder: "target".into(), entries };
    place(to, &to.root.join(inner), |unfinished| copy_entries(&crates, &source, unfinished))
}

/// Returns true if `to` has nothing at the relative path `folder`, but has its parent.
fn is_vacant(to: &WorkDir, folder: &Path) -> bool {
    let path = to.root.join(folder);
    !files::has_symlink(&to.root, folder)
        && !path.exists()
        && path.parent().is_some_and(Path::is_dir)
}

/// Makes the folder `target` in `work_dir` by `fill`, in such a way that it is never seen half filled.
fn place(
    work_dir: &WorkDir,
    target: &Path,
    fill: impl FnOnce(&Path) -> std::io::Result<()>,
) -> Result<()> {
    // The copy is made outside the checkout, in which any name may be a committed link.
    let unfinished = work_dir.record_path("unfinished-copy");
    files::discard(&unfinished);
    let placed = fill(&unfinished).and_then(|()| fs::rename(&unfinished, target));
    files::discard(&unfinished);
    // The marker's time is when the packages were installed, and later files are taken for edits.
    let marker = File::open(target.join(SETUP_MARKER)).ok();
    let stamped = marker.map_or(Ok(()), |it| it.set_modified(std::time::SystemTime::now()));
    placed.and(stamped).cannot("copy dependencies to", target)
}

fn copy(dependencies: &Dependencies, from: &Path, to: &Path) -> std::io::Result<()> {
    copy_entries(dependencies, &from.join(&dependencies.folder), &to.join(&dependencies.folder))
}

/// Copies the entries of `dependencies`, which lie in the folder `from`, to the folder `to`.
fn copy_entries(dependencies: &Dependencies, from: &Path, to: &Path) -> std::io::Result<()> {
    for entry in &dependencies.entries {
        let inner = entry.strip_prefix(from).unwrap_or(entry);
        venv::copy_tree(entry, &files::prepare_path(to, inner)?, &[])?;
    }
    // Cargo marks its folder as a cache only when it creates that folder itself.
    if build_cache::is_cargo_folder(&dependencies.folder) {
        fs::write(to.join(CACHE_TAG), "Signature: 8a477f597d28d172789f06886806bc55\n")?;
        fs::write(to.join(".gitignore"), "*\n")?;
    }
    Ok(())
}
