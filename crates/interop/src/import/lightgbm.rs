//! LightGBM's text models.

use std::collections::BTreeMap;
use std::str::FromStr;

use wellfit_core::{Error, Result};
use wellfit_optim::Link;
use wellfit_trees::{Condition, NodeView, Tree};

use super::columns::{Categories, Columns, Rule, schema};
use super::{Booster, Leaves, Objective, stated, unsupported};

/// The flags of a split's `decision_type`. Its next two bits say what counts as missing.
const CATEGORICAL: u8 = 1;
const DEFAULT_LEFT: u8 = 2;
const NOTHING_MISSING: u8 = 0;
const ZERO_MISSING: u8 = 1;

fn damaged(problem: impl std::fmt::Display) -> Error {
    super::damaged("LightGBM", problem)
}

/// The `key=value` lines of the header or of one tree.
#[derive(Default)]
struct Section<'a>(BTreeMap<&'a str, &'a str>);

impl Section<'_> {
    /// The values of `key`; none if it is absent.
    fn list<T: FromStr>(&self, key: &str) -> Result<Vec<T>> {
        let parse =
            |word: &str| word.parse().map_err(|_| damaged(format_args!("{key} holds {word:?}")));
        self.0.get(key).unwrap_or(&"").split_ascii_whitespace().map(parse).collect()
    }

    fn exactly<T: FromStr>(&self, key: &str, len: usize) -> Result<Vec<T>> {
        let values = Some(self.list(key)?).filter(|values| values.len() == len);
        values.ok_or_else(|| damaged(format_args!("{key} does not have {len} values")))
    }

    fn count(&self, key: &str) -> Result<usize> {
        Ok(self.exactly::<u32>(key, 1)?[0] as usize)
    }

    /// Splits keep their numbers, and leaves follow them.
    fn tree(&self, leaves: Leaves, rules: &mut BTreeMap<usize, Option<Rule>>) -> Result<Tree> {
        if self.0.get("is_linear").is_some_and(|&linear| linear != "0") {
            return Err(unsupported("LightGBM's linear trees"));
        }
        let values = self.exactly::<f64>("leaf_value", self.count("num_leaves")?.max(1))?;
        let (splits, entries): (_, Vec<_>) =
            (values.len() - 1, values.into_iter().map(|v| leaves.entry(v)).collect());
        let columns = self.exactly::<usize>("split_feature", splits)?;
        let thresholds = self.exactly::<f64>("threshold", splits)?;
        let kinds = self.exactly::<u8>("decision_type", splits)?;
        let sides =
            [self.exactly::<i32>("left_child", splits)?, self.exactly("right_child", splits)?];
        let (bounds, words) =
            (self.list::<usize>("cat_boundaries")?, self.list::<u32>("cat_threshold")?);
        let gains = self.list::<f64>("split_gain")?;
        let counts = [self.list::<f64>("internal_count")?, self.list("leaf_count")?].concat();
        let mut unread = words.len();
        Tree::from_nodes(2 * splits + 1, |at| {
            let (weight, gain) = (*counts.get(at).unwrap_or(&0.0), *gains.get(at).unwrap_or(&0.0));
            if at >= splits {
                return Ok((NodeView::Leaf(&entries[at - splits]), weight, gain));
            }
            let (column, kind, threshold) = (columns[at], kinds[at], thresholds[at]);
            let (condition, missing_right, rule) = if kind & CATEGORICAL != 0 {
                let ends = bounds.get(threshold as usize..).and_then(<[usize]>::first_chunk);
                let set = ends
                    .and_then(|&[start, end]| words.get(start..end))
                    .filter(|set| set.len() <= unread);
                let set = set.ok_or_else(|| damaged("a set of categories is out of range"))?;
                unread -= set.len();
                let bits =
                    (0..set.len() * 32).filter(|code| set[code / 32] >> (code % 32) & 1 == 1);
                let codes: Vec<u32> =
                    bits.map(|code| u32::try_from(code).unwrap_or(u32::MAX)).collect();
                let other = super::code_after(codes.iter().copied())?;
                (
                    Condition::Among(codes),
                    true,
                    Some(Rule::Category { least: (-1.0_f64).next_up(), other }),
                )
            } else {
                // Where nothing was missing in training, NaN counts as zero.
                let right = if kind >> 2 == NOTHING_MISSING {
                    threshold < 0.0
                } else {
                    kind & DEFAULT_LEFT == 0
                };
                let rule = (kind >> 2 == ZERO_MISSING).then_some(Rule::ZeroIsMissing);
                (Condition::AtMost(threshold.clamp(f64::MIN, f64::MAX)), right, rule)
            };
            match (rules.entry(column).or_insert(rule), rule) {
                (Some(Rule::Category { other, .. }), Some(Rule::Category { other: own, .. })) => {
                    *other = own.max(*other);
                }
                (earlier, _) if *earlier == rule => {}
                _ => {
                    return Err(unsupported(format_args!(
                        "trees that read column {column} by different rules"
                    )));
                }
            }
            let child = |side: &Vec<i32>| {
                if side[at] < 0 { splits + !side[at] as usize } else { side[at] as usize }
            };
            let children = sides.each_ref().map(child);
            Ok((NodeView::Split { column, condition, missing_right, children }, weight, gain))
        })
    }
}

