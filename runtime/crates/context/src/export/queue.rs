//! A bounded queue of encoded records, from any thread to one consumer.
//!
//! Invariant: adding a record never waits for the consumer's output. What does not fit is dropped
//! whole and counted. Threads append to buffers of their own, unless there are more than [`SHARDS`].

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use bosun_engine::os::clock::Moment;
use bosun_engine::stats::Counter;
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

const SHARDS: usize = 64;
/// Small enough that malloc reuses it, and does not map it anew.
const CHUNK_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub records: u32,
    pub bytes: u32,
}

impl Amount {
    /// Any number of records.
    pub const fn of_bytes(bytes: u32) -> Self {
        let records = u32::MAX;
        Self { records, bytes }
    }

    /// One word, so that one atomic addition covers both.
    fn pack(self) -> u64 {
        u64::from(self.records) << 32 | u64::from(self.bytes)
    }

    fn unpack(word: u64) -> Self {
        Self {
            records: (word >> 32) as u32,
            bytes: word as u32,
        }
    }

    fn reaches(self, other: Self) -> bool {
        self.records >= other.records || self.bytes >= other.bytes
    }

    fn exceeds(self, other: Self) -> bool {
        self.records > other.records || self.bytes > other.bytes
    }
}

pub struct Queue {
    shards: Box<[CachePadded<Mutex<Vec<Chunk>>>]>,
    waiting: CachePadded<AtomicU64>,
    /// Taken and not yet released. It counts against the capacity.
    held: AtomicU64,
    capacity: Amount,
    batch: Amount,
    wake: Box<dyn Fn() + Send + Sync>,
    pub dropped: Counter,
}

struct Chunk {
    bytes: Vec<u8>,
    /// When each record came, and its length.
    records: Vec<(Moment, usize)>,
}

/// All that was waiting.
pub struct Taken(Vec<Chunk>);

impl Queue {
    /// `wake` is called for the first record that waits, and when a `batch` of them does.
    pub fn new(capacity: Amount, batch: Amount, wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            shards: (0..SHARDS).map(|_| CachePadded::default()).collect(),
            waiting: CachePadded::default(),
            held: AtomicU64::new(0),
            capacity,
            batch,
            wake: Box::new(wake),
            dropped: Counter::default(),
        }
    }

    /// Adds the record that `encode` appends to an empty buffer.
    pub fn push_with(&self, encode: impl FnOnce(&mut Vec<u8>)) {
        thread_local! {
            static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
        }
        // Destructors of other thread-locals may log after this one is gone.
        let mut record = SCRATCH.try_with(Cell::take).unwrap_or_default();
        encode(&mut record);
        self.push(&record);
        if record.capacity() <= CHUNK_BYTES {
            record.clear();
            let _ = SCRATCH.try_with(|scratch| scratch.set(record));
        }
    }

    fn push(&self, record: &[u8]) {
        let bytes = record.len().try_into().unwrap_or(u32::MAX);
        let own = Amount { records: 1, bytes };
        if own.exceeds(self.capacity) {
            return self.dropped.increment();
        }
        let before = self.waiting.fetch_add(own.pack(), Relaxed);
        let after = before + own.pack();
        if Amount::unpack(after + self.held.load(Relaxed)).exceeds(self.capacity) {
            self.waiting.fetch_sub(own.pack(), Relaxed);
            self.dropped.increment();
        } else {
            self.append(record);
        }
        let is_batch = |word| Amount::unpack(word).reaches(self.batch);
        if before == 0 || (is_batch(after) && !is_batch(before)) {
            (self.wake)();
        }
    }

    fn append(&self, record: &[u8]) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local! {
            static SHARD: usize = THREADS.fetch_add(1, Relaxed) % SHARDS;
        }
        let mut chunks = self.shards[SHARD.with(|shard| *shard)].lock();
        let room = |last: &Chunk| last.bytes.capacity() - last.bytes.len();
        if chunks.last().is_none_or(|last| room(last) < record.len()) {
            chunks.push(Chunk {
                bytes: Vec::with_capacity(CHUNK_BYTES.max(record.len())),
                records: Vec::with_capacity(128),
            });
        }
        let chunk = chunks.last_mut().expect("there is one with room");
        chunk.bytes.extend_from_slice(record);
        chunk.records.push((Moment::now(), record.len()));
    }

    /// The records that have not been released.
    pub fn len(&self) -> u64 {
        let all = self.waiting.load(Relaxed) + self.held.load(Relaxed);
        Amount::unpack(all).records.into()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.load(Relaxed) == 0
    }

    pub fn has_batch(&self) -> bool {
        Amount::unpack(self.waiting.load(Relaxed)).reaches(self.batch)
    }

    /// What it takes keeps its room until it is [released](Self::release).
    pub fn take(&self) -> Taken {
        // All at one moment, so that a record is never taken before one that it followed.
        let mut shards = Vec::from_iter(self.shards.iter().map(|shard| shard.lock()));
        let chunks = shards.iter_mut().flat_map(|chunks| chunks.drain(..));
        let taken = Taken(chunks.collect());
        drop(shards);
        let amount = taken.amount().pack();
        self.held.fetch_add(amount, Relaxed);
        self.waiting.fetch_sub(amount, Relaxed);
        taken
    }

    pub fn release(&self, amount: Amount) {
        self.held.fetch_sub(amount.pack(), Relaxed);
    }
}

impl Taken {
    pub fn amount(&self) -> Amount {
        let sum = |size: fn(&Chunk) -> usize| self.0.iter().map(size).sum::<usize>() as u32;
        Amount {
            records: sum(|chunk| chunk.records.len()),
            bytes: sum(|chunk| chunk.bytes.len()),
        }
    }

    /// In the order in which they came.
    pub fn records(&self) -> impl Iterator<Item = &[u8]> + Send {
        let mut all = Vec::with_capacity(self.amount().records as usize);
        for chunk in &self.0 {
            let mut rest = &chunk.bytes[..];
            for &(came, length) in &chunk.records {
                all.push((came, &rest[..length]));
                rest = &rest[length..];
            }
        }
        all.sort_by_key(|(came, _)| *came);
        all.into_iter().map(|(_, record)| record)
    }
}

#[cfg(test)]
mod tests;
