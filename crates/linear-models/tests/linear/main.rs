//! The public behaviour of the linear models.

mod least_squares;
mod logistic;
mod ridge;

fn reference() -> wellfit_conformance::Reference {
    wellfit_conformance::Reference::parse(include_str!("../reference.json"))
}

fn parameters(model: &wellfit_linear_models::LinearModel) -> Vec<f64> {
    [model.coefficients(), &[model.intercept()]].concat()
}
