//! A number of bytes, for which large things wait in line.

use std::time::Duration;
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;

/// From this size, a thing needs a room.
pub const LARGE: usize = 64 << 10;
/// While more than `BUSY` is in use, a thing of this size waits a moment. So a burst is worked off a few at a time.
pub(crate) const HUGE: usize = 8 << 20;
pub(crate) const BUSY: usize = 128 << 20;
const MOMENT: Duration = Duration::from_secs(1);

pub struct Pool {
    size: usize,
    /// The bytes of all rooms.
    pub used: watch::Sender<usize>,
    /// Whoever holds this is first in line.
    line: Mutex<()>,
    /// The first in line has to wait.
    pub pressure: watch::Sender<bool>,
}

/// A part of a pool. It is given back when it is dropped.
pub struct Room {
    used: watch::Sender<usize>,
    bytes: usize,
}

impl Room {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// It does not wait, even if that overfills the pool.
    pub(crate) fn resize(&mut self, bytes: usize) {
        let bytes = if bytes < LARGE { 0 } else { bytes };
        let before = std::mem::replace(&mut self.bytes, bytes);
        if before != bytes {
            self.used.send_modify(|used| *used = *used + bytes - before);
        }
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.resize(0);
    }
}

struct Pressing<'a>(&'a watch::Sender<bool>);

impl Drop for Pressing<'_> {
    fn drop(&mut self) {
        self.0.send_replace(false);
    }
}

impl Pool {
    pub fn new(size: usize) -> Self {
        Self {
            size,
            used: watch::Sender::default(),
            line: Mutex::default(),
            pressure: watch::Sender::default(),
        }
    }

    pub fn used(&self) -> usize {
        *self.used.borrow()
    }

    /// For a thing that is in memory already, and so cannot wait.
    pub fn take(&self, bytes: usize) -> Room {
        let mut room = Room {
            used: self.used.clone(),
            bytes: 0,
        };
        room.resize(bytes);
        room
    }

    /// A thing that is larger than the whole pool goes in alone.
    fn fits(&self, used: usize, bytes: usize) -> bool {
        used == 0 || used + bytes <= self.size
    }

    fn goes_at_once(&self, used: usize, bytes: usize) -> bool {
        self.fits(used, bytes) && (bytes < HUGE || used <= BUSY)
    }

    pub(crate) fn room_now(&self, bytes: usize) -> Option<Room> {
        if bytes < LARGE {
            return Some(self.take(0));
        }
        let _first = self.line.try_lock().ok()?;
        self.goes_at_once(self.used(), bytes)
            .then(|| self.take(bytes))
    }

    /// It waits for as long as it takes. Its caller must hold no other room of this pool.
    pub(crate) async fn room_for(&self, bytes: usize) -> Room {
        let (_first, mut used) = (self.line.lock().await, self.used.subscribe());
        if !self.goes_at_once(self.used(), bytes) {
            self.pressure.send_replace(true);
            let _pressing = Pressing(&self.pressure);
            let _ = timeout(
                MOMENT,
                used.wait_for(|used| self.goes_at_once(*used, bytes)),
            )
            .await
            .map(drop);
            let _ = used
                .wait_for(|used| self.fits(*used, bytes))
                .await
                .map(drop);
        }
        self.take(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;

    const MIB: usize = 1 << 20;

    #[tokio::test]
    async fn large_things_wait_in_line_and_small_ones_do_not() {
        let pool = Pool::new(4 * MIB);
        let first = pool.room_now(3 * MIB).unwrap();
        let mut second = Box::pin(pool.room_for(2 * MIB));
        assert!(second.as_mut().now_or_never().is_none() && *pool.pressure.borrow());
        assert!(
            pool.room_now(LARGE).is_none(),
            "it would fit, but must not jump the line"
        );
        assert!(pool.room_now(LARGE - 1).is_some());
        drop(first);
        let second = second.await;
        assert_eq!((pool.used(), *pool.pressure.borrow()), (2 * MIB, false));
        drop(second);
        assert_eq!(
            pool.room_now(100 * MIB).map(|alone| alone.bytes()),
            Some(100 * MIB)
        );
        assert_eq!(pool.used(), 0);
    }
}
