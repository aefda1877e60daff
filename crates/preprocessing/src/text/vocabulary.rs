//! The terms that get a column.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use wellfit_core_linalg::parallel::Chunks;

use super::Terms;

/// Sorted terms, with an index that is rebuilt on loading.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub(crate) struct Vocabulary {
    terms: Vec<String>,
    index: HashMap<Box<str>, u32>,
}

impl From<Vec<String>> for Vocabulary {
    fn from(terms: Vec<String>) -> Self {
        Self { index: terms.iter().map(|term| term.as_str().into()).zip(0..).collect(), terms }
    }
}

impl From<Vocabulary> for Vec<String> {
    fn from(vocabulary: Vocabulary) -> Self {
        vocabulary.terms
    }
}

impl Vocabulary {
    pub(crate) fn terms(&self) -> &[String] {
        &self.terms
    }

    #[inline]
    pub(crate) fn column(&self, term: &str) -> Option<usize> {
        self.index.get(term).map(|&col| col as usize)
    }
}

/// Each term with the weight of the documents that hold it, in no order.
pub(crate) fn census(
    documents: &[&str],
    weights: Option<&[f64]>,
    terms: Terms,
    lowercase: bool,
) -> Vec<(String, f64)> {
    type Tally = HashMap<Box<str>, (f64, usize)>;
    let tally = |rows: std::ops::Range<usize>| {
        let mut tally = Tally::default();
        for row in rows {
            let weight = weights.map_or(1.0, |weights| weights[row]);
            let document = if weight > 0.0 { documents[row] } else { "" };
            terms.each(document, lowercase, |term| match tally.get_mut(term) {
                Some((total, last)) if *last != row => (*total, *last) = (*total + weight, row),
                Some(_) => {}
                None => drop(tally.insert(term.into(), (weight, row))),
            });
        }
        tally
    };
    let merge = |mut all: Tally, more: Tally| {
        more.into_iter().for_each(|(term, (weight, _))| all.entry(term).or_default().0 += weight);
        all
    };
    let all = Chunks::at_most(documents.len(), super::work(documents), 4).reduce(tally, merge);
    all.into_iter().map(|(term, (weight, _))| (term.into(), weight)).collect()
}

/// The `most` terms in the most documents, sorted; of those that tie, the first.
pub(crate) fn commonest(mut found: Vec<(String, f64)>, most: usize) -> Vec<(String, f64)> {
    if found.len() > most {
        found.select_nth_unstable_by(most, |a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        found.truncate(most);
    }
    found.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    found
}
