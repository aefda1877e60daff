//! The specimens that transform rows.

use wellfit::decomposition::{Covariance, IncrementalPca};
use wellfit::prelude::*;
use wellfit::preprocessing::{Correlation, Terms, Treatment, VectorizerModel};

use super::answers::{export, run};
use super::inputs::*;
use super::{Answers, Zoo};

pub fn numeric(zoo: &mut Zoo) {
    let batch = || Dataset::unlabelled(&*X);
    zoo.add(
        "standard-scaler",
        || StandardScaler::new().fit_unsupervised(&*X),
        move |m, a| {
            a.transforms(m);
            run!(m.inverse_transform(&*QUERY), StandardScaler::new().partial_fit(m, batch()));
            export(m);
        },
    );
    zoo.add(
        "min-max-scaler",
        || MinMaxScaler::new().fit_unsupervised(&*X),
        move |m, a| {
            a.transforms(m);
            run!(MinMaxScaler::new().partial_fit(m, batch()));
        },
    );
    zoo.add("robust-scaler", || RobustScaler::new().fit_unsupervised(&*X), |m, a| a.transforms(m));
    zoo.add(
        "imputer",
        || Imputer::new().indicators(true).fit_unsupervised(&*GAPPY_X),
        |m, a| {
            a.transforms(m);
            a.keep(m.transform(&*GAPPY_QUERY));
            export(m);
        },
    );
    zoo.add(
        "polynomial",
        || PolynomialFeatures::new().fit_unsupervised(&*X),
        |m, a| {
            a.transforms(m);
            run!(m.terms());
            export(m);
        },
    );
    zoo.add(
        "selector",
        || SelectBest::new(2, Correlation).fit(&*X, &*Y),
        |m, a| {
            a.transforms(m);
            export(m);
        },
    );
    zoo.add("passthrough", || Passthrough.fit_unsupervised(&*X), |m, a| a.transforms(m));
}

fn vectorizes(model: &mut VectorizerModel, answers: &mut Answers) {
    answers.keep(model.transform(&["A red, red fox", "no den"]));
    // A row is dense, and a sound model may have millions of buckets.
    if model.outputs().len() < 100_000 {
        run!(model.transform_row("red fox", &mut Vec::new(), &mut Scratch::new()));
    }
}

pub fn encoders(zoo: &mut Zoo) {
    let encoders = [
        ("table-encoder", TableEncoder::new()),
        ("native-encoder", TableEncoder::new().native(true)),
        (
            "text-encoder",
            TableEncoder::new()
                .column("shop", Treatment::Text)
                .column("day", Treatment::Drop)
                .sparse(true),
        ),
    ];
    for (name, encoder) in encoders {
        zoo.add(name, move || encoder.fit_unsupervised(&*TABLE), |m, a| a.encodes(m));
    }
    let union =
        OnColumns::new(["shop"], TargetEncoder::regression()).and(["open"], OneHotEncoder::new());
    zoo.add("union", move || union.fit(&*TABLE, &*Y), |m, a| a.encodes(m));

    zoo.add(
        "counts",
        || CountVectorizer::new().terms(Terms::Words(1, 2)).fit_unsupervised(&TEXTS),
        vectorizes,
    );
    zoo.add(
        "tf-idf",
        || TfidfVectorizer::new().terms(Terms::CharsInWords(3, 3)).fit_unsupervised(&TEXTS),
        vectorizes,
    );
    zoo.add(
        "hashing",
        || HashingVectorizer::new().terms(Terms::Chars(2, 3)).buckets(8).fit_unsupervised(&TEXTS),
        vectorizes,
    );
}

pub fn decomposition(zoo: &mut Zoo) {
    zoo.add(
        "covariance",
        || Covariance::new().fit_unsupervised(&*X),
        |m, a| {
            a.keep(Ok(vec![m.covariance(), m.correlation()]));
        },
    );
    zoo.add(
        "pca",
        || Pca::new().components(2).whiten(true).fit_unsupervised(&*X),
        |m, a| {
            a.transforms(m);
            a.keep(m.transform(&*QUERY).and_then(|scores| m.inverse_transform(&scores)));
            run!(m.components(), m.variance_shares(), m.reconstruction_errors(&*QUERY));
            export(m);
        },
    );
    let incremental = || IncrementalPca(Pca::new().components(2));
    zoo.add(
        "incremental-pca",
        move || incremental().fit_unsupervised(&*X),
        move |m, a| {
            a.transforms(m);
            run!(incremental().partial_fit(m, Dataset::unlabelled(&*X)));
        },
    );
    zoo.add(
        "truncated-svd",
        || TruncatedSvd::new(2).fit_unsupervised(&*SPARSE_X),
        |m, a| {
            a.transforms(m);
            run!(m.components());
        },
    );
    zoo.add("kernel-pca", || KernelPca::new(2).fit_unsupervised(&*X), |m, a| a.transforms(m));
    zoo.add(
        "discriminant",
        || LinearDiscriminant::new().fit(&*X, &*LABELS),
        |m, a| {
            a.classifies(m);
            a.transforms(m);
            run!(m.directions(), m.decision_function(&*QUERY));
        },
    );
    zoo.add(
        "t-sne",
        || Tsne::new().perplexity(3.0).fit_unsupervised(&*X),
        |m, a| a.keep(Ok(m.points())),
    );
}
