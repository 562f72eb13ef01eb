//! The learning rate.

use super::Training;

/// Cuts the rate when the validation loss stalls, as PyTorch's `ReduceLROnPlateau` does at its defaults.
pub struct Plateau {
    rate: f64,
    factor: f64,
    patience: usize,
    best: f64,
    stalled: usize,
}

impl Plateau {
    pub fn new(training: &Training) -> Self {
        let (rate, factor, patience) = (training.learning_rate, training.plateau_factor, training.plateau_patience);
        Self { rate, factor, patience, best: f64::INFINITY, stalled: 0 }
    }

    pub fn rate(&self) -> f64 {
        self.rate
    }

    /// Takes an epoch's validation loss.
    pub fn observe(&mut self, loss: f64) {
        const LEAST_GAIN: f64 = 1e-4;
        const LEAST_CUT: f64 = 1e-8;
        self.stalled += 1;
        if loss < self.best * (1.0 - LEAST_GAIN) {
            (self.best, self.stalled) = (loss, 0);
        } else if self.stalled > self.patience {
            self.stalled = 0;
            if self.rate * (1.0 - self.factor) > LEAST_CUT {
                self.rate *= self.factor;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_is_cut_in_the_epochs_where_pytorch_cuts_it() {
        // ReduceLROnPlateau(Adam(lr=1e-4)) stepped with 1.0, then 0.99995 (under its threshold) for ever.
        let mut plateau = Plateau::new(&Training::default());
        let cuts = (1..=80).filter(|&epoch| {
            let before = plateau.rate();
            plateau.observe(if epoch == 1 { 1.0 } else { 0.99995 });
            plateau.rate() < before
        });
        assert_eq!(cuts.collect::<Vec<_>>(), [12, 23, 34, 45]);
    }
}
