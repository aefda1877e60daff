//! Reinforcement learning.
