//! The `vramkeeper` command.

fn main() {}
