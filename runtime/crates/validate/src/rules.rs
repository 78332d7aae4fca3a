//! The rules of one type of message.

use std::sync::LazyLock;

use bosun_context::error::{Error, Result};
use bosun_decoding::{has_rules, within};
use bytes::Bytes;
use foldhash::HashMap;
use prost_protovalidate::types::{
    DESCRIPTOR_POOL, MessageConstraintsExt, PredefinedConstraintsExt,
};
use prost_protovalidate::{
    Error as Outcome, ValidationOption, Validator, ValidatorOption, Violation,
};
use prost_reflect::{DynamicMessage, MessageDescriptor};
use thread_local::ThreadLocal;

use super::moved::Moved;
use super::patterns;

/// Validation of a larger message stops at the first violation, since the full list could be far
/// larger than the message.
const FULL_REPORT: usize = 16 << 10;

/// The texts of `validate.proto`'s standard rules, by rule id. The validator omits some of these
/// texts.
static STANDARD_TEXTS: LazyLock<HashMap<String, String>> = LazyLock::new(|| {
    let messages = Vec::from_iter(DESCRIPTOR_POOL.all_messages());
    let fields = messages.iter().flat_map(MessageDescriptor::fields);
    let rules = fields.filter_map(|field| field.predefined_constraints().ok().flatten());
    let rules = rules.flat_map(|predefined| predefined.cel);
    rules.filter_map(|rule| rule.id.zip(rule.message)).collect()
});

pub(crate) struct Rules {
    message: MessageDescriptor,
    /// The encoded descriptors, if the contract has predefined rules of its own.
    extensions: Option<Vec<u8>>,
    /// The texts of the rules on whole messages, by rule id. For such a rule the validator reports
    /// only the id.
    texts: HashMap<String, String>,
    /// One for each thread, because a validator keeps its compiled rules behind a lock.
    validators: ThreadLocal<Validator>,
}

impl Rules {
    /// `None` if neither the message nor any within it has a rule.
    pub(crate) fn of(message: &MessageDescriptor) -> Result<Option<Self>> {
        let has_classes = |own: &MessageDescriptor| {
            (own.fields()).any(|field| patterns::rewrite(&mut field.options()))
        };
        let message = &match within(message).iter().any(has_classes) {
            true => patterns::as_re2(message)?,
            false => message.clone(),
        };
        let mut ruled = within(message);
        ruled.retain(has_rules);
        if ruled.is_empty() {
            return Ok(None);
        }
        let pool = message.parent_pool();
        let mut extended = pool.all_extensions().map(|one| one.containing_message());
        let is_extended = extended.any(|target| target.package_name() == "buf.validate");
        let rules = Self {
            message: message.clone(),
            extensions: is_extended.then(|| pool.encode_to_vec()),
            texts: ruled.iter().flat_map(texts).collect(),
            validators: ThreadLocal::new(),
        };
        let validator = rules.validator();
        for message in ruled {
            let name = message.full_name().to_owned();
            if let Err(Outcome::Compilation(why)) =
                validator.validate(&DynamicMessage::new(message))
            {
                let cause = why.cause;
                return Err(format!("a buf.validate rule of {name} is wrong: {cause}").into());
            }
        }
        Ok(Some(rules))
    }

    fn validator(&self) -> Validator {
        let extensions = self.extensions.clone();
        Validator::with_options(
            extensions
                .map(ValidatorOption::AdditionalDescriptorSetBytes)
                .as_slice(),
        )
    }

    pub(super) fn check(&self, encoded: Bytes) -> Result<()> {
        let options = (encoded.len() > FULL_REPORT).then_some(ValidationOption::FailFast);
        let message = DynamicMessage::decode(self.message.clone(), encoded).map_err(|_| {
            Error::invalid(format!("the request is no {}", self.message.full_name()))
        })?;
        let validator = self.validators.get_or(|| self.validator());
        match validator.validate_with(&Moved(message.into()), options.as_slice()) {
            Ok(()) => Ok(()),
            Err(Outcome::Validation(found)) => Err(self.refusal(found.violations())),
            Err(Outcome::Runtime(fault)) => {
                let text = "a rule cannot be evaluated on this request; it may read an unset field";
                Err(Error::invalid(text).caused_by(fault))
            }
            Err(fault) => Err(Error::internal(fault)),
        }
    }

    /// The message names the first violation, for clients that show no details.
    fn refusal(&self, violations: &[Violation]) -> Error {
        let text = |one: &Violation| {
            let id = one.rule_id();
            let known = || {
                self.texts
                    .get(id)
                    .or_else(|| STANDARD_TEXTS.get(id))
                    .map(|text| &**text)
            };
            Some(one.message())
                .filter(|own| !own.is_empty())
                .or_else(known)
                .unwrap_or(id)
                .to_owned()
        };
        let first = violations
            .first()
            .map(|one| [one.field_path(), text(one)].join(": "));
        let first = first.unwrap_or_default();
        let summary = format!(
            "the request is not valid: {:.200}",
            first.trim_start_matches(": ")
        );
        let add = |error: Error, one: &Violation| error.with_violation(one.field_path(), text(one));
        violations.iter().fold(Error::invalid(summary), add)
    }
}

fn texts(message: &MessageDescriptor) -> impl Iterator<Item = (String, String)> + use<> {
    let rules = message
        .message_constraints()
        .ok()
        .flatten()
        .unwrap_or_default();
    rules
        .cel
        .into_iter()
        .filter_map(|rule| rule.id.zip(rule.message))
}
