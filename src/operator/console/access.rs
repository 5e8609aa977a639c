//! Tokens, sessions, and who has which role.

use askama::Template;

use super::{Frame, Page, render};
use crate::ledger::TokenKind;
use crate::operator::Operations;
use crate::operator::operations::tokens::Token;
use crate::policy::operators::Operators;

#[derive(Template)]
#[template(path = "access.html")]
struct Access {
    frame: Frame,
    tokens: Vec<Token>,
    operators: Operators,
}

pub(super) async fn page(frame: Frame, operations: Operations) -> Page {
    render(&Access {
        frame,
        tokens: operations.tokens().await?,
        operators: operations.office.operators(),
    })
}
