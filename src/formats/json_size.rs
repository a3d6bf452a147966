//! This module rejects JSON that is small as text but huge once parsed, such as a list of a million
//! zeros.

use crate::domain::error::{Error, Result};
use crate::domain::limits;

/// The number of plain values that take about as much memory as one object.
pub const VALUES_PER_OBJECT: usize = 4;

/// Returns the most values that a document of this many bytes may have.
pub fn max_values(bytes: usize) -> usize {
    limits::DOCUMENT_VALUES.max(bytes / limits::BYTES_PER_VALUE)
}

/// Fails if `json` has more values than its size allows.
pub fn check(json: &[u8]) -> Result<()> {
    let most = max_values(json.len());
    (values(json) <= most).then_some(()).ok_or_else(|| too_many_values(most))
}

/// Returns the error for a document that has more than `most` values.
pub fn too_many_values(most: usize) -> Error {
    let cause = format!("it has too many values; a document of its size may have at most {most}");
    Error::invalid(cause).hint("split it up")
}

/// Estimates the number of values in `json` without parsing it, weighting each by its memory use.
pub fn values(json: &[u8]) -> usize {
    let (mut values, mut is_in_string, mut is_item, mut bytes) = (0, false, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' if is_in_string => _ = bytes.next(),
            _ if is_in_string || byte.is_ascii_whitespace() => continue,
            // A nested list takes as much memory as an object, and even fewer bytes to write.
            b'[' if is_item => values += VALUES_PER_OBJECT,
            b',' | b'[' => values += 1,
            b'{' => values += VALUES_PER_OBJECT,
            _ => {}
        }
        is_item = matches!(byte, b',' | b'[');
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_small_values_are_refused_and_long_text_is_not() {
        let many = |item: &str| format!("[{}]", item.repeat(limits::DOCUMENT_VALUES + 1));
        for (json, is_accepted) in [
            (many("1,"), false),
            (many("{}"), false),
            ("[".repeat(limits::DOCUMENT_VALUES / 2), false),
            (format!("{:?}", many("\",{[")), true),
            (many("\"a sentence of a length that a task's title has\","), true),
        ] {
            assert_eq!(check(json.as_bytes()).is_ok(), is_accepted, "{json:.40}");
        }
    }
}
