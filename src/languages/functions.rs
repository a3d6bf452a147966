//! This module finds the functions of a source file, and reduces each to the tokens that matter, so
//! that two versions of it can be compared.

use std::ops::RangeInclusive;

use tree_sitter::{Node, Point, Tree};

use super::mutants::FunctionSyntax;
use super::syntax::{MAX_DEPTH, Syntax, text};

/// The names that logging calls start with, such as `log` in `log.debug(…)`.
const LOGGERS: [&str; 13] = [
    "log", "logger", "logging", "_log", "_logger", "slog", "tracing", "console", "trace", "debug",
    "info", "warn", "error",
];
/// The nodes that only state a type.
const TYPE_KINDS: [&str; 3] = ["type", "type_annotation", "type_arguments"];
/// The starts of the statements that mark a function as not written.
const PLACEHOLDERS: [&str; 5] =
    ["pass", "...", "raise NotImplementedError", "todo!(", "unimplemented!("];

/// A `Function` is a function or a method with a body.
pub struct Function<'a> {
    /// The name, after those of the types and functions around it, as in `Cart.total`.
    pub name: String,
    pub node: Node<'a>,
    pub body: Node<'a>,
    /// The nodes of the body, without comments, types, logging and inner named functions.
    pub nodes: Vec<Node<'a>>,
    /// The kind or the text of each of `nodes`, with its depth. These are equal for two functions
    /// that differ only in layout, or in what `nodes` leaves out.
    pub tokens: Vec<(usize, &'a str)>,
    pub source: &'a str,
}

impl<'a> Function<'a> {
    /// Returns the statements directly in the body, without those that `nodes` leaves out.
    pub fn statements(&self) -> Vec<Node<'a>> {
        let list = self.body.named_child(0).filter(|it| it.kind() == "statement_list");
        let list = list.unwrap_or(self.body);
        let mut statements: Vec<_> = list.named_children(&mut list.walk()).collect();
        statements.retain(|node| !is_dull(*node, self.source));
        statements
    }

    /// Returns true if the body is a block of statements, and not a single expression.
    pub fn has_block(&self) -> bool {
        matches!(self.body.kind(), "block" | "statement_block" | "constructor_body")
    }

    /// Returns the source text of one of the function's fields, such as `result`.
    pub fn field(&self, name: &str) -> Option<&'a str> {
        self.node.child_by_field_name(name).map(|node| text(node, self.source))
    }

    /// Returns true if the function only declares what other code must implement.
    pub fn is_abstract(&self) -> bool {
        let decorated = self.node.parent().filter(|it| it.kind() == "decorated_definition");
        let code = text(decorated.unwrap_or(self.node), self.source);
        code.contains('@') && code.contains("abstract") || code.ends_with("...")
    }

    /// Returns true if the body does nothing, or only says that it is not written.
    pub fn is_placeholder(&self) -> bool {
        let is_placeholder = |node: &Node| {
            let code = text(*node, self.source);
            PLACEHOLDERS.iter().any(|start| {
                code.strip_prefix(start).is_some_and(|rest| {
                    start.ends_with('(') || !rest.starts_with(|c: char| c.is_alphanumeric())
                })
            })
        };
        self.has_block() && self.statements().iter().all(is_placeholder)
    }
}

/// Returns the functions in a file that are not part of its tests.
pub fn find<'a>(syntax: &FunctionSyntax, tree: &'a Tree, source: &'a str) -> Vec<Function<'a>> {
    let mut finder = Finder { syntax, source, functions: Vec::new() };
    finder.visit(tree.root_node(), "", None, 0);
    finder.functions
}

/// Returns the name and the line numbers of each function in `source`, which is the file at `path`.
pub fn lines(path: &str, source: &str) -> Vec<(String, RangeInclusive<u32>)> {
    let parsed = Syntax::of(path).and_then(|syntax| Some((syntax, syntax.parse(source)?)));
    let Some((syntax, tree)) = parsed else { return Vec::new() };
    let number = |point: Point| u32::try_from(point.row + 1).unwrap_or(u32::MAX);
    let place = |Function { name, node, .. }| {
        (name, number(node.start_position())..=number(node.end_position()))
    };
    find(syntax.functions, &tree, source).into_iter().map(place).collect()
}

struct Finder<'a, 's> {
    syntax: &'s FunctionSyntax,
    source: &'a str,
    functions: Vec<Function<'a>>,
}

