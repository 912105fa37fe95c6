pub mod llama;
pub mod machines;
pub mod model;
pub mod parts;
pub mod run;
pub mod sshd;
pub mod terminal;
