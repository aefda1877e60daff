//! XGBoost's JSON and UBJSON models.

use std::collections::BTreeMap;

use serde::Deserialize;
use wellfit_core::{Error, Limits, Result};
use wellfit_optim::Link;
use wellfit_trees::{Condition, NodeView, Tree};

use super::columns::{Categories, Columns, Rule, schema};
use super::{Booster, Leaves, Objective, stated, ubjson, unsupported};

#[derive(Deserialize)]
struct File {
    learner: Learner,
}

#[derive(Deserialize)]
struct Learner {
    #[serde(default)]
    attributes: BTreeMap<String, String>,
    #[serde(default)]
    feature_names: Vec<String>,
    gradient_booster: GradientBooster,
    learner_model_param: BTreeMap<String, String>,
    objective: Named,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

/// DART wraps a plain booster, and gives each of its trees a weight.
#[derive(Deserialize)]
struct GradientBooster {
    name: String,
    model: Option<Model>,
    gbtree: Option<Box<GradientBooster>>,
    weight_drop: Option<Vec<f32>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Model {
    gbtree_model_param: BTreeMap<String, String>,
    trees: Vec<Nodes>,
    tree_info: Vec<u32>,
    cats: Encodings,
}

#[derive(Default, Deserialize)]
struct Encodings {
    enc: Vec<Encoding>,
}

/// Numbers, or with `offsets` the bytes of names.
#[derive(Deserialize)]
struct Encoding {
    offsets: Option<Vec<usize>>,
    values: Vec<serde_json::Number>,
}

/// Early versions write booleans, and later ones 0 or 1.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(untagged)]
enum Flag {
    Number(u8),
    Bool(bool),
}

#[derive(Deserialize)]
struct Nodes {
    tree_param: BTreeMap<String, String>,
    left_children: Vec<i32>,
    right_children: Vec<i32>,
    split_indices: Vec<usize>,
    /// A split's threshold, or a leaf's value.
    split_conditions: Vec<Option<f32>>,
    default_left: Vec<Flag>,
    #[serde(default)]
    sum_hessian: Vec<Option<f32>>,
    #[serde(default)]
    loss_changes: Vec<Option<f32>>,
    #[serde(default)]
    split_type: Vec<u8>,
    #[serde(default)]
    categories: Vec<u32>,
    #[serde(default)]
    categories_nodes: Vec<usize>,
    #[serde(default)]
    categories_segments: Vec<usize>,
    #[serde(default)]
    categories_sizes: Vec<usize>,
}

fn damaged(problem: impl std::fmt::Display) -> Error {
    super::damaged("XGBoost", problem)
}

/// Parameters are stored as text.
fn count(parameters: &BTreeMap<String, String>, name: &str) -> Result<Option<usize>> {
    let parse =
        |text: &String| text.parse().map_err(|_| damaged(format_args!("{name} is {text:?}")));
    parameters.get(name).map(parse).transpose()
}

fn objective(name: &str) -> Result<Objective> {
    Ok(match name {
        "reg:squarederror"
        | "reg:linear"
        | "reg:squaredlogerror"
        | "reg:pseudohubererror"
        | "reg:absoluteerror"
        | "reg:quantileerror"
        | "binary:logitraw"
        | "rank:pairwise"
        | "rank:ndcg"
        | "rank:map" => Objective::Number(Link::Identity),
        "count:poisson" | "reg:gamma" | "reg:tweedie" | "survival:cox" | "survival:aft" => {
            Objective::Number(Link::Log)
        }
        "reg:logistic" => Objective::Number(Link::Logit),
        "binary:logistic" => Objective::TwoClasses,
        "multi:softprob" | "multi:softmax" => Objective::Softmax,
        _ => return Err(unsupported(format_args!("XGBoost's objective {name:?}"))),
    })
}

/// The first raw scores. The file has them as predictions: one, or a list with one for each class.
fn base_scores(text: &str, objective: Objective, outputs: usize) -> Result<Vec<f64>> {
    let raw = |text: &str| {
        let value = f64::from(text.trim().parse::<f32>().ok()?);
        Some(match objective {
            Objective::Number(Link::Log) => value.ln(),
            Objective::Number(Link::Logit) | Objective::TwoClasses => (value / (1.0 - value)).ln(),
            _ => value,
        })
    };
    match text.trim_matches(['[', ']']).split(',').map(raw).collect::<Option<Vec<f64>>>() {
        Some(scores) if scores.len() == outputs => Ok(scores),
        Some(scores) if scores.len() == 1 => Ok(vec![scores[0]; outputs]),
        _ => Err(damaged(format_args!("base_score is {text:?}"))),
    }
}

/// XGBoost rounds a value to `f32`, and sends it left if that is below the threshold. This is the
/// largest `f64` that goes left.
fn last_below(threshold: f32) -> f64 {
    let middle = f64::from(threshold.next_down()).midpoint(threshold.into());
    let last = if (middle as f32) < threshold { middle } else { middle.next_down() };
    last.clamp(f64::MIN, f64::MAX)
}

impl Encoding {
    fn categories(&self) -> Option<Categories> {
        let Some(offsets) = &self.offsets else {
            return Some(Categories::Named(self.values.iter().map(ToString::to_string).collect()));
        };
        let ascii =
            |byte: &serde_json::Number| u8::try_from(byte.as_u64()?).ok().filter(u8::is_ascii);
        let text: Option<String> =
            self.values.iter().map(|byte| ascii(byte).map(char::from)).collect();
        // XGBoost 3.2 counts characters where it should count bytes, and so cuts other names short.
        let names = text.filter(|_| offsets.is_sorted()).and_then(|text| {
            offsets.windows(2).map(|ends| Some(text.get(ends[0]..ends[1])?.to_owned())).collect()
        });
        let lost = || Categories::Lost("XGBoost damages category names that are not ASCII".into());
        (offsets.len() > 1).then(|| names.map_or_else(lost, Categories::Named))
    }
}

impl Nodes {
    /// The categories that go right at each categorical split.
    fn sets(&self) -> Result<BTreeMap<usize, &[u32]>> {
        let spans = self.categories_segments.iter().zip(&self.categories_sizes);
        let set = |(&node, (&start, &len)): (&usize, (&usize, &usize))| {
            let set = self.categories.get(start..).and_then(|rest| rest.get(..len));
            let split = self.left_children.get(node).is_some_and(|&left| left >= 0);
            set.map(|set| split.then_some((node, set)))
                .ok_or_else(|| damaged("a set is out of range"))
        };
        self.categories_nodes.iter().zip(spans).filter_map(|pair| set(pair).transpose()).collect()
    }

