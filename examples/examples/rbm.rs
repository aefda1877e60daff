//! A restricted Boltzmann machine learns pictures of bars, and dreams up more.

use wellfit::nn::Rbm;
use wellfit::prelude::*;

const SIDE: usize = 4;

fn main() -> Result<()> {
    // Each picture has some of its rows lit. With 16 of them, the best likelihood is 1/16.
    let bars = DMatrix::from_fn(320, SIDE * SIDE, |row, pixel| (row >> (pixel / SIDE) & 1) as f32);
    let mean = |values: Vec<f64>| values.iter().sum::<f64>() / values.len() as f64;
    let rbm = Rbm::new().n_components(8).learning_rate(0.2).gibbs_steps(10);

    println!("epochs  log-likelihood  pseudo-likelihood");
    for epochs in [1, 30, 100, 200] {
        let model = rbm.clone().epochs(epochs).fit_unsupervised(&bars)?;
        let (exact, pseudo) =
            (mean(model.log_likelihood(&bars)?), mean(model.pseudo_likelihood(&bars)?));
        println!("{epochs:6}  {exact:14.2}  {pseudo:17.2}");
    }

    let model = rbm.epochs(200).fit_unsupervised(&bars)?;
    let dreams = model.gibbs(&DMatrix::from_element(8, SIDE * SIDE, 0.5), 500, 0)?.to_matrix();
    println!("\nSamples, by Gibbs steps from grey:");
    for line in 0..SIDE {
        for dream in dreams.row_iter() {
            let pixels = dream.iter().skip(line * SIDE).take(SIDE);
            print!("{}  ", String::from_iter(pixels.map(|&lit| if lit > 0.5 { '█' } else { '·' })));
        }
        println!();
    }
    Ok(())
}
