//! The model of what is saved: for the host and for each slot, a pile of parts of profiles.

use std::collections::{BTreeMap, BTreeSet};

use roce_host::BAKED;

use crate::cards::Port;
use crate::keys::{HOST, Key, Keys, has, is_class, is_overruled, key};
use crate::rig::Rig;
use crate::wish;
use crate::words::{Kind, Said, Word, Words};

/// The pile that a new card starts with.
pub const LATER: &str = "a later card";

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// The number of the request that it came with. That and its kind give its place in the order.
    pub request: usize,
    pub kind: Kind,
    /// All of the request, since one part's shorthands depend on another's keys.
    pub words: Words,
    /// Whether NCCL and UCX get its class.
    pub gives_class: bool,
    /// Whether it is in `/etc`, or has a section for a card that came later, so that no apply tried it out.
    pub is_untried: bool,
    pub forgotten: BTreeSet<String>,
    /// A snapshot's values, or those that its keys hold only together with.
    pub held: Keys,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profiles {
    /// By the port's name, which a replacement shares, or `HOST` or `LATER`.
    pub piles: BTreeMap<String, Vec<Part>>,
    /// The profile in `/etc`, as the last reapply found it.
    pub baked: Option<Words>,
    /// The values that that profile's keys hold only together with.
    baked_held: Keys,
    /// Whether the last request was the reapply that found it.
    is_baking: bool,
    /// What the last request may have saved beside its keys, until that has been looked at.
    may_hold: Keys,
    requests: usize,
}

/// What one part says of one slot.
pub struct Share<'a> {
    pub slot: &'a str,
    pub part: &'a Part,
    pub keys: Keys,
}

impl Part {
    fn new(request: usize, kind: Kind, words: &Words, gives_class: bool) -> Self {
        let (words, (forgotten, held)) = (words.clone(), Default::default());
        Self {
            is_untried: words.name(Kind::File) == Some(BAKED),
            request,
            kind,
            words,
            gives_class,
            forgotten,
            held,
        }
    }

    pub fn place(&self) -> (usize, u8) {
        (self.request, self.kind as u8)
    }

    fn name(&self) -> Option<&'static str> {
        self.words.name(self.kind)
    }

    /// A file's name also stands for the preset that it brought.
    fn is_called(&self, name: &str) -> bool {
        self.name() == Some(name)
            || (self.kind == Kind::Preset && self.words.name(Kind::File) == Some(name))
    }

    fn assigned(&self) -> BTreeSet<&str> {
        let names = self.words.assigned().map(|(name, _)| name);
        names
            .filter(|name| !self.forgotten.contains(*name))
            .collect()
    }

    fn may_give(&self, name: &str) -> bool {
        let assigned = self.assigned();
        assigned.contains(name) || (is_class(name) && assigned.contains("tos"))
    }

    fn own(&self, mut said: Said) -> Said {
        said.retain(|name, (_, kind)| *kind == self.kind && !self.forgotten.contains(name));
        said
    }
}

/// What the first of these parts says of a port. A preset's PFC and priority follow the class that
/// later ones give.
fn say_under(parts: &[&Part], port: &Port) -> Said {
    let later = parts[1..].iter();
    let mut later = Said::from_iter(later.flat_map(|it| it.own(it.words.say(&port.name))));
    let mut words = parts[0].words.clone();
    if parts[0].kind == Kind::Preset && later.get("tos").is_some_and(|(tos, _)| tos != "0") {
        later.retain(|name, _| name == "tos" || name.starts_with("dscp_map."));
        let set = |(name, (value, _)): (String, (String, _))| Word::Set(format!("{name}={value}"));
        words.0.extend(later.into_iter().map(set));
    }
    words.say(&port.name)
}

/// The piles that a request for one port, or for the whole host, is about.
fn slots<'a>(ports: impl IntoIterator<Item = &'a Port>, is_whole: bool) -> BTreeSet<String> {
    let others = [HOST, LATER].into_iter().filter(|_| is_whole);
    let names = ports.into_iter().map(|port| &*port.name).chain(others);
    names.map(str::to_owned).collect()
}

