//! Seeded fuzzing: whatever a file holds, reading and using it gives a result or an error.
//!
//! Each test tries a fixed number of cases. `WELLFIT_FUZZ_SECONDS` makes it run for that much
//! processor time instead, and `WELLFIT_FUZZ_SEED` picks other cases.

mod bytes;
mod campaign;
mod readers;
mod saved;
mod values;
