//! This module looks for the files and folders that a failed run lacked: untracked ones in the user's
//! checkout, and those beside it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::clues::has_word;
use super::{Difference, Fix, Search, generators, quoted};
use crate::domain::error::Result;
use crate::domain::run::WORKTREE_PLACEHOLDER;
use crate::git::generated;
use crate::languages;
use crate::os::files;
use crate::sandbox::setup;

pub(super) fn differences(search: &Search) -> Result<Vec<Difference>> {
    let names = search.clues.missing_names();
    let mut found = siblings(search, &names);
    for entry in &search.lacking {
        if languages::build_folders().any(|name| entry.ends_with(name)) {
            found.extend(uninstalled(search, &names, entry));
        } else if is_needed(search, &names, entry) || is_needed_database(search, entry)? {
            found.push(untracked(search, entry)?);
        }
    }
    Ok(found)
}

fn untracked(search: &Search, entry: &Path) -> Result<Difference> {
    let name = entry.display();
    if !search.repo.ignores(entry)? {
        let cause = format!("`{name}` is not committed; commit it, or submit with --include-dirty");
        return Ok(Difference { cause, fixes: Vec::new() });
    }
    // A copy of a generated file would not follow the agent's changes to its source.
    let fix = generators::find(search, entry)?.map_or_else(|| search.copy(entry), Fix::AfterSetup);
    let cause = format!("your checkout has `{name}`, which git ignores");
    Ok(Difference { cause, fixes: vec![fix] })
}

/// Returns a difference if the run needed a package that the user has installed in `folder`.
fn uninstalled(search: &Search, names: &BTreeSet<&str>, folder: &Path) -> Option<Difference> {
    let users = search.base.project.root.join(folder);
    let libraries =
        files::entries(&users.join("lib")).into_iter().map(|it| it.join("site-packages"));
    let places: Vec<_> = libraries.chain(["", ".bin", "bin"].map(|it| users.join(it))).collect();
    let mut names = names.iter().filter(|it| !it.starts_with(['.', '/']));
    names.find(|name| places.iter().any(|place| place.join(name).exists()))?;
    let work_dir = search.base.work_dir;
    let commands = setup::usual_commands(work_dir, Some(&work_dir.root.join(folder.parent()?)));
    let cause =
        format!("your checkout has packages in `{}`, which no set-up installs", folder.display());
    (!commands.is_empty())
        .then(|| Difference { cause, fixes: commands.into_iter().map(Fix::AfterSetup).collect() })
}

/// Returns true if the run points to `entry`, an untracked file or folder of the user's.
fn is_needed(search: &Search, names: &BTreeSet<&str>, entry: &Path) -> bool {
    let users = search.base.project.root.join(entry);
    let parent = entry.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    let is_near = ["src", "lib"].contains(&&*parent)
        || search.clues.has_word(&parent)
        || entry.parent() == Some(&search.folder());
    let is_named = |name: &&str| {
        let as_module = (!name.contains('/')).then(|| name.replace('.', "/"));
        let mut forms = [Some((*name).to_owned()), as_module].into_iter().flatten();
        forms.any(|path| {
            let is_folder = path.contains('/') || search.clues.shows("no matching files");
            rest_of_path(&path, entry, is_near)
                .is_some_and(|rest| has_file(&users, &rest, is_folder))
        })
    };
    let defines =
        |symbol: &str| generated::is_source(entry) && has_word(&search.read(entry), symbol);
    // Gradle reads `gradle.properties` if it is there, and otherwise names only the missing property.
    let has_missing_property = || {
        let text = search.read(entry);
        let mut keys = text.lines().filter_map(|line| Some(line.split_once('=')?.0.trim()));
        keys.any(|key| search.clues.misses(&format!("property '{key}'")))
    };
    // A package of the workspace is asked for by its name, and its manifest points into `entry`.
    let is_entry_point = || {
        let manifest = search.read(entry.with_file_name("package.json"));
        let manifest: serde_json::Value = serde_json::from_str(&manifest).ok()?;
        let (package, folder) = (manifest["name"].as_str()?, entry.file_name()?.to_str()?);
        let targets =
            ["main", "module", "types", "exports", "bin"].map(|key| manifest[key].to_string());
        let is_asked = names.iter().any(|name| Path::new(name).starts_with(package));
        Some(is_asked && targets.iter().any(|it| has_word(it, folder)))
    };
    !generated::CACHES.iter().any(|cache| entry.ends_with(cache))
        && (names.iter().any(is_named)
            || search.clues.missing_symbols().any(defines)
            || entry.ends_with("gradle.properties") && has_missing_property()
            || is_entry_point() == Some(true))
}

