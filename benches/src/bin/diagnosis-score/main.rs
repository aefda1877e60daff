//! Scores the diagnosis on problems whose answer is known. See `docs/diagnosis.md`.
//!
//! ```text
//! diagnosis-score verdicts SET [SEED]      SET is `tuning` or `scoring`
//! diagnosis-score remedies SET [SEED]
//! diagnosis-score more-rows FILE.csv:TARGET[:DROPPED,…]…
//! ```

mod more_rows;
mod problem;
mod scoring;
mod tally;
mod tuning;
mod world;

use wellfit::prelude::*;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let usage = || {
        Error::data(
            "give `verdicts SET [SEED]`, `remedies SET [SEED]` or `more-rows FILE.csv:TARGET…`",
        )
    };
    let (job, rest) = arguments.split_first().ok_or_else(usage)?;
    if job == "more-rows" {
        return more_rows::run(rest);
    }
    let problems = match rest.first().map(String::as_str) {
        Some("tuning") => tuning::problems(),
        Some("scoring") => scoring::problems(),
        _ => return Err(usage()),
    };
    let seed = rest.get(1).map_or(Ok(0), |seed| seed.parse().map_err(|_| usage()))?;
    match job.as_str() {
        "verdicts" => tally::verdicts(&problems, seed),
        "remedies" => tally::remedies(&problems, seed),
        _ => Err(usage()),
    }
}
