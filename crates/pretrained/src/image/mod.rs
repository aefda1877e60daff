//! Features of images, from a residual network.

mod stretch;
mod timm;

use std::path::Path as FilePath;

use serde::{Deserialize, Serialize};
use wellfit_core::random::{Generator, generator};
use wellfit_core::{
    AnyView, Context, Error, Features, Float, Frame, Limits, Result, Schema, check, with_view,
};
use wellfit_nn::{
    Dense, Module, Param, Parameters, Path, ResNet, Sequential, Shape, Tape, Var, Weights,
};

use crate::batches::Tapes;
use crate::files::{Files, Folder};
use crate::step::feature_step;
use stretch::stretch;
use timm::Architecture;

/// The pixels of one thread's batch. More would share the deep layers' filters among more images,
/// and push the early layers' outputs out of the cache.
const BATCH_PIXELS: usize = 400_000;

const LONGEST_SIDE: usize = 8192;

/// A residual network without its head, which turns each image into a row of features.
///
/// It reads timm's ResNet-18 and ResNet-34. It resizes each image whole, by bilinear interpolation,
/// repeats a grey one in every channel, and standardises the channels as in the network's training.
///
/// | Setting | Default | Meaning |
/// |---|---|---|
/// | `images` | The size of the training images | The height, width and channels of one row |
/// | `white` | 1 | The brightest value, such as 255 for bytes |
/// | `size` | The size of the training images | The height and width that the network sees, up to 8,192 |
///
/// As a step of a pipeline it takes a dense matrix with one image in each row, pixel after pixel
/// with the channels last. A value far outside 0 to `white` is an error, and weights have no
/// effect, since it learns nothing. As a [`Module`] it takes `[batch, height, width, channels]` of
/// any height and width, and its parameters have timm's names. Time follows the pixels of `size`.
///
/// ```
/// use wellfit_core::{Transformer, View, random::generator};
/// use wellfit_nn::ResNet;
/// use wellfit_pretrained::ImageEncoder;
///
/// // `ImageEncoder::load("resnet18.a1_in1k")?` would be the real thing.
/// let encoder = ImageEncoder::untrained(&ResNet::new(3, 10).width(4), 32, &mut generator(0, 0))?;
/// let grey = vec![128.0_f32; 5 * 28 * 28];
/// let features = encoder.images([28, 28, 1]).white(255.0).transform(&View::row_major(&grey, 784)?)?;
/// assert_eq!((features.n_rows(), features.n_cols()), (5, 32));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// Unlike timm's evaluation, it neither crops nor interpolates by cubics.
#[derive(Clone, Debug)]
pub struct ImageEncoder {
    /// The height, the width and the channels of the image in each row of a matrix.
    pub images: [usize; 3],
    /// The value of a white pixel. Black is 0.
    pub white: f64,
    /// The height and width that images are resized to.
    pub size: [usize; 2],
    architecture: Architecture,
    trunk: Sequential,
    width: usize,
    /// The head that it was published with.
    head: Option<Dense>,
    tapes: Tapes,
}

/// All of an encoder but the weights of its trunk.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stored {
    architecture: Architecture,
    images: [usize; 3],
    white: f64,
    size: [usize; 2],
    head: Option<Dense>,
}

impl ImageEncoder {
    /// Reads timm's `config.json` and `model.safetensors` from a folder.
    ///
    /// A setting that it cannot represent is an error that names it, and so is a tensor that is
    /// missing, misshapen, not finite or left over.
    pub fn load(folder: impl AsRef<FilePath>) -> Result<Self> {
        Self::read(&Folder::open(folder.as_ref())?)
    }

    /// As [`load`](Self::load), for `OWNER/MODEL` or `OWNER/MODEL@REVISION` on the Hugging Face
    /// hub. It downloads the files that the hub's cache on this machine lacks.
    #[cfg(feature = "hub")]
    pub fn from_hub(name: &str) -> Result<Self> {
        Self::read(&crate::hub::Hub::open(name)?)
    }

