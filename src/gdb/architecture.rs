//! The CPU that an ELF file is for, and the gdbs that know it.

use std::io::Read;

use object::elf;

/// Enough for `Architecture::of`.
pub const HEAD_BYTES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Architecture {
    /// ELF's number for it.
    pub machine: u16,
    pub is_64_bit: bool,
    pub is_big_endian: bool,
}

/// Each with its name, and the starts of the names of its cross gdbs.
const KNOWN: &[(u16, bool, &str, &[&str])] = &[
    (elf::EM_RISCV, true, "riscv64", &["riscv64-unknown-elf", "riscv64-elf", "riscv-none-elf"]),
    (
        elf::EM_RISCV,
        false,
        "riscv32",
        &["riscv32-unknown-elf", "riscv32-esp-elf", "riscv64-unknown-elf", "riscv-none-elf"],
    ),
    (elf::EM_ARM, false, "arm", &["arm-none-eabi", "arm-linux-gnueabihf"]),
    (elf::EM_AARCH64, true, "aarch64", &["aarch64-none-elf", "aarch64-linux-gnu"]),
    (elf::EM_XTENSA, false, "xtensa", &["xtensa-esp32-elf", "xtensa-esp-elf"]),
    (elf::EM_AVR, false, "avr", &["avr"]),
    (elf::EM_MIPS, false, "mips", &["mips-elf"]),
    (elf::EM_X86_64, true, "x86_64", &[]),
    (elf::EM_386, false, "i386", &[]),
];

impl Architecture {
    /// `None` for a file that is no ELF, which the load then explains.
    pub fn of_file(path: &str) -> Option<Self> {
        let mut head = [0; HEAD_BYTES];
        std::fs::metadata(path).ok().filter(std::fs::Metadata::is_file)?;
        std::fs::File::open(path).ok()?.read_exact(&mut head).ok()?;
        Self::of(&head)
    }

    /// `None` unless `head` is the start of an ELF file.
    pub fn of(head: &[u8]) -> Option<Self> {
        let [0x7f, b'E', b'L', b'F', class, order, .., low, high] = *head.first_chunk::<HEAD_BYTES>()? else {
            return None;
        };
        let machine =
            if order == 2 { u16::from_be_bytes([low, high]) } else { u16::from_le_bytes([low, high]) };
        Some(Self { machine, is_64_bit: class == 2, is_big_endian: order == 2 })
    }

    pub fn named(name: &str) -> Result<Self, String> {
        match KNOWN.iter().find(|known| known.2 == name) {
            Some(&(machine, is_64_bit, ..)) => Ok(Self { machine, is_64_bit, is_big_endian: false }),
            None => {
                Err(format!("use one of {}", Vec::from_iter(KNOWN.iter().map(|known| known.2)).join(", ")))
            }
        }
    }

    fn known(self) -> Option<(&'static str, &'static [&'static str])> {
        KNOWN.iter().find(|it| (it.0, it.1) == (self.machine, self.is_64_bit)).map(|it| (it.2, it.3))
    }

    pub fn name(self) -> String {
        self.known().map_or_else(|| format!("ELF machine {}", self.machine), |(name, _)| name.into())
    }

    pub fn is_riscv(self) -> bool {
        self.machine == elf::EM_RISCV
    }

    /// The gdbs that may know it, best first. A cross gdb often lacks Python, so it comes second where it can.
    pub fn debuggers(self) -> Vec<String> {
        let cross = self.known().map_or(&[][..], |(_, prefixes)| prefixes).iter();
        let mut names: Vec<_> = cross.map(|prefix| format!("{prefix}-gdb")).collect();
        // Each Xtensa core has registers of its own, which only its maker's gdb knows.
        names.insert(if self.machine == elf::EM_XTENSA { names.len() } else { 0 }, "gdb-multiarch".into());
        names.push("gdb".into());
        names
    }
}
