//! What the C library's functions do, and how glibc lays out its records.

pub mod heap;

pub const RELEASERS: &[&str] = &["free", "realloc", "int_free", "operator delete", "operator delete[]"];
pub const ALLOCATORS: &[&str] = &[
    "malloc",
    "calloc",
    "int_malloc",
    "memalign",
    "posix_memalign",
    "aligned_alloc",
    "operator new",
    "operator new[]",
];
/// They copy as many bytes as their third argument says, from their second argument to their first.
pub const COPIERS: &[&str] = &["memcpy", "memmove", "mempcpy"];
/// They fill a buffer with bytes, whatever lies there.
pub const FILLERS: &[&str] = &[
    "strcpy",
    "stpcpy",
    "strcat",
    "strncpy",
    "strncat",
    "sprintf",
    "vsprintf",
    "snprintf",
    "vsnprintf",
    "gets",
    "fgets",
    "fread",
    "sscanf",
    "scanf",
    "fscanf",
    "memset",
    "memcpy",
    "memmove",
    "mempcpy",
];
/// They end the program, or the work in hand, for a reason that their caller found.
pub const ALARMS: &[&str] = &["raise", "abort", "gsignal", "pthread_kill"];

/// Where the holder's thread id is in glibc's 64-bit `pthread_mutex_t`, from its futex.
pub const MUTEX_OWNER: u64 = 8;
/// The same for the writer of a `pthread_rwlock_t`, from its start.
pub const RWLOCK_WRITER: u64 = 24;
/// Where its readers and its writers wait.
pub const RWLOCK_FUTEXES: [u64; 2] = [8, 12];

/// Which argument of a function says how many bytes it touches.
pub fn length_argument(function: &str) -> Option<usize> {
    let takes_length = ["mem", "strn", "stpn", "bcopy"].iter().any(|start| function.starts_with(start));
    if function == "bzero" { Some(1) } else { takes_length.then_some(2) }
}