    /// An encoder with random weights for square images of this side, to train from scratch.
    pub fn untrained(settings: &ResNet, side: usize, rng: &mut Generator) -> Result<Self> {
        let ResNet { inputs, classes, width, small_images, .. } = *settings;
        Limits::default().check_matrix::<f32>("the channels", inputs, 2)?;
        let (blocks, channels) = (settings.blocks.clone(), vec![[0.5, 0.25]; inputs]);
        Self::build(Architecture { width, blocks, small_images, classes, channels }, [side; 2], rng)
    }

    fn read(files: &dyn Files) -> Result<Self> {
        let (architecture, size) = Architecture::read(&files.config("config.json")?)?;
        let weights = files.weights()?;
        let mut encoder = Self::build(architecture, size, &mut generator(0, 0))?;
        let mut whole = encoder.trunk.clone();
        if let Some(head) = encoder.head {
            whole = whole.named("fc", head);
        }
        weights.apply(&mut whole)?;
        let layers = encoder.trunk.len();
        (encoder.head, encoder.trunk) = (whole.get(layers).cloned(), whole.truncated(layers));
        Ok(encoder)
    }

    fn build(architecture: Architecture, size: [usize; 2], rng: &mut Generator) -> Result<Self> {
        let net: Sequential = architecture.settings()?.build(rng)?;
        let last = net.len() - 1;
        let head = net.get::<Dense>(last).expect("a residual network ends with a dense layer");
        Ok(Self {
            images: [size[0], size[1], architecture.channels.len()],
            white: 1.0,
            size,
            width: head.n_inputs(),
            head: (architecture.classes > 0).then(|| head.clone()),
            trunk: net.truncated(last),
            architecture,
            tapes: Tapes::default(),
        })
    }

    wellfit_core::setters! { images: [usize; 3], white: f64, size: [usize; 2] }

    /// The number of features of an image.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Each image's raw scores for the classes that the network was published with. The head that
    /// gives them takes no part in fine-tuning.
    pub fn scores<X: Features + ?Sized>(&self, x: &X) -> Result<Frame<f32>> {
        let head = self.head.as_ref().ok_or_else(|| Error::data("the network has no head"))?;
        let input = x.features()?;
        self.run(input.dense()?.erase(), &input.schema(), Some(head), Context::default())
    }

    fn check(&self) -> Result<()> {
        check::positive("white", self.white)?;
        let size = format_args!("{:?}", self.size);
        let fits = self.size.iter().all(|side| (1..=LONGEST_SIDE).contains(side));
        check::setting(fits, "size", size, format_args!("from 1 to {LONGEST_SIDE} on each side"))
    }

    fn encode<X: Features + ?Sized>(&self, x: &X, context: Context<'_>) -> Result<Frame<f32>> {
        let input = x.features()?;
        self.run(input.dense()?.erase(), &input.schema(), None, context)
    }

    fn run(
        &self,
        x: AnyView<'_>,
        schema: &Schema,
        head: Option<&Dense>,
        context: Context<'_>,
    ) -> Result<Frame<f32>> {
        self.check()?;
        let (image, count) = (Shape::new(&self.images)?, with_view!(x, x => x.n_rows()));
        let allowed = format_args!("the height, width and channels of {} values", schema.len());
        check::setting(image.size() == schema.len(), "images", image, allowed)?;
        // Interpolation overshoots a little, and a wrong unit by far more.
        let [least, most] = [-0.5, 1.5].map(|share| (share * self.white) as f32);
        let forward = |tape: &mut Tape, rows: &[usize]| {
            let mut batch = tape.pool().tensor(image.inserted(0, rows.len())?);
            for (&row, pixels) in rows.iter().zip(batch.chunks_exact_mut(image.size())) {
                read_row(x, row, pixels);
                let sound = |pixel: &f32| (*pixel >= least) & (*pixel <= most);
                if !pixels.iter().fold(true, |all, pixel| all & sound(pixel)) {
                    let col = pixels.iter().position(|pixel| !sound(pixel)).unwrap_or(0);
                    let (pixel, white) = (pixels[col], self.white);
                    let problem =
                        format_args!("{pixel} is not from 0 to `white`, which is {white}");
                    return Err(schema.error_at(row, col, problem));
                }
            }
            let batch = tape.constant(batch);
            let features = self.forward(tape, batch)?;
            head.map_or(Ok(features), |head| head.forward(tape, features))
        };
        let pixels = [self.size, [image[0], image[1]]].map(|[h, w]| h.saturating_mul(w));
        let most = (BATCH_PIXELS / pixels[0].max(pixels[1])).max(1);
        let (rows, each) = (Vec::from_iter(0..count), count.div_ceil(count.div_ceil(most).max(1)));
        let width = head.map_or(self.width, Dense::n_outputs);
        self.tapes.run(&Vec::from_iter(rows.chunks(each.max(1))), width, context, &forward)
    }

