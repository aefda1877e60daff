//! What the lasso, the elastic net and ridge do with correlated columns, and with too many.

use wellfit::linear_models::{ElasticNet, Lasso, LassoCv};
use wellfit::prelude::*;
use wellfit::rand::RngExt;

fn show(name: &str, coefficients: &[f64]) {
    let cell =
        |beta: &f64| if *beta == 0.0 { format!("{:>8}", ".") } else { format!("{beta:8.3}") };
    println!("{name:12}{}", coefficients.iter().map(cell).collect::<String>());
}

fn main() -> Result<()> {
    let mut generator = wellfit::random::generator(1, 0);
    let mut noise = || generator.random_range(-1.0..1.0_f64);

    println!("Three near copies of the cause, then three columns of noise");
    let cause: Vec<f64> = (0..200).map(|_| noise()).collect();
    let x = DMatrix::from_fn(
        200,
        6,
        |row, col| if col < 3 { cause[row] + 0.002 * noise() } else { noise() },
    );
    let y: Vec<f64> = cause.iter().map(|cause| 3.0 * cause + noise()).collect();
    show("lasso", Lasso::new().alpha(0.1).tol(1e-10).fit(&x, &y)?.coefficients());
    show("elastic net", ElasticNet::new().alpha(0.2).fit(&x, &y)?.coefficients());
    show("ridge", Ridge::new().alpha(20.0).fit(&x, &y)?.coefficients());
    println!(
        "Cross-validation gives the lasso an alpha of {:.4}",
        LassoCv::new().fit(&x, &y)?.alpha()
    );

    println!("\nThree rows of four columns, the third of which is the mean of the first two");
    let x = dmatrix![2.0, 0.0, 1.0, 0.1; 0.0, 2.0, 1.0, -0.1; -2.0, -2.0, -2.0, 0.0];
    let (y, lasso) = ([2.0, 2.0, -4.0], Lasso::new().alpha(0.1).tol(1e-12));
    for (name, order) in [("in order", [0, 1, 2, 3]), ("third first", [2, 0, 1, 3])] {
        let shuffled = x.select_columns(&order);
        let (model, mut coefficients) = (lasso.fit(&shuffled, &y)?, [0.0; 4]);
        order.iter().zip(model.coefficients()).for_each(|(&col, &beta)| coefficients[col] = beta);
        show(name, &coefficients);
        show("  fitted", &model.predict(&shuffled)?);
    }
    Ok(())
}
