//! A key's type has to hold every value that its setting can have.

use std::collections::BTreeMap;

use roce_host::{Family, Key, Kind, Selection, Typed, Value, keys, settings};

use crate::host;

/// Whether a value comes back unchanged from a key's type.
type Holds = fn(&Value) -> bool;

fn holds<T: Typed>(value: &Value) -> bool {
    T::from_value(value).map(Into::into).as_ref() == Some(value)
}

trait Declared {
    fn test(self) -> (&'static str, Holds);
}

impl<T: Typed> Declared for Key<T> {
    fn test(self) -> (&'static str, Holds) {
        (self.name(), holds::<T>)
    }
}

impl<T: Typed> Declared for Family<T> {
    fn test(self) -> (&'static str, Holds) {
        (self.name(), holds::<T>)
    }
}

macro_rules! types {
    ($($key:ident)*) => {
        fn types() -> BTreeMap<&'static str, Holds> {
            BTreeMap::from([$(keys::$key.test()),*])
        }
    };
}

types! {
    ACCL_ACK_DSCP ACCL_ACK_DSCP_FORCE ACCL_ADAPTIVE_RETRANSMISSION ACCL_ADAPTIVE_ROUTING
    ACCL_CC_BURST_SIZE ACCL_CC_PER_PLANE ACCL_CC_PROBE_MP_MODE ACCL_DC_HALF_HANDSHAKE
    ACCL_IFA2_TURN_AROUND ACCL_NO_MIN_ACK_TIMEOUT ACCL_SELECTIVE_REPEAT ACCL_SLOW_RESTART
    ACCL_SLOW_RESTART_IDLE ACCL_TX_WINDOW BUFFER_CELL BUFFER_MAP BUFFER_MAX_MTU BUFFER_OWNER
    BUFFER_LOSSLESS_POOL BUFFER_LOSSY_POOL BUFFER_QUOTAS BUFFER_TOP_SPEED BUFFER_TWIN_MTU
    BUFFER_SIZES BUFFER_SPEED BUFFER_THRESHOLDS BUFFER_TOTAL CABLE_LENGTH CC_ALGORITHM
    CC_COUNTERS CC_COUNTER_GROUP CC_ID CC_LEVELS CC_PARAM CC_SLOT CC_TRACE
    CNP_COPY_PRIORITY CNP_DSCP CNP_MIN_INTERVAL_US
    CNP_PRIORITY DCBX DCBX_UNNOTICED DCBX_VERSION DCBX_WILLING DCQCN_AI_RATE_MBPS DCQCN_ALPHA_G
    DCQCN_ALPHA_PERIOD_US DCQCN_BYTE_RESET DCQCN_CLAMP_AFTER_TIMER DCQCN_CLAMP_TARGET_RATE
    DCQCN_FIRST_CNP_RATE_MBPS DCQCN_GD DCQCN_HAI_RATE_MBPS DCQCN_INITIAL_ALPHA
    DCQCN_MAX_RATE_MBPS DCQCN_MIN_DECREASE_PERCENT DCQCN_MIN_RATE_MBPS DCQCN_REDUCE_PERIOD_US
    DCQCN_THRESHOLD DCQCN_TIME_RESET_US DRIVER_DSCP_TABLE DSCP DSCP_MAP ECN_NP ECN_RP
    EXPECT_FIRMWARE EXPECT_PORTS EXPECT_SPEED WAIVE
    ETS_ALGORITHMS ETS_CLASSES ETS_WEIGHTS LLDPAD MTU MTU_ABOVE NCCL_GID_INDEX NCCL_LINES
    NCCL_TOS PAUSE PORT_MTU PFC PFC_RX PFC_STALL_MS PFC_STALL_WARNING_MS PRIORITY RATE_LIMIT_MBPS
    ROCE_VERSION ROLE RTT_RESPONSE_DSCP RTT_RESPONSE_FIXED TCP_ECN TOS TRAFFIC_CLASS
    TRAFFIC_CLASS_RULES TRUST UCX_LINES UCX_TOS VF_MTU
}

/// The extremes of what a kind accepts.
fn extremes(kind: Kind) -> Vec<Value> {
    match kind {
        Kind::Bool => vec![false.into(), true.into()],
        Kind::Int(min, max) => vec![min.into(), max.into()],
        Kind::Optional(max) => vec![0u32.into(), max.into(), Value::Unset],
        Kind::Choice(words) => words.iter().map(|&word| word.into()).collect(),
        Kind::Priorities => vec![Value::from_mask(0), Value::from_mask(0xff)],
        Kind::Eight(&kind) => (extremes(kind).into_iter())
            .map(|item| vec![item; 8].into())
            .collect(),
        Kind::Speed => vec![1u32.into(), 1600u32.into()],
        Kind::Line => vec!["a line".into()],
        Kind::Lines => vec![Value::List(Vec::new()), ["one", "two"].into()],
        other => panic!("add the extremes of {other:?}"),
    }
}

#[test]
fn a_type_holds_what_its_kind_accepts() {
    let types = types();
    for setting in settings::all() {
        let key = setting.key;
        let holds = types
            .get(key)
            .unwrap_or_else(|| panic!("add {key} to the list above"));
        for value in extremes(setting.kind) {
            assert!(
                holds(&setting.kind.accept(&value).unwrap()),
                "{key} = {value}"
            );
        }
    }
}

#[test]
fn a_type_holds_what_a_snapshot_gives() {
    let mut unseen = types();
    let types = types();
    for layout in [
        "inbox",
        "ofed,model=cx8,vfs=1",
        "management-bond,cards=3,firmware-dcbx",
    ] {
        let (host, _directory) = host(layout);
        let snapshot = host
            .export(&Selection {
                vfs: true,
                ..Selection::all()
            })
            .unwrap();
        for (key, value) in snapshot.devices.iter().flat_map(|record| &record.settings) {
            let family = settings::find(key).unwrap().key;
            assert!(types[family](value), "{layout}: {key} = {value}");
            unseen.remove(family);
        }
    }
    unseen.retain(|key, _| settings::is_public(key));
    assert_eq!(unseen.into_keys().collect::<Vec<_>>(), [""; 0]);
}
