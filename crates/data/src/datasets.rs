//! Small real data sets. The last column of each but `penguins` is its usual target.
//!
#![doc = include_str!("../datasets/README.md")]

use crate::Table;

macro_rules! bundled {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name() -> Table {
            let text = include_str!(concat!("../datasets/", stringify!($name), ".csv"));
            Table::parse_csv(text).expect("the bundled files are valid")
        }
    )*};
}

bundled! {
    /// 344 penguins, with categories and missing values. Predict `species` or `body_mass_g`.
    penguins,
    /// 150 irises with 4 measurements. Predict `species`.
    iris,
    /// 178 wines with 13 measurements. Predict `cultivar`.
    wine,
    /// 569 tumours with 30 measurements. Predict `diagnosis`.
    breast_cancer,
    /// 442 patients with 10 measurements, unscaled. Predict `progression`, a number.
    diabetes,
}
