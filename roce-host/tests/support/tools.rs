//! What other tools do to a port. On the simulator each is encoded here, apart from the product's
//! own encoders; on Linux each is a command line.

use mlxreg_sys::reg::{pfcc, ppcc, qpdpm, qpts, roce_accl};
use mlxreg_sys::{Method, Register};

#[derive(Clone, Debug)]
pub struct Port {
    pub netdev: String,
    pub rdma: String,
    pub pci: String,
}

#[derive(Clone, Debug)]
pub enum Tool {
    Pfc(u8),
    Pause(bool, bool),
    AddDscp(u8, u8),
    DeleteDscp(u8, u8),
    Mtu(u32),
    CmTos(u8),
    /// Behind the driver's back, as all that follow.
    RawTrust(u32),
    RawDscp(u8, u8),
    RawPfcRx(u8),
    /// An index into ROCE_ACCL's options, and its value.
    RawAccl(usize, bool),
    RawSlot(u32, bool),
}

impl Tool {
    fn register(&self) -> Option<Register> {
        Some(match *self {
            Self::RawTrust(state) => Register::new(&qpts::LAYOUT).with(qpts::TRUST_STATE, state),
            Self::RawDscp(dscp, priority) => Register::new(&qpdpm::LAYOUT)
                .with(qpdpm::E.at(dscp.into()), 1)
                .with(qpdpm::PRIO.at(dscp.into()), priority.into()),
            Self::RawPfcRx(mask) => pfcc::unchanged()
                .with(pfcc::PRIO_MASK_RX, 0xff)
                .with(pfcc::PFCRX, mask.into()),
            Self::RawAccl(option, on) => {
                let (value, select) = roce_accl::OPTIONS[option];
                Register::new(&roce_accl::LAYOUT)
                    .with(select, 1)
                    .with(value, on.into())
            }
            Self::RawSlot(slot, on) => Register::new(&ppcc::LAYOUT)
                .with(ppcc::CMD_TYPE, if on { 1 } else { 2 })
                .with(ppcc::ALGO_SLOT, slot),
            _ => return None,
        })
    }

    /// As with the real tools, the driver or firmware may refuse.
    pub fn on_sim(&self, sim: &roce_sim::Host, port: &Port) {
        let dcb = |command: u8, kind: u16, object: &[u8]| {
            let name = attribute(1, format!("{}\0", port.netdev).as_bytes());
            sim.netlink(&message(
                79,
                &[
                    &[0, command, 0, 0][..],
                    &name,
                    &attribute(13, &attribute(kind, object)),
                ]
                .concat(),
            ))
            .unwrap();
        };
        let app = |dscp: u8, priority: u8| {
            attribute(
                1,
                &[&[5, priority][..], &u16::from(dscp).to_ne_bytes()].concat(),
            )
        };
        match *self {
            Self::Pfc(mask) => dcb(20, 2, &[&[8, mask][..], &[0; 134]].concat()),
            Self::AddDscp(dscp, priority) => dcb(20, 3, &app(dscp, priority)),
            Self::DeleteDscp(dscp, priority) => dcb(27, 3, &app(dscp, priority)),
            Self::Pause(rx, tx) => drop(
                sim.ethtool(
                    &port.netdev,
                    [0x13, 0, rx.into(), tx.into()]
                        .map(u32::to_ne_bytes)
                        .as_flattened_mut(),
                ),
            ),
            Self::Mtu(mtu) => {
                let index = sim
                    .read(format!("/sys/class/net/{}/ifindex", port.netdev).as_ref())
                    .unwrap();
                let index: u32 = String::from_utf8(index).unwrap().trim().parse().unwrap();
                let link = [0, index, 0, 0].map(u32::to_ne_bytes).concat();
                sim.netlink(&message(
                    19,
                    &[link, attribute(4, &mtu.to_ne_bytes())].concat(),
                ))
                .unwrap();
            }
            Self::CmTos(tos) => {
                let folder = format!("/sys/kernel/config/rdma_cm/{}", port.rdma);
                sim.make_dir(folder.as_ref()).unwrap();
                sim.write(
                    format!("{folder}/ports/1/default_roce_tos").as_ref(),
                    tos.to_string().as_bytes(),
                )
                .unwrap();
                sim.remove_dir(folder.as_ref()).unwrap();
            }
            _ => {
                let request = self.register().unwrap();
                let _ = sim.registers(&port.pci).unwrap().access(
                    Method::Set,
                    request.layout().id,
                    &mut request.bytes().to_vec(),
                );
            }
        }
    }

    pub fn command(&self, Port { netdev, rdma, pci }: &Port) -> String {
        let word = |on: bool| if on { "on" } else { "off" };
        match *self {
            Self::Pfc(mask) => {
                let flags: String = (0..8)
                    .map(|bit| format!(" {bit}:{}", word(mask >> bit & 1 == 1)))
                    .collect();
                format!("dcb pfc set dev {netdev} prio-pfc{flags}")
            }
            // ethtool exits 78 when there is nothing to change.
            Self::Pause(rx, tx) => format!(
                "ethtool -A {netdev} rx {} tx {} || [ $? = 78 ]",
                word(rx),
                word(tx)
            ),
            Self::AddDscp(dscp, priority) => {
                format!("dcb app add dev {netdev} dscp-prio {dscp}:{priority}")
            }
            Self::DeleteDscp(dscp, priority) => {
                format!("dcb app del dev {netdev} dscp-prio {dscp}:{priority}")
            }
            Self::Mtu(mtu) => format!("ip link set {netdev} mtu {mtu}"),
            Self::CmTos(tos) => {
                format!(
                    "cd /sys/kernel/config/rdma_cm && mkdir {rdma} && echo {tos} >{rdma}/ports/1/default_roce_tos && rmdir {rdma}"
                )
            }
            _ => format!("{} --yes", mstreg(pci, "--set", &self.register().unwrap())),
        }
    }
}

/// A raw `mstreg` line. `option` takes the request's dwords.
pub fn mstreg(pci: &str, option: &str, request: &Register) -> String {
    let dwords = request.bytes().as_chunks().0.iter().enumerate();
    let fields: Vec<_> = dwords
        .map(|(i, dword)| format!("{:#x}.0:32={:#x}", 4 * i, u32::from_be_bytes(*dword)))
        .collect();
    format!(
        "mstreg -d {pci} --reg_id {:#x} --reg_len {} {option} {}",
        request.layout().id,
        request.bytes().len(),
        fields.join(",")
    )
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [
        &(4 + value.len() as u16).to_ne_bytes()[..],
        &kind.to_ne_bytes(),
        value,
    ]
    .concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn message(kind: u16, payload: &[u8]) -> Vec<u8> {
    [
        &(16 + payload.len() as u32).to_ne_bytes()[..],
        &kind.to_ne_bytes(),
        &5u16.to_ne_bytes(),
        &[0; 8],
        payload,
    ]
    .concat()
}
