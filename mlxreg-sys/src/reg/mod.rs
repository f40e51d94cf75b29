//! One module for each register, with its `LAYOUT` and a constant for each field.
//!
//! Build a request from [`Register::new`](crate::Register::new), never from a reply: masks and
//! select bits mean something else there.

use crate::Layout;

/// Declares `LAYOUT` and the field constants from one table. A row gives the dword's byte offset,
/// the bits from high to low and, for an array, the count and the stride in bits.
macro_rules! register {
    ($name:ident, id $id:literal, len $len:literal;
     $($(#[$doc:meta])* $field:ident: $access:ident $byte:literal [$high:literal : $low:literal]
       $(x $count:literal every $stride:literal)?,)*) => {
        /// The register's id, size and fields.
        pub const LAYOUT: $crate::Layout =
            $crate::Layout { name: stringify!($name), id: $id, len: $len, fields: &[$($field),*] };

        $(
            $(#[$doc])*
            #[doc = concat!("\n\n", stringify!($access), ", bits ", $high, ":", $low, " at byte ", stringify!($byte), ".")]
            pub const $field: $crate::Field = {
                const UPPER: &str = stringify!($field);
                const LOWER: [u8; UPPER.len()] = super::lower_case(UPPER);
                let Ok(name) = str::from_utf8(&LOWER) else { unreachable!() };
                $crate::Field::new(name, $byte, $high, $low, $crate::Access::$access)
                    $(.repeated($count, $stride))?
            };
        )*
    };
}

const fn lower_case<const N: usize>(name: &str) -> [u8; N] {
    let mut bytes = [0; N];
    bytes.copy_from_slice(name.as_bytes());
    bytes.make_ascii_lowercase();
    bytes
}

pub mod dcbx_param;
pub mod mgir;
pub mod mtmp;
pub mod pbmc;
pub mod pcam;
pub mod pddr;
pub mod pfcc;
pub mod pmtu;
pub mod ppcc;
pub mod ppcnt;
pub mod pptb;
pub mod ptys;
pub mod qcam;
pub mod qetcr;
pub mod qpdp;
pub mod qpdpm;
pub mod qpts;
pub mod qtct;
pub mod roce_accl;
pub mod sbcam;
pub mod sbcm;
pub mod sbpr;

/// Every register known here, by id.
pub const ALL: &[&Layout] = &[
    &qpts::LAYOUT,
    &qetcr::LAYOUT,
    &qpdp::LAYOUT,
    &qtct::LAYOUT,
    &qpdpm::LAYOUT,
    &qcam::LAYOUT,
    &dcbx_param::LAYOUT,
    &roce_accl::LAYOUT,
    &pmtu::LAYOUT,
    &ptys::LAYOUT,
    &pfcc::LAYOUT,
    &ppcnt::LAYOUT,
    &pptb::LAYOUT,
    &pbmc::LAYOUT,
    &pddr::LAYOUT,
    &ppcc::LAYOUT,
    &pcam::LAYOUT,
    &mtmp::LAYOUT,
    &mgir::LAYOUT,
    &sbpr::LAYOUT,
    &sbcm::LAYOUT,
    &sbcam::LAYOUT,
];