/// Global pause holds only without PFC, and buffers that are set by hand only as a whole.
fn is_held_with(values: &Keys, (device, name): &Key) -> bool {
    let leader = |name| values.get(&key(device, name));
    match name.as_str() {
        "pfc" | "pfc_rx" => leader("pause").is_some_and(|pause| pause != "off"),
        "buffer.sizes" | "buffer.map" => has(values, device, "buffer.owner", "software"),
        _ => false,
    }
}

impl Profiles {
    pub fn new(rig: &Rig) -> Self {
        let piles = slots(&rig.ports, true).into_iter();
        Self {
            piles: piles.map(|slot| (slot, Vec::new())).collect(),
            ..Self::default()
        }
    }

    pub fn meet_new_ports(&mut self, rig: &Rig) {
        for port in &rig.ports {
            let mut later = self.piles[LATER].clone();
            for part in &mut later {
                part.is_untried |= part.words.say(&port.name) != part.words.say("");
            }
            self.piles.entry(port.name.clone()).or_insert(later);
        }
    }

    /// With that profile in `/etc` at the bottom of each pile but the management path's.
    pub fn over(&self, rig: &Rig, baked: &Option<Words>) -> Self {
        let mut all = self.clone();
        for words in baked.iter() {
            for slot in slots(rig.chosen(None), true) {
                let parts = words.kinds().map(|kind| Part::new(0, kind, words, true));
                let mut parts = Vec::from_iter(parts);
                let is_its = |(key, _): &(Key, _)| key.0 == slot && *baked == self.baked;
                let held = self.baked_held.clone().into_iter().filter(is_its);
                parts.last_mut().unwrap().held.extend(held);
                all.piles.get_mut(&slot).unwrap().splice(..0, parts);
            }
        }
        all
    }

    /// Takes up the profile in `/etc`, and tells whether that is news.
    pub fn bake(&mut self, baked: &Option<Words>) -> bool {
        self.is_baking = self.baked != *baked;
        if self.is_baking {
            (self.baked, self.baked_held) = (baked.clone(), Keys::new());
        }
        self.is_baking
    }

    pub fn names(&self) -> BTreeSet<&str> {
        let parts = self.piles.values().flatten();
        parts.filter_map(Part::name).collect()
    }

    /// The parts that count on a port. Of the presets, that is the last.
    fn on(&self, rig: &Rig, port: &Port) -> Vec<&Part> {
        let mut parts = Vec::<&Part>::new();
        for part in &self.piles[&port.name] {
            if !rig.is_excluded(port, &part.words) {
                parts.retain(|lower| [lower.kind, part.kind] != [Kind::Preset; 2]);
                parts.push(part);
            }
        }
        parts
    }

    pub fn is_compute(&self, rig: &Rig, port: &Port) -> bool {
        let role = |part: &&Part| part.own(part.words.say(&port.name)).remove("role");
        let last = self.on(rig, port).iter().rev().find_map(role);
        last.is_none_or(|(role, _)| role == "compute")
    }

    pub fn is_untried(&self, rig: &Rig, device: &str) -> bool {
        let mut ports = rig.ports.iter().filter(|port| port.has(device));
        ports.any(|port| self.on(rig, port).iter().any(|part| part.is_untried))
    }

