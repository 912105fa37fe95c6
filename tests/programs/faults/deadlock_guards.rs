// kind: deadlock
use std::sync::{Barrier, Mutex};

fn main() {
    let (left, right, both) = (Mutex::new(1), Mutex::new(2), Barrier::new(2));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let _left = left.lock().unwrap();
            both.wait();
            let _right = right.lock().unwrap(); // FAULT
        });
        let _right = right.lock().unwrap();
        both.wait();
        let _left = left.lock().unwrap(); // FAULT
    });
}
