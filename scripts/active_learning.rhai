//! How many labels does choosing by entropy save, and what does it cost in accuracy?
import "std/scenarios" as scenarios;

let data = dataset();
for select in ["entropy", "random", "all"] {
    let periods = scenarios::headlines(data, #{ select: select, aspects: false }).figures();
    periods.write(`${select}.csv`);

    let scored = when(col("accuracy").is_missing(), 0, col("labelled"));
    let totals = periods.group([], #{
        accuracy: (col("accuracy") * scored).sum(),
        majority: (col("majority") * scored).sum(),
        scored: scored.sum(),
        learned: col("training_size").max(),
    });
    print(`Selecting ${select}`);
    print(totals.add(#{ accuracy: col("accuracy") / col("scored"), majority: col("majority") / col("scored") }));
}
