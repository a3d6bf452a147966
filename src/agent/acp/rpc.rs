//! This module reads and writes the JSON-RPC messages of the protocol, one on each line.

use agent_client_protocol_schema::v1::{Error, RequestId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// An `Incoming` is a message from the agent.
pub enum Incoming {
    Request { id: RequestId, method: String, params: Value },
    Notification { method: String, params: Value },
    Response { id: i64, result: Result<Value, Error> },
}

/// Returns the message in a line, or `None` if the line holds anything else.
pub fn parse(line: &str) -> Option<Incoming> {
    #[derive(Deserialize)]
    struct Fields {
        id: Option<RequestId>,
        method: Option<String>,
        #[serde(default)]
        params: Value,
        #[serde(default)]
        result: Value,
        error: Option<Error>,
        #[serde(rename = "jsonrpc")]
        _version: String,
    }
    let Fields { id, method, params, result, error, .. } = serde_json::from_str(line).ok()?;
    match (id, method) {
        (Some(id), Some(method)) => Some(Incoming::Request { id, method, params }),
        (None, Some(method)) => Some(Incoming::Notification { method, params }),
        (Some(RequestId::Number(id)), None) => {
            Some(Incoming::Response { id, result: error.map_or(Ok(result), Err) })
        }
        // An agent that could not read a request answers with an error that has no id.
        (None, None) => error.map(|error| Incoming::Response { id: 0, result: Err(error) }),
        _ => None,
    }
}

pub fn request(id: i64, method: &str, params: impl Serialize) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }).to_string()
}

pub fn notification(method: &str, params: impl Serialize) -> String {
    json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string()
}

pub fn response(id: &RequestId, result: impl Serialize) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "result": result }).to_string()
}

pub fn error_response(id: &RequestId, error: &Error) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string()
}
