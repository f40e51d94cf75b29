//! Reads a switch port's RoCE settings from its output, configuration or LLDP.
