//! `backtrail inject`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use super::{conduct, required, seconds};
use crate::app::files::read_toml;
use crate::cli::subject::SubjectArgs;
use crate::cli::{Exit, output};
use crate::config::Settings;
use crate::config::mailbox::Mailbox;
use crate::lab::files;
use crate::lab::firmware::service::Service;
use crate::lab::inject::Job;
use crate::protocol::lab::Answer;
use crate::protocol::memory_place::{MemoryPlace, signed_number};
use crate::reports::simulator_note;

/// Beside the firmware's ELF file.
const USUAL_MAILBOX: &str = "mailbox.toml";

#[derive(clap::Args)]
#[command(
    after_help = "The service is called as `long entry(cmd, arg0, arg1)`. The exit status is 1 when the two answers do not agree.

Example:
  backtrail inject --kernel fw.elf --service service.elf --mailbox mailbox.toml --cmd 0x80 --arg0 12 --arg1 18"
)]
pub struct Args {
    /// Position-independent code
    #[arg(long, value_name = "ELF")]
    service: PathBuf,
    /// The command
    #[arg(long, value_name = "N", value_parser = signed_number)]
    cmd: u64,
    /// Its first argument
    #[arg(long, value_name = "N", default_value = "0", allow_hyphen_values = true, value_parser = signed_number)]
    arg0: u64,
    /// Its second argument
    #[arg(long, value_name = "N", default_value = "0", allow_hyphen_values = true, value_parser = signed_number)]
    arg1: u64,
    /// How the firmware's mailbox is laid out [default: mailbox.toml beside the firmware]
    #[arg(long, value_name = "FILE")]
    mailbox: Option<PathBuf>,
    /// Where to load the service, in place of the mailbox's `load_at`
    #[arg(long, value_name = "PLACE")]
    load_at: Option<MemoryPlace>,
    /// The service's function to call, in place of its entry point
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// How long each of the two ways may take
    #[arg(long, value_name = "S", default_value = "5", value_parser = seconds)]
    timeout: f64,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    subject: SubjectArgs,
}

pub async fn run(args: Args, mut settings: Settings) -> Result<Exit> {
    let name = args.service.display();
    let service = Service::parse(&files::read(&args.service)?, args.entry.as_deref())
        .with_context(|| format!("cannot inject {name}"))?;
    let subject = required(&args.subject)?;
    let beside = subject
        .program()
        .map(|elf| Path::new(elf).with_file_name(USUAL_MAILBOX))
        .filter(|path| path.is_file());
    let path = args.mailbox.clone().or(settings.experiments.mailbox.clone()).or(beside);
    let mailbox: Option<Mailbox> = path.map(|path| anyhow::Ok(read_toml(&path)?.parse()?)).transpose()?;
    let load_at = args.load_at.as_ref().or_else(|| Some(&mailbox.as_ref()?.service.load_at.as_ref()?.0));
    let load_at = load_at
        .context("Say where the service goes: with --load-at, or with `load_at` in the file of --mailbox.")?;
    settings.gdb.timeouts.call_seconds.0 = Duration::from_secs_f64(args.timeout);

    let conducted = conduct("inject", Some(subject), settings, async |experiment| {
        let job = Job {
            name: name.to_string(),
            service: &service,
            mailbox: mailbox.as_ref(),
            load_at,
            room: mailbox.as_ref().filter(|_| args.load_at.is_none()).and_then(|it| Some(it.service.size?.0)),
            words: [args.cmd, args.arg0, args.arg1],
            timeout: Duration::from_secs_f64(args.timeout),
            tools: experiment,
            scope: &experiment.scope,
        };
        let bench = experiment.bench().await?;
        let injection = job.run(&bench).await?;
        Ok((injection, bench.machine.is_qemu.then_some("QEMU")))
    });
    let ((injection, simulator), app) = conducted.await?;
    if args.json {
        let mut outcome = json!(injection);
        (outcome["simulator"], outcome["session"]) = (json!(simulator), json!(app.dir));
        output::json(&outcome)?;
    } else {
        output::line(&injection.to_string());
        simulator.into_iter().for_each(|simulator| output::line(&simulator_note(simulator)));
        output::where_recorded(&app);
    }
    Ok(Exit::found_if(injection.agree == Some(false) || matches!(injection.direct, Answer::Failure(_))))
}
