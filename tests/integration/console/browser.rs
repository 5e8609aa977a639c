//! Chromium, by way of `fixtures/browser/driver.mts`.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout};

use crate::harness::*;

pub struct Browser {
    pipes: RefCell<Option<(ChildStdin, BufReader<ChildStdout>)>>,
    process: Process,
}

/// One person's tab, with cookies of its own.
pub struct Tab<'a> {
    browser: &'a Browser,
    person: &'a str,
}

impl Browser {
    pub fn start(sandbox: &Sandbox) -> Self {
        let mut command = sandbox.program("node");
        command.arg(repository("fixtures/browser/driver.mts"));
        command.envs(std::env::vars().filter(|(name, _)| name == "POSTERN_CHROMIUM"));
        let (process, orders, answers) = Process::piped(&mut command);
        let pipes = RefCell::new(Some((orders, BufReader::new(answers))));
        Self { pipes, process }
    }

    pub fn tab<'a>(&'a self, person: &'a str) -> Tab<'a> {
        Tab {
            browser: self,
            person,
        }
    }

    /// A tab that has followed the link from `postern console`.
    pub fn signed_in<'a>(&'a self, sandbox: &Sandbox, person: &'a str) -> Tab<'a> {
        let tab = self.tab(person);
        tab.open(
            sandbox
                .cli(&["console", "--reviewer", person])
                .success()
                .trim(),
        );
        tab.see("h1:text-is('Queue')");
        tab
    }
}

/// Chromium has a process group of its own, so the driver is left to end it.
impl Drop for Browser {
    fn drop(&mut self) {
        self.pipes.take();
        self.process.finish();
    }
}

impl Tab<'_> {
    #[track_caller]
    pub fn order(&self, verb: &str, first: &str, second: &str) -> Value {
        let mut pipes = self.browser.pipes.borrow_mut();
        let (orders, answers) = pipes.as_mut().unwrap();
        writeln!(orders, "{}", json!([self.person, verb, first, second])).unwrap();
        let mut line = String::new();
        answers.read_line(&mut line).unwrap();
        assert!(!line.is_empty(), "{}", self.browser.process.log());
        let mut answer: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(answer["faults"], json!([]), "{verb} {first}");
        answer["value"].take()
    }

    #[track_caller]
    pub fn open(&self, url: &str) -> Value {
        self.order("open", url, "")
    }

    /// Waits until something matches, and returns its text.
    #[track_caller]
    pub fn see(&self, selector: &str) -> String {
        self.order("see", selector, "").as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn count(&self, selector: &str) -> Value {
        self.order("count", selector, "")
    }

    #[track_caller]
    pub fn press_button(&self, label: &str) {
        self.order("click", &format!("button:text-is({label:?})"), "");
    }

    #[track_caller]
    pub fn told(&self, text: &str) {
        self.see(&format!("#toasts :text({text:?})"));
    }
}
