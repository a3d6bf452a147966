//! This module serves a scripted model on the loopback address. It implements enough of the
//! Messages API for Claude Code, of the Responses API for Codex, and of Chat Completions for ACP agents.

use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::sync::{Arc, Mutex};
use std::{env, thread};

use serde_json::{Value, json};

use super::World;
use super::fake::Request;

/// The words that only the prompt of a default review has. The model finds no fault in such a review.
/// That response has the number 0, uses no tokens, and is not part of the script.
const DEFAULT_REVIEW: &str = "The other checks have passed.";

/// A `Turn` is the model's response to one request.
#[derive(Clone)]
pub enum Turn {
    /// The model replies with this text.
    Say(&'static str),
    /// The model calls the tool of this name with this input.
    Use(&'static str, Value),
    /// The API fails with this HTTP status, error type and message.
    Refuse(u16, &'static str, &'static str),
}

/// Returns a turn that runs `command` with Claude Code's `Bash` tool.
pub fn bash(command: &str) -> Turn {
    Turn::Use("Bash", json!({ "command": command }))
}

/// A `Script` chooses a turn from a request's body and its number, which starts at 1.
pub type Script = Arc<dyn Fn(&str, usize) -> Turn + Send + Sync>;

fn in_order(turns: Vec<Turn>) -> Script {
    Arc::new(move |_, number| turns[number.min(turns.len()) - 1].clone())
}

/// A `Model` is a running scripted model, which records the requests that it receives.
pub struct Model {
    requests: Arc<Mutex<Vec<String>>>,
}

impl Model {
    /// Puts the real Claude Code on the world's `PATH`, connected to a model that responds with
    /// `turns` in order and then repeats the last one.
    pub fn serve(world: &mut World, turns: Vec<Turn>) -> Self {
        Self::serve_script(world, in_order(turns))
    }

    /// Works like `serve`, except that `script` chooses each turn.
    pub fn serve_script(world: &mut World, script: Script) -> Self {
        let claude = env::var("NIGHTSMITH_TEST_CLAUDE").expect("the path of a `claude` from npm");
        _ = symlink(claude, world.home.join("bin/claude"));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        world.set_env("ANTHROPIC_BASE_URL", &format!("http://{}", listener.local_addr().unwrap()));
        world.set_env("ANTHROPIC_API_KEY", "dummy-key");
        for switch in [
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "DISABLE_AUTOUPDATER",
            "DISABLE_TELEMETRY",
            "DISABLE_ERROR_REPORTING",
        ] {
            world.set_env(switch, "1");
        }
        Self::listen(listener, script)
    }

    /// Works like `serve`, but for the real Codex.
    pub fn serve_codex(world: &mut World, turns: Vec<Turn>) -> Self {
        let codex = env::var("NIGHTSMITH_TEST_CODEX").expect("the path of a `codex` from npm");
        _ = symlink(codex, world.home.join("bin/codex"));
        if !world.home.join("bin/node").exists() {
            world.link_program("node");
        }
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let config = format!(
            "model = 'scripted-large'\nmodel_provider = 'own'\ncheck_for_update_on_startup = false\n\
             analytics.enabled = false\nfeatures.plugins = false\n[model_providers.own]\nname = 'own'\nbase_url = 'http://{}/v1'\n\
             env_key = 'OPENAI_API_KEY'\nwire_api = 'responses'\nrequest_max_retries = 0\nstream_max_retries = 0\n",
            listener.local_addr().unwrap()
        );
        super::write(&world.home.join(".codex/config.toml"), &config);
        world.set_env("OPENAI_API_KEY", "dummy-key");
        // A proxy on a closed port keeps Codex from reaching any other service.
        world.set_env("HTTPS_PROXY", "http://127.0.0.1:1");
        Self::listen(listener, in_order(turns))
    }

    /// Works like `serve`, but for the real `opencode` or `copilot`. For OpenCode, each response costs a cent.
    pub fn serve_acp(world: &mut World, agent: &str, turns: Vec<Turn>) -> Self {
        Self::serve_acp_script(world, agent, in_order(turns))
    }

    pub fn serve_acp_script(world: &mut World, agent: &str, script: Script) -> Self {
        let modules = env::var("NIGHTSMITH_TEST_MODULES").expect("the path of `node_modules`");
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let program = if agent == "opencode" {
            let model = json!({ "cost": { "input": 10, "output": 0 }, "limit": { "context": 200_000, "output": 8000 } });
            let options = json!({ "baseURL": url, "apiKey": "dummy-key" });
            let provider = json!({ "npm": "@ai-sdk/openai-compatible", "options": options, "models": { "scripted": model } });
            let config = json!({ "model": "own/scripted", "autoupdate": false, "enabled_providers": ["own"], "provider": { "own": provider } });
            world.write_home_file(".config/opencode/opencode.json", &config.to_string());
            world.set_env("OPENCODE_DISABLE_MODELS_FETCH", "1");
            "opencode-linux-x64/bin/opencode"
        } else {
            world.set_env("COPILOT_PROVIDER_BASE_URL", &url);
            world.set_env("COPILOT_MODEL", "scripted");
            world.set_env("COPILOT_OFFLINE", "true");
            "@github/copilot-linux-x64/copilot"
        };
        symlink(format!("{modules}/{program}"), world.home.join("bin").join(agent)).unwrap();
        // A proxy on a closed port keeps the agent from reaching any other service.
        world.set_env("HTTPS_PROXY", "http://127.0.0.1:1");
        world.set_env("NO_PROXY", "127.0.0.1");
        Self::listen(listener, script)
    }

    fn listen(listener: TcpListener, script: Script) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = requests.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (script, seen) = (script.clone(), seen.clone());
                thread::spawn(move || answer(&stream, &script, &seen));
            }
        });
        Self { requests }
    }

    /// Returns the body of each request for a model response.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

