//! Splits a POSIX shell script into the simple commands that it could run.
//!
//! Control flow is ignored: every branch, pipeline stage and substitution counts as run.

use std::iter::Peekable;
use std::mem::take;
use std::str::Chars;

const MAX_NESTING: usize = 16;

#[derive(Debug, Default, Clone)]
pub(super) struct Word {
    /// Without its quotes.
    pub text: String,
    /// Part of it comes from a variable, a substitution or braces, so `text` is not all of it.
    pub unknown: bool,
    glob: bool,
    quoted: bool,
}

impl Word {
    pub(super) fn plain(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            ..Self::default()
        }
    }

    pub(super) fn unknown() -> Self {
        Self {
            unknown: true,
            ..Self::default()
        }
    }

    pub(super) fn known(&self) -> Option<&str> {
        (!self.unknown).then_some(&self.text)
    }

    pub(super) fn expands(&self) -> bool {
        self.unknown || self.glob
    }

    pub(super) fn is_option(&self) -> bool {
        self.text.starts_with('-')
    }

    /// The letters of one or more short options: `ri` for `-ri`.
    pub(super) fn flags(&self) -> &str {
        let letters = self.text.strip_prefix('-');
        letters
            .filter(|it| !it.starts_with('-'))
            .unwrap_or_default()
    }

    /// Whether it is one of the programs in `names`, which spaces separate.
    pub(super) fn is_among(&self, names: &str) -> bool {
        names.split(' ').any(|name| name == self.program())
    }

    /// The word as a program's name: `prisma` for `bin/prisma` and for `prisma@6`.
    pub(super) fn program(&self) -> &str {
        let file = self.text.rsplit('/').next().unwrap_or_default();
        file.split('@').next().unwrap_or_default()
    }
}

/// The words after the first of `programs`.
pub(super) fn after<'w>(words: &'w [Word], programs: &str) -> Option<&'w [Word]> {
    let at = words.iter().position(|word| word.is_among(programs))?;
    Some(&words[at + 1..])
}

#[derive(Debug, Default)]
pub(super) struct Simple {
    pub words: Vec<Word>,
    /// The targets of `>` and its kin.
    pub written: Vec<Word>,
    /// Here-documents and here-strings.
    pub input: Vec<Word>,
}

/// `None` if the script is malformed, or uses syntax whose extent is in doubt.
pub(super) fn split(script: &str) -> Option<Vec<Simple>> {
    let mut lexer = Lexer::new(script, 0);
    lexer.list(false)?;
    Some(lexer.commands)
}

struct Lexer<'a> {
    chars: Peekable<Chars<'a>>,
    commands: Vec<Simple>,
    nesting: usize,
    /// After arithmetic has begun, `<<` may be a shift.
    arithmetic: bool,
}

/// A here-document whose body starts on the next line.
struct Awaited {
    command: usize,
    delimiter: Word,
    strip_tabs: bool,
}

impl<'a> Lexer<'a> {
    fn new(script: &'a str, nesting: usize) -> Self {
        Self {
            chars: script.chars().peekable(),
            commands: Vec::new(),
            nesting,
            arithmetic: false,
        }
    }

    /// Reads commands to the end, or to the `)` that closes a substitution.
    fn list(&mut self, substitution: bool) -> Option<()> {
        self.nesting += 1;
        (self.nesting <= MAX_NESTING).then_some(())?;
        let mut current = self.begin();
        let (mut awaited, mut open, mut in_case) = (Vec::new(), 0_usize, false);
        while let Some(&next) = self.chars.peek() {
            match next {
                ' ' | '\t' | '\r' => drop(self.chars.next()),
                '#' => while self.chars.next_if(|&c| c != '\n').is_some() {},
                '<' | '>' => self.redirection(current, &mut awaited)?,
                '\n' | ';' | '&' | '|' | '(' | ')' => {
                    self.chars.next();
                    match next {
                        '&' if self.chars.peek() == Some(&'>') => continue,
                        '\n' => take(&mut awaited)
                            .into_iter()
                            .try_for_each(|it| self.here_document(it))?,
                        '(' => {
                            self.arithmetic |= self.chars.peek() == Some(&'(');
                            open += 1;
                        }
                        ')' if open > 0 => open -= 1,
                        // A `case` pattern also ends in `)`.
                        ')' if substitution => {
                            self.nesting -= 1;
                            return (!in_case && awaited.is_empty()).then_some(());
                        }
                        ')' => in_case.then_some(())?,
                        _ => {}
                    }
                    if !self.commands[current].is_empty() || !awaited.is_empty() {
                        current = self.begin();
                    }
                }
                _ => {
                    let word = self.word()?;
                    in_case |= word.text == "case" && !word.quoted;
                    let descriptor = matches!(self.chars.peek(), Some('<' | '>'))
                        && word.text.bytes().all(|byte| byte.is_ascii_digit());
                    if word.unknown || !descriptor && (word.quoted || !word.text.is_empty()) {
                        self.commands[current].words.push(word);
                    }
                }
            }
        }
        (!substitution && open == 0 && awaited.is_empty()).then_some(())
    }

    fn begin(&mut self) -> usize {
        self.commands.push(Simple::default());
        self.commands.len() - 1
    }

