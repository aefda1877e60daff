use serde_json::json;
use wellfit_conformance::{assert_close, assert_refused, with_threads};
use wellfit_core::random::generator;
use wellfit_core::*;
use wellfit_linear_models::LogisticRegression;
use wellfit_nn::{Field, Loss, Module, Parameters, Samples, Tensor, Trainer, Weights};
use wellfit_persist::Persist;
use wellfit_pretrained::TextEncoder;

use crate::{Model, reference, texts, values};

const POOLING: &str = "1_Pooling/config.json";

fn tiny() -> Model {
    Model::parse(include_str!("../tiny_bert.json"))
}

fn load(model: Model) -> Result<TextEncoder> {
    TextEncoder::load(model.folder())
}

fn assert_gives(name: &str, model: Model) {
    let features = load(model).unwrap().transform(&texts()).unwrap();
    reference().assert(name, &values(&features), 1e-4);
}

/// Texts of unequal lengths about cats, or dogs.
fn pets() -> (Vec<String>, Vec<usize>) {
    let text =
        |at: usize| format!("{}the {} sat", "on a mat ".repeat(at / 2 % 3), ["cat", "dog"][at % 2]);
    ((0..12).map(text).collect(), (0..12).map(|at| at % 2).collect())
}

#[test]
fn every_pooling_matches_sentence_transformers() {
    assert_gives("tiny mean", tiny());
    let mut raw = tiny();
    raw.files.get_mut("modules.json").unwrap().as_array_mut().unwrap().pop();
    for (mode, flag) in [
        ("cls", "cls_token"),
        ("lasttoken", "lasttoken"),
        ("mean_sqrt_len_tokens", "mean_sqrt_len_tokens"),
        ("weightedmean", "weightedmean_tokens"),
    ] {
        assert_gives(&format!("tiny {mode}"), raw.clone().with(POOLING, "pooling_mode", mode));
        let older = raw.clone().with(POOLING, "pooling_mode", ());
        assert_gives(
            &format!("tiny {mode}"),
            older.with(POOLING, &format!("pooling_mode_{flag}"), true),
        );
    }
}

#[test]
fn a_plain_checkpoint_with_old_names_and_a_head_gives_the_mean() -> Result<()> {
    let mut plain =
        tiny().without("modules.json").with("tokenizer_config.json", "model_max_length", 1e30);
    plain.weights = plain.weights.renamed(|name| {
        Some(
            format!("bert.{name}")
                .replace("Norm.weight", "Norm.gamma")
                .replace("Norm.bias", "Norm.beta"),
        )
    })?;
    assert_gives("tiny plain", plain.with_tensor("cls.predictions.bias", [19], 0.0));
    Ok(())
}

#[test]
fn the_recipe_sets_the_limit_and_the_case() -> Result<()> {
    let cased = tiny().with("tokenizer.json", "normalizer.lowercase", false);
    let cased = cased.with("tokenizer_config.json", "do_lower_case", false);
    assert_eq!(load(cased.clone())?.tokens(&["The cat sat"])?, [[2, 1, 7, 9, 3]]);
    let lowered = cased.with("sentence_bert_config.json", "do_lower_case", true);
    let short = load(lowered.with("sentence_bert_config.json", "max_seq_length", 4))?;
    assert_eq!(short.tokens(&["The cat sat"])?, [[2, 5, 7, 3]]);
    for most in [2, 25] {
        assert_refused(short.clone().max_tokens(most).transform(&["cat"]), "from 3 to 24");
    }
    Ok(())
}

#[test]
fn a_bad_tensor_has_its_name_in_the_file() {
    let name = "encoder.layer.1.attention.self.key.weight";
    assert_refused(load(tiny().without(name)), &format!("`{name}`: the weights have no such"));
    let wide = tiny().with_tensor(name, [12, 13], 0.0);
    assert_refused(load(wide), &format!("`{name}`: expected the shape [12, 12]"));
    let infinite = tiny().with_tensor(name, [12, 12], f32::INFINITY);
    assert_refused(load(infinite), &format!("`{name}`: a value is not finite"));
    assert_refused(load(tiny().with("config.json", "num_hidden_layers", 1)), "`encoder.layer.1.");
    assert_refused(
        load(tiny().with("config.json", "num_hidden_layers", u32::MAX)),
        "`encoder.layer.2.",
    );
    assert_refused(load(tiny().with("config.json", "vocab_size", u32::MAX)), "word_embeddings");
}

