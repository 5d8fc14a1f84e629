//! The rules as tables. Each row spoils a genuine CTAS in one way, most of them on one side of a boundary.

mod answer;
mod checks;
mod decision;
mod findings;
mod folder;
mod forgery;
mod proof;
mod scene;
