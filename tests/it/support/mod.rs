pub mod model;
pub mod parts;
pub mod run;