impl<'a> Finder<'a, '_> {
    /// Visits `node`. If it is in a function, `owner` is that function's index, and the number of
    /// levels that `node` is below its body.
    fn visit(&mut self, node: Node<'a>, scope: &str, owner: Option<(usize, usize)>, depth: usize) {
        if depth > MAX_DEPTH
            || is_dull(node, self.source)
            || (self.syntax.is_test_only)(node, self.source)
        {
            return;
        }
        let body = node.child_by_field_name("body");
        let is_function = self.syntax.kinds.contains(&node.kind());
        let name = body.and_then(|_| self.name_of(node, is_function));
        // A function without a name is a part of the function around it, if there is one.
        let stands_alone = is_function && owner.is_none() && node.kind() != "lambda";
        let name = name.or_else(|| stands_alone.then(|| "(anonymous)".into()));
        let inner = name.as_ref().map(|name| format!("{scope}{name}."));
        if let (true, Some(name), Some(body), Some(inner)) = (is_function, name, body, &inner) {
            let (name, source) = (format!("{scope}{name}"), self.source);
            let (nodes, tokens) = (Vec::new(), Vec::new());
            self.functions.push(Function { name, node, body, nodes, tokens, source });
            return self.visit(body, inner, Some((self.functions.len() - 1, 0)), depth + 1);
        }
        let token = token(node, self.source);
        if let Some((index, level)) = owner {
            self.functions[index].nodes.push(node);
            self.functions[index].tokens.extend(token.map(|token| (level, token)));
        }
        let owner = owner.map(|(index, level)| (index, level + usize::from(token.is_some())));
        for child in node.children(&mut node.walk()) {
            self.visit(child, inner.as_deref().unwrap_or(scope), owner, depth + 1);
        }
    }

    /// Returns the name of a function, or of a class, module or `impl` block that may hold some.
    fn name_of(&self, node: Node, is_function: bool) -> Option<String> {
        let field =
            |node: Node, name| node.child_by_field_name(name).map(|it| text(it, self.source));
        let assigned_to = || {
            let parent =
                node.parent().filter(|it| is_function && it.kind() != "keyword_argument")?;
            let is_assignment = parent.kind().starts_with("assignment");
            let mut names =
                ["name", "key", "property"].into_iter().chain(is_assignment.then_some("left"));
            names.find_map(|name| field(parent, name))
        };
        let implemented = || field(node, "type").filter(|_| node.kind() == "impl_item");
        let name = field(node, "name").or_else(implemented).or_else(assigned_to)?;
        // The receiver of a Go method looks like `(c *Cart)`.
        let receiver = field(node, "receiver").and_then(|it| it.rsplit([' ', '*', '(']).next());
        let owner = receiver.map(|it| format!("{}.", it.trim_end_matches(')')));
        Some(owner.unwrap_or_default() + &name.split_whitespace().collect::<String>())
    }
}

/// Returns the text of a leaf or the kind of another node, or `None` for one that a formatter may
/// add or remove.
fn token<'a>(node: Node<'a>, source: &'a str) -> Option<&'a str> {
    match node.kind() {
        ":" if node.parent()?.kind().starts_with("slice") => Some(":"),
        ","
        | ";"
        | "("
        | ")"
        | ":"
        | "'"
        | "\""
        | "string_start"
        | "string_end"
        | "parenthesized_expression" => None,
        kind if node.child_count() > 0 && kind != "string_content" => Some(kind),
        _ => Some(text(node, source)),
    }
}

/// Returns true for a comment, a docstring, a type or a logging statement, none of which needs a
/// test.
fn is_dull(node: Node, source: &str) -> bool {
    let is_logging = || {
        let code = text(node, source);
        let code = code.strip_prefix("self.").or(code.strip_prefix("this.")).unwrap_or(code);
        let (name, rest) = code.split_at(code.find(['.', '!', ':', '(', ' ']).unwrap_or_default());
        let is_logger = LOGGERS.iter().any(|it| it.eq_ignore_ascii_case(name));
        let method = rest.trim_start_matches(['.', ':']).to_lowercase();
        let is_level = ["trace", "debug", "info", "warn", "error", "exception", "print", "log"]
            .iter()
            .any(|level| method.starts_with(level));
        is_logger && (is_level || rest.starts_with('!'))
    };
    let is_docstring = || node.named_child(0).is_some_and(|it| it.kind() == "string");
    node.kind().ends_with("comment")
        || node.is_named() && TYPE_KINDS.contains(&node.kind())
        || node.kind() == "expression_statement" && (is_docstring() || is_logging())
}
