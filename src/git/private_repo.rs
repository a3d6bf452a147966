//! This module gives the commands in a worktree a repository of their own, when there is no sandbox.
//!
//! A linked worktree shares the stash, the branches, the hooks and the config with the user's
//! checkout. While a command runs, the worktree's `.git` file therefore points to a private
//! repository, which reads the user's objects and starts with a copy of the user's refs and config.
//! Afterwards the commits and the index are taken over, and the `.git` file is restored.
//!
//! The private repository lies inside the worktree's git folder. It lasts from one command to the
//! next, is on the same file system as the user's objects, and is removed with the worktree.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::exclusions::Exclusions;
use super::worktree::{self, worktree_git};
use super::{DURABLE, Git, Repo, commit, config};
use crate::domain::error::{IoContext, OrLog, Result};
use crate::domain::id::Commit;
use crate::os::disk::if_present;
use crate::os::files;
use crate::workspace::locate::PRIVATE_GIT_FOLDER;

/// The settings that replace the user's. Nightsmith signs what it merges, so an agent's commit need
/// not wait for a passphrase.
const SETTINGS: [(&str, &str); 10] = [
    DURABLE,
    ("lfs.storage", "lfs"),
    ("core.repositoryformatversion", "1"),
    ("core.bare", "false"),
    ("core.logallrefupdates", "true"),
    ("core.splitindex", "false"),
    ("core.fsmonitor", "false"),
    ("commit.gpgsign", "false"),
    ("tag.gpgsign", "false"),
    ("maintenance.auto", "false"),
];
/// The user's refs that a command gets a copy of.
const COPIED_REFS: [&str; 5] =
    ["refs/heads", "refs/tags", "refs/remotes", "refs/notes", "refs/replace"];
/// The link to the user's store of large files, if that is not in the usual place. Git LFS reads the
/// `lfs` folder beside each alternate object folder, and never prunes one.
const USERS_LFS: &str = "user/lfs";
/// The most commits without a child that are kept from one command, such as its stashes.
const MAX_KEPT_TIPS: usize = 100;

/// A `PrivateRepo` is the private repository of one worktree, or of one submodule in it.
pub struct PrivateRepo {
    /// The user's repository.
    repo: Repo,
    worktree: PathBuf,
    /// The worktree's git folder in the user's repository.
    linked: PathBuf,
    dir: PathBuf,
}

impl PrivateRepo {
    /// Returns the private repositories of the worktree at `root` and of its submodules.
    pub fn all(repo: &Repo, root: &Path) -> Result<Vec<Self>> {
        let private = |(repo, worktree): (Repo, PathBuf)| {
            let linked = worktree::git_dir(&repo, &worktree)?;
            Some(Self { repo, worktree, dir: linked.join(PRIVATE_GIT_FOLDER), linked })
        };
        Ok(worktree::with_submodules(repo, root)?.into_iter().filter_map(private).collect())
    }

    /// Gives this repository the worktree's `HEAD` and index, and creates it if that is needed.
    pub fn prepare(&self, exclusions: &Exclusions) -> Result<()> {
        let Some(git) = worktree_git(&self.repo, &self.worktree) else { return Ok(()) };
        let names = git.args(["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"]).text()?;
        let (head, name) = names.split_once('\n').unwrap_or((&names, "HEAD"));
        if !self.dir.join("config").exists() {
            self.create(head)?;
        }
        let write_files = || {
            for leftover in commit::UNFINISHED_COMMAND_FILES.into_iter().chain(["HEAD.lock"]) {
                files::discard(&self.dir.join(leftover));
            }
            // The name of a detached `HEAD` is `HEAD` itself.
            if name != "HEAD" {
                self.write("HEAD", format!("ref: {name}\n"))?;
            }
            self.write(name, format!("{head}\n"))?;
            let mut patterns =
                fs::read(self.repo.common_dir.join("info/exclude")).unwrap_or_default();
            patterns.extend(exclusions.patterns(&self.worktree).bytes());
            self.write("info/exclude", patterns)?;
            copy_index(&self.linked, &self.dir)
        };
        write_files().cannot("make a repository in", &self.dir)
    }

    /// Points the worktree at this repository.
    pub fn enter(&self) -> Result<()> {
        self.point_worktree_at(&self.dir).cannot("write the .git file of", &self.worktree)
    }

    /// Points the worktree at the user's repository again. With `keeps_work`, first takes over what
    /// was committed or staged. It is safe to repeat this after a crash.
    pub fn leave(&self, keeps_work: bool) -> Result<()> {
        if keeps_work && self.dir.join("config").exists() {
            share_objects(&self.dir, &self.repo.common_dir)?;
            // Git writes a reflog for any change of a ref, and `prepare` writes none.
            if self.dir.join("logs").exists() {
                self.take_commits()?;
            }
            copy_index(&self.dir, &self.linked).cannot("replace the index in", &self.linked)?;
        }
        self.point_worktree_at(&self.linked).cannot("restore the .git file of", &self.worktree)
    }

