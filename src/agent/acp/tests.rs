//! These tests hold conversations with a session, and check its decisions in tables.

use agent_client_protocol_schema::v1::{Error, ToolCallUpdateFields};
use serde_json::{Value, json};

use super::*;
use crate::agent::CallReport;
use crate::domain::run::CallOutcome::{Completed, Failed, Interrupted, Limited, Unavailable};
use crate::domain::run::{ExitReason, Output};
use crate::domain::task::Mode;

fn permissions(mode: Mode, allowed: &str, disallowed: &str) -> Permissions {
    let (allowed, disallowed) = (allowed.into(), disallowed.into());
    Permissions { folder: "/work".into(), mode, only_reads: false, allowed, disallowed }
}

fn result(id: i64, result: &Value) -> Value {
    json!({ "id": id, "result": result })
}

fn update(update: &Value) -> Value {
    json!({ "method": "session/update", "params": { "sessionId": "s", "update": update } })
}

fn says(text: &str) -> Value {
    let content = json!({ "type": "text", "text": text });
    update(&json!({ "sessionUpdate": "agent_message_chunk", "content": content }))
}

fn costs(amount: f64, currency: &str) -> Value {
    let cost = json!({ "amount": amount, "currency": currency });
    update(&json!({ "sessionUpdate": "usage_update", "used": 1, "size": 2, "cost": cost }))
}

fn initialized() -> Value {
    result(1, &json!({ "protocolVersion": 1, "agentCapabilities": { "loadSession": true } }))
}

fn opened() -> Value {
    result(2, &json!({ "sessionId": "s" }))
}

fn ended(id: i64) -> Value {
    result(id, &json!({ "stopReason": "end_turn" }))
}

/// Gives a session the agent's messages. Returns all that it sent, and its report.
fn converse(call: Call, messages: &[Value]) -> (String, CallReport) {
    let mut session = Box::new(Session::new(&known::OTHER, Some(call)));
    for message in messages {
        let mut message = message.clone();
        message["jsonrpc"] = "2.0".into();
        session.parse("junk {");
        session.parse(&message.to_string());
    }
    let (stdout, stderr) = Default::default();
    let output = Output { ending: ExitReason::Exited(0), duration_ms: None, stdout, stderr };
    (session.replies().join("\n"), session.report(&output))
}

#[test]
fn a_tool_is_allowed_by_the_mode_and_the_lists() {
    let run = |command| json!({ "kind": "execute", "rawInput": { "command": command } });
    let edit = |path| json!({ "kind": "edit", "locations": [{ "path": path }] });
    for (mode, allowed, disallowed, call, expected) in [
        (Mode::Supervised, "Read,Bash", "", run("rm x"), true),
        (Mode::Supervised, "Read", "", run("ls"), false),
        (Mode::Supervised, "Bash(git diff:*)", "", run("git diff HEAD"), true),
        (Mode::Supervised, "Bash(git diff:*)", "", run("git difftool"), false),
        (Mode::Supervised, "Bash(git diff:*)", "", run("git diff; rm x"), false),
        (Mode::Supervised, "Bash(git diff:*)", "", run("git diff $(rm x)"), false),
        (Mode::Yolo, "", "Bash(git push:*)", run("make && git push origin"), false),
        (Mode::Yolo, "", "Bash(git push:*)", json!({ "kind": "execute" }), false),
        (Mode::Yolo, "", "", json!({ "kind": "fetch" }), true),
        (Mode::Supervised, "Bash,Edit", "", json!({ "kind": "fetch" }), false),
        (Mode::Supervised, "", "", edit("/work/a"), false),
        (Mode::Autonomous, "", "", edit("/work/a"), true),
        (Mode::Autonomous, "", "", edit("/work/../a"), false),
        (Mode::Autonomous, "", "", edit("/etc/a"), false),
        (Mode::Supervised, "", "", json!({ "kind": "read" }), true),
        (Mode::Supervised, "jira", "", json!({ "kind": "other", "title": "jira" }), true),
    ] {
        let fields = ToolCallUpdateFields::deserialize(&call).unwrap();
        let mut permissions = permissions(mode, allowed, disallowed);
        assert_eq!(permissions.allow(&fields), expected, "{mode} {allowed} {disallowed} {call}");
        permissions.only_reads = true;
        assert_eq!(permissions.allow(&fields), call["kind"] == "read", "{call}");
    }
}

