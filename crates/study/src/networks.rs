//! The family of neural networks, and the settings that a study searches for it.

use wellfit_core::{Classification, Estimator, Regression, Result};
use wellfit_model_selection::GridSearch;
use wellfit_nn::{MlpClassifier, MlpRegressor};

use crate::TaskKind;
use crate::contest::{Contest, Outcome};
use crate::families::scaled;

const WIDTH: usize = 64;

/// The most multiplications of one pass over the rows for which a network is tried unasked.
const BUDGET: f64 = 4e8;

/// On fewer rows a network is slow beside the other families, has no rows to stop by, and rarely wins.
const LEAST_ROWS: usize = 500;

pub(crate) fn mlp(task: TaskKind, contest: &Contest<'_>, asked: bool) -> Result<Outcome> {
    let rows = contest.train.x.n_rows();
    let cost = rows as f64 * (WIDTH * (contest.n_features + WIDTH + contest.n_outputs)) as f64;
    // Few rows need a strong penalty, and many take larger batches.
    let penalties = if rows < 10_000 { vec![0.03, 0.003, 0.0003] } else { vec![0.001, 0.0001] };
    let batch = (rows / 100).next_power_of_two().clamp(32, 256);
    macro_rules! search {
        ($task:ty, $mlp:ty) => {{
            let network = <$mlp>::new().hidden([WIDTH; 2]).learning_rate(0.003).batch_size(batch);
            let pipeline = scaled::<$task>(contest).then(network.epochs(100).seed(contest.seed));
            contest.search(GridSearch::new(pipeline).axis("l2", penalties, |p, l2| p.next.l2 = l2))
        }};
    }
    match task {
        _ if cost > BUDGET && !asked => Ok(Outcome::too_slow()),
        _ if rows < LEAST_ROWS && !asked => Ok(Outcome::Skipped(format!(
            "it rarely wins on fewer than {LEAST_ROWS} rows; ask for it by name to try it"
        ))),
        TaskKind::Regression => search!(Regression, MlpRegressor),
        TaskKind::Classification => search!(Classification, MlpClassifier),
    }
}
