//! The model of every encoder.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use wellfit_core::{
    AnyFrame, Error, Float, Frame, Layout, Limits, Result, Saved, Schema, Scratch, TransformRow,
    Transformer, check,
};
use wellfit_data::{Calendar, Column, ColumnType, Record, Table, Tabular, Value};

use super::Plan;
use super::categories::{Categories, NO_SLOT, REFUSED};
use super::dates::{DatePart, with_calendars};
use super::values::{number_of, numbers_of};
use crate::VectorizerModel;
use crate::sparse::{SparseRows, join, matrix_of};
use crate::text::texts_of;

/// What becomes of one column. Without a `fill`, missing values stay missing; `flag` adds a
/// column that marks them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Encoding {
    /// Nothing, for this `reason`.
    Dropped { reason: String },
    /// The number itself.
    Number { fill: Option<f64>, flag: bool },
    /// A column for each of the `parts`; `fill` is in seconds.
    Date { fill: Option<f64>, flag: bool, parts: Vec<DatePart> },
    /// `width` columns, with a 1 in that of the slot.
    OneHot { categories: Categories, width: usize },
    /// The slot itself.
    Code(Categories),
    /// Its words.
    Text(VectorizerModel),
    /// `width` of the `values` for each slot.
    Lookup { categories: Categories, width: usize, values: Vec<f64> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Input {
    name: String,
    kind: ColumnType,
    encoding: Encoding,
}

/// A fitted encoder.
///
/// It finds its columns by name, so their order and any others do not matter. Only a bare matrix
/// is matched by position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EncoderModel {
    inputs: Vec<Input>,
    outputs: Schema,
    by_name: bool,
    sparse: bool,
    limits: Limits,
}

fn filled(value: f64, fill: Option<f64>) -> f64 {
    if value.is_nan() { fill.unwrap_or(value) } else { value }
}

fn code(slot: u32) -> f64 {
    if slot == NO_SLOT { f64::NAN } else { slot.into() }
}

impl Input {
    fn width(&self) -> usize {
        match &self.encoding {
            Encoding::Dropped { .. } => 0,
            Encoding::Number { flag, .. } => 1 + usize::from(*flag),
            Encoding::Date { flag, parts, .. } => parts.len() + usize::from(*flag),
            Encoding::Code(_) => 1,
            Encoding::Text(words) => words.outputs().len(),
            Encoding::OneHot { width, .. } | Encoding::Lookup { width, .. } => *width,
        }
    }

    /// Writes the column's features over the zeros in `out`, one after another. Where `held_out`
    /// has tables, each row looks its values up in that of its fold.
    fn write<F: Float>(
        &self,
        column: &Column,
        folds: &[u32],
        held_out: &[Vec<f64>],
        out: &mut [F],
    ) -> Result<()> {
        let (Self { name, kind, encoding }, n) = (self, column.len());
        let mut columns = out.chunks_exact_mut(n);
        let mut set = |value: &dyn Fn(&mut [F])| columns.next().map(value);
        let flags = |values: &[f64], out: &mut [F]| {
            out.iter_mut().zip(values).for_each(|(out, v)| *out = F::of(v.is_nan().into()))
        };
        match encoding {
            Encoding::Dropped { .. } => {}
            Encoding::Number { fill, .. } => {
                let values = numbers_of(column, *kind, name)?;
                set(&|out| {
                    out.iter_mut()
                        .zip(&*values)
                        .for_each(|(out, &v)| *out = F::of(filled(v, *fill)))
                });
                set(&|out| flags(&values, out));
            }
            Encoding::Date { fill, parts, .. } => {
                let values = numbers_of(column, *kind, name)?;
                let (dates, fill): (Vec<_>, _) =
                    (with_calendars(values.iter().copied()).collect(), fill.unwrap_or(f64::NAN));
                for part in parts {
                    set(&|out| {
                        out.iter_mut()
                            .zip(&dates)
                            .for_each(|(out, &(s, c))| *out = F::of(part.value(s, c, fill)))
                    });
                }
                set(&|out| flags(&values, out));
            }
            Encoding::OneHot { categories, .. } => {
                let slots = categories.slots(column, *kind, name)?.into_iter().enumerate();
                slots
                    .filter(|&(_, slot)| slot != NO_SLOT)
                    .for_each(|(row, slot)| out[slot as usize * n + row] = F::of(1.0));
            }
            Encoding::Text(words) => {
                let found = words.vectorize::<F>(&texts_of(&column.to_text()))?;
                let entries = found.as_sparse().into_iter().flat_map(|found| found.triplet_iter());
                entries.for_each(|(row, col, &value)| out[col * n + row] = value);
            }
            Encoding::Code(categories) => {
                out.iter_mut()
                    .zip(categories.slots(column, *kind, name)?)
                    .for_each(|(out, slot)| *out = F::of(code(slot)));
            }
            Encoding::Lookup { categories, width, values } => {
                for (row, slot) in categories.slots(column, *kind, name)?.into_iter().enumerate() {
                    let table =
                        if held_out.is_empty() { values } else { &held_out[folds[row] as usize] };
                    (0..*width)
                        .for_each(|k| out[k * n + row] = F::of(table[slot as usize * width + k]));
                }
            }
        }
        Ok(())
    }

