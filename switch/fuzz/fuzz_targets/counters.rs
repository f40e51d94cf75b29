#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| roce_switch_fuzz::read_counters(data));
