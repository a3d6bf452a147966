//! This module finds the server that holds a workspace's store, and this machine's copies of the
//! projects that the fleet shares.

use std::fs;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::config;
use super::locate::GitFolders;
use crate::domain::config::Config;
use crate::domain::error::{Error, ErrorKind, IoContext, Result};
use crate::domain::task::Project;
use crate::os::disk::if_present;
use crate::os::{files, host};
use crate::store::membership;

/// The environment variable that holds the server's URL.
pub const VARIABLE: &str = "NIGHTSMITH_STORE";
/// The file in which `store push` saves its URL, because only the user writes to the config.
const URL_FILE: &str = "mirror.url";

/// Returns the server's URL from the environment, else from the config, else from the last `store
/// push`. Returns `None` for a store that is only in files.
pub fn url(dir: &Path) -> Result<Option<String>> {
    let pushed = || fs::read_to_string(dir.join(URL_FILE)).ok();
    // A mirror without a URL is an error: a write to it alone would diverge from the fleet's log.
    let lost = || {
        let error = Error::new(
            ErrorKind::Unavailable,
            format!("{} mirrors a database whose URL is not set", dir.display()),
        );
        error.hint(format!("set store.postgres, or set {VARIABLE} and list it in engine.passEnv"))
    };
    match configured_url(dir)? {
        None if membership::is_member(dir) => pushed().ok_or_else(lost).map(Some),
        url => Ok(url),
    }
}

/// Returns the server's URL from the environment or the config.
pub fn configured_url(dir: &Path) -> Result<Option<String>> {
    // Every command calls this, and most need no config otherwise, so the config is parsed only if
    // it mentions the key.
    let mentions = |file: PathBuf| {
        let bytes = fs::read(file).unwrap_or_default();
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let keys = || text.split(':').map(|before| before.trim_end_matches(['"', '\'', ' ']));
        let words = || keys().filter_map(|it| it.rsplit(|c: char| !c.is_alphanumeric()).next());
        ["store", "postgres"].iter().all(|key| words().any(|word| word == *key))
    };
    match host::variable(VARIABLE) {
        None if config::file_in(dir).is_some_and(mentions) => {
            let config =
                config::load(dir).map_err(|error| error.with_kind(ErrorKind::Unavailable))?;
            Ok(config.store.postgres.filter(|url| !url.trim().is_empty()))
        }
        url => Ok(url),
    }
}

/// Saves the URL, or removes it if `url` is `None`. Only the user can read the file, because the
/// URL may contain a password.
pub fn remember_url(dir: &Path, url: Option<&str>) -> Result<()> {
    let path = dir.join(URL_FILE);
    if_present(fs::remove_file(&path)).cannot("remove", &path)?;
    let Some(url) = url else { return Ok(()) };
    let private = fs::File::options().write(true).create_new(true).mode(0o600).open(&path);
    private.and_then(|_| files::write_durably(&path, url.as_bytes())).cannot("write", &path)
}

/// Returns the folder in which a project with a remote is, or is to be cloned.
pub fn project_folder(dir: &Path, name: &str, config: &Config) -> PathBuf {
    let own = dir.join("projects").join(name);
    let listed = config
        .workspace
        .projects_dir
        .iter()
        .map(|home| home.join(name))
        .find(|it| it.is_dir() && !own.is_dir());
    config.projects.get(name).and_then(|project| project.path.clone()).or(listed).unwrap_or(own)
}

/// Returns the project with this machine's path and remote, if it is shared and the config gives it
/// a remote.
pub fn local_project(dir: &Path, project: &Project, config: &Config) -> Option<Project> {
    let remote =
        config.projects.get(&project.name)?.remote.clone().filter(|_| project.is_shared())?;
    let folder = project_folder(&dir.canonicalize().ok()?, &project.name, config);
    let around = folder.canonicalize().ok().and_then(|folder| GitFolders::around(&folder));
    let root = around.map_or(folder, |git| git.main_checkout);
    Some(Project { root, remote: Some(remote), ..project.clone() })
}
