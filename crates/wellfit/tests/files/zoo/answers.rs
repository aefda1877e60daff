//! Asking a model, and writing down what it says.

use wellfit::Probabilities;
use wellfit::prelude::*;

use super::inputs::*;

/// What a model answered, as words. An error is an answer too, so that every question is asked.
#[derive(Debug, Default)]
pub struct Answers {
    pub words: Vec<String>,
    pub errors: Vec<Error>,
}

pub trait Answer {
    fn words(&self) -> Vec<String>;
}

macro_rules! answers {
    ($($(where $generic:ident,)? $type:ty: |$own:ident| $words:expr;)*) => {$(
        impl$(<$generic: Answer>)? Answer for $type {
            fn words(&self) -> Vec<String> {
                let $own = self;
                $words
            }
        }
    )*};
}

answers! {
    f64: |number| vec![format!("{:?}", *number as f32)];
    f32: |number| f64::from(*number).words();
    usize: |number| vec![number.to_string()];
    bool: |flag| vec![flag.to_string()];
    String: |label| vec![label.clone()];
    where T, Option<T>: |maybe| maybe.as_ref().map_or(vec!["none".into()], T::words);
    where T, Vec<T>: |list| list.iter().flat_map(T::words).collect();
    [f64; 2]: |pair| pair.to_vec().words();
    DMatrix<f64>: |matrix| matrix.as_slice().to_vec().words();
    Frame<f64>: |frame| match frame.as_sparse() {
        Some(rows) => rows.triplet_iter().flat_map(|(i, j, v)| [i.words(), j.words(), v.words()].concat()).collect(),
        None => frame.to_matrix().words(),
    };
    Column: |column| column.iter().map(|value| value.to_string()).collect();
    Probabilities<String>: |found| found.values.words();
    Probabilities<usize>: |found| found.values.words();
    Probabilities<u32>: |found| found.values.words();
}

/// Calls whose results are not frozen. On a damaged model they may fail, but must return.
macro_rules! run {
    ($($call:expr),* $(,)?) => {{ $(let _ = std::hint::black_box($call);)* }};
}
pub(super) use run;

impl Answers {
    /// Notes an answer that the same file must give for ever.
    pub fn keep(&mut self, answer: Result<impl Answer>) {
        match answer {
            Ok(answer) => self.words.extend(answer.words()),
            Err(error) => self.errors.push(error),
        }
    }

    pub fn predicts<M>(&mut self, model: &M)
    where
        M: Predict<Frame<f64>, Output: Answer> + Predict<Frame<f32>> + PredictRow<[f64]>,
    {
        self.keep(model.predict(&*QUERY));
        run!(model.predict(&*SPARSE_QUERY), model.predict(&*GAPPY_QUERY), model.predict(&*BATCH));
        run!(model.predict_row(ROW, &mut Scratch::new()));
    }

    pub fn classifies<M, L>(&mut self, model: &M)
    where
        M: Predict<Frame<f64>, Output: Answer> + Predict<Frame<f32>> + PredictRow<[f64]>,
        M: PredictProba<Frame<f64>, Label = L> + PredictProba<Frame<f32>>,
        Probabilities<L>: Answer,
    {
        self.predicts(model);
        self.keep(model.predict_proba(&*QUERY));
        run!(model.predict_proba(&*SPARSE_QUERY), model.predict_proba(&*BATCH));
    }

    pub fn transforms<M>(&mut self, model: &M)
    where
        M: Transformer<Frame<f64>, Output: Answer> + Transformer<Frame<f32>> + TransformRow<[f64]>,
    {
        self.keep(model.transform(&*QUERY));
        run!(model.transform(&*SPARSE_QUERY), model.transform(&*GAPPY_QUERY));
        run!(model.transform(&*BATCH));
        run!(model.transform_row(ROW, &mut Vec::new(), &mut Scratch::new()));
    }

    pub fn encodes<M>(&mut self, model: &M)
    where
        M: Transformer<Table, Output: Answer> + TransformRow<Record<'static>> + ToOnnx,
    {
        self.keep(model.transform(&*TABLE_QUERY));
        run!(model.transform_row(&TABLE_QUERY.row(3), &mut Vec::new(), &mut Scratch::new()));
        export(model);
    }

    pub fn booster(&mut self, booster: &Booster) {
        // A damaged file may claim any width, and then refuses these rows.
        let x = DMatrix::from_fn(4, booster.inputs().len().min(20), |row, col| {
            [0.0, 1.0, f64::NAN, -0.7, 3.0][(row + 2 * col) % 5]
        });
        self.keep(booster.predict(&x));
        self.keep(booster.raw_scores(&x));
        run!(booster.predict_proba(&x), booster.shap(&x), booster.gain_importances());
        run!(booster.predict_row(&vec![1.0; x.ncols()][..], &mut Scratch::new()));
        let named = Frame::from(x).with_schema(booster.inputs().clone());
        run!(named.and_then(|x| booster.predict(&Table::from_features(&x)?)));
    }
}

pub fn export(model: &impl ToOnnx) {
    run!(model.to_onnx().to_bytes());
}
