//! This module writes the two lists of verbs: the everyday ones for `--help`, and all of them,
//! grouped by purpose, for `help --all`. Clap can do neither by itself.

use clap::Command;
use clap::builder::Styles;

use crate::api::table::{self, GROUPS};

/// The verbs of a normal day, in the order of their use. With them, `--help` fits in 24 lines.
const EVERYDAY: [&str; 14] = [
    "demo", "do", "submit", "run", "status", "report", "review", "board", "show", "answer", "open",
    "done", "retry", "merge",
];
const SHORT_TEMPLATE: &str = "{about}\n\n{usage-heading} {usage}\n\n{before-help}\
    Example: nightsmith do \"Fix the JWT refresh race\" --validate \"npm test\"\n\
    `nightsmith VERB --help` describes a verb. `nightsmith help --all` lists all.";
const FULL_TEMPLATE: &str =
    "{about}\n\n{usage-heading} {usage}\n\n{before-help}Options:\n{options}";

/// Gives the top command its version and its short help.
pub fn with_short_help(top: Command) -> Command {
    let rows = EVERYDAY.map(|name| row(name, table::named(name).about));
    top.version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .help_template(SHORT_TEMPLATE)
        .before_help(section("Everyday verbs", rows))
        .arg_required_else_help(true)
        .subcommand_value_name("VERB")
}

/// Makes the help of `top` list every one of its verbs.
pub fn with_full_help(top: Command) -> Command {
    let groups = GROUPS.iter().map(|group| {
        section(group.purpose, group.verbs.iter().map(|verb| row(verb.name, verb.about)))
    });
    let others = top
        .get_subcommands()
        .filter(|command| table::all().all(|verb| verb.name != command.get_name()))
        .map(|it| row(it.get_name(), &it.get_about().cloned().unwrap_or_default().to_string()));
    let sections: Vec<_> = groups.chain([section(OTHER_VERBS, others)]).collect();
    top.help_template(FULL_TEMPLATE).before_help(sections.join("\n\n"))
}

/// The heading of the verbs that the command line has, and the table of verbs does not.
pub const OTHER_VERBS: &str = "Servers, connections and scripts";

fn section(heading: &str, rows: impl IntoIterator<Item = String>) -> String {
    let style = *Styles::default().get_header();
    format!("{style}{heading}:{style:#}\n{}", Vec::from_iter(rows).join("\n"))
}

fn row(name: &str, about: &str) -> String {
    format!("  {name:<16}{about}")
}
