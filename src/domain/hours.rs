//! This module defines the times of day that users type, and the hours in which an engine works.

use std::str::FromStr;

use jiff::civil::{Date, Time as TimeOfDay};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::input::ScalarVisitor;
use super::time::Time;

/// `Hours` is a span of each day, such as `22:00-07:00` or `10pm-7am Europe/Madrid`.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(with = "String", inline)]
pub struct Hours {
    start: TimeOfDay,
    end: TimeOfDay,
    zone: Option<TimeZone>,
}

/// A `Moment` is a time of day such as `07:00`, or a date and a time. A time zone may follow either.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
#[schemars(with = "String", inline)]
pub enum Moment {
    Exact(Time),
    Local { date: Option<Date>, time: TimeOfDay, zone: Option<TimeZone> },
}

impl Hours {
    /// Returns the start and the end of the span that `now` is in, or else of the next one. `local` is
    /// the machine's time zone.
    pub fn current_or_next(&self, now: Time, local: &TimeZone) -> (Time, Time) {
        self.spans(now, local).find(|(_, end)| now < *end).unwrap_or((now, now))
    }

    /// Returns the start and the end of the latest span that has ended.
    pub fn last(&self, now: Time, local: &TimeZone) -> Option<(Time, Time)> {
        self.spans(now, local).take_while(|(_, end)| *end <= now).last()
    }

    /// Returns the spans of the days around `now`, in order.
    fn spans<'a>(&'a self, now: Time, local: &'a TimeZone) -> impl Iterator<Item = (Time, Time)> {
        let zone = self.zone.as_ref().unwrap_or(local);
        let today = now.in_zone(zone).date();
        (-2..=2).filter_map(move |days| {
            let day = |days| today.saturating_add(Span::new().days(days));
            let last_day = day(days + i32::from(self.end <= self.start));
            Some((at(day(days), self.start, zone)?, at(last_day, self.end, zone)?))
        })
    }
}

impl Moment {
    /// Returns the time that this means at `now`. A time of day means the next such time.
    pub fn resolve(&self, now: Time, local: &TimeZone) -> Time {
        let (date, time, zone) = match self {
            Self::Exact(time) => return *time,
            Self::Local { date, time, zone } => (date, *time, zone.as_ref().unwrap_or(local)),
        };
        let today = now.in_zone(zone).date();
        let days = [today, today.saturating_add(Span::new().days(1))];
        let next = || days.into_iter().filter_map(|day| at(day, time, zone)).find(|it| *it >= now);
        date.map_or_else(next, |date| at(date, time, zone)).unwrap_or(now)
    }
}

fn at(date: Date, time: TimeOfDay, zone: &TimeZone) -> Option<Time> {
    Some(date.to_datetime(time).to_zoned_datetime(zone.clone()).ok()?.timestamp().into())
}

/// Reads a time of day such as `07:00`, `7am` or `10:30pm`.
pub fn time_of_day(word: &str) -> Option<TimeOfDay> {
    let clock = word.trim_end_matches(['a', 'p', 'm']);
    let (hour, minute) = clock.split_once(':').unwrap_or((clock, "0"));
    let hour = match (hour.parse::<i8>().ok()?, &word[clock.len()..]) {
        (hour @ 1..=12, "am") => hour % 12,
        (hour @ 1..=12, "pm") => hour % 12 + 12,
        (24, "") if minute == "00" => 0,
        (hour, "") if clock.contains(':') => hour,
        _ => return None,
    };
    TimeOfDay::new(hour, minute.parse().ok()?, 0, 0).ok()
}

fn typed_time(text: &str) -> Option<TimeOfDay> {
    time_of_day(&text.to_lowercase().replace(char::is_whitespace, ""))
}

