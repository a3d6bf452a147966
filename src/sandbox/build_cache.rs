//! This module prunes the build folders of a reused checkout down to third-party packages.
//!
//! A validation that passes must also pass in a fresh clone. Whatever was built from the project's
//! own files is therefore removed before the checkout gets its next commit, even if that costs a
//! rebuild.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::WorkDir;
use crate::domain::error::{IoContext, OrLog, Result};
use crate::domain::id::Commit;
use crate::git::generated::SETUP_MARKER;
use crate::git::{Repo, tree};
use crate::languages;
use crate::os::disk::if_present;
use crate::os::files;

/// The name of the record of the commit and the set-up that the packages were installed for, and of each
/// folder's `listing_hash` at that time. Each is on a line of its own.
const INSTALLED_FOR: &str = "installed-for";
/// The dot-folders directly in `node_modules` that a package manager makes. Any other dot-folder
/// there is a tool's cache.
const MANAGED: [&str; 4] = [".bin", ".pnpm", ".store", ".bun"];

/// The folders in a Cargo profile that hold the files of build units.
const UNIT_FOLDERS: [&str; 3] = [".fingerprint", "build", "deps"];

/// Prepares the build folders of `work_dir` for `commit`. `setup` is the task's own set-up command.
pub fn prune(work_dir: &WorkDir, commit: &Commit, setup: Option<&str>) -> Result<()> {
    let (record, folders) = (work_dir.record_path(INSTALLED_FOR), build_folders(&work_dir.root));
    if folders.is_empty() {
        return Ok(());
    }
    let changes = Changes::since_install(work_dir, commit, setup)?;
    let installed = fs::read_to_string(&record).ok().filter(|_| changes.has_same_packages());
    if_present(fs::remove_file(&record)).cannot("remove", &record)?;
    for folder in folders {
        let pruned = match &installed {
            _ if is_cargo_folder(&folder) => {
                if changes.has_new_vendored_code()? {
                    files::remove_tree(&folder).cannot("clean", &folder)?;
                    continue;
                }
                let lockfile = work_dir.read(&folder.with_file_name("Cargo.lock"));
                prune_cargo(&folder, &third_party_packages(&lockfile), 2)
            }
            Some(record) => prune_installed(&folder, record),
            None => files::remove_tree(&folder),
        };
        pruned.cannot("clean", &folder)?;
    }
    Ok(())
}

/// Records that the packages in `work_dir` were installed for `commit` and `setup`.
pub fn record_installed(work_dir: &WorkDir, commit: &Commit, setup: Option<&str>) -> Result<()> {
    let record = work_dir.record_path(INSTALLED_FOR);
    let folders = build_folders(&work_dir.root).into_iter().filter(|it| !is_cargo_folder(it));
    let hashes: Vec<_> = folders.map(|folder| listing_hash(&folder)).collect();
    fs::write(&record, format!("{commit}\n{setup:?}\n{}", hashes.join("\n")))
        .cannot("write", &record)
}

fn build_folders(root: &Path) -> Vec<PathBuf> {
    let (mut pending, mut found) = (vec![root.to_owned()], Vec::new());
    while let Some(dir) = pending.pop() {
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
            let is_built = languages::build_folders().any(|name| entry.file_name() == name);
            if is_built { &mut found } else { &mut pending }.push(entry.path());
        }
    }
    found
}

pub(super) fn is_cargo_folder(folder: &Path) -> bool {
    folder.ends_with("target")
}

/// `Changes` holds how a commit differs from the one that a checkout's packages were installed for.
pub(super) struct Changes<'a> {
    repo: Repo,
    commit: &'a Commit,
    setup: Option<&'a str>,
    /// The changed files, or `None` if they are unknown or the set-up was another.
    files: Option<Vec<PathBuf>>,
}

impl<'a> Changes<'a> {
    pub fn since_install(
        dir: &WorkDir,
        commit: &'a Commit,
        setup: Option<&'a str>,
    ) -> Result<Self> {
        let repo = dir.repo()?;
        let text = fs::read_to_string(dir.record_path(INSTALLED_FOR)).unwrap_or_default();
        let mut lines = text.lines();
        let earlier = lines.next().filter(|_| lines.next() == Some(&format!("{setup:?}")));
        let changes = earlier.and_then(|earlier| {
            tree::changes(&repo, &Commit(earlier.into()), commit)
                .ok_or_log("compare with the checkout's previous commit")
        });
        let files = changes.map(|changes| changes.into_iter().map(|it| it.path).collect());
        Ok(Self { repo, commit, setup, files })
    }

