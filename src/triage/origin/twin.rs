//! Finds, in a rerun, the stop that another gdb is at.

use anyhow::Result;

use super::Trigger;
use super::cursor::Stage;
use super::replay::Replay;
use crate::triage::probe::Probe;
use crate::triage::scene::Scene;
use crate::triage::watch::is_at_fault;

const COMPARED_FRAMES: usize = 6;

/// What two runs must share for their stops to count as the same.
struct Likeness {
    places: Vec<(String, Option<u32>)>,
    value: Option<String>,
    /// Some may be uninitialised, so they only rank the stops that agree in the rest.
    locals: Vec<String>,
}

impl Likeness {
    async fn of(probe: &Probe, scene: &Scene, level: u32, expr: &str) -> Result<Self> {
        let own: Vec<_> = std::iter::successors(scene.own(), |own| scene.own_from(own + 1)).collect();
        let places =
            own.iter().map(|&own| (scene.frames[own].function.clone(), scene.frames[own].line)).collect();
        let listings: Vec<_> = (own.iter().take(COMPARED_FRAMES))
            .map(|&own| scene.at(own).command("-stack-list-variables", "--no-frame-filters --simple-values"))
            .collect();
        let listings = probe.ask_all(&listings).await?;
        let locals = listings
            .iter()
            .flat_map(|it| it["variables"].items())
            .map(|it| without_address(it["value"].str()))
            .collect();
        let value =
            probe.datum(scene.at(level as usize), expr).await?.map(|datum| without_address(&datum.text));
        Ok(Self { places, value, locals })
    }

    /// How many locals differ. `None` when it is another stop.
    fn distance(&self, other: &Self) -> Option<usize> {
        let differing = self.locals.iter().zip(&other.locals).filter(|(ours, theirs)| ours != theirs).count();
        (self.places == other.places && self.value == other.value).then_some(differing)
    }
}

/// The stack lies elsewhere in another gdb, and without a fixed layout so does everything.
fn without_address(value: &str) -> String {
    let is_address = |word: &&str| word.len() == 14 && word.trim_start_matches('@').starts_with("0x");
    value.split(' ').filter(|word| !is_address(word)).collect::<Vec<_>>().join(" ")
}

impl Replay {
    /// Leaves the rerun at the first stop that has the stack and the values of `scene`, or else at the nearest.
    pub async fn find_twin(
        &mut self,
        original: &Probe,
        scene: &Scene,
        level: u32,
        expr: &str,
    ) -> Result<Option<Scene>> {
        let wanted = Likeness::of(original, scene, level, expr).await?;
        let probe = self.probe.clone();
        if is_at_fault(&original.gdb.phase()) {
            while let Some((_, twin)) = self.next_fault().await? {
                if wanted.distance(&Likeness::of(&probe, &twin, level, expr).await?).is_some() {
                    return Ok(Some(twin));
                }
            }
            return Ok(None);
        }
        self.restart().await?;
        let maps = Scene::take(&probe, super::stopped_thread(&probe.gdb)?).await?.maps;
        let Some(pc) = scene.maps.relocate(scene.pc(), &maps) else { return Ok(None) };
        let triggers = vec![Trigger::Instruction { address: self.in_first_run(pc) }];
        let made =
            probe.ask_all(&[format!("-break-insert *{pc:#x}"), "-gdb-set language auto".into()]).await?;
        let (mut hits, mut nearest) = (0, None);
        while let Some(at) = self.go_on().await? {
            if !matches!(probe.gdb.phase(), crate::gdb::Phase::Stopped(halt) if halt.record["bkptno"] == made[0]["bkpt"]["number"])
            {
                continue;
            }
            hits += 1;
            let twin = Scene::take(&probe, at.thread).await?;
            match wanted.distance(&Likeness::of(&probe, &twin, level, expr).await?) {
                Some(0) => {
                    self.now = vec![Stage { triggers, count: hits }];
                    return Ok(Some(twin));
                }
                Some(distance) if nearest.is_none_or(|(least, _)| distance < least) => {
                    nearest = Some((distance, hits))
                }
                _ => {}
            }
        }
        let Some((_, count)) = nearest else { return Ok(None) };
        let (at, _) = self.go_to(vec![Stage { triggers, count }]).await?;
        Scene::take(&probe, at.thread).await.map(Some)
    }
}
