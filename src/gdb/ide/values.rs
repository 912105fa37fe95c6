//! Variables and watch expressions.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::bus::Scope;
use crate::gdb::classify::is_pure;
use crate::gdb::context::Context;
use crate::gdb::{Calls, Debugger, frames, shorten};
use crate::protocol::inspect::Node;

const MAX_WATCHES: usize = 64;
const MAX_VALUE_BYTES: usize = 1024;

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

impl Debugger {
    /// Without Python, each is one row as gdb prints it.
    pub(super) async fn variable_rows(
        &self,
        context: &Context,
        unfolded: &[String],
        scope: &Scope,
    ) -> Result<Vec<Node>> {
        if self.has_python(scope).await? {
            let language =
                if frames::is_own_code(&context.frame) { "" } else { self.language_option(scope).await };
            if let Ok(rows) = self.python("variables", json!([unfolded]), language, scope).await {
                return Ok(rows);
            }
        }
        let locals = context.locals.iter();
        Ok(locals.map(|it| Node { type_name: it.type_name.clone(), ..leaf(&it.name, &it.value) }).collect())
    }

    /// gdb reads memory without a pause while the program runs.
    pub(super) async fn watch_rows(
        &self,
        unfolded: &[String],
        is_running: bool,
        scope: &Scope,
    ) -> Result<Vec<Node>> {
        let watches = self.watches();
        if !watches.is_empty() && self.has_python(scope).await? {
            let language = self.language_option(scope).await;
            return self.python("watches", json!([watches, unfolded, is_running]), language, scope).await;
        }
        let mut rows = Vec::new();
        for expression in &watches {
            rows.push(match self.evaluate(expression, Calls::Forbidden, scope).await {
                Ok(value) => leaf(expression, &value),
                Err(error) => Node { is_unset: true, ..leaf(expression, &format!("<{error}>")) },
            });
        }
        Ok(rows)
    }

    pub(super) fn change_watch(&self, old: Option<String>, new: Option<String>, scope: &Scope) -> Result<()> {
        let mut watches = self.watches();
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
            self.echo(&format!("display {new}"), scope);
        }
        let new = new.filter(|new| !watches.contains(new) || Some(new) == old.as_ref());
        watches.splice(at.map_or(watches.len()..watches.len(), |at| at..at + 1), new);
        self.remember(|program| program.watches = watches);
        self.invalidate();
        Ok(())
    }

    pub(super) async fn assign(&self, expression: &str, value: &str, scope: &Scope) -> Result<()> {
        self.execute(&format!("set var {expression} = {value}"), Calls::Allowed, scope).await.map(drop)
    }
}
