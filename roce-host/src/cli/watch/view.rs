//! The picture that `watch` draws: two lines for each port, one for each direction.

use std::collections::VecDeque;
use std::ops::Range;

use anstyle::Style;

use crate::cli::output::{BAD, BOLD, DIM, GOOD, PLAIN, WARN, paint};
use crate::counters::catalog::*;
use crate::counters::{Counters, Interval, Moved, units};
use crate::diagnosis::HEAVY_PAUSE;
use crate::{Device, Scope};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const LONGEST_LINE: usize = 60;
/// The name, the direction, the four figures and the gaps.
const FIXED_WIDTH: usize = 47;
/// The title, the header and the footer.
const FIXED_HEIGHT: usize = 3;

pub struct View {
    hostname: String,
    simulated: bool,
    ports: Vec<Port>,
    first: usize,
}

struct Port {
    device: Device,
    /// The busiest priority, or an alarm.
    state: (Style, String),
    /// In and out, the newest last.
    history: [VecDeque<Sample>; 2],
}

/// One direction's rates. What is not known is `None`, and never drawn as zero.
#[derive(Clone, Copy, Default)]
struct Sample {
    bits: Option<f64>,
    paused: Option<f64>,
    cnps: Option<f64>,
    lost: Option<f64>,
}

impl View {
    pub fn new(reading: &Counters, simulated: bool) -> Self {
        let ports = reading
            .devices
            .iter()
            .filter(|totals| totals.device.scope == Scope::Port);
        let ports = ports.map(|totals| Port {
            device: totals.device.clone(),
            state: (PLAIN, String::new()),
            history: Default::default(),
        });
        Self {
            hostname: reading.hostname.clone(),
            simulated,
            ports: ports.collect(),
            first: 0,
        }
    }

    pub fn ports(&self) -> usize {
        self.ports.len()
    }

    pub fn scroll(&mut self, by: isize) {
        self.first = self.first.saturating_add_signed(by);
    }

    pub fn add(&mut self, moved: &Interval) {
        let nothing = Moved::default();
        for port in &mut self.ports {
            let own = moved.of(&port.device).unwrap_or(&nothing);
            port.add(own, moved.rdma_of(&port.device).unwrap_or(&nothing));
        }
    }

    pub fn title(&self) -> String {
        let kind = if self.simulated { " (simulated)" } else { "" };
        let time = jiff::Timestamp::now().strftime("%H:%M:%S UTC");
        paint(BOLD, format_args!("{}{kind}  {time}", self.hostname))
    }

    pub fn table(&self, width: usize, ports: Range<usize>) -> Vec<String> {
        let length = (width.saturating_sub(FIXED_WIDTH) / 3).min(LONGEST_LINE);
        let gap = " ".repeat(length);
        let header = format!(
            "{:19}{:>6} {gap}{:>6} {gap}{:>6} {gap}{:>7}",
            "port", "bit/s", "pause", "CNP/s", "lost/s"
        );
        let lines = self.ports[ports].iter().flat_map(|port| port.lines(length));
        [paint(DIM, header)].into_iter().chain(lines).collect()
    }

    /// A line for each row of the terminal.
    pub fn screen(&mut self, width: usize, height: usize) -> Vec<String> {
        let (all, room) = (
            self.ports(),
            (height.saturating_sub(FIXED_HEIGHT) / 2).max(1),
        );
        self.first = self.first.min(all.saturating_sub(room));
        let shown = self.first..all.min(self.first + room);
        let footer = match shown.len() < all {
            true => format!(
                "q quits   up and down scroll: ports {}-{} of {all}",
                shown.start + 1,
                shown.end
            ),
            false => {
                "q quits   in: we pause, send CNPs, drop   out: we are paused, get CNPs, resend"
                    .into()
            }
        };
        let mut lines = vec![self.title()];
        lines.extend(self.table(width, shown));
        lines.resize(height.saturating_sub(1), String::new());
        lines.push(paint(DIM, footer));
        lines
    }
}

