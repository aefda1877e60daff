//! The settings that a search varies, and how it picks their values.

use std::any::Any;
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::sync::Arc;

use wellfit_core::rand::RngExt;
use wellfit_core::{Result, check, random};

use super::Param;

/// The most candidates of one search.
const MAX_CANDIDATES: usize = 1_000_000;

/// A value of one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    Listed(usize),
    Number(f64),
}

#[derive(Clone, Debug)]
enum Values {
    List { params: Vec<Param>, whole: bool },
    Range { low: f64, high: f64, log: bool },
}

type Setter<E> = Arc<dyn Fn(&mut E, Choice) + Send + Sync>;

/// One setting that a search varies.
#[derive(Clone)]
pub struct Axis<E> {
    name: String,
    values: Values,
    set: Setter<E>,
}

/// Converts the number types of `$type` from and to `f64`, whichever of them `V` is.
macro_rules! numbers {
    ($($type:ty),*) => {
        fn to_number(value: &dyn Any) -> Option<f64> {
            None$(.or(value.downcast_ref::<$type>().map(|&value| value as f64)))*
        }

        fn from_number<V: Clone + 'static>(number: f64) -> Option<V> {
            None$(.or_else(|| (&(number as $type) as &dyn Any).downcast_ref::<V>().cloned()))*
        }
    };
}

numbers!(f64, f32, usize, u64, u32, u16, u8, isize, i64, i32);

impl<E> Axis<E> {
    pub(super) fn list<V: Clone + Debug + Send + Sync + 'static>(
        name: &str,
        values: Vec<V>,
        set: impl Fn(&mut E, V) + Send + Sync + 'static,
    ) -> Self {
        let param = |value: &V| {
            to_number(value).map_or_else(|| Param::Text(format!("{value:?}")), Param::Number)
        };
        let whole = from_number::<V>(0.5).is_some_and(|half| to_number(&half) == Some(0.0));
        let params = values.iter().map(param).collect();
        let set = move |estimator: &mut E, choice| match choice {
            Choice::Listed(at) => set(estimator, values[at].clone()),
            Choice::Number(number) => {
                set(estimator, from_number(number).expect("only numbers are averaged"))
            }
        };
        Self { name: name.into(), values: Values::List { params, whole }, set: Arc::new(set) }
    }

    pub(super) fn range(
        name: &str,
        range: RangeInclusive<f64>,
        log: bool,
        set: impl Fn(&mut E, f64) + Send + Sync + 'static,
    ) -> Self {
        let (low, high) = range.into_inner();
        Self { values: Values::Range { low, high, log }, ..Self::list(name, Vec::new(), set) }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn apply(&self, estimator: &mut E, choice: Choice) {
        (self.set)(estimator, choice);
    }

    fn params(&self) -> &[Param] {
        if let Values::List { params, .. } = &self.values { params } else { &[] }
    }

    pub(super) fn describe(&self, choice: Choice) -> (String, Param) {
        let param = match choice {
            Choice::Listed(at) => self.params()[at].clone(),
            Choice::Number(number) => Param::Number(number),
        };
        (self.name.clone(), param)
    }

    fn choice(&self, param: &Param) -> Option<Choice> {
        let numeric = self.params().iter().all(|param| param.number().is_some());
        let listed = self.params().iter().position(|other| other == param).map(Choice::Listed);
        listed.or(param.number().filter(|_| numeric).map(Choice::Number))
    }

    /// The choice that a report describes.
    pub(super) fn recall(&self, settings: &[(String, Param)]) -> Option<Choice> {
        self.choice(&settings.iter().find(|(name, _)| *name == self.name)?.1)
    }

    /// The mean of numbers, rounded if they are whole; of other values, the most frequent.
    pub(super) fn average(&self, choices: impl Iterator<Item = Choice>) -> Choice {
        let choices: Vec<Choice> = choices.collect();
        let votes = |choice: &&Choice| choices.iter().filter(|other| other == choice).count();
        let usual = *choices.iter().rev().max_by_key(votes).expect("there is a repetition");
        let numbers: Option<Vec<f64>> =
            choices.iter().map(|&choice| self.describe(choice).1.number()).collect();
        let Some(numbers) = numbers.filter(|_| votes(&&usual) < choices.len()) else {
            return usual;
        };
        let mean = crate::scores::mean(&numbers);
        let mean = if matches!(self.values, Values::List { whole: true, .. }) {
            mean.round()
        } else {
            mean
        };
        self.choice(&Param::Number(mean)).unwrap_or(usual)
    }

    fn check(&self) -> Result<()> {
        let (sound, allowed) = match self.values {
            Values::List { ref params, .. } => (!params.is_empty(), "given at least one value"),
            Values::Range { low, high, log: false } => {
                (low <= high && (high - low).is_finite(), "a finite, rising range")
            }
            Values::Range { low, high, .. } => {
                (0.0 < low && low <= high && high.is_finite(), "a finite, rising range above 0")
            }
        };
        check::setting(sound, "axis", format_args!("{:?}", self.name), allowed)
    }
}

