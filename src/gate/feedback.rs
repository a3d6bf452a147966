//! This module describes a failed command: at length for the agent, and in one line for a person.

use crate::domain::census::Census;
use crate::domain::limits;
use crate::domain::run::Output;
use crate::domain::text::{bullet_list, head_and_tail, headline, printable, truncate_bytes};
use crate::languages::excerpt;

const COMMAND_CHARS: usize = 80;
const LAST_LINE_CHARS: usize = 200;

/// The size up to which an output is simply quoted, and of each stream's end after an excerpt.
const SHORT_OUTPUT_BYTES: usize = 2048;

/// Returns the agent's feedback on a failed command. For a long output it leads with the failures'
/// messages. If it finds none, it quotes more of both streams' head and tail, because the first error
/// is usually at one end and the summary at the other.
pub fn feedback(label: &str, command: &str, output: &Output<String>) -> String {
    let printed = printable(&output.streams().join("\n"));
    let failures =
        if printed.len() > SHORT_OUTPUT_BYTES { excerpt::failures(&printed) } else { Vec::new() };
    let mut parts = vec![format!("The {label} command `{command}` {}.", output.ending)];
    let failures = truncate_bytes(&failures.join("\n\n"), limits::FEEDBACK_BYTES);
    let quoted_bytes =
        if failures.is_empty() { limits::FEEDBACK_BYTES } else { SHORT_OUTPUT_BYTES };
    parts.extend((!failures.is_empty()).then(|| format!("What failed:\n{failures}")));
    for (name, text) in [("stdout", &output.stdout), ("stderr", &output.stderr)] {
        let text = head_and_tail(printable(text).trim_end(), quoted_bytes);
        parts.extend((!text.is_empty()).then(|| format!("{name}:\n{text}")));
    }
    parts.join("\n\n")
}

/// Returns a one-line reason for a failed command, which quotes the line that best says why.
pub fn reason(label: &str, command: &str, output: &Output<String>) -> String {
    let reason = format!("{label} `{}` {}", headline(command, COMMAND_CHARS), output.ending);
    let cause = excerpt::cause(&printable(&output.streams().join("\n")));
    cause.map_or(reason.clone(), |line| format!("{reason}: {}", headline(&line, LAST_LINE_CHARS)))
}

/// Returns a one-line reason that names the failing tests, if their names are known.
pub fn reason_with_tests(
    command: &str,
    output: &Output<String>,
    census: &Census,
) -> Option<String> {
    let names = headline(&census.failures().collect::<Vec<_>>().join(", "), LAST_LINE_CHARS);
    let command = headline(command, COMMAND_CHARS);
    (!names.is_empty())
        .then(|| format!("validation `{command}` {}; failing: {names}", output.ending))
}

/// Returns one paragraph for the new failures, and one for those that the base had too.
pub fn failure_lists(
    now: &Census,
    before: &Census,
    may_fail: bool,
) -> impl Iterator<Item = String> {
    let (old, new) = now.partition_failures(before);
    let earlier = if may_fail {
        "Failing before the work too, and allowed to"
    } else {
        "Failing before the work too"
    };
    let lists =
        [("New failures", new), (earlier, old)].into_iter().filter(|(_, names)| !names.is_empty());
    lists.map(move |(heading, names)| format!("{heading}:\n{}", bullet_list(names)))
}
