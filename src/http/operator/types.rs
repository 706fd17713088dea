//! Generates what the panel knows of the operator's API from the Rust types.

use crate::base::{schema, text};
use crate::domain::fold::transcript::Line;
use crate::domain::fold::work::Status;
use crate::service::panel::{Live, WholeJob};
use crate::service::setup::Setup;
use crate::store::audit::Record;
use crate::testing::assert_generated;
use crate::tools::bridge::EndpointRow;
use crate::tools::offers::ProviderRow;
use crate::tools::operator::Card;
use std::any::TypeId;
use std::collections::BTreeMap;
use ts_rs::{Config, TS, TypeVisitor};

const MARK: &str = "// Generated from the Rust types by `UPDATE=1 cargo test`.\n";

/// The declarations of the types that it visits, and of all that they hold, by name.
#[derive(Default)]
struct Declarations(BTreeMap<String, (TypeId, String)>);

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        let config = Config::new().with_large_int("number");
        if T::output_path().is_none() {
            return;
        }
        let name = T::ident(&config);
        let declared = (TypeId::of::<T>(), T::decl(&config));
        match self.0.insert(name.clone(), declared) {
            Some((other, _)) => assert_eq!(other, TypeId::of::<T>(), "two types are named {name}"),
            None => T::visit_dependencies(self),
        }
    }
}

#[test]
fn the_panels_types_are_current() {
    let mut all = Declarations::default();
    all.visit::<Live>();
    all.visit::<WholeJob>();
    all.visit::<Line>();
    all.visit::<Card>();
    all.visit::<EndpointRow>();
    all.visit::<ProviderRow>();
    all.visit::<Setup>();
    all.visit::<Record>();
    let declarations = all.0.into_values().map(|(_, declaration)| declaration);
    let body = declarations
        .collect::<Vec<_>>()
        .join("\n\n")
        .replace(" \n", "\n");
    assert_generated(
        "plugin/panel/generated.d.ts",
        &format!("{MARK}\ndeclare namespace Panel {{\n{body}\n}}\n"),
    );
}

#[test]
fn the_panels_lists_of_statuses_are_current() {
    let mut all: Vec<Status> =
        serde_json::from_value(schema::of::<Status>()["enum"].take()).unwrap();
    // The page lists them in this order.
    all.sort_by_key(|status| *status != Status::Running);
    let (settled, unfinished): (Vec<Status>, Vec<Status>) =
        all.iter().partition(|status| status.is_settled());
    let lists = format!(
        "{MARK}\nexport const UNFINISHED = {};\nexport const SETTLED = {};\n",
        text::json(&unfinished),
        text::json(&settled)
    );
    assert_generated("plugin/panel/statuses.js", &lists);
}
