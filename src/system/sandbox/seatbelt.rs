//! Closes files with macOS's `sandbox-exec`.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Fence, resolve};

/// Paths go in as parameters, so none is ever read as part of the profile. The last rule that
/// matches wins.
pub fn agent_command(fence: &Fence, program: &OsStr, _cwd: &Path) -> io::Result<Command> {
    let mut command = Command::new("/usr/bin/sandbox-exec");
    let mut profile = "(version 1)(allow default)(deny mach-priv-task-port)\
        (deny process-info*)(allow process-info* (target same-sandbox))"
        .to_owned();
    if fence.is_agent {
        profile += "(deny signal)(allow signal (target same-sandbox))";
    }
    let rule = |operations, filter, path: PathBuf| (operations, filter, path);
    let hidden = fence
        .hidden()
        .map(|path| rule("file-read* file-write*", "subpath", resolve(path)));
    let read_only = fence
        .read_only
        .iter()
        .map(|path| rule("file-write*", "subpath", resolve(path)));
    let approaches = fence
        .approaches()
        .into_iter()
        .map(|path| rule("file-write-unlink", "literal", path));
    for (index, (operations, filter, path)) in hidden.chain(read_only).chain(approaches).enumerate()
    {
        profile += &format!("(deny {operations} ({filter} (param \"P{index}\")))");
        let mut parameter = OsString::from(format!("P{index}="));
        parameter.push(path);
        command.arg("-D").arg(parameter);
    }
    command.args(["-p", &profile, "--"]).arg(program);
    Ok(command)
}

#[test]
fn a_path_never_becomes_part_of_the_profile() {
    let fence = Fence {
        state: Some("/a\")(allow default)".into()),
        ..Fence::default()
    };
    let command = agent_command(&fence, "sh".as_ref(), Path::new("/")).unwrap();
    let args: Vec<_> = command
        .get_args()
        .map(|arg| arg.to_str().unwrap())
        .collect();
    assert_eq!(args[..2], ["-D", "P0=/a\")(allow default)"]);
    let profile = args[args.len() - 3];
    assert!(profile.contains("(deny file-read* file-write* (subpath (param \"P0\")))"));
    assert!(!profile.contains("/a"));
}
