//! `linux_*`: files, commands and processes on the target. They need only POSIX `sh` and busybox's applets.

mod command;
mod jobs;
mod list;
mod paging;
mod processes;
mod read;
mod search;
mod system;
mod transfer;
mod tree;
mod wait;
mod write;

use super::Catalog;

pub fn register(catalog: &mut Catalog) {
    catalog.add::<list::ListDirectory>();
    catalog.add::<read::ReadFile>();
    catalog.add::<write::WriteFile>();
    catalog.add::<write::AppendFile>();
    catalog.add::<write::EditFile>();
    catalog.add::<tree::Remove>();
    catalog.add::<tree::MakeDirectory>();
    catalog.add::<tree::Copy>();
    catalog.add::<tree::Move>();
    catalog.add::<transfer::Upload>();
    catalog.add::<transfer::Download>();
    catalog.add::<search::Find>();
    catalog.add::<search::Grep>();
    catalog.add::<processes::GetProcesses>();
    catalog.add::<system::DiskUsage>();
    catalog.add::<system::Which>();
    catalog.add::<system::KernelLog>();
    catalog.add::<command::RunCommand>();
    catalog.add::<paging::ReadOutput>();
    catalog.add::<jobs::RunInBackground>();
    catalog.add::<jobs::ListJobs>();
    catalog.add::<jobs::ReadJob>();
    catalog.add::<jobs::StopJob>();
    catalog.add::<wait::WaitFor>();
}
