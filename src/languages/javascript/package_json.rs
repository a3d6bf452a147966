//! This module reads a `package.json`, and restores the sections that say how its tests are run.

use serde_json::{Map, Value};

use crate::languages::manifest;

/// The keys that say how tests and linters are run.
const TEST_SECTIONS: [&str; 10] = [
    "scripts",
    "jest",
    "vitest",
    "mocha",
    "ava",
    "tap",
    "c8",
    "nyc",
    "eslintConfig",
    "eslintIgnore",
];

/// The prefixes of the scripts that a package manager runs automatically.
const HOOK_PREFIXES: [&str; 3] = ["pre", "post", "install"];

/// Returns the name and the command of each script in a `package.json`.
pub fn scripts(package: &str) -> Vec<(String, String)> {
    let scripts =
        object(package).and_then(|mut it| serde_json::from_value(it.remove("scripts")?).ok());
    let scripts: Map<_, _> = scripts.unwrap_or_default();
    scripts
        .into_iter()
        .filter_map(|(name, command)| Some((name, command.as_str()?.into())))
        .collect()
}

/// Returns the scripts that a package manager runs when it is called with `args`, in that order.
pub fn called_scripts(package: &str, args: &[String]) -> Vec<String> {
    let scripts = scripts(package);
    // `run-s` takes a pattern such as `test:*`.
    let is_asked = |arg: &str, name: &str| match arg.split_once('*') {
        Some((start, _)) => !start.is_empty() && name.starts_with(start),
        None => name == arg,
    };
    let asked = args.iter().flat_map(|arg| scripts.iter().filter(move |it| is_asked(arg, &it.0)));
    let names = asked.flat_map(|(name, _)| ["pre", "", "post"].map(|hook| format!("{hook}{name}")));
    names.filter_map(|name| Some(scripts.iter().find(|it| it.0 == name)?.1.clone())).collect()
}

fn object(json: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(json).ok()
}

/// Returns `new` with the test sections of `old`, or `None` if those are unchanged.
pub fn restore(old: &str, new: &str) -> Option<String> {
    let Some(new) = &object(new) else { return manifest::fall_back_to_old(old) };
    let mut old = object(old).unwrap_or_default();
    // A new script is kept, because it cannot affect the existing ones unless it runs
    // automatically.
    for (name, command) in new.get("scripts").and_then(Value::as_object).into_iter().flatten() {
        if let Value::Object(scripts) = old.entry("scripts").or_insert(Map::new().into())
            && !HOOK_PREFIXES.iter().any(|hook| name.starts_with(hook))
        {
            scripts.entry(name).or_insert(command.clone());
        }
    }
    let mut restored = new.clone();
    for key in TEST_SECTIONS {
        match old.remove(key) {
            Some(section) => restored.insert(key.into(), section),
            None => restored.shift_remove(key),
        };
    }
    // Workspace members may be added, but not removed or newly excluded.
    for member in old.get("workspaces").and_then(Value::as_array).into_iter().flatten() {
        if let Value::Array(members) =
            restored.entry("workspaces").or_insert(Value::Array(Vec::new()))
        {
            members.retain(|it| {
                it.as_str().is_none_or(|glob| !glob.starts_with('!'))
                    || old["workspaces"].as_array().is_some_and(|all| all.contains(it))
            });
            members.extend(Some(member.clone()).filter(|it| !members.contains(it)));
        }
    }
    (restored != *new).then(|| format!("{:#}\n", Value::from(restored)))
}

/// Returns true if a `package.json` lists any package to install.
pub fn has_dependencies(package: &str) -> bool {
    let package = object(package).unwrap_or_default();
    let lists = ["dependencies", "devDependencies"].map(|key| package.get(key)?.as_object());
    lists.into_iter().flatten().any(|list| !list.is_empty())
}
