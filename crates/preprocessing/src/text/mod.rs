//! Turning texts into sparse features.

mod model;
mod terms;
mod vocabulary;

use serde::{Deserialize, Serialize};
use wellfit_core::{
    Complexity, Dataset, Error, Estimator, Feature, Fit, FitTransform, Kind, Result, Rows, Schema,
    Transformation, check,
};
use wellfit_data::{Column, Table};

pub use model::{Counting, VectorizerModel};
pub use terms::Terms;

use model::Columns;
use vocabulary::{Vocabulary, census, commonest};

const MOST_BUCKETS: usize = 1 << 26;

/// What vectorizers take: a list of texts, or a [`Table`] of one text column.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither a list of texts nor a `Table`")]
pub trait Documents: Rows {
    /// The text of each row. A missing one is empty.
    fn documents(&self) -> Result<Vec<&str>>;
}

macro_rules! impl_documents {
    ($list:ty $(, $len:ident)?) => {
        impl<S: AsRef<str> + Clone + Send + Sync $(, const $len: usize)?> Documents for $list {
            fn documents(&self) -> Result<Vec<&str>> {
                Ok(self.iter().map(AsRef::as_ref).collect())
            }
        }
    };
}

impl_documents!([S]);
impl_documents!(Vec<S>);
impl_documents!([S; N], N);

impl Documents for Table {
    fn documents(&self) -> Result<Vec<&str>> {
        match self.columns().collect::<Vec<_>>()[..] {
            [(_, Column::Text(text))] => Ok(texts_of(text)),
            _ => Err(Error::data("a vectorizer takes one text column; pick it with `OnColumns`")),
        }
    }
}

pub(crate) fn texts_of(column: &wellfit_data::TextColumn) -> Vec<&str> {
    (0..column.codes().len()).map(|row| column.get(row).unwrap_or("")).collect()
}

/// The simple operations that a typical document takes.
fn work(documents: &[&str]) -> usize {
    20 * documents.iter().map(|document| document.len()).sum::<usize>() / documents.len().max(1)
}

/// Defines a vectorizer's settings, with the fields that all have, and its traits.
macro_rules! vectorizer {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $field:ident: $type:ty = $default:expr,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub struct $name {
            /// What a text is cut into.
            pub terms: Terms,
            /// Whether to ignore case.
            pub lowercase: bool,
            /// What a term's count becomes.
            pub counting: Counting,
            $($(#[$about])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { terms: Terms::Words(1, 1), lowercase: true, counting: Counting::Raw, $($field: $default),* }
            }
        }

        impl $name {
            /// The default settings.
            pub fn new() -> Self {
                Self::default()
            }

            wellfit_core::setters! { terms: Terms, lowercase: bool, counting: Counting, $($field: $type),* }
        }

        impl Estimator for $name {
            type Task = Transformation;
        }

        impl Complexity for $name {}

        impl<X: Documents + ?Sized, Y: ?Sized> Fit<X, Y> for $name {
            type Model = VectorizerModel;

            fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<VectorizerModel> {
                data.check()?;
                self.terms.check()?;
                self.learn(&data.x.documents()?, data.weights)
            }
        }

        impl<X: Documents + ?Sized, Y: ?Sized> FitTransform<X, Y> for $name {}
    };
}

vectorizer! {
    /// Gives each term of the training texts a column, in sorted order, that counts it.
    ///
    /// | Setting | Default | Range |
    /// |---|---|---|
    /// | `terms` | Single words | See [`Terms`] |
    /// | `lowercase` | `true` | |
    /// | `counting` | Raw | See [`Counting`] |
    /// | `min_documents` | 1 | At least 1 |
    /// | `max_share` | 1 | Above 0 and at most 1 |
    /// | `max_terms` | `None` | At least 1 |
    ///
    /// Time and memory follow the length of the texts. Finding no term is an error. Weights count
    /// as repeated documents.
    ///
    /// ```
    /// use wellfit_core::{FitTransform, nalgebra::dmatrix};
    /// use wellfit_preprocessing::CountVectorizer;
    ///
    /// let (_, counts) = CountVectorizer::new().fit_transform(&["To be, or not to be", "or"], &())?;
    /// assert_eq!(counts.schema().names(), ["be", "not", "or", "to"]);
    /// assert_eq!(counts.to_matrix(), dmatrix![2.0, 1.0, 1.0, 2.0; 0.0, 0.0, 1.0, 0.0]);
    /// # Ok::<(), wellfit_core::Error>(())
    /// ```
    ///
    /// Unlike scikit-learn, it composes accents with their letters, does not split words at
    /// combining marks, and ranks terms by their documents for `max_terms`.
    CountVectorizer {
        /// The fewest documents that must hold a term.
        min_documents: usize = 1,
        /// The largest share of the documents that may hold a term.
        max_share: f64 = 1.0,
        /// Keeps only this many terms: those in the most documents.
        max_terms: Option<usize> = None,
    }
}

