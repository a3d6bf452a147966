//! These tests call the routes of the REST API.

use std::collections::BTreeSet;
use std::io::BufRead;
use std::thread;

use serde_json::{Value, json};

use crate::mcp::client_program;
use crate::support::http::{JSON, events};
use crate::support::{ABSENT, FIX, Finished, TEST, World, assert_contains, assert_has, pause};

/// Returns a config that makes the command `agent` the default agent and gives the project a
/// validation.
fn config(agent: &str) -> String {
    format!(
        "agents: {{mine: {{command: '{agent}'}}}}\ntaskDefaults: {{agent: mine}}\nprojects: {{my app: {{validate: {TEST}}}}}"
    )
}

#[test]
fn the_engine_serves_tasksmiths_routes() {
    let world = World::new();
    world.configure_api("", &config(FIX));
    let api = world.start_api(&["run"]);
    let answer = api
        .post(
            "/tasks",
            &json!({"id": "mine", "prompt": "Fix the value", "params": {"github_issue": 42}}),
        )
        .ok();
    let id = answer["id"].as_str().unwrap();
    assert_has(&answer, &json!({"status": "queued", "file": format!("{id}.yaml")}));
    assert_contains(&answer["warnings"], "`id` is ignored");
    world.await_status(id, "done");
    assert_has(&world.show(id), &json!({"verdict": "proven", "source": "rest_api"}));

    let task = api.get(&format!("/tasks/{id}"));
    assert_has(
        &task,
        &json!({"status": "completed", "_dir": "completed", "params": {"github_issue": 42}}),
    );
    assert_eq!(api.get("/tasks?status=completed"), json!({"tasks": [task], "count": 1}));
    assert_eq!(api.get("/tasks?status=failed")["count"], 0);
    assert_has(
        &api.get("/status"),
        &json!({"queue": {"inbox": 0, "completed": 1}, "directives": []}),
    );
    assert_has(&api.get("/health"), &json!({"status": "ok", "claudeCode": false}));
    assert_contains(
        &api.post("/memory/search", &json!({"query": "value"})).ok()["results"][0]["content"],
        id,
    );
    api.send("GET /tasks/none", &[], "").fails(404, "no task");
    api.send(&format!("DELETE /tasks/{id}"), &[], "").fails(409, "done already");
    api.send("GET /nothing", &[], "").fails(404, "no such route");
    api.send("PUT /tasks", &[], "").fails(405, "method");
    api.post("/tasks", &json!({"promt": "x"})).fails(400, "unknown key `promt`");
    api.post("/tasks", &json!({})).fails(400, "no prompt");

    world.configure(&format!(
        "communication: {{inbound: [{{provider: rest_api, config: {{port: {}}}}}]}}",
        &api.address[10..]
    ));
    world.run(&["run", "--until-idle"]).succeeds().stderr_has("this engine serves no HTTP");
    world.run(&["serve"]).exits(1).stderr_has("cannot listen");
}

#[test]
fn running_tasks_can_be_canceled_concurrently() {
    let world = World::new();
    let (api, engine) = (world.serve(), world.start(&["run", "--concurrency=2"]));
    for id in ["a", "b"] {
        world.submit(id, &pause(id), &[]);
        world.await_pause(id);
    }
    engine.kill();
    thread::scope(|scope| {
        for id in ["a", "b"] {
            let api = &api;
            scope.spawn(move || {
                assert_eq!(
                    api.send(&format!("DELETE /tasks/{id}"), &[], "").ok(),
                    json!({"id": id, "status": "cancelled"})
                );
            });
        }
    });
    assert_eq!(api.get("/tasks?status=failed")["count"], 2);
    api.process.press_ctrl_c();
    api.process.finish().succeeds();
}

