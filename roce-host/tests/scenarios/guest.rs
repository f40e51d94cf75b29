//! The lab's guest as a rig.

use mlxreg_sys::{Method, Register};
use roce_lab::{Lab, Options};
use roce_sim::Fault;
use roce_sim::firmware::Card;

use crate::rig::{BINARY, Emulated, Output, Rig, assert_has, driver_view, wait_until};
use crate::tools::{Port, Tool};

pub struct Guest {
    pub lab: Lab,
    pub ports: Vec<Port>,
    pub route: &'static str,
}

impl Guest {
    pub fn boot(options: Options, route: &'static str) -> Self {
        let nics = options.nics;
        let lab = Lab::boot(options).unwrap();
        lab.copy(BINARY, "/usr/local/bin/roce-host").unwrap();
        let port = |n: u8| {
            let pci = format!("0000:{:02x}:00.0", n + 1);
            let name = |class| {
                lab.ok(&format!("ls /sys/bus/pci/devices/{pci}/{class}"))
                    .trim()
                    .to_owned()
            };
            Port {
                netdev: name("net"),
                rdma: name("infiniband"),
                pci,
            }
        };
        let guest = Self {
            ports: (0..nics).map(port).collect(),
            lab,
            route,
        };
        assert_has(
            &guest.ok("mkdir -p $WORK; roce-host show -d 01:00.0"),
            &match route {
                "none" => "no register access".into(),
                _ => format!("registers by {route}"),
            },
        );
        guest
    }

    /// The name and rdma_cm's ToS of each RDMA device that has one, on one line.
    pub fn marking(&self) -> String {
        self.ok("cd /sys/kernel/config/rdma_cm; echo $(for rdma in $(ls /sys/class/infiniband); do
            mkdir $rdma 2>/dev/null && echo $rdma=$(cat $rdma/ports/1/default_roce_tos) && rmdir $rdma; done)")
            .trim()
            .to_owned()
    }

    /// The MTUs of these netdevs, which may be a pattern.
    pub fn mtus(&self, netdevs: &str) -> Vec<u32> {
        let text = self.ok(&format!("cat /sys/class/net/{netdevs}/mtu"));
        text.lines().map(|mtu| mtu.parse().unwrap()).collect()
    }

    pub fn cards<T>(&self, action: impl Fn(&mut Card) -> T) -> Vec<T> {
        (0..self.ports.len())
            .map(|card| self.lab.card(card, &action))
            .collect()
    }
}

impl Rig for Guest {
    fn ports(&self) -> &[Port] {
        &self.ports
    }

    fn sh(&self, line: &str) -> Output {
        // The other routes are what a user gets without asking.
        let route = match self.route {
            "tool" | "module" => format!("ROCE_HOST_ROUTE={}", self.route),
            _ => String::new(),
        };
        self.lab.run(&format!(
            "export ROOT= PORTS= WORK=/tmp/work {route}; {line}"
        ))
    }

    fn tool(&self, port: &Port, tool: Tool) {
        self.ok(&tool.command(port));
    }

    fn register(&self, port: &Port, request: Register) -> Register {
        let card = self
            .ports
            .iter()
            .position(|known| known.pci == port.pci)
            .unwrap();
        let mut bytes = request.bytes().to_vec();
        self.lab
            .card(card, |card| {
                card.access_register(0, Method::Get, request.layout().id, &mut bytes)
            })
            .unwrap();
        Register::from_bytes(request.layout(), &bytes).unwrap()
    }

    fn settings(&self) -> String {
        let driver: String = self.ports.iter().map(driver_view).collect();
        format!(
            "{:?}\n{}",
            self.cards(|card| card.settings()),
            self.ok(&(driver + "cat /proc/sys/net/ipv4/tcp_ecn"))
        )
    }

    fn reset(&self) {
        self.ok(
            "rm -rf /var/lib/roce-host /run/roce-host/var /etc/nccl.conf $WORK/*; echo 2 >/proc/sys/net/ipv4/tcp_ecn",
        );
        self.lab.factory_reset().unwrap();
        wait_until("the links are up", || {
            self.sh("grep -L 1 /sys/class/net/eth*/carrier")
                .stdout
                .is_empty()
        });
    }

    fn counts(&self) -> Option<Vec<(u64, u64)>> {
        let counts = (0..self.ports.len()).map(|card| self.lab.statistics(card, 0));
        Some(
            counts
                .map(|counts| (counts.writes, counts.link_drops))
                .collect(),
        )
    }
}

impl Emulated for Guest {
    fn inject(&self, fault: Fault) {
        self.cards(|card| card.inject(fault));
    }

    fn heal(&self) {
        self.cards(Card::clear_faults);
    }
}
