//! Delta debugging: takes ever smaller stretches out of a list, for as long as what is left still does.

pub struct Reduction<T> {
    pub kept: Vec<T>,
    /// How many are taken out at once. With 0 it is over.
    size: usize,
    position: usize,
}

impl<T: Clone> Reduction<T> {
    pub fn new(all: Vec<T>) -> Self {
        Self { size: all.len() / 2, kept: all, position: 0 }
    }

    /// The next lists to try, `most` at most. None is empty, and there are none at the end.
    pub fn candidates(&self, most: usize) -> Vec<Vec<T>> {
        let starts = (self.position..self.kept.len()).step_by(self.size.max(1)).take(most);
        let without = |start: usize| {
            [&self.kept[..start], &self.kept[self.kept.len().min(start + self.size)..]].concat()
        };
        starts.filter(|_| self.size > 0).map(without).collect()
    }

    /// Of the first `tried` candidates, the one with this index was the first that did, if any did.
    pub fn judge(&mut self, tried: usize, first_good: Option<usize>) {
        self.position += first_good.unwrap_or(tried) * self.size;
        if first_good.is_some() {
            self.kept.drain(self.position..self.kept.len().min(self.position + self.size));
        }
        if self.position >= self.kept.len() || self.size >= self.kept.len() {
            (self.size, self.position) = ((self.size / 2).min(self.kept.len() / 2), 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn only_what_is_needed_is_left(needed in prop::collection::btree_set(0..50_usize, 1..6), batch in 1..9_usize) {
            let mut reduction = Reduction::new(Vec::from_iter(0..50));
            while let candidates @ [_, ..] = &reduction.candidates(batch)[..] {
                let first_good = candidates.iter().position(|it| needed.iter().all(|part| it.contains(part)));
                reduction.judge(candidates.len(), first_good);
            }
            prop_assert_eq!(reduction.kept, Vec::from_iter(needed));
        }
    }
}
