//! The items of a Rust file that exist only for its tests, and putting them back as they were.

use std::ops::Range;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// How deep in modules and `impl` blocks an item is looked for.
const DEPTH: usize = 16;

#[derive(Default)]
struct Source {
    items: Vec<TestItem>,
    /// Each module and `impl` block, and where its closing brace is.
    scopes: Vec<(String, usize)>,
}

struct TestItem {
    scope: String,
    /// Its first words, such as `mod tests`.
    name: String,
    /// With its attributes.
    range: Range<usize>,
}

/// `new` with the test items of `old` and no others. Nothing where they are the same.
pub fn pinned(old: &str, new: &str) -> Option<String> {
    if is_all_test(old) {
        return (old != new).then(|| old.into());
    }
    let mut wanted = Source::read(old)?.items;
    let Some(found) = Source::read(new) else { return (!wanted.is_empty()).then(|| old.into()) };
    let mut edits = Vec::new();
    for item in &found.items {
        let twin = wanted.iter().position(|it| it.is_twin(item));
        let end = item.range.end;
        edits.push(match twin {
            Some(at) => (item.range.clone(), old[wanted.remove(at).range].to_owned()),
            // With the blank lines before it, which a check of the formatting would object to.
            None => match new[..item.range.start].trim_end() {
                before if before.is_empty() || before.ends_with('{') || ends_in_comment(before) => {
                    (item.range.clone(), String::new())
                }
                before => (before.len()..end, String::new()),
            },
        });
    }
    for item in wanted {
        let scope = found.scopes.iter().find(|(name, _)| *name == item.scope);
        let at = scope.map_or(new.len(), |(_, end)| *end);
        edits.push((at..at, format!("\n{}\n", &old[item.range])));
    }
    edits.sort_by_key(|(range, _)| range.start);
    let (mut pinned, mut done) = (String::new(), 0);
    for (range, text) in edits {
        pinned.extend([&new[done..range.start], &text]);
        done = range.end;
    }
    Some(pinned + &new[done..]).filter(|pinned| pinned != new)
}

/// `old` in two: less the test items that `new` lacks, and those items. Nothing where it lacks none.
pub fn without_departed(old: &str, new: &str) -> Option<(String, String)> {
    let (mut items, found) = (Source::read(old)?.items, Source::read(new)?);
    items.retain(|item| !found.items.iter().any(|it| it.is_twin(item)));
    let (mut stayed, mut left) = (old.to_owned(), String::new());
    for item in items.iter().rev() {
        left.insert_str(0, &format!("\n{}\n", &old[item.range.clone()]));
        stayed.replace_range(item.range.clone(), "");
    }
    (!left.is_empty()).then_some((stayed, left))
}

/// The name of each function that follows a test's attribute.
pub fn test_names(source: &str) -> impl Iterator<Item = &str> {
    source
        .split("test]")
        .skip(1)
        .filter_map(|rest| rest.split_once("fn ")?.1.split(['(', '<']).next())
}

/// Those that it declares, and that are in files of their own.
pub fn modules(source: &str) -> impl Iterator<Item = &str> {
    source.lines().filter_map(|line| {
        let (before, name) = line.trim().strip_suffix(';')?.split_once("mod ")?;
        (before.is_empty() || before.starts_with("pub")).then_some(name)
    })
}

/// Whether `parent` declares the module `name` for tests alone.
pub fn is_test_module(parent: &str, name: &str) -> bool {
    let is_it = |item: &TestItem| item.name.ends_with(&format!("mod {name}"));
    Source::read(parent).is_some_and(|source| source.items.iter().any(is_it))
}

fn is_all_test(source: &str) -> bool {
    source.lines().any(|line| line.starts_with("#![cfg(test)]"))
}

fn ends_in_comment(text: &str) -> bool {
    text.lines().next_back().is_some_and(|line| line.contains("//"))
}

impl TestItem {
    fn is_twin(&self, other: &Self) -> bool {
        self.scope == other.scope && self.name == other.name
    }
}

impl Source {
    fn read(text: &str) -> Option<Self> {
        let mut source = Self::default();
        source.scan(text.parse().ok()?, "", DEPTH);
        Some(source)
    }