    fn check(&self) -> Result<()> {
        if count(&self.tree_param, "size_leaf_vector")?.is_some_and(|size| size > 1) {
            return Err(unsupported("XGBoost's vector leaves (multi_output_tree)"));
        }
        let Self { right_children, split_indices, split_conditions, default_left, .. } = self;
        let lens =
            [right_children.len(), split_indices.len(), split_conditions.len(), default_left.len()];
        let listed =
            self.categories_sizes.iter().try_fold(0_usize, |sum, &len| sum.checked_add(len));
        let sound = lens == [self.left_children.len(); 4]
            && listed.is_some_and(|listed| listed <= self.categories.len());
        sound.then_some(()).ok_or_else(|| damaged("a tree's lists differ in length"))
    }

    fn tree(&self, leaves: Leaves, others: &BTreeMap<usize, u32>) -> Result<Tree> {
        let sets = self.sets()?;
        let entries: Vec<_> = self
            .split_conditions
            .iter()
            .map(|&v| leaves.entry(v.unwrap_or(f32::NAN).into()))
            .collect();
        let node = |at: usize| {
            let statistic =
                |all: &[Option<f32>]| all.get(at).copied().flatten().unwrap_or(0.0).into();
            let (weight, gain) = (statistic(&self.sum_hessian), statistic(&self.loss_changes));
            if self.left_children[at] < 0 {
                return Ok((NodeView::Leaf(&entries[at]), weight, gain));
            }
            let column = self.split_indices[at];
            let missing_right =
                matches!(self.default_left[at], Flag::Number(0) | Flag::Bool(false));
            let condition = match (self.split_type.get(at), sets.get(&at)) {
                (None | Some(0), _) => {
                    Condition::AtMost(last_below(self.split_conditions[at].unwrap_or(f32::NAN)))
                }
                (_, None) => return Err(damaged("a categorical split has no categories")),
                (_, Some(right)) if !missing_right => Condition::Among(right.to_vec()),
                (_, Some(right)) => {
                    let mut left = vec![true; others[&column] as usize + 1];
                    right.iter().for_each(|&code| left[code as usize] = false);
                    Condition::Among(
                        (0..).zip(left).filter(|pair| pair.1).map(|pair| pair.0).collect(),
                    )
                }
            };
            let children = [self.left_children[at], self.right_children[at]].map(|at| at as usize);
            Ok((NodeView::Split { column, condition, missing_right, children }, weight, gain))
        };
        Tree::from_nodes(self.left_children.len(), node)
    }
}

/// For each categorical column, the first code past all that its splits name.
fn other_codes(trees: &[Nodes]) -> Result<BTreeMap<usize, u32>> {
    let (mut others, mut splits) = (BTreeMap::<usize, u32>::new(), 0);
    for nodes in trees {
        nodes.check()?;
        for (node, set) in nodes.sets()? {
            let other = others.entry(nodes.split_indices[node]).or_default();
            *other = (*other).max(super::code_after(set.iter().copied())?);
            splits += 1;
        }
    }
    // A split may have to list all the categories that it does not name.
    let most = others.values().max().map_or(0, |&most| most as usize);
    Limits::default().check_matrix::<u32>("the categorical splits", splits, most).map(|()| others)
}

/// XGBoost writes `NaN` and `Infinity`, which JSON lacks. They become `null` and a number past `f32`.
fn strict(text: &str) -> String {
    let (mut strict, mut quoted) = (String::with_capacity(text.len()), false);
    for part in text.split_inclusive('"') {
        match quoted {
            true => strict.push_str(part),
            false => strict.push_str(&part.replace("NaN", "null").replace("Infinity", "1e39")),
        }
        let backslashes = part.bytes().rev().skip(1).take_while(|&byte| byte == b'\\').count();
        quoted ^= backslashes % 2 == 0;
    }
    strict
}

fn read(bytes: &[u8]) -> Result<File> {
    if let [b'{', b'i' | b'U' | b'I' | b'l' | b'L' | b'#', ..] = bytes {
        return ubjson::from_slice(bytes).map_err(damaged);
    }
    let other = |_| damaged("it is neither JSON nor UBJSON; save it again as a .json or .ubj file");
    let text = str::from_utf8(bytes).map_err(other)?.trim_start_matches('\u{feff}');
    serde_json::from_str(&strict(text)).map_err(damaged)
}

pub(super) fn parse(bytes: &[u8]) -> Result<Booster> {
    let Learner {
        attributes,
        feature_names,
        gradient_booster,
        learner_model_param: sizes,
        objective: name,
    } = read(bytes)?.learner;
    let GradientBooster { name: kind, model, gbtree, weight_drop } = gradient_booster;
    if kind != "gbtree" && kind != "dart" {
        return Err(unsupported(format_args!("XGBoost's booster {kind:?}")));
    } else if count(&sizes, "num_target")?.is_some_and(|targets| targets > 1) {
        return Err(unsupported("an XGBoost model with several targets"));
    }
    let mut model = model.or_else(|| gbtree?.model).ok_or_else(|| damaged("it has no trees"))?;
    let weights = weight_drop.unwrap_or_else(|| vec![1.0; model.trees.len()]);
    let lens = [
        Some(model.tree_info.len()),
        Some(weights.len()),
        count(&model.gbtree_model_param, "num_trees")?,
    ];
    if lens != [Some(model.trees.len()); 3] {
        return Err(damaged("it does not have as many trees as it says"));
    }
    let outputs = stated("classes", count(&sizes, "num_class")?.unwrap_or(0).max(1))?;
    if let Some(best) =
        count(&attributes, "best_iteration")?.filter(|_| attributes.contains_key("scikit_learn"))
    {
        let parallel = count(&model.gbtree_model_param, "num_parallel_tree")?.unwrap_or(1);
        model
            .trees
            .truncate(best.saturating_add(1).saturating_mul(parallel).saturating_mul(outputs));
    }

    let (objective, others) = (objective(&name.name)?, other_codes(&model.trees)?);
    let base = base_scores(sizes.get("base_score").map_or("", String::as_str), objective, outputs)?;
    let trees = model.trees.iter().zip(model.tree_info.iter().zip(weights));
    let trees = trees
        .map(|(nodes, (&output, weight))| {
            nodes.tree(objective.leaves(outputs, output, weight.into()), &others)
        })
        .collect::<Result<_>>()?;
    let encodings = model.cats.enc.iter().enumerate();
    let columns = Columns {
        rules: others
            .into_iter()
            .map(|(col, other)| (col, Rule::Category { least: 0.0, other }))
            .collect(),
        categories: encodings
            .filter_map(|(col, encoding)| Some((col, encoding.categories()?)))
            .collect(),
        refuses_unseen: true,
    };
    let inputs = schema(count(&sizes, "num_feature")?.unwrap_or(0), &feature_names)?;
    Booster::new(columns, inputs, objective, base, trees)
}