/// Returns the turn in which a model answers with `json`, through Claude Code's tool if it has that.
fn in_schema(request: &str, json: Value) -> Turn {
    if request.contains(r#""name":"StructuredOutput""#) {
        Turn::Use("StructuredOutput", json)
    } else {
        Turn::Say(json.to_string().leak())
    }
}

/// Turns a final message into the summary of a report, if the request asks for a report.
fn as_report(request: &str, turn: Turn) -> Turn {
    match turn {
        Turn::Say(text) if request.contains(r#""changed_tests":{"#) && !text.starts_with('{') => {
            in_schema(request, report("done", text))
        }
        turn => turn,
    }
}

/// Returns the JSON in which an agent says how its work ended.
pub fn report(outcome: &str, summary: &str) -> Value {
    json!({ "outcome": outcome, "summary": summary, "assumptions": [], "changed_tests": "", "untested": "" })
}

fn answer(mut stream: &TcpStream, script: &Script, seen: &Mutex<Vec<String>>) -> io::Result<()> {
    let request = Request::read(stream)?;
    let (path, body) = (&*request.path, request.text.clone());
    let encode: Option<fn(&Turn, &Value, usize) -> _> = match path {
        "/v1/messages" => Some(messages_api_reply),
        "/v1/responses" => Some(responses_api_reply),
        "/v1/chat/completions" => Some(chat_completions_reply),
        _ => None,
    };
    let (status, kind, reply) = if let Some(encode) = encode {
        let model = serde_json::from_str::<Value>(&body)?["model"].take();
        let is_default_review = body.contains(DEFAULT_REVIEW);
        let (turn, number) = if is_default_review {
            (in_schema(&body, json!({ "findings": [] })), 0)
        } else if path == "/v1/chat/completions" && !body.contains(r#""tools":[{"#) {
            (Turn::Say("A title for the conversation"), 0)
        } else {
            let mut seen = seen.lock().unwrap();
            seen.push(body.clone());
            let number = seen.len();
            drop(seen);
            (as_report(&body, script(&body, number)), number)
        };
        encode(&turn, &model, number)
    } else {
        (404, "application/json", "{}".into())
    };
    let length = reply.len();
    let head = format!("content-type: {kind}\r\ncontent-length: {length}\r\nconnection: close");
    // Claude Code reads a subscription's usage from these headers.
    let reset = jiff::Timestamp::now().as_second() + 3600;
    let usage = [("5h", 0.12), ("7d", 0.34)].map(|(window, share)| {
        let name = format!("anthropic-ratelimit-unified-{window}");
        format!("{name}-utilization: {share}\r\n{name}-reset: {reset}\r\n")
    });
    let usage = if status == 200 && request.header("x-api-key").is_empty() {
        usage.concat() + "anthropic-ratelimit-unified-status: allowed\r\n"
    } else {
        String::new()
    };
    stream.write_all(format!("HTTP/1.1 {status} -\r\n{usage}{head}\r\n\r\n{reply}").as_bytes())
}

