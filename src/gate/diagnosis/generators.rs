//! This module finds the project's own command that makes an ignored file or folder.

use std::path::Path;

use super::clues::has_word;
use super::{Search, quoted};
use crate::domain::error::Result;
use crate::gate::detect_command;
use crate::git::generated;
use crate::languages::javascript::package_json;
use crate::languages::{makefile, shell};

/// The names of the scripts and make targets that usually generate source code.
const GENERATING: [&str; 5] = ["generate", "codegen", "gen", "proto", "protos"];
/// The folders that a script named `build` usually fills.
const BUILT: [&str; 8] = ["dist", "build", "lib", "out", "esm", "cjs", "types", "bin"];

/// Returns the command, to be run in the project's folder, that makes `entry`.
pub(super) fn find(search: &Search, entry: &Path) -> Result<Option<String>> {
    let name = entry.file_name().unwrap_or_default().to_string_lossy();
    let is_built = BUILT.contains(&&*name);
    let is_code = generated::is_source(entry) || name.contains("gen") || name.contains("proto");
    if !is_built && !is_code {
        return Ok(None);
    }
    let usual: &[_] = if is_built { &["build"] } else { &GENERATING };
    // A script that merely cleans, tests or serves the entry also mentions it.
    let makes_it = |script: &str, command: &str| {
        let is_builder = ["build", "gen", "compile"].iter().any(|word| script.contains(word));
        usual.contains(&script) || !is_built && is_builder && has_word(command, &name)
    };
    let manager = detect_command::package_manager(&search.base.project.folder());
    let mut folders: Vec<_> = entry.ancestors().skip(1).collect();
    // The outermost script builds a workspace's packages in the right order.
    folders.reverse();
    for folder in folders {
        let scripts = package_json::scripts(&search.read(folder.join("package.json")));
        let script = scripts.iter().find(|(script, command)| makes_it(script, command));
        let makefile = makefile::text(&|name| search.read(folder.join(name)));
        let own_target = entry.strip_prefix(folder).unwrap_or(entry);
        let target = makefile::targets(&makefile).find(|target| {
            Path::new(target) == own_target
                || makes_it(target, &makefile::commands(&makefile, target).join(" "))
        });
        let place = search.in_settings(folder);
        let command = match (script, target) {
            (Some((script, _)), _) if manager == "pnpm" && !place.is_empty() => {
                return Ok(Some(format!("pnpm --recursive run {}", quoted(script))));
            }
            (Some((script, _)), _) => format!("{manager} run {}", quoted(script)),
            (None, Some(target)) => format!("make {}", quoted(target)),
            (None, None) => continue,
        };
        return Ok(Some(shell::in_folder(&place, command)));
    }
    Ok(search.mentions("^//go:generate ")?.then(|| "go generate ./...".into()))
}
