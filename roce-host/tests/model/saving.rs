//! What each request does to the saved profiles, and what it therefore asks of the host.

use roce_host::{ORIGINAL, Plan};

use crate::Verdict;
use crate::cards::Port;
use crate::keys::{HOST, Keys, differences, is_class, is_derived, is_in_a_file, is_overruled};
use crate::profiles::Profiles;
use crate::rig::Moment;
use crate::steps::{Command, How};
use crate::trace::{Phase, Trace};
use crate::wish;
use crate::words::{Kind, Word, Words};
use crate::world::World;

/// What the product calls a snapshot that has no file.
const SNAPSHOT: &str = "a snapshot";

impl World<'_> {
    /// What a command asks of the host, and what is saved once it is done. `None` under `--once`.
    pub fn request(
        &mut self,
        command: &Command,
        how: How,
        phase: &Phase,
        plan: &Plan,
    ) -> (Keys, Option<Profiles>) {
        let (rig, start) = (self.rig.clone(), &phase.start.keys);
        let mut saved = self.ledger.saved(&phase.start).clone();
        let before = self.ledger.values(&rig, &saved);
        let mut wish = match command {
            Command::Apply(words, _) => self.apply(words, how, phase, &mut saved),
            Command::Restore(_) => wish::of_snapshot(&rig, self.snapshot.1.clone(), how.port),
            Command::RestoreOriginal(_) => wish::of_snapshot(&rig, self.original.clone(), how.port),
            Command::Forget(word, port) => {
                let is_name = word.is_none_or(|word| saved.names().contains(word));
                self.count(["a key is forgotten", "a name is forgotten"][usize::from(is_name)]);
                saved.forget(&rig, *word, *port);
                Keys::new()
            }
            _ => {
                let earlier = saved.over(&rig, &saved.baked).values(&rig);
                if saved.bake(&self.ledger.baked) {
                    saved.allow_holding(&before, &phase.end.keys);
                }
                let mut wish = wish::of_moving(&earlier, &before, &self.original);
                wish.extend(before.clone());
                wish
            }
        };
        wish.retain(|key, value| {
            !wish::is_skipped(plan, key)
                && !rig.lacks(key)
                && (!wish::is_refused(plan, key) || phase.end.keys[key] == *value)
        });

        let mut ports = match how.port {
            Some(_) => rig.chosen(how.port),
            None => rig.ports.iter().collect(),
        };
        match command {
            Command::Restore(_) => {
                let (records, was_saved) = (&self.snapshot.0.devices, &before);
                let mut values = wish.clone();
                values.retain(|key @ (device, name), value| {
                    let is_recorded = records.iter().any(|record| {
                        record.device.name == *device && record.settings.contains_key(name)
                    });
                    // "The MTU and the host-wide settings only if they were saved or it changed them."
                    let is_wanted = (device != HOST && name != "mtu")
                        || was_saved.contains_key(key)
                        || start[key] != *value;
                    is_recorded && is_wanted && !is_derived(key) && !is_overruled(&wish, key)
                });
                ports.retain(|port| self.snapshot.1.keys().any(|key| key.0 == port.name));
                saved.restore(&rig, &ports, how.port.is_none(), &values);
            }
            Command::RestoreOriginal(_) => {
                saved.restore(&rig, &ports, how.port.is_none(), &Keys::new());
            }
            _ => {}
        }
        if how.once || !matches!(command, Command::Apply(..) | Command::Reapply) {
            let let_go = differences(&before, &self.ledger.values(&rig, &saved));
            // Also what a file in `/etc` that no reapply has seen yet would have taken away.
            let unseen = differences(&before, &self.ledger.saved(&phase.start).values(&rig));
            let written = differences(start, &phase.end.keys)
                .into_iter()
                .chain(unseen);
            (self.strays).extend(let_go.into_iter().chain(written).filter(is_in_a_file));
        }
        (wish, (!how.once).then_some(saved))
    }

    fn apply(&mut self, words: &Words, how: How, phase: &Phase, saved: &mut Profiles) -> Keys {
        let rig = self.rig.clone();
        let inherited = saved
            .hands_on_vfs(&rig, words, how.port)
            .then_some(Word::InheritedVfs);
        let words = &Words(words.0.iter().cloned().chain(inherited).collect());
        let followed = saved.over(&rig, &self.ledger.baked);
        let (asked, gives_class) =
            wish::of_profile(&rig, words, how.port, &followed, &phase.start.keys);
        let is_again = (words.name(Kind::File)).is_some_and(|name| saved.names().contains(name));
        let before = followed.values(&rig);
        saved.apply(&rig, words, how.port, gives_class);
        if !gives_class {
            // A profile that may not move the class does not give it up either.
            let (mut class, still) = (before.clone(), self.ledger.values(&rig, saved));
            class.retain(|key, _| is_class(&key.1) && !still.contains_key(key));
            saved.hold(&rig, class);
        }
        let after = self.ledger.values(&rig, saved);
        saved.allow_holding(&after, &phase.end.keys);
        let mut wish = wish::of_moving(&before, &after, &self.original);
        // "The management path is let go as it is."
        let is_spared = |device: &str| {
            let is_on = |ports: Vec<&Port>| ports.iter().any(|port| port.has(device));
            how.port.is_none() && is_on(rig.ports.iter().collect()) && !is_on(rig.chosen(None))
        };
        wish.retain(|key, _| !asked.contains_key(key) && !is_spared(&key.0));

        let moves = |is_kept| {
            let mut moved = wish
                .iter()
                .filter(|(key, _)| after.contains_key(key) == is_kept);
            moved.any(|(key, value)| phase.start.keys[key] != *value)
        };
        let has = |is_it: fn(&Word) -> bool| words.0.iter().any(is_it);
        let has_storage = !rig.ports.iter().all(|port| saved.is_compute(&rig, port));
        let kinds = [
            (is_again, "a file is applied again"),
            (moves(false), "a key goes back to original"),
            (moves(true), "a key falls to another profile"),
            (has(|word| matches!(word, Word::Section(..))), "Section"),
            (has(|word| matches!(word, Word::Exclude(_))), "Exclude"),
            (has(|word| *word == Word::Vfs), "Vfs"),
            (has_storage, "a storage port"),
            (!gives_class, "NCCL keeps its class"),
        ];
        (kinds.iter().filter(|(occurs, _)| *occurs)).for_each(|(_, kind)| self.count(*kind));
        wish.extend(asked);
        wish
    }

    /// `forget` does nothing only if there is nothing to forget, or the rest could not do without it.
    pub fn check_not_forgotten<T>(&self, command: &Command, trace: &Trace<T>) -> Verdict {
        let &Command::Forget(word, port) = command else {
            return Ok(());
        };
        let before = self.ledger.saved(&trace.end);
        let mut after = before.clone();
        after.forget(&self.rig, word, port);
        require!(
            (before.names(), before.values(&self.rig)) == (after.names(), after.values(&self.rig))
                || trace.error().contains("could not be brought back")
                || trace.error().contains("is not complete without")
                || trace.exit() == Some(4),
            "not forgotten: {}",
            trace.error()
        );
        Ok(())
    }

    /// The product says which devices are in `original`, and the model knows what they were like.
    pub fn follow_the_original(&mut self, found: &Moment) {
        let Ok(original) = self.rig.host.baseline(ORIGINAL) else {
            return;
        };
        let now = self.rig.host.topology().unwrap();
        for device in original.devices.iter().map(|record| &record.device) {
            let mut present = now.ports.iter().chain(&now.rdma);
            if device.name != HOST && !present.any(|now| now.id == device.id) {
                continue;
            }
            let is_its = |name: &String| {
                let is_above = |bond| name.split('.').next() == Some(bond);
                *name == device.name || device.bond.as_deref().is_some_and(is_above)
            };
            for (key, value) in found.keys.iter().filter(|(key, _)| is_its(&key.0)) {
                self.original.entry(key.clone()).or_insert(value.clone());
            }
        }
    }

    /// The product says that it follows the profiles, and the values, that the model has.
    pub fn check_saved(&mut self, now: &Moment) -> Verdict {
        let (rig, mut shown) = (&self.rig, self.rig.saved());
        let saved = self.ledger.versions.get_mut(now.version());
        let saved = saved.ok_or("saved unasked: no request accounts for saved.json")?;
        let values = saved.over(rig, &self.ledger.baked).values(rig);
        saved.settle_holding(rig, &values, &shown);
        let followed = saved.over(rig, &self.ledger.baked);
        let mut values = followed.values(rig);
        let all = values.clone();
        for keys in [&mut shown, &mut values] {
            keys.retain(|key, _| {
                now.keys.contains_key(key) && !rig.lacks(key) && !is_overruled(&all, key)
            });
        }
        // A restore saves no owner where the host had a port only until the switch would answer.
        let may_have_waited = ["dcbx-auto", "firmware-dcbx"]
            .iter()
            .any(|it| rig.layout.contains(it));
        values.retain(|key, value| {
            !(may_have_waited && key.1 == "dcbx" && value == "host") || shown.contains_key(key)
        });
        if let Some(key) = differences(&shown, &values).first() {
            let [shown, value] = [&shown, &values].map(|keys| keys.get(key));
            return Err(format!(
                "saved wrongly: {key:?} is {shown:?}, not {value:?}"
            ));
        }
        let profiles = rig.host.saved_profiles().unwrap();
        let names = profiles.iter().map(|profile| &*profile.name);
        let names = std::collections::BTreeSet::from_iter(names.filter(|&name| name != SNAPSHOT));
        require!(
            names == followed.names(),
            "the saved profiles: they are {names:?}, not {:?}",
            followed.names()
        );
        Ok(())
    }
}
