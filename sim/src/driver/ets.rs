//! Traffic classes: ETS and rate limits, which QETCR holds as groups, weights and units.

use std::array::from_fn;

use libc::{EINVAL, EOPNOTSUPP};
use mlxreg_sys::reg::{qetcr, qtct};
use mlxreg_sys::{Field, Method, Register};

use super::{Dcb, Driver};
use crate::firmware::wide_rate;
use crate::{Kernel, Quirk, ensure};

const STRICT: u8 = 0;
const CREDIT_SHAPER: u8 = 1;
const ETS: u8 = 2;
const VENDOR: u8 = 255;
const VENDOR_GROUP: u32 = 7;

/// QETCR's units, and each in kbit/s.
const HUNDRED_MBPS: (u32, u64) = (3, 100_000);
const GBPS: (u32, u64) = (4, 1_000_000);

/// The part of IEEE ETS that mlx5 uses.
pub struct Ets {
    pub shares: [u8; 8],
    pub tsa: [u8; 8],
    pub priority_class: [u8; 8],
}

impl Ets {
    /// What the driver writes as it loads. A priority beyond the last class stays in class 0.
    fn initial(classes: usize) -> Self {
        let cut = |all: [u8; 8]| from_fn(|i| if i < classes { all[i] } else { 0 });
        Self {
            shares: cut([100; 8]),
            tsa: cut([VENDOR; 8]),
            priority_class: cut([1, 0, 2, 3, 4, 5, 6, 7]),
        }
    }

    fn ets_classes(&self) -> impl Iterator<Item = usize> {
        (0..8).filter(|&class| self.tsa[class] == ETS)
    }

    /// Each class's group and weight. ETS classes without a share split the lowest group evenly.
    fn schedule(&self, classes: usize) -> ([u32; 8], [u32; 8]) {
        let idle: Vec<_> = self
            .ets_classes()
            .filter(|&class| class < classes && self.shares[class] == 0)
            .collect();
        let shared_group = u32::from(!idle.is_empty());
        let mut strict_group = shared_group + u32::from(self.tsa[..classes].contains(&ETS));
        let (mut groups, mut weights) = ([VENDOR_GROUP; 8], [100; 8]);
        for class in 0..classes {
            match (self.tsa[class], self.shares[class]) {
                (STRICT, _) => {
                    groups[class] = strict_group;
                    strict_group += 1;
                }
                (ETS, 0) => {
                    let count = idle.len() as u32;
                    let rest = if idle.last() == Some(&class) {
                        100 % count
                    } else {
                        0
                    };
                    (groups[class], weights[class]) = (0, 100 / count + rest);
                }
                (ETS, share) => (groups[class], weights[class]) = (shared_group, share.into()),
                _ => {}
            }
        }
        (groups, weights)
    }
}

impl Dcb {
    /// The shares and algorithms that the driver reports: partly memory, partly a guess.
    /// `groups` has one entry for each class of the port.
    pub fn interpret(&self, groups: &[u32], weights: &[u32], ofed: bool) -> ([u8; 8], [u8; 8]) {
        // OFED misses the idle classes when one class has the whole of the shared group.
        let is_shared = |class: usize| match ofed {
            true => weights[class] < 100,
            false => self.tsa[class] == ETS,
        };
        let has_idle = (0..groups.len()).any(|class| groups[class] == 1 && is_shared(class));
        let shares = from_fn(|class| match groups.get(class) {
            None => 0,
            Some(0) if has_idle => 0,
            Some(_) => weights[class] as u8,
        });
        let tsa = from_fn(|class| match groups.get(class) {
            Some(_) if shares[class] < 100 => ETS,
            Some(&VENDOR_GROUP) if !groups.contains(&(VENDOR_GROUP - 1)) => VENDOR,
            _ => self.tsa[class],
        });
        (shares, tsa)
    }
}

