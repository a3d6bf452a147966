//! A folder of mentat's task files, or of those that `export` writes.

use serde::Deserialize;

use super::{Card, File, Haul, ending, priority, time};
use crate::domain::card::NoteKind;
use crate::domain::input::List;
use crate::domain::task::EdgeKind;
use crate::formats::markdown;

const OPEN: [&str; 5] = ["", "todo", "in-progress", "in_progress", "blocked"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Keys {
    id: Option<String>,
    status: Option<String>,
    #[serde(alias = "class")]
    kind: Option<String>,
    claimed_by: Option<String>,
    created_at: Option<String>,
    title: Option<String>,
    priority: Option<String>,
    validate: Option<String>,
    parent: Option<String>,
    tags: Option<List>,
    depends_on: Option<List>,
}

pub fn read(files: &[File]) -> Haul {
    let mut haul = Haul::default();
    for file in files {
        if let Some((keys, body)) = haul.markdown::<Keys>(file) {
            let kind = keys.kind.clone().unwrap_or_default();
            let card = card(keys, body, file);
            if card.kind.is_none() && !kind.is_empty() {
                haul.leave(format!("{}'s kind {kind:?}", card.id), "it is neither AFK nor HITL");
            }
            if card.ending.is_none() && !OPEN.contains(&&*card.was.to_lowercase()) {
                let reason = "mentat has no such status, so the task arrives open";
                haul.leave(format!("{}'s status {:?}", card.id, card.was), reason);
            }
            haul.cards.push(card);
        }
    }
    haul
}

fn card(keys: Keys, body: String, (path, _): &File) -> Card {
    let (id, was) = (keys.id.unwrap_or_default(), keys.status.unwrap_or_default());
    let mut card = Card {
        title: keys.title.or_else(|| markdown::title_in_name(path, &id)).unwrap_or_default(),
        validate: keys.validate,
        ending: ending(&was),
        kind: keys.kind.and_then(|kind| kind.to_lowercase().parse().ok()),
        priority: keys.priority.as_deref().and_then(priority),
        created: keys.created_at.as_deref().and_then(time),
        tags: keys.tags.unwrap_or_default().0,
        id,
        was,
        ..Card::default()
    };
    card.link(
        EdgeKind::Blocks,
        keys.depends_on.map_or_else(|| markdown::blockers(&body), |list| list.0),
    );
    card.link(EdgeKind::Parent, keys.parent);
    card.add_note(NoteKind::Log, &["Claimed by"], &keys.claimed_by.unwrap_or_default());
    Card { description: body, ..card }
}
