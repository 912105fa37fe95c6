//! A smashed stack: which function's frame was overwritten, and which of its arrays ran over.

use anyhow::Result;

use super::datum::as_text;
use super::probe::Probe;
use super::scene::Scene;
use super::suspect::{Access, Culprit};
use super::{Diagnosis, Lead};
use crate::gdb::frames::is_own_code;
use crate::parse::fault::{short_name, x86};
use crate::protocol::triage::{Kind, Report, Site};

/// How far below the stack pointer the remains of a frame are looked for.
const STALE_BYTES: u64 = 64 << 10;
const MAX_STALE_RETURNS: usize = 40;
const MAX_ARRAY_BYTES: u64 = 1 << 20;
const UNBOUNDED_WRITERS: [&str; 9] =
    ["strcpy", "strcat", "sprintf", "vsprintf", "gets", "stpcpy", "memcpy", "strncpy", "strncat"];

fn shown(value: u64) -> String {
    as_text(value).map_or(format!("{value:#x}"), |text| format!("{value:#x}, the text {text:?}"))
}

/// `None` when the stack is whole.
pub async fn diagnose(
    probe: &Probe,
    scene: &Scene,
    access: &Access,
    culprit: Option<&Culprit>,
) -> Result<Option<Diagnosis>> {
    let broken = (1..scene.frames.len()).find(|&index| !scene.maps.is_code(scene.frames[index].address));
    let Some(broken) = broken.filter(|&broken| !scene.is_in_system_library(broken - 1)) else {
        return frame_pointer(probe, scene, access).await;
    };
    let (victim, value) = (broken - 1, scene.frames[broken].address);
    let mut slot = probe.number(scene.at(broken), "$sp").await?.map(|sp| sp.wrapping_sub(8));
    if let Some(address) = slot
        && probe.word(scene.at(0), address, 8).await? != Some(value)
    {
        slot = None;
    }
    if slot.is_none() && scene.is_x86 {
        return frame_pointer(probe, scene, access).await;
    }
    let function = scene.site(probe, victim).await?.function;
    let summary = format!("the stack is smashed: the return address of `{function}` is {}", shown(value));
    let mut report = Report::new(Kind::BufferOverflow, summary);
    if let Some(Culprit::Pointer(suspect) | Culprit::Index(suspect, _) | Culprit::Length(suspect)) = culprit {
        report.facts.push(format!("It faulted before it could return, since {}.", suspect.statement()));
    }
    overrun_arrays(probe, scene, victim, &mut report).await?;
    let lead = slot.map(|address| Lead::Overwritten {
        address,
        what: format!("the return address of `{function}`"),
        own_writes: 0,
    });
    Diagnosis::at(probe, scene, report, lead).await.map(Some)
}

/// A short overflow reaches only the saved frame pointer, and it is the caller that faults.
async fn frame_pointer(probe: &Probe, scene: &Scene, access: &Access) -> Result<Option<Diagnosis>> {
    let code = if scene.own() == Some(0) { scene.instructions(probe, 0).await? } else { Vec::new() };
    let keeps_frame = code.iter().take(4).any(|it| it.is("mov") && it.operands == ["%rsp", "%rbp"]);
    let is_leaving = code.iter().any(|it| it.address == scene.pc() && it.is("leave"));
    if !keeps_frame || !(is_leaving || access.base.as_deref() == Some("rbp")) {
        return Ok(None);
    }
    let [Some(sp), Some(rbp)] = probe.numbers(scene.at(0), ["$sp", "$rbp"]).await? else { return Ok(None) };
    if scene.maps.allows(rbp, 'w') {
        return Ok(None);
    }
    let callee =
        code.iter().rfind(|it| it.address < scene.pc() && it.is("call")).and_then(|it| it.symbol.as_ref());
    let after = callee.map(|name| format!(" after the call to `{}`", short_name(name))).unwrap_or_default();
    let summary = format!("the stack is smashed: the frame pointer is {}{after}", shown(rbp));
    let is_in_slot = probe.word(scene.at(0), sp - 16, 8).await? == Some(rbp);
    let lead = is_in_slot.then(|| Lead::Overwritten {
        address: sp - 16,
        what: "the saved frame pointer".into(),
        own_writes: 1,
    });
    Diagnosis::at(probe, scene, Report::new(Kind::BufferOverflow, summary), lead).await.map(Some)
}

/// The stack protector has found its canary changed.
pub async fn protected(probe: &Probe, scene: &Scene) -> Result<Diagnosis> {
    let mut report = Report::new(Kind::BufferOverflow, "the stack protector found the frame overwritten");
    let Some(own) = scene.own() else { return Diagnosis::at(probe, scene, report, None).await };
    overrun_arrays(probe, scene, own, &mut report).await?;
    let mut lead = None;
    if let Some(slot) = x86::canary_slot(&scene.instructions(probe, own).await?) {
        let what = format!("the stack canary of `{}`", scene.site(probe, own).await?.function);
        lead = probe.number(scene.at(own), &slot).await?.map(|address| Lead::Overwritten {
            address,
            what,
            own_writes: 1,
        });
    }
    Diagnosis::at(probe, scene, report, lead).await
}

