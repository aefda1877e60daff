//! Each value's rank among the distinct values of its column.

use std::any::Any;
use std::sync::Mutex;

use wellfit_core::{Float, Result, with_view};
use wellfit_core_linalg::parallel;

use super::search::Search;
use crate::input::{Sample, key_value, sort_key};

/// Ranks in the narrowest type that holds them, so that more columns stay in the cache.
enum Codes {
    Narrow(Vec<u8>),
    Medium(Vec<u16>),
    Wide(Vec<u32>),
}

pub(super) struct Column {
    /// The distinct values, sorted. A missing value has the rank after theirs.
    pub(super) values: Vec<f64>,
    pub(super) categorical: bool,
    codes: Codes,
}

impl Column {
    fn new(keys: impl Iterator<Item = u64>, categorical: bool) -> Self {
        let mut sorted: Vec<(u64, u32)> = keys.zip(0..).collect();
        sorted.sort_unstable_by_key(|pair| pair.0);
        let (mut values, mut ranks) = (Vec::new(), vec![0; sorted.len()]);
        for run in sorted.chunk_by(|a, b| a.0 == b.0) {
            run.iter().for_each(|pair| ranks[pair.1 as usize] = values.len() as u32);
            values.extend(Some(key_value(run[0].0)).filter(|value| !value.is_nan()));
        }
        let codes = match values.len() {
            ..256 => Codes::Narrow(ranks.iter().map(|&rank| rank as u8).collect()),
            256..65536 => Codes::Medium(ranks.iter().map(|&rank| rank as u16).collect()),
            _ => Codes::Wide(ranks),
        };
        Self { values, categorical, codes }
    }

    pub(super) fn missing(&self) -> u32 {
        self.values.len() as u32
    }

    /// Writes the ranks of `rows`, and returns the lowest and the highest.
    #[inline(always)]
    pub(super) fn gather(&self, rows: &[u32], ranks: &mut [u32]) -> (u32, u32) {
        #[inline(always)]
        fn gather<C: Copy + Into<u32>>(codes: &[C], rows: &[u32], ranks: &mut [u32]) -> (u32, u32) {
            let (mut low, mut high) = (u32::MAX, 0);
            if rows.len() > 64 {
                let ranks = &mut ranks[..rows.len()];
                ranks
                    .iter_mut()
                    .zip(rows)
                    .for_each(|(rank, &row)| *rank = codes[row as usize].into());
                return ranks
                    .iter()
                    .fold((low, high), |(low, high), &rank| (low.min(rank), high.max(rank)));
            }
            for (rank, &row) in ranks.iter_mut().zip(rows) {
                *rank = codes[row as usize].into();
                (low, high) = (low.min(*rank), high.max(*rank));
            }
            (low, high)
        }
        match &self.codes {
            Codes::Narrow(codes) => gather(codes, rows, ranks),
            Codes::Medium(codes) => gather(codes, rows, ranks),
            Codes::Wide(codes) => gather(codes, rows, ranks),
        }
    }
}

/// The ranked columns of a sample.
pub(crate) struct Ranks {
    pub(super) columns: Vec<Column>,
    n_rows: usize,
    /// The searches of finished trees, whose memory the next tree would have to fault in again.
    spare: Mutex<Vec<Box<dyn Any + Send>>>,
}

impl Ranks {
    pub(crate) fn new(sample: &Sample<'_>) -> Result<Self> {
        let (n, p) = (sample.x.n_rows(), sample.x.n_cols());
        sample.context.limits.check_matrix::<u32>("the ranks", n, p)?;
        let column = |col: usize| {
            with_view!(sample.x, x => {
                Column::new((0..n).map(|row| sort_key(x.get(row, col).as_f64())), sample.categorical[col])
            })
        };
        Ok(Self { columns: parallel::map(p, 32 * n, column), n_rows: n, spare: Mutex::default() })
    }

    pub(super) fn lend_search<B: Default + 'static>(&self) -> Search<B> {
        let spare = self.spare.lock().ok().and_then(|mut spare| spare.pop()?.downcast().ok());
        let n_ranks =
            || self.columns.iter().map(|column| column.values.len()).max().unwrap_or(0) + 1;
        spare.map_or_else(|| Search::new(self.n_rows, n_ranks()), |search| *search)
    }

    pub(super) fn take_back<B: Send + 'static>(&self, search: Search<B>) {
        if let Ok(mut spare) = self.spare.lock() {
            spare.push(Box::new(search));
        }
    }
}
