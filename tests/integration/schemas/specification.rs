//! One version's JSON schema, from the specification.

use std::cell::RefCell;
use std::collections::HashMap;

use jsonschema::Validator;

use crate::harness::*;

pub struct Specification {
    pub version: &'static str,
    schema: Value,
    validators: RefCell<HashMap<String, Validator>>,
}

impl Specification {
    pub fn of(sandbox: &Sandbox, version: &'static str) -> Self {
        let mut command = sandbox.program("node");
        command
            .arg(repository("fixtures/conformance/schema.mts"))
            .arg(version);
        Self {
            version,
            schema: Process::spawn(&mut command).finish().json(),
            validators: RefCell::default(),
        }
    }

    /// Checks a value against one of the schema's definitions.
    #[track_caller]
    pub fn assert_valid(&self, definition: &str, value: &Value) {
        let mut validators = self.validators.borrow_mut();
        let validator = validators.entry(definition.to_owned()).or_insert_with(|| {
            let home = if self.version < LEGACY {
                "definitions"
            } else {
                "$defs"
            };
            let mut schema = self.schema.clone();
            schema["allOf"] = json!([{"$ref": format!("#/{home}/{definition}")}]);
            jsonschema::validator_for(&schema).unwrap()
        });
        if let Err(error) = validator.validate(value) {
            panic!("not a {definition} of {}: {error}\n{value}", self.version);
        }
    }

    /// Checks any message from a `Client` or a `Server`, which includes that its method exists.
    #[track_caller]
    pub fn assert_message(&self, sender: &str, message: &Value) {
        self.assert_valid("JSONRPCMessage", message);
        match (message.get("method"), message.get("id")) {
            (Some(_), Some(_)) => self.assert_valid(&format!("{sender}Request"), message),
            (Some(_), None) => self.assert_valid(&format!("{sender}Notification"), message),
            (None, _) => {}
        }
    }
}

impl std::fmt::Debug for Specification {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.version)
    }
}
