//! End-to-end tests: each runs the binary as a user would. They need nothing but Rust.

mod builder;
mod cluster;
mod collisions;
mod command_line;
mod compare;
mod damage;
mod deletes;
mod figures;
mod files;
mod finding;
mod fixtures;
mod history;
mod keys;
mod limits;
mod privacy;
mod projection;
mod reuse;
mod sql;
mod sql_meaning;
mod statistics;
mod support;
mod time_travel;
mod writers;
