//! Neural networks for wellfit.
//!
//! A [`Module`] runs [`Operation`]s on a [`Tape`], which then finds every gradient. A [`Learner`]
//! takes the steps. Tensors are row-major, with samples on the first axis and features or
//! channels on the last. Class labels and token numbers are floats too.
//!
//! ```
//! use wellfit_core::random::generator;
//! use wellfit_nn::{Activation, Dense, Learner, Loss, Module, Sequential, Tensor};
//! use wellfit_optim::{Optimizer, Rule};
//!
//! let rng = &mut generator(0, 0);
//! let mut net = Sequential::new()
//!     .then(Dense::new(2, 8, rng).activation(Activation::Tanh))
//!     .then(Dense::new(8, 2, rng));
//! let x = Tensor::new([4, 2], &[0.0_f32, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0])?;
//! let xor = Tensor::new([4], &[0.0, 1.0, 1.0, 0.0])?;
//!
//! let mut learner = Learner::new(Optimizer::new(Rule::ADAM, 0.05), &net)?;
//! for _ in 0..200 {
//!     learner.step(&mut net, |net, tape| {
//!         let (x, y) = (tape.input(&x), tape.input(&xor));
//!         let scores = net.forward(tape, x)?;
//!         tape.loss(Loss::CROSS_ENTROPY, scores, y)
//!     })?;
//! }
//! assert_eq!(net.infer(&x)?.arg_max(), [0, 1, 1, 0]);
//! # Ok::<(), wellfit_core::Error>(())
//! ```

mod attention;
mod check;
mod conv;
mod distillation;
mod estimators;
mod gemm;
mod held;
mod init;
pub mod kernels;
mod layers;
mod learner;
mod module;
mod multi_task;
mod ops;
pub mod parallel;
mod param;
mod pool;
mod quantize;
mod rbm;
mod recurrent;
mod scalar;
mod sequences;
mod shape;
mod summary;
mod tape;
mod tensor;
mod train;
mod weights;

pub use attention::*;
pub use check::{GradientError, check_gradients};
pub use conv::*;
pub use distillation::Distillation;
pub use estimators::*;
pub use gemm::Product;
pub use half::f16;
pub use init::Init;
pub use layers::*;
pub use learner::{Learner, StepReport};
pub use module::Module;
pub use multi_task::MultiTask;
pub use ops::Loss;
pub use param::{Param, Parameters, Path, Role};
pub use pool::Pool;
pub use quantize::{IntegerMatrix, QuantizationReport, Quantizer};
pub use rbm::{Rbm, RbmModel};
pub use recurrent::{Cell, Recurrence, Recurrent};
pub use scalar::Scalar;
pub use sequences::*;
pub use shape::Shape;
pub use summary::{LayerSummary, Summary};
pub use tape::{
    Backward, Forward, Mode, Operand, Operation, Sliding, Step, Tape, Traced, TracedStep, Var,
    Window,
};
pub use tensor::Tensor;
pub use train::*;
pub use weights::Weights;
