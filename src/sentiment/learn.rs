//! Active learning: a student scores each period, then learns the headlines that it was least sure of.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

use super::classes::{Answers, Names, most_probable};
use super::student::{Recipe, Student};
use super::{Every, Question, Stage};
use crate::error::Result;
use crate::market::market_of;
use crate::models::encoder::FineTuning;
use crate::models::hub::Pretrained;
use crate::random::Random;
use crate::registry::Named;
use crate::table::{Context, Grid, Note, Operation, Value, column};
use crate::text::{TEXT, require_text};

/// Scores each period's texts with a student trained before the period began. The first labelled period is learned
/// whole and stays unscored.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Learn {
    /// The column of labels; rows may lack one.
    pub labels: String,
    /// What the labels answer.
    #[serde(default)]
    pub of: Question,
    /// How often to retrain.
    #[serde(default)]
    pub every: Every,
    /// Which of a period's labelled texts to learn.
    #[serde(default)]
    pub select: Selection,
    /// The encoder to fine-tune; by default the light student.
    pub student: Option<Pretrained>,
    /// How to fine-tune it.
    #[serde(default)]
    pub tuning: FineTuning,
    /// The seed of random selection and of fine-tuning.
    #[serde(default)]
    pub seed: u64,
    /// What the labels mean, where their names do not say.
    #[serde(default)]
    pub names: Names,
}

/// Which of a period's labelled texts a student learns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Selection {
    /// Those whose entropy is above the period's mean.
    #[default]
    Entropy,
    /// As many as that, at random.
    Random,
    /// All of them.
    All,
}

impl Named for Learn {
    const NAME: &'static str = "learn";
    const DOC: &'static str = r#"
        # Text
        (labels, of = "polarity", every = "month", select = "entropy", student = (), tuning = #{}, seed = 0,
        names = #{})
        Scores each period's texts with a student that has learned from the column `labels` in earlier periods. The
        first labelled period stays unscored.
        - `of`: `"polarity"` or `"aspect"`
        - `every`: `"month"`, `"week"` or `"day"`
        - `select`: which texts it learns: by `"entropy"`, as many at `"random"`, or `"all"`
        - `student`: a `pretrained` encoder to fine-tune, in place of the light student
        - `tuning`: its `epochs` (3), `batch` (32), `learning_rate` (5e-5), and how many top `layers` learn (all)
        - `names`: what the labels mean, where their names do not say
        > news.learn("label", #{ select: "all" })"#;
}

/// A distinct labelled text of a period: its position, and its class.
type Labelled = (usize, u32);

impl Selection {
    fn choose(self, labelled: &[Labelled], scores: &[&[f32]], mut random: Random) -> Vec<Labelled> {
        let bits =
            |row: &&[f32]| -row.iter().map(|&p| f64::from(p)).filter(|&p| p > 0.0).map(|p| p * p.log2()).sum::<f64>();
        let entropies: Vec<f64> = scores.iter().map(bits).collect();
        let mean = entropies.iter().sum::<f64>() / entropies.len() as f64;
        // A student that knows one class is equally sure of everything, and would never learn a second.
        let is_uniform = entropies.iter().all(|&entropy| entropy == entropies[0]);
        let uncertain = labelled.iter().copied().filter(|&(at, _)| is_uniform || entropies[at] > mean);
        let mut all = labelled.to_vec();
        match self {
            Self::Entropy => return uncertain.collect(),
            Self::Random => {
                random.shuffle(&mut all);
                all.truncate(uncertain.count());
            }
            Self::All => {}
        }
        all
    }
}

impl Operation for Learn {
    fn schema(&self, inputs: &[&Schema]) -> Result<Schema> {
        require_text(inputs[0], TEXT)?;
        market_of(inputs[0])?;
        column::type_of(inputs[0], &self.labels)?;
        self.tuning.check()?;
        self.of.answered(inputs[0], &self.names)
    }

    fn get_screened_columns(&self) -> Vec<(usize, String)> {
        vec![(0, self.labels.clone())]
    }

    fn compute(&self, inputs: &[RecordBatch], context: &Context<'_>) -> Result<Vec<ArrayRef>> {
        let (table, question, unit) = (&inputs[0], self.of.name(), self.every.name());
        let labels = self.of.read_labels(table, &self.labels, &self.names, context)?;
        let periods = self.every.split(table, TEXT, &market_of(table.schema_ref())?)?;
        let mut student = Student::new(Recipe {
            question: self.of,
            encoder: self.student.as_ref(),
            tuning: &self.tuning,
            seed: self.seed,
        });
        let mut answers = Answers::new(self.of, table.num_rows());
        let mut grid =
            Grid::new([unit, "texts", "labelled", "accuracy", "majority", "share_selected", "training_size"]);
        let progress = context.progress(format!("Learning {question}, {unit}s"));
        let mut seen_of_class = vec![0usize; self.of.classes().len()];
        for (done, period) in periods.iter().enumerate() {
            context.check_cancelled()?;
            let first_label = |rows: &Vec<u32>| rows.iter().find_map(|&row| labels[row as usize]);
            let labelled: Vec<Labelled> =
                period.rows.iter().enumerate().filter_map(|(at, rows)| Some((at, first_label(rows)?))).collect();
            let share = |test: &dyn Fn(&Labelled) -> bool| {
                Value::from(labelled.iter().filter(|one| test(one)).count() as f64 / labelled.len() as f64)
            };
            let start = period.start.map_or("undated".to_owned(), |day| day.to_string());
            let (chosen, accuracy, majority) = match student.score(&period.texts, context)? {
                None => (labelled.clone(), Value::Missing, Value::Missing),
                Some(scores) => {
                    let scores: Vec<&[f32]> = scores.chunks(seen_of_class.len()).collect();
                    period
                        .rows
                        .iter()
                        .zip(&scores)
                        .for_each(|(rows, scores)| rows.iter().for_each(|&row| answers.set(row, scores)));
                    let commonest = crate::eval::Values::most_probable(&seen_of_class) as u32;
                    let chosen = self.select.choose(&labelled, &scores, Random::new(self.seed).fork(&start));
                    (
                        chosen,
                        share(&|&(at, class)| most_probable(scores[at]) == class),
                        share(&|&(_, class)| class == commonest),
                    )
                }
            };
            chosen.iter().for_each(|&(at, class)| student.teach(period.texts[at], class));
            labelled.iter().for_each(|&(_, class)| seen_of_class[class as usize] += 1);
            let selected = chosen.len() as f64 / labelled.len() as f64;
            grid.rows.push(vec![
                start.into(),
                period.texts.len().into(),
                labelled.len().into(),
                accuracy,
                majority,
                selected.into(),
                student.taught().into(),
            ]);
            progress(done as u64 + 1, periods.len() as u64);
        }
        let by = serde_json::json!(self.select);
        context.note(Note::Figures {
            title: format!("Learning {question} by {unit}, selecting: {}", by.as_str().unwrap_or_default()),
            grid,
        });
        context.note(Note::Assumption(format!(
            "The student's {question} labels are assumed to be known by the end of their headline's {unit}; its accuracy is agreement with them."
        )));
        context.count(
            &format!("{} ({question})", Self::NAME),
            "kept unscored: no label was known before their period",
            answers.unscored(),
        );
        Stage::keep(&periods, &answers, &student, context)?;
        Ok(answers.attach_to(table))
    }

    fn costly(&self) -> bool {
        true
    }
}
