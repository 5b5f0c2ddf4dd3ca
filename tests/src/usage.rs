//! How much memory and CPU this process uses.

use std::time::Duration;

/// Bytes in a mebibyte.
pub const MIB: u64 = 1024 * 1024;

/// The present resident set of this process.
pub fn resident_bytes() -> u64 {
    system::resident_kibibytes() * 1024
}

/// The largest resident set that this process has had.
pub fn peak_resident_bytes() -> u64 {
    system::peak_resident_kibibytes() * 1024
}

/// User and system time of all threads of this process.
#[allow(unsafe_code)]
pub fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`, which is all that the call writes to.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(target_os = "linux")]
mod system {
    pub fn resident_kibibytes() -> u64 {
        status("VmRSS:")
    }

    /// Not `ru_maxrss`, which survives `exec` here and so may be the parent's.
    pub fn peak_resident_kibibytes() -> u64 {
        status("VmHWM:")
    }

    fn status(field: &str) -> u64 {
        let status = std::fs::read_to_string("/proc/self/status").expect("the process's status");
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        value.and_then(|value| value.trim().parse().ok()).expect("a size in the process's status")
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn resident_kibibytes() -> u64 {
        let id = std::process::id().to_string();
        let ps = std::process::Command::new("ps").args(["-o", "rss=", "-p", &id]).output();
        String::from_utf8_lossy(&ps.expect("`ps`").stdout).trim().parse().expect("a size from `ps`")
    }

    #[allow(unsafe_code)]
    pub fn peak_resident_kibibytes() -> u64 {
        // SAFETY: all zeroes are a valid `rusage`, and `getrusage` writes only to that struct.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &mut usage);
            usage
        };
        usage.ru_maxrss as u64 / if cfg!(target_os = "macos") { 1024 } else { 1 }
    }
}
