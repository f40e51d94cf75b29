//! `mlxreg`'s field lists, and which of them are safe to send as a get.

use mlxreg_sys::reg::ppcc::{self, command};
use mlxreg_sys::reg::{self, pcam, ppcnt};
use mlxreg_sys::{Access, Field, Layout, Register};

use crate::{Error, Result, text};

/// The PPCC commands that only read. Firmware may run any other whatever the method.
const QUERIES: [u32; 10] = [
    command::ALGORITHM_INFO,
    command::ENABLE_STATE,
    command::PARAMETER_COUNT,
    command::PARAMETER_INFO,
    command::GET_PARAMETER,
    command::GET_PARAMETERS,
    command::GET_COUNTERS,
    command::COUNTER_COUNT,
    command::COUNTER_INFO,
    command::SLOT_TABLE,
];

/// The register of that name or id.
pub fn layout(name: &str) -> Result<&'static Layout> {
    let by_id = || Layout::by_id(number(name)?.try_into().ok()?);
    Layout::by_name(name).or_else(by_id).ok_or_else(|| {
        let known = reg::ALL.iter().map(|layout| layout.name);
        Error::invalid(format!(
            "`{name}` is not among the registers that --show_regs lists{}",
            text::suggestion(&name.to_ascii_uppercase(), known)
        ))
    })
}

/// A number as `mlxreg` reads it, by C's rules: `0x10`, `16` or `020`.
pub fn number(text: &str) -> Option<u32> {
    let text = text.trim().to_ascii_lowercase();
    match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => u32::from_str_radix(&text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

/// The fields that a command line gives for one register.
#[derive(Clone, Debug)]
pub struct Request {
    /// The given values, over the default indexes.
    pub(super) values: Register,
    /// Ones wherever a value was given.
    given: Vec<u8>,
}

impl Request {
    /// A request with the default indexes.
    pub fn new(layout: &'static Layout) -> Self {
        Self {
            values: Register::new(layout),
            given: vec![0; layout.len],
        }
    }

    /// Adds a list such as `local_port=1,pnat=0`. A field may also be `BYTE.BIT:WIDTH`.
    pub fn with(mut self, list: &str) -> Result<Self> {
        for token in list.split(',').filter(|token| !token.trim().is_empty()) {
            self.add(token).map_err(|why| self.invalid(why))?;
        }
        Ok(self)
    }

    fn add(&mut self, token: &str) -> Result<(), String> {
        let (name, value) = token
            .split_once('=')
            .ok_or_else(|| format!("`{token}` is not FIELD=VALUE"))?;
        let (name, value) = (name.trim(), value.trim());
        let field = self.field(name)?;
        if field.access == Access::ReadOnly {
            return Err(format!("{name} is read-only"));
        }
        if self.names(field) {
            return Err(format!("{name} is given twice"));
        }
        let fitted = number(value).and_then(|n| self.values.clone().try_with(field, n).ok());
        self.values = fitted.ok_or_else(|| {
            let (bits, max) = (field.width, field.max());
            format!("{name} is {bits} bits wide and takes 0 to {max:#x}, not `{value}`")
        })?;
        field.set(&mut self.given, field.max());
        Ok(())
    }

    fn field(&self, name: &str) -> Result<Field, String> {
        let layout = self.layout();
        if name.contains(':') {
            return raw_field(name, layout.len).ok_or_else(|| {
                let len = layout.len;
                format!("`{name}` is not BYTE.BIT:WIDTH inside one dword of its {len} bytes")
            });
        }
        // Some releases of mlxreg spell it this way.
        let spelt = name.to_ascii_lowercase().replace("_force_en", "_forced_en");
        layout.field(&spelt).ok_or_else(|| {
            let known: Vec<_> = layout.elements().iter().map(Field::to_string).collect();
            let hint = text::suggestion(&spelt, known.iter().map(String::as_str));
            format!("it has no field `{name}`{hint}")
        })
    }

    /// Which register it is for.
    pub fn layout(&self) -> &'static Layout {
        self.values.layout()
    }

    pub(super) fn names(&self, field: Field) -> bool {
        field.get(&self.given) != 0
    }

    pub(super) fn invalid(&self, why: impl std::fmt::Display) -> Error {
        Error::invalid(format!("{}: {why}", self.layout().name))
    }

    /// The request as a get, unless that could change or clear something.
    pub fn query(&self) -> Result<Register> {
        let command = self.values.get(ppcc::CMD_TYPE);
        if *self.layout() == ppcc::LAYOUT && !QUERIES.contains(&command) {
            return Err(self.invalid(format_args!(
                "cmd_type={command:#x} may change or clear something, which --get never does"
            )));
        }
        let only_selects = |field: &Field| {
            field.access == Access::Index
                || [ppcc::CMD_TYPE, ppcnt::COUNTERS_CAP, pcam::PL_OP].contains(field)
        };
        let mut others = self.layout().elements();
        others.retain(|field| !only_selects(field) && self.values.get(*field) != 0);
        if let Some(field) = others.first() {
            return Err(self.invalid(format_args!(
                "{field} may change or clear something, which --get never does"
            )));
        }
        self.refuse_unknown_bits()?;
        Ok(self.values.clone())
    }

    pub(super) fn refuse_unknown_bits(&self) -> Result<()> {
        let fields = self.layout().elements().into_iter();
        let rest = fields.fold(self.values.clone(), |rest, field| rest.with(field, 0));
        match rest.bytes().iter().position(|&byte| byte != 0) {
            Some(byte) => Err(self.invalid(format_args!(
                "the dword at {:#x} sets bits whose meaning is not known",
                byte & !3
            ))),
            None => Ok(()),
        }
    }

    /// The given bits over a reply's state. A reply's masks and flags mean nothing, and are left out.
    pub(super) fn over(&self, reply: &Register) -> Register {
        let fields = self.layout().elements().into_iter();
        fields.fold(self.values.clone(), |sent, field| match field.access {
            Access::ReadWrite | Access::ReadOnly => {
                let kept = reply.get(field) & !field.get(&self.given);
                sent.with(field, kept | self.values.get(field))
            }
            _ => sent,
        })
    }
}

fn raw_field(name: &str, len: usize) -> Option<Field> {
    let (byte, rest) = name.split_once('.')?;
    let (low, width) = rest.split_once(':')?;
    let [byte, low, width] = [number(byte)?, number(low)?, number(width)?].map(|n| n as usize);
    (byte.is_multiple_of(4) && byte < len && low < 32 && (1..=32 - low).contains(&width))
        .then(|| Field::new("", byte, low + width - 1, low, Access::ReadWrite))
}
