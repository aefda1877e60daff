//! Clusters the irises without their species, and compares each result with those.

use wellfit::metrics::{adjusted_rand_index, normalized_mutual_information, silhouette};
use wellfit::prelude::*;

fn main() -> Result<()> {
    let (x, species) = datasets::iris().split_target("species")?;
    for k in 1..=5 {
        let mixture = GaussianMixture::new(k).restarts(3).fit_unsupervised(&x)?;
        let inertia = KMeans::new(k).fit_unsupervised(&x)?.inertia();
        println!(
            "k = {k}: inertia {inertia:6.1}, AIC {:5.0}, BIC {:5.0}",
            mixture.aic(&x)?,
            mixture.bic(&x)?
        );
    }
    let dense = Dbscan::new(0.5).fit_unsupervised(&x)?;
    println!("\n{:20}  silhouette  adjusted Rand  mutual information", "");
    for (name, labels) in [
        ("k-means", KMeans::new(3).fit_unsupervised(&x)?.predict(&x)?),
        (
            "mini-batch k-means",
            MiniBatchKMeans::new(3).batch_size(30).fit_unsupervised(&x)?.predict(&x)?,
        ),
        ("Gaussian mixture", GaussianMixture::new(3).fit_unsupervised(&x)?.predict(&x)?),
        ("Ward", Agglomerative::new().fit_unsupervised(&x)?.labels(3)?),
        (
            "DBSCAN, noise as one",
            dense.labels.iter().map(|label| label.unwrap_or(dense.n_clusters())).collect(),
        ),
    ] {
        let (rand, information) = (
            adjusted_rand_index(&species, &labels, None)?,
            normalized_mutual_information(&species, &labels, None)?,
        );
        println!(
            "{name:20}  {:10.2}  {rand:13.2}  {information:18.2}",
            silhouette(&x, &labels, None)?
        );
    }
    Ok(())
}