    fn redirection(&mut self, command: usize, awaited: &mut Vec<Awaited>) -> Option<()> {
        let mut operator = String::new();
        while let Some(c) = self.chars.next_if(|c| matches!(c, '<' | '>')) {
            operator.push(c);
        }
        if self.eat('(') {
            self.commands[command].words.push(Word::unknown());
            return self.list(true);
        }
        let strip_tabs = operator == "<<" && self.eat('-');
        let duplicate = self.eat('&');
        self.eat('|');
        while self.eat(' ') || self.eat('\t') {}
        if matches!(self.chars.peek()?, '<' | '>') {
            return Some(());
        }
        let word = self.word()?;
        match operator.as_str() {
            "<<" if self.arithmetic || word.unknown => return None,
            "<<" => awaited.push(Awaited {
                command,
                delimiter: word,
                strip_tabs,
            }),
            "<<<" => self.commands[command].input.push(word),
            "<" => {}
            _ if duplicate && word.text.parse::<u8>().is_ok() => {}
            _ => self.commands[command].written.push(word),
        }
        Some(())
    }

    fn here_document(&mut self, awaited: Awaited) -> Option<()> {
        let mut body = String::new();
        loop {
            self.chars.peek()?;
            let line: String = self.chars.by_ref().take_while(|&c| c != '\n').collect();
            let line = line.trim_start_matches(|c| awaited.strip_tabs && c == '\t');
            if line.trim_end_matches('\r') == awaited.delimiter.text {
                break;
            }
            body.extend([line, "\n"]);
        }
        let mut word = Word::default();
        if awaited.delimiter.quoted {
            word.text = body;
        } else {
            let mut inner = Lexer::new(&body, self.nesting);
            inner.interpolated(&mut word, None)?;
            self.commands.append(&mut inner.commands);
        }
        self.commands[awaited.command].input.push(word);
        Some(())
    }

    fn word(&mut self) -> Option<Word> {
        let (mut word, mut brace, mut bracket) = (Word::default(), false, false);
        while let Some(c) = self.chars.next_if(|&c| !" \t\r\n;&|()<>".contains(c)) {
            match c {
                '\\' if self.eat('\n') => {}
                '\\' => word.text.push(self.chars.next()?),
                '\'' => word.text.push_str(&self.until('\'', false)?),
                '"' => self.interpolated(&mut word, Some('"'))?,
                '$' if self.eat('\'') => word.unknown |= self.until('\'', true).map(|_| true)?,
                '$' if self.chars.peek() == Some(&'"') => {}
                '$' | '`' => self.expansion(c, &mut word)?,
                _ => {
                    word.unknown |= brace && (c == ',' || c == '.' && word.text.ends_with('.'));
                    word.glob |= matches!(c, '*' | '?') || bracket && c == ']';
                    brace |= c == '{';
                    bracket |= c == '[';
                    word.text.push(c);
                }
            }
            word.quoted |= matches!(c, '\'' | '"') || c == '\\' && !word.text.is_empty();
        }
        Some(word)
    }

    /// Text in which only expansions are special, up to `end` or else to the last character.
    fn interpolated(&mut self, word: &mut Word, end: Option<char>) -> Option<()> {
        loop {
            match self.chars.next() {
                next if next == end => return Some(()),
                Some('\\') if self.eat('\n') => {}
                Some('\\') => {
                    let escaped = self.chars.next_if(|&c| "$`\"\\".contains(c));
                    word.text.push(escaped.unwrap_or('\\'));
                }
                Some(c @ ('$' | '`')) => self.expansion(c, word)?,
                Some('\'' | '"') if end == Some('}') => return None,
                next => word.text.push(next?),
            }
        }
    }

    fn expansion(&mut self, sign: char, word: &mut Word) -> Option<()> {
        if sign == '`' {
            let script = self.until('`', true)?;
            let mut inner = Lexer::new(&script, self.nesting);
            inner.list(false)?;
            self.commands.append(&mut inner.commands);
        } else if self.eat('(') {
            self.arithmetic |= self.chars.peek() == Some(&'(');
            self.list(true)?;
        } else if self.eat('{') {
            self.nesting += 1;
            (self.nesting <= MAX_NESTING).then_some(())?;
            self.interpolated(&mut Word::default(), Some('}'))?;
            self.nesting -= 1;
        } else if self.chars.peek().is_none_or(|c| " \t\n\"/".contains(*c)) {
            word.text.push('$');
            return Some(());
        } else {
            self.arithmetic |= self.chars.peek() == Some(&'[');
        }
        word.unknown = true;
        Some(())
    }

    fn until(&mut self, end: char, escapes: bool) -> Option<String> {
        let mut text = String::new();
        loop {
            match self.chars.next()? {
                c if c == end => return Some(text),
                '\\' if escapes => {
                    let escaped = self.chars.next_if(|&c| c == end || c == '\\' || c == '$');
                    text.push(escaped.unwrap_or('\\'));
                }
                c => text.push(c),
            }
        }
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.chars.next_if_eq(&wanted).is_some()
    }
}

impl Simple {
    fn is_empty(&self) -> bool {
        self.words.is_empty() && self.written.is_empty() && self.input.is_empty()
    }
}
