//! Numbers, with either decimal mark, thousands separators and units.

/// What separates a number's whole part from its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

impl DecimalMark {
    pub(crate) fn byte(self) -> u8 {
        if self == Self::Point { b'.' } else { b',' }
    }
}

/// A number without separators or units.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "csv"), expect(dead_code))]
pub(crate) struct Plain {
    pub(crate) value: f64,
    /// Whether it has a decimal mark.
    pub(crate) marked: bool,
    /// Whether that mark cannot be a thousands separator.
    pub(crate) proves_mark: bool,
}

/// The most digits that every `f64` holds exactly.
const EXACT_DIGITS: usize = 15;

/// Reads digits, a decimal mark and an exponent. Codes are not numbers: `007`, or a whole number
/// too long to store exactly.
#[inline]
pub(crate) fn plain_number(cell: &[u8], mark: DecimalMark) -> Option<Plain> {
    const TENS: [f64; EXACT_DIGITS + 1] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    let negative = *cell.first()? == b'-';
    let body = &cell[usize::from(negative)..];
    // A float printed in full needs no look at its single digits.
    if let [b'1'..=b'9', ..] | [b'0', b'.', ..] = body
        && body.len() > EXACT_DIGITS + 1
        && mark == DecimalMark::Point
        && body[..EXACT_DIGITS].contains(&b'.')
    {
        let value = fast_float2::parse(cell).ok().filter(|value: &f64| value.is_finite())?;
        return Some(Plain { value, marked: true, proves_mark: true });
    }
    let (mut mantissa, mut mark_at, mut exponent) = (0_u64, None, false);
    for (at, &byte) in body.iter().enumerate() {
        if byte.is_ascii_digit() {
            mantissa = mantissa.wrapping_mul(10).wrapping_add(u64::from(byte - b'0'));
        } else if byte == mark.byte() && mark_at.is_none() {
            mark_at = Some(at);
        } else if byte | 0x20 == b'e' && at > 0 {
            exponent = true;
            break;
        } else {
            return None;
        }
    }
    let (marked, whole) = (mark_at.is_some(), mark_at.unwrap_or(body.len()));
    let digits = body.len() - usize::from(marked);
    if digits == 0 || (body[0] == b'0' && body.get(1).is_some_and(u8::is_ascii_digit)) {
        return None;
    }
    let size = if exponent || digits > EXACT_DIGITS {
        long_number(body, mark_at, marked || exponent)?
    } else if marked {
        // Both are exact, so their quotient is correctly rounded (Clinger, 1990).
        mantissa as f64 / TENS[digits - whole]
    } else {
        mantissa as f64
    };
    let grouped = !exponent && digits == whole + 3 && (1..=3).contains(&whole) && body[0] != b'0';
    Some(Plain {
        value: if negative { -size } else { size },
        marked,
        proves_mark: marked && !grouped,
    })
}

/// [`plain_number`] for a whole number of under eight bytes, given as a little-endian word and its
/// length. It has no branch on the length, which varies too much to predict.
#[cfg(feature = "csv")]
#[inline]
pub(crate) fn short_integer((word, len): (u64, usize)) -> Option<f64> {
    const ONES: u64 = u64::MAX / 255;
    let negative = u64::from(word as u8 == b'-');
    let (word, len) = (word >> (8 * negative), len - negative as usize);
    // The shift drops the padding, and leaves zeros in front.
    let digits = (word ^ (ONES * u64::from(b'0'))).wrapping_shl(64 - 8 * len as u32);
    let stray = (digits | digits.wrapping_add(ONES * 6)) & (ONES * 0xf0) != 0;
    if stray | (len == 0) | ((word as u8 == b'0') & (len > 1)) {
        return None;
    }
    // Neighbours merge into numbers of two, four and eight digits.
    let pairs = (digits.wrapping_mul(10) + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100) + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let size = f64::from(fours as u32 * 10_000 + (fours >> 32) as u32);
    Some(f64::from_bits(size.to_bits() | negative << 63))
}

