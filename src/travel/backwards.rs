//! gdb's reverse commands, as searches for the last time that something happened.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::bus::Scope;
use crate::gdb::mi::{
    DeleteBreakpoint, Evaluate, Exec, InsertBreakpoint, Location, SetSetting, StopReason, read_integer,
};
use crate::gdb::{Debugger, Phase};
use crate::program::own::is_own_code;
use crate::program::shift::Shift;
use crate::protocol::debug::{Access, BreakpointKind};
use crate::run::timeline::{Trigger, Written};
use crate::text::first_hex;
use crate::triage::{Past, Scene};

/// How many lines further back are counted as well, so that the next steps need no search.
const NEAR_LINES: usize = 12;
/// How many calls on one line a step back looks through for the last.
const MAX_CALLS: usize = 64;
const STEP_LIMIT: Duration = Duration::from_secs(60);

/// The person's breakpoints and watchpoints.
pub struct Points {
    code: Vec<Trigger>,
    /// Each with its address and size.
    watched: Vec<(String, u64, u64)>,
}

/// The starts of the lines that one call can last have run.
struct Lines {
    next: Vec<Trigger>,
    /// Those, some more, and the call's entry.
    all: Vec<Trigger>,
    entry: Option<u64>,
}

impl Lines {
    /// With `below`, the lines by which the function is left, in whichever call of it runs below that stack pointer.
    async fn of(scene: &Scene, frame: usize, below: Option<u64>) -> Result<Self> {
        let spot = scene.spot(frame).await?.context("gdb cannot read the code here.")?;
        let code = &spot.code;
        let own_file = code.entry.and_then(|entry| code.line(entry)).map(|line| &*line.file);
        let files: Vec<_> = scene.frames[frame].file.as_deref().into_iter().chain(own_file).collect();
        let (stack, starts) = match below {
            Some(top) => (0..=top, code.exits()),
            None => (scene.stack_range(&spot).await?, vec![spot.position]),
        };
        let has_begun = below.is_some() || !scene.is_executing(frame);
        let trigger = |position: usize| Trigger::Instruction {
            address: code.instructions[position].address,
            stack: stack.clone(),
        };
        let (mut next, mut near) = (Vec::new(), Vec::from_iter(code.entry));
        for start in starts {
            let earlier = code.earlier_lines(start, has_begun, &files, NEAR_LINES);
            next.extend(earlier.next);
            near.extend(earlier.near);
        }
        near.sort_unstable();
        near.dedup();
        let [next, all] = [next, near].map(|positions| positions.into_iter().map(trigger).collect());
        Ok(Self { next, all, entry: code.entry_address() })
    }

    /// Those that the present moment was counted by, if they will do, since the firing before needs no search.
    fn to_count(&self, past: &Past) -> Vec<Trigger> {
        let now = past.timeline.now();
        let counted = now.route().map_or(&[][..], |route| route.last_triggers());
        let is_entry = |it: &&Trigger| matches!(it, Trigger::Instruction { address, .. } if Some(*address) == self.entry);
        let is_counted = |needed: &Trigger| counted.iter().any(|it| is_same_place(it, needed));
        let will_do =
            self.next.iter().chain(self.all.iter().find(is_entry)).all(is_counted) && counted.len() > 1;
        if will_do { counted.to_vec() } else { self.all.clone() }
    }
}

/// In the same call, that is.
fn is_same_place(one: &Trigger, other: &Trigger) -> bool {
    match (one, other) {
        (
            Trigger::Instruction { address, stack },
            Trigger::Instruction { address: theirs, stack: their_stack },
        ) => address == theirs && stack.end() == their_stack.end() && stack.start() <= their_stack.start(),
        _ => false,
    }
}

/// The frame that a step is made in: the selected one, or else the next of the program's own.
fn stepping_frame(scene: &Scene, selected: usize) -> Option<usize> {
    let has_line = |frame: &usize| scene.frames.get(*frame).is_some_and(|it| it.line.is_some());
    Some(selected).filter(has_line).or_else(|| scene.own_from(selected).filter(has_line))
}

