//! Requests about values, memory, registers and instructions.

use std::fmt::Write;
use std::ops::Range;

use super::error::Refusal;
use super::record::Value;
use super::request::{Command, Language, request};
use crate::program::code::Line;

/// The value of an expression as gdb prints it. One that was optimised out is a refusal.
pub struct Evaluate(pub String);

request!(
    Evaluate => String,
    |it| Command::new("-data-evaluate-expression").text(&it.0).with_expression(),
    |done| match done.fields["value"].str() {
        gone @ "<optimized out>" => return Err(Refusal::new(gone)),
        value => value.into(),
    }
);

/// A C expression, cast to 64 bits. `language` can make it C++.
pub struct EvaluateNumber(pub String);

request!(
    EvaluateNumber => u64,
    // The reply is read in any radix, but the expression may hold numbers.
    |it| Evaluate(format!("(unsigned long long)({})", it.0)).language(Language::C).command(),
    |done| match done.fields["value"].str() {
        gone @ "<optimized out>" => return Err(Refusal::new(gone)),
        value => read_integer(value).ok_or_else(|| Refusal::lacking("number"))?,
    }
);

/// The number that a value starts with, in any radix that gdb prints. A negative one is in two's complement.
pub fn read_integer(value: &str) -> Option<u64> {
    let word = value.split(' ').next()?;
    match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None if word.starts_with('0') => u64::from_str_radix(word, 8).ok(),
        None => word.parse::<i128>().ok().map(|number| number as u64),
    }
}

/// gdb refuses only when none of the bytes can be read.
pub struct ReadMemory {
    pub address: u64,
    pub length: u64,
}

/// The parts of a range that could be read, each with its address, in rising order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory(pub Vec<(u64, Vec<u8>)>);

impl Memory {
    /// It is empty for the answer to any other kind of request.
    pub fn read(done: &super::Done) -> Self {
        Self(done.fields["memory"].items().iter().filter_map(read_block).collect())
    }

    /// The bytes from `address` up to the first that could not be read.
    pub fn starting_at(self, address: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (start, block) in self.0 {
            if start == address.wrapping_add(bytes.len() as u64) {
                bytes.extend(block);
            }
        }
        bytes
    }
}

request!(
    ReadMemory => Memory,
    |it| Command::new("-data-read-memory-bytes").hex(it.address).word(it.length),
    |done| Memory::read(&done)
);

/// The bytes from the address that an expression gives.
pub struct ReadMemoryAt {
    pub expression: String,
    pub length: u64,
}

request!(
    ReadMemoryAt => Memory,
    |it| Command::new("-data-read-memory-bytes").word("--").text(&it.expression).word(it.length).with_expression(),
    |done| Memory::read(&done)
);

fn read_block(block: &Value) -> Option<(u64, Vec<u8>)> {
    let digit = |digit: u8| char::from(digit).to_digit(16).unwrap_or(0) as u8;
    let pairs = block["contents"].str().as_bytes().as_chunks().0;
    Some((
        block["begin"].address()?,
        pairs.iter().map(|&[high, low]| digit(high) << 4 | digit(low)).collect(),
    ))
}

/// The address that a pointer, an array or a number stands for. The byte there has to be readable.
pub struct AddressIn(pub String);

request!(
    AddressIn => u64,
    |it| Command::new("-data-read-memory-bytes").word("--").text(&it.0).word(1).with_expression(),
    |done| done.fields["memory"].items().iter().find_map(read_block).ok_or_else(|| Refusal::lacking("address"))?.0
);

pub struct WriteMemory<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
}

request!(WriteMemory<'_>, |it| {
    let mut digits = String::new();
    it.bytes.iter().for_each(|byte| _ = write!(digits, "{byte:02x}"));
    Command::new("-data-write-memory-bytes").hex(it.address).word(digits)
});

/// The index of a name is the number of its register. A number that the CPU does not use has an empty name.
pub struct RegisterNames;

request!(RegisterNames => Vec<String>, |_| Command::new("-data-list-register-names"), |done| {
    done.fields["register-names"].items().iter().map(|name| name.str().into()).collect()
});

/// The registers with these numbers, or with none given, all.
pub enum RegisterValues {
    Hex(Vec<usize>),
    /// Each as its type prints: flags by name, and addresses with their symbol.
    Natural(Vec<usize>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RegisterValue {
    pub number: usize,
    pub text: String,
}

impl RegisterValue {
    /// `None` for a vector, and for a register that an outer frame did not save.
    pub fn bits(&self) -> Option<u64> {
        read_integer(&self.text)
    }
}

request!(
    RegisterValues => Vec<RegisterValue>,
    |it| {
        let command = Command::new("-data-list-register-values");
        match it {
            Self::Hex(numbers) => numbers.iter().fold(command.word("x"), Command::word),
            Self::Natural(numbers) => numbers.iter().fold(command.word("N").with_values(), Command::word),
        }
    },
    |done| {
        let read = |it: &Value| Some(RegisterValue { number: it["number"].number()?, text: it["value"].owned()? });
        done.fields["register-values"].items().iter().filter_map(read).collect()
    }
);

/// The instructions that start at these addresses.
pub struct Disassemble(pub Range<u64>);

/// The unbroken part of a function that holds this address, with the bytes.
pub struct DisassembleFunction(pub u64);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instruction {
    pub address: u64,
    pub bytes: Vec<u8>,
    pub text: String,
    /// Its function, and how many bytes into that it is.
    pub function: Option<(String, u64)>,
    pub line: Option<Line>,
    /// It is the first instruction of its line.
    pub starts_line: bool,
}

request!(
    Disassemble => Vec<Instruction>,
    |Self(range)| {
        let command = Command::new("-data-disassemble").word("-s").hex(range.start).word("-e").hex(range.end);
        command.word("-- 4").with_values()
    },
    |done| done.fields["asm_insns"].items().iter().flat_map(read_line_of_code).collect()
);

request!(
    DisassembleFunction => Vec<Instruction>,
    |it| Command::new("-data-disassemble").word("-a").hex(it.0).word("-- 5"),
    |done| done.fields["asm_insns"].items().iter().flat_map(read_line_of_code).collect()
);

fn read_line_of_code(line: &Value) -> impl Iterator<Item = Instruction> {
    // Without line numbers, the instructions are not grouped.
    let is_bare = line["address"].is_present();
    let instructions = if is_bare { std::slice::from_ref(line) } else { line["line_asm_insn"].items() };
    let place = line["fullname"].text().zip(line["line"].number());
    let line = place.map(|(file, number)| Line { file: file.into(), number });
    instructions.iter().enumerate().filter_map(move |(index, it)| {
        Some(Instruction {
            address: it["address"].address()?,
            bytes: it["opcodes"]
                .str()
                .split(' ')
                .filter_map(|byte| u8::from_str_radix(byte, 16).ok())
                .collect(),
            text: it["inst"].str().into(),
            function: it["func-name"].owned().zip(it["offset"].number()),
            line: line.clone(),
            starts_line: index == 0,
        })
    })
}
