//! `backtrail replay`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::recordings::{self, Size};
use super::{Exit, ide, output};
use crate::app::signals;
use crate::config::Settings;
use crate::journal::Recording;
use crate::protocol::event::Seq;
use crate::reports::library::Library;
use crate::state::Host;
use crate::ui;
use crate::viewer::{Follower, Player, is_shared_url};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  backtrail replay last
  backtrail replay crash.backtrail --at 120
  backtrail replay DIR --at end --screen 120x40
  backtrail replay 'ws://127.0.0.1:7700/?token=…'")]
pub struct ReplayArgs {
    /// A recording's folder or name, `last`, a pack, or the URL of a shared run
    #[arg(value_name = "RECORDING")]
    recording: PathBuf,
    /// Open paused just after this event
    #[arg(long, value_name = "SEQ|end", value_parser = moment)]
    at: Option<Seq>,
    /// Print that frame as text, as the live screen showed it, and exit
    #[arg(long, value_name = "COLSxROWS")]
    screen: Option<Size>,
}

fn moment(text: &str) -> Result<Seq, &'static str> {
    match text {
        "end" => Ok(Seq::MAX),
        _ => text.trim_start_matches('#').parse().map_err(|_| "give an event's number, or `end`"),
    }
}

pub async fn run(args: ReplayArgs, settings: Settings) -> Result<Exit> {
    let Some(url) = args.recording.to_str().filter(|text| is_shared_url(text)) else {
        return show(&recordings::open(&args.recording, &settings)?, None, &args, &settings).await;
    };
    let mut follower = Follower::join(url).await?;
    if args.screen.is_some() || args.at.is_some() {
        follower.wait_for(follower.joined_at.min(args.at.unwrap_or(Seq::MAX))).await?;
    }
    let shown = show(&follower.recording, Some(&follower), &args, &settings).await;
    follower.leave().await.and(shown)
}

async fn show(
    recording: &Recording,
    follower: Option<&Follower>,
    args: &ReplayArgs,
    settings: &Settings,
) -> Result<Exit> {
    let look = ui::Look::load(settings)?;
    ensure!(
        args.screen.is_some() || ide::has_terminal(),
        "A replay needs a terminal. Without one, print a frame with `--at end --screen 120x40`, or use `backtrail \
         analyze`."
    );
    let at = args.at.or(args.screen.map(|_| Seq::MAX));
    let link = follower.map(|follower| follower.link.clone());
    let player =
        Player::replay(recording, at, link, Library::new(&settings.dirs), &mut recordings::progress())?;
    let playback = player.playback().unwrap_or_default();
    playback.damage.iter().for_each(|sentence| output::warn(sentence));
    if let Some(at) = at.filter(|&at| at > playback.events && at != Seq::MAX) {
        output::warn(&format!("There is no event {at}, so the last one, {}, is shown.", playback.events));
    }
    let shown = match args.screen {
        Some(Size { cols, rows }) => {
            output::line(ui::screen(look, &player.state.read(), &*player, cols, rows).trim_end_matches('\n'));
            Ok(())
        }
        None => ui::run(look, player.state.clone(), player.clone(), signals::quit_token()?).await,
    };
    if recording.is_temporary() {
        player.close().await;
    }
    shown.map(|()| Exit::Success)
}
