//! A bounded record of counters, link events, drift and changes.
