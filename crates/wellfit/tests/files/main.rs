//! Files that are old, damaged or hostile: the frozen model format, and fuzzing of every reader.

mod frozen;
mod fuzz;
mod zoo;
