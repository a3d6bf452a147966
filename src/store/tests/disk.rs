//! A disk in memory.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use crate::os::disk::{Disk, DiskFile, Open, Stat};

#[derive(Clone, Default)]
pub struct FakeDisk(Rc<RefCell<Platter>>);

#[derive(Clone, Default)]
struct Platter {
    /// A folder has no inode.
    names: BTreeMap<PathBuf, Option<usize>>,
    inodes: Vec<Inode>,
    clock: u64,
    bytes_read: usize,
}

#[derive(Clone, Default)]
struct Inode {
    bytes: Vec<u8>,
    stamp: u64,
    is_locked: bool,
}

struct FakeFile {
    disk: FakeDisk,
    inode: usize,
    has_lock: RefCell<bool>,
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
        let file = self.open(path, Open::Read).unwrap();
        file.read(0, usize::MAX).unwrap()
    }

    pub fn replace(&self, path: &Path, bytes: &[u8]) {
        let file = self.open(path, Open::Overwrite).unwrap();
        file.truncate(0).and_then(|()| file.append(bytes)).unwrap();
    }
}

impl Disk for FakeDisk {
    fn open(&self, path: &Path, how: Open) -> io::Result<Box<dyn DiskFile>> {
        let mut platter = self.0.borrow_mut();
        let has_folder = path.parent().is_some_and(|dir| platter.names.contains_key(dir));
        let inode = match (platter.names.get(path).copied().flatten(), how) {
            (Some(_), Open::CreateNew) => return Err(io::ErrorKind::AlreadyExists.into()),
            (Some(inode), _) => inode,
            (None, _) if how == Open::Read || !has_folder => {
                return Err(io::ErrorKind::NotFound.into());
            }
            (None, _) => {
                let inode = platter.inodes.len();
                platter.inodes.push(Inode::default());
                platter.names.insert(path.into(), Some(inode));
                inode
            }
        };
        Ok(Box::new(FakeFile { disk: self.clone(), inode, has_lock: RefCell::default() }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut platter = self.0.borrow_mut();
        let inode = platter.names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        platter.names.insert(to.into(), inode);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.0.borrow_mut().names.remove(path).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.0.borrow_mut().names.extend(path.ancestors().map(|dir| (dir.into(), None)));
        Ok(())
    }

    fn sync_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let platter = self.0.borrow();
        let inside = platter.names.keys().filter(|name| name.parent() == Some(path));
        Ok(inside.map(|name| name.file_name().unwrap().display().to_string()).collect())
    }
}

impl FakeFile {
    fn inode(&self) -> RefMut<'_, Inode> {
        RefMut::map(self.disk.0.borrow_mut(), |platter| &mut platter.inodes[self.inode])
    }

    fn change(&self, change: impl FnOnce(&mut Vec<u8>)) {
        self.disk.0.borrow_mut().clock += 1;
        let stamp = self.disk.0.borrow().clock;
        self.inode().stamp = stamp;
        change(&mut self.inode().bytes);
    }
}

impl DiskFile for FakeFile {
    fn stat(&self) -> io::Result<Stat> {
        let inode = self.inode();
        Ok(Stat { len: inode.bytes.len() as u64, stamp: inode.stamp })
    }

    fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let inode = self.inode();
        let rest = inode.bytes.get(usize::try_from(offset).unwrap()..).unwrap_or_default();
        let bytes = rest[..len.min(rest.len())].to_vec();
        drop(inode);
        self.disk.0.borrow_mut().bytes_read += bytes.len();
        Ok(bytes)
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        self.change(|content| content.extend(bytes));
        Ok(())
    }

    fn write_start(&self, bytes: &[u8]) -> io::Result<()> {
        self.change(|content| {
            content.splice(..bytes.len().min(content.len()), bytes.to_vec());
        });
        Ok(())
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.change(|content| content.truncate(len.try_into().unwrap()));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    /// With one thread, waiting would change nothing.
    fn lock(&self, _: Duration) -> io::Result<bool> {
        let is_taken = !std::mem::replace(&mut self.inode().is_locked, true);
        *self.has_lock.borrow_mut() |= is_taken;
        Ok(is_taken)
    }

    fn is_locked(&self) -> io::Result<bool> {
        Ok(self.inode().is_locked)
    }

    fn descriptor(&self) -> io::Result<OwnedFd> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl Drop for FakeFile {
    fn drop(&mut self) {
        if *self.has_lock.borrow() {
            self.inode().is_locked = false;
        }
    }
}
