//! Follows printed text back through the library's formatting, to the value that it was made from.

use anyhow::Result;

use super::starts;
use super::tracer::Tracer;
use crate::run::timeline::Written;
use crate::triage::case::{Holder, Role, Sought};
use crate::triage::evidence::Claim;
use crate::triage::failure::Lead;
use crate::triage::probe::Datum;
use crate::triage::scene::naming;

/// How many buffers the text is followed through.
const MAX_COPIES: usize = 4;
const SEARCHED_BYTES: u64 = 4096;

/// The program stands where it writes the byte at `address`, which is byte `at` of `word`.
pub async fn start(
    tracer: &mut Tracer<'_>,
    mut address: u64,
    word: &[u8],
    at: usize,
) -> Result<Option<Sought>> {
    let (text, mut before) = (String::from_utf8_lossy(word), tracer.past.fault.clone());
    let byte = word.get(at).copied().unwrap_or(0).into();
    for _ in 0..MAX_COPIES {
        let (scene, Some(own)) = (tracer.scene().clone(), tracer.scene().own()) else { break };
        if own == 0 {
            tracer.past.go_to(&before).await?;
            let holder = Holder::Memory { address, name: None, spot: None, base: None };
            return Ok(Some(Sought { bits: byte, size: 1, role: Role::Number, holder }));
        }
        tracer.step(0, Claim::Printed { text: text.to_string() }).await?;
        let data: Vec<Datum> = naming::in_frame(&scene, own).await?.into_iter().map(|it| it.datum).collect();
        let is_number = |it: &&Datum| {
            it.bits.is_some()
                && it
                    .text
                    .split(' ')
                    .next()
                    .and_then(|it| it.parse::<f64>().ok())
                    .is_some_and(|it| text.parse() == Ok(it))
        };
        if let Some(datum) = data.iter().find(is_number).cloned() {
            return starts::start(tracer, &Lead::Variable { frame: own, datum }).await;
        }
        let mut source = None;
        for start in data.iter().filter(|it| it.type_name.contains("char")).filter_map(Datum::target) {
            let bytes = scene.read(start, SEARCHED_BYTES).await?;
            let found = memchr::memmem::find(bytes.split(|&byte| byte == 0).next().unwrap_or_default(), word);
            source = source.or(found.map(|offset| start + (offset + at) as u64).filter(|it| *it != address));
        }
        let Some(source) = source.filter(|&it| scene.maps.allows(it, 'w')) else {
            return starts::start(tracer, &Lead::Condition).await;
        };
        (address, before) = (source, tracer.past.mark());
        if !matches!(tracer.past.back_to_write(address, 1, None).await?, Written::ByProgram { .. }) {
            break;
        }
    }
    Ok(None)
}
