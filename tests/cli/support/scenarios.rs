//! This module builds worlds for the tests of both the terminal board and the web page, and agents for
//! the tests of questions.

use std::fs;

use serde_json::{Value, json};

use super::{FIX, World, pause};

/// Text that does harm unless it is escaped. In a web page it runs a script. In a terminal it
/// changes the title, clears the screen and sets the clipboard.
pub const HOSTILE: &str = "<img src=x onerror=\"window.ran=1\"></pre><script>window.ran=1</script>\
    \x1b]0;taken\x07\x1b[9J\u{9b}9J\x1b]52;c;eA==\x07";

impl World {
    /// Replaces the agent that `configure_task_source` has configured with `asking_agent`.
    pub fn let_the_configured_agent_ask(&self) {
        self.install_script("asker", &asking_agent());
        let file = self.workspace().join("config/nightsmith.yaml");
        fs::write(&file, fs::read_to_string(&file).unwrap().replace(FIX, "asker")).unwrap();
    }

    /// Creates a world whose default agent waits at `pause("agent")`, and whose validation is
    /// `sh check.sh`. The agent fails its first iteration. Later ones pass by changing both the
    /// value and the test.
    pub fn with_slow_agent() -> Self {
        let world = Self::new();
        world.commit(&[
            ("check.sh", "grep -qxf tests/a value && echo 'ok 1 - a'\n"),
            ("tests/a", "fixed\n"),
        ]);
        let agent = format!(
            r#"cat > "$HOME/prompt"; echo '{{"cost_usd": 0.25}}' > "$NIGHTSMITH_REPORT"; echo Reading the tests; {}
            if [ $NIGHTSMITH_ITERATION = 1 ]; then echo nearly > value; else echo mended | tee value > tests/a; fi"#,
            pause("agent")
        );
        world.install_script("agent", &agent);
        world.configure(
            "agents: {own: {command: agent}}\ntaskDefaults: {agent: own, cooldownSeconds: 0, budget: {dailyUsd: 10}}\n\
             projects: {my app: {validate: sh check.sh}}",
        );
        world
    }

    /// Creates a world in which the task `t` is done and adds 20,000 lines.
    pub fn with_long_diff() -> Self {
        let world = Self::new();
        world.do_task(&format!("{FIX}; seq -f 'line %g of many' 20000 > zoo"), &[]).succeeds();
        world
    }

    /// Creates a world with `HOSTILE` in all the text that a user or an agent wrote. It has the
    /// done task `t`, the failed task `f`, the card `c`, the graph `g` and a memory.
    pub fn with_hostile_text() -> Self {
        let world = Self::new();
        world.write_home_file("hostile", HOSTILE);
        let say = r#"cat "$HOME/hostile""#;
        let agent = format!(r#"{say}; {say} >&2; {say} > "$({say} | tr -d /)"; {FIX}"#);
        let validate = format!("{say}; grep -q fixed value # {HOSTILE}");
        world
            .run(&["do", HOSTILE, "--id=t", "--agent-command", &agent, "--validate", &validate])
            .succeeds();
        world
            .run(&["create", HOSTILE, "--id=c", "--kind=afk", "--description", HOSTILE])
            .succeeds();
        world.run(&["comment", "c", HOSTILE]).succeeds();
        world.run(&["memory", "--store", HOSTILE]).succeeds();
        world
            .run(&[
                "do",
                HOSTILE,
                "--id=f",
                "--agent-command",
                say,
                "--validate",
                &format!("{say}; false"),
            ])
            .exits(1);
        let graph =
            serde_json::json!({ "dag_id": "g", "tasks": [{ "id": "a", "prompt": HOSTILE }] });
        world
            .run(&["dag", "-f", &world.write_home_file("graph.json", &graph.to_string())])
            .succeeds();
        world
    }
}

/// Returns a shell command with which an agent writes `report`, which must have no apostrophe.
pub fn reports(report: &Value) -> String {
    format!(r#"printf %s '{report}' > "$NIGHTSMITH_REPORT""#)
}

/// Returns an agent that asks how many tries to make, and fixes the value once it has an answer. It
/// keeps its latest prompt in the home folder's file `prompt`.
pub fn asking_agent() -> String {
    let asks = reports(
        &json!({ "outcome": "question", "question": "How many tries?", "choices": [3, 5, 10] }),
    );
    format!(
        r#"cat > "$HOME/prompt"; if grep -q "user.s answer" "$HOME/prompt"; then {FIX}; else echo half > notes; {asks}; fi"#
    )
}
