//! The switch that a simulated host is cabled to.

/// The LLDP frame of port `swpN` of a Cumulus switch in lossless mode.
pub fn lldp_frame(port: usize) -> Vec<u8> {
    const MAC: [u8; 6] = [0x02, 0, 0, 0, 0x5e, 0x01];
    let tlv = |kind: u8, parts: &[&[u8]]| {
        let body = parts.concat();
        [vec![kind << 1, body.len() as u8], body].concat()
    };
    let dcbx = |subtype: u8, body: &[u8]| tlv(127, &[&[0x00, 0x80, 0xc2, subtype], body]);
    let (classes, weights, algorithms) = (
        [0x00, 0x03, 0x00, 0x60],
        [50, 0, 0, 50, 0, 0, 0, 0],
        [2, 2, 2, 2, 2, 2, 0, 2],
    );
    [
        [&[0x01, 0x80, 0xc2, 0, 0, 0x0e][..], &MAC, &[0x88, 0xcc]].concat(),
        tlv(1, &[&[4], &MAC]),
        tlv(2, &[&[5], format!("swp{port}").as_bytes()]),
        tlv(3, &[&[0, 120]]),
        tlv(5, &[b"leaf01"]),
        tlv(6, &[b"Simulated Cumulus Linux"]),
        tlv(127, &[&[0x00, 0x12, 0x0f, 4], &9216u16.to_be_bytes()]),
        dcbx(9, &[&[0][..], &classes, &weights, &algorithms].concat()),
        dcbx(11, &[8, 1 << 3]),
        // UDP port 4791 belongs on priority 3.
        dcbx(12, &[0, 3 << 5 | 3, 0x12, 0xb7]),
        tlv(0, &[]),
    ]
    .concat()
}