/// A function has returned through `slot` into nowhere, and left no frame.
pub async fn after_return(probe: &Probe, scene: &Scene, slot: u64) -> Result<Diagnosis> {
    let location = returned_from(probe, scene, slot).await?;
    let function = location.as_ref().map_or("a function".into(), |site| format!("`{}`", site.function));
    let place = location.as_ref().map(|site| format!(", at {site}")).unwrap_or_default();
    let summary = format!("the stack is smashed: {function} returned to {}{place}.", shown(scene.pc()));
    let report = Report { location, ..Report::new(Kind::BufferOverflow, summary) };
    let lead = Lead::Overwritten { address: slot, what: "the return address".into(), own_writes: 0 };
    Ok(Diagnosis { lead: Some(lead), scene: Some(scene.clone()), ..report.into() })
}

/// The calls that the function made have left their return addresses below its frame. One of those is its own when
/// the frame that its prologue sets up ends exactly at `slot`.
async fn returned_from(probe: &Probe, scene: &Scene, slot: u64) -> Result<Option<Site>> {
    let at = scene.at(0);
    let floor = scene.maps.find(slot).map_or(slot, |stack| stack.start.max(slot.saturating_sub(STALE_BYTES)));
    let bytes = probe.read(at, floor, slot - floor).await?;
    let words = bytes
        .as_chunks()
        .0
        .iter()
        .enumerate()
        .map(|(index, word)| (floor + 8 * index as u64, u64::from_le_bytes(*word)));
    let is_own = |word| {
        scene.maps.find(word).is_some_and(|it| it.allows('x') && !super::scene::is_system_module(&it.name))
    };
    for (address, word) in words.rev().filter(|(_, word)| is_own(*word)).take(MAX_STALE_RETURNS) {
        let code = probe.disassemble(at, &format!("-a {word:#x}")).await?;
        let follows_call = code.iter().rfind(|it| it.address < word).is_some_and(|it| it.is("call"));
        if follows_call && address + 8 + x86::frame_size(&code) == slot {
            return last_line(probe, scene, word).await;
        }
    }
    Ok(None)
}

/// Names each character array of the frame whose text does not end within it, and the calls that fill it.
async fn overrun_arrays(probe: &Probe, scene: &Scene, frame: usize, report: &mut Report) -> Result<()> {
    let at = scene.at(frame);
    let mut overrun = Vec::new();
    for (name, _) in probe.variables(at).await?.iter().filter(|(_, type_name)| type_name.contains("char [")) {
        let Some(array) = probe.datum(at, name).await?.filter(|array| array.size < MAX_ARRAY_BYTES) else {
            continue;
        };
        let Some(address) = array.address else { continue };
        let length = probe
            .read(at, address, array.size + STALE_BYTES)
            .await?
            .iter()
            .take_while(|&&byte| byte != 0)
            .count();
        if length as u64 >= array.size {
            overrun.push((address, array, length));
        }
    }
    // Text that runs over one array fills those above it too.
    let Some((_, array, length)) = overrun.into_iter().min_by_key(|(address, ..)| *address) else {
        return Ok(());
    };
    report.facts.push(format!(
        "`{}` is a {}, and the text in it runs on for at least {length} bytes.",
        array.expr, array.type_name
    ));
    let site = scene.site(probe, frame).await?;
    let Some((source, line)) = scene.source(probe, frame).await? else { return Ok(()) };
    let Some(function) = source.function(&short_name(&site.function), line) else { return Ok(()) };
    for call in function.body.calls().into_iter().filter(|call| call.line <= line) {
        if UNBOUNDED_WRITERS.contains(&&*call.name) && call.arguments.first() == Some(&array.expr) {
            let site = probe.with_code(Site { line: Some(call.line), ..site.clone() }).await?;
            report.relate("fills-buffer", site, format!("writes to `{}`, going by the source", array.expr));
        }
    }
    Ok(())
}

/// Where the function that holds `address` returns.
pub async fn last_line(probe: &Probe, scene: &Scene, address: u64) -> Result<Option<Site>> {
    let code = probe.disassemble(scene.at(0), &format!("-a {address:#x}")).await?;
    let Some(last) = code.iter().rfind(|it| it.is("ret")).or(code.last()) else { return Ok(None) };
    let site =
        match probe.locate(&format!("*{:#x}", last.address)).await?.iter().find(|frame| is_own_code(frame)) {
            Some(frame) => frame.into(),
            None => Site {
                function: probe.symbol(scene.at(0), address).await?.unwrap_or_default().0,
                ..Site::default()
            },
        };
    probe.with_code(site).await.map(Some)
}
