//! Vectorizers, free text in tables, and sparse frames.

use wellfit_conformance::{Reference, assert_close, assert_refused, with_threads};
use wellfit_core::*;
use wellfit_data::Table;
use wellfit_linear_models::LogisticRegression;
use wellfit_persist::Persist;
use wellfit_preprocessing::*;

const TEXTS: [&str; 4] =
    ["The cat sat on the mat.", "Dogs, cats & a CAFÉ_2 too", "", "the cat  ate the cat's food"];

#[test]
fn vectorizers_match_scikit_learn_in_batch_and_row_after_saving() -> Result<()> {
    let (reference, counts) =
        (Reference::parse(include_str!("../text_and_selection.json")), CountVectorizer::new);
    for (name, model) in [
        ("counts", counts().terms(Terms::Words(1, 2)).fit(&TEXTS, &())?),
        ("tfidf", TfidfVectorizer::new().counting(Counting::Logarithmic).fit(&TEXTS, &())?),
        ("chars", counts().terms(Terms::Chars(2, 3)).min_documents(2).fit(&TEXTS, &())?),
        ("padded", counts().terms(Terms::CharsInWords(4, 5)).fit(&TEXTS, &())?),
        ("hashed", HashingVectorizer::new().buckets(13).fit(&TEXTS, &())?),
    ] {
        let (model, mut rows) = (VectorizerModel::from_bytes(&model.to_bytes()?)?, Vec::new());
        reference.assert_matrix(name, &model.transform(&TEXTS)?.to_matrix(), 1e-12);
        TEXTS
            .iter()
            .try_for_each(|text| model.transform_row(*text, &mut rows, &mut Scratch::new()))?;
        reference.assert(name, &rows, 1e-12);
    }
    Ok(())
}

#[test]
fn weights_threads_and_scripts() -> Result<()> {
    let tfidf = TfidfVectorizer::new();
    let weighted = tfidf.fit_dataset(Dataset::unlabelled(&TEXTS).weights(&[2.0, 0.0, 1.0, 1.0]))?;
    assert_eq!(weighted, tfidf.fit(&[TEXTS[0], TEXTS[0], TEXTS[2], TEXTS[3]], &())?);
    let many: Vec<String> =
        (0..3000).map(|row| format!("word{} and word{}", row % 97, row % 13)).collect();
    let run = |threads| with_threads(threads, || tfidf.fit_transform(&many, &()));
    assert_eq!(run(1)?, run(7)?);
    assert_eq!(tfidf.fit(&["café Cafe\u{301} हिन्दी"], &())?.outputs().names(), ["café", "हिन्दी"]);
    assert_refused(tfidf.fit(&["a", "!"], &()), "no terms");
    assert_refused(tfidf.terms(Terms::Chars(3, 2)).fit(&TEXTS, &()), "`terms`");
    Ok(())
}

#[test]
fn free_text_is_sparse_only_where_the_pipeline_takes_that() -> Result<()> {
    let liked: Vec<bool> = (0..400).map(|row| row % 2 == 0).collect();
    let review =
        |row: usize| format!("it was {} says guest{}", ["lovely", "dreadful"][row % 2], row / 2);
    let table = Table::new()
        .with(
            "review",
            (0..400).map(review).collect::<Vec<_>>().iter().map(String::as_str).collect::<Vec<_>>(),
        )?
        .with("room", (0..400).map(|row| ["a", "b", "c"][row % 3]).collect::<Vec<_>>())?
        .with("nights", (0..400).map(|row| f64::from(row % 7)).collect::<Vec<_>>())?;
    for (skip_indicators, words) in [(true, 205), (false, 100)] {
        let steps =
            TableEncoder::new().then(StandardScaler::new().skip_indicators(skip_indicators));
        let model = steps.then(LogisticRegression::new()).fit(&table, &liked)?;
        let features = model.first.transform(&table)?;
        assert_eq!(
            (features.n_cols(), features.as_sparse().is_some()),
            (words + 4, skip_indicators)
        );
        assert!(
            model.predict(&table)? == liked
                && *model.predict_row(&table.row(2), &mut Scratch::new())?
        );
    }
    let encode =
        |sparse| TableEncoder::new().max_words(20).sparse(sparse).fit_transform(&table, &());
    assert_eq!(encode(true)?.1, encode(false)?.1);
    assert!(TableEncoder::new().then(PolynomialFeatures::new()).fit(&table, &()).is_ok());
    assert!(TableEncoder::new().native(true).fit_transform(&table, &())?.1.view().is_ok());
    let union = |sparse| {
        OnColumns::new(["room"], OneHotEncoder::new().sparse(sparse))
            .and(["review"], CountVectorizer::new())
    };
    assert_eq!(
        union(true).fit_transform(&table, &())?.1,
        union(false).fit_transform(&table, &())?.1
    );
    Ok(())
}

#[test]
fn scalers_keep_sparse_input_sparse() -> Result<()> {
    let x = HashingVectorizer::new().buckets(7).fit_transform(&TEXTS, &())?.1;
    let scalers = [
        StandardScaler::new().fit(&x, &())?,
        MinMaxScaler::new().fit(&x, &())?,
        RobustScaler::new().fit(&x, &())?,
    ];
    for scaler in scalers {
        let scaled = scaler.transform(&x)?;
        assert!(scaled.as_sparse().is_some());
        assert_close(
            scaled.to_matrix().as_slice(),
            scaler.transform(&x.to_matrix())?.to_matrix().as_slice(),
            1e-12,
        );
    }
    let wide = nalgebra_sparse::CsrMatrix::<f64>::identity(2000);
    assert_refused(StandardScaler::new().fit_transform(&wide, &()), "center(false)");
    assert_eq!(
        StandardScaler::new().center(false).fit_transform(&wide, &())?.1.as_sparse().unwrap().nnz(),
        2000
    );
    Ok(())
}
