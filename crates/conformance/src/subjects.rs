//! One face for regressors, classifiers and transformers, so that each check is written once.

use std::fmt::Debug;
use std::marker::PhantomData;
use std::sync::Mutex;

use serde::Serialize;
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::split::Fold;
use wellfit_core::{
    AnyView, CrossFit, Dataset, Fit, Float, Frame, Predict, PredictProba, PredictRow, Request,
    Response, Result, Saved, Scratch, Sink, Target, TransformRow, Transformer, View, with_view,
};

use crate::{Case, Conformance};

/// An estimator under test. Implement it for a kind that [`Conformance`] has no method for.
pub trait Subject: Sync {
    /// Its model.
    type Model: Saved + Clone + Debug + Send + Sync;

    /// Fits on `data`, whose targets are the case's.
    fn fit(&self, data: Dataset<'_, AnyView<'_>, Case>) -> Result<Self::Model>;

    /// Fits on sparse features.
    fn fit_sparse(&self, data: Dataset<'_, Frame<f64>, Case>) -> Result<Self::Model>;

    /// The model's numbers for each row: predictions, probabilities or features.
    fn outputs(&self, model: &Self::Model, x: AnyView<'_>) -> Result<DMatrix<f64>>;

    /// The numbers for one row, given what [`outputs`](Self::outputs) says of it. A classifier
    /// returns those if its label agrees with them.
    fn row(&self, model: &Self::Model, row: &[f64], batch: &[f64]) -> Result<Vec<f64>>;

    /// Uses a damaged model, whose answers do not matter so long as nothing panics.
    fn exercise(&self, model: &Self::Model, x: AnyView<'_>) {
        let row: Vec<f64> = (0..x.n_cols()).map(|col| x.get(0, col)).collect();
        let _ = (self.outputs(model, x), self.row(model, &row, &[]));
    }

    /// Each fold's held-out outputs as a search gets them, if it can be searched.
    fn search(&self, _: &Case, _: &[Fold]) -> Option<Result<Vec<DMatrix<f64>>>> {
        None
    }

    /// Whether it learns from the targets.
    fn supervised(&self) -> bool {
        true
    }
}

/// Plain settings that fit the model `M` on every kind of matrix.
pub trait Accepts<Y: ?Sized, M>:
    for<'a> Fit<View<'a, f32>, Y, Model = M>
    + for<'a> Fit<View<'a, f64>, Y, Model = M>
    + Fit<Frame<f64>, Y, Model = M>
    + Clone
    + Debug
    + PartialEq
    + Serialize
    + Sync
{
}

impl<Y: ?Sized, M, E> Accepts<Y, M> for E where
    E: for<'a> Fit<View<'a, f32>, Y, Model = M>
        + for<'a> Fit<View<'a, f64>, Y, Model = M>
        + Fit<Frame<f64>, Y, Model = M>
        + Clone
        + Debug
        + PartialEq
        + Serialize
        + Sync
{
}

struct Regressor<'a, E, M>(&'a E, PhantomData<M>);
struct Classifier<'a, E, M>(&'a E, PhantomData<M>);
struct Step<'a, E, M>(&'a E, PhantomData<M>);

/// The two fitting methods, on the targets that `$targets` picks from the case.
macro_rules! fits {
    ($y:ty, $case:ident => $targets:expr) => {
        type Model = M;

        fn fit(&self, data: Dataset<'_, AnyView<'_>, Case>) -> Result<M> {
            let $case = data.y;
            with_view!(*data.x, x => Fit::<_, $y>::fit_dataset(self.0, data.with_x(&x, None).with_y($targets, None)))
        }

        fn fit_sparse(&self, data: Dataset<'_, Frame<f64>, Case>) -> Result<M> {
            let $case = data.y;
            Fit::<_, $y>::fit_dataset(self.0, data.with_y($targets, None))
        }
    };
}

/// Keeps each fold's response for the first of two equal candidates.
struct Collector<T>(Request, Mutex<Vec<(usize, Response<T>)>>);

impl<T: Send> Sink<T> for Collector<T> {
    fn request(&self) -> Request {
        self.0
    }

