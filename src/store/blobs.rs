//! This module stores long text in blobs, which are files named after the hash of their content.

use std::io::{self, Write};
use std::slice;

use tempfile::NamedTempFile;

use super::{DAMAGE_HINT, Store, StoreDir};
use crate::domain::error::{Error, ErrorKind, OrLog, Result};
use crate::domain::event::DropCause;
use crate::domain::limits;
use crate::domain::text::{Blob, Text};

pub const FOLDER: &str = "blobs";

/// Returns the reference to a blob with this content, without storing anything.
pub fn reference_to(bytes: &[u8]) -> Blob {
    Blob { hash: blake3::hash(bytes).to_hex().to_string(), bytes: bytes.len() as u64 }
}

/// Returns the path of a blob's file, relative to the store's folder.
pub fn file_name(blob: &Blob) -> String {
    format!("{FOLDER}/{}", blob.hash)
}

/// Stores each of `contents` durably as a blob.
pub fn put(folder: &StoreDir, contents: &[Vec<u8>]) -> Result<()> {
    if contents.is_empty() {
        return Ok(());
    }
    folder.try_to("create", FOLDER, |disk, path| disk.create_dir(path))?;
    for content in contents {
        let blob = reference_to(content);
        if read(folder, &blob).is_err() {
            folder.publish(&file_name(&blob), |file| file.append(content))?;
        }
    }
    // Sync even if every blob already existed, since its writer may have died before this step.
    [FOLDER, ""]
        .iter()
        .try_for_each(|dir| folder.try_to("sync", dir, |disk, dir| disk.sync_dir(dir)))
}

/// Returns a blob's content. If the log is kept on a server, a missing blob is downloaded first.
pub fn get(folder: &StoreDir, blob: &Blob) -> Result<Vec<u8>> {
    download(folder, slice::from_ref(blob)).and_then(|()| read(folder, blob))
}

/// Downloads the missing blobs, if the log is kept on a server. Takes no lock, because a download
/// can be slow.
pub fn download(folder: &StoreDir, blobs: &[Blob]) -> Result<()> {
    let Some(server) = &folder.server else { return Ok(()) };
    let missing: Vec<_> =
        blobs.iter().filter(|blob| !folder.path(&file_name(blob)).exists()).collect();
    for batch in missing.chunks(limits::PAGE_BLOBS) {
        for content in server.blobs(batch)? {
            folder.try_to("write in", FOLDER, |disk, dir| {
                let mut file = disk.create_dir(dir).and_then(|()| NamedTempFile::new_in(dir))?;
                file.write_all(&content).and_then(|()| file.as_file().sync_data())?;
                Ok(file.persist(dir.join(reference_to(&content).hash)).map(drop)?)
            })?;
        }
    }
    Ok(())
}

/// Reads a blob from the local disk, and checks it against its hash.
pub fn read(folder: &StoreDir, blob: &Blob) -> Result<Vec<u8>> {
    let file_name = file_name(blob);
    let damage = |cause| {
        let message = format!("{} {cause}", folder.path(&file_name).display());
        Error::new(ErrorKind::Damaged, message).hint(DAMAGE_HINT)
    };
    let file = folder.open(&file_name)?.ok_or_else(|| damage("is missing"))?;
    let content = folder.try_to("read", &file_name, |_, _| {
        file.read(0, usize::try_from(file.stat()?.len).map_err(io::Error::other)?)
    })?;
    if reference_to(&content) == *blob {
        Ok(content)
    } else {
        Err(damage("does not match its hash"))
    }
}

/// Returns the content of `text`, or a short note in its place if its blob has been freed or lost.
pub fn text(folder: &StoreDir, text: &Text) -> Result<String> {
    match text {
        Text::Inline(text) => Ok(text.clone()),
        Text::Blob(blob) => match get(folder, blob) {
            Ok(content) => Ok(String::from_utf8_lossy(&content).into()),
            Err(error) => match dropped(folder, blob).ok_or(error)? {
                (_, DropCause::Freed) => Ok(format!("[{} bytes, freed by gc]", blob.bytes)),
                (_, DropCause::Lost) => Ok(format!("[{} bytes, lost]", blob.bytes)),
            },
        },
    }
}

/// Returns the number of the event that dropped a blob, and why, if the log has one. Opens the
/// store again, because the caller's state may be out of date or already borrowed.
pub fn dropped(folder: &StoreDir, blob: &Blob) -> Option<(u64, DropCause)> {
    let dropped = Store::in_folder(folder.clone()).read(|state| Ok(state.dropped_blob(&blob.hash)));
    dropped.ok_or_log("check whether a blob was dropped")?
}
