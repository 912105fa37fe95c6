//! A contained gdb that is got ready while the real run is under way, so that the first rerun need not wait for one.

use tokio::sync::Mutex;

use super::debugged::Run;
use crate::protocol::footprint::Footprint;
use crate::protocol::invocation::Invocation;

/// The lock is held while it is being got ready.
#[derive(Default)]
pub struct Spare(Mutex<Option<(Invocation, Run)>>);

impl Spare {
    /// Does `work` while `prepare` makes the spare, which lasts no longer than `work`.
    pub async fn hold_during<T>(
        &self,
        prepare: impl Future<Output = Option<(Invocation, Run)>>,
        work: impl Future<Output = T>,
    ) -> T {
        let fill = async {
            let mut slot = self.0.lock().await;
            if slot.is_none() {
                *slot = prepare.await;
            }
            drop(slot);
            std::future::pending().await
        };
        let outcome = tokio::select! {
            biased;
            outcome = work => outcome,
            never = fill => never,
        };
        let unused = self.0.lock().await.take();
        if let Some((_, run)) = unused {
            run.close().await;
        }
        outcome
    }

    /// Its sandbox was made before the real run did anything, and so is right only if that changed no file.
    pub async fn take(&self, invocation: &Invocation, real_run: &Footprint) -> Option<Run> {
        if !real_run.is_complete() || !real_run.files.is_empty() {
            return None;
        }
        let (_, run) = self.0.lock().await.take_if(|(ready_for, _)| ready_for == invocation)?;
        run.sandbox.as_ref()?.follow(real_run);
        Some(run)
    }
}
