//! The settings and the accessors that the kernel models have in common.

use wellfit_core::Adjustment;

use crate::Amount;

/// Defines an estimator with a kernel, and with the given fields and their defaults.
macro_rules! kernel_estimator {
    (
        $(#[$doc:meta])*
        $name:ident: $task:ty { $($(#[$field_doc:meta])* $field:ident: $type:ty = $default:expr,)* }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct $name<K = crate::Kernel> {
            /// The similarity of two rows.
            pub kernel: K,
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { kernel: crate::Kernel::default(), $($field: $default,)* }
            }
        }

        impl $name {
            /// The default settings.
            pub fn new() -> Self {
                Self::default()
            }

            /// The default settings, which have the RBF kernel.
            pub fn rbf() -> Self {
                Self::default()
            }

            /// The default settings with the linear kernel.
            pub fn linear() -> Self {
                Self::default().kernel(crate::Kernel::Linear)
            }
        }

        impl<K> $name<K> {
            /// Sets [`kernel`](Self#structfield.kernel), which may be of another type.
            #[must_use]
            pub fn kernel<K2: crate::AsKernel>(self, kernel: K2) -> $name<K2> {
                $name { kernel, $($field: self.$field,)* }
            }
        }

        impl<K> wellfit_core::Estimator for $name<K> {
            type Task = $task;
        }
    };
}

/// As `kernel_estimator`, with the settings of the solver too.
macro_rules! svm_estimator {
    ($(#[$doc:meta])* $name:ident: $task:ty { $($fields:tt)* }) => {
        crate::machine::kernel_estimator! {
            $(#[$doc])*
            $name: $task {
                $($fields)*
                /// How far the optimality conditions may be violated.
                tol: f64 = 1e-3,
                /// The most updates of a pair of coefficients; `None` stands for the larger of ten
                /// million and 2,000 for each row.
                max_iter: Option<usize> = None,
                /// Whether missing `tol` gives the model so far, not an error.
                fixed_budget: bool = false,
                /// The most memory for kernel values that each running solver keeps.
                cache_bytes: usize = 256 << 20,
            }
        }

        impl<K> $name<K> {
            wellfit_core::setters! { tol: f64, fixed_budget: bool, cache_bytes: usize }

            /// Sets [`max_iter`](Self#structfield.max_iter).
            #[must_use]
            pub fn max_iter(self, max_iter: usize) -> Self {
                Self { max_iter: Some(max_iter), ..self }
            }

            fn budget(&self) -> wellfit_core::Result<crate::solver::Budget> {
                let (tol, max_iter, cache_bytes) = (self.tol, self.max_iter, self.cache_bytes);
                let budget = crate::solver::Budget { tol, max_iter, fixed: self.fixed_budget, cache_bytes };
                budget.check().map(|()| budget)
            }
        }
    };
}

/// Defines the accessors of a model with an `expansion`.
macro_rules! support_accessors {
    () => {
        /// The columns that it was fitted on.
        pub fn inputs(&self) -> &wellfit_core::Schema {
            &self.expansion.inputs
        }

        /// The kernel with the gamma that the fit used, or `None` for one of your own.
        pub fn kernel(&self) -> Option<crate::Kernel> {
            self.expansion.space.kernel
        }

        /// The training row of each support vector.
        pub fn support_rows(&self) -> &[usize] {
            &self.expansion.rows
        }

        /// The support vectors, as rows. A precomputed kernel has none.
        pub fn support_vectors(&self) -> Option<wellfit_core::Frame<f64>> {
            self.expansion.support_vectors()
        }

        /// The signed coefficients: a row for each decision value, and a column for each support vector.
        pub fn dual_coefficients(&self) -> wellfit_core::nalgebra::DMatrix<f64> {
            self.expansion.coefficients()
        }

        /// The intercept of each decision value.
        pub fn intercepts(&self) -> Vec<f64> {
            self.expansion.intercepts()
        }

        /// For the linear kernel, a row of weights for each decision value.
        pub fn weights(&self) -> Option<wellfit_core::nalgebra::DMatrix<f64>> {
            self.expansion.weight_columns().map(|columns| columns.transpose())
        }
    };
}

/// Makes a model with an `expansion` and a `kernel` a regressor that can be saved under `$tag`.
macro_rules! regression_model {
    ($model:ident, $tag:literal) => {
        impl<X: wellfit_core::Features + ?Sized, K: crate::AsKernel> wellfit_core::Predict<X> for $model<K> {
            type Output = Vec<f64>;

            fn predict(&self, x: &X) -> wellfit_core::Result<Vec<f64>> {
                Ok(self.expansion.values(self.kernel.as_kernel(), x)?.data.into())
            }
        }

        impl<F: wellfit_core::Float, K: crate::AsKernel> wellfit_core::PredictRow<[F]> for $model<K> {
            type Value<'a> = f64 where K: 'a;

            fn predict_row(&self, row: &[F], scratch: &mut wellfit_core::Scratch) -> wellfit_core::Result<f64> {
                self.expansion.value_of_row(self.kernel.as_kernel(), row, scratch)
            }
        }

        crate::machine::saved_model!($model, $tag, _model => 1);
    };
}

/// Lets a model with an `expansion` and a `kernel` be saved under `$tag`.
macro_rules! saved_model {
    ($model:ident, $tag:literal, $own:ident => $outputs:expr) => {
        impl<K> wellfit_core::Saved for $model<K>
        where
            K: crate::AsKernel + serde::Serialize + serde::de::DeserializeOwned,
        {
            fn tag() -> String {
                $tag.into()
            }

            fn validate(&self) -> wellfit_core::Result<()> {
                let $own = self;
                self.expansion.validate(self.kernel.as_kernel(), $outputs)
            }
        }
    };
}

pub(crate) use {
    kernel_estimator, regression_model, saved_model, support_accessors, svm_estimator,
};

/// The estimators whose setting `name`, now `from`, is multiplied by `factor` once and twice.
pub(crate) fn scaled<E>(
    name: &str,
    from: Amount,
    factor: f64,
    set: impl Fn(Amount) -> E,
) -> Vec<Adjustment<E>> {
    let (now, relative) = (from.at(1.0), matches!(from, Amount::Relative(_)));
    let amount = if relative { Amount::Relative } else { Amount::Absolute };
    let values = [from.times(factor), from.times(factor * factor)].map(|to| to.at(1.0));
    let mut changes = Adjustment::each(name, now, values, |to| set(amount(to)));
    if relative {
        changes.iter_mut().for_each(|change| change.change += " times the data's scale");
    }
    changes
}

/// `changes`, and then those that multiply a radial kernel's gamma by `factor` and by its square.
pub(crate) fn and_gamma<K: crate::AsKernel, E>(
    mut changes: Vec<Adjustment<E>>,
    kernel: &K,
    factor: f64,
    set: impl Fn(K) -> E,
) -> Vec<Adjustment<E>> {
    if let crate::kernel::KernelRef::BuiltIn(built_in) = kernel.as_kernel()
        && let Some(gamma) = built_in.gamma().filter(|_| built_in.is_radial())
    {
        changes.extend(scaled("gamma", gamma, factor, |to| set(kernel.with_gamma(to))));
    }
    changes
}
