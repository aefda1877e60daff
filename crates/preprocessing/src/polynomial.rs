//! Products of columns.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    Adjustment, AnyFrame, AnyMatrix, Complexity, Feature, Float, Frame, Layout, Limits, Result,
    Saved, Schema, View, check, with_view,
};
use wellfit_core_linalg::parallel::{Chunks, blocks};
use wellfit_core_linalg::vectorized;

use crate::numeric::{Sample, numeric_model, numeric_step};

/// The highest degree; beyond it, powers of standardised columns carry no usable digits.
const MAX_DEGREE: usize = 100;

/// All products of up to `degree` columns, which lets a linear model bend.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `degree` | 2 | 1 to 100 |
/// | `interactions_only` | `false` | Leave out powers of one column |
///
/// `p` columns become `C(p + degree, degree) − 1`, in scikit-learn's order but without its column
/// of ones, since models have their own intercept. An expansion past the [`Limits`] is refused at
/// once. Standardise columns first if they lie far from 0, or their powers all look alike.
///
/// Missing values spread to their products. Overflow and sparse input are errors.
///
/// ```
/// use wellfit_core::{FitUnsupervised, Transformer, nalgebra::dmatrix};
/// use wellfit_preprocessing::PolynomialFeatures;
///
/// let x = dmatrix![2.0, 3.0];
/// let terms = PolynomialFeatures::new().fit_unsupervised(&x)?.transform(&x)?;
/// assert_eq!(terms.schema().names(), ["x0", "x1", "x0^2", "x0*x1", "x1^2"]);
/// assert_eq!(terms.to_matrix(), dmatrix![2.0, 3.0, 4.0, 6.0, 9.0]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PolynomialFeatures {
    /// The most factors in a product.
    pub degree: usize,
    /// Whether a column appears at most once in each product.
    pub interactions_only: bool,
}

impl Default for PolynomialFeatures {
    fn default() -> Self {
        Self { degree: 2, interactions_only: false }
    }
}

impl PolynomialFeatures {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { degree: usize, interactions_only: bool }

    /// How many columns it makes of `n_cols`; a float, since the count can be vast.
    pub fn n_outputs(&self, n_cols: usize) -> f64 {
        let step = if self.interactions_only { -1.0 } else { 1.0 };
        let of_degree = (0..self.degree.min(MAX_DEGREE)).scan(1.0, |count, lower| {
            *count *= (n_cols as f64 + step * lower as f64).max(0.0) / (lower + 1) as f64;
            Some(*count)
        });
        of_degree.sum::<f64>().round()
    }

    fn learn(&self, Sample { x, schema, context, .. }: Sample<'_>) -> Result<PolynomialModel> {
        let x = crate::numeric::dense(x, "`PolynomialFeatures`")?;
        let (degree, p, limits) = (self.degree, x.n_cols(), context.limits);
        check::setting(
            (1..=MAX_DEGREE).contains(&degree),
            "degree",
            degree,
            format_args!("from 1 to {MAX_DEGREE}"),
        )?;
        // Each term also has a name and a recipe.
        let bytes_each =
            x.n_rows() * with_view!(x, x => size_of_val(&x.get(0, 0))) + 100 + 20 * degree;
        let what = format_args!("a degree-{degree} expansion of {p} columns");
        limits.check(what, self.n_outputs(p) * bytes_each as f64)?;

        let mut factors: Vec<Vec<usize>> = (0..p).map(|col| vec![col]).collect();
        let (mut products, mut lower) = (Vec::new(), 0..p);
        for _ in 1..degree {
            for col in 0..p {
                let least = col + usize::from(self.interactions_only);
                let skipped = factors[lower.clone()].partition_point(|term| term[0] < least);
                for term in lower.clone().skip(skipped) {
                    products.push((col, term));
                    factors.push([&[col], factors[term].as_slice()].concat());
                }
            }
            lower = lower.end..factors.len();
        }
        let names = schema.names();
        let power = |run: &[usize]| {
            if run.len() == 1 {
                names[run[0]].clone()
            } else {
                format!("{}^{}", names[run[0]], run.len())
            }
        };
        let feature = |term: &Vec<usize>| match term.as_slice() {
            &[col] => schema.feature(col),
            _ => Feature::numeric(
                term.chunk_by(|a, b| a == b).map(power).collect::<Vec<_>>().join("*"),
            ),
        };
        Ok(PolynomialModel {
            inputs: schema.clone(),
            outputs: factors.iter().map(feature).collect(),
            products,
            limits,
        })
    }

