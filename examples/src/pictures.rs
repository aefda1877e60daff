//! Labelled grey pictures: Fashion-MNIST, or a few generated stripes in its place.

use std::path::Path;

use wellfit::data::Idx;
use wellfit::nn::Field;
use wellfit::rand::RngExt;
use wellfit::{Error, Result, check, random};

/// Square pictures of ten classes.
pub struct Pictures {
    /// The height and width.
    pub side: usize,
    /// Each picture's pixels, row after row.
    pub pixels: Vec<u8>,
    /// Each picture's class, from 0 to 9.
    pub classes: Vec<u8>,
}

impl Pictures {
    /// The training and the test set in a `folder` of Fashion-MNIST's four files, or without one,
    /// tiny sets of stripes.
    pub fn load(folder: Option<&Path>) -> Result<[Self; 2]> {
        Ok(match folder {
            Some(folder) => [Self::read(folder, "train")?, Self::read(folder, "t10k")?],
            None => [Self::stripes(512, 0), Self::stripes(128, 1)],
        })
    }

    fn read(folder: &Path, part: &str) -> Result<Self> {
        let images = Idx::read(folder.join(format!("{part}-images-idx3-ubyte.gz")))?;
        let classes =
            Idx::read(folder.join(format!("{part}-labels-idx1-ubyte.gz")))?.into_bytes()?;
        let &[count, side, _] = images.shape() else {
            return Err(Error::data("the images need three axes"));
        };
        check::same_len("labels", count, classes.len())?;
        Ok(Self { side, pixels: images.into_bytes()?, classes })
    }

    /// The class sets the direction and the width of the stripes.
    fn stripes(count: usize, seed: u64) -> Self {
        let (side, rng) = (12, &mut random::generator(seed, 0));
        let (classes, mut pixels) =
            (Vec::from_iter((0..count).map(|at| (at % 10) as u8)), Vec::new());
        for &class in &classes {
            let (width, shift) = (usize::from(class / 2 + 1), rng.random_range(0..side));
            for at in 0..side * side {
                let across = if class % 2 == 0 { at / side } else { at % side };
                pixels.push(((across + shift) / width % 2 * 200) as u8 + rng.random_range(0..56));
            }
        }
        Self { side, pixels, classes }
    }

    /// The pictures as images of one channel from 0 to 1. They stay bytes until a batch needs them.
    pub fn images(&self) -> Field<'_> {
        Field::new(&self.pixels, [self.side, self.side, 1]).scaled(0.0, 1.0 / 255.0)
    }

    /// The pictures as rows of values from 0 to 1.
    pub fn frame(&self) -> Result<wellfit::Frame<f32>> {
        let values = self.pixels.iter().map(|&pixel| f32::from(pixel) / 255.0).collect();
        let columns = wellfit::Schema::Unnamed(self.side * self.side);
        wellfit::Frame::dense(values, self.classes.len(), wellfit::Layout::RowMajor, columns)
    }

    /// The percentage of `guesses`, one for each picture, that name its class.
    pub fn percent_right(&self, guesses: impl IntoIterator<Item = impl Into<usize>>) -> f64 {
        let pairs = guesses.into_iter().map(Into::into).zip(&self.classes);
        let right = pairs.filter(|&(guess, &class)| guess == usize::from(class));
        100.0 * right.count() as f64 / self.classes.len() as f64
    }

    /// Their classes.
    pub fn labels(&self) -> Field<'_> {
        Field::new(&self.classes, [])
    }
}
