//! The keys, and the commands on them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use dashmap::{DashMap, Entry};

use crate::resp::{Command, Reply, Version};

/// What an entry takes beside its key and value.
const OVERHEAD: usize = 128;

/// The reply to `INFO`. Clients such as ioredis send no command until it says `loading:0`.
const INFO: &str = "# Server\r\nredis_mode:standalone\r\n\r\n# Persistence\r\nloading:0\r\n";

pub(crate) struct Store {
    entries: DashMap<Box<[u8]>, Bytes>,
    /// In bytes.
    free: AtomicUsize,
}

impl Store {
    pub(crate) fn new(capacity: usize) -> Self {
        let (entries, free) = (DashMap::new(), capacity.into());
        Self { entries, free }
    }

    pub(crate) fn execute(&self, command: Command) -> Reply {
        let words = command.words();
        let Some((name, arguments)) = words.split_first() else {
            return Reply::Nothing;
        };
        let is = |known: &&str| name.eq_ignore_ascii_case(known.as_bytes());
        let known = [
            "get", "set", "del", "incr", "ping", "echo", "hello", "info", "quit",
        ]
        .into_iter()
        .find(is);
        let outcome = match (known, arguments) {
            (Some("ping"), []) => Ok(Reply::Status("PONG")),
            (Some("ping" | "echo"), [text]) => Ok(Reply::Bulk(Some(text.to_vec().into()))),
            (Some("get"), [key]) => Ok(Reply::Bulk(self.entries.get(*key).map(|v| v.clone()))),
            (Some("set"), [key, value]) => self.set(key, value),
            (Some("incr"), [key]) => self.increment(key),
            (Some("del"), [_, ..]) => {
                let removed = arguments.iter().filter(|key| self.remove(key));
                Ok(Reply::Integer(removed.count() as i64))
            }
            (Some("hello"), []) => Ok(Reply::Hello(None)),
            (Some("hello"), [b"2"]) => Ok(Reply::Hello(Some(Version::Resp2))),
            (Some("hello"), [b"3"]) => Ok(Reply::Hello(Some(Version::Resp3))),
            (Some("hello"), [_]) => Err("NOPROTO use version 2 or 3".into()),
            (Some("hello"), _) => {
                Err("ERR kv has no users or client names; give HELLO only a version".into())
            }
            (Some("info"), _) => Ok(Reply::Bulk(Some(INFO.into()))),
            (Some("quit"), _) => Ok(Reply::Goodbye),
            (Some(name), _) => Err(format!(
                "ERR wrong number of arguments for '{name}' command"
            )),
            (None, _) => {
                let name = name[..name.len().min(64)].escape_ascii();
                Err(format!("ERR unknown command '{name}'"))
            }
        };
        outcome.unwrap_or_else(Reply::Error)
    }

    fn set(&self, key: &[u8], value: &[u8]) -> Result<Reply, String> {
        self.put(self.entries.entry(key.into()), value)?;
        Ok(Reply::Status("OK"))
    }

    fn increment(&self, key: &[u8]) -> Result<Reply, String> {
        let entry = self.entries.entry(key.into());
        let old = match &entry {
            Entry::Occupied(old) => str::from_utf8(old.get()).ok().and_then(|n| n.parse().ok()),
            Entry::Vacant(_) => Some(0_i64),
        };
        let new = old.and_then(|old| old.checked_add(1));
        let new = new.ok_or("ERR value is not an integer or out of range")?;
        self.put(entry, itoa::Buffer::new().format(new).as_bytes())?;
        Ok(Reply::Integer(new))
    }

    fn put(&self, entry: Entry<'_, Box<[u8]>, Bytes>, value: &[u8]) -> Result<(), String> {
        let (old, new) = match &entry {
            Entry::Occupied(old) => (old.get().len(), value.len()),
            Entry::Vacant(new) => (0, OVERHEAD + new.key().len() + value.len()),
        };
        let charge = |free: usize| (free + old).checked_sub(new);
        let charged = self.free.try_update(Relaxed, Relaxed, charge);
        charged.map_err(|_| "OOM the store is full; delete keys, or raise APP_CAPACITY")?;
        // A copy, since a slice of the frame would keep the connection's whole buffer.
        entry.insert(Bytes::copy_from_slice(value));
        Ok(())
    }

    fn remove(&self, key: &[u8]) -> bool {
        let removed = self.entries.remove(key);
        let size = removed.map(|(key, value)| OVERHEAD + key.len() + value.len());
        size.map(|size| self.free.fetch_add(size, Relaxed))
            .is_some()
    }
}