/// Returns the status, content type and body with which the Messages API would send `turn`.
fn messages_api_reply(turn: &Turn, model: &Value, number: usize) -> (u16, &'static str, String) {
    let (block, delta, stop_reason) = match turn {
        Turn::Refuse(status, kind, message) => {
            let error = json!({ "type": "error", "error": { "type": kind, "message": message } });
            return (*status, "application/json", error.to_string());
        }
        Turn::Say(text) => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": text }),
            "end_turn",
        ),
        Turn::Use(name, input) => (
            json!({ "type": "tool_use", "id": format!("toolu_{number}"), "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
    };
    let scale = number.min(1);
    let usage =
        |output: usize| json!({ "input_tokens": 1000 * scale, "output_tokens": output * scale });
    let message = json!({
        "id": format!("msg_{number}"), "type": "message", "role": "assistant",
        "model": model, "content": [], "usage": usage(1),
    });
    let events = [
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": usage(100) }),
        json!({ "type": "message_stop" }),
    ];
    event_stream(&events)
}

/// Returns the status, content type and body with which the Responses API would send `turn`.
fn responses_api_reply(turn: &Turn, model: &Value, number: usize) -> (u16, &'static str, String) {
    let item = match turn {
        Turn::Refuse(..) => return messages_api_reply(turn, model, number),
        Turn::Say(text) => json!({
            "type": "message", "id": format!("msg_{number}"), "role": "assistant",
            "content": [{ "type": "output_text", "text": text }],
        }),
        Turn::Use(name, input) => json!({
            "type": "function_call", "call_id": format!("call_{number}"), "name": name, "arguments": input.to_string(),
        }),
    };
    let [input, cached, output] = [1000, 400, 100].map(|tokens| tokens * number.min(1));
    let usage = json!({
        "input_tokens": input, "input_tokens_details": { "cached_tokens": cached }, "output_tokens": output, "total_tokens": input + output,
    });
    let id = format!("resp_{number}");
    event_stream(&[
        json!({ "type": "response.created", "response": { "id": id } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": id, "model": model, "usage": usage } }),
    ])
}

/// Returns the status, content type and body with which the Chat Completions API would send `turn`.
fn chat_completions_reply(
    turn: &Turn,
    model: &Value,
    number: usize,
) -> (u16, &'static str, String) {
    let (delta, reason) = match turn {
        Turn::Refuse(..) => return messages_api_reply(turn, model, number),
        Turn::Say(text) => (json!({ "role": "assistant", "content": text }), "stop"),
        Turn::Use(name, input) => {
            let function = json!({ "name": name, "arguments": input.to_string() });
            let call = json!({ "index": 0, "id": format!("call_{number}"), "type": "function", "function": function });
            (json!({ "role": "assistant", "tool_calls": [call] }), "tool_calls")
        }
    };
    let input = 1000 * number.min(1);
    let chunk = json!({
        "id": format!("chat_{number}"), "object": "chat.completion.chunk", "model": model,
        "choices": [{ "index": 0, "delta": delta, "finish_reason": reason }],
        "usage": { "prompt_tokens": input, "completion_tokens": 0, "total_tokens": input },
    });
    (200, "text/event-stream", format!("data: {chunk}\n\ndata: [DONE]\n\n"))
}

fn event_stream(events: &[Value]) -> (u16, &'static str, String) {
    let frame =
        |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    (200, "text/event-stream", events.iter().map(frame).collect())
}
