//! Searches, cached decoding and the encoder-decoder.

use wellfit_conformance::{assert_close, assert_refused};
use wellfit_core::Result;
use wellfit_core::rand::RngExt;
use wellfit_nn::*;
use wellfit_optim::{Optimizer, Rule, Schedule};

use crate::{rng, waves};

const END: usize = 2;

/// Scores that depend on every token so far, through a state that stands for them.
fn tangled(state: &mut [Tensor<f64>], tokens: &[usize]) -> Result<Tensor<f64>> {
    state[0].iter_mut().zip(tokens).for_each(|(code, &token)| *code = 3.0 * *code + token as f64);
    Ok(Tensor::from_fn([tokens.len(), 3], |at| {
        2.0 * (state[0][at / 3] * (1.7 + (at % 3) as f64)).sin()
    }))
}

/// Every output of up to four steps, with its log-probability.
fn all_outputs(code: f64, so_far: Decoded, last: usize) -> Vec<Decoded> {
    if so_far.ended || so_far.tokens.len() == 4 {
        return vec![so_far];
    }
    let mut state = [Tensor::from_fn([1], |_| code)];
    let scores = tangled(&mut state, &[last]).unwrap();
    let total = scores.iter().map(|score| score.exp()).sum::<f64>().ln();
    let onward = |token: usize| {
        let tokens = so_far.tokens.iter().copied().chain((token != END).then_some(token)).collect();
        let log_probability = so_far.log_probability + scores[token] - total;
        all_outputs(state[0][0], Decoded { tokens, log_probability, ended: token == END }, token)
    };
    (0..3).flat_map(onward).collect()
}

#[test]
fn a_wide_beam_is_exhaustive_and_a_beam_of_one_is_greedy() -> Result<()> {
    let run = |search: Search| {
        search.run(20, [END; 2], vec![Tensor::from_fn([20], |at| at as f64)], tangled)
    };
    let (greedy, mut bettered) = (run(Search::greedy(4))?, 0);
    for penalty in [0.0, 1.0] {
        let rank = |own: &Decoded| {
            own.log_probability / ((own.tokens.len() + usize::from(own.ended)) as f64).powf(penalty)
        };
        for (input, found) in run(Search::beam(24, 4).length_penalty(penalty))?.iter().enumerate() {
            let mut expected = all_outputs(input as f64, Decoded::default(), END);
            expected.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
            let ranks = |all: &[Decoded]| all.iter().map(rank).collect::<Vec<_>>();
            assert_close(&ranks(found), &ranks(&expected[..24]), 1e-12);
            assert_eq!(found[0].tokens, expected[0].tokens);
            bettered += usize::from(penalty == 0.0 && found[0].tokens != greedy[input][0].tokens);
        }
    }
    assert!(bettered > 0);
    for (input, found) in greedy.iter().enumerate() {
        let (mut state, mut tokens) = ([Tensor::from_fn([1], |_| input as f64)], vec![END]);
        while tokens.len() == 1 || (tokens.len() < 5 && tokens.last() != Some(&END)) {
            tokens.push(tangled(&mut state, &tokens[tokens.len() - 1..])?.arg_max()[0]);
        }
        tokens.retain(|&token| token != END);
        assert_eq!((found.len(), &found[0].tokens), (1, &tokens));
    }
    Ok(())
}

#[test]
fn cached_decoding_equals_a_whole_pass() -> Result<()> {
    let (layers, tape) = (
        TransformerLayers::new(8, 2).layers(2).causal(true),
        &mut Tape::<f64>::new(Mode::Inference),
    );
    for (net, decodes) in
        [(layers.decoder(&mut rng())?, true), (layers.encoder(&mut rng())?, false)]
    {
        let (x, memory) = (tape.constant(waves([2, 6, 8], 0)), tape.constant(waves([2, 3, 8], 1)));
        let mask = Padded::new(tape, &[vec![0; 3], vec![0]]).mask;
        let around = Surroundings {
            mask: None,
            memory: decodes.then_some(memory),
            memory_mask: decodes.then_some(mask),
        };
        let (whole, mut cache) = (net.run(tape, x, around)?, net.cache());
        for steps in [0..2, 2..3, 3..6] {
            let (part, expected) = (tape.slice(x, 1, steps.clone())?, tape.slice(whole, 1, steps)?);
            let found = net.extend(tape, part, around, &mut cache)?;
            assert_close(tape.value(found), tape.value(expected), 1e-12);
        }
    }
    Ok(())
}

#[test]
fn an_encoder_decoder_learns_to_reverse_and_looks_in_the_right_place() -> Result<()> {
    let rng = &mut rng();
    for alignment in [Alignment::Dot, Alignment::Additive] {
        let settings =
            EncoderDecoder::new(6, 6).embedding(16).hidden(32).attention(Some(alignment));
        let mut model: Seq2Seq = settings.build(rng)?;
        let schedule = Schedule::Cosine { steps: 800, floor: 0.0 };
        let optimizer = Optimizer::new(Rule::ADAM, 0.01).schedule(schedule);
        let mut learner = Learner::new(optimizer, &model)?;
        let mut pairs = || -> (Vec<Vec<usize>>, Vec<Vec<usize>>) {
            let word = |at: usize| Vec::from_iter((0..1 + at % 7).map(|_| rng.random_range(0..6)));
            (0..32).map(word).map(|word| (word.clone(), word.into_iter().rev().collect())).unzip()
        };
        for (sources, targets) in (0..800).map(|_| pairs()) {
            learner.step(&mut model, |model, tape| model.loss(tape, &sources, &targets))?;
        }
        let (sources, targets) = pairs();
        let found = model.translate(&sources, Search::beam(3, 10))?;
        let right =
            found.iter().zip(&targets).filter(|(found, target)| found[0].tokens == **target);
        assert!(right.count() >= 29);

        // The search's probability is the one that teacher forcing gives.
        let (tape, second) = (&mut Tape::new(Mode::Inference), &found[4][1]);
        let loss = model.loss(tape, &sources[4..5], &[&second.tokens])?;
        let total = f64::from(tape.value(loss)[0]) * (second.tokens.len() + 1) as f64;
        assert_close(&[-total], &[second.log_probability], 1e-4);
        let looks = model.attention(&[0, 1, 2, 3, 4, 5], &[5, 4, 3, 2, 1, 0])?.arg_max();
        assert!(
            looks[..6].iter().zip((0..6).rev()).all(|(at, own)| at.abs_diff(own) <= 1),
            "{looks:?}"
        );
    }
    Ok(())
}

#[test]
fn bad_decoding_is_refused() -> Result<()> {
    let model: Seq2Seq = EncoderDecoder::new(2, 2).hidden(4).attention(None).build(&mut rng())?;
    assert_refused(model.translate(&[[2]], Search::greedy(3)), "below 2");
    assert_refused(model.translate(&[[1]], Search::beam(0, 3)), "beam");
    assert_refused(model.translate(&[[1]], Search::beam(usize::MAX, 3)), "would need");
    assert_refused(model.loss(&mut Tape::new(Mode::Inference), &[[1]], &[[2]]), "not below 2");
    assert_refused(model.attention(&[1], &[1]), "attention");
    let lost = |_: &mut [Tensor], _: &[usize]| Tensor::new([1, 2], &[f32::NAN, 0.0]);
    assert_refused(Search::greedy(3).run(1, [0, 1], vec![], lost), "NaN");
    assert_refused(Search::greedy(3).run(1, [0, 2], vec![], lost), "token 2");
    Ok(())
}
