//! What the engine's decisions rest on besides the log.

use jiff::tz::TimeZone;

use crate::domain::config::Config;
use crate::domain::run::Protocol;

#[derive(Clone, Debug)]
pub struct Policy {
    pub config: Config,
    /// The one whose days, weeks and months count.
    pub zone: TimeZone,
    /// The agents that a subscription pays for.
    pub subscribed: Vec<Protocol>,
    /// Which disk is nearly full, as a clause.
    pub low_disk: Option<String>,
}

impl Policy {
    pub fn new(config: Config, zone: TimeZone) -> Self {
        Self { config, zone, subscribed: Vec::new(), low_disk: None }
    }
}
