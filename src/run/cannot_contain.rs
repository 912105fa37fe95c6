//! Why a target cannot contain a run, and what would mend that.

/// `reason` is a clause, and `remedy` is one or more sentences.
#[derive(Clone, Debug, thiserror::Error)]
#[error("The target cannot contain a run: {reason}. {remedy}")]
pub struct CannotContain {
    pub reason: String,
    pub remedy: String,
}

impl CannotContain {
    pub(super) fn lacking(tools: &str) -> Self {
        Self {
            reason: format!("it has no {tools}"),
            remedy: "Install util-linux there, or a busybox with them.".into(),
        }
    }

    pub(super) fn crowded(mounts: usize, limit: usize) -> Self {
        Self {
            reason: format!("its files would take {mounts} mounts, and the limit is {limit}"),
            remedy: "Connect as root, who needs fewer.".into(),
        }
    }

    /// `complaint` is what the tool that failed said.
    pub(super) fn refused(complaint: &str) -> Self {
        let remedy = if complaint.starts_with("unshare") {
            "Allow user namespaces (sysctl user.max_user_namespaces, and on Ubuntu \
             kernel.apparmor_restrict_unprivileged_userns=0), or connect as root. A Docker container needs \
             --security-opt seccomp=unconfined, apparmor=unconfined and systempaths=unconfined."
        } else if complaint.starts_with("pivot_root") {
            "Its root must be a mounted file system, and not an initramfs or a chroot."
        } else {
            "It needs overlayfs (modprobe overlay) and the right to mount it: be root, or have Linux 5.11 or later \
             with no security profile that forbids mounts in a user namespace."
        };
        Self { reason: complaint.into(), remedy: remedy.into() }
    }
}
