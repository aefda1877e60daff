//! From a table to a tuned, tested and saved model in one call, and the diagnosis of any model.
//!
//! ```
//! use wellfit_core::Predict;
//! use wellfit_study::Study;
//!
//! let table = wellfit_data::datasets::penguins();
//! let study = Study::new(&table, "species").run()?;
//! assert!(study.summary().test["accuracy"] > 0.9);
//! assert_eq!(study.model().predict(&table)?.get(0).to_string(), "Adelie");
//! # Ok::<(), wellfit_core::Error>(())
//! ```

mod baseline;
mod contest;
mod diagnosis;
mod families;
mod model;
mod networks;
#[cfg(feature = "onnx")]
mod onnx;
mod proximity;
mod report;
mod result;
mod study;
mod summary;
mod target;
mod trees;

pub use baseline::{MajorityBaseline, MajorityModel, MeanBaseline, MeanModel};
pub use diagnosis::{
    Confirmation, Diagnose, Diagnosis, Evidence, Finding, FindingKind, Forecast, GrowthPoint,
    Interval, MoreRows, Performance, Remedy, RemedyKind, Trial, Verdict, diagnose,
};
pub use families::ModelKind;
pub use model::StudyModel;
pub use result::StudyResult;
pub use study::Study;
pub use summary::{Entry, RowCounts, Summary};
pub use target::TaskKind;
