//! The ways of finding out. A new one is a file here, and a line in `ALL`.

mod build_advice;
mod checker;
mod contrast;
mod damage;
mod history;
mod inputs;
mod intervention;
mod leaks;
mod locks;
mod loops;
mod memory_check;
mod missing_write;
mod mutation;
mod near_inputs;
pub mod output;
mod overrun;
mod parting;
mod repetition;
pub mod reproduction;
mod shrinking;
mod stack;
#[cfg(test)]
mod tests;
pub mod trail;
mod wrong_value;

use super::hints::Method;
use super::source::Source;

const ALL: &[&dyn Source] = &[
    &stack::Stack,
    &checker::Checker,
    &locks::Locks,
    &loops::Loops,
    &overrun::Overrun,
    &build_advice::BuildAdvice,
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
    &repetition::Repetition,
    &wrong_value::WrongByte,
    &wrong_value::FailedCheck,
    &shrinking::Shrinking,
    &near_inputs::NearInputs,
    &history::History,
    &contrast::Contrast,
    &parting::Parting,
    &mutation::Mutation,
];

/// All of them, or those of one method.
pub fn of(method: Option<Method>) -> &'static [&'static dyn Source] {
    match method {
        None => ALL,
        Some(Method::Contrast) => {
            &[&shrinking::Shrinking, &near_inputs::NearInputs, &contrast::Contrast, &parting::Parting]
        }
        Some(Method::Shrink) => &[&shrinking::Shrinking],
        Some(Method::Intervene) => {
            &[&shrinking::Shrinking, &near_inputs::NearInputs, &contrast::Contrast, &mutation::Mutation]
        }
        Some(Method::Bisect) => &[&history::History],
        Some(Method::Repeat) => &[&repetition::Repetition],
    }
}
