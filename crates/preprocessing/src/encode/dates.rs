//! Features of a date.

use std::f64::consts::TAU;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use wellfit_core::{Feature, Kind};
use wellfit_data::Calendar;

const DAY: f64 = 86_400.0;
const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// The sine and cosine of each twenty-fourth of a turn.
static TURN: LazyLock<[(f64, f64); 24]> =
    LazyLock::new(|| std::array::from_fn(|step| (TAU * step as f64 / 24.0).sin_cos()));

/// One feature of a date.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum DatePart {
    /// The days since 1970.
    Days,
    /// From 1 to 12.
    Month,
    /// From 1 for Monday to 7.
    Weekday,
    /// From 0 to 23.
    Hour,
    /// The sine of the month's angle in the year.
    MonthSine,
    /// Its cosine.
    MonthCosine,
    /// The sine of the hour's angle in the day.
    HourSine,
    /// Its cosine.
    HourCosine,
    /// Whether it is this weekday, from 0 for Monday.
    IsWeekday(u8),
}

impl DatePart {
    /// The parts worth having: a cycle counts if it varies, and the dates go round it.
    pub(super) fn choose(dates: impl Iterator<Item = f64>, native: bool) -> Vec<Self> {
        let (mut seen, mut first, mut last) = ([0_u32; 3], f64::INFINITY, f64::NEG_INFINITY);
        for (seconds, calendar) in with_calendars(dates) {
            let Some(Calendar { month, weekday, hour }) = calendar else { continue };
            seen = [seen[0] | 1 << month, seen[1] | 1 << weekday, seen[2] | 1 << hour];
            (first, last) = (first.min(seconds), last.max(seconds));
        }
        let cycles = [
            (300.0, Self::Month, vec![Self::MonthSine, Self::MonthCosine]),
            (13.0, Self::Weekday, (0..7).map(Self::IsWeekday).collect()),
            (0.8, Self::Hour, vec![Self::HourSine, Self::HourCosine]),
        ];
        let mut parts = vec![Self::Days];
        for ((days, plain, spread), seen) in cycles.into_iter().zip(seen) {
            if seen.count_ones() > 1 && last - first >= days * DAY {
                parts.extend(if native { vec![plain] } else { spread });
            }
        }
        parts
    }

    pub(super) fn feature(self, name: &str) -> Feature {
        let (label, kind) = match self {
            Self::Days => ("days since 1970", Kind::Numeric),
            Self::Month => ("month", Kind::Numeric),
            Self::Weekday => ("weekday", Kind::Numeric),
            Self::Hour => ("hour", Kind::Numeric),
            Self::MonthSine => ("month sine", Kind::Numeric),
            Self::MonthCosine => ("month cosine", Kind::Numeric),
            Self::HourSine => ("hour sine", Kind::Numeric),
            Self::HourCosine => ("hour cosine", Kind::Numeric),
            Self::IsWeekday(day) => (WEEKDAYS[usize::from(day)], Kind::Indicator),
        };
        Feature { name: format!("{name} ({label})"), kind }
    }

    /// The part's value. `fill` is the seconds that stand in for a missing date, or NaN to keep
    /// all its parts missing.
    pub fn value(self, seconds: f64, calendar: Option<Calendar>, fill: f64) -> f64 {
        let Some(Calendar { month, weekday, hour }) = calendar else {
            return if self == Self::Days || fill.is_nan() { fill / DAY } else { 0.0 };
        };
        match self {
            Self::Days => seconds / DAY,
            Self::Month => f64::from(month + 1),
            Self::Weekday => f64::from(weekday + 1),
            Self::Hour => f64::from(hour),
            Self::MonthSine => TURN[2 * usize::from(month)].0,
            Self::MonthCosine => TURN[2 * usize::from(month)].1,
            Self::HourSine => TURN[usize::from(hour)].0,
            Self::HourCosine => TURN[usize::from(hour)].1,
            Self::IsWeekday(day) => f64::from(day == weekday),
        }
    }
}

/// Each date with its calendar, which is worked out once for a run of equal dates.
pub(super) fn with_calendars(
    dates: impl Iterator<Item = f64>,
) -> impl Iterator<Item = (f64, Option<Calendar>)> {
    dates.scan((f64::NAN, None), |last, seconds| {
        if seconds != last.0 {
            *last = (seconds, Calendar::of(seconds));
        }
        Some(*last)
    })
}
