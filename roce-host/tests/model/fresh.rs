//! "The profile is the truth": after a reboot and its reapply, a host equals a fresh one with the same
//! cards that was given only the profiles that are now saved, in their order.
//!
//! The exceptions:
//! - A reboot keeps files. A variable that no saved profile has stays as it is, if someone else,
//!   `--once` or a restore wrote it, or if `forget` or a restore let go of it.
//!   So does one that an undo put back after the profile in `/etc`, or the cards, had changed.
//! - An unset UCX class equals UCX's default.
//! - Whether a change to some ports moves NCCL and UCX depends on what the others had just then. So
//!   unless all profiles are whole and for all ports, their class is held to the model's instead.
//!   Nor is that asked again of a section that first matches a card which came later.
//! - The values that a profile's keys hold only together with are given along with it. Where buffers
//!   are set by hand, those that no profile has are what firmware had when they were taken from it, and
//!   the thresholds depend on the order of writes.
//! - What firmware decides is not compared.
//!
//! If a profile has lost a part or a key, each is given as the plain values that remain of it. If the fresh
//! host refuses one, because what made it possible came later or is gone, it gets their sum at once.

use std::collections::BTreeMap;

use roce_host::{Options, Profile, Selection};

use crate::Verdict;
use crate::keys::{
    HOST, Key, Keys, SAVED, are_neighbours, has, has_waiting_agent, is_class, is_firmwares,
    is_in_a_file, is_in_force,
};
use crate::profiles::{LATER, Profiles, Share};
use crate::rig::Rig;
use crate::wish;
use crate::words::{Kind, Word, line};
use crate::world::World;

fn give(rig: &Rig, profile: &Profile, devices: &[&str], once: bool) -> Verdict {
    let options = Options {
        once,
        ..Options::default()
    };
    let selection = Selection::of(devices.iter().copied());
    let given = rig.host.apply(profile, &selection, &options);
    given.map(drop).map_err(|error| error.to_string())
}

/// Gives the values that differ, with those that have to be written together with them.
fn give_values(rig: &Rig, values: &Keys) -> Verdict {
    let now = rig.now().keys;
    let mut differing = values.clone();
    differing.retain(|key, value| now[key] != *value && !rig.lacks(key));
    let lines = |is_its: &dyn Fn(&str) -> bool| {
        let is_due = |key: &&_| {
            let is_near =
                |other: &_| are_neighbours(key, other) || (other.0 == key.0 && other.1 == "tos");
            differing.keys().any(is_near)
        };
        let due = values.keys().filter(|key| is_its(&key.0)).filter(is_due);
        String::from_iter(due.map(|key| line(&key.1, &values[key])))
    };
    let give = |toml: String, devices: &[&str]| {
        let profile = Profile::parse(&format!("optional = true\n{toml}"), "values");
        give(rig, &profile.unwrap(), devices, true)
    };
    let (mut toml, mut ports) = (lines(&|device| device == HOST), Vec::new());
    for port in &rig.ports {
        let own = lines(&|device| port.has(device) && port.vf.as_deref() != Some(device));
        toml += &format!("[[port]]\nname = '{}'\n{own}", port.name);
        ports.push(&*port.name);
        for vf in port.vf.iter() {
            let own = lines(&|device| device == vf);
            (!own.is_empty()).then(|| give(own, &[vf])).transpose()?;
        }
    }
    give(toml, &ports)
}

/// The ports that have all of a request, unless some have only a part of it.
fn whole_on<'a>(shares: &[Share<'a>]) -> Option<Vec<&'a str>> {
    let words = &shares[0].part.words;
    let mut kinds = BTreeMap::<&str, Vec<Kind>>::new();
    (shares.iter()).for_each(|it| kinds.entry(it.slot).or_default().push(it.part.kind));
    let is_untouched = |Share { part, .. }: &Share| {
        !part.words.0.contains(&Word::InheritedVfs)
            && part.forgotten.is_empty()
            && part.held.is_empty()
            && part.words == *words
    };
    let is_whole = shares.iter().all(is_untouched)
        && kinds.values().all(|own| words.kinds().eq(own.clone()))
        && kinds.remove(HOST).is_some()
        && !kinds.is_empty();
    is_whole.then(|| kinds.into_keys().collect())
}