#[test]
fn verb_routes_answer_as_the_command_line_does() {
    let world = World::new();
    let api = world.serve();
    for id in ["a", "b", "c"] {
        api.post("/verbs/create", &json!({"id": id, "title": id, "kind": "afk"})).ok();
    }
    assert_has(&api.get("/tasks?limit=2"), &json!({"count": 2, "next": "b"}));
    assert_has(&api.get("/tasks?limit=2&after=b"), &json!({"count": 1, "next": ABSENT}));
    let token = api.post("/verbs/claim", &json!({"next": true})).ok()["claim"]["token"].take();
    assert_eq!(api.post("/verbs/done", &json!({"id": "a", "token": token})).ok(), world.show("a"));
    assert_eq!(api.send("POST /verbs/list", &[], "").ok(), world.json(&["list"]));
    for verb in ["run", "do", "info", "prompt", "cc-install", "events"] {
        api.post(&format!("/verbs/{verb}"), &json!({})).fails(404, "is served");
    }
}

#[test]
fn each_verb_accepts_exactly_the_keys_in_the_openapi_document() {
    let world = World::new();
    let api = world.serve();
    for (path, operations) in api.get("/openapi.json")["paths"].as_object().unwrap() {
        if path.starts_with("/verbs") {
            let keys = &operations["post"]["requestBody"]["content"]["application/json"]["schema"]
                ["properties"];
            for key in keys.as_object().into_iter().flat_map(|keys| keys.keys()) {
                let answer =
                    api.post(path, &json!({key: null})).body.get("error").map(Value::to_string);
                assert!(answer.is_none_or(|error| !error.contains("unknown")), "{path}: {key}");
            }
            api.post(path, &json!({"nonsense": 1})).fails(400, "`nonsense`");
        }
    }
}

#[test]
fn concurrent_requests_each_get_their_own_durable_result() {
    let world = World::new();
    let api = world.serve();
    let send = |number: usize| match number % 3 {
        0 => api.send(
            "POST /tasks",
            &[JSON, &format!("Idempotency-Key: k{}", number % 2)],
            r#"{"prompt": "Keyed"}"#,
        ),
        1 => api.post("/verbs/submit", &json!({"prompt": "Named", "id": "taken"})),
        _ => api.post("/tasks", &json!({"prompt": "Plain"})),
    };
    let answers: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..90).map(|number| scope.spawn(move || send(number))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    api.process.kill();
    assert_eq!(answers.iter().filter(|it| it.status == 409).count(), 29);
    let made: BTreeSet<_> =
        answers.iter().filter_map(|it| it.body["id"].as_str().map(String::from)).collect();
    assert_eq!(made.len(), 2 + 1 + 30);
    assert_eq!(made, BTreeSet::from_iter(world.listed_ids(&[])));
    world.run(&["verify"]).succeeds();
}

#[test]
fn the_event_stream_resumes_after_the_last_event_received() {
    let world = World::new();
    let api = world.serve();
    let mut live = api.open("GET /events", &[], "");
    assert!((&mut live).lines().any(|line| line.unwrap() == "id: 0"));
    world.create_card("a", &["--holdout", "the-hidden-command"]);
    let first: Vec<_> = events(live).take(2).collect();
    assert_has(&first[1], &json!({"seq": 2, "event": "task_created", "task": "a"}));
    assert!(!first[1].to_string().contains("the-hidden-command"));

    // This adds more than one page of events in a single transaction.
    let steps: Vec<_> = (0..1500).map(|n| json!({"id": format!("s{n}"), "prompt": "x"})).collect();
    assert_eq!(api.post("/tasks", &json!({"dag_id": "g", "tasks": steps})).ok()["id"], "g");
    world.run(&["comment", "a", "Last"]).succeeds();
    let rest = events(api.open("GET /events?since=0", &["Last-Event-ID: 2"], "")).take(1501);
    assert!(rest.map(|it| it["seq"].as_u64().unwrap()).eq(3..=1503));
    let own =
        events(api.open("GET /events?since=0&task=a&type=note_added", &[], "")).next().unwrap();
    assert_eq!(own["data"]["message"], "Last");
    api.send("GET /events", &["Last-Event-ID: 9999"], "").fails(400, "the log ends at");
    api.send("GET /events?type=nothing", &[], "").fails(400, "no event type");
}

