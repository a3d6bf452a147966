//! This module interprets the output of a failed command, and detects a claim of success in an
//! agent's final message.

use std::collections::BTreeSet;

use crate::domain::run::Output;
use crate::domain::task::FailureClass;
use crate::domain::text::printable;

/// The phrases that indicate each class of failure, separated by `|`. They are the ones that
/// TaskSmith uses. The first class with a phrase in the output wins.
const SIGNS: [(FailureClass, &str); 2] = [
    (
        FailureClass::Infra,
        "no binary for|command not found|no such file or directory|permission denied|env variable|\
         chromium_bin|chrome_bin|enoent|too many arguments|source: not found|nvm: not found|\
         node: not found|npm: not found",
    ),
    (
        FailureClass::Build,
        "error ts|error ng|compilation failed|build failed|failed to compile|could not compile|\
         cannot find module|module not found|syntax error|syntaxerror|type error|typeerror:",
    ),
];
/// The words that mark a line as one that distinguishes one failure from another.
const DISTINGUISHING_WORDS: [&str; 7] =
    ["error", "fail", "not ok", "assert", "expect", "panic", "receiv"];
/// The starts of progress lines, which depend on what was built before and not on the failure.
const PROGRESS_PREFIXES: [&str; 5] =
    ["compiling ", "finished ", "download", "updating ", "blocking "];
/// The number of lines at each end of a stream that always count towards a fingerprint.
const END_LINES: usize = 3;

/// Returns the class of a failure, or `None` if nothing shows that the tests were kept from
/// running.
pub fn classify(output: &Output<String>) -> Option<FailureClass> {
    let text = output.streams().join("\n").to_lowercase();
    let shows = |signs: &str| signs.split('|').any(|sign| text.contains(sign));
    SIGNS.into_iter().find(|(_, signs)| shows(signs)).map(|(class, _)| class)
}

/// Returns the line of an installer's output which says that the network or its registry is down, if
/// there is one.
pub fn outage_line(output: &Output<String>) -> Option<&str> {
    output.streams().into_iter().flat_map(str::lines).find(|line| is_offline(line))
}

/// Returns true if one of Nightsmith's own error messages says that a server is unreachable.
pub fn is_server_unreachable(message: &str) -> bool {
    const SIGNS: [&str; 5] = [
        "connect to the Docker daemon",
        "connect to Podman",
        "Connection refused",
        "No route to host",
        "gave no answer in",
    ];
    SIGNS.iter().any(|sign| message.contains(sign)) || is_offline(message)
}

fn is_offline(text: &str) -> bool {
    const SIGNS: [&str; 18] = [
        "Failed to establish a new connection",
        "failed to lookup address information",
        "nodename nor servname provided",
        ": no such host",
        "Read timed out",
        "All attempts to connect to",
        "504 Gateway Time",
        "ENOTFOUND",
        "EAI_AGAIN",
        "ECONNREFUSED",
        "ECONNRESET",
        "ETIMEDOUT",
        "ENETUNREACH",
        "Temporary failure in name resolution",
        "Could not resolve host",
        "Network is unreachable",
        "502 Bad Gateway",
        "503 Service Unavailable",
    ];
    SIGNS.iter().any(|sign| text.contains(sign))
}

/// Returns a hash that is equal for outputs which differ only in times, process ids, addresses and
/// line order. Returns `None` if there is no output.
///
/// Hashing only the first lines would not work, because most test runners start with the same
/// banner whatever fails.
pub fn fingerprint(streams: &[&str]) -> Option<String> {
    let mut kept = BTreeSet::new();
    for stream in streams.iter().map(|stream| printable(stream).to_lowercase()) {
        let is_relevant = |line: &&str| {
            !line.is_empty() && !PROGRESS_PREFIXES.iter().any(|it| line.starts_with(it))
        };
        let lines = stream.lines().map(str::trim).filter(is_relevant);
        let ends = lines.clone().take(END_LINES).chain(lines.clone().rev().take(END_LINES));
        let distinguishing =
            lines.filter(|line| DISTINGUISHING_WORDS.iter().any(|word| line.contains(word)));
        kept.extend(ends.chain(distinguishing).map(without_varying_words));
    }
    let hash = blake3::hash(kept.iter().cloned().collect::<Vec<_>>().join("\n").as_bytes());
    (!kept.is_empty()).then(|| hash.to_hex()[..16].into())
}

