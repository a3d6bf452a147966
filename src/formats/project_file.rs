//! This module parses the project file, in which a team commits the settings of one project.

use std::path::Path;

use serde_json::Value;

use super::{config_file, document, variables};
use crate::domain::config::{Config, ProjectConfig};
use crate::domain::error::{Error, Result};

/// The name of the file, which is in the project's folder.
pub const NAME: &str = ".nightsmith.yaml";

/// The names that the file may have, in order of precedence.
pub const NAMES: [&str; 2] = [NAME, ".nightsmith.yml"];

/// The keys of a project that the file may not have. An agent could read a holdout there, and the
/// others are each user's own decision.
const USERS_KEYS: [&str; 9] = [
    "holdout",
    "reviewer",
    "merge",
    "mergeStyle",
    "mergeRepairs",
    "pullRequests",
    "sandbox",
    "path",
    "remote",
];

/// Returns the settings in the file's content, overridden by those that the user's `config` has for
/// the project `name`.
pub fn merge(bytes: &[u8], config: &Config, name: &str) -> Result<ProjectConfig> {
    let to_json = |project: &ProjectConfig| serde_json::to_value(project).unwrap_or_default();
    let mut merged = Value::Null;
    let documents = document::parse::<Option<ProjectConfig>>(Path::new(NAME), bytes)?;
    for project in documents.iter().flatten() {
        project.gate.to_checks().map_err(|error| error.about(NAME))?;
        config_file::overlay(&mut merged, to_json(project));
    }
    if let Some(key) = USERS_KEYS.iter().find(|key| !merged[key].is_null()) {
        let error = Error::invalid(format!("{NAME} cannot set `{key}`"));
        return Err(error.hint("set it in your own config, under `projects`"));
    }
    // A command gets each variable that it and one of the user's own commands both mention.
    let (users, passed) =
        (variables::in_commands(&config_file::to_json(config)), config.engine.passed_variables());
    let mut mentioned = variables::in_commands(&merged).into_iter();
    if let Some(name) = mentioned.find(|name| users.contains(name) && !passed.contains(name)) {
        let error = Error::invalid(format!("{NAME} uses {name}, which is for your own commands"));
        return Err(error.hint("to give it to every command, list it in `engine.passEnv`"));
    }
    config_file::overlay(&mut merged, config.projects.get(name).map(to_json).unwrap_or_default());
    document::from_value(merged)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(text: &str) -> Result<ProjectConfig> {
        let config =
            r#"{"projects": {"app": {"setup": "mine", "copy": []}, "b": {"setup": "${KEY}"}}}"#;
        merge(text.as_bytes(), &serde_json::from_str(config).unwrap(), "app")
    }

    #[test]
    fn the_users_config_overrides_the_file() {
        let merged = merged("setup: team\nvalidate: make ${X}\ncopy: .env").unwrap();
        assert_eq!(merged.setup.as_deref(), Some("mine"));
        assert_eq!(merged.validate.as_deref(), Some("make ${X}"));
        assert_eq!(merged.copy.unwrap().0, [""; 0]);
    }

    #[test]
    fn a_mistake_in_the_file_is_named() {
        for (text, expected) in [
            ("# nothing yet", ""),
            ("checks: mypy .\nservices: {db: {start: a, env: {PGPORT: 5}}}", ""),
            ("holdout: sh secret.sh", "cannot set `holdout`"),
            ("services: {db: {start: a, env: {A: '${KEY}'}}}", "uses KEY, which is for your own"),
            ("merge: auto", "cannot set `merge`"),
            ("check: [mypy]", "did you mean `checks`?"),
            ("services: {db: {ready: a}}", "`start`"),
            ("services: {db: {start: a, env: {A-B: c}}}", "not a variable's name"),
        ] {
            let error = merged(text).err();
            let error = error.map(|error| error.to_string()).unwrap_or_default();
            assert!(error.contains(expected) && error.is_empty() == expected.is_empty(), "{error}");
        }
    }
}
