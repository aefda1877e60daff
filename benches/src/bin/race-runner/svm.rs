//! Support vector machines and nearest neighbours.

use wellfit::ChainModel;
use wellfit::Float;
use wellfit::kernels_svm::{Kernel, Svc, Svr};
use wellfit::model_selection::SearchModel;
use wellfit::neighbors::KnnClassifier;
use wellfit::prelude::*;

use crate::job::{Inputs, Job};
use crate::rounds::{Extras, classifier, regressor};

pub fn run<F: Float>(job: &Job, inputs: &Inputs<F>) -> Result<Option<()>> {
    let kernel = || job.param::<f64>("gamma").map(Kernel::rbf);
    match job.model.as_str() {
        "svc" => {
            classifier(job, inputs, Svc::new().kernel(kernel()?).c(job.param("c")?), Extras::ONNX)
        }
        "svr" => {
            let (c, epsilon): (f64, f64) = (job.param("c")?, job.param("epsilon")?);
            regressor(job, inputs, Svr::new().kernel(kernel()?).c(c).epsilon(epsilon), Extras::ONNX)
        }
        "knn" => classifier(job, inputs, KnnClassifier::new().k(job.param("k")?), Extras::NONE),
        "svc_search" => {
            let search = GridSearch::new(StandardScaler::new().then(Svc::rbf()))
                .axis("c", job.param::<Vec<f64>>("cs")?, |p, c| p.next.c = c)
                .axis("gamma", job.param::<Vec<f64>>("gammas")?, |p, gamma| {
                    p.next.kernel = Kernel::rbf(gamma)
                })
                .folds(job.param("folds")?);
            classifier(
                job,
                inputs,
                search,
                Extras::exported(|search: &SearchModel<ChainModel<_, _>>| search.model.to_onnx()),
            )
        }
        _ => return Ok(None),
    }
    .map(Some)
}
