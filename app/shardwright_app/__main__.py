from shardwright_app.cli.main import run

run()
