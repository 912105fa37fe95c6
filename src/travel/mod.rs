//! Takes the person to an earlier moment of their program, in a contained run, and back to their own stop.

mod backwards;
mod journey;
mod traveller;

pub use traveller::Traveller;
