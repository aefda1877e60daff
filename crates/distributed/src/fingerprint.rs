//! Telling one data set from another.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Serialize;
use wellfit_core::nalgebra::{DMatrix, DVector};
use wellfit_core::nalgebra_sparse::CsrMatrix;
use wellfit_core::{Features, Float, Frame, Result, View};
use wellfit_data::{Column, Table};

/// Features or targets whose values can be summed up in one number. Ranks compare those, and a
/// journal is found by them.
pub trait Fingerprint {
    /// A hash of all values.
    fn fingerprint(&self) -> Result<u64>;
}

fn hashed(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn of_numbers<X: Features>(x: &X) -> Result<u64> {
    let (input, mut hasher) = (x.features()?, DefaultHasher::new());
    (format!("{:?}", input.schema()), size_of::<X::Float>(), x.n_rows()).hash(&mut hasher);
    if let Some(x) = input.sparse() {
        x.triplet_iter()
            .for_each(|(row, col, value)| (row, col, value.as_f64().to_bits()).hash(&mut hasher));
    } else {
        let (x, mut buffer) = (input.dense()?, Vec::new());
        for row in 0..x.n_rows() {
            x.read_row(row, &mut buffer)
                .iter()
                .for_each(|value| hasher.write_u64(value.as_f64().to_bits()));
        }
    }
    Ok(hasher.finish())
}

macro_rules! fingerprints {
    ($([$($generics:tt)*] $data:ty => |$own:ident| $hash:expr;)*) => {$(
        impl<$($generics)*> Fingerprint for $data {
            fn fingerprint(&self) -> Result<u64> {
                let $own = self;
                $hash
            }
        }
    )*};
}

fingerprints! {
    [] Table => |table| Ok(hashed(table));
    [] Column => |column| Ok(hashed(column));
    [F: Float] Frame<F> => |x| of_numbers(x);
    [F: Float] View<'_, F> => |x| of_numbers(x);
    [F: Float] DMatrix<F> => |x| of_numbers(x);
    [F: Float] CsrMatrix<F> => |x| of_numbers(x);
    [T: Serialize] [T] => |list| Ok(hashed(&crate::encode(&list)?));
    [T: Serialize] Vec<T> => |list| list[..].fingerprint();
    [T: Serialize] DVector<T> => |list| list.data.as_vec().fingerprint();
}
