use jsonwebtoken::EncodingKey;
use proptest::prelude::*;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::json;

use super::*;

/// A verifier, and what signs tokens that expire at 1000 s.
fn verifier() -> (Verifier, impl Fn(&str) -> HeaderMap) {
    let private = Ed25519KeyPair::generate_pkcs8(&ring::rand::SystemRandom::new()).unwrap();
    let pair = Ed25519KeyPair::from_pkcs8(private.as_ref()).unwrap();
    let x = BASE64_URL_SAFE_NO_PAD.encode(pair.public_key());
    let keys = json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "x": x}]});
    let issuer = Issuer::new(vec!["us".into()]);
    issuer.replace(KeySet::read("them".into(), &keys).unwrap());
    let sign = move |subject: &str| {
        let claims = json!({"iss": "them", "aud": "us", "exp": 1000, "sub": subject});
        let (header, key) = (
            jsonwebtoken::Header::new(Algorithm::EdDSA),
            EncodingKey::from_ed_der(private.as_ref()),
        );
        bearer(&jsonwebtoken::encode(&header, &claims, &key).unwrap())
    };
    (Verifier::new(Arc::new(issuer)), sign)
}

fn bearer(token: &str) -> HeaderMap {
    HeaderMap::from_iter([(AUTHORIZATION, format!("Bearer {token}").parse().unwrap())])
}

#[test]
fn a_remembered_token_still_expires() {
    let (verifier, sign) = verifier();
    let headers = sign("ada");
    assert!(verifier.authenticate_at(&headers, 999.0).is_ok());
    let refusal = verifier
        .authenticate_at(&headers, 1000.0 + BEHIND)
        .unwrap_err();
    assert_eq!(refusal, Refusal::Invalid("it has expired"));
}

#[test]
fn the_cache_is_bounded() {
    let (verifier, sign) = verifier();
    for n in 0..100 {
        let headers = sign(&format!("{n:8000}"));
        verifier.authenticate_at(&headers, 0.0).unwrap();
        let held: usize = verifier
            .cache
            .lock()
            .tokens
            .keys()
            .map(|token| token.len())
            .sum();
        assert!((1..=MAX_CACHED).contains(&held));
    }
}

proptest! {
    #[test]
    fn a_changed_token_is_refused(at: prop::sample::Index, letter in "[!-~]") {
        let (verifier, sign) = verifier();
        let good = sign("ada");
        verifier.authenticate_at(&good, 0.0).unwrap();
        let mut token = good[AUTHORIZATION].to_str().unwrap()["Bearer ".len()..].to_owned();
        let at = at.index(token.len());
        token.replace_range(at..=at, &letter);
        let changed = bearer(&token);
        prop_assert_eq!(verifier.authenticate_at(&changed, 0.0).is_ok(), changed == good);
    }
}