    /// The column's features, sparse where that is their nature.
    fn block<F: Float>(
        &self,
        column: &Column,
        folds: &[u32],
        held_out: &[Vec<f64>],
    ) -> Result<Frame<F>> {
        let (n, schema) = (column.len(), Schema::Unnamed(self.width()));
        match &self.encoding {
            Encoding::Text(words) => words.vectorize(&texts_of(&column.to_text())),
            Encoding::OneHot { categories, .. } => {
                let mut rows = SparseRows::with_capacity(n);
                for slot in categories.slots(column, self.kind, &self.name)? {
                    rows.push(slot as usize, f64::from(slot != NO_SLOT));
                    rows.end_row();
                }
                rows.finish(schema)
            }
            _ => {
                let mut values = vec![F::of(0.0); n * self.width()];
                if n > 0 {
                    self.write(column, folds, held_out, &mut values)?;
                }
                Frame::dense(values, n, Layout::ColumnMajor, schema)
            }
        }
    }

    fn push<F: Float>(
        &self,
        value: Value<'_>,
        out: &mut Vec<F>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let Self { name, kind, encoding } = self;
        match encoding {
            Encoding::Dropped { .. } => {}
            Encoding::Number { fill, flag } => {
                let number = number_of(value, *kind, name, 0)?;
                out.push(F::of(filled(number, *fill)));
                out.extend(flag.then(|| F::of(number.is_nan().into())));
            }
            Encoding::Date { fill, flag, parts } => {
                let seconds = number_of(value, *kind, name, 0)?;
                let calendar = Calendar::of(seconds);
                out.extend(
                    parts
                        .iter()
                        .map(|part| F::of(part.value(seconds, calendar, fill.unwrap_or(f64::NAN)))),
                );
                out.extend(flag.then(|| F::of(seconds.is_nan().into())));
            }
            Encoding::OneHot { categories, width } => {
                let slot = categories.slot(value, *kind, name, 0)? as usize;
                out.extend((0..*width).map(|k| F::of((k == slot).into())));
            }
            Encoding::Text(words) => match value {
                Value::Text(text) => words.push_dense(text, out, scratch),
                _ if value.kind().is_none() => words.push_dense("", out, scratch),
                _ => words.push_dense(&value.to_string(), out, scratch),
            },
            Encoding::Code(categories) => {
                out.push(F::of(code(categories.slot(value, *kind, name, 0)?)))
            }
            Encoding::Lookup { categories, width, values } => {
                let slot = categories.slot(value, *kind, name, 0)? as usize;
                out.extend(values[slot * width..][..*width].iter().map(|&value| F::of(value)));
            }
        }
        Ok(())
    }
}

impl EncoderModel {
    pub(super) fn new(
        table: &Table,
        plans: Vec<Plan>,
        by_name: bool,
        sparse: bool,
        limits: Limits,
    ) -> Result<Self> {
        let (mut inputs, mut features) = (Vec::new(), Vec::new());
        for ((name, column), plan) in table.columns().zip(plans) {
            inputs.push(Input { name: name.into(), kind: column.kind(), encoding: plan.encoding });
            features.extend(plan.features);
        }
        let model =
            Self { inputs, outputs: features.into_iter().collect(), by_name, sparse, limits };
        if model.outputs.is_empty() {
            let reasons: String = model
                .dropped()
                .take(5)
                .map(|(name, reason)| format!("; {name:?} {reason}"))
                .collect();
            return Err(Error::Data(format!("there is no column to learn from{reasons}")));
        }
        Ok(model)
    }

    /// The name and type of each column that it needs.
    pub fn inputs(&self) -> impl Iterator<Item = (&str, ColumnType)> {
        self.used().map(|input| (input.name.as_str(), input.kind))
    }

    /// Each column that it left out, with the reason.
    pub fn dropped(&self) -> impl Iterator<Item = (&str, &str)> {
        self.inputs.iter().filter_map(|input| match &input.encoding {
            Encoding::Dropped { reason } => Some((input.name.as_str(), reason.as_str())),
            _ => None,
        })
    }

    /// The name, type and encoding of every column that it was fitted on.
    pub fn encodings(&self) -> impl ExactSizeIterator<Item = (&str, ColumnType, &Encoding)> {
        self.inputs.iter().map(|input| (input.name.as_str(), input.kind, &input.encoding))
    }

    /// Whether the columns that it was fitted on had names.
    pub fn by_name(&self) -> bool {
        self.by_name
    }

    /// The columns that it makes.
    pub fn outputs(&self) -> &Schema {
        &self.outputs
    }

    fn used(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(|input| input.width() > 0)
    }

    pub(super) fn encode<F: Float>(
        &self,
        table: &Table,
        folds: &[u32],
        held_out: &[Vec<Vec<f64>>],
    ) -> Result<Frame<F>> {
        self.encode_any(size_of::<F>() == 4, table, true, folds, held_out).map(F::restore)
    }