vectorizer! {
    /// Counts terms as [`CountVectorizer`] does, weighs rare ones up, and scales each row to length
    /// 1. It is the usual first step before a linear model of text.
    ///
    /// A term in `d` of `n` documents is multiplied by `1 + ln((1 + n) / (1 + d))`, as in
    /// scikit-learn. Beside that vectorizer's settings it has `normalize`, which is on by default.
    ///
    /// ```
    /// use wellfit_core::FitTransform;
    /// use wellfit_preprocessing::TfidfVectorizer;
    ///
    /// let (_, rows) = TfidfVectorizer::new().fit_transform(&["the cat", "the dog"], &())?;
    /// let rows = rows.to_matrix();
    /// assert!(rows[(0, 0)] > rows[(0, 2)] && (rows.row(0).norm() - 1.0).abs() < 1e-12);
    /// # Ok::<(), wellfit_core::Error>(())
    /// ```
    TfidfVectorizer {
        /// The fewest documents that must hold a term.
        min_documents: usize = 1,
        /// The largest share of the documents that may hold a term.
        max_share: f64 = 1.0,
        /// Keeps only this many terms: those in the most documents.
        max_terms: Option<usize> = None,
        /// Whether to scale each row to length 1.
        normalize: bool = true,
    }
}

vectorizer! {
    /// Counts each term in the column of its hash. It learns nothing, so it suits texts that come
    /// in batches, at the price of nameless columns that some terms share.
    ///
    /// `terms`, `lowercase` and `counting` are those of [`CountVectorizer`]. There are 2²⁰ `buckets`
    /// by default and at most 2²⁶; `signed` and `normalize` are on. The hash is scikit-learn's.
    ///
    /// ```
    /// use wellfit_core::{FitUnsupervised, Transformer};
    /// use wellfit_preprocessing::HashingVectorizer;
    ///
    /// let model = HashingVectorizer::new().fit_unsupervised(&["any text"])?;
    /// assert_eq!(model.transform(&["never seen before"])?.as_sparse().unwrap().nnz(), 3);
    /// # Ok::<(), wellfit_core::Error>(())
    /// ```
    HashingVectorizer {
        /// The number of columns.
        buckets: usize = 1 << 20,
        /// Whether half of the terms count as −1, so that collisions cancel. Naive Bayes needs it off.
        signed: bool = true,
        /// Whether to scale each row to length 1.
        normalize: bool = true,
    }
}

impl CountVectorizer {
    /// The model, whose columns' names start with `prefix`, and each term's documents.
    pub(crate) fn tally(
        &self,
        documents: &[&str],
        weights: Option<&[f64]>,
        prefix: &str,
    ) -> Result<(VectorizerModel, Vec<f64>)> {
        let Self { terms, lowercase, counting, min_documents, max_share, max_terms } = *self;
        check::at_least("min_documents", min_documents, 1)?;
        check::setting(
            max_share > 0.0 && max_share <= 1.0,
            "max_share",
            max_share,
            "above 0 and at most 1",
        )?;
        check::at_least("max_terms", max_terms.unwrap_or(1), 1)?;
        // At their defaults, neither limit may trip over small weights or rounding.
        let least = if min_documents == 1 { 0.0 } else { min_documents as f64 };
        let most = max_share * check::weights(weights, documents.len())? * (1.0 + 1e-9);
        let mut found = census(documents, weights, terms, lowercase);
        found.retain(|(_, weight)| (least..=most).contains(weight));
        let (names, frequencies): (Vec<String>, _) =
            commonest(found, max_terms.unwrap_or(usize::MAX)).into_iter().unzip();
        let kind = if counting == Counting::Binary { Kind::Indicator } else { Kind::Numeric };
        let outputs = names
            .iter()
            .map(|term| Feature { name: [prefix, term].concat(), kind: kind.clone() })
            .collect();
        let columns = Columns::Known(Vocabulary::from(names));
        Ok((
            VectorizerModel {
                terms,
                lowercase,
                columns,
                counting,
                idf: Vec::new(),
                normalize: false,
                outputs,
            },
            frequencies,
        ))
    }

    fn learn(&self, documents: &[&str], weights: Option<&[f64]>) -> Result<VectorizerModel> {
        with_terms(self.tally(documents, weights, "")?.0)
    }
}

fn with_terms(model: VectorizerModel) -> Result<VectorizerModel> {
    let problem = "the texts have no terms; relax `min_documents` or `max_share`, or cut them into characters";
    if model.outputs.is_empty() { Err(Error::data(problem)) } else { Ok(model) }
}

impl TfidfVectorizer {
    fn learn(&self, documents: &[&str], weights: Option<&[f64]>) -> Result<VectorizerModel> {
        let Self { terms, lowercase, counting, min_documents, max_share, max_terms, normalize } =
            *self;
        let counter =
            CountVectorizer { terms, lowercase, counting, min_documents, max_share, max_terms };
        let ((model, frequencies), total) =
            (counter.tally(documents, weights, "")?, check::weights(weights, documents.len())?);
        let idf = frequencies
            .iter()
            .map(|frequency| 1.0 + ((1.0 + total) / (1.0 + frequency)).ln())
            .collect();
        let outputs = if counting == Counting::Binary {
            model.outputs.to_numeric()
        } else {
            model.outputs.clone()
        };
        with_terms(VectorizerModel { idf, normalize, outputs, ..model })
    }
}

impl HashingVectorizer {
    fn learn(&self, _: &[&str], _: Option<&[f64]>) -> Result<VectorizerModel> {
        let Self { terms, lowercase, counting, buckets, signed, normalize } = *self;
        check::setting((1..=MOST_BUCKETS).contains(&buckets), "buckets", buckets, "from 1 to 2²⁶")?;
        let (columns, outputs) = (Columns::Hashed { signed }, Schema::Unnamed(buckets));
        Ok(VectorizerModel {
            terms,
            lowercase,
            columns,
            counting,
            idf: Vec::new(),
            normalize,
            outputs,
        })
    }
}
