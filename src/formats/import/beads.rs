//! Beads' `issues.jsonl`.

use serde_json::Value;

use super::{Card, File, Haul, ending, items, optional, text, time};
use crate::domain::card::NoteKind;
use crate::domain::task::{EdgeKind, Priority};

/// By its numbers, of which 2 is the default.
const PRIORITIES: [Priority; 5] =
    [Priority::Urgent, Priority::High, Priority::Normal, Priority::Low, Priority::Low];

pub fn read(files: &[File]) -> Haul {
    let mut haul = Haul::default();
    let issues: Vec<_> = files.iter().flat_map(|file| haul.lines(file)).collect();
    Haul { cards: issues.iter().map(card).collect(), ..haul }
}

fn card(issue: &Value) -> Card {
    let (was, field) = (text(&issue["status"]), |key: &str| text(&issue[key]));
    let mut card = Card {
        id: field("id"),
        title: field("title"),
        description: field("description"),
        acceptance: optional(&issue["acceptance_criteria"]),
        ending: ending(&was),
        priority: field("priority")
            .trim_start_matches(['P', 'p'])
            .parse()
            .ok()
            .and_then(|number: usize| PRIORITIES.get(number).copied()),
        created: time(&field("created_at")),
        tags: items(&issue["labels"])
            .iter()
            .chain([&issue["issue_type"]])
            .filter_map(optional)
            .collect(),
        was,
        ..Card::default()
    };
    card.add_section("Design", &field("design"));
    card.add_section("Notes", &field("notes"));
    for edge in items(&issue["dependencies"]) {
        let kind = match &*text(&edge["type"]).to_lowercase() {
            "blocks" | "" => EdgeKind::Blocks,
            "parent-child" => EdgeKind::Parent,
            _ => EdgeKind::Related,
        };
        card.link(kind, optional(&edge["depends_on_id"]).or_else(|| optional(edge)));
    }
    for comment in items(&issue["comments"]) {
        card.add_note(
            NoteKind::Comment,
            &[&text(&comment["author"]), &text(&comment["created_at"])],
            &text(&comment["text"]),
        );
    }
    for (key, label) in [
        ("assignee", "Assigned to"),
        ("external_ref", "Elsewhere"),
        ("close_reason", "Closed"),
        ("due_at", "Due"),
    ] {
        card.add_note(NoteKind::Log, &[label], &field(key));
    }
    card
}
