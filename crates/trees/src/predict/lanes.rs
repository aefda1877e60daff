//! Small trees over few thresholds, as boosting makes them. Rows become bytes, and every split is
//! put to a whole vector of rows at once.

use std::collections::BTreeMap;

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x16, u8x64};
use wellfit_core::AnyView;
use wellfit_core_linalg::parallel::blocks;

use crate::histogram::Cuts;
use crate::tree::{ALL_PRESENT, Node, Tree};

const VECTORS: usize = 4;
const BLOCK: usize = 64 * VECTORS;
const MISSING: u8 = u8::MAX;

/// The most outputs of one tree; each costs a pass over the rows.
const OUTPUTS: usize = 8;

#[derive(Clone, Copy, Debug)]
enum Question {
    /// Right if the code plus `shift` is above `limit`. A shift of 1 wraps missing values to 0.
    Above { shift: u8, limit: u8 },
    /// Right if the code is in this set.
    Among(u32),
}

/// Moves the rows that are at the place `from` and go right to the next unused place.
#[derive(Clone, Copy, Debug)]
struct Step {
    input: u32,
    from: u8,
    question: Question,
}

#[derive(Clone, Debug)]
struct Program {
    steps: Vec<Step>,
    /// Each output that it adds to, and where the values of its places start.
    outputs: Vec<(u32, usize)>,
}

/// Trees compiled for batches.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lanes {
    /// Each column that a split reads, with its bins; sorted.
    pub(super) inputs: Vec<(usize, Cuts)>,
    programs: Vec<Program>,
    sets: Vec<[u8; 32]>,
    /// Padded, so that any byte is an index for any program.
    values: Vec<f64>,
}

impl Lanes {
    /// The fewest rows that are worth a block.
    pub(crate) const LEAST_ROWS: usize = 24;

    /// Compiles the trees, if places and codes fit in bytes and each tree has few outputs.
    pub(crate) fn compile(trees: &[Tree]) -> Option<Self> {
        if trees.iter().any(|tree| tree.n_leaves() > 256) {
            return None;
        }
        let mut used = BTreeMap::<(usize, bool), Vec<f64>>::new();
        for tree in trees {
            for node in tree.splits().map(|index| &tree.nodes()[index]) {
                let values = used.entry((node.column(), node.is_categorical())).or_default();
                if node.is_categorical() {
                    values.extend(tree.categories(node).map(f64::from));
                } else if node.threshold() < ALL_PRESENT {
                    values.push(node.threshold());
                }
            }
        }
        let mut lanes = Self::default();
        for ((column, categorical), mut values) in used {
            values.sort_unstable_by(f64::total_cmp);
            values.dedup();
            let cuts = Cuts::new(values, categorical);
            (cuts.n_bins() <= usize::from(MISSING)).then_some(())?;
            lanes.inputs.push((column, cuts));
        }
        trees.iter().try_for_each(|tree| lanes.push(tree))?;
        lanes.values.extend([0.0; 256]);
        Some(lanes)
    }

    pub(super) fn input_of(&self, node: &Node) -> Option<usize> {
        let key = |(column, cuts): &(usize, Cuts)| (*column, cuts.is_categorical());
        self.inputs.binary_search_by_key(&(node.column(), node.is_categorical()), key).ok()
    }