fn without_varying_words(line: &str) -> String {
    let is_in_word = |c: char| c.is_alphanumeric() || ".:".contains(c);
    let words = line.split(|c| !is_in_word(c)).filter(|word| !word.is_empty());
    let words: Vec<_> = words.map(|word| word.trim_matches(['.', ':'])).collect();
    let word = |at: Option<usize>| at.and_then(|at| words.get(at)).copied().unwrap_or_default();
    let is_stable = |at: &usize| !varies(word(at.checked_sub(1)), words[*at], word(Some(at + 1)));
    (0..words.len()).filter(is_stable).map(|at| words[at]).collect::<Vec<_>>().join(" ")
}

/// Returns true if `word` is likely to differ between two runs with the same failure. Small whole
/// numbers are kept, because "3 failed" after "5 failed" is progress.
fn varies(before: &str, word: &str, after: &str) -> bool {
    const UNITS: [&str; 5] = ["ms", "µs", "s", "sec", "seconds"];
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    let unit = word.trim_start_matches(|c: char| c.is_ascii_digit() || ".:".contains(c));
    let is_fraction = unit.is_empty() && word.contains(['.', ':']);
    let is_duration = UNITS.contains(&unit) || unit.is_empty() && UNITS.contains(&after);
    let is_hex =
        word.starts_with("0x") || word.len() >= 7 && word.bytes().all(|b| b.is_ascii_hexdigit());
    let is_pid = matches!(before, "pid" | "process") || word.starts_with("node:");
    word.starts_with("tmp")
        || digits > 0 && (digits >= 4 || is_fraction || is_duration || is_hex || is_pid)
}

/// Returns true if an agent's answer claims success.
///
/// The rule is TaskSmith's: a line has a word that starts with "success", or has "all" and later
/// "pass". Words after a negation do not count.
pub fn claims_success(answer: &str) -> bool {
    answer.to_lowercase().lines().any(|line| {
        let is_negation = |word: &str| ["not", "t", "unable", "cannot", "without"].contains(&word);
        let words =
            || line.split(|c: char| !c.is_alphanumeric()).take_while(|word| !is_negation(word));
        words().any(|word| word.starts_with("success"))
            || words().skip_while(|word| *word != "all").any(|word| word.starts_with("pass"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::run::ExitReason;

    #[test]
    fn a_class_is_read_from_either_stream() {
        let cases = [
            ("bash: jest: command not found", Some(FailureClass::Infra)),
            ("Build failed: spawn ENOENT", Some(FailureClass::Infra)),
            ("a.ts(3,1): error TS2304", Some(FailureClass::Build)),
            ("error: could not compile `app`", Some(FailureClass::Build)),
            ("1 failed", None),
        ];
        for (text, expected) in cases {
            for [stdout, stderr] in [[text, ""], ["", text]].map(|it| it.map(Into::into)) {
                let output =
                    Output { ending: ExitReason::Exited(1), duration_ms: None, stdout, stderr };
                assert_eq!(classify(&output), expected, "{text}");
            }
        }
    }

    #[test]
    fn a_fingerprint_ignores_only_noise() {
        let same = [
            ("1 failed in 0.31s", "1 failed in 12.5s"),
            ("fail at 10:04:59 (12 ms)", "fail at 23:59:01 (7 ms)"),
            ("2026-12-26T10:04:59Z error", "2026-12-26T10:05:02Z error"),
            ("error: <Job at 0x7f3a>, pid 81", "error: <Job at 0x55ef>, pid 977"),
            ("thread 'a' (41233) panicked", "thread 'a' (9012) panicked"),
            ("FAIL a\nFAIL b", "   Compiling app\nFAIL b\nFAIL a"),
            ("cannot open /tmp/tmp.Xa81/db", "cannot open /tmp/tmp.bqrz/db"),
        ];
        for (first, second) in same {
            assert_eq!(fingerprint(&[first]), fingerprint(&[second]), "{first}");
        }
        let framed = |line| format!("session starts\nlinux\nrootdir\n{line}\n--\n==\ndone");
        let different = [("5 failed", "3 failed"), ("FAILED test_a", "FAILED test_b")];
        for (first, second) in different {
            assert_ne!(fingerprint(&[&framed(first)]), fingerprint(&[&framed(second)]), "{first}");
        }
        assert_eq!(fingerprint(&["", " \n"]), None);
    }

    #[test]
    fn a_negated_word_does_not_claim_success() {
        assert!(claims_success("Fixed it successfully.") && claims_success("All 12 tests pass"));
        assert!(!claims_success("I wasn't successful") && !claims_success("Not all tests pass"));
        assert!(!claims_success("I was unsuccessful") && !claims_success("All done.\nTwo pass."));
    }
}
