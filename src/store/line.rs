//! One line of the log: its JSON, and its link in the hash chain.

use std::borrow::Cow;
use std::iter;
use std::ops::Range;
use std::sync::Arc;

use arrayvec::ArrayString;
use compact_str::CompactString;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::domain::event::{Event, Record};
use crate::domain::id::TaskId;
use crate::domain::text::Blob;
use crate::domain::time::Time;
use crate::projections::fold::Fold;

pub const FORMAT: u32 = 1;
const HASH_DIGITS: usize = 32;
const BEFORE_HASH: &str = ",\"hash\":\"";
const AFTER_HASH: &str = "\"}";
/// What follows the part of a line that is hashed, with the newline.
pub(super) const ENDING_BYTES: usize = BEFORE_HASH.len() + HASH_DIGITS + AFTER_HASH.len() + 1;

pub type Hash = ArrayString<HASH_DIGITS>;

/// The place just after a line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub seq: u64,
    pub offset: u64,
    pub hash: Hash,
}

/// One line of `events.jsonl`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Envelope<'a, Data> {
    /// The version of the log's format.
    v: u32,
    /// Counts from 1, without gaps.
    seq: u64,
    ts: Time,
    #[serde(borrow)]
    event: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<TaskId>,
    #[schemars(with = "String")]
    actor: CompactString,
    data: Data,
    /// The idempotency key of the request that this event answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    /// A version that does not know this event may go on writing after it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    optional: bool,
    /// The transaction goes on in the next line.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    more: bool,
}

#[derive(Clone, Debug)]
pub struct Line {
    pub seq: u64,
    /// Its place in the bytes that were read with it, without its newline.
    source: (Arc<Vec<u8>>, Range<usize>),
    /// Absent where a later version wrote something that this one cannot read.
    pub record: Option<Record>,
    pub(super) optional: bool,
    pub(super) more: bool,
}

impl Line {
    pub fn bytes(&self) -> &[u8] {
        &self.source.0[self.source.1.clone()]
    }

    /// For showing to an agent. Where it differs, its hash is still that of the true line.
    pub fn without_holdout(&self) -> Option<Self> {
        let mut record = self.record.clone()?;
        record.event.hide_holdout();
        let hidden = Some(record).filter(|record| Some(record) != self.record.as_ref())?;
        let line = body(&hidden, self.more).ok()? + ending(split(self.bytes())?.1).trim_end();
        Self::decode(line.as_bytes())
    }

    pub fn apply(&self, fold: &mut Fold) {
        match &self.record {
            Some(record) => fold.apply(record),
            None => fold.skip(self.seq, self.optional),
        }
    }

    /// Reads a line, without its newline and without regard to its hash.
    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        Self::decode_in(&Arc::new(bytes.into()), 0..bytes.len())
    }

    pub(super) fn decode_in(chunk: &Arc<Vec<u8>>, range: Range<usize>) -> Option<Self> {
        let text = str::from_utf8(&chunk[range.clone()]).ok()?;
        let source = (chunk.clone(), range);
        if let Some((record, more)) = usual_line(text) {
            return Some(Self {
                seq: record.seq,
                source,
                record: Some(record),
                optional: false,
                more,
            });
        }
        let Envelope::<&RawValue> { v, seq, ts, event, task, actor, data, key, optional, more } =
            serde_json::from_str(text).ok()?;
        let record =
            event_of(&event, data).map(|event| Record { seq, time: ts, task, actor, key, event });
        let known = v == FORMAT;
        let (record, optional) = (record.filter(|_| known), optional && known);
        Some(Self { seq, source, record, optional, more })
    }
}

fn event_of<'de>(
    name: &'de str,
    data: impl Deserializer<'de, Error = serde_json::Error>,
) -> Option<Event> {
    let tagged = MapDeserializer::<_, serde_json::Error>::new(iter::once((name, Data(data))));
    Event::deserialize(MapAccessDeserializer::new(tagged)).ok()
}

/// Lets any JSON be the value of a `MapDeserializer`.
struct Data<D>(D);

