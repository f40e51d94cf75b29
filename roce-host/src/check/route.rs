//! Where a switch port puts a DSCP.

use roce_switch::{Fact, Schedule, Settings};

pub const USUAL_DSCP: u8 = 26;
/// The priority that NVIDIA's switches give RoCE unless told otherwise.
pub const USUAL_PRIORITY: u8 = 3;
pub const USUAL_CNP_DSCP: u8 = 48;

/// What is known of one DSCP's way through a switch port.
#[derive(Clone, Copy, Debug, Default)]
pub struct Route {
    pub priority: Option<u8>,
    /// Whether the priority rests on a default.
    pub assumed: bool,
    /// The priority that pause frames name for it.
    pub pause_priority: Option<u8>,
    pub lossless: Option<bool>,
    pub class: Option<u8>,
    pub marks_ecn: Option<bool>,
    pub schedule: Option<Schedule>,
}

impl Route {
    pub fn of(switch: &Settings, dscp: Option<u8>, may_tag: bool) -> Self {
        let is_named = dscp.is_some() && dscp == switch.roce_dscp.get();
        let priority = match switch.trust.get() {
            Some(trust) if !trust.dscp && trust.pcp && may_tag => Fact::Unknown,
            Some(trust) if !trust.dscp => switch
                .default_priority
                .get()
                .map_or(Fact::Assumed(0), |_| switch.default_priority),
            _ => match dscp
                .map(|dscp| switch.dscp_priority.at(dscp))
                .unwrap_or_default()
            {
                Fact::Unknown if is_named => switch.roce_priority,
                mapped => mapped,
            },
        };
        let pause_priority = priority.get().and_then(|priority| {
            if switch.priority_group.is_empty() {
                Some(priority)
            } else {
                switch.priority_group.at(priority).get()
            }
        });
        let class = priority
            .get()
            .and_then(|priority| switch.priority_class.at(priority).get());
        let marks_ecn = match (switch.ecn_classes.get(), switch.roce_ecn.get()) {
            (Some(classes), _) if classes.is_empty() => Some(false),
            (Some(classes), _) => class.map(|class| classes.contains(class)),
            (None, marks) => marks.filter(|&marks| !marks || is_named),
        };
        let lossless = switch.pfc_in_effect().and_then(|pfc| {
            if pfc.is_empty() {
                Some(false)
            } else {
                pause_priority.map(|priority| pfc.contains(priority))
            }
        });
        let schedule = class.and_then(|class| switch.class_schedule.at(class).get());
        Self {
            priority: priority.get(),
            assumed: priority.is_assumed(),
            pause_priority,
            lossless,
            class,
            marks_ecn,
            schedule,
        }
    }

    /// The priority that a host should give the same packets.
    pub fn host_priority(self) -> Option<u8> {
        if self.lossless == Some(true) {
            self.pause_priority
        } else {
            self.priority.filter(|&priority| priority < 8)
        }
    }

    /// How well this route serves the CNPs that belong to `data`.
    pub fn for_cnp(self, data: Self) -> Option<CnpService> {
        if self.lossless == Some(true) {
            return Some(CnpService::Paused);
        }
        Some(match self.schedule {
            _ if self.class? == data.class? => CnpService::BehindData,
            Some(Schedule::Strict) => CnpService::Strict,
            _ => CnpService::Shared,
        })
    }
}

/// From worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CnpService {
    Paused,
    BehindData,
    Shared,
    Strict,
}

/// The best DSCP for CNPs: the usual one unless another is served better.
pub fn best_cnp(switch: &Settings, data: Route) -> Option<(u8, Route, CnpService)> {
    let rate = |dscp| {
        let route = Route::of(switch, Some(dscp), false);
        Some((dscp, route, route.for_cnp(data)?))
    };
    let usual = rate(USUAL_CNP_DSCP)?;
    // Of equals, the last is taken.
    (0..64)
        .filter_map(rate)
        .chain([usual])
        .max_by_key(|(.., service)| *service)
}
