//! The step of a trail that is one instruction: what it read to make the value.

use anyhow::Result;

use super::operands::wrong;
use super::tracer::{Next, Tracer};
use crate::program::arch::{FLAGS, Memory, Operand, Operation, Write, signed, truncate};
use crate::protocol::triage::Site;
use crate::triage::case::{About, End, Holder, Role, Sought};
use crate::triage::evidence::{Birth, Claim, Evidence, Thing};
use crate::triage::scene::{Spot, naming, recall};

/// Follows the value from what the instruction at `spot` wrote, `offset` bytes into it, to what it read.
pub async fn through(
    tracer: &mut Tracer<'_>,
    sought: &Sought,
    spot: &Spot,
    write: &Write,
    offset: u64,
) -> Result<Next> {
    if std::mem::take(&mut tracer.is_returning) && tracer.site_of(spot).await?.is_some() {
        tracer.step_at(spot, Claim::Returned { value: sought.number() }).await?;
    }
    let mut spot = spot.clone();
    loop {
        let is_exact = tracer.is_exactly_at(&spot).await?;
        if let Some(next) = explain(tracer, sought, &spot, write, offset, is_exact).await? {
            return Ok(next);
        }
        match tracer.go_to(&spot).await?.filter(|_| !is_exact) {
            Some(arrived) => spot = arrived,
            None => return Ok(Next::End(End::Lost)),
        }
    }
}

/// `None` when what can be seen from here does not account for the value.
async fn explain(
    tracer: &mut Tracer<'_>,
    sought: &Sought,
    spot: &Spot,
    write: &Write,
    offset: u64,
    is_exact: bool,
) -> Result<Option<Next>> {
    let (input, offset) = match write.operation {
        Operation::Copy | Operation::SignExtend => (write.inputs[0], offset),
        Operation::Pair => (write.inputs[(offset / 8 % 2) as usize], offset % 8),
        Operation::Select => {
            let values = recall::inputs(tracer.scene(), spot, write).await?.unwrap_or_default();
            let Some(chosen) =
                values.iter().rposition(|&it| truncate(it, sought.size) == sought.bits).filter(|_| is_exact)
            else {
                return Ok(None);
            };
            (write.inputs[chosen], 0)
        }
        _ => return computed(tracer, sought, spot, write, is_exact).await,
    };
    match input {
        Operand::Constant(bits)
            if sought.role != Role::Condition
                && truncate(bits >> (8 * (offset % 8)), sought.size) != sought.bits =>
        {
            Ok(None)
        }
        // The bytes that a narrow value is widened with are nobody's.
        Operand::Constant(_) => originates(tracer, sought, spot, Birth::Constant, Vec::new()).await.map(Some),
        _ if offset >= input.size() => {
            originates(tracer, sought, spot, Birth::Constant, Vec::new()).await.map(Some)
        }
        _ => {
            let size = sought.size.min(input.size() - offset);
            Ok(seek(
                tracer,
                spot,
                input,
                offset,
                Sought { bits: truncate(sought.bits, size), size, ..sought.clone() },
            )
            .await?
            .map(Next::Follow))
        }
    }
}

/// Neither an address nor a number that a program is likely to hold.
fn is_chance(bits: u64) -> bool {
    !matches!(bits >> 48, 0 | 0xffff)
}

/// The value of `like`, as held by an operand of the instruction. `None` if it is memory that does not hold it now.
pub async fn seek(
    tracer: &Tracer<'_>,
    spot: &Spot,
    operand: Operand,
    offset: u64,
    like: Sought,
) -> Result<Option<Sought>> {
    let scene = tracer.scene();
    let memory = match operand {
        Operand::Register { name, .. } => {
            return Ok(Some(Sought {
                holder: Holder::Register { name, offset, spot: spot.clone() },
                ..like
            }));
        }
        Operand::Memory(memory) => memory,
        Operand::Constant(_) => return Ok(None),
    };
    let Some(address) = recall::address(scene, spot, memory).await?.map(|start| start + offset) else {
        return Ok(None);
    };
    // The allocator marks free blocks with a key that differs from run to run.
    let may_be_key = is_chance(like.bits) && tracer.is_exactly_at(spot).await?;
    let Some(bits) = scene
        .word(address, like.size)
        .await?
        .filter(|&bits| bits == like.bits || like.role == Role::Condition || may_be_key && is_chance(bits))
    else {
        return Ok(None);
    };
    let mut name = None;
    if let Some((site, own)) = tracer.site_of(spot).await?.zip(scene.own_from(spot.frame)) {
        let named = naming::on_line(scene, own, &site).await?;
        name = named
            .into_iter()
            .find(|it| it.datum.address == Some(address) && it.datum.bits.is_some())
            .map(|it| it.datum.expr);
    }
    let role = if like.role == Role::Offset || like.role == Role::Condition && like.size > 1 {
        Role::Number
    } else {
        like.role
    };
    let holder = Holder::Memory { address, name, spot: Some(spot.clone()), base: memory.base };
    Ok(Some(Sought { bits, role, holder, size: like.size }))
}

