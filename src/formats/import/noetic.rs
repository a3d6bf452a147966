//! A noetic store: a folder for each task, with its plan under `hierarchy/`.

use serde_json::Value;

use super::{Card, File, Haul, ending, folder_of, items, optional, text, time};
use crate::domain::card::NoteKind;
use crate::domain::plan::Level;
use crate::domain::task::{EdgeKind, Status};
use crate::formats::document;

/// Each comes after the level that it is a part of. With it, its folder and the key of its parent.
const LEVELS: [(Level, &str, &str); 4] = [
    (Level::Milestone, "milestones", "taskId"),
    (Level::Slice, "slices", "milestoneId"),
    (Level::Feature, "features", "sliceId"),
    (Level::Assertion, "assertions", "milestoneId"),
];

pub fn read(files: &[File]) -> Haul {
    let mut haul = Haul::default();
    for own in files.chunk_by(|a, b| a.0.iter().next() == b.0.iter().next()) {
        let named = |name: &str| own.iter().find(|(path, _)| path.iter().skip(1).eq([name]));
        let Some(record) = named("task.json").and_then(|file| haul.document::<Value>(file)) else {
            // The store's own feed and counter say nothing that its tasks do not.
            if named("task.json").is_none() && !own[0].0.to_string_lossy().starts_with('_') {
                haul.leave(own[0].0.display(), "it belongs to no task");
            }
            continue;
        };
        let mut card = task(&record);
        let described = named("description.md")
            .and_then(|(path, bytes)| haul.or_leave(path.display(), document::decode(bytes)));
        card.description = described.unwrap_or_default().trim().into();
        add_log(&mut card, &named("log.jsonl").map(|file| haul.lines(file)).unwrap_or_default());
        card.attachments = own
            .iter()
            .map(|(path, _)| path.clone())
            .filter(|path| path.iter().nth(1).is_some_and(|folder| folder == "attachments"))
            .collect();
        haul.cards.push(card);
        add_parts(&mut haul, own);
    }
    haul
}

fn task(record: &Value) -> Card {
    let (life, review) = (text(&record["lifecycleStatus"]), text(&record["reviewStatus"]));
    let was = if life == "active" { review } else { life };
    Card {
        id: text(&record["id"]),
        title: text(&record["title"]),
        // Its code has not come along, so there is nothing here to merge.
        ending: ending(&was).or(["approved", "needs_changes", "cleanup-blocked"]
            .contains(&&*was)
            .then_some(Status::Review)),
        is_archived: record["archivedAt"].is_string(),
        created: time(&text(&record["createdAt"])),
        project: optional(&record["projectRoot"]),
        notes: optional(&record["branch"])
            .map(|branch| (NoteKind::Log, format!("Its work is on the branch {branch}")))
            .into_iter()
            .collect(),
        was,
        ..Card::default()
    }
}

/// A long message was written in chunks.
fn add_log(card: &mut Card, entries: &[Value]) {
    let continues = |a: &Value, b: &Value| {
        a["chunk"].as_u64().is_some_and(|number| b["chunk"].as_u64() == number.checked_add(1))
    };
    for chunks in entries.chunk_by(continues) {
        let kind = match &*text(&chunks[0]["kind"]) {
            "comment" => NoteKind::Comment,
            "steer" => NoteKind::Steer,
            _ => NoteKind::Log,
        };
        let message: String = chunks.iter().filter_map(|chunk| chunk["message"].as_str()).collect();
        card.add_note(kind, &[&text(&chunks[0]["ts"])], &message);
    }
}

fn add_parts(haul: &mut Haul, files: &[File]) {
    let mut rest: Vec<_> =
        files.iter().filter(|(path, _)| path.iter().nth(1) == Some("hierarchy".as_ref())).collect();
    for (level, folder, parent) in LEVELS {
        let is_record = |(path, _): &mut &File| {
            path.iter().nth(2) == Some(folder.as_ref())
                && (folder_of(path) == folder || path.ends_with("feature.json"))
        };
        let mut records: Vec<Value> =
            rest.extract_if(.., is_record).filter_map(|file| haul.document(file)).collect();
        records.sort_by_key(|record| record["orderIndex"].as_u64());
        haul.cards.extend(records.iter().map(|record| part(record, level, parent)));
    }
    for (path, _) in rest {
        haul.leave(path.display(), "it is a record of noetic's own runs");
    }
}

fn part(record: &Value, level: Level, parent: &str) -> Card {
    let was = text(&record["status"]);
    let mut card = Card {
        id: text(&record["id"]),
        title: text(&record["title"]),
        description: optional(&record["assertion"]).unwrap_or_else(|| text(&record["description"])),
        acceptance: optional(&record["acceptanceCriteria"])
            .or_else(|| optional(&record["verification"])),
        ending: ending(&was).filter(|status| *status == Status::Done),
        created: time(&text(&record["createdAt"])),
        level: Some(level),
        was,
        ..Card::default()
    };
    card.link(EdgeKind::Parent, optional(&record[parent]));
    card.link(EdgeKind::Blocks, items(&record["featureIds"]).iter().map(text));
    card.link(EdgeKind::Related, optional(&record["taskId"]).filter(|_| level == Level::Feature));
    card
}
