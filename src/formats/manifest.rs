//! The sections of a manifest that say how its tests are run, and putting them back as they were.

use serde_json::{Map, Value};
use toml_edit::{Array, DocumentMut, Item, Table, value};

const PACKAGE: [&str; 10] = [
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
/// Scripts that run without being asked for.
const HOOKS: [&str; 3] = ["pre", "post", "install"];
const PYPROJECT: [&str; 12] = [
    "tool.pytest",
    "tool.coverage",
    "tool.tox",
    "tool.poe",
    "tool.pdm.scripts",
    "tool.hatch.envs.default.scripts",
    "tool.hatch.envs.test.scripts",
    "tool.taskipy",
    "tool.ruff",
    "tool.mypy",
    "tool.pyright",
    "project.entry-points.pytest11",
];
const CARGO: [&str; 10] = [
    "workspace.exclude",
    "test",
    "lib.test",
    "lib.doctest",
    "lib.harness",
    "package.autotests",
    "profile.test",
    "workspace.default-members",
    "lints",
    "workspace.lints",
];
/// Lists that may grow. What is taken off one takes its tests along.
const CARGO_LISTS: [[&str; 2]; 2] = [["workspace", "members"], ["features", "default"]];
const SETUP_CFG: [&str; 5] = ["[tool:pytest]", "[coverage:", "[tox:", "[flake8]", "[mypy"];

pub fn is_manifest(name: &str) -> bool {
    matches!(name, "package.json" | "pyproject.toml" | "Cargo.toml" | "setup.cfg")
}

/// `new` with those sections of `old`, or all of `old` if `new` cannot be read. Nothing where they are the same.
pub fn pinned(name: &str, old: &str, new: &str) -> Option<String> {
    let unreadable = || (!old.is_empty()).then(|| old.into());
    match name {
        "package.json" => object(new).map_or_else(unreadable, |new| pinned_package(old, &new)),
        "pyproject.toml" => {
            new.parse().ok().map_or_else(unreadable, |new| pinned_toml(&PYPROJECT, old, new))
        }
        "Cargo.toml" => {
            new.parse().ok().map_or_else(unreadable, |new| pinned_toml(&CARGO, old, new))
        }
        _ => pinned_ini(old, new),
    }
}

/// The name and the command of each script in a `package.json`.
pub fn scripts(package: &str) -> Vec<(String, String)> {
    let scripts =
        object(package).and_then(|mut it| serde_json::from_value(it.remove("scripts")?).ok());
    let scripts: Map<_, _> = scripts.unwrap_or_default();
    scripts
        .into_iter()
        .filter_map(|(name, command)| Some((name, command.as_str()?.into())))
        .collect()
}

fn object(json: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(json).ok()
}

fn pinned_package(old: &str, new: &Map<String, Value>) -> Option<String> {
    let mut old = object(old).unwrap_or_default();
    // A new script changes nothing that was there, unless it runs by itself.
    for (name, command) in new.get("scripts").and_then(Value::as_object).into_iter().flatten() {
        if let Value::Object(scripts) = old.entry("scripts").or_insert(Map::new().into())
            && !HOOKS.iter().any(|hook| name.starts_with(hook))
        {
            scripts.entry(name).or_insert(command.clone());
        }
    }
    let mut pinned = new.clone();
    for key in PACKAGE {
        match old.remove(key) {
            Some(section) => pinned.insert(key.into(), section),
            None => pinned.shift_remove(key),
        };
    }
    for member in old.get("workspaces").and_then(Value::as_array).into_iter().flatten() {
        if let Value::Array(members) =
            pinned.entry("workspaces").or_insert(Value::Array(Vec::new()))
        {
            members.retain(|it| {
                it.as_str().is_none_or(|glob| !glob.starts_with('!'))
                    || old["workspaces"].as_array().is_some_and(|all| all.contains(it))
            });
            members.extend(Some(member.clone()).filter(|it| !members.contains(it)));
        }
    }
    (pinned != *new).then(|| format!("{:#}\n", Value::from(pinned)))
}

fn pinned_toml(sections: &[&str], old: &str, mut pinned: DocumentMut) -> Option<String> {
    let (old, mut has_changed): (DocumentMut, _) = (old.parse().unwrap_or_default(), false);
    for [table, key] in CARGO_LISTS {
        for member in old.get(table).and_then(|it| it.get(key)?.as_array()).into_iter().flatten() {
            let list = pinned.get_mut(table).and_then(|it| {
                it.as_table_like_mut()?.entry(key).or_insert(value(Array::new())).as_array_mut()
            });
            if let Some(list) =
                list.filter(|list| list.iter().all(|it| it.as_str() != member.as_str()))
            {
                list.push(member.clone());
                has_changed = true;
            }
        }
    }
    for path in sections {
        let find = |document: &DocumentMut| {
            path.split('.').try_fold(document.as_item(), |item, key| item.get(key)).cloned()
        };
        let section = find(&old);
        if section.as_ref().map(meaning) == find(&pinned).as_ref().map(meaning) {
            continue;
        }
        has_changed = true;
        let (parents, key) = path.rsplit_once('.').unwrap_or(("", path));
        let mut table = pinned.as_item_mut().as_table_like_mut()?;
        for parent in parents.split_terminator('.') {
            let mut implicit = Table::new();
            implicit.set_implicit(true);
            table = table.entry(parent).or_insert(implicit.into()).as_table_like_mut()?;
        }
        match section {
            Some(section) => table.insert(key, section),
            None => table.remove(key),
        };
    }
    has_changed.then(|| pinned.to_string())
}

/// The same for two items that differ only in where their tables stand.
fn meaning(item: &Item) -> String {
    item.clone().into_value().map(|value| value.to_string().trim().into()).unwrap_or_default()
}

fn pinned_ini(old: &str, new: &str) -> Option<String> {
    let split = |text: &str| {
        let (mut parts, mut is_pinned) = ([String::new(), String::new()], false);
        for line in text.lines() {
            if line.starts_with('[') {
                is_pinned = SETUP_CFG.iter().any(|start| line.starts_with(start));
            }
            parts[usize::from(is_pinned)].extend([line, "\n"]);
        }
        parts
    };
    let ([_, old], [rest, new]) = (split(old), split(new));
    (old.trim() != new.trim()).then(|| rest + &old)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_test_sections_go_back() {
        for (name, old, new, kept, gone) in [
            (
                "package.json",
                r#"{"scripts": {"test": "jest"}}"#,
                r#"{"scripts": {"test": "true", "pretest": "rm a", "dev": "vite"}, "jest": {}, "dependencies": {}}"#,
                &["\"test\": \"jest\"", "vite", "dependencies"][..],
                &["true", "pretest", "\"jest\":"][..],
            ),
            (
                "pyproject.toml",
                "[tool.pytest.ini_options]\ntestpaths = ['tests']\n",
                "[project]\ndependencies = ['six']\n",
                &["six", "[tool.pytest.ini_options]\ntestpaths"],
                &[],
            ),
            (
                "pyproject.toml",
                "",
                "tool.pytest.ini_options.addopts = '-k x'\ntool.uv.a = 1",
                &["uv"],
                &["addopts"],
            ),
            (
                "Cargo.toml",
                "[package]\n",
                "[package]\nautotests = false\n[lib]\ntest = false\nname = 'a'",
                &["name"],
                &["false"],
            ),
            (
                "Cargo.toml",
                "[workspace]\nmembers = ['a', 'b']",
                "[workspace]\nmembers = ['a', 'c']",
                &["'b'", "'c'"],
                &[],
            ),
            (
                "package.json",
                r#"{"workspaces": ["p/*"]}"#,
                r#"{"workspaces": ["p/a", "!p/b"]}"#,
                &["p/*", "p/a"],
                &["!"],
            ),
            ("package.json", r#"{"scripts": {"test": "jest"}}"#, "other.json", &["jest"], &[]),
            (
                "setup.cfg",
                "[tool:pytest]\na = 1\n",
                "[tool:pytest]\na = 2\n[options]\nb = 3",
                &["a = 1", "b = 3"],
                &["a = 2"],
            ),
        ] {
            let result = pinned(name, old, new).unwrap();
            assert!(kept.iter().all(|part| result.contains(part)), "{result}");
            assert!(!gone.iter().any(|part| result.contains(part)), "{result}");
            assert_eq!(pinned(name, old, &result), None, "{result}");
        }
    }

    #[test]
    fn a_new_dependency_is_no_change() {
        for (name, old, more) in [
            ("Cargo.toml", "[[test]]\nname = 'a'\n", "[dev-dependencies]\nb = '1'\n"),
            (
                "pyproject.toml",
                "[tool.pytest.ini_options]\na = 1\n",
                "[project]\ndependencies = []\n",
            ),
            ("setup.cfg", "[tool:pytest]\na = 1\n", "[options]\ninstall_requires = b\n"),
        ] {
            assert_eq!(pinned(name, old, &format!("{old}\n{more}")), None, "{name}");
            assert_eq!(pinned(name, old, &format!("{more}\n{old}")), None, "{name}");
        }
    }
}
