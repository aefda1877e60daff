//! The public behaviour of the preprocessing steps.

mod encoders;
mod numeric;
mod selection;
mod text;

fn reference() -> wellfit_conformance::Reference {
    wellfit_conformance::Reference::parse(include_str!("../reference.json"))
}
