//! The sentences for what else is known, for what could not be found out, and for what would tell more.

use super::claims::listed;
use super::experiments;
use super::symptom::{blame, summary};
use crate::program::libc::heap::Damage;
use crate::program::maps::Region;
use crate::triage::case::{Case, End, Setback};
use crate::triage::failure::{BadAccess, Busy, Culprit, Gap, Note, Symptom, Wait};
use crate::triage::probe::as_text;

pub const NEVER_AGAIN: &str = "Running it again is never done to an attached process. Set a watchpoint and wait for the next \
                               write, or turn on gdb's `record` before the fault.";

pub fn facts(case: &Case) -> Vec<String> {
    let failure = &case.failure;
    let mut values = failure.values.clone();
    values.retain(|datum| {
        Some(datum) != failure.symptom.culprit()
            && failure.kind() != crate::protocol::triage::Kind::NullDereference
    });
    let values = (!values.is_empty()).then(|| format!("On that line: {}.", listed(&values)));
    let setbacks = case.setbacks.iter().filter_map(setback);
    of_symptom(&failure.symptom)
        .into_iter()
        .chain(values)
        .chain(failure.notes.iter().map(note))
        .chain(experiments::facts(case))
        .chain(setbacks)
        .collect()
}

fn of_symptom(symptom: &Symptom) -> Option<String> {
    let as_text = |bits: u64| as_text(bits).map(|text| format!("Its bytes are the text {text:?}."));
    Some(match symptom {
        Symptom::BadAccess(access) => match &**access {
            BadAccess { signal: Some(signal), region: Region::In(mapping), .. }
                if signal == "SIGBUS" && mapping.is_file() =>
            {
                format!("The mapped file {} does not reach that far.", mapping.name)
            }
            BadAccess { region: Region::In(mapping), .. } if !mapping.allows('w') && mapping.allows('r') => {
                "That memory is read-only, as string literals and constants are.".into()
            }
            BadAccess { region: Region::In(mapping), address: Some(address), .. }
                if mapping.allows('w') && address % 16 != 0 =>
            {
                "The address is valid but not aligned, which this instruction may require.".into()
            }
            BadAccess { culprit: Some(Culprit::Pointer(pointer)), .. } => as_text(pointer.bits?)?,
            _ => return None,
        },
        Symptom::BadCall { target, .. } => as_text(*target)?,
        Symptom::Heap(fault) => {
            let Damage { value, block, block_size, .. } = fault.damage?;
            format!(
                "The heap is whole up to the {block_size}-byte block at {block:#x}. The size field after it holds {value:#x}, so \
                 the damage was done earlier than this line."
            )
        }
        Symptom::Deadlock(waiters) if waiters.len() > 5 => {
            format!("{} threads are in the chain.", waiters.len())
        }
        Symptom::Blocked { .. } => {
            "No cycle of locks was found. An idle program that waits for work looks the same.".into()
        }
        Symptom::Busy(Busy { samples: Some((lines, count)), spin, .. }) => {
            let span = if lines.start() == lines.end() {
                format!("line {}", lines.start())
            } else {
                format!("lines {} to {}", lines.start(), lines.end())
            };
            let is_stuck = spin.as_ref().is_some_and(|spin| spin.is_stuck);
            format!(
                "{count} samples all fell on {span}. {}",
                if is_stuck {
                    "The loop comes no nearer to its end."
                } else {
                    "A slow computation looks the same."
                }
            )
        }
        _ => return None,
    })
}

fn note(note: &Note) -> String {
    match note {
        Note::ForkedChild(pid) => format!("This is a forked child, process {pid}."),
        Note::HasHandler(signal) => format!("The program has a handler for {signal}."),
        Note::EndedByHandler => "The program's own signal handler then ended it.".into(),
        Note::Recovered(failure) => format!("Its signal handler dealt with this: {}", summary(failure)),
        Note::RecoveredFromPanic => "It recovered from a panic.".into(),
        Note::Before(failure) => format!("Before that, {}", summary(failure)),
        Note::FoundByChecker { build: Some(build) } => {
            format!("The sanitizer ran in a contained copy, built as by `{build}`.")
        }
        Note::FoundByChecker { build: None } => {
            "No known build gives this program, so valgrind ran it, contained.".into()
        }
        Note::Afterwards(failure) => format!("The program went on, and {}", summary(failure)),
        Note::AtAnotherTime(failure) => format!("At another time, {}", summary(failure)),
        Note::Overrun(array, length) => format!(
            "`{}` is a {}, and the text in it runs on for at least {length} bytes.",
            array.expr, array.type_name
        ),
        Note::FaultedBeforeReturn(culprit) => {
            format!("It faulted before it could return, since {}.", blame(culprit))
        }
        Note::FromCore(subject) => format!("This is from the {subject}."),
        Note::ReportsInAll(count) => format!("The sanitizers made {count} reports in all."),
        Note::PanicNames(site) => format!("The panic names {site}."),
        Note::MetObstacle(obstacle) => {
            format!("This may be no fault of the program's: the run was contained, and {obstacle}.")
        }
        Note::PassesAlone(name, runs) => {
            format!(
                "The test `{name}` passed in {runs} runs by itself, so it depends on the other tests, on time or on chance. --repeat makes more runs."
            )
        }
        Note::Repeated(runs) => format!("This was the last of {runs} runs, and those before it passed."),
        Note::LineEndsDiffer => {
            "The output differs from the expected one in its line ends, and in nothing else.".into()
        }
        Note::LeftRunning { pid, output } => {
            let output = output.as_ref().map(|file| format!(", and prints to {file}")).unwrap_or_default();
            format!(
                "It may be halfway through its work, so process {pid} runs on{output}. `kill {pid}` ends it."
            )
        }
    }
}

