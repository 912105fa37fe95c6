//! Tells the fatal signals apart.

use anyhow::Result;

use super::datum::{as_text, listed};
use super::probe::Probe;
use super::scene::{MAX_FRAMES, Scene};
use super::suspect::{self, Access, Culprit, Suspect};
use super::{Diagnosis, Lead, abort, heap, smash};
use crate::protocol::triage::{Kind, Report};

pub const FATAL: [&str; 7] = ["SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGTRAP", "SIGSYS"];
/// No program can map the first page, and most not the first sixteen.
const NULL_REACH: u64 = 64 << 10;
/// The `si_code` of a general protection fault, which comes without an address.
const SI_KERNEL: i32 = 128;

/// `output` is what the program has printed.
pub async fn diagnose(probe: &Probe, scene: &Scene, signal: &str, output: &str) -> Result<Diagnosis> {
    let fields =
        ["$_siginfo.si_code", "$_siginfo._sifields._sigfault.si_addr", "$_siginfo._sifields._kill.si_pid"];
    let [code, address, sender] = probe.numbers(scene.at(0), fields).await?;
    let code = code.map(|code| code as i32);
    let is_sent = code.is_some_and(|code| code <= 0);
    if is_sent && let Some(diagnosis) = under_handler(probe, scene, output).await? {
        return Ok(diagnosis);
    }
    if is_sent && let Some(sender) = sender.filter(|_| !abort::is_raising(scene)) {
        let report =
            Report::new(Kind::Abort, format!("process {sender} sent {signal}, so the program did not fault"));
        return Diagnosis::at(probe, scene, report, None).await;
    }
    match signal {
        "SIGABRT" => abort::diagnose(probe, scene, output).await,
        _ if is_sent => {
            Diagnosis::at(
                probe,
                scene,
                Report::new(Kind::Abort, format!("the program raised {signal} itself")),
                None,
            )
            .await
        }
        "SIGFPE" => division(probe, scene).await,
        "SIGSEGV" | "SIGBUS" => {
            memory(probe, scene, signal, address.filter(|_| code != Some(SI_KERNEL))).await
        }
        _ => instruction(probe, scene, signal).await,
    }
}

/// A crash handler that aborts, or raises the signal again, hides the fault beneath it. Its address is lost, but
/// the instruction gives it again.
async fn under_handler(probe: &Probe, scene: &Scene, output: &str) -> Result<Option<Diagnosis>> {
    let Some(faulted) = scene.under_handler().filter(|_| !output.contains("Assertion")) else {
        return Ok(None);
    };
    let instruction = faulted.instruction(probe).await?;
    let mut diagnosis = match &instruction {
        Some(instruction) if instruction.is("div") || instruction.is("idiv") => {
            division(probe, &faulted).await?
        }
        _ => memory(probe, &faulted, "a signal", None).await?,
    };
    let is_unexplained = diagnosis.report.kind == Kind::BadAccess && diagnosis.lead.is_none();
    diagnosis.report.facts.push("The program's own signal handler then ended it.".into());
    Ok((!is_unexplained).then_some(diagnosis))
}

async fn division(probe: &Probe, scene: &Scene) -> Result<Diagnosis> {
    let [code] = probe.numbers(scene.at(0), ["$_siginfo.si_code"]).await?;
    let (suspect, seen) = suspect::of_division(probe, scene).await?;
    let divisor = suspect.as_ref().map(|suspect| format!(": {}", suspect.statement())).unwrap_or_default();
    let report = match (code, seen) {
        (Some(3), _) => Report::new(Kind::DivisionByZero, "SIGFPE from a floating-point division by zero"),
        (Some(4..=8), _) => {
            Report::new(Kind::UndefinedBehavior, "SIGFPE from a floating-point exception that is not masked")
        }
        (_, Some(1..)) => {
            Report::new(Kind::UndefinedBehavior, format!("SIGFPE from a quotient that overflows{divisor}"))
        }
        _ => Report::new(Kind::DivisionByZero, format!("SIGFPE from an integer division{divisor}")),
    };
    Diagnosis::at(probe, scene, report, suspect.map(Lead::Value)).await
}

