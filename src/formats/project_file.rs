//! This module parses the project file, in which a team commits the settings of one project.

use std::path::Path;

use serde_json::Value;

use super::{config_file, document};
use crate::domain::config::ProjectConfig;
use crate::domain::error::{Error, Result};

/// The name of the file, which is in the project's folder.
pub const NAME: &str = ".nightsmith.yaml";

/// The keys of a project that the file may not have. An agent could read a holdout there, and the
/// others are each user's own decision.
const USERS_KEYS: [&str; 8] =
    ["holdout", "reviewer", "merge", "mergeStyle", "mergeRepairs", "sandbox", "path", "remote"];

/// Returns the settings in the file's content, overridden by those in `own`, the user's config.
pub fn merge(bytes: &[u8], own: &ProjectConfig) -> Result<ProjectConfig> {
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
    config_file::overlay(&mut merged, to_json(own));
    document::from_value(merged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_config_overrides_the_file() {
        let own = serde_json::from_str(r#"{"setup": "mine", "copy": []}"#).unwrap();
        let merged = merge(b"setup: team\nvalidate: make ${X}\ncopy: .env", &own).unwrap();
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
            ("merge: auto", "cannot set `merge`"),
            ("check: [mypy]", "did you mean `checks`?"),
            ("services: {db: {ready: a}}", "`start`"),
            ("services: {db: {start: a, env: {A-B: c}}}", "not a variable's name"),
        ] {
            let error = merge(text.as_bytes(), &ProjectConfig::default()).err();
            let error = error.map(|error| error.to_string()).unwrap_or_default();
            assert!(error.contains(expected) && error.is_empty() == expected.is_empty(), "{error}");
        }
    }
}
