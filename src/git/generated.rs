//! This module distinguishes files that tools generated from files that someone wrote.
//!
//! A guess decides only whether a file is committed or mentioned to the user. A file is deleted
//! only on evidence: a package manager's own record, or a tool's own cache folder.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::languages::roles;
use crate::os::files;

/// The names of the cache folders of Python and its tools.
pub const CACHES: [&str; 4] = ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"];
/// The file that set-up leaves in a folder of installed packages. It is inside that folder so that
/// it disappears when the folder does.
pub const SETUP_MARKER: &str = ".nightsmith-setup";
/// The file that marks the root of a copy of the user's virtual environment.
pub const COPY_MARKER: &str = ".nightsmith-copy";
pub const CACHE_TAG: &str = "CACHEDIR.TAG";
const VENV_CONFIG: &str = "pyvenv.cfg";
/// The files that installers write into their folder as the last step of an installation.
pub const INSTALL_RECORDS: [&str; 7] = [
    SETUP_MARKER,
    COPY_MARKER,
    VENV_CONFIG,
    ".package-lock.json",
    ".modules.yaml",
    ".yarn-integrity",
    ".yarn-state.yml",
];
/// The folders in Cargo's `target` that only Cargo writes to.
const CARGO_FOLDERS: [&str; 6] = [".fingerprint", "deps", "build", "incremental", "doc", "package"];
const SOURCE_EXTENSIONS: &str = "c cc cjs clj cpp cs css dart ex exs go h hpp hs html java js jsx kt lua \
    mjs php pl proto py rb rs scala scss sh sql svelte swift tf ts tsx vue zig";
const OUTPUT_EXTENSIONS: &str =
    "a class coverage DS_Store dll dylib exe jar lock log map o out profraw pyc so tsbuildinfo";
/// The extensions of the files that a running server writes.
pub(super) const SERVER_EXTENSIONS: &str = "aof db db-journal db-shm db-wal duckdb ldb log pid rdb sqlite \
    sqlite-journal sqlite-shm sqlite-wal sqlite3 sqlite3-journal sqlite3-shm sqlite3-wal";
const OUTPUT_FOLDERS: &str = "dist target coverage htmlcov tmp _build .build .cache .gradle .hypothesis \
    .next .nuxt .nx .nyc_output .parcel-cache .svelte-kit .terraform .tox .turbo .yarn .nightsmith";
/// The names of folders that often contain build output. People write in such folders too, but
/// seldom more than `MANY_FILES` files in one task.
const LIKELY_OUTPUT_FOLDERS: &str = "bin build deps generated lib obj out vendor";
const MANY_FILES: usize = 20;

/// Removes installed packages and caches from `files`, a list of the untracked files under `root`.
pub fn filter_out(root: &Path, files: &mut Vec<PathBuf>) {
    let marked_by = |names: &[&str]| -> Vec<PathBuf> {
        let markers = files.iter().filter(|file| names.iter().any(|name| file.ends_with(name)));
        markers.filter_map(|marker| Some(marker.parent()?.to_owned())).collect()
    };
    let (installs, tagged) = (marked_by(&[VENV_CONFIG, SETUP_MARKER]), marked_by(&[CACHE_TAG]));
    let is_generated = |file: &Path, dir: &Path| {
        let Some(name) = dir.file_name() else { return false };
        let is_cache = CACHES.iter().any(|it| name == *it) || tagged.iter().any(|it| it == dir);
        dir == ".nightsmith"
            || name == ".venv"
            // Without a `package.json` beside it, `node_modules` is a test fixture.
            || name == "node_modules" && root.join(dir).with_file_name("package.json").exists()
            || installs.iter().any(|install| install == dir)
            || is_cache && !(is_source(file) && is_hand_written(&root.join(dir), &root.join(file)))
    };
    files.retain(|file| !file.ancestors().any(|dir| is_generated(file, dir)));
}

/// Returns true if `file` is of a kind that a running server writes: a log, a process id or a
/// database. In a folder of tests, such a file is taken to be a fixture.
pub fn is_written_by_servers(file: &Path) -> bool {
    let is_fixture =
        file.iter().any(|part| part == "fixtures") || roles::is_test(&file.to_string_lossy());
    has_word(extension(file), SERVER_EXTENSIONS) && !is_fixture
}

