//! The update rules on one least-squares problem, and what the learning rate does.

use wellfit::Context;
use wellfit::optim::{GradientDescent, Optimizer, Rule, Schedule};
use wellfit::prelude::*;

fn main() -> Result<()> {
    let (table, target) = datasets::diabetes().split_target("progression")?;
    let scaled =
        |table: &Table| StandardScaler::new().fit_transform(table, &()).map(|(_, x)| x.to_matrix());
    let (x, y) = (scaled(&table)?, scaled(&Table::new().with("y", target)?)?);
    let (n, rows) = (x.nrows(), x.transpose());
    let loss = |beta: &[f64], batch: &[usize], gradient: &mut [f64]| {
        let (share, mut total) = (1.0 / batch.len() as f64, 0.0);
        for &row in batch {
            let values = &rows.as_slice()[row * beta.len()..][..beta.len()];
            let error = values.iter().zip(beta).map(|(x, b)| x * b).sum::<f64>() - y[row];
            gradient.iter_mut().zip(values).for_each(|(g, x)| *g += share * error * x);
            total += share * 0.5 * error * error;
        }
        total
    };
    let all: Vec<usize> = (0..n).collect();
    let value = |beta: &[f64]| loss(beta, &all, &mut vec![0.0; beta.len()]);
    let least = value(LinearRegression::new().fit(&x, y.as_slice())?.coefficients());
    let show = |name: &str, optimizer, batch_size| -> Result<()> {
        let descent = GradientDescent::new(optimizer).max_epochs(100).patience(30);
        let found = descent.minimize_batches(
            loss,
            n,
            batch_size,
            vec![0.0; x.ncols()],
            Context::default(),
        )?;
        println!("{name:22} {:8.1e} above the minimum; {found}", value(&found.x) - least);
        Ok(())
    };

    println!("All rows in each step");
    show("gradient descent", Optimizer::new(Rule::Sgd, 0.2), n)?;
    show("momentum", Optimizer::new(Rule::Momentum { momentum: 0.9 }, 0.2), n)?;
    show("Nesterov", Optimizer::new(Rule::Nesterov { momentum: 0.9 }, 0.2), n)?;
    show("Adagrad", Optimizer::new(Rule::ADAGRAD, 0.2), n)?;
    show("RMSprop", Optimizer::new(Rule::RMSPROP, 0.01), n)?;
    show("Adam", Optimizer::new(Rule::ADAM, 0.05), n)?;
    show("AdamW", Optimizer::new(Rule::adamw(0.01), 0.05), n)?;

    println!("\nOne row in each step");
    let sgd = |rate| Optimizer::new(Rule::Sgd, rate);
    show("far too large a rate", sgd(0.5), 1)?;
    show("too large: it jitters", sgd(0.05), 1)?;
    show("too small: it crawls", sgd(1e-6), 1)?;
    show("decaying", sgd(0.05).schedule(Schedule::InverseTime { decay: 0.005, power: 1.0 }), 1)
}
