//! What a part of a profile took.

use std::ops::AddAssign;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub samples: u64,
    /// The sum of the samples' periods. Shares come from this, as in `perf report`.
    pub weight: u64,
    /// In a comparison, the weight in the older profile.
    pub before: u64,
}

impl Cost {
    pub fn is_zero(self) -> bool {
        self == Self::default()
    }

    /// From 0 to 1.
    pub fn share(self, whole: Self) -> f64 {
        ratio(self.weight, whole.weight)
    }

    pub fn share_before(self, whole: Self) -> f64 {
        ratio(self.before, whole.before)
    }

    /// How much its share has grown since the older profile.
    pub fn change(self, whole: Self) -> f64 {
        self.share(whole) - self.share_before(whole)
    }

    /// How much of a picture it takes. In a comparison that is the mean of both shares, so that what has
    /// gone is as visible as what is new.
    pub fn extent(self, whole: Self) -> f64 {
        let sides = u8::from(whole.weight > 0) + u8::from(whole.before > 0);
        (self.share(whole) + self.share_before(whole)) / f64::from(sides.max(1))
    }

    pub(super) fn without(self, part: Self) -> Self {
        Self {
            samples: self.samples.saturating_sub(part.samples),
            weight: self.weight.saturating_sub(part.weight),
            before: self.before.saturating_sub(part.before),
        }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.weight = self.weight.saturating_add(other.weight);
        self.before = self.before.saturating_add(other.before);
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        let mut sum = Self::default();
        costs.for_each(|cost| sum += cost);
        sum
    }
}

pub fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}
