//! This module finds what to highlight in a diff: the tokens of each line, and the words that changed.
//!
//! It scans for comments, strings, numbers and keywords, and does not parse. That is enough for colour,
//! serves more languages than Nightsmith can parse, and takes a few milliseconds for 20,000 lines.

use std::ops::Range;

/// A `Token` is a range of bytes in a line, with its CSS class.
pub type Token = (Range<usize>, &'static str);

const COMMENT: &str = "c";
const STRING: &str = "s";
const NUMBER: &str = "n";
const KEYWORD: &str = "k";

/// The common keywords of all the languages, in sorted order.
#[rustfmt::skip]
const KEYWORDS: [&str; 77] = [
    "False", "None", "True", "and", "as", "assert", "async", "await", "break", "case", "catch", "class",
    "const", "continue", "def", "default", "defer", "do", "done", "elif", "else", "end", "enum", "except",
    "export", "extends", "false", "fi", "final", "finally", "fn", "for", "from", "func", "function", "if",
    "impl", "import", "in", "interface", "is", "lambda", "let", "loop", "match", "mod", "mut", "new", "nil",
    "not", "null", "or", "package", "private", "pub", "public", "raise", "return", "self", "static",
    "struct", "switch", "then", "this", "throw", "trait", "true", "try", "type", "undefined", "use", "val",
    "var", "void", "while", "with", "yield",
];

/// A `Lexicon` says how a family of languages marks its comments and strings.
struct Lexicon {
    extensions: &'static str,
    line_comment: &'static str,
    /// The start, the end and the class of each token that may span lines.
    blocks: &'static [(&'static str, &'static str, &'static str)],
    /// The quotes of strings that end on their line.
    quotes: &'static str,
}

const C_COMMENT: (&str, &str, &str) = ("/*", "*/", COMMENT);
const TRIPLE_QUOTES: (&str, &str, &str) = (r#"""""#, r#"""""#, STRING);

const LEXICONS: [Lexicon; 6] = [
    Lexicon {
        extensions: "rs",
        line_comment: "//",
        blocks: &[C_COMMENT, ("'\"", "'", STRING), ("r#\"", "\"#", STRING), ("\"", "\"", STRING)],
        quotes: "",
    },
    Lexicon {
        extensions: "js jsx mjs cjs ts tsx mts cts go",
        line_comment: "//",
        blocks: &[C_COMMENT, ("`", "`", STRING)],
        quotes: "\"'",
    },
    Lexicon {
        extensions: "java kt kts scala swift c h cc cpp hpp cs php dart json jsonc css scss",
        line_comment: "//",
        blocks: &[C_COMMENT, TRIPLE_QUOTES],
        quotes: "\"'",
    },
    Lexicon {
        extensions: "py pyi toml",
        line_comment: "#",
        blocks: &[TRIPLE_QUOTES, ("'''", "'''", STRING)],
        quotes: "\"'",
    },
    Lexicon {
        extensions: "sh bash rb ex exs yaml yml",
        line_comment: "#",
        blocks: &[],
        quotes: "\"'",
    },
    Lexicon { extensions: "sql lua", line_comment: "--", blocks: &[C_COMMENT], quotes: "\"'" },
];

/// Returns each line of `text`, which is the file at `path`, with its tokens.
pub fn lines<'a>(path: &str, text: &'a str) -> Vec<(&'a str, Vec<Token>)> {
    let extension = path.rsplit_once('.').map_or("", |(_, it)| it);
    let lexicon = LEXICONS.iter().find(|it| it.extensions.split(' ').any(|it| it == extension));
    let mut open = None;
    let mut tokens = |line| lexicon.map(|it| it.scan(line, &mut open)).unwrap_or_default();
    text.split_terminator('\n').map(|line| (line, tokens(line))).collect()
}