    /// Lowest first.
    pub fn shares<'a>(&'a self, rig: &'a Rig) -> Vec<Share<'a>> {
        let mut shares = Vec::new();
        let mut add = |slot, part: &'a Part, mut keys: Keys| {
            keys.extend(part.held.clone());
            shares.push(Share { slot, part, keys });
        };
        let mut marked = Vec::new();
        for port in &rig.ports {
            let is_compute = self.is_compute(rig, port);
            let parts = self.on(rig, port);
            for (place, &part) in parts.iter().enumerate() {
                let said = say_under(&parts[place..], port);
                let mut keys = wish::of_port(rig, port, &part.own(said.clone()), false);
                if part.words.has_vfs() {
                    let mut on_vfs = parts[place..].to_vec();
                    on_vfs.retain(|part| part.words.has_vfs());
                    let all = wish::of_port(rig, port, &part.own(say_under(&on_vfs, port)), true);
                    let is_vfs = |(key, _): &(Key, _)| port.vf.as_ref() == Some(&key.0);
                    keys.extend(all.into_iter().filter(is_vfs));
                }
                add(&*port.name, part, keys);
                if is_compute && part.gives_class && !part.forgotten.contains("tos") {
                    marked.push((part.place(), said));
                }
            }
        }
        for part in &self.piles[HOST] {
            let own = marked.iter().filter(|(place, _)| *place == part.place());
            let compute = Vec::from_iter(own.map(|(_, said)| said.clone()));
            add(
                HOST,
                part,
                wish::of_host(&part.own(part.words.say_of_host(&compute))),
            );
        }
        shares.sort_by_key(|share| share.part.place());
        shares
    }

    /// What comes back after a reboot: for each key, the latest part's value.
    pub fn values(&self, rig: &Rig) -> Keys {
        let shares = self.shares(rig).into_iter();
        let mut values = Keys::from_iter(shares.flat_map(|share| wish::implied(share.keys)));
        let all = values.clone();
        values.retain(|key, _| !is_overruled(&all, key));
        values
    }

    fn retain(&mut self, slots: &BTreeSet<String>, keeps: impl Fn(&Part) -> bool) {
        for slot in slots {
            self.piles.get_mut(slot).unwrap().retain(&keeps);
        }
        // What a profile says of the host goes with its last port.
        let mut host = std::mem::take(self.piles.get_mut(HOST).unwrap());
        host.retain(|part| {
            let mut others = self.piles.values().flatten();
            part.kind == Kind::Snapshot || others.any(|other| other.place() == part.place())
        });
        self.piles.insert(HOST.into(), host);
    }

    /// A class that moves a preset's PFC marks the VFs that the preset marks, as its later versions do.
    pub fn hands_on_vfs(&self, rig: &Rig, words: &Words, port: Option<usize>) -> bool {
        let is_replaced = |part: &Part| match part.kind {
            Kind::Preset if words.name(Kind::Preset).is_some() && !part.is_called(BAKED) => true,
            _ => words
                .name(Kind::File)
                .is_some_and(|name| part.is_called(name)),
        };
        let hands_on = |part: &Part| match is_replaced(part) {
            true => part.words.0.contains(&Word::InheritedVfs),
            false => words.has_class() && part.kind == Kind::Preset && part.words.has_vfs(),
        };
        let stored = self.over(rig, &self.baked);
        (rig.chosen(port).iter()).any(|port| stored.piles[&port.name].iter().any(hands_on))
    }

    pub fn apply(&mut self, rig: &Rig, words: &Words, port: Option<usize>, gives_class: bool) {
        let mut asked = slots(rig.chosen(port), port.is_none());
        // The management path, too, is let go by a file that excludes it.
        let is_let_go = |other: &&Port| port.is_none() && rig.is_excluded(other, words);
        asked.extend(slots(rig.ports.iter().filter(is_let_go), false));
        let mut ports = rig.chosen(port);
        ports.retain(|port| !rig.is_excluded(port, words));
        let covered = slots(ports, port.is_none());
        if let Some(file) = words.name(Kind::File) {
            self.retain(&asked, |part| !part.is_called(file));
        }
        if words.name(Kind::Preset).is_some() {
            self.retain(&covered, |part| part.kind != Kind::Preset);
        }
        self.requests += 1;
        for kind in words.kinds() {
            let new = Part::new(self.requests, kind, words, gives_class);
            if kind == Kind::Set {
                self.drop_repeated(&new, &covered);
            }
            for (slot, pile) in &mut self.piles {
                pile.extend((slot == HOST || covered.contains(slot)).then(|| new.clone()));
            }
        }
    }

    /// A `--set` goes, with all that it implied, once a later one names all of it again.
    fn drop_repeated(&mut self, new: &Part, covered: &BTreeSet<String>) {
        let piles = self.piles.clone();
        let is_elsewhere = |old: &Part| {
            let others = piles.iter().filter(|(slot, _)| *slot != HOST);
            let others = others.filter(|(slot, _)| !covered.contains(*slot));
            (others.flat_map(|(_, pile)| pile))
                .any(|other| other.place() == old.place() && other.forgotten == old.forgotten)
        };
        let mut ports = covered.clone();
        ports.remove(HOST);
        self.retain(&ports, |old| {
            old.kind != Kind::Set
                || !old.assigned().is_subset(&new.assigned())
                || is_elsewhere(old)
                || (old.words.has_vfs() && !new.words.has_vfs())
                || !new.words.exclusions().is_subset(&old.words.exclusions())
                || (old.gives_class && !new.gives_class && new.assigned().contains("tos"))
        });
    }

    /// Saves values with the last part that needs them, or else with the last request.
    pub fn hold(&mut self, rig: &Rig, values: Keys) {
        for (key, value) in values {
            let needs = |share: &Share| is_held_with(&wish::implied(share.keys.clone()), &key);
            let needy = self.shares(rig).into_iter().rfind(needs);
            let place = needy.map(|share| share.part.place());
            let is_it = |part: &&mut Part| {
                place.map_or(part.request == self.requests, |it| it == part.place())
            };
            if let Some(part) = self.piles.get_mut(&key.0).unwrap().iter_mut().rfind(is_it) {
                part.held.insert(key, value);
            }
        }
    }

    /// Such values are saved as a request leaves them, if a card would not come to them by itself.
    pub fn allow_holding(&mut self, values: &Keys, end: &Keys) {
        self.may_hold = end.clone();
        self.may_hold.retain(|key, _| is_held_with(values, key));
    }

    /// Takes over those of the allowed values that the product has saved.
    pub fn settle_holding(&mut self, rig: &Rig, values: &Keys, saved: &Keys) {
        let mut held = std::mem::take(&mut self.may_hold);
        held.retain(|key, value| saved.get(key) == Some(value) && values.get(key) != Some(value));
        match std::mem::take(&mut self.is_baking) {
            true => self.baked_held.extend(held),
            false => self.hold(rig, held),
        }
    }

    /// These values take the place of all that was saved for these ports.
    pub fn restore(&mut self, rig: &Rig, ports: &[&Port], with_host: bool, values: &Keys) {
        let mut slots = slots(ports.iter().copied(), with_host);
        if ports.len() < rig.ports.len() {
            slots.remove(LATER);
        }
        self.retain(&slots, |_| false);
        self.requests += 1;
        for (slot, pile) in &mut self.piles {
            let port = rig.ports.iter().find(|port| port.name == *slot);
            let mut part = Part::new(self.requests, Kind::Snapshot, &Words::default(), false);
            part.held = values.clone();
            (part.held).retain(|(device, _), _| port.map_or(device == slot, |p| p.has(device)));
            pile.extend((!part.held.is_empty()).then_some(part));
        }
    }

    /// A name, a key, or with no word everything.
    pub fn forget(&mut self, rig: &Rig, word: Option<&str>, port: Option<usize>) {
        let slots = match port {
            Some(_) => slots(rig.chosen(port), false),
            None => slots(&rig.ports, true),
        };
        let name = word.filter(|word| self.names().contains(word));
        if name == word {
            self.retain(&slots, |part| {
                name.is_some_and(|name| !part.is_called(name))
            });
        }
        let followers = ["traffic_class", "nccl.tos", "ucx.tos"].into_iter();
        let mut keys = Vec::from_iter(word.filter(|_| name.is_none()));
        keys.extend(followers.filter(|_| word == Some("tos")));
        let piles = self.piles.iter_mut().filter(|(at, _)| slots.contains(*at));
        for part in piles.flat_map(|(_, pile)| pile) {
            if name == Some("set") {
                part.words.0.retain(|word| !matches!(word, Word::Set(_)));
            }
            part.held.retain(|(_, name), _| !keys.contains(&&**name));
            if part.kind != Kind::Set || keys.iter().any(|key| part.may_give(key)) {
                part.forgotten.extend(keys.iter().map(|&key| key.into()));
            }
        }
        self.retain(&slots, |part| {
            part.kind != Kind::Set || !part.assigned().is_empty()
        });
    }
}