    fn accept(
        &self,
        candidate: usize,
        fold: usize,
        outcome: Result<Vec<Response<T>>>,
    ) -> Result<()> {
        let response = outcome?.remove(0);
        self.1
            .lock()
            .expect("no panic under the lock")
            .extend((candidate == 0).then_some((fold, response)));
        Ok(())
    }

    fn run(&self, count: usize, job: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
        (0..count).try_for_each(job)
    }
}

fn searched<E: CrossFit<Frame<f64>>>(
    estimator: &E,
    data: Dataset<'_, DMatrix<f64>, [Target<E>]>,
    folds: &[Fold],
    probabilities: Option<usize>,
) -> Result<impl Iterator<Item = Response<Target<E>>>> {
    let sink = Collector(
        Request { predictions: true, probabilities, training_rows: false },
        Mutex::default(),
    );
    E::cross_fit(&[(0, estimator), (1, estimator)], data, folds, &sink)?;
    let mut responses = sink.1.into_inner().expect("no panic under the lock");
    responses.sort_by_key(|(fold, _)| *fold);
    Ok(responses.into_iter().map(|(_, response)| response))
}

fn column(values: Vec<f64>) -> DMatrix<f64> {
    DMatrix::from_vec(values.len(), 1, values)
}

/// Defines a subject and the method of [`Conformance`] that runs it, under one list of bounds.
macro_rules! subject {
    ($(#[$doc:meta])* $method:ident, $subject:ident, where [$($bounds:tt)*] { $($body:tt)* }) => {
        impl Conformance {
            $(#[$doc])*
            pub fn $method<E, M>(&self, estimator: &E) where M: Saved + Clone + Debug + Send + Sync, $($bounds)* {
                assert_eq!(*estimator, estimator.clone(), "settings must equal their clone");
                serde_json::to_string(estimator).expect("settings must serialise");
                self.run(&$subject(estimator, PhantomData));
            }
        }

        impl<E, M> Subject for $subject<'_, E, M> where M: Saved + Clone + Debug + Send + Sync, $($bounds)* {
            $($body)*
        }
    };
}

subject! {
    /// Checks a regressor.
    regressor, Regressor, where [
        E: Accepts<[f64], M> + Searchable<f64>,
        M: for<'a> Predict<View<'a, f32>, Output = Vec<f64>> + for<'a> Predict<View<'a, f64>, Output = Vec<f64>>,
        M: for<'a> PredictRow<[f64], Value<'a> = f64> + 'static,
    ] {
        fits!([f64], case => &case.y[..]);

        fn outputs(&self, model: &M, x: AnyView<'_>) -> Result<DMatrix<f64>> {
            with_view!(x, x => model.predict(&x)).map(column)
        }

        fn row(&self, model: &M, row: &[f64], _: &[f64]) -> Result<Vec<f64>> {
            Ok(vec![model.predict_row(row, &mut Scratch::new())?])
        }

        fn search(&self, case: &Case, folds: &[Fold]) -> Option<Result<Vec<DMatrix<f64>>>> {
            let responses = self.0.responses(&case.x, &case.y, folds, None);
            Some(responses.map(|all| all.into_iter().map(|response| column(response.predictions)).collect()))
        }
    }
}

subject! {
    /// Checks a classifier, with two classes and with more.
    classifier, Classifier, where [
        E: Accepts<[u32], M> + Searchable<u32>,
        M: for<'a> Predict<View<'a, f32>, Output = Vec<u32>> + for<'a> Predict<View<'a, f64>, Output = Vec<u32>>,
        M: for<'a> PredictProba<View<'a, f32>, Label = u32> + for<'a> PredictProba<View<'a, f64>, Label = u32>,
        M: for<'a> PredictRow<[f64], Value<'a> = &'a u32> + 'static,
    ] {
        fits!([u32], case => &case.labels[..]);

        fn outputs(&self, model: &M, x: AnyView<'_>) -> Result<DMatrix<f64>> {
            let (labels, found) = with_view!(x, x => (model.predict(&x), model.predict_proba(&x)));
            assert_eq!(labels.is_ok(), found.is_ok(), "`predict` and `predict_proba` must refuse the same input");
            let (labels, found) = (labels?, found?);
            assert!(found.classes.is_sorted(), "classes must be sorted");
            assert_eq!((labels.len(), found.classes.len()), found.values.shape());
            for (label, row) in labels.iter().zip(found.values.row_iter()) {
                let own = row[found.classes.code(label).expect("a prediction must be a class") as usize];
                assert!(row.min() >= 0.0 && (row.sum() - 1.0).abs() < 1e-6, "{row} are not probabilities");
                assert!(own >= row.max() - 1e-12, "`predict` gave {label}, but the probabilities are {row}");
            }
            Ok(found.values)
        }

        fn row(&self, model: &M, row: &[f64], batch: &[f64]) -> Result<Vec<f64>> {
            let label = model.predict_row(row, &mut Scratch::new())?;
            let classes = model.predict_proba(&View::row_major(row, row.len())?)?.classes;
            let own = batch[classes.code(label).expect("a prediction must be a class") as usize];
            Ok(if batch.iter().all(|&other| own >= other - 1e-6) { batch.to_vec() } else { Vec::new() })
        }

        fn exercise(&self, model: &M, x: AnyView<'_>) {
            let row: Vec<f64> = (0..x.n_cols()).map(|col| x.get(0, col)).collect();
            let _ = (with_view!(x, x => (model.predict(&x), model.predict_proba(&x))), model.predict_row(&row, &mut Scratch::new()));
        }

        fn search(&self, case: &Case, folds: &[Fold]) -> Option<Result<Vec<DMatrix<f64>>>> {
            let (classes, codes) = wellfit_core::Classes::encode(&case.labels);
            let responses = self.0.responses(&case.x, &codes, folds, Some(classes.len()));
            Some(responses.map(|all| all.into_iter().filter_map(|response| response.probabilities).collect()))
        }
    }
}

subject! {
    /// Checks a transformer. It is given numeric targets, and may ignore them.
    transformer, Step, where [
        E: Accepts<[f64], M>,
        M: for<'a> Transformer<View<'a, f32>, Output: AnyFloat> + for<'a> Transformer<View<'a, f64>, Output: AnyFloat>,
        M: TransformRow<[f64], Float = f64>,
    ] {
        fits!([f64], case => &case.y[..]);

        fn outputs(&self, model: &M, x: AnyView<'_>) -> Result<DMatrix<f64>> {
            with_view!(x, x => Ok(model.transform(&x)?.widened()))
        }

        fn row(&self, model: &M, row: &[f64], _: &[f64]) -> Result<Vec<f64>> {
            // What the buffer holds already must stay.
            let mut out = vec![-1.0];
            model.transform_row(row, &mut out, &mut Scratch::new())?;
            Ok(if out[0] == -1.0 { out.split_off(1) } else { Vec::new() })
        }

        fn supervised(&self) -> bool {
            false
        }
    }
}

/// A frame of either float type.
pub trait AnyFloat {
    /// Its values.
    fn widened(&self) -> DMatrix<f64>;
}

impl<F: Float> AnyFloat for Frame<F> {
    fn widened(&self) -> DMatrix<f64> {
        self.to_matrix().map(F::as_f64)
    }
}

/// A [`CrossFit`] whose targets are `T`.
pub trait Searchable<T> {
    /// Each fold's response through the search seam.
    fn responses(
        &self,
        x: &DMatrix<f64>,
        y: &[T],
        folds: &[Fold],
        probabilities: Option<usize>,
    ) -> Result<Vec<Response<T>>>;
}

impl<E: CrossFit<Frame<f64>>> Searchable<Target<E>> for E {
    fn responses(
        &self,
        x: &DMatrix<f64>,
        y: &[Target<E>],
        folds: &[Fold],
        classes: Option<usize>,
    ) -> Result<Vec<Response<Target<E>>>> {
        Ok(searched(self, Dataset::new(x, y), folds, classes)?.collect())
    }
}
