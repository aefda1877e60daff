//! Splitting row indices. It lives here so that models can stop early and cross-fit.

use std::collections::BTreeMap;

use crate::{Error, Result, check, random};

/// The rows of one fit, and the rows that score it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Fold {
    /// The rows to fit on.
    pub train: Vec<usize>,
    /// The rows to score on.
    pub test: Vec<usize>,
}

impl Fold {
    /// The fold that scores on the rows whose part is `part`, and fits on the others.
    pub fn leaving_out(parts: &[u32], part: u32) -> Self {
        let test: Vec<usize> = (0..parts.len()).filter(|&row| parts[row] == part).collect();
        let mut train = Vec::with_capacity(parts.len() - test.len());
        train.extend((0..parts.len()).filter(|&row| parts[row] != part));
        Self { train, test }
    }
}

/// What a split must respect.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plan<'a> {
    /// The number of rows.
    pub n_rows: usize,
    /// Class codes; each part then gets its share of every class.
    pub classes: Option<&'a [u32]>,
    /// Group ids; each group then stays in one part.
    pub groups: Option<&'a [usize]>,
    /// The seed of the shuffle, or `None` to keep rows in order.
    pub seed: Option<u64>,
}

impl Plan<'_> {
    /// Deals the rows into `k` parts of equal size, and returns each row's part.
    pub fn folds(&self, k: usize) -> Result<Vec<u32>> {
        check::at_least("folds", k, 2)?;
        self.require_rows(k)?;
        self.parts(&vec![1.0; k])
    }

    /// Deals the rows into parts whose sizes follow `shares`, and returns each row's part.
    ///
    /// No part is empty.
    pub fn parts(&self, shares: &[f64]) -> Result<Vec<u32>> {
        shares.iter().try_for_each(|&share| check::positive("share", share))?;
        check::at_least("parts", shares.len(), 1)?;
        self.require_rows(shares.len())?;
        if let Some(classes) = self.classes {
            check::same_len("labels", self.n_rows, classes.len())?;
        }
        match self.groups {
            Some(groups) => self.deal_groups(groups, shares),
            None => Ok(self.deal_rows(shares)),
        }
    }

    fn require_rows(&self, parts: usize) -> Result<()> {
        if parts <= self.n_rows {
            return Ok(());
        }
        Err(Error::Data(format!("{} rows cannot be split into {parts} parts", self.n_rows)))
    }

    fn order(&self, len: usize) -> Vec<usize> {
        self.seed.map_or_else(|| (0..len).collect(), |seed| random::permutation(len, seed))
    }

    fn deal_rows(&self, shares: &[f64]) -> Vec<u32> {
        let mut order = self.order(self.n_rows);
        let sizes = sizes(self.n_rows, shares);
        let mut slots: Vec<(f64, u32)> = (sizes.iter().zip(0..))
            .flat_map(|(&size, part)| {
                (0..size).map(move |i| ((i as f64 + 0.5) / size as f64, part))
            })
            .collect();
        if let Some(classes) = self.classes {
            // Spreading each part evenly over rows sorted by class gives it a share of each.
            order.sort_by_key(|&row| classes[row]);
            slots.sort_by(|a, b| a.0.total_cmp(&b.0));
            let mut rest = slots.as_mut_slice();
            for class in order.chunk_by(|&a, &b| classes[a] == classes[b]) {
                // Without a shuffle, a part then takes neighbouring rows of the class.
                let slots = rest.split_off_mut(..class.len()).expect("one slot a row");
                slots.sort_by_key(|slot| slot.1);
            }
        }
        let mut parts = vec![0; self.n_rows];
        order.iter().zip(slots).for_each(|(&row, (_, part))| parts[row] = part);
        parts
    }

    /// Gives each group, largest first, to the part that most lacks its classes.
    fn deal_groups(&self, groups: &[usize], shares: &[f64]) -> Result<Vec<u32>> {
        check::same_len("groups", self.n_rows, groups.len())?;
        let mut members = BTreeMap::<usize, Vec<usize>>::new();
        groups.iter().enumerate().for_each(|(row, &id)| members.entry(id).or_default().push(row));
        let members: Vec<Vec<usize>> = members.into_values().collect();
        if members.len() < shares.len() {
            let (groups, parts) = (members.len(), shares.len());
            return Err(Error::Data(format!("{groups} groups cannot be split into {parts} parts")));
        }
        let class = |row: usize| self.classes.map_or(0, |classes| classes[row] as usize);
        let mut totals = vec![0.0; (0..self.n_rows).map(class).max().unwrap_or(0) + 1];
        (0..self.n_rows).for_each(|row| totals[class(row)] += 1.0);

        // Only groups large enough to upset the balance go first. The rest keep their random
        // order, or every seed would give nearly the same split.
        let large = self.n_rows / (10 * shares.len());
        let mut order = self.order(members.len());
        order.sort_by_key(|&group| std::cmp::Reverse(members[group].len().max(large)));
        let mut filled = vec![vec![0.0; totals.len()]; shares.len()];
        let mut used = vec![false; shares.len()];
        let mut unused = shares.len();
        let mut parts = vec![0; self.n_rows];
        for (dealt, &group) in order.iter().enumerate() {
            let rows = &members[group];
            let fullness = |part: usize| -> f64 {
                let of_row = |&row: &usize| filled[part][class(row)] / totals[class(row)];
                let size: f64 = filled[part].iter().sum();
                // The overall size only breaks ties.
                (rows.iter().map(of_row).sum::<f64>() + 1e-12 * size) / shares[part]
            };
            let must_fill = order.len() - dealt <= unused;
            let part = (0..shares.len())
                .filter(|&part| !(must_fill && used[part]))
                .map(|part| (fullness(part), -shares[part], part))
                .min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)))
                .map_or(0, |best| best.2);
            unused -= usize::from(!std::mem::replace(&mut used[part], true));
            for &row in rows {
                filled[part][class(row)] += 1.0;
                parts[row] = part as u32;
            }
        }
        Ok(parts)
    }
}

/// Sizes that sum to `total` and follow `shares`, by largest remainder. None is 0.
fn sizes(total: usize, shares: &[f64]) -> Vec<usize> {
    let sum: f64 = shares.iter().sum();
    let exact: Vec<f64> = shares.iter().map(|share| total as f64 * share / sum).collect();
    let mut sizes: Vec<usize> = exact.iter().map(|&size| size as usize).collect();
    let mut neediest: Vec<usize> = (0..shares.len()).collect();
    neediest.sort_by(|&a, &b| exact[b].fract().total_cmp(&exact[a].fract()));
    let spare = total - sizes.iter().sum::<usize>();
    neediest.iter().take(spare).for_each(|&part| sizes[part] += 1);
    for part in 0..sizes.len() {
        if sizes[part] == 0 {
            *sizes.iter_mut().max().expect("there are parts") -= 1;
            sizes[part] = 1;
        }
    }
    sizes
}
