//! This module checks a submitted task against the connections in the config.

use crate::agent;
use serde_json::Value;

use crate::domain::config::Config;
use crate::domain::error::{Error, Result};
use crate::formats::connections::{self, ConnectionEntry, Section};
use crate::formats::params::Params;
use crate::formats::plugin_params::PluginParams;
use crate::formats::task_file::Draft;
use crate::os::host;
use crate::workspace::secrets::Secrets;

/// The values of `notify` that do not name a connection.
const SPECIAL: [&str; 5] = ["all", "none", "no", "off", "false"];
const PLUGIN_OF_PARAM: [(&str, &str); 3] =
    [("github_pr", "github"), ("jira_ticket", "jira"), ("cf_deploy", "cloudflare")];

/// The environment variables that can replace a secret key in the config. These and the agents' keys
/// are masked. Other variables are not, because their values may be words that a prompt needs.
const VARIABLES: [&str; 12] = [
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITLAB_TOKEN",
    "GITLAB_ACCESS_TOKEN",
    "GITEA_TOKEN",
    "FORGEJO_TOKEN",
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "JIRA_API_TOKEN",
    "CLOUDFLARE_API_TOKEN",
    "OPENAI_API_KEY",
    "GEMINI_API_KEY",
];

/// A `ConnectionChecks` holds the enabled connections and their secrets, for checking drafts.
pub struct ConnectionChecks {
    entries: Vec<ConnectionEntry>,
    secrets: Secrets,
}

impl ConnectionChecks {
    pub fn of(config: &Config) -> Self {
        let agent_keys = agent::BUILT_IN.iter().flat_map(|it| it.capabilities().key_variables);
        let variables = VARIABLES.iter().chain(agent_keys).filter_map(|name| host::variable(name));
        Self {
            entries: connections::enabled(config),
            secrets: Secrets::of(connections::secrets(config).into_iter().chain(variables)),
        }
    }

    /// Masks the config's secrets in the draft's text, and returns warnings for the user. Fails if
    /// one of the draft's commands contains such a secret.
    pub fn check(&self, draft: &mut Draft) -> Result<Vec<String>> {
        let Params { validation_command, setup, gate, .. } = &draft.params;
        let checks = gate.to_checks()?;
        let has_secret = [validation_command, setup, &draft.agent_command]
            .into_iter()
            .flatten()
            .map(String::as_str)
            .chain(checks.texts().filter_map(|(_, text)| text.inline()))
            .any(|command| self.secrets.mask(&mut command.to_owned()));
        if has_secret {
            let error = Error::invalid(
                "a command of the task holds a secret from the config, which the log would keep",
            );
            return Err(error.hint(
                "put the secret in an environment variable, and list that in engine.passEnv",
            ));
        }
        let (others, mut warnings) = (&mut draft.params.others, Vec::new());
        if !others.is_empty() {
            PluginParams::parse(Some(&Value::from(others.clone()).to_string()))?;
        }
        let has = |section, is_meant: &dyn Fn(&ConnectionEntry) -> bool| {
            self.entries.iter().any(|it| it.section == section && is_meant(it))
        };
        for (param, plugin) in PLUGIN_OF_PARAM {
            if others.get(param).is_some_and(|value| *value != false)
                && !has(Section::Plugins, &|it| it.provider == plugin)
            {
                warnings.push(format!(
                    "`{param}` has no effect, since the plugin {plugin} is not enabled"
                ));
            }
        }
        for target in draft.notify.iter().flat_map(|targets| &targets.0) {
            if !SPECIAL.contains(&&*target.to_lowercase())
                && !has(Section::Outbound, &|it| it.matches_notify_target(target))
            {
                warnings
                    .push(format!("`notify` names {target:?}, which is not an enabled connection"));
            }
        }
        let params = others
            .values_mut()
            .filter_map(|value| if let Value::String(text) = value { Some(text) } else { None });
        for text in draft.prompt.iter_mut().chain(&mut draft.title).chain(params) {
            if self.secrets.mask(text) {
                warnings.push("the task held a secret from the config, which is masked".into());
            }
        }
        Ok(warnings)
    }
}
