//! The crate as a caller sees it. All data is made up.

mod drawing;
mod exports;
mod kinds;
mod page;
mod palette;
mod study;
mod support;
mod table;
