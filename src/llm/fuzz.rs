//! The way of a model's stream from bytes to a reply, for the fuzzer.

use bytes::Bytes;
use futures::{StreamExt, executor, stream};

use super::reply::Assembler;
use super::{Reply, sse};

/// The reply in `bytes`, when they arrive in pieces of this size.
pub fn assemble(bytes: &[u8], piece: usize) -> Reply {
    let pieces = bytes.chunks(piece).map(|it| Ok::<_, std::io::Error>(Bytes::copy_from_slice(it)));
    let events: Vec<_> = executor::block_on(sse::events(stream::iter(pieces)).collect());
    let mut show = drop;
    let mut assembler = Assembler::new(&mut show);
    for chunk in events.iter().flatten().filter_map(|data| serde_json::from_str(data).ok()) {
        assembler.feed(&chunk);
    }
    assembler.finish(&|name| name.starts_with("gdb_")).reply
}
