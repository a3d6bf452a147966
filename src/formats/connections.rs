//! This module reads the config's lists of connections: `communication.outbound`,
//! `communication.inbound` and `plugins`.
//!
//! An entry's keys are parsed only by the code that uses the entry. A mistake or an unset variable
//! in one entry therefore breaks nothing else.

use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value, json};
use strum::Display;

use super::{document, variables};
use crate::domain::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::input::{Count, List, Switch};
use crate::domain::link::{Link, LinkRole};

/// The most characters in an entry's name. This many fit in a file name in any script.
const MAX_NAME_CHARS: usize = 50;

/// A `Section` is one of the config's three lists of connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Section {
    #[strum(to_string = "communication.outbound")]
    Outbound,
    #[strum(to_string = "communication.inbound")]
    Inbound,
    #[strum(to_string = "plugins")]
    Plugins,
}

/// A `ConnectionEntry` is one entry in a list of connections, whose own keys are not parsed yet.
#[derive(Clone, Debug, PartialEq)]
pub struct ConnectionEntry {
    pub section: Section,
    /// The provider's name or, for a plugin, the plugin's name. Empty if the entry gives none.
    pub provider: String,
    /// A name that is unique in the config and safe to use as a file name.
    pub name: String,
    /// The entry as the config has it.
    raw: Value,
}

/// `CommonKeys` are the keys that every entry may have. The provider's own keys are in `config`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an entry, with `provider` and `config`")]
struct CommonKeys {
    #[serde(rename = "provider")]
    _provider: Option<IgnoredAny>,
    #[serde(rename = "name")]
    _name: Option<IgnoredAny>,
    #[serde(rename = "enabled")]
    _enabled: Option<Switch>,
    projects: Option<List>,
    #[serde(rename = "timeoutSeconds")]
    timeout_seconds: Option<Count<3600>>,
    config: Option<Value>,
}

impl Section {
    /// Returns this section's entries, whether or not they are enabled.
    pub fn entries(self, config: &Config) -> Vec<ConnectionEntry> {
        all(config).into_iter().filter(|entry| entry.section == self).collect()
    }

    /// Returns this section's enabled entries for `provider`.
    pub fn enabled(self, config: &Config, provider: &str) -> Vec<ConnectionEntry> {
        self.entries(config)
            .into_iter()
            .filter(|entry| entry.provider == provider && entry.is_enabled())
            .collect()
    }

    /// Returns this section's raw items. A single item counts as a list of one.
    fn items(self, config: &Config) -> &[Value] {
        let communication = config.communication.as_ref().unwrap_or(&Value::Null);
        let list = match self {
            Self::Outbound => &communication["outbound"],
            Self::Inbound => &communication["inbound"],
            Self::Plugins => config.plugins.as_ref().unwrap_or(&Value::Null),
        };
        list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice)
    }

    /// Converts one raw item of this section to an entry. A bare string is the name of a provider.
    pub fn entry(self, item: &Value) -> ConnectionEntry {
        let raw = if item.is_string() { json!({ self.key(): item }) } else { item.clone() };
        let word = |key: &str| {
            raw[key].as_str().map(|word| word.trim().to_lowercase()).filter(|word| !word.is_empty())
        };
        let provider = word(self.key())
            .map(|word| if self == Self::Plugins { word } else { word.replace('-', "_") });
        let name = sanitize_name(&word("name").or(provider.clone()).unwrap_or("unnamed".into()));
        ConnectionEntry { section: self, provider: provider.unwrap_or_default(), name, raw }
    }

    fn key(self) -> &'static str {
        if self == Self::Plugins { "name" } else { "provider" }
    }

    /// Prefixes `error` with this section's place in the config.
    pub fn locate_error(self, error: Error) -> Error {
        error.about(format!("the config: {self}"))
    }
}

/// Returns the entries of all sections. A repeated name gets a number, as in `ntfy-2`.
fn all(config: &Config) -> Vec<ConnectionEntry> {
    let mut entries = Vec::<ConnectionEntry>::new();
    for section in [Section::Outbound, Section::Inbound, Section::Plugins] {
        for item in section.items(config).iter().filter(|item| !item.is_null()) {
            let mut entry = section.entry(item);
            let (first, mut number) = (entry.name.clone(), 1);
            while entries.iter().any(|other| other.name == entry.name) {
                number += 1;
                entry.name = format!("{first}-{number}");
            }
            entries.push(entry);
        }
    }
    entries
}

/// Returns the enabled entries of all sections.
pub fn enabled(config: &Config) -> Vec<ConnectionEntry> {
    all(config).into_iter().filter(ConnectionEntry::is_enabled).collect()
}

/// Returns the plugin's entry if it is enabled, and otherwise an entry with no keys.
pub fn plugin(config: &Config, name: &str) -> ConnectionEntry {
    let own = Section::Plugins.enabled(config, name).into_iter().next();
    own.unwrap_or_else(|| Section::Plugins.entry(&name.into()))
}

