//! Indicators that weigh prices by volume.

use super::shared::{combine, ratio, smooth};
use super::{Bars, Columns};
use crate::table::rolling::{mean, sum};

pub(super) fn add(bars: &Bars, columns: &mut Columns) {
    let Bars { high, low, close, volume, .. } = *bars;

    let money_flow = bars.each(|t| {
        let location = ((close[t] - low[t]) - (high[t] - close[t])) / (high[t] - low[t]);
        // A bar with no range has no flow.
        if location.is_finite() { location * volume[t] } else { 0.0 }
    });
    let signed_volume = bars.each(|t| if t > 0 && close[t] < close[t - 1] { -volume[t] } else { volume[t] });
    columns.add("volume_adi", 0, running_total(&money_flow));
    columns.add("volume_obv", 0, running_total(&signed_volume));
    columns.add("volume_cmf", 19, ratio(&sum(&money_flow, 20), &sum(volume, 20)));
    columns.add("volume_fi", 13, smooth(&bars.each_after_first(|t| (close[t] - close[t - 1]) * volume[t]), 13));

    let ease = bars.each_after_first(|t| {
        ((high[t] - high[t - 1]) + (low[t] - low[t - 1])) * (high[t] - low[t]) / (2.0 * volume[t]) * 1e8
    });
    let mean_ease = mean(&ease, 14);
    columns.add("volume_em", 1, ease);
    columns.add("volume_sma_em", 14, mean_ease);
    columns.add(
        "volume_vpt",
        1,
        running_total(&bars.each_after_first(|t| (close[t] / close[t - 1] - 1.0) * volume[t])),
    );

    let typical = bars.typical_price();
    let turnover = combine(&typical, volume, |price, volume| price * volume);
    columns.add_price("volume_vwap", 13, ratio(&sum(&turnover, 14), &sum(volume, 14)));

    let flow_when = |moved: fn(&f64, &f64) -> bool| {
        sum(&bars.each(|t| if t > 0 && moved(&typical[t], &typical[t - 1]) { turnover[t] } else { 0.0 }), 14)
    };
    let flow_index = combine(&flow_when(f64::gt), &flow_when(f64::lt), |up, down| 100.0 * up / (up + down));
    columns.add_around(50.0, "volume_mfi", 13, flow_index);

    let mut index = 1000.0;
    let negative_volume_index = bars.each(|t| {
        if t > 0 && volume[t] < volume[t - 1] {
            index *= close[t] / close[t - 1];
        }
        index
    });
    columns.add("volume_nvi", 0, negative_volume_index);
}

fn running_total(values: &[f64]) -> Vec<f64> {
    let mut total = 0.0;
    let add = |&value: &f64| {
        total += if value.is_finite() { value } else { 0.0 };
        total
    };
    values.iter().map(add).collect()
}
