//! The view of a port.

use roce_host::{
    Host, Options, Pause, Port, Priorities, Profile, Reading, Result, Selection, Snapshot, Trust,
    keys,
};

use crate::host;

fn after(host: &Host, profile: &Profile, ports: &Selection) -> Result<Snapshot> {
    host.apply(profile, ports, &Options::default())?;
    host.snapshot(ports)
}

#[test]
fn typed_values_go_in_and_come_back() -> Result<()> {
    let (host, _directory) = host("inbox");
    let profile = Profile::preset("lossless")?
        .with(keys::MTU, 9000)?
        .with(keys::DSCP, 40)?
        .with(keys::DSCP_MAP.at(40), 4)?
        .with(keys::PFC, Priorities::of([4]))?;
    let snapshot = after(&host, &profile, &Selection::all())?;
    let port = snapshot.port("ens1np0").unwrap();
    assert_eq!(port.get(keys::MTU), Reading::Known(9000));
    assert_eq!(port.get(keys::TRUST), Reading::Known(Trust::Dscp));
    assert_eq!(port.get(keys::PAUSE), Reading::Known(Pause::Off));
    assert_eq!(port.get(keys::NCCL_TOS), Reading::Known(Some(162)));
    assert!(matches!(
        port.get(keys::TRAFFIC_CLASS),
        Reading::Unsupported(_)
    ));
    assert_eq!(port.pfc(), Some(Priorities::of([4])));
    assert_eq!(
        (port.tos(), port.dscp(), port.roce_priority()),
        (Some(162), Some(40), Some(4))
    );
    Ok(())
}

#[test]
fn a_forced_class_decides_the_marking() -> Result<()> {
    let (host, _directory) = host("ofed");
    let profile = Profile::preset("lossless")?.with(keys::TRAFFIC_CLASS, Some(162))?;
    let snapshot = after(&host, &profile, &Selection::all())?;
    let port = snapshot.ports().next().unwrap();
    assert_eq!(port.get(keys::TOS), Reading::Known(106));
    assert_eq!((port.tos(), port.roce_priority()), (Some(162), Some(5)));
    Ok(())
}

#[test]
fn pause_and_pfc_have_two_directions() -> Result<()> {
    let (host, _directory) = host("inbox");
    let all = Selection::all();
    let snapshot = after(&host, &Profile::new().with(keys::PAUSE, Pause::Rx)?, &all)?;
    assert_eq!(
        snapshot.ports().next().unwrap().pause(),
        Some((true, false))
    );

    let profile = Profile::new()
        .with(keys::PFC, Priorities::of([3]))?
        .with(keys::PFC_RX, Priorities::of([3, 4]))?;
    let snapshot = after(&host, &profile, &all)?;
    assert_eq!(
        snapshot.ports().next().unwrap().pfc(),
        Some(Priorities::of([3, 4]))
    );
    Ok(())
}

#[test]
fn a_port_answers_to_each_of_its_names() -> Result<()> {
    let (host, _directory) = host("inbox");
    let snapshot = host.snapshot(&Selection::all())?;
    for name in ["ens2np0", "mlx5_1", "0000:1a:00.0", "1A:00.0"] {
        assert_eq!(snapshot.port(name).map(Port::name), Some("ens2np0"));
    }
    assert!(snapshot.port("eth9").is_none());
    Ok(())
}

#[test]
fn the_other_port_of_a_card_is_not_among_the_selected() -> Result<()> {
    let (host, _directory) = host("dual-port,vfs=2");
    let selection = Selection {
        vfs: true,
        ..Selection::of(["ens1f0np0"])
    };
    let snapshot = host.snapshot(&selection)?;
    assert_eq!(snapshot.of(roce_host::Scope::Port).count(), 1);
    let ports: Vec<_> = snapshot
        .ports()
        .map(|port| (port.name(), port.virtual_functions().count()))
        .collect();
    assert_eq!(ports, [("ens1f0np0", 2)]);
    Ok(())
}

#[test]
fn an_export_knows_the_management_ports() -> Result<()> {
    let (host, _directory) = host("management-bond,cards=4");
    let export = host.export(&Selection::all())?;
    let carries: Vec<_> = export.ports().map(Port::carries_management).collect();
    assert_eq!((carries[0], carries[1], carries[3]), (true, true, false));
    // PCP trust gives priority 0, unless a VLAN lets each program choose.
    let priorities: Vec<_> = export.ports().map(Port::roce_priority).collect();
    assert_eq!((priorities[0], priorities[3]), (None, Some(0)));
    Ok(())
}
