//! The ways of finding out. A new one is a file here, and a line in `ALL`.

mod checker;
mod damage;
mod inputs;
mod intervention;
mod leaks;
mod locks;
mod loops;
mod memory_check;
mod missing_write;
pub mod output;
mod overrun;
pub mod reproduction;
mod sanitizer_advice;
mod stack;
#[cfg(test)]
mod tests;
pub mod trail;

use super::source::Source;

pub const ALL: &[&dyn Source] = &[
    &stack::Stack,
    &checker::Checker,
    &locks::Locks,
    &loops::Loops,
    &overrun::Overrun,
    &sanitizer_advice::SanitizerAdvice,
    &leaks::Leaks,
    &memory_check::MemoryCheck,
    &reproduction::Reproduction,
    &trail::ValueTrail,
    &damage::Damage,
    &output::Output,
    &intervention::Intervention,
    &inputs::Keeper,
    &missing_write::MissingWrite,
    &inputs::Inputs,
];
