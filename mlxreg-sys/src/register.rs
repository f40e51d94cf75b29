//! The bytes of one request or reply, with their layout.

use crate::{Field, Layout, TooWide};

/// A request to firmware, or its reply.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Register {
    layout: &'static Layout,
    pub(crate) bytes: Vec<u8>,
    /// A bit for each dword that [`Register::only`] has left out.
    left_out: u64,
}

impl Register {
    /// All zeros, but for the port index. That is 1 on every card, as the PCI function picks the port.
    pub fn new(layout: &'static Layout) -> Self {
        let mut bytes = vec![0; layout.len];
        for field in layout.fields {
            if matches!(field.name, "local_port" | "port_number") {
                field.set(&mut bytes, 1);
            }
        }
        Self {
            layout,
            bytes,
            left_out: 0,
        }
    }

    /// A copy of `bytes`, if they have the layout's length.
    pub fn from_bytes(layout: &'static Layout, bytes: &[u8]) -> Option<Self> {
        (bytes.len() == layout.len).then(|| Self {
            layout,
            bytes: bytes.to_vec(),
            left_out: 0,
        })
    }

    /// A get of these fields alone, which is quicker where a route moves each dword by itself.
    /// Neither it nor its reply can be set, and the reply's other fields cannot be read.
    #[must_use]
    pub fn only(self, fields: &[Field]) -> Self {
        let elements = fields.iter().flat_map(|field| field.elements());
        Self {
            left_out: !elements.fold(0, |dwords, field| dwords | dword_bit(field.offset / 32)),
            ..self
        }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.left_out == 0
    }

    pub(crate) fn has_dword(&self, index: usize) -> bool {
        self.left_out & dword_bit(index) == 0
    }

    /// Sets a field to a value known to fit.
    ///
    /// # Panics
    /// If it does not. Use [`try_with`](Self::try_with) for outside input.
    #[must_use]
    #[track_caller]
    pub fn with(mut self, field: Field, value: u32) -> Self {
        field.set(&mut self.bytes, value);
        self
    }

    /// Sets a field, unless the value is too wide for it.
    pub fn try_with(mut self, field: Field, value: u32) -> Result<Self, TooWide> {
        field.try_set(&mut self.bytes, value)?;
        Ok(self)
    }

    /// The value of a field.
    ///
    /// # Panics
    /// If [`only`](Self::only) left it out.
    #[track_caller]
    pub fn get(&self, field: Field) -> u32 {
        assert!(
            self.has_dword(field.offset / 32),
            "{field} was not asked for"
        );
        field.get(&self.bytes)
    }

    /// The register as firmware sees it. What [`only`](Self::only) left out means nothing.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Which register this is.
    pub fn layout(&self) -> &'static Layout {
        self.layout
    }

    /// The ASCII text that starts at `field` and ends at a NUL or after `limit` bytes.
    /// Unprintable bytes become `?`, so the result is safe in a terminal.
    pub(crate) fn text(&self, field: Field, limit: usize) -> String {
        let bytes = self.bytes[field.offset / 8..].iter().take(limit);
        bytes
            .take_while(|&&byte| byte != 0)
            .map(|&byte| {
                if matches!(byte, b' '..=b'~') {
                    byte.into()
                } else {
                    '?'
                }
            })
            .collect()
    }

    /// Bit `n` of a mask that is one big-endian number spread over an array of dwords.
    pub(crate) fn mask_bit(&self, mask: Field, n: usize) -> bool {
        let dword = mask.count.checked_sub(1 + n / 32);
        dword.is_some_and(|dword| self.get(mask.at(dword)) >> (n % 32) & 1 == 1)
    }
}

/// No bit past the 64th dword, so that those are never left out.
fn dword_bit(index: usize) -> u64 {
    1u64.unbounded_shl(index as u32)
}
