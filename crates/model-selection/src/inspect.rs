//! What a fitted model relies on, and how.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    Classes, Classification, Dataset, Error, Labels, Predict, PredictProba, Regression, Response,
    Result, Rows, Values, check, random,
};
use wellfit_data::Column;
use wellfit_metrics::Metric;

use crate::columns::{position, sample};
use crate::evaluate::run;
use crate::{Columns, Estimate};

/// Runs `job` for each index in parallel, and collects the results in order.
fn each<T: Send + Sync>(count: usize, job: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let cells: Vec<OnceLock<T>> = (0..count).map(|_| OnceLock::new()).collect();
    run(count, &|at| job(at).map(|result| drop(cells[at].set(result))))?;
    Ok(cells.into_iter().filter_map(OnceLock::into_inner).collect())
}

/// How much a model relies on one column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Importance {
    /// The column's name.
    pub column: String,
    /// How much worse the score gets when it is shuffled. The standard error is over the shuffles.
    pub loss: Estimate,
}

/// Shuffles one column at a time, and measures how much worse a fitted model scores.
///
/// | Setting | Default |
/// |---|---|
/// | `metric` | Accuracy, or mean squared error |
/// | `repeats` | 5; at least 1 |
/// | `columns` | All |
/// | `seed` | 0 |
///
/// Give it rows that the model was not fitted on. It works on a pipeline's own columns, so a
/// category counts once, however it is encoded. Columns that can stand in for each other share
/// their importance. It predicts all rows `columns × repeats` times, in parallel. Weights enter the
/// scores. The result has the most important column first.
///
/// ```
/// use wellfit_core::{Dataset, Fit, nalgebra::DMatrix};
/// use wellfit_linear_models::LinearRegression;
/// use wellfit_model_selection::PermutationImportance;
///
/// let x = DMatrix::from_fn(40, 2, |row, col| (row * (1 + 6 * col) % 11) as f64);
/// let y: Vec<f64> = x.column(1).iter().copied().collect();
/// let model = LinearRegression::new().fit(&x, &y)?;
/// let ranked = PermutationImportance::new().regressor(&model, Dataset::new(&x, &y))?;
/// assert!(ranked[0].column == "x1" && ranked[1].loss.value.abs() < 1e-9);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct PermutationImportance {
    /// The score.
    pub metric: Option<Metric>,
    /// The shuffles of each column.
    pub repeats: usize,
    /// The columns to shuffle.
    pub columns: Option<Vec<String>>,
    /// The seed of the shuffles.
    pub seed: u64,
}

impl Default for PermutationImportance {
    fn default() -> Self {
        Self { metric: None, repeats: 5, columns: None, seed: random::DEFAULT_SEED }
    }
}

impl PermutationImportance {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { repeats: usize, seed: u64 }

    /// Sets the score.
    #[must_use]
    pub fn metric(self, metric: Metric) -> Self {
        Self { metric: Some(metric), ..self }
    }

