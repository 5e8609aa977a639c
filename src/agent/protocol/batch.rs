//! The batches of 2025-03-26. Each element is decided alone, and the responses go back together.

use futures_util::stream::{self, StreamExt};

use super::{Output, Outputs};
use crate::wire::Json;

pub fn merge(elements: Vec<Outputs>) -> Option<Outputs> {
    if elements.is_empty() {
        return None;
    }
    let merged = stream::unfold(
        Some((stream::select_all(elements), Vec::new())),
        |state| async move {
            let (mut outputs, mut responses) = state?;
            loop {
                match outputs.next().await {
                    Some(Output::Last { frame, .. }) => responses.push(frame),
                    Some(output) => return Some((output, Some((outputs, responses)))),
                    None if responses.is_empty() => return None,
                    None => {
                        return Some((
                            Output::Last {
                                frame: Json::array(responses),
                                code: None,
                            },
                            None,
                        ));
                    }
                }
            }
        },
    );
    Some(merged.boxed())
}
