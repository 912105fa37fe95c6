//! SIGABRT, and the Rust panics that may end without one.

use anyhow::Result;

use super::datum::listed;
use super::probe::Probe;
use super::scene::Scene;
use super::suspect::{self, Suspect};
use super::{Diagnosis, Lead, heap, sanitizer, signal, smash};
use crate::gdb::shorten;
use crate::parse::fault::last_words::{self, LastWords, Panic};
use crate::parse::fault::source::Source;
use crate::protocol::triage::{Kind, Report};

const MAX_MESSAGE_BYTES: usize = 300;

pub fn is_raising(scene: &Scene) -> bool {
    ["raise", "abort", "gsignal", "pthread_kill"]
        .iter()
        .any(|name| scene.frames.iter().take(6).any(|it| it.function.contains(name)))
}

pub async fn diagnose(probe: &Probe, scene: &Scene, output: &str) -> Result<Diagnosis> {
    if let Some(report) = sanitizer::fatal(probe, output).await? {
        let stack = scene.stack();
        return Ok(Diagnosis { scene: Some(scene.clone()), ..Report { stack, ..report }.into() });
    }
    // glibc keeps its message, so a core has it too.
    let kept = match probe.number(scene.at(0), "*(char**)&__abort_msg").await? {
        Some(record @ 1..) => probe.string(scene.at(0), record + 4).await?,
        _ => String::new(),
    };
    let mut words = last_words::parse(&kept).or_else(|| last_words::parse(output));
    // Unless glibc raised the abort, such a line is only something that the program printed.
    if kept.is_empty()
        && matches!(words, Some(LastWords::Heap { .. }))
        && !scene.has_frame("free")
        && !scene.has_frame("alloc")
    {
        words = None;
    }
    if words.is_none() {
        words = exception_in_flight(probe, scene).await?;
    }
    let report = match words {
        Some(LastWords::Assertion { condition }) => return assertion(probe, scene, &condition).await,
        Some(LastWords::Heap { message }) => return heap::aborted(probe, scene, &message).await,
        Some(LastWords::StackProtector) => return smash::protected(probe, scene).await,
        None if scene.has_frame("__stack_chk_fail") => return smash::protected(probe, scene).await,
        Some(LastWords::Fortify) => {
            let callee = scene.callee(probe, scene.own().unwrap_or(0)).await?.unwrap_or("the call".into());
            let mut report = Report::new(
                Kind::BufferOverflow,
                format!("_FORTIFY_SOURCE stopped {callee} from overrunning its buffer"),
            );
            signal::add_values(probe, scene, &mut report).await?;
            report
        }
        Some(LastWords::Exception { type_name, message }) => {
            let kind =
                if type_name == "std::bad_alloc" { Kind::OutOfMemory } else { Kind::UncaughtException };
            let suspect = suspect::of_complaint(probe, scene, message.as_deref().unwrap_or_default()).await?;
            let message = message
                .filter(|message| *message != type_name)
                .map(|it| format!(" {:?}", shorten(&it, MAX_MESSAGE_BYTES)));
            let mut report =
                Report::new(kind, format!("nothing caught the {type_name}{}", message.unwrap_or_default()));
            signal::add_values(probe, scene, &mut report).await?;
            return Diagnosis::at(probe, scene, report, suspect.map(Lead::Value)).await;
        }
        Some(LastWords::AllocationFailed { bytes }) => {
            Report::new(Kind::OutOfMemory, format!("an allocation of {bytes} bytes failed"))
        }
        Some(LastWords::StackOverflow) => {
            Report::new(Kind::StackOverflow, "the thread has used up its stack")
        }
        Some(LastWords::Terminate { reason }) if scene.has_frame("~thread") => {
            Report::new(Kind::Abort, format!("a std::thread was destroyed without join or detach ({reason})"))
        }
        Some(LastWords::Terminate { reason }) => {
            Report::new(Kind::Abort, format!("the runtime says \"{reason}\""))
        }
        None if scene.has_frame("panicking::") => {
            return panic(probe, scene, last_words::panics(output).first()).await;
        }
        None if scene.has_frame("__assert_fail") => Report::new(Kind::Assertion, "an assertion failed"),
        None => Report::new(Kind::Abort, "the program called abort"),
    };
    Diagnosis::at(probe, scene, report, None).await
}

