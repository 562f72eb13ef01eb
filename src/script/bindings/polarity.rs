//! Classifiers of single headlines.

use std::sync::Arc;

use crate::models::net::Network;
use crate::models::polarity::Classifier;
use crate::script::call::Binder;

pub(super) fn bind(binder: &mut Binder<'_>) {
    binder.topic = "Models";
    binder.engine.register_type_with_name::<Classifier>("classifier of headlines");
    binder.function(
        "svm",
        r#"
        (kernel = "rbf", c = [0.1, 0.5, 2.5], gamma = [0.03, 0.1, 0.3], degree = [2], coef0 = (), folds = 3)
        A support vector machine that classifies `fresh_headlines`. Where an option has several values,
        cross-validation over `folds` parts of the days chooses.
        - `kernel`: `"linear"`, `"rbf"`, `"polynomial"` or `"sigmoid"`
        - `coef0`: by default 1 for the polynomial and 0 for the sigmoid
        - `fit` then takes `terms` (800), `phrase_weight` (2), `min_count` (2), `sample` (5000), `held_out` (0.2),
          `goal` (0.65) and `rounds` (10)
        > prices.fresh_headlines(news.phrases()).target(traded_return().classes([0.0]))
        >     .fit(svm("linear", 0.5), #{ rounds: 1 })"#,
        |call| call.options().map(Classifier::Svm),
    );
    binder.function(
        "naive_bayes",
        "
        (alpha = 1)
        Naive Bayes as a classifier of `fresh_headlines`. `alpha` is added to each term's count in each class.
        > prices.fresh_headlines(news.phrases()).target(traded_return().classes([0.0])).fit(naive_bayes())",
        |call| call.options().map(Classifier::NaiveBayes),
    );
    binder.function(
        "per_headline",
        r#"
        (network, words, epochs = 200, batch = 32, learning_rate = 1e-4, patience = 20, plateau_patience = 10,
        plateau_factor = 0.1, weight_decay = 0, clip = (), steps = (), loss = (), class_weights = "equal")
        A network as a classifier of `fresh_headlines`. Its input `words` holds so many of a headline's first words,
        and the other options are those of `fit`.
        > prices.fresh_headlines(news.segment()).target(traded_return().classes([0.0]))
        >     .fit(per_headline(models::text_cnn(), 30, #{ epochs: 5 }))"#,
        |call| {
            let (output, words) =
                (call.take("a network such as models::text_cnn()")?, call.count("a number of words")?);
            Ok(Classifier::Network { model: Arc::new(Network::new(output, call.options()?)?), words })
        },
    );
}
