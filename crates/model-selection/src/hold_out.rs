//! Setting rows aside once.

use wellfit_core::split::Plan;
use wellfit_core::{Dataset, Labels, Result, Rows, Subset, Targets, check, random};

/// The parts of a split, each with its `x`, `y`, weights and groups.
type Parts<X, Y, const N: usize> = [Subset<<X as Rows>::Owned, <Y as Targets>::Owned>; N];

/// A shuffled split into `N` parts, which keeps groups whole.
///
/// ```
/// use wellfit_core::{Dataset, nalgebra::DMatrix};
/// use wellfit_model_selection::HoldOut;
///
/// let (x, y) = (DMatrix::<f64>::zeros(10, 1), [0, 0, 0, 0, 0, 0, 0, 0, 1, 1]);
/// let [train, test] = HoldOut::new([0.5, 0.5]).seed(7).stratified(Dataset::new(&x, &y))?;
/// assert_eq!((train.y.iter().sum::<i32>(), test.y.iter().sum::<i32>()), (1, 1));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HoldOut<const N: usize> {
    /// Each part's share of the rows. They sum to 1.
    pub shares: [f64; N],
    /// The seed of the shuffle.
    pub seed: u64,
}

impl<const N: usize> HoldOut<N> {
    /// A split with these shares and the default seed.
    pub fn new(shares: [f64; N]) -> Self {
        Self { shares, seed: random::DEFAULT_SEED }
    }

    wellfit_core::setters! { seed: u64 }

    /// The rows of each part, in rising order.
    pub fn rows(
        &self,
        n_rows: usize,
        classes: Option<&[u32]>,
        groups: Option<&[usize]>,
    ) -> Result<[Vec<usize>; N]> {
        let sum: f64 = self.shares.iter().sum();
        check::setting((sum - 1.0).abs() < 1e-6, "the sum of the shares", sum, 1)?;
        let parts = Plan { n_rows, classes, groups, seed: Some(self.seed) }.parts(&self.shares)?;
        Ok(std::array::from_fn(|part| {
            (0..n_rows).filter(|&row| parts[row] as usize == part).collect()
        }))
    }

    /// Splits the rows without regard to their targets.
    pub fn split<X: Rows + ?Sized, Y: Targets + ?Sized>(
        &self,
        data: Dataset<'_, X, Y>,
    ) -> Result<Parts<X, Y, N>> {
        self.take(data, None)
    }

    /// Splits the rows so that each part has its share of every class.
    pub fn stratified<X: Rows + ?Sized, Y: Labels + ?Sized>(
        &self,
        data: Dataset<'_, X, Y>,
    ) -> Result<Parts<X, Y, N>> {
        self.take(data, Some(&data.y.encode()?.1))
    }

    fn take<X: Rows + ?Sized, Y: Targets + ?Sized>(
        &self,
        data: Dataset<'_, X, Y>,
        classes: Option<&[u32]>,
    ) -> Result<Parts<X, Y, N>> {
        data.check_supervised()?;
        let rows = self.rows(data.x.n_rows(), classes, data.groups)?;
        let mut parts =
            rows.iter().map(|rows| data.subset(rows)).collect::<Result<Vec<_>>>()?.into_iter();
        Ok(std::array::from_fn(|_| parts.next().expect("one subset for each share")))
    }
}

/// Shuffles the rows, and splits them 70/30. [`HoldOut`] has other shares, seeds and stratifying.
pub fn train_test_split<X: Rows + ?Sized, Y: Targets + ?Sized>(
    x: &X,
    y: &Y,
) -> Result<Parts<X, Y, 2>> {
    HoldOut::new([0.7, 0.3]).split(Dataset::new(x, y))
}

/// Shuffles the rows, and splits them 60/20/20: to fit, to choose, and to report once.
pub fn train_validation_test_split<X: Rows + ?Sized, Y: Targets + ?Sized>(
    x: &X,
    y: &Y,
) -> Result<Parts<X, Y, 3>> {
    HoldOut::new([0.6, 0.2, 0.2]).split(Dataset::new(x, y))
}
