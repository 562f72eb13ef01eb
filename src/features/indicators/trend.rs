//! Averages and measures of direction.

use super::shared::{combine, difference, over_windows, rate_of_change, ratio, smooth, stochastic, wilder};
use super::{Bars, Columns, WARM_UP};
use crate::table::rolling::{lag, max, mean, min, sum};

pub(super) fn add(bars: &Bars, columns: &mut Columns) {
    let Bars { high, low, close, .. } = *bars;
    averages(close, columns);
    vortex(bars, columns);
    columns.add("trend_trix", 43, rate_of_change(&smooth(&smooth(&smooth(close, 15), 15), 15), 1));

    let range = smooth(&difference(high, low), 9);
    columns.add_around(25.0, "trend_mass_index", 40, sum(&ratio(&range, &smooth(&range, 9)), 25));
    columns.add("trend_dpo", 19, difference(&lag(close, 11), &mean(close, 20)));
    know_sure_thing(bars, columns);
    ichimoku(bars, columns);

    let cycle = |values: &[f64]| smooth(&stochastic(values, 10, 100.0), 3);
    columns.add_around(50.0, "trend_stc", 71, cycle(&cycle(&difference(&smooth(close, 23), &smooth(close, 50)))));
    directional_movement(bars, columns);
    columns.add("trend_cci", 19, over_windows(&bars.typical_price(), 20, commodity_channel_index));
    aroon(bars, columns);
    parabolic_sar(bars, columns);
}

fn averages(close: &[f64], columns: &mut Columns) {
    let (fast, slow) = (smooth(close, 12), smooth(close, 26));
    let macd = difference(&fast, &slow);
    let signal = smooth(&macd, 9);
    columns.add("trend_macd", 25, macd.clone());
    columns.add("trend_macd_signal", 33, signal.clone());
    columns.add("trend_macd_diff", 33, difference(&macd, &signal));
    columns.add_price("trend_sma_fast", 11, mean(close, 12));
    columns.add_price("trend_sma_slow", 25, mean(close, 26));
    columns.add_price("trend_ema_fast", 11, fast);
    columns.add_price("trend_ema_slow", 25, slow);
    // The weights 1 to 9 add up to 45.
    let weighted = |days: &[f64]| days.iter().zip(1..).map(|(price, weight)| price * f64::from(weight)).sum::<f64>();
    columns.add_price("trend_wma", 8, over_windows(close, 9, |days| weighted(days) / 45.0));
}

fn vortex(bars: &Bars, columns: &mut Columns) {
    let range = sum(&bars.true_range(), 14);
    let reach =
        |to: &[f64], from: &[f64]| ratio(&sum(&bars.each_after_first(|t| (to[t] - from[t - 1]).abs()), 14), &range);
    let (up, down) = (reach(bars.high, bars.low), reach(bars.low, bars.high));
    columns.add_around(1.0, "trend_vortex_ind_pos", 14, up.clone());
    columns.add_around(1.0, "trend_vortex_ind_neg", 14, down.clone());
    columns.add("trend_vortex_ind_diff", 14, difference(&up, &down));
}

fn know_sure_thing(bars: &Bars, columns: &mut Columns) {
    let [a, b, c, d] =
        [(10, 10), (15, 10), (20, 10), (30, 15)].map(|(rows, window)| mean(&rate_of_change(bars.close, rows), window));
    let kst = bars.each(|t| a[t] + 2.0 * b[t] + 3.0 * c[t] + 4.0 * d[t]);
    let signal = mean(&kst, 9);
    columns.add("trend_kst", 44, kst.clone());
    columns.add("trend_kst_sig", 52, signal.clone());
    columns.add("trend_kst_diff", 52, difference(&kst, &signal));
}

fn ichimoku(bars: &Bars, columns: &mut Columns) {
    let [conversion, base, span_b] =
        [9, 26, 52].map(|window| combine(&max(bars.high, window), &min(bars.low, window), f64::midpoint));
    let span_a = combine(&conversion, &base, f64::midpoint);
    columns.add_price("trend_ichimoku_conv", 8, conversion);
    columns.add_price("trend_ichimoku_base", 25, base);
    columns.add_price("trend_ichimoku_a", 25, span_a.clone());
    columns.add_price("trend_ichimoku_b", 51, span_b.clone());
    columns.add_price("trend_visual_ichimoku_a", 51, lag(&span_a, 26));
    columns.add_price("trend_visual_ichimoku_b", WARM_UP, lag(&span_b, 26));
}

