use super::*;

/// What each instruction of `code` does, written as an equation.
fn meanings(cpu: &str, is_compact: bool, code: &str) -> Vec<String> {
    let bytes: Vec<u8> = code.split(' ').map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect();
    let operand = |operand: &Operand| match *operand {
        Operand::Register { name, size } => format!("{name}:{size}"),
        Operand::Constant(value) => format!("{}", value as i64),
        Operand::Memory(Memory { base, index, offset, size }) => {
            let index = index.map(|it| format!("+{}*{}", it.register, it.scale)).unwrap_or_default();
            format!("[{}{index}{offset:+}]:{size}", base.unwrap_or_default())
        }
    };
    let list = |operands: &[Operand]| operands.iter().map(operand).collect::<Vec<_>>().join(" ");
    let meaning = |instruction: Instruction| {
        let writes =
            instruction.writes.iter().filter(|it| it.to != Operand::flags() || instruction.writes.len() == 1);
        let mut parts: Vec<_> = writes
            .map(|it| format!("{} = {:?} {}", operand(&it.to), it.operation, list(&it.inputs)))
            .collect();
        parts.extend(match &instruction.flow {
            Flow::Next => None,
            Flow::Jump(target) => Some(format!("jump {}", operand(target))),
            Flow::Call(target) => Some(format!("call {}", operand(target))),
            Flow::Branch { target, tested } => Some(format!("if {} go {target}", list(tested))),
            other => Some(format!("{other:?}")),
        });
        parts.join("; ")
    };
    by_gdb_name(cpu).unwrap().sweep(1000, &bytes, is_compact).into_iter().map(meaning).collect()
}

#[test]
fn x86_64() {
    let code = "48 8b 45 f8 8b 04 8d 10 00 00 00 48 8b 05 08 00 00 00 31 c0 55 f7 f9 85 c0 74 02 ff 50 10 \
                66 0f 6c c1 0f 11 07 48 63 d0 c3";
    let expected = [
        "rax:8 = Copy [rbp-8]:8",
        "rax:4 = Copy [+rcx*4+16]:4",
        "rax:8 = Copy [+1026]:8",
        "rax:4 = Copy 0",
        "[rsp-8]:8 = Copy rbp:8; rsp:8 = Add rsp:8 -8",
        "rax:4 = Divide rax:4 rcx:4; rdx:4 = Divide rax:4 rcx:4",
        "flags:8 = Compare rax:4",
        "if flags:8 go 1029",
        "call [rax+16]:8",
        "v0:16 = Pair v0:16 v1:16",
        "[rdi+0]:16 = Copy v0:16",
        "rdx:8 = SignExtend rax:4",
        "Return",
    ];
    assert_eq!(meanings("i386:x86-64", false, code), expected);
}

#[test]
fn aarch64() {
    let code =
        "fd 7b be a9 e0 0f 40 f9 00 d8 61 b8 1f 04 00 f9 40 00 00 b4 20 00 3f d6 fd 7b c2 a8 c0 03 5f d6";
    let expected = [
        "[sp-32]:8 = Copy x29:8; [sp-24]:8 = Copy x30:8; sp:8 = Add sp:8 -32",
        "x0:8 = Copy [sp+24]:8",
        "x0:4 = Copy [x0+x1*4+0]:4",
        "[x0+8]:8 = Copy 0",
        "if x0:8 go 1024",
        "call x1:8",
        "x29:8 = Copy [sp+0]:8; x30:8 = Copy [sp+8]:8; sp:8 = Add sp:8 32",
        "Return",
    ];
    assert_eq!(meanings("aarch64", false, code), expected);
}

#[test]
fn thumb() {
    let expected = [
        "[sp-8]:4 = Copy r7:4; [sp-4]:4 = Copy lr:4; sp:4 = Add sp:4 -8",
        "r3:4 = Copy [r7+4]:4",
        "r3:4 = Copy [+1016]:4",
        "r3:4 = Add r3:4 1010",
        "flags:8 = Compare r3:4 0",
        "if flags:8 go 1016",
        "r7:4 = Copy [sp+0]:4; sp:4 = Add sp:4 8; Return",
    ];
    assert_eq!(meanings("armv7", true, "80 b5 7b 68 02 4b 7b 44 00 2b 01 d0 80 bd"), expected);
}

