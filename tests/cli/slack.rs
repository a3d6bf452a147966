//! These tests submit tasks through Slack's Events API, with a fake Slack server for the replies.

use std::fs::File;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use crate::support::fake::{Fake, Fault, SECRET, reply, signature};
use crate::support::http::{Api, Response};
use crate::support::{World, assert_contains, assert_has, wait_for};

/// Starts `verb` with a Slack connection. Returns the world, the fake Slack server and a client for
/// Nightsmith's webhook.
fn start_listener(verb: &[&str]) -> (World, Fake, Api) {
    let slack = Fake::serve(|it| match it.field("/channel") {
        _ if it.header("authorization") != format!("Bearer {SECRET}") => {
            reply(200, json!({ "ok": false, "error": "invalid_auth" }))
        }
        "GONE" => reply(200, json!({ "ok": false, "error": "channel_not_found" })),
        _ => reply(200, json!({ "ok": true })),
    });
    let world = World::new();
    let keys = format!(
        "port: 0, signingSecret: {SECRET}, botToken: {SECRET}, apiUrl: {}, channelIds: [C1, GONE]",
        slack.url
    );
    world.configure_task_source("slack_events", &keys, "");
    let process = world.start(verb);
    (world, slack, Api::for_webhook(process))
}

/// Posts `body` to the webhook, with a signature of the text `signed` that is `age` seconds old.
fn send(hook: &Api, body: &str, signed: &str, age: u64) -> Response {
    let time = UNIX_EPOCH.elapsed().unwrap().as_secs() - age;
    let headers = [
        format!("X-Slack-Request-Timestamp: {time}"),
        format!("X-Slack-Signature: v0={}", signature(&format!("v0:{time}:{signed}"))),
    ];
    hook.send("POST /slack/events", &headers.each_ref().map(String::as_str), body)
}

fn event(kind: &str, channel: &str, ts: &str, text: &str) -> Value {
    json!({ "type": "event_callback", "event": { "type": kind, "channel": channel, "user": "U1", "ts": ts, "text": text } })
}

/// Posts `payload` to the webhook with a valid signature.
fn deliver(hook: &Api, payload: &Value) -> Response {
    send(hook, &payload.to_string(), &payload.to_string(), 0)
}

#[test]
fn a_mention_creates_one_task_whose_result_is_posted_to_the_thread() {
    let (world, slack, hook) = start_listener(&["run"]);
    assert_eq!(
        deliver(&hook, &json!({ "type": "url_verification", "challenge": "abc" })).ok(),
        json!({ "challenge": "abc" })
    );
    slack.fail(
        Fault::Answer(
            reply(429, json!({ "ok": false, "error": "ratelimited" }))
                .with_header("retry-after: 1"),
        ),
        1,
    );
    let text = "<@UBOT> urgent fix <http://value.py|value.py> &amp; &lt;!channel&gt; in api";
    let statuses = ["message", "app_mention", "app_mention"]
        .map(|kind| deliver(&hook, &event(kind, "C1", "17.5", text)).ok()["status"].take());
    assert_eq!(statuses, ["ignored", "accepted", "repeated"]);

    let replies = slack.await_accepted("/chat.postMessage", 2);
    let [task] = &*world.listed_ids(&[]) else { panic!() };
    assert_has(
        &world.show(task),
        &json!({ "prompt": "fix value.py & <!channel>", "source": "slack_events" }),
    );
    let understood = format!(
        "Queued: fix value.py &amp; &lt;!channel&gt;\ntask: {task}\nproject: api\nskill: bug-hunt\npriority: urgent"
    );
    assert_contains(replies[0].field("/text"), &understood);
    assert_contains(replies[1].field("/text"), "Done, proven");
    for reply in &replies {
        assert_has(&reply.body, &json!({ "channel": "C1", "thread_ts": "17.5" }));
    }
    world.assert_no_secret_leak(&hook.process.stderr());
}

