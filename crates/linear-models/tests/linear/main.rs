//! The public behaviour of the linear models.

mod baselines;
mod bayesian;
mod lasso;
mod least_squares;
mod logistic;
mod ridge;
mod robust;
mod sparse;

fn reference() -> wellfit_conformance::Reference {
    wellfit_conformance::Reference::parse(include_str!("../reference.json"))
}

fn parameters(model: &wellfit_linear_models::LinearModel) -> Vec<f64> {
    [model.coefficients(), &[model.intercept()]].concat()
}

fn penalised() -> wellfit_conformance::Reference {
    wellfit_conformance::Reference::parse(include_str!("../penalised.json"))
}

fn fitted(model: &wellfit_linear_models::IterativeModel) -> Vec<f64> {
    [model.coefficients(), &[model.intercept()]].concat()
}

/// Asserts the optimality conditions of an elastic-net penalty, given each row's loss's slope.
#[track_caller]
fn assert_optimal(
    x: &nalgebra::DMatrix<f64>,
    slopes: &[f64],
    beta: &[f64],
    [l1, l2]: [f64; 2],
    tol: f64,
) {
    assert!(slopes.iter().sum::<f64>().abs() <= tol, "the intercept can improve");
    for (col, (column, beta)) in x.column_iter().zip(beta).enumerate() {
        let slope = column.iter().zip(slopes).map(|(x, slope)| x * slope).sum::<f64>() + l2 * beta;
        let miss = if *beta == 0.0 { slope.abs() - l1 } else { (slope + l1.copysign(*beta)).abs() };
        assert!(miss <= tol, "column {col} misses its condition by {miss:e}");
    }
}