#[test]
fn risc_v() {
    let expected = [
        "sp:8 = Add sp:8 -32",
        "[sp+24]:8 = Copy ra:8",
        "a5:8 = Copy [fp-24]:8",
        "a5:8 = SignExtend [a5+0]:4",
        "if a5:8 go 1014",
        "call 1020",
        "Return",
    ];
    assert_eq!(
        meanings("riscv:rv64", false, "01 11 06 ec 83 37 84 fe 9c 43 91 c3 ef 00 80 00 82 80"),
        expected
    );
}

#[test]
fn a_countdown_decodes_whole_and_its_branches_meet_at_its_end() {
    for (cpu, counter) in CPUS.into_iter().filter_map(|cpu| Some((cpu, cpu.counter.as_ref()?))) {
        let bytes = (counter.countdown)(0x1000, 0x2000);
        let (code, end) = (cpu.sweep(0x1000, &bytes, false), 0x1000 + bytes.len() as u64);
        let last = code.last().unwrap();
        assert_eq!((&*last.mnemonic, last.address, last.end()), ("nop", end - counter.nop_bytes, end));
        let targets: Vec<_> = code.iter().filter_map(|it| it.target()?.constant()).collect();
        assert_eq!(targets, [code[code.len() - 2].address, end], "{}", cpu.gdb_name);
        let jump = cpu.sweep(0x9000, &(counter.jump)(0x9000, 0x1000), false).remove(0);
        assert_eq!((jump.length, jump.flow), (counter.jump_bytes, Flow::Jump(Operand::Constant(0x1000))));
    }
}

/// The mnemonics of an instruction's mutants, with the constant where that has changed.
fn mutants(architecture: &str, bytes: &[u8]) -> String {
    let cpu = by_gdb_name(architecture).unwrap();
    let original = cpu.sweep(64, bytes, false).remove(0);
    let shown = cpu.mutations(&original, bytes).into_iter().map(|(mutation, code)| {
        assert_eq!(code.len(), bytes.len());
        let decoded = cpu.sweep(64, &code, false);
        let changed = decoded.iter().find(|it| it.mnemonic != "nop").unwrap_or(&decoded[0]);
        assert!(changed.target().is_none() || changed.target() == original.target());
        match mutation {
            Mutation::Constant { to, .. } => format!("{} {to}", changed.mnemonic),
            _ => changed.mnemonic.clone(),
        }
    });
    shown.collect::<Vec<_>>().join(", ")
}

#[test]
fn a_mutant_is_the_same_instruction_with_one_small_change() {
    for (bytes, expected) in [
        (&b"\x7c\x05"[..], "jge, jle, jmp, nop"),
        (b"\x0f\x87\xf0\xff\xff\xff", "jbe, jae, jmp, nop"),
        (b"\x83\x45\xfc\x01", "sub, add 0, add 2, nop"),
        (b"\x48\x29\xd0", "add"),
        (b"\x8d\x50\xff", "lea -2, lea 0, lea"),
        (b"\xe8\x00\x01\x00\x00", "xor"),
        (b"\x48\x83\xec\x10", ""),
        (b"\x48\x8d\x45\xf0", ""),
    ] {
        assert_eq!(mutants("i386:x86-64", bytes), expected);
    }
    for (word, expected) in [
        (0x54ff_ffcb_u32, "b.ge, b.le, b, nop"),
        (0x5400_0048, "b.ls, b.hs, b, nop"),
        (0x3400_0040, "cbnz, b, nop"),
        (0x1100_0400, "add 0, add 2, sub"),
        (0x7100_241f, "cmp 8, cmp 10"),
        (0xd100_43ff, ""),
    ] {
        assert_eq!(mutants("aarch64", &word.to_le_bytes()), expected);
    }
}

#[test]
fn the_first_branch_of_an_and_becomes_that_of_an_or() {
    let arm = [0x5400_0080_u32, 0x7100_003f, 0x5400_0040].map(u32::to_le_bytes).concat();
    for (architecture, code) in [("i386:x86-64", &b"\x74\x09\x85\xc0\x74\x05"[..]), ("aarch64", &arm)] {
        let cpu = by_gdb_name(architecture).unwrap();
        let [first, _, second] = &cpu.sweep(64, code, false)[..] else { panic!() };
        let swaps = cpu.mutator.as_ref().unwrap().logic_swaps(first, &code[..first.length as usize], second);
        let swapped = cpu.sweep(64, &swaps[0].1, false).remove(0);
        assert!(
            swapped.mnemonic.ends_with("ne") && swapped.target() == Some(Operand::Constant(second.end()))
        );
    }
}
