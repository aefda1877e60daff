//! Kernel models and nearest neighbours: choosing among them, reading a margin, and flagging odd rows.

use wellfit::kernels_svm::{
    Amount, FourierFeatures, Kernel, KernelRidge, Nystroem, OneClassSvm, Svc, Svr,
};
use wellfit::neighbors::{KnnClassifier, KnnRegressor};
use wellfit::prelude::*;

fn classify() -> Result<()> {
    let (x, species) = datasets::penguins().split_target("species")?;
    let scaled = || TableEncoder::new().then(StandardScaler::new());
    let kernels = [Kernel::Linear, Kernel::polynomial(2), Kernel::rbf(Amount::AUTO)];
    let svc = GridSearch::new(scaled().then(Svc::new()))
        .axis("kernel", kernels, |p, kernel| p.next.kernel = kernel)
        .axis("c", [0.1, 1.0, 10.0], |p, c| p.next.c = c);
    println!("{}\n", svc.fit(&x, &species)?.report);
    let knn =
        GridSearch::new(scaled().then(KnnClassifier::new()))
            .axis("k", [1, 5, 15, 45], |p, k| p.next.k = k);
    println!("{}\n", knn.fit(&x, &species)?.report);

    let line = Svc::linear().hard_margin().fit(&dmatrix![0.0, 0.0; 2.0, 2.0], &[0, 1])?;
    println!("The margin between (0, 0) and (2, 2) is {:.4?}\n", line.margin());
    Ok(())
}

fn regress() -> Result<()> {
    let (x, y) = datasets::diabetes().split_target("progression")?;
    let [train, test] = train_test_split(&x, &y)?;
    let (scaler, x) = StandardScaler::new().fit_transform(&train.x, &())?;
    let (y, new) = (&train.y, scaler.transform(&test.x)?);
    for (name, predicted) in [
        ("support vectors", Svr::new().fit(&x, y)?.predict(&new)?),
        ("kernel ridge", KernelRidge::new().fit(&x, y)?.predict(&new)?),
        ("Nyström", Nystroem::new().then(Ridge::new()).fit(&x, y)?.predict(&new)?),
        ("Fourier", FourierFeatures::new().then(Ridge::new()).fit(&x, y)?.predict(&new)?),
        ("15 neighbours", KnnRegressor::new().k(15).fit(&x, y)?.predict(&new)?),
    ] {
        println!("{name:16} R² {:.3}", metrics::r2(&test.y, &predicted, None)?);
    }
    // A narrow kernel would hug so few rows, and flag many ordinary new ones.
    let smooth = Kernel::rbf(Amount::Relative(0.1));
    let usual = OneClassSvm::new().kernel(smooth).nu(0.05).fit_unsupervised(&x)?.predict(&new)?;
    let odd = usual.iter().filter(|&&usual| !usual).count();
    println!("\n{odd} of {} test rows are unlike the training rows", usual.len());
    Ok(())
}

fn main() -> Result<()> {
    classify()?;
    regress()
}
