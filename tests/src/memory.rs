//! How much memory this process has used.

/// Bytes in a mebibyte.
pub const MIB: u64 = 1024 * 1024;

/// The largest resident set that this process has had.
// Linux's `ru_maxrss` survives `exec`, so there it would report the parent's size.
#[cfg(target_os = "linux")]
pub fn peak_resident_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("the process's status");
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))
        .and_then(|number| number.trim().parse::<u64>().ok())
        .expect("a VmHWM line in the process's status");
    kibibytes * 1024
}

/// The largest resident set that this process has had.
#[cfg(not(target_os = "linux"))]
#[allow(unsafe_code)]
pub fn peak_resident_bytes() -> u64 {
    // SAFETY: all zeroes are a valid `rusage`, and `getrusage` writes only to that struct.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    usage.ru_maxrss as u64 * unit
}
