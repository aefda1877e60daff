//! Networks that keep the contract of every estimator.

mod autoencoder;
mod classifier;
mod network;
mod regressor;
mod settings;
mod streamed;

pub use autoencoder::{Autoencoder, AutoencoderModel, Corruption, Sparsity};
pub use classifier::{MlpClassifier, MlpClassifierModel};
pub use regressor::{MlpLoss, MlpRegressor, MlpRegressorModel};
