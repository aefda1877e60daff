//! Clustering and decomposition.

use wellfit::cluster::{CovarianceKind, GaussianMixture, KMeans};
use wellfit::decomposition::{KernelPca, LinearDiscriminant, Pca, Tsne};
use wellfit::kernels_svm::Kernel;
use wellfit::prelude::*;
use wellfit::{Error, Float};

use crate::job::{Inputs, Job};
use crate::rounds::{Extras, Output, classifier, repeat};

fn unsupervised<F: Float, E: Fit<Frame<F>, ()>>(
    job: &Job,
    inputs: &Inputs<F>,
    estimator: E,
    extras: Extras<E::Model>,
    answer: impl Fn(&E::Model) -> Result<Output>,
) -> Result<()> {
    repeat(
        job,
        || estimator.fit_dataset(inputs.dataset(&())),
        answer,
        |model| extras.export(job, model).map(|()| None),
    )
}

fn features<F: Float>(frame: Frame<F>) -> Output {
    Output::Matrix(frame.to_matrix().map(F::as_f64))
}

fn kmeans<F: Float>(job: &Job, inputs: &Inputs<F>) -> Result<KMeans> {
    let (k, x) = (job.param("k")?, inputs.train.view()?);
    let settings = KMeans::new(k).max_iter(job.param("max_iter")?).restarts(1);
    Ok(match job.param("seed")? {
        Some(seed) => settings.seed(seed),
        None => settings.centers(&x.rows(0..k.min(x.n_rows())).to_matrix().map(F::as_f64)),
    })
}

fn mixture(job: &Job) -> Result<GaussianMixture> {
    let covariance = match job.param::<Option<String>>("covariance")?.as_deref() {
        None | Some("full") => CovarianceKind::Full,
        Some("tied") => CovarianceKind::Tied,
        Some("diag") => CovarianceKind::Diagonal,
        Some("spherical") => CovarianceKind::Spherical,
        Some(other) => return Err(Error::Data(format!("there is no covariance {other:?}"))),
    };
    // The job asks for every iteration.
    Ok(GaussianMixture::new(job.param("k")?)
        .covariance(covariance)
        .max_iter(job.param("max_iter")?)
        .tol(0.0))
}

pub fn run<F: Float>(job: &Job, inputs: &Inputs<F>) -> Result<Option<()>> {
    let test = inputs.test();
    match job.model.as_str() {
        "kmeans" => unsupervised(job, inputs, kmeans(job, inputs)?, Extras::NONE, |model| {
            Ok(Output::Matrix(model.centers()))
        }),
        "gmm" => unsupervised(job, inputs, mixture(job)?, Extras::NONE, |model| {
            model.log_density(test).map(Output::Vector)
        }),
        "pca" => {
            let pca = Pca::new()
                .components(job.param("k")?)
                .whiten(job.param::<Option<bool>>("whiten")?.unwrap_or(false));
            unsupervised(job, inputs, pca, Extras::ONNX, |model| {
                model.transform(test).map(features)
            })
        }
        "kernel_pca" => {
            let pca =
                KernelPca::new(job.param("k")?).kernel(Kernel::rbf(job.param::<f64>("gamma")?));
            unsupervised(job, inputs, pca, Extras::NONE, |model| {
                model.transform(test).map(features)
            })
        }
        "lda" => classifier(job, inputs, LinearDiscriminant::new(), Extras::NONE),
        "tsne" => {
            let tsne = Tsne::new()
                .perplexity(job.param("perplexity")?)
                .iterations(job.param("iterations")?);
            unsupervised(job, inputs, tsne, Extras::NONE, |model| {
                Ok(Output::Matrix(model.points()))
            })
        }
        _ => return Ok(None),
    }
    .map(Some)
}
