//! A Slack incoming webhook. Its URL is a credential, so no error here holds it.

use std::net::IpAddr;
use std::time::Duration;

use itertools::Itertools;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Client, Response, Url};
use serde_json::Value;

use super::Failure;
use crate::aws::sdk::causes;

pub(super) const TIMEOUT: Duration = Duration::from_secs(5);
/// SQS can hide a message for 12 hours from its receipt.
const MAX_RETRY_AFTER_SECONDS: u64 = 11 * 3600;

pub(super) struct Webhook(Client);

impl Webhook {
    pub(super) fn new() -> reqwest::Result<Self> {
        // A redirect would take the alert to a place that nobody chose.
        Client::builder().redirect(Policy::none()).timeout(TIMEOUT).build().map(Self)
    }

    pub(super) async fn post(&self, url: &Url, payload: &Value) -> Result<(), Failure> {
        let request = self.0.post(url.clone()).header(CONTENT_TYPE, "application/json").body(payload.to_string());
        let sent = request.send().await;
        let response = sent.map_err(|it| Failure::Transient(format!("no answer ({})", causes(&it.without_url()))))?;
        Err(match response.status().as_u16() {
            200..300 => return Ok(()),
            429 => Failure::RateLimited(retry_after(&response)),
            400 | 413 => Failure::Rejected(said(response).await),
            408 | 500.. => Failure::Transient(said(response).await),
            _ => Failure::Misconfigured(format!("{}: put a working webhook's URL in the secret", said(response).await)),
        })
    }
}

fn retry_after(response: &Response) -> Duration {
    let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
    Duration::from_secs(seconds.unwrap_or(1).clamp(1, MAX_RETRY_AFTER_SECONDS))
}

/// The status, and the body if it is one of Slack's codes, such as `no_service`. Any other may echo the URL.
async fn said(mut response: Response) -> String {
    let body = response.chunk().await.ok().flatten().unwrap_or_default();
    let is_code = (1..64).contains(&body.len()) && body.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'_'));
    let code = if is_code { format!(" {}", body.escape_ascii()) } else { String::new() };
    format!("Slack answered {}{code}", response.status().as_u16())
}

/// The URL in a secret: alone, or as the only value of the key/value form that the console offers first.
pub(super) fn url(secret: &str) -> Result<Url, &'static str> {
    let secret = secret.trim_start_matches('\u{feff}').trim();
    let json = serde_json::from_str::<Value>(secret).unwrap_or_default();
    let text = match &json {
        Value::Object(pairs) => {
            let only = pairs.values().exactly_one().ok().and_then(Value::as_str);
            only.ok_or("must hold the webhook's URL alone, or as its only value")?
        }
        other => other.as_str().unwrap_or(secret),
    };
    // The parser would join two lines into one URL.
    let url = Url::parse(text).ok().filter(|_| !text.trim().contains(char::is_whitespace));
    let url = url.ok_or("does not hold one URL")?;
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    match url.scheme() {
        "https" => Ok(url),
        "http" if is_loopback => Ok(url),
        _ => Err("must hold an https:// URL"),
    }
}

#[cfg(test)]
mod tests {
    use super::url;

    const HOOK: &str = "https://hooks.example/services/T0/B0/token";

    #[test]
    fn a_secret_is_read_as_people_save_it() {
        for form in ["@", "@\n", "\u{feff} @\r\n", "\"@\"", r#"{"url": "@"}"#, "{\"webhook\": \"@\\n\"}\n"] {
            assert_eq!(url(&form.replace('@', HOOK)).unwrap().as_str(), HOOK, "{form}");
        }
        for form in ["", "{}", "@\n@", r#"{"a": "@", "b": "@"}"#, "hooks.example/services/T0"] {
            assert!(url(&form.replace('@', HOOK)).is_err(), "{form}");
        }
    }

    #[test]
    fn only_loopback_goes_without_tls() {
        for host in ["localhost:8080", "127.0.0.1", "[::1]:1"] {
            assert!(url(&format!("http://{host}/hook")).is_ok(), "{host}");
        }
        for text in
            ["http://hooks.example/", "http://localhost.example/", "http://127.0.0.1@hooks.example/", "file:///x"]
        {
            assert_eq!(url(text), Err("must hold an https:// URL"), "{text}");
        }
    }
}
