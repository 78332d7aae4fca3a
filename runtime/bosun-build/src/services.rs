//! Runs tonic's generator, after renaming the services and methods whose names clash with tonic's
//! code.

use std::collections::HashSet;

use prost_build::{Service, ServiceGenerator};
use tonic_prost_build::Builder;

use crate::marks;

/// The methods that every generated client has.
const METHODS: [&str; 7] = [
    "new",
    "with_origin",
    "with_interceptor",
    "send_compressed",
    "accept_compressed",
    "max_decoding_message_size",
    "max_encoding_message_size",
];

/// The types that a generated server names without a path. A service's trait of the same name would
/// hide the type.
const TYPES: [&str; 13] = [
    "Arc",
    "Body",
    "Box",
    "BoxFuture",
    "Clone",
    "Context",
    "Default",
    "Option",
    "Poll",
    "Send",
    "StdError",
    "Sync",
    "InterceptedService",
];

pub(crate) struct Generator {
    usual: Box<dyn ServiceGenerator>,
    /// For a service with `rpc Connect`, whose client cannot also have tonic's `connect`.
    without_connect: Box<dyn ServiceGenerator>,
}

impl Generator {
    pub(crate) fn new(builder: &Builder) -> Self {
        Self {
            usual: builder.clone().service_generator(),
            without_connect: builder.clone().build_transport(false).service_generator(),
        }
    }
}

/// Only Rust's names change: those on the wire are in `proto_name`.
impl ServiceGenerator for Generator {
    fn generate(&mut self, mut service: Service, code: &mut String) {
        if TYPES.contains(&&*service.name) {
            service.name += "Service";
        }
        let mut taken = HashSet::from(METHODS.map(String::from));
        for method in &mut service.methods {
            while !taken.insert(method.name.clone()) {
                method.name.push('_');
            }
        }
        let mut own = String::new();
        match taken.contains("connect") {
            true => self.without_connect.generate(service, &mut own),
            false => self.usual.generate(service, &mut own),
        }
        code.push_str(&marks::add(&own));
    }

    fn finalize(&mut self, code: &mut String) {
        self.usual.finalize(code);
        self.without_connect.finalize(code);
    }
}
