//! This module copies the user's git settings into a file that a command may change freely.

use std::fmt;
use std::path::Path;

use super::Git;
use crate::domain::error::Result;

/// The prefixes of the keys that are not copied. Included files are already resolved, hooks are the
/// user's, and the other keys describe the user's own git folder.
const LEFT_OUT: [&str; 6] =
    ["include.", "includeif.", "hook.", "extensions.", "core.worktree", "core.sparsecheckout"];

/// `Settings` holds git's settings in the order in which git reads them. It displays as a config
/// file.
pub struct Settings(Vec<(String, String)>);

impl Settings {
    /// Returns the user's global settings, as they apply in `folder`.
    pub fn global(folder: &Path) -> Result<Self> {
        Self::read(Git::new(folder), &["global"])
    }

    /// Returns the settings of the repository in which `git` runs.
    pub(super) fn of_repository(git: Git) -> Result<Self> {
        Self::read(git, &["local", "worktree"])
    }

    fn read(git: Git, scopes: &[&str]) -> Result<Self> {
        let listed = git.args(["config", "--list", "--show-scope", "-z"]).text()?;
        let fields: Vec<_> = listed.split('\0').collect();
        // A repository needs to know where its large files are, wherever that is set.
        let is_wanted =
            |pair: &&[&str]| scopes.contains(&pair[0]) || pair[1].starts_with("lfs.storage\n");
        let entries = fields.chunks_exact(2).filter(is_wanted);
        // A key without a value means true.
        let entries = entries.map(|pair| pair[1].split_once('\n').unwrap_or((pair[1], "true")));
        let copied = entries.filter(|(key, value)| is_copied(key, value));
        Ok(Self(copied.map(|(key, value)| (key.into(), value.into())).collect()))
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().rfind(|(known, _)| known == key).map(|(_, value)| &**value)
    }

    /// Makes each remote whose URL is a path relative to `checkout` reachable from any folder.
    pub(super) fn make_remotes_absolute(&mut self, checkout: &Path) {
        let is_url = |key: &str| key.starts_with("remote.") && key.ends_with("url");
        for (_, url) in self.0.iter_mut().filter(|(key, _)| is_url(key)) {
            if let Ok(folder) = checkout.join(&*url).canonicalize() {
                *url = folder.to_string_lossy().into();
            }
        }
    }

    pub(super) fn set(&mut self, key: &str, value: &str) {
        self.0.retain(|(known, _)| known != key);
        self.0.push((key.into(), value.into()));
    }
}

fn is_copied(key: &str, value: &str) -> bool {
    // An installer would write its hooks there, while a relative path stays in the worktree.
    let is_users_hook_folder = key == "core.hookspath" && value.starts_with(['/', '~']);
    key == "extensions.partialclone"
        || !is_users_hook_folder && !LEFT_OUT.iter().any(|start| key.starts_with(start))
}

impl<const N: usize> From<[(&str, &str); N]> for Settings {
    fn from(entries: [(&str, &str); N]) -> Self {
        Self(entries.map(|(key, value)| (key.into(), value.into())).into())
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escaped =
            |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        for (key, value) in &self.0 {
            let (section, name) = key.rsplit_once('.').unwrap_or_default();
            match section.split_once('.') {
                Some((section, inner)) => writeln!(f, "[{section} \"{}\"]", escaped(inner))?,
                None => writeln!(f, "[{section}]")?,
            }
            writeln!(f, "\t{name} = \"{}\"", escaped(value))?;
        }
        Ok(())
    }
}