/// How a search picks its candidates.
pub trait Strategy {
    #[doc(hidden)]
    fn choices<E>(&self, axes: &[Axis<E>]) -> Result<Vec<Vec<Choice>>>;
}

fn check_count(count: f64) -> Result<()> {
    let allowed = format_args!("from 1 to {MAX_CANDIDATES}");
    check::setting(
        (1.0..=MAX_CANDIDATES as f64).contains(&count),
        "the number of candidates",
        count,
        allowed,
    )
}

/// The number of combinations, if every axis is a list.
fn combinations<E>(axes: &[Axis<E>]) -> Result<f64> {
    axes.iter().try_for_each(Axis::check)?;
    Ok(axes
        .iter()
        .map(
            |axis| {
                if axis.params().is_empty() { f64::INFINITY } else { axis.params().len() as f64 }
            },
        )
        .product())
}

/// Every combination, with the last axis changing fastest.
#[derive(Clone, Copy, Debug)]
pub struct Grid;

impl Strategy for Grid {
    fn choices<E>(&self, axes: &[Axis<E>]) -> Result<Vec<Vec<Choice>>> {
        check_count(combinations(axes)?)?;
        Ok(axes.iter().fold(vec![Vec::new()], |so_far, axis| {
            let extend = |start: Vec<Choice>| {
                (0..axis.params().len()).map(move |at| [&start[..], &[Choice::Listed(at)]].concat())
            };
            so_far.into_iter().flat_map(extend).collect()
        }))
    }
}

/// Seeded random draws.
#[derive(Clone, Copy, Debug)]
pub struct Random {
    pub(super) trials: usize,
    pub(super) seed: u64,
}

impl Strategy for Random {
    fn choices<E>(&self, axes: &[Axis<E>]) -> Result<Vec<Vec<Choice>>> {
        let combinations = combinations(axes)?;
        if combinations <= self.trials as f64 {
            return Grid.choices(axes);
        }
        check_count(self.trials as f64)?;
        let mut generator = random::generator(self.seed, 0);
        let mut draw = |axis: &Axis<E>| match axis.values {
            Values::List { ref params, .. } => {
                Choice::Listed(generator.random_range(0..params.len()))
            }
            Values::Range { low, high, log: false } => {
                Choice::Number(low + (high - low) * generator.random::<f64>())
            }
            Values::Range { low, high, .. } => Choice::Number(
                (low.ln() + (high.ln() - low.ln()) * generator.random::<f64>())
                    .exp()
                    .clamp(low, high),
            ),
        };
        let mut seen = BTreeSet::new();
        let draws = std::iter::repeat_with(|| axes.iter().map(&mut draw).collect::<Vec<_>>());
        Ok(draws
            .filter(|choices| combinations.is_infinite() || seen.insert(format!("{choices:?}")))
            .take(self.trials)
            .collect())
    }
}
