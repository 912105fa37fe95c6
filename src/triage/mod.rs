//! Finds out, with no model, what is wrong with a program and why.
//!
//! `failure` runs it to its symptom. `plan` then gives each of the `sources` its turn to add `evidence` to the `case`.
//! `rank` orders that evidence, and `report` puts it into words.

mod case;
mod evidence;
mod expected;
mod experiments;
mod failure;
pub mod fix;
mod hints;
mod input;
mod job;
mod landmarks;
mod origin;
mod past;
mod plan;
mod probe;
mod program;
mod rank;
mod reduction;
mod report;
mod scene;
mod service;
mod source;
mod sources;
mod trial;

pub use expected::MAX_EXPECTED_BYTES;
pub use hints::{Hints, Method};
pub use input::{Input, Stdin};
pub use job::{DEFAULT_BUDGET, Job};
pub use landmarks::{Arrival, Landmarks};
pub use origin::{check_traceable, output_origin, trace_from, value_origin};
pub use past::{Mark, Past};
pub use scene::Scene;
pub use service::next_crash;
pub use trial::{Ending, Trial};
