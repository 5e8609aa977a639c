//! Brings the origin's answer back as it arrives, redacted.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::Response;
use http::header::{CONTENT_ENCODING, TRANSFER_ENCODING};
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::headers;
use crate::redact::{self, Redacted};
use crate::upstream::{Failure, Pass, Passage};

/// An error in the body means that the answer broke off, which the agent must be able to tell.
pub type Relayed = Response<BoxStream<'static, io::Result<Redacted<Bytes>>>>;

pub(super) async fn exchange(
    passage: Passage,
    pass: Pass,
    silence: Duration,
) -> Result<Relayed, Failure> {
    let silent = |_| {
        Failure::unknown(format_args!(
            "it was silent for {}",
            humantime::format_duration(silence)
        ))
    };
    let (head, body) = timeout(silence, passage.send(pass))
        .await
        .map_err(silent)??
        .into_parts();
    if [CONTENT_ENCODING, TRANSFER_ENCODING]
        .into_iter()
        .any(|name| !headers::codings(&head.headers, name).is_empty())
    {
        return Err(Failure::unknown(
            "it compressed its answer unasked, so that cannot be redacted",
        ));
    }
    // The passage goes along, since a credential that is lent for it ends with it.
    let start = Some((body, redact::Stream::default(), passage));
    let chunks = stream::try_unfold(start, move |state| async move {
        let Some((mut body, mut redactor, passage)) = state else {
            return Ok(None);
        };
        while let Some(frame) = timeout(silence, body.frame()).await? {
            let data = frame.map_err(io::Error::other)?.into_data();
            let chunk = redactor.push(data.unwrap_or_default());
            if !chunk.is_empty() {
                return Ok(Some((chunk, Some((body, redactor, passage)))));
            }
        }
        Ok(Some((redactor.finish(), None)))
    });
    let mut response = Response::new(chunks.boxed());
    *response.status_mut() = head.status;
    *response.headers_mut() = headers::inward(&head.headers);
    Ok(response)
}
