//! This module copies an agent's credentials into a sandbox, without anything else from the user's
//! home.

use std::mem::discriminant;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::backend::SandboxExec;
use super::environment::Variables;
use crate::agent::{Login, LoginFile};
use crate::domain::error::{IoContext, OrLog, Result};
use crate::domain::limits;
use crate::os::files;

/// `CopiedCredentials` records one credentials file that was copied into a sandbox.
#[derive(Serialize, Deserialize)]
pub struct CopiedCredentials {
    original: PathBuf,
    copy: PathBuf,
    /// The JSON keys whose values the agent may renew, such as an access token.
    renewable: Vec<String>,
    /// The hash of the renewable values at the time of the copy.
    hash: String,
}

impl Login {
    /// Copies the login's files into the sandbox's agent folder, and points the agent's variable at
    /// that folder.
    pub(super) fn copy_into_sandbox(
        &self,
        exec: &SandboxExec,
        variables: &mut Variables,
    ) -> Result<Vec<CopiedCredentials>> {
        let folder = exec.dirs.agent();
        variables.insert(self.variable.into(), folder.clone().into());
        symlink(&folder, exec.files.agent()).cannot("link to", &folder)?;
        let folder = self.folder_in(&folder);
        // An earlier command may have left a link here, which leads out of the sandbox.
        if folder.is_symlink() {
            files::discard(&folder);
        }
        fs::create_dir_all(&folder).cannot("create", &folder)?;
        let present = self.files.iter().filter(|file| file.path.is_file());
        present
            .map(|file| file.copy_to(&folder).cannot("copy the login file", &file.path))
            .collect()
    }

    /// Removes the copies of the login's files from a sandbox in which no command has run.
    pub(super) fn remove_copies(&self, exec: &SandboxExec) {
        self.copies(&exec.dirs.agent()).for_each(|copy| files::discard(&copy));
    }

    /// Returns the paths that the copies have in a sandbox whose agent folder is `home`.
    pub(super) fn copies(&self, home: &Path) -> impl Iterator<Item = PathBuf> {
        let folder = self.folder_in(home);
        self.files.iter().map(move |file| file.path_in(&folder))
    }

    fn folder_in(&self, home: &Path) -> PathBuf {
        home.join(self.subfolder).components().collect()
    }
}

impl LoginFile {
    /// Returns the path that this file's copy has in `folder`.
    fn path_in(&self, folder: &Path) -> PathBuf {
        folder.join(self.path.file_name().unwrap_or_default())
    }

    fn copy_to(&self, folder: &Path) -> io::Result<CopiedCredentials> {
        let (copy, mut bytes) = (self.path_in(folder), fs::read(&self.path)?);
        let mut fields = parse_object(&bytes);
        if !self.keys.is_empty() {
            fields.retain(|key, _| self.keys.contains(&&**key));
            bytes = serde_json::to_vec(&fields)?;
        }
        files::remove_tree(&copy)?;
        let mut file = fs::File::options().write(true).create_new(true).mode(0o600).open(&copy)?;
        io::Write::write_all(&mut file, &bytes)?;
        let renewable: Vec<_> = self.renewable.iter().map(|key| (*key).into()).collect();
        Ok(CopiedCredentials {
            original: self.path.clone(),
            copy,
            hash: hash(&fields, &renewable),
            renewable,
        })
    }
}

impl CopiedCredentials {
    /// Saves credentials that the agent renewed, and removes the copy even if saving them fails.
    pub(super) fn sync_and_remove(&self) -> io::Result<()> {
        if self.copy.parent().is_some_and(Path::is_symlink) {
            return Ok(());
        }
        let saved = self.save_renewed();
        files::remove_tree(&self.copy).and(saved)
    }

    /// Writes the values that the agent renewed to the user's file, unless that was renewed too.
    fn save_renewed(&self) -> io::Result<()> {
        let is_regular = self.copy.symlink_metadata().is_ok_and(|meta| meta.is_file());
        let in_sandbox = is_regular
            .then(|| {
                files::read_up_to(&self.copy, limits::ANSWER_BYTES).ok_or_log("read a copied login")
            })
            .flatten();
        let (in_sandbox, mut on_host) = (
            parse_object(&in_sandbox.unwrap_or_default()),
            parse_object(&fs::read(&self.original).unwrap_or_default()),
        );
        let has_same_type = |key: &String| {
            on_host.get(key).map(discriminant) == in_sandbox.get(key).map(discriminant)
        };
        let is_renewed = hash(&in_sandbox, &self.renewable) != self.hash
            && self.renewable.iter().all(has_same_type);
        if is_renewed && hash(&on_host, &self.renewable) == self.hash {
            on_host.extend(in_sandbox.into_iter().filter(|(key, _)| self.renewable.contains(key)));
            files::replace(&self.original, &serde_json::to_vec(&on_host)?)?;
        }
        Ok(())
    }
}

fn parse_object(json: &[u8]) -> Map<String, Value> {
    serde_json::from_slice(json).unwrap_or_default()
}

fn hash(fields: &Map<String, Value>, keys: &[String]) -> String {
    let values: Value = keys.iter().map(|key| fields.get(key).cloned()).collect();
    blake3::hash(values.to_string().as_bytes()).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_removed_even_if_its_renewed_token_cannot_be_saved() {
        let dir = tempfile::tempdir().unwrap();
        // A name of this length leaves no room for that of the temporary file that replaces it.
        let (original, copy) = (dir.path().join("a".repeat(255)), dir.path().join("copy"));
        fs::write(&original, r#"{"token":"old"}"#).unwrap();
        fs::write(&copy, r#"{"token":"new"}"#).unwrap();
        let renewable = vec!["token".to_owned()];
        let hash = hash(&parse_object(&fs::read(&original).unwrap()), &renewable);
        let credentials = CopiedCredentials { original, copy, renewable, hash };
        assert!(credentials.sync_and_remove().is_err());
        assert!(!credentials.copy.exists());
    }
}
