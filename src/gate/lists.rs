//! What an agent is shown before it calls anything, and the notices when that changes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::timeout_at;

use super::menu::{Menu, Section};
use super::{Gate, Seat, Visit, results};
use crate::exchange::{self, Answer};
use crate::ledger::Run;
use crate::policy::Scope;
use crate::upstream::List;
use crate::wire::{Builder, Json, Object, error};

/// How long after a server's launch an opening waits for what it says of itself.
const OPENING_GRACE: Duration = Duration::from_millis(700);
/// How long after a server's launch a merged list waits for it, when others are ready.
pub(super) const LIST_GRACE: Duration = Duration::from_secs(3);

/// Postern's account of itself at one endpoint.
pub struct Description {
    pub capabilities: Object,
    pub info: Json,
    pub instructions: Option<String>,
}

impl Section {
    /// Whether the policy opens this list, and the server has it or has not said yet.
    pub(super) fn serves(&self, list: List) -> bool {
        let opened = match list {
            List::Tools => true,
            List::Prompts => self.settings.has_prompts(),
            List::Resources | List::Templates => self.settings.has_resources(),
        };
        opened && self.offers(&[list.capability()])
    }

    fn offers(&self, capability: &[&str]) -> bool {
        self.hello()
            .is_none_or(|hello| hello.offers(capability) || hello.capabilities.is_empty())
    }
}

impl Gate {
    /// The caller's run, and what it can reach in the step that the run is in.
    pub(super) async fn enter(&self, visit: &Visit) -> Result<(Arc<Run>, Arc<Menu>), Object> {
        let run = self
            .ledger
            .run(&visit.caller)
            .await
            .map_err(results::no_record)?;
        let menu = self
            .menu(&visit.endpoint, Scope::of(&visit.caller, &run.state()))
            .await;
        Ok((run, menu))
    }

    /// The menu, once each server has come up, has failed, or has had `grace` since its launch.
    pub(super) async fn settled(
        &self,
        visit: &Visit,
        grace: Duration,
    ) -> Result<(Arc<Run>, Arc<Menu>), Object> {
        loop {
            let (run, menu) = self.enter(visit).await?;
            let starting = menu.sections.iter().filter(|section| section.is_starting());
            let deadline = starting
                .map(|section| section.upstream.server.started() + grace)
                .max();
            let Some(deadline) = deadline.filter(|deadline| deadline.elapsed().is_zero()) else {
                return Ok((run, menu));
            };
            let _ = Box::pin(timeout_at(deadline, menu.staled())).await;
        }
    }

    pub async fn describe(&self, visit: &Visit) -> Result<Description, Object> {
        let (_, menu) = self.settled(visit, OPENING_GRACE).await?;
        let any = |test: &dyn Fn(&Section) -> bool| menu.sections.iter().any(test);
        let completes = |section: &Section| {
            (section.serves(List::Prompts) || section.serves(List::Resources))
                && section.offers(&["completions"])
        };
        let subscribe = any(&|section| {
            section.serves(List::Resources) && section.offers(&["resources", "subscribe"])
        });
        // A reload can change any list, so each has `listChanged` whatever its server says.
        let capabilities = [
            ("tools", true, json!({"listChanged": true})),
            (
                "prompts",
                any(&|section| section.serves(List::Prompts)),
                json!({"listChanged": true}),
            ),
            (
                "resources",
                any(&|section| section.serves(List::Resources)),
                json!({"listChanged": true, "subscribe": subscribe}),
            ),
            ("completions", any(&completes), json!({})),
            (
                "logging",
                any(&|section| section.offers(&["logging"])),
                json!({}),
            ),
        ];
        let offered = capabilities.iter().filter(|(_, offered, _)| *offered);
        let capabilities = offered
            .fold(Builder::new(), |all, (name, _, details)| {
                all.value(name, details)
            })
            .object();

        let instructions =
            |section: &Section| Some(section.view.as_ref()?.instructions()?.to_owned());
        let (info, instructions) = match menu.sole() {
            Some(section) => (
                section.hello().and_then(|hello| hello.info.clone()),
                instructions(section),
            ),
            None => {
                let headed = |section: &Section| {
                    Some(format!(
                        "# {}\n\n{}",
                        section.settings.name,
                        instructions(section)?
                    ))
                };
                (
                    None,
                    menu.sections
                        .iter()
                        .filter_map(headed)
                        .reduce(|all, next| all + "\n\n" + &next),
                )
            }
        };
        Ok(Description {
            capabilities,
            instructions,
            info: info.unwrap_or_else(|| crate::wire::IMPLEMENTATION.clone()),
        })
    }

