//! This module records a person's answer to the question of a task's agent or planner.

use super::decision::Decision;
use crate::domain::error::{Error, Result};
use crate::domain::event::Event;
use crate::domain::question::Question;
use crate::domain::text::Text;
use crate::projections::task::Task;

/// Records the answer to question `number`, or to the first open question if no number is given.
/// `words` is the number of a choice, or a free-form answer. `key` is an idempotency key.
pub fn answer(
    decision: &mut Decision,
    task: &Task,
    number: Option<u32>,
    words: &str,
    key: Option<&str>,
) -> Result<()> {
    let is_meant = |(it, _): &(u32, _)| number.is_none_or(|number| number == *it);
    let Some((number, question)) = task.open_questions().into_iter().find(is_meant) else {
        let which = number.map(|number| format!(" {number}")).unwrap_or_default();
        let error = Error::refused(format!("{} has no open question{which}", task.id));
        return Err(
            error.hint(format!("`nightsmith steer {} TEXT` sends its agent a message", task.id))
        );
    };
    let answer = resolve_answer(question, words).map_err(Error::invalid)?;
    decision.emit_keyed(Some(&task.id), key, Event::QuestionAnswered { number, answer });
    Ok(())
}

/// Returns the choice that `words` selects if it is a number, and otherwise `words` itself. A choice
/// that is itself a number is selected by that number, and never by its position.
pub fn resolve_answer(question: &Question, words: &str) -> Result<Text, String> {
    let words = words.trim();
    let Ok(number) = words.parse::<usize>() else { return Ok(words.into()) };
    let texts = || question.choices.iter().map(|it| it.inline().unwrap_or_default().trim());
    if texts().any(|text| text == words) {
        return Ok(words.into());
    }
    let Some(numbered) = number.checked_sub(1).and_then(|index| question.choices.get(index)) else {
        // Where the choices are quantities, another number is an answer of the person's own.
        let is_quantity = texts().all(|text| text.contains(|c: char| c.is_ascii_digit()));
        let count = question.choices.len();
        return is_quantity
            .then(|| words.into())
            .ok_or_else(|| format!("the choices are 1 to {count}; for another answer, use words"));
    };
    let meant = numbered.inline().unwrap_or_default().trim();
    let has_number = |text: &&str| text.split(|c: char| !c.is_ascii_digit()).any(|it| it == words);
    match texts().find(has_number).filter(|_| !has_number(&meant)) {
        Some(other) => {
            Err(format!("{words} could mean {other:?} or {meant:?}; answer in those words"))
        }
        None => Ok(numbered.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_never_selects_a_choice_that_it_may_not_mean() {
        let cases: [(&[&str], _, _); _] = [
            (&["3", "5", "10"], "3", Some("3")),
            (&["3", "5", "10"], "10", Some("10")),
            (&["3", "5", "10"], "2", Some("5")),
            (&["3", "5", "10"], "7", Some("7")),
            (&["3 tries", "5 tries", "10 tries"], "3", None),
            (&["Retry 3 times", "Retry 5 times", "Retry 10 times"], "3", None),
            (&["1 try", "5 tries", "10 tries"], "1", Some("1 try")),
            (&["red", "green", "blue"], " 3 ", Some("blue")),
            (&["red", "green", "blue"], "4", None),
            (&["red", "green", "blue"], "pink", Some("pink")),
            (&[], "30", Some("30")),
        ];
        for (choices, words, expected) in cases {
            let choices = choices.iter().copied().map(Into::into).collect();
            let question = Question { question: "Which?".into(), choices };
            assert_eq!(resolve_answer(&question, words).ok(), expected.map(Into::into), "{words}");
        }
    }
}