/// Splits off the time zone at the end of `text`, if it has one.
fn split_zone(text: &str) -> Result<(&str, Option<TimeZone>), String> {
    let is_name = |word: &str| word.len() > 2 && word.starts_with(char::is_alphabetic);
    let split = text.trim().rsplit_once(char::is_whitespace);
    let Some((rest, name)) = split.filter(|(_, word)| is_name(word)) else {
        return Ok((text.trim(), None));
    };
    let unknown = |_| format!("{name:?} is not a time zone, such as Europe/Madrid or UTC");
    Ok((rest, Some(TimeZone::get(name).map_err(unknown)?)))
}

impl FromStr for Hours {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (span, zone) = split_zone(text)?;
        let ends = span.split_once(['-', '–', '—']).or(span.split_once(" to "));
        match ends.map(|(start, end)| (typed_time(start), typed_time(end))) {
            Some((Some(start), Some(end))) if start != end => Ok(Self { start, end, zone }),
            Some((Some(_), Some(_))) => Err(format!("the hours {text:?} end when they start")),
            _ => Err(format!("{text:?} is not a span of hours, such as 22:00-07:00")),
        }
    }
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(exact) = text.parse::<Timestamp>() {
            return Ok(Self::Exact(exact.into()));
        }
        let (rest, zone) = split_zone(text)?;
        let dated = rest.split_once([' ', 'T']).and_then(|(a, b)| Some((a.parse().ok()?, b)));
        let (date, time) = dated.map_or((None, rest), |(date, time)| (Some(date), time));
        let invalid = || format!("{text:?} is not a time, such as 07:00 or 2027-01-15 07:00");
        Ok(Self::Local { date, time: typed_time(time).ok_or_else(invalid)?, zone })
    }
}

impl Serialize for Hours {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let [start, end] = [self.start, self.end].map(|time| time.strftime("%R").to_string());
        let zone = self.zone.as_ref().and_then(TimeZone::iana_name).unwrap_or_default();
        to.serialize_str(format!("{start}-{end} {zone}").trim_end())
    }
}

impl<'de> Deserialize<'de> for Hours {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        ScalarVisitor::read(from, "a span of hours, such as 22:00-07:00")
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        ScalarVisitor::read(from, "a time, such as 23:00")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> Time {
        format!("2027-03-{text}Z").parse::<Timestamp>().unwrap().into()
    }

    /// In New York, the clocks go from 02:00 to 03:00 on the 14th.
    fn new_york() -> TimeZone {
        TimeZone::get("America/New_York").unwrap()
    }

    #[test]
    fn hours_follow_the_clock_of_their_zone() {
        for (hours, now, start, end) in [
            ("22:00-07:00", "12T20:00", "13T03:00", "13T12:00"),
            ("22:00-07:00", "13T11:59", "13T03:00", "13T12:00"),
            ("22:00-07:00", "13T12:00", "14T03:00", "14T11:00"),
            ("10 PM – 7 am", "13T12:00", "14T03:00", "14T11:00"),
            ("02:30-04:00", "13T12:00", "14T07:30", "14T08:00"),
            ("9:00 to 24:00 Asia/Tokyo", "13T12:00", "13T00:00", "13T15:00"),
        ] {
            let span = hours.parse::<Hours>().unwrap().current_or_next(time(now), &new_york());
            assert_eq!(span, (time(start), time(end)), "{hours} at {now}");
        }
        for invalid in ["22-7", "22:00", "22:00-25:00", "7:00-07:00", "1:00-2:00 Mars/Olympus"] {
            assert!(invalid.parse::<Hours>().is_err(), "{invalid}");
        }
    }

    #[test]
    fn a_time_of_day_means_the_next_such_time() {
        for (moment, expected) in [
            ("23:00", "14T04:00"),
            ("7am", "14T11:00"),
            ("07:00 UTC", "14T07:00"),
            ("2027-03-20 07:00", "20T11:00"),
            ("2027-03-20T07:00+01:00", "20T06:00"),
        ] {
            let resolved = moment.parse::<Moment>().unwrap().resolve(time("13T20:00"), &new_york());
            assert_eq!(resolved, time(expected), "{moment}");
        }
    }
}