fn directional_movement(bars: &Bars, columns: &mut Columns) {
    let rise = bars.each_after_first(|t| bars.high[t] - bars.high[t - 1]);
    let fall = bars.each_after_first(|t| bars.low[t - 1] - bars.low[t]);
    let percent = |part: f64, whole: f64| if whole == 0.0 { 0.0 } else { 100.0 * part / whole };
    let range = wilder(&bars.true_range(), 1, 14);
    let [up, down] = [(&rise, &fall), (&fall, &rise)].map(|(this, other)| {
        let movement = combine(this, other, |this, other| if this > other.max(0.0) { this } else { 0.0 });
        combine(&wilder(&movement, 1, 14), &range, percent)
    });
    let strength = combine(&up, &down, |up, down| percent((up - down).abs(), up + down));
    columns.add("trend_adx", 27, wilder(&strength, 14, 14));
    columns.add("trend_adx_pos", 15, up);
    columns.add("trend_adx_neg", 15, down);
}

/// 0 on a flat window, where `ta` gives 0 or NaN as its rounding falls.
fn commodity_channel_index(prices: &[f64]) -> f64 {
    let (count, last) = (prices.len() as f64, prices[prices.len() - 1]);
    // Measured from the last price, so that a flat window has no rounding error.
    let centre = prices.iter().map(|price| price - last).sum::<f64>() / count;
    let deviation = prices.iter().map(|price| (price - last - centre).abs()).sum::<f64>() / count;
    if deviation == 0.0 { 0.0 } else { -centre / (0.015 * deviation) }
}

fn aroon(bars: &Bars, columns: &mut Columns) {
    // How late the first extreme of 26 days comes, from 0 to 100.
    let lateness = |days: &[f64], beats: fn(&f64, &f64) -> bool| {
        4.0 * (1..days.len()).fold(0, |best, day| if beats(&days[day], &days[best]) { day } else { best }) as f64
    };
    let up = over_windows(bars.high, 26, |days| lateness(days, f64::gt));
    let down = over_windows(bars.low, 26, |days| lateness(days, f64::lt));
    columns.add("trend_aroon_up", 25, up.clone());
    columns.add("trend_aroon_down", 25, down.clone());
    columns.add("trend_aroon_ind", 25, difference(&up, &down));
}

fn parabolic_sar(bars: &Bars, columns: &mut Columns) {
    let (stops, directions) = trailing_stops(bars);
    let during = |direction| bars.each(|t| if directions[t] == direction { stops[t] } else { f64::NAN });
    let start_of =
        |direction| bars.each_after_first(|t| f64::from(directions[t] == direction && directions[t - 1] != direction));
    columns.add_price("trend_psar_up", 2, during(1.0));
    columns.add_price("trend_psar_down", 2, during(-1.0));
    columns.add("trend_psar_up_indicator", 2, start_of(1.0));
    columns.add("trend_psar_down_indicator", 2, start_of(-1.0));
    columns.add_price("trend_psar", 2, stops);
}

/// Wilder's stop and the direction of the trend (1 or -1), both from the third row on.
fn trailing_stops(bars: &Bars) -> (Vec<f64>, Vec<f64>) {
    const STEP: f64 = 0.02;
    const FASTEST: f64 = 0.2;
    let (mut stops, mut directions) = (bars.close.to_vec(), vec![0.0; bars.close.len()]);
    let (mut direction, mut speed) = (1.0, STEP);
    let mut extreme = bars.high.first().copied().unwrap_or(f64::NAN);
    for t in 2..stops.len() {
        let (front, back) = if direction > 0.0 { (bars.high, bars.low) } else { (bars.low, bars.high) };
        let ahead = move |price: f64, other: f64| direction * price > direction * other;
        let stop = stops[t - 1] + speed * (extreme - stops[t - 1]);
        if ahead(stop, back[t]) {
            stops[t] = extreme;
            (direction, speed, extreme) = (-direction, STEP, back[t]);
        } else {
            if ahead(front[t], extreme) {
                (speed, extreme) = (FASTEST.min(speed + STEP), front[t]);
            }
            // `ta` holds the stop back at the older of the two bars that it would enter, not at the farther.
            stops[t] = [back[t - 2], back[t - 1]].into_iter().find(|&price| ahead(stop, price)).unwrap_or(stop);
        }
        directions[t] = direction;
    }
    (stops, directions)
}
