//! Traffic classes: ETS and rate limits, which QETCR holds as groups, weights and units.

use std::array::from_fn;

use libc::{EINVAL, EOPNOTSUPP};
use mlxreg_sys::reg::{qetcr, qtct};
use mlxreg_sys::{Field, Method, Register};

use super::{Dcb, Driver};
use crate::{Kernel, ensure};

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
    pub(super) const DEFAULT: Self = Self {
        shares: [100; 8],
        tsa: [VENDOR; 8],
        priority_class: [1, 0, 2, 3, 4, 5, 6, 7],
    };

    fn ets_classes(&self) -> impl Iterator<Item = usize> {
        (0..8).filter(|&class| self.tsa[class] == ETS)
    }

    /// Each class's group and weight. ETS classes without a share split the lowest group evenly.
    fn schedule(&self) -> ([u32; 8], [u32; 8]) {
        let idle: Vec<_> = self
            .ets_classes()
            .filter(|&class| self.shares[class] == 0)
            .collect();
        let shared_group = u32::from(!idle.is_empty());
        let mut strict_group = shared_group + u32::from(self.tsa.contains(&ETS));
        let (mut groups, mut weights) = ([VENDOR_GROUP; 8], [100; 8]);
        for class in 0..8 {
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
    pub fn interpret(&self, groups: [u32; 8], weights: [u32; 8]) -> ([u8; 8], [u8; 8]) {
        let has_idle = (0..8).any(|class| self.tsa[class] == ETS && groups[class] == 1);
        let shares = from_fn(|class| {
            if has_idle && groups[class] == 0 {
                0
            } else {
                weights[class] as u8
            }
        });
        let tsa = from_fn(|class| match groups[class] {
            _ if shares[class] < 100 => ETS,
            VENDOR_GROUP if !groups.contains(&(VENDOR_GROUP - 1)) => VENDOR,
            _ => self.tsa[class],
        });
        (shares, tsa)
    }
}

/// A QETCR request that updates, for every class, the fields behind one flag.
fn update(flag: Field, columns: &[(Field, [u32; 8])]) -> Register {
    let mut request = Register::new(&qetcr::LAYOUT);
    for class in 0..8 {
        request = request.with(flag.at(class), 1);
        for (field, values) in columns {
            request = request.with(field.at(class), values[class]);
        }
    }
    request
}

impl Driver<'_> {
    pub fn ets(&mut self) -> Kernel<Ets> {
        let (mut priority_class, mut groups, mut weights) = ([0; 8], [0; 8], [0; 8]);
        for (priority, class) in (0..).zip(&mut priority_class) {
            let request = Register::new(&qtct::LAYOUT).with(qtct::SWITCH_PRIO, priority);
            *class = self.access(Method::Get, &request)?.get(qtct::TCLASS) as u8;
        }
        // The driver reads the register anew for each value.
        for class in 0..8 {
            groups[class] = self.read(&qetcr::LAYOUT)?.get(qetcr::GROUP.at(class));
            weights[class] = self
                .read(&qetcr::LAYOUT)?
                .get(qetcr::BW_ALLOCATION.at(class));
        }
        let (mut shares, tsa) = self.dcb().interpret(groups, weights);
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

    pub(super) fn write_ets(&mut self, ets: &Ets) -> Kernel {
        for (priority, class) in (0..).zip(ets.priority_class) {
            let request = Register::new(&qtct::LAYOUT).with(qtct::SWITCH_PRIO, priority);
            self.write(request.with(qtct::TCLASS, class.into()))?;
        }
        let (groups, weights) = ets.schedule();
        self.write(update(qetcr::G, &[(qetcr::GROUP, groups)]))?;
        self.write(update(qetcr::B, &[(qetcr::BW_ALLOCATION, weights)]))?;
        self.dcb_mut().tsa = ets.tsa;
        Ok(())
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
                kbps * u64::from(reply.get(qetcr::MAX_BW_VALUE.at(class)))
            })
        }))
    }

    pub fn set_max_rates(&mut self, rates: [u64; 8]) -> Kernel {
        // OFED has no upper check, and its values wrap in their byte.
        let (fine, coarse) = if self.is_ofed() {
            (25_999_999, u64::MAX)
        } else {
            (25_500_000, 255_000_000)
        };
        let (mut units, mut values) = ([0; 8], [0; 8]);
        for (class, rate) in rates.into_iter().enumerate() {
            (units[class], values[class]) = match rate {
                0 => (0, 0),
                _ if rate <= fine => (
                    HUNDRED_MBPS.0,
                    ((rate / HUNDRED_MBPS.1) as u8).max(1).into(),
                ),
                _ if rate <= coarse => (GBPS.0, ((rate / GBPS.1) as u8).into()),
                _ => return Err(EINVAL),
            };
        }
        self.write(update(
            qetcr::R,
            &[(qetcr::MAX_BW_UNITS, units), (qetcr::MAX_BW_VALUE, values)],
        ))
    }
}