/// Returns the files under `dir` that no tool is known to regenerate. `is_skipped` prunes the
/// search.
pub fn irreplaceable(dir: &Path, is_skipped: &dyn Fn(&Path) -> bool) -> Vec<PathBuf> {
    let all = |dir| files::walk(dir, &[]).into_iter().filter(|(file, _)| !is_skipped(file));
    let is_cache = dir.join(CACHE_TAG).exists() || CACHES.iter().any(|name| dir.ends_with(name));
    let mut found = Vec::new();
    if let Some(installed) = installed_at(dir) {
        let newer = all(dir).filter(|(_, meta)| meta.modified().is_ok_and(|it| it > installed));
        found.extend(newer.map(|(file, _)| file).filter(|file| !is_made_after_install(dir, file)));
    } else if is_cache {
        found.extend(all(dir).map(|(file, _)| file).filter(|file| is_hand_written(dir, file)));
    } else {
        for entry in files::entries(dir).into_iter().filter(|entry| !is_skipped(entry)) {
            match entry.symlink_metadata() {
                Ok(meta) if meta.is_dir() => found.extend(irreplaceable(&entry, is_skipped)),
                Ok(meta) if meta.is_file() || meta.is_symlink() => found.push(entry),
                _ => {}
            }
        }
    }
    found
}

/// Returns when packages were last installed in `dir`, if it is a folder of installed packages.
fn installed_at(dir: &Path) -> Option<SystemTime> {
    let own = INSTALL_RECORDS.iter().filter_map(|name| files::modified(&dir.join(name))).max()?;
    let versions = files::entries(&dir.join("lib"));
    let packages = versions.iter().flat_map(|lib| files::entries(&lib.join("site-packages")));
    packages.filter_map(|package| files::modified(&package.join("RECORD"))).chain([own]).max()
}

/// Returns true if a file in a folder of installed packages is a cache or a launcher.
fn is_made_after_install(installed: &Path, file: &Path) -> bool {
    let inner = file.strip_prefix(installed).unwrap_or(file);
    let name = inner.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    inner.as_os_str().as_encoded_bytes().starts_with(b".")
        || inner.iter().any(|part| part == "__pycache__")
        || name.contains("activate")
        || file.is_symlink()
}

/// Returns true if a file in a cache folder is text that the cache's tool did not put there.
fn is_hand_written(cache: &Path, file: &Path) -> bool {
    let inner = file.strip_prefix(cache).unwrap_or(file);
    let is_note = has_word(extension(file), "md txt") && inner.iter().count() <= 2;
    let is_from_cargo = !is_note
        && inner.iter().any(|it| CARGO_FOLDERS.iter().any(|name| it == *name))
        || has_word(extension(file), "d")
        || [CACHE_TAG, ".rustc_info.json", ".gitignore"].iter().any(|name| inner == *name);
    let is_text = || {
        let mut start = Vec::new();
        let read = file.is_file()
            && File::open(file).and_then(|it| it.take(1024).read_to_end(&mut start)).is_ok();
        read && !start.is_empty() && !start.contains(&0)
    };
    // The caches of pytest, mypy and Ruff contain text files that those tools wrote.
    let holds_text = CACHES[1..].iter().any(|name| cache.ends_with(name));
    !is_from_cargo
        && !has_word(extension(file), "pyc")
        && (!holds_text || is_source(file))
        && is_text()
}

/// Returns true if the file's extension is that of source code.
pub fn is_source(file: &Path) -> bool {
    has_word(extension(file), SOURCE_EXTENSIONS)
}

