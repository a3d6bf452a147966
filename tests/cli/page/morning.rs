//! These tests do a whole morning's review in the browser, with the scenarios of `morning.mjs`.

use serde_json::json;

use super::browse;
use crate::support::scenarios::reports;
use crate::support::{World, assert_contains, pause};

const PRICING: &str = r#""""Prices are whole cents, so that sums are exact."""

from shop import tax

CURRENCY = "EUR"


def subtotal(items):
    return sum(price * count for price, count in items)


def total(items):
    cents = subtotal(items)
    return cents + tax.on(cents)
"#;
const DISCOUNTS: &str = r#"

CODES = {"WELCOME": 10, "STAFF": 50}


def discounted(cents, code):
    # The shop keeps any fraction of a cent.
    percent = CODES[code] if code else 0
    return cents - cents * percent // 100


def describe(code):
    return f"{CODES.get(code)}% off"
"#;
const TESTS: &str = "import unittest

from shop import pricing


class Pricing(unittest.TestCase):
    def test_tax_is_added(self):
        self.assertEqual(pricing.total([(500, 2)]), 1200)
";
const MORE_TESTS: &str = r#"        self.assertEqual(pricing.total([]), 0)

    def test_a_code_takes_its_share(self):
        self.assertEqual(pricing.total([(500, 2)], "WELCOME"), 1080)
"#;

/// Installs an agent that asks a question, changes 49 files once it has the answer, and then follows
/// two comments.
fn install_agent(world: &World) {
    let pricing = PRICING.replace("def total(items)", "def total(items, code=None)");
    let pricing = pricing.replace("= subtotal(items)", "= discounted(subtotal(items), code)");
    world.write_home_file("pricing.py", &(pricing + DISCOUNTS));
    world.write_home_file("tests.py", &[TESTS, MORE_TESTS].concat());
    let finding = json!({
        "severity": "minor", "place": "shop/pricing.py:22",
        "problem": "An unknown code raises `KeyError`, which the customer would see as a 500.",
    });
    let done = |summary: &str| {
        reports(&json!({
            "outcome": "done", "summary": summary, "cost_usd": 0.42,
            "assumptions": ["Codes are case-sensitive.", "The discount comes off before tax."],
            "changed_tests": "An empty cart is covered now.", "untested": "describe only formats a label.",
        }))
    };
    let question = json!({ "outcome": "question", "question": "How large may a discount be?", "choices": [25, 50, 100], "cost_usd": 0.06 });
    let script = format!(
        r#"prompt=$(cat)
        case $NIGHTSMITH_ROLE:$prompt in
        review:*) echo '{{"findings": [{finding}]}}'; echo '{{"cost_usd": 0.1}}' > "$NIGHTSMITH_REPORT";;
        *"Ignore an unknown code"*) echo "$prompt" > "$HOME/prompt"
            sed -i 's/CODES.code. if code else 0/CODES.get(code, 0)/; s/% off/ percent off/' shop/pricing.py; {};;
        *"How large"*) {}; cp "$HOME/pricing.py" shop; cp "$HOME/tests.py" tests/test_pricing.py
            sed -i 's/"cart"/"cart", "code"/' shop/pages/*.py; seq 3000 > shop/pages/yarn.lock; {};;
        *) {};;
        esac"#,
        done("Unknown codes are ignored now, and the label says *percent*."),
        pause("work"),
        done(
            "`total` takes an optional discount code, which **never stacks** with another.\n\n- Each page passes the code on.\n- The codes are in `CODES`."
        ),
        reports(&question),
    );
    world.install_script("agent", &script);
}

fn review(scenario: &str) {
    let world = World::new();
    world.link_program("python3");
    for number in 1..=46 {
        world.write(&format!("shop/pages/page_{number:02}.py"), "FIELDS = [\"user\", \"cart\"]\n");
    }
    world.commit(&[
        ("shop/pricing.py", PRICING),
        ("shop/tax.py", "def on(cents):\n    return cents // 5\n"),
        ("tests/__init__.py", ""),
        ("tests/test_pricing.py", TESTS),
        (".gitignore", "__pycache__\n"),
    ]);
    install_agent(&world);
    world.configure("agents: {own: {command: agent}}\ntaskDefaults: {cooldownSeconds: 0, budget: {dailyUsd: 20, reserveUsd: 1}}");
    let free = reports(&json!({ "cost_usd": 0.18 }));
    for (id, title, work) in [
        (
            "readme",
            "Document the tax rules",
            "echo 'Tax is 20%.' > README.md; echo Added a section on tax.",
        ),
        ("upgrade", "Round tax to the nearest cent", "echo 'import money' > shop/tax.py"),
    ] {
        let agent = format!("--agent-command={work}; {free}");
        world.run(&[
            "do",
            title,
            "--id",
            id,
            &agent,
            "--iterations=1",
            "--validate=python3 -m unittest",
        ]);
    }
    let task = [
        "do",
        "Add discount codes",
        "--id=t",
        "--agent=own",
        "--review",
        "--validate=python3 -m unittest",
    ];
    world.run(&task).exits(1);

    let _engine = world.start(&["run"]);
    browse(&world, "morning", scenario);
    assert_eq!(world.show("t")["questions"][0]["answer"], "50");
    let prompt = world.read_home_file("prompt");
    assert_contains(
        &prompt,
        "shop/pricing.py:22\n> percent = CODES[code] if code else 0\nIgnore an",
    );
    assert_contains(&prompt, "shop/pricing.py:27\n");
    assert_contains(&prompt, "Say <b>percent</b> here.");
    assert_contains(&world.git(&["show", "main:shop/pricing.py"]), "percent off");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn a_morning_is_reviewed_on_a_desktop() {
    review("desktop");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn a_morning_is_reviewed_on_a_phone() {
    review("phone");
}
