//! This module defines field types for values that users type.
//!
//! Each type accepts the usual spellings and validates its own value, so the same rule applies to a
//! flag, a task file, the config and a JSON request.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::SeqAccessDeserializer;
use serde::{Deserialize, Deserializer, Serialize, de};
use strum::VariantNames;

use super::limits;
use super::money::MicroUsd;

/// Returns the known word of which `word` is most likely a misspelling, if any is close enough.
pub fn closest_match<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let normalize = |word: &str| word.to_lowercase().replace(['_', '-'], "");
    let word = normalize(word.get(..limits::NAME_BYTES).unwrap_or(word));
    known
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &normalize(candidate)), candidate))
        .filter(|(similarity, _)| *similarity > 0.84)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// A `ScalarVisitor` deserializes any scalar through `FromStr`, so that `5` and `"5"` are the same.
pub struct ScalarVisitor<T>(&'static str, PhantomData<T>);

impl<T: FromStr<Err = String>> ScalarVisitor<T> {
    /// Deserializes a `T`. An error for a value that is not a scalar says that `expected` was
    /// expected.
    pub fn read<'de, D: Deserializer<'de>>(from: D, expected: &'static str) -> Result<T, D::Error> {
        from.deserialize_any(Self(expected, PhantomData))
    }
}

impl<T: FromStr<Err = String>> de::Visitor<'_> for ScalarVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.trim().parse().map_err(E::custom)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }
}

/// A `Word` is the name of one of an enum's variants, in upper or lower case.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Word<T>(pub T);

impl<T: FromStr + VariantNames> FromStr for Word<T> {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let parsed = word.to_lowercase().replace(['-', ' '], "_").parse();
        parsed.map(Self).map_err(|_| format!("{word:?} is not one of {}", T::VARIANTS.join(", ")))
    }
}

impl<'de, T: FromStr + VariantNames> Deserialize<'de> for Word<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        ScalarVisitor::read(from, "a word")
    }
}

/// A `Clearable` is an optional value in an edit. Empty text or the word `none` clears the field.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
#[schemars(inline)]
pub struct Clearable<T>(pub Option<T>);

impl<T: FromStr<Err = String>> FromStr for Clearable<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = Some(text.trim()).filter(|text| !matches!(*text, "" | "none"));
        text.map(str::parse).transpose().map(Self)
    }
}

impl<'de, T: FromStr<Err = String>> Deserialize<'de> for Clearable<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        ScalarVisitor::read(from, "text")
    }
}

/// A `Count` is a whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Count<const MAX: u32, const MIN: u32 = 1>(
    #[schemars(range(min = MIN, max = MAX))] pub u32,
);

/// A number of iterations.
pub type Iterations = Count<{ limits::ITERATIONS }>;
/// A number of extra runs of the validation, which may be 0.
pub type Runs = Count<{ limits::CONFIRM_RUNS }, 0>;
/// A number of iterations in a row, which may be 0.
pub type Streak = Count<{ limits::ITERATIONS }, 0>;
pub type Percent = Count<100>;
/// Any whole number from 0 up.
pub type Amount = Count<{ u32::MAX }, 0>;
/// The length of a lease, in seconds.
pub type Ttl = Count<{ limits::TTL_SECONDS }>;
/// The most items in one page of a list.
pub type PageLimit = Count<{ u32::MAX }>;
/// A number of tasks that run at once.
pub type Concurrency = Count<{ limits::CONCURRENCY }>;

impl<const MAX: u32, const MIN: u32> FromStr for Count<MAX, MIN> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.strip_suffix('%').filter(|_| MAX == 100).unwrap_or(text);
        let count = digits.parse().ok().filter(|count| (MIN..=MAX).contains(count));
        count.map(Self).ok_or_else(|| format!("{text:?} is not a whole number from {MIN} to {MAX}"))
    }
}

impl<'de, const MAX: u32, const MIN: u32> Deserialize<'de> for Count<MAX, MIN> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        ScalarVisitor::read(from, "a whole number")
    }
}

