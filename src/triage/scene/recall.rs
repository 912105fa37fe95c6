//! Works out from a function's code what an operand held a little earlier, with no run. It takes memory to be as it
//! was then, so whoever relies on an answer checks it against a value that they know.

use anyhow::Result;
use futures::future::BoxFuture;

use super::frames::{Scene, Spot};
use crate::program::arch::{Memory, Operand, Operation, Register, Write, truncate};
use crate::program::code::Definition;

/// How many instructions deep a value is worked out.
const DEPTH: u32 = 12;

pub async fn value(scene: &Scene, spot: &Spot, operand: Operand) -> Result<Option<u64>> {
    value_within(scene, spot, operand, DEPTH).await
}

pub async fn address(scene: &Scene, spot: &Spot, memory: Memory) -> Result<Option<u64>> {
    address_within(scene, spot, memory, DEPTH).await
}

/// The values of a write's inputs, as `Write::result` takes them.
pub async fn inputs(scene: &Scene, spot: &Spot, write: &Write) -> Result<Option<Vec<u64>>> {
    inputs_within(scene, spot, write, DEPTH).await
}

/// The address from which the register's value was loaded, if it has only been copied since.
pub async fn home(scene: &Scene, spot: &Spot, mut register: Register) -> Result<Option<u64>> {
    let mut spot = spot.clone();
    for _ in 0..DEPTH {
        let [Definition::At(position)] = spot.code.definitions(register, spot.position)[..] else { break };
        spot = spot.at(position);
        let copy = spot.instruction().write_to(register).filter(|write| write.operation == Operation::Copy);
        match copy.map(|write| write.inputs[0]) {
            Some(Operand::Register { name, .. }) => register = name,
            Some(Operand::Memory(memory)) => return address(scene, &spot, memory).await,
            _ => break,
        }
    }
    Ok(None)
}

fn value_within<'a>(
    scene: &'a Scene,
    spot: &'a Spot,
    operand: Operand,
    depth: u32,
) -> BoxFuture<'a, Result<Option<u64>>> {
    Box::pin(async move {
        Ok(match operand {
            _ if depth == 0 => None,
            Operand::Constant(value) => Some(value),
            Operand::Register { name, size } => {
                register(scene, spot, name, depth).await?.map(|it| truncate(it, size))
            }
            Operand::Memory(memory) => match address_within(scene, spot, memory, depth).await? {
                Some(address) if matches!(memory.size, 1 | 2 | 4 | 8) => {
                    scene.word(address, memory.size).await?
                }
                _ => None,
            },
        })
    })
}

#[crate::boxed]
async fn address_within(scene: &Scene, spot: &Spot, memory: Memory, depth: u32) -> Result<Option<u64>> {
    let mut parts = [0; 2];
    for (part, name) in parts.iter_mut().zip([memory.base, memory.index.map(|index| index.register)]) {
        let Some(name) = name else { continue };
        let Some(value) = register(scene, spot, name, depth).await? else { return Ok(None) };
        *part = value;
    }
    Ok(Some(truncate(memory.address(parts[0], parts[1]), spot.code.cpu.word)))
}

async fn inputs_within(scene: &Scene, spot: &Spot, write: &Write, depth: u32) -> Result<Option<Vec<u64>>> {
    let mut values = Vec::new();
    for &input in &write.inputs {
        values.push(match (write.operation, input) {
            (Operation::AddressOf, Operand::Memory(memory)) => {
                address_within(scene, spot, memory, depth).await?
            }
            _ => value_within(scene, spot, input, depth).await?,
        });
    }
    Ok(values.into_iter().collect())
}

async fn register(scene: &Scene, spot: &Spot, name: Register, depth: u32) -> Result<Option<u64>> {
    let (code, cpu) = (&spot.code, spot.code.cpu);
    let Some(now) = scene.spot(spot.frame).await? else { return Ok(None) };
    let is_kept = scene.is_executing(spot.frame) || cpu.preserved.contains(&name);
    if is_kept && !code.may_change(name, spot.position, now.position) || Some(name) == cpu.thread_pointer {
        return scene.register(spot.frame, name).await;
    }
    match code.definitions(name, spot.position)[..] {
        [Definition::At(position)] => {
            let earlier = spot.at(position);
            let Some(write) = earlier.instruction().write_to(name) else { return Ok(None) };
            Ok(Box::pin(inputs_within(scene, &earlier, write, depth - 1))
                .await?
                .and_then(|values| write.result(&values)))
        }
        [Definition::Entry] => {
            let Some(caller) = scene.caller(spot.frame).await? else { return Ok(None) };
            let Some(call) = scene.spot(caller).await? else { return Ok(None) };
            let pushed = if name == cpu.stack_pointer { cpu.return_slot() } else { 0 };
            let value =
                value_within(scene, &call, Operand::Register { name, size: cpu.word }, depth - 1).await?;
            Ok(value.map(|value| value.wrapping_sub(pushed)))
        }
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::triage::probe::Probe;
    use crate::triage::probe::fake::{CODE, Fake, HEAP, STACK};

    #[tokio::test]
    async fn the_source_of_a_register_is_found_although_its_load_destroyed_the_address() {
        // mov rax, [rsp + 8]; mov rax, [rax + 16]; mov ecx, [rax]
        let fake = Fake::with_source("").code(b"\x48\x8b\x44\x24\x08\x48\x8b\x40\x10\x8b\x08").frame(
            "f",
            1,
            CODE + 9,
        );
        let fake = fake.number("rax", 0).variable("node", "node *", STACK + 8, HEAP).variable(
            "node->next",
            "node *",
            HEAP + 16,
            0,
        );
        let scene = Scene::take(&(Arc::new(fake) as Arc<dyn Probe>), 1).await.unwrap();
        let (spot, rax) = (scene.spot(0).await.unwrap().unwrap(), Operand::Register { name: "rax", size: 8 });
        assert_eq!(home(&scene, &spot, "rax").await.unwrap(), Some(HEAP + 16));
        assert_eq!(value(&scene, &spot.at(1), rax).await.unwrap(), Some(HEAP));
        assert_eq!(value(&scene, &spot.at(0), rax).await.unwrap(), None);
    }
}
