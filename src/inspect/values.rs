//! Variables and watch expressions.

use anyhow::{Result, ensure};

use super::remembered::Remembered;
use crate::bus::Scope;
use crate::gdb::classify::is_pure;
use crate::gdb::python::{self, Module, VALUE_PREVIEW};
use crate::gdb::{Calls, Debugger, StopContext};
use crate::program::own::is_own_code;
use crate::protocol::inspect::Node;
use crate::text::shorten;

const MAX_WATCHES: usize = 64;
const MAX_VALUE_BYTES: usize = 1024;

pub(super) static ROWS: Module = python::module!("pane_rows", [VALUE_PREVIEW]);

python::functions! {
    in ROWS;
    fn variables(unfolded: &[String]) -> Vec<Node>;
    fn watches(expressions: &[String], unfolded: &[String], is_running: bool) -> Vec<Node>;
}

fn leaf(name: &str, value: &str) -> Node {
    Node {
        path: name.into(),
        name: name.into(),
        expression: name.into(),
        value: shorten(value, MAX_VALUE_BYTES),
        number: value.parse().ok().filter(|number: &f64| number.is_finite()),
        ..Node::default()
    }
}

/// Without Python, each is one row as gdb prints it.
pub(super) async fn variable_rows(
    gdb: &Debugger,
    context: &StopContext,
    unfolded: &[String],
    scope: &Scope,
) -> Result<Vec<Node>> {
    if gdb.has_python(&ROWS, scope).await? {
        let language = if is_own_code(&context.frame) { None } else { gdb.expression_language(scope).await };
        let call = variables(unfolded).language(language).calls(Calls::Forbidden).with_users_styles();
        if let Ok(rows) = gdb.python(call, scope).await {
            return Ok(rows);
        }
    }
    let locals = context.locals.iter();
    Ok(locals.map(|it| Node { type_name: it.type_name.clone(), ..leaf(&it.name, &it.value) }).collect())
}

/// gdb reads memory without a pause while the program runs.
pub(super) async fn watch_rows(
    gdb: &Debugger,
    unfolded: &[String],
    is_running: bool,
    scope: &Scope,
) -> Result<Vec<Node>> {
    let expressions = Remembered::of(gdb).watches();
    if !expressions.is_empty() && gdb.has_python(&ROWS, scope).await? {
        let language = gdb.expression_language(scope).await;
        let call = watches(&expressions, unfolded, is_running).language(language).calls(Calls::Forbidden);
        return Ok(gdb.python(call.with_users_styles(), scope).await?);
    }
    let mut rows = Vec::new();
    for expression in &expressions {
        rows.push(match gdb.evaluate(expression, Calls::Forbidden, scope).await {
            Ok(value) => leaf(expression, &value),
            Err(error) => Node { is_unset: true, ..leaf(expression, &format!("<{error}>")) },
        });
    }
    Ok(rows)
}

pub(super) fn change_watch(
    gdb: &Debugger,
    old: Option<String>,
    new: Option<String>,
    scope: &Scope,
) -> Result<()> {
    let mut watches = Remembered::of(gdb).watches();
    let at = watches.iter().position(|watch| Some(watch) == old.as_ref());
    if let Some(new) = &new {
        ensure!(
            is_pure(new),
            "A watch is read again and again, so `{new}` may not assign or call. To do that once, type `>print {new}`."
        );
        ensure!(
            at.is_some() || watches.len() < MAX_WATCHES,
            "There are {MAX_WATCHES} watches already. Remove one."
        );
        gdb.echo(&format!("display {new}"), scope);
    }
    let new = new.filter(|new| !watches.contains(new) || Some(new) == old.as_ref());
    watches.splice(at.map_or(watches.len()..watches.len(), |at| at..at + 1), new);
    Remembered::of(gdb).change(gdb, |program| program.watches = watches);
    gdb.invalidate();
    Ok(())
}