/// A `TimeSpan` is a length of time, in units of `UNIT` seconds. Fractions are allowed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct TimeSpan<const UNIT: u32>(#[schemars(range(min = 0))] f64);

pub type Seconds = TimeSpan<1>;
pub type Minutes = TimeSpan<60>;

impl<const UNIT: u32> TimeSpan<UNIT> {
    pub fn millis(self) -> u64 {
        super::time::millis(Duration::from_secs_f64(self.0 * f64::from(UNIT)))
    }
}

impl<const UNIT: u32> FromStr for TimeSpan<UNIT> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unit = if UNIT == 1 { "seconds" } else { "minutes" };
        let span = text.parse().ok().filter(|span| (0.0..=1e7).contains(span));
        span.map(Self).ok_or_else(|| format!("{text:?} is not a number of {unit}, from 0 up"))
    }
}

impl<'de, const UNIT: u32> Deserialize<'de> for TimeSpan<UNIT> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        ScalarVisitor::read(from, "a number")
    }
}

/// `Dollars` is an amount of US dollars, with or without a leading `$`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Dollars(#[schemars(range(min = 0))] f64);

impl Dollars {
    pub fn to_micro_usd(self) -> MicroUsd {
        MicroUsd::from_usd(self.0).unwrap_or_default()
    }
}

impl FromStr for Dollars {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let usd = text.strip_prefix('$').unwrap_or(text).parse().ok();
        let usd = usd.filter(|usd| MicroUsd::from_usd(*usd).is_some());
        usd.map(Self).ok_or_else(|| format!("{text:?} is not an amount of dollars, such as 2.50"))
    }
}

impl<'de> Deserialize<'de> for Dollars {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        ScalarVisitor::read(from, "an amount of dollars")
    }
}

/// A `Switch` is true or false. It also accepts `yes`, `no`, `on` and `off`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Switch(pub bool);

impl Switch {
    /// Returns the value of `switch`, or `default` if it is not set.
    pub fn is_on(switch: Option<Self>, default: bool) -> bool {
        switch.map_or(default, |switch| switch.0)
    }
}

impl FromStr for Switch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(Self(true)),
            "false" | "no" | "off" => Ok(Self(false)),
            _ => Err(format!("{text:?} is neither true nor false")),
        }
    }
}

impl<'de> Deserialize<'de> for Switch {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        ScalarVisitor::read(from, "true or false")
    }
}

/// A `Name` is a short text on one line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct Name(pub String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let name = name.trim();
        if (1..=limits::NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control) {
            return Ok(Self(name.to_owned()));
        }
        Err(format!("a name is one line of 1 to {} bytes", limits::NAME_BYTES))
    }
}

/// A `List` is a list of strings. A single string is accepted as a list of one item.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct List(pub Vec<String>);

impl FromStr for List {
    type Err = String;

    fn from_str(item: &str) -> Result<Self, String> {
        Self::bounded(if item.is_empty() { Vec::new() } else { vec![item.to_owned()] })
    }
}

impl List {
    /// Returns the list unless it has too many items. Each comma counts as one more item, because
    /// most lists are later split at commas.
    fn bounded(items: Vec<String>) -> Result<Self, String> {
        let count: usize = items.iter().map(|item| item.split(',').count()).sum();
        let too_many = || format!("a list has at most {} items", limits::FILE_TASKS);
        (count <= limits::FILE_TASKS).then_some(Self(items)).ok_or_else(too_many)
    }
}

impl<'de> Deserialize<'de> for List {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(ListVisitor)
    }
}

struct ListVisitor;

impl<'de> de::Visitor<'de> for ListVisitor {
    type Value = List;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list, or one item")
    }

    fn visit_str<E: de::Error>(self, item: &str) -> Result<List, E> {
        item.trim().parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, item: u64) -> Result<List, E> {
        self.visit_str(&item.to_string())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<List, A::Error> {
        List::bounded(Vec::deserialize(SeqAccessDeserializer::new(items))?)
            .map_err(de::Error::custom)
    }
}

impl JsonSchema for List {
    fn schema_name() -> Cow<'static, str> {
        "List".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["array", "string"], "items": { "type": "string" } })
    }
}
