//! Reads x86-64 instructions in gdb's AT&T syntax, to tell where a register's value came from. The answers
//! are gdb expressions, to be evaluated in the frame that the instructions belong to.

use super::first_hex;

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub address: u64,
    pub mnemonic: String,
    /// The destination comes last.
    pub operands: Vec<String>,
    /// The address that gdb worked out for an operand relative to `%rip`.
    resolved: Option<u64>,
    /// The `<symbol>` that gdb names.
    pub symbol: Option<String>,
}

const PREFIXES: [&str; 9] = ["rep", "repz", "repnz", "lock", "notrack", "bnd", "data16", "cs", "addr32"];
const CALLEE_SAVED: [&str; 7] = ["rbx", "rbp", "rsp", "r12", "r13", "r14", "r15"];
pub const ARGUMENT_REGISTERS: [&str; 6] = ["rdi", "rsi", "rdx", "rcx", "r8", "r9"];

/// `displacement(base,index,scale)`.
#[derive(Debug, PartialEq)]
pub struct Memory {
    displacement: String,
    pub base: Option<String>,
    index: Option<(String, String)>,
}

impl Instruction {
    pub fn parse(address: u64, text: &str) -> Self {
        let (code, comment) = text.split_once('#').unwrap_or((text, ""));
        let symbol =
            text.split_once('<').and_then(|(_, rest)| rest.rsplit_once('>')).map(|(name, _)| name.into());
        let code = code.split('<').next().unwrap_or(code);
        let mut words = code.split_whitespace().skip_while(|word| PREFIXES.contains(word));
        let mnemonic = words.next().unwrap_or_default().into();
        let mut depth = 0;
        let is_separator = |c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        };
        let operands = words.next().map(|all| all.split(is_separator).map(str::to_owned).collect());
        Self {
            address,
            mnemonic,
            operands: operands.unwrap_or_default(),
            resolved: first_hex(comment),
            symbol,
        }
    }

    pub fn is(&self, stem: &str) -> bool {
        self.mnemonic.starts_with(stem)
    }

    fn only_reads(&self) -> bool {
        ["cmp", "test", "push", "call", "j", "nop", "div", "idiv", "ucomi", "comi", "bt"]
            .iter()
            .any(|stem| self.is(stem))
    }

    /// Whether it stores to memory through its last operand.
    pub fn stores(&self) -> bool {
        !self.only_reads()
            && self.operands.last().is_some_and(|last| last.contains('(') || last.starts_with("0x"))
    }

    /// Of a direct call or jump.
    pub fn destination(&self) -> Option<u64> {
        super::hex(self.operands.first()?.strip_prefix("0x")?)
    }

    /// What it is about to load, when the program is stopped at it.
    pub fn loads(&self) -> Option<Provenance> {
        let [from, to] = &self.operands[..] else { return None };
        let address = self.memory_in(from).filter(|_| self.is("mov"))?.address()?;
        Some(Provenance::Loaded { address, size: load_size(&self.mnemonic, to), added: 0 })
    }

    pub fn writes(&self, name: &str) -> bool {
        let implicit = match () {
            () if self.is("call") => !CALLEE_SAVED.contains(&name),
            () if self.is("div") || self.is("idiv") || self.is("mul") => ["rax", "rdx"].contains(&name),
            () if self.is("cltd") || self.is("cqto") => name == "rdx",
            () => name == "rsp" && (self.is("push") || self.is("pop")),
        };
        implicit
            || (!self.only_reads()
                && self.operands.last().and_then(|last| register(last)).as_deref() == Some(name))
    }

    pub fn memory(&self) -> Option<Memory> {
        self.operands.iter().rev().find_map(|operand| self.memory_in(operand))
    }

    fn memory_in(&self, operand: &str) -> Option<Memory> {
        let operand = operand.trim_start_matches('*').trim_start_matches("%es:").trim_start_matches("%ds:");
        let absolute = |displacement: String| Some(Memory { displacement, base: None, index: None });
        let Some((displacement, inside)) = operand.split_once('(') else {
            return absolute(operand.into())
                .filter(|_| operand.starts_with("0x") && !self.is("call") && !self.is("j"));
        };
        let mut parts = inside.trim_end_matches(')').split(',');
        let base = parts.next()?;
        if base == "%rip" {
            return absolute(format!("{:#x}", self.resolved?));
        }
        let index = parts.next().and_then(register).map(|index| (index, parts.next().unwrap_or("1").into()));
        let displacement = if displacement.is_empty() { "0" } else { displacement };
        (!displacement.contains('%')).then(|| Memory {
            displacement: displacement.into(),
            base: register(base),
            index,
        })
    }
}

