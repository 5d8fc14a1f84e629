//! One environment of a `samconfig.toml`. Whatever else the file holds stays as it is, comments included.

use std::collections::BTreeMap;

use anyhow::{Context as _, bail};
use itertools::Itertools;
use regex_lite::Regex;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

const OVERRIDES: &str = "parameter_overrides";

pub(crate) struct SamConfig {
    document: DocumentMut,
    environment: String,
    /// The template's parameters, as the file had them.
    pub parameters: BTreeMap<String, String>,
}

impl SamConfig {
    pub(crate) fn parse(text: &str, environment: &str) -> anyhow::Result<Self> {
        let mut config =
            Self { document: text.parse()?, environment: environment.to_owned(), parameters: BTreeMap::new() };
        if let Some(overrides) = config.item(OVERRIDES) {
            let overrides = overrides.clone().into_value().ok().context("parameter_overrides has no value")?;
            config.parameters = pairs(&overrides).context(OVERRIDES)?.into_iter().collect();
        }
        Ok(config)
    }

    /// A setting as `sam deploy` would find it.
    fn item(&self, name: &str) -> Option<&Item> {
        self.item_of(self.command_with(name)?, name)
    }

    fn command_with(&self, name: &str) -> Option<&'static str> {
        ["deploy", "global"].into_iter().find(|command| self.item_of(command, name).is_some())
    }

    fn item_of(&self, command: &str, name: &str) -> Option<&Item> {
        self.document.get(&self.environment)?.get(command)?.get("parameters")?.get(name)
    }

    pub(crate) fn setting(&self, name: &str) -> Option<&str> {
        self.item(name)?.as_str()
    }

    /// Gives the file's new text. An empty parameter is written too, or an update would keep its deployed value.
    pub(crate) fn updated(
        mut self,
        settings: &[(&str, &str)],
        parameters: &[(&str, String)],
    ) -> anyhow::Result<String> {
        let mut changes: Vec<(&str, Value)> = Vec::new();
        for (name, value) in settings.iter().filter(|(name, value)| self.setting(name) != Some(value)) {
            changes.push((name, (*value).into()));
        }
        // `sam` refuses to resolve a bucket when one is named.
        if self.item("s3_bucket").is_none() {
            changes.push(("resolve_s3", true.into()));
        }
        let capabilities = self.item("capabilities").and_then(Item::as_value).map(plain).unwrap_or_default();
        if !capabilities.contains("_IAM") {
            changes.push(("capabilities", format!("{} CAPABILITY_IAM", capabilities.replace(',', " ")).trim().into()));
        }
        let changed = parameters.iter().filter(|(name, value)| self.parameters.get(*name) != Some(value));
        let changed = changed.cloned().collect_vec();
        if !changed.is_empty() && !self.update_table_of_overrides(&changed) {
            changes.push((OVERRIDES, self.overrides(&changed)?.into()));
        }
        self.document.entry("version").or_insert(toml_edit::value(0.1));
        let mut table: &mut dyn TableLike = self.document.as_table_mut();
        for name in [self.environment.as_str(), "deploy", "parameters"] {
            let mut new = Table::new();
            new.set_implicit(true);
            table = table
                .entry(name)
                .or_insert(new.into())
                .as_table_like_mut()
                .with_context(|| format!("{name} is no table"))?;
        }
        for (name, value) in changes {
            set(table, name, value);
        }
        Ok(self.document.to_string())
    }

    /// Gives false, and changes nothing, unless the parameters are written as a table.
    fn update_table_of_overrides(&mut self, parameters: &[(&str, String)]) -> bool {
        let Some(command) = self.command_with(OVERRIDES) else { return false };
        let Some(table) = self.document[&self.environment][command]["parameters"][OVERRIDES].as_table_like_mut() else {
            return false;
        };
        for (name, value) in parameters {
            set(table, name, value.into());
        }
        true
    }

    /// A list of `Name="value"`. In a list that is there already, only the items that change are touched.
    fn overrides(&self, parameters: &[(&str, String)]) -> anyhow::Result<Array> {
        let on_its_line = |name: &str, value: &str| Value::from(pair(name, value)).decorated("\n    ", "");
        let mut list = match self.item(OVERRIDES).and_then(Item::as_array) {
            Some(list) if list.iter().all(Value::is_str) => list.clone(),
            _ => self.parameters.iter().map(|(name, value)| on_its_line(name, value)).collect(),
        };
        let wanted: BTreeMap<_, _> = parameters.iter().map(|(name, value)| (*name, value)).collect();
        for item in list.iter_mut() {
            let old = pairs(item)?;
            let new = old.iter().map(|(name, value)| (name, wanted.get(name.as_str()).copied().unwrap_or(value)));
            if !new.clone().eq(old.iter().map(|(name, value)| (name, value))) {
                replace(item, new.map(|(name, value)| pair(name, value)).join(" ").into());
            }
        }
        for (name, value) in parameters.iter().filter(|(name, _)| !self.parameters.contains_key(*name)) {
            list.push_formatted(on_its_line(name, value));
        }
        if list.trailing().as_str().is_none_or(|text| !text.contains('\n')) {
            list.set_trailing("\n");
        }
        list.set_trailing_comma(true);
        Ok(list)
    }
}

