//! What an instruction does to data and to the flow of control, in terms that hold for every CPU.

/// gdb's name for a whole register, without the dollar.
pub type Register = &'static str;

/// Stands for the condition codes of the CPUs that have them.
pub const FLAGS: Register = "flags";

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub address: u64,
    pub length: u64,
    pub mnemonic: String,
    /// All inputs are read before anything is written.
    pub writes: Vec<Write>,
    pub flow: Flow,
    /// It does the same at any address, so a copy of it can run in its place.
    pub is_movable: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub to: Operand,
    pub operation: Operation,
    pub inputs: Vec<Operand>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    /// The low `size` bytes of the register.
    Register {
        name: Register,
        size: u64,
    },
    Constant(u64),
    Memory(Memory),
}

/// `size` bytes at `base + index * scale + offset`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Memory {
    pub base: Option<Register>,
    pub index: Option<Index>,
    pub offset: i64,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Index {
    pub register: Register,
    /// An index that is narrower than an address is extended by its sign.
    pub size: u64,
    pub scale: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Copy,
    SignExtend,
    /// The address of its one input, which is not read.
    AddressOf,
    Add,
    Subtract,
    Multiply,
    /// A quotient or a remainder. The divisor is the last input.
    Divide,
    ShiftLeft,
    And,
    Compare,
    /// One of its inputs, as a condition chooses.
    Select,
    /// The first input becomes the low eight bytes, and the second the high ones.
    Pair,
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Flow {
    Next,
    Jump(Operand),
    /// Goes to `target` or to the next instruction, depending on `tested`.
    Branch {
        target: u64,
        tested: Vec<Operand>,
    },
    Call(Operand),
    Return,
    Trap,
}

impl Instruction {
    /// One that the disassembler does not know, such as those of a new extension.
    pub fn unknown(address: u64, length: u64) -> Self {
        Self {
            address,
            length,
            mnemonic: String::new(),
            writes: Vec::new(),
            flow: Flow::Next,
            is_movable: false,
        }
    }

    pub fn end(&self) -> u64 {
        self.address + self.length
    }

    pub fn is_call(&self) -> bool {
        matches!(self.flow, Flow::Call(_))
    }

    /// Where a call or a jump goes, or what holds that address.
    pub fn target(&self) -> Option<Operand> {
        match self.flow {
            Flow::Jump(target) | Flow::Call(target) => Some(target),
            Flow::Branch { target, .. } => Some(Operand::Constant(target)),
            _ => None,
        }
    }

    pub fn write_to(&self, register: Register) -> Option<&Write> {
        self.writes.iter().find(|write| write.to.register() == Some(register))
    }

    pub fn stores(&self) -> impl Iterator<Item = (Memory, &Write)> {
        self.writes.iter().filter_map(|write| Some((write.to.memory()?, write)))
    }

    /// The memory that it touches, and whether it writes there. The stores come first.
    pub fn accesses(&self) -> Vec<(Memory, bool)> {
        let reading = self.writes.iter().filter(|write| write.operation != Operation::AddressOf);
        let inputs = reading.flat_map(|write| write.inputs.iter().copied()).chain(self.target());
        let mut accesses: Vec<_> = self.stores().map(|(memory, _)| (memory, true)).collect();
        for memory in inputs.filter_map(Operand::memory) {
            if !accesses.iter().any(|(known, _)| *known == memory) {
                accesses.push((memory, false));
            }
        }
        accesses
    }
}

impl Write {
    pub fn new(to: Operand, operation: Operation, inputs: impl Into<Vec<Operand>>) -> Self {
        Self { to, operation, inputs: inputs.into() }
    }

    pub fn copy(to: Operand, from: Operand) -> Self {
        Self::new(to, Operation::Copy, [from])
    }

    pub fn flags(operation: Operation, inputs: impl Into<Vec<Operand>>) -> Self {
        Self::new(Operand::flags(), operation, inputs)
    }

    pub fn advance(register: Register, size: u64, by: i64) -> Self {
        let register = Operand::Register { name: register, size };
        Self::new(register, Operation::Add, [register, Operand::Constant(by as u64)])
    }

    /// The constant that it adds to its own register.
    pub fn step(&self) -> Option<i64> {
        match (self.operation, &self.inputs[..]) {
            (Operation::Add, [from, Operand::Constant(by)]) if *from == self.to => Some(*by as i64),
            (Operation::Subtract, [from, Operand::Constant(by)]) if *from == self.to => {
                Some((*by as i64).wrapping_neg())
            }
            _ => None,
        }
    }

    /// What it writes, given the values of its inputs. For `AddressOf`, that value is the address.
    pub fn result(&self, values: &[u64]) -> Option<u64> {
        let result = match (self.operation, values) {
            (Operation::Copy | Operation::AddressOf, &[value]) => value,
            (Operation::SignExtend, &[value]) => signed(value, self.inputs[0].size()) as u64,
            (Operation::Add, &[left, right]) => left.wrapping_add(right),
            (Operation::Subtract, &[left, right]) => left.wrapping_sub(right),
            (Operation::Multiply, &[left, right]) => left.wrapping_mul(right),
            (Operation::ShiftLeft, &[left, right]) => left.wrapping_shl(right as u32),
            (Operation::And, &[left, right]) => left & right,
            _ => return None,
        };
        Some(truncate(result, self.to.size()))
    }
}

impl Operand {
    pub fn flags() -> Self {
        Self::Register { name: FLAGS, size: 8 }
    }

    pub fn register(self) -> Option<Register> {
        if let Self::Register { name, .. } = self { Some(name) } else { None }
    }

    pub fn memory(self) -> Option<Memory> {
        if let Self::Memory(memory) = self { Some(memory) } else { None }
    }

    pub fn constant(self) -> Option<u64> {
        if let Self::Constant(value) = self { Some(value) } else { None }
    }

    pub fn size(self) -> u64 {
        match self {
            Self::Register { size, .. } | Self::Memory(Memory { size, .. }) => size,
            Self::Constant(_) => 8,
        }
    }

    /// No more than its low `limit` bytes.
    pub fn narrowed(self, limit: u64) -> Self {
        match self {
            Self::Register { name, size } => Self::Register { name, size: size.min(limit) },
            Self::Memory(memory) => Self::Memory(Memory { size: memory.size.min(limit), ..memory }),
            constant => constant,
        }
    }
}

impl Memory {
    pub fn at(base: Register, offset: i64, size: u64) -> Self {
        Self { base: Some(base), index: None, offset, size }
    }

    /// The address, given the values of the base and of the index.
    pub fn address(&self, base: u64, index: u64) -> u64 {
        let scaled = self.index.map_or(0, |it| signed(index, it.size).wrapping_mul(it.scale));
        base.wrapping_add_signed(scaled).wrapping_add_signed(self.offset)
    }
}

/// The number in up to eight bytes of memory.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

pub fn truncate(bits: u64, size: u64) -> u64 {
    if size >= 8 { bits } else { bits & ((1 << (size * 8)) - 1) }
}

pub fn signed(bits: u64, size: u64) -> i64 {
    let unused = 64 - 8 * size.clamp(1, 8);
    ((bits << unused) as i64) >> unused
}