    /// Shuffles only these columns.
    #[must_use]
    pub fn columns<S: Into<String>>(self, names: impl IntoIterator<Item = S>) -> Self {
        Self { columns: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// The importances for a model that predicts numbers.
    pub fn regressor<X, Y, M>(&self, model: &M, data: Dataset<'_, X, Y>) -> Result<Vec<Importance>>
    where
        X: Rows<Owned: Columns> + ?Sized,
        Y: Values + ?Sized,
        M: Predict<X::Owned, Output: Values> + Sync,
    {
        data.check_supervised()?;
        let (metric, truth, weights) =
            (self.metric.unwrap_or(Metric::Mse), data.y.values()?, data.weights);
        self.rank(data.with_y(&(), None), metric, &|x| {
            let predictions = wellfit_core::RealTargets::values(&model.predict(x)?)?.into_owned();
            metric.score::<Regression>(&truth, &predictions.into(), weights)
        })
    }

    /// The importances for a model that predicts classes.
    pub fn classifier<X, Y, M>(&self, model: &M, data: Dataset<'_, X, Y>) -> Result<Vec<Importance>>
    where
        X: Rows<Owned: Columns> + ?Sized,
        Y: Labels<Label: Sync> + ?Sized,
        M: PredictProba<X::Owned, Label = Y::Label> + Sync,
    {
        data.check_supervised()?;
        let (metric, weights) = (self.metric.unwrap_or(Metric::Accuracy), data.weights);
        let (present, codes) = data.y.encode()?;
        let known = model.predict_proba(&data.x.take_rows(&[0]))?.classes;
        let (classes, recoded) = Classes::encode(present.iter().chain(known.iter()));
        let truth: Vec<u32> = codes.iter().map(|&code| recoded[code as usize]).collect();
        metric.check(Some(classes.len()))?;
        self.rank(data.with_y(&(), None), metric, &|x| {
            let values = model.predict_proba(x)?.over(&classes);
            let predictions = crate::calibration::likeliest(&values).collect();
            let response = Response { predictions, probabilities: Some(values) };
            metric.score::<Classification>(&truth, &response, weights)
        })
    }

    fn rank<X: Rows<Owned: Columns> + ?Sized>(
        &self,
        data: Dataset<'_, X, ()>,
        metric: Metric,
        score: &(dyn Fn(&X::Owned) -> Result<f64> + Sync),
    ) -> Result<Vec<Importance>> {
        check::at_least("repeats", self.repeats, 1)?;
        let (x, context) = (&*data.x.as_owned(), data.context);
        let names = x.column_names();
        let cols: Vec<usize> = match &self.columns {
            Some(asked) => {
                asked.iter().map(|name| position(&names, name)).collect::<Result<_>>()?
            }
            None => (0..names.len()).collect(),
        };
        context.limits.check_matrix::<[f64; 2]>(
            "the shuffles' scores",
            cols.len(),
            self.repeats,
        )?;
        let (before, sign) = (score(x)?, if metric.greater_is_better() { -1.0 } else { 1.0 });
        // Rows of weight 0 neither give nor take values.
        let counted: Vec<usize> = (0..x.n_rows()).filter(|&row| data.weight(row) > 0.0).collect();
        let total = cols.len() * self.repeats;
        let losses = each(total, |job| {
            context.report("permutation importance", job, total, None)?;
            let seed = random::derive_seed(self.seed, (job % self.repeats) as u64);
            let mut from: Vec<usize> = (0..x.n_rows()).collect();
            let shuffled = random::permutation(counted.len(), seed);
            counted.iter().zip(shuffled).for_each(|(&row, at)| from[row] = counted[at]);
            Ok(sign * (score(&x.with_column_from(cols[job / self.repeats], &from)?)? - before))
        })?;
        let mut ranked: Vec<Importance> = (cols.iter().zip(losses.chunks(self.repeats)))
            .map(|(&col, own)| Importance { column: names[col].clone(), loss: Estimate::of(own) })
            .collect();
        ranked.sort_by(|a, b| b.loss.value.total_cmp(&a.loss.value));
        Ok(ranked)
    }
}

/// A model's mean answer at each value of one column.
#[derive(Clone, Debug, PartialEq)]
pub struct Dependence {
    /// The values: rising numbers or dates, or the commonest categories first.
    pub values: Column,
    /// A row for each value, and one column of predictions or one for each class's probability.
    pub means: DMatrix<f64>,
}

/// Gives every row the same value in one column, and averages a fitted model's answers.
///
/// | Setting | Default |
/// |---|---|
/// | `points` | 20 values that occur, at even quantiles, or all if there are no more; at least 1 |
/// | `max_rows` | 2,000, drawn at random; at least 1 |
/// | `seed` | 0 |
///
/// Where columns are correlated, it asks the model about rows unlike any that exist.
///
/// ```
/// use wellfit_core::{Fit, nalgebra::dmatrix};
/// use wellfit_linear_models::LinearRegression;
/// use wellfit_model_selection::PartialDependence;
///
/// let x = dmatrix![0.0, 0.0; 1.0, 0.0; 0.0, 1.0; 1.0, 1.0];
/// let model = LinearRegression::new().fit(&x, &[0.0, 2.0, 10.0, 12.0])?;
/// let effect = PartialDependence::new("x0").regressor(&model, &x)?;
/// assert!((effect.means - dmatrix![5.0; 7.0]).norm() < 1e-9);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct PartialDependence {
    /// The column's name.
    pub column: String,
    /// The most values.
    pub points: usize,
    /// The most rows to average over.
    pub max_rows: usize,
    /// The seed of their draw.
    pub seed: u64,
}

impl PartialDependence {
    /// The dependence on this column.
    pub fn new(column: &str) -> Self {
        Self { column: column.into(), points: 20, max_rows: 2000, seed: random::DEFAULT_SEED }
    }

    wellfit_core::setters! { points: usize, max_rows: usize, seed: u64 }

    /// The mean predictions of a regressor.
    pub fn regressor<X, M>(&self, model: &M, x: &X) -> Result<Dependence>
    where
        X: Rows<Owned: Columns> + ?Sized,
        M: Predict<X::Owned, Output: Values> + Sync,
    {
        self.average(x, &|x| {
            Ok(vec![crate::scores::mean(&wellfit_core::RealTargets::values(&model.predict(x)?)?)])
        })
    }

    /// The mean probabilities of a classifier, with its classes in sorted order.
    pub fn classifier<X, M>(&self, model: &M, x: &X) -> Result<Dependence>
    where
        X: Rows<Owned: Columns> + ?Sized,
        M: PredictProba<X::Owned> + Sync,
    {
        self.average(x, &|x| Ok(model.predict_proba(x)?.values.row_mean().as_slice().to_vec()))
    }

    fn average<X: Rows<Owned: Columns> + ?Sized>(
        &self,
        x: &X,
        answer: &(dyn Fn(&X::Owned) -> Result<Vec<f64>> + Sync),
    ) -> Result<Dependence> {
        check::at_least("points", self.points, 1).and(check::at_least(
            "max_rows",
            self.max_rows,
            1,
        ))?;
        let x = &*sample(x, self.max_rows, self.seed);
        let col = position(&x.column_names(), &self.column)?;
        let table = x.to_table(&[col])?;
        let column = table.column(&self.column)?;
        let rows = self.rows_with_the_values(column);
        if rows.is_empty() {
            return Err(Error::Data(format!("column {:?} has no values", self.column)));
        }
        let means =
            each(rows.len(), |at| answer(&x.with_column_from(col, &vec![rows[at]; x.n_rows()])?))?;
        let means = DMatrix::from_fn(rows.len(), means[0].len(), |at, output| means[at][output]);
        Ok(Dependence { values: column.take(&rows), means })
    }

    fn rows_with_the_values(&self, column: &Column) -> Vec<usize> {
        let mut rows = column.present_rows();
        let Some(numbers) = column.numbers() else {
            let text = column.to_text();
            rows.sort_by_key(|&row| text.codes()[row]);
            let mut runs: Vec<_> =
                rows.chunk_by(|&a, &b| text.codes()[a] == text.codes()[b]).collect();
            runs.sort_by_key(|run| std::cmp::Reverse(run.len()));
            return runs.iter().take(self.points).map(|run| run[0]).collect();
        };
        rows.sort_by(|&a, &b| numbers[a].total_cmp(&numbers[b]));
        let mut picked = rows.clone();
        picked.dedup_by_key(|row| numbers[*row]);
        if picked.len() > self.points {
            let quantile = |at: usize| rows[(2 * at + 1) * rows.len() / (2 * self.points)];
            picked = (0..self.points).map(quantile).collect();
            picked.dedup_by_key(|row| numbers[*row]);
        }
        picked
    }
}