fn set(table: &mut dyn TableLike, name: &str, value: Value) {
    match table.get_mut(name).and_then(Item::as_value_mut) {
        Some(old) => replace(old, value),
        None => drop(table.insert(name, value.into())),
    }
}

/// Keeps the comments around the old value.
fn replace(old: &mut Value, mut new: Value) {
    *new.decor_mut() = old.decor().clone();
    *old = new;
}

fn pair(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('"', "\\\""))
}

/// Reads each form that `sam` takes: `A=1 B="2"`, `ParameterKey=A,ParameterValue=1`, a table, or a list of those.
fn pairs(overrides: &Value) -> anyhow::Result<Vec<(String, String)>> {
    match overrides {
        Value::Array(items) => items.iter().map(pairs).flatten_ok().collect(),
        Value::InlineTable(table) if !table.contains_key("$include") => {
            Ok(table.iter().map(|(name, value)| (name.to_owned(), plain(value))).collect())
        }
        Value::String(text) if !text.value().starts_with("file://") => pairs_in_text(text.value()),
        _ => bail!("only parameters that are in the file itself can be updated"),
    }
}

/// This is not a shell's syntax. To `sam`, a quote inside a word is an ordinary character, as in `d'arcy`.
fn pairs_in_text(text: &str) -> anyhow::Result<Vec<(String, String)>> {
    const VALUE: &str = r#"("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?:\\.|[^ "\\])+)"#;
    const NAME: &str = r#"([A-Za-z0-9"']+)"#;
    let text = format!(" {}", text.trim());
    for form in [format!("ParameterKey={NAME},ParameterValue={VALUE}"), format!(" {NAME}={VALUE}")] {
        let form = Regex::new(&form)?;
        if !form.is_match(&text) {
            continue;
        }
        // `sam` passes over what it cannot read, so it would deploy something other than the file seems to say.
        if let Some(unread) = form.split(&text).map(str::trim).find(|between| !between.is_empty()) {
            bail!("sam would ignore {unread:?}: write each parameter as Name=\"value\"");
        }
        return Ok(form.captures_iter(&text).map(|pair| (unquoted(&pair[1]), unquoted(&pair[2]))).collect());
    }
    if text.trim().is_empty() { Ok(Vec::new()) } else { bail!("{:?} is not Name=value", text.trim()) }
}

fn unquoted(text: &str) -> String {
    let inner = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
    inner.unwrap_or(text).replace("\\ ", " ").replace("\\\"", "\"").replace("\\'", "'")
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.value().clone(),
        Value::Array(items) => items.iter().map(plain).join(","),
        // `sam` is written in Python, and sends its spelling.
        Value::Boolean(flag) => if *flag.value() { "True" } else { "False" }.into(),
        other => other.clone().decorated("", "").to_string(),
    }
}
