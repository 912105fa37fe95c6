//! Where two operands meet, which of them is wrong.

use crate::program::arch::{Operand, Operation, signed};
use crate::program::maps::Maps;
use crate::triage::case::Role;

/// How far from a pointer an address may lie that was made from it: the size of a large structure.
const REACH: u64 = 1 << 20;
/// Few counts, sizes and indices are larger, unless something has gone wrong.
const EXTREME: i64 = 1 << 16;

/// The index of the operand that makes `result` wrong, and what that operand is used as. `None` when none is wrong by
/// itself, which leaves the computation to blame.
pub fn wrong(
    role: Role,
    result: i64,
    operation: Operation,
    operands: &[(Operand, u64)],
    maps: &Maps,
) -> Option<(usize, Role)> {
    let variables = || operands.iter().enumerate().filter(|(_, (operand, _))| operand.constant().is_none());
    let value = |(_, (operand, bits)): (usize, &(Operand, u64))| signed(*bits, operand.size());
    let largest = |among: &dyn Fn(u64) -> bool| {
        variables().filter(|it| among(it.1.1)).max_by_key(|&it| value(it).unsigned_abs())
    };
    let zero = || variables().find(|&it| value(it) == 0);
    let is_valid = |bits: u64| maps.find(bits).is_some();
    let is_sum = matches!(operation, Operation::Add | Operation::Subtract | Operation::AddressOf);
    let is_scaling =
        matches!(operation, Operation::Multiply | Operation::ShiftLeft | Operation::Divide | Operation::And);
    let is_extreme = |number: i64| !(0..EXTREME).contains(&number);
    let found = match role {
        Role::Pointer if is_sum && operands.iter().any(|(_, bits)| is_valid(*bits)) => {
            return largest(&|bits| !is_valid(bits))
                .filter(|&it| is_extreme(value(it)) || !is_valid(result as u64))
                .map(|(at, _)| (at, Role::Offset));
        }
        Role::Pointer if is_sum => zero().or(largest(&|_| true)),
        Role::Pointer => largest(&|bits| !is_valid(bits) && bits.abs_diff(result as u64) < REACH),
        Role::Offset if is_sum || is_scaling && operation != Operation::Divide => largest(&|_| true),
        _ if result == 0 && is_scaling => zero(),
        _ if is_extreme(result) && (is_sum || is_scaling) => {
            largest(&|_| true).filter(|&it| is_extreme(value(it)))
        }
        _ => None,
    };
    found.map(|(at, _)| (at, role))
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALID: u64 = 0x50_0000;

    fn choice(role: Role, operation: Operation, result: i64, values: [i64; 2]) -> Option<(usize, Role)> {
        let maps = Maps::parse("0x500000 0x510000 0x10000 0x0 rw-p [heap]");
        wrong(
            role,
            result,
            operation,
            &values.map(|it| (Operand::Register { name: "rax", size: 8 }, it as u64)),
            &maps,
        )
    }

    #[test]
    fn a_bad_address_comes_from_its_pointer_or_else_from_its_offset() {
        assert_eq!(choice(Role::Pointer, Operation::Add, 40, [40, 0]), Some((1, Role::Pointer)));
        assert_eq!(
            choice(Role::Pointer, Operation::Add, VALID as i64 - 8, [VALID as i64, -8]),
            Some((1, Role::Offset))
        );
        assert_eq!(choice(Role::Pointer, Operation::Add, VALID as i64 + 2, [VALID as i64, 2]), None);
        assert_eq!(choice(Role::Offset, Operation::Multiply, 7200, [8, 900]), Some((1, Role::Offset)));
    }

    #[test]
    fn a_number_is_passed_on_only_by_an_operand_that_is_as_odd() {
        assert_eq!(choice(Role::Number, Operation::Multiply, 0, [7, 0]), Some((1, Role::Number)));
        assert_eq!(choice(Role::Number, Operation::Add, -6, [3, -9]), Some((1, Role::Number)));
        assert_eq!(choice(Role::Number, Operation::Subtract, 0, [4, 4]), None);
        assert_eq!(choice(Role::Number, Operation::Subtract, -1, [1, 2]), None);
    }
}
