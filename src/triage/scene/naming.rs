//! Gives values the names that they have in the source. The source proposes, and the values decide.

use anyhow::Result;

use super::frames::Scene;
use crate::program::syntax::{Mention, Usage};
use crate::protocol::triage::Site;
use crate::triage::probe::Datum;

const MAX_VARIABLES: usize = 24;
const MAX_SHOWN: usize = 5;

pub struct Named {
    pub datum: Datum,
    pub usage: Usage,
}

pub async fn evaluate(scene: &Scene, frame: usize, mentions: Vec<Mention>) -> Result<Vec<Named>> {
    let expressions: Vec<_> = mentions.iter().map(|mention| mention.text.clone()).collect();
    let data = scene.probe.data(scene.at(frame), &expressions).await?;
    Ok(mentions
        .into_iter()
        .zip(data)
        .filter_map(|(it, datum)| Some(Named { datum: datum?, usage: it.usage }))
        .collect())
}

pub async fn datum(scene: &Scene, frame: usize, expression: &str) -> Result<Option<Datum>> {
    Ok(scene.probe.data(scene.at(frame), &[expression.into()]).await?.pop().flatten())
}

/// What the line at `site` names, as the frame sees it now. Where the source is absent, it is the frame's variables.
#[crate::boxed]
pub async fn on_line(scene: &Scene, frame: usize, site: &Site) -> Result<Vec<Named>> {
    let read = |text: String| Mention { text, usage: Usage::Read };
    let mentions = match scene.source_of(site).await? {
        // A member function reaches through `this` without saying so.
        Some((source, line)) if site.function.contains("::") => {
            [source.mentions(line), vec![read("this".into())]].concat()
        }
        Some((source, line)) => source.mentions(line),
        None if site.line.is_none() => Vec::new(),
        None => scene
            .probe
            .variables(scene.at(frame))
            .await?
            .into_iter()
            .take(MAX_VARIABLES)
            .map(|it| read(it.name))
            .collect(),
    };
    evaluate(scene, frame, mentions).await
}

pub async fn in_frame(scene: &Scene, frame: usize) -> Result<Vec<Named>> {
    on_line(scene, frame, &scene.place(frame)).await
}

/// The few that are worth showing: no part of another, and nothing that is only being set.
pub fn telling(named: &[Named]) -> Vec<Datum> {
    let is_whole =
        |it: &&Named| !matches!(it.usage, Usage::Assigned | Usage::Dereferenced) && it.datum.expr != "this";
    let data = named.iter().filter(is_whole).map(|it| it.datum.clone());
    data.filter(Datum::is_telling).take(MAX_SHOWN).collect()
}

/// The pointers that the line reaches through and that point into a global array, each as `&table[3]`. Their addresses
/// would not tell that.
pub async fn elements(scene: &Scene, frame: usize, named: &[Named]) -> Result<Vec<Datum>> {
    let mut elements = Vec::new();
    for Named { datum, .. } in
        named.iter().filter(|it| it.usage == Usage::Dereferenced && it.datum.is_pointer())
    {
        let Some(symbol) = datum.text.strip_suffix('>').and_then(|it| it.split_once(" <")) else { continue };
        let (array, pointer) = (symbol.1.split('+').next().unwrap_or_default(), &datum.expr);
        // Only an array has its own address as its value.
        let index = format!("(void *)&{array} == (void *){array} ? ({pointer}) - {array} : -1");
        if array.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
            && let Some(index) = scene.number(frame, &index).await?.filter(|it| it.cast_signed() >= 0)
        {
            elements.push(Datum { text: format!("&{array}[{index}]"), ..datum.clone() });
        }
    }
    Ok(elements)
}
