//! The values that a port and a host start with, on every card and driver.

use super::keys::*;
use super::{BufferOwner, DcbxOwner, Scheduling, accl};
use crate::{Key, Typed, Value, Values};

/// Whether a setting is as nobody has touched it. One whose first value varies never is.
pub(crate) fn is_untouched(values: &Values, key: &str) -> bool {
    fn is<T: Typed + PartialEq>(values: &Values, key: Key<T>, first: T) -> Option<&'static str> {
        (key.among(values) == Some(first)).then(|| key.name())
    }
    let value = values.get(key).and_then(Value::int);
    if let Some(dscp) = DSCP_MAP.entry_of(key) {
        return value == dscp.parse::<u32>().ok().map(|dscp| dscp >> 3);
    }
    if accl::GROUP.has(key) {
        let varies = [
            ACCL_ADAPTIVE_RETRANSMISSION.name(),
            ACCL_SLOW_RESTART.name(),
        ];
        return value == Some(0) && !varies.contains(&key);
    }
    if [BUFFER_OWNER.name(), BUFFER_SIZES.name(), BUFFER_MAP.name()].contains(&key) {
        // A glance does not ask for the owner. A port starts with everything in one buffer.
        let layout = BUFFER_MAP.among(values).zip(BUFFER_SIZES.among(values));
        let is_single = layout.is_some_and(|(map, sizes)| {
            map == [map[0]; 8] && sizes.iter().filter(|&&size| size > 0).count() == 1
        });
        return (BUFFER_OWNER.among(values)).map_or(is_single, |it| it == BufferOwner::Firmware);
    }
    [
        is(values, CABLE_LENGTH, 7),
        is(values, DCBX, DcbxOwner::Host),
        is(values, ETS_CLASSES, [1, 0, 2, 3, 4, 5, 6, 7]),
        is(values, ETS_ALGORITHMS, [Scheduling::Vendor; 8]),
        is(values, ETS_WEIGHTS, [0; 8]),
        is(values, RATE_LIMIT_MBPS, [0; 8]),
        is(values, ROCE_VERSION, 2),
        is(values, TRAFFIC_CLASS, None),
        is(values, TRAFFIC_CLASS_RULES, Vec::new()),
        is(values, NCCL_GID_INDEX, None),
        is(values, TCP_ECN, 2),
    ]
    .contains(&Some(key))
}
