//! This module renders a receipt, as text for a terminal or as Markdown for a pull request.

use Fragment::{Trusted, Untrusted};

use super::attempts;
use super::card;
use super::style::{self, Page, Tone};
use crate::domain::proof::Proof;
use crate::domain::task::Verdict;
use crate::domain::text::{pluralize, printable};
use crate::verbs::review::check::CheckView;
use crate::verbs::review::receipt::{
    ProjectCheckView, Receipt, Recheck, ReviewView, ValidationView,
};

/// A `Fragment` is a piece of a value in a receipt.
enum Fragment {
    /// Text that Nightsmith wrote.
    Trusted(String),
    /// Text from a user, an agent or a repository, which Markdown must not interpret as markup.
    Untrusted(String),
}

const LISTED_ITEMS: usize = 10;

type ReceiptRow = (&'static str, Vec<Fragment>);

/// Writes the receipt as plain text.
pub fn text(page: &mut Page, receipt: &Receipt) {
    page.line([Tone::Strong.of(receipt.id.as_str()), "  ".into(), (&receipt.title).into()]);
    card::table(page, "  ", facts(receipt));
    if !receipt.attempts.is_empty() {
        page.plain("");
        let rows = receipt.attempts.iter().map(|it| attempts::cells(it).map(Into::into).into());
        super::table(page, &attempts::HEADINGS, rows);
    }
    if !receipt.caveats.is_empty() {
        page.plain("");
        receipt.caveats.iter().for_each(|caveat| page.line([Tone::Caution.of(caveat)]));
    }
    if shows_judge_patch(receipt) {
        page.plain("\nIts changes to the tests and to how they are run:\n");
        super::output::patch(page, &receipt.judge.patch);
    }
}

/// Returns the label and the plain text of each row of the receipt.
pub fn facts(receipt: &Receipt) -> Vec<(&'static str, String)> {
    plain_rows(rows(receipt))
}

fn plain_rows(rows: Vec<ReceiptRow>) -> Vec<(&'static str, String)> {
    let joined = |fragments: Vec<Fragment>| {
        fragments.into_iter().map(|(Trusted(text) | Untrusted(text))| text).collect()
    };
    rows.into_iter().map(|(name, fragments)| (name, joined(fragments))).collect()
}

/// Writes the receipt as a Markdown table.
pub fn markdown(page: &mut Page, receipt: &Receipt) {
    page.plain(format!(
        "### Receipt for {}: {}\n",
        code(receipt.id.as_str()),
        code(&receipt.title)
    ));
    receipt.caveats.iter().for_each(|caveat| page.plain(format!("> **{caveat}**\n")));
    markdown_table(page, rows(receipt));
    if !receipt.attempts.is_empty() {
        let rule = "|---".repeat(attempts::HEADINGS.len());
        page.plain(format!("\n| {} |\n{rule}|", attempts::HEADINGS.join(" | ")));
        for cells in receipt.attempts.iter().map(attempts::cells) {
            page.plain(format!(
                "| {} |",
                cells.map(|it| code(&it).replace('|', "\\|")).join(" | ")
            ));
        }
    }
    if shows_judge_patch(receipt) {
        let patch = code_block("diff", &receipt.judge.patch);
        page.plain(format!("\nIts changes to the tests and to how they are run:\n\n{patch}"));
    }
}

fn markdown_table(page: &mut Page, rows: Vec<ReceiptRow>) {
    page.plain("| | |\n|---|---|");
    for (name, fragments) in rows {
        let cell = fragments.into_iter().map(|fragments| match fragments {
            Trusted(text) => text.replace('\n', "<br>"),
            Untrusted(text) => {
                text.lines().map(code).collect::<Vec<_>>().join("<br>").replace('|', "\\|")
            }
        });
        page.plain(format!("| {name} | {} |", cell.collect::<String>()));
    }
}

/// Returns true if the receipt shows the patch to the judge, which it does if the gate objected or
/// was waived. Changes that the work passes without are only listed by file name.
fn shows_judge_patch(receipt: &Receipt) -> bool {
    let gate_objected = receipt.reason.is_some() || receipt.waiver.is_some();
    gate_objected && !receipt.judge.patch.is_empty()
}

/// Returns `text` as a fenced code block, inside which nothing is read as markup or a mention.
pub fn code_block(language: &str, text: &str) -> String {
    let fence = fence(text, 3);
    format!("{fence}{language}\n{text}\n{fence}")
}

/// Returns `text` as inline code on one line.
fn code(text: &str) -> String {
    let text = printable(text).replace('\n', " ");
    let (fence, space) = (fence(&text, 1), if text.contains('`') { " " } else { "" });
    if text.trim().is_empty() { text } else { format!("{fence}{space}{text}{space}{fence}") }
}

/// Returns at least `least` backticks, and more than any run of backticks in `text`.
fn fence(text: &str, least: usize) -> String {
    let longest = printable(text).split(|c| c != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(least.max(longest + 1))
}

fn rows(receipt: &Receipt) -> Vec<ReceiptRow> {
    let verdict = receipt
        .verdict
        .map_or_else(|| format!("none: the task is {}", receipt.status.describe()), card::verdict);
    let confirmed = receipt.confirmations.last().map(|last| {
        format!(
            "run {}, ending with {}",
            pluralize(receipt.confirmations.len(), "more time"),
            validation(last)
        )
    });
    let start = [
        ("verdict", trusted(Some(verdict))),
        ("reason", untrusted(receipt.reason.as_deref())),
        ("evidence", trusted(receipt.evidence.clone())),
    ];
    let rows = [
        ("assumed", list(&receipt.assumptions)),
        ("base", untrusted(receipt.base.as_ref().map(|it| &*it.0))),
        ("commit", untrusted(receipt.commit.as_ref().map(|it| &*it.0))),
        ("branch", untrusted(receipt.branch.as_deref())),
        ("diff", trusted(receipt.diff.map(|diff| diff.to_string()))),
        ("command", untrusted(receipt.command.as_deref())),
        ("sandbox", untrusted(receipt.sandbox.as_deref())),
        ("before", trusted(receipt.before.as_ref().map(validation))),
        ("after", trusted(receipt.after.as_ref().map(validation))),
        ("judge", judge(receipt)),
        ("checks", list(&receipt.checks.iter().map(project_check).collect::<Vec<_>>())),
        ("confirmed", trusted(confirmed)),
        (
            "holdout",
            trusted(
                receipt
                    .holdout_passed
                    .map(|passed| if passed { "passed" } else { "failed" }.into()),
            ),
        ),
        ("review", review(receipt.review.as_ref())),
        ("waiver", waiver(receipt)),
        (
            "cost",
            trusted(Some(format!(
                "{}, in {}",
                receipt.spend,
                pluralize(receipt.iterations, "iteration")
            ))),
        ),
        (
            "log",
            vec![
                Trusted(format!("line {}, hash ", receipt.log.seq)),
                Untrusted(receipt.log.hash.clone()),
            ],
        ),
        ("check", receipt.check.as_ref().map(recheck).unwrap_or_default()),
    ];
    let rows = start.into_iter().chain(receipt.proof.iter().flat_map(proof_rows)).chain(rows);
    rows.filter(|(_, fragments)| !fragments.is_empty()).collect()
}

/// Writes the result of `check`, as plain text or as a Markdown table.
pub fn check(page: &mut Page, check: &CheckView) {
    let is_held = check.verdict.is_some() && !check.may_ship_unattended;
    let verdict = check.verdict.map_or("none: a check objects to the work".into(), card::verdict);
    let start = [
        ("verdict", trusted(Some(verdict))),
        ("reason", untrusted(check.reason.as_deref())),
        ("evidence", trusted(check.evidence.clone())),
        ("held", trusted(is_held.then(|| "this work would not be merged unattended".into()))),
    ];
    let end = [
        ("base", untrusted(Some(&check.base.0))),
        ("diff", trusted(Some(check.diff.to_string()))),
        ("command", untrusted(Some(&check.command))),
        ("before", trusted(check.before.as_ref().map(validation))),
        ("after", trusted(check.after.as_ref().map(validation))),
        ("review", review(check.review.as_ref())),
    ];
    let rows = start.into_iter().chain(check.proof.iter().flat_map(proof_rows)).chain(end);
    let rows = rows.filter(|(_, fragments)| !fragments.is_empty()).collect();
    if check.is_markdown {
        markdown_table(page, rows);
    } else {
        card::table(page, "", plain_rows(rows));
    }
}

fn project_check(check: &ProjectCheckView) -> String {
    let result = match (check.passed, check.failed_on_base) {
        (true, _) => "passes",
        (false, true) => "fails, as on the base",
        (false, false) => "fails",
    };
    format!("{}: {result}", check.command)
}

fn proof_rows(proof: &Proof) -> [ReceiptRow; 5] {
    [
        ("tests", list(&proof.tests)),
        ("checked", list(&proof.checked)),
        ("unchecked", list(&proof.unchecked)),
        ("untried", list(&proof.untried)),
        ("not parsed", list(&proof.unparsed)),
    ]
}

fn trusted(text: Option<String>) -> Vec<Fragment> {
    Vec::from_iter(text.map(Trusted))
}

fn untrusted(text: Option<&str>) -> Vec<Fragment> {
    Vec::from_iter(text.map(|text| Untrusted(text.into())))
}

/// Returns the first few items, one on each line, and the number of the others.
fn list(items: &[String]) -> Vec<Fragment> {
    let (shown, others) = items.split_at(items.len().min(LISTED_ITEMS));
    let more = (!others.is_empty()).then(|| Trusted(format!("\nand {} more", others.len())));
    (!shown.is_empty()).then(|| Untrusted(shown.join("\n"))).into_iter().chain(more).collect()
}

fn validation(run: &ValidationView) -> String {
    let ending =
        run.exit_code.map_or_else(|| format!("it {}", run.ending), |code| format!("exit {code}"));
    match &run.tests {
        Some(tests) => format!("{ending}; {tests} ({})", tests.runners.join(", ")),
        None => format!("{ending}; no tests could be counted"),
    }
}

fn judge(receipt: &Receipt) -> Vec<Fragment> {
    let judge = &receipt.judge;
    if judge.changes.is_empty() {
        let was_checked = receipt.base.is_some()
            && receipt.after.as_ref().is_some_and(|it| {
                it.ending.is_success() || receipt.verdict == Some(Verdict::Passed)
            });
        return Vec::from_iter(was_checked.then(|| Trusted("unchanged".into())));
    }
    let files: Vec<_> =
        judge.changes.iter().map(|change| format!("{} {}", change.how, change.path)).collect();
    let pinned = judge
        .pinned
        .as_ref()
        .map(|run| Trusted(format!("\nwith the judge as it was on the base: {}", validation(run))));
    [Untrusted(files.join("\n"))].into_iter().chain(pinned).collect()
}

fn review(review: Option<&ReviewView>) -> Vec<Fragment> {
    let Some(review) = review else { return Vec::new() };
    let Some(findings) = &review.findings else { return vec![Trusted("no usable answer".into())] };
    let each = findings
        .iter()
        .flat_map(|it| [Trusted(format!("\n{}: ", it.severity)), Untrusted(it.to_string())]);
    let cost = review.cost_usd.map(|usd| format!(", for {}", style::dollars(usd)));
    let result = if review.passed { "passed" } else { "failed" };
    [Trusted(result.to_owned() + &cost.unwrap_or_default())].into_iter().chain(each).collect()
}

fn waiver(receipt: &Receipt) -> Vec<Fragment> {
    let Some(waiver) = &receipt.waiver else { return Vec::new() };
    let objection = waiver
        .objection
        .iter()
        .flat_map(|it| [Trusted("\nthe gate had said: ".into()), Untrusted(it.clone())]);
    [Untrusted(waiver.by.clone()), Trusted(": ".into()), Untrusted(waiver.reason.clone())]
        .into_iter()
        .chain(objection)
        .collect()
}

fn recheck(check: &Recheck) -> Vec<Fragment> {
    let lead = if check.holds { ", with this remark: " } else { ": " };
    let mut fragments = vec![Trusted(
        if check.holds { "the receipt holds" } else { "the receipt does not hold" }.into(),
    )];
    fragments.extend(
        check.reason.iter().flat_map(|reason| [Trusted(lead.into()), Untrusted(reason.clone())]),
    );
    for (name, run) in [("before", &check.before), ("after", &check.after)] {
        fragments.extend(run.as_ref().map(|run| Trusted(format!("\n{name}: {}", validation(run)))));
    }
    fragments
}
