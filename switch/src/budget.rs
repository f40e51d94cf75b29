//! Ranges, lists and aliases let a few bytes stand for many settings. Whatever expands is paid for
//! first, so that memory and time follow the size of the inputs.

use crate::error::{Invalid, Parsed};

/// Enough for the longest list of ports.
const FREE_BYTES: usize = 32 << 20;
const BYTES_FOR_EACH_READ: usize = 256;
const MOST_FOR_ONE_INPUT: usize = 1 << 30;

/// Counts bytes of memory, as estimated. Nothing is given back, so it bounds the work as well.
pub struct Budget {
    earned: usize,
    spent: usize,
    ceiling: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self::within(usize::MAX)
    }
}

impl Budget {
    pub fn within(ceiling: usize) -> Self {
        Self {
            earned: FREE_BYTES,
            spent: 0,
            ceiling,
        }
    }

    pub fn earn(&mut self, input_bytes: usize) {
        let more = input_bytes.saturating_mul(BYTES_FOR_EACH_READ);
        self.earned = (self.earned.saturating_add(more)).min(self.spent + MOST_FOR_ONE_INPUT);
    }

    pub fn left(&self) -> usize {
        self.limit().saturating_sub(self.spent)
    }

    pub fn spend(&mut self, bytes: usize) -> Parsed<()> {
        if bytes > self.left() {
            return Err(Invalid::new(format!(
                "the input expands to more than {} MiB of ports and settings",
                self.limit() >> 20
            )));
        }
        self.spent += bytes;
        Ok(())
    }

    /// Pays for strings that are kept in a list or a map.
    pub fn keep(&mut self, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Parsed<()> {
        self.spend(texts.into_iter().map(|text| 64 + text.as_ref().len()).sum())
    }

    fn limit(&self) -> usize {
        self.earned.min(self.ceiling)
    }
}
