#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| roce_switch_fuzz::read(
    b"Interface swp1 Priority Flow Control: enabled\n",
    data
));
