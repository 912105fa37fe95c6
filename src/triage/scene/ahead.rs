//! Over a network, asks side by side what is usually asked of a scene one thing after another. The probe keeps the
//! answers, and a failure shows when the question is really asked.

use futures::future::{join, join_all, join3};

use super::frames::{Scene, Spot};
use super::naming;
use crate::protocol::triage::Site;

const FRAMES_WITH_REGISTERS: usize = 3;
/// The function that a value is followed in, and its caller.
const FRAMES_WITH_CODE: usize = 2;
/// Of one line.
const MAX_INSTRUCTIONS: usize = 24;

/// Two round trips at most: the code, and then the line that the user's innermost frame is on.
pub async fn look(scene: &Scene) {
    code(scene).await;
    if let Some(own) = scene.own().filter(|_| scene.probe.asks_ahead())
        && let Ok(Some(spot)) = scene.spot(own).await
    {
        line(scene, &spot).await;
    }
}

/// The code, the source and the registers of the innermost frames.
pub async fn code(scene: &Scene) {
    if !scene.probe.asks_ahead() {
        return;
    }
    let own = scene.own_frames();
    let spots = [0].iter().chain(own.iter().take(FRAMES_WITH_CODE)).map(|&frame| scene.spot(frame));
    let registers =
        (0..scene.frames.len().min(FRAMES_WITH_REGISTERS)).map(|frame| scene.stack_pointer(frame));
    let source = scene.site(own.first().copied().unwrap_or(scene.frames.len()));
    let _ = Box::pin(join3(join_all(spots), join_all(registers), source)).await;
}

/// What the spot's line names, and the places of the instructions that lead up to the spot on that line.
pub async fn line(scene: &Scene, spot: &Spot) {
    let Some(own) = scene.own_from(spot.frame).filter(|_| scene.probe.asks_ahead()) else { return };
    let line = spot.code.line(spot.position);
    let site = match line.filter(|_| own == spot.frame) {
        Some(line) => Site { file: Some(line.file.to_string()), line: Some(line.number), ..scene.place(own) },
        None => scene.place(own),
    };
    let on_line =
        (0..=spot.position).rev().take_while(|&at| spot.code.line(at) == line).take(MAX_INSTRUCTIONS);
    let addresses: Vec<_> = on_line.map(|at| spot.code.instructions[at].address).collect();
    let places = join_all(addresses.into_iter().map(|address| scene.locate(address)));
    let _ = Box::pin(join(naming::on_line(scene, own, &site), places)).await;
}