impl<'de, D: Deserializer<'de>> IntoDeserializer<'de, D::Error> for Data<D> {
    type Deserializer = D;

    fn into_deserializer(self) -> D {
        self.0
    }
}

/// A task's line as `body` writes it, and whether more follow. Most of a replay's time goes to
/// parsing, and knowing where each field is halves that. Any other line takes the general way.
fn usual_line(text: &str) -> Option<(Record, bool)> {
    let (seq, rest) = text.strip_prefix(r#"{"v":1,"seq":"#)?.split_once(',')?;
    let mut rest = rest.strip_prefix('"')?;
    let mut field = |label: &str| {
        let value = rest.strip_prefix(label)?;
        let (value, after) = value.split_at(value.bytes().position(|b| b == b'"' || b == b'\\')?);
        rest = after.strip_prefix("\",\"")?;
        Some(value)
    };
    let (time, name) = (field("ts\":\"")?, field("event\":\"")?);
    let (task, actor) = (field("task\":\"")?.parse().ok()?, field("actor\":\"")?.into());
    let data = rest.strip_prefix("data\":")?;
    let data = data.get(..split(data.as_bytes())?.0.len())?;
    let (data, more) =
        data.strip_suffix(r#","more":true"#).map_or((data, false), |data| (data, true));
    let mut json = serde_json::Deserializer::from_str(data);
    let event = event_of(name, &mut json).filter(|_| json.end().is_ok())?;
    let time = usual_time(time)?;
    Some((Record { seq: seq.parse().ok()?, time, task: Some(task), actor, key: None, event }, more))
}

/// `2026-12-25T02:14:07.120Z`, and no other form.
fn usual_time(text: &str) -> Option<Time> {
    const FORM: &[u8] = b"0000-00-00T00:00:00.000Z";
    let fits =
        |(byte, form): (u8, &u8)| if *form == b'0' { byte.is_ascii_digit() } else { byte == *form };
    let digits = (text.len() == FORM.len() && text.bytes().zip(FORM).all(fits))
        .then_some(text.as_bytes())?;
    let number = |at: Range<usize>| {
        digits[at].iter().fold(0, |sum, digit| sum * 10 + i16::from(digit - b'0'))
    };
    let [month, day, hour, minute, second] =
        [5, 8, 11, 14, 17].map(|at| i8::try_from(number(at..at + 2)).unwrap_or(-1));
    let whole = DateTime::new(number(0..4), month, day, hour, minute, second, 0).ok()?;
    Some(Time(Offset::UTC.to_timestamp(whole).ok()?.as_millisecond() + i64::from(number(20..23))))
}

/// A record's line, up to where its hash goes.
pub(super) fn body(record: &Record, more: bool) -> serde_json::Result<String> {
    let mut data = serde_json::to_value(&record.event)?[record.event.name()].take();
    drop_nulls(&mut data);
    let mut body = serde_json::to_string(&Envelope {
        v: FORMAT,
        seq: record.seq,
        ts: record.time,
        event: record.event.name().into(),
        task: record.task.clone(),
        actor: record.actor.clone(),
        data,
        key: record.key.clone(),
        optional: record.event.is_optional(),
        more,
    })?;
    body.pop();
    Ok(body)
}

fn drop_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}

/// The end of the line whose hash is `hash`.
pub(super) fn ending(hash: &str) -> String {
    [BEFORE_HASH, hash, AFTER_HASH, "\n"].concat()
}

/// Splits a line, without its newline, into its body and the hash that it states.
pub(super) fn split(line: &[u8]) -> Option<(&[u8], &str)> {
    let (body, ending) = line.split_at(line.len().checked_sub(ENDING_BYTES - 1)?);
    let hash = str::from_utf8(ending).ok()?.strip_prefix(BEFORE_HASH)?.strip_suffix(AFTER_HASH)?;
    Some((body, hash))
}

/// A line, without whatever has come to stand after its hash.
pub(super) fn up_to_ending(line: &[u8]) -> &[u8] {
    let end = memchr::memmem::find(line, BEFORE_HASH.as_bytes()).map(|at| at + ENDING_BYTES - 1);
    end.and_then(|end| line.get(..end)).unwrap_or(line)
}

/// That of a line with its newline. It has only hexadecimal digits, or none.
pub(super) fn stated_hash(line: &[u8]) -> &str {
    let hash = split(line.trim_ascii_end()).map(|(_, hash)| hash);
    hash.filter(|hash| hash.bytes().all(|it| it.is_ascii_hexdigit())).unwrap_or_default()
}

/// Whether the last of these lines leaves its transaction open.
pub(super) fn has_more(lines: &[u8]) -> bool {
    split(lines.trim_ascii_end()).is_some_and(|(body, _)| body.ends_with(br#","more":true"#))
}

/// Each that these lines name, once. A quote in text is escaped, so only a key can look like this,
/// and those of a later version's events are found too.
pub(super) fn blobs(lines: &[u8]) -> Vec<Blob> {
    let named = memchr::memmem::find_iter(lines, br#"{"blob":""#);
    let read =
        |at| serde_json::Deserializer::from_slice(&lines[at..]).into_iter::<Blob>().next()?.ok();
    let mut blobs: Vec<_> = named.filter_map(read).collect();
    blobs.sort_by(|a, b| a.hash.cmp(&b.hash));
    blobs.dedup();
    blobs
}

impl Position {
    /// The position after these lines, or the number of the first that breaks the chain. None is parsed.
    pub(super) fn through(&self, lines: &[u8]) -> Result<Self, u64> {
        lines.split_inclusive(|byte| *byte == b'\n').try_fold(self.clone(), |position, line| {
            let parts = line.strip_suffix(b"\n").and_then(split);
            let next = parts.map(|(body, stated)| (position.after(body), stated));
            next.filter(|(next, stated)| *next.hash == **stated)
                .map(|(next, _)| next)
                .ok_or(position.seq + 1)
        })
    }

    /// The position after one more line, with this body.
    pub(super) fn after(&self, body: &[u8]) -> Self {
        Self {
            seq: self.seq + 1,
            offset: self.offset + (body.len() + ENDING_BYTES) as u64,
            hash: link(&self.hash, body),
        }
    }

    /// Moves past `bytes`, which were decoded as `line`, or says why they cannot come next.
    pub(super) fn pass(&mut self, bytes: &[u8], line: Option<Line>) -> Result<Line, String> {
        if bytes.ends_with(b"\r") {
            return Err("its line ending was changed to CRLF".into());
        }
        let not_an_event = || "it is not an event".to_owned();
        let (body, stated) = split(bytes).ok_or_else(not_an_event)?;
        let line = line.ok_or_else(not_an_event)?;
        let next = self.after(body);
        if line.seq != next.seq {
            return Err(format!("its seq is {}, so lines are missing or repeated", line.seq));
        }
        if *stated != *next.hash {
            return Err("its hash does not match its content".into());
        }
        *self = next;
        Ok(line)
    }
}

/// The hash of a line with this body, after a line with the hash `before`.
pub(super) fn link(before: &Hash, body: &[u8]) -> Hash {
    let hash = blake3::Hasher::new().update(before.as_bytes()).update(body).finalize();
    hex(&hash.as_bytes()[..HASH_DIGITS / 2])
}

/// `Hash::to_hex` takes as long as the hashing.
fn hex(bytes: &[u8]) -> Hash {
    let mut digits = [0; HASH_DIGITS];
    for (pair, byte) in digits.as_chunks_mut().0.iter_mut().zip(bytes) {
        *pair = [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
    }
    Hash::from_byte_string(&digits).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_usual_time_is_read_as_any_other(
            text in r"(19|20)[0-9]{2}-[01][0-9]-[0-3][0-9]T[0-2][0-9]:[0-6][0-9]:[0-5][0-9]\.[0-9]{3}Z"
        ) {
            let expected = text.parse::<jiff::Timestamp>().ok().map(|it| Time(it.as_millisecond()));
            prop_assert_eq!(usual_time(&text), expected);
        }
    }
}
