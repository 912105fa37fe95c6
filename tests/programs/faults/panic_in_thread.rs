// kind: panic
// says: InvalidDigit
fn main() {
    let worker = std::thread::spawn(|| {
        "12x".parse::<u32>().unwrap() // FAULT
    });
    worker.join().unwrap();
}
