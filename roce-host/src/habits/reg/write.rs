//! What a set would do to a register, and the refusal of whatever could not be undone.

use mlxreg_sys::reg::ppcc;
use mlxreg_sys::{Access, Field, Register};

use super::{Request, keys};
use crate::{Error, Key, Profile, Reading, Record, Result, Typed, Value};

/// A set, in both languages.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Translation {
    /// What `mlxreg` would send.
    pub request: Register,
    /// The keys that have the same effect.
    pub profile: Profile,
}

/// A set while it is turned into keys.
pub(super) struct Write<'a> {
    request: &'a Request,
    pub before: &'a Register,
    pub sent: Register,
    port: &'a Record,
    /// The fields that a key accounts for.
    covered: Vec<Field>,
    keys: Vec<(String, Value)>,
}

impl Write<'_> {
    /// The field's value, if it was given. The caller has to turn it into a key.
    pub fn take(&mut self, field: Field) -> Option<u32> {
        self.covered.push(field);
        self.request.names(field).then(|| self.sent.get(field))
    }

    /// As [`Write::take`], for a field that firmware applies only if `gate` has all of `bits`.
    pub fn take_gated(
        &mut self,
        field: Field,
        gate: Field,
        bits: u32,
    ) -> Result<Option<u32>, String> {
        let now = self.sent.get(gate);
        self.take_if(
            field,
            now & bits == bits,
            format!("{gate}={:#x}", now | bits),
        )
    }

    /// A value that firmware would ignore is a mistake, unless the field has it already.
    pub fn take_if(
        &mut self,
        field: Field,
        applies: bool,
        remedy: String,
    ) -> Result<Option<u32>, String> {
        if !applies && self.changes(field) {
            return Err(format!("firmware would ignore {field} without {remedy}"));
        }
        Ok(self.take(field).filter(|_| applies))
    }

    pub fn changes(&self, field: Field) -> bool {
        self.sent.get(field) != self.before.get(field)
    }

    pub fn set(&mut self, key: impl AsRef<str>, value: impl Into<Value>) {
        self.keys.push((key.as_ref().into(), value.into()));
    }

    /// The port's present value of a key.
    pub fn present<T: Typed>(&self, key: Key<T>) -> Result<T, String> {
        match self.port.read(key) {
            Reading::Known(value) => Ok(value),
            Reading::Unsupported(why) => Err(format!("{key} is unsupported ({why})")),
            Reading::Unreadable(why) => Err(format!("{key} is unreadable ({why})")),
        }
    }

    /// Sets a list of eight, if `item` gives any of them. The others keep their values.
    pub fn set_items<T: Typed + Copy + Into<u32>>(
        &mut self,
        key: Key<[T; 8]>,
        mut item: impl FnMut(&mut Self, usize) -> Result<Option<u32>, String>,
    ) -> Result<(), String> {
        let given: Vec<_> = (0..8).map(|i| item(self, i)).collect::<Result<_, _>>()?;
        if given.iter().any(Option::is_some) {
            let old = self.present(key)?;
            let items: [u32; 8] = std::array::from_fn(|i| given[i].unwrap_or(old[i].into()));
            self.set(key, items);
        }
        Ok(())
    }

    /// The `--set` list that gives what this one gives, with the values in `right`.
    pub fn line(&self, right: &Register) -> String {
        let mut fields = right.layout().elements();
        fields.retain(|&field| {
            let is_given = self.request.names(field) || right.get(field) != self.sent.get(field);
            is_given && field.access != Access::Index
        });
        let assignment = |&field: &Field| match field.width {
            1 => format!("{field}={}", right.get(field)),
            _ => format!("{field}={:#04x}", right.get(field)),
        };
        fields.iter().map(assignment).collect::<Vec<_>>().join(",")
    }

    /// The first given field that would change something, and that no key accounts for.
    fn uncovered(&self) -> Option<Field> {
        let mut fields = self.sent.layout().elements().into_iter();
        fields.find(|field| {
            let matters = match (field.access, field.name) {
                (Access::Index, "local_port" | "port_number") => self.sent.get(*field) > 1,
                (Access::Index, _) => self.sent.get(*field) != 0,
                (Access::ReadWrite, _) => self.changes(*field),
                _ => false,
            };
            matters && !self.covered.contains(field)
        })
    }
}

impl Request {
    /// Refuses what no state of the card could make a valid set.
    pub(super) fn check_as_set(&self) -> Result<()> {
        self.refuse_unknown_bits()?;
        keys::translator(self.layout()).map(drop).ok_or_else(|| {
            Error::unsupported(format!(
                "{}: no key stands for this register, so a write could not be undone",
                self.layout().name
            ))
        })
    }

    /// The get whose reply a set is laid over. PPCC has none: it holds commands and not state.
    pub(super) fn read_before_set(&self) -> Option<Register> {
        let layout = self.layout();
        let indexes = layout.fields.iter().filter(|f| f.access == Access::Index);
        (*layout != ppcc::LAYOUT).then(|| {
            indexes.fold(Register::new(layout), |query, &index| {
                query.with(index, self.values.get(index))
            })
        })
    }

    /// The keys of which a set may give only some items.
    pub(super) fn lists(&self) -> &'static [&'static str] {
        keys::translator(self.layout()).map_or(&[], |(lists, _)| lists)
    }

    pub(super) fn translate(&self, reply: &Register, port: &Record) -> Result<Translation> {
        let mut write = Write {
            request: self,
            before: reply,
            sent: self.over(reply),
            port,
            covered: Vec::new(),
            keys: Vec::new(),
        };
        if let Some((_, translate)) = keys::translator(self.layout()) {
            translate(&mut write).map_err(|why| self.invalid(why))?;
        }
        let name = self.layout().name;
        if let Some(field) = write.uncovered() {
            return Err(Error::unsupported(format!(
                "{name}: no key stands for {field}={:#x}, so the write could not be undone",
                write.sent.get(field)
            )));
        }
        if write.keys.is_empty() {
            return Err(self.invalid("this request sets nothing that a key stands for"));
        }
        let mut profile = Profile::new().named(format!("reg {name}"));
        for (key, value) in write.keys {
            profile = profile.set(&key, value).map_err(|why| {
                Error::invalid(
                    why.detail()
                        .clone()
                        .reworded(|why| format!("{name}: {why}")),
                )
            })?;
        }
        Ok(Translation {
            request: write.sent,
            profile,
        })
    }
}
