//! A layout and a sequence from a seed. Values come from short lists, so that steps collide.

use std::collections::BTreeMap;

use mlxreg_sys::reg::{pbmc, pfcc, pmtu, qetcr, qpdpm, qpts, roce_accl};
use roce_host::BAKED;
use roce_sim::{Fault, Model, Quirk};

use crate::cards::VARIABLES;
use crate::keys::is_the_hosts;
use crate::steps::{Command, Hardware, How, Id, Mishap, Step, Trouble, Window};
use crate::tools::Tool;
use crate::words::{Word, Words};

pub const LENGTH: usize = 25;

const LAYOUTS: &[&str] = &[
    "cards=2",
    "cards=1",
    "cards=1,bond",
    "cards=1,lockdown",
    "cards=1,dual-port",
    "soft-bond",
    "cards=1,firmware-dcbx",
    "cards=3,management-bond",
    "cards=1,vfs=1",
    "cards=1,lldpad",
    "cards=1,stale-driver",
    "cards=1",
    "cards=1,bond,lockdown",
];

/// Each key with its values, between bars. The keys that disturb each other stand more than once.
const SETTINGS: &[&str] = &[
    "pfc=3|4|3,4|none",
    "pfc=3|4|none",
    "pfc=3|5",
    "pfc_rx=3|4",
    "pause=off|both|rx",
    "trust=pcp|dscp",
    "trust=pcp|dscp",
    "dscp_map.26=3|5",
    "dscp_map.10=1|4",
    "cable_length=7|30",
    "pfc_stall_ms=100|8000",
    "mtu=1500|4200|9000",
    "ets.classes=0,0,0,3,0,0,6,0|1,0,2,3,4,5,6,7",
    "rate_limit_mbps=0,0,0,0,0,0,100,0|0,0,0,0,0,0,0,0",
    "buffer.owner=firmware|software",
    "buffer.sizes=57600,195840,0,0,0,0,0,0|262656,262656,0,0,0,0,0,0",
    "buffer.map=0,0,0,1,0,0,0,0|0,0,0,0,0,0,0,0",
    "dcbx=host|firmware",
    "cnp.dscp=40|48",
    "accl.tx_window=on|off",
    "cc.slot.15=on|off",
    "tos=0|104|162",
    "roce_version=1|2",
    "nccl.tos=96|unset",
    "nccl.gid_index=3|unset",
    "tcp_ecn=1|2",
];

const PRESETS: &[&str] = &["lossless", "lossless", "lossy", "spectrum-x"];
const FILES: &[&str] = &["site.toml", "site.toml", "more.toml"];
/// How the names of each card's ports start.
const CARDS: &[&str] = &["ens1", "ens2", "ens2", "ens3"];

/// SplitMix64, so that a seed means the same whatever a library does.
struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) % limit as u64) as usize
    }

    fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}

struct Generator {
    dice: Dice,
    layout: &'static str,
    /// The few settings that this sequence is mostly about.
    theme: Vec<&'static str>,
}

/// Each shape of host meets each card, both drivers and each quirk, with links that take time.
fn layout(seed: usize, dice: &mut Dice) -> &'static str {
    let shape = LAYOUTS[seed % LAYOUTS.len()];
    let (driver, model) = (dice.pick(&["inbox", "ofed"]), dice.pick(&Model::ALL));
    let mut layout = format!("{driver},{shape},model={model:?},link-ms=3").to_lowercase();
    for _ in 0..dice.below(3) {
        layout += &format!(",quirk={}", dice.pick(Quirk::ALL).word());
    }
    layout.leak()
}

pub fn sequence(seed: usize) -> (&'static str, Vec<Step>) {
    let mut dice = Dice(seed as u64);
    let layout = layout(seed, &mut dice);
    let mut theme: Vec<_> = (0..4).map(|_| dice.pick(SETTINGS)).collect();
    theme.extend(layout.contains("bond").then_some(SETTINGS[0]));
    theme.extend(
        layout
            .contains("firmware-dcbx")
            .then_some("dcbx=host|host|firmware"),
    );
    theme.extend(layout.contains("lldpad").then_some("lldpad=off"));
    let mut generator = Generator {
        dice,
        layout,
        theme,
    };
    // Something to roll back.
    let mut steps = Vec::from_iter(
        (0..2).map(|_| Step::Run(Command::Apply(generator.words(), How::default()), None)),
    );
    while steps.len() < LENGTH - 2 {
        let sequel = steps.last().and_then(|last| generator.sequel(last));
        steps.push(sequel.unwrap_or_else(|| generator.step()));
    }
    steps.extend([Step::Reboot, Step::Run(Command::Reapply, None)]);
    (layout, steps)
}