    fn encode_any(
        &self,
        single: bool,
        table: &Table,
        named: bool,
        folds: &[u32],
        held_out: &[Vec<Vec<f64>>],
    ) -> Result<AnyFrame> {
        let columns: Vec<Option<&Column>> = if named && self.by_name {
            let found =
                |input: &Input| (input.width() > 0).then(|| table.column(&input.name)).transpose();
            self.inputs.iter().map(found).collect::<Result<_>>()?
        } else {
            check::same_len("columns", self.inputs.len(), table.n_cols())?;
            table.columns().map(|(_, column)| Some(column)).collect()
        };
        match single {
            true => self.write::<f32>(table.n_rows(), &columns, folds, held_out).map(Into::into),
            false => self.write::<f64>(table.n_rows(), &columns, folds, held_out).map(Into::into),
        }
    }

    fn write<F: Float>(
        &self,
        n: usize,
        columns: &[Option<&Column>],
        folds: &[u32],
        held_out: &[Vec<Vec<f64>>],
    ) -> Result<Frame<F>> {
        if self.sparse {
            let block = |col: usize| {
                let (input, held_out) =
                    (&self.inputs[col], held_out.get(col).map_or(&[][..], Vec::as_slice));
                columns[col]
                    .filter(|_| input.width() > 0)
                    .map(|column| input.block::<F>(column, folds, held_out))
            };
            let blocks = wellfit_core_linalg::parallel::map(columns.len(), 8 * n, block);
            let blocks = blocks.into_iter().flatten().collect::<Result<Vec<_>>>()?;
            return join(
                &blocks.iter().map(matrix_of).collect::<Result<Vec<_>>>()?,
                n,
                self.outputs.clone(),
            );
        }
        self.limits.check_matrix::<F>("the encoded table", n, self.outputs.len())?;
        let mut values = vec![F::of(0.0); n * self.outputs.len()];
        let (mut rest, mut jobs) = (values.as_mut_slice(), Vec::new());
        for (col, (input, column)) in self.inputs.iter().zip(columns).enumerate() {
            let out = rest.split_off_mut(..n * input.width()).filter(|out| !out.is_empty());
            jobs.extend(
                column.zip(out).map(|(column, out)| (input, column, held_out.get(col), out)),
            );
        }
        let results: Vec<Result<()>> = (jobs.into_par_iter().with_min_len(20_000 / n.max(1) + 1))
            .map(|(input, column, held_out, out)| {
                input.write(column, folds, held_out.map_or(&[], Vec::as_slice), out)
            })
            .collect();
        results.into_iter().collect::<Result<()>>()?;
        Frame::dense(values, n, Layout::ColumnMajor, self.outputs.clone())
    }
}

impl<X: Tabular + ?Sized> Transformer<X> for EncoderModel {
    type Output = Frame<X::Float>;

    fn transform(&self, x: &X) -> Result<Self::Output> {
        self.encode_any(size_of::<X::Float>() == 4, &*x.as_table()?, x.has_names(), &[], &[])
            .map(Float::restore)
    }
}

impl TransformRow<Record<'_>> for EncoderModel {
    type Float = f64;

    fn transform_row(
        &self,
        row: &Record<'_>,
        out: &mut Vec<f64>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let mut cursor = 0;
        self.used()
            .try_for_each(|input| input.push(row.find(&input.name, &mut cursor)?, out, scratch))
    }
}

/// A row of numbers has every column of the fit, in order. It cannot stand for text.
impl<F: Float> TransformRow<[F]> for EncoderModel {
    type Float = F;

    fn transform_row(&self, row: &[F], out: &mut Vec<F>, scratch: &mut Scratch) -> Result<()> {
        check::same_len("columns", self.inputs.len(), row.len())?;
        if let Some(input) = self.used().find(|input| input.kind == ColumnType::Text) {
            return Err(Error::Data(format!(
                "column {:?} holds text, so pass the row as a `Record`",
                input.name
            )));
        }
        self.inputs
            .iter()
            .zip(row)
            .try_for_each(|(input, value)| input.push(value.as_f64().into(), out, scratch))
    }
}

impl Saved for EncoderModel {
    fn tag() -> String {
        "encoder".into()
    }

    fn validate(&self) -> Result<()> {
        let sound = |input: &Input| match &input.encoding {
            Encoding::OneHot { categories, width } => categories.fits(*width, &[NO_SLOT, REFUSED]),
            Encoding::Lookup { categories, width, values } => {
                *width > 0 && categories.fits(values.len() / width, &[])
            }
            Encoding::Text(words) => words.validate().is_ok(),
            _ => true,
        };
        let width =
            self.inputs.iter().try_fold(0_usize, |sum, input| sum.checked_add(input.width()));
        let named = matches!(self.outputs, Schema::Named(_));
        check::invariant(
            named && width == Some(self.outputs.len()) && self.inputs.iter().all(sound),
            "its encodings do not match its columns",
        )
    }
}