#[test]
fn a_setting_that_cannot_be_represented_is_named() {
    for (file, key, value) in [
        ("config.json", "model_type", json!("roberta")),
        ("config.json", "position_embedding_type", json!("relative_key")),
        ("config.json", "hidden_act", json!("gelu_new")),
        ("config.json", "is_decoder", json!(true)),
        ("config.json", "num_attention_heads", json!(5)),
        ("config.json", "hidden_size", json!(0)),
        ("config_sentence_transformers.json", "default_prompt_name", json!("query")),
        ("sentence_bert_config.json", "transformer_task", json!("fill-mask")),
        ("tokenizer_config.json", "truncation_side", json!("left")),
        ("tokenizer_config.json", "do_lower_case", json!(false)),
        (POOLING, "pooling_mode", json!("max")),
        (POOLING, "pooling_mode", json!(["cls", "mean"])),
    ] {
        let words = format!("{file}: `{key}` is {value}");
        assert_refused(load(tiny().with(file, key, value)), &words);
    }
    let dense = tiny().with("modules.json", "2.type", "sentence_transformers.models.Dense");
    assert_refused(load(dense), "\"Dense\"");
    assert_refused(load(tiny().with("modules.json", "1.path", "../other")), "../other");
    assert_refused(load(tiny().without("tokenizer.json")), "has no tokenizer.json");
    assert_refused(load(tiny().with("tokenizer.json", "model", 3)), "tokenizer.json: ");
    assert_refused(load(tiny().with("tokenizer.json", "model.vocab.more", 19)), "has 20 tokens");
}

#[test]
fn features_depend_on_neither_threads_nor_batch_nor_padding() -> Result<()> {
    let (encoder, texts) = (load(tiny())?, texts());
    let [one, three] = [1, 3].map(|threads| with_threads(threads, || encoder.transform(&texts)));
    let all = values(&one?);
    assert_eq!(all, values(&three?));
    for (text, expected) in texts.iter().zip(all.chunks(12)) {
        assert_close(&values(&encoder.transform(&[text])?), expected, 1e-5);
    }
    let padded: Tensor = Samples::new([encoder.field(&texts)?])?.infer(&encoder, 5)?;
    assert_close(&padded.cast::<f64>(), &all, 1e-5);
    assert_eq!(encoder.transform(&texts[..0])?.n_rows(), 0);
    assert_refused(encoder.infer(&Tensor::new([2, 2], &[2.0, 3.0, 2.0, 19.0])?), "row 1");
    Ok(())
}

#[test]
fn a_pipeline_learns_and_reloads() -> Result<()> {
    let (texts, classes) = pets();
    let model = load(tiny())?.then(LogisticRegression::new().c(1e4)).fit(&texts, &classes)?;
    assert_eq!(model.predict(&texts)?, classes);
    let loaded: ChainModel<TextEncoder, _> = Persist::from_bytes(&model.to_bytes()?)?;
    assert_eq!(model, loaded);
    assert_eq!(loaded.predict_proba(&texts)?.values, model.predict_proba(&texts)?.values);
    Ok(())
}

#[test]
fn fine_tuning_moves_only_what_is_thawed() -> Result<()> {
    let (encoder, (texts, classes)) = (load(tiny())?, pets());
    let data = Samples::new([encoder.field(&texts)?, Field::classes(classes.clone())])?;
    let mut net = encoder.with_head(2, &mut generator(0, 0))?;
    net.set_frozen("encoder.words", true)?;
    let before = Weights::of(&net)?;
    Trainer::new().learning_rate(0.01).epochs(100).on(&data).fit(&mut net, Loss::CROSS_ENTROPY)?;
    assert_eq!(data.infer(&net, 32)?.arg_max(), classes);
    for (name, tensor) in Weights::of(&net)?.tensors {
        assert_eq!(tensor == before.tensors[&name], name == "encoder.words.weight", "{name}");
    }
    Ok(())
}
