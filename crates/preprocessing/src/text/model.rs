//! The model of every vectorizer.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    Float, Frame, Result, Saved, Schema, Scratch, TransformRow, Transformer, check,
};
use wellfit_core_linalg::parallel::Chunks;

use super::{Documents, MOST_BUCKETS, Terms, Vocabulary};
use crate::sparse::SparseRows;

/// How a term finds its column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Columns {
    Known(Vocabulary),
    Hashed { signed: bool },
}

/// What a term's count in one document becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Counting {
    /// The count itself.
    Raw,
    /// `1 + ln count`, so that a repeated term does not drown the others.
    Logarithmic,
    /// 1.
    Binary,
}

/// A fitted vectorizer. It makes a sparse frame, and passes over terms that it does not know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VectorizerModel {
    pub(crate) terms: Terms,
    pub(crate) lowercase: bool,
    pub(crate) columns: Columns,
    pub(crate) counting: Counting,
    pub(crate) idf: Vec<f64>,
    pub(crate) normalize: bool,
    pub(crate) outputs: Schema,
}

impl VectorizerModel {
    /// The columns that it makes, named by their terms unless those are hashed.
    pub fn outputs(&self) -> &Schema {
        &self.outputs
    }

    /// Each column's inverse document frequency; empty except for TF-IDF.
    pub fn idf(&self) -> &[f64] {
        &self.idf
    }

    /// Hands `visit` a document's entries, from left to right.
    pub(crate) fn entries(
        &self,
        document: &str,
        scratch: &mut Scratch,
        mut visit: impl FnMut(usize, f64),
    ) {
        scratch.with(|found: &mut Vec<f64>, scratch| {
            // Each hit is twice its column, plus 1 if it counts against it.
            self.terms.each(document, self.lowercase, |term| match &self.columns {
                Columns::Known(known) => {
                    found.extend(known.column(term).map(|col| 2.0 * col as f64))
                }
                Columns::Hashed { signed } => {
                    let hash = mur3::murmurhash3_x86_32(term.as_bytes(), 0) as i32;
                    let col = hash.unsigned_abs() % self.outputs.len() as u32;
                    found.push(2.0 * f64::from(col) + f64::from(*signed && hash < 0));
                }
            });
            found.sort_unstable_by_key(|hit| hit.to_bits());
            let runs = || found.chunk_by(|a, b| *a as u32 / 2 == *b as u32 / 2);
            scratch.with(|values: &mut Vec<f64>, _| {
                values.extend(runs().map(|run| {
                    let count: f64 =
                        run.iter().map(|&hit| 1.0 - 2.0 * f64::from(hit as u32 % 2)).sum();
                    let value = match self.counting {
                        _ if count.abs() <= 1.0 => count,
                        Counting::Raw => count,
                        Counting::Logarithmic => (1.0 + count.abs().ln()).copysign(count),
                        Counting::Binary => count.signum(),
                    };
                    value * self.idf.get(run[0] as usize / 2).unwrap_or(&1.0)
                }));
                let squares = if self.normalize {
                    values.iter().map(|value| value * value).sum()
                } else {
                    1.0
                };
                let length = if squares > 0.0 { f64::sqrt(squares) } else { 1.0 };
                runs()
                    .zip(values)
                    .for_each(|(run, value)| visit(run[0] as usize / 2, *value / length));
            });
        });
    }

    pub(crate) fn vectorize<F: Float>(&self, documents: &[&str]) -> Result<Frame<F>> {
        let part = |rows: std::ops::Range<usize>| {
            let (mut out, mut scratch) = (SparseRows::with_capacity(0), Scratch::new());
            for document in &documents[rows] {
                self.entries(document, &mut scratch, |col, value| out.push(col, value));
                out.end_row();
            }
            out
        };
        let chunks = Chunks::at_most(documents.len(), super::work(documents), 8);
        chunks.reduce(part, SparseRows::followed_by).finish(self.outputs.clone())
    }

    fn vectorize_f64(&self, documents: &[&str]) -> Result<Frame<f64>> {
        self.vectorize(documents)
    }

    /// Appends one document's features, zeros included.
    pub(crate) fn push_dense<F: Float>(
        &self,
        document: &str,
        out: &mut Vec<F>,
        scratch: &mut Scratch,
    ) {
        let first = out.len();
        out.resize(first + self.outputs.len(), F::of(0.0));
        self.entries(document, scratch, |col, value| out[first + col] = F::of(value));
    }
}

impl<X: Documents + ?Sized> Transformer<X> for VectorizerModel {
    type Output = Frame<f64>;

    fn transform(&self, x: &X) -> Result<Frame<f64>> {
        self.vectorize_f64(&x.documents()?)
    }
}

/// The row is dense, so with very many columns a batch of one is quicker.
impl TransformRow<str> for VectorizerModel {
    type Float = f64;

    fn transform_row(&self, row: &str, out: &mut Vec<f64>, scratch: &mut Scratch) -> Result<()> {
        self.push_dense(row, out, scratch);
        Ok(())
    }
}

impl Saved for VectorizerModel {
    fn tag() -> String {
        "vectorizer".into()
    }

    fn validate(&self) -> Result<()> {
        self.terms.check()?;
        let width = self.outputs.len();
        let sound = match &self.columns {
            Columns::Known(known) => known.terms().len() == width,
            Columns::Hashed { .. } => (1..=MOST_BUCKETS).contains(&width),
        };
        let weighted =
            [0, width].contains(&self.idf.len()) && self.idf.iter().all(|idf| idf.is_finite());
        check::invariant(sound && weighted, "its terms do not match its columns")
    }
}