    fn with_degree(&self, verb: &str, degree: usize) -> Vec<Adjustment<Self>> {
        let change = format!("{verb} the degree to {degree}");
        (1..=MAX_DEGREE)
            .contains(&degree)
            .then(|| Adjustment { change, estimator: self.clone().degree(degree) })
            .into_iter()
            .collect()
    }
}

numeric_step!(PolynomialFeatures => PolynomialModel, with_matrix_shard);

impl Complexity for PolynomialFeatures {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        self.with_degree("lower", self.degree.saturating_sub(1))
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        self.with_degree("raise", self.degree.saturating_add(1))
    }
}

/// A fitted [`PolynomialFeatures`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PolynomialModel {
    inputs: Schema,
    outputs: Schema,
    /// After the inputs themselves, each output is an input times an earlier output.
    products: Vec<(usize, usize)>,
    limits: Limits,
}

impl PolynomialModel {
    /// For each output, the inputs that it is the product of.
    pub fn terms(&self) -> Vec<Vec<usize>> {
        let mut terms: Vec<Vec<usize>> = (0..self.inputs.len()).map(|col| vec![col]).collect();
        for &(col, term) in &self.products {
            terms.push([&[col], &terms[term][..]].concat());
        }
        terms
    }

    fn apply(&self, x: AnyMatrix<'_>) -> Result<AnyFrame> {
        let x = crate::numeric::dense(x, "`PolynomialFeatures`")?;
        with_view!(x, x => self.expand(x).map(Into::into))
    }

    fn expand<F: Float>(&self, x: View<'_, F>) -> Result<Frame<F>> {
        let (n, p, width) = (x.n_rows(), x.n_cols(), self.outputs.len());
        self.limits.check_matrix::<F>("the polynomial expansion", n, width)?;
        let mut values = vec![F::of(0.0); n * width];
        let bounded =
            Chunks::at_most(n, width, n / 1024).fill_columns(&mut values, |rows, columns| {
                let (x, mut bounded) = (x.rows(rows), true);
                vectorized(
                    #[inline(always)]
                    || {
                        for rows in blocks(0..x.n_rows(), 1024) {
                            for (col, column) in columns[..p].iter_mut().enumerate() {
                                for row in rows.clone() {
                                    column[row] = x.get(row, col);
                                    bounded &= !column[row].as_f64().is_infinite();
                                }
                            }
                            for (at, &(col, term)) in (p..).zip(&self.products) {
                                let (earlier, rest) = columns.split_at_mut(at);
                                let pairs = earlier[col][rows.clone()]
                                    .iter()
                                    .zip(&earlier[term][rows.clone()]);
                                for (out, (&a, &b)) in rest[0][rows.clone()].iter_mut().zip(pairs) {
                                    *out = a * b;
                                    bounded &= !out.as_f64().is_infinite();
                                }
                            }
                        }
                        bounded
                    },
                )
            });
        if !bounded {
            return Err(self.inputs.blame(x.erase(), true));
        }
        Frame::dense(values, n, Layout::ColumnMajor, self.outputs.clone())
    }

    fn apply_row<F: Float>(&self, row: &[F], out: &mut Vec<F>) {
        let start = out.len();
        out.extend_from_slice(row);
        self.products.iter().for_each(|&(col, term)| out.push(row[col] * out[start + term]));
    }
}

numeric_model!(PolynomialModel);

impl Saved for PolynomialModel {
    fn tag() -> String {
        "polynomial".into()
    }

    fn validate(&self) -> Result<()> {
        let p = self.inputs.len();
        let sized = p > 0 && p.checked_add(self.products.len()) == Some(self.outputs.len());
        let sound =
            sized && (p..).zip(&self.products).all(|(at, &(col, term))| col < p && term < at);
        check::invariant(sound, "its terms do not match its columns")
    }
}
