//! The fixed tensors of a graph, and the attributes of its operators.

use super::proto;

/// A tensor of fixed values.
#[derive(Clone, Debug)]
pub struct Constant(pub(super) proto::Tensor);

/// A value that a tensor can hold, such as a class label. Whole numbers become 64-bit integers.
pub trait Element: Sized {
    /// The values as a vector.
    fn vector(values: &[Self]) -> Constant;
}

macro_rules! elements {
    ($($($own:ty),+ => $code:ident, $field:ident, |$value:ident| $convert:expr;)*) => {$($(
        impl Element for $own {
            #[allow(clippy::unnecessary_cast, reason = "one of the types is the stored one")]
            fn vector(values: &[Self]) -> Constant {
                let (dims, $field) = (vec![values.len() as i64], values.iter().map(|$value| $convert).collect());
                Constant(proto::Tensor { dims, data_type: proto::$code, $field, ..Default::default() })
            }
        }
    )+)*};
}

elements! {
    f32 => FLOAT, float_data, |value| *value;
    f64 => DOUBLE, double_data, |value| *value;
    bool => BOOL, int32_data, |value| i32::from(*value);
    i8, i16, i32, i64, isize, u8, u16, u32, u64, usize => INT64, int64_data, |value| *value as i64;
    String, &str, char => STRING, string_data, |value| value.to_string();
}

impl Constant {
    /// Unsigned bytes in this shape.
    pub(super) fn bytes(bytes: Vec<u8>, shape: &[usize]) -> Self {
        Self(proto::Tensor { data_type: proto::UINT8, raw_data: Some(bytes), ..Default::default() })
            .shaped(shape)
    }

    /// Its labels in words.
    pub(super) fn texts(&self) -> Vec<String> {
        let proto::Tensor { int32_data, int64_data, string_data, .. } = &self.0;
        let flags = int32_data.iter().map(|&flag| (flag != 0).to_string());
        flags.chain(int64_data.iter().map(i64::to_string)).chain(string_data.clone()).collect()
    }

    /// The same values, row after row, in this shape.
    #[must_use]
    pub fn shaped(mut self, shape: &[usize]) -> Self {
        self.0.dims = shape.iter().map(|&len| len as i64).collect();
        self
    }
}

/// A setting of an operator.
#[derive(Clone, Debug)]
pub enum Attribute {
    /// A number.
    Float(f32),
    /// A whole number.
    Int(i64),
    /// A word.
    Text(&'static str),
    /// A tensor.
    Tensor(Constant),
    /// A list of whole numbers.
    Ints(Vec<i64>),
    /// A list of words.
    Texts(Vec<String>),
}

impl Attribute {
    pub(super) fn named(self, name: &str) -> proto::Attribute {
        use proto::Attribute as Stored;
        let base = Stored { name: name.into(), ..Default::default() };
        match self {
            Self::Float(f) => Stored { kind: 1, f: Some(f), ..base },
            Self::Int(i) => Stored { kind: 2, i: Some(i), ..base },
            Self::Text(s) => Stored { kind: 3, s: Some(s.into()), ..base },
            Self::Tensor(t) => Stored { kind: 4, t: Some(t.0), ..base },
            Self::Ints(ints) => Stored { kind: 7, ints, ..base },
            Self::Texts(strings) => Stored { kind: 8, strings, ..base },
        }
    }
}
