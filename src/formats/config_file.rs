//! Config files, and their merging into one.

use std::path::Path;

use serde_json::Value;

use super::document;
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};

/// One layer for each document of the file.
pub fn parse(path: &Path, bytes: &[u8]) -> Result<Vec<Config>> {
    document::parse(path, bytes)
}

/// Later layers win. Maps merge, and lists replace.
pub fn merge(layers: &[Config]) -> Result<Config> {
    let merged = || {
        let mut merged = serde_json::to_value(Config::default())?;
        for layer in layers {
            overlay(&mut merged, serde_json::to_value(layer)?);
        }
        serde_json::from_value(merged)
    };
    merged().map_err(|cause| Error::invalid(format!("cannot merge the config files: {cause}")))
}

fn overlay(lower: &mut Value, upper: Value) {
    match (lower, upper) {
        (_, Value::Null) => {}
        (Value::Object(lower), Value::Object(upper)) => {
            for (key, value) in upper {
                overlay(lower.entry(key).or_insert(Value::Null), value);
            }
        }
        (lower, upper) => *lower = upper,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(texts: &[&str]) -> Result<Config> {
        let layers = texts.iter().map(|text| parse(Path::new("c.yaml"), text.as_bytes()));
        merge(&layers.collect::<Result<Vec<_>>>()?.concat())
    }

    #[test]
    fn maps_merge_and_lists_replace() {
        let config = load(&[
            "engine: {concurrency: 3, passEnv: [A, B]}\nprojects: {api: {validate: make}}",
            "engine: {passEnv: C}\nprojects: {api: {setup: ./setup}}",
        ])
        .unwrap();
        assert_eq!(config.engine.concurrency.unwrap().0, 3);
        assert_eq!(config.engine.pass_env.unwrap().0, ["C"]);
        let api = &config.projects["api"];
        assert_eq!(
            (api.validate.as_deref(), api.setup.as_deref()),
            (Some("make"), Some("./setup"))
        );
    }

    #[test]
    fn an_empty_file_section_or_value_says_nothing() {
        for empty in
            ["", "# nothing yet\n", "engine:\n", "engine:\n  concurrency:\n", "projects:\n  api:\n"]
        {
            let config = load(&["engine: {concurrency: 3}", empty]).unwrap();
            assert_eq!(config.engine.concurrency.unwrap().0, 3, "{empty:?}");
        }
    }

    #[test]
    fn a_misspelt_key_is_named() {
        assert_eq!(
            load(&["taskDefaults:\n  max_iterations: 2"]).unwrap_err().to_string(),
            "c.yaml: line 2, column 3: unknown key `max_iterations`; did you mean `maxIterations`?"
        );
    }
}
