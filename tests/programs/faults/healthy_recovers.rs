// kind: none
fn main() {
    assert!(std::panic::catch_unwind(|| panic!("expected")).is_err());
}
