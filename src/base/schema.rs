//! Schemas from Rust types, and reading values against them as clients really send them.
//! Tool arguments and settings both go through here.

use crate::base::error::{Code, Error, Result};
use crate::base::{json, text};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

/// What dsh, Gemini and OpenAI all accept.
const DIALECT: [&str; 6] = [
    "type",
    "description",
    "enum",
    "properties",
    "required",
    "items",
];
/// Enforced by [`read`] but left out of what is published, because dsh's `ptc` preset types them as unknown.
const BOUNDS: [&str; 5] = ["minimum", "maximum", "minItems", "maxItems", "maxLength"];

/// The schema of `T`: the dialect and its bounds. An optional member is simply not required.
pub fn of<T: JsonSchema>() -> Value {
    let generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let mut schema = generator.into_root_schema_for::<T>().to_value();
    schema
        .as_object_mut()
        .map(|root| root.shift_remove("description"));
    reduce(&schema, &[&DIALECT[..], &BOUNDS[..]].concat())
}

/// A schema without its bounds.
pub fn published(schema: &Value) -> Value {
    reduce(schema, &DIALECT)
}

fn reduce(schema: &Value, keywords: &[&str]) -> Value {
    let mut reduced = Map::new();
    for (keyword, value) in keywords
        .iter()
        .filter_map(|keyword| Some((*keyword, schema.get(keyword)?)))
    {
        let value = match (keyword, value) {
            ("type", Value::Array(types)) => types[0].clone(),
            ("enum", Value::Array(values)) => values
                .iter()
                .filter(|value| !value.is_null())
                .cloned()
                .collect(),
            ("description", Value::String(text)) => text.replace('\n', " ").into(),
            ("properties", Value::Object(members)) => members
                .iter()
                .map(|(name, member)| (name.clone(), reduce(member, keywords)))
                .collect(),
            ("items", items) => reduce(items, keywords),
            _ => value.clone(),
        };
        reduced.insert(keyword.into(), value);
    }
    if reduced["type"] == "object" {
        reduced.entry("properties").or_insert(json!({}));
    }
    reduced.into()
}

/// Strict-mode clients must fill every argument, and fill those they do not mean with one of these.
pub fn is_absent(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        _ => false,
    }
}

/// Takes out of an argument the items that a strict-mode client only filled in. Returns whether anything is left.
fn prune(schema: &Value, value: &mut Value) -> bool {
    match (schema["type"].as_str(), &mut *value) {
        (Some("array"), Value::Array(items)) => {
            items.retain_mut(|item| prune(&schema["items"], item))
        }
        (Some("object"), Value::Object(members)) => {
            return members
                .iter_mut()
                .any(|(name, member)| prune(&schema["properties"][name], member));
        }
        _ => {}
    }
    !is_absent(value)
}

/// Gives `value` in the type that `schema` declares, or says what is wrong with it by `name`.
pub fn read(schema: &Value, name: &str, value: Value) -> Result<Value> {
    let declared = schema["type"].as_str().unwrap_or_default();
    let value = match (declared, value) {
        ("string", Value::String(text)) => return read_string(schema, name, text),
        ("string", value @ (Value::Number(_) | Value::Object(_))) if takes_json(schema, &value) => {
            return read_string(schema, name, value.to_string());
        }
        ("boolean", Value::String(text)) => match text.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" => true.into(),
            "false" | "no" | "off" => false.into(),
            _ => Value::Null,
        },
        // One bare value stands for a list of one.
        ("array", Value::String(text)) if !text.trim_start().starts_with(['[', '{']) => {
            json!([text])
        }
        (_, Value::String(text)) => {
            serde_json::from_slice(&json::admit(text.as_bytes())?).unwrap_or_default()
        }
        (_, value) => value,
    };
    match (declared, value) {
        ("boolean", value @ Value::Bool(_)) => Ok(value),
        ("integer", Value::Number(number))
            if number.as_f64().is_some_and(|number| number.fract() == 0.0) =>
        {
            let number = number.as_f64().unwrap_or_default();
            check_bounds(schema, ("minimum", "maximum"), number, name, "")?;
            Ok((number as i64).into())
        }
        ("array", Value::Array(items)) => {
            check_bounds(
                schema,
                ("minItems", "maxItems"),
                items.len() as f64,
                name,
                " items",
            )?;
            items
                .into_iter()
                .map(|item| read(&schema["items"], &format!("{name}[]"), item))
                .collect()
        }
        ("object", Value::Object(members)) => {
            read_members(schema, &format!("{name}."), members).map(Value::Object)
        }
        (expected, _) => {
            let article = if expected.starts_with(['a', 'i', 'o']) {
                "an"
            } else {
                "a"
            };
            Err(Code::InvalidArgument.error(format!("{name} must be {article} {expected}")))
        }
    }
}

/// A number may stand for its digits. An object may only where the description asks for JSON.
fn takes_json(schema: &Value, value: &Value) -> bool {
    value.is_number()
        || schema["description"]
            .as_str()
            .is_some_and(|text| text.starts_with("JSON"))
}

fn read_string(schema: &Value, name: &str, text: String) -> Result<Value> {
    if let Some(valid) = schema.get("enum").and_then(Value::as_array) {
        let valid = || valid.iter().filter_map(Value::as_str);
        let known = valid().find(|value| value.eq_ignore_ascii_case(text.trim()));
        return known
            .map(Value::from)
            .ok_or_else(|| Error::unknown(name, &text, valid()));
    }
    if schema.get("maxLength").is_some() {
        check_bounds(
            schema,
            ("minLength", "maxLength"),
            text.chars().count() as f64,
            name,
            " characters",
        )?;
    }
    Ok(text.into())
}

fn check_bounds(
    schema: &Value,
    (min, max): (&str, &str),
    size: f64,
    name: &str,
    unit: &str,
) -> Result<()> {
    match (schema[min].as_f64(), schema[max].as_f64()) {
        (Some(min), _) if size < min => {
            Err(Code::InvalidArgument.error(format!("{name} must be at least {min}{unit}")))
        }
        (_, Some(max)) if size > max => {
            Err(Code::TooLarge.error(format!("{name} is over the limit of {max}{unit}")))
        }
        _ => Ok(()),
    }
}

/// Reads the members of an object, whose names are reported after `prefix`.
pub fn read_members(
    schema: &Value,
    prefix: &str,
    members: Map<String, Value>,
) -> Result<Map<String, Value>> {
    let declared = &schema["properties"];
    let required = || {
        schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
    };
    let mut read_so_far = Map::with_capacity(members.len());
    for (name, mut value) in members {
        let Some(member) = declared.get(&name) else {
            let known = declared.as_object().into_iter().flat_map(Map::keys);
            return Err(Error::unknown(
                "argument",
                &format!("{prefix}{name}"),
                known,
            ));
        };
        if prune(member, &mut value) {
            let value = if prefix.is_empty() {
                read(member, &name, value)
            } else {
                read(member, &format!("{prefix}{name}"), value)
            };
            read_so_far.insert(name, value?);
        }
    }
    if let Some(missing) = required().find(|name| !read_so_far.contains_key(*name)) {
        let required: Vec<_> = required().collect();
        let mut hint = format!("Required: {}.", required.join(", "));
        if let Some(about) = declared[missing]["description"].as_str() {
            hint += &format!(" {missing}: {}", text::head(about, 200));
        }
        return Err(Code::InvalidArgument
            .error(format!("{prefix}{missing} is required"))
            .hint(hint));
    }
    Ok(read_so_far)
}
