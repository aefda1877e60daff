//! Tiles of products and distances between two sets of rows.