#[test]
#[ignore = "needs curl"]
fn curl_works_as_it_did_with_tasksmith() {
    let mut world = World::new();
    world.set_env("API_TOKEN", "s3cret-token");
    let rules = "engine: {approvalGates: {requireApproval: [{source: rest_api}]}}";
    world.configure_api(
        "authToken: '${API_TOKEN}', rateLimit: 60",
        &format!("{rules}\nprojects: {{my-api: {{path: '{}'}}}}", world.repo.display()),
    );
    let api = world.serve();
    let curl = |path: &str, flags: &str| {
        world
            .sh(&format!("curl --fail {flags} http://localhost{}{path}", &api.address[9..]))
            .succeeds()
            .json()
    };
    let (token, json) = ("-H \"Authorization: Bearer $API_TOKEN\"", format!("-H '{JSON}'"));
    let task = json!({"template": "ralph-loop", "prompt": "Add tests", "project": "my-api", "params": {"validation_command": "npm test", "github_issue": 42}});
    let [a, b] = [(); 2]
        .map(|()| curl("/tasks", &format!("-X POST {json} {token} -d '{task}'"))["id"].take());
    let route = |id: &Value, end| format!("/tasks/{}/{end}", id.as_str().unwrap());
    assert_eq!(curl("/tasks?status=completed", token)["count"], 0);
    assert_eq!(curl("/health", "")["status"], "ok");
    assert_eq!(curl("/tasks/pending", token)["count"], 2);
    assert_eq!(
        curl(&route(&a, "approve"), &format!("-X POST {token}")),
        json!({"id": a, "status": "approved"})
    );
    let reject = format!(r#"-X POST {token} {json} -d '{{"reason": "Not ready"}}'"#);
    assert_eq!(curl(&route(&b, "reject"), &reject), json!({"id": b, "status": "rejected"}));
    assert_eq!(curl("/tasks?status=failed", token)["tasks"][0]["error"], "Not ready");
}

#[test]
#[ignore = "needs schemathesis"]
fn schemathesis_finds_that_the_server_matches_the_openapi_document() {
    let world = World::new();
    world.configure_api("authToken: the-token", &config(FIX));
    world.do_task(FIX, &[]).succeeds();
    world.create_card("0", &[]);
    let api = world.serve();
    let mut document = api.send("GET /openapi.json", &["Authorization: Bearer the-token"], "").ok();
    // Without these examples, few generated requests would name a task that exists.
    for (path, operations) in document["paths"].as_object_mut().unwrap() {
        let body = operations.pointer_mut("/post/requestBody/content/application~1json");
        if let Some(body) = body.filter(|it| {
            it["schema"]["properties"].get("id").is_some() && path.starts_with("/verbs")
        }) {
            body["examples"] =
                json!({"done": {"value": {"id": "t"}}, "card": {"value": {"id": "0"}}});
        }
    }
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth";
    let mut fuzzer = world.command(client_program("schemathesis"));
    fuzzer
        .current_dir(&world.home)
        .args(["run", &world.write_home_file("openapi.json", &document.to_string())]);
    fuzzer.args([
        "--url",
        &format!("http://{}", api.address),
        "-H",
        "Authorization: Bearer the-token",
    ]);
    fuzzer.args([
        "--checks",
        checks,
        "--exclude-path=/events",
        "--phases=examples,fuzzing",
        "--max-examples=10",
        "--seed=1",
    ]);
    fuzzer.args(["--suppress-health-check=all"]);
    Finished::of(&mut fuzzer).succeeds();
    world.run(&["verify"]).succeeds();
}

#[test]
fn a_blocked_merge_returns_an_error() {
    let world = World::new();
    world.do_task(FIX, &[]).succeeds();
    world.write("value", "mine\n");
    let api = world.serve();
    api.post("/verbs/merge", &json!({"ids": ["t"]})).fails(409, "t was not merged: ");
    world.git(&["checkout", "value"]);
    assert_eq!(api.post("/verbs/merge", &json!({"ids": ["t"]})).ok()["merge"]["state"], "merged");
}