fn long_number(body: &[u8], mark_at: Option<usize>, inexact: bool) -> Option<f64> {
    let value: f64 = match mark_at {
        Some(at) if body[at] != b'.' => {
            fast_float2::parse([&body[..at], b".", &body[at + 1..]].concat())
        }
        _ => fast_float2::parse(body),
    }
    .ok()?;
    (value.is_finite() && (inexact || value < 2_f64.powi(53))).then_some(value)
}

/// A sign that stands beside a number.
#[cfg(feature = "csv")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    None,
    Percent,
    Currency(char),
}

/// Reads a number as a person or a spreadsheet writes it. With `lenient`, codes are numbers too.
#[cfg(feature = "csv")]
pub(crate) fn written_number(text: &str, mark: DecimalMark, lenient: bool) -> Option<(f64, Unit)> {
    const CURRENCIES: [char; 8] = ['$', '€', '£', '¥', '₹', '₩', '₽', '₺'];
    const MINUSES: [char; 3] = ['-', '\u{2212}', '\u{2013}'];
    let (mut rest, mut negative, mut unit) = (text, false, Unit::None);
    if let Some(inner) = rest.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
        (rest, negative) = (inner.trim(), true);
    }
    // The sign may stand on either side of a currency.
    for _ in 0..2 {
        if let Some(after) = rest.strip_prefix(MINUSES).filter(|_| !negative) {
            (rest, negative) = (after, true);
        } else if let Some(after) = rest.strip_prefix(CURRENCIES).filter(|_| unit == Unit::None) {
            (rest, unit) = (after.trim_start(), Unit::Currency(rest.chars().next()?));
        }
    }
    if let Some(last) = rest.chars().next_back().filter(|_| unit == Unit::None)
        && (last == '%' || CURRENCIES.contains(&last))
    {
        unit = if last == '%' { Unit::Percent } else { Unit::Currency(last) };
        rest = rest[..rest.len() - last.len_utf8()].trim_end();
    }
    rest = rest.strip_prefix('+').filter(|_| !negative).unwrap_or(rest);
    let sign = if negative { -1.0 } else { 1.0 };
    if ["inf", "infinity"].iter().any(|word| word.eq_ignore_ascii_case(rest)) {
        return Some((sign * f64::INFINITY, unit));
    } else if !rest.starts_with(|c: char| c.is_ascii_digit() || c == char::from(mark.byte())) {
        return None;
    }
    let (whole, fraction) = rest.split_at(rest.find(char::from(mark.byte())).unwrap_or(rest.len()));
    let mut digits = ungrouped(whole, mark)? + &fraction.replacen(',', ".", 1);
    // Zeros in front mark a code, but not before a fraction.
    if !lenient && fraction.is_empty() {
        plain_number(digits.as_bytes(), DecimalMark::Point)?;
    }
    if unit == Unit::Percent {
        // Moving the exponent rounds once, where dividing by 100 would round twice.
        digits += "e-2";
    }
    Some((sign * fast_float2::parse::<f64, _>(digits).ok()?, unit))
}

/// The whole part without its thousands separators, if they stand where they should.
#[cfg(feature = "csv")]
fn ungrouped(whole: &str, mark: DecimalMark) -> Option<String> {
    let other = if mark == DecimalMark::Point { ',' } else { '.' };
    let separators = [other, ' ', '\'', '\u{2019}', '\u{a0}', '\u{202f}', '\u{2009}'];
    let Some(separator) = whole.chars().find(|c| separators.contains(c)) else {
        return Some(whole.to_owned());
    };
    let groups: Vec<&str> = whole.split(separator).collect();
    let [first, middle @ .., last] = groups.as_slice() else { return None };
    // India writes twelve lakh as 12,00,000.
    let size = if separator == ',' && middle.first().is_some_and(|group| group.len() == 2) {
        2
    } else {
        3
    };
    let placed = (1..=size).contains(&first.len())
        && last.len() == 3
        && middle.iter().all(|g| g.len() == size);
    let digits = groups.concat();
    (placed && !first.starts_with('0') && digits.bytes().all(|byte| byte.is_ascii_digit()))
        .then_some(digits)
}
