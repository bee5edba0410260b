"""Code that runs only inside the bundled application."""
