//! Hand-sized buffers on the real driver, with a link that takes three seconds to return.

use roce_sim::Fault;

use crate::guest::Guest;
use crate::rig::{Emulated, Rig};

const CHANGES: [&str; 4] = [
    "buffer.sizes=65536,393216,0,0,0,0,0,0 --set buffer.map=0,0,0,1,0,0,0,0",
    "mtu=9000",
    "cable_length=100",
    "pfc=3",
];

/// Each change comes last in one of these orders.
pub const SOME_ORDERS: [usize; 4] = [0, 3, 10, 17];

/// The orders are numbered from 0 to 23. The best is that of the kernel's own tools, which size
/// the buffers last and on a link that is up.
pub fn in_any_order(guest: &Guest, orders: impl IntoIterator<Item = usize>) {
    let buffers = || {
        let all = guest.lab.card(0, |card| card.buffers(0));
        (all.priority_buffer, all.buffers)
    };
    guest.reset();
    guest.ok(
        "ip link set eth0 mtu 9000 && dcb pfc set dev eth0 prio-pfc 3:on delay 100 && sleep 1
        dcb buffer set dev eth0 buffer-size 0:65536 1:393216 prio-buffer all:0 3:1",
    );
    let best = buffers();
    assert_eq!((best.1[1].size - best.1[1].xoff) * 128, 76_288);

    guest.reset();
    // Under global pause, the small buffer would have to hold headroom too.
    guest.ok("ethtool -A eth0 rx off tx off");
    let factory = guest.state();
    for order in orders {
        guest.inject(Fault::LinkDelayMs(3000));
        let (mut left, mut digits) = (CHANGES.to_vec(), order);
        while let count @ 1.. = left.len() {
            guest.ok(&format!(
                "roce-host apply --set {}",
                left.remove(digits % count)
            ));
            digits /= count;
        }
        assert_eq!(buffers(), best, "order {order}");
        guest.heal();
        guest.ok("roce-host diff && roce-host restore original");
        assert_eq!(guest.state(), factory, "order {order}");
    }
}

/// The driver writes the pools with the buffers, and has a priority's headroom short after a change of PFC.
pub fn beside_the_kernel_s_tools(guest: &Guest) {
    guest.ok("dcb buffer set dev eth0 buffer-size 0:65536 1:262144");
    let before = guest.state();
    guest.ok("roce-host apply lossless --set buffer.map=0,0,0,1,0,0,0,0");
    guest.inject(Fault::LinkDelayMs(1000));
    guest
        .ok("dcb pfc set dev eth0 prio-pfc 4:on && dcb pfc set dev eth0 prio-pfc 4:off && sleep 2");
    guest.heal();
    assert_eq!(guest.sh("roce-host diff").status, 1);
    guest.ok("roce-host reapply && roce-host diff && roce-host restore original");
    assert_eq!(guest.state(), before);
}
