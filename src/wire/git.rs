//! Git's smart HTTP protocol, as far as a proxy must read it (`gitprotocol-http`, `gitprotocol-pack`).

/// Ends the list of commands. Alone, it is how Git tests the way before it sends a large push.
pub const FLUSH: &[u8] = b"0000";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Fetch,
    /// Lists the remote's refs, before a push.
    Advertise,
    Push,
}

/// The repository's path and the step, if a request is one of the protocol's four.
pub fn step<'a>(method: &str, path: &'a str, query: &str) -> Option<(&'a str, Step)> {
    let at = |suffix, step| Some((path.strip_suffix(suffix)?, step));
    match (method, query) {
        ("GET", "service=git-upload-pack") => at("/info/refs", Step::Fetch),
        ("GET", "service=git-receive-pack") => at("/info/refs", Step::Advertise),
        ("POST", "") => at("/git-upload-pack", Step::Fetch).or(at("/git-receive-pack", Step::Push)),
        _ => None,
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Update<'a> {
    pub old: &'a str,
    pub new: &'a str,
    pub reference: &'a str,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadPush {
    #[error("the push is not a plain list of ref updates; a signed push is not accepted")]
    Malformed,
    #[error("the push must update exactly one ref")]
    NotOne,
    #[error("push options are not accepted, since a host may act on them")]
    Options,
}

/// The one ref update of a push's body.
pub fn sole_update(mut body: &[u8]) -> Result<Update<'_>, BadPush> {
    let mut update = None;
    while !body.starts_with(FLUSH) {
        let line = take_line(&mut body).ok_or(BadPush::Malformed)?;
        let (command, capabilities) = line.split_once('\0').unwrap_or((line, ""));
        if capabilities.contains("push-options") {
            return Err(BadPush::Options);
        }
        let is_id =
            |id: &str| matches!(id.len(), 40 | 64) && id.bytes().all(|b| b.is_ascii_hexdigit());
        match command.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["shallow", id] if is_id(id) => {}
            [old, new, reference] if is_id(old) && is_id(new) => {
                if update
                    .replace(Update {
                        old,
                        new,
                        reference,
                    })
                    .is_some()
                {
                    return Err(BadPush::NotOne);
                }
            }
            _ => return Err(BadPush::Malformed),
        }
    }
    update.ok_or(BadPush::NotOne)
}

/// A pkt-line starts with four hex digits: its length, which counts them too.
fn take_line<'a>(body: &mut &'a [u8]) -> Option<&'a str> {
    let mut length = [0; 2];
    hex::decode_to_slice(body.get(..4)?, &mut length).ok()?;
    let (line, rest) = body.split_at_checked(u16::from_be_bytes(length).into())?;
    let line = str::from_utf8(line.get(4..)?).ok()?;
    *body = rest;
    Some(line.strip_suffix('\n').unwrap_or(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn body(lines: &[&str]) -> Vec<u8> {
        let lines = lines
            .iter()
            .map(|line| format!("{:04x}{line}", line.len() + 4));
        (lines.collect::<String>() + "0000PACK").into()
    }

    #[test]
    fn only_a_single_plain_update_is_read() {
        let (old, new) = (&*"a".repeat(40), &*"b".repeat(40));
        let command = format!("{old} {new} refs/heads/main");
        let push = body(&[
            &format!("shallow {old}\n"),
            &format!("{command}\0 report-status"),
        ]);
        let reference = "refs/heads/main";
        assert_eq!(
            sole_update(&push),
            Ok(Update {
                old,
                new,
                reference
            })
        );
        for cut in 0..push.len() - "PACK".len() {
            assert_eq!(sole_update(&push[..cut]), Err(BadPush::Malformed));
        }
        for (push, fault) in [
            (body(&[]), BadPush::NotOne),
            (body(&[&command, &command]), BadPush::NotOne),
            (
                body(&[&format!("{command}\0 push-options")]),
                BadPush::Options,
            ),
            (body(&["push-cert\0 report-status"]), BadPush::Malformed),
            (b"00010000".to_vec(), BadPush::Malformed),
        ] {
            assert_eq!(sole_update(&push), Err(fault));
        }
    }
}
