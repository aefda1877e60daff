//! Three models of one table, each with its verdict and the remedies that were tried.

use wellfit::prelude::*;
use wellfit::study::diagnose;

fn main() -> Result<()> {
    let (x, y) = datasets::diabetes().split_target("progression")?;
    let ridge = |alpha| StandardScaler::new().then(Ridge::new().alpha(alpha));
    println!("Ridge with a huge penalty\n{}\n", diagnose(&ridge(1e4), &x, &y)?);
    println!("An unpruned tree\n{}\n", diagnose(&DecisionTreeRegressor::new(), &x, &y)?);
    println!("Ridge with a small penalty\n{}", diagnose(&ridge(10.0), &x, &y)?);
    Ok(())
}
