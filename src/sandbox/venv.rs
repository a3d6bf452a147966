//! This module gives a checkout its own copy of the user's Python virtual environment.
//!
//! The original cannot be used, because an editable install in it imports the user's checkout,
//! whichever branch is under test. In the copy, each path to the original or to that checkout is
//! rewritten.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::WorkDir;
use crate::domain::error::{IoContext, Result};
use crate::domain::task::Project;
use crate::git::generated::COPY_MARKER as STAMP;
use crate::os::{files, host};

pub const FOLDER: &str = ".venv";

/// Returns the work directory's own virtual environment, if it has one.
pub fn find(work_dir: &WorkDir) -> Option<PathBuf> {
    let copy = user_venv(work_dir).map(|original| copy_path(work_dir, &original));
    let own = work_dir.package_folders().into_iter().map(|dir| dir.join(FOLDER));
    own.chain(copy).find(|dir| is_venv(dir))
}

/// Returns where the copy of `original` belongs. An environment inside the repository keeps its
/// relative path, because a validation may refer to it by that path.
fn copy_path(work_dir: &WorkDir, original: &Path) -> PathBuf {
    let inner =
        work_dir.origin.as_ref().and_then(|origin| original.strip_prefix(&origin.root).ok());
    inner.map_or_else(|| work_dir.folder.join(FOLDER), |inner| work_dir.root.join(inner))
}

/// Returns true if `folder` is an installable Python package.
pub fn is_package(folder: &Path) -> bool {
    ["pyproject.toml", "setup.py"].iter().any(|file| folder.join(file).exists())
}

/// Copies the user's environment into the work directory, unless an up-to-date copy is there.
pub fn ensure_copy(work_dir: &WorkDir) -> Result<()> {
    let Some((origin, original)) = work_dir.origin.as_ref().zip(user_venv(work_dir)) else {
        return Ok(());
    };
    let copy = copy_path(work_dir, &original);
    let fingerprint = fingerprint(&original);
    if work_dir.read(&copy.join(STAMP)) == fingerprint
        || !copy.parent().is_some_and(|dir| work_dir.contains(dir))
    {
        return Ok(());
    }
    // A link to an environment elsewhere must be copied as that environment, and not as a link.
    let real = original.canonicalize().cannot("open", &original)?;
    let moves = [(&*real, &*copy), (&*original, &*copy), (&*origin.root, &*work_dir.root)];
    files::remove_tree(&copy)
        .and_then(|()| copy_tree(&real, &copy, &moves))
        .and_then(|()| fs::write(copy.join(STAMP), fingerprint))
        .cannot("copy the virtual environment", &original)
}

/// Returns the folders of installed packages in the environment that the checkouts of `project` copy.
pub fn package_folders_of(project: &Project) -> Vec<PathBuf> {
    let own = WorkDir::checkout(project.root.clone(), project);
    user_venv(&own).iter().flat_map(|venv| package_folders(venv)).collect()
}

/// Returns the virtual environment that the user has for this project, if any.
fn user_venv(work_dir: &WorkDir) -> Option<PathBuf> {
    let origin = work_dir.origin.as_ref()?;
    let is_python = |dir: &Path| {
        let files = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
        let has_python =
            files.into_iter().any(|file| file.extension().is_some_and(|ext| ext == "py"));
        has_python
            || ["pyproject.toml", "setup.cfg", "requirements.txt"]
                .iter()
                .any(|file| dir.join(file).exists())
    };
    let active = host::variable("VIRTUAL_ENV").map(PathBuf::from);
    let active = active.filter(|venv| {
        venv.starts_with(&origin.root)
            || work_dir.folders().any(is_python)
            || imports_from(venv, &origin.root)
    });
    let folders = work_dir.package_folders().into_iter();
    let folders =
        folders.filter_map(|dir| Some(origin.root.join(dir.strip_prefix(&work_dir.root).ok()?)));
    let own = folders.flat_map(|dir| [dir.join(FOLDER), dir.join("venv")]);
    // An environment inside the project is preferred to an active one outside it, because one
    // engine serves many projects.
    let (inside, outside): (Vec<_>, _) =
        active.into_iter().partition(|venv| venv.starts_with(&origin.root));
    inside.into_iter().chain(own).chain::<Vec<_>>(outside).find(|venv| is_venv(venv))
}