impl Lexicon {
    /// Returns the tokens of one line. `open` holds the end and the class of a token that an earlier
    /// line began.
    fn scan(&self, line: &str, open: &mut Option<(&'static str, &'static str)>) -> Vec<Token> {
        let (mut tokens, mut at) = (Vec::new(), 0);
        while let Some(first) = line[at..].chars().next() {
            let rest = &line[at..];
            let begun = || self.blocks.iter().find(|(start, ..)| rest.starts_with(start));
            let block =
                open.take().map(|(end, class)| ("", end, class)).or_else(|| begun().copied());
            let (len, class) = if let Some((start, end, class)) = block {
                let len = length_to(&rest[start.len()..], end);
                *open = len.is_none().then_some((end, class));
                (len.map_or(rest.len(), |len| start.len() + len), Some(class))
            } else if rest.starts_with(self.line_comment) {
                (rest.len(), Some(COMMENT))
            } else if self.quotes.contains(first) {
                (length_to(&rest[1..], &rest[..1]).map_or(rest.len(), |len| 1 + len), Some(STRING))
            } else if is_in_word(first) {
                let word = rest.split(|c| !is_in_word(c)).next().unwrap_or(rest);
                let keyword = || KEYWORDS.binary_search(&word).ok().map(|_| KEYWORD);
                (word.len(), first.is_ascii_digit().then_some(NUMBER).or_else(keyword))
            } else {
                (first.len_utf8(), None)
            };
            tokens.extend(class.map(|class| (at..at + len, class)));
            at += len;
        }
        tokens
    }
}

/// Returns the length of `text` up to and including the first `end` that no backslash escapes.
fn length_to(text: &str, end: &str) -> Option<usize> {
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        if text[at..].starts_with(end) {
            return Some(at + end.len());
        }
        if c == '\\' {
            chars.next();
        }
    }
    None
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Returns the words that differ between two versions of a line, as a range of each. Returns `None` if
/// the lines have so little in common that marking words would not help.
pub fn changed_words(old: &str, new: &str) -> Option<[Range<usize>; 2]> {
    fn common(pairs: impl Iterator<Item = (char, char)>) -> usize {
        pairs.take_while(|(old, new)| old == new).map(|(c, _)| c.len_utf8()).sum()
    }
    let start = old[..common(old.chars().zip(new.chars()))].trim_end_matches(is_in_word).len();
    let end = common(old[start..].chars().rev().zip(new[start..].chars().rev()));
    let end = old[old.len() - end..].trim_start_matches(is_in_word).len();
    let kept = old[..start].trim_start().len() + end;
    (4 * kept >= old.trim_start().len().min(new.trim_start().len()).max(1))
        .then(|| [start..old.len() - end, start..new.len() - end])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn comments_strings_numbers_and_keywords_are_found() {
        assert!(KEYWORDS.is_sorted());
        for (path, text, expected) in [
            ("a.py", "if x: # \"no\n'''a\nif''' 1", "k:if c:# \"no s:'''a s:if''' n:1"),
            ("a.rs", "fn f<'a>(c = '\"') /* é */ \"\\\"\"", "k:fn s:'\"' c:/* é */ s:\"\\\"\""),
            ("a.ts", "'//' iffy x1 // if", "s:'//' c:// if"),
            ("notes.txt", "if 1", ""),
        ] {
            let found = lines(path, text).into_iter().flat_map(|(line, tokens)| {
                tokens.into_iter().map(move |(range, class)| format!("{class}:{}", &line[range]))
            });
            assert_eq!(found.collect::<Vec<_>>().join(" "), expected);
        }
    }

    #[test]
    fn only_whole_words_that_differ_are_marked() {
        for (old, new, expected) in [
            ("let total = price;", "let totals = price;", Some(["total", "totals"])),
            ("call(a)", "call(a, b)", Some(["a", "a, b"])),
            ("    one thing", "    quite another", None),
        ] {
            assert_eq!(changed_words(old, new).map(|[a, b]| [&old[a], &new[b]]), expected);
        }
    }

    proptest! {
        #[test]
        fn every_range_lies_in_its_line(old in "[aé\"'`\\\\/*# \n]{0,12}", new in "[aéè ]{0,6}") {
            for (line, tokens) in ["a.rs", "a.js", "a.py"].iter().flat_map(|it| lines(it, &old)) {
                prop_assert!(tokens.into_iter().all(|(range, _)| line.get(range).is_some()));
            }
            if let Some([a, b]) = changed_words(&old, &new) {
                prop_assert!(old.get(a).is_some() && new.get(b).is_some());
            }
        }
    }
}
