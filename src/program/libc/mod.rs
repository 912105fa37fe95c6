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

/// How far behind its id musl has the word of a thread that a join waits on.
pub const MUSL_JOIN_OFFSET: u64 = 8;
/// How far behind its id glibc may have that word.
pub const JOIN_REACH: u64 = 0x600;

/// The ids in those of glibc's 64-bit records of threads that `bytes` has, which are from `start`, the last first. The
/// id is known by what follows it: the empty list of robust mutexes, which points to itself.
pub fn thread_ids(start: u64, bytes: &[u8]) -> impl Iterator<Item = u32> {
    let word = |at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let is_id = move |at: &usize| word(at + 16) == Some(start + *at as u64 + 16);
    (0..bytes.len() / 8)
        .rev()
        .map(|index| index * 8)
        .filter(is_id)
        .filter_map(move |at| Some(word(at)? as u32))
}

/// Which argument of a function says how many bytes it touches.
pub fn length_argument(function: &str) -> Option<usize> {
    let takes_length = ["mem", "strn", "stpn", "bcopy"].iter().any(|start| function.starts_with(start));
    if function == "bzero" { Some(1) } else { takes_length.then_some(2) }
}
