//! Keeps a program from typing into the terminal that it shares with Postern's user. The shell
//! there would run the text outside the sandbox.

use std::io;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// The number of `ioctl` in the x32 ABI, which a 64-bit x86 program can call too.
const X32_IOCTL: i64 = 0x4000_0000 + 514;

pub fn forbid_typing() -> io::Result<()> {
    let filter = filter().map_err(io::Error::other)?;
    seccompiler::apply_filter(&filter).map_err(io::Error::other)
}

#[allow(
    clippy::unnecessary_cast,
    reason = "the C libraries differ on these types"
)]
fn filter() -> Result<BpfProgram, seccompiler::BackendError> {
    let mut rules = Vec::new();
    for request in [libc::TIOCSTI, libc::TIOCLINUX] {
        // The kernel ignores the upper half of a request.
        let (half, equals) = (SeccompCmpArgLen::Dword, SeccompCmpOp::Eq);
        let is_it = SeccompCondition::new(1, half, equals, request as u64)?;
        rules.push(SeccompRule::new(vec![is_it])?);
    }
    SeccompFilter::new(
        [(libc::SYS_ioctl as i64, rules.clone()), (X32_IOCTL, rules)].into(),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM.cast_unsigned()),
        std::env::consts::ARCH.try_into()?,
    )?
    .try_into()
}