/// Checks the keys directly under `communication`, where a typing error would silently turn off
/// every connection.
pub(super) fn check(config: &Config) -> Result<()> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Lists {
        #[serde(rename = "outbound")]
        _outbound: Option<IgnoredAny>,
        #[serde(rename = "inbound")]
        _inbound: Option<IgnoredAny>,
    }
    let checked = match &config.communication {
        Some(lists @ Value::Object(_)) => document::from_value::<Lists>(lists.clone()).map(drop),
        Some(_) => Err(Error::invalid("its entries go under `outbound:` or `inbound:`")),
        None => Ok(()),
    };
    checked.map_err(|error| error.about("communication"))
}

impl ConnectionEntry {
    pub fn is_enabled(&self) -> bool {
        Switch::deserialize(&self.raw["enabled"]).map_or(true, |switch| switch.0)
    }

    /// Parses the entry's `config`. Numbers are read as text, so that a string key accepts them,
    /// and empty values count as absent.
    pub fn keys<T: DeserializeOwned>(&self) -> Result<T> {
        self.read(|keys| document::from_value(normalize_values(keys)))
    }

    /// Returns the entry's `config` unchanged, for an external program that interprets the keys.
    pub fn raw_keys(&self) -> Result<Value> {
        self.read(Ok)
    }

    /// Returns true if the entry applies to the tasks of `project`.
    pub fn covers_project(&self, project: Option<&str>) -> bool {
        let own = CommonKeys::deserialize(&self.raw).ok().and_then(|common| common.projects);
        own.is_none_or(|own| own.0.iter().any(|name| Some(&**name) == project))
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name == sanitize_name(name)
    }

    /// Returns true if `target`, a word in a task's `notify`, selects this entry. The first word of
    /// a provider is enough, so `slack` selects `slack_webhook`.
    pub fn matches_notify_target(&self, target: &str) -> bool {
        let target = sanitize_name(target).replace('-', "_");
        let names = [
            "all",
            &self.name,
            &self.provider,
            self.provider.split('_').next().unwrap_or_default(),
        ];
        names.iter().any(|name| name.replace('-', "_") == target)
    }

    /// Returns a hash of the entry's provider, projects and keys, but not of its name. The hash is
    /// too short to reveal a secret.
    pub fn fingerprint(&self) -> String {
        let all = format!("{} {} {}", self.provider, self.raw["projects"], self.raw["config"]);
        format!("{:.8}", blake3::hash(all.as_bytes()).to_hex())
    }

    /// Returns a link from a task to the item `id` in this entry's service.
    pub fn link(&self, role: LinkRole, id: impl Into<String>, url: Option<&str>) -> Link {
        let (provider, connection) = (self.provider.clone(), self.name.clone());
        Link { provider, connection, role, id: id.into(), url: url.map(Into::into) }
    }

    /// Returns how long a community plugin may take to handle one event, if the entry sets that.
    pub fn timeout(&self) -> Option<Duration> {
        Some(Duration::from_secs(
            CommonKeys::deserialize(&self.raw).ok()?.timeout_seconds?.0.into(),
        ))
    }

    /// Fails if the entry names no provider.
    pub fn require_provider(&self) -> Result<()> {
        let missing = || {
            self.section.locate_error(Error::invalid(format!(
                "it must be a list of entries, each with `{}` and `config`",
                self.section.key()
            )))
        };
        if self.provider.is_empty() { Err(missing()) } else { Ok(()) }
    }

    /// Prefixes `error` with this entry's place in the config.
    pub fn locate_error(&self, error: Error) -> Error {
        self.section.locate_error(error.about(&self.name))
    }

    fn read<T>(&self, read: impl FnOnce(Value) -> Result<T>) -> Result<T> {
        let common = document::from_value::<CommonKeys>(self.raw.clone()).map_err(|error| {
            let is_misplaced_key =
                error.hint.as_ref().is_some_and(|hint| !hint.starts_with("did you"));
            if is_misplaced_key { error.hint("its own keys go under `config:`") } else { error }
        });
        let keys = common.and_then(|common| match common.config {
            None => Ok(json!({})),
            // Variables that are set have already been filled in, so any that remain are unset.
            Some(keys) if keys.is_object() => {
                variables::check_all_set(&keys, &|_| None).map(|()| keys)
            }
            Some(_) => Err(Error::invalid("`config` must be a map of keys")),
        });
        keys.and_then(read).map_err(|mut error| {
            // Serde's error quotes a value of the wrong type, which may be a secret.
            for secret in self.secrets().iter().filter(|secret| !secret.is_empty()) {
                error.message = error.message.replace(&format!("{secret:?}"), "[masked]");
            }
            self.locate_error(error)
        })
    }

    fn secrets(&self) -> Vec<String> {
        let mut found = Vec::new();
        collect_secrets("", &self.raw, &mut found);
        let url = self.raw["config"]["url"].as_str().filter(|_| self.section == Section::Outbound);
        found.extend(url.map(Into::into));
        let passwords: Vec<_> =
            found.iter().filter_map(|it| embedded_password(it)).map(Into::into).collect();
        found.extend(passwords);
        found.retain(|secret| !secret.contains("${"));
        found
    }
}

