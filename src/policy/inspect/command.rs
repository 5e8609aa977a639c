//! What the commands of a shell script would change.
//!
//! Throughout, `None` means that the text does not say what will run or be written.

use std::path::PathBuf;

use super::shell::{self, Simple, Word, after};
use super::{Axes, Inspector, files, normalise, sql_client};
use crate::policy::Axis;

const MAX_NESTING: usize = 8;
const MAX_BYTES: usize = 256 * 1024;
const MAX_PATH: usize = 1024;

/// Programs and keywords that are followed by another command.
const WRAPPERS: &str = "! { if then elif else while until do time builtin command exec coproc \
    sudo doas env nice ionice nohup setsid stdbuf timeout xargs busybox npx bunx uvx";
/// Programs whose arguments are never commands.
const INERT: &str = "echo printf cat grep egrep rg ls head tail wc diff man which type test [ [[ \
    cd pushd mkdir stat";
const SHELLS: &str = "sh bash zsh dash ash ksh fish su runuser";
/// Programs that join their arguments into a script.
const EVALUATORS: &str = "eval ssh watch trap parallel";
/// Languages that are not parsed here, and programs that change what a later word means.
const OPAQUE: &str = "pwsh powershell cmd.exe alias";
const INTERPRETERS: &str = "python python3 node deno bun perl ruby php awk";

pub(super) fn axes(inspector: &Inspector, script: &str, folder: &str) -> Option<Axes> {
    (script.len() <= MAX_BYTES && folder.len() <= MAX_PATH).then_some(())?;
    let mut scan = Scan {
        inspector,
        axes: [Axis::Code].into(),
        folder: folder.into(),
        nesting: 0,
    };
    scan.script(script)?;
    Some(scan.axes)
}

struct Scan<'a> {
    inspector: &'a Inspector,
    axes: Axes,
    /// Where `cd` has led.
    folder: PathBuf,
    nesting: usize,
}

impl Scan<'_> {
    fn script(&mut self, script: &str) -> Option<()> {
        self.nesting += 1;
        (self.nesting <= MAX_NESTING).then_some(())?;
        for command in shell::split(script)? {
            self.command(command)?;
        }
        self.nesting -= 1;
        Some(())
    }

    fn command(&mut self, mut command: Simple) -> Option<()> {
        let is_manifest = command.input.iter().any(|it| files::is_manifest(&it.text));
        for target in &command.written {
            self.written(files::named_by(target)?, is_manifest);
        }
        if command.words.iter().any(|word| word.program() == "xargs") {
            command.words.push(Word::unknown());
        }
        let (words, input) = (&command.words[..], &command.input[..]);
        let (start, end) = program_candidates(words)?;
        let programs = &words[start..end];
        let runs = |names| programs.iter().any(|word| word.is_among(names));
        if let [program] = programs
            && program.is_among(INERT)
        {
            return self.change_folder(&words[start..]);
        }
        if runs(OPAQUE) {
            return None;
        }
        if runs(EVALUATORS) {
            let evaluator = words.iter().position(|word| word.is_among(EVALUATORS))?;
            let script = words[evaluator + 1..].iter().map(Word::known);
            self.script(&script.collect::<Option<Vec<_>>>()?.join(" "))?;
            return input.iter().try_for_each(|it| self.script(it.known()?));
        }
        self.patterns(words);
        // Like patterns, these count behind any wrapper, such as `docker exec db`.
        if let Some(arguments) = after(words, SHELLS) {
            self.shell(arguments, input, runs(SHELLS))?;
        }
        self.axes.extend(sql_client::axes(words, programs, input));
        if let Some(arguments) = after(words, INTERPRETERS) {
            self.foreign_code(arguments.iter().chain(input));
        }
        for path in files::written(&words[start..], programs, input)? {
            self.written(path, is_manifest);
        }
        Some(())
    }

    fn patterns(&mut self, words: &[Word]) {
        for matcher in self.inspector.matchers() {
            self.axes.extend(matcher.command(words));
        }
    }

    fn written(&mut self, path: &str, is_manifest: bool) {
        if is_manifest && files::is_yaml(path) {
            self.axes.insert(Axis::Infrastructure);
        }
        // `cd` may have failed, or been in a subshell.
        self.axes.extend(self.inspector.path_axes(path));
        let moved = self.folder.join(path);
        self.axes
            .extend(self.inspector.path_axes(&moved.to_string_lossy()));
    }

    fn change_folder(&mut self, words: &[Word]) -> Option<()> {
        if let [program, .., folder] = words
            && program.is_among("cd pushd")
        {
            self.folder = normalise(&self.folder.join(&folder.text).to_string_lossy());
        }
        (self.folder.as_os_str().len() <= MAX_PATH).then_some(())
    }

    fn shell(&mut self, arguments: &[Word], input: &[Word], is_program: bool) -> Option<()> {
        let inline = arguments
            .iter()
            .position(|word| word.flags().contains('c') || word.text == "--command");
        if let Some(option) = inline {
            let mut operands = arguments[option + 1..].iter().filter(|it| !it.is_option());
            operands.try_for_each(|word| self.script(word.known()?))?;
        } else if is_program && input.is_empty() {
            // With no script file it runs whatever is piped in.
            let is_value = |at: usize| at > 0 && arguments[at - 1].flags().ends_with('o');
            let mut all = arguments.iter().enumerate();
            let (_, file) = all.find(|(at, it)| !it.is_option() && !is_value(*at))?;
            let file = file.known()?;
            let piped =
                file.starts_with("/dev/") || arguments.iter().any(|it| it.flags().contains('s'));
            (!piped).then_some(())?;
        }
        input.iter().try_for_each(|word| self.script(word.known()?))
    }

    /// Finds commands that are spelled out in another language, as in `system("helm install")`.
    fn foreign_code<'w>(&mut self, code: impl Iterator<Item = &'w Word>) {
        let separator = |c: char| c.is_whitespace() || "\"'`()[],;".contains(c);
        let parts = code.flat_map(|word| word.text.split(separator));
        let words = parts.filter(|part| !part.is_empty()).map(Word::plain);
        self.patterns(&words.collect::<Vec<_>>());
    }
}

/// The range of words that may be the program, past assignments and wrappers. It is longer than
/// one word where a word could also be the value of a wrapper's option.
fn program_candidates(words: &[Word]) -> Option<(usize, usize)> {
    let (mut start, mut after_option) = (None, false);
    for (at, word) in words.iter().enumerate() {
        let assignment = word.text.split_once('=').is_some_and(|(name, _)| {
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_')
        });
        let number = word.text.starts_with(|c: char| c.is_ascii_digit());
        // `env -S` splits one word into a whole command.
        let many = word.text.contains(char::is_whitespace);
        if !assignment && (word.expands() || many) {
            return None;
        }
        if !(assignment || number || word.is_option() || word.is_among(WRAPPERS)) {
            let start = *start.get_or_insert(at);
            if !after_option {
                return Some((start, at + 1));
            }
        }
        after_option = word.is_option() && word.text != "--";
    }
    Some((start.unwrap_or(words.len()), words.len()))
}
