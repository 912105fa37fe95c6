//! The sentence for a symptom.

use std::time::Duration;

use crate::gdb::shorten;
use crate::protocol::triage::{Check, Difference};
use crate::text::plural;
use crate::triage::case::Case;
use crate::triage::evidence::Thing;
use crate::triage::failure::*;
use crate::triage::probe::{Datum, as_text};

const MAX_MESSAGE_BYTES: usize = 300;
const MAX_CLAUSES: usize = 4;

/// With the test that fails, and its check.
pub fn of_case(case: &Case) -> String {
    let test = case.suite.as_ref().map(|suite| format!("the test `{}` fails: ", suite.chosen.name));
    let place = case.failure.location.as_ref().map(|site| format!(", at {site}")).unwrap_or_default();
    let quoted = |text: &String| shorten(text, MAX_MESSAGE_BYTES);
    let what = match &case.check {
        Some(Check { expression, actual: Some(actual), expected }) => {
            let subject = expression.as_ref().map_or("the value".into(), |it| format!("`{}`", quoted(it)));
            let instead = expected.as_ref().map(|it| format!(", and {} was expected", quoted(it)));
            format!("{subject} gives {}{}{place}.", quoted(actual), instead.unwrap_or_default())
        }
        Some(Check { expression: Some(expression), .. }) => {
            format!("`{}` does not hold{place}.", quoted(expression))
        }
        _ => summary(&case.failure),
    };
    test.unwrap_or_default() + &what
}

fn difference(Difference { line, actual, expected }: &Difference) -> String {
    match (actual, expected) {
        (Some(actual), Some(expected)) => {
            format!("line {line} of the output is {actual:?}, and {expected:?} was expected")
        }
        (Some(actual), None) => format!("the output should end before line {line}, which is {actual:?}"),
        (None, expected) => {
            format!("the output lacks line {line}, {:?}", expected.as_deref().unwrap_or_default())
        }
    }
}

pub fn summary(failure: &Failure) -> String {
    let place = failure.location.as_ref().map(|site| format!(", at {site}")).unwrap_or_default();
    let mut summary = format!("{}{place}.", clause(&failure.symptom));
    if let Symptom::Deadlock(waiters) = &failure.symptom {
        summary
            .extend(waiters.iter().skip(1).take(MAX_CLAUSES).map(|it| format!(" In turn, {}.", waits(it))));
    }
    summary
}

/// Such as "`p` is NULL".
fn statement(datum: &Datum) -> String {
    format!("`{}` is {}", datum.expr, datum.shown())
}

pub fn blame(culprit: &Culprit) -> String {
    match culprit {
        Culprit::Pointer(pointer) => statement(pointer),
        Culprit::Index { index, array } if array.is_array() => {
            format!("the index {}, outside `{}` ({})", statement(index), array.expr, array.type_name)
        }
        Culprit::Index { index, array } => {
            format!("the index {}, outside `{}`", statement(index), array.expr)
        }
        Culprit::Length(length) => format!("the length {}", statement(length)),
    }
}

fn shown(value: u64) -> String {
    as_text(value).map_or(format!("{value:#x}"), |text| format!("{value:#x}, the text {text:?}"))
}

fn after(time: Duration) -> String {
    if time.is_zero() {
        String::new()
    } else {
        format!(" after {} s", (time.as_secs_f32() * 10.0).round() / 10.0)
    }
}

fn ending(ending: &Ending) -> String {
    match ending {
        Ending::Status(status) => format!("exited with status {status}"),
        Ending::Signal(signal) => format!("was ended by {signal}"),
        Ending::TimeLimit(limit) => format!("was ended{}", after(*limit)),
        Ending::OomKiller => "was ended by the OOM killer".into(),
    }
}

/// Such as "in fgets (read on fd 0)".
fn awaited(waiter: &Waiter) -> String {
    match &waiter.wait {
        Wait::Lock { lock, holder: Holder::Thread(thread) } if *thread == waiter.scene.thread => {
            format!("for {lock}, which it holds itself")
        }
        Wait::Lock { lock, holder: Holder::Thread(thread) } => {
            format!("for {lock}, which thread {thread} holds")
        }
        Wait::Lock { lock, holder: Holder::Gone(tid) } => {
            format!("for {lock}, whose holder (LWP {tid}) is not in this process any more")
        }
        Wait::Lock { lock, holder: Holder::Unknown } => {
            format!("for {lock}, and no thread is left that could release it")
        }
        Wait::Join(thread) => format!("for thread {thread} to end"),
        Wait::Call { callee, name, descriptor } => {
            let on = descriptor
                .as_ref()
                .map(|(number, file)| format!(" on fd {number}, {file}"))
                .unwrap_or_default();
            let detail = format!("{}{}", name.unwrap_or("a system call"), on.trim_end_matches(", "));
            match callee.as_deref().filter(|callee| Some(*callee) != *name) {
                Some(callee) => format!("in {callee} ({detail})"),
                None => format!("in {detail}"),
            }
        }
    }
}