fn setback(setback: &Setback) -> Option<String> {
    Some(match setback {
        Setback::Core => "The origin was not traced: a core has no past. Run the program itself, with the input that made it crash.".into(),
        Setback::Attached => format!("The origin was not traced. {}", NEVER_AGAIN),
        Setback::Failed { activity, error } => format!("{activity} failed, so the cause may be missing: {error:#}"),
        Setback::OutOfTime => "The time for the search is used up. --budget allows more.".into(),
        Setback::Unlike(Some(obstacle)) => format!("No experiment was made, since the contained run {obstacle}."),
        Setback::Unlike(None) => "No experiment was made, since it does not fail in a contained run without gdb.".into(),
        Setback::NotAsked => return None,
    })
}

pub fn advice(case: &Case) -> Vec<String> {
    let is_typed_at = |wait: &Wait| matches!(wait, Wait::Call { descriptor: Some((0, file)), .. } if file.starts_with("/dev/pts"));
    let waits_for_input = matches!(&case.failure.symptom, Symptom::Blocked { waiters, .. } if waiters.iter().any(|it| is_typed_at(&it.wait)));
    let is_not_asked = case.setbacks.iter().any(|setback| matches!(setback, Setback::NotAsked));
    let general = [
        is_not_asked
            .then_some("triage with origin (--origin) runs it again to find the line that caused this."),
        waits_for_input
            .then_some("It waits for input. Type it in the program's terminal, or give it as stdin."),
    ];
    let sanitizer = case
        .sanitizer_build
        .as_ref()
        .map(|it| format!("A sanitizer stops at the first bad access. To build with one: {it}"));
    case.failure
        .gaps
        .iter()
        .map(|it| gap(it, case))
        .chain(general.into_iter().flatten().map(Into::into))
        .chain(sanitizer)
        .collect()
}

fn gap(gap: &Gap, case: &Case) -> String {
    match gap {
        Gap::OtherBuild(file) => format!(
            "The core is of another build of {file}: their build ids differ. Use the file that crashed, or make this build crash again."
        ),
        Gap::MissingLibrary(file) => format!(
            "The library {file} is missing, and the stack leads through it. Put it back, or name a folder with the target's libraries with --sysroot."
        ),
        Gap::UnreadableDebugInfo(complaint) => format!(
            "gdb cannot read the debug info: {complaint}. Put the .dwo files back, or build again without -gsplit-dwarf."
        ),
        Gap::UnreadableState(complaint) => format!("gdb cannot show the program: {complaint}"),
        Gap::NoDebugInfo => match &case.debug_build {
            Some(command) => {
                format!("There is no debug info for that code. To build it with that: {command}")
            }
            None => {
                "There is no debug info for that code. Build it with -g, or install its debug file.".into()
            }
        },
        Gap::NoSource => "The source file was not found. --source-map FROM=TO tells where it is.".into(),
    }
}

/// Why a trail ends where it does, unless its last step says.
pub fn end(end: &End) -> String {
    match end {
        End::Origin => String::new(),
        End::Lost => "The machine code does not tell where the value was before that.".into(),
        End::TooLong => "It was only copied there too, and the search stops here.".into(),
        End::NeverWritten(what) => format!("Nothing has written {what}."),
        End::NoDamageSeen => "No write to the heap's records was seen but the allocator's own, so it was misled earlier.".into(),
        End::NoEarlierRelease => "No earlier free of that pointer was seen, so the heap may be corrupt instead.".into(),
        End::Unreachable(why) => why.to_string(),
        End::Failed(error) => error.clone(),
        End::OtherFailure(instead, obstacle) => {
            let instead = instead.as_ref().map_or("It did not fault.".into(), |it| format!("It gave {}: {}", it.kind(), summary(it)));
            let met = obstacle.map(|it| format!(" That is no fault of the program's: the contained run {it}.")).unwrap_or_default();
            format!("The second run did not fail the same way, so nothing was traced. {instead}{met}")
        }
        End::NoSuchStop => "The second run never came to the same place with the same values, so nothing was traced. Input that was \
                            typed, time, chance and the order of threads all differ between runs."
            .into(),
    }
}