/// Tells whether all the profiles are whole, and for all ports.
fn give_in_order(rig: &Rig, saved: &Profiles, shares: &[Share]) -> Verdict<bool> {
    let requests = shares.chunk_by(|a, b| a.part.request == b.part.request);
    let Some(ports) = requests.clone().map(whole_on).collect::<Option<Vec<_>>>() else {
        for shares in requests {
            let values = shares.iter().map(|share| wish::implied(share.keys.clone()));
            give_values(rig, &values.flatten().collect())?;
        }
        return Ok(false);
    };
    let mut are_for_all = true;
    for (part, ports) in requests.map(|shares| shares[0].part).zip(ports) {
        let mut all = rig.chosen(None);
        all.retain(|port| !rig.is_excluded(port, &part.words));
        let is_for_all = all.len() == ports.len()
            && (saved.piles[LATER].iter()).any(|later| later.request == part.request);
        are_for_all &= is_for_all && part.gives_class;
        if part.request == 0 {
            rig.bake(&Some(part.words.clone()));
            let plan = rig.host.reapply(&Options::default()).unwrap().plan;
            require!(!plan.has_refusals(), "the profile in /etc is refused");
        } else {
            let devices = if is_for_all { &[][..] } else { &ports };
            give(rig, &part.words.profile(), devices, false)?;
        }
    }
    Ok(are_for_all)
}

impl World<'_> {
    fn fresh_host(&self) -> Rig {
        let mut rig = Rig::new(self.rig.layout);
        self.fitted.iter().for_each(|&hardware| rig.fit(hardware));
        rig.sim.reboot().unwrap();
        rig
    }

    pub fn compare_with_a_fresh_host(&mut self, saved: &Profiles, now: &Keys) -> Verdict {
        let (rig, mut fresh) = (self.rig.clone(), self.fresh_host());
        let (values, untouched) = (saved.values(&rig), fresh.now().keys);
        let shares = saved.shares(&rig);
        let given = give_in_order(&fresh, saved, &shares);
        let is_whole = given == Ok(true)
            && rig.ports.iter().all(|port| saved.is_compute(&rig, port))
            && !shares
                .iter()
                .any(|it| it.part.is_untried && it.part.request > 0);
        self.count(match given {
            Ok(_) if is_whole => "a fresh host is given whole profiles",
            Ok(_) => "a fresh host is given a remnant",
            Err(_) => {
                fresh = self.fresh_host();
                give_values(&fresh, &values)
                    .map_err(|why| format!("a fresh host refuses: {why}"))?;
                "a fresh host is given the sum"
            }
        });
        let fresh = fresh.now().keys;
        // Without a cable firmware's agent has not met the switch, so the port is the host's still.
        let waits =
            |key: &Key| has(&fresh, &key.0, "dcbx", "firmware") && has_waiting_agent(now, &key.0);
        // Such a host starts with a driver that no boot leaves behind.
        let is_stale =
            |key: &Key| key.1 == "driver_dscp_table" && rig.layout.contains("stale-driver");
        for (key, mut wanted) in &fresh {
            if is_class(&key.1) && !is_whole {
                wanted = values.get(key).unwrap_or(&untouched[key]);
            }
            let is_by_hand =
                key.1.starts_with("buffer.") && has(&values, &key.0, "buffer.owner", "software");
            let is_stray = is_in_a_file(key) && self.strays.contains(key);
            require!(
                is_in_force(now, key, wanted)
                    || (now[key] == "106" && key.1 == "ucx.tos" && wanted == "unset")
                    || key.1 == SAVED
                    || is_firmwares(now, key)
                    || (waits(key) && (key.1 == "dcbx" || is_firmwares(&fresh, key)))
                    || is_stale(key)
                    || ((is_stray || is_by_hand) && !values.contains_key(key)),
                "not as on a fresh host: {key:?} is {}, not {wanted}",
                now[key]
            );
        }
        Ok(())
    }
}
