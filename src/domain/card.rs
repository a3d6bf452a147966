//! This module defines a task's planning data: due dates, estimates, notes and edits.

use crate::domain::gate_settings::GateSettings;
use std::str::FromStr;

use jiff::{Span, Timestamp, civil};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::limits;
use super::money::MicroUsd;
use super::task::{Base, Kind, Options, Priority, Project, Spec};
use super::text::Text;

/// A `Due` is a due date such as `2027-01-15`, or a time in RFC 3339.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Due(pub String);

impl FromStr for Due {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let moment = text.parse::<Timestamp>().map(|moment| moment.to_string());
        let local = || match text.len() {
            ..=10 => text.parse::<civil::Date>().map(|date| date.to_string()),
            _ => text.parse::<civil::DateTime>().map(|time| time.to_string()),
        };
        let fault = |_| format!("{text:?} is not a date such as 2027-01-15");
        moment.or_else(|_| local()).map(Self).map_err(fault)
    }
}

/// An `Estimate` is a number of points, a duration such as `2h`, or a size from `XS` to `XL`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Estimate(pub String);

impl FromStr for Estimate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // `Span` cannot parse a fraction of a day or a week, so those are parsed as plain numbers.
        let number = text.strip_suffix(['d', 'w']).unwrap_or(text);
        let is_known = number.parse().is_ok_and(|count: f64| (0.0..1e6).contains(&count))
            || text.parse().is_ok_and(|span: Span| span.is_positive())
            || ["XS", "S", "M", "L", "XL"].contains(&&*text.to_uppercase());
        let fault = || format!("{text:?} is not an estimate such as 3, 90m, 2h, 1d or M");
        (is_known && text.len() <= limits::TAG_BYTES).then(|| Self(text.into())).ok_or_else(fault)
    }
}

/// Converts a title to a form for file names. Returns `None` if it has no letters or digits.
pub fn slug(title: &str) -> Option<String> {
    let title = title.to_lowercase();
    let words = title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let slug = words.collect::<Vec<_>>().join("-");
    let slug = slug[..slug.floor_char_boundary(limits::SLUG_BYTES)].trim_end_matches('-');
    (!slug.is_empty()).then(|| slug.into())
}

/// A `NoteKind` says what a note on a task is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NoteKind {
    /// A progress report from whoever works on the task.
    Log,
    Comment,
    /// An instruction for the task's agent.
    Steer,
}

/// An `Edit` holds the fields of a task that changed. Fields that were unset are listed in
/// `cleared`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Edit {
    pub title: Option<Text>,
    pub prompt: Option<Text>,
    pub kind: Option<Kind>,
    pub priority: Option<Priority>,
    pub tags: Option<Vec<String>>,
    pub due: Option<Due>,
    pub estimate: Option<Estimate>,
    pub validate: Option<Text>,
    /// The gate settings that changed.
    pub checks: Option<Box<GateSettings>>,
    pub max_micro_usd: Option<MicroUsd>,
    /// The other options that changed, such as the agent.
    pub options: Option<Box<Options>>,
    pub project: Option<Project>,
    /// The new base. It is applied only if `project` is present too.
    pub base: Option<Base>,
    pub cleared: Option<Vec<ClearableField>>,
    /// Why a person weakened the validation of a task that had been claimed.
    pub waiver: Option<Text>,
}

/// A `ClearableField` is a field of a task that an edit can unset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ClearableField {
    Kind,
    Due,
    Estimate,
    Validate,
}

impl Edit {
    /// Returns whether the edit changes the validation or any gate setting.
    pub fn changes_validation(&self) -> bool {
        self.validate.is_some()
            || self.checks.is_some()
            || self.cleared.iter().flatten().any(|it| *it == ClearableField::Validate)
    }

    pub fn apply(self, spec: &mut Spec) {
        fn set<T>(field: &mut T, new: Option<T>) {
            if let Some(new) = new {
                *field = new;
            }
        }
        for field in self.cleared.unwrap_or_default() {
            match field {
                ClearableField::Kind => spec.kind = None,
                ClearableField::Due => spec.due = None,
                ClearableField::Estimate => spec.estimate = None,
                ClearableField::Validate => spec.options.validate = None,
            }
        }
        if let Some(new) = self.options {
            spec.options = new.over(std::mem::take(&mut spec.options));
        }
        set(&mut spec.title, self.title);
        set(&mut spec.prompt, self.prompt);
        set(&mut spec.kind, self.kind.map(Some));
        set(&mut spec.priority, self.priority);
        set(&mut spec.tags, self.tags.map(Some));
        set(&mut spec.due, self.due.map(Some));
        set(&mut spec.estimate, self.estimate.map(Some));
        // A validation that is set on the task itself covers exactly that task, so it is not
        // partial.
        if let Some(checks) = spec.options.checks.as_mut().filter(|_| self.validate.is_some()) {
            checks.partial = None;
        }
        set(&mut spec.options.validate, self.validate.map(Some));
        set(&mut spec.options.max_micro_usd, self.max_micro_usd.map(Some));
        if let Some(new) = self.checks {
            spec.options.checks =
                new.with_defaults(*spec.options.checks.take().unwrap_or_default()).boxed();
        }
        if self.project.is_some() {
            (spec.project, spec.base) = (self.project, self.base);
        }
    }

    /// Returns the texts that may be moved to blobs.
    pub fn texts_mut(&mut self) -> Vec<&mut Text> {
        let texts = [&mut self.title, &mut self.prompt, &mut self.validate, &mut self.waiver];
        let checks = self.checks.iter_mut().flat_map(|checks| checks.texts_mut());
        let options = self.options.iter_mut().flat_map(|options| options.texts_mut());
        texts.into_iter().flatten().chain(checks).chain(options).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unambiguous_date_is_accepted() {
        let due = |text: &str| text.parse::<Due>().ok().map(|due| due.0);
        assert_eq!(due("2027-01-15").unwrap(), "2027-01-15");
        assert_eq!(due("2027-01-15 17:00").unwrap(), "2027-01-15T17:00:00");
        assert_eq!(due("2027-01-15T17:00:00+02:00").unwrap(), "2027-01-15T15:00:00Z");
        assert_eq!(["01/02/2027", "2027-02-30", "soon"].map(due), [None, None, None]);
    }

    #[test]
    fn an_estimate_is_points_a_duration_or_a_size() {
        let is_estimate = |text: &str| text.parse::<Estimate>().is_ok();
        assert!(["3", "0.5", "90m", "1h30m", "1.5d", "2 days", "xl"].into_iter().all(is_estimate));
        assert!(!["-1", "-2h", "NaN", "lots"].into_iter().any(is_estimate));
    }

    #[test]
    fn a_slug_keeps_letters_and_digits() {
        assert_eq!(slug(" Fix: café's #2 (v1.0)! ").unwrap(), "fix-café-s-2-v1-0");
        assert_eq!(slug("?!"), None);
    }
}
