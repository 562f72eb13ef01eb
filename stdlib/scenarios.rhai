//! The input scenarios of the TEGRU study, and the sentiment that two of them read.

/// The columns of a scenario, for `windows`. ETI and ETS need `indicators()`; CAS and ETS need `sentiment`.
/// > prices.windows(scenarios::inputs("OTI"), 20)
fn inputs(scenario) {
    switch scenario {
        "UNI" => ["close"],
        "OTI" => ["open", "high", "low", "close", "volume"],
        "ETI" => ["close", vif(indicator_names())],
        "CAS" | "placebo" => ["close", "news_*"],
        "ETS" => ["close", vif(indicator_names() + ["news_*"])],
        _ => throw `unknown scenario ${scenario}; the choices are UNI, OTI, ETI, CAS, ETS and placebo`,
    }
}

/// Whether a scenario reads news.
/// > print(scenarios::reads_news("CAS"))
fn reads_news(scenario) {
    scenario in ["CAS", "ETS", "placebo"]
}

/// `days` with the sentiment that a scenario reads. The others get none, so their trials do not depend on the news.
/// > scenarios::table("CAS", prices, scenarios::sentiment(data))
fn table(scenario, days, sentiment) {
    if !reads_news(scenario) { return days; }
    days.join(if scenario == "placebo" { sentiment.placebo() } else { sentiment })
}

/// The daily indicators of a dataset's news: 35 with aspects, else 7.
fn sentiment(data) {
    sentiment(data, #{})
}

/// The same with options for `headlines`.
/// > prices.join(scenarios::sentiment(data, #{ aspects: false }))
fn sentiment(data, options) {
    headlines(data, options).daily_sentiment(data.prices, #{ pooled: param("pooled", false) })
}

/// A dataset's headlines, scored by students that learn period by period.
/// `options` may hold `select` (see `learn`), `per_day` (how many headlines a pretrained teacher labels),
/// `aspects: false`, and `direct: true` to do without a student where the teacher scores every headline.
/// > scenarios::headlines(data, #{ select: "all", aspects: false })
fn headlines(data, options) {
    let known = ["select", "per_day", "aspects", "direct"];
    for name in options.keys() {
        if name !in known { throw `unknown option ${name}; the choices are ${known}`; }
    }
    let student = param("student", "light");
    let learning = #{
        every: param("every", "month", ["month", "week", "day"]),
        select: options.get("select") ?? "entropy",
        student: if student == "light" { () } else { pretrained(student) },
    };
    let columns = ["title", "label", "category"].filter(|name| data.news.has(name));
    let news = data.news.select(columns).clean_text().without("title").deduplicate();
    let scored = labelled(news, options.get("per_day"));
    let is_whole = scored.has("p_positive") && (options.get("per_day") == () || param("labels") != ());
    if !(is_whole && options.get("direct") == true) { scored = scored.learn("polarity", learning); }
    if options.get("aspects") == false { return scored; }

    learning.of = "aspect";
    let aspects = param("aspects");
    if aspects != () {
        scored.classify_like(read(aspects).clean_text(), #{ of: "aspect" }).learn("aspect", learning)
    } else if news.has("category") {
        // A site's sections need not be aspects at all. Finding out needs neither polarities nor an encoder.
        let sorted = news.learn("category", #{ of: "aspect", every: learning.every });
        let has_aspects = sorted.filter(col("aspect").is_missing()).rows() < sorted.rows();
        if has_aspects { scored.learn("category", learning) } else { scored }
    } else {
        scored
    }
}

/// `news` with a teacher's `polarity`: from `labels=FILE`, `teacher=MODEL`, the column `label`, or else FinBERT.
/// > scenarios::labelled(news, ())
fn labelled(news, per_day) {
    let labels = param("labels");
    let teacher = param("teacher");
    let service = param("translate");
    if labels != () && teacher != () { throw "give labels=FILE or teacher=MODEL, not both"; }
    if service != () && (labels != () || teacher == () && news.has("label")) {
        throw "translate=URL serves a pretrained teacher; give teacher=MODEL with it";
    }
    if labels != () { return news.classify_like(read(labels).clean_text()); }
    if teacher == () && news.has("label") { return news.rename("label", "polarity"); }
    let model = if teacher == () { default_teacher() } else { pretrained(teacher) };
    if service == () { return news.classify(model, #{ per_day: per_day }); }
    news.translate(service).classify(model, #{ column: "translation", per_day: per_day })
}

private fn default_teacher() {
    try { return pretrained("ProsusAI/finbert"); } catch (cause) {
        throw `the headlines need labels, and FinBERT cannot be had: ${cause}. Labels come in three ways: `
            + "a `label` column in news.parquet, --set labels=FILE, or --set teacher=MODEL";
    }
}

/// Why a dataset cannot show what news adds to `days` under `split`, or () if it can.
/// > print(scenarios::news_problem(data, prices, holdout(), #{ aspects: false }))
fn news_problem(data, days, split, options) {
    if !data.has("news") { return "the dataset has no news"; }
    if param("labels") == () && param("teacher") == () && !data.news.has("label") {
        try { default_teacher(); } catch (cause) { return `${cause}`; }
    }
    let gap = |daily| days.join(daily).windows("news_*", 1).split(split).news_gap();
    // Where there are no headlines at all, that shows without scoring them.
    let unscored = data.news.select([]).add(#{ polarity: lit("neutral"), polarity_confidence: lit(1) });
    gap.call(unscored.daily_sentiment(data.prices, #{ pooled: param("pooled", false) })) ?? gap.call(sentiment(data, options))
}
