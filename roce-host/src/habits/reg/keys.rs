//! The keys that each register's fields stand for.

use mlxreg_sys::reg::ppcc::command;
use mlxreg_sys::reg::{dcbx_param, pbmc, pfcc, pmtu, ppcc, pptb, qetcr, qpdpm, qpts, qtct};
use mlxreg_sys::{Field, Layout};

use super::write::Write;
use crate::settings::ppcc::DCQCN_SLOT;
use crate::settings::{ACCL_FIELDS, FRAMING, Pause, accl_select};
use crate::{BufferOwner, DcbxOwner, Trust, Value, keys};

const CLASSES: &[&str] = &[keys::ETS_CLASSES.name()];
const SHARES: &[&str] = &[keys::ETS_WEIGHTS.name(), keys::RATE_LIMIT_MBPS.name()];
const MAP: &[&str] = &[keys::BUFFER_MAP.name()];
const SIZES: &[&str] = &[keys::BUFFER_SIZES.name()];

type Done = Result<(), String>;
/// The keys whose present values are needed, and the translation.
type Translator = (&'static [&'static str], fn(&mut Write) -> Done);

pub(super) fn translator(layout: &Layout) -> Option<Translator> {
    Some(match layout.name {
        "QPTS" => (&[], trust),
        "QPDPM" => (&[], dscp_map),
        "PFCC" => (&[], flow_control),
        "ROCE_ACCL" => (&[], accelerations),
        "PPCC" => (&[], congestion_control),
        "QTCT" => (CLASSES, traffic_class),
        "QETCR" => (SHARES, scheduling),
        "PPTB" => (MAP, buffer_map),
        "PBMC" => (SIZES, buffer_sizes),
        "PMTU" => (&[], mtu),
        "DCBX_PARAM" => (&[], dcbx),
        _ => return None,
    })
}

fn trust(write: &mut Write) -> Done {
    match write.take(qpts::TRUST_STATE) {
        Some(qpts::TRUST_PCP) => write.set(keys::TRUST, Trust::Pcp),
        Some(qpts::TRUST_DSCP) => write.set(keys::TRUST, Trust::Dscp),
        Some(other) => return Err(format!("trust_state is 1 (PCP) or 2 (DSCP), not {other}")),
        None => {}
    }
    Ok(())
}

fn dscp_map(write: &mut Write) -> Done {
    const APPLY: u32 = 0x8000;
    for dscp in 0..64 {
        let entry = qpdpm::DSCP.at(dscp);
        if let Some(value) = write.take_gated(entry, entry, APPLY)? {
            write.set(keys::DSCP_MAP.at(dscp), value & !APPLY);
        }
    }
    Ok(())
}

fn flow_control(write: &mut Write) -> Done {
    use pfcc::*;
    match write.sent.get(SET_BUF_OWNERSHIP) {
        0 => {}
        1 => return hand_buffers_back(write),
        other => return Err(format!("set_buf_ownership is 0 or 1, not {other}")),
    }
    refuse_bits_outside_masks(write)?;
    let [tx, rx] = PFC.map(|(map, mask)| {
        let mask = write.sent.get(mask);
        let given = write.take(map).filter(|_| mask != 0);
        given.map(|bits| Value::from_mask((write.before.get(map) & !mask | bits) as u8))
    });
    if tx.is_some() || rx.is_some() {
        // Both are named, or else `pfc_rx` would follow `pfc`.
        let present = |map| Value::from_mask(write.before.get(map) as u8);
        let (tx, rx) = (tx.unwrap_or(present(PFCTX)), rx.unwrap_or(present(PFCRX)));
        write.set(keys::PFC, tx);
        write.set(keys::PFC_RX, rx);
    }
    let mut is_pause_given = false;
    for (pause, mask) in [(PPTX, PPTX_MASK_N), (PPRX, PPRX_MASK_N)] {
        let applies = write.sent.get(mask) == 0;
        is_pause_given |= write
            .take_if(pause, applies, format!("{mask}=0"))?
            .is_some();
    }
    if is_pause_given {
        let [rx, tx] = [PPRX, PPTX].map(|field| write.sent.get(field) == 1);
        write.set(keys::PAUSE, Pause::of(rx, tx));
    }
    if let Some(ms) = write.take_gated(DEVICE_STALL_CRITICAL_WATERMARK, CRITICAL_STALL_MASK, 1)? {
        write.set(keys::PFC_STALL_MS, ms);
    }
    Ok(())
}

/// Each direction's bit map, with its mask.
const PFC: [(Field, Field); 2] = [
    (pfcc::PFCTX, pfcc::PRIO_MASK_TX),
    (pfcc::PFCRX, pfcc::PRIO_MASK_RX),
];

/// Published recipes write `pfctx=1` as if it were a switch, or leave the mask at 0.
fn refuse_bits_outside_masks(write: &mut Write) -> Done {
    let mut right = write.sent.clone();
    let mut fault = None;
    for (map, mask_field) in PFC {
        let (Some(bits), mask) = (write.take(map), write.sent.get(mask_field)) else {
            continue;
        };
        let (why, right_mask, right_bits) = match (mask, bits) {
            (0, _) if write.changes(map) => ("change nothing".into(), 0xff, bits),
            (0, _) => continue,
            _ if bits & !mask == 0 => continue,
            (_, 1) => {
                let priorities = Value::from_mask(mask as u8);
                (format!("turn PFC off on priority {priorities}"), mask, mask)
            }
            _ => ("be applied only in part".into(), mask | bits, bits),
        };
        fault.get_or_insert(format!(
            "{map} has a bit for each priority, so {map}={bits:#04x} with {mask_field}={mask:#04x} would {why}"
        ));
        right = right.with(mask_field, right_mask).with(map, right_bits);
    }
    let Some(fault) = fault else { return Ok(()) };
    Err(format!(
        "{fault}; write\n  --set \"{}\"",
        write.line(&right)
    ))
}

