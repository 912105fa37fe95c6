//! The IDE. It draws the state and sends commands, and knows nothing else.
