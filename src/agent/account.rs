//! Which credentials an agent gets, and so which account pays.
//!
//! Claude Code prefers an API key to a login. A key that happens to be in the environment would
//! quietly move a subscriber's night of work onto metered billing.

use std::path::PathBuf;
use std::{env, fs};

use crate::domain::config::Config;
use crate::domain::run::Protocol;
use crate::os::host;
use crate::sandbox::environment;

const API_KEY: &str = "ANTHROPIC_API_KEY";
const LOGIN_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";
const GATEWAY_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
const CLOUDS: [(&str, &str); 3] = [
    ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_VERTEX", "Google Vertex AI"),
    ("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry"),
];

/// The credentials that the agent gets beyond `engine.passEnv`.
pub fn variables(protocol: Protocol, config: &Config) -> Vec<&'static str> {
    let mut names = Vec::from_iter(passes_key(config).then_some(API_KEY));
    if protocol == Protocol::Claude {
        names.extend([LOGIN_TOKEN, GATEWAY_TOKEN]);
        names.extend(CLOUDS.map(|(name, _)| name));
    }
    names
}

/// Who pays, where that can be told.
pub fn account(protocol: Protocol, config: &Config) -> Option<String> {
    if protocol != Protocol::Claude {
        return None;
    }
    let is_set = |name| host::variable(name).is_some();
    if let Some((_, cloud)) = CLOUDS.into_iter().find(|(name, _)| is_set(name)) {
        return Some(format!("your {cloud} account"));
    }
    match (is_set(GATEWAY_TOKEN), is_set(API_KEY)) {
        (true, _) => Some(format!("the token in {GATEWAY_TOKEN}")),
        (_, true) if passes_key(config) => Some(format!("the API key in {API_KEY}")),
        (_, true) => {
            Some(format!("your Claude login ({API_KEY} is withheld; engine.passEnv passes it)"))
        }
        (_, false) => has_login().then(|| "your Claude login".into()),
    }
}

fn passes_key(config: &Config) -> bool {
    let passed = environment::select(environment::passed(config).iter().map(String::as_str));
    passed.iter().any(|(name, _)| name == API_KEY)
        || host::variable(API_KEY).is_some() && !has_login()
}

fn has_login() -> bool {
    let (own, home) = (
        host::variable("CLAUDE_CONFIG_DIR").map(PathBuf::from),
        env::home_dir().unwrap_or_default(),
    );
    let has = |file: PathBuf, key: &str| {
        let json = fs::read(file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        json.is_some_and(|json: serde_json::Value| json[key].is_object())
    };
    // On macOS the token is in the keychain, and only the account's name is in a file.
    host::variable(LOGIN_TOKEN).is_some()
        || has(
            own.clone().unwrap_or(home.join(".claude")).join(".credentials.json"),
            "claudeAiOauth",
        )
        || has(own.unwrap_or(home).join(".claude.json"), "oauthAccount")
}