/// Returns the uncommitted `files` that are worth mentioning to the user, because they do not look
/// like build output.
pub fn notable(files: &[PathBuf]) -> Vec<&PathBuf> {
    let mut sizes = std::collections::HashMap::<_, usize>::new();
    files
        .iter()
        .flat_map(|file| file.ancestors())
        .for_each(|it| *sizes.entry(it).or_default() += 1);
    let is_output_folder = |dir: &Path, file: &Path| {
        let name = dir.file_name().unwrap_or_default().to_string_lossy();
        // The only source code that tools write into these folders is in web languages.
        let is_misplaced = has_word(&name, "dist coverage")
            && is_source(file)
            && !has_word(extension(file), "cjs css html js jsx mjs scss ts");
        let is_named = has_word(&name, OUTPUT_FOLDERS) && !is_misplaced
            || has_word(&name, LIKELY_OUTPUT_FOLDERS) && sizes[dir] > MANY_FILES;
        is_named && !dir.iter().any(|part| part == "src") || name.ends_with(".egg-info")
    };
    let is_output = |file: &Path| {
        has_word(extension(file), OUTPUT_EXTENSIONS)
            || file.ancestors().skip(1).any(|dir| is_output_folder(dir, file))
    };
    files.iter().filter(|file| !is_output(file)).collect()
}

/// Returns true if `file` looks compiled from one of the `tracked` files, as `build/a.js` is from
/// `src/a.ts`.
pub fn is_built_from(file: &Path, tracked: &[PathBuf]) -> bool {
    let is_output = |dir: &&Path| {
        dir.file_name().is_some_and(|name| has_word(&name.to_string_lossy(), LIKELY_OUTPUT_FOLDERS))
    };
    file.ancestors().skip(1).filter(is_output).any(|dir| {
        let (package, inner) =
            (dir.parent().unwrap_or(dir), file.strip_prefix(dir).unwrap_or(file));
        let is_its_source = |source: &PathBuf| {
            source.starts_with(package)
                && source.with_extension("").ends_with(inner.with_extension(""))
        };
        !package.iter().any(|part| part == "src") && tracked.iter().any(is_its_source)
    })
}

/// Returns the text after the last dot of a file's name, even for a name such as `.coverage`.
fn extension(file: &Path) -> &str {
    let name = file.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name.rsplit_once('.').map_or("", |(_, extension)| extension)
}

fn has_word(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|known| known == word)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_files_that_a_tool_regenerates_are_replaceable() {
        let root = tempfile::tempdir().unwrap();
        let installed = "node_modules/a/index.js node_modules/.package-lock.json .venv/pyvenv.cfg";
        let cached = "node_modules/.cache/a.js .venv/bin/activate __pycache__/a.pyc .pytest_cache/README.md \
                      target/CACHEDIR.TAG target/debug/deps/a.rlib target/debug/a.d target/debug/build/a/out/a.rs";
        let written = ".venv/patch.py __pycache__/notes.md dist/a.js lib/node_modules/stub.js \
                       node_modules/own/index.js target/doc/notes.md target/notes";
        for (names, age) in [(installed, 60), (cached, 0), (written, 0)] {
            for name in names.split_whitespace() {
                let path = files::prepare_path(root.path(), name.as_ref()).unwrap();
                fs::write(&path, "text").unwrap();
                let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1000 - age);
                File::open(path).unwrap().set_modified(time).unwrap();
            }
        }
        let expected: Vec<_> = written.split_whitespace().map(|it| root.path().join(it)).collect();
        let mut found = irreplaceable(root.path(), &|_| false);
        found.sort();
        assert_eq!(found, expected);
    }

    #[test]
    fn a_file_is_built_from_a_source_of_the_same_name_in_its_package() {
        let tracked = ["web/src/a.ts".into()];
        for (file, expected) in [
            ("web/build/a.js", true),
            ("web/build/b.js", false),
            ("api/lib/a.js", false),
            ("web/src/lib/a.js", false),
        ] {
            assert_eq!(is_built_from(file.as_ref(), &tracked), expected, "{file}");
        }
    }

    #[test]
    fn build_output_is_not_notable() {
        let output = "dist/a.js run.log .coverage a.egg-info/PKG-INFO web/.next/a.js";
        let written = "web/lib/util.js build/deploy.sh src/coverage/a.ts stats/dist/normal.go notes/n.md .env";
        let many = |dir: &str| {
            (0..=MANY_FILES).map(|it| format!(" {dir}/{it}.js")).collect::<Vec<_>>().concat()
        };
        let (output, written) =
            (output.to_owned() + &many("lib"), written.to_owned() + &many("src/lib"));
        let files: Vec<_> =
            output.split(' ').chain(written.split(' ')).map(PathBuf::from).collect();
        assert_eq!(notable(&files), written.split(' ').map(Path::new).collect::<Vec<_>>());
    }
}
