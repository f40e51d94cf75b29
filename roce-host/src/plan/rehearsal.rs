//! Plans the saved profiles for each card as it booted, so that they are known to come back.

use super::{Mode, Part, Site, Work};
use crate::access::Session;
use crate::profile::Wanted;
use crate::saved::{Layer, Saved, Stacks};
use crate::store::Booted;
use crate::{Detail, Device, Error, Record, Result, Scope, Values, keys, settings};

/// A port's related values as it booted, and those that the profiles want of it.
fn as_booted(
    session: &mut Session,
    stacks: &Stacks,
    booted: &Booted,
    port: &Device,
    is_related: impl Fn(&str) -> bool,
) -> (Record, Wanted) {
    let mut io = session.io(port);
    let merged = stacks.merged(&mut io, false).wanted;
    let mut wanted = merged.only(|key| settings::is_tied(key) && is_related(key));
    let mut card = io.read_for(&wanted.values);
    // What stands in the way now, such as a qdisc, does not outlast a reboot.
    card.effects.clear();
    let at_boot = booted.values(port).into_iter().flatten();
    for (key, value) in at_boot.filter(|(key, _)| settings::is_compared(key)) {
        card.settings
            .entry(key.clone())
            .and_modify(|now| now.clone_from(value));
    }
    // Of a family that cannot be read, only a reloaded driver lists entries.
    let is_hidden = |key: &String| {
        settings::find(key).is_some_and(|it| it.key != key && card.unreadable.contains_key(it.key))
    };
    card.settings.retain(|key, _| !is_hidden(key));
    wanted.required.retain(is_hidden);
    (card, wanted)
}

/// Plans on copies. It gives a port's related values after the next boot, or why it could not be
/// given them.
fn rehearse(
    stacks: &Stacks,
    booted: &Booted,
    (card, wanted): (Record, Wanted),
) -> Result<Values, Detail> {
    let host = Device::host();
    let lldpad = |values: &Values| keys::LLDPAD.among(values);
    let has_lldpad =
        lldpad(&stacks.written(&host)).or(booted.values(&host).and_then(lldpad)) == Some(true);
    let mut work = Work::new(Mode::Apply);
    Ok(work
        .add(card, &wanted, None, has_lldpad)?
        .with_edit(|edit| edit.new.clone()))
}

fn unreachable(port: &Device, why: Detail) -> Error {
    let explain = |why: &str| {
        format!(
            "what would be saved could not be brought back after a reboot: {why}\n`roce-host saved` lists it, and `roce-host forget` drops a part"
        )
    };
    Error::unsupported(Detail::on(port, why.reworded(explain)))
}

/// Saves, with the profile that is new, the present values that its keys hold only together with, where
/// a card would not boot with those. Refuses if that is not enough.
pub(super) fn make_reachable(
    site: &Site,
    session: &mut Session,
    saved: &mut Saved,
    work: &Work,
) -> Result<()> {
    let booted = &site.store.booted_or_new(&site.store.machine.boot_id()?);
    let ports = || {
        work.parts.iter().filter(|part| {
            part.current.device.scope == Scope::Port && !part.current.device.is_twin()
        })
    };
    let mut as_booted = |stacks: &Stacks, part: &Part| {
        let is_read = |key: &str| {
            settings::group_of(key)
                .is_some_and(|group| part.current.settings.keys().any(|read| group.has(read)))
        };
        let (card, mut wanted) = as_booted(session, stacks, booted, &part.current.device, is_read);
        wanted.required.retain(|key| part.wanted.contains_key(key));
        (card, wanted)
    };
    let followed = site.over_baked(saved)?;
    let stacks = Stacks::new(&followed, site.topology);
    let mut doubtful = Vec::new();
    for part in ports() {
        let (port, (card, wanted)) = (&part.current.device, as_booted(&stacks, part));
        let reached = rehearse(&stacks, booted, (card.clone(), wanted));
        let mut held = part.wanted.clone();
        held.retain(|key, value| {
            part.kept.contains(key)
                && reached
                    .as_ref()
                    .map_or(true, |reached| reached.get(key) != Some(value))
        });
        if reached.is_err() || !held.is_empty() {
            doubtful.push(part);
        }
        // Each goes with the last profile that needs it, and so lasts as long as that does. What
        // none needs was kept only for the sake of this change's own writes.
        for say in stacks.of(port).iter().rev() {
            let mut own = say.wanted.values.clone();
            own.retain(|key, _| !part.kept.contains(key));
            let needed = settings::kept_with(&card, &own);
            let mut values: Values = held.extract_if(.., |key, _| needed.contains(key)).collect();
            own.retain(|key, _| part.wanted.contains_key(key));
            values.extend(settings::guards(&own, &part.current.settings));
            let is_its = |layer: &Layer| {
                (&layer.profile, &layer.ports) == (&say.layer.profile, &say.layer.ports)
            };
            // An apply does not store the profile in `/etc`, and a reapply stores nothing else.
            let is_reapply = work.mode == Mode::Reapply;
            let is_stored = say.layer.is_baked() == is_reapply;
            saved.hold(port, values, |layer| match is_stored {
                true => is_its(layer),
                false => !is_reapply,
            });
        }
    }
    if doubtful.is_empty() {
        return Ok(());
    }
    let followed = site.over_baked(saved)?;
    let stacks = Stacks::new(&followed, site.topology);
    (doubtful.into_iter()).try_for_each(|part| {
        rehearse(&stacks, booted, as_booted(&stacks, part))
            .map(drop)
            .map_err(|why| unreachable(&part.current.device, why))
    })
}

/// Refuses to forget a key that the rest cannot do without.
pub(super) fn check_rest(
    site: &Site,
    session: &mut Session,
    [before, after]: [&Saved; 2],
) -> Result<()> {
    let booted = &site.store.booted_or_new(&site.store.machine.boot_id()?);
    let [before, after] = [site.over_baked(before)?, site.over_baked(after)?];
    let [before, after] = [&before, &after].map(|saved| Stacks::new(saved, site.topology));
    for port in site
        .topology
        .ports
        .iter()
        .filter(|port| before.written(port) != after.written(port))
    {
        let mut rehearse = |stacks| {
            rehearse(
                stacks,
                booted,
                as_booted(session, stacks, booted, port, |_| true),
            )
        };
        if let Err(why) = rehearse(&after)
            && rehearse(&before).is_ok()
        {
            return Err(unreachable(port, why));
        }
    }
    Ok(())
}
