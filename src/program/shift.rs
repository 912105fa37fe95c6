//! Where address randomisation cannot be turned off, the parts of a process lie elsewhere in each run.

/// Where the kernel put the parts of a process, each of which moves on its own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Layout {
    pub code: u64,
    pub heap: u64,
    pub libraries: u64,
    pub stack: u64,
}

impl Layout {
    /// Reads `/proc/PID/stat`. `libraries` is the address of the loader.
    pub fn parse(stat: &str, libraries: u64) -> Option<Self> {
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3)?.trim().parse().ok();
        Some(Self { code: field(26)?, stack: field(28)?, heap: field(47)?, libraries })
    }

    fn translate(&self, address: u64, other: &Self) -> u64 {
        const REACH: u64 = 1 << 30;
        let is_near = |base: u64, reach: u64| base != 0 && address.abs_diff(base) < reach.min(base / 2);
        let (from, to) = match () {
            () if address >= self.heap && is_near(self.heap, REACH) => (self.heap, other.heap),
            () if is_near(self.code, REACH) => (self.code, other.code),
            () if is_near(self.stack, REACH >> 4) => (self.stack, other.stack),
            () if is_near(self.libraries, REACH) => (self.libraries, other.libraries),
            () => return address,
        };
        address.wrapping_sub(from).wrapping_add(to)
    }
}

/// Translates between the first run's addresses and those of a later one. Other numbers stay as they are.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shift {
    pub first: Layout,
    pub later: Layout,
}

impl Shift {
    pub fn is_none(&self) -> bool {
        self.first == self.later
    }

    pub fn forth(&self, address: u64) -> u64 {
        self.first.translate(address, &self.later)
    }

    pub fn back(&self, address: u64) -> u64 {
        self.later.translate(address, &self.first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_of_a_process_moves_on_its_own() {
        let first =
            Layout { code: 0x5500_0000_1000, heap: 0x5500_0100_0000, libraries: 0, stack: 0x7ffc_0000_0000 };
        let later =
            Layout { code: 0x5600_0000_1000, heap: 0x5600_0300_0000, libraries: 0, stack: 0x7ffd_0000_0010 };
        let shift = Shift { first, later };
        for (address, moved) in [
            (0x5500_0000_4010, 0x5600_0000_4010),
            (0x5500_0100_02a0, 0x5600_0300_02a0),
            (0x7ffb_ffff_ff00, 0x7ffc_ffff_ff10),
            (40, 40),
        ] {
            assert_eq!((shift.forth(address), shift.back(moved)), (moved, address));
        }
    }
}
