//! Has the program count its own passes through a milestone. A breakpoint costs about 0.1 ms a hit, and this about a
//! nanosecond, so a moment that lies millions of turns into a loop is reached at full speed.
//!
//! The milestone's instructions are replaced by a jump to a countdown, a copy of them, and a jump back.

use anyhow::{Context, Result, ensure};

use super::moment::{Milestone, Unreachable};
use super::stopped::{STEP_TIMEOUT, Stopped};
use crate::gdb::code::CodeReader;
use crate::gdb::mi::{Exec, InsertBreakpoint, Location, ReadMemory, Request, WriteMemory};
use crate::program::maps::Maps;

/// Each counter has a slot of code and a slot of data. They lie on different pages, since a CPU is slow to run code
/// that it keeps writing next to.
const SLOT_BYTES: u64 = 128;
const AREA_BYTES: u64 = 128 << 10;

#[derive(Clone)]
struct Installed {
    milestone: Milestone,
    /// Where the milestone, the countdown, the milestone's copy and its count are in this run.
    address: u64,
    start: u64,
    copy: u64,
    count: u64,
    /// The pass at which the count reaches zero.
    stops_at: u64,
}

#[derive(Clone, Default)]
pub(super) struct Counters(Vec<Installed>);

/// The milestone that the program passes as often as `address`. `None` where the CPU or the code allows none.
pub(super) async fn milestone_at(
    stopped: Stopped<'_>,
    maps: &Maps,
    address: u64,
) -> Result<Option<Milestone>> {
    let Stopped { gdb, cpu, at, scope, shift } = stopped;
    let Some(counter) = &cpu.counter else { return Ok(None) };
    let Some(code) =
        CodeReader { gdb, cpu, at, shift: Default::default(), scope }.function(address, address).await?
    else {
        return Ok(None);
    };
    // A watchpoint stops after its instruction, which may be the last of a straight stretch.
    let near = [code.position(address), code.before(address)].into_iter().flatten();
    let Some(run) = near.into_iter().find_map(|position| code.movable_run(position, counter.jump_bytes))
    else {
        return Ok(None);
    };
    let (start, end) = (code.instructions[run.start].address, code.instructions[run.end - 1].end());
    let bytes =
        stopped.ask(ReadMemory { address: start, length: end - start }.at(at)).await??.starting_at(start);
    // It lies far enough below its neighbours that no later mapping is put elsewhere because of it.
    let spare = start.saturating_sub((counter.reach / 2).min(start / 2)) & !(AREA_BYTES - 1);
    // An earlier counter may have mapped it.
    let mut others =
        maps.0.iter().filter(|mapping| (mapping.start, mapping.end) != (spare, spare + AREA_BYTES));
    let is_free = others.all(|mapping| spare + AREA_BYTES <= mapping.start || mapping.end <= spare);
    Ok(is_free.then(|| Milestone { address: shift.back(start), bytes, spare: spare.wrapping_sub(start) }))
}

impl Counters {
    /// A pass that is under way is not counted. The process is left to be settled.
    pub async fn install(&mut self, stopped: Stopped<'_>, milestone: &Milestone) -> Result<()> {
        if self.0.iter().any(|installed| installed.milestone.address == milestone.address) {
            return Ok(());
        }
        let counter = stopped.cpu.counter.as_ref().context("This CPU has no counter.")?;
        let address = stopped.shift.forth(milestone.address);
        let area = address.wrapping_add(milestone.spare) & !(AREA_BYTES - 1);
        if !self.0.iter().any(|installed| installed.copy & !(AREA_BYTES - 1) == area) {
            map_area(stopped, area).await?;
        }
        let start = area + self.0.len() as u64 * SLOT_BYTES;
        let count = start + AREA_BYTES / 2;
        let mut code = (counter.countdown)(start, count);
        let (copy, length) = (start + code.len() as u64, milestone.bytes.len() as u64);
        code.extend(&milestone.bytes);
        code.extend((counter.jump)(copy + length, address + length));
        stopped.ask(WriteMemory { address: start, bytes: &code }).await??;
        let offset = format!("(unsigned long)$pc - {address:#x}");
        stopped.number(format!("{offset} < {length:#x} && ($pc = {offset} + {copy:#x})")).await?;
        self.0.push(Installed { milestone: milestone.clone(), address, start, copy, count, stops_at: 0 });
        Ok(())
    }

