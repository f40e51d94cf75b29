//! The kernel's side of `SIOCETHTOOL`, with the structures of `linux/ethtool.h`.

use libc::{EFAULT, EINVAL, EOPNOTSUPP, EPERM};
use mlxreg_sys::reg::ppcnt;

use crate::driver::Driver;
use crate::firmware::Counters;
use crate::netlink::u32_at;
use crate::world::{Dev, World};
use crate::{Kernel, ensure};

const GPAUSEPARAM: u32 = 0x12;
const SPAUSEPARAM: u32 = 0x13;
const GSTRINGS: u32 = 0x1b;
const GSTATS: u32 = 0x1d;
const GPERMADDR: u32 = 0x20;
const GSSET_INFO: u32 = 0x37;
const GTUNABLE: u32 = 0x48;
const STUNABLE: u32 = 0x49;

const STATS_SET: u32 = 1;
const NAME_BYTES: usize = 32;
/// Its id, the type of a u16, and its length.
const PFC_PREVENTION_TIMEOUT: [u32; 3] = [3, 2, 2];
const ETOOSMALL: i32 = 525;

fn word(buffer: &[u8], index: usize) -> Kernel<u32> {
    u32_at(buffer, 4 * index).ok_or(EFAULT)
}

fn put(buffer: &mut [u8], offset: usize, bytes: &[u8]) -> Kernel {
    buffer
        .get_mut(offset..offset + bytes.len())
        .ok_or(EFAULT)?
        .copy_from_slice(bytes);
    Ok(())
}

pub fn call(world: &mut World, netdev: &str, buffer: &mut [u8]) -> Kernel {
    let dev = world.netdev_named(netdev)?;
    let command = word(buffer, 0)?;
    ensure(
        !matches!(command, SPAUSEPARAM | STUNABLE) || world.is_net_admin(),
        EPERM,
    )?;
    match command {
        GPERMADDR => {
            ensure(word(buffer, 1)? >= 6, ETOOSMALL)?;
            put(buffer, 4, &6u32.to_ne_bytes())?;
            put(buffer, 8, &world.netdev(dev).mac.to_be_bytes()[2..])
        }
        GPAUSEPARAM => {
            let at = world.ethernet_port(dev).ok_or(EOPNOTSUPP)?;
            // A failed query is only logged, and so reads as off.
            let [rx, tx] = Driver::new(world, at).pause().unwrap_or_default();
            put(
                buffer,
                4,
                [0, rx.into(), tx.into()]
                    .map(u32::to_ne_bytes)
                    .as_flattened(),
            )
        }
        SPAUSEPARAM => {
            let at = world.port_manager(dev)?;
            ensure(word(buffer, 1)? == 0, EINVAL)?;
            Driver::new(world, at).set_pause(word(buffer, 2)? != 0, word(buffer, 3)? != 0)
        }
        GTUNABLE | STUNABLE => {
            let at = world.ethernet_port(dev).ok_or(EOPNOTSUPP)?;
            let tunable = [word(buffer, 1)?, word(buffer, 2)?, word(buffer, 3)?];
            ensure(tunable == PFC_PREVENTION_TIMEOUT, EINVAL)?;
            let value = buffer
                .get_mut(16..)
                .and_then(<[u8]>::first_chunk_mut)
                .ok_or(EFAULT)?;
            let mut driver = Driver::new(world, at);
            if command == STUNABLE {
                return driver.set_stall_timeout(u16::from_ne_bytes(*value));
            }
            *value = driver.stall_timeout()?.to_ne_bytes();
            Ok(())
        }
        GSSET_INFO => {
            let asked = buffer
                .get(8..)
                .and_then(<[u8]>::first_chunk)
                .ok_or(EFAULT)?;
            let offered = u64::from_ne_bytes(*asked) & 1 << STATS_SET;
            put(buffer, 8, &offered.to_ne_bytes())?;
            if offered == 0 {
                return Ok(());
            }
            put(
                buffer,
                16,
                &(statistics(world, dev).len() as u32).to_ne_bytes(),
            )
        }
        GSTRINGS => {
            ensure(word(buffer, 1)? == STATS_SET, EOPNOTSUPP)?;
            let padded = |(name, _): (String, _)| format!("{name:\0<NAME_BYTES$}").into_bytes();
            put_list(
                buffer,
                2,
                statistics(world, dev).into_iter().map(padded).collect(),
            )
        }
        GSTATS => {
            let values = statistics(world, dev).into_iter();
            put_list(
                buffer,
                1,
                values
                    .map(|(_, value)| value.to_ne_bytes().to_vec())
                    .collect(),
            )
        }
        _ => Err(EOPNOTSUPP),
    }
}

