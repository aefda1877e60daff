//! The encoders, from a table's columns to numbers.

use wellfit_core::Result;
use wellfit_data::{Calendar, ColumnType};
use wellfit_preprocessing::EncoderModel;
use wellfit_preprocessing::encoding::{Categories, DatePart, Encoding, Keys, NO_SLOT, REFUSED};

use super::Attribute::{Int, Ints, Tensor, Texts};
use super::graph::ML;
use super::{Answer, Element, Graph, ToOnnx, Value, proto, unsupported};

/// Each row's slot, or −1 for none. A value that the encoder refuses fails the run, as an index
/// out of range.
fn slots<'g>(column: Value<'g>, categories: &Categories) -> Value<'g> {
    let (graph, count) = (column.graph, categories.len() as i64);
    let (missing, unseen) = (count, count + 1);
    let (keys, more) = match categories.keys() {
        Keys::Text(keys) => {
            let blanks =
                ["", "NA"].into_iter().filter(|blank| !keys.iter().any(|key| key == blank));
            let all: Vec<String> = keys.iter().cloned().chain(blanks.map(String::from)).collect();
            let more = all.len() - keys.len();
            (("keys_strings", Texts(all)), more)
        }
        Keys::Numbers(keys) => {
            (("keys_tensor", Tensor(f64::vector(&[keys, &[f64::NAN][..]].concat()))), 1)
        }
    };
    let places = Ints((0..count).chain(vec![missing; more]).collect());
    let attributes = vec![keys, ("values_int64s", places), ("default_int64", Int(unseen))];
    let places = column.op_with(&format!("{ML}:LabelEncoder"), &[], attributes);

    let special = [categories.missing(), categories.unseen()];
    let slots = special.map(|slot| if slot == NO_SLOT { -1 } else { i64::from(slot) });
    let mut index: Vec<i64> = (0..count + 2).collect();
    (0..2)
        .filter(|&at| special[at] == REFUSED)
        .for_each(|at| index[count as usize + at] = i64::MAX);
    let allowed = graph.vector(&index).op("Gather", &[places]);
    graph.vector(&Vec::from_iter((0..count).chain(slots))).op("Gather", &[allowed])
}

/// The month, weekday and hour of seconds since 1970, as in [`Calendar`].
fn calendar(seconds: Value<'_>) -> [Value<'_>; 3] {
    let whole = |number: i64| seconds.graph.scalar(number);
    let within = |value: _, period: i64| Value::op(value, "Mod", &[whole(period)]);
    let hours = (seconds / 3600.0).op("Floor", &[]).cast(proto::INT64);
    let hour = within(hours, 24);
    let days = (hours - hour) / whole(24);
    // Years counted from 1 March end in their leap day, and repeat after 146,097 days.
    let day = within(days + whole(719_468), 146_097);
    let year = (day - day / whole(1460) + day / whole(36_524) - day / whole(146_096)) / whole(365);
    let day = day - year * whole(365) - year / whole(4) + year / whole(100);
    let month = within((day * whole(5) + whole(2)) / whole(153) + whole(2), 12);
    [month, within(days + whole(3), 7), hour]
}

fn date_parts<'g>(seconds: Value<'g>, parts: &[DatePart], fill: f64) -> Vec<Value<'g>> {
    let (graph, missing) = (seconds.graph, seconds.op("IsNaN", &[]));
    let [month, weekday, hour] = calendar(missing.op("Where", &[graph.scalar(0.0), seconds]));
    let of_part = |&part: &DatePart| {
        let table = |count: u8, index: Value<'g>| {
            let value = |at| {
                part.value(0.0, Some(Calendar { month: at % 12, weekday: at % 7, hour: at }), fill)
            };
            graph.vector(&Vec::from_iter((0..count).map(value))).op("Gather", &[index])
        };
        let present = match part {
            DatePart::Days => seconds / 86_400.0,
            DatePart::Month | DatePart::MonthSine | DatePart::MonthCosine => table(12, month),
            DatePart::Weekday | DatePart::IsWeekday(_) => table(7, weekday),
            DatePart::Hour | DatePart::HourSine | DatePart::HourCosine => table(24, hour),
        };
        missing.op("Where", &[graph.scalar(part.value(f64::NAN, None, fill)), present])
    };
    parts.iter().map(of_part).collect()
}

/// The matrices that one column becomes.
fn encode<'g>(column: Value<'g>, name: &str, encoding: &Encoding) -> Result<Vec<Value<'g>>> {
    let (graph, missing) = (column.graph, column.op("IsNaN", &[]));
    let (vectors, flag) = match encoding {
        Encoding::Dropped { .. } => (Vec::new(), false),
        Encoding::Text(_) => {
            return Err(unsupported(format_args!("the free text of column {name:?}")));
        }
        &Encoding::Number { fill, flag } => (
            vec![fill.map_or(column, |fill| missing.op("Where", &[graph.scalar(fill), column]))],
            flag,
        ),
        Encoding::Date { fill, flag, parts } => {
            (date_parts(column, parts, fill.unwrap_or(f64::NAN)), *flag)
        }
        Encoding::Code(categories) => {
            let slots = slots(column, categories).double();
            (
                vec![
                    slots
                        .op("Less", &[graph.scalar(0.0)])
                        .op("Where", &[graph.scalar(f64::NAN), slots]),
                ],
                false,
            )
        }
        Encoding::OneHot { categories, width } => {
            return Ok(vec![slots(column, categories).one_hot(*width).double()]);
        }
        Encoding::Lookup { categories, width, values } => {
            let table = graph.constant(f64::vector(values).shaped(&[values.len() / width, *width]));
            return Ok(vec![table.op("Gather", &[slots(column, categories)])]);
        }
    };
    Ok(vectors
        .into_iter()
        .chain(flag.then(|| missing.double()))
        .map(|vector| vector.unsqueeze(1))
        .collect())
}

impl ToOnnx for EncoderModel {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        let matrix = match (before, self.by_name()) {
            (None, true) => None,
            _ => Some(
                graph.features(before, &wellfit_core::Schema::Unnamed(self.encodings().len()))?,
            ),
        };
        let mut blocks = Vec::new();
        for (col, (name, kind, encoding)) in self.encodings().enumerate() {
            let column = match (matrix, kind) {
                _ if matches!(encoding, Encoding::Dropped { .. }) => continue,
                (Some(_), ColumnType::Text) => {
                    return Err(unsupported("an encoder of another encoder's categories"));
                }
                (Some(matrix), _) => matrix.column(col),
                (None, ColumnType::Text) => graph.input(name, proto::STRING, &[])?,
                // An `f32` would be off by minutes.
                (None, ColumnType::Date) => graph.input(name, proto::DOUBLE, &[])?,
                (None, _) => graph.input(name, graph.float, &[])?.double(),
            };
            blocks.extend(encode(column, name, encoding)?);
        }
        Ok(Answer::Features(graph.concat(&blocks), self.outputs().len()))
    }
}
