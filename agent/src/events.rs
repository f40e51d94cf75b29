//! What wakes the keeper between polls. Each source has a thread that sleeps in the kernel.

use std::io;
use std::path::Path;

use netlink_sys::protocols::{NETLINK_KOBJECT_UEVENT, NETLINK_ROUTE};
use netlink_sys::{Socket, SocketAddr};
use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use roce_host::Host;
use roce_host::reconcile::Event;

const KERNEL_UEVENTS: u32 = 1;
/// These come after udev has renamed a device and applied its `.link` file.
const UDEV_UEVENTS: u32 = 2;

pub fn listen(host: &Host, send: impl Fn(Event) + Clone + Send + 'static) -> io::Result<()> {
    let journal = crate::real_path(host, &host.state_directory().join("journal"));
    roce_host::machine::make_folder(&journal).map_err(|error| named(&journal, error))?;
    watch(&journal, || Event::Journal, send.clone())?;
    if let Some(sim) = host.simulation() {
        // The simulator has no uevents, but it writes these files when its devices change.
        return watch(
            &sim.files().with_file_name("state"),
            || Event::Devices,
            send,
        );
    }
    let has_udev = Path::new("/run/udev/control").exists();
    let uevents = if has_udev {
        UDEV_UEVENTS
    } else {
        KERNEL_UEVENTS
    };
    subscribe(NETLINK_KOBJECT_UEVENT, &[uevents], uevent, send.clone())?;
    let groups = [libc::RTNLGRP_LINK, libc::RTNLGRP_DCB];
    subscribe(NETLINK_ROUTE, &groups, route_event, send)
}

fn named(path: &Path, error: io::Error) -> io::Error {
    io::Error::other(format!("{}: {error}", path.display()))
}

fn watch(
    folder: &Path,
    event: fn() -> Event,
    send: impl Fn(Event) + Send + 'static,
) -> io::Result<()> {
    let inotify = Inotify::init(InitFlags::IN_CLOEXEC)?;
    inotify
        .add_watch(
            folder,
            AddWatchFlags::IN_MOVE | AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_DELETE,
        )
        .map_err(|error| named(folder, error.into()))?;
    std::thread::spawn(move || {
        loop {
            match inotify.read_events() {
                Ok(_) => send(event()),
                Err(Errno::EINTR) => {}
                Err(error) => return tracing::warn!("only polling from now on: inotify: {error}"),
            }
        }
    });
    Ok(())
}

fn subscribe(
    protocol: isize,
    groups: &[u32],
    decode: fn(&[u8]) -> Option<Event>,
    send: impl Fn(Event) + Send + 'static,
) -> io::Result<()> {
    let mut socket = Socket::new(protocol)?;
    let mask = groups.iter().map(|group| 1 << (group - 1)).sum();
    socket.bind(&SocketAddr::new(0, mask))?;
    std::thread::spawn(move || {
        loop {
            match socket.recv_from_full() {
                Ok((message, _)) => decode(&message).into_iter().for_each(&send),
                Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => {
                    // Anything may have been lost, and the devices themselves tell what.
                    [Event::Devices, Event::Dcb].into_iter().for_each(&send);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return tracing::warn!("only polling from now on: netlink: {error}"),
            }
        }
    });
    Ok(())
}

/// The kernel and udev have different headers, but both go on with `KEY=VALUE` and a NUL.
fn uevent(message: &[u8]) -> Option<Event> {
    let text = String::from_utf8_lossy(message);
    let field = |key| {
        text.split('\0')
            .find_map(|entry| Some(entry.split_once(key)?.1))
    };
    let path = field("DEVPATH=")?;
    let matters = match field("SUBSYSTEM=")? {
        "infiniband" | "net" => !path.starts_with("/devices/virtual/"),
        _ => path == "/module/rdma_cm",
    };
    matters.then_some(Event::Devices)
}

fn route_event(message: &[u8]) -> Option<Event> {
    // `nlmsg_type`, and then `ifi_index` after the 16 bytes of the header.
    match u16::from_ne_bytes(message.get(4..6)?.try_into().ok()?) {
        libc::RTM_NEWLINK | libc::RTM_DELLINK => Some(Event::Link(u32::from_ne_bytes(
            message.get(20..24)?.try_into().ok()?,
        ))),
        libc::RTM_GETDCB | libc::RTM_SETDCB => Some(Event::Dcb),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uevents_of_nics_are_told_from_the_rest() {
        let event = |action, path, subsystem| {
            let text = format!(
                "{action}@{path}\0ACTION={action}\0DEVPATH={path}\0SUBSYSTEM={subsystem}\0"
            );
            uevent(text.as_bytes())
        };
        let rdma = "/devices/pci0000:00/0000:00:02.0/0000:17:00.1/infiniband/mlx5_1";
        assert_eq!(event("add", rdma, "infiniband"), Some(Event::Devices));
        assert!(event("add", "/module/rdma_cm", "module").is_some());
        assert!(event("add", "/devices/virtual/net/veth0", "net").is_none());
        assert!(event("add", "/devices/pci0000:00/usb1", "usb").is_none());
    }
}
