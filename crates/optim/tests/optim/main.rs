//! The public behaviour of the losses and optimizers.

mod descent;
mod first_order;
mod losses;
