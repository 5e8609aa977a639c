//! Lists of prompts, resources and templates: read from each server when asked for, and filtered.

use futures_util::future::join_all;
use tokio::time::timeout;

use super::lists::{self, LIST_GRACE};
use super::menu::Section;
use super::{Gate, Visit, results};
use crate::ledger::Run;
use crate::upstream::{Failure, List};
use crate::wire::{Builder, Json, Object, Reply, error};

/// How surely a server owns a name, surest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ownership {
    Listed,
    ByTemplate,
    Unlisted,
    Unreachable,
}

impl Gate {
    pub(super) async fn list_other(&self, visit: &Visit, list: List, params: &Object) -> Reply {
        lists::refuse_cursor(params)?;
        let (run, menu) = self.settled(visit, LIST_GRACE).await?;
        let sections: Vec<_> = menu
            .sections
            .iter()
            .filter(|section| section.serves(list))
            .collect();
        if let Some(seat) = &visit.seat {
            seat.learn(list, lists::mark(&menu, list));
        }
        let hurried = sections.len() > 1;
        let shelves = join_all(
            sections
                .iter()
                .map(|section| self.shelf(visit, &run, section, list, hurried)),
        )
        .await;
        let down = || {
            sections
                .iter()
                .zip(&shelves)
                .filter_map(|(section, shelf)| {
                    Some((&*section.settings.name, shelf.as_ref().err()?))
                })
        };
        match down().next() {
            _ if sections.is_empty() => return Err(error::method_not_found(list.method())),
            Some((server, failure)) if down().count() == sections.len() => {
                return Err(results::failed(server, failure));
            }
            _ => {}
        }
        let mut seen = std::collections::HashSet::new();
        let entries = shelves
            .iter()
            .flatten()
            .flatten()
            .filter(|(name, _)| seen.insert(name));
        let result = Builder::new().json(
            list.key(),
            &Json::array(entries.map(|(_, entry)| entry.clone())),
        );
        Ok(result
            .maybe(
                "_meta",
                results::unavailable(down().map(|(server, _)| server)).as_ref(),
            )
            .object())
    }

    pub(super) async fn claims(
        &self,
        visit: &Visit,
        run: &Run,
        section: &Section,
        list: List,
        name: &str,
    ) -> Ownership {
        let Ok(shelf) = self.shelf(visit, run, section, list, true).await else {
            return Ownership::Unreachable;
        };
        if shelf.iter().any(|(listed, _)| listed == name) {
            return Ownership::Listed;
        }
        let templates = match list {
            List::Resources => self
                .shelf(visit, run, section, List::Templates, true)
                .await
                .unwrap_or_default(),
            _ => Vec::new(),
        };
        let stems = templates
            .iter()
            .filter_map(|(template, _)| template.split('{').next());
        if stems.into_iter().any(|stem| name.starts_with(stem)) {
            Ownership::ByTemplate
        } else {
            Ownership::Unlisted
        }
    }

    /// One server's allowed entries, each with the name or URI that an agent knows it by. When
    /// `hurried`, others are waiting, and a slow server counts as down.
    async fn shelf(
        &self,
        visit: &Visit,
        run: &Run,
        section: &Section,
        list: List,
        hurried: bool,
    ) -> Result<Vec<(String, Json)>, Failure> {
        let reading = async {
            let link = section.link(visit, run).await?;
            // In a task, so that giving up on it does not end a child that is half started.
            tokio::spawn(async move { link.list(list).await })
                .await
                .map_err(Failure::not_acted)?
        };
        let slow = || Failure::not_acted("it is slow to answer");
        let entries = match hurried {
            true if section.is_starting() => Err(slow()),
            true => timeout(LIST_GRACE, reading)
                .await
                .unwrap_or_else(|_| Err(slow())),
            false => reading.await,
        };
        let settings = &section.settings;
        let allowed = entries?.into_iter().filter_map(|entry| match list {
            List::Prompts => {
                let name = section.prefix.clone()
                    + &entry
                        .string("name")
                        .filter(|name| settings.allows_prompt(name))?;
                let entry = if section.prefix.is_empty() {
                    entry
                } else {
                    Object::of(entry)?
                        .with("name", &Json::of(&name))
                        .into_json()
                };
                Some((name, entry))
            }
            List::Templates => Some((
                entry
                    .string("uriTemplate")
                    .filter(|template| settings.allows_template(template))?,
                entry,
            )),
            _ => Some((
                entry
                    .string("uri")
                    .filter(|uri| settings.allows_resource(uri))?,
                entry,
            )),
        });
        Ok(allowed.collect())
    }
}