    /// Creates the repository with the hash format of the commit id `any`.
    fn create(&self, any: &str) -> Result<()> {
        let common = &self.repo.common_dir;
        let mut settings = config::Settings::of_repository(self.repo.git())?;
        let lfs = settings.get("lfs.storage").map(|folder| common.join(folder));
        settings.make_remotes_absolute(&self.repo.root);
        settings.set("extensions.objectformat", if any.len() > 40 { "sha256" } else { "sha1" });
        for (key, value) in SETTINGS {
            settings.set(key, value);
        }
        let format = "--format=%(objectname) %(refname) %(symref)";
        let refs = self.repo.git().args(["for-each-ref", format]).args(COPIED_REFS).text()?;
        let write_files = || {
            files::remove_tree(&self.dir)?;
            for name in ["refs", "hooks", "user/objects"] {
                fs::create_dir_all(self.dir.join(name))?;
            }
            if let Some(lfs) = &lfs {
                // A link that leads nowhere stops tools that walk the user's checkout, such as `node --test`.
                fs::create_dir_all(lfs).and_then(|()| symlink(lfs, self.dir.join(USERS_LFS)))?;
            }
            let alternates =
                [common, &self.dir.join("user")].map(|it| format!("{}/objects\n", it.display()));
            self.write("objects/info/alternates", alternates.concat())?;
            let mut packed = String::new();
            for line in refs.lines() {
                match line.split(' ').collect::<Vec<_>>()[..] {
                    [id, name, ""] => packed.extend([id, " ", name, "\n"]),
                    [_, name, target] => self.write(name, format!("ref: {target}\n"))?,
                    _ => {}
                }
            }
            self.write("packed-refs", packed)?;
            for name in ["shallow", "info/attributes"] {
                if_present(fs::read(common.join(name)))?
                    .map_or(Ok(()), |bytes| self.write(name, bytes))?;
            }
            worktree::copy_filter_keys(&self.repo, &self.dir)?;
            // The config comes last, since it marks the repository as complete.
            files::replace(&self.dir.join("config"), settings.to_string().as_bytes())
        };
        write_files().cannot("make a repository in", &self.dir)
    }

    /// Moves the worktree's `HEAD` to the command's last commit, and keeps its other commits
    /// reachable. The task's branch stays where it is until the worktree is committed.
    fn take_commits(&self) -> Result<()> {
        let git = || Git::new(&self.dir).env("GIT_DIR", &self.dir);
        // The worktree's files are committed in any case, so a corrupt history can be dropped.
        let head = git().args(["rev-parse", "--verify", "HEAD^{commit}"]).commit();
        let head = head.ok_or_log("read the private repository's HEAD");
        let new = ["rev-list", "--all", "--reflog", "--parents", "--not", "--alternate-refs"];
        let new = git().args(new).text().ok_or_log("list the command's commits");
        for tip in tips(&new.unwrap_or_default()).map(|tip| Commit(tip.into())) {
            if Some(&tip) != head.as_ref() {
                self.repo.keep_reachable(&tip)?;
            }
        }
        let moved =
            head.filter(|it| Some(it) != worktree::head_of(&self.repo, &self.worktree).as_ref());
        moved.map_or(Ok(()), |head| worktree::detach(&self.repo, &self.worktree, &head))
    }

    /// Rewrites the worktree's `.git` file, unless a command has removed it or made it a folder.
    fn point_worktree_at(&self, git_dir: &Path) -> io::Result<()> {
        let link = self.worktree.join(".git");
        if link.is_file() { fs::write(link, worktree::git_file_content(git_dir)) } else { Ok(()) }
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        fs::write(files::prepare_path(&self.dir, name.as_ref())?, bytes)
    }
}

/// Moves the objects and the large files of the private repository in `dir` to the user's, whose git
/// folder is `common`. The private repository goes on reading them there.
pub(super) fn share_objects(dir: &Path, common: &Path) -> Result<()> {
    let lfs = fs::read_link(dir.join(USERS_LFS)).unwrap_or_else(|_| common.join("lfs"));
    move_objects(&dir.join("lfs/objects"), &lfs.join("objects"))?;
    move_objects(&dir.join("objects"), &common.join("objects"))
}

fn move_objects(own: &Path, shared: &Path) -> Result<()> {
    let mut objects = files::walk(own, &["info"]);
    // Git takes a pack to be complete once it has an index.
    objects.sort_by_key(|(file, _)| file.extension() == Some("idx".as_ref()));
    for (file, _) in objects {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with("pack-") || name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            let to = shared.join(file.strip_prefix(own).unwrap_or(&file));
            let folder = to.parent().map_or(Ok(()), fs::create_dir_all);
            // The user's large files may be on another file system.
            let moved = folder.and_then(|()| match fs::rename(&file, &to) {
                Err(error) if error.kind() == io::ErrorKind::CrossesDevices && to.exists() => {
                    Ok(())
                }
                Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                    files::replace(&to, &fs::read(&file)?)
                }
                renamed => renamed,
            });
            moved.cannot("move a git object to", &to)?;
        }
    }
    Ok(())
}

/// Returns the commits that have no child in the output of `git rev-list --parents`.
pub(super) fn tips(listed: &str) -> impl Iterator<Item = &str> {
    let parents: HashSet<_> = listed.lines().flat_map(|line| line.split(' ').skip(1)).collect();
    let commits = listed.lines().filter_map(|line| line.split(' ').next());
    commits.filter(move |commit| !parents.contains(commit)).take(MAX_KEPT_TIPS)
}

/// Copies the index from one git folder to another, if there is one. The copy keeps its time, by
/// which git knows the files that may have changed just after they were staged.
fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    if_present(files::copy_with_time(&from.join("index"), &to.join("index"))).map(drop)
}
