//! What the card says it can do: enough for Ethernet, DCB, RoCE, bonds, VFs and fwctl.

use super::bits;
use super::seat::Seat;

/// Name in `mlx5_ifc.h`, offset, width and value.
type Capability = (&'static str, usize, usize, u32);

/// Fills a page of capabilities. Current and maximum values are the same.
pub fn fill(seat: Seat, classes: usize, page: u32, output: &mut [u8]) {
    let mut add = |start: usize, table: &[Capability]| {
        for &(_name, offset, width, value) in table {
            bits(start + offset, width).set(output, value);
        }
    };
    let is_port = !seat.is_virtual();
    let has_switch = is_port && seat.vfs > 0;
    match page {
        0x0 => {
            let tables = [
                (true, ETHERNET),
                (true, RDMA),
                (is_port, DCB),
                (is_port, CONGESTION),
                (is_port && seat.ports == 2, BOND),
                (has_switch, SWITCH),
            ];
            for (_, table) in tables.into_iter().filter(|(offered, _)| *offered) {
                add(0, table);
            }
            add(
                0,
                &[("max_tc", 0x1cc, 4, if is_port { classes as u32 } else { 0 })],
            );
            add(0, &[("vhca_id", 0x30, 16, seat.number as u32)]);
        }
        0x1 => add(0, OFFLOADS),
        0x4 => add(0, ROCE),
        // Receive steering, and that of RDMA, which switchdev needs.
        0x7 => {
            add(0x200, FLOW_TABLE);
            if has_switch {
                add(0x400, FLOW_TABLE);
            }
        }
        // The switch's forwarding table, and its filters for each direction.
        0x8 => [0x200, 0x400, 0x600]
            .into_iter()
            .for_each(|start| add(start, FLOW_TABLE)),
        0xd => add(0, DEBUG),
        _ => {}
    }
}

/// Without `striding_rq` and `bf`, only transmission needs completions.
const ETHERNET: &[Capability] = &[
    ("port_type", 0x1b6, 2, 1),
    ("num_ports", 0x1b8, 8, 1),
    ("eth_net_offloads", 0x21c, 1, 1),
    ("nic_flow_table", 0x1a6, 1, 1),
    ("cq_moderation", 0x222, 1, 1),
    ("cqe_version", 0x1fc, 4, 1),
    ("vport_counters", 0x181, 1, 1),
    ("uar_sz", 0x24a, 6, 5),
    ("log_pg_sz", 0x258, 8, 12),
    ("log_bf_reg_size", 0x26b, 5, 9),
    ("max_wqe_sz_sq", 0x290, 16, 1024),
    ("max_wqe_sz_rq", 0x2b0, 16, 512),
    ("device_frequency_mhz", 0x4c0, 32, 1000),
    ("device_frequency_khz", 0x4e0, 32, 1_000_000),
    ("log_max_eq", 0xfc, 4, 6),
    ("max_qp_cnt", 0x186, 10, 255),
    ("log_max_eq_sz", 0xe0, 8, 22),
    ("log_max_cq", 0xdb, 5, 16),
    ("log_max_cq_sz", 0xc8, 8, 22),
    ("log_max_mkey", 0xea, 6, 24),
    ("log_max_pd", 0x32b, 5, 16),
    ("log_max_transport_domain", 0x323, 5, 16),
    ("log_max_rq", 0x363, 5, 16),
    ("log_max_sq", 0x36b, 5, 16),
    ("log_max_tir", 0x373, 5, 16),
    ("log_max_tis", 0x37b, 5, 16),
    ("log_max_rqt", 0x38b, 5, 16),
    ("log_max_rqt_size", 0x393, 5, 11),
    ("log_max_wq_sz", 0x3db, 5, 15),
    ("log_max_vlan_list", 0x3eb, 5, 12),
    ("log_max_current_uc_list", 0x3fb, 5, 7),
    ("log_max_current_mc_list", 0x3f3, 5, 12),
    ("log_max_l2_table", 0x483, 5, 16),
];

/// The driver offers DCB only to a vport group manager.
const DCB: &[Capability] = &[
    ("vport_group_manager", 0x1a0, 1, 1),
    ("qos", 0x21b, 1, 1),
    ("ets", 0x1a5, 1, 1),
    ("dcbx", 0x1d1, 1, 1),
    ("qcam_reg", 0x16f, 1, 1),
    ("pcam_reg", 0x1aa, 1, 1),
    ("mcam_reg", 0x1a9, 1, 1),
    ("sbcam_reg", 0x16d, 1, 1),
    ("debug", 0x183, 1, 1),
];

/// For `mlx5_ib`, its `hw_counters`, and for fwctl.
const RDMA: &[Capability] = &[
    ("roce", 0x21d, 1, 1),
    ("rc", 0x23f, 1, 1),
    ("uc", 0x23e, 1, 1),
    ("ud", 0x23d, 1, 1),
    ("xrc", 0x23c, 1, 1),
    ("log_max_qp", 0x9b, 5, 17),
    ("log_max_qp_sz", 0x88, 8, 15),
    ("log_max_srq", 0xab, 5, 16),
    ("log_max_srq_sz", 0x80, 8, 15),
    ("log_max_msg", 0x1c3, 5, 30),
    ("log_max_mrw_sz", 0x109, 7, 64),
    ("log_max_klm_list_size", 0x11a, 6, 16),
    ("log_max_ra_req_qp", 0x14a, 6, 4),
    ("log_max_ra_res_qp", 0x15a, 6, 4),
    ("roce_accl", 0x149, 1, 1),
    ("out_of_seq_cnt", 0x180, 1, 1),
    ("retransmission_q_counters", 0x182, 1, 1),
    ("enhanced_error_q_counters", 0x1b1, 1, 1),
    // Memory is then registered by a command, and not by a work request that would never complete.
    ("umr_modify_entity_size_disabled", 0x207, 1, 1),
    ("uctx_cap", 0x6a0, 32, 4),
];

/// For `cc_params`.
const CONGESTION: &[Capability] = &[
    ("cc_query_allowed", 0x161, 1, 1),
    ("cc_modify_allowed", 0x162, 1, 1),
];

/// The driver then makes one RDMA device of two ports that are alone in a bond.
const BOND: &[Capability] = &[
    ("lag_master", 0x27b, 1, 1),
    ("num_lag_ports", 0x27c, 4, 2),
    // For a queue pair on each member that sends management packets.
    ("set_deth_sqpn", 0x238, 1, 1),
];

/// The switch between a port and its VFs.
const SWITCH: &[Capability] = &[("eswitch_manager", 0x1a7, 1, 1)];

/// Ethernet offloads.
const OFFLOADS: &[Capability] = &[
    ("csum_cap", 0x0, 1, 1),
    ("vlan_cap", 0x1, 1, 1),
    ("self_lb_en_modifiable", 0x8, 1, 1),
    ("max_lso_cap", 0xb, 5, 18),
    ("wqe_inline_mode", 0x12, 2, 2),
    ("rss_ind_tbl_cap", 0x14, 4, 11),
];

/// RoCE v1, and v2 over IPv4 and IPv6.
const ROCE: &[Capability] = &[
    ("roce_cc_general", 0x7, 1, 1),
    ("l3_type", 0x8c, 4, 6),
    ("roce_version", 0x98, 8, 5),
    ("r_roce_dest_udp_port", 0xb0, 16, 4791),
    ("r_roce_max_src_udp_port", 0xc0, 16, 0xffff),
    ("r_roce_min_src_udp_port", 0xd0, 16, 0xc000),
    ("roce_address_table_size", 0xf0, 16, 256),
];

/// One kind of steering table.
const FLOW_TABLE: &[Capability] = &[
    ("ft_support", 0x0, 1, 1),
    ("flow_modify_en", 0x3, 1, 1),
    ("modify_root", 0x4, 1, 1),
    ("identified_miss_table_mode", 0x5, 1, 1),
    ("flow_table_modify", 0x6, 1, 1),
    ("table_miss_action_domain", 0x17, 1, 1),
    ("log_max_ft_size", 0x22, 6, 20),
    ("max_ft_level", 0x38, 8, 255),
    ("log_max_ft_num", 0x78, 8, 16),
    ("log_max_destination", 0x98, 8, 8),
    ("log_max_flow", 0xb8, 8, 20),
    ("outer_ip_version", 0x103, 1, 1),
];

/// For the PFC stall tunable.
const DEBUG: &[Capability] = &[("stall_detect", 0x22, 1, 1)];
