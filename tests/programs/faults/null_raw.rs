// kind: null-dereference
// builds: -Cdebug-assertions=off
struct Device {
    register: *mut u32,
}

fn close(device: &mut Device) {
    device.register = std::ptr::null_mut(); // CAUSE
}

fn main() {
    let mut word = 0;
    let mut device = Device { register: &mut word };
    close(&mut device);
    unsafe { *device.register = 1 }; // FAULT
}
