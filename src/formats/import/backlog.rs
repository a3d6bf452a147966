//! A Backlog.md folder.

use serde::Deserialize;

use super::{Card, File, Haul, ending, folder_of, priority, time};
use crate::domain::card::NoteKind;
use crate::domain::input::List;
use crate::domain::task::{EdgeKind, Status};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Keys {
    id: Option<String>,
    title: Option<String>,
    status: Option<String>,
    priority: Option<String>,
    created_date: Option<String>,
    milestone: Option<String>,
    #[serde(alias = "parent")]
    parent_task_id: Option<String>,
    assignee: Option<List>,
    labels: Option<List>,
    dependencies: Option<List>,
}

pub fn read(files: &[File]) -> Haul {
    let mut haul = Haul::default();
    for file in files {
        if !["tasks", "completed", "drafts"].contains(&folder_of(&file.0)) {
            haul.leave(file.0.display(), "it is no task");
        } else if let Some((keys, body)) = haul.markdown(file) {
            haul.cards.push(card(keys, &body, file));
        }
    }
    // Older files say `task-4` for what the project's prefix has since made `BACK-4`.
    let ids: Vec<_> = haul.cards.iter().map(|card| card.id.to_lowercase()).collect();
    for (_, other) in haul.cards.iter_mut().flat_map(|card| &mut card.edges) {
        let name = other.to_lowercase();
        let is_old = name.starts_with("task-") && !ids.contains(&name);
        let is_meant = |id: &&String| {
            !id.starts_with("draft") && id.rsplit('-').next() == other.rsplit('-').next()
        };
        if let Some(id) = ids.iter().find(is_meant).filter(|_| is_old) {
            other.clone_from(id);
        }
    }
    haul
}

fn card(keys: Keys, body: &str, (path, _): &File) -> Card {
    let is_marker = |line: &str| {
        line.starts_with("<!-- ")
            && [":BEGIN -->", ":END -->"].iter().any(|end| line.trim_end().ends_with(end))
    };
    let (was, list) =
        (keys.status.unwrap_or_default(), |list: Option<List>| list.unwrap_or_default().0);
    let mut card = Card {
        id: keys.id.unwrap_or_default(),
        title: keys.title.unwrap_or_default(),
        description: body.lines().filter(|line| !is_marker(line)).collect::<Vec<_>>().join("\n"),
        ending: ending(&was).or((folder_of(path) == "completed").then_some(Status::Done)),
        is_archived: path.starts_with("archive"),
        priority: keys.priority.as_deref().and_then(priority),
        created: keys.created_date.as_deref().and_then(time),
        tags: list(keys.labels),
        was,
        ..Card::default()
    };
    card.tags.extend(
        keys.milestone.into_iter().chain((folder_of(path) == "drafts").then(|| "draft".into())),
    );
    card.link(EdgeKind::Blocks, list(keys.dependencies));
    card.link(EdgeKind::Parent, keys.parent_task_id);
    card.add_note(NoteKind::Log, &["Assigned to"], &list(keys.assignee).join(", "));
    card
}
