//! Money, as a whole number.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Millionths of a US dollar.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MicroUsd(pub u64);

impl MicroUsd {
    /// Nothing for an amount that is negative or absurd.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "range checked")]
    pub fn from_usd(usd: f64) -> Option<Self> {
        (0.0..1e9).contains(&usd).then(|| Self((usd * 1e6).round() as u64))
    }

    #[expect(clippy::cast_precision_loss, reason = "exact below nine billion dollars")]
    pub fn usd(self) -> f64 {
        self.0 as f64 / 1e6
    }
}

/// What a number of agent calls cost together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spend {
    known: MicroUsd,
    calls: u64,
    unknown_calls: u64,
    estimated: bool,
}

impl Spend {
    pub fn add(&mut self, cost: Option<MicroUsd>, estimated: bool) {
        self.calls += 1;
        self.unknown_calls += u64::from(cost.is_none());
        self.known.0 = self.known.0.saturating_add(cost.unwrap_or_default().0);
        self.estimated |= estimated;
    }

    /// Nothing where calls were made and none reported a cost: that is unknown, not zero.
    pub fn usd(self) -> Option<f64> {
        (self.calls == 0 || self.unknown_calls < self.calls).then(|| self.known.usd())
    }

    pub fn is_exact(self) -> bool {
        self.unknown_calls == 0 && !self.estimated
    }
}

impl fmt::Display for Spend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(usd) = self.usd() else { return f.write_str("unknown") };
        let about = if self.estimated { "~" } else { "" };
        let or_more = if self.unknown_calls > 0 { "+" } else { "" };
        let digits = if usd > 0.0 && usd < 0.1 { 4 } else { 2 };
        write!(f, "{about}${usd:.digits$}{or_more}")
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
    fn nonsense_is_no_amount() {
        for usd in [-0.01, f64::NAN, f64::INFINITY] {
            assert_eq!(MicroUsd::from_usd(usd), None);
        }
    }
}