impl Memory {
    pub fn address(&self) -> Option<String> {
        self.address_with(|name| Some(current(name)))
    }

    fn address_with(&self, value: impl Fn(&str) -> Option<String>) -> Option<String> {
        let mut sum = format!("(long){}", self.displacement);
        if let Some(base) = &self.base {
            sum += &format!("+{}", value(base)?);
        }
        if let Some((index, scale)) = &self.index {
            sum += &format!("+{}*{scale}", value(index)?);
        }
        Some(format!("({sum})"))
    }
}

fn current(name: &str) -> String {
    format!("(long)${name}")
}

/// The full general register that an operand such as `%eax` or `*%r8` is part of.
pub fn register(operand: &str) -> Option<String> {
    let name = operand.trim_start_matches('*').strip_prefix('%')?;
    if name.starts_with('r') && name[1..].starts_with(|c: char| c.is_ascii_digit()) {
        return Some(name.trim_end_matches(['d', 'w', 'b']).into());
    }
    let names = |stem: &&str| {
        let low = if stem.ends_with('x') { format!("{}l", &stem[..1]) } else { format!("{stem}l") };
        name.trim_start_matches(['r', 'e']) == *stem || name == low
    };
    ["ax", "bx", "cx", "dx", "si", "di", "bp", "sp"].into_iter().find(names).map(|stem| format!("r{stem}"))
}

/// Where the value in a register came from.
#[derive(Debug, PartialEq)]
pub enum Provenance {
    /// `added` is a constant that was added to it since.
    Loaded { address: String, size: u64, added: u64 },
    /// The addresses of the function, if it was called directly, and of the call.
    Returned { function: Option<u64>, call: u64 },
    /// No instruction in sight wrote this register.
    Inherited { register: String },
}

/// `code` ends just before the frame's pc. It is read as a straight line, so the caller checks the answer
/// against the value.
pub fn provenance(code: &[Instruction], name: &str) -> Option<Provenance> {
    trace(code, code.len(), name)
}

/// Like `provenance`, for an argument of the call with which `code` ends.
pub fn argument(code: &[Instruction], name: &str) -> Option<Provenance> {
    trace(code, code.len().checked_sub(1).filter(|&last| code[last].is("call"))?, name)
}

fn last_write(code: &[Instruction], before: usize, name: &str) -> Option<usize> {
    (0..before).rev().find(|&at| code[at].writes(name))
}

fn trace(code: &[Instruction], before: usize, name: &str) -> Option<Provenance> {
    let Some(at) = last_write(code, before, name) else {
        return Some(Provenance::Inherited { register: name.into() });
    };
    let instruction = &code[at];
    if instruction.is("call") {
        return (name == "rax").then(|| Provenance::Returned {
            function: instruction.destination(),
            call: instruction.address,
        });
    }
    let [from, to] = &instruction.operands[..] else { return None };
    if let (Some(constant), true) = (from.strip_prefix('$').and_then(first_hex), instruction.is("add")) {
        let Provenance::Loaded { address, size, added } = trace(code, at, name)? else { return None };
        return Some(Provenance::Loaded { address, size, added: added.wrapping_add(constant) });
    }
    if !instruction.is("mov") {
        return None;
    }
    if let Some(source) = register(from) {
        return trace(code, at, &source);
    }
    let address = instruction.memory_in(from)?.address_with(|name| value_before(code, at, name))?;
    Some(Provenance::Loaded { address, size: load_size(&instruction.mnemonic, to), added: 0 })
}

fn load_size(mnemonic: &str, to: &str) -> u64 {
    match mnemonic
        .strip_prefix("movz")
        .or_else(|| mnemonic.strip_prefix("movs"))
        .and_then(|rest| rest.chars().next())
    {
        Some('b') => 1,
        Some('w') => 2,
        Some('l') => 4,
        _ if to.starts_with("%e") || to.ends_with('d') => 4,
        _ => 8,
    }
}

