//! What a piece of SQL would do, whichever of PostgreSQL, MySQL and SQLite receives it.

use std::collections::{BTreeSet, HashSet};
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use sqlparser::ast::{
    CopyTarget, Expr, ObjectName, ObjectType, Query, Select, Set, Statement, TableFactor, Visit,
    Visitor,
};
use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::Axes;
use crate::policy::Axis;

/// Longer text is not parsed: its tokens would take a hundred times its size.
const MAX_BYTES: usize = 512 * 1024;
/// A chain of operators makes a tree as deep as it is long, and dropping a tree recurses.
const MAX_OPERATORS_AND_NAMES: usize = 5_000;

static READ_ONLY_FUNCTIONS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    include_str!("../../../policies/inspect/read-only-functions.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .flat_map(str::split_whitespace)
        .collect()
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SqlClass {
    Read,
    Write,
    /// A change to definitions or privileges, or text that might be one.
    Schema,
}

impl SqlClass {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Schema => "schema",
        }
    }
}

/// The strictest class among the statements of `text`.
pub fn sql_class(text: &str) -> SqlClass {
    match effects(text) {
        Some(Effects { axes, .. }) if !axes.is_empty() => SqlClass::Schema,
        Some(Effects { writes: true, .. }) => SqlClass::Write,
        Some(_) => SqlClass::Read,
        None => SqlClass::Schema,
    }
}

/// The axes of SQL that cannot be read.
pub(super) const ANY_SQL: [Axis; 2] = [Axis::DatabaseSchema, Axis::SecretsIdentity];

pub(super) fn axes(text: &str) -> Axes {
    parsed_axes(text).unwrap_or(ANY_SQL.into())
}

pub(super) fn parsed_axes(text: &str) -> Option<Axes> {
    effects(text).map(|effects| effects.axes)
}

#[derive(Default)]
struct Effects {
    writes: bool,
    axes: Axes,
}

/// Databases disagree on where strings and comments end, so text that is one harmless statement
/// to the first may be two to another. Every dialect that parses the text adds its effects, and no
/// dialect may see a statement begin where none of those did.
fn effects(text: &str) -> Option<Effects> {
    // MySQL and MariaDB run what these comments hold.
    if text.len() > MAX_BYTES || text.contains("/*!") || text.contains("/*M!") {
        return None;
    }
    let ambiguous = ["\\", "#", "$", "`", "[", "--", "/*"]
        .iter()
        .any(|mark| text.contains(mark));
    let dialects: [&dyn Dialect; 3] = [&PostgreSqlDialect {}, &MySqlDialect {}, &SQLiteDialect {}];
    let mut effects = None;
    let (mut seen, mut understood) = (BTreeSet::new(), BTreeSet::new());
    for dialect in dialects {
        let mut tokens = Vec::new();
        let whole = Tokenizer::new(dialect, text).tokenize_with_location_into_buf(&mut tokens);
        let separators = separators(&tokens);
        seen.extend(separators.iter().copied());
        if let Some(statements) = whole.ok().and_then(|()| parse(dialect, tokens)) {
            let ControlFlow::Continue(()) =
                statements.visit(effects.get_or_insert_with(Effects::default));
            understood.extend(separators);
            if !ambiguous {
                break;
            }
        }
    }
    effects.filter(|_| seen == understood)
}

fn separators(tokens: &[TokenWithSpan]) -> Vec<Location> {
    let semicolons = tokens.iter().filter(|it| it.token == Token::SemiColon);
    semicolons.map(|it| it.span.start).collect()
}

fn parse(dialect: &dyn Dialect, tokens: Vec<TokenWithSpan>) -> Option<Vec<Statement>> {
    let deepens = |it: &&TokenWithSpan| {
        use Token::{Comma, LParen, Number, RParen, SingleQuotedString, Whitespace};
        !matches!(
            it.token,
            Whitespace(_) | Comma | LParen | RParen | Number(..) | SingleQuotedString(_)
        )
    };
    let mut sources = tokens.split(|it| it.token == Token::SemiColon);
    if sources.any(|source| source.iter().filter(deepens).count() > MAX_OPERATORS_AND_NAMES) {
        return None;
    }
    let mut parser = Parser::new(dialect).with_tokens_with_locations(tokens);
    let statements = parser.parse_statements().ok()?;
    // The parser stops without complaint at a stray `END`.
    (parser.peek_token_ref().token == Token::EOF && !statements.is_empty()).then_some(statements)
}

impl Effects {
    fn call(&mut self, function: &ObjectName) {
        let name = function.to_string().to_ascii_lowercase();
        let name = name.strip_prefix("pg_catalog.").unwrap_or(&name);
        self.writes |= !READ_ONLY_FUNCTIONS.contains(name);
        // These run SQL that is given to them as a string.
        if name.contains("dblink") || name.contains("query_to_xml") {
            self.axes.extend(ANY_SQL);
        }
    }
}

impl Visitor for Effects {
    type Break = Infallible;

    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<Infallible> {
        use Statement::*;
        match statement {
            // The visitor goes on into whatever these hold.
            Query(_)
            | Explain { .. }
            | ExplainTable { .. }
            | ShowVariable { .. }
            | ShowVariables { .. }
            | ShowStatus { .. }
            | ShowCreate { .. }
            | ShowColumns { .. }
            | ShowDatabases { .. }
            | ShowSchemas { .. }
            | ShowTables { .. }
            | ShowViews { .. }
            | ShowFunctions { .. }
            | ShowCollation { .. } => {}
            Call(_)
            | Execute { .. }
            | Copy {
                target: CopyTarget::Program { .. } | CopyTarget::File { .. },
                ..
            } => self.axes.extend(ANY_SQL),
            Grant(_)
            | GrantRole(_)
            | Revoke(_)
            | RevokeRole(_)
            | Deny(_)
            | AlterDefaultPrivileges(_)
            | CreateRole(_)
            | AlterRole { .. }
            | CreateUser(_)
            | AlterUser(_)
            | CreateUserMapping(_)
            | CreateSecret { .. }
            | DropSecret { .. }
            | Set(self::Set::SetRole { .. } | self::Set::SetSessionAuthorization(_))
            | Drop {
                object_type: ObjectType::Role | ObjectType::User | ObjectType::Group,
                ..
            } => self.axes.extend([Axis::SecretsIdentity]),
            Insert(_)
            | Update(_)
            | Delete(_)
            | Merge(_)
            | Copy { .. }
            | Set(_)
            | Reset(_)
            | Use(_)
            | StartTransaction { .. }
            | Commit { .. }
            | Rollback { .. }
            | Savepoint { .. }
            | ReleaseSavepoint { .. }
            | Lock(_)
            | Analyze(_)
            | Vacuum(_)
            | RefreshMaterializedView(_)
            | NOTIFY { .. } => self.writes = true,
            _ => self.axes.extend([Axis::DatabaseSchema]),
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Infallible> {
        self.writes |= !query.locks.is_empty();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Infallible> {
        if select.into.is_some() {
            self.axes.insert(Axis::DatabaseSchema);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<Infallible> {
        if let TableFactor::Function { name, .. }
        | TableFactor::Table {
            name,
            args: Some(_),
            ..
        } = table
        {
            self.call(name);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Infallible> {
        if let Expr::Function(function) = expr {
            self.call(&function.name);
        }
        ControlFlow::Continue(())
    }
}
