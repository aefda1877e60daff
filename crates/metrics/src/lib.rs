//! Weighted classification and regression scores for wellfit.
//!
//! Each function takes the truth, the predictions, and optional weights that count as repeated
//! rows. Lengths that differ, values that are not finite and unusable weights are errors.
//! [`Metric`] names a score for cross-validation and search.
//!
//! ```
//! use wellfit_metrics::{Average, accuracy, f1};
//!
//! let (truth, predicted) = (["cat", "cat", "dog", "dog"], ["cat", "dog", "dog", "dog"]);
//! assert_eq!(accuracy(&truth, &predicted, None)?, 0.75);
//! assert_eq!(f1(&truth, &predicted, Average::Binary("dog"), None)?, 0.8);
//! # Ok::<(), wellfit_core::Error>(())
//! ```

mod classes;
mod clusters;
mod metric;
mod probabilities;
mod ranking;
mod regression;

pub use classes::{
    Average, ConfusionMatrix, accuracy, balanced_accuracy, confusion_matrix, error_rate, f_score,
    f1, mcc, precision, recall,
};
pub use clusters::{adjusted_rand_index, normalized_mutual_information, silhouette, silhouettes};
pub use metric::{CustomMetric, Metric};
pub use probabilities::{brier, log_loss, roc_auc_one_vs_rest};
pub use ranking::{PrCurve, RocCurve, average_precision, pr_curve, roc_auc, roc_curve};
pub use regression::{mae, mse, pinball, r2, rmse};
