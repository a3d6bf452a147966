//! This module defines the two settings that hold several commands: `checks` and `services`.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::str::FromStr;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use super::values::{FlagKind, SettingValue, StoredValue};
use crate::domain::error::{Error, Result};
use crate::domain::input::{List, ScalarVisitor};
use crate::domain::limits;
use crate::domain::load::{Load, ReadText};
use crate::domain::text::{Text, checked_text};

/// `Commands` is a list of shell commands, or a single one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Commands(pub List);

/// `Services` holds what the tests need to have running, by name, in the order in which it starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Services(#[schemars(with = "BTreeMap<String, Service>")] pub IndexMap<String, Service>);

/// A `Service` is something that the tests need, such as a database.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "the keys `start`, `ready`, `stop` and `env`")]
pub struct Service {
    /// The command that starts the service. It may go on running if there is a `ready`.
    pub start: String,
    /// The command that succeeds once the service can be used. Without it, `start` is awaited.
    #[serde(alias = "await")]
    pub ready: Option<String>,
    /// The command that removes whatever would outlast the service's processes.
    pub stop: Option<String>,
    /// Variables for the services and the tests. The shell expands each value.
    #[serde(default, alias = "environment")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub env: IndexMap<String, VariableValue>,
}

/// A `VariableValue` is the value of an environment variable, which may be typed as a number.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct VariableValue(pub String);

/// A `JsonText` is a value of the type `T`, which the log stores as one text that holds JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(with = "Text", inline)]
pub struct JsonText<T> {
    text: Text,
    #[serde(skip)]
    value: PhantomData<T>,
}

impl SettingValue for Commands {
    const FLAG: FlagKind = FlagKind::Repeated;

    type Stored = JsonText<Vec<String>>;

    fn from_flag(words: &[String]) -> Result<Self, String> {
        Ok(Self(List(words.to_vec())))
    }

    fn stored(&self, key: &str) -> Result<Self::Stored> {
        // A check of several lines fails if any line does, as it does in CI.
        let commands = self.0.0.iter().map(|command| match command.trim() {
            lines if lines.contains('\n') => format!("set -e\n{lines}"),
            line => line.to_owned(),
        });
        JsonText::new(key, &commands.filter(|command| !command.is_empty()).collect())
    }

    fn is_empty_list(&self) -> bool {
        self.0.0.is_empty()
    }
}

impl SettingValue for Services {
    type Stored = JsonText<Self>;

    fn from_flag(words: &[String]) -> Result<Self, String> {
        serde_json::from_str(&words.concat()).map_err(|error| error.to_string())
    }

    fn stored(&self, key: &str) -> Result<Self::Stored> {
        let mut names = self.0.values().flat_map(|service| service.env.keys());
        match names.find(|name| !is_variable_name(name)) {
            Some(name) => {
                Err(Error::invalid(format!("{name:?} is not a variable's name")).about(key))
            }
            None => JsonText::new(key, self),
        }
    }
}

/// Returns true if a shell can set a variable that has this name.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

impl FromStr for VariableValue {
    type Err = String;

    fn from_str(value: &str) -> Result<Self, String> {
        Ok(Self(value.into()))
    }
}

impl<'de> Deserialize<'de> for VariableValue {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        ScalarVisitor::read(from, "text or a number")
    }
}

impl<T: Serialize> JsonText<T> {
    fn new(key: &str, value: &T) -> Result<Self> {
        let json =
            serde_json::to_string(value).map_err(|error| Error::invalid(error.to_string()))?;
        let text = checked_text(&format!("`{key}`"), &json, limits::COMMAND_BYTES)?;
        Ok(Self { text, value: PhantomData })
    }
}

impl<T: DeserializeOwned> Load for JsonText<T> {
    type Loaded = T;

    fn load(&self, read: ReadText) -> Result<T> {
        serde_json::from_str(&read(&self.text)?)
            .map_err(|error| Error::failed(format!("a stored setting cannot be read: {error}")))
    }
}

impl<T: DeserializeOwned> StoredValue for JsonText<T> {
    fn text(&self) -> Option<&Text> {
        Some(&self.text)
    }

    fn text_mut(&mut self) -> Option<&mut Text> {
        Some(&mut self.text)
    }
}