/// The operands of a computation, each with its value. An address is the sum of its parts.
pub async fn operands_of(
    tracer: &Tracer<'_>,
    spot: &Spot,
    write: &Write,
) -> Result<Option<Vec<(Operand, u64)>>> {
    let operands = match write.inputs[..] {
        [Operand::Memory(Memory { base, index, offset, .. })] if write.operation == Operation::AddressOf => {
            let base =
                base.map(|name| Operand::Register { name, size: spot.code.cpu.word.min(write.to.size()) });
            let index =
                index.map(|it| Operand::Register { name: it.register, size: it.size.min(write.to.size()) });
            base.into_iter().chain(index).chain([Operand::Constant(offset as u64)]).collect()
        }
        _ => write.inputs.clone(),
    };
    let mut valued = Vec::new();
    for operand in operands {
        let is_flags = operand.register() == Some(FLAGS);
        valued.push(
            recall::value(tracer.scene(), spot, operand)
                .await?
                .or(is_flags.then_some(0))
                .map(|bits| (operand, bits)),
        );
    }
    Ok(valued.into_iter().collect())
}

pub async fn input(
    tracer: &Tracer<'_>,
    spot: &Spot,
    (operand, bits): (Operand, u64),
    role: Role,
) -> Result<Option<Sought>> {
    let is_address = operand.size() == spot.code.cpu.word && tracer.scene().maps.find(bits).is_some();
    let role = match role {
        _ if operand.register() == Some(FLAGS) => Role::Condition,
        Role::Number if is_address => Role::Pointer,
        role => role,
    };
    let holder = Holder::Register { name: FLAGS, offset: 0, spot: spot.clone() };
    let is_frame = operand.register() == Some(spot.code.cpu.stack_pointer);
    if is_frame {
        Ok(None)
    } else {
        seek(tracer, spot, operand, 0, Sought { bits, size: operand.size().min(8), role, holder }).await
    }
}

async fn computed(
    tracer: &mut Tracer<'_>,
    sought: &Sought,
    spot: &Spot,
    write: &Write,
    is_exact: bool,
) -> Result<Option<Next>> {
    let variables: Vec<_> = write.inputs.iter().filter(|input| input.constant().is_none()).collect();
    if let (Role::Condition, [Operand::Register { name: FLAGS, .. }]) = (sought.role, &variables[..]) {
        return Ok(Some(Next::Follow(Sought {
            holder: Holder::Register { name: FLAGS, offset: 0, spot: spot.clone() },
            ..sought.clone()
        })));
    }
    let result = recall::inputs(tracer.scene(), spot, write).await?.and_then(|values| write.result(&values));
    if !is_exact
        && (sought.role == Role::Condition || result.map(|it| truncate(it, sought.size)) != Some(sought.bits))
    {
        return Ok(None);
    }
    let mut operands = operands_of(tracer, spot, write).await?.unwrap_or_default();
    let address = spot.instruction().address;
    // A step that a loop takes again and again is itself to blame.
    let is_repeated = tracer.computations.contains(&address);
    tracer.computations.push(address);
    let choice = match sought.role {
        Role::Condition => tested(tracer, spot, &operands).await?,
        role => {
            wrong(role, signed(sought.bits, sought.size), write.operation, &operands, &tracer.scene().maps)
                .filter(|_| !is_repeated)
        }
    };
    let mut followed = None;
    if let Some((index, role)) = choice {
        followed = input(tracer, spot, operands.remove(index), role).await?;
    }
    let mut others = Vec::new();
    for operand in operands {
        others.extend(input(tracer, spot, operand, Role::Number).await?);
    }
    match followed {
        Some(followed) => {
            others.into_iter().for_each(|other| tracer.ask_later(About::Value(other)));
            Ok(Some(Next::Follow(followed)))
        }
        None => originates(
            tracer,
            sought,
            spot,
            if others.is_empty() { Birth::Constant } else { Birth::Computed },
            others,
        )
        .await
        .map(Some),
    }
}