/// What a register held before `code[at]` ran, worked out again if it has been overwritten since.
fn value_before(code: &[Instruction], at: usize, name: &str) -> Option<String> {
    if !code[at..].iter().any(|later| later.writes(name)) {
        return Some(current(name));
    }
    let at = last_write(code, at, name)?;
    let instruction = &code[at];
    let [from, to] = &instruction.operands[..] else { return None };
    let address = || instruction.memory_in(from)?.address_with(|name| value_before(code, at, name));
    let source = || match (from.strip_prefix('$'), register(from)) {
        (Some(constant), _) => Some(format!("(long){constant}")),
        (_, Some(source)) => value_before(code, at, &source),
        _ if load_size(&instruction.mnemonic, to) == 4 => Some(format!("*(int*){}", address()?)),
        _ => Some(format!("*(long*){}", address()?)),
    };
    let value = match &*instruction.mnemonic {
        "lea" => address(),
        "mov" | "movslq" => source(),
        "add" => Some(format!("({}+{})", value_before(code, at, name)?, source()?)),
        "shl" => Some(format!("({}<<{})", value_before(code, at, name)?, source()?)),
        _ => None,
    };
    // A chain that uses each result twice would double in length at every step.
    value.filter(|value| value.len() < 600)
}

/// How far a function's prologue moves the stack pointer down from its return address.
pub fn frame_size(code: &[Instruction]) -> u64 {
    let prologue = code.iter().take_while(|it| !it.is("call") && !it.is("j"));
    let growth = |instruction: &Instruction| match &instruction.operands[..] {
        _ if instruction.is("push") => 8,
        [amount, to] if to == "%rsp" && instruction.is("sub") => first_hex(amount).unwrap_or(0),
        [amount, to] if to == "%rsp" && instruction.is("add") => {
            first_hex(amount).unwrap_or(0).wrapping_neg()
        }
        _ => 0,
    };
    prologue.map(growth).fold(0, u64::wrapping_add)
}

/// The address of the stack protector's canary, from a function's first instructions.
pub fn canary_slot(code: &[Instruction]) -> Option<String> {
    let load = code
        .iter()
        .position(|it| it.is("mov") && it.operands.first().is_some_and(|from| from == "%fs:0x28"))?;
    let holder = code[load].operands.last()?;
    code[load + 1..].iter().find(|it| it.stores() && it.operands.first() == Some(holder))?.memory()?.address()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn code(text: &str) -> Vec<Instruction> {
        text.split(';').map(|line| Instruction::parse(0, line)).collect()
    }

    #[test]
    fn operands_are_addresses() {
        let address = |text| code(text)[0].memory().and_then(|memory| memory.address());
        assert_eq!(address("movl $0x1,0x8(%rax,%rdx,4)").unwrap(), "((long)0x8+(long)$rax+(long)$rdx*4)");
        assert_eq!(address("mov 0x2e(%rip),%rax  # 0x4040 <head>").unwrap(), "((long)0x4040)");
        assert_eq!(address("call 0x1030 <strlen@plt>"), None);
        assert!(code("rep stos %rax,%es:(%rdi)")[0].stores() && !code("cmpb $0x0,(%rax)")[0].stores());
    }

    #[test]
    fn a_load_is_found_through_an_overwritten_base() {
        let found = provenance(&code("mov -0x18(%rbp),%rax; mov 0x8(%rax),%rax; mov %rax,%rdi"), "rdi");
        let address = "((long)0x8+*(long*)((long)-0x18+(long)$rbp))".into();
        assert_eq!(found, Some(Provenance::Loaded { address, size: 8, added: 0 }));
    }

    #[test]
    fn calls_and_arithmetic_end_the_search() {
        let returned = Provenance::Returned { function: Some(0x10), call: 0 };
        assert_eq!(
            provenance(&code("call 0x10 <find>; mov %rax,%rbx; call 0x20 <log>"), "rbx"),
            Some(returned)
        );
        assert_eq!(provenance(&code("mov (%rbx),%eax; sub %ecx,%eax"), "rax"), None);
        assert_eq!(
            provenance(&code("mov %rsi,%r8"), "r8"),
            Some(Provenance::Inherited { register: "rsi".into() })
        );
    }

    #[test]
    fn the_canary_is_where_the_prologue_puts_it() {
        let slot = canary_slot(&code("sub $0x28,%rsp; mov %fs:0x28,%rax; mov %rax,0x18(%rsp)"));
        assert_eq!(slot.unwrap(), "((long)0x18+(long)$rsp)");
    }
}
