//! This module defines `Proof`, which says what the tests show about a change, and `Ship`, which
//! says how much they must show before the change is merged or deployed unattended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumString, VariantNames};

use super::error::Result;
use super::load::{Load, ReadText};
use super::task::Verdict;
use super::text::{Text, TextList, pluralize};

/// A `Proof` lists the tests that need a change, and says which of the changed functions the tests
/// check. `L` is the type of a list of names. A function is named as `PATH: NAME`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Proof<L = Vec<String>> {
    /// The tests that fail without the change and pass with it. If any function could be broken on
    /// purpose, this is empty unless one of these tests noticed a break.
    pub tests: L,
    /// The changed functions in which a test noticed a deliberate break.
    pub checked: L,
    /// For each checked function, the first few tests that noticed, each as `PATH: NAME: TEST`.
    pub checked_by: L,
    /// The changed functions that were broken on purpose, with no test noticing.
    pub unchecked: L,
    /// The changed functions for which no break compiled and ran within the time limit.
    pub untried: L,
    /// The changed source files in a language that Nightsmith cannot parse.
    pub unparsed: L,
}

/// A `Proof` as the log stores it, with no entry for an empty list.
pub type StoredProof = Proof<Option<TextList>>;

/// A `Ship` is the least evidence with which work is merged or deployed without a person.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    PartialOrd,
    Serialize,
    Deserialize,
    JsonSchema,
    EnumString,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Ship {
    /// The work passes the gate.
    Green,
    /// The work is proven, or has no unchecked function.
    #[default]
    Checked,
    /// The work is proven.
    Proven,
}

impl Ship {
    /// Returns true if work with this verdict is good enough. A waiver is a person's own decision.
    pub fn is_met(self, verdict: Verdict, has_unchecked_functions: bool) -> bool {
        match (verdict, self) {
            (Verdict::Unverified, _) | (Verdict::Passed, Self::Proven) => false,
            (Verdict::Passed, Self::Checked) => !has_unchecked_functions,
            (Verdict::Proven | Verdict::Waived, _) | (Verdict::Passed, Self::Green) => true,
        }
    }
}

impl<L> Proof<L> {
    fn lists(&self) -> [&L; 6] {
        [
            &self.tests,
            &self.checked,
            &self.checked_by,
            &self.unchecked,
            &self.untried,
            &self.unparsed,
        ]
    }

    fn from_lists([tests, checked, checked_by, unchecked, untried, unparsed]: [L; 6]) -> Self {
        Self { tests, checked, checked_by, unchecked, untried, unparsed }
    }
}

impl Proof {
    /// Converts the proof to the form that the log stores.
    pub fn stored(&self) -> StoredProof {
        Proof::from_lists(self.lists().map(|names| TextList::unless_empty(names)))
    }

    /// Returns the tests that are known to check `function`, which is named as `PATH: NAME`.
    pub fn tests_that_check(&self, function: &str) -> impl Iterator<Item = &str> {
        self.checked_by.iter().filter_map(move |it| it.strip_prefix(function)?.strip_prefix(": "))
    }

    /// Returns true if any changed function was broken on purpose, and the tests were run on it.
    pub fn has_tried_any(&self) -> bool {
        !self.checked.is_empty() || !self.unchecked.is_empty()
    }

    /// Describes the proof in whole sentences, with counts and no names.
    pub fn summary(&self, verdict: Option<Verdict>) -> String {
        let mut sentences = vec![match self.tests.len() {
            0 if verdict == Some(Verdict::Proven) => {
                "The validation fails without this change and passes with it.".to_owned()
            }
            0 if !self.checked.is_empty() => {
                "No test both fails without this change and notices a break in it.".to_owned()
            }
            0 => "No test shows that this change is needed.".to_owned(),
            1 => "1 test fails without this change and passes with it.".to_owned(),
            count => format!("{count} tests fail without this change and pass with it."),
        }];
        let functions = |names: &[String]| pluralize(names.len(), "changed function");
        match (&self.checked[..], &self.unchecked[..], &self.untried[..]) {
            ([], [], _) => {}
            (_, [], []) => sentences.push("Every changed function is checked by a test.".into()),
            (checked, [], _) => sentences.push(format!("Tests check {}.", functions(checked))),
            (_, unchecked, _) => {
                sentences.push(format!("No test checks {}.", functions(unchecked)));
            }
        }
        if !self.untried.is_empty() {
            sentences.push(format!("Nightsmith did not try {}.", functions(&self.untried)));
        }
        if !self.unparsed.is_empty() {
            let files = pluralize(self.unparsed.len(), "changed file");
            sentences.push(format!("Nightsmith cannot parse the language of {files}."));
        }
        sentences.join(" ")
    }
}

impl StoredProof {
    /// Returns the texts that may be moved to blobs.
    pub fn texts_mut(&mut self) -> Vec<&mut Text> {
        let Self { tests, checked, checked_by, unchecked, untried, unparsed } = self;
        let lists = [tests, checked, checked_by, unchecked, untried, unparsed];
        lists.into_iter().flatten().map(|list| &mut list.0).collect()
    }
}

impl Load for StoredProof {
    type Loaded = Proof;

    fn load(&self, read: ReadText) -> Result<Proof> {
        let [tests, checked, checked_by, unchecked, untried, unparsed] =
            self.lists().map(|list| list.load(read).map(Option::unwrap_or_default));
        Ok(Proof::from_lists([tests?, checked?, checked_by?, unchecked?, untried?, unparsed?]))
    }
}
