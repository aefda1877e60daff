//! Linear support vector machines.
