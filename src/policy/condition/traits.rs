//! What a condition does that is valid, but that `check` may have reason to doubt.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};

use super::KeyPath;

#[derive(Debug, PartialEq, Eq)]
pub enum Trait {
    /// Looks for this text in a field such as `run.step`, or in the result of `sql_class`.
    Seeks { subject: String, text: String },
    /// Compares the start of an argument with this text.
    Prefix { key: String, text: String },
    /// Gives `inside` this folder.
    Folder(String),
    /// Takes this field, such as `args.force`, for true or false.
    Flag(String),
    /// Asks whether this argument is there.
    Guards(String),
}

/// `keys` are the parts of `args` that the call's operands stand for.
pub(super) fn of_call(call: &CallExpr, keys: &[Option<KeyPath>]) -> Vec<Trait> {
    let seeks = |subject: &IdedExpr, sought: &IdedExpr| {
        Some(Trait::Seeks {
            subject: name(subject).filter(|name| !name.starts_with("args."))?,
            text: text(sought)?,
        })
    };
    let prefix = |text: Option<String>| {
        let key = keys.first()?.as_ref()?.last()?.clone();
        Some(Trait::Prefix { key, text: text? })
    };
    let found = match (call.func_name.as_str(), &call.args[..]) {
        (operators::EQUALS | operators::NOT_EQUALS, [a, b]) => seeks(a, b).or(seeks(b, a)),
        (operators::IN, [a, b]) => match &b.expr {
            Expr::List(list) => return list.elements.iter().filter_map(|b| seeks(a, b)).collect(),
            Expr::Ident(name) if name == "args" => text(a).map(Trait::Guards),
            _ => seeks(b, a),
        },
        (operators::OPT_SELECT | operators::OPT_INDEX, [_, key]) => text(key).map(Trait::Guards),
        ("startsWith", [start]) => prefix(text(start)),
        ("matches", [.., pattern]) => {
            prefix(text(pattern).and_then(|it| Some(it.strip_prefix('^')?.to_owned())))
        }
        ("inside", [_, folder]) => text(folder).map(Trait::Folder),
        _ => None,
    };
    found.into_iter().collect()
}

/// What a whole condition, or a side of its `&&`, `||` and `!`, takes for true or false.
pub(super) fn flags(expression: &IdedExpr) -> Vec<Trait> {
    const LOGIC: [&str; 3] = [
        operators::LOGICAL_AND,
        operators::LOGICAL_OR,
        operators::LOGICAL_NOT,
    ];
    match &expression.expr {
        Expr::Call(call) if LOGIC.contains(&call.func_name.as_str()) => {
            call.args.iter().flat_map(flags).collect()
        }
        _ => name(expression).map(Trait::Flag).into_iter().collect(),
    }
}

fn name(expression: &IdedExpr) -> Option<String> {
    match &expression.expr {
        Expr::Select(select) if !select.test => match &select.operand.expr {
            Expr::Ident(variable) => Some(format!("{variable}.{}", select.field)),
            _ => None,
        },
        Expr::Call(call) if ["host", "sql_class", "size"].contains(&call.func_name.as_str()) => {
            Some(format!("{}()", call.func_name))
        }
        _ => None,
    }
}

fn text(expression: &IdedExpr) -> Option<String> {
    match &expression.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner().to_owned()),
        _ => None,
    }
}