    fn are_all(&self, is_harmless: impl Fn(&Path) -> bool) -> bool {
        self.files.as_ref().is_some_and(|files| files.iter().all(|file| is_harmless(file)))
    }

    /// Returns true if set-up would install the same packages again.
    pub fn has_same_packages(&self) -> bool {
        self.setup.is_none_or(only_installs) && self.are_all(|file| !is_manifest(file))
    }

    /// Returns true if no file that lists dependencies has changed, in any language.
    pub fn has_same_dependencies(&self) -> bool {
        let name =
            |file: &Path| file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.are_all(|file| !is_manifest(file) && !languages::lists_dependencies(&name(file)))
    }

    /// Returns true if a vendored Cargo package may have changed, which Cargo itself never checks.
    pub fn has_new_vendored_code(&self) -> Result<bool> {
        let mut checksums = tree::files(&self.repo, self.commit)?;
        checksums.retain(|file| file.ends_with(".cargo-checksum.json"));
        let has_changed = |package| !self.are_all(|file| !file.starts_with(package));
        Ok(checksums.iter().filter_map(|file| file.parent()).any(has_changed))
    }
}

/// `Dependencies` lists what one build folder holds of third-party packages.
pub(super) struct Dependencies {
    /// The folder's path, relative to the checkout's root.
    pub folder: PathBuf,
    /// The absolute paths of the files and folders.
    pub entries: Vec<PathBuf>,
}

/// Returns the dependencies in a gate checkout that are worth copying to another checkout.
pub(super) fn dependencies(work_dir: &WorkDir) -> Vec<Dependencies> {
    let folders = build_folders(&work_dir.root);
    let record = fs::read_to_string(work_dir.record_path(INSTALLED_FOR)).unwrap_or_default();
    // The folders of one name come from one install, and are copied all or not at all.
    let is_reusable = |folder: &Path| {
        let same = || folders.iter().filter(|it| it.file_name() == folder.file_name());
        let stamps: Vec<_> = same().filter_map(|it| fs::read(it.join(SETUP_MARKER)).ok()).collect();
        !stamps.is_empty()
            && stamps.iter().all(|stamp| !stamp.is_empty())
            && same().all(|it| !is_linked(it) && record.contains(&listing_hash(it)))
    };
    let mut is_reusable_by_name = HashMap::new();
    let found = folders.iter().filter_map(|folder| {
        let mut entries = files::entries(folder);
        if is_cargo_folder(folder) {
            let lockfile = work_dir.read(&folder.with_file_name("Cargo.lock"));
            entries = entries.iter().flat_map(|it| third_party_builds(it, &lockfile)).collect();
        } else if *is_reusable_by_name
            .entry(folder.file_name())
            .or_insert_with(|| is_reusable(folder))
        {
            entries.retain(|entry| !is_cache(folder, entry));
        } else {
            return None;
        }
        let folder = folder.strip_prefix(&work_dir.root).ok()?.into();
        (!entries.is_empty()).then_some(Dependencies { folder, entries })
    });
    found.collect()
}

/// Returns true if a folder of packages was filled from a store that all checkouts share, as by pnpm,
/// Bun and uv. Such an install is faster than a copy.
fn is_linked(folder: &Path) -> bool {
    let config = fs::read_to_string(folder.join("pyvenv.cfg")).unwrap_or_default();
    [".pnpm", ".store", ".bun"].iter().any(|it| folder.join(it).exists())
        || config.contains("\nuv =")
}

/// Returns true if `path` belongs to a tool's cache in a folder of packages. A dot-file there is taken to be
/// an installer's own.
fn is_cache(folder: &Path, path: &Path) -> bool {
    let top = path.strip_prefix(folder).ok().and_then(|inner| inner.iter().next());
    top.map(|name| name.to_string_lossy()).is_some_and(|name| {
        name.starts_with('.') && !MANAGED.contains(&&*name) && folder.join(&*name).is_dir()
    })
}

/// Returns a hash that changes when a file in a folder of packages is written, added, removed or renamed.
fn listing_hash(folder: &Path) -> String {
    let mut hasher = xxhash_rust::xxh3::Xxh3::new();
    hasher.update(folder.as_os_str().as_encoded_bytes());
    for (file, meta) in files::walk(folder, &["__pycache__"]) {
        if !is_cache(folder, &file) {
            let facts = (file, meta.len(), meta.permissions(), meta.modified().ok());
            hasher.update(format!("{facts:?}").as_bytes());
        }
    }
    format!("{:032x}", hasher.digest128())
}

