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
    /// "And" becomes "or", or the other way round.
    SwapLogic,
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
    /// The same conditional branch, to a place this far from its own start. `None` if it cannot reach that.
    pub(super) redirect: fn(&[u8], i64) -> Option<Vec<u8>>,
}

/// The constants that a slip by one in the source may have made of `from`: itself, or an index, a shift or a mask.
pub(super) fn neighbours(from: i64, is_offset: bool, is_mask: bool) -> Vec<i64> {
    let element = [8, 4].into_iter().find(|size| is_offset && from != 0 && from % size == 0);
    let mut found = vec![from.wrapping_sub(1), from.wrapping_add(1)];
    found.extend(element.into_iter().flat_map(|size| [from.wrapping_sub(size), from.wrapping_add(size)]));
    if is_mask && from > 1 && (from as u64 + 1).is_power_of_two() {
        found = vec![from >> 1, from << 1 | 1];
    }
    found
}

impl Mutator {
    /// `first` and `second` are the branches of a condition's two parts, and `first` has these `bytes`.
    pub fn logic_swaps(&self, first: &Instruction, bytes: &[u8], second: &Instruction) -> Mutants {
        let (Flow::Branch { target: own, .. }, Flow::Branch { target, .. }) = (&first.flow, &second.flow)
        else {
            return Vec::new();
        };
        let inverted = (self.variants)(bytes).into_iter().find(|(mutation, _)| *mutation == Mutation::Invert);
        let other_way =
            [(*target, second.end()), (second.end(), *target)].into_iter().find(|(way, _)| way == own);
        let swapped = inverted
            .zip(other_way)
            .and_then(|((_, code), (_, to))| (self.redirect)(&code, to.wrapping_sub(first.address) as i64));
        Vec::from_iter(swapped.map(|code| (Mutation::SwapLogic, code)))
    }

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