/// Goes to the start of the line that `selected` last began, in that call or else in its caller. Gives whether that is
/// in the same call, or `None` at the program's first line.
pub async fn line(past: &mut Past, selected: usize) -> Result<Option<bool>> {
    let Some(mut frame) = stepping_frame(&past.scene, selected) else { return last_line_of_main(past).await };
    // A write that was taken back may be the first instruction of its line.
    let mut shown_at = past.after_write().map(|_| past.scene.pc());
    let mut is_same_call = true;
    loop {
        let lines = Lines::of(&past.scene, frame, None).await?;
        let is_at_entry =
            |past: &Past, frame| past.scene.is_executing(frame) && Some(past.scene.pc()) == lines.entry;
        if !is_at_entry(past, frame) {
            if !past.back_to(&lines.to_count(past)).await? {
                return Ok(None);
            }
            frame = 0;
            if !is_at_entry(past, frame) {
                if shown_at.take() == Some(past.scene.pc()) {
                    continue;
                }
                return Ok(Some(is_same_call));
            }
        }
        let caller = past.scene.caller(frame).await?.filter(|_| past.scene.frames[frame].function != "main");
        let Some(caller) = caller.and_then(|caller| past.scene.own_from(caller)) else { return Ok(None) };
        (frame, is_same_call) = (caller, false);
    }
}

/// For a program that has returned from `main`, or has not come to it.
async fn last_line_of_main(past: &mut Past) -> Result<Option<bool>> {
    let end = past.mark();
    let main = past.scene.probe.locate(Location::Spec("main".into())).await?;
    let starts = Vec::from_iter(main.into_iter().flat_map(|it| it.addresses).map(Trigger::instruction));
    if !past.back_to(&starts).await? {
        return Ok(None);
    }
    let top = past.scene.stack_pointer(1).await?.unwrap_or(u64::MAX);
    let lines = Lines::of(&past.scene, 0, Some(top)).await?;
    Ok(past.back_from(&end, &lines.all).await?.then_some(false))
}

/// Like `line`, but into the last call that the line before has made, if that has lines of the program's own.
pub async fn into_call(past: &mut Past, selected: usize, scope: &Scope) -> Result<bool> {
    let (now, frame) = (past.mark(), stepping_frame(&past.scene, selected));
    let end = match frame {
        Some(frame) => (past.scene.frames[frame].address, past.scene.stack_pointer(frame).await?),
        None => (0, None),
    };
    let is_in_call = frame.is_some_and(|frame| !past.scene.is_executing(frame));
    match line(past, selected).await? {
        Some(true) if !is_in_call => {}
        arrived => return Ok(arrived.is_some()),
    }
    let start = past.mark();
    match last_callee(past, end, scope).await? {
        Some(lines) if past.back_from(&now, &lines).await? => {}
        _ => past.go_to(&start).await?,
    }
    Ok(true)
}

/// Steps from the start of a line up to `end`, and gives the lines of the last own function that this comes through.
async fn last_callee(
    past: &mut Past,
    end: (u64, Option<u64>),
    scope: &Scope,
) -> Result<Option<Vec<Trigger>>> {
    let (gdb, _, shift) = past.timeline.position();
    let (Some(stack), Some(spot)) = (past.scene.stack_pointer(0).await?, past.scene.spot(0).await?) else {
        return Ok(None);
    };
    let (code, line) = (&spot.code, spot.code.line(spot.position));
    if !(0..code.instructions.len()).any(|at| code.instructions[at].is_call() && code.line(at) == line) {
        return Ok(None);
    }
    past.settle().await?;
    let is_in_this_call = format!("(unsigned long)$sp >= {:#x}", shift.forth(end.1.unwrap_or(stack)));
    let limit = InsertBreakpoint {
        condition: Some(is_in_this_call),
        ..InsertBreakpoint::new(Location::Address(shift.forth(end.0)))
    };
    let limit = gdb.batch((SetSetting("language", "c".into()), limit), scope).await?.1?.number;
    let (depth, mut found) = (past.scene.frames.len(), None);
    let mut motion = Exec::Step;
    for _ in 0..2 * MAX_CALLS {
        gdb.exec(motion, scope).await?;
        let halt = gdb.wait(STEP_LIMIT, scope).await?;
        if !matches!(halt, Phase::Stopped(halt) if matches!(halt.reason, StopReason::StepEnded | StopReason::Finished { .. }))
        {
            break;
        }
        past.look_again().await?;
        // A call may return to that very instruction.
        if past.scene.pc() == end.0 && past.scene.stack_pointer(0).await? >= end.1 {
            break;
        }
        let is_called = past.scene.stack_pointer(0).await?.is_some_and(|now| now < stack)
            || past.scene.frames.len() > depth;
        motion = if is_called { Exec::Finish } else { Exec::Step };
        let is_inlined = past.scene.frames.get(1).is_some_and(|outer| outer.address == past.scene.pc());
        if is_called && !is_inlined && is_own_code(&past.scene.frames[0]) {
            let lines = Lines::of(&past.scene, 0, Some(stack)).await?;
            let is_entry = |it: &Trigger| matches!(it, Trigger::Instruction { address, .. } if Some(*address) == lines.entry);
            // A function of one line has no other start than the end of its prologue.
            let first = Trigger::Instruction { address: past.scene.pc(), stack: 0..=stack };
            let later = lines.all.iter().filter(|it| !is_entry(it) && **it != first).cloned();
            found = Some(later.chain([first.clone()]).collect());
        }
    }
    past.lose_track();
    let _ = gdb.request(DeleteBreakpoint(limit), scope).await;
    Ok(found)
}