    pub async fn list_tools(&self, visit: &Visit, params: &Object) -> Answer {
        match self.listable(visit, params).await {
            Ok(menu) => {
                if let Some(seat) = &visit.seat {
                    seat.learn(List::Tools, menu.mark());
                }
                Ok(menu.list(visit.version).clone())
            }
            Err(error) => exchange::answer(Err(error)),
        }
    }

    /// A menu that has something true to show. With no server up, a list would be a lie.
    async fn listable(&self, visit: &Visit, params: &Object) -> Result<Arc<Menu>, Object> {
        refuse_cursor(params)?;
        let (_, mut menu) = self.settled(visit, LIST_GRACE).await?;
        let none_up = |menu: &Menu| {
            !menu.sections.is_empty()
                && menu
                    .sections
                    .iter()
                    .all(|section| section.hello().is_none())
        };
        while none_up(&menu) {
            let attempts = join_all(
                menu.sections
                    .iter()
                    .map(|section| section.upstream.server.catalog()),
            );
            let tried = tokio::select! {
                _ = attempts => true,
                () = menu.staled(), if !menu.is_stale() => false,
                () = visit.back.deserted() => return Err(results::cancelled()),
            };
            menu = self.enter(visit).await?.1;
            let down = menu
                .sections
                .iter()
                .map(|section| Some((section, section.failure.as_ref()?)));
            if let Some((section, failure)) = down
                .collect::<Option<Vec<_>>>()
                .and_then(|all| all.first().copied())
                && tried
                && none_up(&menu)
            {
                return Err(results::failed(&section.settings.name, failure));
            }
        }
        Ok(menu)
    }

    /// Takes the lists as they are now for what a client knows.
    pub async fn mark_lists(&self, visit: &Visit, seat: &Seat) -> Result<(), Object> {
        let (_, menu) = self.settled(visit, OPENING_GRACE).await?;
        for list in List::ANNOUNCED {
            seat.learn(list, mark(&menu, list));
        }
        Ok(())
    }

    /// Tells a client of each change to these lists, until it leaves or Postern stops.
    pub async fn announce(&self, visit: &Visit, seat: &Seat, lists: &[List]) {
        let announcing = async {
            loop {
                let Ok((run, menu)) = self.enter(visit).await else {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    continue;
                };
                let mut run_changed = run.watch();
                let starting = menu.sections.iter().any(Section::is_starting);
                // A server's coming up is no news to a client that has seen no list without it.
                let quiet = starting && seat.knows_nothing();
                for &list in lists.iter().filter(|_| !quiet) {
                    let now = mark(&menu, list);
                    if seat.learn(list, now).is_some_and(|known| known != now) {
                        visit
                            .back
                            .notify(
                                &format!("notifications/{}/list_changed", list.capability()),
                                Object::default(),
                            )
                            .await;
                    }
                }
                for uri in seat
                    .audience
                    .lapsed_subscriptions()
                    .iter()
                    .filter(|_| !starting)
                {
                    let _ = Box::pin(self.subscribe(visit, seat, uri)).await;
                }
                tokio::select! {
                    () = menu.staled() => {}
                    _ = run_changed.changed() => {}
                    // A run that ends for being idle has a successor, and nothing rings for that.
                    () = tokio::time::sleep(Duration::from_secs(10 * 60)) => {}
                }
            }
        };
        tokio::select! {
            () = announcing => {}
            () = visit.back.deserted() => {}
            () = self.draining.cancelled() => {}
        }
    }
}

pub(super) fn mark(menu: &Menu, list: List) -> u64 {
    if list == List::Tools {
        return menu.mark();
    }
    let mut hasher = DefaultHasher::new();
    for section in menu
        .sections
        .iter()
        .filter(|section| section.serves(list) && section.hello().is_some())
    {
        (
            menu.policy.version(),
            &section.settings.name,
            section.upstream.server.announcements(list),
        )
            .hash(&mut hasher);
    }
    hasher.finish()
}

/// Postern reads every page itself and answers in one, so no cursor can be its own.
pub(super) fn refuse_cursor(params: &Object) -> Result<(), Object> {
    match params.str("cursor") {
        Some(cursor) if !cursor.is_empty() => Err(error::invalid_params("Invalid cursor")),
        _ => Ok(()),
    }
}
