//! The data of one fit.

use crate::{
    Classes, Collective, Context, Error, Labels, Limits, Observer, Result, Rows, Targets, check,
};

/// Borrowed features, targets, weights and groups, with the context to fit them in.
///
/// ```
/// use wellfit_core::{Dataset, nalgebra::dmatrix};
///
/// let (x, y) = (dmatrix![1.0; 2.0; 3.0], [4.0, 5.0, 6.0]);
/// let part = Dataset::new(&x, &y).weights(&[1.0, 2.0, 3.0]).subset(&[2, 0])?;
/// assert_eq!(part.y, [6.0, 4.0]);
/// assert_eq!(part.weights, Some(vec![3.0, 1.0]));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Dataset<'a, X: ?Sized, Y: ?Sized> {
    /// The features, one row for each sample.
    pub x: &'a X,
    /// The targets, or `()` for an unsupervised fit.
    pub y: &'a Y,
    /// How many times each row counts.
    pub weights: Option<&'a [f64]>,
    /// An id for each row. Splits keep the rows of one id together.
    pub groups: Option<&'a [usize]>,
    /// Rows by which a model that stops early judges itself. They never enter its parameters.
    pub validation: Option<Validation<'a, X, Y>>,
    /// The observer, limits and collective.
    pub context: Context<'a>,
}

/// Rows held out for early stopping.
#[derive(Debug)]
pub struct Validation<'a, X: ?Sized, Y: ?Sized> {
    /// Their features.
    pub x: &'a X,
    /// Their targets.
    pub y: &'a Y,
    /// Their weights.
    pub weights: Option<&'a [f64]>,
}

impl<X: ?Sized, Y: ?Sized> Clone for Dataset<'_, X, Y> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<X: ?Sized, Y: ?Sized> Copy for Dataset<'_, X, Y> {}

impl<X: ?Sized, Y: ?Sized> Clone for Validation<'_, X, Y> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<X: ?Sized, Y: ?Sized> Copy for Validation<'_, X, Y> {}

impl<'a, X: ?Sized> Dataset<'a, X, ()> {
    /// Features without targets.
    pub fn unlabelled(x: &'a X) -> Self {
        Self::new(x, &())
    }
}

impl<'a, X: ?Sized, Y: ?Sized> Dataset<'a, X, Y> {
    /// Features and targets, with every row counting once.
    pub fn new(x: &'a X, y: &'a Y) -> Self {
        Self { x, y, weights: None, groups: None, validation: None, context: Context::default() }
    }

    /// Sets the weights: `k` stands for `k` copies of a row, and 0 for its removal.
    pub fn weights(self, weights: &'a [f64]) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// Sets the group of each row.
    pub fn groups(self, groups: &'a [usize]) -> Self {
        Self { groups: Some(groups), ..self }
    }

    /// Sets the rows for early stopping.
    pub fn validation(self, x: &'a X, y: &'a Y) -> Self {
        Self { validation: Some(Validation { x, y, weights: None }), ..self }
    }

    /// Sets who hears of progress and may cancel.
    pub fn observer(mut self, observer: &'a dyn Observer) -> Self {
        self.context.observer = Some(observer);
        self
    }

    /// Sets the largest requests allowed.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.context.limits = limits;
        self
    }

    /// Sets the processes that share the fit.
    pub fn collective(mut self, collective: &'a dyn Collective) -> Self {
        self.context.collective = collective;
        self
    }

    /// The weight of one row.
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// The same rows with other features, for the training and the validation rows.
    pub fn with_x<X2: ?Sized>(self, x: &'a X2, held: Option<&'a X2>) -> Dataset<'a, X2, Y> {
        let Self { y, weights, groups, validation, context, .. } = self;
        let validation =
            validation.zip(held).map(|(v, x)| Validation { x, y: v.y, weights: v.weights });
        Dataset { x, y, weights, groups, validation, context }
    }

    /// The same rows with other targets, for the training and the validation rows.
    pub fn with_y<Y2: ?Sized>(self, y: &'a Y2, held: Option<&'a Y2>) -> Dataset<'a, X, Y2> {
        let Self { x, weights, groups, validation, context, .. } = self;
        let validation =
            validation.zip(held).map(|(v, y)| Validation { x: v.x, y, weights: v.weights });
        Dataset { x, y, weights, groups, validation, context }
    }
}

