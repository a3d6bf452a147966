//! A verb's reply as a tool's result: one object, without what would only cost tokens.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::verbs::remote::Answer;
use crate::verbs::reply::{Reply, Tasks};

/// The most items in one result, whatever was asked for.
pub const PAGE: u32 = 200;
/// What a list says of each task.
const ROW: [&str; 13] = [
    "id",
    "title",
    "kind",
    "status",
    "verdict",
    "column",
    "priority",
    "project",
    "graph",
    "blocked_by",
    "claim",
    "approval",
    "failure",
];

/// `page` is how many tasks a list may hold, of which it was asked for one more.
pub fn of(answer: Answer, page: usize) -> Value {
    let Answer { reply, notes } = answer;
    let rows = |tasks: &[_]| {
        let mut rows = json!(tasks);
        for row in rows.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            row.retain(|key, _| ROW.contains(&key.as_str()));
        }
        rows
    };
    let mut result = match &reply {
        Reply::Listed(tasks) if tasks.len() > page => {
            json!({ "tasks": rows(&tasks[..page]), "next": tasks[page - 1].id })
        }
        Reply::Listed(tasks) => json!({ "tasks": rows(tasks) }),
        Reply::Changed(Tasks::Several(tasks)) | Reply::Merged(Tasks::Several(tasks)) => {
            json!({ "tasks": rows(tasks) })
        }
        Reply::Notes(all) => latest("entries", all),
        Reply::Memories(all) => json!({ "results": all }),
        Reply::Projects(all) => json!({ "projects": all }),
        Reply::Graphs(all) => latest("dags", all),
        _ => json!(reply),
    };
    if let Some(tasks) = result.get_mut("tasks").and_then(Value::as_array_mut) {
        tasks.iter_mut().filter_map(Value::as_object_mut).for_each(drop_blanks);
    } else if let Some(task) = result.as_object_mut().filter(|it| it.contains_key("column")) {
        drop_blanks(task);
    }
    if !notes.is_empty() {
        result["notes"] = notes.into();
    }
    result
}

/// Of a list that has the oldest first.
fn latest(name: &str, all: &[impl Serialize]) -> Value {
    let earlier = all.len().saturating_sub(PAGE as usize);
    let mut result = json!({ name: all[earlier..] });
    if earlier > 0 {
        result["earlier"] = earlier.into();
    }
    result
}

fn drop_blanks(task: &mut Map<String, Value>) {
    task.retain(|_, value| {
        !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty())
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_keeps_its_latest_and_counts_the_rest() {
        let result = latest("dags", &[7; PAGE as usize + 3]);
        assert_eq!(result, json!({ "dags": vec![7; PAGE as usize], "earlier": 3 }));
    }
}
