//! The tools that put a profile before the user's eyes, on the host.

use std::path::PathBuf;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::arguments::{effect_of_reading, given, limit};
use crate::overwrite::FileKind;
use crate::perf::{Loaded, account, export, hotspot};
use crate::profile::picture::heatmap;
use crate::protocol::tool::Class;
use crate::tools::commands::writes;
use crate::tools::target_file::TargetFile;
use crate::tools::{Context, Effect, Output, Tool};

async fn on_host(path: &Option<String>, context: &Context) -> Result<Option<String>> {
    let Some(path) = given(path) else { return Ok(None) };
    context.services.targets.host().absolute(path, &context.scope).await.map(Some)
}

async fn names_on_host(path: &str, context: &Context) -> Result<Vec<String>> {
    Ok(TargetFile::find_on(&context.services.targets.host(), path, context).await?.names())
}

/// A path in the user's cache that is this profile's own.
fn cached(kind: &str, loaded: &Loaded, context: &Context) -> PathBuf {
    context.services.settings.dirs.cache.join(kind).join(&loaded.stored.blob.as_str()[..12])
}

/// Draw a profile as a treemap PNG on the user's machine.
#[derive(Deserialize, JsonSchema)]
pub struct Heatmap {
    data_file: Option<String>,
    output_png: Option<String>,
    /// How many functions get a tile.
    limit: Option<usize>,
    title: Option<String>,
}

impl Tool for Heatmap {
    const NAME: &'static str = "perf_heatmap";
    const CLASS: Class = Class::Read;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        let Some(path) = given(&self.output_png) else {
            return effect_of_reading(&[&self.data_file], context).await;
        };
        Ok(Some(writes(
            format!("write a heatmap to {path} on this machine"),
            names_on_host(path, context).await?,
        )))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let limit = limit(self.limit, heatmap::DEFAULT_LIMIT)?;
        let loaded = context.services.profiler.current(given(&self.data_file), &context.scope).await?;
        let usual = || cached("heatmaps", &loaded, context).with_extension("png");
        let png = on_host(&self.output_png, context).await?.map_or_else(usual, PathBuf::from);
        FileKind::Heatmap.check(&png, context.services.settings.force)?;
        let title = given(&self.title).unwrap_or(&loaded.stored.title);
        export::png(&loaded.profile, loaded.rows(), title, limit, &png)?;
        let shown = heatmap::shown(loaded.rows(), limit);
        let hottest =
            account::functions(&loaded.profile, account::notable(&shown, loaded.profile.total(), 3));
        let functions = account::functions(&loaded.profile, &shown).data;
        let text = format!("The heatmap is at {}.{}", png.display(), hottest.text);
        Output::new(text, json!({ "png": png, "functions": functions, "count": shown.len() }))
    }
}

/// Fetch a recording and its symbols to the user's machine, and open it in Hotspot.
#[derive(Deserialize, JsonSchema)]
pub struct OpenHotspot {
    data_file: Option<String>,
    local_path: Option<String>,
    /// True by default.
    with_symbols: Option<bool>,
    use_debuginfod: Option<bool>,
}

impl Tool for OpenHotspot {
    const NAME: &'static str = "perf_open_hotspot";
    const CLASS: Class = Class::Write;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        let (place, paths) = match given(&self.local_path) {
            Some(path) => (path, names_on_host(path, context).await?),
            None => ("the cache", Vec::new()),
        };
        Ok(Some(writes(format!("copy the recording to {place} on this machine, and start Hotspot"), paths)))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let loaded = context.services.profiler.current(given(&self.data_file), &context.scope).await?;
        let request = hotspot::Request {
            folder: cached("hotspot", &loaded, context),
            local_path: on_host(&self.local_path, context).await?.map(PathBuf::from),
            force: context.services.settings.force,
            with_symbols: self.with_symbols.unwrap_or(true),
            use_debuginfod: self.use_debuginfod.unwrap_or(false),
        };
        let host = context.services.targets.host();
        let opened = hotspot::open(&loaded, &host, request, &context.scope).await?;
        Output::new(&opened.message, &opened)
    }
}