impl Port {
    fn add(&mut self, own: &Moved, rdma: &Moved) {
        let lanes = |counter: Counter| {
            LANES
                .into_iter()
                .filter_map(move |lane| own.rate(&counter.on(lane)))
        };
        let sum = |moved: &Moved, counters: &[Counter]| {
            let rates = counters
                .iter()
                .filter_map(|counter| moved.rate(counter.name));
            rates.reduce(|a, b| a + b)
        };
        let sample = |bytes, pause, cnps: &[Counter], lost| Sample {
            bits: lanes(bytes).reduce(|a, b| a + b).map(|bytes| bytes * 8.0),
            paused: lanes(pause).reduce(f64::max).map(|us| us / 1e6),
            cnps: sum(rdma, cnps),
            lost,
        };
        let resent = sum(rdma, &[SEQUENCE_NAKS, IMPLIED_NAKS, ACK_TIMEOUTS]);
        let samples = [
            sample(
                RX_BYTES,
                TX_PAUSE_US,
                &[CNP_SENT],
                sum(own, &[PORT_DISCARDS]),
            ),
            sample(TX_BYTES, RX_PAUSE_US, &[CNP_HANDLED, CNP_IGNORED], resent),
        ];
        for (history, sample) in self.history.iter_mut().zip(samples) {
            if history.len() == LONGEST_LINE {
                history.pop_front();
            }
            history.push_back(sample);
        }
        let bytes = |priority: u8| {
            [RX_BYTES, TX_BYTES]
                .iter()
                .filter_map(|counter| own.get(&counter.on(priority)))
                .sum::<u64>()
        };
        self.state = match (0..8).max_by_key(|&priority| bytes(priority)) {
            _ if own.moved.is_empty() => (WARN, "not read".into()),
            _ if own.is_stalled(crate::counters::Stall::Host) => (BAD, "PAUSE STORM".into()),
            _ if sum(own, &[LINK_DOWNS]) > Some(0.0) => (BAD, "LINK DROPPED".into()),
            Some(priority) if bytes(priority) > 0 => (DIM, format!("priority {priority}")),
            _ => (DIM, "idle".into()),
        };
    }

    fn lines(&self, length: usize) -> [String; 2] {
        let labels = [
            (BOLD, format!("{:15.15}", self.device.name), "in "),
            (self.state.0, format!("  {:13}", self.state.1), "out"),
        ];
        std::array::from_fn(|way| {
            let ((style, label, direction), history) = (&labels[way], &self.history[way]);
            let now = history.back().copied().unwrap_or_default();
            let figure =
                |value: Option<f64>, show: fn(f64) -> String| value.map_or("-".into(), show);
            let column = |style, value: fn(&Sample) -> Option<f64>, show, top| {
                let recent: Vec<_> = history
                    .iter()
                    .skip(history.len().saturating_sub(length))
                    .map(value)
                    .collect();
                paint(
                    style,
                    format_args!(
                        "{:>6} {:length$}",
                        figure(value(&now), show),
                        sparkline(&recent, top)
                    ),
                )
            };
            let pause_style = if now.paused >= Some(HEAVY_PAUSE) {
                WARN
            } else {
                PLAIN
            };
            let loss_style = if now.lost > Some(0.0) { BAD } else { PLAIN };
            format!(
                "{} {direction}{}{}{}{}",
                paint(*style, label),
                column(GOOD, |sample| sample.bits, units::count, None),
                column(
                    pause_style,
                    |sample| sample.paused,
                    units::percent,
                    Some(1.0)
                ),
                column(PLAIN, |sample| sample.cnps, units::count, None),
                paint(
                    loss_style,
                    format_args!("{:>7}", figure(now.lost, units::count))
                ),
            )
        })
    }
}

/// Bars up to `top`, or else up to the highest value. Zero is a dot.
fn sparkline(values: &[Option<f64>], top: Option<f64>) -> String {
    let top = top.unwrap_or_else(|| values.iter().flatten().copied().fold(0.0, f64::max));
    let bar = |value: &Option<f64>| match *value {
        None => ' ',
        Some(0.0) => '·',
        Some(value) => BARS[((value / top * 8.0) as usize).min(7)],
    };
    values.iter().map(bar).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_zero_and_little_look_different() {
        let values = [None, Some(0.0), Some(0.001), Some(0.5), Some(1.0)];
        assert_eq!(sparkline(&values, None), " ·▁▅█");
    }
}