fn waits(waiter: &Waiter) -> String {
    format!("thread {} waits {}", waiter.scene.thread, awaited(waiter))
}

fn bad_access(BadAccess { signal, address, region, is_write, callee, culprit }: &BadAccess) -> String {
    let subject = culprit.as_ref().map(|culprit| blame(culprit) + ": ").unwrap_or_default();
    let verb = is_write.map_or("an access", |is_write| if is_write { "a write" } else { "a read" });
    let place = address
        .map_or("an address that no program can have".into(), |address| format!("{address:#x} ({region})"));
    let callee = callee.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
    format!("{subject}{} on {verb} of {place}{callee}", signal.as_deref().unwrap_or("a signal"))
}

fn clause(symptom: &Symptom) -> String {
    let quoted = |text: &str| shorten(text, MAX_MESSAGE_BYTES);
    match symptom {
        Symptom::Healthy(Health::Ended) => "the program ran to its end and exited with status 0".into(),
        Symptom::Healthy(Health::StillRuns) => "it still runs".into(),
        Symptom::Healthy(Health::CoreWithoutFault) => {
            "the core shows no fault: it was taken while the program ran".into()
        }
        Symptom::Healthy(Health::NoCrash { unit, within }) => {
            format!("{unit} did not crash within {} s", within.as_secs())
        }
        Symptom::Printed(text) => format!("the program printed {text:?}"),
        Symptom::Unknown { signal: Some(signal) } => {
            format!("the program got {signal}, and what is at hand cannot tell why")
        }
        Symptom::Unknown { signal: None } => {
            "what is at hand cannot tell what state the program is in".into()
        }
        Symptom::BadAccess(access) => bad_access(access),
        Symptom::BadCall { target, region, pointer } => {
            let subject = pointer.as_ref().map(|pointer| statement(pointer) + ": ").unwrap_or_default();
            format!("{subject}a call to {target:#x} ({region}), which is not code")
        }
        Symptom::LostJump { target, region } => {
            format!("the program jumped to {target:#x} ({region}), and the stack does not tell from where")
        }
        Symptom::Smashed { value: None, .. } => "the stack protector found the frame overwritten".into(),
        Symptom::Smashed { what: Thing::ReturnAddress(function), value: Some(value), has_returned: true } => {
            let function = function.as_ref().map_or("a function".into(), |name| format!("`{name}`"));
            format!("the stack is smashed: {function} returned to {}", shown(*value))
        }
        Symptom::Smashed { what, value: Some(value), .. } => {
            format!("the stack is smashed: {what} is {}", shown(*value))
        }
        Symptom::Fortified { callee } => format!(
            "_FORTIFY_SOURCE stopped {} from overrunning its buffer",
            callee.as_deref().unwrap_or("the call")
        ),
        Symptom::Recursion { function, times, is_estimate, .. } => {
            format!(
                "`{function}` recurses {}{times} times and uses up the stack",
                if *is_estimate { "about " } else { "" }
            )
        }
        Symptom::StackUsedUp { bytes: Some(bytes) } => {
            format!("the stack is used up with no recursion: its frames take {} KiB", bytes >> 10)
        }
        Symptom::StackUsedUp { bytes: None } => "the thread has used up its stack".into(),
        Symptom::Arithmetic { trouble, divisor } => {
            let source = match trouble {
                Arithmetic::DivisionByZero => "an integer division",
                Arithmetic::QuotientOverflow => "a quotient that overflows",
                Arithmetic::FloatDivisionByZero => "a floating-point division by zero",
                Arithmetic::Float => "a floating-point exception that is not masked",
            };
            format!(
                "SIGFPE from {source}{}",
                divisor.as_ref().map(|it| format!(": {}", statement(it))).unwrap_or_default()
            )
        }
        Symptom::Trap(Trap::SystemCallRefused) => {
            "SIGSYS: a seccomp filter or the kernel refused a system call".into()
        }
        Symptom::Trap(Trap::Breakpoint) => "SIGTRAP from a trap instruction in the program".into(),
        Symptom::Trap(Trap::ByCompiler) => {
            "the program ran into a trap that the compiler put there (__builtin_trap, or unreachable code)"
                .into()
        }
        Symptom::Trap(Trap::IllegalInstruction(name)) => {
            format!(
                "SIGILL: this CPU cannot execute the instruction{}",
                name.as_ref().map(|it| format!(" `{it}`")).unwrap_or_default()
            )
        }
        Symptom::Signalled { signal, sender: Some(sender) } => {
            format!("process {sender} sent {signal}, so the program did not fault")
        }
        Symptom::Signalled { signal, sender: None } => format!("the program raised {signal} itself"),
        Symptom::Aborted(Abort::Called) => "the program called abort".into(),
        Symptom::Aborted(Abort::Terminated(reason)) => format!("the runtime says \"{reason}\""),
        Symptom::Aborted(Abort::ThreadNotJoined(reason)) => {
            format!("a std::thread was destroyed without join or detach ({reason})")
        }
        Symptom::Assertion { condition: Some(condition) } => format!("`{}` is false", quoted(condition)),
        Symptom::Assertion { condition: None } => "an assertion failed".into(),
        Symptom::Exception { type_name, message } => {
            let message = message
                .as_ref()
                .filter(|message| *message != type_name)
                .map(|it| format!(" {:?}", quoted(it)));
            format!("nothing caught the {type_name}{}", message.unwrap_or_default())
        }
        Symptom::Panic(Some(panic)) => {
            format!("thread '{}' panicked: {}", panic.thread, quoted(&panic.message))
        }
        Symptom::Panic(None) => "a thread panicked".into(),
        Symptom::Heap(fault) => {
            let given = fault
                .pointer
                .as_ref()
                .map(|it| format!(", given `{}` ({:#x})", it.expr, it.bits.unwrap_or(0)))
                .unwrap_or_default();
            match &fault.complaint {
                Complaint::Message(message) => format!("glibc says \"{}\"{given}", quoted(message)),
                Complaint::Crashed { signal, function } => format!("{signal} inside {function}"),
            }
        }
        Symptom::Checker { finding, .. } => {
            let details = [&finding.access, &finding.position]
                .into_iter()
                .flatten()
                .map(|detail| format!(", {detail}"));
            format!("{} says {}{}", finding.tool, finding.error, details.collect::<String>())
        }
        Symptom::Deadlock(waiters) => waiters.first().map(waits).unwrap_or_default(),
        Symptom::Busy(Busy { function: Some(function), after: time, .. }) => {
            format!("`{function}` still runs{} and does not return", after(*time))
        }
        Symptom::Busy(Busy { forks: forks @ 1.., after: time, .. }) => {
            format!("the program still runs{}, and has forked {}", after(*time), plural(*forks, "time"))
        }
        Symptom::Busy(Busy { thread, after: time, .. }) => {
            format!("thread {thread} still runs{}", after(*time))
        }
        Symptom::Blocked { waiters, threads, after: time } => {
            let who = |it: &Waiter| {
                if *threads > 1 {
                    format!("no thread runs, and thread {}", it.scene.thread)
                } else {
                    "the program".into()
                }
            };
            waiters
                .first()
                .map(|it| format!("{} still waits {}{}", who(it), awaited(it), after(*time)))
                .unwrap_or_default()
        }
        Symptom::AllocationFailed { bytes } => format!("an allocation of {bytes} bytes failed"),
        Symptom::OomKilled(kill) => {
            let size =
                kill.resident_kb.map(|size| format!(" with {} MiB resident", size >> 10)).unwrap_or_default();
            let limit = if kill.by_cgroup {
                "its control group's limit was reached"
            } else {
                "the machine ran out of memory"
            };
            format!("the kernel's OOM killer ended process {} ({}){size}: {limit}", kill.pid, kill.name)
        }
        Symptom::Ended(Ending::Signal(signal)) if signal == "SIGKILL" => {
            "SIGKILL ended the program, and the kernel's log, as far as it can be read, shows no OOM kill"
                .into()
        }
        Symptom::WrongOutput { difference: it, status: 0, .. } => difference(it),
        Symptom::WrongOutput { difference: it, status, .. } => {
            format!("{}, and the program exited with status {status}", difference(it))
        }
        Symptom::Ended(how) => format!("the program {}", ending(how)),
        Symptom::UnitEnded { unit, pid, ending: how } => {
            format!("systemd says that process {pid} of {unit} {}, and left no core", ending(how))
        }
    }
}