    fn scan(&mut self, tokens: TokenStream, scope: &str, depth: usize) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut rest = &tokens[..];
        while !rest.is_empty() {
            let (item, after) = rest.split_at(item_length(rest));
            rest = after;
            let is_attribute =
                |pair: &&[TokenTree]| is(&pair[0], '#') && matches!(pair, [_, TokenTree::Group(_)]);
            let attributes: Vec<_> = item.chunks(2).take_while(is_attribute).collect();
            let body = &item[2 * attributes.len()..];
            let head = body
                .iter()
                .take_while(|token| !is_block(token) && !is(token, ';') && !is(token, '='));
            let words = head.filter(|token| matches!(token, TokenTree::Ident(_)));
            let name = words.map(TokenTree::to_string).collect::<Vec<_>>().join(" ");
            let (first, last) = (&item[0], &item[item.len() - 1]);
            if attributes.iter().any(|pair| is_for_tests(&pair[1])) {
                let range = first.span().byte_range().start..last.span().byte_range().end;
                self.items.push(TestItem { scope: scope.into(), name, range });
            } else if let (TokenTree::Group(block), 1..) = (last, depth)
                && name.split(' ').any(|word| matches!(word, "mod" | "impl"))
                && !name.split(' ').any(|word| word == "fn")
            {
                let inner = format!("{scope}/{name}");
                self.scopes.push((inner.clone(), block.span_close().byte_range().start));
                self.scan(block.stream(), &inner, depth - 1);
            }
        }
    }
}

/// An item ends with a semicolon, or with a block that is no part of a value or an import.
fn item_length(tokens: &[TokenTree]) -> usize {
    if matches!(tokens, [hash, bang, _, ..] if is(hash, '#') && is(bang, '!')) {
        return 3;
    }
    let is_word = |token: &TokenTree, words: &[&str]| matches!(token, TokenTree::Ident(it) if words.iter().any(|word| it == word));
    let keyword = tokens.iter().find(|token| {
        is_block(token)
            || is(token, ';')
            || is(token, ':')
            || is_word(token, &["fn", "use", "impl", "struct", "enum", "trait"])
    });
    let needs_semicolon = keyword.is_some_and(|token| is_word(token, &["use"]))
        || keyword.is_some_and(|token| is(token, ':'))
            && tokens
                .iter()
                .take_while(|token| !is(token, ':'))
                .any(|token| is_word(token, &["const", "static"]));
    let end = tokens.iter().position(|token| is(token, ';') || !needs_semicolon && is_block(token));
    end.map_or(tokens.len(), |at| at + 1)
}

/// `[test]`, `[tokio::test]`, `[cfg(test)]` or `[cfg(all(test, unix))]`.
fn is_for_tests(attribute: &TokenTree) -> bool {
    let text = attribute.to_string().replace(' ', "");
    let text = text.trim_matches(['[', ']']);
    let path = text.split('(').next().unwrap_or_default();
    let conditions = text.strip_prefix("cfg(all(").and_then(|it| it.strip_suffix("))"));
    matches!(path.rsplit("::").next(), Some("test" | "rstest"))
        || text == "cfg(test)"
        || conditions.is_some_and(|all| all.split(',').any(|condition| condition == "test"))
}

fn is(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

fn is_block(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TESTS: &str =
        "#[cfg(test)]\nmod tests {\n    #[test]\n    fn a() { assert_eq!(f(), \"}é\") }\n}";

    #[test]
    fn the_code_stays_and_the_tests_go_back() {
        let weakened = TESTS.replace("assert_eq", "drop");
        let file = |code: &str, tests: &str| format!("//! Café.\n\n{code}\n\n{tests}\n");
        let old = file("fn f() {}", TESTS);
        for (code, tests) in [
            ("fn g() { '{'; }", &*weakened),
            ("const A: S = S { a: 1 };\nuse a::{b, c};", &weakened),
            ("/* #[cfg(test)] */ const fn g(a: u8) {}", "#[cfg(all(test, windows))]\nmod tests {}"),
            (
                "thread_local! { static A: u8 = 1; }",
                &format!("{TESTS}\n\n/// New.\n#[tokio::test]\nasync fn b() {{}}"),
            ),
        ] {
            assert_eq!(pinned(&old, &file(code, tests)), Some(file(code, TESTS)), "{code}");
            assert_eq!(pinned(&old, &file(code, TESTS)), None, "{code}");
        }
        assert_eq!(pinned(&old, "fn g() {}\n"), Some(format!("fn g() {{}}\n\n{TESTS}\n")));
    }

    #[test]
    fn an_item_goes_back_into_its_own_module() {
        let old = "mod a { #[cfg(test)] use b::{c, d}; impl S { #[cfg(test)] fn e() {} } }";
        let expected =
            "mod a { impl S { \n#[cfg(test)] fn e() {}\n} \n#[cfg(test)] use b::{c, d};\n}";
        assert_eq!(pinned(old, "mod a { impl S { } }").unwrap(), expected);
    }

    #[test]
    fn a_stand_in_for_tests_alone_is_taken_out() {
        let new = "#[cfg(not(test))]\nfn f() {}\n#[cfg(test)]\nfn f() { pretend() }\n";
        assert_eq!(pinned("fn f() {}", new).unwrap(), "#[cfg(not(test))]\nfn f() {}\n");
        assert!(is_test_module("#[cfg(test)]\npub mod samples;\nmod real;", "samples"));
        assert!(!is_test_module("#[cfg(test)]\npub mod samples;\nmod real;", "real"));
    }
}
