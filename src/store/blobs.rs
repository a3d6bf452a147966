//! Long text, in files named after their content.

use std::io::{self, Write};
use std::slice;

use tempfile::NamedTempFile;

use super::{Folder, Store, WAY_OUT};
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::event::DropCause;
use crate::domain::limits;
use crate::domain::text::{Blob, Text};

pub const FOLDER: &str = "blobs";

pub fn name(bytes: &[u8]) -> Blob {
    Blob { hash: blake3::hash(bytes).to_hex().to_string(), bytes: bytes.len() as u64 }
}

pub fn file_name(blob: &Blob) -> String {
    format!("{FOLDER}/{}", blob.hash)
}

/// Makes them all durable.
pub fn put(folder: &Folder, contents: &[Vec<u8>]) -> Result<()> {
    if contents.is_empty() {
        return Ok(());
    }
    folder.try_to("create", FOLDER, |disk, path| disk.create_dir(path))?;
    for content in contents {
        let blob = name(content);
        if read(folder, &blob).is_err() {
            folder.publish(&file_name(&blob), |file| file.append(content))?;
        }
    }
    // Also for those that were there: whoever put them may have died before this.
    [FOLDER, ""]
        .iter()
        .try_for_each(|dir| folder.try_to("sync", dir, |disk, dir| disk.sync_dir(dir)))
}

pub fn get(folder: &Folder, blob: &Blob) -> Result<Vec<u8>> {
    download(folder, slice::from_ref(blob)).and_then(|()| read(folder, blob))
}

/// Copies those that a mirror lacks from its server. It takes no lock, since that can be slow.
pub fn download(folder: &Folder, blobs: &[Blob]) -> Result<()> {
    let Some(server) = &folder.server else { return Ok(()) };
    let missing: Vec<_> =
        blobs.iter().filter(|blob| !folder.path(&file_name(blob)).exists()).collect();
    for batch in missing.chunks(limits::PAGE_BLOBS) {
        for content in server.blobs(batch)? {
            folder.try_to("write in", FOLDER, |disk, dir| {
                let mut file = disk.create_dir(dir).and_then(|()| NamedTempFile::new_in(dir))?;
                file.write_all(&content).and_then(|()| file.as_file().sync_data())?;
                Ok(file.persist(dir.join(name(&content).hash)).map(drop)?)
            })?;
        }
    }
    Ok(())
}

pub fn read(folder: &Folder, blob: &Blob) -> Result<Vec<u8>> {
    let file_name = file_name(blob);
    let damage = |cause| {
        let message = format!("{} {cause}", folder.path(&file_name).display());
        Error::new(ErrorKind::Damaged, message).hint(WAY_OUT)
    };
    let file = folder.open(&file_name)?.ok_or_else(|| damage("is missing"))?;
    let content = folder.try_to("read", &file_name, |_, _| {
        file.read(0, usize::try_from(file.stat()?.len).map_err(io::Error::other)?)
    })?;
    if name(&content) == *blob { Ok(content) } else { Err(damage("does not match its hash")) }
}

pub fn text(folder: &Folder, text: &Text) -> Result<String> {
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

/// What the log now says of a blob that cannot be read. The caller's own state may be older, or in use.
pub fn dropped(folder: &Folder, blob: &Blob) -> Option<(u64, DropCause)> {
    Store::in_folder(folder.clone()).read(|state| Ok(state.dropped(&blob.hash))).ok()?
}
