"""What the bundled application runs."""

from shardwright_app.cli.main import run

run()
