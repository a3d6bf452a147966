//! A disk in memory that knows what has been synced, and can fail, fill up and lose power.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;

use crate::os::disk::{Disk, DiskFile, Open, Stat};

/// Far smaller than a real one, so that a single line can be torn in several places.
const SECTOR_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// One call fails. If that is a sync of the caller's own bytes, they never reach the disk.
    Error,
    /// Every call fails from then on, as if the process had been killed.
    Death,
    /// Nothing can grow from then on.
    Full,
}

#[derive(Clone, Default)]
pub struct FakeDisk(Rc<RefCell<Platter>>);

/// A folder has no inode.
type Names = BTreeMap<PathBuf, Option<usize>>;

#[derive(Clone, Default)]
struct Platter {
    names: Names,
    durable_names: Names,
    inodes: Vec<Inode>,
    clock: u64,
    bytes_read: usize,
    /// A fault, and how many calls succeed before it. Negative once it has struck.
    fault: Option<(Fault, i64)>,
    /// Syncing a file or folder whose path ends so does nothing.
    skipped_sync: Option<&'static str>,
}

#[derive(Clone, Default)]
struct Inode {
    bytes: Vec<u8>,
    durable: Vec<u8>,
    /// What a failed sync left in the cache alone.
    dropped: Range<usize>,
    stamp: u64,
    is_locked: bool,
}

struct FakeFile {
    disk: FakeDisk,
    path: PathBuf,
    inode: usize,
    has_lock: Cell<bool>,
    has_written: Cell<bool>,
}

impl FakeDisk {
    /// A second disk with the same content.
    pub fn copy(&self) -> Self {
        Self(Rc::new(RefCell::new(self.0.borrow().clone())))
    }

    pub fn bytes_read(&self) -> usize {
        self.0.borrow().bytes_read
    }

    pub fn content(&self, path: &Path) -> Vec<u8> {
        self.open(path, Open::Read).and_then(|file| file.read(0, usize::MAX)).unwrap()
    }

    pub fn replace(&self, path: &Path, bytes: &[u8]) {
        let file = self.open(path, Open::Overwrite).unwrap();
        file.truncate(0).and_then(|()| file.append(bytes)).unwrap();
    }

    pub fn fail_after(&self, calls: u32, fault: Fault) {
        self.0.borrow_mut().fault = Some((fault, calls.into()));
    }

    /// Returns whether the fault had struck.
    pub fn mend(&self) -> bool {
        self.0.borrow_mut().fault.take().is_some_and(|(_, calls)| calls < 0)
    }

    pub fn skip_sync(&self, of: &'static str) {
        self.0.borrow_mut().skipped_sync = Some(of);
    }

    /// Each name and each sector that has not been synced ends up old or new.
    pub fn cut_power(&self, rng: &mut Rng) {
        let Platter { names, durable_names, inodes, .. } = &mut *self.0.borrow_mut();
        let mut survivors = Names::new();
        for path in names.keys().chain(durable_names.keys()).collect::<BTreeSet<_>>() {
            let entry = if rng.bool() { names.get(path) } else { durable_names.get(path) };
            if path.parent().is_none_or(|dir| survivors.contains_key(dir)) {
                survivors.extend(entry.map(|entry| (path.clone(), *entry)));
            }
        }
        (*names, *durable_names) = (survivors.clone(), survivors);
        for inode in inodes {
            inode.cut_power(rng);
        }
    }

    /// Every call starts here. `grows` says whether it needs room.
    fn call(&self, grows: bool) -> io::Result<RefMut<'_, Platter>> {
        let mut platter = self.0.borrow_mut();
        if let Some((fault, calls)) = &mut platter.fault {
            *calls -= 1;
            match fault {
                Fault::Error if *calls == -1 => return Err(io::ErrorKind::Other.into()),
                Fault::Death if *calls < 0 => return Err(io::ErrorKind::Interrupted.into()),
                Fault::Full if *calls < 0 && grows => return Err(io::ErrorKind::StorageFull.into()),
                _ => {}
            }
        }
        Ok(platter)
    }
}

impl Inode {
    fn cut_power(&mut self, rng: &mut Rng) {
        let (old, new) = (self.durable.clone(), self.as_it_would_be_synced());
        if old != new {
            let between = rng.usize(old.len().min(new.len())..=old.len().max(new.len()));
            let (len, is_torn) = (rng.choice([old.len(), new.len(), between]).unwrap(), rng.bool());
            let mut source = &new;
            let byte = |at: usize| {
                if is_torn && at.is_multiple_of(SECTOR_BYTES) {
                    source = if rng.bool() { &old } else { &new };
                }
                source.get(at).copied().unwrap_or(0)
            };
            self.durable = (0..len).map(byte).collect();
            self.stamp += u64::from(rng.bool());
        }
        (self.bytes, self.dropped) = (self.durable.clone(), 0..0);
    }

    fn as_it_would_be_synced(&self) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        bytes[self.dropped.clone()].fill(0);
        bytes
    }
}

