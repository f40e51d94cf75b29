//! The checks of the link.
