//! One line of the log: its JSON, and its link in the hash chain.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::domain::event::{Event, Record};
use crate::domain::id::TaskId;
use crate::domain::time::Time;
use crate::projections::fold::Fold;

pub const FORMAT: u32 = 1;
const HASH_DIGITS: usize = 32;
const BEFORE_HASH: &str = ",\"hash\":\"";
const AFTER_HASH: &str = "\"}";
/// What follows the part of a line that is hashed, with the newline.
pub(super) const ENDING_BYTES: usize = BEFORE_HASH.len() + HASH_DIGITS + AFTER_HASH.len() + 1;

/// The place just after a line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub seq: u64,
    pub offset: u64,
    pub hash: String,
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
    actor: String,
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
    /// Without its newline.
    pub text: String,
    /// Absent where a later version wrote something that this one cannot read.
    pub record: Option<Record>,
    optional: bool,
    pub(super) more: bool,
}

impl Line {
    pub fn apply(&self, fold: &mut Fold) {
        match &self.record {
            Some(record) => fold.apply(record),
            None => fold.skip(self.seq, self.optional),
        }
    }

    /// Reads a line, without its newline and without regard to its hash.
    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes).ok()?;
        let Envelope::<&RawValue> { v, seq, ts, event, task, actor, data, key, optional, more } =
            serde_json::from_str(text).ok()?;
        let tagged = MapDeserializer::<_, serde_json::Error>::new([(&*event, data)].into_iter());
        let event = Event::deserialize(MapAccessDeserializer::new(tagged)).ok();
        let record = event.map(|event| Record { seq, time: ts, task, actor, key, event });
        let known = v == FORMAT;
        let (record, optional) = (record.filter(|_| known), optional && known);
        Some(Self { seq, text: text.into(), record, optional, more })
    }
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

impl Position {
    /// The position after one more line, with this body.
    pub(super) fn after(&self, body: &[u8]) -> Self {
        let hash = blake3::Hasher::new().update(self.hash.as_bytes()).update(body).finalize();
        Self {
            seq: self.seq + 1,
            offset: self.offset + (body.len() + ENDING_BYTES) as u64,
            hash: hex(&hash.as_bytes()[..HASH_DIGITS / 2]),
        }
    }

    /// Reads the line that should come next, or says what is wrong with it.
    pub(super) fn read_next(&self, bytes: &[u8]) -> Result<(Line, Self), String> {
        if bytes.ends_with(b"\r") {
            return Err("its line ending was changed to CRLF".into());
        }
        let not_an_event = || "it is not an event".to_owned();
        let (body, stated) = split(bytes).ok_or_else(not_an_event)?;
        let line = Line::decode(bytes).ok_or_else(not_an_event)?;
        let next = self.after(body);
        if line.seq != next.seq {
            return Err(format!("its seq is {}, so lines are missing or repeated", line.seq));
        }
        if stated != next.hash {
            return Err("its hash does not match its content".into());
        }
        Ok((line, next))
    }
}

/// `Hash::to_hex` takes as long as the hashing.
fn hex(bytes: &[u8]) -> String {
    let mut digits = [0; HASH_DIGITS];
    for (pair, byte) in digits.as_chunks_mut().0.iter_mut().zip(bytes) {
        *pair = [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
    }
    String::from_utf8_lossy(&digits).into_owned()
}
