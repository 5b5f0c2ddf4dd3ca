//! The rules for recurring tasks, and their times. Those are milliseconds since 1970.

use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::{Problem, Setting, closest, quoted};

/// The zone of a task that names none.
pub const DEFAULT_ZONE: &str = "UTC";

/// The name of a task, and when it runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recurrence {
    /// Unique among the tasks and topics of its consumer group.
    pub name: String,
    /// The cron expression.
    pub cron: String,
    /// The IANA name of its time zone.
    pub zone: String,
}

/// A cron expression in a time zone.
#[derive(Clone, Debug)]
pub struct Cron {
    pattern: croner::Cron,
    zone: TimeZone,
}

impl Cron {
    /// Reads and checks both.
    pub fn new(cron: &str, zone: &str) -> Result<Self, Problem> {
        Ok(Self { pattern: pattern(cron)?, zone: time_zone(zone)? })
    }

    /// The first due time after `time`.
    pub fn after(&self, time: i64) -> Option<i64> {
        let found = self.pattern.find_next_occurrence(&self.second_of(time)?, false);
        Some(found.ok()?.timestamp().as_millisecond())
    }

    /// The last due time that is not after `time`.
    pub fn latest(&self, time: i64) -> Option<i64> {
        let found = self.pattern.find_previous_occurrence(&self.second_of(time)?, true);
        Some(found.ok()?.timestamp().as_millisecond()).filter(|found| *found <= time)
    }

    fn second_of(&self, time: i64) -> Option<jiff::ZonedDateTime> {
        Some(
            Timestamp::from_second(time.div_euclid(1000))
                .ok()?
                .to_zoned_datetime(self.zone.clone()),
        )
    }
}

pub(crate) fn pattern(cron: &str) -> Result<croner::Cron, Problem> {
    const HINT: &str = "write minute, hour, day of the month, month and day of the week, as in \
                        \"0 3 * * *\"; a sixth field in front is the second";
    let refuse = |why: &str| {
        Problem::new(
            format!("{} is no cron expression: {}", quoted(cron), why.escape_debug()),
            HINT,
        )
    };
    let fields = Vec::from_iter(cron.split_whitespace());
    let ([_, hour, _, _, _] | [_, _, hour, _, _, _]) = fields[..] else {
        return Err(refuse(&format!("it needs 5 or 6 fields, and has {}", fields.len())));
    };
    if !cron.is_ascii() {
        return Err(refuse("it has a character that is not ASCII"));
    }
    // A task of every hour keeps its pace when the clocks change. Any other names times of day, each
    // of which runs once.
    let rule = if hour == "*" { FixedTimeRule::SingleValue } else { FixedTimeRule::All };
    let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(rule).build();
    let pattern = parser.parse(cron).map_err(|error| refuse(&error.to_string()))?;
    match pattern
        .find_next_occurrence(&Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC), true)
    {
        Ok(_) => Ok(pattern),
        Err(_) => Err(refuse("no date matches it")),
    }
}

pub(crate) fn time_zone(name: &str) -> Result<TimeZone, Problem> {
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let known = Vec::from_iter(jiff::tz::db().available().map(|it| it.as_str().to_owned()));
        let hint = match closest(name, known.iter().map(String::as_str)) {
            Some(meant) => format!("did you mean \"{meant}\"?"),
            None => "write an IANA name, such as \"Europe/Warsaw\" or \"UTC\"".to_owned(),
        };
        Problem::new(format!("{} is no time zone", quoted(name)), hint)
    })
}

/// Why a task cannot have this name, which becomes part of a topic's.
pub fn check_name(name: &str) -> Result<(), Problem> {
    crate::check_topic(name).map_err(|_| {
        Problem::new(
            format!("a task cannot be named {}", quoted(name)),
            "use only ASCII letters, digits, `.`, `_` and `-`, as in \"nightly-report\"",
        )
    })
}

/// Whether a task has this option.
pub fn takes(setting: Setting) -> bool {
    matches!(setting, Setting::Backoff | Setting::MaxBackoff | Setting::Timeout) || setting.recurs()
}

/// Why a task cannot have the option or attribute `name`.
pub fn without_option(name: &str) -> Problem {
    Problem::new(
        format!("a recurring task has no option `{name}`"),
        "remove it: a task takes only `#[retry]`, `#[timeout]`, `#[transactional]`, `#[produces]` \
         and `#[init]`",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The due times after `from`, in UTC.
    fn times(cron: &str, from: &str, count: usize) -> Vec<String> {
        let cron = Cron::new(cron, "Europe/Warsaw").unwrap();
        let from = from.parse::<Timestamp>().unwrap().as_millisecond();
        let times = std::iter::successors(cron.after(from), |time| cron.after(*time)).take(count);
        let checked = times.inspect(|time| assert_eq!(cron.latest(time + 999), Some(*time)));
        checked
            .map(|it| Timestamp::from_millisecond(it).unwrap().to_string()[5..16].into())
            .collect()
    }

    #[test]
    fn a_time_that_daylight_saving_skips_or_doubles_runs_once() {
        let (spring, autumn) = ("2025-03-29T12:00:00Z", "2025-10-25T12:00:00Z");
        assert_eq!(times("30 2 * * *", spring, 2), ["03-30T01:00", "03-31T00:30"]);
        assert_eq!(times("30 2 * * *", autumn, 2), ["10-26T00:30", "10-27T01:30"]);
        assert_eq!(times("0 30 2,9 * * *", spring, 2), ["03-30T01:00", "03-30T07:30"]);
        assert_eq!(times("0 30 2,9 * * *", autumn, 2), ["10-26T00:30", "10-26T08:30"]);
    }

    #[test]
    fn a_task_of_every_hour_keeps_its_pace() {
        let hours = times("0 * * * *", "2025-10-25T23:30:00Z", 3);
        assert_eq!(hours, ["10-26T00:00", "10-26T01:00", "10-26T02:00"]);
    }

    #[test]
    fn mistakes_are_named() {
        for (cron, zone, text) in [
            ("0 3 * *", "UTC", "and has 4"),
            ("@daily", "UTC", "and has 1"),
            ("0 25 * * *", "UTC", "is no cron expression"),
            ("é 3 * * *", "UTC", "not ASCII"),
            ("0 0 30 2 *", "UTC", "no date matches it"),
            ("0 3 * * *", "Europe/Warsow", "did you mean \"Europe/Warsaw\"?"),
            ("0 3 * * *", "Etc/Unknown", "is no time zone"),
        ] {
            let problem = Cron::new(cron, zone).unwrap_err().to_string();
            assert!(problem.contains(text), "{problem}");
        }
    }
}
