//! This module reads what a failed run says that it could not find.

use std::collections::BTreeSet;

use crate::domain::run::ExitReason;
use crate::domain::text::printable;
use crate::gate::run::CommandResult;

/// The phrases, in lower case and separated by `|`, with which tools report that something is missing.
const MISSING: &str = "no such file|cannot find|can't find|could not find|not found|notfound|enoent|\
    could not resolve|cannot resolve|failed to resolve|can't resolve|no module named|cannot import|\
    couldn't read|could not read|failed to read|cannot open|can't open|could not open|failed to load|\
    cannot load|does not exist|missing|not set|unset|is not defined|undefined|keyerror|required|\
    must be set|unbound variable|no matching files|unresolved|is not in std|is not in goroot|\
    no go files|no rule to make|symbol:|notpresent|improperlyconfigured|please set|set the |is empty|\
    unknown property";
/// The signs that a line is about an identifier or an expected text, and not about the environment.
const ABOUT_CODE: [&str; 6] =
    ["==", "NameError", "ReferenceError", "ImportError", "xpected", "import "];
/// The most lines that are examined.
const MAX_LINES: usize = 200;

/// `Clues` holds what the output of a failed run shows.
pub struct Clues {
    output: String,
    lowercase: String,
    /// The lines that report that something is missing.
    missing: Vec<String>,
    /// True if the run hung, did not build, or could not load its tests.
    pub could_not_run: bool,
    pub has_hung: bool,
}

impl Clues {
    pub fn of(result: &CommandResult) -> Self {
        let output = printable(&result.output.streams().join("\n"));
        let says_missing = |line: &&str| {
            let line = line.to_lowercase();
            let is_warning = line.split_whitespace().take(3).any(|word| word.contains("warn"));
            !is_warning && !is_test_title(&line) && MISSING.split('|').any(|it| line.contains(it))
        };
        let missing = output.lines().filter(says_missing).take(MAX_LINES).map(Into::into).collect();
        Self {
            lowercase: output.to_lowercase(),
            missing,
            output,
            could_not_run: result
                .census
                .as_ref()
                .is_none_or(|it| it.size() == 0 || it.unloaded > 0),
            has_hung: matches!(
                result.output.ending,
                ExitReason::TimedOut | ExitReason::Exited(124)
            ),
        }
    }

    /// Returns true if the output has one of the `phrases`, which are in lower case and separated
    /// by `|`.
    pub fn shows(&self, phrases: &str) -> bool {
        phrases.split('|').any(|phrase| self.lowercase.contains(phrase))
    }

    /// Returns true if the output has `word`.
    pub fn has_word(&self, word: &str) -> bool {
        has_word(&self.output, word)
    }

    /// Returns the paths, modules and programs that the run may have looked for in vain.
    pub fn missing_names(&self) -> BTreeSet<&str> {
        let mut names = BTreeSet::new();
        for line in &self.missing {
            // The odd parts are those between quotes.
            let line = line.split_once("n't ").map_or(&**line, |(_, rest)| rest);
            names.extend(line.split(['\'', '"', '`']).skip(1).step_by(2));
            let words = line.split([' ', '\t', ':', '(', ')', ',', '\'', '"', '`']);
            names.extend(
                words.map(|word| word.trim_end_matches('.')).filter(|it| it.contains(['/', '.'])),
            );
            let program =
                line.strip_suffix(": not found").or(line.strip_suffix(": command not found"));
            names.extend(program.and_then(|start| start.rsplit(' ').next()));
            names.extend(
                line.split_once("o module named ").map(|(_, name)| name.trim_matches('\'')),
            );
        }
        // Go names the pattern of an embedded folder.
        let patterns = self
            .missing
            .iter()
            .filter_map(|line| line.split_once("pattern ")?.1.split(": ").next());
        names.extend(patterns.map(|pattern| pattern.trim_start_matches("all:")));
        names.retain(|name| name.len() > 1);
        names
    }

    /// Returns the identifiers that a compiler found no definition of.
    pub fn missing_symbols(&self) -> impl Iterator<Item = &str> {
        let lines =
            self.missing.iter().filter(|it| it.contains("undefined: ") || it.contains("symbol: "));
        lines.filter_map(|line| line.rsplit([' ', '.']).next())
    }

    /// Returns true if the run says that `name` is missing, which may or may not be a variable.
    pub fn misses(&self, name: &str) -> bool {
        let is_about_code = |line: &str| {
            let is_diff = line.trim_start_matches(['E', ' ']).starts_with(['-', '+']);
            is_diff
                || ABOUT_CODE.iter().any(|sign| line.contains(sign))
                || line.contains("KeyError") && !self.shows("environ|frozen os|/os.py")
        };
        let removes = |line: &str| has_word(line, name) && line.contains("delenv(");
        self.missing.iter().any(|line| has_word(line, name) && !is_about_code(line))
            && !self.output.lines().any(removes)
    }

    /// Returns true if the run says that the environment variable `name` is missing.
    pub fn misses_variable(&self, name: &str) -> bool {
        // Pydantic names a setting in lower case, on the line before its error.
        let setting = format!("\n{}", name.to_lowercase());
        // Node quotes the line that used the undefined value.
        let is_undefined =
            self.shows("typeerror") && has_word(&self.output, &format!("env.{name}"));
        self.misses(name) && self.shows("environment variable|env var|unbound variable")
            || self.could_not_run && is_undefined
            || self.shows("field required")
                && has_word(&self.output.replace("\nE   ", "\n"), &setting)
    }
}

/// Returns true if a line, in lower case, only names a test. A name may have any words.
fn is_test_title(line: &str) -> bool {
    let starts =
        ["ok ", "not ok ", "✔", "✓", "✖", "×", "●", "(pass)", "(fail)", "# subtest", "fail  "];
    starts.iter().any(|it| line.trim_start().starts_with(it))
        || line.contains(" passed")
        || line.contains("skip")
}

/// Returns true if `text` has `word`, and not only as a part of a longer identifier.
pub fn has_word(text: &str, word: &str) -> bool {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices(word).any(|(at, _)| {
        let is_joined = text[..at].ends_with(is_in_word) && word.starts_with(is_in_word);
        !is_joined && !text[at + word.len()..].starts_with(is_in_word)
    })
}
