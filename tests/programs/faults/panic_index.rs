// kind: panic
// builds: -Copt-level=0 | -Copt-level=2 -Cpanic=abort
// says: index out of bounds
fn main() {
    let readings = vec![1, 2, 3];
    let wanted = std::env::args().count() + 5;
    println!("{}", readings[wanted]); // FAULT
}
