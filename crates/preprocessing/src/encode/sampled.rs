//! Fitting a table's encoder on a stream.

use wellfit_core::rand::RngExt;
use wellfit_core::{Context, Dataset, Fit, FitStream, Result, Rows, Stream, random, stream};
use wellfit_data::Table;

use super::{EncoderModel, TableEncoder};

/// The values that are kept, and the fewest rows.
const VALUES: usize = 1 << 20;
const LEAST_ROWS: usize = 10_000;

/// It learns from an even sample of the rows: all of a short stream, and else at least 10,000 rows
/// and about a million values. A category that the sample lacks counts as unseen.
impl<Y: ?Sized> FitStream<Table, Y> for TableEncoder {
    fn fit_batches(
        &self,
        stream: &dyn Stream<Table, Y>,
        context: Context<'_>,
    ) -> Result<EncoderModel> {
        let (mut parts, mut weights, mut share) = (Vec::new(), Vec::new(), 1.0);
        let mut generator = random::generator(random::DEFAULT_SEED, 0);
        let mut draw = |rows: usize, share: f64| {
            Vec::from_iter((0..rows).filter(|_| generator.random::<f64>() < share))
        };
        stream::pass(stream, context, |batch| {
            batch.check()?;
            let rows = draw(batch.x.n_rows(), share);
            // Joining lets go of the text that only other rows had.
            parts.push(Table::concat(&[batch.x.take_rows(&rows)])?);
            weights.extend(rows.iter().map(|&row| batch.weight(row)));
            while weights.len() > 2 * LEAST_ROWS.max(VALUES / batch.x.n_cols().max(1)) {
                let rows = draw(weights.len(), 0.5);
                parts = vec![Table::concat(&parts)?.take_rows(&rows)];
                (weights, share) = (weights.take_rows(&rows), share / 2.0);
            }
            Ok(())
        })?;
        self.fit_dataset(Dataset {
            context,
            ..Dataset::unlabelled(&Table::concat(&parts)?).weights(&weights)
        })
    }
}