async fn instruction(probe: &Probe, scene: &Scene, signal: &str) -> Result<Diagnosis> {
    let instruction = scene.instruction(probe).await?;
    let report = match (signal, &instruction) {
        ("SIGSYS", _) => {
            Report::new(Kind::Abort, "SIGSYS: a seccomp filter or the kernel refused a system call")
        }
        ("SIGTRAP", _) => Report::new(Kind::Abort, "SIGTRAP from a trap instruction in the program"),
        (_, Some(instruction)) if instruction.is("ud") => Report::new(
            Kind::Abort,
            "SIGILL from a trap that the compiler put there (__builtin_trap, or unreachable code)",
        ),
        _ if scene.own() == Some(0) || scene.frames.first().is_some_and(|frame| frame.function != "??") => {
            let name = instruction.map(|it| format!(" `{}`", it.mnemonic)).unwrap_or_default();
            Report::new(Kind::Abort, format!("SIGILL: this CPU cannot execute the instruction{name}"))
        }
        _ => return jump(probe, scene).await,
    };
    Diagnosis::at(probe, scene, report, None).await
}

async fn memory(probe: &Probe, scene: &Scene, signal: &str, address: Option<u64>) -> Result<Diagnosis> {
    if !scene.maps.is_code(scene.pc()) || address == Some(scene.pc()) {
        return jump(probe, scene).await;
    }
    let instruction = scene.instruction(probe).await?;
    let memory = instruction.as_ref().and_then(|instruction| instruction.memory());
    let is = |stem| instruction.as_ref().is_some_and(|instruction| instruction.is(stem));
    let mut operand = None;
    if let Some(expression) = memory.as_ref().and_then(|memory| memory.address()) {
        operand = probe.number(scene.at(0), &expression).await?;
    }
    let sp = probe.number(scene.at(0), "$sp").await?.unwrap_or(0);
    let pushed =
        (is("push") || is("call")).then(|| sp.wrapping_sub(8)).filter(|&slot| !scene.maps.allows(slot, 'w'));
    let address = address.or(pushed).or(operand);
    if !is("ret")
        && !is("leave")
        && let Some(report) = stack_overflow(probe, scene, address, sp).await?
    {
        return Diagnosis::at(probe, scene, report, None).await;
    }
    if let Some(instruction) = instruction.as_ref().filter(|_| is("call") || is("jmp")) {
        // A jump to an address that no program can have faults before it is made.
        let target = match operand {
            Some(slot) => probe.word(scene.at(0), slot, 8).await?,
            None => probe.number(scene.at(0), &instruction.operands.concat().replace("*%", "$")).await?,
        };
        if let Some(target) = target.filter(|&target| !scene.maps.is_code(target)) {
            return bad_call(probe, scene, 0, target).await;
        }
    }
    let is_write = instruction.as_ref().filter(|_| memory.is_some()).map(|instruction| instruction.stores());
    let access = Access { address, is_write, base: memory.and_then(|memory| memory.base) };
    let culprit =
        if is("ret") || is("leave") { None } else { suspect::of_access(probe, scene, &access).await? };
    if let Some(diagnosis) = smash::diagnose(probe, scene, &access, culprit.as_ref()).await? {
        return Ok(diagnosis);
    }
    if culprit.is_none()
        && let Some(diagnosis) = heap::crash_in_allocator(probe, scene, signal).await?
    {
        return Ok(diagnosis);
    }
    bad_access(probe, scene, signal, &access, culprit).await
}