fn hand_buffers_back(write: &mut Write) -> Done {
    let mut fields = pfcc::LAYOUT.fields.iter();
    let is_state = |field: &Field| field.access == mlxreg_sys::Access::ReadWrite;
    if let Some(field) = fields.find(|field| is_state(field) && write.changes(**field)) {
        return Err(format!(
            "firmware would ignore {field} beside set_buf_ownership"
        ));
    }
    write.set(keys::BUFFER_OWNER, BufferOwner::Firmware);
    Ok(())
}

fn accelerations(write: &mut Write) -> Done {
    for &(key, field) in ACCL_FIELDS {
        let select = accl_select(field);
        write.take(select);
        let value = if write.before.get(select) == 1 {
            write.take_gated(field, select, 1)?
        } else {
            // Planning explains what the card lacks. It already has a missing option off.
            write.take(field).filter(|&value| value != 0)
        };
        value.into_iter().for_each(|value| write.set(key, value));
    }
    Ok(())
}

fn congestion_control(write: &mut Write) -> Done {
    let [slot, index] =
        [ppcc::ALGO_SLOT, ppcc::ALGO_PARAM_INDEX].map(|f| write.take(f).unwrap_or(0));
    let set_parameter = |write: &mut Write, index, field| -> Done {
        let value = write
            .take(field)
            .ok_or(format!("this command needs {field}"))?;
        write.set(keys::CC_PARAM.at(format_args!("{slot}.{index}")), value);
        Ok(())
    };
    match write.sent.get(ppcc::CMD_TYPE) {
        command::ENABLE => {
            write.set(keys::CC_SLOT.at(slot), true);
            if slot != DCQCN_SLOT
                && let Some(on) = write.take(ppcc::COUNTER_EN)
            {
                write.set(keys::CC_COUNTERS.at(slot), on);
            }
        }
        command::DISABLE => write.set(keys::CC_SLOT.at(slot), false),
        command::SET_PARAMETER => set_parameter(write, index, ppcc::VALUE)?,
        command::SET_PARAMETERS => {
            let count = write.take(ppcc::TEXT_LENGTH).unwrap_or(0) / 4;
            (0..count)
                .zip(ppcc::TEXT.elements())
                .try_for_each(|(index, field)| set_parameter(write, index, field))?;
        }
        other => {
            return Err(format!(
                "--set takes cmd_type 1 (enable), 2 (disable), 8 or 0xb (parameters), not {other:#x}"
            ));
        }
    }
    Ok(())
}

fn traffic_class(write: &mut Write) -> Done {
    let priority = write.take(qtct::SWITCH_PRIO).unwrap_or(0) as usize;
    let class = write.take(qtct::TCLASS);
    write.set_items(
        keys::ETS_CLASSES,
        |_, i| Ok(class.filter(|_| i == priority)),
    )
}

fn scheduling(write: &mut Write) -> Done {
    use qetcr::*;
    write.set_items(keys::ETS_WEIGHTS, |write, i| {
        write.take_gated(BW_ALLOCATION.at(i), B.at(i), 1)
    })?;
    write.set_items(keys::RATE_LIMIT_MBPS, |write, i| {
        let [value, units] = [MAX_BW_VALUE.at(i), MAX_BW_UNITS.at(i)];
        let given = write.take_gated(value, R.at(i), 1)?;
        if given.or(write.take_gated(units, R.at(i), 1)?).is_none() {
            return Ok(None);
        }
        match (write.sent.get(value), write.sent.get(units)) {
            (_, 0) if given.unwrap_or(0) == 0 => Ok(Some(0)),
            (count @ 1.., 3) => Ok(Some(count * 100)),
            (count @ 1.., 4) => Ok(Some(count * 1000)),
            _ => Err(format!(
                "a limit needs {value} above 0 and {units} 3 (100 Mbit/s) or 4 (Gbit/s); {units}=0 ends it"
            )),
        }
    })
}

fn buffer_map(write: &mut Write) -> Done {
    write.set_items(keys::BUFFER_MAP, |write, i| {
        write.take_gated(pptb::BUFFERS[i], pptb::PM, 1 << i)
    })
}

fn buffer_sizes(write: &mut Write) -> Done {
    let cell = write.present(keys::BUFFER_CELL)?;
    write.set_items(keys::BUFFER_SIZES, |write, i| {
        Ok(write.take(pbmc::SIZE.at(i)).map(|cells| cells * cell))
    })
}

fn mtu(write: &mut Write) -> Done {
    if let Some(frame) = write.take(pmtu::ADMIN_MTU) {
        write.set(keys::MTU, frame.saturating_sub(FRAMING));
    }
    Ok(())
}

fn dcbx(write: &mut Write) -> Done {
    use dcbx_param::*;
    match write.take(VERSION_ADMIN) {
        Some(0) => write.set(keys::DCBX, DcbxOwner::Host),
        Some(3) if write.take(WILLING_ADMIN) != Some(0) => {
            write.set(keys::DCBX, DcbxOwner::Firmware)
        }
        Some(_) => {
            return Err("the driver offers only version_admin=0 (host), and 3 (firmware) with willing_admin=1".into());
        }
        None => {}
    }
    Ok(())
}
