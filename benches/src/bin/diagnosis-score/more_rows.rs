//! Back-tests of the forecast on real tables: diagnose on a few rows, then really fit on more.

use wellfit::prelude::*;
use wellfit::split::Fold;
use wellfit::study::{Diagnose, Interval};
use wellfit::{Complexity, CrossFit, Encodes, Supervised, random};

/// The rows that a forecast is made from.
const SIZES: [usize; 4] = [85, 250, 800, 2500];

/// The fewest and the most other rows that measure the truth, and the fits whose mean it is.
const UNSEEN: [usize; 2] = [90, 6000];
const FITS: usize = 3;

struct Test {
    range: Interval,
    /// The curve's last point, with its 95% interval.
    last: Interval,
    truth: f64,
}

#[derive(Default)]
struct Tests {
    done: Vec<Test>,
    declined: usize,
}

/// The root mean squared error of fits on the first `rows` of the shuffled `pool`, and on other draws.
fn truth<E: CrossFit<Table, Task: Encodes<Column>>>(
    estimator: &E,
    data: Dataset<'_, Table, Column>,
    [pool, unseen]: [&[usize]; 2],
    rows: usize,
) -> Result<f64> {
    let fold = |fit: usize| {
        let train = pool.iter().cycle().skip(fit * rows).take(rows).copied().collect();
        Fold { train, test: unseen.to_vec() }
    };
    let folds: Vec<Fold> = (0..FITS).map(fold).collect();
    let numbers = E::Task::codes(&[]).is_none();
    let plan = CrossValidation::new(Cv::given(folds)).train_scores(false);
    Ok(plan
        .metrics([if numbers { Metric::Mse } else { Metric::Brier }])
        .scores(estimator, data)?
        .mean()
        .sqrt())
}

impl Tests {
    fn add<E>(&mut self, name: &str, estimator: E, data: Dataset<'_, Table, Column>) -> Result<()>
    where
        E: CrossFit<Table, Task: Encodes<Column>> + Complexity + Clone + PartialEq,
    {
        let total = data.y.len();
        for rows in SIZES.into_iter().filter(|rows| 4 * rows + UNSEEN[0] <= total) {
            let order = random::permutation(total, (rows + self.done.len() + self.declined) as u64);
            let (unseen, pool) = order.split_at((total - 4 * rows).min(UNSEEN[1]));
            let known = data.subset(&pool[..rows])?;
            let diagnosis =
                Diagnose::new().budget(0).confirm_on([]).run(&estimator, known.dataset())?;
            let forecasts = diagnosis.more_rows.as_ref().map_or(&[][..], |more| &more.forecasts);
            if forecasts.is_empty() {
                println!(
                    "{name}, {rows} rows: {}",
                    diagnosis.outlook().unwrap_or(diagnosis.verdict.to_string())
                );
                self.declined += 2;
            }
            for forecast in forecasts {
                let (range, last) =
                    (forecast.error, diagnosis.model.expect("it has a curve").error);
                let truth = truth(&estimator, data, [pool, unseen], forecast.rows)?;
                println!(
                    "{name}, {rows} rows, times {}: from {last} to {range}; truth {truth:.4}",
                    forecast.factor
                );
                self.done.push(Test { range, last, truth });
            }
        }
        Ok(())
    }

    /// The coverage, and the mean interval score at 80% as a share of the last point.
    fn score(&self, range: impl Fn(&Test) -> [f64; 2]) -> (f64, f64) {
        let each = self.done.iter().map(|test| {
            let [low, high] = range(test);
            let miss = (low - test.truth).max(test.truth - high).max(0.0);
            (f64::from(miss == 0.0), (high - low + 10.0 * miss) / test.last.value)
        });
        let (held, score) = each.fold((0.0, 0.0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
        (100.0 * held / self.done.len() as f64, score / self.done.len() as f64)
    }
}

pub fn run(files: &[String]) -> Result<()> {
    let mut tests = Tests::default();
    for argument in files {
        let parts: Vec<&str> = argument.split(':').collect();
        let [file, target, ref dropped @ ..] = parts[..] else {
            return Err(Error::data("name each table as FILE.csv:TARGET"));
        };
        let table =
            Table::read_csv(file)?.without(dropped.iter().flat_map(|names| names.split(',')))?;
        let (x, y) = table.split_target(target)?;
        let known = Dataset::new(&x, &y).subset(&y.present_rows())?;
        let (data, scaled) = (
            known.dataset(),
            TableEncoder::new().then(StandardScaler::new().skip_indicators(true)),
        );
        macro_rules! add {
            ($($name:literal => $estimator:expr,)*) => {{
                $(tests.add(&format!("{target} of {file}, {}", $name), $estimator, data)?;)*
            }};
        }
        match y {
            Column::Numeric(_) => add! {
                "linear" => scaled.clone().then(Ridge::new()),
                "neighbours" => scaled.then(KnnRegressor::new()),
                "tree" => TableEncoder::new().then(DecisionTreeRegressor::new().min_samples_leaf(3)),
                "forest" => TableEncoder::new().then(RandomForestRegressor::new().trees(30)),
            },
            _ => add! {
                "linear" => scaled.clone().then(LogisticRegression::new()),
                "neighbours" => scaled.then(KnnClassifier::new()),
                "tree" => TableEncoder::new().then(DecisionTreeClassifier::new().min_samples_leaf(3)),
                "forest" => TableEncoder::new().then(RandomForestClassifier::new().trees(30)),
            },
        }
    }
    println!("{} forecasts, and {} declined", tests.done.len(), tests.declined);
    let print = |name: &str, (held, score): (f64, f64)| {
        println!("{name:52} holds {held:.1}%, interval score {score:.3}")
    };
    print("The forecast", tests.score(|test| [test.range.low, test.range.high]));
    print("The last point's 95% interval", tests.score(|test| [test.last.low, test.last.high]));
    let widths = (1..100).map(|width| 1.0 + f64::from(width) / 100.0);
    let fixed = widths.map(|by| tests.score(|test| [test.last.value / by, test.last.value * by]));
    print(
        "Round the last point, at the best width in hindsight",
        fixed.min_by(|a, b| a.1.total_cmp(&b.1)).expect("widths"),
    );
    Ok(())
}
