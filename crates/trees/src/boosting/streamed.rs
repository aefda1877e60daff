//! Boosting a stream: one pass for the targets and a sample of the rows, and one to bin them all.

use wellfit_core::rand::RngExt;
use wellfit_core::stream;
use wellfit_core::{
    ClassWeight, Context, Error, Features, FitStream, Float, Labels, Result, Schema, Stream,
    Targets, Values, View, check, random,
};
use wellfit_optim::Loss;

use super::estimators::Prepared;
use super::train::Problem;
use super::{GradientBoosting, GradientBoostingClassifier};
use crate::histogram::{Binned, Cuts};
use crate::input::{Sample, Truth, check_columns, weighted_rows};
use crate::{TreeClassifier, TreeRegressor};

/// The values that the thresholds are chosen from, and the fewest and the most rows.
const VALUES: usize = 1 << 22;
const ROWS: (usize, usize) = (10_000, 200_000);

/// What the first pass keeps.
struct Survey<T> {
    schema: Schema,
    categorical: Vec<bool>,
    targets: Vec<T>,
    /// Empty if no batch has weights.
    weights: Vec<f64>,
    /// An even sample of the rows that have weight, and their values.
    rows: Vec<u32>,
    values: Vec<f64>,
}

impl<G> GradientBoosting<G> {
    fn survey<X: Features + ?Sized, Y: Targets + ?Sized, T>(
        &self,
        stream: &dyn Stream<X, Y>,
        context: Context<'_>,
        targets: impl Fn(&Y) -> Result<Vec<T>>,
    ) -> Result<Survey<T>> {
        self.check_bins()?;
        check::setting(
            self.validation_share.is_none(),
            "validation_share",
            "set",
            "`None` for a stream",
        )?;
        let (mut survey, mut seen) = (None::<Survey<T>>, 0);
        let mut generator = random::generator(self.seed, u64::MAX);
        stream::pass(stream, context, |batch| {
            batch.check_supervised()?;
            let input = survey
                .as_ref()
                .map_or_else(|| batch.x.features(), |all| batch.x.features_like(&all.schema))?;
            let (x, schema) = (input.dense()?, input.schema());
            let categorical = check_columns(x.erase(), &schema, &self.categorical)?;
            let (targets_so_far, weights, rows, values) = Default::default();
            let all = survey.get_or_insert(Survey {
                schema,
                categorical,
                targets: targets_so_far,
                weights,
                rows,
                values,
            });
            let (first, p) = (all.targets.len(), x.n_cols());
            check::setting(first + x.n_rows() < 1 << 31, "the stream", "longer", "under 2³¹ rows")?;
            context.limits.check_matrix::<u8>("the binned rows", first + x.n_rows(), p)?;
            all.targets.extend(targets(batch.y)?);
            if batch.weights.is_some() || !all.weights.is_empty() {
                all.weights.resize(first, 1.0);
                all.weights.extend((0..x.n_rows()).map(|row| batch.weight(row)));
            }
            let most = (VALUES / p).clamp(ROWS.0, ROWS.1);
            for row in (0..x.n_rows()).filter(|&row| batch.weight(row) > 0.0) {
                seen += 1;
                let place = if seen <= most { seen - 1 } else { generator.random_range(0..seen) };
                all.rows.resize(seen.min(most), 0);
                all.values.resize(all.rows.len() * p, 0.0);
                if place < most {
                    all.rows[place] = (first + row) as u32;
                    (0..p).for_each(|col| all.values[place * p + col] = x.get(row, col).as_f64());
                }
            }
            Ok(())
        })?;
        Ok(survey.expect("a pass has rows"))
    }

