use wellfit_conformance::assert_refused;
use wellfit_core::{Result, Transformer};
use wellfit_pretrained::{ImageEncoder, TextEncoder};

use crate::{pictures, reference, texts, values};

/// The tolerance is absolute, also for large values.
fn assert_matches(name: &str, found: &[f64]) {
    let expected = &reference().values(name)[..found.len()];
    let gap = found.iter().zip(expected).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    println!("{name}: within {gap:.1e}");
    assert!(!found.is_empty() && gap < 1e-4);
}

#[test]
#[ignore = "downloads a model"]
fn resnet_18_matches_timm() -> Result<()> {
    let encoder = ImageEncoder::from_hub("timm/resnet18.a1_in1k")?;
    // One image and several take different methods.
    for count in [1, 2] {
        let x = pictures([count, 224, 224, 3]);
        assert_matches("resnet18 features", &values(&encoder.transform(&x.matrix())?));
        assert_matches("resnet18 scores", &values(&encoder.scores(&x.matrix())?));
    }
    assert_refused(ImageEncoder::from_hub("timm/resnet50.a1_in1k"), "resnet50");
    Ok(())
}

#[test]
#[ignore = "downloads a model"]
fn minilm_matches_sentence_transformers() -> Result<()> {
    let encoder = TextEncoder::from_hub("sentence-transformers/all-MiniLM-L6-v2@main")?;
    let tokens =
        Vec::from_iter(encoder.tokens(&texts())?.concat().iter().map(|&token| token as i64));
    assert_eq!(tokens, reference().labels("minilm tokens"));
    assert_matches("minilm", &values(&encoder.transform(&texts())?));
    Ok(())
}

#[test]
fn a_malformed_name_is_refused_before_any_request() {
    for name in ["", "../up", "a/b/c", "a/b?c", "a/b@", "a/b@../c"] {
        assert_refused(TextEncoder::from_hub(name), "OWNER/MODEL");
    }
}
