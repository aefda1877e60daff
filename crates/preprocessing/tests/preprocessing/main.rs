//! The public behaviour of the preprocessing steps.

mod encoders;
mod numeric;

fn reference() -> wellfit_conformance::Reference {
    wellfit_conformance::Reference::parse(include_str!("../reference.json"))
}
