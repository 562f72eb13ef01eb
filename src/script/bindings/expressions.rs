//! Column expressions and their operators.

use std::any::TypeId;
use std::sync::Arc;

use rhai::Dynamic;

use crate::error::{Error, Result};
use crate::script::call::{Binder, Call, Held};
use crate::script::reference::Form;
use crate::table::expr::{Comparison, Expr, Function as F, Statistic};

impl Held for Expr {
    const NAME: &'static str = "expression";
}

const OPERATORS: [(&str, F); 13] = [
    ("+", F::Add),
    ("-", F::Subtract),
    ("*", F::Multiply),
    ("/", F::Divide),
    ("**", F::Power),
    ("&", F::And),
    ("|", F::Or),
    ("==", F::Compare(Comparison::Equal)),
    ("!=", F::Compare(Comparison::NotEqual)),
    ("<", F::Compare(Comparison::Less)),
    ("<=", F::Compare(Comparison::LessOrEqual)),
    (">", F::Compare(Comparison::Greater)),
    (">=", F::Compare(Comparison::GreaterOrEqual)),
];

/// Each with what it gives, and an operand for its example.
const UNARY: [(&str, F, &str, &str); 8] = [
    ("abs", F::Abs, "The value without its sign.", r#"col("close").diff()"#),
    ("ln", F::Ln, "The natural logarithm; missing unless the value is above 0.", r#"col("close")"#),
    ("exp", F::Exp, "e to the power of the value.", r#"col("close").change()"#),
    ("sqrt", F::Sqrt, "The square root; missing for a negative value.", r#"col("volume")"#),
    ("sign", F::Sign, "-1, 0 or 1.", r#"col("close").diff()"#),
    ("is_missing", F::IsMissing, "Whether there is no value.", r#"col("close").lag()"#),
    ("fill_forward", F::FillForward, "The symbol's last value that was not missing.", r#"col("open")"#),
    (
        "rank",
        F::Rank,
        "The rank among the day's rows, as a share up to 1. With members, among that day's members.",
        r#"col("volume")"#,
    ),
];

pub(super) fn bind(binder: &mut Binder<'_>) {
    binder.topic = "Expressions";
    binder.function(
        "col",
        r#"
        (name)
        A column.
        > prices.add("x", col("close"))"#,
        |call| Ok(Expr::column(&call.text("a column's name")?)),
    );
    binder.function(
        "lit",
        r#"
        (value)
        A constant. Beside another expression, a plain number or text will do.
        > prices.add("x", lit(2).sqrt())"#,
        operand,
    );
    binder.function(
        "count",
        r#"
        The number of rows, in `group`.
        > news.group("symbol", #{ headlines: count() })"#,
        |_| Expr::call(F::Aggregate(Statistic::Sum), [Expr::literal(1.0)]),
    );
    binder.function(
        "when",
        r#"
        (condition, then, otherwise)
        One value where the condition is true, and the other where it is false.
        > prices.add("x", when(col("close") > col("open"), 1, -1))"#,
        |call| Expr::call(F::When, [operand(call)?, operand(call)?, operand(call)?]),
    );

    binder.describe(
        "operators",
        Form::Property(Expr::NAME),
        r#"
        `+ - * / **`, `== != < <= > >=`, `&`, `|` and `!` work on expressions, and beside plain numbers and text. Rhai
        cannot overload `&&` and `||`. A result that is not finite is missing.
        > prices.filter(col("close") / col("open") - 1 > 0.01 & !(col("volume") == 0))"#,
    );
    // Rhai finds unlike types silently unequal, so an expression has to meet every other type.
    let (expr, any) = (TypeId::of::<Expr>(), TypeId::of::<Dynamic>());
    for (operator, function) in OPERATORS {
        let apply = Arc::new(move |call: &mut Call<'_>| Expr::call(function.clone(), [operand(call)?, operand(call)?]));
        [[expr, any], [any, expr]].iter().for_each(|types| binder.overload(operator, types, apply.clone()));
    }
    binder.overload(
        "-",
        &[expr],
        Arc::new(|call: &mut Call<'_>| Expr::call(F::Subtract, [Expr::literal(0.0), operand(call)?])),
    );
    binder.hook("!", |x: Expr, _| Expr::call(F::Not, [x]));
    for (name, function, text, x) in UNARY {
        binder.method(name, &format!("{text}\n> prices.add(\"x\", {x}.{name}())"), move |x: Expr, _| {
            Expr::call(function.clone(), [x])
        });
    }

    binder.method(
        "fill_missing",
        r#"
        (value)
        `value` where this is missing.
        > prices.add("x", col("adj_close").change().fill_missing(0))"#,
        |x: Expr, call| Expr::call(F::FillMissing, [x, operand(call)?]),
    );
    binder.method(
        "clip",
        r#"
        (low, high)
        The value, held between two bounds.
        > prices.add("x", col("adj_close").change().clip(-0.1, 0.1))"#,
        |x: Expr, call| Expr::call(F::Least, [Expr::call(F::Greatest, [x, operand(call)?])?, operand(call)?]),
    );
    binder.method(
        "contains",
        r#"
        (text)
        Whether a text holds this one.
        > news.add("x", col("text").contains("profit"))"#,
        |x: Expr, call| Expr::call(F::Contains(call.text("the text to look for")?), [x]),
    );
    binder.method(
        "is_in",
        r#"
        (values)
        Whether the value is in an array.
        > news.filter(col("label").is_in(["positive", "negative"]))"#,
        |x: Expr, call| Expr::call(F::IsIn(call.values("an array of values")?), [x]),
    );

    binder.method(
        "lag",
        r#"
        (rows = 1)
        The symbol's value so many rows earlier. A negative number is an error.
        > prices.add("x", col("volume").lag(5))"#,
        |x: Expr, call| lag(&x, call),
    );
    binder.method(
        "diff",
        r#"
        (rows = 1)
        The value less its `lag`.
        > prices.add("x", col("volume").diff())"#,
        |x: Expr, call| Expr::call(F::Subtract, [x.clone(), lag(&x, call)?]),
    );
    binder.method(
        "change",
        r#"
        (rows = 1)
        The value over its `lag`, less 1: a return.
        > prices.add("x", col("adj_close").change(20))"#,
        |x: Expr, call| {
            Expr::call(F::Subtract, [Expr::call(F::Divide, [x.clone(), lag(&x, call)?])?, Expr::literal(1.0)])
        },
    );
    binder.method(
        "ema",
        r#"
        (span)
        The symbol's exponential moving average, whose newest row weighs 2 / (`span` + 1).
        > prices.add("x", col("volume").ema(10))"#,
        |x: Expr, call| Expr::call(F::Ema(call.count("a span in rows")?), [x]),
    );
    binder.method(
        "zscore",
        r#"
        The value less the day's mean, over the day's standard deviation.
        > prices.add("x", col("adj_close").change().zscore())"#,
        |x: Expr, _| {
            let [mean, deviation] =
                [Statistic::Mean, Statistic::Std].map(|statistic| Expr::call(F::Daily(statistic), [x.clone()]));
            Expr::call(F::Divide, [Expr::call(F::Subtract, [x, mean?])?, deviation?])
        },
    );
    for statistic in Statistic::ALL {
        let name = statistic.name();
        let what = match statistic {
            Statistic::Std => "sample standard deviation",
            Statistic::Min => "smallest",
            Statistic::Max => "largest",
            Statistic::Sum | Statistic::Mean => name,
        };
        let doc = format!(
            r#"In `group`, the {what} of the group's values.
            > prices.group("symbol", #{{ x: col("volume").{name}() }})"#
        );
        binder.method(name, &doc, move |x: Expr, _| Expr::call(F::Aggregate(statistic), [x]));
        let doc = format!(
            r#"The {what} of the day's values. With members, of those of that day's members.
            > prices.add("x", col("volume").daily_{name}())"#
        );
        binder.method(&format!("daily_{name}"), &doc, move |x: Expr, _| Expr::call(F::Daily(statistic), [x]));
        let doc = format!(
            r#"(rows)
            The {what} of the symbol's last so many values, this one included; missing if any of them is.
            > prices.add("x", col("volume").rolling_{name}(20))"#
        );
        binder.method(&format!("rolling_{name}"), &doc, move |x: Expr, call| {
            Expr::call(F::Rolling(statistic, call.count("a number of rows")?), [x])
        });
    }
}

/// The next argument as an expression; a plain value is a constant.
pub(super) fn operand(call: &mut Call<'_>) -> Result<Expr> {
    call.optional().map_or_else(|| call.value("an expression, a number or text").map(Expr::literal), Ok)
}

fn lag(x: &Expr, call: &mut Call<'_>) -> Result<Expr> {
    let rows = if call.is_done() { 1 } else { call.take::<i64>("a number of rows")? };
    let rows = usize::try_from(rows).map_err(|_| {
        Error::script(format!("{}({rows}) would look forward", call.name())).hint("only targets see the future")
    })?;
    Expr::call(F::Lag(rows), [x.clone()])
}