/// Returns true if SQLite, which names no file, may have failed for lack of `entry` or a file in it.
fn is_needed_database(search: &Search, entry: &Path) -> Result<bool> {
    let users = search.base.project.root.join(entry);
    if !search.clues.shows("unable to open database file|sqlite_cantopen") {
        return Ok(false);
    }
    let is_database = |file: &&PathBuf| {
        file.extension()
            .is_some_and(|it| ["db", "sqlite", "sqlite3"].iter().any(|known| it == *known))
    };
    let inside = [files::entries(&users), vec![users]].concat();
    let name = inside.iter().find(is_database).and_then(|file| file.file_name()?.to_str());
    name.map_or(Ok(false), |name| {
        search.mentions(&name.replace(|c: char| !c.is_alphanumeric(), "."))
    })
}

/// Returns what follows `entry` in `path`, if `path` leads to or through it. `path` is spelt as in an
/// error message, so it may lack its extension. It may also lack the entry's folder, if `is_near` says
/// that the run may have looked there.
fn rest_of_path(path: &str, entry: &Path, is_near: bool) -> Option<PathBuf> {
    let path = path.trim_start_matches("file://");
    let is_anchored = path.starts_with(WORKTREE_PLACEHOLDER);
    let mut parts = Vec::new();
    for part in path.trim_start_matches(WORKTREE_PLACEHOLDER).split('/') {
        match part {
            "" | "." | "*" | "@" | "~" => {}
            ".." => _ = parts.pop(),
            name => parts.push(name),
        }
    }
    let name = entry.file_name()?.to_str().filter(|_| !path.starts_with('/'))?;
    let parent = entry.parent()?.file_name();
    let is_module = generated::is_source(entry)
        || entry
            .extension()
            .is_some_and(|it| ["so", "node", "json"].iter().any(|known| it == *known));
    let stem = |name: &str| name.split('.').next().filter(|it| !it.is_empty()).map(str::to_owned);
    let at = (0..parts.len()).find(|&at| {
        let is_same_module = is_module
            && at + 1 == parts.len()
            && stem(parts[at]).is_some_and(|it| {
                Some(&it) == stem(name).as_ref() && it == parts[at].trim_end_matches(".js")
            });
        let is_in_parent = match (parts[..at].last(), parent) {
            (Some(before), Some(parent)) => parent == *before,
            // A Go import starts with the module's address.
            (Some(_), None) => !is_anchored && parts[0].contains('.'),
            (None, Some(_)) => !is_anchored && is_near,
            (None, None) => true,
        };
        (parts[at] == name || is_same_module) && is_in_parent
    })?;
    Some(parts[at + 1..].iter().collect())
}

/// Returns true if `rest`, with any extension, is in the user's file or folder `users`. `is_folder`
/// is true if the run is known to have asked for a folder.
fn has_file(users: &Path, rest: &Path, is_folder: bool) -> bool {
    let Some(name) = rest.file_name() else {
        // A folder such as `coverage` is not the package of that name, unless it can be imported.
        let is_importable = |file: &PathBuf| {
            file.extension() == Some("py".as_ref())
                || file.ends_with("mod.rs")
                || file.ends_with("index.js")
        };
        let inside = files::entries(users);
        return users.is_file() || inside.iter().any(|it| is_folder || is_importable(it));
    };
    let has_stem = |file: &PathBuf| file.file_prefix() == Path::new(name).file_prefix();
    files::entries(users.join(rest).parent().unwrap_or(users)).iter().any(has_stem)
}

/// Returns a difference for each folder beside the user's repository that the run needed.
fn siblings(search: &Search, names: &BTreeSet<&str>) -> Vec<Difference> {
    let (users, clean) = (&search.base.project.root, &search.base.work_dir.root);
    let up = "../".repeat(search.folder().iter().count() + 1);
    let manifests = files::entries(&search.base.work_dir.folder).into_iter().filter(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        search.clues.could_not_run
            && (languages::lists_dependencies(&name) || name.starts_with("go."))
    });
    let manifests: String = manifests.map(|file| search.base.work_dir.read(&file)).collect();
    let difference = |sibling: PathBuf| {
        let name = sibling.file_name()?.to_str()?;
        let (relative, lacking) = (format!("{up}{name}"), clean.with_file_name(name));
        let leads_there = |path: &str, start: &str| {
            path.split_once(start).is_some_and(|(_, rest)| rest.is_empty() || rest.starts_with('/'))
        };
        let is_asked = |path: &&str| {
            leads_there(path, &relative) || leads_there(path, &lacking.to_string_lossy())
        };
        let is_listed =
            manifests.split(['"', '\'', ' ', '\n']).any(|it| leads_there(it, &relative));
        let is_needed = (is_listed || names.iter().any(is_asked)) && !lacking.exists();
        let link = format!("ln -sfn {} {}", quoted(&sibling.to_string_lossy()), quoted(&relative));
        let cause =
            format!("the project needs {}, which is beside the repository", sibling.display());
        is_needed.then(|| Difference { cause, fixes: vec![Fix::BeforeSetup(link)] })
    };
    users.parent().map(files::entries).into_iter().flatten().filter_map(difference).collect()
}
