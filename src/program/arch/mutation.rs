//! Small changes to one instruction, of the kinds that a slip in one line of source makes or undoes.

use super::instruction::{Flow, Instruction, Operand, Operation, Register, Write};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mutation {
    /// A test gives the other answer.
    Invert,
    /// A comparison decides the other way where its operands are equal.
    MoveBoundary,
    /// A branch always goes the same way.
    Force,
    Constant {
        from: i64,
        to: i64,
    },
    /// An addition becomes a subtraction, or the other way round.
    SwapSign,
    SkipStore,
    /// Where there is room, its result is zero.
    SkipCall,
    SkipJump,
}

/// Each with code of the same length.
pub type Mutants = Vec<(Mutation, Vec<u8>)>;

/// What it takes to change a CPU's code in place.
pub struct Mutator {
    /// An instruction that raises SIGILL, and is no longer than any other.
    pub trap: &'static [u8],
    pub(super) nop: &'static [u8],
    /// It sets the register for results to zero.
    pub(super) zero_result: &'static [u8],
    /// The changes that depend on the encoding: to conditions, constants and signs.
    pub(super) variants: fn(&[u8]) -> Mutants,
}

impl Mutator {
    /// `start`, and then instructions that do nothing, up to `length` bytes.
    fn padded(&self, start: &[u8], length: usize) -> Vec<u8> {
        start.iter().chain(self.nop.iter().cycle()).copied().take(length).collect()
    }

    /// `frame` are the stack pointer and the frame pointer.
    pub(super) fn mutations(&self, instruction: &Instruction, bytes: &[u8], frame: [Register; 2]) -> Mutants {
        let is_frame = |operand: &Operand| {
            operand
                .register()
                .or(operand.memory().and_then(|it| it.base))
                .is_some_and(|it| frame.contains(&it))
        };
        let makes_address = |it: &Write| {
            it.operation == Operation::AddressOf && it.inputs.iter().any(is_frame)
                || it.to.register().is_some() && it.inputs.iter().any(|it| it.register() == Some(frame[0]))
        };
        let skipped = match instruction.flow {
            Flow::Call(_) => return vec![(Mutation::SkipCall, self.padded(self.zero_result, bytes.len()))],
            Flow::Return | Flow::Trap => return Vec::new(),
            _ if instruction.write_to(frame[0]).is_some() || instruction.writes.iter().any(makes_address) => {
                return Vec::new();
            }
            Flow::Jump(Operand::Constant(_)) => Some(Mutation::SkipJump),
            Flow::Branch { .. } => Some(Mutation::Force),
            _ => instruction.stores().next().map(|_| Mutation::SkipStore),
        };
        let skipped = skipped.map(|mutation| (mutation, self.padded(&[], bytes.len())));
        (self.variants)(bytes).into_iter().chain(skipped).collect()
    }
}
