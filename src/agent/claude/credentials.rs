//! This module decides which credentials Claude Code gets, and therefore which account pays.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::agent::account::{Account, Login, LoginFile, is_passed, read_json};
use crate::domain::config::Config;
use crate::os::{files, host};

const API_KEY: &str = "ANTHROPIC_API_KEY";
const LOGIN_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";
const GATEWAY_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
pub const KEY_VARIABLES: [&str; 3] = [API_KEY, LOGIN_TOKEN, GATEWAY_TOKEN];
const AWS: &str = "AWS_* ANTHROPIC_BEDROCK_* ANTHROPIC_AWS_*";
const GOOGLE: &str = "ANTHROPIC_VERTEX_* ANTHROPIC_GOOGLE_CLOUD_* CLOUD_ML_REGION VERTEX_REGION_* \
    GOOGLE_APPLICATION_CREDENTIALS GOOGLE_CLOUD_* GCLOUD_PROJECT CLOUDSDK_CONFIG";
/// Each variable that makes Claude Code use a cloud provider, with the provider's name and the
/// variables that Claude Code then reads.
const CLOUDS: [(&str, &str, &str); 7] = [
    ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock", AWS),
    ("CLAUDE_CODE_USE_MANTLE", "Amazon Bedrock", AWS),
    ("CLAUDE_CODE_USE_ANTHROPIC_AWS", "AWS", AWS),
    ("CLAUDE_CODE_USE_VERTEX", "Google Vertex AI", GOOGLE),
    ("CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "Google Cloud", GOOGLE),
    ("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry", "ANTHROPIC_FOUNDRY_* AZURE_*"),
    ("CLAUDE_CODE_USE_GATEWAY", "gateway", ""),
];
/// The folder of the settings that an administrator has given Claude Code.
const MANAGED_SETTINGS_DIR: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};

/// Returns the credentials that Claude Code gets in addition to `engine.passEnv`.
pub fn variables(config: &Config) -> Vec<(String, OsString)> {
    let mut names =
        vec![LOGIN_TOKEN, GATEWAY_TOKEN, "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_SKIP_*"];
    names.extend(CLOUDS.map(|(switch, ..)| switch));
    // A repository's own settings must not be able to ask for the user's cloud credentials.
    let settings = claude_settings(None);
    let in_use = CLOUDS.iter().filter(|(switch, ..)| is_on(switch, &settings));
    names.extend(in_use.flat_map(|(.., variables)| variables.split_ascii_whitespace()));
    [api_key(config), host::select_variables(names)].concat()
}

/// Returns the variable with the user's API key. If the user has a login, the key is withheld
/// unless `engine.passEnv` names it.
pub fn api_key(config: &Config) -> Vec<(String, OsString)> {
    host::select_variables(passes_key(config).then_some(API_KEY))
}

/// Returns the files and keys that make up Claude Code's login. Its hooks, its history and its
/// tokens for other servers are left out.
pub fn login() -> Login {
    let file = |path, keys, renewable| LoginFile { path, keys, renewable };
    let files = vec![
        file(claude_home().join(".credentials.json"), &["claudeAiOauth"], &["claudeAiOauth"]),
        file(claude_state_file(), &["oauthAccount", "primaryApiKey"], &[]),
        file(claude_home().join("settings.json"), &["env", "apiKeyHelper", "permissions"], &[]),
    ];
    Login { variable: "CLAUDE_CONFIG_DIR", subfolder: "", files }
}

/// Returns the account that pays. Credentials are checked in the order in which Claude Code prefers
/// them.
pub fn account(config: &Config, project: Option<&Path>) -> Option<Account> {
    let settings = &claude_settings(project);
    if let Some((_, cloud, _)) = CLOUDS.iter().find(|(switch, ..)| is_on(switch, settings)) {
        return Some(Account::billed(format!("your {cloud} account")));
    }
    let in_settings = |pointer: &str| {
        let is_given = |it: &Value| {
            it.pointer(pointer).and_then(Value::as_str).is_some_and(|it| !it.is_empty())
        };
        settings.iter().find(|(_, it)| is_given(it)).map(|(file, _)| file.display().to_string())
    };
    let source = |name: &str, is_passed: bool| {
        let own = || host::variable(name).filter(|_| is_passed).map(|_| name.to_owned());
        in_settings(&format!("/env/{name}")).or_else(own)
    };
    let billed = (source(GATEWAY_TOKEN, true).map(|source| format!("the token in {source}")))
        .or_else(|| {
            source(API_KEY, passes_key(config)).map(|source| format!("the API key in {source}"))
        })
        .or_else(|| in_settings("/apiKeyHelper").map(|file| format!("the apiKeyHelper in {file}")));
    let name = match host::variable(API_KEY) {
        Some(_) => format!("your Claude login ({API_KEY} is withheld; engine.passEnv passes it)"),
        None => "your Claude login".into(),
    };
    let login = || has_login().then(|| Account { name, is_subscription: is_subscriber() });
    billed.map(Account::billed).or_else(login)
}

/// Returns true if the variable `switch` is on, in the environment or in the `env` of a settings
/// file.
fn is_on(switch: &str, settings: &[(PathBuf, Value)]) -> bool {
    let stored = settings.iter().map(|(_, it)| &it["env"][switch]).filter(|it| !it.is_null());
    let mut values = stored.map(ToString::to_string).chain(host::variable(switch));
    values.any(|value| {
        ["1", "true", "yes", "on"].contains(&&*value.trim_matches(['"', ' ']).to_lowercase())
    })
}

/// Reads each of Claude Code's settings files that exists: the administrator's, the project's and
/// the user's.
fn claude_settings(project: Option<&Path>) -> Vec<(PathBuf, Value)> {
    let mut all = files::entries(&Path::new(MANAGED_SETTINGS_DIR).join("managed-settings.d"));
    all.push(Path::new(MANAGED_SETTINGS_DIR).join("managed-settings.json"));
    let names = [".claude/settings.local.json", ".claude/settings.json"];
    all.extend(project.iter().flat_map(|folder| names.map(|name| folder.join(name))));
    all.push(claude_home().join("settings.json"));
    all.into_iter()
        .map(|file| (file.clone(), read_json(&file)))
        .filter(|(_, it)| it.is_object())
        .collect()
}

fn passes_key(config: &Config) -> bool {
    is_passed(API_KEY, config) || host::variable(API_KEY).is_some() && !has_login()
}

pub(super) fn has_login() -> bool {
    // On macOS the token is in the Keychain, and only the account's name is in a file.
    has_token() || read_json(&claude_state_file())["oauthAccount"].is_object()
}

/// Returns true if the login is a subscription. A login through the Anthropic Console is billed by
/// the token instead. If its key is in the Keychain, only the output of a call reveals that.
fn is_subscriber() -> bool {
    has_token() || !read_json(&claude_state_file())["primaryApiKey"].is_string()
}

fn has_token() -> bool {
    host::variable(LOGIN_TOKEN).is_some()
        || read_json(&claude_home().join(".credentials.json"))["claudeAiOauth"].is_object()
}

fn claude_state_file() -> PathBuf {
    claude_dir().or_else(env::home_dir).unwrap_or_default().join(".claude.json")
}

fn claude_home() -> PathBuf {
    claude_dir().unwrap_or(env::home_dir().unwrap_or_default().join(".claude"))
}

fn claude_dir() -> Option<PathBuf> {
    host::variable("CLAUDE_CONFIG_DIR").map(Into::into)
}
