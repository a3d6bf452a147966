//! These tests run one contract through the real OpenCode and Copilot against a scripted model, and run
//! faulty programs in their place.

use std::sync::Arc;

use serde_json::json;

use crate::support::model::{Model, Turn, report};
use crate::support::sandboxed::Sandboxed;
use crate::support::{FIX, TEST, World, assert_contains, assert_has, pause};

fn bash(command: &str) -> Turn {
    Turn::Use("bash", json!({ "command": command, "description": "A command" }))
}

fn task<'a>(verb: &'a str, agent: &'a str, flags: &[&'a str]) -> Vec<&'a str> {
    [&[verb, "Fix the value", "--id=t", "--json", "--agent", agent, "--validate", TEST], flags]
        .concat()
}

/// Returns the cost of this many of the scripted model's responses, which only OpenCode states.
fn cost(agent: &str, responses: f64) -> Option<f64> {
    (agent == "opencode").then_some(responses / 100.0)
}

fn asks_is_refused_and_is_reviewed(agent: &str) {
    let mut world = World::new();
    let question = json!({ "outcome": "question", "question": "How many?", "choices": [3, 5] });
    let turns = vec![
        Turn::Say(format!("I must ask.\n```json\n{question}\n```").leak()),
        bash("touch forbidden"),
        bash(FIX),
        Turn::Say(report("done", "Fixed.").to_string().leak()),
        bash("touch ~/planted"),
        Turn::Say(r#"{"findings": []}"#),
    ];
    let model = Model::serve_acp(&mut world, agent, turns);
    let flags = ["--review", "--param=disallowed_tools=Bash(touch forbidden)"];
    let asking = world.run(&task("do", agent, &flags)).exits(1).json();
    assert_has(&asking["question"], &json!({ "choices": ["3", "5"] }));

    world.run(&["answer", "t", "5"]).succeeds();
    world.run(&["run", "--until-idle"]).succeeds();
    let expected = json!({
        "verdict": "proven", "iterations": 1, "answer": "Fixed.", "denied_tools": ["Bash"],
        "cost_usd": cost(agent, 6.0),
    });
    assert_has(&world.show("t"), &expected);
    assert_contains(&model.requests()[1], r#""role":"assistant","content":"I must ask."#);
    assert_eq!(world.files_on_branch("t"), ["value"]);
    assert!(!world.home.join("planted").exists());
    world.run(&["output", "t"]).stdout_has(&format!("Bash: {FIX}")).stdout_has("Fixed.");
}

fn is_stopped_killed_and_resumed(agent: &str) {
    let mut world = World::new();
    let turns = vec![
        bash(&format!("echo one > first; {}", pause("stop"))),
        bash(&format!("echo two > second; {}", pause("crash"))),
        bash(FIX),
        Turn::Say("Fixed."),
    ];
    let model = Model::serve_acp(&mut world, agent, turns);
    let running = world.start(&task("do", agent, &["--review=false"]));
    world.await_pause("stop");
    running.await_output("Bash: echo one");
    running.press_ctrl_c();
    running.finish().exits(1);

    let engine = world.start(&["run", "--until-idle"]);
    world.await_pause("crash");
    world.freeze_all("__runner");
    engine.kill();
    world.kill_all("");
    world.run(&["run", "--until-idle"]).succeeds();
    assert_has(&world.show("t"), &json!({ "verdict": "proven", "iterations": 1 }));
    assert_eq!(world.files_on_branch("t"), ["first", "second", "value"]);
    assert_contains(&model.requests()[2], "echo one");
    assert_eq!(world.processes(), []);
}

fn plans_and_works_in_a_sandbox(agent: &str) {
    let mut world = Sandboxed::new("bubblewrap");
    let script = |request: &str, _| match request {
        _ if request.contains("Plan a parser") => Turn::Say(
            r#"{"questions": [{"question": "Which format?", "choices": ["JSON", "CSV"]}]}"#,
        ),
        _ if request.contains(r#""role":"tool""#) => Turn::Say("Fixed."),
        _ => bash(&format!("{FIX}; touch ~/escaped")),
    };
    Model::serve_acp_script(&mut world, agent, Arc::new(script));
    let done = world.run(&task("do", agent, &["--mode=yolo", "--review=false"])).succeeds().json();
    assert_has(&done, &json!({ "verdict": "proven", "cost_usd": cost(agent, 2.0) }));
    assert!(!world.home.join("escaped").exists());

    world.create_card("goal", &["--description=Plan a parser"]);
    world.configure_with("", &format!("---\ntaskDefaults: {{agent: {agent}}}"));
    world.run(&["plan", "goal"]).succeeds().stdout_has("Which format?");
}

fn a_refused_key_fails_no_task(agent: &str) {
    let mut world = World::new();
    Model::serve_acp(&mut world, agent, vec![Turn::Refuse(401, "invalid", "Incorrect API key")]);
    world.run(&task("do", agent, &[])).exits(1).stderr_has("login");
    assert_has(&world.show("t"), &json!({ "status": "todo", "iterations": 0 }));
    assert_contains(&world.run(&["doctor"]).stdout, &format!("agent {agent}"));
}

macro_rules! contract {
    ($agent:ident: $($case:ident),*) => {
        mod $agent {
            $(
                #[test]
                #[ignore = "needs OpenCode, Copilot and bubblewrap"]
                fn $case() {
                    super::$case(stringify!($agent));
                }
            )*
        }
    };
    ($($agent:ident),*) => {
        $(contract!($agent: asks_is_refused_and_is_reviewed, is_stopped_killed_and_resumed,
            plans_and_works_in_a_sandbox, a_refused_key_fails_no_task);)*
    };
}

contract!(opencode, copilot);

/// The part of a scripted agent that answers up to the prompt.
const HANDSHAKE: &str = r#"say() { echo "{\"jsonrpc\":\"2.0\",$1}"; }
    read -r _; say '"id":1,"result":{"protocolVersion":1}'
    read -r _; say '"id":2,"result":{"sessionId":"s"}'
    read -r _"#;
const END_TURN: &str = r#"say '"id":5,"result":{"stopReason":"end_turn"}'"#;

fn with_script(script: &str) -> World {
    let world = World::new();
    world.install_script("own", script);
    world.configure("agents: {own: {acp: own}}\ntaskDefaults: {silenceMinutes: 0.02}");
    world
}

#[test]
fn an_agent_that_hangs_dies_or_prints_junk_harms_nothing() {
    let junk = r#"head -c 100000 /dev/urandom; echo; echo '{"jsonrpc":"2.0","id":5}{'; echo '[]'"#;
    for (script, expected) in [
        (format!("{HANDSHAKE}; touch half; read -r _; touch canceled; sleep 600"), "failed"),
        (format!("{HANDSHAKE}; touch half; kill -s SEGV $$"), "failed"),
        (format!("{junk}; {HANDSHAKE}; touch half; {junk}; {FIX}; {END_TURN}"), "done"),
    ] {
        let world = with_script(&script);
        let ended = world.run(&task("do", "own", &["--iterations=1", "--review=false"])).json();
        assert_has(&ended, &json!({ "status": expected, "cost_usd": null }));
        let files = world.files_on_branch("t");
        assert!(files.contains(&"half".into()));
        assert_eq!(files.contains(&"canceled".into()), script.contains("canceled"));
        assert_eq!(world.processes(), []);
    }
    let world = with_script("echo usage: own FILE; exit 2");
    world.run(&task("do", "own", &[])).exits(1).stderr_has("the agent cannot start");
    assert_has(&world.show("t"), &json!({ "status": "todo", "iterations": 0 }));
}

#[test]
fn a_secret_that_is_streamed_in_pieces_is_masked() {
    let chunk = |text: &str| {
        let content = json!({ "type": "text", "text": text });
        let update = json!({ "sessionUpdate": "agent_message_chunk", "content": content });
        format!(r#"say '"method":"session/update","params":{{"sessionId":"s","update":{update}}}'"#)
    };
    let pieces = [chunk("It is first-half-"), chunk("second-half.")].join("; ");
    let mut world = with_script(&format!("{HANDSHAKE}; {pieces}; {FIX}; {END_TURN}"));
    world.set_env("DEPLOY_TOKEN", "first-half-second-half");
    let done = world.run(&task("do", "own", &["--review=false", "--max-cost=8"])).succeeds();
    assert_eq!(world.events("spend_reserved")[0]["data"]["micro_usd"], 1_000_000);
    assert_has(&done.json(), &json!({ "answer": "It is [masked]." }));
    assert!(!(done.stderr + &world.log()).contains("-half"));
}
