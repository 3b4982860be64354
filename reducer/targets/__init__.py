"""`--target`: which accelerator is meant, where its compiler comes from, and what can be measured without it."""
