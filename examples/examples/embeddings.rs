//! Draws 178 wines in two dimensions in four ways, as SVG files in the folder `embeddings`.

use std::path::Path;

use wellfit::plot::Scatter;
use wellfit::prelude::*;

fn main() -> Result<()> {
    let (x, cultivar) = datasets::wine().split_target("cultivar")?;
    let (_, x) = StandardScaler::new().fit_transform(&x, &())?;
    let tsne = Frame::from(Tsne::new().fit_unsupervised(&x)?.points())
        .with_names(["t-SNE 1", "t-SNE 2"])?;
    let folder = Path::new("embeddings");
    std::fs::create_dir_all(folder).map_err(|error| Error::io(folder, error))?;
    for (name, points) in [
        ("PCA", Pca::new().components(2).fit_transform(&x, &())?.1),
        ("Kernel PCA", KernelPca::new(2).fit_transform(&x, &())?.1),
        ("Fisher's discriminant", FisherProjection::new().fit_transform(&x, &cultivar)?.1),
        ("t-SNE", tsne),
    ] {
        let path = folder
            .join(name.to_lowercase().replace(' ', "-").replace('\'', ""))
            .with_extension("svg");
        let svg = Scatter::new(&points)?.labels(&cultivar)?.title(name).to_svg()?;
        std::fs::write(&path, svg).map_err(|error| Error::io(&path, error))?;
        println!(
            "{}: silhouette {:.2}",
            path.display(),
            metrics::silhouette(&points, &cultivar, None)?
        );
    }
    Ok(())
}