impl Driver<'_> {
    /// How many traffic classes the port has.
    pub fn classes(&self) -> usize {
        self.world.card(self.at).classes()
    }

    /// A QETCR request that updates, for every class, the fields behind one flag.
    fn update(&self, flag: Field, columns: &[(Field, [u32; 8])]) -> Register {
        let mut request = Register::new(&qetcr::LAYOUT);
        for class in 0..self.classes() {
            request = request.with(flag.at(class), 1);
            for (field, values) in columns {
                request = request.with(field.at(class), values[class]);
            }
        }
        request
    }

    pub(super) fn reset_ets(&mut self) -> Kernel {
        self.write_ets(&Ets::initial(self.classes()))
    }

    pub fn ets(&mut self) -> Kernel<Ets> {
        let (mut priority_class, mut groups, mut weights) = ([0; 8], [0; 8], [0; 8]);
        for (priority, class) in (0..).zip(&mut priority_class) {
            let request = Register::new(&qtct::LAYOUT).with(qtct::SWITCH_PRIO, priority);
            *class = self.access(Method::Get, &request)?.get(qtct::TCLASS) as u8;
        }
        // The driver reads the register anew for each value.
        let classes = self.classes();
        for class in 0..classes {
            groups[class] = self.read(&qetcr::LAYOUT)?.get(qetcr::GROUP.at(class));
            weights[class] = self
                .read(&qetcr::LAYOUT)?
                .get(qetcr::BW_ALLOCATION.at(class));
        }
        let (mut shares, tsa) = self
            .dcb()
            .interpret(&groups[..classes], &weights, self.is_ofed());
        if !self.is_ofed() {
            shares = from_fn(|class| if tsa[class] == ETS { shares[class] } else { 0 });
        }
        Ok(Ets {
            shares,
            tsa,
            priority_class,
        })
    }

    pub fn set_ets(&mut self, ets: &Ets) -> Kernel {
        ensure(ets.priority_class.iter().all(|&class| class < 8), EINVAL)?;
        ensure(!ets.tsa.contains(&CREDIT_SHAPER), EOPNOTSUPP)?;
        let sum: u32 = ets
            .ets_classes()
            .map(|class| u32::from(ets.shares[class]))
            .sum();
        ensure(sum == 100 || !ets.tsa.contains(&ETS), EINVAL)?;
        self.write_ets(ets)
    }

    fn write_ets(&mut self, ets: &Ets) -> Kernel {
        for (priority, class) in (0..).zip(ets.priority_class) {
            ensure(usize::from(class) < self.classes(), EINVAL)?;
            let request = Register::new(&qtct::LAYOUT).with(qtct::SWITCH_PRIO, priority);
            self.write(request.with(qtct::TCLASS, class.into()))?;
        }
        let (groups, weights) = ets.schedule(self.classes());
        self.write(self.update(qetcr::G, &[(qetcr::GROUP, groups)]))?;
        self.write(self.update(qetcr::B, &[(qetcr::BW_ALLOCATION, weights)]))?;
        self.dcb_mut().tsa = ets.tsa;
        Ok(())
    }

    /// The field of a class's rate, of which Linux 7 uses 16 bits where firmware has them.
    fn rate_field(&self, class: usize) -> Field {
        let is_new = self.world.system.layout.linux_7 && !self.is_ofed();
        match is_new && self.world.card(self.at).has(Quirk::WideRates) {
            true => wide_rate(class),
            false => qetcr::MAX_BW_VALUE.at(class),
        }
    }

    /// In kbit/s; 0 is no limit.
    pub fn max_rates(&mut self) -> Kernel<[u64; 8]> {
        let reply = self.read(&qetcr::LAYOUT)?;
        Ok(from_fn(|class| {
            let unit = reply.get(qetcr::MAX_BW_UNITS.at(class));
            let step = [HUNDRED_MBPS, GBPS]
                .into_iter()
                .find(|known| known.0 == unit);
            step.map_or(0, |(_, kbps)| {
                kbps * u64::from(self.rate_field(class).get(reply.bytes()))
            })
        }))
    }

    pub fn set_max_rates(&mut self, rates: [u64; 8]) -> Kernel {
        let most = u64::from(self.rate_field(0).max());
        // OFED has no upper check, and its values wrap in their byte.
        let (fine, coarse) = if self.is_ofed() {
            (25_999_999, u64::MAX)
        } else {
            (most * HUNDRED_MBPS.1, most * GBPS.1)
        };
        let (mut units, mut values) = ([0; 8], [0; 8]);
        for (class, rate) in rates.into_iter().enumerate().take(self.classes()) {
            (units[class], values[class]) = match rate {
                0 => (0, 0),
                _ if rate <= fine => (HUNDRED_MBPS.0, ((rate / HUNDRED_MBPS.1) & most).max(1)),
                _ if rate <= coarse => (GBPS.0, (rate / GBPS.1) & most),
                _ => return Err(EINVAL),
            };
        }
        let request = self.update(qetcr::R, &[(qetcr::MAX_BW_UNITS, units)]);
        let mut bytes = request.bytes().to_vec();
        for (class, value) in values.into_iter().enumerate() {
            self.rate_field(class).set(&mut bytes, value as u32);
        }
        self.write(Register::from_bytes(&qetcr::LAYOUT, &bytes).ok_or(EINVAL)?)
    }
}
