//! `link-errors` and `corrected-errors`.
//!
//! An average over a counter's life keeps an old burst and dilutes a new fault, so it serves only
//! where there is no earlier reading.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Code, Exam, Finding, LinkFacts, REPLACE, RESEAT, Severity, span};
use crate::Device;
use crate::health::past::{DAY, Rise};
use crate::text::plural;

const RECENT: Duration = Duration::from_secs(3600);
/// A quiet time that is shorter than this does not clear a bad average.
const TELLING: Duration = Duration::from_secs(60);

struct Limit {
    rate: f64,
    /// Fewer errors than this are no rate, however short the time. One lost block has dozens.
    least: u64,
}

const AFTER_FEC: Limit = Limit {
    rate: 1e-12,
    least: 100,
};
const BEFORE_FEC: Limit = Limit {
    rate: 1e-5,
    least: 1,
};

/// A link's bit errors since its counters were last cleared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BitErrors {
    /// The bits that got past FEC: `rx_pcs_symbol_err_phy`.
    pub uncorrected_bits: u64,
    /// What `mlxlink` calls effective errors. The driver does not pass them on.
    pub effective_errors: Option<u64>,
    /// `rx_corrected_bits_phy`.
    pub corrected_bits: u64,
    /// The blocks that FEC gave up on. They are read only if some bit got past it.
    pub uncorrectable_blocks: Option<u64>,
    /// All bits. The driver does not pass them on.
    pub received_bits: Option<u64>,
    /// How long the counters have run. The driver does not pass that on.
    pub seconds: Option<u64>,
}

impl BitErrors {
    /// The share of bits that arrived wrong, before FEC.
    pub fn raw_rate(&self) -> Option<f64> {
        let errors = self.corrected_bits as f64 + self.past_fec() as f64;
        Some(errors / self.received_bits? as f64)
    }

    /// The share of bits that were still wrong after FEC.
    pub fn effective_rate(&self) -> Option<f64> {
        Some(self.past_fec() as f64 / self.received_bits? as f64)
    }

