//! Classifying short texts, all at once and batch by batch.

use wellfit::kernels_svm::linear::LinearSvc;
use wellfit::linear_models::{MultinomialNaiveBayes, SgdClassifier};
use wellfit::prelude::*;
use wellfit::preprocessing::{CountVectorizer, HashingVectorizer, Terms, TfidfVectorizer};

fn main() -> Result<()> {
    let (mut texts, mut moods) = (Vec::new(), Vec::new());
    for thing in ["soup", "room", "film", "train", "book", "garden"] {
        for (good, bad) in [("lovely", "awful"), ("great", "dull"), ("not bad", "not good")] {
            texts.extend([good, bad].map(|verdict| format!("The {thing} was {verdict}")));
            moods.extend(["pleased", "cross"]);
        }
    }
    let new = ["What a lovely view", "The tea was not good"];

    let pairs = TfidfVectorizer::new().terms(Terms::Words(1, 2));
    let search =
        GridSearch::new(pairs.then(LinearSvc::new()))
            .axis("c", [0.1, 1.0, 10.0], |p, c| p.next.c = c);
    println!("linear SVM   {:?}", search.fit(&texts, &moods)?.predict(&new)?);

    let bayes = CountVectorizer::new().then(MultinomialNaiveBayes::new()).fit(&texts, &moods)?;
    println!("naive Bayes  {:?}", bayes.predict(&new)?);

    // Hashing needs no vocabulary, so later batches may bring new words.
    let stream = HashingVectorizer::new().buckets(1 << 14).then(SgdClassifier::new());
    let mut model = stream.fit(&texts[..6], &moods[..6])?;
    for (texts, moods) in texts.chunks(6).zip(moods.chunks(6)).skip(1) {
        stream.partial_fit(&mut model, Dataset::new(texts, moods))?;
    }
    println!("in batches   {:?}", model.predict(&new)?);

    // A study finds the free text in a table by itself.
    let reviews: Vec<&str> = texts.iter().map(String::as_str).collect();
    let table = Table::new().with("review", reviews)?.with("mood", moods)?;
    println!("\n{}", Study::new(&table, "mood").run()?);
    Ok(())
}
