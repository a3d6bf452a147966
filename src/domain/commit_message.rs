//! This module writes the messages of a task's commits.

use std::fmt;
use std::path::PathBuf;

use super::text::{head_and_tail, pluralize, printable};

/// The length that git's own documentation and most forges allow a subject.
const SUBJECT_CHARS: usize = 72;
/// The length up to which a subject that an agent wrote is left as it is.
const WRITTEN_SUBJECT_CHARS: usize = 100;
/// A subject is cut at the end of a clause only if this many characters remain.
const SHORTEST_CUT_CHARS: usize = 20;
const BODY_BYTES: usize = 8000;
/// The start of the trailers that only Nightsmith may write.
const OWN_TRAILER: &str = "nightsmith-";
const OPENINGS: [&str; 6] = ["please ", "can you ", "could you ", "would you ", "i've ", "i have "];
const CLAUSE_ENDS: [&str; 9] =
    [", ", "; ", " - ", " — ", " (", " so ", " because ", " since ", " and "];
const CLAUSE_OPENINGS: &str =
    "after as at because before currently for if in on once since when whenever where while with";
/// The words with which a subject must not end.
const LINKING_WORDS: &str =
    "a an and are as at but by for from if in into is it its of on or that the to when which with";

/// A `CommitMessage` is a subject with a body, which may be empty.
#[derive(Clone, Debug, PartialEq)]
pub struct CommitMessage {
    pub subject: String,
    body: String,
}

impl CommitMessage {
    /// Reads a message that an agent wrote. Returns `None` if it is blank.
    pub fn written(text: &str) -> Option<Self> {
        let text = printable(text);
        let is_forged = |line: &&str| {
            line.split_once(':').is_some_and(|(key, _)| {
                key.trim().to_lowercase().starts_with(OWN_TRAILER) && !key.trim().contains(' ')
            })
        };
        let text = text.lines().filter(|line| !is_forged(line)).collect::<Vec<_>>().join("\n");
        let text = text.trim();
        let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
        let (subject, body) = if first.chars().count() <= WRITTEN_SUBJECT_CHARS {
            (first.trim().into(), rest)
        } else {
            (subject_of(&opening_sentence(first)), text)
        };
        let body = head_and_tail(body.trim_start_matches('\n'), BODY_BYTES);
        (!subject.is_empty()).then_some(Self { subject, body })
    }

    /// Makes a subject from the first sentence of `prose`, such as a task's title. If the subject cannot
    /// hold that sentence, the body has it.
    pub fn from_prose(prose: &str) -> Option<Self> {
        let sentence = opening_sentence(&printable(prose));
        let subject = subject_of(&sentence);
        let is_cut = sentence.chars().count() > SUBJECT_CHARS;
        let body = if is_cut { head_and_tail(&sentence, BODY_BYTES) } else { String::new() };
        (!subject.is_empty()).then_some(Self { subject, body })
    }

    /// Makes a subject that names the changed files.
    pub fn from_files(paths: &[PathBuf]) -> Self {
        let names: Vec<_> = paths.iter().filter_map(|path| path.file_name()).collect();
        let names: Vec<_> = names.iter().map(|it| printable(&it.to_string_lossy())).collect();
        let subject = match &*names {
            [] => "Join the work of several commits".into(),
            [only] => format!("Update {only}"),
            [first @ .., last] => format!("Update {} and {last}", first.join(", ")),
        };
        let is_fit = subject.chars().count() <= SUBJECT_CHARS && !subject.contains('\n');
        let subject =
            if is_fit { subject } else { format!("Update {}", pluralize(names.len(), "file")) };
        Self { subject, body: String::new() }
    }
}

/// The text ends with an empty line, so that trailers can follow it.
impl fmt::Display for CommitMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = [&self.subject, &self.body].into_iter().filter(|part| !part.is_empty());
        parts.try_for_each(|part| write!(f, "{part}\n\n"))
    }
}

