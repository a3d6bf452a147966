//! This module parses source code with tree-sitter, to find tests and to remove comments.

use std::iter;

use tree_sitter::{Node, Parser, Tree};

use super::mutants::FunctionSyntax;
use crate::domain::limits;

/// The deepest nesting of syntax that is searched, which bounds the recursion.
pub(super) const MAX_DEPTH: usize = 200;

/// A `SourceChange` is a source file before and after a change. A missing file has an empty text.
#[derive(Clone, Copy)]
pub struct SourceChange<'a> {
    pub path: &'a str,
    pub old: &'a str,
    pub new: &'a str,
}

/// A `Syntax` is the grammar of one kind of source file.
pub struct Syntax {
    pub extensions: &'static [&'static str],
    pub grammar: fn() -> tree_sitter::Language,
    /// Given a node and the file's text, returns the name of the test that the node defines.
    pub test_name: for<'a> fn(Node, &'a str) -> Option<&'a str>,
    pub functions: &'static FunctionSyntax,
}

impl Syntax {
    /// Returns the syntax of the file at `path`, if Nightsmith has a grammar for it.
    pub fn of(path: &str) -> Option<&'static Self> {
        super::each(|language| language.syntaxes).find(|syntax| syntax.has_file(path))
    }

    pub(super) fn has_file(&self, path: &str) -> bool {
        path.rsplit_once('.').is_some_and(|(_, extension)| self.extensions.contains(&extension))
    }

    /// Parses `source`, unless it is too large. Invalid code also gives a tree, with `ERROR` nodes
    /// in it.
    pub(super) fn parse(&self, source: &str) -> Option<Tree> {
        let mut parser = Parser::new();
        parser.set_language(&(self.grammar)()).ok()?;
        (source.len() <= limits::PARSED_SOURCE_BYTES).then(|| parser.parse(source, None))?
    }
}

/// Returns the names of the tests in `source`, which is the text of the file at `path`.
pub fn test_names<'a>(path: &str, source: &'a str) -> Vec<&'a str> {
    tests(path, source).into_iter().map(|(name, _)| name).collect()
}

/// Returns the name and the code of each test in `source`.
pub fn tests<'a>(path: &str, source: &'a str) -> Vec<(&'a str, &'a str)> {
    let Some((syntax, tree)) = parse(path, source) else { return Vec::new() };
    let test = |node: Node| {
        let name = (syntax.test_name)(node, source)?;
        // A decorator may hold the test's cases.
        let whole = node.parent().filter(|it| it.kind() == "decorated_definition").unwrap_or(node);
        Some((name, text(whole, source)))
    };
    nodes(&tree).filter_map(test).collect()
}

/// Returns `source` without its comments. It is unchanged if there is no grammar for `path`.
pub fn without_comments(path: &str, source: &str) -> String {
    let Some((_, tree)) = parse(path, source) else { return source.into() };
    let (mut code, mut copied) = (String::new(), 0);
    for comment in nodes(&tree).filter(|node| node.kind().ends_with("comment")) {
        // A comment may have another comment node inside it.
        if let Some(before) = source.get(copied..comment.start_byte()) {
            code.push_str(before);
            copied = comment.end_byte();
        }
    }
    code + source.get(copied..).unwrap_or_default()
}

pub(super) fn parse(path: &str, source: &str) -> Option<(&'static Syntax, Tree)> {
    let syntax = Syntax::of(path).filter(|_| !source.is_empty())?;
    Some((syntax, syntax.parse(source)?))
}

/// Returns every node of a tree, in source order.
pub(super) fn nodes(tree: &Tree) -> impl Iterator<Item = Node<'_>> {
    descendants(tree.root_node())
}

/// Returns a node and all the nodes in it, in source order.
pub(super) fn descendants(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut cursor = node.walk();
    iter::successors(Some(node), move |_| {
        if !cursor.goto_first_child() {
            while !cursor.goto_next_sibling() {
                cursor.goto_parent().then_some(())?;
            }
        }
        Some(cursor.node())
    })
}

/// Returns the condition of an `if`, or of an expression that chooses between two values.
pub(super) fn condition(node: Node<'_>) -> Option<Node<'_>> {
    match node.kind() {
        "conditional_expression" => node.named_child(1),
        "if_statement" | "elif_clause" | "if_expression" | "ternary_expression" => {
            node.child_by_field_name("condition")
        }
        _ => None,
    }
}

/// Returns the runs of letters, digits and underscores in `text`.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Returns the source text of a node.
pub(super) fn text<'a>(node: Node, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or_default()
}

/// Returns the source text of the child named `field`, if `node` is of this `kind`.
pub(super) fn field<'a>(node: Node, kind: &str, field: &str, source: &'a str) -> Option<&'a str> {
    (node.kind() == kind).then(|| Some(text(node.child_by_field_name(field)?, source)))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_are_found_by_syntax_and_not_by_text() {
        for (path, source, expected) in [
            (
                "a.py",
                "# def test_no(): pass\nclass TestA:\n  async def test_a(self): pass\ndef helper(): pass",
                "test_a",
            ),
            (
                "a.js",
                "// it('no')\ndescribe('all', () => { it('a', f); test.only(`b`, f); re.test('no') })",
                "a b",
            ),
            ("a.ts", "const f = <T>(x: T) => x; test.each([1])('a %i', (n: number) => {})", "a %i"),
            ("a.tsx", "it('a', () => render(<A b={1} />))", "a"),
            ("a_test.go", "package a\nfunc TestA(t *testing.T) {}\nfunc helper() {}", "TestA"),
            (
                "A.java",
                "class A { @Test void a() {} @ParameterizedTest(name = \"x\") void b() {} @TestOnly void c() {} }",
                "a b",
            ),
            (
                "a.rs",
                "fn no() { x[latest] } fn neither() {} #[tokio::test(flavor = \"x\")] #[ignore] async fn a() {}",
                "a",
            ),
            (
                "a.rs",
                "const A: &str = \"#[test] fn no() {}\"; proptest! { #[test] fn a(b in 0..1) {} fn no() {} }",
                "a",
            ),
            ("a.rb", "def test_a; end", ""),
        ] {
            assert_eq!(test_names(path, source).join(" "), expected, "{source}");
        }
    }

    #[test]
    fn a_comment_marker_in_a_string_is_kept() {
        assert_eq!(without_comments("a.py", "a = '#é' # b\nc"), "a = '#é' \nc");
        assert_eq!(without_comments("a.rs", "/// a\nfn b() { /* c */ }"), "fn b() {  }");
    }
}