    /// Leads the program through the countdowns, and has it stop when one runs out.
    pub async fn connect(&self, stopped: Stopped<'_>) -> Result<()> {
        for &Installed { address, start, copy, .. } in &self.0 {
            let counter = stopped.cpu.counter.as_ref().context("This CPU has no counter.")?;
            let jump = WriteMemory { address, bytes: &(counter.jump)(address, start) };
            let alarm = InsertBreakpoint::new(Location::Address(copy - counter.nop_bytes));
            let (jump, alarm) = stopped.ask((jump, alarm)).await?;
            jump.and(alarm)?;
        }
        Ok(())
    }

    fn find(&self, milestone: &Milestone) -> Result<usize> {
        let found = self.0.iter().position(|installed| installed.milestone.address == milestone.address);
        found.context("The milestone has no counter.")
    }

    pub async fn passes(&self, stopped: Stopped<'_>, milestone: &Milestone) -> Result<u64> {
        let Installed { count, stops_at, .. } = self.0[self.find(milestone)?];
        let left =
            stopped.number(format!("*(long long*){count:#x}")).await?.context("The counter is gone.")?;
        Ok(stops_at.wrapping_sub(left))
    }

    /// Makes the program stop at this pass, unless it is to stop at an earlier one that is still to come.
    pub async fn stop_at(&mut self, stopped: Stopped<'_>, milestone: &Milestone, pass: u64) -> Result<()> {
        let (passes, index) = (self.passes(stopped, milestone).await?, self.find(milestone)?);
        let installed = &mut self.0[index];
        if installed.stops_at <= passes || pass < installed.stops_at {
            // Another thread may have passed meanwhile.
            let left = pass.checked_sub(passes).ok_or(Unreachable::Diverged)?;
            installed.stops_at = pass;
            stopped.number(format!("*(long long*){:#x} = {:#x}", installed.count, left)).await?;
        }
        Ok(())
    }

    /// Where the instruction at `address` really runs.
    pub fn running_address(&self, address: u64) -> u64 {
        let moved = |it: &Installed| {
            let offset =
                address.checked_sub(it.address).filter(|&offset| offset < it.milestone.bytes.len() as u64);
            Some(it.copy + offset?)
        };
        self.0.iter().find_map(moved).unwrap_or(address)
    }

    /// Leaves the program as if it had never counted.
    pub async fn remove(self, stopped: Stopped<'_>) -> Result<()> {
        for Installed { milestone, address, copy, .. } in self.0 {
            stopped.ask(WriteMemory { address, bytes: &milestone.bytes }).await??;
            let pc = stopped.number("$pc".into()).await?.unwrap_or(0);
            if let Some(offset) =
                pc.checked_sub(copy).filter(|&offset| offset <= milestone.bytes.len() as u64)
            {
                stopped.number(format!("$pc = {:#x}", address + offset)).await?;
            }
        }
        Ok(())
    }
}

/// Has the program call `mmap`, and puts back all that this changes.
async fn map_area(stopped: Stopped<'_>, area: u64) -> Result<()> {
    const READ_WRITE_EXECUTE: u64 = 7;
    const PRIVATE_ANONYMOUS: u64 = 0x22;
    let Stopped { gdb, cpu, at, scope, .. } = stopped;
    let (calls, instruction) = (&cpu.system_calls, cpu.system_calls.instructions[0]);
    let number = calls.number_of("mmap").context("This CPU has no mmap.")?;
    let address = stopped.number("$pc".into()).await?.context("The program has no registers.")?;
    let read = ReadMemory { address, length: instruction.len() as u64 };
    let original = stopped.ask(read.at(at)).await??.starting_at(address);
    let each =
        |form: fn(&str) -> String| cpu.registers.iter().map(|it| form(it)).collect::<Vec<_>>().join(", ");
    let values = [area, AREA_BYTES, READ_WRITE_EXECUTE, PRIVATE_ANONYMOUS, u64::MAX, 0];
    let arguments = calls.arguments.into_iter().zip(values).chain([(calls.number, number)]);
    let arguments: Vec<_> = arguments.map(|(register, value)| format!("${register} = {value:#x}")).collect();
    stopped.numbers([each(|it| format!("$backtrail_{it} = ${it}")), arguments.join(", ")]).await?;
    stopped.ask(WriteMemory { address, bytes: instruction }).await??;
    gdb.exec(Exec::StepInstruction, scope).await?;
    gdb.wait(STEP_TIMEOUT, scope).await?;
    let restore = format!("$pc = {address:#x}, {}", each(|it| format!("${it} = $backtrail_{it}")));
    let [mapped, _] = stopped.numbers([format!("${}", calls.result), restore]).await?;
    stopped.ask(WriteMemory { address, bytes: &original }).await??;
    ensure!(mapped == Some(area), "There is no room for a counter.");
    Ok(())
}
