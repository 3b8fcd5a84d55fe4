//! A number of bytes that large things reserve from, first come, first served.
//!
//! It differs from a semaphore in four ways. Small things are not counted. A reservation can grow
//! without waiting. A thing that is larger than the whole pool is let in alone. And holders can see
//! that someone is waiting, so that they can make way.

use std::time::Duration;
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;

/// A state or a request of this many bytes is *large*. Only large things are counted in a pool.
pub const LARGE_BYTES: usize = 64 << 10;
/// A thing of this size is *huge*. While the pool is busy it waits for up to [`BURST_DELAY`] even
/// if it fits, so that a burst of them is worked off a few at a time.
pub(crate) const HUGE_BYTES: usize = 8 << 20;
/// A pool is *busy* while more than this is reserved.
pub(super) const BUSY_BYTES: usize = 128 << 20;
const BURST_DELAY: Duration = Duration::from_secs(1);

pub(crate) struct MemoryPool {
    size: usize,
    /// The sum of all reservations. It can be above `size`.
    used: watch::Sender<usize>,
    /// The wait queue: Tokio's mutex is fair, and whoever holds it is at the front.
    queue: Mutex<()>,
    /// True while the one at the front of the queue has to wait.
    pressure: watch::Sender<bool>,
}

/// A part of a pool. It is given back when it is dropped.
pub struct MemoryReservation {
    pool_used: watch::Sender<usize>,
    bytes: usize,
}

impl MemoryReservation {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// It does not wait, even if that overfills the pool. A size that is not large counts as zero.
    pub(crate) fn resize(&mut self, bytes: usize) {
        let old = self.bytes;
        let new = if bytes < LARGE_BYTES { 0 } else { bytes };
        if new != old {
            self.bytes = new;
            self.pool_used.send_modify(|used| *used = *used + new - old);
        }
    }
}

impl Drop for MemoryReservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

/// Signals pressure until it is dropped, so a wait that is cancelled does not leave the signal on.
struct PressureGuard<'a>(&'a watch::Sender<bool>);

impl<'a> PressureGuard<'a> {
    fn raise(pressure: &'a watch::Sender<bool>) -> Self {
        pressure.send_replace(true);
        Self(pressure)
    }
}

impl Drop for PressureGuard<'_> {
    fn drop(&mut self) {
        self.0.send_replace(false);
    }
}

impl MemoryPool {
    pub(super) fn new(size: usize) -> Self {
        Self {
            size,
            used: watch::Sender::default(),
            queue: Mutex::default(),
            pressure: watch::Sender::default(),
        }
    }

    pub(super) fn used(&self) -> usize {
        *self.used.borrow()
    }

    pub(super) fn watch_used(&self) -> watch::Receiver<usize> {
        self.used.subscribe()
    }

    /// Whether anyone is waiting for memory.
    pub(super) fn is_under_pressure(&self) -> bool {
        *self.pressure.borrow()
    }

    pub(super) async fn wait_for_pressure(&self) {
        let mut pressure = self.pressure.subscribe();
        let _ = pressure.wait_for(|is_raised| *is_raised).await;
    }

    /// Reserves whether it fits or not. It is for a thing that is in memory already.
    pub(crate) fn force_reserve(&self, bytes: usize) -> MemoryReservation {
        let mut reservation = MemoryReservation {
            pool_used: self.used.clone(),
            bytes: 0,
        };
        reservation.resize(bytes);
        reservation
    }

    /// `None` if it would have to wait, either for memory or behind others.
    pub(crate) fn try_reserve(&self, bytes: usize) -> Option<MemoryReservation> {
        if bytes < LARGE_BYTES {
            return Some(self.force_reserve(0));
        }
        let _front = self.queue.try_lock().ok()?;
        if !self.admits_at_once(self.used(), bytes) {
            return None;
        }
        Some(self.force_reserve(bytes))
    }

    /// Waits for as long as it takes. The caller must hold no other reservation of this pool, or it
    /// may wait for itself.
    pub(crate) async fn reserve(&self, bytes: usize) -> MemoryReservation {
        let _front = self.queue.lock().await;
        let mut used = self.used.subscribe();
        if !self.admits_at_once(self.used(), bytes) {
            let _pressure = PressureGuard::raise(&self.pressure);
            let admitted = used.wait_for(|used| self.admits_at_once(*used, bytes));
            let _ = timeout(BURST_DELAY, admitted).await;
            let _ = used.wait_for(|used| self.fits(*used, bytes)).await;
        }
        self.force_reserve(bytes)
    }

    /// Anything fits an empty pool, even a thing that is larger than the pool.
    fn fits(&self, used: usize, bytes: usize) -> bool {
        used == 0 || used + bytes <= self.size
    }

    fn admits_at_once(&self, used: usize, bytes: usize) -> bool {
        let is_part_of_burst = bytes >= HUGE_BYTES && used > BUSY_BYTES;
        self.fits(used, bytes) && !is_part_of_burst
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;
    use std::pin::pin;

    const MIB: usize = 1 << 20;

    #[tokio::test]
    async fn large_things_wait_in_a_queue_and_small_ones_do_not() {
        let pool = MemoryPool::new(4 * MIB);
        let first = pool.try_reserve(3 * MIB).unwrap();
        let mut second = pin!(pool.reserve(2 * MIB));
        assert!(second.as_mut().now_or_never().is_none());
        assert!(pool.is_under_pressure());
        assert!(
            pool.try_reserve(LARGE_BYTES).is_none(),
            "it would fit, but must not jump the queue"
        );
        assert!(pool.try_reserve(LARGE_BYTES - 1).is_some());

        drop(first);
        let second = second.await;
        assert_eq!(pool.used(), 2 * MIB);
        assert!(!pool.is_under_pressure());

        drop(second);
        let larger_than_the_pool = pool.try_reserve(100 * MIB).unwrap();
        assert_eq!(larger_than_the_pool.bytes(), 100 * MIB);
        drop(larger_than_the_pool);
        assert_eq!(pool.used(), 0);
    }
}
