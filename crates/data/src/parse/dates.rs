//! Dates and times in their usual spellings.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;

/// Which comes first in a date such as `01/02/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// 1 February.
    DayFirst,
    /// 2 January.
    MonthFirst,
}

const EPOCH: Date = Date::constant(1970, 1, 1);

const NAMED_MONTHS: [&str; 14] = [
    "%d %B %Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d/%b/%Y",
    "%d%b%Y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%B %d %Y",
    "%b %d %Y",
    "%A, %B %d, %Y",
    "%A, %d %B %Y",
    "%a, %d %b %Y",
    "%d-%b-%y",
    "%d %b %y",
];

/// The seconds since 1970 that `text` stands for, with the day first and with the month first.
pub(crate) fn date(text: &str) -> [Option<f64>; 2] {
    if !(6..=48).contains(&text.len()) {
        return [None; 2];
    }
    // The commonest spellings have a quicker parser, which would drop an offset if there were one.
    if let [_, _, _, _, b'-', _, _, b'-', _, _]
    | [_, _, _, _, b'-', _, _, b'-', _, _, _, _, _, b':', _, _, b':', _, _] = text.as_bytes()
        && let Ok(moment) = text.parse::<DateTime>()
    {
        return [Some(moment.duration_since(EPOCH.into()).as_secs_f64()); 2];
    }
    let with = |pattern: &str| {
        let (parts, used) = BrokenDownTime::parse_prefix(pattern, text).ok()?;
        // `%Y` would take 24 for the year 24.
        let day = parts.to_date().ok().filter(|day| day.year() >= 1000)?;
        Some(day.duration_since(EPOCH).as_secs_f64() + time(text.get(used..)?)?)
    };
    let Some((sizes, separator)) = numeric_shape(text) else {
        let named = text.bytes().filter(u8::is_ascii_digit).count() >= 3
            && text.bytes().filter(u8::is_ascii_alphabetic).count() >= 3;
        return [named.then(|| NAMED_MONTHS.into_iter().find_map(with)).flatten(); 2];
    };
    let numeric = |[a, b, c]: [u8; 3]| {
        with(str::from_utf8(&[b'%', a, separator, b'%', b, separator, b'%', c]).ok()?)
    };
    let year = match sizes {
        [4, 1 | 2, 1 | 2] => return [numeric(*b"Ymd"); 2],
        [1 | 2, 1 | 2, 4] => b'Y',
        // Without its zeros, 1.2.10 is more likely a version.
        [1 | 2, 1 | 2, 2] if separator == b'/' || sizes == [2, 2, 2] => b'y',
        _ => return [None; 2],
    };
    let day_first = numeric([b'd', b'm', year]);
    // Those who write dates with points put the day first.
    [day_first, if separator == b'.' { day_first } else { numeric([b'm', b'd', year]) }]
}

/// The lengths of three leading runs of digits, and the separator between them.
fn numeric_shape(text: &str) -> Option<([usize; 3], u8)> {
    let run = |from: usize| {
        Some(text.as_bytes().get(from..)?.iter().take_while(|b| b.is_ascii_digit()).count())
    };
    let first = run(0)?;
    let separator = *text.as_bytes().get(first).filter(|byte| b"-/.".contains(byte))?;
    let second = run(first + 1)?;
    let repeated = second > 0 && text.as_bytes().get(first + 1 + second) == Some(&separator);
    repeated.then_some(([first, second, run(first + second + 2)?], separator))
}

/// The seconds that what follows a date adds to it.
fn time(rest: &str) -> Option<f64> {
    if rest.is_empty() {
        return Some(0.0);
    }
    let rest = rest.strip_prefix(['T', ' ', ','])?.trim_start();
    let patterns = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
    patterns.into_iter().find_map(|pattern| {
        let (parts, used) = BrokenDownTime::parse_prefix(pattern, rest).ok()?;
        let offset = match rest.get(used..)?.trim_start() {
            "" | "Z" | "UTC" | "GMT" => 0,
            zone => {
                let read = |pattern| BrokenDownTime::parse(pattern, zone).ok()?.offset();
                ["%:z", "%z", "%:::z"].into_iter().find_map(read)?.seconds()
            }
        };
        Some(
            parts.to_time().ok()?.duration_since(Time::midnight()).as_secs_f64()
                - f64::from(offset),
        )
    })
}