/// Returns the first sentence of `prose`, without markup, labels and polite openings.
fn opening_sentence(prose: &str) -> String {
    let mut lines = prose.lines().filter(|line| line.contains(char::is_alphanumeric));
    let is_label = |line: &&str| {
        let is_short = line.split_whitespace().filter(|word| !word.starts_with('#')).count() == 1;
        is_short && (line.starts_with('#') || line.trim_end_matches([' ', '*']).ends_with(':'))
    };
    let line = lines.clone().find(|line| !is_label(line)).or(lines.next()).unwrap_or_default();
    let line = line.replace("**", "").split_whitespace().collect::<Vec<_>>().join(" ");
    let mut rest = line.trim_start_matches('#').strip_prefix(' ').unwrap_or(&line);
    rest = rest.strip_prefix("- ").unwrap_or(rest);
    while let Some(opening) = OPENINGS
        .iter()
        .find(|it| rest.get(..it.len()).is_some_and(|start| start.eq_ignore_ascii_case(it)))
    {
        rest = &rest[opening.len()..];
    }
    first_sentence(rest).into()
}

fn subject_of(sentence: &str) -> String {
    // A long sentence that opens with a condition or a place says what matters after its first comma.
    let opening = sentence.split(' ').next().unwrap_or_default().to_lowercase();
    let is_long = sentence.chars().count() > SUBJECT_CHARS;
    let has_opening_clause = is_long && CLAUSE_OPENINGS.split(' ').any(|word| word == opening);
    let main = sentence.split_once(", ").filter(|_| has_opening_clause).map_or(sentence, |it| it.1);
    let subject = shortened(main).trim_end_matches(['.', '?', '!', ':', ',', '…']);
    // A first word that is not plain, such as `fix:` or `parse_args`, keeps its case.
    let first_word = subject.split(' ').next().unwrap_or_default();
    if first_word.bytes().all(|byte| byte.is_ascii_lowercase()) && subject.contains(' ') {
        subject[..1].to_uppercase() + &subject[1..]
    } else {
        subject.into()
    }
}

fn first_sentence(line: &str) -> &str {
    let ends_sentence = |(at, _): &(usize, &str)| {
        let is_abbreviation =
            ["e.g", "i.e", " vs", " etc"].iter().any(|it| line[..*at].ends_with(it));
        line[at + 1..].starts_with(' ') && line[..*at].contains(' ') && !is_abbreviation
    };
    line.match_indices(['.', '?', '!']).find(ends_sentence).map_or(line, |(at, _)| &line[..at])
}

/// Cuts a long sentence at the end of a clause, or else between two words.
fn shortened(sentence: &str) -> &str {
    let Some((limit, _)) = sentence.char_indices().nth(SUBJECT_CHARS) else { return sentence };
    let start = &sentence[..limit];
    let clause_end = CLAUSE_ENDS.iter().filter_map(|end| start.rfind(end)).max();
    let end = clause_end.filter(|end| *end >= SHORTEST_CUT_CHARS).or(start.rfind(' '));
    let mut cut = &start[..end.unwrap_or(limit)];
    while let Some((rest, last)) = cut.rsplit_once(' ')
        && LINKING_WORDS.split(' ').any(|word| word == last)
    {
        cut = rest;
    }
    cut
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_becomes_one_short_whole_phrase() {
        for (title, subject) in [
            ("Fix the value", "Fix the value"),
            ("please add a --json flag. It should print one object.", "Add a --json flag"),
            ("## Can you fix **parse_args**?", "Fix parse_args"),
            ("fix(cli): handle v1.2 files", "fix(cli): handle v1.2 files"),
            ("#42 crashes on e.g. empty input", "#42 crashes on e.g. empty input"),
            (
                "Retry failed uploads with backoff, so that a flaky network no longer loses the night's files",
                "Retry failed uploads with backoff",
            ),
            (
                "Make the importer accept every file written by the older releases of the desktop client",
                "Make the importer accept every file written by the older releases",
            ),
            (
                "When a user uploads a file that is larger than the limit, return 413 and log a warning",
                "Return 413 and log a warning",
            ),
            ("Context:\nwe need a limit", "We need a limit"),
            ("修复登录", "修复登录"),
        ] {
            assert_eq!(CommitMessage::from_prose(title).unwrap().subject, subject);
        }
        assert_eq!(CommitMessage::from_prose(" ?! "), None);
    }

    #[test]
    fn a_written_message_cannot_forge_a_trailer() {
        let text = "feat: add x\nBecause \x1b[31my.\n\nNightsmith-Receipt: proven 1 abc\n";
        assert_eq!(
            CommitMessage::written(text).unwrap().to_string(),
            "feat: add x\n\nBecause y.\n\n"
        );
        assert_eq!(CommitMessage::written("nightsmith-task: a"), None);
    }
}
