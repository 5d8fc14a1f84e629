//! A summary as a Slack message in Block Kit.

use itertools::Itertools;
use serde_json::{Value, json};

use super::Summary;

/// Slack takes 3,000 characters a section, and 50 blocks a message.
const MAX_SECTION_BYTES: usize = 2990;
const MAX_SECTIONS_OF_FINDINGS: usize = 4;

impl Summary {
    /// The webhook's payload. A stranger's text is only ever `plain_text`, in which nothing is a mention or a link.
    pub(crate) fn slack(&self) -> Value {
        let findings = self.findings.iter().flat_map(|finding| {
            let examples = finding.examples.iter().map(|example| format!("    • {example}"));
            std::iter::once(finding.text.clone()).chain(examples)
        });
        let mut blocks = vec![json!({ "type": "header", "text": plain(&self.title.replace(['&', '<', '>'], " ")) })];
        blocks.extend(sections(std::iter::once(&self.headline).chain(&self.facts).cloned()));
        let mut findings = sections(findings);
        blocks.extend(findings.by_ref().take(MAX_SECTIONS_OF_FINDINGS));
        blocks.extend(sections(findings.take(1).map(|_| "and more, which the command below prints".into())));
        blocks.extend(sections(self.notes.iter().cloned()));
        let runbook = self.runbook.as_deref().map(escape).map(|runbook| match runbook.rsplit_once('#') {
            Some((_, check)) if runbook.starts_with("http") => {
                format!("*Runbook:* <{}|{check}>", runbook.replace('|', "%7C"))
            }
            _ => format!("*Runbook:* `{runbook}`"),
        });
        let steps = runbook.into_iter().chain(self.next.iter().map(|next| format!("*Next:* `{}`", escape(next))));
        if let Some(steps) = Some(steps.format("\n").to_string()).filter(|steps| !steps.is_empty()) {
            blocks.push(json!({ "type": "section", "text": { "type": "mrkdwn", "text": steps, "verbatim": true } }));
        }
        let mut payload = self.slack_without_blocks();
        payload["blocks"] = blocks.into();
        payload
    }

    /// What a notification shows. Slack links the addresses that it finds here, so it has no key or session name.
    pub(crate) fn slack_without_blocks(&self) -> Value {
        let text = std::iter::once(&self.title).chain(&self.next).join("\n");
        json!({ "text": escape(&text), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false })
    }
}

fn plain(text: &str) -> Value {
    json!({ "type": "plain_text", "text": text, "emoji": false })
}

/// Packs whole lines into as few sections as hold them.
fn sections(lines: impl Iterator<Item = String>) -> impl Iterator<Item = Value> {
    let packed = lines.filter(|line| !line.trim().is_empty()).map(|line| escape(&line)).coalesce(|section, line| {
        if section.len() + line.len() < MAX_SECTION_BYTES { Ok(section + "\n" + &line) } else { Err((section, line)) }
    });
    packed.map(|text| json!({ "type": "section", "text": plain(&text) }))
}

/// Escapes Slack's three control characters. That can lengthen a line fivefold, so it is cut to fit a section.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if escaped.len() >= MAX_SECTION_BYTES {
            return escaped + "…";
        }
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            _ => escaped.push(character),
        }
    }
    escaped
}