    fn stored(&self) -> Stored {
        let Self { images, white, size, .. } = *self;
        Stored {
            architecture: self.architecture.clone(),
            images,
            white,
            size,
            head: self.head.clone(),
        }
    }

    fn restore(stored: Stored, weights: &Weights) -> Result<Self> {
        let Stored { architecture, images, white, size, head } = stored;
        let mut encoder = Self::build(architecture, size, &mut generator(0, 0))?;
        weights.apply(&mut encoder)?;
        if let Some(head) = &head {
            let [inputs, _] = Dense::validate_stack(std::slice::from_ref(head))?;
            check::invariant(inputs == encoder.width, "its head does not fit")?;
        }
        Ok(Self { images, white, head, ..encoder })
    }
}

fn read_row(x: AnyView<'_>, row: usize, out: &mut [f32]) {
    with_view!(x, x => {
        let mut spare = Vec::new();
        let pairs = out.iter_mut().zip(x.read_row(row, &mut spare));
        pairs.for_each(|(out, value)| *out = value.as_f64() as f32);
    });
}

feature_step!(ImageEncoder, Features, "image-encoder");

impl Parameters for ImageEncoder {
    fn visit(&self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &Param)) {
        self.trunk.visit(path, visit);
    }

    fn visit_mut(&mut self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &mut Param)) {
        self.trunk.visit_mut(path, visit);
    }
}

impl Module for ImageEncoder {
    fn forward(&self, tape: &mut Tape, mut x: Var) -> Result<Var> {
        self.check()?;
        let (shape, channels, mark) = (tape.shape(x), &self.architecture.channels, tape.mark());
        let fits = shape.len() == 4
            && !shape[1..].contains(&0)
            && (shape[3] == 1 || shape[3] == channels.len());
        let count = channels.len();
        shape.require(fits, format_args!("[batch, height, width, 1 or {count} channels]"))?;
        for (axis, len) in [(3, count), (2, self.size[1]), (1, self.size[0])] {
            x = stretch(tape, x, axis, len)?;
        }
        // A value for each pixel of a row, since one for each channel would fill no vector.
        let mut along_row = |value: &dyn Fn(f32, f32) -> f32| {
            let mut row = tape.pool().tensor([self.size[1], count]);
            let pairs = row.iter_mut().zip(channels.iter().cycle());
            pairs.for_each(|(cell, &[mean, deviation])| *cell = value(mean, deviation));
            tape.constant(row)
        };
        let scale = along_row(&|_, deviation| 1.0 / (deviation * self.white as f32));
        let shift = along_row(&|mean, deviation| mean / deviation);
        let x = tape.mul(x, scale)?;
        let x = tape.sub(x, shift)?;
        tape.release(mark, &[x]);
        self.trunk.forward(tape, x)
    }
}

impl PartialEq for ImageEncoder {
    fn eq(&self, other: &Self) -> bool {
        let params = |encoder: &Self| {
            let mut all = Vec::new();
            encoder.visit(Path::default(), &mut |_, param| all.push(param.clone()));
            all
        };
        self.stored() == other.stored() && params(self) == params(other)
    }
}
