//! One environment of a `samconfig.toml`. Whatever else the file holds stays as it is, comments included.

use std::collections::BTreeMap;

use anyhow::{Context as _, bail};
use itertools::Itertools;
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
        let environment = self.document.get(&self.environment)?;
        ["deploy", "global"].iter().find_map(|command| environment.get(command)?.get("parameters")?.get(name))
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
        if parameters.iter().any(|(name, value)| self.parameters.get(*name) != Some(value)) {
            changes.push((OVERRIDES, self.overrides(parameters)?.into()));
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
            match table.get_mut(name).and_then(Item::as_value_mut) {
                Some(old) => replace(old, value),
                None => drop(table.insert(name, value.into())),
            }
        }
        Ok(self.document.to_string())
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
        Value::String(text) if !text.value().starts_with("file://") => {
            let words = shlex::split(text.value()).context("a quote is not closed")?;
            let split = |word: &String| {
                let long = word.strip_prefix("ParameterKey=").and_then(|rest| rest.split_once(",ParameterValue="));
                let (name, value) =
                    long.or(word.split_once('=')).with_context(|| format!("{word:?} is not Name=value"))?;
                Ok((name.to_owned(), value.to_owned()))
            };
            words.iter().map(split).collect()
        }
        _ => bail!("only parameters that are in the file itself can be updated"),
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.value().clone(),
        Value::Array(items) => items.iter().map(plain).join(","),
        other => other.clone().decorated("", "").to_string(),
    }
}