async fn bad_access(
    probe: &Probe,
    scene: &Scene,
    signal: &str,
    access: &Access,
    culprit: Option<Culprit>,
) -> Result<Diagnosis> {
    let verb = access.is_write.map_or("an access", |is_write| if is_write { "a write" } else { "a read" });
    let callee = match scene.own() {
        Some(own) => scene.callee(probe, own).await?.map(|name| format!(" in {name}")).unwrap_or_default(),
        None => String::new(),
    };
    let mapping = access.address.and_then(|address| scene.maps.find(address));
    let is_overrun = access.address.is_some_and(|address| scene.maps.overrun(address).is_some());
    let place = match access.address {
        Some(address) => format!("of {address:#x} ({})", scene.maps.describe(address)),
        None => "of an address that no program can have".into(),
    };
    let is_low = access.address.is_some_and(|address| address < NULL_REACH);
    // A member of a null pointer has a small, aligned address. Any other small number was never a pointer.
    let is_null = |bits: u64| bits == 0 || (is_low && bits < 4096 && bits.is_multiple_of(4));
    let kind = match &culprit {
        Some(Culprit::Length(_)) => Kind::BufferOverflow,
        _ if is_overrun => Kind::BufferOverflow,
        Some(Culprit::Pointer(suspect)) if is_null(suspect.bits) => Kind::NullDereference,
        None if is_low && mapping.is_none() => Kind::NullDereference,
        _ => Kind::BadAccess,
    };
    // The pointer of a loop that ran away was last written by that loop, and a short file is no pointer's fault.
    let is_traceable = matches!(culprit, Some(Culprit::Length(_)))
        || !(is_overrun || (signal == "SIGBUS" && mapping.is_some()));
    let mut facts = Vec::new();
    let (subject, suspect) = match culprit {
        Some(Culprit::Pointer(suspect)) => {
            facts.extend(as_text(suspect.bits).map(|text| format!("Its bytes are the text {text:?}.")));
            (format!("{}: ", suspect.statement()), Some(suspect))
        }
        Some(Culprit::Index(suspect, array)) => {
            (format!("the index {}, outside {array}: ", suspect.statement()), Some(suspect))
        }
        Some(Culprit::Length(suspect)) => (format!("the length {}: ", suspect.statement()), Some(suspect)),
        None => (String::new(), None),
    };
    match mapping {
        Some(mapping) if signal == "SIGBUS" && mapping.is_file() => {
            facts.push(format!("The mapped file {} does not reach that far.", mapping.name));
        }
        Some(mapping) if !mapping.allows('w') && mapping.allows('r') && !is_overrun => {
            facts.push("That memory is read-only, as string literals and constants are.".into());
        }
        Some(mapping) if mapping.allows('w') && access.address.is_some_and(|address| address % 16 != 0) => {
            facts.push("The address is valid but not aligned, which this instruction may require.".into());
        }
        _ => {}
    }
    let report =
        Report { facts, ..Report::new(kind, format!("{subject}{signal} on {verb} {place}{callee}")) };
    let mut diagnosis =
        Diagnosis::at(probe, scene, report, suspect.filter(|_| is_traceable).map(Lead::Value)).await?;
    if kind != Kind::NullDereference {
        add_values(probe, scene, &mut diagnosis.report).await?;
    }
    Ok(diagnosis)
}

pub async fn add_values(probe: &Probe, scene: &Scene, report: &mut Report) -> Result<()> {
    if let Some(own) = scene.own()
        && let Some((source, line)) = scene.source(probe, own).await?
    {
        let mut data = probe.data_of(scene.at(own), source.statement(line)).await?;
        data.retain(|datum| !report.summary.contains(&format!("`{}` is", datum.expr)));
        report
            .facts
            .extend((!data.is_empty()).then(|| format!("On that line: {}.", listed(&data).join(", "))));
    }
    Ok(())
}

