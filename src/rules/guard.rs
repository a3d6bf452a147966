//! Whether an interactive agent may stop, and what it is told if not.

use crate::domain::guard::StopRuling;

/// After one more block in a row, Claude Code would end the turn by itself.
pub const USUAL_BLOCKS: u32 = 8;

/// Only the last line of the final message counts, so that no quotation of the signal does.
pub fn rule(conversation: &str, message: &str, blocks: u32, is_red: bool) -> StopRuling {
    let last = message.trim_end().lines().next_back().unwrap_or_default().trim();
    match last.split_once("::").filter(|(_, id)| *id == conversation) {
        _ if is_red => StopRuling::Red,
        Some(("TASKMASTER_DONE", _)) => StopRuling::Done,
        Some(("TASKMASTER_BLOCKED", _)) if blocks > 0 => StopRuling::Stuck,
        _ => StopRuling::Unsignaled,
    }
}

/// No line of it is the signal alone, so repeating it releases nothing.
pub fn nudge(conversation: &str) -> String {
    format!(
        "Finished? Check with the completion-protocol skill.\n\
         If so, make this your last line: TASKMASTER_DONE::{conversation}\n\
         If stuck, say why, and put BLOCKED in place of DONE."
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::limits;

    #[test]
    fn only_the_last_line_is_a_signal() {
        use StopRuling::{Done, Red, Stuck, Unsignaled};
        for (message, blocks, expected) in [
            ("All done.\r\n\r\n TASKMASTER_DONE::s1 \r\n\r\n", 0, Done),
            ("TASKMASTER_DONE::s1\nOr not.", 0, Unsignaled),
            ("> TASKMASTER_DONE::s1", 0, Unsignaled),
            ("```\nTASKMASTER_DONE::s1\n```", 0, Unsignaled),
            ("I will say TASKMASTER_DONE::s1", 0, Unsignaled),
            ("TASKMASTER_DONE::s12", 0, Unsignaled),
            (&nudge("s1"), 1, Unsignaled),
            ("TASKMASTER_BLOCKED::s1", 0, Unsignaled),
            ("TASKMASTER_BLOCKED::s1", 1, Stuck),
            ("", 1, Unsignaled),
        ] {
            assert_eq!(rule("s1", message, blocks, false), expected, "{message}");
            assert_eq!(rule("s1", message, blocks, true), Red, "{message}");
        }
    }

    #[test]
    fn the_nudge_is_short() {
        let nudge = nudge(&"a".repeat(limits::ID_CHARS));
        assert!(nudge.lines().count() <= 4 && nudge.chars().count() <= 264, "{}", nudge.len());
    }
}
