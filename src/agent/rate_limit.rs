//! This module recognises rate limits and outages in an agent's error message, and parses the time
//! at which a limit is lifted.

use crate::domain::hours::time_of_day;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

const SIGNS: [&str; 5] = [
    "hit your",
    "out of extra usage",
    "limit reached",
    "too many requests",
    "request rejected (429)",
];
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
/// How long ago a time of day may be and still mean today. A time that has only just passed was
/// rounded, or comes from a clock that differs, and does not mean tomorrow.
const JUST_PAST_MINUTES: i64 = 30;

/// Returns true if `error` reports a rate limit. Pass only an agent's final error, because any
/// other output may quote something that the agent read.
pub fn is_limit(error: &str) -> bool {
    let error = error.to_lowercase();
    let is_about_usage = ["limit", "usage", "429"].iter().any(|word| error.contains(word));
    let is_about_size = ["context", "token limit", "output limit", "recursion"]
        .iter()
        .any(|word| error.contains(word));
    is_about_usage && !is_about_size && SIGNS.iter().any(|sign| error.contains(sign))
}

/// Returns true if an agent's final error says that the model's API is down.
pub fn is_outage(error: &str) -> bool {
    const WORDS: [&str; 5] = [
        "API Error: 5",
        "API Error: Connection",
        "API Error: Unable to connect",
        "overloaded_error",
        "model is at capacity",
    ];
    WORDS.iter().any(|words| error.contains(words))
}

/// Returns the time at which `error` says that the limit is lifted. A time without a zone is in the
/// zone of `now`.
pub fn reset(error: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let after = |words: &str| Some(error.split_once(words)?.1.trim().trim_end_matches('.'));
    if let Some(seconds) = after("|").and_then(|seconds| seconds.parse().ok()) {
        return Timestamp::from_second(seconds).ok();
    }
    if let Some(span) = after("again in ").or_else(|| after("resets in ")) {
        return Some(now.checked_add(span.parse::<Span>().ok()?).ok()?.timestamp());
    }
    let when = after("resets ").or_else(|| after("again at ")).or_else(|| after("reset at "))?;
    let (when, zone) = match when.lines().next()?.split_once('(') {
        Some((when, zone)) => (when, TimeZone::get(zone.split(')').next()?).ok()?),
        None => (when, now.time_zone().clone()),
    };
    parse_time(&when.to_lowercase(), &ZonedDateTime::new(now.timestamp(), zone))
}

/// Returns the nearest time that `when` can mean. Examples of `when` are `dec 28th, 2026 11:38 am`,
/// `may 28 at 7pm` and `10pm`.
fn parse_time(when: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let when = when.replace(',', " ").split_whitespace().collect::<Vec<_>>().join(" ");
    let when = when.replace(" am", "am").replace(" pm", "pm");
    let words: Vec<_> = when.split(' ').collect();
    let time = words.iter().find_map(|word| time_of_day(word.trim_end_matches('.')));
    let on = |date: Date| {
        let local = date.to_datetime(time.unwrap_or_default());
        local.to_zoned_datetime(now.time_zone().clone()).ok().map(|zoned| zoned.timestamp())
    };
    let first_word_index = |names: &[&str]| {
        (0..).zip(names).find(|(_, name)| words[0].starts_with(*name)).map(|it| it.0)
    };
    if let Some(month) = first_word_index(&MONTHS) {
        let day = words.get(1)?.trim_end_matches(char::is_alphabetic).parse().ok()?;
        let years = match words.get(2).and_then(|year| year.parse().ok()) {
            Some(year) => year..=year,
            None => now.year() - 1..=now.year().saturating_add(1),
        };
        let moments = years.filter_map(|year| on(Date::new(year, month + 1, day).ok()?));
        return moments
            .min_by_key(|moment| moment.as_second().abs_diff(now.timestamp().as_second()));
    }
    let is_day = |date: &Date| {
        first_word_index(&WEEKDAYS).is_none_or(|day| day == date.weekday().to_monday_zero_offset())
    };
    let earliest = now.timestamp().as_second() - JUST_PAST_MINUTES * 60;
    let days = (-1..=7).map(|days| now.date().saturating_add(Span::new().days(days)));
    time.and(days.filter(is_day).filter_map(on).find(|moment| moment.as_second() >= earliest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_known_wording_is_read_with_its_zone_and_date() {
        let now = "2026-12-26T07:00-05:00[America/New_York]".parse().unwrap();
        let cases = [
            (
                "You've hit your session limit · resets 2:30pm (Pacific/Auckland)",
                "2026-12-27T01:30:00Z",
            ),
            (
                "You've hit your weekly limit · resets May 28 at 7pm (Europe/Madrid)",
                "2027-05-28T17:00:00Z",
            ),
            ("You've hit your limit · resets 10pm", "2026-12-27T03:00:00Z"),
            (
                "You're out of extra usage · resets Apr 23 at 4pm (America/Sao_Paulo)",
                "2027-04-23T19:00:00Z",
            ),
            ("Weekly limit reached · resets Dec 2, 7pm (Europe/Moscow)", "2026-12-02T16:00:00Z"),
            ("Weekly limit reached · resets Jan 2, 12am (UTC)", "2027-01-02T00:00:00Z"),
            ("5-hour limit reached · resets 2pm (Pacific/Auckland)", "2026-12-27T01:00:00Z"),
            ("Claude AI usage limit reached|1749924000", "2025-06-14T18:00:00Z"),
            ("You've hit your Opus limit · resets Mon 12:00am", "2026-12-28T05:00:00Z"),
            ("You've hit your Sonnet limit · resets 6:55am", "2026-12-26T11:55:00Z"),
            ("You've hit your limit · resets 6am", "2026-12-27T11:00:00Z"),
            (
                "You’ve hit your usage limit. Upgrade (https://a.example) or try again at 12:38 PM.",
                "2026-12-26T17:38:00Z",
            ),
            (
                "You’ve hit your usage limit. Try again at Dec 28th, 2026 11:38 AM.",
                "2026-12-28T16:38:00Z",
            ),
            (
                "You’ve hit your usage limit. Try again in 2 hours 5 minutes.",
                "2026-12-26T14:05:00Z",
            ),
            ("You've hit your monthly spend limit", ""),
            ("You've hit your limit · resets 2pm (Mars/Olympus)", ""),
            ("You've hit your limit · resets 27pm", ""),
            ("exceeded retry limit, last status: 429 Too Many Requests", ""),
        ];
        for (error, expected) in cases {
            assert!(is_limit(error), "{error}");
            assert_eq!(
                reset(error, &now).map(|it| it.to_string()).unwrap_or_default(),
                expected,
                "{error}"
            );
        }
    }

    #[test]
    fn other_errors_are_not_rate_limits() {
        for error in
            ["API Error: 500", "Context limit reached", "Quota exceeded.", "you hit your head"]
        {
            assert!(!is_limit(error), "{error}");
        }
    }

    proptest::proptest! {
        #[test]
        fn no_text_panics(when in "(resets |again in |\\|)(dec |mon )?[-0-9:apm é,(]{0,24}") {
            reset(&when, &"2026-12-26T07:00Z[UTC]".parse().unwrap());
        }
    }
}