async fn assertion(probe: &Probe, scene: &Scene, condition: &str) -> Result<Diagnosis> {
    let mut report =
        Report::new(Kind::Assertion, format!("`{}` is false", shorten(condition, MAX_MESSAGE_BYTES)));
    let mut lead = None;
    if let Some(own) = scene.own() {
        let data = probe.data_of(scene.at(own), Source::new(condition.into()).statement(1)).await?;
        if data.is_empty() {
            signal::add_values(probe, scene, &mut report).await?;
        } else {
            report.facts.push(format!("Here {}.", listed(&data).join(", ")));
        }
        lead = data.into_iter().find_map(|datum| Suspect::new(datum, own)).map(Lead::Value);
    }
    Diagnosis::at(probe, scene, report, lead).await
}

pub async fn panic(probe: &Probe, scene: &Scene, panic: Option<&Panic>) -> Result<Diagnosis> {
    let summary = match panic {
        Some(panic) => {
            format!("thread '{}' panicked: {}", panic.thread, shorten(&panic.message, MAX_MESSAGE_BYTES))
        }
        None => "a thread panicked".into(),
    };
    let message = panic.map_or("", |panic| &panic.message);
    let names_a_value = ["index", "zero"].iter().any(|word| message.contains(word));
    let lead = match suspect::of_complaint(probe, scene, message).await? {
        Some(suspect) => Some(Lead::Value(suspect)),
        None => names_a_value.then_some(Lead::Unwound),
    };
    let mut diagnosis = Diagnosis::at(probe, scene, Report::new(Kind::Panic, summary), lead).await?;
    let report = &mut diagnosis.report;
    if let Some(panic) = panic.filter(|_| report.location.as_ref().is_none_or(|site| site.line.is_none())) {
        let function = report.location.take().map(|site| site.function).unwrap_or_default();
        report.facts.push(format!("The panic names {}.", panic.site));
        report.location = Some(crate::protocol::triage::Site { function, ..panic.site.clone() });
    }
    Ok(diagnosis)
}

/// Without the program's output, as in a core, the exception is found in memory: `__cxa_throw` keeps a pointer to
/// its header, which starts with a known class, and the type and the object lie at fixed distances from that.
async fn exception_in_flight(probe: &Probe, scene: &Scene) -> Result<Option<LastWords>> {
    const CLASS: u64 = u64::from_be_bytes(*b"GNUCC++\0");
    const TYPE_BEFORE: u64 = 80;
    const OBJECT_AFTER: u64 = 32;
    let is_throw = |function: &str| function.contains("__cxa_throw") || function.contains("__cxa_rethrow");
    let throw = scene.frames.iter().position(|frame| is_throw(&frame.function));
    let Some(throw) = throw.filter(|_| scene.is_x86) else { return Ok(None) };
    let at = scene.at(throw);
    for header in probe.numbers(at, ["$rbx", "$rbp", "$r12", "$r13"]).await?.into_iter().flatten() {
        if probe.word(at, header, 8).await? != Some(CLASS) {
            continue;
        }
        let type_info = probe.word(at, header - TYPE_BEFORE, 8).await?.unwrap_or(0);
        let symbol = probe.symbol(at, type_info).await?.unwrap_or_default().0;
        let Some(type_name) = symbol.strip_prefix("typeinfo for ") else { continue };
        // The standard exceptions that have a message keep a pointer to it after their vtable.
        let has_message = type_name.starts_with("std::") && !type_name.starts_with("std::bad_");
        let message = match probe.word(at, header + OBJECT_AFTER + 8, 8).await? {
            Some(text) if has_message => Some(probe.string(at, text).await?).filter(|text| !text.is_empty()),
            _ => None,
        };
        let type_name = type_name.split('@').next().unwrap_or(type_name).into();
        return Ok(Some(LastWords::Exception { type_name, message }));
    }
    Ok(Some(LastWords::Exception { type_name: "exception".into(), message: None }))
}