/// Of the operands of a comparison, the one that the user's line names, or else the first.
async fn tested(
    tracer: &Tracer<'_>,
    spot: &Spot,
    operands: &[(Operand, u64)],
) -> Result<Option<(usize, Role)>> {
    let variables: Vec<_> = (0..operands.len()).filter(|&at| operands[at].0.constant().is_none()).collect();
    let named = match tracer.scene().own_from(spot.frame).filter(|_| variables.len() > 1) {
        Some(own) => naming::telling(&naming::in_frame(tracer.scene(), own).await?),
        None => Vec::new(),
    };
    let by_name =
        named.iter().find_map(|datum| variables.iter().find(|&&at| datum.bits == Some(operands[at].1)));
    let role = |at: usize| {
        if operands[at].0.size() == 1 && operands[at].1 <= 1 { Role::Condition } else { Role::Number }
    };
    Ok(by_name.or(variables.first()).map(|&at| (at, role(at))))
}

/// The instruction at `spot` made the value, from `inputs`.
async fn originates(
    tracer: &mut Tracer<'_>,
    sought: &Sought,
    spot: &Spot,
    birth: Birth,
    inputs: Vec<Sought>,
) -> Result<Next> {
    inputs.into_iter().for_each(|input| tracer.ask_later(About::Value(input)));
    tracer.ask_later(About::Guard(spot.clone()));
    let site = tracer.site_of(spot).await?;
    let own = tracer.scene().own_from(spot.frame).map(|own| tracer.scene().place(own));
    // An optimiser loads a constant long before the line that stores it.
    let is_stored_here = |last: &Evidence| {
        let is_here =
            own.as_ref().is_some_and(|own| own.function == last.site.function || own.line.is_none());
        matches!(last.claim, Claim::Wrote { .. }) && is_here && (birth == Birth::Constant || site.is_none())
    };
    let has_step = tracer.trail.steps.last().is_some_and(is_stored_here)
        || site.as_ref().is_some_and(|site| tracer.ends_at(site));
    if !has_step {
        let claim = Claim::Made { value: sought.number() };
        match site {
            Some(_) => tracer.step_at(spot, claim).await?,
            None => tracer.step(spot.frame, claim).await?,
        }
    }
    if birth == Birth::Constant {
        folded_variable(tracer, sought, spot).await?;
    }
    Ok(tracer.born(birth))
}

/// A compiler passes a constant in place of a variable whose value it knows. The source tells where that was set.
async fn folded_variable(tracer: &mut Tracer<'_>, sought: &Sought, spot: &Spot) -> Result<()> {
    let (scene, last) = (tracer.scene().clone(), tracer.trail.steps.last());
    let (Some(own), Some(Evidence { claim: Claim::Passed { .. }, site, stack, .. })) =
        (scene.own_from(spot.frame), last)
    else {
        return Ok(());
    };
    let Some((source, line)) = scene.source_of(site).await? else { return Ok(()) };
    let mut named = naming::on_line(&scene, own, site).await?;
    named.retain(|it| it.datum.bits == Some(sought.bits));
    let ([only], Some(function)) = (&named[..], source.function_at(line)) else { return Ok(()) };
    let mut settings = source.assignments(*function.lines.start()..=line - 1);
    settings.retain(|it| it.target == only.datum.expr);
    if let [set] = &settings[..] {
        let what = Thing::Expression(set.target.clone());
        let claim = Claim::Wrote { what, old: None, new: sought.number(), through: None, is_local: true };
        let site = Site { line: Some(set.line), code: source.code(set.line), ..site.clone() };
        let step = Evidence { stack: stack.clone(), ..Evidence::inferred(claim, site) };
        tracer.trail.steps.push(step);
    }
    Ok(())
}
