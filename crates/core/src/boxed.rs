//! Estimators with their types hidden, for comparing unlike ones in a loop.

use std::sync::Arc;

use crate::{
    Classes, Classification, CrossFit, Dataset, Encodes, Estimator, Fit, Label, Labels, Predict,
    PredictProba, Probabilities, Regression, Request, Respond, Result, Rows, Target, Task, Values,
};

type AnyModel<X, T> = Arc<dyn Respond<X, T> + Send + Sync>;
type AnyFit<X, T> =
    dyn Fn(Dataset<'_, X, [<T as Task>::Target]>) -> Result<AnyModel<X, T>> + Send + Sync;

const PREDICTIONS: Request =
    Request { predictions: true, probabilities: None, training_rows: false };

/// Any estimator for the task `T` on rows whose owned type is `X`; [`Estimator::boxed`] makes it.
///
/// It copies a matrix that is not a [`Frame`](crate::Frame), and its model cannot be saved.
pub struct Boxed<X, T: Task>(Arc<AnyFit<X, T>>);

/// The model of a boxed regressor.
pub struct BoxedRegressor<X>(AnyModel<X, Regression>);

/// The model of a boxed classifier.
pub struct BoxedClassifier<X, L> {
    model: AnyModel<X, Classification>,
    classes: Classes<L>,
}

impl<X, T: Task> Clone for Boxed<X, T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A boxed estimator equals only its own clones.
impl<X, T: Task> PartialEq for Boxed<X, T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// The box hides the settings, so it offers no changes.
impl<X, T: Task> crate::Complexity for Boxed<X, T> {}

pub(crate) fn erase<X, E>(estimator: E) -> Boxed<X, E::Task>
where
    X: Sync + 'static,
    E: CrossFit<X, Model: Send + Sync> + Send + 'static,
{
    Boxed(Arc::new(move |data: Dataset<'_, X, [Target<E>]>| {
        Ok(Arc::new(estimator.fit_dataset(data)?) as AnyModel<X, E::Task>)
    }))
}

impl<O: Clone, T: Task> Boxed<O, T> {
    fn fit_any<X, Y>(&self, data: Dataset<'_, X, Y>) -> Result<(T::Key, AnyModel<O, T>)>
    where
        X: Rows<Owned = O> + ?Sized,
        Y: ?Sized,
        T: Encodes<Y>,
    {
        let (x, held) = (data.x.as_owned(), data.validation.map(|held| held.x.as_owned()));
        T::with_encoded(data.with_x(&*x, held.as_deref()), |key, data| Ok((key, self.0(data)?)))
    }
}

impl<X, T: Task> Estimator for Boxed<X, T> {
    type Task = T;
}

impl<X: Rows<Owned = O> + ?Sized, Y: Values + ?Sized, O: Clone> Fit<X, Y> for Boxed<O, Regression> {
    type Model = BoxedRegressor<O>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        Ok(BoxedRegressor(self.fit_any(data)?.1))
    }
}

impl<X, Y, O: Clone> Fit<X, Y> for Boxed<O, Classification>
where
    X: Rows<Owned = O> + ?Sized,
    Y: Labels + ?Sized,
{
    type Model = BoxedClassifier<O, Y::Label>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        self.fit_any(data).map(|(classes, model)| BoxedClassifier { model, classes })
    }
}

impl<X: Rows<Owned = X> + Clone> CrossFit<X> for Boxed<X, Regression> {}

impl<X: Rows<Owned = X> + Clone> CrossFit<X> for Boxed<X, Classification> {}

impl<X: Rows<Owned = O> + ?Sized, O: Clone> Predict<X> for BoxedRegressor<O> {
    type Output = Vec<f64>;

    fn predict(&self, x: &X) -> Result<Vec<f64>> {
        Ok(self.0.respond(&x.as_owned(), PREDICTIONS)?.predictions)
    }
}

impl<X: Rows<Owned = O> + ?Sized, O: Clone, L: Label> Predict<X> for BoxedClassifier<O, L> {
    type Output = Vec<L>;

    fn predict(&self, x: &X) -> Result<Vec<L>> {
        Ok(self.classes.decode(self.model.respond(&x.as_owned(), PREDICTIONS)?.predictions))
    }
}

impl<X: Rows<Owned = O> + ?Sized, O: Clone, L: Label> PredictProba<X> for BoxedClassifier<O, L> {
    type Label = L;

    fn predict_proba(&self, x: &X) -> Result<Probabilities<L>> {
        let probabilities = Some(self.classes.len());
        let request = Request { predictions: false, probabilities, ..PREDICTIONS };
        let values = self.model.respond(&x.as_owned(), request)?.probabilities;
        let values = values.expect("a classifier answers a request for probabilities");
        Ok(Probabilities { classes: self.classes.clone(), values })
    }
}
