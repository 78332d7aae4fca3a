//! Adds to tonic's code what the runtime needs to know of a contract.
//!
//! The information travels in request extensions whose types are the standard library's and
//! tonic's, because a crate of contracts does not depend on the runtime. Under any other server or
//! channel, the added code does nothing.

/// A server puts its descriptors in an extension that the runtime supplies, so that the contract's
/// rules are checked even if the set-up did not register the descriptors.
const SERVER_CALL: &str = "fn call(&mut self, req: http::Request<B>) -> Self::Future {";
const ANNOUNCE: &str = r#"
            type Announcement = std::sync::OnceLock<(&'static [u8], http::Uri)>;
            if let Some(asked) = req.extensions().get::<Arc<Announcement>>() {
                let _ = asked.set((include_bytes!("descriptors.bin"), req.uri().clone()));
            }"#;

/// A server that was given no `max_decoding_message_size` takes the runtime's, `BOSUN_MAX_BODY`.
const TAKE_LIMIT: &str = r#"
            type MaxMessage = (std::marker::PhantomData<fn() -> tonic::codec::Streaming<()>>, usize);
            if let Some((_, limit)) = req.extensions().get::<MaxMessage>() {
                self.max_decoding_message_size.get_or_insert(*limit);
            }"#;

/// A client marks each call that is not unary, whose response may take any time to begin.
const STREAMING_CALLS: [&str; 3] = [
    "self.inner.client_streaming(req,",
    "self.inner.server_streaming(req,",
    "self.inner.streaming(req,",
];
const MARK_STREAM: &str = r#"req.extensions_mut().insert(std::marker::PhantomData::<fn() -> tonic::codec::Streaming<()>>);
            "#;

/// `code` is that of one service.
pub(crate) fn add(code: &str) -> String {
    assert!(
        code.contains(SERVER_CALL) || !code.contains("NamedService"),
        "this version of tonic-build writes servers whose rules Bosun could not check; upgrade Bosun"
    );
    let code = code.replace(SERVER_CALL, &[SERVER_CALL, ANNOUNCE, TAKE_LIMIT].concat());
    (STREAMING_CALLS.iter()).fold(code, |code, call| {
        code.replace(call, &[MARK_STREAM, call].concat())
    })
}
