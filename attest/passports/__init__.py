"""Finding a passport from what the user named, and opening it."""
