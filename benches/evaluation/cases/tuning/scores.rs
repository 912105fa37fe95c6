// category: crash
// question: Why does it crash?
fn median(scores: &mut [u32]) -> u32 {
    scores.sort();
    let middle = scores.len() * 2; // CAUSE => let middle = scores.len() / 2;
    scores[middle] // FAULT
}

fn main() {
    let mut scores = [71, 94, 58, 83, 66];
    println!("median: {}", median(&mut scores));
}
