//! Everything that the store asks of a disk, behind traits so that a test can stand in for it.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_micros(500);
const POLLING: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Open {
    Read,
    /// Creates the file if need be.
    Append,
    /// Creates the file if need be, and keeps its content.
    Overwrite,
    /// Fails if the file exists.
    CreateNew,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stat {
    pub len: u64,
    /// Changes whenever anyone writes or replaces the file.
    pub stamp: u64,
}

pub trait Disk {
    fn open(&self, path: &Path, how: Open) -> io::Result<Box<dyn DiskFile>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes the folder and any missing parents, for the user alone.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// Makes the folder's entries durable.
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
    fn list(&self, path: &Path) -> io::Result<Vec<String>>;
}

pub trait DiskFile {
    fn stat(&self) -> io::Result<Stat>;
    /// Up to `len` bytes; fewer only at the end of the file.
    fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>>;
    fn append(&self, bytes: &[u8]) -> io::Result<()>;
    fn write_start(&self, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&self, len: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Takes the exclusive lock, which lasts until the file is dropped. False if `wait` ran out.
    fn lock(&self, wait: Duration) -> io::Result<bool>;
    /// Whether someone else holds the exclusive lock.
    fn is_locked(&self) -> io::Result<bool>;
    /// A descriptor that shares this file's lock, to hand to another process.
    fn descriptor(&self) -> io::Result<OwnedFd>;
}

/// Turns "not found" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub struct RealDisk;

impl Disk for RealDisk {
    fn open(&self, path: &Path, how: Open) -> io::Result<Box<dyn DiskFile>> {
        let mut options = OpenOptions::new();
        match how {
            Open::Read => options.read(true),
            Open::Append => options.read(true).append(true).create(true),
            Open::Overwrite => options.read(true).write(true).create(true),
            Open::CreateNew => options.read(true).append(true).create_new(true),
        };
        Ok(Box::new(options.open(path)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
    }
}

impl DiskFile for File {
    fn stat(&self) -> io::Result<Stat> {
        let meta = self.metadata()?;
        let modified = meta.mtime().wrapping_mul(1_000_000_000).wrapping_add(meta.mtime_nsec());
        Ok(Stat { len: meta.len(), stamp: modified.cast_unsigned() ^ meta.ino().rotate_left(32) })
    }

    fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let mut filled = 0;
        while filled < len {
            match self.read_at(&mut bytes[filled..], offset + filled as u64)? {
                0 => break,
                count => filled += count,
            }
        }
        bytes.truncate(filled);
        Ok(bytes)
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        (&mut &*self).write_all(bytes)
    }

    fn write_start(&self, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, 0)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.set_len(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn lock(&self, wait: Duration) -> io::Result<bool> {
        // Most holders let go within milliseconds. Handing the lock to a sleeping waiter keeps it
        // idle until that has been scheduled, so at first it goes to whoever is running.
        let start = Instant::now();
        while start.elapsed() < wait.min(POLLING) {
            if taken(fs2::FileExt::try_lock_exclusive(self))? {
                return Ok(true);
            }
            thread::sleep(POLL);
        }
        if wait.is_zero() {
            return taken(fs2::FileExt::try_lock_exclusive(self));
        }
        // After that it queues. flock has no timeout, hence the thread: if that wins after the caller
        // has given up and dropped the file, it closes the last descriptor and so lets go.
        let twin = self.try_clone()?;
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let locked = fs2::FileExt::lock_exclusive(&twin);
            drop(twin);
            sender.send(locked)
        })?;
        receiver.recv_timeout(wait).map_or(Ok(false), |locked| locked.map(|()| true))
    }

    fn is_locked(&self) -> io::Result<bool> {
        // Shared, so that two probes do not mistake each other for the holder.
        let free = taken(fs2::FileExt::try_lock_shared(self))?;
        if free {
            fs2::FileExt::unlock(self)?;
        }
        Ok(!free)
    }

    fn descriptor(&self) -> io::Result<OwnedFd> {
        self.try_clone().map(Into::into)
    }
}

fn taken(attempt: io::Result<()>) -> io::Result<bool> {
    match attempt {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
        other => other.map(|()| true),
    }
}
