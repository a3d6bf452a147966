//! This module stores sorted rows, as recent changes in memory on top of any number of stored
//! layers.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::iter;
use std::ops::Bound;
use std::rc::Rc;

use memchr::memmem::Finder;
use serde::Serialize;
use serde::de::DeserializeOwned;
use smallvec::SmallVec;

const TYPICAL_ROW_BYTES: usize = 768;

/// The key of a row. Most keys are short enough to need no allocation.
pub type Key = SmallVec<[u8; 24]>;
/// A key and its encoded row. An empty row means that the key was removed.
pub type EncodedRow = (Key, Vec<u8>);
pub type RowIter<'a, T = EncodedRow> = Box<dyn Iterator<Item = T> + 'a>;

/// A `Layer` is a sorted set of rows that were stored earlier.
///
/// A layer that turns out to be unreadable answers as if it were empty, and reports that through
/// `is_intact`. The caller must then discard every result that it computed from the layer.
pub trait Layer {
    fn get(&self, key: &[u8]) -> Option<Vec<u8>>;
    /// Returns the rows from `key` on, in key order.
    fn rows_from(&self, key: &[u8]) -> RowIter<'_>;
    /// Returns false once any read has failed.
    fn is_sound(&self) -> bool;
}

/// An `Entry` is what a scan finds under a key, before any decoding.
enum Entry<Row> {
    Changed(Option<Row>),
    Stored(Vec<u8>),
}

/// `Tables` is a sorted map of rows, in which changes in memory override the stored layers.
#[derive(Clone)]
pub struct Tables<Row> {
    /// The rows that changed since the layers were written. `None` marks a removed row.
    changes: BTreeMap<Key, Option<Row>>,
    /// The stored layers, newest first.
    layers: Vec<Rc<dyn Layer>>,
    /// True once a stored row could not be decoded.
    undecodable: Rc<Cell<bool>>,
}

impl<Row: Clone + Serialize + DeserializeOwned> Tables<Row> {
    pub fn from_layers(layers: Vec<Rc<dyn Layer>>) -> Self {
        Self { changes: BTreeMap::new(), layers, undecodable: Rc::default() }
    }

    /// Returns false once any read may have come from a damaged layer.
    pub fn is_intact(&self) -> bool {
        !self.undecodable.get() && self.layers.iter().all(|layer| layer.is_sound())
    }

    pub fn changed_rows(&self) -> usize {
        self.changes.len()
    }

    pub fn get(&self, key: &[u8]) -> Option<Row> {
        self.changes.get(key).map_or_else(|| self.stored(key), Clone::clone)
    }

    /// Takes a row out without cloning it. The caller must put the row back.
    pub fn take(&mut self, key: &[u8]) -> Option<Row> {
        match self.changes.get_mut(key) {
            Some(row) => row.take(),
            None => self.stored(key),
        }
    }

    pub fn put_all(&mut self, rows: Vec<(Key, Row)>) {
        let is_bulk = rows.len() > self.changes.len();
        let rows = rows.into_iter().map(|(key, row)| (key, Some(row)));
        // For many rows, sorting and merging is faster than inserting them one by one.
        if is_bulk { self.changes.append(&mut rows.collect()) } else { self.changes.extend(rows) }
    }

    pub fn put(&mut self, key: Key, row: Row) {
        self.changes.insert(key, Some(row));
    }

    pub fn remove(&mut self, key: Key) {
        if self.layers.is_empty() {
            self.changes.remove(&key);
        } else {
            self.changes.insert(key, None);
        }
    }

