//! Spends its time on the line marked HOT, in a trait's method.

trait Digest {
    fn digest(&self) -> u64;
}

struct Wrapper<T>(Vec<T>);

impl<T: Copy + Into<u64>> Digest for Wrapper<T> {
    #[inline(never)]
    fn digest(&self) -> u64 {
        self.0.iter().fold(1, |sum: u64, &item| sum.wrapping_mul(sum | 1).wrapping_add(item.into())) // HOT
    }
}

fn main() {
    let wrapper = Wrapper(vec![3u32; 1_000_000]);
    for _ in 0..200 {
        std::hint::black_box(std::hint::black_box(&wrapper).digest());
    }
}
