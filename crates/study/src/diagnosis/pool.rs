//! Estimators behind one face, so that the procedure is compiled once.

use rayon::prelude::*;
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::split::Fold;
use wellfit_core::{
    Adjustment, Complexity, CrossFit, Dataset, Error, Request, Response, Result, Supervised,
    Target, check,
};
use wellfit_model_selection::{Columns, CrossValidation, Cv};

use super::lab::Lab;
use super::{RemedyKind, columns};

/// The largest matrix that a richer model may ask for. Expansions grow so fast that one more
/// degree could otherwise take hours.
const RICHER_BYTES: u64 = 64_000_000;

/// Which columns a model gets. Those that depend on the rows are chosen within each fold.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Inputs {
    All,
    /// All but these columns of the lab's table.
    Without(Vec<usize>),
    /// This many, by their relevance.
    Best(usize),
    /// All, and the squares and products of the most relevant numbers.
    Products,
}

/// Models to fit together.
#[derive(Clone, Copy)]
pub(super) struct Batch<'a> {
    pub(super) members: &'a [usize],
    pub(super) inputs: &'a Inputs,
    pub(super) folds: &'a [Fold],
    /// Whether [`RICHER_BYTES`] applies.
    pub(super) frugal: bool,
}

impl<'a> Batch<'a> {
    pub(super) fn new(members: &'a [usize], inputs: &'a Inputs, folds: &'a [Fold]) -> Self {
        Self { members, inputs, folds, frugal: false }
    }
}

/// Takes a member's place in its batch, a fold, and the answers for its held-out and training rows.
pub(super) type Receiver<'a> = dyn Fn(usize, usize, Result<[DMatrix<f64>; 2]>) + Sync + 'a;

/// Settings of one type, known by their index.
pub(super) trait Pool: Sync {
    fn fit(&self, lab: &Lab<'_>, batch: Batch<'_>, receive: &Receiver<'_>) -> Result<()>;

    /// Adds the member's changes of this kind that are not in the pool yet.
    fn adjust(&mut self, member: usize, kind: RemedyKind) -> Vec<Adjustment<usize>>;
}

pub(super) struct Variants<X, E, T> {
    x: X,
    /// The column of `x` behind each one of the lab's table.
    cols: Vec<usize>,
    y: Vec<T>,
    members: Vec<E>,
}

impl<X, E, T> Variants<X, E, T> {
    pub(super) fn new(x: X, cols: Vec<usize>, y: Vec<T>, members: Vec<E>) -> Self {
        Self { x, cols, y, members }
    }
}

impl<X: Columns, E> Pool for Variants<X, E, Target<E>>
where
    E: CrossFit<X, Task: Supervised> + Complexity + Clone + PartialEq,
{
    fn fit(&self, lab: &Lab<'_>, batch: Batch<'_>, receive: &Receiver<'_>) -> Result<()> {
        let members: Vec<E> = batch.members.iter().map(|&at| self.members[at].clone()).collect();
        let (probabilities, mut context) = (lab.truth.n_classes(), lab.context);
        let request =
            Request { predictions: probabilities.is_none(), probabilities, training_rows: true };
        if batch.frugal {
            context.limits.max_bytes = context.limits.max_bytes.min(RICHER_BYTES);
        }
        let fit = |x: &X, first: usize, folds: &[Fold]| {
            let (weights, groups) = (lab.weights.as_deref(), lab.groups.as_deref());
            let data = Dataset { weights, groups, context, ..Dataset::new(x, self.y.as_slice()) };
            let plan = CrossValidation::new(Cv::given(folds.to_vec()));
            plan.stream(&members, data, request, &|member, index, fold, responses| {
                receive(
                    member,
                    first + index,
                    responses.and_then(|all| answers::<E::Task>(fold, all)),
                );
                Ok(())
            })
        };
        let per_fold = |make: &(dyn Fn(&[usize]) -> Result<X> + Sync)| {
            let one = |(index, fold): (usize, &[Fold])| fit(&make(&fold[0].train)?, index, fold);
            let outcomes: Vec<Result<()>> =
                batch.folds.par_chunks(1).enumerate().map(one).collect();
            outcomes.into_iter().collect()
        };
        let own = |cols: &[usize]| cols.iter().map(|&col| self.cols[col]).collect::<Vec<_>>();
        match batch.inputs {
            Inputs::All => fit(&self.x, 0, batch.folds),
            Inputs::Without(cols) => {
                let (mut kept, gone): (Vec<usize>, _) =
                    ((0..self.x.column_names().len()).collect(), own(cols));
                kept.retain(|col| !gone.contains(col));
                fit(&self.x.keep_columns(&kept)?, 0, batch.folds)
            }
            Inputs::Best(count) => per_fold(&|rows| {
                let mut best = own(&columns::ranked(lab, rows)[..*count]);
                best.sort_unstable();
                self.x.keep_columns(&best)
            }),
            Inputs::Products => per_fold(&|rows| self.x.with_numbers(columns::products(lab, rows))),
        }
    }

    fn adjust(&mut self, member: usize, kind: RemedyKind) -> Vec<Adjustment<usize>> {
        let changes = match kind {
            RemedyKind::Simpler => self.members[member].simpler(),
            RemedyKind::Richer => self.members[member].richer(),
            RemedyKind::Longer => self.members[member].longer(),
            _ => Vec::new(),
        };
        let mut added = Vec::new();
        for Adjustment { change, estimator } in changes {
            if !self.members.contains(&estimator) {
                added.push(Adjustment { change, estimator: self.members.len() });
                self.members.push(estimator);
            }
        }
        added
    }
}

fn answers<T: Supervised>(
    fold: &Fold,
    responses: Vec<Response<T::Target>>,
) -> Result<[DMatrix<f64>; 2]> {
    let matrix = |response: Response<T::Target>| {
        let numbers = T::numbers(&response.predictions).unwrap_or_default();
        response
            .probabilities
            .unwrap_or_else(|| DMatrix::from_column_slice(numbers.len(), 1, numbers))
    };
    let both: Vec<_> = responses.into_iter().map(matrix).collect();
    let both: [_; 2] =
        both.try_into().map_err(|_| Error::data("the estimator skipped some rows"))?;
    check::same_len("predictions", fold.test.len(), both[0].nrows())?;
    check::same_len("predictions", fold.train.len(), both[1].nrows()).map(|()| both)
}