    /// Bins the stream, and runs `body` on that.
    fn prepare_stream<X: Features + ?Sized, Y: ?Sized, T, R>(
        &self,
        (stream, context): (&dyn Stream<X, Y>, Context<'_>),
        Survey { schema, categorical, targets, weights, rows, values }: Survey<T>,
        (truth, class_weight): (impl Fn(&[T]) -> Truth<'_>, &ClassWeight),
        body: impl FnOnce(&Prepared<'_, T>) -> Result<R>,
    ) -> Result<R> {
        let (n, p, weights) =
            (targets.len(), schema.len(), Some(&weights[..]).filter(|all| !all.is_empty()));
        let x = View::<f64>::row_major(&[], p)?.erase();
        let sample = &Sample { x, schema, categorical, truth: truth(&targets), weights, context };
        let weights = sample.weigh(class_weight)?;
        let weights = weights.as_deref();
        let drawn = Sample { x: View::row_major(&values, p)?.erase(), ..sample.clone() };
        let own = weights.map(|weights| super::objective::picked(weights, &rows));
        let cuts = Cuts::of_sample(
            &drawn,
            &weighted_rows(None, rows.len()),
            own.as_deref(),
            self.max_bins,
            self.seed,
        )?;
        drop(drawn);
        drop(values);

        let (mut binned, mut filled) = (Binned::empty(cuts, n), 0);
        let changed = || Error::data("the stream does not have the same rows each time");
        stream::pass(stream, context, |batch| {
            let input = batch.x.features_like(&sample.schema)?;
            let x = input.dense()?.erase();
            (filled + x.n_rows() <= n).then(|| binned.fill(filled, x)).ok_or_else(changed)?;
            filled += x.n_rows();
            Ok(())
        })?;
        (filled == n).then_some(()).ok_or_else(changed)?;
        let problem =
            Problem { sample, binned: &binned, rows: &weighted_rows(weights, n), held: None };
        body(&Prepared { problem, train: (&targets, weights), held: None })
    }
}

impl<X: Features + ?Sized, Y: Values + ?Sized, L: Loss<Target = f64>> FitStream<X, Y>
    for GradientBoosting<L>
{
    fn fit_batches(&self, stream: &dyn Stream<X, Y>, context: Context<'_>) -> Result<Self::Model> {
        fn truth(targets: &[f64]) -> Truth<'_> {
            Truth::Numbers(targets)
        }
        let survey = self.survey(stream, context, |y| Ok(y.values()?.into_owned()))?;
        let boost = |prepared: &Prepared<'_, f64>| self.boost(&self.goal, prepared, None);
        self.prepare_stream((stream, context), survey, (truth, &ClassWeight::Uniform), boost)
            .map(TreeRegressor::new)
    }
}

impl<X: Features + ?Sized, Y: Labels + ?Sized> FitStream<X, Y> for GradientBoostingClassifier {
    fn fit_batches(&self, stream: &dyn Stream<X, Y>, context: Context<'_>) -> Result<Self::Model> {
        // Classes are numbered as they arrive, and sorted once all have.
        let arrived = std::cell::RefCell::new(std::collections::BTreeMap::new());
        let mut survey = self.survey(stream, context, |y| {
            let ((own, codes), mut arrived) = (y.encode()?, arrived.borrow_mut());
            let number = |label: &Y::Label| {
                let next = arrived.len() as u32;
                *arrived.entry(label.clone()).or_insert(next)
            };
            let numbers: Vec<u32> = own.iter().map(number).collect();
            Ok(codes.into_iter().map(|code| numbers[code as usize]).collect())
        })?;
        let mut labels = Vec::from_iter(arrived.into_inner());
        labels.sort_by_key(|pair| pair.1);
        let (mut classes, ranks) = wellfit_core::Classes::encode(labels.iter().map(|pair| &pair.0));
        survey.targets.iter_mut().for_each(|code| *code = ranks[*code as usize]);
        classes.retain_weighted(
            &mut survey.targets,
            Some(&survey.weights[..]).filter(|all| !all.is_empty()),
        );
        classes.require_two()?;
        let count = classes.len();
        let fitted = self.prepare_stream(
            (stream, context),
            survey,
            (|codes| Truth::Classes(codes, count), &self.goal.class_weight),
            |prepared| self.boost_classes(prepared, None),
        )?;
        Ok(TreeClassifier::new(fitted, &classes))
    }
}
