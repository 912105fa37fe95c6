//! Changes one instruction at a time of the code that the failing run executes, and sees what becomes of the failure.
//! `search` makes the runs, `validation` puts each cure to the test, and `scoring` turns it all into evidence.

mod candidate;
mod scoring;
mod search;
mod validation;

pub use search::Mutation;
