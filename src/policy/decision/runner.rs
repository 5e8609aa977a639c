//! Tools that run another tool by name.

use super::compile::SharedRules;
use super::outcome::{Call, Cause, Decision, Trace, Verdict};
use super::view::{ToolView, View};
use crate::policy::catalog;
use crate::wire::{Builder, Json};

impl View {
    /// Decides the call as one to the tool that it runs. Rules on the runner can only tighten that.
    pub(super) fn judge_inner(
        &self,
        mut outer: Decision,
        runner: &ToolView,
        runs: &catalog::Runs,
        call: &Call,
        trace: &mut Trace,
    ) -> Decision {
        let arguments = call
            .arguments
            .get(&runs.arguments)
            .filter(|arguments| !arguments.is_null());
        let arguments = arguments.unwrap_or(Json::EMPTY_OBJECT);
        let name = call.arguments.string(&runs.tool).unwrap_or_default();
        // A server may trim or fold the name, and so run a tool other than the one decided.
        let is_plain = |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit() || b"_-./".contains(&b);
        let unlisted;
        let tool = match self.tools.get(&name) {
            Some(tool) => Some(tool),
            None if !name.is_empty() && name.len() <= 128 && name.bytes().all(is_plain) => {
                let definition = Builder::new().value("name", &name).finish();
                unlisted = self.compile(
                    &name,
                    &definition,
                    Some(&definition),
                    &mut SharedRules::default(),
                );
                Some(&unlisted)
            }
            None => None,
        };
        let Some(tool) = tool.filter(|tool| tool.terms.runs.is_none()) else {
            let advice = format!(
                "Not run: `{}` must be the exact name of a tool other than {}.",
                runs.tool, runner.name
            );
            trace.note("reach", || advice.clone());
            outer.deny(Cause::BadArguments, advice);
            return outer;
        };
        trace.note("reach", || format!("it runs {name}, which is decided next"));
        let mut inner = self.judge(
            tool,
            &Call {
                arguments: &arguments,
                ..*call
            },
            trace,
        );
        if inner.verdict == Verdict::Unknown {
            inner.deny(
                inner.cause,
                format!("Not run: the tool {name} is not available."),
            );
        }
        inner.approvals = inner.approvals.max(outer.approvals);
        if outer.verdict > inner.verdict {
            (inner.verdict, inner.cause, inner.rule) = (outer.verdict, outer.cause, outer.rule);
            (inner.message, inner.grant) = (outer.message, None);
        }
        match inner.verdict {
            Verdict::Allow => inner.grant = inner.grant.or(outer.grant),
            Verdict::Hold => inner.block = inner.block.or(outer.block),
            Verdict::Deny | Verdict::Unknown => {}
        }
        inner.observed = inner.observed.max(outer.observed);
        inner.runs = Some(name);
        inner
    }
}