/// Returns the tokens, passwords and secret URLs of every entry, enabled or not, and the passwords
/// in the URLs of git remotes and of the store.
pub fn secrets(config: &Config) -> Vec<String> {
    let urls = config
        .projects
        .values()
        .filter_map(|project| project.remote.as_ref())
        .chain(&config.store.postgres);
    let passwords = urls.filter_map(|url| embedded_password(url)).map(Into::into);
    all(config)
        .iter()
        .flat_map(ConnectionEntry::secrets)
        .chain(passwords)
        .chain(config.forges.values().filter_map(|forge| forge.token.clone()))
        .collect()
}

/// Returns the secrets in one key and value from a config that cannot be parsed.
pub fn secrets_of_setting(key: &str, value: &str) -> Vec<String> {
    let mut found = super::credentials::passwords_in(value);
    collect_secrets(key, &value.into(), &mut found);
    // Anyone who has a webhook's URL can post to it, so the URL is a secret.
    found.extend((key == "url").then(|| value.into()));
    found
}

fn collect_secrets(key: &str, value: &Value, found: &mut Vec<String>) {
    const ENDINGS: &str = "token secret pass password apikey accesskey privatekey auth authorization credentials cookie webhookurl connectionstring headers";
    let plain = key.to_lowercase().replace(['-', '_'], "");
    let is_secret = ENDINGS.split(' ').any(|ending| plain.ends_with(ending));
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| collect_secrets(key, value, found));
        }
        Value::Array(items) => items.iter().for_each(|item| collect_secrets(key, item, found)),
        Value::String(text)
            if is_secret || text.contains("://") && embedded_password(text).is_some() =>
        {
            found.push(text.trim().into());
        }
        Value::Number(number) if is_secret => found.push(number.to_string()),
        _ => {}
    }
}

/// Returns the password in a URL, or the token in an `Authorization` header. Either could appear in
/// output without the text around it.
pub fn embedded_password(secret: &str) -> Option<&str> {
    if let Some(token) = ["Bearer ", "Basic "].iter().find_map(|scheme| secret.strip_prefix(scheme))
    {
        return Some(token);
    }
    let (user, password) = secret.split_once("://")?.1.rsplit_once('@')?.0.split_once(':')?;
    // Masking the password of `postgres:postgres` would remove that word from every transcript.
    Some(password).filter(|password| *password != user)
}

fn sanitize_name(words: &str) -> String {
    let sanitize = |c: char| if c.is_alphanumeric() || c == '_' { c } else { '-' };
    words.trim().to_lowercase().chars().take(MAX_NAME_CHARS).map(sanitize).collect()
}

/// Turns numbers into strings, trims strings, and drops the fields that are null or empty.
fn normalize_values(value: Value) -> Value {
    match value {
        Value::Number(number) => number.to_string().into(),
        Value::String(text) => text.trim().into(),
        Value::Array(items) => items.into_iter().map(normalize_values).collect(),
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(key, value)| (key, normalize_values(value)));
            fields
                .filter(|(_, value)| !value.is_null() && value != "")
                .collect::<Map<_, _>>()
                .into()
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn config(yaml: &str) -> Config {
        document::parse("c.yaml".as_ref(), yaml.as_bytes()).unwrap().remove(0)
    }

    #[test]
    fn each_enabled_entry_gets_a_unique_name() {
        let config = config(
            "communication: {outbound: [{provider: NTFY}, {provider: ntfy}, {provider: ntfy, name: ../Téléphone}, \
             {provider: email, enabled: 'no'}]}\nplugins: [metrics, {name: semantic-memory}]",
        );
        let names: Vec<_> = enabled(&config).into_iter().map(|entry| entry.name).collect();
        assert_eq!(names, ["ntfy", "ntfy-2", "---téléphone", "metrics", "semantic-memory"]);
    }

    #[test]
    fn values_are_normalized_before_keys_are_parsed() {
        let config =
            config("plugins: [{name: p, config: {ids: [1234567890123456789], a: '', b: }}]");
        let keys: BTreeMap<String, List> = plugin(&config, "p").keys().unwrap();
        assert_eq!(keys, [("ids".into(), List(vec!["1234567890123456789".into()]))].into());
    }

    #[test]
    fn secrets_are_recognised_and_masked_in_errors() {
        let config = config(
            "communication: {outbound: [{provider: webhook_generic, enabled: false, config: \
               {url: 'https://h/1', headers: {Authorization: Bearer 2, Accept: text/plain}}}]}\n\
             plugins: [{name: a, config: {connectionString: 'postgres://u:3@h', projectKey: P, token: '${T}'}}, \
               {name: b, config: {headers: 'X-Key: 4'}}]",
        );
        assert_eq!(
            secrets(&config),
            ["Bearer 2", "https://h/1", "2", "postgres://u:3@h", "3", "X-Key: 4"]
        );
        let error = plugin(&config, "b").keys::<BTreeMap<String, Map<_, _>>>().unwrap_err();
        assert_eq!(
            error.message,
            "the config: plugins: b: invalid type: string [masked], expected a map"
        );
    }
}