/// Writes a count and the items after it. A caller that expected another count gets none.
fn put_list(buffer: &mut [u8], count_word: usize, mut items: Vec<Vec<u8>>) -> Kernel {
    if ![0, items.len() as u32].contains(&word(buffer, count_word)?) {
        items.clear();
    }
    put(buffer, 4 * count_word, &(items.len() as u32).to_ne_bytes())?;
    put(buffer, 4 * count_word + 4, &items.concat())
}

/// The counters of `ethtool -S`. Those of pause exist only while it is on.
fn statistics(world: &mut World, dev: Dev) -> Vec<(String, u64)> {
    let mut list = Vec::new();
    let mut add = |name: &str, value| list.push((name.to_owned(), value));
    // The kernel's own counts, which RoCE bypasses.
    for name in ["rx_packets", "rx_bytes", "tx_packets", "tx_bytes"] {
        add(name, 0);
    }
    let Some(at) = world.ethernet_port(dev) else {
        return list;
    };
    let mut driver = Driver::new(world, at);
    let pfc = driver.pfc().unwrap_or(0);
    let pause = driver.pause().is_ok_and(|pause| pause.contains(&true));
    let counters = match driver.read(&ppcnt::LAYOUT) {
        Ok(_) => world.card(at).ports[at.function].counters_now(),
        Err(_) => Counters::default(),
    };

    let [rdma_rx, rdma_tx] = counters.rdma_bytes();
    add("rx_vport_rdma_unicast_bytes", rdma_rx);
    add("tx_vport_rdma_unicast_bytes", rdma_tx);
    add("tx_packets_phy", counters.total(|c| c.tx_packets));
    add("rx_packets_phy", counters.total(|c| c.rx_packets));
    add("tx_bytes_phy", counters.total(|c| c.tx_bytes));
    add("rx_bytes_phy", counters.total(|c| c.rx_bytes));
    add("rx_pause_ctrl_phy", counters.total(|c| c.rx_pause));
    add("tx_pause_ctrl_phy", counters.total(|c| c.tx_pause));
    add("rx_discards_phy", counters.total(|c| c.rx_discards));
    add("rx_pcs_symbol_err_phy", counters.phy.symbol_errors);
    add("rx_corrected_bits_phy", counters.phy.corrected_bits);
    add("link_down_events_phy", counters.link_down_events.into());
    add("rx_out_of_buffer", counters.queue.out_of_buffer.into());
    add(
        "tx_pause_storm_warning_events",
        counters.priorities[0].storm_warnings,
    );
    add(
        "tx_pause_storm_error_events",
        counters.priorities[0].storm_errors,
    );
    for (i, priority) in counters.priorities.iter().enumerate() {
        for (name, value) in priority.named() {
            let Some((side @ ("rx" | "tx"), what)) = name.split_once('_') else {
                continue;
            };
            let of_pause = what.starts_with("pause");
            if !of_pause || pfc >> i & 1 == 1 {
                add(&format!("{side}_prio{i}_{what}"), value);
            }
            if of_pause && pause && i == 0 {
                add(&format!("{side}_global_{what}"), value);
            }
        }
        add(
            &format!("rx_prio{i}_buf_discard"),
            counters.buffer_discards[i],
        );
        add(
            &format!("rx_prio{i}_cong_discard"),
            counters.congestion_discards[i],
        );
        add(&format!("rx_prio{i}_marked"), counters.marked[i]);
    }
    list
}
