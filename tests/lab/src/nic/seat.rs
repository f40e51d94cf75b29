//! Where a PCI function sits on its card.

use roce_sim::PcieLink;

/// The ports' functions come first, then the VFs of each port in turn.
#[derive(Clone, Copy, Default)]
pub struct Seat {
    /// The PCI function number.
    pub number: usize,
    /// How many ports the card has.
    pub ports: usize,
    /// How many VFs each port can make.
    pub vfs: usize,
    /// The card's PCIe link trains no higher than this.
    pub link: Option<PcieLink>,
}

impl Seat {
    pub fn all(ports: usize, vfs: usize) -> impl Iterator<Item = Self> {
        (0..ports * (1 + vfs)).map(move |number| Self {
            number,
            ports,
            vfs,
            link: None,
        })
    }

    pub fn is_virtual(self) -> bool {
        self.number >= self.ports
    }

    /// The physical port that it sends through.
    pub fn port(self) -> usize {
        match self.number.checked_sub(self.ports) {
            Some(vf) => vf / self.vfs,
            None => self.number,
        }
    }

    /// One of its port's VFs.
    pub fn vf(self, index: u32) -> Self {
        let number = self.first_vf() + index as usize;
        Self { number, ..self }
    }

    /// The number of its port's first VF.
    pub fn first_vf(self) -> usize {
        self.ports + self.port() * self.vfs
    }
}
