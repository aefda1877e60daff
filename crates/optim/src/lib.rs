//! Losses and optimizers for wellfit.
//!
//! [`Lbfgs`] and [`Newton`] minimise any smooth function, and say why they stopped. An
//! [`Optimizer`] takes first-order steps, in your loop or in [`GradientDescent`]. A [`Loss`]
//! turns a model's raw scores into a value, a gradient and a curvature.
//!
//! ```
//! use wellfit_core::{Context, StopReason};
//! use wellfit_optim::Lbfgs;
//!
//! let mut bowl = |x: &[f64], gradient: &mut [f64]| {
//!     gradient[0] = 2.0 * (x[0] - 3.0);
//!     (x[0] - 3.0).powi(2)
//! };
//! let found = Lbfgs::new().minimize(&mut bowl, vec![0.0], Context::default())?;
//! assert_eq!(found.stop, StopReason::Converged);
//! assert!((found.x[0] - 3.0).abs() < 1e-6);
//! # Ok::<(), wellfit_core::Error>(())
//! ```

mod calibration;
mod descent;
mod driver;
mod gains;
mod gradient_check;
mod history;
mod line_search;
mod loss;
mod margin;
mod objective;
mod optimizer;
mod rule;
mod schedule;

pub use calibration::SigmoidCalibration;
pub use descent::{Lbfgs, Minimum, Newton, Stopping};
pub use driver::{Descent, GradientDescent, divergence};
pub use gains::AdaptiveGains;
pub use gradient_check::{GradientCheck, check_gradient};
pub use loss::*;
pub use margin::{MarginLoss, sharpness};
pub use objective::{Curvature, Objective, Update};
pub use optimizer::{Clip, Optimizer, Pass, Penalty, Stepper};
pub use rule::{Parameter, Rule};
pub use schedule::Schedule;