/// The objective, and the factor from sums of leaves to raw scores.
fn objective(line: &str) -> Result<(Objective, f64)> {
    let words: Vec<&str> = line.split_ascii_whitespace().collect();
    let objective = match words[..] {
        []
        | [
            "custom" | "regression" | "regression_l1" | "huber" | "fair" | "quantile" | "mape"
            | "lambdarank" | "rank_xendcg",
        ] => Objective::Number(Link::Identity),
        ["poisson" | "gamma" | "tweedie"] => Objective::Number(Link::Log),
        ["cross_entropy"] => Objective::Number(Link::Logit),
        ["multiclass", _] => Objective::Softmax,
        ["binary", slope] => {
            let slope = slope.strip_prefix("sigmoid:").and_then(|slope| slope.parse().ok());
            return Ok((
                Objective::TwoClasses,
                slope.ok_or_else(|| damaged("its objective has no slope"))?,
            ));
        }
        _ => return Err(unsupported(format_args!("LightGBM's objective {line:?}"))),
    };
    Ok((objective, 1.0))
}

/// The Python package appends each categorical column's names, without saying which column it is.
fn categories(trailer: &[&str]) -> Result<BTreeMap<usize, Categories>> {
    let after = |prefix: &str| trailer.iter().find_map(|line| line.strip_prefix(prefix));
    let lists: Option<Vec<Vec<serde_json::Value>>> =
        serde_json::from_str(after("pandas_categorical:").unwrap_or("null")).map_err(damaged)?;
    let Some(lists) = lists.filter(|lists| !lists.is_empty()) else { return Ok(BTreeMap::new()) };
    let listed = after("[categorical_feature:").unwrap_or("").trim_matches([' ', ']']);
    let mut columns: Vec<usize> = listed.split(',').filter_map(|col| col.parse().ok()).collect();
    if columns.len() != lists.len() {
        let why = "the file does not say which columns its lists of categories belong to";
        return Ok([(0, Categories::Lost(why.into()))].into());
    }
    columns.sort_unstable();
    let name =
        |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let named = lists.iter().map(|list| Categories::Named(list.iter().map(name).collect()));
    Ok(columns.into_iter().zip(named).collect())
}

pub(super) fn parse(text: &str) -> Result<Booster> {
    let lines: Vec<&str> =
        text.trim_start_matches('\u{feff}').lines().map(str::trim_ascii).collect();
    if lines.first() != Some(&"tree") {
        return Err(damaged("its first line is not \"tree\"; write it with `save_model`"));
    }
    let end = lines.iter().position(|&line| line == "end of trees");
    let (body, trailer) =
        lines.split_at(end.ok_or_else(|| damaged("it ends before its last tree"))?);
    let mut sections = body.split(|line| line.starts_with("Tree=")).map(|lines| {
        Section(lines.iter().map(|line| line.split_once('=').unwrap_or((line, ""))).collect())
    });
    let (header, sections): (_, Vec<_>) = (sections.next().unwrap_or_default(), sections.collect());
    let outputs = stated("classes", header.count("num_tree_per_iteration")?)?;
    let promised = header.list::<usize>("tree_sizes")?.len();
    if !sections.len().is_multiple_of(outputs) || (promised > 0 && promised != sections.len()) {
        return Err(damaged("it does not have as many trees as it says"));
    }
    let (objective, mut factor) = objective(header.0.get("objective").unwrap_or(&""))?;
    if header.0.contains_key("average_output") {
        factor /= (sections.len() / outputs) as f64;
    }
    let mut rules = BTreeMap::new();
    let trees = (sections.iter().enumerate())
        .map(|(at, tree)| {
            tree.tree(objective.leaves(outputs, (at % outputs) as u32, factor), &mut rules)
        })
        .collect::<Result<_>>()?;

    let mut names = header.list::<String>("feature_names")?;
    if names.iter().enumerate().all(|(col, name)| *name == format!("Column_{col}")) {
        names.clear();
    }
    let inputs = schema(header.count("max_feature_idx")?.saturating_add(1), &names)?;
    let columns = Columns {
        rules: rules.into_iter().filter_map(|(col, rule)| Some((col, rule?))).collect(),
        categories: categories(trailer)?,
        refuses_unseen: false,
    };
    Booster::new(columns, inputs, objective, vec![0.0; outputs], trees)
}
