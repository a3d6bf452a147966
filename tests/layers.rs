//! A module imports only from the rows below its own, and the pure ones do no I/O.

use std::fs;
use std::path::{Path, PathBuf};

/// From the top. `docs/architecture.md` explains each.
const ROWS: [&[&str]; 16] = [
    &["cli", "unstable"],
    &["server", "tui"],
    &["mcp", "connections"],
    &["render"],
    &["verbs"],
    &["engine"],
    &["gate", "prompt"],
    &["agent"],
    &["sandbox"],
    &["git", "services"],
    &["workspace"],
    &["store"],
    &["rules"],
    &["projections"],
    &["formats"],
    &["domain", "os"],
];
const PURE: [&str; 5] = ["prompt", "rules", "projections", "formats", "domain"];
const EFFECTS: [&str; 7] =
    ["crate::os", "fs::", "env::", "process::", "::now()", "Rng::new", ".exists()"];

fn files(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// Each file of a module, less its tests.
fn sources(module: &str) -> Vec<(PathBuf, String)> {
    let mut paths = files(&Path::new("src").join(module));
    paths.retain(|path| !path.to_string_lossy().contains("/tests"));
    let code = |path: &Path| {
        let text = fs::read_to_string(path).unwrap();
        text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned()
    };
    paths.into_iter().map(|path| (path.clone(), code(&path))).collect()
}

#[test]
fn imports_point_down() {
    let row = |module: &str| ROWS.iter().position(|row| row.contains(&module));
    for dir in fs::read_dir("src").unwrap().flatten().filter(|entry| entry.path().is_dir()) {
        let module = dir.file_name().into_string().unwrap();
        assert!(row(&module).is_some(), "{module} has no row");
        for (path, code) in sources(&module) {
            for import in code.split("crate::").skip(1) {
                let other = import.split(|c: char| !c.is_alphabetic()).next().unwrap();
                let is_allowed = other == module || row(other) > row(&module);
                assert!(is_allowed, "{} imports crate::{other}", path.display());
            }
        }
    }
}

#[test]
fn the_core_is_pure() {
    for (path, code) in PURE.into_iter().flat_map(sources) {
        let effect = EFFECTS.iter().find(|effect| code.contains(*effect));
        assert_eq!(effect, None, "in {}", path.display());
    }
}
