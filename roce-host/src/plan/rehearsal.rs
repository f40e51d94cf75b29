//! Plans the saved profiles for each card as it booted, so that they are known to come back.

use super::{Mode, Part, Site, Work};
use crate::access::Session;
use crate::profile::Wanted;
use crate::saved::{Saved, Stacks};
use crate::store::Booted;
use crate::{Detail, Device, Error, Record, Result, Scope, Values, keys, settings};

/// A port's related values as it booted, and those that the profiles want of it.
fn as_booted(
    session: &mut Session,
    stacks: &Stacks,
    booted: &Booted,
    port: &Device,
    is_related: impl Fn(&str) -> bool,
) -> (Record, Values) {
    let mut io = session.io(port);
    let merged = stacks.merged(&mut io, false).wanted.values;
    let values: Values = merged
        .into_iter()
        .filter(|(key, _)| settings::is_tied(key) && is_related(key))
        .collect();
    let mut card = io.read_for(&values);
    let at_boot = booted.values(port).into_iter().flatten();
    for (key, value) in at_boot.filter(|(key, _)| settings::is_compared(key)) {
        card.settings
            .entry(key.clone())
            .and_modify(|now| now.clone_from(value));
    }
    (card, values)
}

/// Plans on copies. It gives a port's related values after the next boot, or why it could not be
/// given them.
fn rehearse(
    stacks: &Stacks,
    booted: &Booted,
    (card, values): (Record, Values),
) -> Result<Values, Detail> {
    let host = Device::host();
    let lldpad = |values: &Values| keys::LLDPAD.among(values);
    let has_lldpad =
        lldpad(&stacks.written(&host)).or(booted.values(&host).and_then(lldpad)) == Some(true);
    let wanted = Wanted {
        values,
        ..Wanted::default()
    };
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
        work.parts
            .iter()
            .filter(|part| part.current.device.scope == Scope::Port)
    };
    let mut as_booted = |stacks: &Stacks, part: &Part| {
        let is_read = |key: &str| {
            settings::group_of(key)
                .is_some_and(|group| part.current.settings.keys().any(|read| group.has(read)))
        };
        as_booted(session, stacks, booted, &part.current.device, is_read)
    };
    let followed = site.over_baked(saved)?;
    let stacks = Stacks::new(&followed, site.topology);
    let mut doubtful = Vec::new();
    for part in ports() {
        let (port, (card, mut values)) = (&part.current.device, as_booted(&stacks, part));
        let reached = rehearse(&stacks, booted, (card.clone(), values.clone()));
        // What is kept only for the sake of this change's own writes is no part of any profile.
        values.retain(|key, _| !part.kept.contains(key));
        let needed = settings::kept_with(&card, &values);
        let mut held = part.wanted.clone();
        held.retain(|key, value| {
            part.kept.contains(key)
                && (needed.contains(key) || !settings::is_tied(key))
                && reached
                    .as_ref()
                    .map_or(true, |reached| reached.get(key) != Some(value))
        });
        if reached.is_err() || !held.is_empty() {
            doubtful.push(part);
        }
        let mut written = stacks.written(port);
        written.retain(|key, _| part.wanted.contains_key(key));
        held.extend(settings::guards(&written, &part.current.settings));
        saved.hold(port, held, |layer| {
            work.mode != Mode::Reapply || layer.is_baked()
        });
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
