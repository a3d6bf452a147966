//! What a test runner says that it did.

use std::collections::HashMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::run::Ending;
use super::text::{Text, counted};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Census {
    /// Those whose output was read.
    pub runners: Vec<String>,
    /// How many summaries they printed.
    pub suites: u32,
    /// Tests that ran, to whatever result.
    pub ran: u32,
    /// Files or packages that ran without listing their tests.
    pub opaque: u32,
    /// Tests that failed, and files that did not load.
    pub failed: u32,
    /// Those files alone.
    pub unloaded: u32,
    /// With those that are expected to fail, or marked as still to do.
    pub skipped: u32,
    /// Whether a runner gave up with tests still to run, and said so.
    pub stopped_early: bool,
    /// Whether a runner started, and never reached its summary.
    pub unfinished: bool,
    /// Whether a runner found too little of the code covered.
    pub short_of_coverage: bool,
    /// The names of what failed, one a line.
    pub failures: Option<Text>,
}

/// How a validation ended, without what it printed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Score {
    pub ending: Ending,
    /// Absent where the output could not be read.
    pub census: Option<Census>,
}

impl Score {
    /// Whether it succeeded, and not by leaving before its tests had run.
    pub fn has_passed_whole(&self) -> bool {
        self.ending.is_success() && self.census.as_ref().is_none_or(|census| !census.unfinished)
    }

    pub fn failures_mut(&mut self) -> Option<&mut Text> {
        self.census.as_mut()?.failures.as_mut()
    }
}

impl Census {
    /// Tests, and files or packages that stand for some.
    pub fn size(&self) -> u32 {
        self.ran.saturating_add(self.opaque)
    }

    /// Whether every test that there is had its turn.
    pub fn is_whole(&self) -> bool {
        !self.stopped_early && !self.unfinished && self.unloaded == 0
    }

    /// None, unless the text has been taken out of its blob.
    pub fn failures(&self) -> impl Iterator<Item = &str> {
        self.failures.iter().filter_map(Text::inline).flat_map(str::lines)
    }

    /// The failures that `earlier` had too, and the new ones. Two tests may share a name.
    pub fn failures_against(&self, earlier: &Self) -> (Vec<&str>, Vec<&str>) {
        let mut known = HashMap::<_, i64>::new();
        earlier.failures().for_each(|name| *known.entry(name).or_default() += 1);
        self.failures().partition(|name| {
            known.get_mut(*name).is_some_and(|left| {
                *left -= 1;
                *left >= 0
            })
        })
    }

    /// Whether each failure is known by name to be one of `earlier`'s.
    pub fn fails_only_as(&self, earlier: &Self) -> bool {
        let (old, new) = self.failures_against(earlier);
        !old.is_empty() && new.is_empty() && self.failed <= earlier.failed
    }
}

impl fmt::Display for Census {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let packages = || match self.opaque {
            1 => "1 file or package".to_owned(),
            count => format!("{count} files or packages"),
        };
        match (self.ran, self.opaque) {
            (ran, 0) => write!(f, "{} ran", counted(ran, "test"))?,
            (0, _) => write!(f, "{} ran", packages())?,
            (ran, _) => write!(f, "{} and {} ran", counted(ran, "test"), packages())?,
        }
        write!(f, ", {} failed, {} skipped", self.failed, self.skipped)?;
        if self.stopped_early || self.unfinished {
            f.write_str(", and then the runner stopped")?;
        }
        Ok(())
    }
}
