//! This module defines amounts of money, which are stored as whole numbers.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Sub};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A `MicroUsd` is an amount in millionths of a US dollar.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct MicroUsd(pub u64);

impl MicroUsd {
    /// Converts from dollars. Returns `None` unless `usd` is at least zero and under a billion.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "range checked")]
    pub fn from_usd(usd: f64) -> Option<Self> {
        (0.0..1e9).contains(&usd).then(|| Self((usd * 1e6).round() as u64))
    }

    #[expect(clippy::cast_precision_loss, reason = "exact below nine billion dollars")]
    pub fn usd(self) -> f64 {
        self.0 as f64 / 1e6
    }
}

impl Add for MicroUsd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// Subtraction saturates at zero.
impl Sub for MicroUsd {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for MicroUsd {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self(0), Add::add)
    }
}

impl fmt::Display for MicroUsd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = if (1..10_000).contains(&self.0) { 4 } else { 2 };
        write!(f, "${:.digits$}", self.usd())
    }
}

/// A `Spend` is the total cost of several agent calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spend {
    /// The sum of the costs that were reported.
    pub known: MicroUsd,
    pub calls: u64,
    /// The number of calls that reported no cost.
    pub unknown_calls: u64,
    /// True if any cost in `known` may differ from the bill.
    pub estimated: bool,
}

impl Spend {
    /// Adds one call. `cost` is `None` if the call reported no cost.
    pub fn add(&mut self, cost: Option<MicroUsd>, estimated: bool) {
        self.calls += 1;
        self.unknown_calls += u64::from(cost.is_none());
        self.known = self.known + cost.unwrap_or_default();
        self.estimated |= estimated;
    }

    /// Returns the total in dollars, or `None` if calls were made and none reported a cost.
    pub fn usd(self) -> Option<f64> {
        (self.calls == 0 || self.unknown_calls < self.calls).then(|| self.known.usd())
    }

    pub fn is_exact(self) -> bool {
        self.unknown_calls == 0 && !self.estimated
    }
}

impl Sum for Spend {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, it| Self {
            known: sum.known + it.known,
            calls: sum.calls + it.calls,
            unknown_calls: sum.unknown_calls + it.unknown_calls,
            estimated: sum.estimated || it.estimated,
        })
    }
}

impl fmt::Display for Spend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let about = if self.estimated { "~" } else { "" };
        let or_more = if self.unknown_calls > 0 { "+" } else { "" };
        match self.usd() {
            Some(_) => write!(f, "{about}{}{or_more}", self.known),
            None => f.write_str("unknown"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_that_nobody_reported_is_unknown() {
        let mut spend = Spend::default();
        assert_eq!(spend.to_string(), "$0.00");
        spend.add(None, false);
        assert_eq!((spend.usd(), spend.to_string().as_str()), (None, "unknown"));
        spend.add(MicroUsd::from_usd(0.25), true);
        assert_eq!((spend.usd(), spend.to_string().as_str()), (Some(0.25), "~$0.25+"));
    }

    #[test]
    fn a_negative_or_non_finite_amount_is_refused() {
        for usd in [-0.01, f64::NAN, f64::INFINITY] {
            assert_eq!(MicroUsd::from_usd(usd), None);
        }
    }
}
