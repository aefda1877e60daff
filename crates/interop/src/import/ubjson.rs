//! A reader of Universal Binary JSON, draft 12, without high-precision numbers.

use serde::de::value::Error;
use serde::de::{self, DeserializeSeed, Error as _, MapAccess, SeqAccess, Visitor};

/// The deepest nesting. A model has seven levels.
const DEPTH: usize = 32;

pub(super) fn from_slice<'de, T: de::Deserialize<'de>>(mut bytes: &'de [u8]) -> Result<T, Error> {
    let value =
        T::deserialize(Item { marker: array::<1>(&mut bytes)?[0], rest: &mut bytes, depth: 0 })?;
    bytes.is_empty().then_some(value).ok_or_else(|| Error::custom("bytes follow its end"))
}

fn take<'de>(rest: &mut &'de [u8], len: usize) -> Result<&'de [u8], Error> {
    rest.split_off(..len).ok_or_else(|| Error::custom("it ends early"))
}

fn array<const N: usize>(rest: &mut &[u8]) -> Result<[u8; N], Error> {
    take(rest, N)?.try_into().map_err(Error::custom)
}

fn integer(marker: u8, rest: &mut &[u8]) -> Result<i64, Error> {
    Ok(match marker {
        b'i' => i8::from_be_bytes(array(rest)?).into(),
        b'U' => u8::from_be_bytes(array(rest)?).into(),
        b'I' => i16::from_be_bytes(array(rest)?).into(),
        b'l' => i32::from_be_bytes(array(rest)?).into(),
        b'L' => i64::from_be_bytes(array(rest)?),
        _ => return Err(Error::custom(format_args!("byte {marker} is no type of value"))),
    })
}

/// A length or count. Each thing counted takes a byte, so it cannot pass those that remain.
fn length(rest: &mut &[u8]) -> Result<usize, Error> {
    let len = usize::try_from(integer(array::<1>(rest)?[0], rest)?).ok();
    len.filter(|&len| len <= rest.len()).ok_or_else(|| Error::custom("it ends early"))
}

fn skip(rest: &mut &[u8], byte: u8) -> bool {
    rest.strip_prefix(&[byte]).map(|after| *rest = after).is_some()
}

/// One value, whose type has been read.
struct Item<'a, 'de> {
    marker: u8,
    rest: &'a mut &'de [u8],
    depth: usize,
}

impl<'de> de::Deserializer<'de> for Item<'_, 'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Self { marker, rest, depth } = self;
        match marker {
            b'Z' => visitor.visit_unit(),
            b'T' | b'F' => visitor.visit_bool(marker == b'T'),
            b'd' => visitor.visit_f32(f32::from_be_bytes(array(rest)?)),
            b'D' => visitor.visit_f64(f64::from_be_bytes(array(rest)?)),
            b'C' => visitor.visit_char(array::<1>(rest)?[0].into()),
            b'S' => {
                let len = length(rest)?;
                visitor.visit_borrowed_str(str::from_utf8(take(rest, len)?).map_err(Error::custom)?)
            }
            b'[' | b'{' => {
                let kind = skip(rest, b'$').then(|| array::<1>(rest)).transpose()?.map(|m| m[0]);
                let count = skip(rest, b'#').then(|| length(rest)).transpose()?;
                let empty = matches!(kind, Some(b'Z' | b'T' | b'F'));
                if depth == DEPTH || empty || (kind.is_some() && count.is_none()) {
                    return Err(Error::custom("a list is nested too deeply, or has a bad header"));
                }
                let items = Items { kind, count, rest, depth: depth + 1 };
                if marker == b'[' { visitor.visit_seq(items) } else { visitor.visit_map(items) }
            }
            _ => visitor.visit_i64(integer(marker, rest)?),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.marker == b'Z' { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// The contents of an array or object, which may state their common type and their count.
struct Items<'a, 'de> {
    kind: Option<u8>,
    count: Option<usize>,
    rest: &'a mut &'de [u8],
    depth: usize,
}

impl<'de> Items<'_, 'de> {
    fn has_next(&mut self, end: u8) -> bool {
        match &mut self.count {
            Some(count) => count.checked_sub(1).map(|fewer| *count = fewer).is_some(),
            None => !skip(self.rest, end),
        }
    }

    fn read<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
        kind: Option<u8>,
    ) -> Result<T::Value, Error> {
        let marker = kind.map_or_else(|| array::<1>(self.rest).map(|marker| marker[0]), Ok)?;
        seed.deserialize(Item { marker, rest: self.rest, depth: self.depth })
    }
}

impl<'de> SeqAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        self.has_next(b']').then(|| self.read(seed, self.kind)).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        self.count
    }
}

impl<'de> MapAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    fn next_key_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        self.has_next(b'}').then(|| self.read(seed, Some(b'S'))).transpose()
    }

    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value, Error> {
        self.read(seed, self.kind)
    }
}
