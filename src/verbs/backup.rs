use std::fs;
use std::path::{self, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reply::Reply;
use super::{Context, Verb};
use crate::domain::error::{Attempt, Error, Result};
use crate::os::files;
use crate::store::{Audit, LOG_FILE};
use crate::workspace::{self, config};

/// What the user has written, besides the config.
const OWN_FOLDERS: [&str; 3] = ["config", "directives", "skills"];
/// It tells a backup from a workspace that is in use, and from a folder of something else.
const MARK: &str = "backup";

#[derive(clap::Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Backup {
    /// A new folder, or an earlier backup of this workspace to bring up to date
    folder: PathBuf,
}

#[derive(Serialize, JsonSchema)]
pub struct Copied {
    pub folder: PathBuf,
    #[serde(flatten)]
    pub audit: Audit,
}

impl Verb for Backup {
    fn run(self, context: &mut Context) -> Result<Reply> {
        let folder = path::absolute(&self.folder).cannot("find", &self.folder)?;
        if context.workspace.read(|state| Ok(state.seq))? == 0 {
            let dir = context.workspace.dir.display();
            return Err(Error::refused(format!("there is no {LOG_FILE} in {dir} yet")));
        }
        let (dir, mark) = (&context.workspace.dir, folder.join(MARK));
        let is_own = folder.canonicalize().ok() == dir.canonicalize().ok();
        if is_own || !mark.is_file() && !files::entries(&folder).is_empty() {
            let message = format!("{} is in use for something else", folder.display());
            return Err(Error::refused(message).hint("name a new folder, or an earlier backup"));
        }
        workspace::create_dir(&folder)?;
        files::write_durably(&mark, b"").cannot("write in", &folder)?;
        let audit = context.workspace.store.back_up(&context.caller.actor, &folder)?;
        let own = OWN_FOLDERS.iter().flat_map(|name| files::walk(&dir.join(name), &[".git"]));
        for file in own.map(|(file, _)| file).chain(config::file_in(dir)).filter(|it| it.is_file())
        {
            let copy = folder.join(file.strip_prefix(dir).unwrap_or(&file));
            let bytes = fs::read(&file).cannot("read", &file)?;
            files::replace(&copy, &bytes).cannot("write", &copy)?;
        }
        Ok(Reply::Copied(Copied { folder, audit }))
    }
}
