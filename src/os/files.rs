//! This module has helpers to read, write, lock, list and remove files outside the store.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags};

use super::disk::{DiskFile, if_present};
pub use super::system::{free_range, is_open_for_writing};

/// Reads at most `limit + 1` bytes of a file. The extra byte lets the caller reject a file that is
/// too large without reading all of it.
pub fn read_up_to(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    read_from(File::open(path)?, limit)
}

/// Reads at most `limit + 1` bytes of standard input, like [`read_up_to`].
pub fn read_stdin(limit: usize) -> io::Result<Vec<u8>> {
    read_from(io::stdin(), limit)
}

fn read_from(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

/// Returns a file's text. If the file is longer than `limit` bytes, returns its start and its end,
/// with a line between them that says how much is left out.
pub fn read_ends(path: &Path, limit: usize) -> io::Result<String> {
    let file = File::open(path)?;
    let len = file.metadata()?.len();
    // Each invalid byte becomes one `?`. The usual replacement character takes three bytes, and
    // could triple the size of the text.
    let text = |bytes: &[u8]| -> String {
        let each = bytes.utf8_chunks().map(|it| [it.valid(), &"???"[..it.invalid().len()]]);
        each.flatten().collect()
    };
    let Some(missing @ 1..) = len.checked_sub(limit as u64) else {
        return Ok(text(&read_up_to(path, limit)?));
    };
    let end = |offset| {
        let mut bytes = vec![0; limit / 2];
        file.read_exact_at(&mut bytes, offset).map(|()| text(&bytes))
    };
    Ok(format!("{}\n[{missing} bytes left out]\n{}", end(0)?, end(len - limit as u64 / 2)?))
}

/// Returns the last `limit` bytes of a file as text.
pub fn read_tail(path: &Path, limit: usize) -> io::Result<String> {
    let file = File::open(path)?;
    let start = file.metadata()?.len().saturating_sub(limit as u64);
    (&file).seek(SeekFrom::Start(start))?;
    Ok(String::from_utf8_lossy(&read_from(file, limit)?).into_owned())
}

/// Returns the modification time of a file, or `None` if it cannot be read.
pub fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|meta| meta.modified()).ok()
}

/// Replaces a file's content atomically. The file keeps its permissions, and a symlink to it stays
/// a symlink.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = if_present(path.canonicalize())?.unwrap_or(path.into());
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let unfinished = path.with_added_extension("unfinished");
    let mut file = File::create(&unfinished)?;
    if let Some(old) = if_present(path.metadata())? {
        file.set_permissions(old.permissions())?;
    }
    file.write_all(bytes).and_then(|()| file.sync_data())?;
    fs::rename(unfinished, path)
}

/// Writes a file in place, and syncs it to disk.
pub fn write_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(bytes).and_then(|()| file.sync_data())
}

/// Takes the exclusive lock on a file or folder until the result is dropped. Returns `None` if
/// someone else holds the lock.
pub fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let file = File::open(path)?;
    Ok(DiskFile::lock(&file, Duration::ZERO)?.then_some(file))
}

/// Returns true if anyone holds the exclusive lock on a file.
pub fn is_locked(path: &Path) -> bool {
    File::open(path).and_then(|file| file.is_locked()).unwrap_or(false)
}

/// Waits for the exclusive lock on a file or folder, which lasts until the result is dropped.
pub fn lock(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    fs2::FileExt::lock_exclusive(&file)?;
    Ok(file)
}

/// Blocks until nobody holds the exclusive lock on the file.
pub fn wait_until_unlocked(path: &Path) -> io::Result<()> {
    if_present(File::open(path))?.map_or(Ok(()), |file| fs2::FileExt::lock_shared(&file))
}

/// Returns a folder's entries, sorted by name. Returns none if the folder cannot be read.
pub fn entries(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Returns each file under `dir` with its metadata. Does not follow symlinks, and does not enter
/// folders that are named in `skipped_folders`.
pub fn walk(dir: &Path, skipped_folders: &[&str]) -> Vec<(PathBuf, fs::Metadata)> {
    let (mut pending, mut found) = (vec![dir.to_owned()], Vec::new());
    while let Some(dir) = pending.pop() {
        for path in entries(&dir) {
            match path.symlink_metadata() {
                Ok(meta) if !meta.is_dir() => found.push((path, meta)),
                Ok(_) if !skipped_folders.iter().any(|name| path.ends_with(name)) => {
                    pending.push(path);
                }
                _ => {}
            }
        }
    }
    found
}

/// Copies the regular files under `from` to `to`. Skips symlinks and `.git` folders.
pub fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    for (file, _) in walk(from, &[".git"]).into_iter().filter(|(_, meta)| meta.is_file()) {
        fs::copy(&file, prepare_path(to, file.strip_prefix(from).unwrap_or(&file))?)?;
    }
    Ok(())
}

