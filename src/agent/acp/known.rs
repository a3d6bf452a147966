//! This module lists the ACP agents that are known by name, and has the defaults for all others.

use std::ffi::OsString;
use std::{env, fs};

use serde_json::json;

use super::{AcpAgent, Home};
use crate::agent::{Capabilities, LaunchRequest, Program};
use crate::domain::run::Protocol;
use crate::domain::time::MINUTE_MS;
use crate::os::host;

const CAPABILITIES: Capabilities = Capabilities {
    name: Protocol::ACP_NAME,
    takes_model_and_mode: true,
    takes_answer_schema: true,
    // An agent prints nothing while one of its commands runs.
    silence_ms: 15 * MINUTE_MS,
    prints_events: true,
    speaks_acp: true,
    fragment_marks: &[
        r#""agent_message_chunk""#,
        r#""agent_thought_chunk""#,
        r#""user_message_chunk""#,
    ],
    ..Capabilities::PLAIN
};

/// Any agent that the config gives under `agents.<name>.acp`.
pub const OTHER: AcpAgent = AcpAgent {
    capabilities: CAPABILITIES,
    args: &[],
    has_model_flag: false,
    resume_flag: None,
    passed_variables: &[],
    own_variables: |_| Vec::new(),
    home: None,
    speaks_notices: false,
    move_session: None,
};

pub const OPENCODE: AcpAgent = AcpAgent {
    capabilities: Capabilities {
        name: "opencode",
        program: Some(Program {
            name: "opencode",
            install_hint: "install it with `npm install -g opencode-ai`",
            login_hint: "run `opencode auth login`, or set your provider's key",
            oldest_version: [1, 0],
        }),
        key_variables: &[
            "OPENCODE_API_KEY",
            "OPENROUTER_API_KEY",
            "ANTHROPIC_API_KEY",
            "OPENAI_API_KEY",
            "GEMINI_API_KEY",
        ],
        instruction_files: &["AGENTS.md"],
        ..CAPABILITIES
    },
    args: &["acp"],
    resume_flag: Some("--session"),
    passed_variables: &["OPENCODE_CONFIG*", "OPENCODE_DISABLE_*"],
    own_variables: opencode_variables,
    home: Some(Home {
        variable: "XDG_DATA_HOME",
        default: ".local/share",
        subfolder: "opencode",
        login: "auth.json",
        renewable: &["openai", "anthropic", "github-copilot"],
        settings: &[],
    }),
    move_session: Some(
        r#"file=$(mktemp) && opencode export "$0" > "$file" && opencode import "$file"
        status=$?; rm -f "$file"; exit $status"#,
    ),
    ..OTHER
};

pub const GEMINI: AcpAgent = AcpAgent {
    capabilities: Capabilities {
        name: "gemini",
        program: Some(Program {
            name: "gemini",
            install_hint: "install it with `npm install -g @google/gemini-cli`",
            login_hint: "run `gemini` and log in, or set GEMINI_API_KEY",
            oldest_version: [0, 72],
        }),
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        ..CAPABILITIES
    },
    args: &["--acp", "--skip-trust", "--approval-mode=default"],
    has_model_flag: true,
    resume_flag: Some("--resume"),
    passed_variables: &[
        "GEMINI_CLI_HOME",
        "GEMINI_MODEL",
        "GOOGLE_GEMINI_BASE_URL",
        "GOOGLE_GENAI_USE_VERTEXAI",
        "GOOGLE_CLOUD_PROJECT",
        "GOOGLE_CLOUD_LOCATION",
    ],
    home: Some(Home {
        variable: "GEMINI_CLI_HOME",
        default: "",
        subfolder: ".gemini",
        login: "oauth_creds.json",
        renewable: &["access_token", "refresh_token", "id_token", "expiry_date"],
        settings: &["settings.json"],
    }),
    ..OTHER
};

pub const COPILOT: AcpAgent = AcpAgent {
    capabilities: Capabilities {
        name: "copilot",
        program: Some(Program {
            name: "copilot",
            install_hint: "install it with `npm install -g @github/copilot`",
            login_hint: "run `copilot login`, or set COPILOT_GITHUB_TOKEN",
            oldest_version: [1, 0],
        }),
        // `GH_TOKEN` is left out, since it would let the agent push and merge.
        key_variables: &["COPILOT_GITHUB_TOKEN", "COPILOT_PROVIDER_API_KEY"],
        instruction_files: &["AGENTS.md"],
        ..CAPABILITIES
    },
    args: &["--acp", "--stdio"],
    has_model_flag: true,
    resume_flag: Some("--resume"),
    passed_variables: &[
        "COPILOT_HOME",
        "COPILOT_MODEL",
        "COPILOT_OFFLINE",
        "COPILOT_GH_HOST",
        "COPILOT_PROVIDER_BASE_URL",
        "COPILOT_PROVIDER_TYPE",
        "COPILOT_PROVIDER_WIRE_*",
    ],
    home: Some(Home {
        variable: "COPILOT_HOME",
        default: ".copilot",
        subfolder: "",
        login: "config.json",
        renewable: &[],
        settings: &["settings.json"],
    }),
    speaks_notices: true,
    ..OTHER
};

pub const QWEN: AcpAgent = AcpAgent {
    capabilities: Capabilities {
        name: "qwen",
        program: Some(Program {
            name: "qwen",
            install_hint: "install it with `npm install -g @qwen-code/qwen-code`",
            login_hint: "run `qwen` and choose a provider, or set OPENAI_API_KEY",
            oldest_version: [0, 24],
        }),
        key_variables: &["OPENAI_API_KEY", "DASHSCOPE_API_KEY"],
        ..CAPABILITIES
    },
    args: &["--acp", "--approval-mode=default"],
    has_model_flag: true,
    resume_flag: Some("--resume"),
    passed_variables: &["QWEN_HOME", "OPENAI_BASE_URL", "OPENAI_MODEL"],
    home: Some(Home {
        variable: "QWEN_HOME",
        default: ".qwen",
        subfolder: "",
        login: "oauth_creds.json",
        renewable: &["access_token", "refresh_token", "expiry_date"],
        settings: &["settings.json"],
    }),
    ..OTHER
};

/// Makes OpenCode ask before it acts, which by default it does not.
fn opencode_variables(request: &LaunchRequest) -> Vec<(String, OsString)> {
    let outside = if request.only_reads { "deny" } else { "allow" };
    let permissions = json!({
        "edit": "ask", "bash": "ask", "webfetch": "ask", "websearch": "ask",
        "external_directory": outside,
    });
    let mut variables = vec![("OPENCODE_PERMISSION", permissions.to_string())];
    // The checkout's own settings are part of the work under review.
    variables.extend(request.only_reads.then(|| ("OPENCODE_DISABLE_PROJECT_CONFIG", "1".into())));
    // OpenCode keeps its settings apart from its login, in a folder that a sandbox does not have.
    if request.is_sandboxed {
        let default = || env::home_dir().unwrap_or_default().join(".config");
        let folder = host::variable("XDG_CONFIG_HOME").map_or_else(default, Into::into);
        let read = |name| fs::read_to_string(folder.join("opencode").join(name)).ok();
        let settings = ["opencode.jsonc", "opencode.json"].into_iter().find_map(read);
        variables.extend(settings.map(|text| ("OPENCODE_CONFIG_CONTENT", text)));
    }
    variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}
