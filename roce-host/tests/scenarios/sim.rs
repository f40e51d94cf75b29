//! The scenarios on the simulator.

use std::cell::RefCell;

use mlxreg_sys::{Method, Register};
use roce_sim::{Fault, Host};
use tempfile::TempDir;

use crate::rig::{Emulated, Output, Rig, assert_has, local_sh};
use crate::tools::{Port, Tool};
use crate::{deadline, everywhere, mishaps};

pub struct Sim {
    layout: String,
    ports: Vec<Port>,
    kept: RefCell<(Host, TempDir)>,
}

impl Sim {
    pub fn new(cards: usize) -> Self {
        Self::of(cards, "inbox")
    }

    /// With a driver, as a layout names it.
    pub fn of(cards: usize, driver: &str) -> Self {
        let layout = format!("cards={cards},{driver}");
        let port = |n: usize| Port {
            netdev: format!("ens{}np0", n + 1),
            rdma: format!("mlx5_{n}"),
            pci: format!("0000:{:02x}:00.0", 0x17 + 3 * n),
        };
        Self {
            ports: (0..cards).map(port).collect(),
            kept: RefCell::new(create(&layout)),
            layout,
        }
    }

    pub fn host(&self) -> Host {
        self.kept.borrow().0.clone()
    }
}

fn create(layout: &str) -> (Host, TempDir) {
    let directory = tempfile::tempdir().unwrap();
    (
        Host::create(&directory.path().join("host"), &layout.parse().unwrap()).unwrap(),
        directory,
    )
}

impl Rig for Sim {
    fn ports(&self) -> &[Port] {
        &self.ports
    }

    fn sh(&self, line: &str) -> Output {
        let work = self.kept.borrow().1.path().display().to_string();
        local_sh(
            line,
            &[
                ("WORK", &work),
                ("ROCE_HOST_SIM", &format!("{work}/host")),
                ("ROOT", &format!("{work}/host/root")),
                ("PORTS", ""),
            ],
        )
    }

    fn tool(&self, port: &Port, tool: Tool) {
        tool.on_sim(&self.host(), port);
    }

    fn register(&self, port: &Port, request: Register) -> Register {
        let mut bytes = request.bytes().to_vec();
        self.host()
            .registers(&port.pci)
            .unwrap()
            .access(Method::Get, request.layout().id, &mut bytes)
            .unwrap();
        Register::from_bytes(request.layout(), &bytes).unwrap()
    }

    fn settings(&self) -> String {
        format!("{:?}", self.host().state().unwrap().settings)
    }

    fn reset(&self) {
        self.kept.replace(create(&self.layout));
    }

    fn counts(&self) -> Option<Vec<(u64, u64)>> {
        Some(
            self.host()
                .stats()
                .unwrap()
                .ports
                .values()
                .map(|port| (port.writes, port.link_drops))
                .collect(),
        )
    }
}

impl Emulated for Sim {
    fn inject(&self, fault: Fault) {
        self.host().inject(fault).unwrap();
    }

    fn heal(&self) {
        self.host().clear_faults().unwrap();
    }
}

#[test]
fn one_card() {
    let sim = Sim::new(1);
    everywhere::run(&sim, &everywhere::all());
    everywhere::run(&sim, &mishaps::all());
}

#[test]
fn the_way_back() {
    everywhere::run(&Sim::new(1), &deadline::all());
}

#[test]
fn eight_cards() {
    everywhere::run(&Sim::new(8), &everywhere::all());
}

#[test]
fn a_dry_run_of_an_undo_that_would_leave_something_exits_1() {
    let sim = Sim::new(1);
    sim.ok("roce-host apply --set pause=off && roce-host rollback --dry-run");
    sim.tool(&sim.ports[0], Tool::Pfc(0x08));
    let before = sim.state();
    assert_has(
        &sim.expect(1, "roce-host rollback --dry-run"),
        "global pause cannot be on together with PFC",
    );
    assert_eq!(sim.state(), before);
}

#[test]
fn a_timer_that_systemd_does_not_start_refuses_the_change() {
    let sim = Sim::new(1);
    let before = sim.state();
    sim.ok("mkdir -p $ROOT/run/systemd/system
        printf '#!/bin/sh\necho no bus >&2; exit 1' >$WORK/systemd-run && chmod +x $WORK/systemd-run");
    let refused = sim.expect(2, "PATH=$WORK:$PATH roce-host apply lossless --confirm 1h");
    assert_has(&refused, "starting the rollback timer with systemd-run");
    assert_has(&refused, "no bus");
    assert_eq!(sim.state(), before);
    sim.ok("roce-host apply lossless");
}
