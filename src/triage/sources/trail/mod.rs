//! Follows a bad value back through the machine code: through registers, arithmetic, calls, returns and memory.
//! Each move is worked out from the code where it can be, and checked against the value. Where that fails, the program
//! is taken back to the instruction in question.

mod calls;
mod follow;
mod memory;
mod operands;
mod registers;
mod starts;
mod text;
mod tracer;

pub use follow::{ValueTrail, follow, follow_lead};
pub use memory::{MAX_ALLOCATOR_WRITES, allocation, last_write};
pub use starts::guard;
pub use tracer::{Next, Tracer, owner};
