pub mod parts;
pub mod run;
