//! Runs commands on the target, which is this machine or one behind SSH.