fn is_manifest(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    languages::ALL
        .iter()
        .flat_map(|it| &it.installer)
        .flat_map(|it| it.inputs)
        .any(|start| name.starts_with(start))
        || path.to_string_lossy().contains("requirements")
        || path.extension().is_some_and(|extension| extension == "patch")
}

/// Returns true if a set-up command does nothing but install packages. Any other command may copy
/// the project's own files in among the packages.
fn only_installs(setup: &str) -> bool {
    setup.split([';', '&', '|', '\n']).all(|command| {
        let mut words = command.split_whitespace().skip_while(|word| word.contains('='));
        match words.next().and_then(|program| program.rsplit('/').next()) {
            None | Some("cd" | "." | "source" | "yarn" | "virtualenv" | "corepack") => true,
            Some("cp" | "ln" | "rsync" | "sh" | "bash" | "make") => false,
            Some(_) => {
                words.any(|word| ["ci", "install", "i", "sync", "venv", "fetch"].contains(&word))
            }
        }
    })
}

/// Removes the caches of tools, or the whole folder if a package has changed since `record` was written.
fn prune_installed(folder: &Path, record: &str) -> io::Result<()> {
    if record.contains(&listing_hash(folder)) {
        let mut caches = files::entries(folder).into_iter().filter(|it| is_cache(folder, it));
        caches.try_for_each(|cache| files::remove_tree(&cache))
    } else {
        files::remove_tree(folder)
    }
}

/// Returns the names of the packages in a `Cargo.lock` that come from a registry or from another
/// repository.
fn third_party_packages(lockfile: &str) -> HashSet<String> {
    let Ok(lockfile) = lockfile.parse::<toml_edit::DocumentMut>() else { return HashSet::new() };
    let packages = lockfile.get("package").and_then(|it| it.as_array_of_tables());
    let names = |is_third_party: bool| -> HashSet<String> {
        let wanted =
            packages.into_iter().flatten().filter(|it| it.contains_key("source") == is_third_party);
        wanted.filter_map(|package| Some(package.get("name")?.as_str()?.into())).collect()
    };
    &names(true) - &names(false)
}

/// Removes everything except what Cargo built of the `third_party` packages, in profile folders up
/// to `depth` levels down. Another tool's `target`, such as Maven's, holds no packages and is
/// removed entirely.
fn prune_cargo(dir: &Path, third_party: &HashSet<String>, depth: u32) -> io::Result<()> {
    if dir.is_symlink() || !dir.is_dir() {
        return files::remove_tree(dir);
    }
    if dir.join(".fingerprint").is_dir() {
        return prune_profile(dir, third_party);
    }
    let Some(depth) = depth.checked_sub(1) else { return files::remove_tree(dir) };
    files::entries(dir).iter().try_for_each(|entry| prune_cargo(entry, third_party, depth))?;
    if files::entries(dir).is_empty() { fs::remove_dir(dir) } else { Ok(()) }
}

/// Returns what Cargo has built in one profile folder of the third-party packages in `lockfile`.
pub(super) fn third_party_builds(profile: &Path, lockfile: &str) -> Vec<PathBuf> {
    builds_of(profile, &third_party_packages(lockfile))
}

/// Returns what Cargo has built of `packages` in one profile folder, such as `target/debug`. Cargo
/// names each build unit `<package>-<hash>` under `.fingerprint`, and puts the same hash in the names of
/// its files.
fn builds_of(profile: &Path, packages: &HashSet<String>) -> Vec<PathBuf> {
    let unit = |path: &Path| {
        let (package, rest) = path.file_name()?.to_str()?.rsplit_once('-')?;
        Some((package.to_owned(), rest.split('.').next()?.to_owned()))
    };
    let units = files::entries(&profile.join(".fingerprint"));
    let mut units: HashMap<_, _> =
        units.iter().filter_map(|path| unit(path)).map(|(package, hash)| (hash, package)).collect();
    let lists = files::entries(&profile.join("deps"));
    let bound =
        lists.iter().filter(|it| it.extension().is_some_and(|it| it == "d") && keeps_out_dir(it));
    let bound: HashSet<_> = bound.filter_map(|list| units.get(&unit(list)?.1).cloned()).collect();
    units.retain(|_, package| packages.contains(package) && !bound.contains(package));
    let folders = UNIT_FOLDERS.iter().map(|name| profile.join(name)).filter(|it| !it.is_symlink());
    let entries = folders.flat_map(|folder| files::entries(&folder));
    entries.filter(|entry| unit(entry).is_some_and(|(_, hash)| units.contains_key(&hash))).collect()
}

