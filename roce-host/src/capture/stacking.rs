//! Readers follow netdevs and disks to those that they are stacked on, and trust the kernel that
//! this ends. A file has to show it.

use std::collections::HashMap;

use super::exchange::Answer;
use super::file::Answers;
use crate::text::clip;

/// The kernel stacks netdevs 8 deep at most.
const DEEPEST: usize = 32;
const MOST_WAYS: usize = 1 << 20;

/// What stands before and after a device's name in a listing's request, and before each neighbour's.
const STACKS: [[&str; 3]; 3] = [
    ["list /sys/class/net/", "", "upper_"],
    ["list /sys/class/net/", "", "lower_"],
    ["list /sys/class/block/", "/slaves", ""],
];

struct Stack<'a> {
    next: HashMap<&'a str, Vec<&'a str>>,
    /// The height of each device, and the number of ways from it to any other.
    known: HashMap<&'a str, (usize, usize)>,
}

pub fn check(answers: &Answers) -> Result<(), String> {
    for [before, after, mark] in STACKS {
        let mut next = HashMap::new();
        for (request, answer) in answers {
            if let Some(device) =
                (request.strip_prefix(before)).and_then(|it| it.strip_suffix(after))
                && let Answer::Names(names) | Answer::SomeNames(names) = answer
            {
                let neighbours = names.iter().filter_map(|name| name.strip_prefix(mark));
                next.insert(device, neighbours.collect());
            }
        }
        let mut devices: Vec<_> = next.keys().copied().collect();
        devices.sort();
        let known = HashMap::new();
        let mut stack = Stack { next, known };
        if let Some(device) = devices.iter().find(|it| stack.measure(it, 0).is_none()) {
            return Err(format!(
                "damaged: the devices at `{}` are stacked in a circle, more than {DEEPEST} deep \
                 or in more than {MOST_WAYS} ways",
                clip(device)
            ));
        }
    }
    Ok(())
}

impl<'a> Stack<'a> {
    fn measure(&mut self, device: &'a str, depth: usize) -> Option<(usize, usize)> {
        if let Some(&known) = self.known.get(device) {
            return Some(known);
        }
        if depth > DEEPEST {
            return None;
        }
        let (mut height, mut ways) = (0, 0);
        for neighbour in self.next.get(device).cloned().unwrap_or_default() {
            let further = self.measure(neighbour, depth + 1)?;
            (height, ways) = (height.max(further.0 + 1), ways + further.1 + 1);
            if height > DEEPEST || ways > MOST_WAYS {
                return None;
            }
        }
        self.known.insert(device, (height, ways));
        Some((height, ways))
    }
}