    pub(super) fn past_fec(&self) -> u64 {
        (self.uncorrected_bits).max(self.effective_errors.unwrap_or(0))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Basis {
    /// The rise since an earlier run.
    Rise,
    /// The total, against firmware's count of bits.
    Average,
    /// The total, against the time since the boot. The counter may be much older than that.
    Estimate,
}

/// Errors among bits.
struct Sample {
    errors: u64,
    bits: f64,
    over: Duration,
    basis: Basis,
}

impl Sample {
    fn rate(&self) -> f64 {
        self.errors as f64 / self.bits
    }

    fn exceeds(&self, limit: &Limit) -> bool {
        self.errors >= limit.least && self.rate() >= limit.rate
    }

    fn evidence(&self, limit: &Limit, what: &str) -> String {
        let (errors, over) = (plural(self.errors, "bit"), span(self.over));
        let when = match self.basis {
            Basis::Rise => format!("in the last {over}"),
            Basis::Average => format!("in the {over} since the counters were cleared"),
            Basis::Estimate => format!("so far, which is taken as the {over} since the boot"),
        };
        let (rate, limit) = (self.rate(), limit.rate);
        format!("{errors} {what} {when}: a rate of {rate:.1e}, where the limit is {limit:e}.")
    }
}

struct Meter<'e, 'a> {
    exam: &'e mut Exam<'a>,
    port: &'e Device,
    errors: &'e BitErrors,
    bits_per_second: f64,
}

impl Meter<'_, '_> {
    /// Over the last hour, or else since the last day's oldest run.
    fn rise(&mut self, name: &str, total: u64) -> Option<Rise> {
        let mut within = |time| self.exam.past.rise(&self.port.id, name, total, time);
        let recent = within(RECENT).filter(|rise| rise.over >= TELLING || rise.by > 0);
        recent.or_else(|| within(DAY))
    }

    fn sample(&mut self, name: &str, total: u64, limit: &Limit) -> Sample {
        let bits_per_second = self.bits_per_second;
        let at_line_rate = |errors, over: Duration, basis| Sample {
            errors,
            bits: bits_per_second * over.as_secs_f64().max(1.0),
            over,
            basis,
        };
        let rise = (self.rise(name, total)).map(|it| at_line_rate(it.by, it.over, Basis::Rise));
        let lifetime = match self.errors.received_bits.zip(self.errors.seconds) {
            Some((bits, seconds)) => Sample {
                errors: total,
                bits: bits as f64,
                over: Duration::from_secs(seconds),
                basis: Basis::Average,
            },
            None => at_line_rate(total, self.exam.past.uptime, Basis::Estimate),
        };
        rise.filter(|rise| rise.over >= TELLING || rise.exceeds(limit))
            .unwrap_or(lifetime)
    }

    fn after_fec(&mut self) -> Option<Finding> {
        let errors = self.errors;
        // Runs with and without root share their readings, so each counter has its own name.
        let mut worst = self.sample("uncorrected_bits", errors.uncorrected_bits, &AFTER_FEC);
        if let Some(total) = errors.effective_errors {
            let sample = self.sample("effective_errors", total, &AFTER_FEC);
            // This one may lack the earlier reading that clears the other.
            if total > errors.uncorrected_bits && sample.rate() > worst.rate() {
                worst = sample;
            }
        }
        let blocks = (errors.uncorrectable_blocks).or((errors.past_fec() == 0).then_some(0));
        let lost = blocks.and_then(|blocks| self.rise("uncorrectable_blocks", blocks));
        let lost = lost.filter(|rise| rise.by > 1);

        let rate = format!("bit error rate {:.0e} after FEC", worst.rate());
        let (severity, message) = match (worst.exceeds(&AFTER_FEC), lost) {
            (true, _) if worst.basis == Basis::Estimate => (Severity::Warning, rate),
            (true, _) => (Severity::Fault, rate),
            (false, Some(Rise { by, over })) => {
                let message = format!("FEC lost {by} blocks in {}", span(over));
                (Severity::Warning, message)
            }
            (false, None) if errors.past_fec() > 0 => {
                let message = format!("{} past FEC so far", plural(errors.past_fec(), "bit"));
                (Severity::Note, message)
            }
            (false, None) => return None,
        };
        let mut finding = Finding::new(severity, Code::LinkErrors, &self.port.name, message)
            .evidence(worst.evidence(&AFTER_FEC, "got past FEC"));
        if let Some(blocks) = errors.uncorrectable_blocks {
            let blocks = plural(blocks, "block");
            finding = finding.evidence(format!("FEC has given up on {blocks} in all."));
        }
        Some(advise(finding))
    }

    fn before_fec(&mut self) -> Option<Finding> {
        let sample = self.sample("corrected_bits", self.errors.corrected_bits, &BEFORE_FEC);
        let severity = match sample.basis {
            Basis::Estimate => Severity::Note,
            _ => Severity::Warning,
        };
        sample.exceeds(&BEFORE_FEC).then(|| {
            let message = format!("bit error rate {:.0e} before FEC", sample.rate());
            let finding = Finding::new(severity, Code::CorrectedErrors, &self.port.name, message);
            advise(finding.evidence(sample.evidence(&BEFORE_FEC, "had to be corrected")))
        })
    }
}

fn advise(finding: Finding) -> Finding {
    match finding.severity {
        Severity::Note => {
            finding.fix("Run it again as root in a few minutes, to see the rate now.")
        }
        _ => finding.fix(RESEAT).fix(REPLACE),
    }
}

pub(super) fn judge(exam: &mut Exam, port: &Device, facts: &LinkFacts) {
    let Some((errors, mbps)) = facts.errors.as_ref().zip(facts.speed_mbps) else {
        return;
    };
    let mut meter = Meter {
        exam,
        port,
        errors,
        bits_per_second: f64::from(mbps) * 1e6,
    };
    for finding in [meter.after_fec(), meter.before_fec()]
        .into_iter()
        .flatten()
    {
        exam.find(finding);
    }
}
