//! The table of a network's layers.

use std::fmt;

use wellfit_core::Result;

use crate::tape::Trace;
use crate::{Mode, Parameters, Path, Role, Scalar, Shape, Tape, Var};

/// One line of a [`Summary`]. Its counts leave out the layers within it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LayerSummary {
    /// Its name, after those of the layers around it.
    pub path: String,
    /// What it is.
    pub kind: String,
    /// The shape of its output.
    pub output: Shape,
    /// Its trained values. Shared ones count where they are first used.
    pub parameters: usize,
    /// Its multiply-adds for the whole batch.
    pub multiply_adds: usize,
    /// How many positions of the input, along the first spatial axis, one output depends on.
    pub receptive_field: Option<usize>,
}

/// The shapes and costs of a network's layers. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    /// The layers, in the order in which they finish.
    pub layers: Vec<LayerSummary>,
    /// All the trained values.
    pub parameters: usize,
    /// Those of them that are frozen.
    pub frozen: usize,
}

impl Summary {
    /// Watches any `forward` pass of `model`. [`Module::summary`](crate::Module::summary) is the
    /// short way.
    pub fn trace<T: Scalar>(
        model: &(impl Parameters<T> + ?Sized),
        forward: impl FnOnce(&mut Tape<T>) -> Result<Var>,
    ) -> Result<Self> {
        let (mut tape, mut frozen) = (Tape::new(Mode::Inference), 0);
        tape.trace = Some(Trace::default());
        forward(&mut tape)?;
        model.visit(Path::default(), &mut |_, param| {
            frozen +=
                if param.is_frozen() && param.role() != Role::State { param.len() } else { 0 };
        });
        let layers = tape.trace.into_iter().flat_map(|trace| trace.layers);
        let layers = layers.filter(|layer| layer.acts).map(|layer| layer.summary).collect();
        Ok(Self { layers, parameters: model.n_parameters(), frozen })
    }

    /// The multiply-adds of all the layers.
    pub fn multiply_adds(&self) -> usize {
        self.layers.iter().map(|layer| layer.multiply_adds).sum()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let head = ["Layer", "Kind", "Output", "Parameters", "Multiply-adds", "Receptive field"];
        let mut lines = vec![head.map(str::to_owned)];
        lines.extend(self.layers.iter().map(|layer| {
            let [parameters, cost] = [layer.parameters, layer.multiply_adds].map(|n| n.to_string());
            let field = layer.receptive_field.map(|field| field.to_string()).unwrap_or_default();
            [
                layer.path.clone(),
                layer.kind.clone(),
                layer.output.to_string(),
                parameters,
                cost,
                field,
            ]
        }));
        let spatial = self.layers.iter().any(|layer| layer.receptive_field.is_some());
        let width = |col: usize| lines.iter().map(|line| line[col].chars().count()).max();
        let widths: Vec<usize> =
            (0..head.len() - usize::from(!spatial)).filter_map(width).collect();
        for line in &lines {
            let cells = line.iter().zip(&widths).enumerate().map(|(col, (cell, &width))| {
                if col < 3 { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
            });
            writeln!(f, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        let Self { parameters, frozen, .. } = self;
        write!(
            f,
            "{parameters} parameters ({frozen} frozen), {} multiply-adds",
            self.multiply_adds()
        )
    }
}