    /// Returns the rows whose keys start with `prefix`, in key order.
    pub fn scan(&self, prefix: Key) -> impl Iterator<Item = Row> + use<'_, Row> {
        self.scan_while(&prefix.clone(), move |key| key.starts_with(&prefix))
    }

    /// Returns the rows from `start` on, for as long as `is_wanted` accepts their keys.
    pub fn scan_while<F: Fn(&[u8]) -> bool>(
        &self,
        start: &[u8],
        is_wanted: F,
    ) -> impl Iterator<Item = Row> + use<'_, Row, F> {
        self.undecoded_from(start)
            .take_while(move |(key, _)| is_wanted(key))
            .filter_map(|(_, entry)| self.row_of(entry))
    }

    /// Returns the rows under `prefix` that may have each of `words` in some string, ignoring case.
    ///
    /// Decoding takes most of a scan's time. An encoded row has its strings as they are, so one that
    /// lacks a word can be skipped without that.
    pub fn scan_mentioning<'a>(&'a self, prefix: Key, words: &'a str) -> impl Iterator<Item = Row> {
        let words = words.split_whitespace().filter(|word| word.is_ascii());
        let finders: Vec<_> =
            words.map(|word| Finder::new(&word.to_ascii_lowercase()).into_owned()).collect();
        let may_match = move |entry: &Entry<Row>| {
            let Entry::Stored(bytes) = entry else { return true };
            let lower_case = bytes.to_ascii_lowercase();
            finders.iter().all(|it| it.find(&lower_case).is_some())
        };
        self.undecoded_from(&prefix.clone())
            .take_while(move |(key, _)| key.starts_with(&prefix))
            .filter(move |(_, entry)| may_match(entry))
            .filter_map(|(_, entry)| self.row_of(entry))
    }

    fn undecoded_from(
        &self,
        start: &[u8],
    ) -> impl Iterator<Item = (Key, Entry<Row>)> + use<'_, Row> {
        let changed = self.changes.range::<[u8], _>((Bound::Included(start), Bound::Unbounded));
        let changed = changed.map(|(key, row)| (key.clone(), Entry::Changed(row.clone())));
        let stored = merge_layers(&self.layers, start);
        merge(changed, stored.map(|(key, bytes)| (key, Entry::Stored(bytes))))
    }

    fn row_of(&self, entry: Entry<Row>) -> Option<Row> {
        match entry {
            Entry::Changed(row) => row,
            Entry::Stored(bytes) => self.decode(&bytes),
        }
    }

    /// Returns the rows of one new layer that combines the changes with all but the oldest `kept`
    /// layers.
    pub fn flatten(&self, kept: usize) -> impl Iterator<Item = EncodedRow> {
        let encode = |row| {
            postcard::to_extend(row, Vec::with_capacity(TYPICAL_ROW_BYTES))
                .expect("rows are plain data")
        };
        let changed = self.changes.iter();
        let changed = changed.map(move |(key, row)| (key.clone(), row.as_ref().map(encode)));
        let changed = changed.map(|(key, bytes)| (key, bytes.unwrap_or_default()));
        let rows = merge(changed, merge_layers(&self.layers[..self.layers.len() - kept], &[]));
        rows.filter(move |(_, bytes)| kept > 0 || !bytes.is_empty())
    }

    fn stored(&self, key: &[u8]) -> Option<Row> {
        self.decode(&self.layers.iter().find_map(|layer| layer.get(key))?)
    }

    fn decode(&self, bytes: &[u8]) -> Option<Row> {
        if bytes.is_empty() {
            return None;
        }
        postcard::from_bytes(bytes).inspect_err(|_| self.undecodable.set(true)).ok()
    }
}

/// Returns the rows of all `layers` from the key `from` on. Newer layers override older ones.
fn merge_layers<'a>(layers: &'a [Rc<dyn Layer>], from: &[u8]) -> RowIter<'a> {
    let each = layers.iter().map(|layer| layer.rows_from(from));
    each.reduce(|upper, lower| Box::new(merge(upper, lower))).unwrap_or(Box::new(iter::empty()))
}

/// Merges two sorted iterators. If both have a key, the row of `upper` wins.
fn merge<T>(
    upper: impl Iterator<Item = (Key, T)>,
    lower: impl Iterator<Item = (Key, T)>,
) -> impl Iterator<Item = (Key, T)> {
    let (mut upper, mut lower) = (upper.peekable(), lower.peekable());
    iter::from_fn(move || {
        let Some((key, _)) = upper.peek() else { return lower.next() };
        lower.next_if(|(other, _)| other < key).or_else(|| {
            let row = upper.next()?;
            lower.next_if(|(other, _)| *other == row.0);
            Some(row)
        })
    })
}
