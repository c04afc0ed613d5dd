//! Reading a mapped file past its end raises SIGBUS, which would end the command without a word.

use std::sync::atomic::{AtomicBool, Ordering};

const MESSAGE: &str = "error: a file of the model's weights was cut short or became unreadable while \
    in use; restore it and repeat the command\n";

#[allow(unsafe_code)]
pub fn explain() {
    let handler: extern "C" fn(libc::c_int) = on_bus_error;
    // SAFETY: the handler touches one atomic, and calls only async-signal-safe functions.
    unsafe { libc::signal(libc::SIGBUS, handler as libc::sighandler_t) };
}

#[allow(unsafe_code)]
extern "C" fn on_bus_error(_signal: libc::c_int) {
    static SAID: AtomicBool = AtomicBool::new(false);
    // Another thread that faults meanwhile returns, and faults again until the first has exited.
    if !SAID.swap(true, Ordering::SeqCst) {
        // SAFETY: the pointer and the length are those of a constant.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(1);
        }
    }
}