impl<X: Rows + ?Sized, Y: ?Sized> Dataset<'_, X, Y> {
    /// Checks a fit that runs in one process: it has rows, and weights and groups to match.
    /// Returns the total weight.
    pub fn check(&self) -> Result<f64> {
        self.context.require_local()?;
        self.check_shard()
    }

    /// As [`check`](Self::check), for a fit that sums its statistics through the collective.
    pub fn check_shard(&self) -> Result<f64> {
        if let Some(groups) = self.groups {
            check::same_len("groups", self.x.n_rows(), groups.len())?;
        }
        self.context.collective.total(check::weights(self.weights, self.x.n_rows())?)
    }
}

impl<X: Rows + ?Sized, Y: Targets + ?Sized> Dataset<'_, X, Y> {
    /// As [`check`](Self::check), and each row has a target.
    pub fn check_supervised(&self) -> Result<f64> {
        self.context.require_local()?;
        self.check_supervised_shard()
    }

    /// As [`check_shard`](Self::check_shard), and each row has a target.
    pub fn check_supervised_shard(&self) -> Result<f64> {
        check::same_len("targets", self.x.n_rows(), self.y.n_targets())?;
        self.check_shard()
    }

    /// A copy of the given rows of the features, targets, weights and groups.
    pub fn subset(&self, rows: &[usize]) -> Result<Subset<X::Owned, Y::Owned>> {
        self.check_supervised()?;
        let n_rows = self.x.n_rows();
        if let Some(row) = rows.iter().find(|&&row| row >= n_rows) {
            return Err(Error::Data(format!("row {row} is not among {n_rows} rows")));
        }
        Ok(Subset {
            x: self.x.take_rows(rows),
            y: self.y.take_targets(rows),
            weights: self.weights.map(|weights| weights.take_rows(rows)),
            groups: self.groups.map(|groups| groups.take_rows(rows)),
        })
    }
}

impl<X: ?Sized, Y: Labels + ?Sized> Dataset<'_, X, Y> {
    /// The two or more classes that have weight in some process, and each row's code. The lengths
    /// must have been checked.
    pub fn classes(&self) -> Result<(Classes<Y::Label>, Vec<u32>)> {
        let collective = self.context.collective;
        if collective.size() > 1 && !self.y.is_part() {
            return Err(Error::data(
                "ranks must agree on their classes; pass the labels through `Cluster::labels`",
            ));
        }
        let (mut classes, mut codes) = self.y.encode()?;
        classes.retain_weighted_in(&mut codes, self.weights, collective)?;
        classes.require_two().map(|()| (classes, codes))
    }
}

/// Some rows of a [`Dataset`], owned.
#[derive(Clone, Debug, PartialEq)]
pub struct Subset<X, Y> {
    /// Their features.
    pub x: X,
    /// Their targets.
    pub y: Y,
    /// Their weights.
    pub weights: Option<Vec<f64>>,
    /// Their groups.
    pub groups: Option<Vec<usize>>,
}

impl<X, Y> Subset<X, Y> {
    /// These rows, ready to fit on.
    pub fn dataset(&self) -> Dataset<'_, X, Y> {
        let (weights, groups) = (self.weights.as_deref(), self.groups.as_deref());
        Dataset { weights, groups, ..Dataset::new(&self.x, &self.y) }
    }
}

impl<X, T> Subset<X, Vec<T>> {
    /// These rows in the context of `whole`, whose validation features are `held`.
    pub fn like<'a, W: ?Sized>(
        &'a self,
        whole: Dataset<'a, W, [T]>,
        held: Option<&'a X>,
    ) -> Dataset<'a, X, [T]> {
        let (weights, groups) = (self.weights.as_deref(), self.groups.as_deref());
        Dataset { y: &self.y, weights, groups, ..whole.with_x(&self.x, held) }
    }
}
