//! Files that are never work, even where the project forgot to ignore them.

use std::path::{Path, PathBuf};

pub const CACHES: [&str; 2] = ["__pycache__", ".pytest_cache"];
/// Each marks the folder that it is in: Cargo's output, among others, a virtual environment, an install.
const MARKERS: [&str; 3] = ["CACHEDIR.TAG", "pyvenv.cfg", INSTALLED];
/// What set-up leaves in the folder that an install fills, so that it goes when that does.
pub const INSTALLED: &str = ".nightsmith-setup";

/// Takes them out of a list of the untracked files under `root`.
pub fn remove(root: &Path, files: &mut Vec<PathBuf>) {
    let markers = files.iter().filter(|file| MARKERS.iter().any(|name| file.ends_with(name)));
    let marked: Vec<_> = markers.filter_map(|marker| Some(marker.parent()?.to_owned())).collect();
    let is_product = |dir: &Path| {
        let Some(name) = dir.file_name() else { return false };
        CACHES.iter().any(|cache| name == *cache)
            || dir == ".nightsmith"
            || name == ".venv"
            // Elsewhere it is a test's fixture.
            || name == "node_modules" && root.join(dir).with_file_name("package.json").exists()
            || marked.iter().any(|marked| marked == dir)
    };
    files.retain(|file| !file.ancestors().any(is_product));
}
