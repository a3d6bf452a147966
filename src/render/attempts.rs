//! This module renders the table that compares a task's attempts.

use super::style;
use crate::domain::text::one_line;
use crate::verbs::views::attempts::AttemptView;

pub const HEADINGS: [&str; 8] =
    ["Attempt", "Agent", "Result", "Others' tests", "Unchecked", "Findings", "Diff", "Cost"];
const NAMED_TESTS: usize = 3;
const QUESTION_CHARS: usize = 100;

/// Returns an attempt's cell under each of `HEADINGS`.
pub fn cells(attempt: &AttemptView) -> [String; 8] {
    let number = format!("{}{}", attempt.number, if attempt.chosen { ", chosen" } else { "" });
    let Some(it) = &attempt.result else {
        let mut cells = <[String; 8]>::default();
        (cells[0], cells[2]) = (number, "not compared yet".into());
        return cells;
    };
    let (named, others) = it.failed_tests.split_at(it.failed_tests.len().min(NAMED_TESTS));
    let more = (!others.is_empty()).then(|| format!(" and {} more", others.len()));
    let survived = format!("survives {} of {}", it.survived, it.faced);
    [
        number,
        it.model.as_ref().map_or(it.agent.clone(), |model| format!("{}, {model}", it.agent)),
        match (&it.question, it.verdict) {
            (Some(question), _) => format!("asked: {}", one_line(question, QUESTION_CHARS)),
            (None, verdict) => verdict.map_or(it.status.describe(), |it| it.to_string()),
        },
        match named {
            _ if it.faced == 0 => "none could run".into(),
            [] => survived,
            _ => format!("{survived}; fails {}{}", named.join(", "), more.unwrap_or_default()),
        },
        it.unchecked.to_string(),
        it.findings.to_string(),
        it.diff.to_string(),
        it.cost_usd.map_or("unknown".into(), style::dollars),
    ]
}

/// Returns one line for each attempt, which has its id.
pub fn lines(attempts: &[AttemptView]) -> String {
    let line = |attempt: &AttemptView| {
        let [number, _, result, ..] = cells(attempt);
        format!("{number}: {} ({result})", attempt.id)
    };
    attempts.iter().map(line).collect::<Vec<_>>().join("\n")
}