fn is_venv(dir: &Path) -> bool {
    dir.join("pyvenv.cfg").is_file()
}

fn package_folders(venv: &Path) -> impl Iterator<Item = PathBuf> {
    files::entries(&venv.join("lib")).into_iter().map(|version| version.join("site-packages"))
}

/// Returns true if `venv` has an editable install of anything under `root`.
fn imports_from(venv: &Path, root: &Path) -> bool {
    let links = package_folders(venv)
        .flat_map(|dir| files::entries(&dir))
        .filter(|file| may_hold_paths(file));
    links
        .filter_map(|file| fs::read_to_string(file).ok())
        .any(|text| text.contains(&*root.to_string_lossy()))
}

/// Returns a text that changes whenever a package is installed or removed.
fn fingerprint(venv: &Path) -> String {
    let changed = package_folders(venv).filter_map(|dir| dir.metadata().ok()?.modified().ok());
    format!("{} {:?}", venv.display(), changed.max())
}

/// Copies a file or a folder with its modification times. In links, and in the files of a virtual
/// environment that hold paths, each `(old, new)` pair of `moves` is applied.
pub(super) fn copy_tree(from: &Path, to: &Path, moves: &[(&Path, &Path)]) -> io::Result<()> {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let moves: Vec<_> = moves.iter().map(|(old, new)| (text(old), text(new))).collect();
    let (rewrites_files, mut pending) = (is_venv(from), vec![(from.to_owned(), to.to_owned())]);
    while let Some((from, to)) = pending.pop() {
        let kind = from.symlink_metadata()?.file_type();
        if kind.is_symlink() {
            symlink(rewrite_paths(&text(&fs::read_link(&from)?), &moves), &to)?;
        } else if kind.is_dir() {
            fs::create_dir_all(&to)?;
            for entry in fs::read_dir(&from)? {
                let name = entry?.file_name();
                pending.push((from.join(&name), to.join(name)));
            }
        } else if kind.is_file() {
            files::copy_with_time(&from, &to)?;
            let has_paths = rewrites_files && may_hold_paths(&from);
            if let Some(text) = has_paths.then(|| fs::read_to_string(&from).ok()).flatten() {
                fs::write(&to, fix_shebang(rewrite_paths(&text, &moves)))?;
            }
        }
    }
    Ok(())
}

fn may_hold_paths(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    file.parent().is_some_and(|dir| dir.ends_with("bin"))
        || file.extension().is_some_and(|extension| extension == "pth" || extension == "egg-link")
        || name.contains("editable") && file.extension().is_some_and(|extension| extension == "py")
        || name == "direct_url.json"
}

/// Applies each `(old, new)` pair of `moves` to `text`. Only whole paths are replaced, so
/// `/code/api` does not match `/code/api-client`.
fn rewrite_paths(text: &str, moves: &[(String, String)]) -> String {
    let (mut rest, mut result) = (text, String::new());
    while let Some(first) = rest.chars().next() {
        let ends_path =
            |after: &&str| after.is_empty() || after.starts_with(['/', '\'', '"', '\n', '\r']);
        let found = moves
            .iter()
            .find_map(|(old, new)| Some((rest.strip_prefix(old).filter(ends_path)?, new.as_str())));
        let (after, piece) =
            found.unwrap_or((&rest[first.len_utf8()..], &rest[..first.len_utf8()]));
        result.push_str(piece);
        rest = after;
    }
    result
}

/// Replaces a `#!` line whose interpreter path has a space or is too long for the kernel. The
/// replacement is the shell trampoline that pip also writes.
fn fix_shebang(script: String) -> String {
    match script.strip_prefix("#!").and_then(|rest| rest.split_once('\n')) {
        Some((python, rest))
            if python.contains("/bin/python")
                && !python.contains(" -")
                && (python.contains(' ') || python.len() > 120) =>
        {
            format!("#!/bin/sh\n'''exec' \"{python}\" \"$0\" \"$@\"\n' '''\n{rest}")
        }
        _ => script,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_whole_paths_are_rewritten() {
        let moves =
            [("/a/.venv", "/a/w/.venv"), ("/a", "/a/w")].map(|(old, new)| (old.into(), new.into()));
        assert_eq!(
            super::rewrite_paths("/a/.venv/bin '/a' /ab /a", &moves),
            "/a/w/.venv/bin '/a/w' /ab /a/w"
        );
    }
}
