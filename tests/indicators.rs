//! Indicators against Python's `ta`, and their causality.

use std::collections::BTreeMap;

use ablate::features::indicators::{Bars, ETI, WARM_UP, compute, names};
use ablate::random::Random;
use serde::Deserialize;

/// Open, high, low, close and volume.
type Fields = [Vec<f64>; 5];

fn indicators([open, high, low, close, volume]: &Fields) -> BTreeMap<&'static str, Vec<f64>> {
    names().iter().copied().zip(compute(&Bars { open, high, low, close, volume })).collect()
}

/// Continues `fields` to `rows` rows with a random walk that is suspended now and then.
fn extended(mut fields: Fields, rows: usize, random: &mut Random) -> Fields {
    let mut suspended = random.below(3) == 0;
    while fields[0].len() < rows {
        suspended ^= random.below(30) == 0;
        let open = fields[3].last().copied().unwrap_or(50.0);
        let close = open * (0.02 * random.normal()).exp();
        let traded = [open, open.max(close) * 1.01, open.min(close) * 0.99, close, random.below(9) as f64 * 100.0];
        let bar = if suspended { [open, open, open, open, 0.0] } else { traded };
        fields.iter_mut().zip(bar).for_each(|(field, value)| field.push(value));
    }
    fields
}

fn warm_up(column: &[f64]) -> usize {
    column.iter().take_while(|value| value.is_nan()).count()
}

#[test]
fn every_column_matches_ta_past_its_warm_up_and_carries_where_ta_is_undefined() {
    #[derive(Deserialize)]
    struct Reference {
        bars: Fields,
        columns: BTreeMap<String, Vec<Option<f64>>>,
    }
    let reference: Reference = serde_json::from_str(include_str!("reference/indicators.json")).unwrap();
    let columns = indicators(&reference.bars);
    assert!(columns.keys().eq(reference.columns.keys()) && columns.len() == names().len());
    for (name, column) in columns {
        let mut last = None;
        for (row, got) in column.iter().enumerate().skip(warm_up(&column)) {
            last = reference.columns[name][row].or(last);
            // Only one side of the stop exists at first.
            assert!(last.is_some() || name.starts_with("trend_psar_"), "{name} starts before ta's, in row {row}");
            let expected = last.unwrap_or(reference.bars[3][row]);
            assert!((got - expected).abs() <= 1e-6 * expected.abs().max(1.0), "{name}[{row}]: {got} is not {expected}");
        }
    }
}

#[test]
fn no_value_changes_when_later_rows_change_or_are_cut_off() {
    let mut random = Random::new(0);
    for rows in 0..130 {
        let past = extended(Fields::default(), rows, &mut random);
        let longer = indicators(&extended(past.clone(), rows + 1 + random.below(60), &mut random));
        for (name, column) in indicators(&past) {
            let bits = |values: &[f64]| values.iter().map(|value| value.to_bits()).collect::<Vec<_>>();
            assert_eq!(bits(&column), bits(&longer[name][..rows]), "{name} over {rows} rows");
        }
    }
}

#[test]
fn every_column_is_finite_after_a_warm_up_that_does_not_depend_on_the_data() {
    let mut random = Random::new(1);
    let mut warm_ups = BTreeMap::new();
    for _ in 0..40 {
        for (name, column) in indicators(&extended(Fields::default(), 200, &mut random)) {
            let first = *warm_ups.entry(name).or_insert(warm_up(&column));
            assert!(warm_up(&column) == first && column[first..].iter().all(|value| value.is_finite()), "{name}");
        }
    }
    assert_eq!(warm_ups.values().max(), Some(&WARM_UP));
    assert!(ETI.iter().all(|name| warm_ups.contains_key(name)));
}

#[test]
fn a_stock_that_never_trades_gets_neutral_values() {
    let columns = indicators(&[7.3, 7.3, 7.3, 7.3, 0.0].map(|value| vec![value; 100]));
    let neutral = [("volatility_bbp", 0.5), ("momentum_wr", -50.0), ("volume_vwap", 7.3), ("trend_mass_index", 25.0)];
    for (name, value) in neutral {
        assert_eq!(columns[name][99], value, "{name}");
    }
    // Rounding must not give a scaler anything to magnify.
    for (name, column) in columns {
        assert!(column[WARM_UP..].iter().all(|&value| value == column[WARM_UP]), "{name} is not constant");
    }
}