async fn stack_overflow(
    probe: &Probe,
    scene: &Scene,
    address: Option<u64>,
    sp: u64,
) -> Result<Option<Report>> {
    /// Probes, the red zone and a new frame's first stores lie this far below the stack pointer at most.
    const BELOW: u64 = 64 << 10;
    const LARGEST_FRAME: u64 = 16 << 30;
    let Some(address) = address.filter(|&address| address >= sp.saturating_sub(BELOW)) else {
        return Ok(None);
    };
    let is_stack = |mapping: &&crate::parse::fault::maps::Mapping| mapping.allows('w') && !mapping.is_file();
    let Some(stack) = scene.maps.0.iter().filter(is_stack).find(|mapping| mapping.start > address) else {
        return Ok(None);
    };
    let has_left =
        !scene.maps.allows(sp, 'w') && stack.start.checked_sub(sp).is_some_and(|gap| gap < LARGEST_FRAME);
    let is_at_edge = address <= sp && (stack.start..stack.end).contains(&sp);
    // A very large frame can carry the stack pointer over the gap and into another mapping.
    let has_jumped = address.abs_diff(sp) < BELOW && stack.name == "[stack]";
    if !has_left && !is_at_edge && !has_jumped {
        return Ok(None);
    }
    let count = |function: &str| scene.frames.iter().filter(|frame| frame.function == function).count();
    let mut recursive = Vec::new();
    let mut next = 0;
    while let Some(own) = scene.own_from(next) {
        let site = scene.site(probe, own).await?;
        let repeats = scene.frames.iter().filter(|it| it.address == scene.frames[own].address).count();
        if count(&scene.frames[own].function) >= 3 && repeats >= 2 && !recursive.contains(&site) {
            recursive.push(site);
        }
        next = own + 1;
    }
    let top = match probe.number(scene.at(scene.frames.len().saturating_sub(1)), "$sp").await? {
        Some(outer) if outer > sp => outer,
        _ => stack.end,
    };
    let size = (top - sp).max(1);
    let innermost = scene.own_site(probe).await?.unwrap_or_default().function;
    let Some(first) = recursive.iter().find(|site| site.function == innermost).or(recursive.first()) else {
        let summary = format!("the stack is used up with no recursion: its frames take {} KiB", size >> 10);
        return Ok(Some(Report::new(Kind::StackOverflow, summary)));
    };
    let seen = scene
        .frames
        .iter()
        .filter(|frame| crate::parse::fault::plain_name(&frame.function) == first.function)
        .count();
    let times = match scene.frames.len() {
        MAX_FRAMES => format!("about {}", seen.max(1) as u64 * stack.end.saturating_sub(sp) / size),
        _ => seen.to_string(),
    };
    let mut report = Report::new(
        Kind::StackOverflow,
        format!("`{}` recurses {times} times and uses up the stack", first.function),
    );
    recursive.into_iter().for_each(|site| report.relate("recursion", site, ""));
    Ok(Some(report))
}

/// The program counter is not in any code.
async fn jump(probe: &Probe, scene: &Scene) -> Result<Diagnosis> {
    let [sp, top, popped] = probe.numbers(scene.at(0), ["$sp", "*(void**)$sp", "((void**)$sp)[-1]"]).await?;
    let caller = scene.frames.get(1).filter(|caller| scene.maps.is_code(caller.address));
    let was_called = match caller {
        Some(caller) if scene.is_x86 => {
            Some(caller.address) == top
                && scene.code_before(probe, 1).await?.last().is_some_and(|last| last.is("call"))
        }
        caller => caller.is_some(),
    };
    match sp {
        _ if was_called => bad_call(probe, scene, 1, scene.pc()).await,
        Some(sp) if popped == Some(scene.pc()) => smash::after_return(probe, scene, sp - 8).await,
        _ => {
            let place = scene.maps.describe(scene.pc());
            let summary = format!(
                "the program jumped to {:#x} ({place}), and the stack does not tell from where",
                scene.pc()
            );
            Diagnosis::at(probe, scene, Report::new(Kind::BadJump, summary), None).await
        }
    }
}

async fn bad_call(probe: &Probe, scene: &Scene, frame: usize, target: u64) -> Result<Diagnosis> {
    let suspect = suspect::of_call(probe, scene, frame, target).await?;
    let subject =
        suspect.as_ref().map(|suspect: &Suspect| format!("{}: ", suspect.statement())).unwrap_or_default();
    let summary =
        format!("{subject}a call to {target:#x} ({}), which is not code", scene.maps.describe(target));
    let facts = as_text(target).map(|text| format!("Its bytes are the text {text:?}.")).into_iter().collect();
    Diagnosis::at(
        probe,
        scene,
        Report { facts, ..Report::new(Kind::BadJump, summary) },
        suspect.map(Lead::Value),
    )
    .await
}