#[test]
fn an_unverified_or_unrelated_event_creates_no_task() {
    let (world, _slack, hook) = start_listener(&["serve", "--port=0"]);
    let body = event("message", "C1", "1.1", "/nightsmith fix it").to_string();
    send(&hook, &body, "another body", 0).fails(401, "signature");
    send(&hook, &body, &body, 310).fails(401, "too old");
    let mut from_bot = event("message", "C1", "1.2", "/nightsmith fix it");
    from_bot["event"]["bot_id"] = "B1".into();
    for payload in [
        from_bot,
        event("message", "C2", "1.3", "/nightsmith fix it"),
        event("app_mention", "C1", "1.5", "<@UADA> do not let <@UBOT> fix it"),
        event("app_mention", "C1", "1.4", "thanks, <@UBOT>"),
    ] {
        assert_eq!(deliver(&hook, &payload).ok()["status"], "ignored", "{payload}");
    }
    assert_eq!(world.log(), "");
    assert_eq!(send(&hook, &body, &body, 200).ok()["status"], "accepted");
    let mut naming = event("app_mention", "C1", "1.6", "<@UBOT> fix it for <@UADA>");
    naming["authorizations"] = json!([{ "user_id": "UBOT", "is_bot": true }]);
    assert_eq!(deliver(&hook, &naming).ok()["status"], "accepted");
}

#[test]
fn a_retry_after_a_timeout_on_the_locked_log_creates_no_second_task() {
    let (world, _slack, hook) = start_listener(&["serve", "--port=0"]);
    world.create_card("first", &[]);
    let log = File::open(world.workspace().join("lock")).unwrap();
    log.lock().unwrap();
    let payload = event("app_mention", "C1", "1.1", "<@UBOT> fix it in api");
    deliver(&hook, &payload).fails(503, "taking too long");
    drop(log);
    wait_for("the task", || world.listed_ids(&[]).len() == 2);
    assert_eq!(deliver(&hook, &payload).ok()["status"], "repeated");
}

#[test]
fn a_missing_channel_does_not_block_replies_to_other_channels() {
    let (world, slack, hook) = start_listener(&["serve", "--port=0"]);
    let form = "command=%2Fnightsmith&text=fix+it+in+api&channel_id=GONE&user_id=U1&trigger_id=7.7";
    assert_contains(&send(&hook, form, form, 0).ok()["text"], "Accepted as T-");
    let mut in_thread = event("app_mention", "C1", "2.2", "<@UBOT> fix it in my-apy");
    in_thread["event"]["thread_ts"] = "2.1".into();
    deliver(&hook, &in_thread).ok();

    let last = slack.await_accepted("", 4).remove(3);
    assert_contains(
        last.field("/text"),
        "No task was made\nreason: there is no project \"my-apy\"",
    );
    assert_eq!(last.field("/thread_ts"), "2.1");
    assert_contains(&world.connection_error("slack_events").unwrap(), "channel_not_found");
}

#[test]
fn a_renamed_connection_keeps_working() {
    let (world, slack, hook) = start_listener(&["serve", "--port=0"]);
    deliver(&hook, &event("message", "C1", "1.1", "/nightsmith fix it in api")).ok();
    slack.await_accepted("", 1);
    world.sh("sed -i.old 's/provider: slack_events/&, name: team/' ~/.nightsmith/config/nightsmith.yaml").succeeds();
    assert_eq!(
        deliver(&hook, &event("message", "C1", "1.1", "/nightsmith fix it in api")).ok()["status"],
        "repeated"
    );
    hook.process.kill();
    world.run(&["run", "--until-idle"]).succeeds();
    assert_contains(slack.accepted("").last().unwrap().field("/text"), "Done, proven");
}

#[test]
fn a_persons_reply_in_the_thread_answers_the_question() {
    let (world, slack, hook) = start_listener(&["serve", "--port=0"]);
    world.let_the_configured_agent_ask();
    let task =
        deliver(&hook, &event("app_mention", "C1", "17.5", "<@UBOT> fix it in api")).ok()["tasks"]
            [0]
        .take();
    world.run(&["run", "--until-idle"]);
    assert_contains(
        slack.await_accepted("/chat.postMessage", 2)[1].field("/text"),
        "question: How many tries?",
    );
    let reply = |channel, thread: &str, bot: Value| {
        let mut payload = event("message", channel, "18.0", "3");
        (payload["event"]["thread_ts"], payload["event"]["bot_id"]) = (thread.into(), bot);
        deliver(&hook, &payload).ok()["status"].take()
    };
    let strays =
        [("C2", "17.5", Value::Null), ("C1", "9.9", Value::Null), ("C1", "17.5", "B1".into())];
    assert_eq!(strays.map(|(channel, thread, bot)| reply(channel, thread, bot)), ["ignored"; 3]);
    assert_eq!(reply("C1", "17.5", Value::Null), "answered");
    assert_has(
        &world.show(task.as_str().unwrap()),
        &json!({ "status": "todo", "questions": [{ "answer": "3" }] }),
    );
}
