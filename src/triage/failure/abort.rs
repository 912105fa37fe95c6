//! SIGABRT, and the Rust panics that may end without one.

use anyhow::Result;

use super::lead::{Lead, WrongArgument};
use super::symptom::{Abort, Failure, Note, Symptom};
use super::{heap, sanitizer, smash};
use crate::program::last_words::{self, LastWords, Panic};
use crate::program::libc::{self, ALARMS};
use crate::protocol::triage::Site;
use crate::triage::scene::{Scene, calls, naming};

pub fn is_raising(scene: &Scene) -> bool {
    let innermost = || scene.frames.iter().take(6);
    innermost()
        .any(|frame| frame.function == "kill" || ALARMS.iter().any(|name| frame.function.contains(name)))
        || innermost().next().is_some_and(|frame| frame.function == "__restore_sigs")
}

pub async fn read(scene: &Scene, output: &str) -> Result<Failure> {
    if let Some(failure) = sanitizer::fatal(scene, output).await? {
        return Ok(Failure { stack: scene.stack(), scene: Some(scene.clone()), ..failure });
    }
    let own = scene.own().unwrap_or(0);
    let (symptom, lead) = match last_words(scene, output).await? {
        Some(LastWords::Heap { message }) => return heap::aborted(scene, message).await,
        Some(LastWords::StackProtector) => return smash::protected(scene).await,
        None if scene.has_frame("__stack_chk_fail") => return smash::protected(scene).await,
        None if scene.has_frame("panicking::") => {
            let failure = panicked(scene, last_words::panics(output).into_iter().next()).await?;
            return Ok(Failure { scene: Some(scene.clone()), ..failure });
        }
        Some(LastWords::Fortify) => {
            let callee = calls::callee(scene, own).await?;
            let which = callee.as_deref().and_then(libc::length_argument).map(WrongArgument::Length);
            (Symptom::Fortified { callee }, which.map(|which| Lead::Argument { frame: own, which }))
        }
        Some(LastWords::AllocationFailed { bytes }) => (Symptom::AllocationFailed { bytes }, None),
        Some(LastWords::StackOverflow) => (Symptom::StackUsedUp { bytes: None }, None),
        Some(LastWords::Terminate { reason }) if scene.has_frame("~thread") => {
            (Symptom::Aborted(Abort::ThreadNotJoined(reason)), None)
        }
        Some(LastWords::Terminate { reason }) => (Symptom::Aborted(Abort::Terminated(reason)), None),
        Some(LastWords::Exception { type_name, message }) => {
            (Symptom::Exception { type_name, message }, Some(Lead::Condition))
        }
        Some(LastWords::Assertion { condition }) => {
            (Symptom::Assertion { condition: Some(condition) }, Some(Lead::Condition))
        }
        None if scene.has_frame("__assert_fail") => {
            (Symptom::Assertion { condition: None }, Some(Lead::Condition))
        }
        None => (Symptom::Aborted(Abort::Called), Some(Lead::Condition)),
    };
    let mut named = Vec::new();
    if let (Symptom::Assertion { condition: Some(condition) }, Some((source, _))) =
        (&symptom, scene.source_of(&scene.place(own)).await?)
    {
        named = naming::evaluate(scene, own, source.mentions_in(condition)).await?;
    }
    if named.is_empty() && scene.own().is_some() && !matches!(symptom, Symptom::Aborted(_)) {
        named = naming::in_frame(scene, own).await?;
    }
    Ok(Failure { values: naming::telling(&named), ..Failure::at(scene, symptom, lead).await? })
}

async fn last_words(scene: &Scene, output: &str) -> Result<Option<LastWords>> {
    // glibc keeps its message, so a core has it too.
    let kept = match scene.number(0, "*(char**)&__abort_msg").await? {
        Some(record @ 1..) => scene.string(record + 4).await?,
        _ => String::new(),
    };
    // Unless the allocator raised the abort, a line in its words is only something that the program printed.
    let is_in_allocator = scene.has_frame("free") || scene.has_frame("alloc");
    let printed =
        last_words::parse(output).filter(|words| is_in_allocator || !matches!(words, LastWords::Heap { .. }));
    match last_words::parse(&kept).or(printed) {
        None => exception_in_flight(scene).await,
        words => Ok(words),
    }
}

/// `scene` is at the panic, or was.
pub async fn panicked(scene: &Scene, panic: Option<Panic>) -> Result<Failure> {
    let mut failure =
        Failure::formerly_at(scene, Symptom::Panic(panic.clone()), Some(Lead::Condition)).await?;
    if let Some(Panic { site, .. }) =
        panic.filter(|_| failure.location.as_ref().is_none_or(|site| site.line.is_none()))
    {
        let function = failure.location.take().map(|site| site.function).unwrap_or_default();
        failure.location = Some(Site { function, ..site.clone() });
        failure.notes.push(Note::PanicNames(site));
    }
    Ok(failure)
}

/// Without the program's output, as in a core, the exception is found in memory: `__cxa_throw` keeps a pointer to
/// its header, which starts with a known class, and the type and the object lie at fixed distances from that.
async fn exception_in_flight(scene: &Scene) -> Result<Option<LastWords>> {
    const CLASS: u64 = u64::from_be_bytes(*b"GNUCC++\0");
    const TYPE_BEFORE: u64 = 80;
    const OBJECT_AFTER: u64 = 32;
    let is_throw = |function: &str| function.contains("__cxa_throw") || function.contains("__cxa_rethrow");
    let Some(throw) = scene.frames.iter().position(|frame| is_throw(&frame.function)) else {
        return Ok(None);
    };
    for register in scene.cpu.map_or(&[][..], |cpu| cpu.preserved) {
        let Some(header) = scene.register(throw, register).await? else { continue };
        if scene.word(header, 8).await? != Some(CLASS) {
            continue;
        }
        let type_info = scene.word(header - TYPE_BEFORE, 8).await?.unwrap_or(0);
        let symbol = scene.probe.symbol(scene.at(0), type_info).await?.map(|it| it.name).unwrap_or_default();
        let Some(type_name) = symbol.strip_prefix("typeinfo for ") else { continue };
        // The standard exceptions that have a message keep a pointer to it after their vtable.
        let has_message = type_name.starts_with("std::") && !type_name.starts_with("std::bad_");
        let message = match scene.word(header + OBJECT_AFTER + 8, 8).await? {
            Some(text) if has_message => Some(scene.string(text).await?).filter(|text| !text.is_empty()),
            _ => None,
        };
        let type_name = type_name.split('@').next().unwrap_or(type_name).into();
        return Ok(Some(LastWords::Exception { type_name, message }));
    }
    Ok(Some(LastWords::Exception { type_name: "exception".into(), message: None }))
}