impl Disk for FakeDisk {
    fn open(&self, path: &Path, how: Open) -> io::Result<Box<dyn DiskFile>> {
        let found = self.0.borrow().names.get(path).copied().flatten();
        let mut platter = self.call(found.is_none() && how != Open::Read)?;
        let has_folder = path.parent().is_some_and(|dir| platter.names.contains_key(dir));
        let inode = match found {
            Some(_) if how == Open::CreateNew => return Err(io::ErrorKind::AlreadyExists.into()),
            Some(inode) => inode,
            None if how == Open::Read || !has_folder => return Err(io::ErrorKind::NotFound.into()),
            None => {
                let inode = platter.inodes.len();
                platter.inodes.push(Inode::default());
                platter.names.insert(path.into(), Some(inode));
                inode
            }
        };
        let (has_lock, has_written) = Default::default();
        Ok(Box::new(FakeFile {
            disk: self.clone(),
            path: path.into(),
            inode,
            has_lock,
            has_written,
        }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut platter = self.call(false)?;
        let inode = platter.names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        platter.names.insert(to.into(), inode);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.call(false)?.names.remove(path).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        let mut platter = self.call(true)?;
        platter.names.extend(path.ancestors().map(|dir| (dir.into(), None)));
        platter.durable_names.insert("/".into(), None);
        Ok(())
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        let Platter { names, durable_names, skipped_sync, .. } = &mut *self.call(false)?;
        if !skipped_sync.is_some_and(|name| path.ends_with(name)) {
            let is_inside = |name: &Path| name.parent() == Some(path);
            durable_names.retain(|name, _| !is_inside(name));
            let inside = names.iter().filter(|(name, _)| is_inside(name));
            durable_names.extend(inside.map(|(name, inode)| (name.clone(), *inode)));
        }
        Ok(())
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let platter = self.call(false)?;
        let inside = platter.names.keys().filter(|name| name.parent() == Some(path));
        Ok(inside.map(|name| name.file_name().unwrap().display().to_string()).collect())
    }
}

impl FakeFile {
    fn inode(&self) -> RefMut<'_, Inode> {
        RefMut::map(self.disk.0.borrow_mut(), |platter| &mut platter.inodes[self.inode])
    }

    /// A write that fails gets half way, unless its process was dead before it began.
    fn write(&self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        let grows = offset + bytes.len() > self.inode().bytes.len();
        let result = self.disk.call(grows).map(drop);
        let is_long_dead =
            self.disk.0.borrow().fault.is_some_and(|it| it.0 == Fault::Death && it.1 < -1);
        let bytes = if result.is_ok() { bytes } else { &bytes[..bytes.len() / 2] };
        if !is_long_dead {
            let content = &mut self.touch().bytes;
            content.splice(offset..content.len().min(offset + bytes.len()), bytes.iter().copied());
        }
        result
    }

    fn touch(&self) -> RefMut<'_, Inode> {
        self.has_written.set(true);
        self.disk.0.borrow_mut().clock += 2;
        let stamp = self.disk.0.borrow().clock;
        self.inode().stamp = stamp;
        self.inode()
    }
}

impl DiskFile for FakeFile {
    fn stat(&self) -> io::Result<Stat> {
        let inode = &self.disk.call(false)?.inodes[self.inode];
        Ok(Stat { len: inode.bytes.len() as u64, stamp: inode.stamp })
    }

    fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let Platter { inodes, bytes_read, .. } = &mut *self.disk.call(false)?;
        let rest =
            inodes[self.inode].bytes.get(usize::try_from(offset).unwrap()..).unwrap_or_default();
        *bytes_read += len.min(rest.len());
        Ok(rest[..len.min(rest.len())].to_vec())
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let end = self.inode().bytes.len();
        self.write(end, bytes)
    }

    fn write_start(&self, bytes: &[u8]) -> io::Result<()> {
        self.write(0, bytes)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.disk.call(false)?;
        let (mut inode, len) = (self.touch(), usize::try_from(len).unwrap());
        inode.bytes.truncate(len);
        inode.dropped = inode.dropped.start.min(len)..inode.dropped.end.min(len);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let skipped = self.disk.call(false).map(|platter| platter.skipped_sync);
        let mut inode = self.inode();
        match &skipped {
            Ok(Some(name)) if self.path.ends_with(name) => {}
            Ok(_) => inode.durable = inode.as_it_would_be_synced(),
            Err(error) if error.kind() == io::ErrorKind::Other && self.has_written.get() => {
                inode.dropped = inode.durable.len().min(inode.bytes.len())..inode.bytes.len();
            }
            Err(_) => {}
        }
        skipped.map(drop)
    }

    /// With one thread, waiting would change nothing.
    fn lock(&self, _: Duration) -> io::Result<bool> {
        let was_locked =
            std::mem::replace(&mut self.disk.call(false)?.inodes[self.inode].is_locked, true);
        self.has_lock.set(self.has_lock.get() || !was_locked);
        Ok(!was_locked)
    }

    fn is_locked(&self) -> io::Result<bool> {
        Ok(self.disk.call(false)?.inodes[self.inode].is_locked)
    }

    fn descriptor(&self) -> io::Result<OwnedFd> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl Drop for FakeFile {
    fn drop(&mut self) {
        if self.has_lock.get() {
            self.inode().is_locked = false;
        }
    }
}
