//! The stack and the locals at a stop.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::mi::{FrameInfo, ListFrames, ListVariables, Request, SelectFrame};
use super::status::StopContext;
use super::{Debugger, Phase};
use crate::bus::Scope;
use crate::program::own::is_own_code;
use crate::protocol::debug::{DebugEvent, Frame, Variable};
use crate::protocol::inspect::CONTEXT_FRAMES;
use crate::text::shorten;

const MAX_VALUE_BYTES: usize = 1024;

impl Debugger {
    /// Gathered once for each stop. After a crash or an interrupt inside a library, this selects the innermost
    /// frame of the program's own code.
    #[crate::boxed]
    pub async fn context(&self, scope: &Scope) -> Result<Arc<StopContext>> {
        let mut cached = scope.cancellable(self.context.lock()).await?;
        let (epoch, moves, phase) = {
            let status = self.status.borrow();
            (status.epoch, status.moves, status.phase.clone())
        };
        let Phase::Stopped(halt) = phase else { bail!("The program is not stopped.") };
        if let Some(context) = cached.as_ref().filter(|context| context.epoch == epoch) {
            return Ok(context.clone());
        }
        let is_new_stop = cached.as_ref().is_none_or(|context| context.moves != moves);
        let innermost = halt.stop.frame.clone().unwrap_or_default();
        if is_new_stop && !halt.reason.is_step() && !is_own_code(&innermost) {
            let stack = self.stack(0, CONTEXT_FRAMES, scope).await?;
            if let Some(own) = stack.iter().find(|frame| is_own_code(frame)) {
                self.request(SelectFrame(own.level), scope).await?;
            }
        }
        let (context, ()) =
            tokio::join!(self.gather(epoch, moves, scope), self.show_source(&innermost, scope));
        let context = Arc::new(context?);
        self.show_source(&context.frame, scope).await;
        // The check and the events must not be parted by the next stop.
        let status = self.status.borrow();
        if (self.is_shared || status.is_visited) && status.moves == moves {
            let shown = cached.as_ref().filter(|_| !is_new_stop);
            let shown_frame = shown.map_or(&innermost, |context| &context.frame);
            if (context.frame.level, context.frame.address) != (shown_frame.level, shown_frame.address) {
                self.emit(DebugEvent::Selected { frame: context.frame.clone() });
            }
            self.emit(DebugEvent::Context { stack: context.stack.clone(), locals: context.locals.clone() });
        }
        Ok(cached.insert(context).clone())
    }

    /// `count` frames of the selected thread, from level `first` outwards.
    pub async fn stack(&self, first: usize, count: usize, scope: &Scope) -> Result<Vec<Frame>> {
        Ok(self.request(ListFrames(first as u32..(first + count) as u32), scope).await?)
    }

    async fn show_source(&self, frame: &Frame, scope: &Scope) {
        if let Some(file) = frame.file.as_ref().filter(|_| self.is_followed()) {
            self.sources.show_excerpt(file, frame.line.unwrap_or(1)).await;
            // The event tells the pane of a failure.
            let _ = self.source(file, scope).await;
        }
    }

    async fn gather(&self, epoch: u64, moves: u64, scope: &Scope) -> Result<StopContext> {
        // Nested containers multiply, and this is fetched at every step.
        let variables =
            [ListVariables::Simple, ListVariables::Values].map(|it| it.briefly().with_users_styles());
        let (frame, stack, [types, values]) =
            self.batch((FrameInfo, ListFrames(0..CONTEXT_FRAMES as u32), variables), scope).await?;
        let frame = frame?;
        // A smashed stack cannot be listed, and the frame alone is still of use.
        let stack = stack.unwrap_or_else(|_| vec![frame.clone()]);
        let mut values = values.unwrap_or_default().into_iter().map(|local| local.value);
        let mut locals = types.unwrap_or_default();
        locals.iter_mut().zip(&mut values).for_each(|(local, value)| local.value = value);
        locals.sort_by_key(|local| !local.is_argument);
        let locals = locals.into_iter().map(|local| Variable {
            name: local.name,
            type_name: local.type_name.unwrap_or_default(),
            value: shorten(&local.value.unwrap_or_default(), MAX_VALUE_BYTES),
        });
        Ok(StopContext { epoch, moves, frame, stack, locals: locals.collect() })
    }
}
