//! Choosing a polynomial's degree and penalty in three ways, and scoring the choice honestly.

use wellfit::prelude::*;

fn main() -> Result<()> {
    let (x, y) = datasets::diabetes().split_target("progression")?;
    let search = GridSearch::new(polynomial_regression(1, 1.0))
        .axis("degree", [1, 2, 3], |p, degree| p.first.first.next.degree = degree)
        .axis("alpha", [1.0, 10.0, 30.0, 100.0, 300.0], |p, alpha| p.next.alpha = alpha)
        .cv(Cv::k_fold(10).repeats(3))
        .metric(Metric::Rmse);
    println!("{}\n", search.clone().train_scores(true).fit(&x, &y)?.report);
    for pick in [Pick::BestMean, Pick::OneStandardError, Pick::AverageOfRepeats] {
        println!("{pick:?} picks {}", search.clone().pick(pick).fit(&x, &y)?.report.best().label());
    }
    println!("\nNested cross-validation: {}", search.nested(Dataset::new(&x, &y), 5)?.scores);
    Ok(())
}
