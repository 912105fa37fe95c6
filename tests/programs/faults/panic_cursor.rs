// kind: panic
// builds: -Copt-level=0 | -Copt-level=0 -Cpanic=abort
struct Cursor {
    pos: usize,
    data: Vec<u8>,
}
impl Cursor {
    fn skip(&mut self, n: usize) {
        self.pos += n; // CAUSE
    }
    fn byte(&mut self) -> u8 {
        let b = self.data[self.pos]; // FAULT
        self.pos += 1;
        b
    }
}
fn main() {
    let mut c = Cursor { pos: 0, data: vec![1, 40, 3, 4] };
    c.byte();
    let n = c.byte();
    c.skip(n as usize);
    println!("{}", c.byte());
}
