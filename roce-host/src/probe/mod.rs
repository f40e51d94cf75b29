//! Sends a few packets down each rail, and tells what the path did to them.
