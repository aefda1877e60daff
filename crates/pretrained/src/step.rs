//! What makes either encoder a step of a pipeline, a saved model and the trunk of a network.

/// The encoder has the methods `width`, `encode`, `stored` and `restore`, and takes `$rows`.
macro_rules! feature_step {
    ($encoder:ty, $rows:path, $tag:literal) => {
        const _: () = {
            use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
            use wellfit_core::random::Generator;
            use wellfit_core::{
                Complexity, Context, Dataset, Estimator, Fit, FitTransform, Frame, Limits, Result,
                Saved, Transformation, Transformer, check,
            };
            use wellfit_nn::{Dense, Init, Sequential};
            use $crate::tensors::Tensors;

            impl $encoder {
                /// A network to fine-tune: this `encoder`, and a new dense `head` with this many
                /// outputs. Those are the names for
                /// [`set_frozen`](wellfit_nn::Parameters::set_frozen), and
                /// [`get(0)`](Sequential::get) gives the encoder back.
                pub fn with_head(self, outputs: usize, rng: &mut Generator) -> Result<Sequential> {
                    check::at_least("outputs", outputs, 1)?;
                    Limits::default().check_matrix::<f32>("the head", self.width(), outputs)?;
                    // A head that starts small sends no large random gradients into the encoder.
                    let head = Dense::with_init(self.width(), outputs, Init::Normal(0.01), rng);
                    Ok(Sequential::new().named("encoder", self).named("head", head))
                }
            }

            impl Estimator for $encoder {
                type Task = Transformation;
            }

            impl Complexity for $encoder {}

            /// Nothing is learned: the model is the encoder, whose weights it shares.
            impl<X: $rows + ?Sized, Y: ?Sized> Fit<X, Y> for $encoder {
                type Model = Self;

                fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self> {
                    data.check_shard().map(|_| self.clone())
                }
            }

            impl<X: $rows + ?Sized, Y: ?Sized> FitTransform<X, Y> for $encoder {
                fn fit_transform_dataset(
                    &self,
                    data: Dataset<'_, X, Y>,
                ) -> Result<(Self, Frame<f32>)> {
                    Ok((self.fit_dataset(data)?, self.encode(data.x, data.context)?))
                }
            }

            impl<X: $rows + ?Sized> Transformer<X> for $encoder {
                type Output = Frame<f32>;

                fn transform(&self, x: &X) -> Result<Frame<f32>> {
                    self.encode(x, Context::default())
                }
            }

            impl Serialize for $encoder {
                fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                    let weights = Tensors::of(self).map_err(ser::Error::custom)?;
                    (self.stored(), weights).serialize(serializer)
                }
            }

            impl<'de> Deserialize<'de> for $encoder {
                fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    let (stored, tensors) = <(_, Tensors)>::deserialize(deserializer)?;
                    tensors
                        .restore(|weights| Self::restore(stored, weights))
                        .map_err(de::Error::custom)
                }
            }

            impl Saved for $encoder {
                fn tag() -> String {
                    $tag.into()
                }

                /// Reading it builds the network anew, which checks every setting and tensor.
                fn validate(&self) -> Result<()> {
                    Ok(())
                }
            }
        };
    };
}

pub(crate) use feature_step;
