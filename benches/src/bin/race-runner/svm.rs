//! Support vector machines and nearest neighbours.

use wellfit::Float;
use wellfit::kernels_svm::{Kernel, Svc, Svr};
use wellfit::neighbors::KnnClassifier;
use wellfit::prelude::*;

use crate::job::{Inputs, Job};
use crate::rounds::{classifier, regressor};

pub fn run<F: Float>(job: &Job, inputs: &Inputs<F>) -> Result<Option<()>> {
    let kernel = || job.param::<f64>("gamma").map(Kernel::rbf);
    match job.model.as_str() {
        "svc" => classifier(job, inputs, Svc::new().kernel(kernel()?).c(job.param("c")?), |_| None),
        "svr" => {
            let (c, epsilon): (f64, f64) = (job.param("c")?, job.param("epsilon")?);
            regressor(job, inputs, Svr::new().kernel(kernel()?).c(c).epsilon(epsilon), |_| None)
        }
        "knn" => classifier(job, inputs, KnnClassifier::new().k(job.param("k")?), |_| None),
        "svc_search" => {
            let search = GridSearch::new(StandardScaler::new().then(Svc::rbf()))
                .axis("c", job.param::<Vec<f64>>("cs")?, |p, c| p.next.c = c)
                .axis("gamma", job.param::<Vec<f64>>("gammas")?, |p, gamma| {
                    p.next.kernel = Kernel::rbf(gamma)
                })
                .folds(job.param("folds")?);
            classifier(job, inputs, search, |_| None)
        }
        _ => return Ok(None),
    }
    .map(Some)
}
