//! Issuing and checking tokens.

use hmac::{Hmac, KeyInit, Mac};
use opportunistic::tokens::{Keyring, Token, TokenError};
use opportunistic::{Allocator, ContainerId, EnqueueError, NodeQueue, Resource, Span, Time};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{NODE, TASK, asking, cluster, id, message, seeded, tasks};

const SECRET: [u8; 16] = [7; 16];
const EXPIRY: Time = Time::from_millis(1000);

pub(crate) fn keys() -> Keyring {
    Keyring::new(1, &SECRET).unwrap()
}

fn token(sequence: u64) -> Token {
    keys().issue(id(sequence), "n0", &TASK, "ada", EXPIRY)
}

fn signed(body: &[u8]) -> Vec<u8> {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(&SECRET).unwrap().chain_update(body);
    [body, &mac.finalize().into_bytes()].concat()
}

fn guarded() -> NodeQueue {
    let mut node = NodeQueue::new(NODE, 1);
    node.require_tokens("n0", keys());
    node
}

const BODY: &[u8] = b"\x01\x01\x00\x05\xe8\x07\x02\x80\x08\x01\x02n0\x03ada";

#[test]
fn the_bytes_are_as_documented() {
    assert_eq!(token(5).as_bytes(), signed(BODY));
}

#[test]
fn format_1_is_read() {
    let sample = include_bytes!("released/token-format-1.bin");
    let claims = keys().verify(sample, "n0", Time::ZERO).unwrap();
    assert_eq!((claims.id(), claims.size(), claims.expiry()), (id(5), &TASK, EXPIRY));
    assert_eq!((claims.host(), claims.user()), ("n0", "ada"));
}

#[test]
fn a_token_can_be_passed_as_bytes() {
    assert_eq!(token(5).as_ref(), signed(BODY));
}

#[test]
fn any_changed_byte_is_refused() {
    let (keys, token) = (keys(), token(5));
    for position in 0..token.as_bytes().len() {
        for change in 1..=u8::MAX {
            let mut bytes = token.as_bytes().to_vec();
            bytes[position] ^= change;
            match (position, keys.verify(&bytes, "n0", Time::ZERO).unwrap_err()) {
                (0, TokenError::UnknownVersion { .. })
                | (1, TokenError::UnknownKey { .. } | TokenError::RetiredKey { .. })
                | (1.., TokenError::BadSignature { .. }) => {}
                other => panic!("wrong cause: {other:?}"),
            }
        }
    }
}

#[test]
fn a_body_of_the_wrong_length_is_malformed_even_if_signed() {
    let longer = [BODY, b"!"].concat();
    for body in (0..BODY.len()).map(|len| &BODY[..len]).chain([&longer[..]]) {
        let refusal = keys().verify(&signed(body), "n0", Time::ZERO).unwrap_err();
        assert!(matches!(refusal, TokenError::Malformed { .. }), "{body:?}: {refusal}");
    }
}

#[test]
fn each_refusal_gives_its_cause() {
    let (good, mut rolled) = (token(5), keys());
    let good = good.as_bytes();
    assert!(keys().verify(good, "n0", Time::from_millis(999)).is_ok());
    rolled.roll(3, &[8; 32]).unwrap();
    rolled.roll(4, &[9; 32]).unwrap();
    let newer = rolled.issue(id(5), "n0", &TASK, "ada", EXPIRY);
    rolled.retire_before(1);
    assert!(rolled.verify(good, "n0", Time::ZERO).is_ok());
    rolled.retire_before(3);

    let messages = [
        message(keys().verify(good, "n0", EXPIRY)),
        message(keys().verify(good, "n1", Time::ZERO)),
        message(rolled.verify(good, "n0", Time::ZERO)),
        message(keys().verify(newer.as_bytes(), "n0", Time::ZERO)),
        message(Keyring::new(1, &[0; 16]).unwrap().verify(good, "n0", Time::ZERO)),
        message(keys().verify(&good[..20], "n0", Time::ZERO)),
        message(keys().verify(&[2; 40], "n0", Time::ZERO)),
        message(rolled.roll(4, &[1; 32])),
        message(rolled.roll(5, &[1; 15])),
        message(guarded().enqueue(id(5), TASK)),
        message(NodeQueue::new(NODE, 1).enqueue_token(good, Time::ZERO)),
        format!("{rolled:?} {newer:?}"),
    ];
    insta::assert_snapshot!(messages.join("\n"));
}

#[test]
fn an_allocators_token_opens_its_node_across_a_roll() {
    let mut allocator = Allocator::new(3, 0).with_tokens(keys(), Span::SECOND);
    allocator.keys_mut().unwrap().roll(2, &[8; 32]).unwrap();
    let (now, mut containers) = (Time::from_millis(50), Vec::new());
    allocator.heartbeat(&mut asking([tasks(1)]), &cluster(1, 1), now, &mut containers);
    let token = containers[0].token().unwrap().as_bytes();

    let mut node = guarded();
    assert!(node.enqueue_token(token, now).is_err() && node.is_empty());
    let keys = node.keys_mut().unwrap();
    keys.roll(2, &[8; 32]).unwrap();
    let claims = keys.verify(token, "n0", now).unwrap();
    assert_eq!((claims.user(), claims.expiry()), ("ada", Time::from_millis(1050)));
    assert_eq!(node.enqueue_token(token, now), Ok(containers[0].id()));
    assert_eq!(node.get(containers[0].id()).unwrap().size(), &TASK);
}

#[test]
fn a_token_admits_once_and_a_full_queue_does_not_spend_it() {
    let mut node = guarded();
    let offer =
        |node: &mut NodeQueue, sequence| node.enqueue_token(token(sequence).as_bytes(), Time::ZERO);
    assert_eq!(offer(&mut node, 0), Ok(id(0)));
    assert!(matches!(offer(&mut node, 1), Err(EnqueueError::Full { .. })));
    node.release(id(0)).unwrap();
    node.require_tokens("n0", keys());
    assert_eq!(message(offer(&mut node, 0)), "the token of container 0-0 has been used before");
    assert_eq!(offer(&mut node, 1), Ok(id(1)));
    node.release(id(1)).unwrap();

    // The node forgets the spent tokens here, and then its clock steps back.
    let later = keys().issue(id(2), "n0", &TASK, "ada", Time::MAX);
    node.enqueue_token(later.as_bytes(), EXPIRY).unwrap();
    assert!(matches!(offer(&mut node, 0), Err(EnqueueError::Token(TokenError::Expired { .. }))));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn claims_survive(
        (key, issuer, sequence, expiry) in any::<(u32, u32, u64, i64)>(),
        amounts in vec(any::<u64>(), 0..7),
        host in ".{0,80}",
        user in ".{0,8}",
    ) {
        let (id, size) = (ContainerId::new(issuer, sequence), Resource::from_amounts(amounts));
        let (keys, expiry) = (Keyring::new(key, &SECRET).unwrap(), Time::from_millis(expiry));
        let token = keys.issue(id, &host, &size, &user, expiry);
        let claims = keys.verify(token.as_bytes(), &host, Time::MIN).unwrap();
        prop_assert_eq!((claims.id(), claims.size(), claims.expiry()), (id, &size, expiry));
        prop_assert_eq!((claims.host(), claims.user()), (&*host, &*user));
    }
}