/// Returns true if the crate whose source files are listed in `dep_info` uses its `OUT_DIR` for more than
/// including a file. It would go on reading and writing that folder wherever it is copied to.
fn keeps_out_dir(dep_info: &Path) -> bool {
    const USE: &str = r#"env!("OUT_DIR")"#;
    let list = fs::read_to_string(dep_info).unwrap_or_default();
    let keeps = |source: String| {
        let code: String = source
            .lines()
            .filter(|it| !it.trim().starts_with("//"))
            .flat_map(str::split_whitespace)
            .collect();
        let includes = ["include!(concat!(", "include_str!(concat!(", "include_bytes!(concat!("];
        code.match_indices(USE).any(|(at, _)| !includes.iter().any(|it| code[..at].ends_with(it)))
    };
    let sources = list.lines().filter_map(|line| line.strip_suffix(".rs:"));
    let mut texts =
        sources.filter_map(|it| fs::read_to_string(it.replace("\\ ", " ") + ".rs").ok());
    list.contains("# env-dep:OUT_DIR=") && texts.any(keeps)
}

fn prune_profile(profile: &Path, third_party: &HashSet<String>) -> io::Result<()> {
    let kept = HashSet::<_>::from_iter(builds_of(profile, third_party));
    for entry in files::entries(profile) {
        match entry.file_name().and_then(|name| name.to_str()).filter(|_| !entry.is_symlink()) {
            // The compiler checks this cache against the source, and nothing is run from it.
            Some("incremental") => {}
            Some(name) if UNIT_FOLDERS.contains(&name) => {
                let mut own = files::entries(&entry);
                own.retain(|file| !kept.contains(file));
                own.iter().try_for_each(|file| files::remove_tree(file))?;
            }
            _ => files::remove_tree(&entry)?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remaining(names: &str, prune: impl Fn(&Path)) -> String {
        let root = tempfile::tempdir().unwrap();
        for name in names.split_whitespace() {
            fs::write(files::prepare_path(root.path(), name.as_ref()).unwrap(), "").unwrap();
        }
        prune(root.path());
        let kept = names.split_whitespace().filter(|name| root.path().join(name).exists());
        kept.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_target_folder_keeps_only_third_party_builds() {
        let lockfile =
            "[[package]]\nname = 'app'\n[[package]]\nname = 'c-sys'\nsource = 'registry'";
        let kept = "debug/.fingerprint/c-sys-a1/lib debug/deps/libc_sys-a1.rlib debug/build/c-sys-a1/out/c.a \
                    arm/release/.fingerprint/c-sys-a2/lib arm/release/deps/libc_sys-a2.rlib";
        let own = "debug/.fingerprint/app-b1/bin debug/deps/helper-b1 debug/deps/libapp.so debug/helper \
                   debug/build/app-b1/out/made.rs debug/examples/demo tmp/state classes/a/A.class app.jar";
        let prune = |root: &Path| prune_cargo(root, &third_party_packages(lockfile), 2).unwrap();
        assert_eq!(remaining(&format!("{kept} {own}"), prune), kept);
    }

    #[test]
    fn installed_packages_stay_only_while_no_run_has_changed_them() {
        let names = "a/index.js b/index.js .cache/a lib/__pycache__/a.pyc";
        for (script, expected) in [
            ("touch .cache/b lib/__pycache__/b.pyc", "a/index.js b/index.js lib/__pycache__/a.pyc"),
            ("echo more >> a/index.js", ""),
            ("rm -r b", ""),
            ("mv b c", ""),
            ("touch -t 200001010000 b/index.js", ""),
        ] {
            let prune = |root: &Path| {
                let record = listing_hash(root);
                let mut shell = std::process::Command::new("sh");
                assert!(shell.args(["-c", script]).current_dir(root).status().unwrap().success());
                prune_installed(root, &record).unwrap();
            };
            assert_eq!(remaining(names, prune), expected, "{script}");
        }
    }

    #[test]
    fn a_crate_that_uses_its_out_dir_at_run_time_is_not_copied() {
        let dir = tempfile::tempdir().unwrap();
        let (source, list) = (dir.path().join("a lib.rs"), dir.path().join("a.d"));
        let escaped = source.to_string_lossy().replace(' ', "\\ ");
        fs::write(&list, format!("{escaped}:\n\n# env-dep:OUT_DIR=/out\n")).unwrap();
        for (code, expected) in [
            ("include!(concat!(\n    env!(\"OUT_DIR\"), \"/a.rs\"));", false),
            ("Path::new(env!(\"OUT_DIR\")).join(suffix)", true),
        ] {
            fs::write(&source, code).unwrap();
            assert_eq!(keeps_out_dir(&list), expected, "{code}");
        }
    }
}