impl Generator {
    /// What usually follows. Without it, most commands would find the host busy.
    fn sequel(&mut self, last: &Step) -> Option<Step> {
        let command = match last {
            _ if self.dice.percent(30) => return None,
            Step::Reboot | Step::Reload | Step::Bake(_) | Step::Fit(_) => Command::Reapply,
            Step::Run(
                Command::Apply(_, how) | Command::Restore(how) | Command::RestoreOriginal(how),
                _,
            ) => {
                let confirm = Command::Confirm(self.id());
                let other = match how.confirm? {
                    Window::Short => Command::Settle,
                    Window::Long => confirm.clone(),
                };
                let rollback = Command::Rollback(self.id());
                self.dice.pick(&[confirm, rollback, other])
            }
            _ => return None,
        };
        Some(self.run(command))
    }

    fn step(&mut self) -> Step {
        let command = match self.dice.below(120) {
            0..40 => Command::Apply(self.words(), self.how()),
            40..45 => Command::Restore(self.how()),
            45..63 => Command::Rollback(self.id()),
            63..65 => Command::Confirm(self.id()),
            65..67 => Command::Reapply,
            67..69 => Command::Settle,
            69..72 => return Step::Snapshot,
            72..83 => return Step::Tool(self.dice.below(6), self.tool()),
            83..87 => {
                let variable = self.dice.pick(VARIABLES).variable;
                return Step::Edit(variable, self.dice.pick(&[None, Some(3), Some(160)]));
            }
            87..89 => return Step::Unplug(self.dice.below(6)),
            89..91 => return Step::Plug,
            91..95 => return Step::Reload,
            95..100 => return Step::Reboot,
            100..103 => Command::RestoreOriginal(self.how()),
            103..110 => self.forget(),
            110..116 => {
                let words = self.dice.percent(65).then(|| Words(self.file(BAKED)));
                return Step::Bake(words);
            }
            _ => {
                let port = self.dice.below(6);
                let all = [
                    Hardware::Replace(port),
                    Hardware::AddCard,
                    Hardware::AddVf(port),
                ];
                return Step::Fit(self.dice.pick(&all));
            }
        };
        self.run(command)
    }

    fn run(&mut self, command: Command) -> Step {
        let registers = [
            &pfcc::LAYOUT,
            &pfcc::LAYOUT,
            &qpts::LAYOUT,
            &qpdpm::LAYOUT,
            &pbmc::LAYOUT,
            &pmtu::LAYOUT,
            &qetcr::LAYOUT,
            &roce_accl::LAYOUT,
        ];
        let register = self.dice.pick(&registers).id;
        let nth = 1 + self.dice.below(4) as u32;
        let latest = self.dice.pick(&[4, 10, 20]);
        let at = self.dice.below(latest);
        let (at, mishap) = match self.dice.below(100) {
            0..11 => (at, Mishap::Kill),
            11..15 => (at, Mishap::Disk),
            15..21 => (at / 2, Mishap::Firmware(Fault::RefuseWrites(register))),
            21..24 => (at / 2, Mishap::Firmware(Fault::IgnoreWrites(register))),
            24..27 => (at / 2, Mishap::Firmware(Fault::RefuseNthWrite(nth))),
            27..30 => (at / 2, Mishap::Firmware(Fault::IgnoreNthWrite(nth))),
            // Each wait for such a link takes real time.
            30..36 if self.layout.contains("bond") => (0, Mishap::Firmware(Fault::LinkStaysDown)),
            _ => return Step::Run(command, None),
        };
        // "Without registers, only the driver can be asked", so what it hides from us is no fault.
        let is_seen = match mishap {
            Mishap::Firmware(Fault::RefuseWrites(id)) => {
                ![qpts::LAYOUT.id, qpdpm::LAYOUT.id].contains(&id)
            }
            Mishap::Firmware(fault) => fault == Fault::LinkStaysDown,
            _ => true,
        };
        let is_fair = is_seen || !self.layout.contains("lockdown");
        Step::Run(command, is_fair.then_some(Trouble { at, mishap }))
    }

