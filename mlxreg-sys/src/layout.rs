//! Where each field sits in a register, which is a string of big-endian dwords.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::{TooWide, reg};

/// What a field is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Selects the instance, such as the port.
    Index,
    /// State that can be changed.
    ReadWrite,
    /// State that firmware reports.
    ReadOnly,
    /// Means nothing in a reply.
    WriteOnly,
    /// Steers one request and is not state.
    Op,
}

/// Up to 32 bits inside one dword of a register, or an array of such.
///
/// It displays as `mlxreg` names it: `pfctx`, `text[3]`, `group_3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// The name in `mstreg`'s register database, without an element's number.
    pub name: &'static str,
    /// Bits from the top of the buffer, as in Linux's `mlx5_ifc.h`.
    pub offset: usize,
    /// Size in bits.
    pub width: usize,
    /// What the field is for.
    pub access: Access,
    /// Number of elements: 1 unless this is a whole array.
    pub count: usize,
    stride: usize,
    element: Option<usize>,
}

impl Field {
    /// Bits `high` down to `low` of the dword at `byte`, bit 0 being the least significant.
    pub const fn new(
        name: &'static str,
        byte: usize,
        high: usize,
        low: usize,
        access: Access,
    ) -> Self {
        assert!(byte.is_multiple_of(4) && low <= high && high < 32);
        Self {
            name,
            offset: byte * 8 + 31 - high,
            width: high - low + 1,
            access,
            count: 1,
            stride: 0,
            element: None,
        }
    }

    /// This field `count` times, `stride` bits apart.
    pub const fn repeated(self, count: usize, stride: usize) -> Self {
        Self {
            count,
            stride,
            ..self
        }
    }

    /// One element of an array.
    ///
    /// # Panics
    /// If the array has no such element.
    pub const fn at(&self, index: usize) -> Self {
        assert!(index < self.count, "no such element of a register field");
        Self {
            offset: self.offset + index * self.stride,
            count: 1,
            element: Some(index),
            ..*self
        }
    }

    /// Each element of an array, or else the field itself.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        (0..self.count).map(move |index| if self.count > 1 { self.at(index) } else { self })
    }

    /// The largest value that fits.
    pub const fn max(&self) -> u32 {
        u32::MAX >> (32 - self.width)
    }

    /// Reads the field.
    ///
    /// # Panics
    /// If the buffer ends before the field's dword does.
    pub fn get(&self, buffer: &[u8]) -> u32 {
        let dword = u32::from_be_bytes(buffer.as_chunks().0[self.offset / 32]);
        (dword >> self.shift()) & self.max()
    }

    /// Writes the field.
    ///
    /// # Panics
    /// If the value is too wide, or the buffer too short.
    #[track_caller]
    pub fn set(&self, buffer: &mut [u8], value: u32) {
        if let Err(error) = self.try_set(buffer, value) {
            panic!("{error}");
        }
    }

    /// Writes the field, unless the value is too wide.
    pub fn try_set(&self, buffer: &mut [u8], value: u32) -> Result<(), TooWide> {
        if value > self.max() {
            return Err(TooWide {
                field: *self,
                value,
            });
        }
        let dword = &mut buffer.as_chunks_mut().0[self.offset / 32];
        let others = u32::from_be_bytes(*dword) & !(self.max() << self.shift());
        *dword = (others | value << self.shift()).to_be_bytes();
        Ok(())
    }

    /// The position of the field's lowest bit in its dword.
    pub const fn shift(&self) -> usize {
        32 - self.offset % 32 - self.width
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.element {
            None => f.pad(self.name),
            Some(index) if self.stride == self.width => f.pad(&format!("{}[{index}]", self.name)),
            Some(index) => f.pad(&format!("{}_{index}", self.name)),
        }
    }
}

/// The shape of one register.
#[derive(PartialEq, Eq)]
pub struct Layout {
    /// The name in upper case, such as `PFCC`.
    pub name: &'static str,
    /// The number by which firmware knows it.
    pub id: u16,
    /// Size in bytes.
    pub len: usize,
    /// The fields in `mlxreg`'s order, an array counting as one.
    pub fields: &'static [Field],
}

impl Layout {
    /// The register of that name, in any letter case.
    pub fn by_name(name: &str) -> Option<&'static Self> {
        reg::ALL
            .iter()
            .copied()
            .find(|layout| layout.name.eq_ignore_ascii_case(name))
    }

    /// The register with that id.
    pub fn by_id(id: u16) -> Option<&'static Self> {
        reg::ALL.iter().copied().find(|layout| layout.id == id)
    }

    /// The field or array element that displays as `name`, in any letter case.
    pub fn field(&self, name: &str) -> Option<Field> {
        self.elements()
            .into_iter()
            .find(|field| field.to_string().eq_ignore_ascii_case(name))
    }

    /// Every field with arrays spelt out: the rows of `mlxreg`'s table, in its order.
    pub fn elements(&self) -> Vec<Field> {
        let mut rows: Vec<_> = self
            .fields
            .iter()
            .flat_map(|field| field.elements())
            .collect();
        rows.sort_by_key(|field| (field.offset / 32, field.shift()));
        rows
    }
}

impl Hash for Layout {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
