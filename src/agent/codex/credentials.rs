//! This module decides which credentials Codex gets, and therefore which account pays.

use std::ffi::OsString;
use std::path::PathBuf;
use std::{env, fs};

use crate::agent::account::{Account, Login, LoginFile, is_passed, read_json};
use crate::domain::config::Config;
use crate::os::host;

const CODEX_KEY: &str = "CODEX_API_KEY";
const CODEX_TOKEN: &str = "CODEX_ACCESS_TOKEN";
const OPENAI_KEY: &str = "OPENAI_API_KEY";
pub const KEY_VARIABLES: [&str; 3] = [CODEX_KEY, CODEX_TOKEN, OPENAI_KEY];

/// Returns the credentials that Codex gets in addition to `engine.passEnv`.
pub fn variables(config: &Config) -> Vec<(String, OsString)> {
    let names = if has_codex_login() { &[][..] } else { &KEY_VARIABLES };
    let mut variables = host::select_variables(names.iter().copied());
    // Codex reads `OPENAI_API_KEY` only for a custom provider, so the key is also passed as
    // `CODEX_API_KEY`.
    if codex_key(config) == Some(OPENAI_KEY) {
        variables.extend(env::var_os(OPENAI_KEY).map(|key| (CODEX_KEY.into(), key)));
    }
    variables
}

/// Returns the files that make up Codex's login.
pub fn login() -> Login {
    let file = |name, renewable| LoginFile { path: codex_home().join(name), keys: &[], renewable };
    let files = vec![file("auth.json", &["tokens", "last_refresh"]), file("config.toml", &[])];
    Login { variable: "CODEX_HOME", subfolder: "", files }
}

/// Returns the account that pays, or `None` if Codex has no credentials.
pub fn account(config: &Config) -> Option<Account> {
    let settings = fs::read_to_string(codex_home().join("config.toml")).unwrap_or_default();
    let settings: toml_edit::DocumentMut = settings.parse().unwrap_or_default();
    let provider = settings.get("model_provider").and_then(|it| it.as_str());
    if let Some(provider) = provider.filter(|name| *name != "openai") {
        return Some(Account::billed(format!("the provider {provider} in Codex's config")));
    }
    match codex_key(config) {
        Some(CODEX_TOKEN) => Some(Account::billed(format!("the token in {CODEX_TOKEN}"))),
        Some(name) => Some(Account::billed(format!("the API key in {name}"))),
        None if has_codex_login() => {
            Some(Account { name: "your ChatGPT login".into(), is_subscription: true })
        }
        None => {
            has_stored_codex_key().then(|| Account::billed("the API key in Codex's login".into()))
        }
    }
}

/// Returns the name of the variable that holds the key for Codex, or `None` if Codex is left to use
/// what `codex login` stored.
fn codex_key(config: &Config) -> Option<&'static str> {
    let is_given = |name: &&str| {
        host::variable(name).is_some() && (!has_codex_login() || is_passed(name, config))
    };
    let has_nothing_stored = !has_codex_login() && !has_stored_codex_key();
    let last_resort = || Some(OPENAI_KEY).filter(|name| has_nothing_stored && is_given(name));
    [CODEX_KEY, CODEX_TOKEN].into_iter().find(is_given).or_else(last_resort)
}

pub fn codex_home() -> PathBuf {
    host::variable("CODEX_HOME")
        .map_or_else(|| env::home_dir().unwrap_or_default().join(".codex"), Into::into)
}

fn has_codex_login() -> bool {
    let stored = read_json(&codex_home().join("auth.json"));
    stored["tokens"].is_object() && stored["auth_mode"] != "apikey"
}

fn has_stored_codex_key() -> bool {
    read_json(&codex_home().join("auth.json"))[OPENAI_KEY].is_string()
}