    fn setting(&mut self) -> (&'static str, &'static str) {
        let from = if self.dice.percent(75) {
            &self.theme
        } else {
            SETTINGS
        };
        let (key, values) = self.dice.pick(from).split_once('=').unwrap();
        (key, self.dice.pick(&Vec::from_iter(values.split('|'))))
    }

    /// At most so many, each for another key.
    fn settings(&mut self, most: usize) -> Vec<String> {
        let settings = BTreeMap::from_iter((0..most).map(|_| self.setting()));
        (settings.iter().map(|(key, value)| format!("{key}={value}"))).collect()
    }

    fn preset(&mut self, chance: usize) -> Option<Word> {
        (self.dice.percent(chance)).then(|| Word::Preset(self.dice.pick(PRESETS)))
    }

    fn file(&mut self, name: &'static str) -> Vec<Word> {
        let mut words = vec![Word::File(name)];
        words.extend(self.preset(40));
        let lines = self.dice.below(3);
        words.extend(self.settings(lines).into_iter().map(Word::Line));
        words.extend(self.dice.percent(20).then_some(Word::Vfs));
        let card = self.dice.pick(CARDS);
        words.extend(self.dice.percent(20).then_some(Word::Exclude(card)));
        let card = self.dice.pick(CARDS);
        for _ in 0..self.dice.below(3) {
            let choices = [self.setting(), ("role", "storage"), ("tos", "162")];
            let (key, value) = self.dice.pick(&choices);
            let section = Word::Section(card, format!("{key}={value}"));
            words.extend((!is_the_hosts(key)).then_some(section));
        }
        words
    }

    fn words(&mut self) -> Words {
        let (mut words, most) = if self.dice.percent(35) {
            let name = self.dice.pick(FILES);
            (self.file(name), usize::from(self.dice.percent(20)))
        } else {
            let preset = Vec::from_iter(self.preset(25));
            let most = 1 + self.dice.below(3) - preset.len();
            (preset, most)
        };
        words.extend(self.settings(most).into_iter().map(Word::Set));
        Words(words)
    }

    fn forget(&mut self) -> Command {
        let names = [self.dice.pick(FILES), self.dice.pick(PRESETS), "set"];
        let words = [self.dice.pick(&names), self.setting().0];
        let word = self.dice.percent(92).then(|| self.dice.pick(&words));
        Command::Forget(word, self.how().port)
    }

    fn how(&mut self) -> How {
        let window = self.dice.pick(&[Window::Short, Window::Long]);
        let named = if self.layout.contains("management") {
            70
        } else {
            25
        };
        How {
            port: self.dice.percent(named).then(|| self.dice.below(6)),
            once: self.dice.percent(20),
            confirm: self.dice.percent(20).then_some(window),
            fails_check: self.dice.percent(8),
        }
    }

    fn id(&mut self) -> Id {
        let number = Id::Number(1 + self.dice.below(6) as u64);
        self.dice
            .pick(&[Id::Unnamed, Id::Unnamed, Id::Due, Id::Due, number])
    }

    fn tool(&mut self) -> Tool {
        let dice = &mut self.dice;
        let (dscp, priority) = (dice.pick(&[10, 26, 48]), dice.pick(&[2, 3, 5]));
        let on = dice.percent(50);
        let tools = [
            Tool::Pfc(dice.pick(&[0, 8, 32])),
            Tool::Pfc(8),
            Tool::Pause(on, on),
            Tool::AddDscp(dscp, priority),
            Tool::Mtu(dice.pick(&[1500, 2000, 9000])),
            Tool::CmTos(dice.pick(&[0, 32, 106])),
            Tool::DeleteDscp(dscp, dscp >> 3),
            Tool::RawTrust(1 + u32::from(on)),
            Tool::RawDscp(dscp, priority),
            Tool::RawPfcRx(dice.pick(&[0, 8])),
            Tool::RawAccl(dice.below(3), on),
            Tool::RawSlot(15, on),
        ];
        // Under lockdown no tool has registers, and none is let erase a DSCP, so that only we could.
        let usable = if self.layout.contains("lockdown") {
            6
        } else {
            tools.len()
        };
        dice.pick(&tools[..usable])
    }
}