/// Copies a file with its modification time. The copy is a reflink where the file system has those.
pub fn copy_with_time(from: &Path, to: &Path) -> io::Result<()> {
    let written = from.metadata()?.modified()?;
    fs::copy(from, to).and_then(|_| File::open(to)?.set_modified(written))
}

/// Returns true if the relative path `inner`, or any folder between `root` and it, is a symlink.
pub fn has_symlink(root: &Path, inner: &Path) -> bool {
    inner.ancestors().any(|part| !part.as_os_str().is_empty() && root.join(part).is_symlink())
}

/// Creates the parent folders of `inner` under `root`, and returns the joined path.
///
/// Removes any symlink on that path, and any file that is in the place of a folder. A write to the
/// result therefore stays inside `root`, even if an untrusted command has had access to `root`.
pub fn prepare_path(root: &Path, inner: &Path) -> io::Result<PathBuf> {
    let mut path = root.to_owned();
    for part in inner {
        if !path.is_dir() {
            remove_tree(&path).and_then(|()| fs::create_dir_all(&path))?;
        }
        path.push(part);
        if path.is_symlink() {
            fs::remove_file(&path)?;
        }
    }
    Ok(path)
}

/// Opens a regular file. Fails, without blocking, if someone has replaced it with a pipe or a
/// device.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    file.metadata()?.is_file().then_some(file).ok_or(io::ErrorKind::InvalidInput.into())
}

/// Removes whatever is at `path`, including any read-only folders that a build left in it.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match if_present(path.symlink_metadata())? {
        None => Ok(()),
        Some(meta) if !meta.is_dir() => fs::remove_file(path),
        Some(_) => fs::remove_dir_all(path)
            .or_else(|_| make_writable(path).and_then(|()| fs::remove_dir_all(path))),
    }
}

fn make_writable(dir: &Path) -> io::Result<()> {
    fs::set_permissions(dir, Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            make_writable(&entry.path())?;
        }
    }
    Ok(())
}

/// A `Tail` reads the lines of a file that another process is still writing.
pub struct Tail {
    reader: BufReader<File>,
    partial: Vec<u8>,
    max_line_bytes: usize,
}

impl Tail {
    /// Opens a file at its start. A line longer than `max_line_bytes` is returned in pieces.
    pub fn open(path: &Path, max_line_bytes: usize) -> io::Result<Self> {
        Ok(Self {
            reader: BufReader::new(open_regular(path)?),
            partial: Vec::new(),
            max_line_bytes,
        })
    }

    /// Returns the next whole line with its newline, or `None` if none has been written yet.
    pub fn line(&mut self) -> io::Result<Option<String>> {
        let room = self.max_line_bytes - self.partial.len();
        (&mut self.reader).take(room as u64).read_until(b'\n', &mut self.partial)?;
        // The middle of a very large output is freed with `free_range` and reads as zeros. Skip it.
        if self.partial.len() == self.max_line_bytes && self.partial.ends_with(&[0]) {
            let here = self.reader.stream_position()?;
            let data = rustix::fs::seek(self.reader.get_ref(), rustix::fs::SeekFrom::Data(here));
            if self.reader.seek(SeekFrom::Start(data.unwrap_or(here)))? > here {
                self.partial = b"\n".into();
            }
        }
        let whole = self.partial.ends_with(b"\n") || self.partial.len() == self.max_line_bytes;
        Ok(if whole { self.rest() } else { None })
    }

    /// Returns the text after the last newline. Call it once the writer has ended.
    pub fn rest(&mut self) -> Option<String> {
        let bytes = std::mem::take(&mut self.partial);
        (!bytes.is_empty()).then(|| String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// Removes a file or a folder that is no longer needed, if it is there. A failure is only logged.
pub fn discard(path: &Path) {
    if let Err(error) = remove_tree(path) {
        tracing::warn!("cannot remove {}: {error}", path.display());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_skips_a_hole() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().write_all_at(b"first\n", 0).unwrap();
        file.as_file().write_all_at(b"last\n", 1 << 30).unwrap();
        let mut tail = Tail::open(file.path(), 1 << 20).unwrap();
        let lines: Vec<_> = std::iter::from_fn(|| tail.line().unwrap()).take(4).collect();
        assert_eq!(lines, ["first\n", "\n", "last\n"]);
    }
}
