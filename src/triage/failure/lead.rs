//! Where the search for a failure's cause begins.

use crate::program::arch::{Memory, Operand};
use crate::program::libc::heap::Damage;
use crate::triage::evidence::Thing;
use crate::triage::probe::Datum;

/// What to follow back to find the cause.
#[derive(Clone, Debug, PartialEq)]
pub enum Lead {
    /// The address of this operand of the faulting instruction.
    Address(Memory),
    /// An operand of the instruction that a frame is at.
    Operand {
        frame: usize,
        operand: Operand,
        is_pointer: bool,
    },
    /// One of the arguments that a frame gave to a library.
    Argument {
        frame: usize,
        which: WrongArgument,
    },
    Variable {
        frame: usize,
        datum: Datum,
    },
    /// Whatever made the program decide to give up.
    Condition,
    /// The byte of output at `address`, which is byte `at` of `word`. The past stands where it is written.
    Printed {
        address: u64,
        word: Vec<u8>,
        at: usize,
    },
    /// The expression that a test's check found wrong, and its value if that is a whole number.
    Checked {
        expression: String,
        value: Option<i64>,
    },
    /// A word that the program's own code has no business writing. Its function itself writes it `own_writes` times.
    Overwritten {
        address: u64,
        what: Thing,
        own_writes: u64,
    },
    Heap(Damage),
    /// The heap's headers are whole, which leaves the links of its free blocks.
    FreeList,
    /// The pointer, where the source tells it.
    FreedTwice(Option<u64>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WrongArgument {
    Pointer(usize),
    Length(usize),
    /// The pointer that cannot be used, near this address if one is known.
    Unusable(Option<u64>),
}
