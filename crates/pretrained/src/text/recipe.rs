//! What sentence-transformers' files say is done before and after the network.

use std::path::{Component, Path};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wellfit_core::{Error, Result};

use super::pooling::Pooling;
use crate::config::{Config, parse};
use crate::files::Files;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Recipe {
    pub(super) pooling: Pooling,
    pub(super) unit_length: bool,
    pub(super) lowercase: bool,
}

/// An entry of `modules.json`.
#[derive(Deserialize)]
struct Stage {
    #[serde(rename = "type")]
    class: String,
    path: String,
}

impl Stage {
    /// The name of its class. The modules around it have moved between versions.
    fn kind(&self) -> &str {
        let within = self.class.strip_prefix("sentence_transformers.");
        within.and_then(|path| path.rsplit('.').next()).unwrap_or(&self.class)
    }
}

/// Each mode's name, and its flag in older files.
const MODES: [(&str, &str, Option<Pooling>); 6] = [
    ("cls", "cls_token", Some(Pooling::First)),
    ("lasttoken", "lasttoken", Some(Pooling::Last)),
    ("mean", "mean_tokens", Some(Pooling::Mean)),
    ("mean_sqrt_len_tokens", "mean_sqrt_len_tokens", Some(Pooling::RootScaled)),
    ("weightedmean", "weightedmean_tokens", Some(Pooling::Rising)),
    ("max", "max_tokens", None),
];

fn pooling(config: &Config) -> Result<Pooling> {
    if let Some(name) = config.optional::<Value>("pooling_mode")? {
        let mode = MODES.iter().find(|mode| name == mode.0).and_then(|mode| mode.2);
        return mode.ok_or_else(|| config.refuse("pooling_mode", "one mode other than \"max\""));
    }
    let mut chosen = None;
    for (_, flag, mode) in MODES {
        let key = format!("pooling_mode_{flag}");
        if config.optional(&key)? == Some(true) {
            let allowed = "false: one mode other than the maximum can be used";
            config.check(chosen.is_none() && mode.is_some(), &key, allowed)?;
            chosen = mode;
        }
    }
    Ok(chosen.unwrap_or(Pooling::Mean))
}

impl Recipe {
    /// The recipe, and the most tokens of a text if it sets that. A plain BERT gets the mean.
    pub(super) fn read(files: &dyn Files) -> Result<(Self, Option<usize>)> {
        const FILE: &str = "modules.json";
        if files.find(FILE)?.is_none() {
            return Ok((
                Self { pooling: Pooling::Mean, unit_length: false, lowercase: false },
                None,
            ));
        }
        let stages: Vec<Stage> = parse(FILE, &files.text(FILE)?)?;
        let kinds = Vec::from_iter(stages.iter().map(Stage::kind));
        if !matches!(
            kinds[..],
            ["Transformer", "Pooling"] | ["Transformer", "Pooling", "Normalize"]
        ) {
            return Err(Error::Format(format!(
                "{FILE}: the modules are {kinds:?}, but must be Transformer, Pooling and perhaps Normalize"
            )));
        }
        let [network, pooled] = [0, 1].map(|at| &stages[at].path);
        let within =
            Path::new(pooled).components().all(|part| matches!(part, Component::Normal(_)));
        if !network.is_empty() || pooled.is_empty() || !within {
            return Err(Error::Format(format!(
                "{FILE}: the paths are {network:?} and {pooled:?}, but must be \"\" and a folder of the model"
            )));
        }
        let whole = files.optional_config("config_sentence_transformers.json")?;
        whole.expect("default_prompt_name", ())?;
        whole.expect("truncate_dim", ())?;
        let network = files.optional_config("sentence_bert_config.json")?;
        network.expect("transformer_task", "feature-extraction")?;
        network.expect("module_output_name", "token_embeddings")?;
        network.expect("processing_kwargs", json!({}))?;
        network
            .section("modality_config")?
            .section("text")?
            .expect("method_output_name", "last_hidden_state")?;
        let recipe = Self {
            pooling: pooling(&files.config(&format!("{pooled}/config.json"))?)?,
            unit_length: stages.len() == 3,
            lowercase: network.optional("do_lower_case")?.unwrap_or(false),
        };
        Ok((recipe, network.optional("max_seq_length")?))
    }
}