#[test]
fn an_error_is_classified_by_its_words() {
    for (message, expected) in [
        ("Authentication failed with provider (HTTP 401).", Unavailable),
        ("429 insufficient_quota", Unavailable),
        ("Rate limit reached for requests", Limited),
        ("503 Service Unavailable", Limited),
        (r#"{"type":"rate_limit_error"}"#, Limited),
        ("too long: 200,500 tokens, or 500 lines", Failed),
        ("cannot read src/billing.py", Failed),
        ("The prompt has 250000 tokens, over the 200500 allowed", Failed),
    ] {
        assert_eq!(outcome::classify(&Error::new(-32603, message), true).0, expected, "{message}");
    }
}

#[test]
fn a_report_holds_when_the_agent_says_more_after_it() {
    let tool = update(&json!({ "sessionUpdate": "tool_call", "toolCallId": "a", "title": "ls" }));
    let report = says(r#"{"outcome": "partial"}"#);
    let messages = [initialized(), opened(), report, tool, says("That is all."), ended(5)];
    let (_, report) = converse(Call::default(), &messages);
    assert_eq!(report.own_report, Some(json!({ "outcome": "partial" })));
}

#[test]
fn a_report_is_found_after_words_and_inside_a_fence() {
    let message = "I stopped {here}.\n```json\n{\"outcome\": \"blocked\", \"summary\": \"{\"}\n```";
    assert_eq!(outcome::trailing_report(message).unwrap()["outcome"], "blocked");
    assert_eq!(outcome::trailing_report("It prints {\"a\": 1}."), None);
}

#[test]
fn a_resumed_call_is_charged_only_what_it_added_and_ignores_the_replay() {
    for (last, expected) in [
        (costs(0.75, "USD"), Some(250_000)),
        (costs(0.125, "USD"), Some(125_000)),
        (costs(0.75, "EUR"), None),
        (costs(0.0, "USD"), None),
    ] {
        let call =
            Call { resume: Some("s".into()), earlier_cost: MicroUsd(500_000), ..Call::default() };
        let loaded = result(3, &Value::Null);
        let messages =
            [initialized(), says("Old."), loaded, says("Ne"), says("w."), last, ended(5)];
        let (sent, report) = converse(call, &messages);
        assert!(sent.contains("session/load") && sent.contains("session/prompt"), "{sent}");
        assert_eq!((report.outcome, &*report.answer), (Completed, "New."));
        assert_eq!(report.cost, expected.map(MicroUsd));
    }
}

#[test]
fn a_call_that_does_not_end_its_turn_is_never_completed() {
    let error = |id| json!({ "id": id, "error": { "code": -32603, "message": "No." } });
    for (messages, expected) in [
        (vec![], Unavailable),
        (vec![result(1, &json!({ "protocolVersion": 2 }))], Unavailable),
        (vec![initialized(), error(2)], Unavailable),
        (vec![initialized(), error(3)], Interrupted),
        (vec![initialized(), opened(), says("Done.")], Failed),
        (vec![initialized(), opened(), result(5, &json!("junk"))], Failed),
        (vec![initialized(), opened(), result(5, &json!({ "stopReason": "cancelled" }))], Failed),
    ] {
        assert_eq!(converse(Call::default(), &messages).1.outcome, expected, "{messages:?}");
    }
}

#[test]
fn an_agent_that_stops_at_a_refusal_is_told_to_go_on() {
    let options = json!([
        { "optionId": "always", "name": "", "kind": "reject_always" },
        { "optionId": "no", "name": "", "kind": "reject_once" },
    ]);
    let tool = json!({ "toolCallId": "c", "kind": "fetch" });
    let params = json!({ "sessionId": "s", "toolCall": tool, "options": options });
    let asks = json!({ "id": 0, "method": "session/request_permission", "params": params });
    let messages = [initialized(), opened(), asks, ended(5), says("Done."), ended(6)];
    let (sent, report) = converse(Call::default(), &messages);
    assert!(sent.contains(r#""optionId":"no""#) && sent.contains("was refused"), "{sent}");
    assert_eq!((&*report.answer, &*report.denied_tools), ("Done.", &["WebFetch".to_owned()][..]));
}

#[test]
fn a_form_becomes_a_question_with_its_choices() {
    let schema = json!({ "properties": { "retries": { "enum": ["3", "5"] } } });
    let params = json!({ "message": "How many?", "requestedSchema": schema });
    let asks = json!({ "id": "q", "method": "elicitation/create", "params": params });
    let (sent, report) = converse(Call::default(), &[initialized(), opened(), asks]);
    assert!(sent.contains("session/cancel"), "{sent}");
    let expected = json!({ "outcome": "question", "question": "How many?", "choices": ["3", "5"] });
    assert_eq!((report.outcome, report.own_report), (Completed, Some(expected)));
}
