//! Lists with ranges: `0-3,5` and `swp1-4,6,swp7s0-3`.

use std::ops::RangeInclusive;

use crate::error::{Invalid, Parsed};
use crate::value;

/// The most ports that one list may name.
pub const MAX_PORTS: usize = 16_384;
const MAX_NAME_BYTES: usize = 64;

/// The numbers of a list such as `0-3,5`, ascending. `-`, `none` and nothing are the empty list.
pub fn numbers(list: &str, max: u8) -> Parsed<Vec<u8>> {
    let list = list.trim();
    let mut listed = [false; 256];
    if !(list.is_empty() || list == "-" || list.eq_ignore_ascii_case("none")) {
        for item in list.split(',') {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let (first, last) = (value::up_to(first, max)?, value::up_to(last, max)?);
            if first > last {
                return Err(Invalid::new("a range runs backwards"));
            }
            listed[first.into()..=last.into()].fill(true);
        }
    }
    Ok((0..=max)
        .filter(|&number| listed[usize::from(number)])
        .collect())
}

/// The names of an NVUE interface list. An item that starts with a digit continues the name before it.
pub fn ports(list: &str) -> Parsed<Vec<String>> {
    let mut names: Vec<String> = Vec::new();
    for item in list
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
    {
        if item.len() > MAX_NAME_BYTES
            || !item
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c))
        {
            return Err(Invalid::new(
                "expected a list of interfaces such as swp1-4,swp6",
            ));
        }
        let stem = match names.last().filter(|_| item.starts_with(is_digit)) {
            Some(previous) if item.contains('s') => {
                previous.split(is_digit).next().unwrap_or_default()
            }
            Some(previous) => previous.trim_end_matches(is_digit),
            None => "",
        };
        if stem.len() + item.len() > MAX_NAME_BYTES {
            return Err(Invalid::new("an interface's name is too long"));
        }
        expand(&format!("{stem}{item}"), "", &mut names)?;
    }
    Ok(names)
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

/// Appends the names that `pattern` stands for, each after `done`.
fn expand(pattern: &str, done: &str, names: &mut Vec<String>) -> Parsed<()> {
    let Some((stem, width, numbers, rest)) = first_range(pattern, done) else {
        if names.len() == MAX_PORTS {
            return Err(Invalid::new(format!(
                "an interface list names more than {MAX_PORTS} ports"
            )));
        }
        names.push(format!("{done}{pattern}"));
        return Ok(());
    };
    if numbers.is_empty() {
        return Err(Invalid::new("a range of interfaces runs backwards"));
    }
    numbers
        .into_iter()
        .try_for_each(|number| expand(rest, &format!("{done}{stem}{number:0width$}"), names))
}

/// Splits at the first `1-4` or `1-swp4`: the text before, the digits to pad to, the range, the text after.
fn first_range<'a>(
    pattern: &'a str,
    done: &str,
) -> Option<(&'a str, usize, RangeInclusive<u32>, &'a str)> {
    pattern.match_indices('-').find_map(|(at, _)| {
        let (left, right) = (&pattern[..at], &pattern[at + 1..]);
        let stem = left.trim_end_matches(is_digit);
        let right = right
            .strip_prefix(&format!("{done}{stem}"))
            .unwrap_or(right);
        let rest = right.trim_start_matches(is_digit);
        let (first, last) = (&left[stem.len()..], &right[..right.len() - rest.len()]);
        Some((
            stem,
            first.len(),
            first.parse().ok()?..=last.parse().ok()?,
            rest,
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_every_form_of_port_list() {
        for (list, names) in [
            ("swp1-2,swp6", "swp1 swp2 swp6"),
            ("swp9-swp10", "swp9 swp10"),
            ("swp1,4-5,28", "swp1 swp4 swp5 swp28"),
            ("swp1s0-1,swp2s3", "swp1s0 swp1s1 swp2s3"),
            ("swp1s0-swp1s1", "swp1s0 swp1s1"),
            ("swp1-2s0-1", "swp1s0 swp1s1 swp2s0 swp2s1"),
            ("swp1s0,2s0", "swp1s0 swp2s0"),
            (
                "bond01-02,to-spine,peerlink.4094",
                "bond01 bond02 to-spine peerlink.4094",
            ),
        ] {
            assert_eq!(ports(list).unwrap().join(" "), names);
        }
    }

    #[test]
    fn refuses_lists_that_name_nothing_sure() {
        for list in ["swp4-1", "swp1-4000000000", "swp$i", "swp{1..4}"] {
            assert!(ports(list).is_err(), "{list}");
        }
        assert_eq!(numbers("5-6, 0", 7).unwrap(), [0, 5, 6]);
        assert!(numbers("8", 7).is_err());
    }
}
