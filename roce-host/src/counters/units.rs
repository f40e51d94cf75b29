//! Rates and shares, short enough for a person to compare.

/// Three figures and a prefix, such as `12.3` and `k`.
fn scaled(value: f64) -> (String, &'static str) {
    let (mut value, mut prefix) = (value, "");
    for next in ["k", "M", "G", "T"] {
        if value >= 999.5 {
            (value, prefix) = (value / 1000.0, next);
        }
    }
    let decimals = match value {
        0.0 | 99.95.. => 0,
        9.995.. => 1,
        _ => 2,
    };
    (format!("{value:.decimals$}"), prefix)
}

/// Such as `12.3k`.
pub fn count(value: f64) -> String {
    let (figures, prefix) = scaled(value);
    figures + prefix
}

/// Such as `88.0 Gbit/s`.
pub fn bit_rate(bytes_per_second: f64) -> String {
    let (figures, prefix) = scaled(bytes_per_second * 8.0);
    format!("{figures} {prefix}bit/s")
}

/// Such as `0.2%`. Something is never rounded to nothing.
pub fn percent(share: f64) -> String {
    match share.min(1.0) * 100.0 {
        0.0 => "0%".into(),
        ..0.05 => "<0.1%".into(),
        percent @ ..9.95 => format!("{percent:.1}%"),
        percent => format!("{percent:.0}%"),
    }
}

/// A counter's rise per second, in the unit that suits it.
pub fn rate(key: &str, per_second: f64) -> String {
    let name = key.split('.').next().unwrap_or_default();
    if name.ends_with("_bytes") {
        bit_rate(per_second)
    } else if name.ends_with("_us") {
        format!("{} of the time", percent(per_second / 1e6))
    } else {
        format!("{}/s", count(per_second))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_stay_short_at_every_boundary() {
        assert_eq!(
            [0.0, 0.1, 99.96, 999.6, 12_345.0].map(count),
            ["0", "0.10", "100", "1.00k", "12.3k"]
        );
        assert_eq!(bit_rate(11e9), "88.0 Gbit/s");
        assert_eq!(
            [0.0, 1e-6, 0.002, 0.35, 1.02].map(percent),
            ["0%", "<0.1%", "0.2%", "35%", "100%"]
        );
    }
}
