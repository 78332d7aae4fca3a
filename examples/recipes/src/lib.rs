//! The code of `docs/recipes.md` and `docs/migrating.md`. A test keeps the pages equal to it.

pub mod greeter;
