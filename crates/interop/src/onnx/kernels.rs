//! Support vector machines and the other kernel models.

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Frame, Result};
use wellfit_kernels_svm::{Amount, Kernel, KernelRidgeModel, NystroemModel, SvcModel, SvrModel};

use super::{Answer, Element, Graph, ToOnnx, Value, unsupported};

/// The kernel of each row of `x` with each of the `vectors`.
fn kernel_values<'g>(
    x: Value<'g>,
    kernel: Option<Kernel>,
    vectors: Option<Frame<f64>>,
) -> Result<Value<'g>> {
    use Amount::Absolute;
    let (graph, refused) = (x.graph, || unsupported("a precomputed kernel, or one of your own,"));
    let mut vectors = vectors.ok_or_else(refused)?.to_matrix();
    Ok(match kernel {
        Some(Kernel::Polynomial { degree, gamma: Absolute(gamma), coef0 }) => {
            (x.times(&vectors) * gamma + coef0).op("Pow", &[graph.scalar(f64::from(degree))])
        }
        Some(Kernel::Sigmoid { gamma: Absolute(gamma), coef0 }) => {
            (x.times(&vectors) * gamma + coef0).op("Tanh", &[])
        }
        Some(Kernel::Linear) => x.times(&vectors),
        Some(Kernel::Rbf { gamma: Absolute(gamma) }) => {
            // Centring keeps the expansion of the squares from cancelling.
            let mean = vectors.row_mean();
            vectors.row_iter_mut().for_each(|mut row| row -= &mean);
            let (x, squares) =
                (x - graph.vector(mean.as_slice()), vectors.map(|v| v * v).column_sum());
            let distances =
                (x * x).row_sums() + graph.vector(squares.as_slice()) - x.times(&(vectors * 2.0));
            (distances * -gamma).op("Exp", &[])
        }
        // Column by column, so that no tensor has three axes.
        Some(Kernel::Laplacian { gamma: Absolute(gamma) }) => {
            let apart = |col: usize| {
                (x.columns(&[col]) - graph.vector(vectors.column(col).as_slice())).op("Abs", &[])
            };
            ((1..vectors.ncols()).fold(apart(0), |sum, col| sum + apart(col)) * -gamma)
                .op("Exp", &[])
        }
        _ => return Err(refused()),
    })
}

/// The decision values of a model with support vectors.
macro_rules! decisions {
    ($model:ident, $graph:ident, $before:ident) => {{
        let x = $graph.features($before, $model.inputs())?;
        let sums = match $model.weights() {
            Some(weights) => x.times(&weights),
            None if $model.support_rows().is_empty() => {
                x.times(&DMatrix::zeros($model.intercepts().len(), $model.inputs().len()))
            }
            None => kernel_values(x, $model.kernel(), $model.support_vectors())?
                .times(&$model.dual_coefficients()),
        };
        sums + $graph.vector(&$model.intercepts())
    }};
}

impl ToOnnx for SvrModel {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        Ok(Answer::Numbers(decisions!(self, graph, before), None))
    }
}

impl ToOnnx for KernelRidgeModel {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        Ok(Answer::Numbers(decisions!(self, graph, before), None))
    }
}

impl ToOnnx for NystroemModel {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        Ok(Answer::Features(decisions!(self, graph, before), self.support_rows().len()))
    }
}

/// Votes and couples the pairs as [`SvcModel`] does.
impl<L: Element> ToOnnx for SvcModel<L> {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        let (values, count) = (decisions!(self, graph, before), self.classes().len());
        let pairs: Vec<[usize; 2]> =
            (0..count).flat_map(|a| (a + 1..count).map(move |b| [a, b])).collect();
        let [firsts, seconds] = [0, 1].map(|side| {
            DMatrix::from_fn(count, pairs.len(), |class, pair| {
                f64::from(pairs[pair][side] == class)
            })
        });
        let (net, others) = (&seconds - &firsts, firsts.column_sum());
        let wins = values.op("Greater", &[graph.scalar(0.0)]).double().times(&net)
            + graph.vector(others.as_slice());
        let sums = values.times(&net);
        let codes = (wins + sums / ((sums.op("Abs", &[]) + 1.0) * 3.0)).leader();

        let log_odds = (values * graph.vector(self.slopes()))
            .op("Clip", &[graph.scalar(-500.0), graph.scalar(500.0)]);
        let against = log_odds.op("Exp", &[]).times(&firsts)
            + (log_odds * -1.0).op("Exp", &[]).times(&seconds);
        let shares = graph.scalar(1.0) / (against + 1.0);
        let probabilities = promote(shares / shares.row_sums(), codes, count);
        Ok(Answer::Classes { classes: L::vector(self.classes()), codes, probabilities })
    }
}

/// Levels the winner with its likelier rivals. That level is the highest mean of the winner and
/// some of the likeliest others.
fn promote<'g>(shares: Value<'g>, winner: Value<'g>, count: usize) -> Value<'g> {
    let (graph, is_winner) = (shares.graph, winner.one_hot(count).double());
    let (own, rivals) = ((shares * is_winner).row_sums(), shares - shares * is_winner);
    let sizes: Vec<f64> = (2..=count).map(|size| size as f64).collect();
    let means = (rivals.sorted(count - 1, true)[0].running_sums() + own) / graph.vector(&sizes);
    let level = means.op("ReduceMax", &[graph.vector(&[1])]) * (1.0 - 1e-9);
    let rivals = rivals.op("Min", &[level]);
    rivals + is_winner * (graph.scalar(1.0) - rivals.row_sums())
}
