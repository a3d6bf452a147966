//! No wall at all: commands run on this machine, as the user.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::{Collection, Job, Sandbox, Site, environment, step, warden};
use crate::domain::config::Config;
use crate::domain::error::{Attempt, Error, Result};
use crate::domain::id::Commit;
use crate::domain::run::ProcessId;
use crate::domain::task::Project;
use crate::formats::{config_file, variables};
use crate::git::commit::{self, Saved};
use crate::git::{Repo, worktree};
use crate::os::disk::if_present;
use crate::os::files;
use crate::os::process::{self, Family, Process};

/// The record of the files that were copied into a site.
const COPIED: &str = "copied";
/// How long a warden gets to stop its command by itself, before anyone else signals it.
const WARDEN_GRACE: Duration = Duration::from_secs(10);

pub struct Host {
    pass_env: Vec<String>,
    /// Variables that the config's commands name. Only a command that names one gets it.
    named: Vec<String>,
}

impl Host {
    pub fn new(config: &Config) -> Self {
        let named = variables::in_commands(&config_file::plain(config));
        Self { pass_env: environment::passed(config), named }
    }
}

impl Sandbox for Host {
    fn prepare(
        &self,
        site: &Site,
        commit: &Commit,
        branch: Option<&str>,
        copy: &[String],
    ) -> Result<()> {
        let (project, repo) = origin(site)?;
        worktree::check_out(&repo, &site.root, commit)?;
        if let Some(branch) = branch {
            worktree::attach(&repo, &site.root, branch)?;
        }
        fs::create_dir_all(&site.folder).cannot("create", &site.folder)?;
        let mut copied = Repo::untracked(&project.folder(), copy)?;
        copied.retain(|file| repo.root.join(file).is_file() && !is_taken(&site.root, file));
        if copied.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = copied.iter().map(|file| file.as_os_str().as_encoded_bytes()).collect();
        let record = site.record(COPIED);
        files::write_durably(&record, &names.join(&0)).cannot("write", &record)?;
        copied.iter().try_for_each(|file| {
            let to = site.root.join(file);
            let parent = to.parent().map_or(Ok(()), fs::create_dir_all);
            parent
                .and_then(|()| fs::copy(repo.root.join(file), &to).map(drop))
                .cannot("copy to", &to)
        })
    }

    fn spawn(&self, job: &Job, files: &step::Files, mark: &str) -> Result<Child> {
        let program = process::own_program().cannot("find", Path::new("this program"))?;
        let mut command = Command::new(program);
        command.arg(warden::VERB).arg(&files.dir).arg(job.dir).args(&job.argv);
        let script = job.argv.last().map(|script| script.to_string_lossy()).unwrap_or_default();
        let named = variables::names(&script).filter(|name| self.named.iter().any(|it| it == name));
        command
            .env_clear()
            .envs(environment::select(named))
            .envs(environment::of(job.site, &self.pass_env));
        command.envs(job.variables.iter().cloned()).env(step::MARK, mark);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().cannot("start a command in", job.dir)
    }

    fn stop_all(&self, mark: &str, wardens: &[&ProcessId]) -> Result<()> {
        let wardens = || wardens.iter().copied().filter(|warden| warden.boot == process::boot_id());
        let lives =
            |id: &ProcessId| Process::find(id.pid).is_some_and(|it| it.started == id.started);
        // An agent that is interrupted twice quits without saying what it cost.
        let deadline = Instant::now() + WARDEN_GRACE;
        while wardens().any(lives) && Instant::now() < deadline {
            std::thread::sleep(process::POLL);
        }
        let mark = format!("{}={mark}", step::MARK);
        let cannot = |cause| Error::failed(format!("cannot end a step's processes: {cause}"));
        for warden in wardens() {
            let ancestor = Some((warden.pid, warden.started.clone()));
            Family { ancestor, mark: mark.clone() }.end().map_err(cannot)?;
        }
        Family { ancestor: None, mark }.end().map_err(cannot)
    }

    fn collect(&self, site: &Site, collection: &Collection) -> Result<Saved> {
        let private = copied(site)?;
        let Collection { branch, recorded, message } = *collection;
        let (worktree, index) = (&site.root, &site.record("index"));
        let request =
            commit::Request { worktree, branch, recorded, private: &private, message, index };
        commit::save(&origin(site)?.1, &request)
    }

    fn has_new_work(&self, site: &Site, branch: &str) -> Result<bool> {
        if !site.root.exists() {
            return Ok(false);
        }
        let repo = Repo::at(&site.root)?;
        let is_on_branch = repo.resolve("HEAD")?.map(|head| repo.branch_holds(branch, &head));
        Ok(is_on_branch.transpose()? != Some(true) || !repo.uncommitted(&copied(site)?)?.is_empty())
    }

    fn discard(&self, site: &Site) -> Result<()> {
        // A repository that has gone has nothing to forget.
        if let Ok((_, repo)) = origin(site) {
            worktree::remove(&repo, &site.root)?;
        }
        let holder = site.root.parent().filter(|_| site.origin.is_some());
        holder.map_or(Ok(()), |holder| files::remove_tree(holder).cannot("remove", holder))
    }
}

fn copied(site: &Site) -> Result<Vec<PathBuf>> {
    let record = site.record(COPIED);
    let names = if_present(fs::read(&record)).cannot("read", &record)?.unwrap_or_default();
    let names = names.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    Ok(names.map(|name| OsString::from_vec(name.into()).into()).collect())
}

fn origin(site: &Site) -> Result<(&Project, Repo)> {
    let not_a_checkout = || Error::failed(format!("{} is not a checkout", site.root.display()));
    let project = site.origin.as_ref().ok_or_else(not_a_checkout)?;
    Ok((project, Repo::at(&project.root)?))
}

/// Whether the commit has something at that path, or a link on the way that could lead anywhere.
fn is_taken(root: &Path, file: &Path) -> bool {
    root.join(file).exists() || file.ancestors().any(|part| root.join(part).is_symlink())
}