/// Goes to the instruction that has called the function of `selected`.
pub async fn call(past: &mut Past, selected: usize) -> Result<bool> {
    let scene = past.scene.clone();
    let frame = stepping_frame(&scene, selected).unwrap_or(selected);
    let is_main = scene.frames.get(frame).is_none_or(|it| it.function == "main");
    let Some(caller) = scene.caller(frame).await?.filter(|_| !is_main) else { return Ok(false) };
    let caller = scene.own_from(caller).unwrap_or(caller);
    let (Some(spot), Some(stack)) = (scene.spot(caller).await?, scene.stack_pointer(caller).await?) else {
        return Ok(false);
    };
    past.back_to(&[Trigger::Instruction { address: spot.instruction().address, stack: stack..=stack }]).await
}

impl Points {
    /// A watchpoint's expression is read in the selected frame.
    pub async fn of(gdb: &Debugger, shift: Shift, scope: &Scope) -> Result<Self> {
        let (mut code, mut watched) = (Vec::new(), Vec::new());
        for point in gdb.breakpoints().into_iter().filter(|it| it.enabled) {
            match (point.kind, point.location.split_once("watchpoint ")) {
                (BreakpointKind::Break, _) => {
                    code.extend(point.addresses.iter().map(|&it| shift.back(it)).map(|address| {
                        match point.condition.clone() {
                            Some(condition) => Trigger::Conditional { address, condition },
                            None => Trigger::instruction(address),
                        }
                    }));
                }
                (BreakpointKind::Watch(Access::Write | Access::Any), Some((_, expression))) => {
                    let expression = expression.trim_start_matches("-location ");
                    let questions =
                        [format!("&({expression})"), format!("sizeof({expression})")].map(Evaluate);
                    let first_number = |text: String| first_hex(&text).or(read_integer(&text));
                    match gdb.batch(questions, scope).await?.map(|it| it.ok().and_then(first_number)) {
                        [Some(address), Some(size @ (1 | 2 | 4 | 8))] => {
                            watched.push((expression.into(), shift.back(address), size))
                        }
                        _ => bail!(
                            "Going back to a watchpoint needs a number or a pointer in memory, and `{expression}` is none here."
                        ),
                    }
                }
                _ => {}
            }
        }
        ensure!(
            !code.is_empty() || !watched.is_empty(),
            "There is no breakpoint or watchpoint to go back to. Set one first."
        );
        Ok(Self { code, watched })
    }

    /// Goes to the last hit of any. Gives what that is, or `None` if there is none.
    pub async fn go_back(&self, past: &mut Past) -> Result<Option<String>> {
        if let ([], [(expression, address, size)]) = (&self.code[..], &self.watched[..]) {
            return Ok(match past.back_to_write(*address, *size, None).await? {
                Written::ByProgram { .. } => Some(format!("just before a write to {expression}")),
                Written::ByKernel => Some(format!("the kernel has written {expression}")),
                Written::Never { .. } => None,
            });
        }
        let writes = self.watched.iter().map(|&(_, address, size)| Trigger::Write { address, size });
        let triggers: Vec<_> = self.code.iter().cloned().chain(writes).collect();
        let has_hit = past.back_to(&triggers).await?;
        let pc = past.scene.pc();
        let is_here = |it: &Trigger| matches!(it, Trigger::Instruction { address, .. } | Trigger::Conditional { address, .. } if *address == pc);
        let summary =
            if self.code.iter().any(is_here) { "back at a breakpoint" } else { "just after a watched write" };
        Ok(has_hit.then(|| summary.into()))
    }
}
