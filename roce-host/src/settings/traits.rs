//! What the declarations say of a key, for planning, undoing and saving.

use std::collections::BTreeSet;

use super::{DcbxOwner, Edit, GROUPS, Group, Lifetime, Rivals, Role, dcbx, find, flow, is_public};
use crate::{Reading, Record, Scope, Values};

/// Whether firmware takes this key from the switch, on a port with these values.
pub(crate) fn is_negotiated(values: &Values, key: &str) -> bool {
    rivals(key) == Rivals::LldpadAndFirmware
        && values.get(dcbx::DCBX) == Some(&DcbxOwner::Firmware.into())
}

/// Whether firmware's DCBX agent has to be off for the host to decide this key.
pub(crate) fn needs_firmware_off(key: &str) -> bool {
    key == dcbx::DCBX || rivals(key) == Rivals::LldpadAndFirmware
}

/// Whether a write of these values can account for a change of a key of bookkeeping.
pub(crate) fn comes_with(key: &str, values: &Values) -> bool {
    shares_group(key, values)
        || (key == dcbx::DCBX_VERSION && values.keys().any(|key| needs_firmware_off(key)))
}

/// Takes out of `values` what is no longer the host's to keep once `written` is in force.
pub(crate) fn leave_to_firmware(written: &Values, values: &mut Values) {
    // The switch's PFC turns global pause off.
    values
        .retain(|key, _| !is_negotiated(written, if key == flow::PAUSE { flow::PFC } else { key }));
}

/// Whether a key comes from the system's own configuration at boot.
pub(crate) fn is_kept_by_the_system(key: &str) -> bool {
    find(key).is_some_and(|setting| setting.is_network_config || setting.scope() == Scope::Host)
}

/// Whether what a key belongs to, such as a VLAN, has been deleted.
pub(crate) fn is_gone(record: &Record, key: &str) -> bool {
    is_transient(key) && matches!(record.get(key), Reading::Unsupported(_))
}

pub(crate) fn is_transient(key: &str) -> bool {
    find(key).is_some_and(|setting| setting.is_transient)
}

/// Hints are context for a write, and never a difference.
pub(crate) fn is_compared(key: &str) -> bool {
    find(key).is_none_or(|setting| setting.role != Role::Hint)
}

/// Whether a port's twins are given it too. A twin's driver would use a cable length only to rewrite
/// the port's buffers.
pub(crate) fn is_for_twins(key: &str) -> bool {
    key != flow::CABLE_LENGTH && find(key).is_some_and(|setting| setting.is_settable())
}

/// Whether a key only says what a port is for, or should be like.
pub(crate) fn is_declared(key: &str) -> bool {
    find(key).is_some_and(|setting| setting.role == Role::Declared)
}

/// Whether a key only serves to put others back exactly.
pub(crate) fn is_bookkeeping(key: &str) -> bool {
    !is_public(key) && !is_transient(key)
}

pub(crate) fn outlasts_reboot(key: &str) -> bool {
    find(key).is_some_and(|setting| setting.lifetime == Lifetime::InFile)
}

/// The recorded values that were the host's to choose.
pub(crate) fn restorable(mut values: Values) -> Values {
    GROUPS
        .iter()
        .for_each(|group| (group.restorable)(&mut values));
    values
}

pub(crate) fn drop_overruled(values: &mut Values) {
    GROUPS.iter().for_each(|group| (group.overrule)(values));
}

/// Whether a key's value can decide if another's is possible.
pub(crate) fn is_tied(key: &str) -> bool {
    let mut tied = GROUPS.iter().filter(|group| !group.disturbs.is_empty());
    tied.any(|group| group.has(key) || group.inputs.contains(&key))
}

/// Whether a key, or its family, is one of these.
pub(crate) fn is_among(key: &str, keys: &BTreeSet<String>) -> bool {
    let has_family = || find(key).is_some_and(|setting| keys.contains(setting.key));
    !keys.is_empty() && (keys.contains(key) || has_family())
}

pub(crate) fn shares_group(key: &str, values: &Values) -> bool {
    super::group_of(key).is_some_and(|group| values.keys().any(|other| group.has(other)))
}

/// Whether earlier releases kept a key for a whole card, as their snapshots and saved profiles show.
pub(crate) fn is_card_key(key: &str) -> bool {
    super::congestion::GROUP.has(key)
}

/// Whether a write through one port may reach the card's others.
pub(crate) fn may_be_shared(key: &str) -> bool {
    super::group_of(key).is_some_and(|group| group.may_be_shared)
}

/// The values that firmware does not decide.
pub(crate) fn hosts_own(values: Values) -> Values {
    let mut own = restorable(values.clone());
    own.retain(|key, _| !is_negotiated(&values, key));
    own
}

/// The values that are worth bringing back after a reboot.
pub(crate) fn savable(values: Values) -> Values {
    let mut own = hosts_own(values);
    // Asking for the host would turn off an agent that was on.
    let is_waiting = dcbx::keys::DCBX_VERSION
        .among(&own)
        .is_some_and(|version| version != 0);
    if is_waiting && dcbx::keys::DCBX.among(&own) == Some(DcbxOwner::Host) {
        own.remove(dcbx::DCBX);
    }
    own.retain(|key, _| is_public(key));
    own
}

/// Those of a device's values that a write of `written` can change in passing.
pub(crate) fn disturbed(values: &Values, written: &Values) -> Values {
    let mut new = values.clone();
    new.extend(written.clone());
    let edit = Edit {
        old: values,
        new: &new,
        wanted: written,
    };
    let is_written = |group: &&&Group| written.keys().any(|key| group.has(key));
    let groups: Vec<_> = GROUPS.iter().filter(is_written).collect();
    let mut disturbed = values.clone();
    disturbed.retain(|key, _| {
        let family = find(key).map_or(key.as_str(), |setting| setting.key);
        (groups.iter())
            .any(|group| group.disturbs.contains(&family) && (group.can_disturb)(&edit, key))
    });
    disturbed
}

pub(crate) fn rivals(key: &str) -> Rivals {
    find(key).map_or(Rivals::None, |setting| setting.rivals)
}

pub(crate) fn drops_link(key: &str) -> bool {
    find(key).is_some_and(|setting| setting.drops_link)
}
