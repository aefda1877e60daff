//! Changes to a MessagePack value that leave it well formed, so that they reach the checks behind
//! the decoder.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rmpv::Value;
use wellfit::random::Generator;

const INTEGERS: [u64; 12] =
    [0, 1, 2, 3, 255, 65_536, 1 << 30, (1 << 31) - 1, u32::MAX as u64, 1 << 32, 1 << 63, u64::MAX];
const FLOATS: [f64; 10] =
    [0.0, -1.0, 0.5, 1e-320, 3e38, 1e300, f64::MAX, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

/// What each field holds in any of the files. Trading these gives other variants and shapes.
#[derive(Default)]
pub struct Donors(BTreeMap<String, Vec<Value>>);

impl Donors {
    pub fn add(&mut self, value: &mut Value) {
        visit(value, &mut |value| {
            for (key, held) in value.as_map().into_iter().flatten() {
                let known = self.0.entry(key.to_string()).or_default();
                if !known.contains(held) {
                    known.push(held.clone());
                }
            }
        });
    }
}

fn visit(value: &mut Value, each: &mut impl FnMut(&mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, each)),
        Value::Map(fields) => fields.iter_mut().for_each(|field| visit(&mut field.1, each)),
        _ => {}
    }
    each(value);
}

/// Walks down at random, so that a length is picked as often as the long list beside it.
fn pick<'a>(value: &'a mut Value, donors: &Donors, rng: &mut Generator) -> Option<&'a mut Value> {
    let len = value.as_map().map(Vec::len).or(value.as_array().map(Vec::len)).unwrap_or(0);
    if len == 0 || rng.random_bool(if value.is_map() { 0.02 } else { 0.35 }) {
        return Some(value);
    }
    let at = rng.random_range(0..len);
    match value {
        Value::Array(items) => pick(&mut items[at], donors, rng),
        Value::Map(fields) => {
            let (key, held) = &mut fields[at];
            if rng.random_bool(0.06) {
                *held = donors.0.get(&key.to_string())?.choose(rng)?.clone();
                return None;
            }
            pick(held, donors, rng)
        }
        _ => None,
    }
}

fn changed(value: &Value, rng: &mut Generator) -> Value {
    let float = |old: f64, rng: &mut Generator| {
        if rng.random_bool(0.2) { -old } else { *FLOATS.choose(rng).unwrap() }
    };
    match value.clone() {
        Value::Boolean(flag) => (!flag).into(),
        Value::Integer(old) => {
            let old = old.as_u64().unwrap_or(0);
            let near =
                [old.wrapping_add(1), old.wrapping_sub(1), old ^ 1 << rng.random_range(0..64)];
            (*[&near[..], &INTEGERS].choose(rng).unwrap().choose(rng).unwrap()).into()
        }
        Value::F32(old) => (float(old.into(), rng) as f32).into(),
        Value::F64(old) => float(old, rng).into(),
        Value::String(_) => {
            (*["", "low", "size", "Text", "Date", "é\n\""].choose(rng).unwrap()).into()
        }
        Value::Array(mut items) if !items.is_empty() => {
            let at = rng.random_range(0..items.len());
            match rng.random_range(0..7) {
                0 => items.clear(),
                1 => drop(items.remove(at)),
                2 => items.push(items[at].clone()),
                3 => items.swap(0, at),
                4 => items.extend(items.clone()),
                5 => items.truncate(at),
                _ => items = vec![changed(&items[at], rng); items.len()],
            }
            items.into()
        }
        Value::Nil | Value::Array(_) => {
            let one = [Value::from(1), Value::from(0.5)].choose(rng).unwrap().clone();
            if value.is_nil() { one } else { vec![one].into() }
        }
        _ => Value::Nil,
    }
}

pub fn mutate(root: &mut Value, donors: &Donors, rng: &mut Generator) {
    let Some(value) = pick(root, donors, rng) else { return };
    let new = changed(value, rng);
    if rng.random_bool(0.75) {
        *value = new;
        return;
    }
    // Sizes that are checked only against each other pass when all change together.
    let old = value.clone();
    let size = |value: &Value| value.as_array().map(|items| items.len() as u64).or(value.as_u64());
    visit(root, &mut |value| match (value, size(&new)) {
        (value, _) if *value == old => *value = new.clone(),
        (value, Some(to)) if size(value).is_some() && size(value) == size(&old) => match value {
            Value::Array(items) if to < 100 && !items.is_empty() => {
                items.resize(to as usize, items[0].clone())
            }
            Value::Integer(_) => *value = to.into(),
            _ => {}
        },
        _ => {}
    });
}