    fn push(&mut self, tree: &Tree) -> Option<()> {
        let start = self.values.len();
        let outputs: Vec<_> =
            tree.outputs().into_iter().zip((start..).step_by(tree.n_leaves())).collect();
        (outputs.len() <= OUTPUTS)
            .then(|| self.values.resize(start + outputs.len() * tree.n_leaves(), 0.0))?;
        let (mut places, mut steps) = (vec![0_u8; tree.n_nodes()], Vec::new());
        for (index, node) in tree.nodes().iter().enumerate() {
            let from = places[index];
            if tree.is_leaf(index) {
                for &(output, value) in tree.leaf(index) {
                    self.values
                        [outputs.iter().find(|own| own.0 == output)?.1 + usize::from(from)] = value;
                }
                continue;
            }
            let input = self.input_of(node)?;
            let cuts = &self.inputs[input].1;
            let question = if node.is_categorical() {
                let mut set = [if node.missing_right() { u8::MAX } else { 0 }; 32];
                for bin in tree.categories(node).map(|code| cuts.position(code.into())) {
                    set[bin / 8] ^= 1 << (bin % 8);
                }
                self.sets.push(set);
                Question::Among(self.sets.len() as u32 - 1)
            } else {
                let shift = u8::from(!node.missing_right());
                Question::Above { shift, limit: cuts.position(node.threshold()) as u8 + shift }
            };
            steps.push(Step { input: input as u32, from, question });
            places[node.left as usize..][..2].copy_from_slice(&[from, steps.len() as u8]);
        }
        self.programs.push(Program { steps, outputs });
        Some(())
    }

    /// Adds the trees' leaves to `scores`, which has a run for each output.
    pub(crate) fn add_rows(&self, x: AnyView<'_>, scores: &mut [&mut [f64]]) {
        let mut codes = vec![[0; BLOCK]; self.inputs.len()];
        for rows in blocks(0..x.n_rows(), BLOCK) {
            for ((column, cuts), codes) in self.inputs.iter().zip(&mut codes) {
                cuts.encode(x.rows(rows.clone()), *column, MISSING, &mut codes[..rows.len()]);
            }
            dispatch!(Level::new(), simd => {
                for program in &self.programs {
                    let places = self.run(simd, program, &codes);
                    for &(output, start) in &program.outputs {
                        let values = self.values[start..].first_chunk().expect("padding");
                        add_values(&mut scores[output as usize][rows.clone()], &places, values);
                    }
                }
            });
        }
    }

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, program: &Program, codes: &[[u8; BLOCK]]) -> [u8; BLOCK] {
        let (mut places, mut to) = ([u8x64::splat(simd, 0); VECTORS], u8x64::splat(simd, 0));
        for step in &program.steps {
            let (codes, from) = (&codes[step.input as usize], u8x64::splat(simd, step.from));
            to += 1;
            match step.question {
                Question::Above { shift, limit } => {
                    let (shift, limit) = (u8x64::splat(simd, shift), u8x64::splat(simd, limit));
                    for (place, codes) in places.iter_mut().zip(codes.chunks_exact(64)) {
                        let right = (u8x64::from_slice(simd, codes) + shift).simd_gt(limit);
                        *place = (right & place.simd_eq(from)).select(to, *place);
                    }
                }
                Question::Among(set) => {
                    let set = &self.sets[set as usize];
                    let low = u8x64::block_splat(u8x16::from_slice(simd, &set[..16]));
                    let high = u8x64::block_splat(u8x16::from_slice(simd, &set[16..]));
                    let bits = u8x64::from_fn(simd, |lane| 1 << (lane % 8));
                    for (place, codes) in places.iter_mut().zip(codes.chunks_exact(64)) {
                        let codes = u8x64::from_slice(simd, codes);
                        let (byte, bit) =
                            ((codes >> 3) & 15, bits.swizzle_dyn_within_blocks(codes & 7));
                        let byte = codes.simd_gt(127).select(
                            high.swizzle_dyn_within_blocks(byte),
                            low.swizzle_dyn_within_blocks(byte),
                        );
                        *place =
                            ((byte & bit).simd_eq(bit) & place.simd_eq(from)).select(to, *place);
                    }
                }
            }
        }
        let mut out = [0; BLOCK];
        for (place, out) in places.iter().zip(out.chunks_exact_mut(64)) {
            place.store_slice(out);
        }
        out
    }
}

/// Kept out of the dispatched code, where it would become slower gather instructions.
#[inline(never)]
fn add_values(scores: &mut [f64], places: &[u8; BLOCK], values: &[f64; 256]) {
    scores.iter_mut().zip(places).for_each(|(score, &place)| *score += values[usize::from(place)]);
}
